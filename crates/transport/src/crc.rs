//! The checksum of frames and messages.

use crc_fast::CrcAlgorithm::Crc32Iscsi;

/// Below this size the library's set-up costs more than its folding saves.
const SHORT: usize = 256;

/// The CRC-32C of `bytes`.
#[inline]
pub fn crc32c(bytes: &[u8]) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if bytes.len() < SHORT && is_x86_feature_detected!("sse4.2") {
        // SAFETY: the processor has the instruction.
        return unsafe { short(bytes) };
    }
    crc_fast::checksum(Crc32Iscsi, bytes) as u32
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "sse4.2")]
fn short(bytes: &[u8]) -> u32 {
    use std::arch::x86_64::{_mm_crc32_u8, _mm_crc32_u64};
    let (words, rest) = bytes.as_chunks();
    let crc = words.iter().fold(!0u32 as u64, |crc, w| _mm_crc32_u64(crc, u64::from_le_bytes(*w)));
    !rest.iter().fold(crc as u32, |crc, byte| _mm_crc32_u8(crc, *byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_agrees_with_the_library() {
        assert_eq!(crc32c(b"123456789"), 0xe306_9283);
        let mut bytes = [0; 3000];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        for len in 0..bytes.len() {
            let part = &bytes[bytes.len() - len..];
            assert_eq!(u64::from(crc32c(part)), crc_fast::checksum(Crc32Iscsi, part), "{len}");
        }
    }
}
