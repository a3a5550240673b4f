//! Copies tuned for memory that another core reads.

use std::ptr::copy_nonoverlapping;
use std::sync::atomic::{AtomicBool, Ordering};

/// Fragments up to this size are [timed](super::pace) apart from larger ones.
pub(super) const SMALL_FRAGMENT: usize = 8 << 10;

static USES_STRINGS: AtomicBool = AtomicBool::new(false);

/// Says whether this process makes its copies of more than [`SMALL_FRAGMENT`] with string moves.
pub(super) fn use_strings(are_used: bool) {
    USES_STRINGS.store(are_used, Ordering::Relaxed);
}

/// Like `memcpy`, with no call for the sizes that fit a slot.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`], except that with `len` zero the pointers may be null.
#[inline(always)]
pub unsafe fn copy_bytes(from: *const u8, to: *mut u8, len: usize) {
    /// Covers `N` to `2 * N` bytes with two moves that may overlap.
    #[inline(always)]
    unsafe fn both_ends<const N: usize>(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: `len >= N`, so both moves are inside the caller's ranges.
        unsafe {
            copy_nonoverlapping(from, to, N);
            copy_nonoverlapping(from.add(len - N), to.add(len - N), N);
        }
    }
    // SAFETY: each arm touches exactly `len` bytes.
    unsafe {
        match len {
            8..=16 => both_ends::<8>(from, to, len),
            33.. => copy_long(from, to, len),
            17.. => both_ends::<16>(from, to, len),
            4.. => both_ends::<4>(from, to, len),
            2.. => both_ends::<2>(from, to, len),
            1 => *to = *from,
            0 => {}
        }
    }
}

/// The C library tunes `memcpy` for one core's own memory. Between cores, the `rep movsb` that it
/// chooses for middling sizes can be several times slower than vector moves, so it is used only once it has
/// timed well. Vector moves in turn keep up only if the lines that they store to are asked for in advance.
#[inline(never)]
unsafe fn copy_long(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if !(2 << 10..=1 << 20).contains(&len) {
            copy_nonoverlapping(from, to, len)
        } else if len > SMALL_FRAGMENT && USES_STRINGS.load(Ordering::Relaxed) {
            copy_as(Kind::String, from, to, len)
        } else {
            copy_as(Kind::Plain, from, to, len)
        }
    }
}

/// Asks for ownership of a cache line ahead of a store to it.
#[inline(always)]
pub(crate) fn prefetch_for_write(_line: *const u8) {
    // SAFETY: a hint, which cannot fault.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
    }
}

/// Asks for a cache line ahead of a load from it.
#[inline(always)]
pub(super) fn prefetch(_line: *const u8) {
    // SAFETY: a hint, which cannot fault.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetcht0 [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
    }
}

/// The stores that a copy is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Plain,
    /// They bypass the cache.
    Streaming,
    /// `rep movsb`, which need not fetch a line that it overwrites.
    String,
}

/// Whether the kinds differ on this architecture.
pub(super) const HAS_KINDS: bool = cfg!(target_arch = "x86_64");

/// Copies with stores of one kind, and orders them before later stores.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`]. To stream, `to` must start a cache line.
#[inline]
pub(super) unsafe fn copy_as(kind: Kind, from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise, and the processor has what is used.
    unsafe {
        match kind {
            #[cfg(target_arch = "x86_64")]
            Kind::Plain if is_x86_feature_detected!("avx") => copy_with_avx::<false>(from, to, len),
            #[cfg(target_arch = "x86_64")]
            Kind::Streaming if is_x86_feature_detected!("avx") => {
                copy_with_avx::<true>(from, to, len)
            }
            #[cfg(target_arch = "x86_64")]
            Kind::String => std::arch::asm!(
                "rep movsb",
                inout("rsi") from => _,
                inout("rdi") to => _,
                inout("rcx") len => _,
                options(nostack, preserves_flags),
            ),
            _ => copy_nonoverlapping(from, to, len),
        }
    }
}

/// To stream, `to` must start a cache line.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
unsafe fn copy_with_avx<const STREAM: bool>(from: *const u8, to: *mut u8, len: usize) {
    // In assembly, because the compiler turns such a loop back into `memcpy`.
    macro_rules! copy_lines {
        ($ask:literal, $store:literal, $fence:literal, $range:expr) => {
            std::arch::asm!(
                "2:",
                $ask,
                "vmovdqu ymm0, [rsi + rax]",
                "vmovdqu ymm1, [rsi + rax + 32]",
                concat!($store, " [rdi + rax], ymm0"),
                concat!($store, " [rdi + rax + 32], ymm1"),
                "add rax, 64",
                "cmp rax, rdx",
                "jb 2b",
                "vzeroupper",
                $fence,
                in("rsi") from,
                in("rdi") to,
                in("rdx") $range.end,
                in("rcx") to.wrapping_add(STORES_AHEAD),
                inout("rax") $range.start => _,
                clobber_abi("C"),
                options(nostack),
            )
        };
    }
    const STORES_AHEAD: usize = 1 << 10;
    let whole = len - len % 64;
    // SAFETY: all inside the caller's ranges, and streaming stores are aligned as `to` is.
    unsafe {
        copy_nonoverlapping(from.add(whole), to.add(whole), len - whole);
        match whole {
            0 => {}
            _ if STREAM => copy_lines!("", "vmovntdq", "sfence", (0..whole)),
            _ if whole <= STORES_AHEAD => copy_lines!("", "vmovdqu", "", (0..whole)),
            _ => {
                // The lines past the end may be another thread's.
                copy_lines!("prefetchw [rcx + rax]", "vmovdqu", "", (0..whole - STORES_AHEAD));
                copy_lines!("", "vmovdqu", "", (whole - STORES_AHEAD..whole));
            }
        }
    }
}
