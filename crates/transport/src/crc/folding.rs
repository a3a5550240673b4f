//! CRC-32C for processors that multiply vectors without carry (VPCLMULQDQ). `crc-fast` uses that
//! instruction only together with AVX-512, and is half as fast without.
//!
//! The multiplier and the `crc32` instruction use different units, so each block is shared between
//! them: one part is folded in vectors, while three more run through the instruction.

use std::arch::x86_64::*;

use super::word_by_word;

/// What one step takes of the folded part, and of each of the others.
const FOLDED_STEP: usize = 128;
const STREAM_STEP: usize = 40;
const STEP: usize = FOLDED_STEP + 3 * STREAM_STEP;
/// Long blocks spend less on joining their parts; short ones serve what is left.
const LONG_BLOCK: usize = 32 * STEP;
const SHORT_BLOCK: usize = 4 * STEP;

#[inline]
pub fn is_possible() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("vpclmulqdq")
}

#[target_feature(enable = "avx2,vpclmulqdq")]
pub fn crc32c(bytes: &[u8]) -> u32 {
    let (crc, rest) = take_blocks::<LONG_BLOCK>(!0, bytes);
    let (crc, rest) = take_blocks::<SHORT_BLOCK>(crc, rest);
    !word_by_word(crc, rest)
}

/// The CRC's state after the whole blocks of `bytes`, and the bytes that are left.
#[target_feature(enable = "avx2,vpclmulqdq")]
#[inline]
fn take_blocks<const BLOCK: usize>(crc: u32, bytes: &[u8]) -> (u32, &[u8]) {
    let (blocks, rest) = bytes.as_chunks::<BLOCK>();
    let past_block = const { power(8 * BLOCK - 33) };
    (blocks.iter().fold(crc, |crc, block| advance(crc, past_block) ^ remainder(block)), rest)
}

#[target_feature(enable = "avx2,vpclmulqdq")]
fn remainder<const BLOCK: usize>(block: &[u8; BLOCK]) -> u32 {
    let steps = BLOCK / STEP;
    let (folded, streams) = block.split_at(steps * FOLDED_STEP);
    let (vectors, words) = (folded.as_chunks::<32>().0, streams.as_chunks::<8>().0);
    let (mut sums, mut crcs) = ([_mm256_setzero_si256(); 4], [0; 3]);
    for step in 0..steps {
        // The processor does not foresee four short streams, so the next block is fetched by hand.
        for line in 0..4 {
            _mm_prefetch::<_MM_HINT_T0>(
                block.as_ptr().wrapping_add(BLOCK + (4 * step + line) * 64).cast(),
            );
        }
        for (lane, sum) in sums.iter_mut().enumerate() {
            // SAFETY: the vector is 32 bytes long.
            let next = unsafe { _mm256_loadu_si256(vectors[4 * step + lane].as_ptr().cast()) };
            *sum = fold::<FOLDED_STEP>(*sum, next);
        }
        for word in 0..STREAM_STEP / 8 {
            for (stream, crc) in crcs.iter_mut().enumerate() {
                let at = (stream * steps + step) * STREAM_STEP / 8 + word;
                *crc = _mm_crc32_u64(*crc, u64::from_le_bytes(words[at]));
            }
        }
    }
    let sum = fold::<64>(fold::<32>(sums[0], sums[1]), fold::<32>(sums[2], sums[3]));
    // SAFETY: any 32 bytes are four words.
    let sum = unsafe { std::mem::transmute::<__m256i, [u64; 4]>(sum) };
    let folded = sum.into_iter().fold(0, |crc, word| _mm_crc32_u64(crc, word));
    let past_stream = const { power(8 * (BLOCK / STEP) * STREAM_STEP - 33) };
    crcs.into_iter().fold(folded as u32, |crc, next| advance(crc, past_stream) ^ next as u32)
}

/// Moves `sum` on by `BYTES` and adds `next`, keeping the remainder the same.
#[target_feature(enable = "avx2,vpclmulqdq")]
#[inline]
fn fold<const BYTES: usize>(sum: __m256i, next: __m256i) -> __m256i {
    let (low, high) = const { (power(8 * BYTES + 31), power(8 * BYTES - 33)) };
    let factors = _mm256_setr_epi64x(low, high, low, high);
    let low = _mm256_clmulepi64_epi128(sum, factors, 0x00);
    let high = _mm256_clmulepi64_epi128(sum, factors, 0x11);
    _mm256_xor_si256(_mm256_xor_si256(low, next), high)
}

/// The CRC's state after `n` more zero bytes, given `factor`, which is `power(8 * n - 33)`.
#[target_feature(enable = "avx2,vpclmulqdq")]
#[inline]
fn advance(crc: u32, factor: i64) -> u32 {
    let factor = _mm_cvtsi64_si128(factor);
    let product = _mm_clmulepi64_si128(_mm_cvtsi64_si128(crc.into()), factor, 0);
    _mm_crc32_u64(0, _mm_cvtsi128_si64(product) as u64) as u32
}

/// `x` to this power, modulo the polynomial, with its bits reflected.
const fn power(mut exponent: usize) -> i64 {
    let mut value = 1 << 31;
    while exponent > 0 {
        value = (value >> 1) ^ ((value & 1) * 0x82f6_3b78);
        exponent -= 1;
    }
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_the_library() {
        let mut bytes = vec![0; 4 * LONG_BLOCK];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        let edges = [SHORT_BLOCK, LONG_BLOCK].into_iter().flat_map(|block| block - 1..block + 2);
        for len in (0..bytes.len()).step_by(997).chain(1..64).chain(edges).chain([bytes.len()]) {
            let part = &bytes[bytes.len() - len..];
            let ours = match is_possible() {
                // SAFETY: the processor has the instructions.
                true => unsafe { crc32c(part) },
                false => crate::crc::crc32c(part),
            };
            assert_eq!(ours, crc_fast::crc32_iscsi(part), "{len} bytes");
        }
    }
}
