//! The way from another host's watcher to the chief.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use ferry_bootstrap::layout::Layout;

use super::{Down, Superior, Up, print, ticket};
use crate::link::{Link, frame};
use crate::system::poll::{Poll, is_due};

/// Less than a rank waits for a confirmation.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Deputy {
    /// One to each of the chief's addresses, until the chief has greeted on one.
    links: Vec<Link>,
    deadline: Option<Instant>,
    /// What there was to tell before that.
    unsent: Vec<Rc<[u8]>>,
    orders: VecDeque<Down>,
    /// What to say if the chief is not reached. One host speaks for all.
    complaint: Option<String>,
}

impl Deputy {
    pub fn new(layout: &Layout, host: u32, chief: &[SocketAddr]) -> Self {
        let links =
            chief.iter().filter_map(|&address| Link::dial(address, &ticket(layout, host)).ok());
        let complaint = (host == 1).then(|| {
            let (names, addresses) = (&layout.host_names, chief.iter().map(ToString::to_string));
            format!(
                "warning: deadlocks will not be found, since {} cannot reach the watcher on {} at {}; \
                 see btl_tcp_if_include, or set mpi_watcher to false",
                names[1],
                names[0],
                addresses.collect::<Vec<_>>().join(" or ")
            )
        });
        let deadline = Some(Instant::now() + PATIENCE);
        Self {
            links: links.collect(),
            deadline,
            unsent: Vec::new(),
            orders: VecDeque::new(),
            complaint,
        }
    }
}

impl Superior for Deputy {
    fn tell(&mut self, message: Up) {
        self.unsent.push(frame(&message).into());
    }

    fn next_order(&mut self) -> Option<Down> {
        self.orders.pop_front()
    }

    fn watch(&mut self, poll: &mut Poll) {
        if let Some(link) = self.links.first_mut().filter(|link| link.is_greeted()) {
            self.unsent.drain(..).for_each(|bytes| link.send(bytes));
        }
        self.links.iter_mut().for_each(|link| link.watch(poll, true));
        poll.until(self.deadline);
    }

    fn serve(&mut self, poll: &Poll) -> bool {
        self.links
            .retain_mut(|link| link.serve(poll, |order| self.orders.push_back(order)).is_ok());
        if self.links.iter().any(Link::is_greeted) {
            self.links.retain(Link::is_greeted);
            (self.deadline, self.complaint) = (None, None);
        }
        // With no link left it still waits, since a chief whose job was short has only closed its door.
        if is_due(self.deadline) {
            self.complaint.take().inspect(|text| print(text));
            return false;
        }
        !self.links.is_empty() || self.deadline.is_some()
    }

    fn finish(&mut self) {
        self.watch(&mut Poll::default());
    }
}
