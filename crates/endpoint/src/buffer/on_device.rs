//! Buffers in GPU memory.
//!
//! Such a buffer is never [dense](Buffer::dense), so all code takes the ways that it has for scattered
//! data, and those lead here. A failure of the driver ends the job, since the data is then lost.

use super::{Buffer, Layout};
use crate::RequestId;
use ferry_bootstrap::stack;
use ferry_datatype::{Datatype, Kernel, Predefined};
use ferry_device::{Fragment, Items, PIECE, Reduction, Scratch, Ticket};
use std::sync::{Mutex, PoisonError};

/// How much is held in ordinary memory on the way between two buffers.
const DETOUR: usize = 8 * PIECE;

/// The functions that have been given GPU memory, for reports.
static CALLS: Mutex<Vec<&'static str>> = Mutex::new(Vec::new());

/// Whether a buffer is in GPU memory, and if so which function was given it. That counts from one into [`CALLS`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Location(pub(super) u8);

impl Location {
    pub const HOST: Self = Self(0);

    /// That of `count` items at `base`, which `call` was given.
    #[inline]
    pub fn of(base: *const u8, count: usize, datatype: &Datatype, call: &'static str) -> Self {
        match ferry_device::is_expected() && ferry_device::holds(base as usize, datatype, count) {
            true => Self::device(call),
            false => Self::HOST,
        }
    }

    /// Any part of such a buffer may be in GPU memory.
    #[inline(never)]
    pub fn device(call: &'static str) -> Self {
        let call = call.trim_end_matches("_c");
        let mut calls = CALLS.lock().unwrap_or_else(PoisonError::into_inner);
        let index = calls.iter().position(|known| *known == call).unwrap_or(calls.len());
        if index == calls.len() {
            calls.push(call);
        }
        Self(u8::try_from(index + 1).expect("fewer functions than that take a buffer"))
    }
}

impl Buffer {
    /// This buffer, which was taken to be in host memory, in `location`.
    pub fn moved_to(mut self, location: Location) -> Self {
        let bytes = || Layout::new(Datatype::predefined(Predefined::Byte), location);
        let moved = self.layout.take().map(|layout| layout.moved_to(location));
        Self { layout: moved.or_else(|| (location != Location::HOST).then(bytes)), ..self }
    }

    /// Whether any of it may be in GPU memory.
    #[inline(always)]
    pub fn is_on_device(&self) -> bool {
        self.location() != Location::HOST
    }

    /// Whether it is one run there.
    pub fn is_run_on_device(&self) -> bool {
        self.on_device().is_some_and(|items| items.run().is_some())
    }

    /// `len` bytes in the same GPU's memory, and what keeps them. `None` if it has no room.
    pub fn scratch_beside(&self, len: usize) -> Option<(Self, Scratch)> {
        let scratch = Scratch::new(self.on_device()?, len)?;
        let buffer = Self { base: scratch.address() as *mut u8, len, layout: None, start: 0 };
        Some((buffer.moved_to(self.location()), scratch))
    }

    /// `out = left op right`, by `reduction` where it can reach all three, and else by `kernel` on the host.
    /// `out` is one of the others or overlaps neither.
    pub fn reduce(reduction: Option<&Reduction>, kernel: Kernel, [left, right, out]: [&Self; 3]) {
        if let (Some(reduction), [Some(a), Some(b), Some(c)]) = (reduction, [left, right, out].map(Self::on_device))
            // SAFETY: the buffers are lent.
            && expect(out.location(), unsafe { reduction.apply([a, b, c]) })
        {
            return;
        }
        let step = DETOUR - DETOUR % kernel.element_size();
        for offset in (0..out.len).step_by(step) {
            let [left, right, out] =
                [left, right, out].map(|it| it.slice(offset, step.min(out.len - offset)));
            let (left, mut packed) = (left.to_vec(), right.to_vec());
            let to = packed.as_mut_ptr();
            // SAFETY: two vectors of that length.
            unsafe { kernel.apply(left.as_ptr(), to, to, left.len()) };
            out.fill_from(&packed);
        }
    }

    /// As [`Self::read`], for a fragment of the send `id`, which will go on to `end`.
    ///
    /// # Safety
    /// `to` is writable for `len` bytes. They lie within one aligned [`PIECE`] of this buffer, and before `end`.
    pub(crate) unsafe fn read_ahead(
        &self,
        id: RequestId,
        offset: usize,
        to: *mut u8,
        len: usize,
        end: usize,
    ) {
        self.check(0, end);
        let items = self.on_device().expect("it is in GPU memory").part(0, end);
        let fragment = Fragment { transfer: id.bits(), offset, bytes: to, len };
        // SAFETY: the caller's promise, and the buffer is lent until the send is complete.
        expect(self.location(), unsafe { items.read_ahead(fragment) })
    }

    /// Stores what fits of a fragment for the receive `id`, at the latest when it is given its last.
    pub(crate) fn write_behind(&self, id: RequestId, offset: usize, bytes: &[u8], is_last: bool) {
        let items = self.on_device().expect("it is in GPU memory");
        let len = bytes.len().min(self.len.saturating_sub(offset));
        let fragment =
            Fragment { transfer: id.bits(), offset, bytes: bytes.as_ptr().cast_mut(), len };
        // SAFETY: the fragment has been cut to fit, and the buffer is lent until the receive is complete.
        expect(self.location(), unsafe { items.write_behind(fragment, is_last) })
    }

    /// Ends what the GPU may still do for the request `id`, which has failed.
    pub(crate) fn abandon(&self, id: RequestId) {
        self.on_device().inspect(|items| expect(self.location(), items.abandon(id.bits())));
    }

    /// What lets another rank of this host [fetch](Self::fetch) the data, if anything does.
    pub(crate) fn ticket(&self) -> Option<Ticket> {
        self.on_device()?.ticket()
    }

    /// Stores the first `len` bytes for which `owner` has made `ticket`. False if they cannot be reached.
    pub(crate) fn fetch(&self, owner: u32, ticket: &Ticket, len: usize) -> bool {
        self.check(0, len);
        let Some(items) = self.on_device() else { return false };
        // SAFETY: the range is inside this buffer, and the caller takes no more than was offered.
        expect(self.location(), unsafe { items.part(0, len).fetch(owner, ticket) })
    }

    #[inline(never)]
    pub(super) fn is_same_on_device(&self, other: &Self) -> bool {
        let run = |buffer: &Self| buffer.on_device()?.run();
        run(self).is_some() && run(self) == run(other)
    }

    #[inline(never)]
    pub(super) fn copy_with_device(&self, source: &Self) {
        let target = self.slice(0, source.len);
        if let (Some(to), Some(from)) = (target.on_device(), source.on_device())
            // SAFETY: both are lent, and equally long.
            && (target.is_same(source) || expect(self.location(), unsafe { to.copy_on_device(from) }))
        {
            return;
        }
        for offset in (0..source.len).step_by(DETOUR) {
            let len = DETOUR.min(source.len - offset);
            self.slice(offset, len).fill_from(&source.slice(offset, len).to_vec());
        }
    }

    #[inline(always)]
    fn location(&self) -> Location {
        self.layout.as_ref().map_or(Location::HOST, Layout::location)
    }

    fn on_device(&self) -> Option<Items<'_>> {
        let datatype = self.layout.as_ref().filter(|_| self.is_on_device())?.datatype();
        Some(Items { base: self.base as usize, datatype, start: self.start, len: self.len })
    }
}

/// # Safety
/// As for [`Datatype::pack`].
#[inline(never)]
pub(super) unsafe fn pack(
    datatype: &Datatype,
    location: Location,
    base: *mut u8,
    start: usize,
    to: *mut u8,
    len: usize,
) {
    let items = Items { base: base as usize, datatype, start, len };
    // SAFETY: the caller's promise.
    unsafe {
        match location {
            Location::HOST => datatype.pack(base, start, to, len),
            _ => expect(location, items.read(to)),
        }
    }
}

/// # Safety
/// As for [`Datatype::unpack`].
#[inline(never)]
pub(super) unsafe fn unpack(
    datatype: &Datatype,
    location: Location,
    base: *mut u8,
    start: usize,
    from: *const u8,
    len: usize,
) {
    let items = Items { base: base as usize, datatype, start, len };
    // SAFETY: the caller's promise.
    unsafe {
        match location {
            Location::HOST => datatype.unpack(base, start, from, len),
            _ => expect(location, items.write(from)),
        }
    }
}

#[inline(always)]
fn expect<T>(location: Location, outcome: ferry_device::Result<T>) -> T {
    #[cold]
    #[inline(never)]
    fn fail(Location(number): Location, cause: ferry_device::Error) -> ! {
        let call = CALLS.lock().unwrap_or_else(PoisonError::into_inner)[usize::from(number) - 1];
        let callers = stack::callers();
        let is_in_call =
            std::thread::current().name().is_none_or(|name| !name.starts_with("ferry-"));
        let place =
            if is_in_call { format!(", at {}", stack::mark(&callers)) } else { String::new() };
        let reason =
            format!("{call}: cannot move the data of a buffer in GPU memory{place}: {cause}");
        ferry_bootstrap::abort(1, &reason)
    }
    outcome.unwrap_or_else(|cause| fail(location, cause))
}
