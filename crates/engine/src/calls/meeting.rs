//! Makes an intercommunicator of two groups whose leaders can talk.

use crate::engine::Engine;
use crate::process::Entered;
use ferry_bootstrap::abort;
use ferry_endpoint::{CommId, Context, Error, ErrorClass, Result, error};
use ferry_objects::{Group, context_from, fresh_context};
use ferry_services::outsiders::Name;
use ferry_services::survival::Survival;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::cell::Cell;

/// Gives the other leader some bytes, and returns theirs. It is called at the leader only.
pub(super) type Swap<'a> = &'a mut dyn FnMut(&mut Entered<'_>, Vec<u8>) -> Result<Vec<u8>>;

/// What a leader first says of its group.
#[derive(Serialize, Deserialize)]
struct Roll {
    context: Context,
    members: Vec<Name>,
    /// Set if all members are on one host.
    host: Option<String>,
}

/// What a leader swaps, in place of anything else, when a death or a revocation has stopped its group.
const GIVING_UP: [u8; 1] = [0xff];

/// Collective over `local`, and over the group at the other end of `swap`. `ready` is what came of the call so far.
pub(super) fn meet(
    entered: &mut Entered<'_>,
    local: CommId,
    leader: i32,
    ready: Result<()>,
    swap: Swap,
) -> Result<CommId> {
    let due = Cell::new(u32::from(entered.comms[local].rank == leader));
    let mut counted = |this: &mut Entered<'_>, ours| {
        let left = due.replace(0).saturating_sub(1);
        let theirs = swap(this, ours)?;
        if theirs == GIVING_UP {
            return Err(error!(ProcFailed, "a death or a revocation has stopped the other group"));
        }
        due.set(left);
        Ok(theirs)
    };
    let met = ready.and_then(|()| exchange_rolls(entered, local, leader, &mut counted, &due));
    if due.get() > 0 && met.as_ref().is_err_and(Error::is_failure) {
        _ = swap(entered, GIVING_UP.into());
    }
    met
}

/// `due` is how many more swaps the other leader waits for.
fn exchange_rolls(
    entered: &mut Entered<'_>,
    local: CommId,
    leader: i32,
    swap: Swap,
    due: &Cell<u32>,
) -> Result<CommId> {
    let is_one_job = |this: &Engine, ours: &Group, theirs: &Roll| {
        theirs.members.iter().all(|&(job, _)| job == this.endpoint.job().id())
            && !ours.iter().any(|peer| this.is_outsider(peer))
    };
    let (ours, session) = (entered.comms[local].local.clone(), entered.comms[local].session);
    let roll = decide_at(entered, local, leader, |this| {
        let (context, host) = (fresh_context(), only_host_of(this, &ours));
        let members =
            ours.iter().map(|peer| this.outsiders.name(this.endpoint.job(), peer)).collect();
        let theirs: Roll =
            decode(&swap(this, encode(&Roll { context, members, host: host.clone() }))?)?;
        due.set(if is_one_job(this, &ours, &theirs) { 0 } else { CARD_SWAPS });
        let host = host.filter(|host| Some(host) == theirs.host.as_ref());
        Ok(Roll { context: context_from([context ^ theirs.context]), host, ..theirs })
    })?;
    let theirs: Group = if is_one_job(entered, &ours, &roll) {
        roll.members.iter().map(|&(_, rank)| rank).collect()
    } else {
        entered.forget_outsiders();
        entered.outsiders.meetings += 1;
        let theirs = swap_cards(entered, local, leader, swap, &roll);
        entered.outsiders.meetings -= 1;
        theirs?
    };
    if !theirs.intersection(&ours).is_empty() {
        return Err(error!(
            Comm,
            "the two groups of an intercommunicator have processes in common"
        ));
    }
    Ok(entered
        .add_comm(roll.context, ours, Some(theirs), session)?
        .expect("a process is in its own group"))
}

/// Runs `work` at the root alone, and gives all ranks its result or its error.
fn decide_at<'a, T: Serialize + DeserializeOwned>(
    entered: &mut Entered<'a>,
    comm: CommId,
    root: i32,
    work: impl FnOnce(&mut Entered<'a>) -> Result<T>,
) -> Result<T> {
    let mut news = Vec::new();
    if entered.comms[comm].rank == root {
        news = encode(&work(entered).map_err(|error| (error.class as i32, error.message.clone())));
    }
    entered.bcast_bytes(comm, &mut news, root)?;
    decode::<Result<T, (i32, String)>>(&news)?.map_err(|(number, message)| {
        let class = ErrorClass::ALL.iter().find(|&&class| class as i32 == number);
        Error::new(class.copied().unwrap_or(ErrorClass::Other), message)
    })
}

/// How often the leaders swap in [`swap_cards`].
const CARD_SWAPS: u32 = 2;

fn swap_cards(
    entered: &mut Entered<'_>,
    local: CommId,
    leader: i32,
    swap: Swap,
    roll: &Roll,
) -> Result<Group> {
    // All others would wait for ever for a process that failed by itself.
    let Engine { outsiders, endpoint, .. } = &mut **entered;
    let card = outsiders
        .visiting_card(endpoint, roll.host.is_none())
        .unwrap_or_else(|cause| abort(1, &cause.message));
    let ours = entered.allgather_bytes(local, &encode(&card))?;
    let cards: Vec<Vec<u8>> =
        decide_at(entered, local, leader, |this| decode(&swap(this, encode(&ours))?))?;
    let Engine { outsiders, endpoint, .. } = &mut **entered;
    let introduce =
        |(&name, card): (&Name, &Vec<u8>)| outsiders.introduce(endpoint, name, decode(card)?);
    let theirs = roll.members.iter().zip(&cards).map(introduce).collect::<Result<Group>>();
    let theirs = theirs.unwrap_or_else(|cause| abort(1, &cause.message));
    entered.on_survival(Survival::review_outsiders);
    // Nobody may be called before it knows the caller.
    entered.barrier(local)?;
    decide_at(entered, local, leader, |this| swap(this, Vec::new()).map(drop))?;
    Ok(theirs)
}

fn only_host_of(Engine { outsiders, endpoint, .. }: &Engine, group: &Group) -> Option<String> {
    let here = outsiders.host_name(endpoint.job(), endpoint.me());
    group.iter().all(|peer| outsiders.host_name(endpoint.job(), peer) == here).then(|| here.into())
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("it is plain data")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes)
        .map_err(|_| error!(Other, "the other group runs another version of Ferry MPI"))
}
