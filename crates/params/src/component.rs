//! Components, and the include and exclude lists that choose among them.

use crate::Kind;
use crate::names::{closest, is_misspelling};
use crate::value::items;

/// A name that may appear in a list such as `--mca btl self,tcp`.
#[derive(Debug)]
pub struct Component {
    /// The name that code asks about.
    pub name: &'static str,
    /// Other names users may write.
    pub aliases: &'static [&'static str],
    /// What it is, as a noun phrase.
    pub about: &'static str,
    /// Whether it can be used.
    pub support: Support,
}

/// Whether a component can be asked for. Any component can be excluded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    /// Compiled in.
    Built,
    /// Another library's component; holds what to do here in its place.
    Foreign(&'static str),
}

impl Component {
    /// A component that is compiled in.
    pub const fn new(name: &'static str, about: &'static str) -> Self {
        Self { name, aliases: &[], about, support: Support::Built }
    }

    /// Adds other names for it.
    pub const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    /// Makes asking for it an error that says what to do `instead`.
    pub const fn foreign(self, instead: &'static str) -> Self {
        Self { support: Support::Foreign(instead), ..self }
    }

    /// Whether `name` is this component's name or an alias.
    pub fn is_called(&self, name: &str) -> bool {
        self.spellings().any(|spelling| spelling.eq_ignore_ascii_case(name))
    }

    fn spellings(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }
}

/// The user's choice among a framework's components. Ask by a component's main name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    included: Vec<&'static str>,
    excluded: Vec<&'static str>,
}

impl Selection {
    /// Whether `component` may be used: it was asked for, or nothing rules it out.
    pub fn allows(&self, component: &str) -> bool {
        self.names(component) || (self.included.is_empty() && !self.excludes(component))
    }

    /// Whether the user asked for `component` by name.
    pub fn names(&self, component: &str) -> bool {
        self.included.contains(&component)
    }

    /// Whether the user left `component` out by name, with `^`.
    pub fn excludes(&self, component: &str) -> bool {
        self.excluded.contains(&component)
    }

    /// The components asked for, in the user's order.
    pub fn included(&self) -> &[&'static str] {
        &self.included
    }

    pub(crate) fn read(text: &str, known: &'static [Component]) -> Result<Self, String> {
        let mut selection = Self::default();
        for item in items(text) {
            if text.starts_with('^') {
                let name = item.trim_start_matches(['^', ' ']);
                selection.excluded.extend(lookup(name, known).map(|component| component.name));
            } else if item.starts_with('^') {
                return Err(
                    "a list either names components or, with ^ at its very start, leaves them out"
                        .into(),
                );
            } else {
                selection.included.push(usable(item, known)?);
            }
        }
        Ok(selection)
    }
}

/// Excluding an unknown component is harmless, unless it was a slip for one that exists.
pub(crate) fn misspelt_exclusion(text: &str, known: &'static [Component]) -> Option<String> {
    items(text.strip_prefix('^')?).filter(|name| lookup(name, known).is_none()).find_map(|name| {
        let meant = nearest_built(name, known).filter(|meant| is_misspelling(name, meant))?;
        Some(format!("there is no component \"{name}\" to leave out; did you mean \"{meant}\"?"))
    })
}

fn usable(name: &str, known: &'static [Component]) -> Result<&'static str, String> {
    let choices = Kind::Components(known);
    let Some(component) = lookup(name, known) else {
        return Err(match nearest_built(name, known).filter(|meant| is_misspelling(name, meant)) {
            Some(meant) => format!("there is no component \"{name}\"; did you mean \"{meant}\"?"),
            None => format!("there is no component \"{name}\"; expected {choices}"),
        });
    };
    let about = component.about;
    match component.support {
        Support::Built => Ok(component.name),
        Support::Foreign(instead) => {
            Err(format!("\"{name}\" is {about}, which Ferry MPI does not have; {instead}"))
        }
    }
}

fn lookup(name: &str, known: &'static [Component]) -> Option<&'static Component> {
    known.iter().find(|component| component.is_called(name))
}

fn nearest_built(name: &str, known: &'static [Component]) -> Option<&'static str> {
    let built = known.iter().filter(|component| component.support == Support::Built);
    closest(name, built.flat_map(Component::spellings))
}
