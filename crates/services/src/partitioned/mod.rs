//! Partitioned communication.
//!
//! A send announces its layout once, when it is made, and the announcements match receives in the
//! order in which both were made. Each of the sender's partitions then travels as a message of its
//! own, under a tag that the announcement reserved, straight into its part of the receiver's buffer.

mod receive;
mod send;
mod tags;

pub use receive::PartitionedReceive;
pub use send::PartitionedSend;
pub use tags::PartitionTags;

use ferry_endpoint::{Endpoint, Envelope, Outcome, RequestId, Result, Status, error};

/// Set in the source of a partition's envelope, so that it never matches an announcement.
const DATA_SOURCE: i32 = 1 << 30;

/// One start of a request, counted in the sender's partitions.
struct Round {
    /// Which are ready, for a send, or have arrived, for a receive.
    marked: Vec<bool>,
    unfinished: usize,
    outcome: Outcome,
}

impl Round {
    fn new(partitions: usize, status: Status) -> Self {
        Self { marked: vec![false; partitions], unfinished: partitions, outcome: status.into() }
    }

    fn finish_one(&mut self, endpoint: &mut Endpoint, request: RequestId, outcome: Outcome) {
        self.outcome.error = self.outcome.error.take().or(outcome.error);
        self.unfinished -= 1;
        self.complete_if_finished(endpoint, request);
    }

    fn complete_if_finished(&self, endpoint: &mut Endpoint, request: RequestId) {
        if self.unfinished == 0 {
            endpoint.complete(request, self.outcome.clone());
        }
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
