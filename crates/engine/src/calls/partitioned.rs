//! Partitioned sends and receives as the program's requests.

use crate::engine::Engine;
use crate::process::{Entered, Operation, operation_of};
use ferry_endpoint::{Buffer, CommId, RequestId, Result, error};
use ferry_services::partitioned::{PartitionedReceive, PartitionedSend};
use std::sync::Arc;

/// In each, `buffer` is the whole message, which `partitions` divides evenly.
impl Entered<'_> {
    pub fn psend_init(
        &mut self,
        buffer: Buffer,
        partitions: usize,
        rank: i32,
        tag: i32,
        comm: CommId,
    ) -> Result<RequestId> {
        let to = self.comm(comm)?.destination(rank, tag, 0)?;
        let Engine { endpoint, partition_tags, .. } = &mut **self;
        let send = PartitionedSend::new(endpoint, partition_tags, comm, to, buffer, partitions)?;
        Ok(self.new_operation(comm, Arc::new(send), true))
    }

    pub fn precv_init(
        &mut self,
        buffer: Buffer,
        partitions: usize,
        rank: i32,
        tag: i32,
        comm: CommId,
    ) -> Result<RequestId> {
        PartitionedReceive::check_source(rank, tag)?;
        let from = self.comm(comm)?.source(rank, tag)?;
        let receive = PartitionedReceive::new(&mut self.endpoint, comm, from, buffer, partitions);
        Ok(self.new_operation(comm, receive, true))
    }

    /// Lets one partition of an active send go.
    pub fn pready(&mut self, id: RequestId, partition: usize) -> Result<()> {
        self.partitioned::<PartitionedSend>(id, "send")?.ready(&mut self.endpoint, id, partition)
    }

    /// Whether one partition of a receive has arrived, after some progress.
    pub fn parrived(&mut self, id: RequestId, partition: usize) -> Result<bool> {
        let receive = self.partitioned::<PartitionedReceive>(id, "receive")?;
        receive.check(partition)?;
        let look = |engine: &mut Engine| {
            (engine.endpoint.is_done(id) || receive.has_arrived(partition)).then_some(())
        };
        let has_arrived = self.poll_for(look).is_some();
        match &self.endpoint.request(id)?.outcome.error {
            Some(error) if error.is_failure() && !receive.has_arrived(partition) => {
                Err(error.clone())
            }
            _ => Ok(has_arrived),
        }
    }

    fn partitioned<T: Operation>(&self, id: RequestId, kind: &str) -> Result<Arc<T>> {
        operation_of(self.endpoint.request(id)?)
            .ok_or_else(|| error!(Request, "the request is not a partitioned {kind}"))
    }
}

impl Operation for PartitionedSend {
    fn start(&self, entered: &mut Entered<'_>, request: RequestId) -> Result<()> {
        self.begin_round(&mut entered.endpoint, request);
        Ok(())
    }

    fn release(&self, entered: &mut Entered<'_>) -> Result<()> {
        self.release_tags(&mut entered.partition_tags);
        Ok(())
    }
}

impl Operation for PartitionedReceive {
    fn start(&self, entered: &mut Entered<'_>, request: RequestId) -> Result<()> {
        entered
            .partitioned::<Self>(request, "receive")?
            .begin_round(&mut entered.endpoint, request);
        Ok(())
    }
}
