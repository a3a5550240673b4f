//! A rank's connection to an `mpiexec`: its daemon, its watcher, or one that it has hired.

use std::cell::Cell;
use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use ferry_process::{ClosedStreams, keep_from_forked_children};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, Shutdown, recv, send, shutdown};
use rustix::process::{PTracer, set_ptracer};

use crate::channel::Channel;
use crate::error::{Context, Error, Result};
use crate::job::Place;
use crate::layout::Layout;
use crate::protocol::{CONTACT_VARIABLE, Reply, Request, VERSION};
use crate::table::Table;

/// How long a watcher may take to confirm, reading symbols included.
const PATIENCE: Duration = Duration::from_secs(20);

pub(crate) struct Daemon {
    channel: Channel,
    cards: Option<Table>,
    /// One that came while another answer was awaited.
    question: Cell<Option<u64>>,
}

impl Daemon {
    pub fn new(channel: Channel) -> Self {
        Self { channel, cards: None, question: Cell::new(None) }
    }

    /// Starts an `mpiexec` with these arguments. It goes on in a process that is no child of this one.
    pub fn hire(arguments: impl IntoIterator<Item = OsString>) -> Result<Self> {
        let prefix = ferry_params::install_prefix().ok_or_else(|| {
            Error::Launcher("this library is not in an installed tree, so it has no mpiexec".into())
        })?;
        let _streams = ClosedStreams::reserve();
        let (ours, theirs) = Channel::pair().to("make a socket for mpiexec")?;
        let mut command = Command::new(prefix.join("bin/mpiexec"));
        command.args(arguments).stdin(Stdio::from(OwnedFd::from(theirs)));
        // The program may have reaped it already.
        _ = command.spawn().to("start mpiexec")?.wait();
        keep_from_forked_children(ours.as_fd());
        Ok(Self::new(ours))
    }

    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    /// See [`confirm`].
    pub fn confirm(&self, is_last: bool) -> bool {
        confirm(self.as_fd(), is_last, |number| self.question.set(Some(number)))
    }

    /// Claims the rank that `contact` names, or gives `None` if another process holds it.
    pub fn join(contact: &str) -> Result<Option<(Self, Place)>> {
        let (socket, world, rank) = parse_contact(contact).ok_or_else(|| {
            Error::Launcher(format!("{CONTACT_VARIABLE}={contact} was not set by mpiexec"))
        })?;
        let (channel, process) =
            Channel::connect(socket).to("reach the mpiexec that started this process")?;
        let daemon = Self::new(channel);
        let (reply, files) = daemon.ask(&Request::Join { version: VERSION.into(), world, rank })?;
        match (reply, <[OwnedFd; 2]>::try_from(files)) {
            (Reply::Taken, _) => Ok(None),
            (Reply::Welcome { app_number, crowded }, Ok([layout, memory])) => {
                // Yama then lets the daemon's descendants copy from this process. It fails without Yama.
                let _ = set_ptracer(PTracer::ProcessID(process));
                let layout = Layout::load(layout).to("read the job's layout")?;
                Ok(Some((
                    daemon,
                    Place { rank, app_number, crowded, layout, memory: Some(memory) },
                )))
            }
            (reply, _) => Err(unexpected(&reply)),
        }
    }

    pub fn fence(&mut self, card: &[u8]) -> Result<()> {
        match self.ask(&Request::Fence { card: card.into() })? {
            (Reply::Fenced, mut files) => {
                if let Some(table) = files.pop() {
                    self.cards = Some(Table::new(table));
                }
                Ok(())
            }
            (reply, _) => Err(unexpected(&reply)),
        }
    }

    pub fn card_of(&mut self, rank: u32) -> Result<Vec<u8>> {
        let cards = self
            .cards
            .as_mut()
            .ok_or_else(|| Error::Launcher("no addresses have been exchanged".into()))?;
        Ok(cards.card(rank).to("read a peer's address")?.into())
    }

    pub fn take_question(&self) -> Option<u64> {
        self.question.take().or_else(|| match self.channel.try_receive() {
            Ok(Some(Reply::Question { number })) => Some(number),
            Ok(Some(Reply::End { status })) => crate::abort::end_job_silently(status),
            // Without its daemon this process is killed, and without its watcher it runs on.
            _ => None,
        })
    }

    pub fn ask(&self, request: &Request) -> Result<(Reply, Vec<OwnedFd>)> {
        self.tell(request)?;
        loop {
            match self.channel.receive().to("hear from mpiexec")? {
                (Reply::Question { number }, _) => self.question.set(Some(number)),
                answer => return Ok(answer),
            }
        }
    }

    pub fn tell(&self, request: &Request) -> Result<()> {
        self.channel.send(request, &[]).to("write to mpiexec")
    }
}

impl AsFd for Daemon {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

/// Waits until a watcher has dealt with all that it was told. If it does not, it is told nothing more.
/// Allocates nothing.
pub(crate) fn confirm(watcher: BorrowedFd, is_last: bool, mut asked: impl FnMut(u64)) -> bool {
    let (mut room, deadline) = ([0; 32], Instant::now() + PATIENCE);
    let mut hear = || {
        let request = postcard::to_slice(&Request::Confirm { is_last }, &mut room).ok()?;
        send(watcher, request, SendFlags::NOSIGNAL).ok()?;
        loop {
            let left = Timespec::try_from(deadline.checked_duration_since(Instant::now())?).ok()?;
            _ = poll(&mut [PollFd::new(&watcher, PollFlags::IN)], Some(&left));
            match recv(watcher, &mut room, RecvFlags::DONTWAIT) {
                Ok((length, _)) => match postcard::from_bytes(&room[..length]).ok()? {
                    Reply::Question { number } => asked(number),
                    Reply::End { status } => crate::abort::end_job_silently(status),
                    _ => return Some(()),
                },
                // A watcher that exits with a message unread causes one reset, ahead of its last words.
                Err(Errno::AGAIN | Errno::INTR | Errno::CONNRESET) => {}
                Err(_) => return None,
            }
        }
    };
    let is_confirmed = hear().is_some();
    if !is_confirmed {
        _ = shutdown(watcher, Shutdown::Both);
    }
    is_confirmed
}

fn parse_contact(contact: &str) -> Option<(&str, u32, u32)> {
    let mut parts = contact.split(':');
    Some((parts.next()?, parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
}

pub(crate) fn unexpected(reply: &Reply) -> Error {
    Error::Launcher(match reply {
        Reply::Refused { reason } => reason.clone(),
        _ => "mpiexec sent an answer that does not fit the question".into(),
    })
}
