//! The info key `soft`, which lists the numbers of processes that a spawn may settle for.

use super::Command;
use ferry_endpoint::{Result, error};

/// How many ranks to start. Hosts may be oversubscribed, so it is the most that `soft` and `maxprocs` allow.
pub(super) fn ranks_of(command: &Command) -> Result<u32> {
    let most = command.ranks;
    let Some((_, list)) = command.hints.iter().find(|(key, _)| key == "soft") else {
        return Ok(most);
    };
    let mut best = None;
    for item in list.split(',') {
        let Some(triplet) = parse(item) else {
            return Err(error!(InfoValue, "soft has {item:?}, which is not A, A:B or A:B:STEP"));
        };
        best = best.max(largest(triplet, most));
    }
    best.ok_or_else(|| error!(Spawn, "soft ({list}) allows no count up to maxprocs ({most})"))
}

/// The first number, the bound and the step.
fn parse(item: &str) -> Option<[i64; 3]> {
    let number = |word: &str| word.trim().parse::<i32>().ok().map(i64::from);
    match item.split(':').map(number).collect::<Option<Vec<_>>>()?[..] {
        [only] => Some([only, only, 1]),
        [first, bound] => Some([first, bound, 1]),
        [first, bound, step] if step != 0 => Some([first, bound, step]),
        _ => None,
    }
}

/// The largest member of the triplet from 0 to `most`.
fn largest([first, bound, step]: [i64; 3], most: u32) -> Option<u32> {
    let (low, high) = if step > 0 { (first, bound) } else { (bound, first) };
    let ceiling = high.min(most.into());
    let member = ceiling - (ceiling - first).rem_euclid(step.abs());
    u32::try_from(member).ok().filter(|_| member >= low)
}

#[cfg(test)]
mod tests {
    use super::*;
    use ferry_endpoint::ErrorClass;

    fn ranks(soft: &str, ranks: u32) -> std::result::Result<u32, ErrorClass> {
        let hints = vec![("soft".into(), soft.into())];
        ranks_of(&Command { words: Vec::new(), ranks, hints }).map_err(|error| error.class)
    }

    #[test]
    fn the_largest_count_that_is_allowed_wins() {
        assert_eq!(ranks("2:10:2,7", 100), Ok(10));
        assert_eq!(ranks("2:10:2, 7", 7), Ok(7));
        assert_eq!(ranks("1,2,4,8,16", 7), Ok(4));
        assert_eq!(ranks("20:1:-3", 10), Ok(8));
        assert_eq!(ranks("-5:2147483647", 3), Ok(3));
        assert_eq!(ranks("0,9", 3), Ok(0));
    }

    #[test]
    fn a_list_that_allows_nothing_or_is_none_fails() {
        for soft in ["4:8", "3:1", "-1", "9:5:-2"] {
            assert_eq!(ranks(soft, 3), Err(ErrorClass::Spawn), "{soft}");
        }
        for soft in ["", "two", "1:2:0", "1:2:3:4", "1,"] {
            assert_eq!(ranks(soft, 3), Err(ErrorClass::InfoValue), "{soft}");
        }
    }
}
