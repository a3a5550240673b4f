//! The Makefile's helper: installs what Cargo built, and writes the generated pages.

#![forbid(unsafe_code)]

mod fortran;
mod install;
mod layout;
mod manual;
mod migrating_page;
mod parameters_page;

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

const USAGE: &str =
    "usage: xtask install --prefix DIR   lay out the files that were built beside xtask
       xtask parameters             print docs/parameters.md
       xtask migrating              print docs/migrating.md";

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("xtask: {error}");
    ExitCode::FAILURE
}

fn run() -> Result<(), Box<dyn Error>> {
    match &std::env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [verb, option, prefix]
            if verb == "install" && option == "--prefix" && !prefix.is_empty() =>
        {
            let built = std::env::current_exe()?.with_file_name("");
            Ok(install::install(&built, Path::new(prefix))?)
        }
        [verb] if verb == "parameters" => {
            print!("{}", parameters_page::render());
            Ok(())
        }
        [verb] if verb == "migrating" => {
            print!("{}", migrating_page::render());
            Ok(())
        }
        _ => Err(USAGE.into()),
    }
}
