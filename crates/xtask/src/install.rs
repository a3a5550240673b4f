//! Writes the tree. A file that is already right is left alone, so nothing built on it goes stale.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use crate::layout::{Content, TREE};

/// Installs every file that can be, and names each that cannot.
pub fn install(built: &Path, prefix: &Path) -> Result<(), String> {
    let failures = TREE.iter().filter_map(|(name, content)| {
        let path = prefix.join(name);
        place(built, &path, content)
            .err()
            .map(|error| format!("cannot install {}: {error}", path.display()))
    });
    let failures: Vec<_> = failures.collect();
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n")) }
}

fn place(built: &Path, path: &Path, content: &Content) -> io::Result<()> {
    match content {
        Content::Built(name) => {
            let source = built.join(name);
            let modified = fs::metadata(&source)?.modified()?;
            if fs::metadata(path).and_then(|old| old.modified()).is_ok_and(|old| old == modified) {
                return Ok(());
            }
            replace(path, |new| {
                fs::copy(&source, new).and_then(|_| File::open(new)?.set_modified(modified))
            })
        }
        Content::Link(target) if fs::read_link(path).is_ok_and(|old| old == Path::new(target)) => {
            Ok(())
        }
        Content::Link(target) => replace(path, |new| symlink(target, new)),
        Content::Generated(generate) => match generate() {
            text if fs::read_to_string(path).is_ok_and(|old| old == text) => Ok(()),
            text => replace(path, |new| fs::write(new, text)),
        },
        Content::Editable(_) if path.exists() => Ok(()),
        Content::Editable(text) => replace(path, |new| fs::write(new, text)),
    }
}

/// Renames a new file into place: writing over a library would crash the jobs that are running on it.
fn replace(path: &Path, write: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let new = path.with_file_name(format!(".installing-{}", std::process::id()));
    fs::create_dir_all(path.with_file_name(""))?;
    write(&new).and_then(|()| fs::rename(&new, path)).inspect_err(|_| drop(fs::remove_file(&new)))
}
