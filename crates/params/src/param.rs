//! How a parameter is declared.

use std::marker::PhantomData;
use std::time::Duration;

use crate::{Component, Kind, Selection};

/// A parameter whose value is read as a `T`.
#[derive(Debug)]
pub struct Param<T> {
    /// Everything about the parameter that does not depend on `T`.
    pub spec: Spec,
    value: PhantomData<fn() -> T>,
}

/// The description of a parameter, as the info tool and MPI_T show it.
#[derive(Debug)]
pub struct Spec {
    /// The name users write after `--mca`.
    pub name: &'static str,
    /// Other names for it, mostly Open MPI's.
    pub aliases: &'static [&'static str],
    /// Environment variables of other MPI libraries that set it.
    pub variables: &'static [&'static str],
    /// The default, as a user would write it.
    pub default: &'static str,
    /// The values it takes.
    pub kind: Kind,
    doc: &'static str,
}

impl Spec {
    /// What the parameter does.
    pub fn help(&self) -> String {
        unwrap_lines(self.paragraphs().0)
    }

    /// When to change it; may be empty.
    pub fn advice(&self) -> String {
        unwrap_lines(self.paragraphs().1)
    }

    /// The name, then the aliases.
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }

    fn paragraphs(&self) -> (&'static str, &'static str) {
        self.doc.split_once("\n\n").unwrap_or((self.doc, ""))
    }
}

fn unwrap_lines(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl<T> Param<T> {
    const fn new(name: &'static str, default: &'static str, kind: Kind) -> Self {
        let spec = Spec { name, aliases: &[], variables: &[], default, kind, doc: "" };
        Self { spec, value: PhantomData }
    }

    /// Adds other names for the parameter.
    pub const fn aliases(mut self, aliases: &'static [&'static str]) -> Self {
        self.spec.aliases = aliases;
        self
    }

    /// Adds environment variables of other MPI libraries that set the parameter.
    pub const fn variables(mut self, variables: &'static [&'static str]) -> Self {
        self.spec.variables = variables;
        self
    }

    /// Sets the least value of a size or a number.
    pub const fn min(mut self, least: i64) -> Self {
        match &mut self.spec.kind {
            Kind::Size { min, .. } | Kind::Integer { min, .. } => *min = least,
            _ => panic!("only sizes and numbers have a range"),
        }
        self
    }

    /// Sets the greatest value of a size or a number.
    pub const fn max(mut self, greatest: i64) -> Self {
        match &mut self.spec.kind {
            Kind::Size { max, .. } | Kind::Integer { max, .. } => *max = greatest,
            _ => panic!("only sizes and numbers have a range"),
        }
        self
    }

    pub(crate) const fn documented(mut self, doc: &'static str) -> Self {
        self.spec.doc = doc;
        self
    }
}

impl Param<bool> {
    /// A switch.
    pub const fn flag(name: &'static str, default: &'static str) -> Self {
        Self::new(name, default, Kind::Flag)
    }
}

impl Param<usize> {
    /// A number of bytes, written with an optional `k`, `m` or `g`.
    pub const fn size(name: &'static str, default: &'static str) -> Self {
        Self::new(name, default, Kind::Size { min: 0, max: i64::MAX })
    }

    /// A number that cannot be negative.
    pub const fn count(name: &'static str, default: &'static str) -> Self {
        Self::new(name, default, Kind::Integer { min: 0, max: i64::MAX })
    }
}

impl Param<i64> {
    /// A number of either sign.
    pub const fn integer(name: &'static str, default: &'static str) -> Self {
        Self::new(name, default, Kind::Integer { min: i64::MIN, max: i64::MAX })
    }
}

impl Param<Duration> {
    /// A time in seconds, which may have a fraction.
    pub const fn seconds(name: &'static str, default: &'static str) -> Self {
        Self::new(name, default, Kind::Seconds)
    }
}

impl Param<String> {
    /// Free text.
    pub const fn text(name: &'static str, default: &'static str) -> Self {
        Self::new(name, default, Kind::Text)
    }
}

impl Param<&'static str> {
    /// One of a few words; the first is the default.
    pub const fn choice(name: &'static str, words: &'static [&'static str]) -> Self {
        Self::new(name, words[0], Kind::Choice { words, synonyms: &[] })
    }

    /// Accepts each `(spelling, word)` pair's spelling as that word.
    pub const fn synonyms(mut self, pairs: &'static [(&'static str, &'static str)]) -> Self {
        if let Kind::Choice { synonyms, .. } = &mut self.spec.kind {
            *synonyms = pairs;
        }
        self
    }
}

impl Param<Vec<String>> {
    /// Items separated by commas.
    pub const fn list(name: &'static str, default: &'static str) -> Self {
        Self::new(name, default, Kind::List)
    }
}

impl Param<Selection> {
    /// A list of components to use, or after `^` to leave out.
    pub const fn components(name: &'static str, known: &'static [Component]) -> Self {
        Self::new(name, "", Kind::Components(known))
    }
}
