//! The calls that move data, and the choice of how.

use super::by_kernel::KERNEL_COPY_FROM;
use super::order::{Head, Place, Verb};
use super::update::{STEP, Update};
use super::words::Words;
use super::{Access, Flavor, Path, Target, WinId, Window};
use ferry_datatype::{Datatype, Kernel, Operator};
use ferry_endpoint::{Buffer, Endpoint, Error, InRegister, PROC_NULL, Result, error};
use ferry_objects::{Objects, Op, OpId, TypeId};
use ferry_transport::Direction;
use std::slice::from_raw_parts;
use std::sync::Arc;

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

struct Change {
    update: Update,
    operand: Buffer,
    result: Option<Buffer>,
}

/// What the caller of an access is to do next.
#[derive(Clone, Copy)]
pub enum Sequel {
    Nothing,
    /// Take one step of progress, since programs spin on what they fetch.
    Step,
    /// Make what progress there is, and perhaps give up the core.
    Poll,
    /// See that the origin does not [run too far ahead](Window::pace) of this rank.
    Pace(WinId, i32),
}

/// Each of these completes at the next synchronising call. The buffers are lent until then.
impl Window {
    #[inline(always)]
    pub fn put(
        &mut self,
        endpoint: &mut Endpoint,
        objects: &Objects,
        origin: Buffer,
        to: Remote,
    ) -> Result<Sequel> {
        let datatype = objects.committed_type(to.datatype)?;
        match self.reach_for(endpoint, to, datatype, Some(origin.len()))? {
            None => {}
            Some(Reach { place, mapped: Some((base, _)) }) => {
                // SAFETY: the place was checked to lie in the target's memory.
                copy(origin, unsafe { place.into_buffer(base) })
            }
            Some(Reach { place, .. }) => {
                return Ok(self.move_unmapped(
                    endpoint,
                    Direction::Write,
                    origin.rebuilt(),
                    to.rank,
                    place.rebuilt(),
                ));
            }
        }
        Ok(Sequel::Nothing)
    }

    #[inline(always)]
    pub fn get(
        &mut self,
        endpoint: &mut Endpoint,
        objects: &Objects,
        origin: Buffer,
        from: Remote,
    ) -> Result<Sequel> {
        let datatype = objects.committed_type(from.datatype)?;
        let Some(Reach { place, mapped }) = self.reach_for(endpoint, from, datatype, None)? else {
            return Ok(Sequel::Nothing);
        };
        check_room(place.len, origin.len(), "origin")?;
        let Some((base, _)) = mapped else {
            return Ok(self.move_unmapped(
                endpoint,
                Direction::Read,
                origin.rebuilt(),
                from.rank,
                place.rebuilt(),
            ));
        };
        // SAFETY: the place was checked to lie in the target's memory.
        copy(unsafe { place.into_buffer(base) }, origin);
        Ok(Sequel::Nothing)
    }

    #[inline(always)]
    pub fn accumulate(
        &mut self,
        endpoint: &mut Endpoint,
        objects: &Objects,
        origin: Buffer,
        result: Option<Buffer>,
        at: Remote,
        op: OpId,
    ) -> Result<Sequel> {
        let operator = match objects.op(op)? {
            Op::Predefined(Operator::NoOp) if result.is_none() => return Err(bad_operator(true)),
            Op::Predefined(operator) => *operator,
            Op::User { .. } => return Err(bad_operator(false)),
        };
        let datatype = objects.committed_type(at.datatype)?;
        let Some(update) = Update::combining(operator, datatype) else {
            return if datatype.size() == 0 {
                Ok(Sequel::Nothing)
            } else {
                Err(misfit(operator, datatype))
            };
        };
        let len = (operator != Operator::NoOp).then_some(origin.len());
        let is_whole = |len| len == datatype.size() || update.round_down(len) == len;
        if !len.is_none_or(is_whole) {
            return Err(partial_element(origin.len()));
        }
        self.update(endpoint, Change { update, operand: origin, result }, at, datatype, len)
    }

    pub fn compare_and_swap(
        &mut self,
        endpoint: &mut Endpoint,
        objects: &Objects,
        [value, expected, result]: [Buffer; 3],
        at: Remote,
    ) -> Result<Sequel> {
        let has = |named, operator| Kernel::find(operator, named).is_some();
        let is_exact = |named| {
            has(named, Operator::Band) || (has(named, Operator::Lor) && !has(named, Operator::Sum))
        };
        let mut operand = [0_u8; 32];
        let datatype = objects.committed_type(at.datatype)?;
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
        let change = Change { update: Update::CompareAndSwap, operand, result: Some(result) };
        self.update(endpoint, change, at, datatype, Some(len))
    }

    #[inline(always)]
    fn update(
        &mut self,
        endpoint: &mut Endpoint,
        change: Change,
        at: Remote,
        datatype: &Arc<Datatype>,
        len: Option<usize>,
    ) -> Result<Sequel> {
        let Some(Reach { place, mapped }) = self.reach_for(endpoint, at, datatype, len)? else {
            return Ok(Sequel::Nothing);
        };
        let Change { update, operand, result } = change;
        if let Some(result) = &result {
            check_room(place.len, result.len(), "result")?;
        }
        let Some((base, words)) = mapped else {
            let change =
                Change { update, operand: operand.rebuilt(), result: result.map(Buffer::rebuilt) };
            return self.update_unmapped(endpoint, change, at.rank, datatype, place.rebuilt());
        };
        let sequel = if result.is_some() { self.count_poll() } else { Sequel::Nothing };
        // SAFETY: the place was checked to lie in the target's memory.
        update.apply(words, unsafe { place.into_buffer(base) }, operand, result);
        Ok(sequel)
    }

    /// Puts or gets by the GPU's driver, by the kernel, by an adapter, or else by an order.
    #[inline(never)]
    fn move_unmapped(
        &mut self,
        endpoint: &mut Endpoint,
        direction: Direction,
        origin: Buffer,
        rank: i32,
        place: Place,
    ) -> Sequel {
        let (&Target { peer, keys, address, path, .. }, len) =
            (&self.targets[rank as usize], place.len);
        if let Path::OnDevice(_) = path {
            // SAFETY: the place was checked to lie in this rank's memory.
            let own = unsafe { self.own_buffer(place) };
            match direction {
                Direction::Write => own.copy_from(&origin),
                Direction::Read => origin.copy_from(&own),
            }
            return Sequel::Nothing;
        }
        if let Some(local) = origin.dense().filter(|_| place.layout.is_none()) {
            if let Some(far) = self.kernel_path(rank, &place) {
                let (verb, operand, result) = match direction {
                    // SAFETY: the origin has these bytes, and they are copied at once.
                    Direction::Write => (Verb::Put, unsafe { from_raw_parts(local, len) }, None),
                    Direction::Read => (Verb::Get, &[][..], Some(&origin)),
                };
                let (head, is_short) = (Head::new(verb), len < KERNEL_COPY_FROM);
                if is_short
                    && self.try_revocable(endpoint, rank, head, (&place, far), operand, result)
                {
                    return Sequel::Pace(self.id, rank);
                }
                // The standard does not order puts and gets, so these go ahead either way.
                self.clear_the_way(endpoint, rank);
                // SAFETY: the place was checked, and the origin has its length.
                let is_copied = unsafe {
                    match direction {
                        Direction::Write => far.write(local, len),
                        Direction::Read => far.read(local, len),
                    }
                };
                if is_copied {
                    return Sequel::Nothing;
                }
            }
            let address = address.wrapping_add_signed(place.offset) as u64;
            let access = ferry_transport::Access { peer, keys, address, direction, local, len };
            // SAFETY: the origin is lent until a synchronising call has seen the request end.
            if let Some(request) = unsafe { endpoint.start_access(access) } {
                self.track(rank, request);
                return Sequel::Pace(self.id, rank);
            }
        }
        match direction {
            Direction::Write => {
                self.order_access(endpoint, rank, Head::new(Verb::Put), &place, &origin, None)
            }
            Direction::Read => self.order_access(
                endpoint,
                rank,
                Head::new(Verb::Get),
                &place,
                &Buffer::empty(),
                Some(origin),
            ),
        }
        Sequel::Pace(self.id, rank)
    }

    #[inline(never)]
    fn update_unmapped(
        &mut self,
        endpoint: &mut Endpoint,
        Change { update, operand, result }: Change,
        rank: i32,
        datatype: &Arc<Datatype>,
        mut place: Place,
    ) -> Result<Sequel> {
        if let Path::OnDevice(_) = self.targets[rank as usize].path {
            let sequel = if result.is_some() { self.count_poll() } else { Sequel::Nothing };
            // SAFETY: the place was checked to lie in this rank's memory.
            update.apply(self.words, unsafe { self.own_buffer(place) }, operand, result);
            return Ok(sequel);
        }
        let far = self.kernel_path(rank, &place).filter(|_| place.len <= STEP);
        let mut head =
            Head::new(if result.is_some() { Verb::GetAccumulate } else { Verb::Accumulate });
        if let Update::Combine(operator, _) = update {
            head.operator = Some(operator);
            match (datatype.uniform(), &place.layout) {
                (Some(element), _) => head.element = element,
                (None, Some(_)) => {}
                // Only its description can tell the target what the elements are.
                (None, None) => {
                    place.offset -= datatype.dense_offset(1).unwrap_or(0);
                    place.layout = Some(InRegister::new(Arc::clone(datatype)));
                }
            }
        }
        if let (Some(far), Some(data)) = (far, operand.dense()) {
            let operand = match update.operand_len(place.len) {
                0 => &[],
                // SAFETY: the operand has that length, and is copied or used at once.
                len => unsafe { from_raw_parts(data, len) },
            };
            if place.layout.is_none()
                && self.try_revocable(endpoint, rank, head, (&place, far), operand, result.as_ref())
            {
                return Ok(Sequel::Pace(self.id, rank));
            }
            if self.clear_the_way(endpoint, rank)
                // SAFETY: the place and the result were checked.
                && let Some(done) = unsafe { self.update_by_kernel(rank, far, update, operand, place.len, &result) }
            {
                return done.map(|()| Sequel::Nothing);
            }
        }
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
            self.order_access(endpoint, rank, head, &place, &operand, result);
        }
        Ok(Sequel::Pace(self.id, rank))
    }

    /// Checks an access of `len` bytes, or of all that `remote` holds. `None` if it moves nothing.
    #[inline(always)]
    fn reach_for(
        &mut self,
        endpoint: &mut Endpoint,
        remote: Remote,
        datatype: &Arc<Datatype>,
        len: Option<usize>,
    ) -> Result<Option<Reach>> {
        let room = remote.count.saturating_mul(datatype.size());
        let (start, layout) = match datatype.dense_offset(remote.count) {
            Some(start) => (start, None),
            None => (0, Some(InRegister::new(Arc::clone(datatype)))),
        };
        let Some(target) = self.targets.get(remote.rank as u32 as usize) else {
            return if remote.rank == PROC_NULL {
                Ok(None)
            } else {
                Err(self.bad_rank(remote.rank))
            };
        };
        match self.access {
            Access::LockedAll | Access::FencedAndUsed => {}
            Access::Fenced => self.access = Access::FencedAndUsed,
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
            || (self.flavor == Flavor::Dynamic
                && (remote.rank != self.rank || self.has_attached(&place.clone().rebuilt())));
        if !is_inside {
            return Err(self.outside(remote.rank, remote.displacement, len));
        }
        let mapped = match (target.path, target.words) {
            (Path::Mapped(base), Some(words)) => Some((base, words)),
            _ => None,
        };
        endpoint.count_traffic(target.peer, len);
        Ok(Some(Reach { place, mapped }))
    }

    #[cold]
    fn outside(&self, rank: i32, displacement: isize, len: usize) -> Error {
        let Target { size, unit, .. } = self.targets[rank as usize];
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
fn copy(from: Buffer, to: Buffer) {
    match (from.dense(), to.dense()) {
        // SAFETY: the source holds its own length.
        (Some(data), Some(_)) => unsafe { to.write(0, data, from.len()) },
        _ => to.rebuilt().copy_from(&from.rebuilt()),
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
