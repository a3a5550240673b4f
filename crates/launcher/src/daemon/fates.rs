//! Tells the insured ranks of this host who has gone.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use ferry_bootstrap::fates::{Fate, Register};
use ferry_bootstrap::protocol::Reply;
use rustix::event::{EventfdFlags, eventfd};

use super::Daemon;
use crate::wire::RankId;

impl Daemon {
    pub fn announce(&mut self, fate: &Fate) {
        if let Err(cause) = self.register().and_then(|register| register.add(fate)) {
            return self.host_failed(format!("cannot tell the ranks of a death: {cause}"));
        }
        for bell in self.ranks.values().filter(|it| !it.has_ended).flat_map(|it| &it.bell) {
            // It fails only if it is ringing already.
            _ = rustix::io::write(bell, &1_u64.to_ne_bytes());
        }
    }

    /// Kills a rank and all that it has started.
    pub fn kill(&mut self, who: RankId) {
        self.ranks.entry(who).and_modify(|rank| rank.lifelines.clear());
    }

    pub(super) fn insure(&mut self, who: RankId) {
        let Some(key) = self.ranks.get(&who).and_then(|rank| rank.connection) else { return };
        match self.new_bell() {
            Ok(bell) => {
                let files: Vec<_> =
                    self.fates.iter().map(AsFd::as_fd).chain([bell.as_fd()]).collect();
                self.reply(key, &Reply::Served { text: String::new() }, &files);
                self.ranks.entry(who).and_modify(|rank| rank.bell = Some(bell));
            }
            Err(cause) => self.host_failed(format!("cannot prepare for deaths: {cause}")),
        }
    }

    fn new_bell(&mut self) -> io::Result<OwnedFd> {
        self.register()?;
        Ok(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?)
    }

    fn register(&mut self) -> io::Result<&Register> {
        let register = self.fates.take().map_or_else(Register::create, Ok)?;
        Ok(self.fates.insert(register))
    }
}
