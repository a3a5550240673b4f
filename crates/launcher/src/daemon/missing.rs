//! Names what a program that was built with another MPI needs and Ferry lacks.
//!
//! This runs only after the loader has given up on the program: one that never calls what is missing works.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;

use object::read::elf::ElfFile64;
use object::{NativeEndian, Object, ObjectSymbol, ReadCache, SymbolKind};

use super::redirect;

/// The status with which the loader ends a process.
pub const LOADER_FAILED: u8 = 127;
const NAMES_SHOWN: usize = 3;

/// A part of another MPI.
struct Part {
    /// What its symbols look like.
    has: fn(&str) -> bool,
    name: &'static str,
    remedy: &'static str,
}

const PARTS: [Part; 3] = [
    Part {
        has: |symbol| {
            symbol.to_lowercase().contains("mpi") && symbol.to_lowercase().contains("_f08")
        },
        name: "a part of another MPI's mpi_f08 module that Ferry lacks",
        remedy: "rebuild it with Ferry's mpifort",
    },
    Part {
        has: |symbol| starts_with_any(symbol, "_ZN3MPI _ZNK3MPI _ZTVN3MPI _ZTIN3MPI"),
        name: "the MPI:: classes of C++, which MPI-3.0 removed",
        remedy: "change it to MPI's C interface and rebuild it with Ferry's mpicxx",
    },
    Part {
        has: |symbol| {
            starts_with_any(
                symbol,
                "MPIX_ PMPIX_ mpix_ pmpix_ MPIR_ ompi_ OMPI_ __mpi_constants_MOD __mpi_types_MOD",
            )
        },
        name: "another MPI's extensions or internals",
        remedy: "rebuild it with Ferry's mpicc or mpifort",
    },
];

/// A sentence on what `program` lacks, if that is a part of its MPI.
pub fn explain(program: &Path) -> Option<String> {
    let folder = ferry_params::install_prefix()?.join(redirect::face_folder_of(program)?);
    // A variable that the program copies from a library is defined in both.
    let mut wanted = symbols(program, |is_defined, is_data| !is_defined || is_data);
    for library in fs::read_dir(folder).ok()?.flatten() {
        if redirect::is_mpi_soname(library.file_name().as_encoded_bytes()) {
            wanted = &wanted - &symbols(&library.path(), |is_defined, _| is_defined);
        }
    }
    PARTS.iter().find_map(|Part { has, name, remedy }| {
        let missing: Vec<_> = wanted.iter().map(String::as_str).filter(|it| has(it)).collect();
        let mut list = missing[..missing.len().min(NAMES_SHOWN)].join(", ");
        if missing.len() > NAMES_SHOWN {
            list += &format!(" and {} more", missing.len() - NAMES_SHOWN);
        }
        (!missing.is_empty())
            .then(|| format!("{} needs {name} ({list}); {remedy}", program.display()))
    })
}

/// The strong dynamic symbols that `choose` picks, given whether each is defined and whether it is a variable.
fn symbols(path: &Path, choose: fn(bool, bool) -> bool) -> BTreeSet<String> {
    let Ok(file) = File::open(path).map(ReadCache::new) else { return BTreeSet::new() };
    let Ok(elf) = ElfFile64::<NativeEndian, _>::parse(&file) else { return BTreeSet::new() };
    elf.dynamic_symbols()
        .filter(|it| !it.is_weak() && choose(!it.is_undefined(), it.kind() == SymbolKind::Data))
        .filter_map(|it| it.name().ok().map(String::from))
        .collect()
}

fn starts_with_any(symbol: &str, prefixes: &str) -> bool {
    prefixes.split(' ').any(|prefix| symbol.starts_with(prefix))
}
