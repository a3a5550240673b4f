//! The sending side of a partitioned message.

use super::{Round, check_partition, data_envelope};
use crate::p2p::Destination;
use crate::{
    Buffer, CommId, Engine, Entered, Operation, Outcome, PARTITIONED_LANE, RequestId, Result,
    State, Status, Work, error,
};
use parking_lot::Mutex;
use std::sync::Arc;

struct PartitionedSend {
    comm: CommId,
    to: Option<Destination>,
    buffer: Buffer,
    first_tag: usize,
    round: Mutex<Round>,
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

impl Operation for PartitionedSend {
    fn start(&self, engine: &mut Entered<'_>, request: RequestId) -> Result<()> {
        let mut round = self.round.lock();
        *round = Round::new(round.marked.len(), Status::EMPTY);
        round.complete_if_finished(engine, request);
        Ok(())
    }

    fn release(&self, engine: &mut Entered<'_>) -> Result<()> {
        engine.partition_tags.release(self.first_tag);
        Ok(())
    }
}
