//! Registering the program's buffers, and keeping a registration for as long as its pages stay.
//!
//! Only memory that the kernel [reports on](super::unmappings) is kept. Anything else is registered
//! for one transfer.

use std::ffi::c_int;
use std::ops::Range;
use std::rc::Rc;

use super::objects::Owned;
use super::port::Port;
use super::sys::{IBV_ACCESS_LOCAL_WRITE, IBV_ACCESS_REMOTE_READ, Region};
use super::unmappings::Watch;

const MAX_KEPT: usize = 256;

/// A registration, which lasts until both the registry and the transfers have let go of it.
pub type Lease = Rc<Owned<Region>>;

pub struct Registry {
    /// The least recently used first.
    kept: Vec<Kept>,
    /// The most bytes to keep.
    limit: usize,
    /// How much of the watch's log has been acted on.
    seen: usize,
    /// How many registrations have been made.
    pub made: u64,
}

struct Kept {
    port: usize,
    pages: Range<usize>,
    lease: Lease,
}

impl Registry {
    pub fn new(limit: usize) -> Self {
        Self { kept: Vec::new(), limit, seen: 0, made: 0 }
    }

    /// A registration with `port` that allows at least `access`: local writes or remote reads.
    ///
    /// # Safety
    /// The bytes stay mapped while the lease is used, and the port open while it lives.
    pub unsafe fn lease(
        &mut self,
        port: &Port,
        start: *mut u8,
        len: usize,
        access: c_int,
    ) -> Option<Lease> {
        let (page, address) = (rustix::param::page_size(), start as usize);
        let pages = address / page * page..(address + len).next_multiple_of(page);
        // SAFETY: the caller's promise.
        unsafe {
            let kept = if pages.len() <= self.limit { self.keep(port, pages) } else { None };
            kept.or_else(|| self.register(port, start, len, access))
        }
    }

    /// Lets go of the pages that the program has given back.
    pub fn purge(&mut self) {
        if !self.kept.is_empty() {
            Watch::get().into_iter().for_each(|watch| self.catch_up(watch));
        }
    }

    /// # Safety
    /// As for [`Self::lease`].
    unsafe fn keep(&mut self, port: &Port, pages: Range<usize>) -> Option<Lease> {
        let watch = Watch::get().filter(|watch| watch.is_settled())?;
        self.catch_up(watch);
        let index = port.card.index.into();
        let covers = |kept: &Kept| {
            kept.port == index && kept.pages.start <= pages.start && pages.end <= kept.pages.end
        };
        let found = self.kept.iter().rposition(covers).filter(|_| watch.holds(&pages));
        let kept = match found {
            Some(at) => self.kept.remove(at),
            None => {
                // Once a mapping is watched, nothing shows that it took the place of another.
                self.kept.retain(|kept| watch.holds(&kept.pages));
                watch.add(&pages).then_some(())?;
                self.make_room(pages.len());
                // A page registered only for reading may be a shared one, which a store replaces.
                let access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ;
                // SAFETY: the caller's promise, and it is not used again once its pages have gone.
                let lease = unsafe { self.register(port, pages.start as _, pages.len(), access) }?;
                Kept { port: index, pages, lease }
            }
        };
        Some(Rc::clone(&self.kept.push_mut(kept).lease))
    }

    fn catch_up(&mut self, watch: &Watch) {
        let log = watch.log();
        let seen = std::mem::replace(&mut self.seen, log.count);
        self.kept.retain(|kept| !log.has_touched(&kept.pages, seen));
    }

    fn make_room(&mut self, len: usize) {
        let mut total = len + self.kept.iter().map(|kept| kept.pages.len()).sum::<usize>();
        while total > self.limit || self.kept.len() >= MAX_KEPT {
            total -= self.kept.remove(0).pages.len();
        }
    }

    /// If the adapter or `ulimit -l` refuses, what is kept makes way.
    ///
    /// # Safety
    /// As for [`Port::register`].
    unsafe fn register(
        &mut self,
        port: &Port,
        start: *mut u8,
        len: usize,
        access: c_int,
    ) -> Option<Lease> {
        // SAFETY: the caller's promise.
        let attempt = || unsafe { port.register(start, len, access) }.ok();
        let region = attempt().or_else(|| {
            let had_any = !std::mem::take(&mut self.kept).is_empty();
            had_any.then(attempt)?
        })?;
        self.made += 1;
        Some(Rc::new(region))
    }
}
