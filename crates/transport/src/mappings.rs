//! The kernel's list of this process's mappings.

use std::ops::Range;

/// The whole mappings that `range` lies in, if all are private and anonymous, and have an access
/// that begins with `access`, such as `r` or `rw-`.
pub(crate) fn anonymous_mappings(range: &Range<usize>, access: &str) -> Option<Range<usize>> {
    let list = std::fs::read("/proc/self/maps").ok()?;
    find_in(&String::from_utf8_lossy(&list), range, access)
}

fn find_in(list: &str, range: &Range<usize>, wanted: &str) -> Option<Range<usize>> {
    let mut found: Option<Range<usize>> = None;
    for line in list.lines() {
        let mut fields = line.split_ascii_whitespace();
        let (start, end) = fields.next()?.split_once('-')?;
        let [start, end] = [start, end].map(|text| usize::from_str_radix(text, 16).ok());
        let (start, end) = (start?, end?);
        if end <= range.start {
            continue;
        }
        let (access, inode) = (fields.next()?, fields.nth(2)?);
        let so_far = found.get_or_insert(start..start);
        let is_fit = access.starts_with(wanted) && access.ends_with('p') && inode == "0";
        (is_fit && so_far.end == start).then_some(())?;
        so_far.end = end;
        if end >= range.end {
            return found.filter(|found| found.start <= range.start);
        }
    }
    None
}

#[test]
fn only_private_anonymous_memory_is_found_and_then_whole() {
    let list = "1000-3000 rw-p 00000000 00:00 0   [heap]\n\
                3000-6000 rw-p 00000000 00:00 0   [heap]\n\
                7000-8000 rw-p 00000000 00:00 0\n\
                8000-9000 rw-s 00000000 00:01 17  /memfd:heap (deleted)\n\
                9000-a000 rw-p 00002000 08:01 99  /usr/bin/program\n\
                a000-b000 r--p 00000000 00:00 0\n";
    assert_eq!(find_in(list, &(0x2000..0x4000), "rw-"), Some(0x1000..0x6000));
    assert_eq!(find_in(list, &(0x7000..0x8000), "rw-"), Some(0x7000..0x8000));
    for (start, end) in [(5, 8), (6, 8), (7, 9), (9, 10), (10, 11), (11, 12)] {
        assert_eq!(find_in(list, &(start << 12..end << 12), "rw-"), None);
    }
    assert_eq!(find_in(list, &(0xa000..0xa001), "r"), Some(0xa000..0xb000));
}
