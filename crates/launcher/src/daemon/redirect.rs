//! Leads programs built with another MPI to Ferry's libraries, by their sonames.
//!
//! The library path does it for a program that names its MPI library and has no RPATH. All others,
//! scripts and interpreters among them, also get the loader hook. The hook is not used throughout
//! because it must start a program twice if its libraries have much thread-local data, and because
//! with one glibc before 2.35 slows every call between libraries.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ferry_params::{FACES, InstalledFace};
use ferry_symbols::Needs;

use super::environment::Variables;
use crate::wire::Redirect;

/// Stand-ins for libraries that Open MPI's Fortran wrapper links and programs never call. Only an MPI program that
/// names them gets them, because Open MPI's own tools, which a rank may run, need the real ones.
const OPEN_MPI_RUNTIME: (&str, &[&[u8]]) =
    ("lib/ferry/openmpi/runtime", &[b"libopen-pal.so.40", b"libopen-rte.so.40"]);
/// Enough for jemalloc, yet little enough for the smallest thread stacks, which it is taken from.
const ROOM_FOR_THREAD_LOCALS: &str = "glibc.rtld.optional_static_tls=6144";

pub fn apply(variables: &mut Variables, program: &Path, how: Redirect) {
    let Some(prefix) = ferry_params::install_prefix() else { return };
    // The module file sets the hook for all programs.
    let hook = prefix.join("lib/ferry/libferry_audit.so");
    remove(variables, "LD_AUDIT", std::slice::from_ref(&hook));
    if how == Redirect::None {
        return;
    }
    // mpi4py's wheel would first try `libmpi.so`, which names no ABI and may be the system's.
    variables
        .entry("MPI4PY_LIBMPI".into())
        .or_insert_with(|| prefix.join(FACES[0].folder).join("libmpi.so.12").into());

    let needs = Needs::of(program).unwrap_or_default();
    let face = face_folder(&needs);
    if face.is_some() && needs.libraries.iter().any(|name| OPEN_MPI_RUNTIME.1.contains(&&name[..]))
    {
        prepend(variables, "LD_LIBRARY_PATH", &[prefix.join(OPEN_MPI_RUNTIME.0)]);
    }
    if let Some(folder) = face.filter(|_| how == Redirect::Auto && !needs.has_rpath) {
        return prepend(variables, "LD_LIBRARY_PATH", &[prefix.join(folder)]);
    }
    let folders = FACES.each_ref().map(|face| prefix.join(face.folder));
    prepend(variables, "LD_LIBRARY_PATH", &folders);
    if how != Redirect::Path && hook.exists() {
        let files = folders.iter().flat_map(fs::read_dir).flatten().flatten();
        let libraries =
            files.filter(|file| is_mpi_soname(file.file_name().as_bytes())).map(|file| file.path());
        variables.insert("FERRY_LIBRARIES".into(), join(libraries));
        prepend(variables, "LD_AUDIT", &[hook]);
        prepend(variables, "GLIBC_TUNABLES", &[ROOM_FOR_THREAD_LOCALS.into()]);
        // With any hook, the clean-up that Valgrind asks of glibc frees memory that malloc never gave.
        let options = variables.entry("VALGRIND_OPTS".into()).or_default();
        *options = [OsStr::new("--run-libc-freeres=no"), options].join(OsStr::new(" "));
    }
}

/// The folder, under the prefix, of the face that `program` itself asks for.
pub fn face_folder_of(program: &Path) -> Option<&'static str> {
    face_folder(&Needs::of(program)?)
}

fn face_folder(needs: &Needs) -> Option<&'static str> {
    needs.libraries.iter().find_map(|name| InstalledFace::of_soname(name)).map(|face| face.folder)
}

/// `lib` may hold other software too, and a name with no version does not say which ABI is meant.
pub fn is_mpi_soname(name: &[u8]) -> bool {
    name.starts_with(b"libmpi") && name.windows(4).any(|part| part == b".so.")
}

/// Puts `first` at the front of a list, once, as `mpiexec` may be run by a rank.
fn prepend(variables: &mut Variables, name: &str, first: &[PathBuf]) {
    remove(variables, name, first);
    let old = variables.remove(OsStr::new(name));
    variables.insert(name.into(), join(first.iter().cloned().chain(old.map(PathBuf::from))));
}

fn remove(variables: &mut Variables, name: &str, unwanted: &[PathBuf]) {
    let old = variables.remove(OsStr::new(name)).filter(|old| !old.is_empty());
    let rest = join(old.iter().flat_map(env::split_paths).filter(|path| !unwanted.contains(path)));
    variables.extend((!rest.is_empty()).then(|| (name.into(), rest)));
}

fn join(paths: impl Iterator<Item = PathBuf>) -> OsString {
    paths.map(PathBuf::into_os_string).collect::<Vec<_>>().join(OsStr::new(":"))
}
