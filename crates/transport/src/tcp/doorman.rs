//! The thread that keeps room in the listeners' backlogs while the program computes.
//!
//! A kernel whose backlog is full ignores further dials, just as a dead host would. So the thread
//! tells the surplus to [call again](BUSY), which proves that this process is there. It keeps no
//! connection, and touches nothing of the transport's.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::net::SendFlags;
use socket2::Socket;

use super::greeting::BUSY;
use super::socket::{tcp_info, with_descriptors};

const THREAD_NAME: &str = "ferry-doorman";

/// Watches `listeners` until one of them is shut down.
pub fn start(listeners: Vec<Socket>) -> io::Result<()> {
    let arrivals = epoll::create(epoll::CreateFlags::CLOEXEC)?;
    for (index, listener) in (0..).zip(&listeners) {
        let flags = EventFlags::IN | EventFlags::ET;
        epoll::add(&arrivals, listener, EventData::new_u64(index), flags)?;
    }
    ferry_process::spawn_thread(THREAD_NAME, move || serve(&arrivals, &listeners)).map(drop)
}

fn serve(arrivals: &OwnedFd, listeners: &[Socket]) {
    let mut room = [MaybeUninit::uninit()];
    let mut next = || epoll::wait(arrivals, &mut room, None).map(|(events, _)| events[0]);
    while let Ok(epoll::Event { flags, data, .. }) = rustix::io::retry_on_intr(&mut next)
        && !flags.contains(EventFlags::HUP)
    {
        let listener = &listeners[data.u64() as usize];
        while is_crowded(listener)
            && let Ok((surplus, _)) = with_descriptors(|| listener.accept())
        {
            _ = rustix::net::send(surplus, BUSY, SendFlags::NOSIGNAL | SendFlags::DONTWAIT);
        }
    }
}

/// Half of the backlog is left for those who dial before this thread has its next turn.
fn is_crowded(listener: &Socket) -> bool {
    // For a listener, the kernel puts the queue's length and its limit in these two.
    tcp_info(listener).is_some_and(|info| info.tcpi_unacked > (info.tcpi_sacked / 2).max(1))
}
