//! Notices code in this process that was built for another face.
//!
//! The loader binds every `MPI_` name to just one library, so such code would pass it handles that mean
//! something else.

use std::ffi::CString;

use ferry_params::InstalledFace;

use crate::prelude::*;

/// A program or library that is loaded.
struct Loaded {
    path: CString,
    built_for: Option<&'static InstalledFace>,
}

/// An entry of an ELF file's dynamic section.
#[repr(C)]
struct Dynamic {
    tag: isize,
    value: usize,
}

const NEEDED: isize = 1;
const STRINGS: isize = 5;

/// Fails if anything in this process needs a face other than `face`, or has loaded one.
pub(crate) fn refuse_other_faces(face: &Face) -> Result<()> {
    let (loaded, own) = (loaded(), ["standard", "mpich", "openmpi"][face.flavor as usize]);
    let user = |is_own| {
        loaded
            .iter()
            .find_map(|it| Some((it, it.built_for.filter(|it| (it.name == own) == is_own)?)))
    };
    if let (Some((ours, own)), Some((theirs, other))) = (user(true), user(false)) {
        let (ours, theirs) = (ours.name(), theirs.name());
        return fail(
            ErrorClass::Other,
            format!(
                "{theirs} was built for {}, but {ours} for {}; rebuild {ours} with `mpicc --abi={}`",
                other.title, own.title, other.name
            ),
        );
    }
    let libraries = loaded.iter().filter(|it| it.path.to_string_lossy().contains("libmpi"));
    let mut faces = libraries.filter_map(|it| Some((flavor_of(&it.path)?, it)));
    match faces.find(|(flavor, _)| *flavor != face.flavor) {
        None => Ok(()),
        Some((other, library)) => fail(
            ErrorClass::Other,
            format!(
                "this process mixes code built for the {} with code built for the {} (it loads {}); \
                 build all its parts with one MPI",
                face.flavor.description(),
                other.description(),
                library.name(),
            ),
        ),
    }
}

impl Loaded {
    fn name(&self) -> String {
        if self.path.is_empty() { "the program".into() } else { self.path.to_string_lossy().into() }
    }
}

/// The program, and then its libraries in the order of loading.
fn loaded() -> Vec<Loaded> {
    extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        // SAFETY: the loader passes the description of a loaded file, and the vector from below.
        unsafe {
            let (path, built_for) =
                (CStr::from_ptr((*object).dlpi_name).into(), needed_face(&*object));
            (*all.cast::<Vec<Loaded>>()).push(Loaded { path, built_for });
        }
        0
    }
    let mut all = Vec::new();
    // SAFETY: `visit` gets the vector that it expects.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut all).cast()) };
    all
}

/// # Safety
/// `object` describes a file that stays loaded.
unsafe fn needed_face(object: &libc::dl_phdr_info) -> Option<&'static InstalledFace> {
    let base = object.dlpi_addr as usize;
    // SAFETY: the loader has itself followed these headers, entries and names.
    unsafe {
        let segments = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
        let section = segments.iter().find(|segment| segment.p_type == libc::PT_DYNAMIC)?;
        let first = base.wrapping_add(section.p_vaddr as usize) as *const Dynamic;
        let entries = || (0..).map(|index| &*first.add(index)).take_while(|entry| entry.tag != 0);
        let strings = entries().find(|entry| entry.tag == STRINGS)?.value;
        // The loader adds the base itself, unless the section is read-only.
        let strings = if strings < base { base.wrapping_add(strings) } else { strings };
        let names = entries().filter(|entry| entry.tag == NEEDED);
        let mut names = names.map(|entry| CStr::from_ptr((strings + entry.value) as *const _));
        names.find_map(|name| InstalledFace::of_soname(name.to_bytes()))
    }
}

fn flavor_of(path: &CStr) -> Option<Flavor> {
    // SAFETY: nothing new is loaded. Only a face exports this symbol, and it is a `Flavor`.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD).as_mut()?;
        let flavor =
            libc::dlsym(library, c"ferry_mpi_face".as_ptr()).cast::<Flavor>().as_ref().copied();
        libc::dlclose(library);
        flavor
    }
}
