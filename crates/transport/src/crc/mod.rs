//! The checksum of frames and messages.

#[cfg(target_arch = "x86_64")]
mod avx2;

/// The CRC-32C of `bytes`.
#[inline]
pub fn crc32c(bytes: &[u8]) -> u32 {
    // Unoptimised, our own kernel is far slower than the library's.
    #[cfg(target_arch = "x86_64")]
    if !cfg!(debug_assertions) && avx2::is_best() {
        // SAFETY: the processor has the instructions.
        return unsafe { avx2::crc32c(bytes) };
    }
    crc_fast::crc32_iscsi(bytes)
}
