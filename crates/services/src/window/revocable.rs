//! Short accesses to a neighbour's private memory in a passive epoch.
//!
//! A target that is in MPI answers an order in a third of the time that a kernel copy takes, but one that
//! computes does not answer. So the origin sends the order, and if no answer comes it revokes the order
//! and uses the kernel. Both number these accesses, and each belongs to whoever first
//! [claims](super::words::Words::claim) its number.

use super::by_kernel::Far;
use super::order::{Head, Place, Tag, Verb};
use super::origin::most_in_order;
use super::{Window, WindowWait};
use ferry_endpoint::{Buffer, CommId, Endpoint, Receive, RequestId};
use std::collections::VecDeque;

/// The origin keeps a copy of each operand until its answer, and at most this much for a target.
const MOST_KEPT: usize = 8 << 20;
/// With about this much under way, it looks for answers between its accesses.
const FAR_AHEAD: usize = 64 << 10;
/// A wait revokes after this many looks in vain, which take about as long as two kernel copies.
const PATIENCE: u32 = 128;
/// Each revocation in a row doubles the number of accesses that then go straight to the kernel, up to this.
const LONGEST_RESPITE: u32 = 1024;

/// What a rank knows of the revocable accesses between it and one other.
#[derive(Default)]
pub(super) struct Revocables {
    /// Those ordered from there that may yet be revoked, oldest first, and their operands.
    open: VecDeque<Revocable>,
    operands: VecDeque<u8>,
    /// No other order has been sent there since all was last complete.
    pub(super) are_alone: bool,
    /// How many have been ordered from there, and how many that rank has ordered from here.
    ordered: u64,
    heard: u64,
    looks: u32,
    /// How many more go straight to the kernel, and how many did after the last revocation.
    direct: u32,
    respite: u32,
}

struct Revocable {
    /// That of the answer, which is empty unless there is a result.
    receive: RequestId,
    head: Head,
    place: Place,
    far: Far,
    operand_len: usize,
    result: Option<Buffer>,
}

impl Revocables {
    /// Forgets those that are answered, which must be before their requests are taken.
    pub(super) fn forget_answered(&mut self, endpoint: &Endpoint) {
        while let Some(access) = self.open.pop_front_if(|it| endpoint.is_done(it.receive)) {
            self.operands.drain(..access.operand_len);
            (self.looks, self.respite) = (0, 0);
        }
    }

    pub(super) fn are_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// Leaves them all to the target, since an order is to follow that must not overtake them.
    pub(super) fn commit(&mut self) {
        self.open.clear();
        self.operands.clear();
        self.are_alone = false;
    }
}

impl Window {
    /// Whether the origin had better make progress now. That frees its copies, and a target that is
    /// itself busy ordering gets room for more.
    pub fn is_far_ahead_of(&self, rank: i32) -> bool {
        let open = &self.targets[rank as usize].revocables.open;
        open.back().is_some_and(|last| open.len() * last.place.len > FAR_AHEAD)
    }

    /// The next access to `rank` will be awaited as a request, and no such wait revokes.
    pub fn access_next_directly(&mut self, rank: i32) {
        let revocables = &mut self.target_mut(rank).revocables;
        revocables.direct = revocables.direct.max(1);
    }

    /// Orders an access that the kernel could make at `far`. False if it had better do so at once.
    pub(super) fn try_revocable(
        &mut self,
        endpoint: &mut Endpoint,
        rank: i32,
        head: Head,
        (place, far): (&Place, Far),
        operand: &[u8],
        result: Option<&Buffer>,
    ) -> bool {
        let target = self.target_mut(rank);
        let revocables = &mut target.revocables;
        if revocables.direct > 0 {
            revocables.direct -= 1;
            return false;
        }
        let may_answer = endpoint.may_spin() && !endpoint.router().is_on_call(target.peer);
        let is_in_order = target.is_quiet || revocables.are_alone;
        let fits = operand.len() <= most_in_order(endpoint, target.peer)
            && revocables.operands.len() + operand.len() <= MOST_KEPT;
        if !(may_answer && is_in_order && fits) {
            return false;
        }
        let head = Head { is_revocable: true, ..head };
        self.order_revocable(endpoint, rank, head, place, operand);
        let (result, place, operand_len) = (result.cloned(), place.clone(), operand.len());
        let answer = result.clone().unwrap_or_default();
        let answer = Receive::new(self.source(rank, Tag::Revocable), answer);
        let receive = endpoint.start_receive(CommId::SELF, answer);
        self.track(rank, receive);
        let revocables = &mut self.target_mut(rank).revocables;
        revocables.open.push_back(Revocable { receive, head, place, far, operand_len, result });
        revocables.operands.extend(operand);
        revocables.are_alone = true;
        true
    }

    /// Counts a look of a wait for `rank`, and takes over what has been left unanswered for too long.
    #[inline]
    pub(super) fn revoke_if_overdue(&mut self, endpoint: &mut Endpoint, rank: i32) {
        let revocables = &mut self.target_mut(rank).revocables;
        if revocables.are_open() {
            revocables.looks += 1;
            if revocables.looks > PATIENCE {
                self.give_up_on(endpoint, rank);
            }
        }
    }

    /// Does the same at once for a wait that is about to give up its core. True if there was anything.
    pub fn revoke_before_resting(&mut self, endpoint: &mut Endpoint, wait: &WindowWait) -> bool {
        let rank = wait.rank.filter(|&rank| self.targets[rank as usize].revocables.are_open());
        rank.inspect(|&rank| self.give_up_on(endpoint, rank)).is_some()
    }

    fn give_up_on(&mut self, endpoint: &mut Endpoint, rank: i32) {
        let revocables = &mut self.target_mut(rank).revocables;
        revocables.respite = (2 * revocables.respite).clamp(2, LONGEST_RESPITE);
        revocables.direct = revocables.respite;
        self.revoke(endpoint, rank);
    }

    /// Comes before an access by the kernel. False if that might still overtake an order.
    pub(super) fn clear_the_way(&mut self, endpoint: &mut Endpoint, rank: i32) -> bool {
        if self.target_mut(rank).revocables.are_open() {
            self.revoke(endpoint, rank);
        }
        self.is_quiet(rank) || self.target_mut(rank).revocables.are_alone
    }

    /// Has `serve` carry out the next revocable order of `origin`, unless that has taken it back.
    pub(super) fn serve_unless_revoked(&mut self, origin: i32, serve: impl FnOnce(&mut Self)) {
        let revocables = &mut self.target_mut(origin).revocables;
        revocables.heard += 1;
        let number = revocables.heard;
        if let Some(_claim) = self.words.claim(origin, number) {
            serve(self);
        }
    }

    #[cold]
    fn revoke(&mut self, endpoint: &mut Endpoint, rank: i32) {
        let (me, target) = (self.rank, self.target_mut(rank));
        let (words, revocables) =
            (target.words.expect("it is a neighbour"), &mut target.revocables);
        let unclaimed = revocables.ordered - words.claim_all(me, revocables.ordered);
        revocables.looks = 0;
        let open = std::mem::take(&mut revocables.open);
        let operands = Vec::from(std::mem::take(&mut revocables.operands));
        let (claimed, mut rest, mut is_refused) =
            (open.len() - unclaimed as usize, &operands[..], false);
        for (at, access) in open.into_iter().enumerate() {
            let operand = rest.split_off(..access.operand_len).expect("each has its operand");
            if at < claimed {
                continue;
            }
            // The kernel refuses some memory. Then the target must do this one and all that follow it.
            is_refused = is_refused || !self.take_over(rank, &access, operand);
            if is_refused {
                self.target_mut(rank).revocables.commit();
                self.order_revocable(endpoint, rank, access.head, &access.place, operand);
            } else {
                endpoint.cancel(access.receive);
            }
        }
    }

    /// False if the kernel refuses.
    fn take_over(&mut self, rank: i32, access: &Revocable, operand: &[u8]) -> bool {
        let Revocable { head, place, far, result, .. } = access;
        // SAFETY: the access is not complete, so its result is still lent; the operand is a copy.
        unsafe {
            match (head.verb, result.as_ref().and_then(Buffer::dense)) {
                (Verb::Put, _) => far.write(operand.as_ptr(), place.len),
                (Verb::Get, Some(to)) => far.read(to, place.len),
                _ => {
                    let update = head.update(place);
                    let done =
                        self.update_by_kernel(rank, *far, update, operand, place.len, result);
                    done.map(|done| self.refusal = self.refusal.take().or(done.err())).is_some()
                }
            }
        }
    }

    fn order_revocable(
        &mut self,
        endpoint: &mut Endpoint,
        rank: i32,
        head: Head,
        place: &Place,
        operand: &[u8],
    ) {
        // SAFETY: the order is sent or copied before this returns.
        let data = unsafe { Buffer::bytes(operand.as_ptr(), operand.len()) };
        let order = self.send_order(endpoint, rank, head, (place.offset, place.len), &[], &data);
        endpoint.detach(order);
        self.target_mut(rank).revocables.ordered += 1;
    }
}
