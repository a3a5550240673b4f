//! The receiving side of a partitioned message.

use super::{Round, check_partition, data_envelope};
use ferry_endpoint::{
    ANY_SOURCE, ANY_TAG, Buffer, CommId, Endpoint, Envelope, Error, Receive, RequestId, Result,
    Source, Status, error,
};
use ferry_objects::PARTITIONED_LANE;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub struct PartitionedReceive {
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
    /// No announcement will come.
    Failed(Error),
}

impl PartitionedReceive {
    pub fn check_source(rank: i32, tag: i32) -> Result<()> {
        match (rank, tag) {
            (ANY_SOURCE, _) => {
                Err(error!(Rank, "a partitioned receive cannot take MPI_ANY_SOURCE"))
            }
            (_, ANY_TAG) => Err(error!(Tag, "a partitioned receive cannot take MPI_ANY_TAG")),
            _ => Ok(()),
        }
    }

    /// Looks out for its send. `from` is `None` for `PROC_NULL`.
    pub fn new(
        endpoint: &mut Endpoint,
        comm: CommId,
        mut from: Option<Source>,
        buffer: Buffer,
        partitions: usize,
    ) -> Arc<Self> {
        if let Some(from) = &mut from {
            from.pattern.context += PARTITIONED_LANE;
        }
        let receive = Arc::new(Self {
            comm,
            from,
            buffer,
            partitions,
            announcement: Default::default(),
            matching: Matching::Pending(None).into(),
            round: Round::new(0, Status::EMPTY).into(),
        });
        if let Some(from) = from {
            Arc::clone(&receive).await_announcement(endpoint, from);
        }
        receive
    }

    pub fn begin_round(self: Arc<Self>, endpoint: &mut Endpoint, request: RequestId) {
        let Some(from) = self.from else {
            return endpoint.complete(request, Status::FROM_NOBODY.into());
        };
        match &mut *self.matching.lock() {
            Matching::Pending(started) => return *started = Some(request),
            Matching::Failed(cause) => return endpoint.complete(request, cause.clone().into()),
            Matching::Matched => {}
        }
        self.post(endpoint, from, request);
    }

    /// Fails unless there is such a partition.
    pub fn check(&self, partition: usize) -> Result<()> {
        check_partition(partition, self.partitions).map(drop)
    }

    fn await_announcement(self: Arc<Self>, endpoint: &mut Endpoint, from: Source) {
        // SAFETY: the atomics may be written through a shared reference, and the closure keeps them alive.
        let buffer = unsafe {
            Buffer::bytes(self.announcement.as_ptr().cast(), size_of_val(&self.announcement))
        };
        let announced = endpoint.start_unawaited_receive(self.comm, Receive::new(from, buffer));
        endpoint.then(announced, move |endpoint, outcome| {
            let after = outcome.error.map_or(Matching::Matched, Matching::Failed);
            let before = std::mem::replace(&mut *self.matching.lock(), after);
            if let Matching::Pending(Some(request)) = before {
                self.begin_round(endpoint, request);
            }
        });
    }

    /// Posts a receive for each of the sender's partitions.
    fn post(self: Arc<Self>, endpoint: &mut Endpoint, from: Source, request: RequestId) {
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
        round.complete_if_finished(endpoint, request);
        drop(round);
        for partition in 0..partitions {
            let start = room.min(partition * size);
            let from =
                Source { pattern: data_envelope(from.pattern, first_tag + partition), ..from };
            let part = Receive::new(from, self.buffer.slice(start, size.min(room - start)));
            let (arriving, receive) =
                (endpoint.start_unawaited_receive(self.comm, part), Arc::clone(&self));
            endpoint.then(arriving, move |endpoint, outcome| {
                let mut round = receive.round.lock();
                round.marked[partition] = !outcome.error.as_ref().is_some_and(Error::is_failure);
                round.finish_one(endpoint, request, outcome);
            });
        }
    }

    /// Whether all of the sender's partitions that overlap the receiver's `partition` are here.
    pub fn has_arrived(&self, partition: usize) -> bool {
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
