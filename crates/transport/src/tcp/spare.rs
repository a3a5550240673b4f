//! While the transport only stands behind a fabric, it must not cost the program its descriptors.
//!
//! Everybody who waits for a rank that computes dials it, to ask whether it is there. Once it is back the
//! fabric answers them, and they hang up. So it lets them do that before it accepts anybody.

use std::time::{Duration, Instant};

use super::Tcp;
use super::peer::Fate;
use super::reliable::Session;
use crate::PeerId;

/// How long a rank must have been away, and how long it then accepts nobody.
const RESPITE: Duration = Duration::from_secs(1);

pub(super) struct Spare {
    last_poll: Instant,
    deaf_until: Instant,
}

impl Spare {
    #[inline]
    pub(super) fn note_poll(&mut self, now: Instant) {
        // A program that always stays away for long must still accept now and then.
        if now - self.last_poll > RESPITE && self.last_poll >= self.deaf_until {
            self.turn_deaf();
        }
        self.last_poll = now;
    }

    pub(super) fn turn_deaf(&mut self) {
        self.deaf_until = Instant::now() + RESPITE;
    }

    pub(super) fn is_deaf(&self) -> bool {
        self.last_poll < self.deaf_until
    }
}

impl Tcp {
    /// Says whether it carries nothing but questions.
    pub fn set_spare(&mut self, is_spare: bool) {
        let now = Instant::now();
        self.spare = is_spare.then_some(Spare { last_poll: now, deaf_until: now });
    }

    /// Stops dialing a peer that has never answered, and drops what was to be sent to it.
    pub fn withdraw_from(&mut self, id: PeerId) {
        if let Some(peer) = self.peers.get_mut(&id)
            && peer.fate == Fate::Present
            && peer.generation == 0
            && !peer.is_connected()
        {
            peer.session = Session::new(self.config.sizes);
            self.handshakes.retain(|_, handshake| handshake.dials(id).is_none());
        }
    }
}
