//! Partitioned communication.
//!
//! A send announces its layout once, when it is made, and the announcements match receives in the
//! order in which both were made. Each of the sender's partitions then travels as a message of its
//! own, under a tag that the announcement reserved, straight into its part of the receiver's buffer.

use crate::p2p::{Destination, Envelope, Receive, Source};
use crate::{
    ANY_SOURCE, ANY_TAG, Buffer, CommId, Engine, Entered, Operation, Outcome, PARTITIONED_LANE,
};
use crate::{RequestId, Result, State, Status, Work, error};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Set in the source of a partition's envelope, so that it never matches an announcement.
const DATA_SOURCE: i32 = 1 << 30;
const TAGS: usize = 1 << 31;

/// The tags that this process's partitioned sends hold.
#[derive(Default)]
pub(crate) struct PartitionTags {
    /// The first and the past-the-end tag of each send.
    held: BTreeMap<usize, usize>,
    /// Tags come round as late as they can, since a freed send's messages may still be unmatched.
    next: usize,
}

struct PartitionedSend {
    comm: CommId,
    to: Option<Destination>,
    buffer: Buffer,
    first_tag: usize,
    round: Mutex<Round>,
}

struct PartitionedReceive {
    comm: CommId,
    from: Option<Source>,
    buffer: Buffer,
    partitions: usize,
    /// The sender's first tag, number of partitions and length, written by a receive.
    announcement: [AtomicUsize; 3],
    matching: Mutex<Matching>,
    round: Mutex<Round>,
}

enum Matching {
    /// With the request, if it was started meanwhile.
    Pending(Option<RequestId>),
    Matched,
}

/// One start of a request, counted in the sender's partitions.
struct Round {
    /// Which are ready, for a send, or have arrived, for a receive.
    marked: Vec<bool>,
    unfinished: usize,
    outcome: Outcome,
}

impl Engine {
    /// `buffer` is the whole message, which `partitions` divides evenly.
    pub fn psend_init(
        &mut self,
        buffer: Buffer,
        partitions: usize,
        rank: i32,
        tag: i32,
        comm: CommId,
    ) -> Result<RequestId> {
        let mut to = self.comm(comm)?.destination(rank, tag)?;
        let first_tag = self.partition_tags.reserve(partitions)?;
        if let Some(to) = &mut to {
            to.envelope.context += PARTITIONED_LANE;
            let announcement =
                [first_tag, partitions, buffer.len()].map(usize::to_ne_bytes).concat();
            let sent = self.start_send_owned(comm, *to, announcement);
            self.detach(sent);
        }
        let send = PartitionedSend {
            comm,
            to,
            buffer,
            first_tag,
            round: Round::new(partitions, Status::EMPTY).into(),
        };
        Ok(self.new_persistent(comm, Work::Other(Some(Arc::new(send)))))
    }

    /// `buffer` is the whole message, which `partitions` divides evenly.
    pub fn precv_init(
        &mut self,
        buffer: Buffer,
        partitions: usize,
        rank: i32,
        tag: i32,
        comm: CommId,
    ) -> Result<RequestId> {
        if rank == ANY_SOURCE {
            return Err(error!(Rank, "a partitioned receive cannot take MPI_ANY_SOURCE"));
        }
        if tag == ANY_TAG {
            return Err(error!(Tag, "a partitioned receive cannot take MPI_ANY_TAG"));
        }
        let mut from = self.comm(comm)?.source(rank, tag)?;
        if let Some(from) = &mut from {
            from.pattern.context += PARTITIONED_LANE;
        }
        let receive = Arc::new(PartitionedReceive {
            comm,
            from,
            buffer,
            partitions,
            announcement: Default::default(),
            matching: Matching::Pending(None).into(),
            round: Round::new(0, Status::EMPTY).into(),
        });
        if let Some(from) = from {
            Arc::clone(&receive).await_announcement(self, from);
        }
        Ok(self.new_persistent(comm, Work::Other(Some(receive))))
    }

    /// Lets one partition of an active send go.
    pub fn pready(&mut self, id: RequestId, partition: usize) -> Result<()> {
        let request = self.request(id)?;
        let Some(send) = request.operation::<PartitionedSend>() else {
            return Err(error!(Request, "the request is not a partitioned send"));
        };
        let mut round = send.round.lock();
        let partitions = check_partition(partition, round.marked.len())?;
        if request.state == State::Inactive {
            return Err(error!(Request, "the request has not been started"));
        }
        if std::mem::replace(&mut round.marked[partition], true) {
            return Err(error!(Request, "partition {partition} was marked ready before"));
        }
        drop(round);
        let sent = send.to.map_or(RequestId::SENT, |to| {
            let size = send.buffer.len() / partitions;
            let to = Destination {
                envelope: data_envelope(to.envelope, send.first_tag + partition),
                ..to
            };
            self.start_send(send.comm, to, send.buffer.slice(partition * size, size))
        });
        if sent == RequestId::SENT {
            send.round.lock().finish_one(self, id, Outcome::DONE);
        } else {
            self.then(sent, move |engine, outcome| {
                send.round.lock().finish_one(engine, id, outcome)
            });
        }
        Ok(())
    }
}

impl Entered<'_> {
    /// Whether one partition of a receive has arrived, after some progress.
    pub fn parrived(&mut self, id: RequestId, partition: usize) -> Result<bool> {
        let Some(receive) = self.request(id)?.operation::<PartitionedReceive>() else {
            return Err(error!(Request, "the request is not a partitioned receive"));
        };
        check_partition(partition, receive.partitions)?;
        Ok(self
            .poll_for(|engine| (engine.is_done(id) || receive.has_arrived(partition)).then_some(()))
            .is_some())
    }
}

impl Operation for PartitionedSend {
    fn start(&self, engine: &mut Entered<'_>, request: RequestId) -> Result<()> {
        let mut round = self.round.lock();
        *round = Round::new(round.marked.len(), Status::EMPTY);
        round.complete_if_finished(engine, request);
        Ok(())
    }

    fn release(&self, engine: &mut Entered<'_>) -> Result<()> {
        engine.partition_tags.held.remove(&self.first_tag);
        Ok(())
    }
}

impl Operation for PartitionedReceive {
    fn start(&self, engine: &mut Entered<'_>, request: RequestId) -> Result<()> {
        match (self.from, &mut *self.matching.lock(), engine.request(request)?.operation::<Self>())
        {
            (Some(_), Matching::Pending(started), _) => *started = Some(request),
            (Some(from), Matching::Matched, Some(receive)) => receive.post(engine, from, request),
            _ => engine.complete(request, Status::FROM_NOBODY.into()),
        }
        Ok(())
    }
}

impl PartitionedReceive {
    fn await_announcement(self: Arc<Self>, engine: &mut Engine, from: Source) {
        // SAFETY: the atomics may be written through a shared reference, and the closure keeps them alive.
        let buffer = unsafe {
            Buffer::bytes(self.announcement.as_ptr().cast(), size_of_val(&self.announcement))
        };
        let announced = engine.start_receive(self.comm, Receive::new(from, buffer));
        engine.then(announced, move |engine, _| {
            let before = std::mem::replace(&mut *self.matching.lock(), Matching::Matched);
            if let Matching::Pending(Some(request)) = before {
                self.post(engine, from, request);
            }
        });
    }

    /// Posts a receive for each of the sender's partitions.
    fn post(self: Arc<Self>, engine: &mut Engine, from: Source, request: RequestId) {
        let [first_tag, partitions, sent] = self.announced();
        let (size, room) = (sent / partitions.max(1), self.buffer.len());
        let Envelope { source, tag, .. } = from.pattern;
        let mut round = self.round.lock();
        *round =
            Round::new(partitions, Status { source, tag, bytes: sent.min(room), ..Status::EMPTY });
        if sent > room {
            round.outcome.error = Some(error!(
                Truncate,
                "the partitioned send from rank {source} has {sent} bytes, but the receive has room for {room}"
            ));
        }
        round.complete_if_finished(engine, request);
        drop(round);
        for partition in 0..partitions {
            let start = room.min(partition * size);
            let from =
                Source { pattern: data_envelope(from.pattern, first_tag + partition), ..from };
            let part = Receive::new(from, self.buffer.slice(start, size.min(room - start)));
            let (arriving, receive) = (engine.start_receive(self.comm, part), Arc::clone(&self));
            engine.then(arriving, move |engine, outcome| {
                let mut round = receive.round.lock();
                round.marked[partition] = true;
                round.finish_one(engine, request, outcome);
            });
        }
    }

    /// Whether all of the sender's partitions that overlap the receiver's `partition` are here.
    fn has_arrived(&self, partition: usize) -> bool {
        if !matches!(*self.matching.lock(), Matching::Matched) {
            return false;
        }
        let [_, partitions, sent] = self.announced();
        let (theirs, ours) = match (sent / partitions.max(1), self.buffer.len() / self.partitions) {
            // Empty partitions overlap as they would if they had a size.
            (0, _) | (_, 0) => (self.partitions, partitions),
            sizes => sizes,
        };
        let (first, end) = (partition * ours / theirs, ((partition + 1) * ours).div_ceil(theirs));
        self.round.lock().marked.iter().take(end).skip(first).all(|&has_arrived| has_arrived)
    }

    fn announced(&self) -> [usize; 3] {
        self.announcement.each_ref().map(|word| word.load(Ordering::Relaxed))
    }
}

impl Round {
    fn new(partitions: usize, status: Status) -> Self {
        Self { marked: vec![false; partitions], unfinished: partitions, outcome: status.into() }
    }

    fn finish_one(&mut self, engine: &mut Engine, request: RequestId, outcome: Outcome) {
        self.outcome.error = self.outcome.error.take().or(outcome.error);
        self.unfinished -= 1;
        self.complete_if_finished(engine, request);
    }

    fn complete_if_finished(&self, engine: &mut Engine, request: RequestId) {
        if self.unfinished == 0 {
            engine.complete(request, self.outcome.clone());
        }
    }
}

impl PartitionTags {
    /// Returns the first of `count` tags in a row.
    fn reserve(&mut self, count: usize) -> Result<usize> {
        let count = count.max(1);
        let is_free = |&first: &usize| {
            let below = self.held.range(..first + count).next_back();
            first + count <= TAGS && below.is_none_or(|(_, &end)| end <= first)
        };
        let Some(first) =
            [self.next, 0].into_iter().chain(self.held.values().copied()).find(is_free)
        else {
            return Err(error!(
                NoMem,
                "a process's partitioned sends may have {TAGS} partitions in all"
            ));
        };
        self.next = first + count;
        self.held.insert(first, self.next);
        Ok(first)
    }
}

fn data_envelope(announced: Envelope, tag: usize) -> Envelope {
    Envelope { source: announced.source | DATA_SOURCE, tag: tag as i32, ..announced }
}

/// Returns `partitions`.
fn check_partition(partition: usize, partitions: usize) -> Result<usize> {
    if partition < partitions {
        Ok(partitions)
    } else {
        Err(error!(Arg, "there is no partition {partition}, as the request has {partitions}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_come_round_past_those_still_held() {
        let mut tags = PartitionTags::default();
        assert_eq!(tags.reserve(10).ok(), Some(0));
        assert_eq!(tags.reserve(TAGS - 15).ok(), Some(10));
        assert!(tags.reserve(6).is_err());
        tags.held.remove(&10);
        assert_eq!(tags.reserve(6).ok(), Some(10));
    }
}
