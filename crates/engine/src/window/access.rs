//! The calls that move data, and the choice of how.

use super::order::{Head, Place, Verb};
use super::passive::fence_accesses;
use super::update::{STEP, Update};
use super::words::Words;
use super::{Access, Flavor, Path, WinId, Window};
use crate::{
    Buffer, Engine, Entered, Error, Op, OpId, PROC_NULL, RequestId, Result, TypeId, error,
};
use ferry_datatype::{Datatype, Kernel, Operator};
use ferry_transport::openib::Direction;
use ferry_transport::sm::Neighbour;
use std::mem::MaybeUninit;
use std::sync::Arc;

/// From this size a kernel copy beats an order even when the target is listening.
const KERNEL_COPY_FROM: usize = 16 << 10;
/// A target holds this much of an operand at a time, if the place is contiguous.
const OPERAND_PIECE: usize = 256 << 10;

/// Data in another rank's window: `count` items that start `displacement` units into it.
#[derive(Clone, Copy, Debug)]
pub struct Remote {
    pub window: WinId,
    pub rank: i32,
    pub displacement: isize,
    pub count: usize,
    pub datatype: TypeId,
}

/// A checked access, and the address of the target's memory if this process has it mapped.
struct Reach {
    place: Place,
    mapped: Option<(*mut u8, Words)>,
}

/// Each of these completes, like MPI's own, at the next synchronising call. The buffers are lent
/// until then.
impl Entered<'_> {
    pub fn put(&mut self, origin: Buffer, to: Remote) -> Result<()> {
        let Some(Reach { place, mapped }) = self.reach_for(&to, Some(origin.len()))? else {
            return Ok(());
        };
        match mapped {
            // SAFETY: the place was checked to lie in the target's memory.
            Some((base, _)) => copy(&origin, &unsafe { place.buffer(base) }),
            None => self.put_unmapped(origin, to, place),
        }
        Ok(())
    }

    pub fn get(&mut self, origin: Buffer, from: Remote) -> Result<()> {
        let Some(Reach { place, mapped }) = self.reach_for(&from, None)? else { return Ok(()) };
        check_room(place.len, origin.len(), "origin")?;
        match mapped {
            // SAFETY: the place was checked to lie in the target's memory.
            Some((base, _)) => copy(&unsafe { place.buffer(base) }, &origin),
            None => self.get_unmapped(origin, from, place),
        }
        Ok(())
    }

    /// Combines `origin` into the target, element by element and atomically, and gives `result`
    /// what was there before. `MPI_NO_OP` ignores `origin`.
    pub fn accumulate(
        &mut self,
        origin: Buffer,
        result: Option<Buffer>,
        at: Remote,
        op: OpId,
    ) -> Result<()> {
        let operator = match self.op(op)? {
            Op::Predefined(Operator::NoOp) if result.is_none() => return Err(bad_operator(true)),
            Op::Predefined(operator) => *operator,
            Op::User { .. } => return Err(bad_operator(false)),
        };
        let datatype = self.committed_type(at.datatype)?;
        let Some(update) = Update::combining(operator, datatype) else {
            return if datatype.size() == 0 { Ok(()) } else { Err(misfit(operator, datatype)) };
        };
        let len = (operator != Operator::NoOp).then_some(origin.len());
        let is_whole = |len| len == datatype.size() || update.round_down(len) == len;
        if !len.is_none_or(is_whole) {
            return Err(partial_element(origin.len()));
        }
        self.update(update, origin, result, at, len)
    }

    /// Replaces one integer with `value` if it equals `expected`, and gives `result` what it was.
    pub fn compare_and_swap(
        &mut self,
        [value, expected, result]: [Buffer; 3],
        at: Remote,
    ) -> Result<()> {
        let has = |named, operator| Kernel::find(operator, named).is_some();
        let is_exact = |named| {
            has(named, Operator::Band) || (has(named, Operator::Lor) && !has(named, Operator::Sum))
        };
        let mut operand = [0_u8; 32];
        let datatype = self.committed_type(at.datatype)?;
        let len = match datatype.as_predefined() {
            Some(named) if is_exact(named) => named.size(),
            _ => {
                return Err(error!(
                    Type,
                    "{datatype:?} is not a predefined integer or logical type"
                ));
            }
        };
        // SAFETY: no integer has more than 16 bytes, and an operand this small is used at once.
        let operand = unsafe {
            value.read(0, operand.as_mut_ptr(), len);
            expected.read(0, operand.as_mut_ptr().add(len), len);
            Buffer::bytes(operand.as_ptr(), 2 * len)
        };
        self.update(Update::CompareAndSwap, operand, Some(result), at, Some(len))
    }

    /// Runs `access`, one of the calls above, and gives a request for its completion here.
    #[inline]
    pub fn with_request(
        &mut self,
        at: Remote,
        access: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<RequestId> {
        let window = self.window_mut(at.window)?;
        if !window.is_served || window.target(at.rank).is_err() {
            access(self)?;
            fence_accesses(false);
            self.note_window_poll(at.window);
            return Ok(RequestId::SENT);
        }
        // Paced here, `access` does not wait, so no other thread's transfers come between.
        self.pace(at.window, at.rank);
        let before = self.transfers_begun(at.window, at.rank);
        access(self)?;
        fence_accesses(false);
        let request = self.request_since(at.window, at.rank, before);
        self.note_window_poll(at.window);
        Ok(request)
    }

    #[inline(always)]
    fn update(
        &mut self,
        update: Update,
        operand: Buffer,
        result: Option<Buffer>,
        at: Remote,
        len: Option<usize>,
    ) -> Result<()> {
        let Some(Reach { place, mapped }) = self.reach_for(&at, len)? else { return Ok(()) };
        if let Some(result) = &result {
            check_room(place.len, result.len(), "result")?;
        }
        let Some((base, words)) = mapped else {
            return self.update_unmapped(update, operand, result, at, place);
        };
        // SAFETY: the place was checked to lie in the target's memory.
        update.apply(words, &unsafe { place.buffer(base) }, &operand, result.as_ref());
        if result.is_some() {
            self.note_window_poll(at.window);
        }
        Ok(())
    }

    #[inline(never)]
    fn put_unmapped(&mut self, origin: Buffer, to: Remote, place: Place) {
        if let Some((neighbour, address)) = self.win(to.window).kernel_path(to.rank, &place)
            && let Some(from) = origin.dense()
            // SAFETY: the target has opened those bytes to this rank.
            && unsafe { neighbour.write(from, address, place.len) }
        {
            return;
        }
        self.pace(to.window, to.rank);
        if self.access_by_rdma(Direction::Write, &origin, to, &place).is_some() {
            return;
        }
        self.order_access((to.window, to.rank), Head::new(Verb::Put), &place, &origin, None);
    }

    #[inline(never)]
    fn get_unmapped(&mut self, origin: Buffer, from: Remote, place: Place) {
        if let Some((neighbour, address)) = self.win(from.window).kernel_path(from.rank, &place)
            && let Some(to) = origin.dense()
            // SAFETY: the origin was checked to have room.
            && unsafe { neighbour.read(address, to, place.len) }
        {
            return;
        }
        self.pace(from.window, from.rank);
        if self.access_by_rdma(Direction::Read, &origin, from, &place).is_some() {
            return;
        }
        let (target, nothing) = ((from.window, from.rank), Buffer::empty());
        self.order_access(target, Head::new(Verb::Get), &place, &nothing, Some(origin));
    }

    #[inline(never)]
    fn update_unmapped(
        &mut self,
        update: Update,
        operand: Buffer,
        result: Option<Buffer>,
        at: Remote,
        mut place: Place,
    ) -> Result<()> {
        let window = self.win(at.window);
        if let Some(done) = window.update_by_kernel(at.rank, update, &place, &operand, &result) {
            return done;
        }
        let mut head =
            Head::new(if result.is_some() { Verb::GetAccumulate } else { Verb::Accumulate });
        if let Update::Combine(operator, _) = update {
            head.operator = Some(operator);
            let datatype = self.committed_type(at.datatype)?;
            match (datatype.uniform(), &place.layout) {
                (Some(element), _) => head.element = element,
                (None, Some(_)) => {}
                // Only its description can tell the target what the elements are.
                (None, None) => {
                    place.offset -= datatype.dense_offset(1).unwrap_or(0);
                    place.layout = Some(Arc::clone(datatype));
                }
            }
        }
        self.pace(at.window, at.rank);
        let piece =
            if place.layout.is_some() { place.len } else { update.round_down(OPERAND_PIECE) };
        for done in (0..place.len).step_by(piece) {
            let len = piece.min(place.len - done);
            let place = Place { offset: place.offset + done as isize, len, ..place.clone() };
            let operand = match update.operand_len(len) {
                0 => Buffer::empty(),
                len => operand.slice(done, len),
            };
            let result = result.as_ref().map(|result| result.slice(done, len));
            self.order_access((at.window, at.rank), head, &place, &operand, result);
        }
        Ok(())
    }
}

impl Engine {
    /// Checks an access of `len` bytes, or of all that `remote` holds. `None` if it moves nothing.
    #[inline(always)]
    fn reach_for(&mut self, remote: &Remote, len: Option<usize>) -> Result<Option<Reach>> {
        let datatype = self.committed_type(remote.datatype)?;
        let room = remote.count.saturating_mul(datatype.size());
        let (start, layout) = match datatype.dense_offset(remote.count) {
            Some(start) => (start, None),
            None => (0, Some(Arc::clone(datatype))),
        };
        let window = self.window_mut(remote.window)?;
        let Some(target) = window.targets.get(remote.rank as u32 as usize) else {
            return if remote.rank == PROC_NULL {
                Ok(None)
            } else {
                Err(window.bad_rank(remote.rank))
            };
        };
        match window.access {
            Access::LockedAll | Access::FencedAndUsed => {}
            Access::Fenced => window.access = Access::FencedAndUsed,
            _ if target.is_open => {}
            _ => return Err(no_epoch(remote.rank)),
        }
        let len = len.unwrap_or(room);
        check_room(len, room, "target")?;
        if len == 0 {
            return Ok(None);
        }
        let offset = remote.displacement.checked_mul(target.unit as isize);
        let offset = offset.and_then(|offset| offset.checked_add(start)).unwrap_or(isize::MAX);
        let place = Place { offset, len, layout };
        // A target checks for itself what is attached to a dynamic window.
        let is_inside = place.is_within(target.size)
            || (window.flavor == Flavor::Dynamic
                && (remote.rank != window.rank || window.has_attached(&place)));
        if !is_inside {
            return Err(window.outside(remote.rank, remote.displacement, len));
        }
        let mapped = match (target.path, target.words) {
            (Path::Mapped(base), Some(words)) => Some((base, words)),
            _ => None,
        };
        if self.profiler.is_some() {
            self.count_access(remote.window, remote.rank, len);
        }
        Ok(Some(Reach { place, mapped }))
    }
}

impl Window {
    /// The target's process and the address of `place` in it, if the kernel is the better way. In
    /// a passive epoch it always is, since the target may be computing.
    fn kernel_path(&self, rank: i32, place: &Place) -> Option<(Neighbour, u64)> {
        let target = &self.targets[rank as usize];
        let Path::Kernel(neighbour, base) = target.path else { return None };
        let address = base.wrapping_add_signed(place.offset);
        let is_passive = matches!(self.access, Access::Locked(_) | Access::LockedAll);
        let is_better = place.layout.is_none() && (is_passive || place.len >= KERNEL_COPY_FROM);
        let is_open = || {
            self.flavor != Flavor::Dynamic
                || target.words.is_some_and(|words| words.is_published(address, place.len))
        };
        (is_better && is_open()).then_some((neighbour, address as u64))
    }

    /// `None` leaves the update to an order, as it must if it could overtake one.
    fn update_by_kernel(
        &self,
        rank: i32,
        update: Update,
        place: &Place,
        operand: &Buffer,
        result: &Option<Buffer>,
    ) -> Option<Result<()>> {
        let (target, len) = (&self.targets[rank as usize], place.len);
        let operand = operand.dense().filter(|_| len <= STEP && target.is_quiet)?;
        let (neighbour, address) = self.kernel_path(rank, place)?;
        let mut stages = MaybeUninit::<[[u8; STEP]; 2]>::uninit();
        let old: *mut u8 = stages.as_mut_ptr().cast();
        let new = old.wrapping_add(STEP);
        let _guard = target.words?.guard();
        // SAFETY: each stage holds `len` bytes, and the target has opened its own to this rank.
        unsafe {
            neighbour.read(address, old, len).then_some(())?;
            new.copy_from_nonoverlapping(old, len);
            update.change(new, operand, len);
            let is_same =
                std::slice::from_raw_parts(old, len) == std::slice::from_raw_parts(new, len);
            if !is_same && !neighbour.write(new, address, len) {
                return Some(Err(error!(RmaRange, "the window of rank {rank} is not writable")));
            }
            if let Some(result) = result {
                result.write(0, old, len);
            }
        }
        Some(Ok(()))
    }

    #[cold]
    fn outside(&self, rank: i32, displacement: isize, len: usize) -> Error {
        let super::Target { size, unit, .. } = self.targets[rank as usize];
        match self.flavor {
            Flavor::Dynamic => {
                error!(
                    RmaRange,
                    "rank {rank} has not attached the {len} bytes at {displacement:#x}"
                )
            }
            _ if displacement < 0 => error!(Disp, "the displacement {displacement} is negative"),
            _ => error!(
                RmaRange,
                "{len} bytes at displacement {displacement}, in units of {unit}, do not lie in the {size} bytes of rank {rank}"
            ),
        }
    }
}

#[inline(always)]
fn copy(from: &Buffer, to: &Buffer) {
    match (from.dense(), to.dense()) {
        // SAFETY: the source holds its own length.
        (Some(data), Some(_)) => unsafe { to.write(0, data, from.len()) },
        _ => to.copy_from(from),
    }
}

#[inline(always)]
fn check_room(len: usize, room: usize, role: &'static str) -> Result<()> {
    #[cold]
    fn too_small(len: usize, room: usize, role: &str) -> Error {
        error!(Truncate, "{len} bytes are to be moved, but the {role} buffer holds {room}")
    }
    if len <= room { Ok(()) } else { Err(too_small(len, room, role)) }
}

#[cold]
fn no_epoch(rank: i32) -> Error {
    error!(RmaSync, "no epoch is open to rank {rank}: a fence, a start or a lock must come first")
}

#[cold]
fn bad_operator(is_no_op: bool) -> Error {
    match is_no_op {
        true => error!(Op, "MPI_NO_OP is only for the calls that fetch"),
        false => error!(Op, "one-sided calls take predefined operators only"),
    }
}

#[cold]
fn misfit(operator: Operator, datatype: &Datatype) -> Error {
    match datatype.uniform() {
        Some(named) => error!(Op, "{} does not apply to {}", operator.name(), named.name()),
        None => error!(Type, "the target datatype is not built from one predefined type"),
    }
}

#[cold]
fn partial_element(len: usize) -> Error {
    error!(Type, "the origin's {len} bytes are not a whole number of the target's elements")
}
