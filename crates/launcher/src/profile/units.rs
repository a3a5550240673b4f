//! Figures as people read them.

pub fn time(nanoseconds: u64) -> String {
    scaled(nanoseconds, 1000.0, &["ns", "µs", "ms", "s"])
}

pub fn bytes(bytes: u64) -> String {
    scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB"])
}

/// With commas between thousands.
pub fn count(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", self::count(count / 1000), count % 1000),
    }
}

/// `part` in hundredths of `whole`.
pub fn share(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

pub fn percent(part: u64, whole: u64) -> String {
    let share = share(part, whole);
    format!("{share:.*}%", usize::from(share < 9.95))
}

/// At most three significant digits, in the largest unit that fits.
fn scaled(value: u64, step: f64, units: &[&str]) -> String {
    let (mut value, mut unit) = (value as f64, 0);
    while value >= step && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals = if value.fract() == 0.0 {
        0
    } else {
        usize::from(value < 100.0) + usize::from(value < 10.0)
    };
    format!("{value:.decimals$} {}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_short() {
        assert_eq!(
            [0, 999, 1234, 56_789_000, 7_200_000_000_000].map(time),
            ["0 ns", "999 ns", "1.23 µs", "56.8 ms", "7200 s"]
        );
        assert_eq!([1023, 1024, 3 << 29].map(bytes), ["1023 B", "1 KiB", "1.50 GiB"]);
        assert_eq!([999, 1_002_003].map(count), ["999", "1,002,003"]);
        assert_eq!([percent(1, 80), percent(2, 3), percent(0, 0)], ["1.2%", "67%", "0.0%"]);
    }
}
