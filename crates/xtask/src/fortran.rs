//! Builds what Cargo cannot: the Fortran modules, and each face's Fortran library.
//!
//! The results stay in the folder `fortran` beside Cargo's, and are made again only when an input is newer.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use ferry_fortran_declarations::{Compiler, Part, linker_script, module_sources, peer_data};

use crate::install::write;

/// What the modules need at run time: the comparisons of handles, and the constant handles. The standard face's
/// library holds them. On the others each program does, so that it also runs on the peer's library.
const MODULE_OBJECTS: [&str; 2] = ["ferry_mpi_types.o", "mpi_f08.o"];

/// How a Fortran library is linked.
pub struct Library {
    pub face: &'static str,
    pub part: Part,
    pub soname: &'static str,
    /// The C library that Cargo built for the face.
    pub c_library: &'static str,
}

/// The file of the module `name`, unless there is no Fortran compiler.
pub fn module(built: &Path, face: &str, name: &str) -> io::Result<Option<PathBuf>> {
    let folder = built.join("fortran").join(face);
    Ok(compile_modules(&folder, face)?.then(|| folder.join(format!("{name}.mod"))))
}

/// The archive of the modules' objects, which is empty if there is no Fortran compiler.
pub fn archive(built: &Path, face: &str) -> io::Result<PathBuf> {
    let folder = built.join("fortran").join(face);
    let (output, objects) = (folder.join("modules.a"), MODULE_OBJECTS.map(|it| folder.join(it)));
    if !compile_modules(&folder, face)? {
        write(&folder.join("empty.a"), "!<arch>\n")?;
        return Ok(folder.join("empty.a"));
    }
    if is_stale(&output, &objects)? {
        run(Command::new("ar").arg("rcs").arg(&output).args(objects))?;
    }
    Ok(output)
}

/// The library's file.
pub fn library(built: &Path, library: &Library) -> io::Result<PathBuf> {
    let Library { face, part, soname, c_library } = *library;
    let folder = built.join("fortran").join(face);
    let (script, output) = (folder.join(format!("{soname}.ld")), folder.join(soname));
    write(&folder.join("data.s"), peer_data(face))?;
    let mut inputs = vec![script.clone(), folder.join("data.s")];
    inputs.extend(["libferry_fortran.a", c_library].map(|name| built.join(name)));
    if face == "standard" && compile_modules(&folder, face)? {
        inputs.extend(MODULE_OBJECTS.map(|object| folder.join(object)));
    }
    // The count makes the script change when the compiler comes or goes.
    let text = linker_script(face, part);
    write(&script, format!("/* {} inputs */\n{text}", inputs.len()))?;
    if is_stale(&output, &inputs)? {
        let flags =
            "-shared -pthread -Wl,--gc-sections,--strip-debug,--as-needed,-z,defs,-z,nodelete";
        run(Command::new(env::var_os("FERRY_LINKER").unwrap_or("cc".into()))
            .args(flags.split(' '))
            .arg(format!("-Wl,-soname,{soname},--enable-new-dtags,-rpath,$ORIGIN"))
            .args(inputs)
            .args(["-ldl", "-o"])
            .arg(&output))?;
    }
    Ok(output)
}

/// The Fortran compiler: the one that `mpifort` runs.
pub fn compiler() -> String {
    env::var("FERRY_FC").ok().filter(|name| !name.trim().is_empty()).unwrap_or("gfortran".into())
}

/// Whether there is a compiler to do it.
fn compile_modules(folder: &Path, face: &str) -> io::Result<bool> {
    let compiler = compiler();
    let command = || {
        let mut words = compiler.split_whitespace();
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words);
        command
    };
    // Another version of the compiler may not read the modules.
    let version = match command().arg("--version").output() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        printed => printed?.stdout,
    };
    let mut inputs = vec![folder.join("compiler")];
    write(&inputs[0], version)?;
    for (name, text) in module_sources(face, Compiler::Gfortran) {
        let source = folder.join(format!("{name}.f90"));
        write(&source, text)?;
        inputs.push(source.clone());
        if is_stale(&source.with_extension("o"), &inputs)? {
            run(command().args(["-c", "-O2", "-fPIC"]).arg(source).current_dir(folder))?;
        }
    }
    Ok(true)
}

fn is_stale(output: &Path, inputs: &[PathBuf]) -> io::Result<bool> {
    let Ok(made) = fs::metadata(output).and_then(|file| file.modified()) else { return Ok(true) };
    inputs
        .iter()
        .try_fold(false, |stale, input| Ok(stale || fs::metadata(input)?.modified()? > made))
}

fn run(command: &mut Command) -> io::Result<()> {
    let name = command.get_program().display().to_string();
    match command
        .output()
        .map_err(|error| io::Error::other(format!("cannot run {name}: {error}")))?
    {
        done if done.status.success() => Ok(()),
        done => Err(io::Error::other(format!(
            "{name} failed:\n{}",
            String::from_utf8_lossy(&done.stderr)
        ))),
    }
}
