//! Finds, among what a program is linked with, something that was built for another face.

use std::collections::BTreeSet;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;

use ferry_params::InstalledFace;
use ferry_symbols::{Needs, imports_any};

/// The files that a command links, and where it looks for libraries.
pub struct Inputs {
    files: Vec<PathBuf>,
    folders: Vec<PathBuf>,
}

impl Inputs {
    pub fn of(compiler: &[OsString], arguments: &[OsString]) -> Self {
        let (mut inputs, mut libraries) =
            (Self { files: Vec::new(), folders: Vec::new() }, Vec::new());
        let mut words = arguments.iter().map(|word| word.as_bytes());
        while let Some(word) = words.next() {
            match word {
                b"-o" => drop(words.next()),
                b"-L" => inputs.folders.extend(words.next().map(path)),
                [b'-', b'L', folder @ ..] => inputs.folders.push(path(folder)),
                [b'-', b'l', name @ ..] => libraries.push(String::from_utf8_lossy(name)),
                [b'-', ..] => {}
                file => inputs.files.push(path(file)),
            }
        }
        if !libraries.is_empty() {
            inputs.folders.extend(folders_of(compiler));
        }
        for name in libraries {
            let found = match name.strip_prefix(':') {
                Some(file) => inputs.find(&[file.into()]),
                None => {
                    inputs.find(&[format!("lib{name}.so").into(), format!("lib{name}.a").into()])
                }
            };
            inputs.files.extend(found);
        }
        inputs
    }

    /// A shared library that needs a face other than `own`, itself or through other libraries.
    pub fn shared_stranger(&self, own: &InstalledFace) -> Option<String> {
        let mut seen = BTreeSet::new();
        self.files.iter().find_map(|file| {
            let mut unread = vec![file.clone()];
            while let Some(next) = unread.pop() {
                for name in Needs::of(&next).unwrap_or_default().libraries {
                    match InstalledFace::of_soname(&name) {
                        Some(face) if face != own => return Some(complaint(file, face, own)),
                        None if seen.insert(name.clone()) => {
                            unread.extend(self.find(&[path(&name)]))
                        }
                        _ => {}
                    }
                }
            }
            None
        })
    }

    /// An object or archive that shows itself to be built for Open MPI. The other faces leave no trace there.
    pub fn static_stranger(&self, own: &InstalledFace) -> Option<String> {
        let open_mpi = InstalledFace::named("openmpi").filter(|&face| face != own)?;
        let file = self.files.iter().find(|file| imports_any(file, "ompi_mpi_"))?;
        Some(complaint(file, open_mpi, own))
    }

    fn find(&self, names: &[PathBuf]) -> Option<PathBuf> {
        let places = self.folders.iter().flat_map(|folder| names.iter().map(|it| folder.join(it)));
        places.into_iter().find(|place| place.is_file())
    }
}

fn complaint(file: &std::path::Path, theirs: &InstalledFace, own: &InstalledFace) -> String {
    let folder = file.parent().and_then(|folder| folder.canonicalize().ok());
    let file = folder.zip(file.file_name()).map_or(file.into(), |(folder, name)| folder.join(name));
    format!(
        "{} was built for {}, but this build is for {}; compile and link with --abi={3}, or set FERRY_ABI={3}",
        file.display(),
        theirs.title,
        own.title,
        theirs.name,
    )
}

/// Where the compiler has the linker look by itself.
fn folders_of(compiler: &[OsString]) -> Vec<PathBuf> {
    let mut asking = Command::new(&compiler[0]);
    asking.args(&compiler[1..]).arg("-print-search-dirs").env("LC_ALL", "C");
    let printed = asking.output().map(|output| output.stdout).unwrap_or_default();
    let list = printed.split(|&byte| byte == b'\n').find_map(|it| it.strip_prefix(b"libraries: ="));
    list.into_iter().flat_map(|list| env::split_paths(OsStr::from_bytes(list))).collect()
}

fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}
