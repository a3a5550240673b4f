//! `ferry_info`, also installed as `ompi_info`: shows the components and every parameter.

#![forbid(unsafe_code)]

mod doctor;
mod options;
mod query;
mod render;

use std::error::Error;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use ferry_params::Settings;
use options::{Format, Options};
use render::Report;

fn main() -> ExitCode {
    let printed =
        run().and_then(|(text, has_problems)| match std::io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(ExitCode::from(u8::from(has_problems))),
        });
    printed.unwrap_or_else(|error| {
        eprintln!("ferry_info: {error}");
        ExitCode::FAILURE
    })
}

/// The text to print, and whether it names a problem.
fn run() -> Result<(String, bool), Box<dyn Error>> {
    let options = Options::parse(std::env::args_os().skip(1))?;
    if options.help {
        return Ok((options::HELP.to_owned(), false));
    }
    if options.version {
        return Ok((format!("Ferry MPI v{}\n", render::VERSION), false));
    }
    let (settings, warnings) = Settings::load_with(&options.settings)?;
    if options.doctor {
        return doctor::examine(&settings);
    }
    warnings.iter().for_each(|warning| eprintln!("ferry_info: warning: {warning}"));
    let answer = query::answer(&options.queries, &settings);
    let report = Report { overview: options.overview(), answer, settings: &settings };
    let text = match options.format {
        Format::Text => report.text(),
        Format::Parsable => report.parsable(),
        Format::Json => report.json(),
    };
    Ok((text, false))
}
