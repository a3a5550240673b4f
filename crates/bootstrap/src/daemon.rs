//! A rank's connection to the daemon of Ferry's own launcher.

use std::cell::Cell;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::process::{PTracer, set_ptracer};

use crate::channel::Channel;
use crate::error::{Context, Error, Result};
use crate::job::Place;
use crate::layout::Layout;
use crate::protocol::{CONTACT_VARIABLE, Reply, Request, VERSION};
use crate::table::Table;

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
            // Without its daemon this process is killed.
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
