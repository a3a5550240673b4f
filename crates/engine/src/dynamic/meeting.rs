//! Makes an intercommunicator of two groups whose leaders can talk.

use super::outsiders::{Name, VisitingCard};
use crate::communicators::{context_from, fresh_context};
use crate::{CommId, Context, Engine, Entered, Error, ErrorClass, Group, Result, error};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Gives the other leader some bytes, and returns theirs. It is called at the leader only.
pub(crate) type Swap<'a> = &'a mut dyn FnMut(&mut Entered<'_>, Vec<u8>) -> Result<Vec<u8>>;

/// What a leader first says of its group.
#[derive(Serialize, Deserialize)]
struct Roll {
    context: Context,
    members: Vec<Name>,
    /// Set if all members are on one host.
    host: Option<String>,
}

impl Entered<'_> {
    /// Collective over `local`, and over the group at the other end of `swap`.
    pub(crate) fn meet(&mut self, local: CommId, leader: i32, swap: Swap) -> Result<CommId> {
        let (ours, session) = (self.comms[local].local.clone(), self.comms[local].session);
        let roll = self.decide_at(local, leader, |this| {
            let (context, host) = (fresh_context(), this.only_host_of(&ours));
            let members = ours.iter().map(|peer| this.full_name(peer)).collect();
            let theirs: Roll =
                decode(&swap(this, encode(&Roll { context, members, host: host.clone() }))?)?;
            let host = host.filter(|host| Some(host) == theirs.host.as_ref());
            Ok(Roll { context: context_from([context ^ theirs.context]), host, ..theirs })
        })?;
        let is_one_job = roll.members.iter().all(|&(job, _)| job == self.own_job())
            && !ours.iter().any(|peer| self.is_outsider(peer));
        let theirs: Group = if is_one_job {
            roll.members.iter().map(|&(_, rank)| rank).collect()
        } else {
            self.forget_outsiders();
            self.outsiders.meetings += 1;
            let theirs = self.swap_cards(local, leader, swap, &roll);
            self.outsiders.meetings -= 1;
            theirs?
        };
        if !theirs.intersection(&ours).is_empty() {
            return Err(error!(
                Comm,
                "the two groups of an intercommunicator have processes in common"
            ));
        }
        Ok(self
            .add_comm(roll.context, ours, Some(theirs), session)?
            .expect("a process is in its own group"))
    }

    /// Runs `work` at the root alone, and gives all ranks its result or its error.
    pub(super) fn decide_at<T: Serialize + DeserializeOwned>(
        &mut self,
        comm: CommId,
        root: i32,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut news = Vec::new();
        if self.comms[comm].rank == root {
            news = encode(&work(self).map_err(|error| (error.class as i32, error.message.clone())));
        }
        self.bcast_bytes(comm, &mut news, root)?;
        decode::<Result<T, (i32, String)>>(&news)?.map_err(|(number, message)| {
            let class = ErrorClass::ALL.iter().find(|&&class| class as i32 == number);
            Error::new(class.copied().unwrap_or(ErrorClass::Other), message)
        })
    }

    fn swap_cards(&mut self, local: CommId, leader: i32, swap: Swap, roll: &Roll) -> Result<Group> {
        // All others would wait for ever for a process that failed by itself.
        let card = self.visiting_card(roll.host.is_none()).unwrap_or_else(|cause| self.fail(cause));
        let ours = self.allgather_bytes(local, &encode(&card))?;
        let cards: Vec<Vec<u8>> =
            self.decide_at(local, leader, |this| decode(&swap(this, encode(&ours))?))?;
        let introduce =
            |(&name, card): (&Name, &Vec<u8>)| self.introduce(name, decode::<VisitingCard>(card)?);
        let theirs = roll.members.iter().zip(&cards).map(introduce).collect::<Result<Group>>();
        let theirs = theirs.unwrap_or_else(|cause| self.fail(cause));
        // Nobody may be called before it knows the caller.
        self.barrier(local)?;
        self.decide_at(local, leader, |this| swap(this, Vec::new()).map(drop))?;
        Ok(theirs)
    }
}

impl Engine {
    fn only_host_of(&self, group: &Group) -> Option<String> {
        let here = self.host_name_of(self.me);
        group.iter().all(|peer| self.host_name_of(peer) == here).then(|| here.into())
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("it is plain data")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes)
        .map_err(|_| error!(Other, "the other group runs another version of Ferry MPI"))
}
