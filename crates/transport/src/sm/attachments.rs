//! Other ranks' private memory, mapped into this process.
//!
//! An attachment stands for a range of its owner's addresses and not for pages: the kernel takes the
//! pages out of it when the owner unmaps, remaps or forks, and the next access finds the new ones. So
//! nothing that its owner [can lend](Mapper::can_lend) goes stale. An access with nothing behind it is a `SIGBUS`, which [`is_readable`] foresees.

use hashbrown::HashMap;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Cached attachments start and end at multiples of this, so that buffers close together share one.
const GRAIN: usize = 2 << 20;
/// A multiple of every page size in use.
const PAGE: usize = 64 << 10;
/// Each attachment is a mapping, of which Linux allows the whole program 65,530.
const MAX_CACHED: usize = 1024;
const MAX_HELD: usize = 8192;

/// What maps one process's memory into another.
pub trait Mapper: Send + Sync {
    /// What others pass to [`Self::permit`]. Never zero.
    fn own_name(&self) -> u64;

    /// Whether attachments would stay right for all of this process's memory in `range`, which is not empty.
    fn can_lend(&self, range: Range<usize>) -> bool;

    /// Leave to attach the memory with this name.
    fn permit(&self, name: u64) -> Option<u64>;

    /// Maps whole pages of the owner's addresses, whether or not it has memory there.
    fn attach(&self, permit: u64, range: Range<usize>) -> Option<*mut u8>;

    /// # Safety
    /// `base` came from [`Self::attach`] for `len` bytes, which are not used again.
    unsafe fn detach(&self, base: *mut u8, len: usize);
}

/// A mapping, which lasts as long as this does.
pub struct Attachment {
    mapper: Arc<dyn Mapper>,
    /// In the owner's addresses.
    range: Range<usize>,
    base: *mut u8,
    /// Shared by those outside the cache, which counts them.
    _held: Option<Arc<()>>,
}

// SAFETY: the mapping belongs to the whole process.
unsafe impl Send for Attachment {}

/// The attachments that messages have needed lately.
pub struct Attachments {
    mapper: Arc<dyn Mapper>,
    permits: HashMap<u64, Option<u64>>,
    /// By permit and start, each with the time of its last use. Those of one owner do not overlap.
    cached: BTreeMap<(u64, usize), (Attachment, u64)>,
    held: Arc<()>,
    bytes: usize,
    bound: usize,
    now: u64,
}

/// The memory of one other rank.
pub struct Owner<'a> {
    all: &'a mut Attachments,
    permit: u64,
}

impl Attachments {
    /// Keeps at most `bound` bytes attached between messages.
    pub(super) fn new(mapper: Arc<dyn Mapper>, bound: usize) -> Self {
        let (permits, cached, held) = Default::default();
        Self { mapper, permits, cached, held, bytes: 0, bound, now: 0 }
    }

    pub(super) fn can_lend(&self, start: *const u8, len: usize) -> bool {
        len > 0 && self.mapper.can_lend(start as usize..start as usize + len)
    }

    pub(super) fn owner(&mut self, name: u64) -> Option<Owner<'_>> {
        let permit = (*self.permits.entry(name).or_insert_with(|| self.mapper.permit(name)))?;
        Some(Owner { all: self, permit })
    }

    fn take(&mut self, key: (u64, usize)) -> Attachment {
        let (attachment, _) = self.cached.remove(&key).expect("the key was just found");
        self.bytes -= attachment.range.len();
        attachment
    }

    fn trim(&mut self) {
        while self.bytes > self.bound || self.cached.len() > MAX_CACHED {
            let oldest = self.cached.iter().min_by_key(|(_, (_, last_use))| *last_use);
            self.take(*oldest.expect("something is cached").0);
        }
    }

    /// Detaches all that overlaps `range`, and widens that to cover it as far as the bound allows.
    fn absorb(&mut self, permit: u64, range: Range<usize>) -> Range<usize> {
        let mut whole = range.clone();
        while let Some((&key, (last, _))) =
            self.cached.range((permit, 0)..(permit, range.end)).next_back()
            && last.range.end > range.start
        {
            let taken = self.take(key);
            whole = whole.start.min(taken.range.start)..whole.end.max(taken.range.end);
        }
        if whole.len() <= self.bound { whole } else { range }
    }
}

impl Owner<'_> {
    /// Calls `work` with the place here of `len` bytes at the owner's `address`, if they can be mapped.
    pub fn with<R>(self, address: u64, len: usize, work: impl FnOnce(*mut u8) -> R) -> Option<R> {
        let wanted = address as usize..address as usize + len;
        self.all.now += 1;
        let now = self.all.now;
        let keys = (self.permit, 0)..=(self.permit, wanted.start);
        let place = match self.all.cached.range_mut(keys).next_back() {
            Some((_, (attachment, last_use))) if wanted.end <= attachment.range.end => {
                *last_use = now;
                attachment.reach(wanted)
            }
            _ => {
                let range = self.all.absorb(self.permit, widened(&wanted, GRAIN));
                let attachment = self.attach(range.clone(), None)?;
                let place = attachment.reach(wanted);
                self.all.bytes += range.len();
                self.all.cached.insert((self.permit, range.start), (attachment, now));
                place
            }
        };
        let result = place.map(work);
        self.all.trim();
        result
    }

    /// An attachment outside the cache, and the place in it of `len` bytes at the owner's `address`.
    pub fn hold(self, address: u64, len: usize) -> Option<(Attachment, *mut u8)> {
        let held = (Arc::strong_count(&self.all.held) <= MAX_HELD).then_some(&self.all.held)?;
        let wanted = address as usize..address as usize + len;
        let attachment = self.attach(widened(&wanted, PAGE), Some(Arc::clone(held)))?;
        attachment.reach(wanted).map(|place| (attachment, place))
    }

    fn attach(&self, range: Range<usize>, _held: Option<Arc<()>>) -> Option<Attachment> {
        let base = self.all.mapper.attach(self.permit, range.clone())?;
        Some(Attachment { mapper: Arc::clone(&self.all.mapper), range, base, _held })
    }
}

impl Attachment {
    /// `None` for memory that the kernel will not lend, such as a device's, and once the owner has died.
    fn reach(&self, wanted: Range<usize>) -> Option<*mut u8> {
        let first = self.base.wrapping_add(wanted.start - self.range.start);
        let last = first.wrapping_add(wanted.len().checked_sub(1)?);
        (is_readable(first) && is_readable(last)).then_some(first)
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        // SAFETY: places in it are given out only for as long as it lives.
        unsafe { self.mapper.detach(self.base, self.range.len()) }
    }
}

fn widened(range: &Range<usize>, grain: usize) -> Range<usize> {
    range.start - range.start % grain..range.end.next_multiple_of(grain)
}

/// The kernel reads a signal mask before it looks at what to do with it, so this call has no effect.
fn is_readable(address: *const u8) -> bool {
    const NO_OPERATION: libc::c_int = -1;
    let word = address as usize & !(size_of::<u64>() - 1);
    // SAFETY: the kernel checks the address, and writes nothing.
    unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, NO_OPERATION, word, 0_usize, size_of::<u64>())
    };
    std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
}

/// For simulated ranks, which share their addresses. It refuses now and then, as a kernel may.
#[derive(Default)]
pub struct SameProcess {
    requests: AtomicUsize,
}

impl Mapper for SameProcess {
    fn own_name(&self) -> u64 {
        1
    }

    fn can_lend(&self, _range: Range<usize>) -> bool {
        true
    }

    fn permit(&self, name: u64) -> Option<u64> {
        Some(name)
    }

    fn attach(&self, _permit: u64, range: Range<usize>) -> Option<*mut u8> {
        (self.requests.fetch_add(1, Ordering::Relaxed) % 5 != 3).then_some(range.start as *mut u8)
    }

    unsafe fn detach(&self, _base: *mut u8, _len: usize) {}
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
    use std::fs::File;
    use std::os::unix::fs::FileExt;

    const SPACE: usize = 64 * GRAIN;

    /// Each owner's addresses are a file, so a wrong or detached place gives wrong bytes or a signal.
    struct Files {
        owners: [File; 3],
        attached: AtomicUsize,
        requests: AtomicUsize,
    }

    impl Mapper for Files {
        fn own_name(&self) -> u64 {
            unreachable!("nobody asks")
        }

        fn can_lend(&self, _range: Range<usize>) -> bool {
            unreachable!("nobody asks")
        }

        fn permit(&self, name: u64) -> Option<u64> {
            (name < self.owners.len() as u64).then_some(name)
        }

        fn attach(&self, permit: u64, range: Range<usize>) -> Option<*mut u8> {
            self.requests.fetch_add(1, Ordering::Relaxed);
            self.attached.fetch_add(range.len(), Ordering::Relaxed);
            let (file, anywhere) = (&self.owners[permit as usize], std::ptr::null_mut());
            let (len, offset) = (range.len(), range.start as u64);
            // SAFETY: a new mapping at an address of the kernel's choice.
            let base =
                unsafe { mmap(anywhere, len, ProtFlags::READ, MapFlags::SHARED, file, offset) };
            Some(base.unwrap().cast())
        }

        unsafe fn detach(&self, base: *mut u8, len: usize) {
            self.attached.fetch_sub(len, Ordering::Relaxed);
            // SAFETY: the caller's promise.
            unsafe { munmap(base.cast(), len).unwrap() };
        }
    }

    fn start(bound: usize) -> (Arc<Files>, Attachments) {
        let owners = [(); 3].map(|()| tempfile::tempfile().unwrap());
        owners.iter().for_each(|file| file.set_len(SPACE as u64).unwrap());
        let files = Arc::new(Files { owners, attached: 0.into(), requests: 0.into() });
        (Arc::clone(&files), Attachments::new(files, bound))
    }

    fn ends(all: &mut Attachments, name: u64, address: usize, len: usize) -> Option<[u8; 2]> {
        // SAFETY: both bytes are within what was asked for.
        all.owner(name)?.with(address as u64, len, |at| unsafe { [*at, *at.add(len - 1)] })
    }

    #[test]
    fn any_range_shows_its_owners_bytes_and_the_bound_holds() {
        for (seed, bound) in (0..).zip([0, GRAIN, 5 * GRAIN, 40 * GRAIN, usize::MAX]) {
            let ((files, mut all), mut random) = (start(bound), fastrand::Rng::with_seed(seed));
            for _ in 0..2000 {
                let (name, len) =
                    (random.u64(..3), 2 + (random.usize(..8 * GRAIN) >> random.u32(..12)));
                let (address, bytes) =
                    (random.usize(..SPACE - len), [random.u8(..), random.u8(..)]);
                let owner = &files.owners[name as usize];
                owner.write_all_at(&bytes[..1], address as u64).unwrap();
                owner.write_all_at(&bytes[1..], (address + len - 1) as u64).unwrap();
                assert_eq!(ends(&mut all, name, address, len), Some(bytes));
                assert!(files.attached.load(Ordering::Relaxed) <= bound.min(3 * SPACE));
            }
            drop(all);
            assert_eq!(files.attached.load(Ordering::Relaxed), 0);
        }
    }

    #[test]
    fn what_was_used_longest_ago_goes_first() {
        let (files, mut all) = start(2 * GRAIN);
        let counts = [0, 4, 0, 8, 0, 4].map(|grain| {
            ends(&mut all, 0, grain * GRAIN, 100).unwrap();
            files.requests.load(Ordering::Relaxed)
        });
        assert_eq!(counts, [1, 2, 2, 3, 3, 4]);
    }

    #[test]
    fn the_memory_of_a_dead_or_unknown_owner_is_refused() {
        let (files, mut all) = start(usize::MAX);
        assert_eq!(ends(&mut all, 1, 0, GRAIN), Some([0, 0]));
        files.owners[1].set_len(PAGE as u64).unwrap();
        assert_eq!([ends(&mut all, 1, 0, GRAIN), ends(&mut all, 3, 0, 8)], [None; 2]);
        assert!(all.owner(1).unwrap().hold(PAGE as u64, 8).is_none());
    }

    #[test]
    fn held_attachments_outlast_the_cache_and_are_limited() {
        let (files, mut all) = start(0);
        files.owners[2].write_all_at(&[7], 99).unwrap();
        let held: Vec<_> = std::iter::from_fn(|| all.owner(2).unwrap().hold(99, 1)).collect();
        assert_eq!((held.len(), ends(&mut all, 2, 99, 2)), (MAX_HELD, Some([7, 0])));
        // SAFETY: each is still attached.
        assert!(held.iter().all(|&(_, place)| unsafe { *place } == 7));
    }
}
