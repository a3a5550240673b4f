//! What a program or library asks of the loader and the linker.

use std::fs::File;
use std::path::Path;

use object::read::archive::ArchiveFile;
use object::read::elf::{Dyn, ElfFile64, FileHeader, ProgramHeader};
use object::{NativeEndian, Object, ObjectSymbol, ReadCache, ReadRef, elf};

/// What a program or shared library asks of the loader.
#[derive(Default)]
pub struct Needs {
    /// Their sonames.
    pub libraries: Vec<Vec<u8>>,
    /// An RPATH wins over the library path.
    pub has_rpath: bool,
}

impl Needs {
    /// `None` if the file is of another kind, or cannot be read.
    pub fn of(program: &Path) -> Option<Self> {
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
}

/// Whether an object file, or one in an archive, uses a symbol that begins with `prefix` and is defined elsewhere.
pub fn imports_any(path: &Path, prefix: &str) -> bool {
    let imports = |bytes: &[u8]| {
        ElfFile64::<NativeEndian>::parse(bytes).is_ok_and(|object| {
            let mut imported = object.symbols().filter(|it| it.is_undefined());
            imported.any(|it| it.name().is_ok_and(|name| name.starts_with(prefix)))
        })
    };
    let bytes = &std::fs::read(path).unwrap_or_default()[..];
    match ArchiveFile::parse(bytes) {
        Ok(archive) => archive.members().flatten().flat_map(|it| it.data(bytes)).any(imports),
        Err(_) => imports(bytes),
    }
}
