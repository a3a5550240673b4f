//! The watcher of rank 0's host, which hears all ranks.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::OsString;
use std::rc::Rc;
use std::time::{Duration, Instant};

use ferry_bootstrap::channel::Channel;
use ferry_bootstrap::layout::Layout;
use ferry_bootstrap::protocol::Observation;
use ferry_params::{Settings, tcp};

use super::{Down, Superior, Up, print, ticket};
use crate::Result;
use crate::call::Lobby;
use crate::link::{Link, frame};
use crate::observer::{Action, Observer, Roster};
use crate::system::poll::{Poll, is_due};
use crate::wire::RankId;

/// How long the files wait for a rank that has not ended. Less than rank 0 waits for them.
const LAST_WAIT: Duration = Duration::from_secs(10);

pub struct Chief {
    layout: Layout,
    observer: Observer,
    /// Open until every other host has connected.
    lobby: Option<Lobby>,
    admitted: BTreeSet<u32>,
    links: BTreeMap<u32, Link>,
    /// For this host's ranks.
    orders: VecDeque<Down>,
    /// How often each rank has ended its last session. For one that has exited it is the greatest number.
    endings: Vec<u32>,
    /// While rank 0 waits for the files.
    conclude_by: Option<Instant>,
    has_concluded: bool,
    has_failed: bool,
}

impl Chief {
    /// Tells `leader` where the other hosts are to connect.
    pub fn new(layout: &Layout, command: &[OsString], leader: &Channel) -> Result<Self> {
        let (settings, _) = Settings::load();
        let command = command.join(" ".as_ref()).to_string_lossy().into_owned();
        let mut observer = Observer::new(&settings, Some(command), false).or_else(|problem| {
            print(&format!("warning: {problem}"));
            Observer::new(&settings, None, false)
        })?;
        observer.add_world(0, Roster::of(layout));
        let mut lobby = None;
        if let hosts @ 2.. = layout.host_names.len() {
            let range =
                (settings.get(&tcp::PORT_MIN) as u16, settings.get(&tcp::PORT_RANGE) as u32);
            // A range that the ranks fill is theirs.
            let ports = if range.1 as usize > layout.ranks_on(0).len() { range } else { (0, 1) };
            let lobby = lobby.insert(Lobby::new(hosts, ticket(layout, 0).len()));
            let _ = leader.send(&lobby.open_all(ports, &settings).unwrap_or_default(), &[]);
        }
        Ok(Self {
            layout: layout.clone(),
            observer,
            lobby,
            admitted: BTreeSet::from([0]),
            links: BTreeMap::new(),
            orders: VecDeque::new(),
            endings: vec![0; layout.host_of.len()],
            conclude_by: None,
            has_concluded: false,
            has_failed: false,
        })
    }

    fn order(&mut self, order: Down) {
        let host = match order {
            Down::Ask { .. } => None,
            Down::Confirmed { rank } | Down::End { rank, .. } => {
                self.layout.host_of.get(rank as usize)
            }
        };
        let (bytes, is_meant): (Rc<[u8]>, _) =
            (frame(&order).into(), |it| host.is_none_or(|&host| host == it));
        self.links
            .iter_mut()
            .filter(|it| is_meant(*it.0))
            .for_each(|(_, link)| link.send(Rc::clone(&bytes)));
        self.orders.extend(is_meant(0).then_some(order));
    }

    fn carry_out_actions(&mut self) {
        while let Some(action) = self.observer.next_action() {
            match action {
                Action::Say(text) => print(&self.observer.expand(&text)),
                Action::Ask { number, survey } => self.order(Down::Ask { number, survey }),
                Action::Fail { status, message, witness } => {
                    self.fail(&message);
                    self.order(Down::End { rank: witness.rank, status });
                }
                Action::Interrupt(_) => unreachable!("a watcher has no timeout"),
            }
        }
    }

    /// Only the first failure is told: the later ones follow from it.
    fn fail(&mut self, message: &str) {
        if !std::mem::replace(&mut self.has_failed, true) {
            print(&self.observer.expand(message));
            self.observer.job_is_ending();
        }
        // The launcher is about to end this process too.
        self.observer.flush();
    }

    fn admit(&mut self, poll: &Poll) {
        let Some(lobby) = &mut self.lobby else { return };
        let Ok(guests) = lobby.serve(poll) else { return self.lobby = None };
        for (line, shown) in guests {
            let host = shown.first_chunk().map_or(0, |number| u32::from_le_bytes(*number));
            // Hashes are compared in constant time.
            let is_signed = blake3::hash(&shown) == blake3::hash(&ticket(&self.layout, host));
            if is_signed
                && self.admitted.insert(host)
                && let Ok(link) = Link::greet_on(line)
            {
                self.links.insert(host, link);
            }
        }
        self.lobby.take_if(|_| self.admitted.len() == self.layout.host_names.len());
    }

    fn conclude(&mut self) {
        self.has_concluded = true;
        self.observer.conclude_findings();
        self.carry_out_actions();
        let warnings = self.observer.write_files().unwrap_or_else(|problem| vec![problem]);
        warnings.iter().for_each(|warning| print(&format!("warning: {warning}")));
    }
}

impl Superior for Chief {
    fn tell(&mut self, message: Up) {
        let id = |rank| RankId { world: 0, rank };
        match message {
            Up::Observed { rank, process, observation } => {
                self.has_concluded &= !matches!(observation, Observation::Profile(_));
                self.observer.observe(id(rank), process, observation)
            }
            Up::Sighted(sightings) => self.observer.sighted(sightings),
            Up::Abort { rank, reason } => {
                self.fail(&format!("{}: {reason}", self.observer.name_of(id(rank))))
            }
            Up::Confirm { rank, is_last } => {
                if let Some(count) = self.endings.get_mut(rank as usize) {
                    *count = count.saturating_add(is_last.into());
                }
                self.observer.flush();
                match is_last && rank == 0 {
                    true => self.conclude_by = Some(Instant::now() + LAST_WAIT),
                    false => self.order(Down::Confirmed { rank }),
                }
            }
            Up::Left { rank, has_finalized } => {
                self.endings.get_mut(rank as usize).into_iter().for_each(|it| *it = u32::MAX);
                self.observer.rank_ended(id(rank), has_finalized);
            }
        }
        self.carry_out_actions();
    }

    fn next_order(&mut self) -> Option<Down> {
        self.orders.pop_front()
    }

    fn watch(&mut self, poll: &mut Poll) {
        self.lobby.iter().for_each(|lobby| lobby.watch(poll));
        self.links.values_mut().for_each(|link| link.watch(poll, true));
        self.observer.watch(poll);
        poll.until(self.conclude_by);
    }

    fn serve(&mut self, poll: &Poll) -> bool {
        let mut messages = Vec::new();
        self.links.retain(|_, link| link.serve(poll, |message| messages.push(message)).is_ok());
        messages.into_iter().for_each(|message| self.tell(message));
        self.admit(poll);
        self.observer.serve(poll);
        self.carry_out_actions();
        let are_all_in = || self.endings.iter().all(|&count| count >= self.endings[0]);
        if self.conclude_by.take_if(|by| are_all_in() || is_due(Some(*by))).is_some() {
            self.conclude();
            self.order(Down::Confirmed { rank: 0 });
        }
        true
    }

    fn finish(&mut self) {
        if !self.has_concluded {
            self.conclude();
        }
    }
}
