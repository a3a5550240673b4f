//! Lustre's stripes: choosing those of a new file, and finding those of any.
//!
//! The structures are those of `lustre_user.h`, so no library is needed.

use std::ffi::{CString, OsStr};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::file_system::LUSTRE;

/// `O_LOV_DELAY_CREATE`: the file gets no layout yet.
const WITHOUT_LAYOUT: i32 = libc::O_NOCTTY | libc::O_ASYNC;
/// `LL_IOC_LOV_SETSTRIPE`.
const SET_LAYOUT: libc::Ioctl = libc::_IOW::<libc::c_long>(b'f' as u32, 154);
/// The first word of a plain layout, of one with a pool, and of one in components.
const PLAIN: u32 = 0x0bd1_0bd0;
const POOLED: u32 = 0x0bd3_0bd0;
const COMPOSITE: u32 = 0x0bd6_0bd0;
/// The flag of a component that only stands for the growth of the one before it.
const EXTENSION: u32 = 0x40;
const RAID0: u32 = 1;
/// A stripe's size is a multiple of this.
const GRAIN: u32 = 64 << 10;
const MOST_SERVERS: u16 = 2000;
/// As a count it means all servers, and as the first server any.
const ANY: u16 = u16::MAX;
/// Larger stripes are not held in memory whole.
const LARGEST_BLOCK: usize = 64 << 20;

/// How a file is dealt to servers. Zero leaves a field to the file system.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Striping {
    unit: u32,
    count: u16,
}

/// `lov_user_md_v1`.
#[repr(C)]
struct Layout {
    magic: u32,
    pattern: u32,
    object: [u64; 2],
    unit: u32,
    count: u16,
    first_server: u16,
}

impl Striping {
    /// What the hints `striping_unit` and `striping_factor` ask for, as far as Lustre can do it.
    pub fn wanted(unit: Option<i64>, factor: Option<i64>) -> Self {
        let unit = unit.and_then(|unit| u32::try_from(unit).ok()?.checked_next_multiple_of(GRAIN));
        let count = match factor {
            Some(-1) => ANY,
            factor => factor.unwrap_or(0).clamp(0, MOST_SERVERS.into()) as u16,
        };
        Self { unit: unit.unwrap_or(0), count }
    }

    /// Makes a file with these stripes, if it is to be on Lustre and does not exist, and says whether
    /// it did. Whatever is wrong with the path is reported by the call that then opens it.
    pub fn create(self, name: &Path, permissions: u32) -> bool {
        let Some(path) = path_for_lustre(name) else { return false };
        // Only the call that makes a file can open it for writing against its permissions.
        if self == Self::default() || permissions & libc::S_IWUSR == 0 || !is_on_lustre(path) {
            return false;
        }
        let _streams = ferry_process::ClosedStreams::reserve();
        let mut options = std::fs::File::options();
        options.write(true).create_new(true).mode(permissions).custom_flags(WITHOUT_LAYOUT);
        let Ok(file) = options.open(path) else { return false };
        let Self { unit, count } = self;
        let mut layout =
            Layout { magic: PLAIN, pattern: RAID0, object: [0; 2], unit, count, first_server: ANY };
        // If Lustre refuses, the next open gives the file its folder's layout.
        // SAFETY: the structure that this request takes, and may write its result to.
        unsafe { libc::ioctl(file.as_raw_fd(), SET_LAYOUT, &raw mut layout) };
        true
    }

    /// `None` on any other file system.
    pub fn of(file: BorrowedFd<'_>) -> Option<Self> {
        // SAFETY: the room is as long as is said.
        let read = |room: &mut [u8]| unsafe {
            let name = c"lustre.lov".as_ptr();
            usize::try_from(libc::fgetxattr(
                file.as_raw_fd(),
                name,
                room.as_mut_ptr().cast(),
                room.len(),
            ))
            .ok()
        };
        let mut layout = vec![0; read(&mut [])?];
        read(&mut layout)?;
        Self::parse(&layout)
    }

    /// Of a layout in components it takes the last, which holds most of a large file.
    fn parse(layout: &[u8]) -> Option<Self> {
        let word = |at: usize| Some(u32::from_le_bytes(*layout.get(at..)?.first_chunk()?));
        match word(0)? {
            PLAIN | POOLED => {
                Some(Self { unit: word(24)?, count: word(28)? as u16 }).filter(|it| it.unit > 0)
            }
            COMPOSITE => {
                let mut entries = (0..word(12)? as usize >> 16).map(|index| 32 + 48 * index);
                let last =
                    entries.rfind(|at| word(at + 4).is_some_and(|flags| flags & EXTENSION == 0))?;
                Self::parse(layout.get(word(last + 24)?.max(1) as usize..)?)
            }
            _ => None,
        }
    }

    pub fn unit(self) -> usize {
        self.unit as usize
    }

    /// -1 for all servers.
    pub fn factor(self) -> i16 {
        self.count.cast_signed()
    }

    /// The block size and the number of aggregators near those wanted, with which no two aggregators
    /// want the lock of one stripe, and each keeps to as few servers as it can.
    pub fn align(self, buffer_size: usize, aggregators: usize) -> (usize, usize) {
        let (unit, servers) = (self.unit(), usize::from(self.count));
        if unit > buffer_size.max(LARGEST_BLOCK) {
            let parts = (unit.div_ceil(LARGEST_BLOCK)..).find(|parts| unit.is_multiple_of(*parts));
            return (unit / parts.unwrap_or(1), aggregators);
        }
        let block_size = (buffer_size / unit).max(1) * unit;
        let fits = |count: &usize| count.is_multiple_of(servers) || servers.is_multiple_of(*count);
        let is_known = block_size == unit && self.count != ANY;
        let fitting = (aggregators / 2 + 1..=aggregators).rfind(fits).filter(|_| is_known);
        (block_size, fitting.unwrap_or(aggregators))
    }
}

/// `None` for a name that may begin with another of ROMIO's drivers, which know no stripes.
fn path_for_lustre(name: &Path) -> Option<&Path> {
    let bytes = name.as_os_str().as_bytes();
    let (driver, rest) =
        bytes.split_at(bytes.iter().take_while(|it| it.is_ascii_alphabetic()).count());
    match rest.strip_prefix(b":") {
        Some(path) => {
            driver.eq_ignore_ascii_case(b"lustre").then(|| OsStr::from_bytes(path).as_ref())
        }
        None => Some(name),
    }
}

fn is_on_lustre(new_file: &Path) -> bool {
    let folder = new_file.parent().unwrap_or(new_file).join(".");
    let Ok(folder) = CString::new(folder.as_os_str().as_bytes()) else { return false };
    let mut system = MaybeUninit::uninit();
    // SAFETY: a C string, and a structure that is read only once it is filled.
    unsafe {
        libc::statfs(folder.as_ptr(), system.as_mut_ptr()) == 0
            && system.assume_init().f_type as u32 == LUSTRE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn bytes(words: &[u32]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    #[test]
    fn a_layout_in_components_counts_by_its_last_real_one() {
        let plain = |unit, count| [PLAIN, RAID0, 0, 0, 0, 0, unit, count];
        let entry = |flags, at| [0, flags, 0, 0, 0, 0, at, 32, 0, 0, 0, 0];
        let layout = bytes(
            &[
                &[COMPOSITE, 0, 0, 3 << 16, 0, 0, 0, 0][..],
                &[entry(0x10, 176), entry(0, 208), entry(EXTENSION, 240)].concat(),
                &[plain(1 << 20, 1), plain(4 << 20, 16), plain(64, 0)].concat(),
            ]
            .concat(),
        );
        assert_eq!(Striping::parse(&layout), Some(Striping { unit: 4 << 20, count: 16 }));
        assert_eq!(Striping::parse(&layout[..220]), None);
    }

    #[test]
    fn blocks_are_whole_stripes_and_aggregators_keep_to_their_servers() {
        let align = |unit: usize, count, buffer, most| {
            Striping { unit: unit as u32, count }.align(buffer, most)
        };
        assert_eq!(align(4 * MIB, 8, MIB, 20), (4 * MIB, 16));
        assert_eq!(align(MIB, 12, MIB, 7), (MIB, 6));
        assert_eq!(align(MIB, 13, MIB, 7), (MIB, 7));
        assert_eq!(align(3 << 16, 4, MIB, 7), (15 << 16, 7));
        assert_eq!(align(160 * MIB, 4, MIB, 7), (40 * MIB, 7));
    }

    #[test]
    fn hints_are_brought_within_what_lustre_takes() {
        let wanted = Striping::wanted;
        assert_eq!(wanted(Some(100_000), Some(-1)), Striping { unit: 128 << 10, count: ANY });
        assert_eq!(wanted(Some(-5), Some(-5)), Striping::default());
        assert_eq!(wanted(Some(1 << 40), Some(1 << 40)), Striping { unit: 0, count: MOST_SERVERS });
    }
}
