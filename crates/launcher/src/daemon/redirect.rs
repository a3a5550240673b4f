//! Leads programs built with another MPI to Ferry's libraries, by their sonames.
//!
//! The library path does it for a program that names its MPI library and has no RPATH. All others,
//! scripts and interpreters among them, also get the loader hook. The hook is not used throughout
//! because it must start a program twice if its libraries have much thread-local data, and because
//! with one glibc before 2.35 slows every call between libraries.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{NativeEndian, ReadCache, ReadRef, elf};

use super::environment::Variables;
use crate::wire::Redirect;

/// The folder of each face under the prefix, and the libraries by which programs ask for it.
const FACES: [(&str, &[&[u8]]); 3] = [
    (
        "lib/ferry/mpich",
        &[
            b"libmpi.so.12",
            b"libmpich.so.12",
            b"libmpifort.so.12",
            b"libmpichfort.so.12",
            b"libmpi.so.0",
            b"libmpifort.so.0",
        ],
    ),
    ("lib/ferry/openmpi", &[b"libmpi.so.40", b"libmpi_mpifh.so.40", b"libmpi_usempif08.so.40"]),
    ("lib", &[b"libmpi_abi.so.1", b"libmpifort_ferry.so.1"]),
];
/// Stand-ins for libraries that Open MPI's Fortran wrapper links and programs never call. Only an MPI program that
/// names them gets them, because Open MPI's own tools, which a rank may run, need the real ones.
const OPEN_MPI_RUNTIME: (&str, &[&[u8]]) =
    ("lib/ferry/openmpi/runtime", &[b"libopen-pal.so.40", b"libopen-rte.so.40"]);
/// Enough for jemalloc, yet little enough for the smallest thread stacks, which it is taken from.
const ROOM_FOR_THREAD_LOCALS: &str = "glibc.rtld.optional_static_tls=6144";

pub fn apply(variables: &mut Variables, program: &Path, how: Redirect) {
    let Some(prefix) = ferry_params::install_prefix().filter(|_| how != Redirect::None) else {
        return;
    };
    // mpi4py's wheel would first try `libmpi.so`, which names no ABI and may be the system's.
    variables
        .entry("MPI4PY_LIBMPI".into())
        .or_insert_with(|| prefix.join(FACES[0].0).join("libmpi.so.12").into());

    let needs = Needs::of(program).unwrap_or_default();
    let face = needs.face_folder();
    if face.is_some() && needs.any_of(OPEN_MPI_RUNTIME.1) {
        prepend(variables, "LD_LIBRARY_PATH", &[prefix.join(OPEN_MPI_RUNTIME.0)]);
    }
    if let Some(folder) = face.filter(|_| how == Redirect::Auto && !needs.has_rpath) {
        return prepend(variables, "LD_LIBRARY_PATH", &[prefix.join(folder)]);
    }
    let folders = FACES.map(|(folder, _)| prefix.join(folder));
    prepend(variables, "LD_LIBRARY_PATH", &folders);
    let hook = prefix.join("lib/ferry/libferry_audit.so");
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
    Needs::of(program)?.face_folder()
}

/// What a program asks of the loader.
#[derive(Default)]
struct Needs {
    libraries: Vec<Vec<u8>>,
    /// An RPATH wins over the library path.
    has_rpath: bool,
}

impl Needs {
    fn of(program: &Path) -> Option<Self> {
        let file = &ReadCache::new(File::open(program).ok()?);
        let segments = elf::FileHeader64::<NativeEndian>::parse(file)
            .ok()?
            .program_headers(NativeEndian, file)
            .ok()?;
        let entries =
            segments.iter().find_map(|segment| segment.dynamic(NativeEndian, file).ok()?)?;
        let values = |tag| {
            entries
                .iter()
                .filter(move |entry| entry.tag32(NativeEndian) == Some(tag))
                .map(|entry| entry.d_val(NativeEndian))
        };
        let address = values(elf::DT_STRTAB).next()?;
        let strings = segments
            .iter()
            .filter(|segment| segment.p_type(NativeEndian) == elf::PT_LOAD)
            .find_map(|segment| {
                let within = address
                    .checked_sub(segment.p_vaddr(NativeEndian))
                    .filter(|&within| within < segment.p_filesz(NativeEndian))?;
                segment.p_offset(NativeEndian).checked_add(within)
            })?;
        let end = file.len().ok()?;
        let libraries = values(elf::DT_NEEDED).filter_map(|offset| {
            file.read_bytes_at_until(strings.checked_add(offset)?..end, 0).ok()
        });
        Some(Self {
            libraries: libraries.map(Vec::from).collect(),
            has_rpath: values(elf::DT_RPATH).next().is_some(),
        })
    }

    fn face_folder(&self) -> Option<&'static str> {
        let face_of =
            |name: &Vec<u8>| FACES.iter().find(|(_, sonames)| sonames.contains(&&name[..]));
        self.libraries.iter().find_map(face_of).map(|&(folder, _)| folder)
    }

    fn any_of(&self, sonames: &[&[u8]]) -> bool {
        self.libraries.iter().any(|name| sonames.contains(&&name[..]))
    }
}

/// `lib` may hold other software too, and a name with no version does not say which ABI is meant.
pub fn is_mpi_soname(name: &[u8]) -> bool {
    name.starts_with(b"libmpi") && name.windows(4).any(|part| part == b".so.")
}

/// Puts `first` at the front of a list, once, as `mpiexec` may be run by a rank.
fn prepend(variables: &mut Variables, name: &str, first: &[PathBuf]) {
    let old = variables.remove(OsStr::new(name)).filter(|old| !old.is_empty());
    let rest = old.iter().flat_map(env::split_paths).filter(|path| !first.contains(path));
    variables.insert(name.into(), join(first.iter().cloned().chain(rest)));
}

fn join(paths: impl Iterator<Item = PathBuf>) -> OsString {
    paths.map(PathBuf::into_os_string).collect::<Vec<_>>().join(OsStr::new(":"))
}
