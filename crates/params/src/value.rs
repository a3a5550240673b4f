//! The kinds of value a parameter takes, and how each is read from text.

use std::fmt;
use std::time::Duration;

use crate::{Component, Selection, Support};

/// A year: longer times are mistakes, and could overflow a deadline.
const MAX_SECONDS: f64 = 365.0 * 86_400.0;
const UNITS: [(char, u32); 4] = [('t', 40), ('g', 30), ('m', 20), ('k', 10)];

/// The values a parameter takes. `Display` describes them to a user.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// True or false.
    Flag,
    /// Bytes, within inclusive bounds.
    Size { min: i64, max: i64 },
    /// A whole number, within inclusive bounds.
    Integer { min: i64, max: i64 },
    /// A time.
    Seconds,
    /// Anything.
    Text,
    /// One of `words`, or a spelling that `synonyms` maps to one.
    Choice { words: &'static [&'static str], synonyms: &'static [(&'static str, &'static str)] },
    /// Items separated by commas.
    List,
    /// Components to use or to leave out.
    Components(&'static [Component]),
}

impl Kind {
    /// One word for the kind, as the info tool prints it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Flag => "bool",
            Self::Size { .. } => "size",
            Self::Integer { .. } => "integer",
            Self::Seconds => "seconds",
            Self::Text => "string",
            Self::Choice { .. } => "choice",
            Self::List => "list",
            Self::Components(_) => "components",
        }
    }

    /// Says why `text` is not a value of this kind.
    pub(crate) fn check(&self, text: &str) -> Result<(), String> {
        let valid = match self {
            Self::Flag => bool::parse(text, self).is_some(),
            Self::Size { .. } | Self::Integer { .. } => i64::parse(text, self).is_some(),
            Self::Seconds => Duration::parse(text, self).is_some(),
            Self::Text | Self::List => true,
            Self::Choice { .. } => <&str>::parse(text, self).is_some(),
            Self::Components(known) => return Selection::read(text, known).map(drop),
        };
        if valid { Ok(()) } else { Err(format!("expected {self}")) }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Flag => f.write_str("true or false"),
            Self::Size { min: 0, max: i64::MAX } => {
                f.write_str("bytes, with an optional k, m or g")
            }
            Self::Size { min, max: i64::MAX } => write!(f, "bytes, at least {}", with_unit(min)),
            Self::Size { min, max } => {
                write!(f, "bytes, from {} to {}", with_unit(min), with_unit(max))
            }
            Self::Integer { min: i64::MIN, max: i64::MAX } => f.write_str("a whole number"),
            Self::Integer { min, max: i64::MAX } => write!(f, "a whole number, at least {min}"),
            Self::Integer { min, max } => write!(f, "a whole number from {min} to {max}"),
            Self::Seconds => f.write_str("seconds, such as 30 or 0.5, up to a year"),
            Self::Text => f.write_str("text"),
            Self::Choice { words, .. } => write!(f, "one of {}", words.join(", ")),
            Self::List => f.write_str("a list separated by commas"),
            Self::Components(known) => {
                let built = known.iter().filter(|component| component.support == Support::Built);
                match built.map(|component| component.name).collect::<Vec<_>>().join(", ") {
                    names if names.is_empty() => f.write_str("no component in this build"),
                    names => write!(f, "any of {names}, or ^ and those to leave out"),
                }
            }
        }
    }
}

fn with_unit(bytes: i64) -> String {
    match UNITS.iter().find(|(_, shift)| bytes != 0 && bytes.trailing_zeros() >= *shift) {
        Some((unit, shift)) => format!("{}{unit}", bytes >> shift),
        None => bytes.to_string(),
    }
}

/// A Rust type that a parameter is read as.
pub trait Value: Default {
    /// Reads `text` as a value of `kind`.
    fn parse(text: &str, kind: &Kind) -> Option<Self>;
}

impl Value for bool {
    fn parse(text: &str, _: &Kind) -> Option<Self> {
        match text.to_ascii_lowercase().as_str() {
            "true" | "t" | "yes" | "y" | "on" | "enabled" => Some(true),
            "false" | "f" | "no" | "n" | "off" | "disabled" => Some(false),
            number => number.parse::<i64>().ok().map(|number| number != 0),
        }
    }
}

impl Value for i64 {
    fn parse(text: &str, kind: &Kind) -> Option<Self> {
        let (Kind::Size { min, max } | Kind::Integer { min, max }) = *kind else { return None };
        let text = text.to_ascii_lowercase();
        let number = match text.strip_prefix("0x") {
            Some(digits) => Self::from_str_radix(digits, 16).ok()?,
            None => {
                let (digits, unit) =
                    text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
                digits.trim_end().parse::<Self>().ok()?.checked_mul(unit_size(unit)?)?
            }
        };
        (min..=max).contains(&number).then_some(number)
    }
}

fn unit_size(unit: &str) -> Option<i64> {
    if matches!(unit, "" | "b") {
        return Some(1);
    }
    let spells = |letter| matches!(unit.strip_prefix(letter), Some("" | "b" | "ib"));
    UNITS.iter().find(|(letter, _)| spells(*letter)).map(|(_, shift)| 1 << shift)
}

impl Value for usize {
    fn parse(text: &str, kind: &Kind) -> Option<Self> {
        i64::parse(text, kind)?.try_into().ok()
    }
}

impl Value for Duration {
    fn parse(text: &str, _: &Kind) -> Option<Self> {
        let seconds: f64 = text.strip_suffix(['s', 'S']).unwrap_or(text).trim_end().parse().ok()?;
        Self::try_from_secs_f64(seconds).ok().filter(|_| seconds <= MAX_SECONDS)
    }
}

impl Value for String {
    fn parse(text: &str, _: &Kind) -> Option<Self> {
        Some(text.to_owned())
    }
}

impl Value for &'static str {
    fn parse(text: &str, kind: &Kind) -> Option<Self> {
        let Kind::Choice { words, synonyms } = *kind else { return None };
        let lookup = |text: &str| {
            let mut spellings =
                words.iter().map(|word| (*word, *word)).chain(synonyms.iter().copied());
            spellings
                .find(|(spelling, _)| spelling.eq_ignore_ascii_case(text))
                .map(|(_, word)| word)
        };
        // A choice such as auto|true|false takes every spelling that a switch does.
        lookup(text).or_else(|| lookup(if bool::parse(text, kind)? { "true" } else { "false" }))
    }
}

impl Value for Vec<String> {
    fn parse(text: &str, _: &Kind) -> Option<Self> {
        Some(items(text).map(str::to_owned).collect())
    }
}

impl Value for Selection {
    fn parse(text: &str, kind: &Kind) -> Option<Self> {
        let Kind::Components(known) = kind else { return None };
        Self::read(text, known).ok()
    }
}

pub(crate) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}
