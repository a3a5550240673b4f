//! Writes the tree. A file that is already right is left alone, so nothing built on it goes stale.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;
use std::{env, io};

use crate::fortran;
use crate::layout::{Content, tree};
use crate::manual;

/// Installs every file that can be, and names each that cannot.
pub fn install(built: &Path, prefix: &Path) -> Result<(), String> {
    let failures = tree().into_iter().filter_map(|(name, content)| {
        let path = prefix.join(name);
        place(built, prefix, &path, &content)
            .err()
            .map(|error| format!("cannot install {}: {error}", path.display()))
    });
    let failures: Vec<_> = failures.collect();
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n")) }
}

fn place(built: &Path, prefix: &Path, path: &Path, content: &Content) -> io::Result<()> {
    match content {
        Content::Built(name) => copy(&built.join(name), path),
        Content::FortranLibrary(library) => copy(&fortran::library(built, library)?, path),
        Content::FortranArchive(face) => copy(&fortran::archive(built, face)?, path),
        Content::FortranModule(face, name) => match fortran::module(built, face, name)? {
            Some(module) => copy(&module, path),
            None => {
                eprintln!("xtask: no Fortran module {name}, as {} is missing", fortran::compiler());
                // One from an earlier installation would not match the library.
                if path.exists() { fs::remove_file(path) } else { Ok(()) }
            }
        },
        Content::Link(target) if fs::read_link(path).is_ok_and(|old| old == Path::new(target)) => {
            Ok(())
        }
        Content::Link(target) => replace(path, |new| symlink(target, new)),
        Content::Embedded(bytes) => write(path, bytes),
        Content::Text(text) => write(path, text),
        Content::Script(text) => {
            write(path, text)?;
            let mode = fs::metadata(path)?.permissions().mode();
            fs::set_permissions(path, fs::Permissions::from_mode(mode | (mode & 0o444) >> 2))
        }
        Content::Manual { program, help, about } => {
            // A tree for another processor is installed under an emulator.
            let mut words = Vec::from_iter(env::var_os("FERRY_EMULATOR"));
            words.push(prefix.join("bin").join(program).into());
            words.extend(help.split(' ').map(Into::into));
            let printed = Command::new(&words[0]).args(&words[1..]).output()?.stdout;
            write(path, manual::page(program, about, &String::from_utf8_lossy(&printed)))
        }
        Content::Editable(_) if path.exists() => Ok(()),
        Content::Editable(text) => write(path, text),
    }
}

fn copy(source: &Path, path: &Path) -> io::Result<()> {
    let modified = fs::metadata(source)?.modified()?;
    if fs::metadata(path).and_then(|old| old.modified()).is_ok_and(|old| old == modified) {
        return Ok(());
    }
    replace(path, |new| fs::copy(source, new).and_then(|_| File::open(new)?.set_modified(modified)))
}

/// Leaves a file that has this content alone.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    if fs::read(path).is_ok_and(|old| old == content.as_ref()) {
        return Ok(());
    }
    replace(path, |new| fs::write(new, content))
}

/// Renames a new file into place: writing over a library would crash the jobs that are running on it.
fn replace(path: &Path, create: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let new = path.with_file_name(format!(".installing-{}", std::process::id()));
    fs::create_dir_all(path.with_file_name(""))?;
    create(&new).and_then(|()| fs::rename(&new, path)).inspect_err(|_| drop(fs::remove_file(&new)))
}
