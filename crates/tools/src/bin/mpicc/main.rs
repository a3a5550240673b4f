//! The compiler wrappers. The name it is called by chooses the language.

#![forbid(unsafe_code)]

mod language;
mod mixing;
mod wrapper;

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitCode};

use ferry_params::{InstalledFace, Settings, compile};
use language::Language;
use mixing::Inputs;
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
    let chosen = language.chosen_compiler(|variable| std::env::var(variable).ok());
    let compiler = chosen.unwrap_or_else(|| usual_compiler(name, language));
    let mut wrapper = Wrapper { name, language, prefix: &prefix, compiler, face: default_face()? };
    let (command, links) = match wrapper.decide(arguments)? {
        Action::Run { command, links } => (command, links),
        Action::Print(line) => {
            std::io::stdout().write_all(&[&line[..], b"\n"].concat()).map_err(|e| e.to_string())?;
            return Ok(ExitCode::SUCCESS);
        }
    };
    let own_words = wrapper.compiler_words()?.len();
    let inputs = links.as_ref().map(|given| Inputs::of(&command[..own_words], given));
    if let Some(stranger) = inputs.as_ref().and_then(|it| it.shared_stranger(wrapper.face)) {
        eprintln!("{name}: warning: {stranger}");
    }
    let is_complete = language
        .compiled_interface
        .is_none_or(|file| wrapper.folder("include").join(file).exists());
    let mut compiler = Command::new(&command[0]);
    compiler.args(&command[1..]);
    let may_explain = !is_complete || inputs.is_some();
    let status =
        if may_explain { compiler.status() } else { Err(compiler.exec()) }.map_err(|error| {
            let (compiler, variable) = (command[0].display(), language.variables[0]);
            format!("cannot run {compiler}: {error}; install it, or name a compiler in {variable}")
        })?;
    if !status.success() {
        let stranger = inputs.and_then(|inputs| inputs.static_stranger(wrapper.face));
        for cause in stranger.as_deref().into_iter().chain((!is_complete).then_some(NO_MODULES)) {
            eprintln!("{name}: {cause}");
        }
    }
    Ok(ExitCode::from(status.code().or(status.signal().map(|it| 128 + it)).unwrap_or(1) as u8))
}

fn default_face() -> Result<&'static InstalledFace, String> {
    let (settings, problems) = Settings::load();
    // A slip here would build for the wrong face. Other parameters are of no concern yet.
    if let Some(problem) = problems.iter().find(|it| it.message.starts_with(compile::ABI.spec.name))
    {
        return Err(problem.to_string().trim_end_matches(" (ignored)").into());
    }
    wrapper::face_named(settings.get(&compile::ABI))
}

/// A script that says `mpiicc` still builds where Intel's compiler is not installed.
fn usual_compiler(wrapper: &str, language: &Language) -> String {
    let usual = language.default_compiler;
    let Some(named) = language::named_compiler(wrapper) else { return usual.into() };
    let search = std::env::var_os("PATH").unwrap_or_default();
    if std::env::split_paths(&search).any(|folder| folder.join(named).is_file()) {
        return named.into();
    }
    eprintln!("{wrapper}: warning: {named} is not on the PATH, so {usual} is used");
    usual.into()
}
