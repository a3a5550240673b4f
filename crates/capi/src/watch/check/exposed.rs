//! The program's own memory in windows: regions that overlap, and those that are freed too early.

use std::ops::Range;

use ferry_bootstrap::finding::Finding;
use ferry_engine::Engine;
use rustix::io::Errno;
use rustix::mm::{MsyncFlags, msync};

use super::Caller;
use crate::prelude::*;

/// How many blocks the allocator is asked for, to see whether it offers a window's memory.
const PROBES: usize = 4;

#[derive(Default)]
pub(super) struct Exposed(Vec<Region>);

struct Region {
    window: WinId,
    bytes: Range<usize>,
    caller: Caller,
}

impl Exposed {
    /// The standard allows windows to overlap, but not to be accessed there at the same time.
    pub fn add(&mut self, engine: &mut Engine, window: WinId, bytes: Range<usize>, caller: Caller) {
        if bytes.is_empty() || is_unmapped(&bytes) {
            return;
        }
        if let Some(other) =
            self.0.iter().find(|it| it.window != window && overlap(&it.bytes, &bytes))
        {
            let shared = bytes.end.min(other.bytes.end) - bytes.start.max(other.bytes.start);
            engine.endpoint.job_mut().report(Finding {
                title: format!("windows overlap in {caller}"),
                detail: format!("{shared} bytes are also in the window from {}", other.caller),
                is_error: false,
            });
        }
        self.0.push(Region { window, bytes, caller });
    }

    /// Forgets the region that begins at `base`, or all of the window's.
    pub fn remove(&mut self, window: WinId, base: Option<usize>) {
        self.0.retain(|it| it.window != window || base.is_some_and(|base| base != it.bytes.start));
    }

    pub fn freeing(&mut self, engine: &mut Engine, address: usize, caller: Caller) {
        self.report_freed(engine, caller, |region| region.bytes.contains(&address));
    }

    /// Reports the region that begins at `base`, or any of the window's, if the program has given it back to the
    /// system or to `malloc`.
    pub fn check(
        &mut self,
        engine: &mut Engine,
        window: WinId,
        base: Option<usize>,
        caller: Caller,
    ) {
        let is_freed = |it: &Region| {
            it.window == window
                && base.is_none_or(|base| base == it.bytes.start)
                && (is_unmapped(&it.bytes) || is_offered(&it.bytes))
        };
        self.report_freed(engine, caller, is_freed);
    }

    fn report_freed(
        &mut self,
        engine: &mut Engine,
        caller: Caller,
        is_freed: impl Fn(&Region) -> bool,
    ) {
        for Region { bytes, caller: maker, .. } in self.0.extract_if(.., |region| is_freed(region))
        {
            let detail = format!(
                "the {} bytes that were given to {maker} are freed before their window",
                bytes.len()
            );
            caller.report(&mut engine.endpoint, "memory freed under a window", detail);
        }
    }
}

fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

fn is_unmapped(bytes: &Range<usize>) -> bool {
    let start = bytes.start - bytes.start % rustix::param::page_size();
    // SAFETY: with this flag Linux only checks the range.
    unsafe {
        msync(start as *mut c_void, bytes.end - start, MsyncFlags::ASYNC) == Err(Errno::NOMEM)
    }
}

/// Allocators hand out first what was freed last. One that offers this memory surely has it back.
fn is_offered(bytes: &Range<usize>) -> bool {
    // SAFETY: the blocks are freed untouched.
    unsafe {
        let blocks = [(); PROBES].map(|()| std::hint::black_box(libc::malloc(bytes.len())));
        blocks.iter().rev().for_each(|&block| libc::free(block));
        let span = |block: *mut c_void| block as usize..block as usize + bytes.len();
        blocks.into_iter().any(|block| !block.is_null() && overlap(&span(block), bytes))
    }
}
