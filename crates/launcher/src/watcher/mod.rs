//! `mpiexec` as the watcher of a job that another launcher has started.
//!
//! The lowest rank of each host starts one. That of rank 0, the chief, has the [`Observer`], and the others connect
//! to it. A watcher signals no process, and exits when the ranks of its host have.

mod chief;
mod deputy;
mod ranks;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};

use ferry_bootstrap::channel::Channel;
use ferry_bootstrap::layout::Layout;
use ferry_bootstrap::protocol::{Briefing, Observation};
use serde::{Deserialize, Serialize};

use self::chief::Chief;
use self::deputy::Deputy;
use self::ranks::LocalRanks;
use crate::system::poll::Poll;
use crate::system::process::detach;
use crate::system::signals::Signals;
use crate::wire::{Sighting, Survey};
use crate::{OrSay, Result};

/// From a host's ranks to the chief.
#[derive(Serialize, Deserialize)]
enum Up {
    Observed {
        rank: u32,
        process: u32,
        observation: Observation<'static>,
    },
    /// The rank is ending the job, for this reason.
    Abort {
        rank: u32,
        reason: String,
    },
    Confirm {
        rank: u32,
        is_last: bool,
    },
    Left {
        rank: u32,
        has_finalized: bool,
    },
    Sighted(Vec<Sighting>),
}

/// From the chief to the ranks.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Down {
    Ask { number: u64, survey: Survey },
    Confirmed { rank: u32 },
    End { rank: u32, status: u8 },
}

/// The chief, or the way to it.
trait Superior {
    fn tell(&mut self, message: Up);
    fn next_order(&mut self) -> Option<Down>;
    fn watch(&mut self, poll: &mut Poll);
    /// False once this watcher is of no more use.
    fn serve(&mut self, poll: &Poll) -> bool;
    fn finish(&mut self) {}
}

/// `command` is that of the rank which has started this process.
pub fn run(command: &[OsString]) -> Result<()> {
    detach().or_say("cannot part from the program")?;
    // What the launcher sends to all of the job's processes is meant for the ranks.
    let _blocked = Signals::take_over().or_say("cannot block signals")?;
    let leader = Channel::from(
        io::stdin().as_fd().try_clone_to_owned().or_say("cannot use standard input")?,
    );
    // The ranks must see the end of their line, and the launcher that of their output.
    let nothing = std::fs::File::open("/dev/null").or_say("cannot open /dev/null")?;
    _ = (rustix::stdio::dup2_stdin(&nothing), rustix::stdio::dup2_stdout(&nothing));
    let Ok((Briefing { rank, head }, files)) = leader.receive() else { return Ok(()) };
    let [listener, layout] =
        <[OwnedFd; 2]>::try_from(files).map_err(|_| "the briefing is not whole")?;
    let layout = Layout::load(layout).or_say("cannot read the job's layout")?;
    let host = layout.host_of[rank as usize];
    crate::system::allow_open_files(layout.ranks_on(host).len() + layout.host_names.len() * 2);
    let mut superior: Box<dyn Superior> = match rank {
        0 => Box::new(Chief::new(&layout, command, &leader)?),
        _ => Box::new(Deputy::new(&layout, host, &head)),
    };
    let mut ranks = LocalRanks::new(listener.into(), leader, rank);
    let mut poll = Poll::default();
    while !ranks.are_gone() {
        poll.clear();
        superior.watch(&mut poll);
        ranks.watch(&mut poll);
        poll.wait().or_say("cannot wait for events")?;
        ranks.serve(&poll, &mut |message| superior.tell(message));
        if !superior.serve(&poll) {
            break;
        }
        while let Some(order) = superior.next_order() {
            ranks.obey(order).into_iter().for_each(|message| superior.tell(message));
        }
    }
    superior.finish();
    Ok(())
}

/// What a deputy shows the chief: its host's number, signed with the job's secret.
fn ticket(layout: &Layout, host: u32) -> Vec<u8> {
    let key = blake3::derive_key("Ferry MPI watcher", &layout.secret);
    [&host.to_le_bytes()[..], blake3::keyed_hash(&key, &host.to_le_bytes()).as_bytes()].concat()
}

fn print(message: &str) {
    let _ = io::stderr().write_all(format!("Ferry MPI: {}\n", message.trim_end()).as_bytes());
}
