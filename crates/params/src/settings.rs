//! The values in force, and where each came from.

use std::fmt;
use std::path::PathBuf;

use crate::component::misspelt_exclusion;
use crate::{Assignment, EXPORT, Kind, Param, Spec, Value, find, is_foreign, nearest};

/// The longest value accepted, in bytes.
const LONGEST_VALUE: usize = 4096;

/// A value for every parameter.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub(crate) changed: Vec<Setting>,
    /// Digests of the environment variables that have been taken into account.
    pub(crate) variables_seen: Vec<u64>,
    pub(crate) passed_over: Vec<Assignment>,
}

#[derive(Clone, Debug)]
pub(crate) struct Setting {
    pub spec: &'static Spec,
    pub text: String,
    pub origin: Origin,
}

/// Who set a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Nobody.
    Default,
    /// A line of a parameter file; line 0 stands for the file as a whole.
    File { path: PathBuf, line: usize },
    /// The environment variable of this name.
    Environment(String),
    /// `--mca` or another option.
    CommandLine,
    /// The program itself, through MPI_T or the Rust API.
    Program,
}

/// Something wrong or doubtful about a setting. `Display` gives one whole line for the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Where the setting was made.
    pub origin: Origin,
    /// What is wrong with it.
    pub message: String,
}

impl Settings {
    /// Every parameter at its default, whatever the environment says.
    pub fn defaults() -> Self {
        Self::default()
    }

    /// The value of `param`. This parses text, so read it once, not for each message.
    pub fn get<T: Value>(&self, param: &Param<T>) -> T {
        // `set` admits only text that parses, and a test parses every default.
        T::parse(self.text(&param.spec), &param.spec.kind).unwrap_or_default()
    }

    /// Whether anybody set `param`, even to its default.
    pub fn is_set<T>(&self, param: &Param<T>) -> bool {
        self.setting(&param.spec).is_some()
    }

    /// The value as it was written.
    pub fn text(&self, spec: &Spec) -> &str {
        self.setting(spec).map_or(spec.default, |setting| &setting.text)
    }

    /// Who set the value.
    pub fn origin(&self, spec: &Spec) -> &Origin {
        self.setting(spec).map_or(&Origin::Default, |setting| &setting.origin)
    }

    /// Sets the parameter called `name`. An unknown name or a bad value changes nothing.
    pub fn set(&mut self, name: &str, text: &str, origin: Origin) -> Result<(), Problem> {
        let Some(spec) = find(name) else { return Err(Problem::unknown_name(name, origin)) };
        let text = text.trim();
        if text.len() > LONGEST_VALUE {
            return Err(Problem {
                origin,
                message: format!("the value of {name} is over {LONGEST_VALUE} bytes long"),
            });
        }
        let checked = if text.contains(|c: char| c.is_control() && c != '\t') {
            Err("it holds a control character".to_owned())
        } else {
            spec.kind.check(text)
        };
        if let Err(reason) = checked {
            return Err(Problem {
                origin,
                message: format!("{name} cannot be {text:?}: {reason}"),
            });
        }
        self.changed.retain(|setting| setting.spec.name != spec.name);
        self.changed.push(Setting { spec, text: text.to_owned(), origin });
        Ok(())
    }

    /// Like [`set`](Self::set), for what a user wrote: Open MPI's names that are no parameter here are
    /// passed over, and any other unknown name gives a warning. Only a bad value is an error.
    pub fn apply(
        &mut self,
        name: &str,
        text: &str,
        origin: Origin,
    ) -> Result<Option<Problem>, Problem> {
        let Some(spec) = find(name) else {
            if name != EXPORT && !is_foreign(name) {
                return Ok(Some(Problem::unknown_name(name, origin)));
            }
            self.passed_over.push(Assignment { name: name.into(), text: text.into(), origin });
            return Ok(None);
        };
        self.set(name, text, origin.clone())?;
        let Kind::Components(known) = spec.kind else { return Ok(None) };
        Ok(misspelt_exclusion(text.trim(), known)
            .map(|slip| Problem { origin, message: format!("{name}: {slip}") }))
    }

    /// What [`apply`](Self::apply) has passed over, weakest first. The launcher honours some of it.
    pub fn passed_over(&self) -> &[Assignment] {
        &self.passed_over
    }

    fn setting(&self, spec: &Spec) -> Option<&Setting> {
        self.changed.iter().find(|setting| setting.spec.name == spec.name)
    }
}

impl Problem {
    fn unknown_name(name: &str, origin: Origin) -> Self {
        let message = match nearest(name) {
            Some(ours) => {
                format!("unknown parameter {name:?} is ignored; the nearest is \"{ours}\"")
            }
            None => "an unknown parameter with a very long name is ignored".to_owned(),
        };
        Self { origin, message }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.origin, self.message)
    }
}

impl std::error::Error for Problem {}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::File { path, line: 0 } => write!(f, "file {}", path.display()),
            Self::File { path, line } => write!(f, "file {}, line {line}", path.display()),
            Self::Environment(variable) => write!(f, "variable {variable}"),
            Self::CommandLine => f.write_str("command line"),
            Self::Program => f.write_str("program"),
        }
    }
}
