//! A watcher's connections to the ranks of its host.

use std::os::fd::AsFd;

use ferry_bootstrap::channel::{Channel, Listener};
use ferry_bootstrap::protocol::{Reply, Request};

use super::{Down, Up};
use crate::respondent::{Respondent, Subject, sight};
use crate::system::poll::Poll;
use crate::wire::RankId;

pub struct LocalRanks {
    listener: Option<Listener>,
    connections: Vec<Connection>,
}

struct Connection {
    channel: Channel,
    process: u32,
    /// Known once it has said so.
    rank: Option<u32>,
    in_mpi: bool,
    respondent: Respondent,
}

impl LocalRanks {
    pub fn new(listener: Listener, leader: Channel, rank: u32) -> Self {
        let process = leader.peer().map_or(0, |process| process.as_raw_pid() as u32);
        Self {
            listener: Some(listener),
            connections: vec![Connection::new(leader, process, Some(rank))],
        }
    }

    pub fn are_gone(&self) -> bool {
        self.connections.is_empty()
    }

    pub fn watch(&self, poll: &mut Poll) {
        self.listener.iter().for_each(|listener| poll.read(listener.as_fd()));
        self.connections.iter().for_each(|it| poll.read(it.channel.as_fd()));
    }

    pub fn serve(&mut self, poll: &Poll, tell: &mut dyn FnMut(Up)) {
        self.connections.retain_mut(|it| !poll.is_ready(it.channel.as_fd()) || it.serve(tell));
        match self.listener.as_ref().filter(|it| poll.is_ready(it.as_fd())).map(Listener::accept) {
            Some(Ok(Some((channel, process)))) => {
                self.connections.push(Connection::new(channel, process.as_raw_pid() as u32, None))
            }
            Some(Err(_)) => self.listener = None,
            _ => {}
        }
    }

    pub fn obey(&mut self, order: Down) -> Option<Up> {
        let (rank, reply) = match order {
            Down::Confirmed { rank } => (rank, Reply::Served { text: String::new() }),
            Down::End { rank, status } => (rank, Reply::End { status }),
            Down::Ask { number, survey } => {
                let sightings =
                    sight(self.connections.iter().filter_map(Connection::subject), survey);
                for it in self.connections.iter_mut().filter(|it| it.in_mpi) {
                    it.respondent.ask(&it.channel, number);
                }
                return sightings.map(Up::Sighted);
            }
        };
        // If it has gone, reading will show it.
        let _ = self.connections.iter().find(|it| it.rank == Some(rank))?.channel.send(&reply, &[]);
        None
    }
}

impl Connection {
    fn new(channel: Channel, process: u32, rank: Option<u32>) -> Self {
        Self { channel, process, rank, in_mpi: true, respondent: Respondent::default() }
    }

    fn subject(&self) -> Option<Subject> {
        let who = RankId { world: 0, rank: self.rank? };
        Some(Subject { who, process: self.process, in_mpi: self.in_mpi, has_ended: false })
    }

    /// False once the rank has hung up.
    fn serve(&mut self, tell: &mut dyn FnMut(Up)) -> bool {
        loop {
            match (self.channel.try_receive(), self.rank) {
                (Ok(None), _) => return true,
                (Ok(Some(Request::Attend { rank })), None) => self.rank = Some(rank),
                (Ok(Some(Request::Finalized)), _) => self.in_mpi = false,
                (Ok(Some(Request::Resumed)), _) => self.in_mpi = true,
                (Ok(Some(Request::Observed(observation))), Some(rank)) => {
                    self.respondent.heard(&self.channel, &observation);
                    tell(Up::Observed { rank, process: self.process, observation });
                }
                (Ok(Some(Request::Abort { reason, .. })), Some(rank)) => {
                    tell(Up::Abort { rank, reason: reason.into() })
                }
                (Ok(Some(Request::Confirm { is_last })), Some(rank)) => {
                    tell(Up::Confirm { rank, is_last })
                }
                (_, rank) => {
                    rank.into_iter()
                        .for_each(|rank| tell(Up::Left { rank, has_finalized: !self.in_mpi }));
                    return false;
                }
            }
        }
    }
}
