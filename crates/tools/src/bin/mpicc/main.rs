//! The compiler wrappers. The name it is called by chooses the language.

#![forbid(unsafe_code)]

mod language;
mod wrapper;

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use language::Language;
use wrapper::{Action, Wrapper};

const NO_MODULES: &str = "this Ferry MPI was installed without gfortran, so it has mpif.h but not the modules \
    mpi and mpi_f08; if the program uses them, run `make install` again";

fn main() -> ExitCode {
    let mut arguments = std::env::args_os();
    let called = arguments.next().unwrap_or_default();
    let name = Path::new(&called).file_name().unwrap_or_default().to_string_lossy();
    run(&name, arguments.collect()).unwrap_or_else(|error| {
        eprintln!("{name}: {error}");
        ExitCode::FAILURE
    })
}

fn run(name: &str, arguments: Vec<OsString>) -> Result<ExitCode, String> {
    let prefix = ferry_params::install_prefix()
        .ok_or("this program must stay in the bin folder of Ferry MPI")?;
    let language = Language::of_wrapper(name);
    let compiler = language.compiler(|variable| std::env::var(variable).ok());
    match (Wrapper { name, language, prefix: &prefix, compiler }).decide(arguments)? {
        Action::Print(line) => {
            std::io::stdout().write_all(&[&line[..], b"\n"].concat()).map_err(|e| e.to_string())?;
            Ok(ExitCode::SUCCESS)
        }
        Action::Run(command) => {
            let mut compiler = Command::new(&command[0]);
            compiler.args(&command[1..]);
            let is_complete = language
                .compiled_interface
                .is_none_or(|file| prefix.join("include").join(file).exists());
            let error = match if is_complete { Err(compiler.exec()) } else { compiler.status() } {
                Ok(status) if status.success() => return Ok(ExitCode::SUCCESS),
                Ok(_) => return Err(NO_MODULES.into()),
                Err(error) => error,
            };
            Err(format!(
                "cannot run {}: {error}; install it, or name a compiler in {}",
                command[0].display(),
                language.variables[0]
            ))
        }
    }
}
