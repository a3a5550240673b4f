//! What a wait is for, and which ranks could end it.

#![allow(clippy::single_range_in_vec_init, reason = "these are lists of ranges")]

use crate::p2p::{Envelope, Source};
use crate::process::FAREWELL_CONTEXT;
use crate::request::Owner;
use crate::{
    ANY_TAG, Awaited, COLLECTIVE_LANE, CONTEXT_LANES, CommId, Communicator, Context, Engine, Group,
    Mode, PeerId, Request, RequestId, State, Work,
};
use ferry_diagnosis::{Goal, Kind, Ranks, Wait};
use std::collections::BTreeSet;
use std::ops::Range;

// These keep a snapshot within one message to the launcher.
const MOST_GOALS: usize = 4;
const MOST_UNRECEIVED: usize = 16;
const MOST_RANGES: usize = 512;

impl Engine {
    /// The goals of a wait and the ranks that it needs. The rest is the caller's to fill in.
    pub fn describe_wait(&self, awaited: Awaited) -> Wait {
        let (goals, goal_count, needs) = match awaited {
            Awaited::AnyOf(ids) => {
                let requests = ids.iter().filter_map(|&id| self.requests.get(id));
                let goals = requests.take(MOST_GOALS).map(|request| self.goal_of(request));
                (goals.collect(), ids.len(), self.needs_of(ids))
            }
            Awaited::Message(_, from) => {
                (vec![self.goal(Kind::Receive, from.peer, from.pattern)], 1, self.senders(from))
            }
            Awaited::Window(wait) => {
                let (goal, group) = self.describe_window_wait(wait);
                (vec![Goal { members: members(ranges(&group)), ..goal }], 1, ranges(&group))
            }
            Awaited::Event(what) | Awaited::Polled(what) => {
                let goal = Goal { kind: Kind::Other(what.into()), ..Goal::default() };
                return Wait { goals: vec![goal], goal_count: 1, ..Wait::default() };
            }
        };
        let is_inside = needs.iter().all(|range| range.end <= self.world_size());
        Wait { goals, goal_count, needs: is_inside.then(|| members(needs)), ..Wait::default() }
    }

    /// The program's requests that are not complete.
    pub(super) fn pending_requests(&self) -> Vec<RequestId> {
        let is_pending =
            |it: &Request| it.state == State::Active && matches!(it.owner, Owner::Waiter);
        self.requests.iter().filter(|(_, request)| is_pending(request)).map(|(id, _)| id).collect()
    }

    /// The program's messages that no receive has taken.
    pub(super) fn unreceived(&self) -> Vec<Goal> {
        let own = self
            .unmatched_messages()
            .filter(|it| it.envelope.context.is_multiple_of(CONTEXT_LANES));
        let goals = own.take(MOST_UNRECEIVED).map(|message| Goal {
            bytes: message.len as u64,
            ..self.goal(
                Kind::Send { is_synchronous: false, is_checked: false },
                Some(message.peer),
                message.envelope,
            )
        });
        goals.collect()
    }

    fn goal_of(&self, request: &Request) -> Goal {
        match &request.work {
            Work::Send(send) => {
                let kind = Kind::Send {
                    is_synchronous: send.mode == Mode::Synchronous,
                    is_checked: send.mode == Mode::Unbuffered,
                };
                let goal = self.goal(kind, Some(send.to.peer), send.to.envelope);
                Goal { bytes: send.buffer.len() as u64, ..goal }
            }
            Work::Receive(receive) => {
                self.goal(Kind::Receive, receive.from.peer, receive.from.pattern)
            }
            Work::Other(_) => match self.parts_of(request).next() {
                Some(part) => self.goal_of(part),
                None => Goal {
                    kind: Kind::Other("a request that is no message".into()),
                    ..Goal::default()
                },
            },
        }
    }

    /// The transfers that the library has under way on the communicator of a compound request.
    fn parts_of(&self, whole: &Request) -> impl Iterator<Item = &Request> {
        let comm = whole.comm;
        self.requests.iter().map(|(_, part)| part).filter(move |part| {
            part.comm == comm
                && part.state == State::Active
                && matches!(
                    (&part.owner, &part.work),
                    (Owner::Listener(_), Work::Send(_) | Work::Receive(_))
                )
        })
    }

    fn goal(
        &self,
        kind: Kind,
        peer: Option<PeerId>,
        Envelope { context, tag, .. }: Envelope,
    ) -> Goal {
        let (comm, lane) = (self.comm_of(context), context % CONTEXT_LANES);
        let on = match comm {
            Some(comm) if !comm.name.is_empty() => comm.name.clone(),
            Some(comm) => format!("an unnamed communicator of {} ranks", comm.local.len()),
            None => "a communicator that this rank has freed or not yet made".into(),
        };
        let goal = Goal {
            kind,
            peer,
            tag: (tag != ANY_TAG).then_some(tag),
            context,
            on,
            ..Goal::default()
        };
        if context == FAREWELL_CONTEXT {
            Goal { kind: Kind::Farewell, ..goal }
        } else if lane == COLLECTIVE_LANE || lane == COLLECTIVE_LANE + 1 {
            let signature = comm.and_then(|comm| comm.collective_tagged(tag));
            Goal {
                kind: Kind::Collective(
                    signature.map_or("a collective".into(), |it| it.to_string()),
                ),
                members: members(comm.map(all_of).unwrap_or_default()),
                context: context - lane,
                ..goal
            }
        } else {
            goal
        }
    }

    fn needs_of(&self, ids: &[RequestId]) -> Vec<Range<u32>> {
        let (mut needs, mut wildcards, mut compounds) =
            (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for &id in ids {
            let Some(request) = self.requests.get(id).filter(|it| it.state == State::Active) else {
                return vec![0..u32::MAX];
            };
            match &request.work {
                Work::Send(send) => needs.push(send.to.peer..send.to.peer + 1),
                Work::Receive(receive) => {
                    if receive.from.peer.is_some() || wildcards.insert(receive.from.pattern.context)
                    {
                        needs.extend(self.senders(&receive.from));
                    }
                }
                // One-sided and generalized requests have no communicator of their own.
                Work::Other(_) if compounds.insert(request.comm.bits()) => {
                    let comm =
                        self.comms.get(request.comm).filter(|_| request.comm != CommId::SELF);
                    needs.extend(comm.map_or_else(|| self.anyone(), all_of));
                }
                Work::Other(_) => {}
            }
        }
        needs
    }

    fn senders(&self, from: &Source) -> Vec<Range<u32>> {
        match (from.peer, self.comm_of_wildcard(from)) {
            (Some(peer), _) => vec![peer..peer + 1],
            (None, Some(comm)) => ranges(&comm.remote),
            (None, None) => self.anyone(),
        }
    }

    fn comm_of_wildcard(&self, from: &Source) -> Option<&Communicator> {
        from.peer.is_none().then(|| self.comm_of(from.pattern.context))?
    }

    fn anyone(&self) -> Vec<Range<u32>> {
        vec![0..if self.knows_outsiders() { u32::MAX } else { self.world_size() }]
    }

    fn comm_of(&self, context: Context) -> Option<&Communicator> {
        let context = context - context % CONTEXT_LANES;
        self.comms.iter().map(|(_, comm)| comm).find(|comm| comm.context == context)
    }

    fn world_size(&self) -> u32 {
        self.comms[CommId::WORLD].local.len() as u32
    }
}

fn all_of(comm: &Communicator) -> Vec<Range<u32>> {
    [ranges(&comm.local), ranges(&comm.remote)].concat()
}

fn ranges(group: &Group) -> Vec<Range<u32>> {
    match group {
        Group::Range { first, len } => vec![*first..first + len],
        Group::List(peers) => peers.iter().map(|&peer| peer..peer + 1).collect(),
    }
}

/// The set, or if that is too scattered to send, all from its first rank to its last.
fn members(ranges: Vec<Range<u32>>) -> Ranks {
    let ranks = Ranks::from_ranges(ranges);
    match ranks.ranges() {
        all @ [first, .., last] if all.len() > MOST_RANGES => {
            Ranks::from_ranges([first.start..last.end])
        }
        _ => ranks,
    }
}
