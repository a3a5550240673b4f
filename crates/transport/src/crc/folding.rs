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
/// How far ahead a copy asks for its lines.
const COPY_AHEAD: usize = 2 << 10;

#[inline]
pub fn is_possible() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("vpclmulqdq")
}

#[target_feature(enable = "avx2,vpclmulqdq")]
pub fn crc32c(bytes: &[u8]) -> u32 {
    finish(!0, bytes)
}

/// Each block is summed while the next is copied, since a copy waits for memory and a sum does not.
///
/// # Safety
/// `to` is writable for as many bytes, and does not overlap them.
#[target_feature(enable = "avx2,vpclmulqdq")]
pub unsafe fn copy_with_crc32c(bytes: &[u8], to: *mut u8) -> u32 {
    let (from, len, past_block) =
        (bytes.as_ptr(), bytes.len(), const { power(8 * LONG_BLOCK - 33) });
    let (mut crc, mut summed, mut copied) = (!0, 0, LONG_BLOCK.min(len));
    // SAFETY: both places have `len` bytes, and only what has been copied is read back.
    unsafe {
        to.copy_from_nonoverlapping(from, copied);
        while copied + LONG_BLOCK <= len {
            let copy_step = |step: usize| {
                for ahead in (0..4).map(|line| copied + step * STEP + line * 64 + COPY_AHEAD) {
                    crate::sm::prefetch_for_write(to.wrapping_add(ahead));
                    _mm_prefetch::<_MM_HINT_T0>(from.wrapping_add(ahead).cast());
                }
                // The last vector of a step overlaps the one before.
                for at in (0..STEP).step_by(32).map(|at| copied + step * STEP + at.min(STEP - 32)) {
                    _mm256_storeu_si256(to.add(at).cast(), _mm256_loadu_si256(from.add(at).cast()));
                }
            };
            crc = advance(crc, past_block)
                ^ remainder::<LONG_BLOCK>(&*to.add(summed).cast(), copy_step);
            (summed, copied) = (copied, copied + LONG_BLOCK);
        }
        to.add(copied).copy_from_nonoverlapping(from.add(copied), len - copied);
        finish(crc, std::slice::from_raw_parts(to.add(summed), len - summed))
    }
}

#[target_feature(enable = "avx2,vpclmulqdq")]
#[inline]
fn finish(crc: u32, bytes: &[u8]) -> u32 {
    let (crc, rest) = take_blocks::<LONG_BLOCK>(crc, bytes);
    let (crc, rest) = take_blocks::<SHORT_BLOCK>(crc, rest);
    !word_by_word(crc, rest)
}

/// The CRC's state after the whole blocks of `bytes`, and the bytes that are left.
#[target_feature(enable = "avx2,vpclmulqdq")]
#[inline]
fn take_blocks<const BLOCK: usize>(crc: u32, bytes: &[u8]) -> (u32, &[u8]) {
    let (blocks, rest) = bytes.as_chunks::<BLOCK>();
    let past_block = const { power(8 * BLOCK - 33) };
    (
        blocks.iter().fold(crc, |crc, block| advance(crc, past_block) ^ remainder(block, |_| {})),
        rest,
    )
}

#[target_feature(enable = "avx2,vpclmulqdq")]
fn remainder<const BLOCK: usize>(block: &[u8; BLOCK], beside: impl Fn(usize)) -> u32 {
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
        beside(step);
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
            let mut copy = vec![0; len];
            // SAFETY: there is room, and in the first case the processor has the instructions.
            let of_copy = unsafe {
                match is_possible() {
                    true => copy_with_crc32c(part, copy.as_mut_ptr()),
                    false => crate::crc::copy_with_crc32c(part, copy.as_mut_ptr()),
                }
            };
            assert!(of_copy == ours && copy == part, "{len} bytes");
        }
    }
}
