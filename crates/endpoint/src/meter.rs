//! Counting what a rank sends, for those who watch it.

use crate::{Destination, Endpoint, HANDLER_LANE, PeerId};
use ferry_bootstrap::profile::{Traffic, size_class};

/// What this rank has sent since the meter was started.
pub struct Meter {
    /// One for each rank of the job. Processes of other jobs are left out.
    pub peers: Vec<Traffic>,
    pub sizes: [Traffic; usize::BITS as usize + 1],
    pub bytes: u64,
    /// How often a sender was held back.
    pub throttles: u64,
}

impl Endpoint {
    pub fn start_meter(&mut self) {
        let (peers, sizes) =
            (vec![Traffic::default(); self.job.size() as usize], [Traffic::default(); _]);
        self.meter = Some(Box::new(Meter { peers, sizes, bytes: 0, throttles: 0 }));
    }

    pub fn meter(&self) -> Option<&Meter> {
        self.meter.as_deref()
    }

    /// Counts `len` bytes for `peer` as one message, however they travel.
    #[inline(always)]
    pub fn count_traffic(&mut self, peer: PeerId, len: usize) {
        if let Some(meter) = &mut self.meter {
            meter.count(peer, len);
        }
    }

    #[inline(always)]
    pub(crate) fn count_message(&mut self, to: &Destination, len: usize) {
        if to.envelope.lane() != HANDLER_LANE {
            self.count_traffic(to.peer, len);
        }
    }
}

impl Meter {
    #[cold]
    fn count(&mut self, peer: PeerId, len: usize) {
        let message = Traffic { messages: 1, bytes: len as u64 };
        self.bytes += message.bytes;
        if let Some(peer) = self.peers.get_mut(peer as usize) {
            *peer += message;
            self.sizes[size_class(len)] += message;
        }
    }
}
