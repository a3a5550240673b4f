//! The checksum of frames and messages.

#[cfg(target_arch = "x86_64")]
mod folding;

/// The CRC-32C of `bytes`.
#[inline(always)]
pub fn crc32c(bytes: &[u8]) -> u32 {
    // The library takes longer to choose its kernel than a frame's head takes to check.
    #[cfg(target_arch = "x86_64")]
    if bytes.len() <= 64 && is_x86_feature_detected!("sse4.2") {
        // SAFETY: the processor has the instruction.
        return unsafe { !word_by_word(!0, bytes) };
    }
    of_many(bytes)
}

#[inline(never)]
fn of_many(bytes: &[u8]) -> u32 {
    // Unoptimised, our own kernel is far slower than the library's.
    #[cfg(target_arch = "x86_64")]
    if !cfg!(debug_assertions) && folding::is_possible() {
        // SAFETY: the processor has the instructions.
        return unsafe { folding::crc32c(bytes) };
    }
    crc_fast::crc32_iscsi(bytes)
}

/// Copies `bytes` and gives the CRC-32C of the copy, in one pass if the processor allows. The original may be
/// part of a window, and change meanwhile.
///
/// # Safety
/// `to` is writable for as many bytes, and does not overlap them.
pub unsafe fn copy_with_crc32c(bytes: &[u8], to: *mut u8) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if !cfg!(debug_assertions) && folding::is_possible() {
        // SAFETY: the caller's promise, and the processor has the instructions.
        return unsafe { folding::copy_with_crc32c(bytes, to) };
    }
    // SAFETY: the caller's promise.
    unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    // SAFETY: the copy has just been written.
    crc32c(unsafe { std::slice::from_raw_parts(to, bytes.len()) })
}

/// The CRC's state after a few more bytes.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "sse4.2")]
#[inline]
fn word_by_word(crc: u32, bytes: &[u8]) -> u32 {
    use std::arch::x86_64::{_mm_crc32_u8, _mm_crc32_u32, _mm_crc32_u64};
    let (words, rest) = bytes.as_chunks::<8>();
    let (halves, rest) = rest.as_chunks::<4>();
    let crc =
        words.iter().fold(crc.into(), |crc, &word| _mm_crc32_u64(crc, u64::from_le_bytes(word)));
    let crc =
        halves.iter().fold(crc as u32, |crc, &half| _mm_crc32_u32(crc, u32::from_le_bytes(half)));
    rest.iter().fold(crc, |crc, &byte| _mm_crc32_u8(crc, byte))
}

#[cfg(test)]
mod tests {
    #[test]
    fn short_inputs_give_what_the_library_gives() {
        let bytes: Vec<u8> = (0..100).map(|at: u8| at.wrapping_mul(37)).collect();
        for len in 0..bytes.len() {
            assert_eq!(super::crc32c(&bytes[..len]), crc_fast::crc32_iscsi(&bytes[..len]));
        }
    }
}
