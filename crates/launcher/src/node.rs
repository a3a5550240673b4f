//! The event loop that every host runs.

use std::os::fd::AsFd;

use rustix::process::Pid;

use crate::daemon::Daemon;
use crate::system::poll::Poll;
use crate::system::process::reap;
use crate::system::signals::Signals;
use crate::tree::Tree;
use crate::wire::{Addressed, Exit, HostId, Order, Report};
use crate::{OrSay, Result};

/// Where a node's orders come from and its reports go: the head, or the link towards it.
pub trait Superior {
    fn next_order(&mut self) -> Option<Addressed>;
    fn report(&mut self, report: Report);
    fn signal(&mut self, signal: i32);
    fn child_exited(&mut self, _process: Pid, _exit: Exit) {}
    /// Whether reports are piling up, so that ranks must wait with their output.
    fn is_congested(&self) -> bool;
    fn watch(&mut self, poll: &mut Poll);
    fn serve(&mut self, poll: &Poll);
    /// Whether to exit now; `idle` says that all ranks and hosts below have finished.
    fn may_exit(&mut self, idle: bool) -> bool;
}

struct Node {
    /// The host whose ranks this node runs, if any.
    me: Option<HostId>,
    is_root: bool,
    daemon: Daemon,
    tree: Tree,
    finishing: bool,
}

/// Carries out the superior's orders until it is done.
pub fn run(signals: Signals, superior: &mut dyn Superior) -> Result<()> {
    let daemon = Daemon::new().or_say("cannot set up this host's daemon")?;
    let mut node =
        Node { me: Some(0), is_root: true, daemon, tree: Tree::default(), finishing: false };
    let mut poll = Poll::default();
    loop {
        node.exchange_with(superior);
        if superior.may_exit(node.finishing && node.daemon.is_idle() && node.tree.is_idle()) {
            return Ok(());
        }
        poll.clear();
        poll.read(signals.as_fd());
        superior.watch(&mut poll);
        node.daemon.watch(&mut poll, superior.is_congested());
        node.tree.watch(&mut poll, superior.is_congested());
        poll.wait().or_say("cannot wait for events")?;

        node.daemon.serve(&poll);
        node.tree.serve(&poll);
        superior.serve(&poll);
        if poll.is_ready(signals.as_fd()) {
            for signal in signals.pending() {
                if signal == libc::SIGCHLD {
                    node.reap_children(superior)
                } else {
                    superior.signal(signal)
                }
            }
        }
    }
}

impl Node {
    /// Reports lead to orders and orders to reports, so both are passed until neither is left.
    fn exchange_with(&mut self, superior: &mut dyn Superior) {
        loop {
            self.daemon
                .reports
                .drain(..)
                .chain(self.tree.reports.drain(..))
                .for_each(|report| superior.report(report));
            let Some(addressed) = superior.next_order() else { return };
            self.obey(addressed);
        }
    }

    fn obey(&mut self, addressed: Addressed) {
        if let Order::Adopt { you, below, agent } = &addressed.order {
            (self.me, self.is_root) = (you.or(self.me), self.is_root && you.is_none());
            return self.tree.grow(below, agent);
        }
        self.tree.pass_down(&addressed);
        if addressed.to.is_some_and(|host| Some(host) != self.me) {
            return;
        }
        match addressed.order {
            Order::Adopt { .. } => {}
            Order::StandDown => self.me = self.me.filter(|_| !self.is_root),
            Order::Survey { binding } => {
                self.me.into_iter().for_each(|me| self.daemon.survey(me, &binding))
            }
            Order::Launch(world) => {
                self.me.into_iter().for_each(|me| self.daemon.launch(me, !self.is_root, &world))
            }
            Order::Fenced { world, cards } => self.daemon.release_fence(world, &cards),
            Order::Input(bytes) => self.daemon.feed(bytes),
            Order::Signal(signal) => self.daemon.signal(signal),
            Order::Answer { who, reply } => self.daemon.answer(who, &reply),
            Order::Cancel { world } => self.daemon.cancel(world),
            Order::Kill(who) => self.daemon.kill(who),
            Order::Fate(fate) => self.daemon.announce(&fate),
            Order::Question { number, survey } => self.daemon.ask_ranks(number, survey),
            Order::Break => self.daemon.break_debugged(),
            Order::Release => self.daemon.release_orphans(),
            Order::Finish => {
                self.finishing = true;
                self.daemon.finish();
                self.tree.finish();
            }
        }
    }

    fn reap_children(&mut self, superior: &mut dyn Superior) {
        while let Some((process, exit)) = reap() {
            self.daemon.child_exited(process, exit);
            self.tree.child_exited(process, exit);
            superior.child_exited(process, exit);
        }
    }
}
