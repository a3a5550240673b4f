//! The info tool's command line, which takes `ompi_info`'s spellings.

use std::ffi::OsString;

use lexopt::prelude::*;

use crate::query::Query;

pub const HELP: &str = "\
Usage: ferry_info [OPTION]... [WORD]...

Examples
  ferry_info                   the version, folders, components and adapters
  ferry_info eager             the parameters that mention eager
  ferry_info --param btl sm    the parameters of shared memory
  mpiexec ferry_info --doctor  what is wrong with a cluster

Options
  WORD, --search WORD          parameters whose name or help mentions WORD
  --param FRAMEWORK COMPONENT  the parameters of a component; either may be all
  -a, --all                    everything
  --doctor                     as a job: try every route, and name problems
  --changed                    the parameters that are set, and where
  --mca NAME VALUE             set a parameter first, as mpiexec would
  --parsable                   one fact on a line, in fields separated by colons
  --json                       JSON
  -V, --version                the version
  -h, --help                   this text

--level is accepted and has no effect: no parameter is hidden.
";

#[derive(Default)]
pub enum Format {
    #[default]
    Text,
    Parsable,
    Json,
}

#[derive(Default)]
pub struct Options {
    pub queries: Vec<Query>,
    pub settings: Vec<(String, String)>,
    pub format: Format,
    pub doctor: bool,
    pub help: bool,
    pub version: bool,
}

impl Options {
    pub fn parse(arguments: impl Iterator<Item = OsString>) -> Result<Self, lexopt::Error> {
        let mut options = Self::default();
        let mut parser = lexopt::Parser::from_args(arguments.map(with_two_dashes));
        while let Some(argument) = parser.next()? {
            match argument {
                Long("param" | "params") => {
                    let framework = parser.value()?.string()?.to_lowercase();
                    let next = parser
                        .raw_args()?
                        .next_if(|word| !word.as_encoded_bytes().starts_with(b"-"));
                    let component =
                        next.map_or(Ok("all".to_owned()), |word| word.string())?.to_lowercase();
                    options.queries.push(Query::Component { framework, component });
                }
                Long("search") => options.queries.push(Query::Keyword(parser.value()?.string()?)),
                Value(word) => options.queries.push(Query::Keyword(word.string()?)),
                Short('a') | Long("all") => options.queries.push(Query::All),
                Long("doctor") => options.doctor = true,
                Long("changed") => options.queries.push(Query::Changed),
                Long("mca" | "gmca") => {
                    options.settings.push((parser.value()?.string()?, parser.value()?.string()?))
                }
                Long("parsable" | "parseable") => options.format = Format::Parsable,
                Long("json") => options.format = Format::Json,
                Short('l') | Long("level") => drop(parser.value()?),
                // What these add in Open MPI is either in the overview or does not exist here.
                Short('c') | Long("config" | "internal" | "pretty-print") => {}
                Long("path") => drop(parser.value()?),
                Short('V') | Long("version") => options.version = true,
                Short('h') | Long("help") => options.help = true,
                _ => {
                    return Err(
                        format!("{}; --help lists the options", argument.unexpected()).into()
                    );
                }
            }
        }
        Ok(options)
    }

    /// Whether to show the version, folders and components.
    pub fn overview(&self) -> bool {
        self.queries.is_empty() || self.queries.contains(&Query::All)
    }
}

/// Open MPI takes `-param` for `--param`.
fn with_two_dashes(argument: OsString) -> OsString {
    match argument.to_str().and_then(|text| text.strip_prefix('-')) {
        Some(word) if word.len() > 2 && word.bytes().all(|byte| byte.is_ascii_lowercase()) => {
            format!("--{word}").into()
        }
        _ => argument,
    }
}
