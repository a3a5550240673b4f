//! The receiving side of a partitioned message.

use super::{Round, check_partition, data_envelope};
use crate::p2p::{Envelope, Receive, Source};
use crate::{
    ANY_SOURCE, ANY_TAG, Buffer, CommId, Engine, Entered, Operation, PARTITIONED_LANE, RequestId,
    Result, Status, Work, error,
};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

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

impl Engine {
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
