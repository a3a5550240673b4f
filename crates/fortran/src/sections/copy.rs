//! A contiguous copy of a section, kept in step with it.

use super::layout::Layout;
use crate::arguments::Ref;
use crate::{Word, c};

pub struct PackedCopy {
    layout: Layout,
    /// Aligned for any element.
    packed: Vec<u128>,
    /// For an operation that writes, the copy as it was at the start. The program and its other requests may use the
    /// parts of the section that the operation does not cover, so only what it changed may be stored.
    original: Option<Vec<u128>>,
}

impl PackedCopy {
    pub fn new(layout: Layout, is_written: bool) -> Self {
        let packed = vec![0; layout.size().div_ceil(size_of::<u128>())];
        let original = is_written.then(Vec::new);
        let mut copy = Self { layout, packed, original };
        copy.load();
        copy
    }

    pub fn address(&mut self) -> Word {
        self.packed.as_mut_ptr() as Word
    }

    fn load(&mut self) {
        let (mut packed, run) = (self.packed.as_mut_ptr().cast::<u8>(), self.layout.run);
        // SAFETY: the program lends the section, and the copy has room for all its runs.
        self.layout.for_each_run(|section| unsafe {
            move_run(section, packed, run);
            packed = packed.add(run);
        });
        if let Some(original) = &mut self.original {
            original.clone_from(&self.packed);
        }
    }

    /// Gives the section what C has written.
    pub fn store(&mut self) {
        if self.layout.holds_numbers { self.store_in::<4>() } else { self.store_in::<1>() }
    }

    /// Stores pieces of `N` bytes, which must divide a run.
    fn store_in<const N: usize>(&mut self) {
        let Some(original) = &self.original else { return };
        let [mut new, mut old] = [&self.packed, original].map(|it| it.as_ptr().cast::<[u8; N]>());
        let pieces = self.layout.run / N;
        // SAFETY: as in `load`, and the original is as long as the copy.
        self.layout.for_each_run(|section| unsafe {
            for at in 0..pieces {
                store_changes(*old.add(at), *new.add(at), section.cast::<[u8; N]>().add(at));
            }
            (new, old) = (new.add(pieces), old.add(pieces));
        });
    }
}

/// Stores the bytes in which `new` differs from `old`; all at once, unless somebody has changed the others.
///
/// # Safety
/// `target` may be read and written.
#[inline(always)]
unsafe fn store_changes<const N: usize>(old: [u8; N], new: [u8; N], target: *mut [u8; N]) {
    if new == old {
        return;
    }
    // SAFETY: the caller's promise.
    unsafe {
        if *target == old {
            *target = new;
        } else {
            (0..N).filter(|&at| new[at] != old[at]).for_each(|at| (*target)[at] = new[at]);
        }
    }
}

/// Most runs are one number, which is not worth a call of `memcpy`.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
#[inline(always)]
unsafe fn move_run(from: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: each arm moves `bytes`.
    unsafe {
        match bytes {
            4 => to.copy_from_nonoverlapping(from, 4),
            8 => to.copy_from_nonoverlapping(from, 8),
            _ => to.copy_from_nonoverlapping(from, bytes),
        }
    }
}

/// `ferry_capi::fortran::Observer`
#[repr(C)]
pub struct Observer {
    copies: Word,
    /// For when the request starts again, completes, and is gone.
    functions: [*const (); 3],
}

type Copies = Vec<PackedCopy>;

/// Replaces `request` by one that also keeps `copies` in step, and frees them in the end.
pub fn follow(request: Ref, copies: Copies) {
    extern "C" fn restarting(copies: &mut Copies) {
        copies.iter_mut().for_each(PackedCopy::load);
    }
    extern "C" fn completed(copies: &mut Copies) {
        copies.iter_mut().for_each(PackedCopy::store);
    }
    extern "C" fn released(_: Box<Copies>) {}

    let functions = [restarting as *const (), completed as *const (), released as *const ()];
    let observer = Observer { copies: Box::into_raw(Box::new(copies)) as Word, functions };
    // SAFETY: the functions take this state, which lives until the last of them.
    request.set(0, unsafe { c::ferry_mpi_fortran_observe(request.get(0), observer) });
}
