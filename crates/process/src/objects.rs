//! The program and its libraries, as the loader has mapped them.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;

/// The program or a library.
pub struct LoadedFile<'a> {
    /// Empty for the program.
    pub name: &'a CStr,
    /// What the loader added to the file's own addresses.
    pub base: usize,
    segments: &'a [libc::Elf64_Phdr],
}

impl LoadedFile<'_> {
    /// The addresses of the segments of one kind, such as `PT_LOAD`.
    pub fn segments(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        self.segments.iter().filter(move |it| it.p_type == kind).map(|it| {
            let start = self.base.wrapping_add(it.p_vaddr as usize);
            start..start + it.p_memsz as usize
        })
    }

    /// The names of the symbols that it imports and exports, and of the libraries that it needs.
    pub fn dynamic_names(&self) -> impl Iterator<Item = &[u8]> {
        const DT_STRTAB: usize = 5;
        const DT_STRSZ: usize = 10;
        let table = self.segments(libc::PT_DYNAMIC).next().and_then(|segment| {
            let count = segment.len() / size_of::<[usize; 2]>();
            // SAFETY: the segment is mapped, and holds pairs of a tag and a value.
            let entries =
                unsafe { std::slice::from_raw_parts(segment.start as *const [usize; 2], count) };
            let value = |tag| Some(entries.iter().find(|entry| entry[0] == tag)?[1]);
            let (start, len) = (value(DT_STRTAB)?, value(DT_STRSZ)?);
            // The loader has added the base, unless the segment is read-only.
            let start = [start, start.wrapping_add(self.base)]
                .into_iter()
                .find(|&start| self.mapping_of(start).is_some_and(|it| start + len <= it.end))?;
            // SAFETY: that range is mapped.
            Some(unsafe { std::slice::from_raw_parts(start as *const u8, len) })
        });
        table.unwrap_or_default().split(|&byte| byte == 0)
    }

    /// The mapped part of this file in which `address` lies.
    pub fn mapping_of(&self, address: usize) -> Option<Range<usize>> {
        self.segments(libc::PT_LOAD).find(|mapping| mapping.contains(&address))
    }
}

/// The first answer that `ask` gives. No file is unloaded meanwhile, and nothing is allocated.
pub fn find_in_loaded_files<R>(mut ask: impl FnMut(&LoadedFile) -> Option<R>) -> Option<R> {
    type Visit<'a> = &'a mut dyn FnMut(&LoadedFile) -> bool;
    extern "C" fn step(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader passes a description of a loaded file, and the argument it was given.
        unsafe {
            let file = LoadedFile {
                name: CStr::from_ptr((*info).dlpi_name),
                base: (*info).dlpi_addr as usize,
                segments: std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into()),
            };
            (*visit.cast::<Visit>())(&file).into()
        }
    }
    let mut answer = None;
    let mut visit: Visit = &mut |file| {
        answer = ask(file);
        answer.is_some()
    };
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visit).cast()) };
    answer
}
