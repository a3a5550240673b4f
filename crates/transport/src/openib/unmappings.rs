//! Hearing from the kernel when memory loses its pages, however the program brings that about.
//!
//! A `userfaultfd` reports `munmap`, `mremap`, `brk`, `madvise` and a fixed `mmap`, and holds the
//! caller until a thread of ours has read the report. No page is ever protected, so none faults.
//! It does not report `shmat`, but the mapping which that makes [is not watched](Watch::holds).

use std::ffi::c_void;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::{Barrier, LazyLock, Mutex, MutexGuard, PoisonError};

use rustix::event::{PollFd, PollFlags, poll};

use self::sys::*;
use super::objects::Pages;

/// A reader that is further behind than this takes everything to have changed.
const REMEMBERED: usize = 64;

/// The process's one watch. It is never closed, since an unread report would hold up the program.
pub struct Watch {
    reports: OwnedFd,
    /// A watched page to ask questions about.
    probe: Range<usize>,
    log: Mutex<Log>,
}

/// The ranges that last lost their pages.
#[derive(Clone, Copy)]
pub struct Log {
    pub count: usize,
    ranges: [(usize, usize); REMEMBERED],
}

impl Watch {
    /// `None` if the kernel or a container does not allow it.
    pub fn get() -> Option<&'static Self> {
        static WATCH: LazyLock<Option<&'static Watch>> = LazyLock::new(Watch::start);
        *WATCH
    }

    /// Watches `range`, unless it is anything but private, anonymous and writable: files and shared
    /// memory can lose their pages unreported.
    pub fn add(&self, range: &Range<usize>) -> bool {
        // Watching part of a mapping would split it, and then `mremap` would refuse it.
        crate::mappings::anonymous_mappings(range, "rw-").is_some_and(|all| self.register(&all))
    }

    /// Whether `pages`, which were present, still lie in watched mappings.
    pub fn holds(&self, pages: &Range<usize>) -> bool {
        // The kernel looks at the mapping, and then refuses to fill the first page. Any request that
        // it carried out would take time for each page, and might let a store replace it.
        let mut request = Filling { range: span(pages), ..Filling::default() };
        let page = rustix::param::page_size();
        self.control(UFFDIO_ZEROPAGE, &mut request);
        match -request.zeropage as i32 {
            libc::EEXIST => true,
            // It also says this of a range that spans two mappings.
            libc::ENOENT if pages.len() > page => {
                let middle = pages.start + pages.len() / page / 2 * page;
                self.holds(&(pages.start..middle)) && self.holds(&(middle..pages.end))
            }
            _ => false,
        }
    }

    /// Whether the [log](Self::log) will have all that has happened. Another thread may have unmapped
    /// memory, and its address be in use again, before the report is read.
    pub fn is_settled(&self) -> bool {
        self.control(UFFDIO_WRITEPROTECT, &mut Protection { range: span(&self.probe), mode: 0 })
    }

    /// A copy, since freeing memory with the lock held could wait for our own thread.
    pub fn log(&self) -> Log {
        *self.lock()
    }

    fn start() -> Option<&'static Self> {
        let _streams = ferry_process::ClosedStreams::reserve();
        // The last flag also rules out kernels before 5.11, whose `fork` can move registered pages.
        let flags = libc::O_CLOEXEC | libc::O_NONBLOCK | UFFD_USER_MODE_ONLY;
        // SAFETY: makes a descriptor, which is then ours.
        let reports = unsafe {
            let fd = libc::syscall(libc::SYS_userfaultfd, flags);
            (fd >= 0).then(|| OwnedFd::from_raw_fd(fd as i32))?
        };
        let page = std::mem::ManuallyDrop::new(Pages::new(rustix::param::page_size()).ok()?);
        let probe = page.start as usize..page.start as usize + page.len;
        let log = Mutex::new(Log { count: 0, ranges: [(0, 0); REMEMBERED] });
        let watch = Self { reports, probe, log };
        let features =
            UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP;
        let is_usable = watch
            .control(UFFDIO_API, &mut Handshake { api: UFFD_API, features, ioctls: 0 })
            && watch.register(&watch.probe)
            && watch.is_settled();
        let watch: &'static Self = Box::leak(Box::new(is_usable.then_some(watch)?));
        static RUNNING: Barrier = Barrier::new(2);
        let serve = || {
            RUNNING.wait();
            watch.read_reports()
        };
        ferry_process::spawn_thread("ferry-unmapping", serve).ok()?;
        RUNNING.wait();
        Some(watch)
    }

    /// Never allocates, since the thread that waits for it may be inside the allocator.
    fn read_reports(&self) -> ! {
        loop {
            _ = poll(&mut [PollFd::new(&self.reports, PollFlags::IN)], None);
            // Reading lets the program go on, so it must not get at the log before the entry does.
            let (mut log, mut report) = (self.lock(), [0; size_of::<Report>()]);
            while rustix::io::read(&self.reports, &mut report).is_ok() {
                // SAFETY: any bytes are a report.
                let Report { event, start, end_or_target, moved, .. } =
                    unsafe { report.as_ptr().cast::<Report>().read_unaligned() };
                if event == UFFD_EVENT_REMAP {
                    log.note(start, start + moved);
                    log.note(end_or_target, end_or_target + moved);
                } else {
                    log.note(start, end_or_target);
                }
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn register(&self, range: &Range<usize>) -> bool {
        let mode = UFFDIO_REGISTER_MODE_WP;
        self.control(UFFDIO_REGISTER, &mut Registration { range: span(range), mode, ioctls: 0 })
    }

    fn control<T>(&self, request: u32, argument: &mut T) -> bool {
        let argument: *mut c_void = std::ptr::from_mut(argument).cast();
        // SAFETY: each request is given its own structure, and none changes what memory holds.
        unsafe { libc::ioctl(self.reports.as_raw_fd(), request as _, argument) == 0 }
    }
}

impl Log {
    fn note(&mut self, start: u64, end: u64) {
        self.ranges[self.count % REMEMBERED] = (start as usize, end as usize);
        self.count += 1;
    }

    /// Whether any of `range` may have lost its pages since the count was `seen`.
    pub fn has_touched(&self, range: &Range<usize>, seen: usize) -> bool {
        let mut recent = (seen..self.count).map(|at| self.ranges[at % REMEMBERED]);
        self.count - seen > REMEMBERED
            || recent.any(|(start, end)| start < range.end && range.start < end)
    }
}

fn span(range: &Range<usize>) -> Span {
    Span { start: range.start as u64, len: range.len() as u64 }
}

mod sys {
    use std::ffi::c_int;

    ferry_foreign_layouts::declarations! {
        headers ["sys/ioctl.h", "linux/userfaultfd.h"];
        constants {
            UFFD_USER_MODE_ONLY: c_int = 1;
            UFFD_API: u64 = 0xaa;
            UFFD_FEATURE_EVENT_REMAP: u64 = 1 << 2;
            UFFD_FEATURE_EVENT_REMOVE: u64 = 1 << 3;
            UFFD_FEATURE_EVENT_UNMAP: u64 = 1 << 6;
            UFFD_EVENT_REMAP: u8 = 0x14;
            UFFDIO_REGISTER_MODE_WP: u64 = 1 << 1;
            UFFDIO_API: u32 = 0xc018_aa3f;
            UFFDIO_REGISTER: u32 = 0xc020_aa00;
            UFFDIO_ZEROPAGE: u32 = 0xc020_aa04;
            UFFDIO_WRITEPROTECT: u32 = 0xc018_aa06;
        }
        whole {
            Span = "struct uffdio_range" {
                start | len: u64,
            }
            Handshake = "struct uffdio_api" {
                api | features | ioctls: u64,
            }
            Registration = "struct uffdio_register" {
                range: Span,
                mode | ioctls: u64,
            }
            Filling = "struct uffdio_zeropage" {
                range: Span,
                mode: u64,
                zeropage: i64,
            }
            Protection = "struct uffdio_writeprotect" {
                range: Span,
                mode: u64,
            }
            Report = "struct uffd_msg" {
                event | reserved1: u8,
                reserved2: u16,
                reserved3: u32,
                start("arg.remove.start", "arg.remap.from"): u64,
                end_or_target("arg.remove.end", "arg.remap.to"): u64,
                moved("arg.remap.len"): u64,
            }
        }
        prefixes {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_that_falls_behind_trusts_nothing() {
        let log = Log { count: REMEMBERED + 1, ranges: [(10, 20); REMEMBERED] };
        assert!(log.has_touched(&(19..30), 1) && !log.has_touched(&(20..30), 1));
        assert!(log.has_touched(&(20..30), 0) && !log.has_touched(&(10..20), log.count));
    }
}
