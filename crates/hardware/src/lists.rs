//! Lists of processors, as the kernel and users write them.

use std::ops::RangeInclusive;

/// Reads numbers and ranges, such as `0-3,8`.
pub fn parse_list(text: &str) -> Option<Vec<usize>> {
    Some(parse_ranges(text)?.into_iter().flatten().collect())
}

/// The same, in no more memory than the text's.
pub fn parse_ranges(text: &str) -> Option<Vec<RangeInclusive<usize>>> {
    let parse = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (u16, u16) = (first.parse().ok()?, last.parse().ok()?);
        (first <= last).then_some(first.into()..=last.into())
    };
    text.split([',', '+']).map(parse).collect()
}

/// The reverse of [`parse_list`], for ascending numbers.
pub fn format_list(numbers: &[usize]) -> String {
    let range = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    numbers.chunk_by(|&one, &next| one + 1 == next).map(range).collect::<Vec<_>>().join(",")
}
