//! Under another launcher, the lowest rank of each host starts an `mpiexec` that only watches.
//!
//! It searches for deadlocks, reads symbols, serves `ferry_top` and writes profiles. The job does not depend on it:
//! where any step here fails, the ranks print what they have to say by themselves.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd};

use ferry_process::{ClosedStreams, keep_from_forked_children};

use super::Store;
use crate::abort::Member;
use crate::channel::{Channel, Listener};
use crate::daemon::Daemon;
use crate::error::Result;
use crate::job::Place;
use crate::protocol::{Briefing, Request, WATCH_OPTION};

const KEY: &str = "watcher";

/// The socket on which a host's ranks have met, and which their watcher takes over.
pub(super) enum Meeting {
    Own(Listener),
    Named(String),
}

/// Runs the store's `fence`, around which the watchers are started, and gives this rank's.
pub(super) fn attend(
    meeting: Meeting,
    place: &Place,
    store: &mut dyn Store,
) -> Result<Option<Daemon>> {
    let watcher = match meeting {
        Meeting::Own(listener) if place.rank == 0 => {
            let (watcher, head) = hire_head(&listener, place).unzip();
            let head = postcard::to_stdvec(&head.unwrap_or_default()).expect("it is plain data");
            store.put(0, KEY, &head)?;
            drop(listener);
            store.fence()?;
            watcher
        }
        Meeting::Own(listener) => {
            store.fence()?;
            let head = store.get(0, KEY).ok().and_then(|it| postcard::from_bytes(&it).ok());
            head.filter(|it: &Vec<_>| !it.is_empty()).and_then(|it| hire(&listener, place, it))
        }
        Meeting::Named(name) => {
            store.fence()?;
            connect(&name, place.rank)
        }
    };
    if let Some((member, watcher)) = Member::of_this_process().zip(watcher.as_ref()) {
        member.watcher.get_or_init(|| watcher.as_fd().as_raw_fd());
    }
    Ok(watcher)
}

fn hire_head(listener: &Listener, place: &Place) -> Option<(Daemon, Vec<SocketAddr>)> {
    let watcher = hire(listener, place, Vec::new())?;
    let is_alone = place.layout.host_names.len() == 1;
    let addresses = if is_alone { Vec::new() } else { watcher.channel().receive().ok()?.0 };
    Some((watcher, addresses))
}

fn hire(listener: &Listener, place: &Place, head: Vec<SocketAddr>) -> Option<Daemon> {
    // The program's own words are for `ferry_top` and the profile to show.
    let words = [OsString::from(WATCH_OPTION)].into_iter().chain(std::env::args_os());
    let (watcher, layout) = (Daemon::hire(words).ok()?, place.layout.store().ok()?);
    let briefing = Briefing { rank: place.rank, head };
    watcher.channel().send(&briefing, &[listener.as_fd(), layout.as_fd()]).ok()?;
    Some(watcher)
}

fn connect(name: &str, rank: u32) -> Option<Daemon> {
    let _streams = ClosedStreams::reserve();
    let (channel, _) = Channel::connect(name).ok()?;
    channel.send(&Request::Attend { rank }, &[]).ok()?;
    keep_from_forked_children(channel.as_fd());
    Some(Daemon::new(channel))
}
