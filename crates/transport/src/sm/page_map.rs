//! Whether memory of this process is private and belongs to no file, so that no other process can take it away.

use crate::mappings::anonymous_mappings;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

const PATH: &str = "/proc/self/pagemap";
const PRESENT: u64 = 1 << 63;
const OF_A_FILE: u64 = 1 << 61;
const PAGES_AT_ONCE: usize = 512;

pub(super) struct PageMap(File);

impl PageMap {
    pub(super) fn open() -> Result<Self, String> {
        File::open(PATH).map(Self).map_err(|why| format!("cannot read {PATH}: {why}"))
    }

    pub(super) fn is_anonymous(&self, range: Range<usize>) -> bool {
        let page = rustix::param::page_size();
        let (mut room, end) = ([[0; 8]; PAGES_AT_ONCE], range.end.div_ceil(page));
        for first in (range.start / page..end).step_by(PAGES_AT_ONCE) {
            let entries = &mut room[..PAGES_AT_ONCE.min(end - first)];
            if self.0.read_exact_at(entries.as_flattened_mut(), 8 * first as u64).is_err() {
                return false;
            }
            let flags = entries.iter().map(|it| u64::from_ne_bytes(*it) & (PRESENT | OF_A_FILE));
            match flags.enumerate().find(|&(_, flags)| flags != PRESENT) {
                None => {}
                // Of a page that was never touched, only the slower list of mappings tells.
                Some((index, 0)) => {
                    return anonymous_mappings(&((first + index) * page..range.end), "r").is_some();
                }
                Some(_) => return false,
            }
        }
        true
    }
}

#[test]
fn one_page_that_others_can_take_away_is_found_wherever_it_lies() {
    use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous};
    const PAGES: usize = 2 * PAGES_AT_ONCE + 3;
    let (map, page) = (PageMap::open().unwrap(), rustix::param::page_size());
    let (file, writable) = (tempfile::tempfile().unwrap(), ProtFlags::READ | ProtFlags::WRITE);
    file.set_len(page as u64).unwrap();
    for (odd, is_touched) in
        [0, 7, PAGES_AT_ONCE, PAGES - 1].into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        // SAFETY: a new mapping at an address of the kernel's choice, and then a page of it.
        let start = unsafe {
            let start =
                mmap_anonymous(std::ptr::null_mut(), PAGES * page, writable, MapFlags::PRIVATE)
                    .unwrap();
            let fixed = MapFlags::SHARED | MapFlags::FIXED;
            mmap(start.add(odd * page), page, writable, fixed, &file, 0).unwrap();
            start.write_bytes(1, if is_touched { PAGES * page } else { 0 });
            start as usize
        };
        let is_anonymous = |pages: Range<usize>| {
            map.is_anonymous(start + pages.start * page..start + pages.end * page)
        };
        assert!(!is_anonymous(0..PAGES), "page {odd}, touched: {is_touched}");
        assert!(is_anonymous(0..odd) && is_anonymous(odd + 1..PAGES));
    }
}

#[test]
fn read_only_memory_is_anonymous_and_shared_or_unreadable_memory_is_not() {
    use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
    let map = PageMap::open().unwrap();
    let is_anonymous = |access, sharing| {
        // SAFETY: a new mapping at an address of the kernel's choice.
        let page = unsafe { mmap_anonymous(std::ptr::null_mut(), 1, access, sharing) };
        let start = page.unwrap() as usize;
        map.is_anonymous(start..start + 1)
    };
    assert!(is_anonymous(ProtFlags::READ, MapFlags::PRIVATE));
    assert!(!is_anonymous(ProtFlags::READ, MapFlags::SHARED));
    assert!(!is_anonymous(ProtFlags::empty(), MapFlags::PRIVATE));
}
