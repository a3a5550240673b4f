//! The sending side of a partitioned message.

use super::{PartitionTags, Round, check_partition, data_envelope};
use ferry_endpoint::{
    Buffer, CommId, Destination, Endpoint, Outcome, RequestId, Result, State, Status, error,
};
use ferry_objects::PARTITIONED_LANE;
use parking_lot::Mutex;
use std::sync::Arc;

pub struct PartitionedSend {
    comm: CommId,
    to: Option<Destination>,
    buffer: Buffer,
    first_tag: usize,
    round: Mutex<Round>,
}

impl PartitionedSend {
    /// Announces the send. `to` is `None` for `PROC_NULL`.
    pub fn new(
        endpoint: &mut Endpoint,
        tags: &mut PartitionTags,
        comm: CommId,
        mut to: Option<Destination>,
        buffer: Buffer,
        partitions: usize,
    ) -> Result<Self> {
        let first_tag = tags.reserve(partitions)?;
        if let Some(to) = &mut to {
            to.envelope.context += PARTITIONED_LANE;
            let announcement =
                [first_tag, partitions, buffer.len()].map(usize::to_ne_bytes).concat();
            let sent = endpoint.start_send_owned(comm, *to, announcement);
            endpoint.detach(sent);
        }
        Ok(Self {
            comm,
            to,
            buffer,
            first_tag,
            round: Round::new(partitions, Status::EMPTY).into(),
        })
    }

    /// Lets one partition go. `id` is the request of this send.
    pub fn ready(
        self: Arc<Self>,
        endpoint: &mut Endpoint,
        id: RequestId,
        partition: usize,
    ) -> Result<()> {
        let mut round = self.round.lock();
        let partitions = check_partition(partition, round.marked.len())?;
        if endpoint.request(id)?.state == State::Inactive {
            return Err(error!(Request, "the request has not been started"));
        }
        if std::mem::replace(&mut round.marked[partition], true) {
            return Err(error!(Request, "partition {partition} was marked ready before"));
        }
        drop(round);
        let sent = self.to.map_or(RequestId::SENT, |to| {
            let size = self.buffer.len() / partitions;
            let to = Destination {
                envelope: data_envelope(to.envelope, self.first_tag + partition),
                ..to
            };
            endpoint.start_send(self.comm, to, self.buffer.slice(partition * size, size))
        });
        if sent == RequestId::SENT {
            self.round.lock().finish_one(endpoint, id, Outcome::DONE);
        } else {
            endpoint.then(sent, move |endpoint, outcome| {
                self.round.lock().finish_one(endpoint, id, outcome)
            });
        }
        Ok(())
    }

    pub fn begin_round(&self, endpoint: &mut Endpoint, request: RequestId) {
        let mut round = self.round.lock();
        *round = Round::new(round.marked.len(), Status::EMPTY);
        round.complete_if_finished(endpoint, request);
    }

    pub fn release_tags(&self, tags: &mut PartitionTags) {
        tags.release(self.first_tag);
    }
}
