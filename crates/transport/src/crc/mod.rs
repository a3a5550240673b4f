//! The checksum of frames and messages.

#[cfg(target_arch = "x86_64")]
mod avx2;

/// The CRC-32C of `bytes`.
#[inline(always)]
pub fn crc32c(bytes: &[u8]) -> u32 {
    // The library takes longer to choose its kernel than a frame's head takes to check.
    #[cfg(target_arch = "x86_64")]
    if bytes.len() <= 64 && is_x86_feature_detected!("sse4.2") {
        // SAFETY: the processor has the instruction.
        return unsafe { !avx2::word_by_word(!0, bytes) };
    }
    of_many(bytes)
}

#[inline(never)]
fn of_many(bytes: &[u8]) -> u32 {
    // Unoptimised, our own kernel is far slower than the library's.
    #[cfg(target_arch = "x86_64")]
    if !cfg!(debug_assertions) && avx2::is_best() {
        // SAFETY: the processor has the instructions.
        return unsafe { avx2::crc32c(bytes) };
    }
    crc_fast::crc32_iscsi(bytes)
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
