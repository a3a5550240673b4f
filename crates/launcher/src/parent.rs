//! A daemon's link towards the head.

use std::collections::VecDeque;
use std::io;
use std::net::TcpStream;
use std::os::fd::AsFd;

use ferry_bootstrap::layout::this_host;

use crate::link::{Link, frame};
use crate::node::Superior;
use crate::system::poll::Poll;
use crate::wire::{Addressed, Exit, Order, Report};
use crate::{OrSay, Result};

/// Unsent bytes past which ranks must wait with their output.
const CONGESTION: usize = 1 << 20;

pub struct Parent {
    /// `None` once the head is lost.
    link: Option<Link>,
    orders: VecDeque<Addressed>,
    /// The user has suspended the job, so the head is silent.
    suspended: bool,
    /// Closing a TCP connection while an order is unread would drop the last reports.
    must_close_last: bool,
}

impl Parent {
    /// Takes over the standard streams, which the launch agent has joined to the parent.
    pub fn greet() -> Result<Self> {
        let open = || {
            Link::to_parent(
                io::stdin().as_fd().try_clone_to_owned()?,
                io::stdout().as_fd().try_clone_to_owned()?,
            )
        };
        let link = open().or_say("cannot use the standard streams")?;
        Ok(Self::new(link, false))
    }

    /// Takes over a connection that the parent has made.
    pub fn greet_on(line: TcpStream) -> Result<Self> {
        Ok(Self::new(Link::greet_on(line).or_say("cannot use the connection")?, true))
    }

    fn new(link: Link, must_close_last: bool) -> Self {
        Self { link: Some(link), orders: VecDeque::new(), suspended: false, must_close_last }
    }
}

impl Superior for Parent {
    fn next_order(&mut self) -> Option<Addressed> {
        let addressed = self.orders.pop_front()?;
        match (&addressed.order, &mut self.link) {
            (Order::Adopt { agent, .. }, Some(link)) => link.set_timeout(agent.host_timeout),
            (Order::Signal(signal), _) => self.suspended = *signal == libc::SIGSTOP,
            _ => {}
        }
        Some(addressed)
    }

    fn report(&mut self, report: Report) {
        if let Some(link) = &mut self.link {
            link.send(frame(&report).into());
        }
    }

    fn signal(&mut self, signal: i32) {
        if [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT].contains(&signal) {
            let message = format!("the daemon on host {} {}", this_host(), Exit::Signal(signal));
            let status = Exit::Signal(signal).status();
            self.report(Report::HostsLost { hosts: Vec::new(), status, message });
            self.orders.push_back(Addressed { to: None, order: Order::Finish });
        }
    }

    fn is_congested(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.backlog() > CONGESTION)
    }

    fn watch(&mut self, poll: &mut Poll) {
        if let Some(link) = &mut self.link {
            link.watch(poll, true);
        }
    }

    fn serve(&mut self, poll: &Poll) {
        let Some(link) = &mut self.link else { return };
        if self.suspended {
            link.excuse_silence();
        }
        if link.serve(poll, |order| self.orders.push_back(order)).is_err() {
            self.link = None;
            self.orders = [Addressed { to: None, order: Order::Finish }].into();
        }
    }

    fn may_exit(&mut self, idle: bool) -> bool {
        self.link.as_mut().is_none_or(|link| {
            link.flush();
            let is_done = idle && link.backlog() == 0;
            if is_done && self.must_close_last {
                link.end_output();
            }
            is_done && !self.must_close_last
        })
    }
}
