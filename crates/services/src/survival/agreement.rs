//! Agreement among the living members of a communicator, whoever dies meanwhile.
//!
//! Votes are merged on their way up the [tree](super::tree), and the root's decision goes down it. A member
//! whose parent dies tells the next one what it told the last, or the decision if it has one. Once a member
//! has voted to a parent, none below it can hear a decision except through that parent. So a root that has
//! the votes of all its children knows that no living member has decided, and is free to.
//!
//! Members keep the decision for those who may yet ask. Two more waves let them drop it: word that a subtree
//! has it goes up, and word that all have it comes down.

use super::bars::failed_in;
use super::tree::{Neighbours, neighbours};
use super::{Note, Setting};
use ferry_endpoint::{
    CommId, Context, Endpoint, Error, Outcome, PeerId, RequestId, Result, Status, Work, error,
};
use ferry_objects::{Group, context_from};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// The communicator's context, and the agreement's number there.
pub(super) type Name = (Context, u64);

/// Places among the members.
type Places = BTreeSet<u32>;

#[derive(Serialize, Deserialize)]
pub(super) enum Word {
    Vote(Ballot),
    Decided(Ballot),
    /// All below the sender have the decision.
    Settled,
    /// All have it.
    Forget,
}

/// What some members say together. An intracommunicator has only the first side.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Ballot {
    /// Those that any of them knows to have gone.
    gone: Places,
    sides: [Option<Side>; 2],
}

#[derive(Clone, Serialize, Deserialize)]
struct Side {
    flag: i32,
    /// The deaths that all of them have acknowledged.
    acknowledged: Places,
}

#[derive(Default)]
pub(super) struct Agreements(BTreeMap<Name, Agreement>);

#[derive(Default)]
struct Agreement {
    /// Votes may come before this rank has joined.
    part: Option<Part>,
    ballot: Ballot,
    voters: Vec<PeerId>,
    decision: Option<Ballot>,
    /// Who has the decision, or has been sent it.
    informed: Vec<PeerId>,
    settled: Vec<PeerId>,
    /// The parents that were last sent the vote, and word that the subtree is settled.
    voted_to: Option<PeerId>,
    settled_to: Option<PeerId>,
    /// All have the decision.
    is_over: bool,
}

/// This rank's part in an agreement.
struct Part {
    /// Those of both sides, in an order that is the same for all.
    members: Group,
    /// Where the second side begins, if there is one.
    second_side: Option<u32>,
    me: u32,
    /// Until it is complete.
    request: Option<RequestId>,
    /// The communicator that is to get the living as its members.
    shrunken: Option<CommId>,
}

impl Agreements {
    pub(super) fn begin(
        &mut self,
        setting: &mut Setting,
        id: CommId,
        flag: i32,
        shrinks: bool,
    ) -> Result<(RequestId, Option<CommId>)> {
        let Setting { endpoint, objects, outsiders } = setting;
        let (comm, me) = (objects.comm(id)?, endpoint.me());
        let leader = |group: &Group| group.peer(0).map(|it| outsiders.name(endpoint.job(), it));
        let mut sides = [&comm.local, &comm.remote];
        sides.sort_by_key(|group| leader(group));
        let members = if comm.is_inter { sides[0].union(sides[1]) } else { comm.local.clone() };
        let second_side = comm.is_inter.then_some(sides[0].len() as u32);
        let place = |peer| members.rank_of(peer).expect("it is a member") as u32;
        let acknowledged =
            failed_in(endpoint, comm).take(comm.recovery.acknowledged).map(place).collect();
        let name = (comm.context, comm.recovery.agreements);

        // Failed constructors may have left the members with different counts of children, but never of these.
        let (context, session) = (context_from([name.0, name.1, u64::MAX]), comm.session);
        let (alone, remote) = (Group::from_iter([me]), comm.is_inter.then_some(Group::EMPTY));
        let shrunken =
            if shrinks { objects.add_comm(context, alone, remote, session)? } else { None };
        objects.comms[id].recovery.agreements += 1;

        let request = endpoint.new_request(id, Work::Other(None));
        let part = Part { me: place(me), members, second_side, request: Some(request), shrunken };
        let mut own = Ballot::default();
        own.sides[part.side_of(part.me)] = Some(Side { flag, acknowledged });
        let agreement = self.0.entry(name).or_default();
        agreement.ballot.merge(own);
        agreement.part = Some(part);
        self.advance(setting, name);
        Ok((request, shrunken))
    }

    pub(super) fn hear(&mut self, setting: &mut Setting, name: Name, from: PeerId, word: Word) {
        // It may have waited among the notices while its sender was buried.
        if setting.endpoint.death_of(from).is_some() {
            return;
        }
        match (word, self.0.get_mut(&name).filter(|it| it.part.is_some())) {
            (Word::Vote(ballot), _) => {
                let agreement = self.0.entry(name).or_default();
                agreement.ballot.merge(ballot);
                agreement.voters.push(from);
            }
            (Word::Decided(decision), Some(agreement)) => {
                agreement.decision.get_or_insert(decision);
                agreement.informed.push(from);
            }
            (Word::Settled, Some(agreement)) => agreement.settled.push(from),
            (Word::Forget, Some(agreement)) => agreement.end(setting.endpoint, name),
            (Word::Forget, None) => {}
            // Nothing is decided before this rank has joined, so it has forgotten.
            (_, None) => Note::Agreement(name, Word::Forget).send(setting.endpoint, from),
        }
        self.advance(setting, name);
    }

    pub(super) fn mend(&mut self, setting: &mut Setting) {
        Vec::from_iter(self.0.keys().copied())
            .into_iter()
            .for_each(|name| self.advance(setting, name));
    }

    pub(super) fn awaits_decision(&self, context: Context) -> bool {
        let mut all = self.0.range((context, 0)..=(context, u64::MAX));
        all.any(|(_, it)| it.part.as_ref().is_some_and(|part| part.request.is_some()))
    }

    pub(super) fn are_open(&self) -> bool {
        self.0.values().any(|agreement| agreement.part.is_some())
    }

    fn advance(&mut self, setting: &mut Setting, name: Name) {
        let Some(agreement) = self.0.get_mut(&name) else { return };
        agreement.advance(setting.endpoint, name);
        let (Some(part), Some(decision)) = (&mut agreement.part, &agreement.decision) else {
            return;
        };
        part.conclude(setting, decision);
        if agreement.is_over && part.request.is_none() {
            self.0.remove(&name);
            setting.endpoint.note_activity();
        }
    }
}

impl Agreement {
    /// Says all that is due to the neighbours that this rank has now.
    fn advance(&mut self, endpoint: &mut Endpoint, name: Name) {
        let Some(part) = self.part.as_ref().filter(|_| !self.is_over) else { return };
        let Neighbours { parent, children } = part.neighbours(endpoint);
        if self.decision.is_none() && children.iter().all(|child| self.voters.contains(child)) {
            self.ballot.gone.extend(part.gone(endpoint));
            match parent {
                None => self.decision = Some(self.ballot.clone()),
                Some(parent) if self.voted_to.replace(parent) != Some(parent) => {
                    Note::Agreement(name, Word::Vote(self.ballot.clone())).send(endpoint, parent)
                }
                Some(_) => {}
            }
        }
        let Some(decision) = &self.decision else { return };
        for &peer in children.iter().chain(&self.voters).chain(&parent) {
            if !self.informed.contains(&peer) {
                self.informed.push(peer);
                Note::Agreement(name, Word::Decided(decision.clone())).send(endpoint, peer);
            }
        }
        match parent {
            _ if !children.iter().all(|child| self.settled.contains(child)) => {}
            None => self.end(endpoint, name),
            Some(parent) if self.settled_to.replace(parent) != Some(parent) => {
                Note::Agreement(name, Word::Settled).send(endpoint, parent)
            }
            Some(_) => {}
        }
    }

    fn end(&mut self, endpoint: &mut Endpoint, name: Name) {
        if let Some(part) = &self.part
            && !std::mem::replace(&mut self.is_over, true)
        {
            self.settled.extend(part.neighbours(endpoint).children);
            for peer in BTreeSet::from_iter(self.settled.drain(..)) {
                Note::Agreement(name, Word::Forget).send(endpoint, peer);
            }
        }
    }
}

impl Ballot {
    fn merge(&mut self, other: Self) {
        self.gone.extend(other.gone);
        for (ours, theirs) in self.sides.iter_mut().zip(other.sides) {
            *ours = ours.take().into_iter().chain(theirs).reduce(|one, other| Side {
                flag: one.flag & other.flag,
                acknowledged: &one.acknowledged & &other.acknowledged,
            });
        }
    }
}

impl Part {
    fn side_of(&self, place: u32) -> usize {
        self.second_side.is_some_and(|start| place >= start).into()
    }

    /// The side whose ranks a member's messages name.
    fn side_facing(&self, place: u32) -> usize {
        self.side_of(place) ^ usize::from(self.second_side.is_some())
    }

    fn peer(&self, place: u32) -> PeerId {
        self.members.peer(place as i32).expect("it is a member's place")
    }

    fn neighbours(&self, endpoint: &Endpoint) -> Neighbours {
        let living = |place| Some(self.peer(place as u32)).filter(|&peer| !endpoint.is_gone(peer));
        neighbours(self.members.len(), self.me as usize, living)
    }

    fn gone(&self, endpoint: &Endpoint) -> impl Iterator<Item = u32> {
        endpoint.gone().filter_map(|peer| Some(self.members.rank_of(peer)? as u32))
    }

    /// Completes the request, once this rank too knows of all who were agreed to be gone.
    fn conclude(&mut self, Setting { endpoint, objects, .. }: &mut Setting, decision: &Ballot) {
        let is_known = decision.gone.iter().all(|&place| endpoint.is_gone(self.peer(place)));
        let Some(request) = self.request.take_if(|_| is_known) else { return };
        let Some(shrunken) = self.shrunken else {
            let side = decision.sides[self.side_facing(self.me)].as_ref();
            let status = Status { tag: side.map_or(!0, |side| side.flag), ..Status::EMPTY };
            return endpoint
                .complete(request, Outcome { status, error: self.surprise(endpoint, decision) });
        };
        let living = |side| -> Group {
            let places =
                (0..self.members.len() as u32).filter(|&place| self.side_of(place) == side);
            places
                .filter(|place| !decision.gone.contains(place))
                .map(|place| self.peer(place))
                .collect()
        };
        if let Some(comm) = objects.comms.get_mut(shrunken) {
            (comm.local, comm.remote) =
                (living(self.side_of(self.me)), living(self.side_facing(self.me)));
            comm.rank = comm.local.rank_of(endpoint.me()).expect("this rank is alive");
            comm.withdraw_answers();
        }
        endpoint.complete(request, Outcome::DONE);
    }

    /// The error for a death that not all have acknowledged.
    fn surprise(&self, endpoint: &Endpoint, decision: &Ballot) -> Option<Error> {
        let is_news = |place: &&u32| {
            let witnesses = decision.sides[self.side_facing(**place)].as_ref();
            witnesses.is_some_and(|side| !side.acknowledged.contains(place))
        };
        let peer = self.peer(*decision.gone.iter().find(is_news)?);
        let what = endpoint.death_of(peer).map_or("a member has exited", |cause| &cause.message);
        Some(error!(
            ProcFailed,
            "{what}, and not all ranks had acknowledged that; the flag is still agreed"
        ))
    }
}
