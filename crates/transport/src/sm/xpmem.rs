//! XPMEM, the kernel module that lets a process map the ordinary memory of another.

use super::attachments::Mapper;
use super::page_map::PageMap;
use crate::foreign::functions;
use rustix::process::{Resource, getrlimit};
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::{io, ptr};

const SONAME: &str = "libxpmem.so.0";
/// As for a file: only processes of this user may attach.
const OWNER_ONLY: usize = 0o600;

functions! {
    Api {
        fn version() -> c_int;
        fn make(*mut c_void, usize, c_int, *mut c_void) -> i64;
        fn get(i64, c_int, c_int, *mut c_void) -> i64;
        fn attach(Address, usize, *mut c_void) -> *mut c_void;
        fn detach(*mut c_void) -> c_int;
    }
}

ferry_foreign_layouts::declarations! {
    headers ["xpmem.h"], only_if "XPMEM_RDWR";
    constants {
        XPMEM_MAXADDR_SIZE: isize = -1;
        XPMEM_PERMIT_MODE: c_int = 1;
        XPMEM_RDWR: c_int = 2;
    }
    whole {
        Address = "struct xpmem_addr" {
            apid | offset: i64,
        }
    }
    prefixes {}
}

/// The module, with all of this process's addresses open to others until it exits.
pub struct Xpmem {
    api: Api,
    segment: i64,
    page_map: PageMap,
}

impl Xpmem {
    pub const DEVICE: &str = "/dev/xpmem";

    pub fn has_device() -> bool {
        std::path::Path::new(Self::DEVICE).exists()
    }

    pub fn open() -> Result<Self, String> {
        if !Self::has_device() {
            return Err(format!("this host has no {}", Self::DEVICE));
        } else if getrlimit(Resource::As).current.is_some() {
            return Err("other ranks' memory would count against `ulimit -v`".into());
        }
        let api = Api::load(SONAME, "xpmem_")?;
        let page_map = PageMap::open()?;
        let (len, mode) = (XPMEM_MAXADDR_SIZE as usize, OWNER_ONLY as *mut c_void);
        // SAFETY: neither pointer is followed.
        match unsafe { (api.make)(ptr::null_mut(), len, XPMEM_PERMIT_MODE, mode) } {
            ..=0 => Err(format!("cannot use {}: {}", Self::DEVICE, io::Error::last_os_error())),
            segment => Ok(Self { api, segment, page_map }),
        }
    }

    /// Such as `XPMEM 2.7.4`.
    pub fn about(&self) -> String {
        // SAFETY: takes nothing.
        let version = unsafe { (self.api.version)() };
        format!("XPMEM {}.{}.{}", version >> 16, version >> 12 & 0xf, version & 0xfff)
    }
}

impl Mapper for Xpmem {
    fn own_name(&self) -> u64 {
        self.segment as u64
    }

    /// The module does not notice when another process takes pages away, as it can with those of a file.
    fn can_lend(&self, range: Range<usize>) -> bool {
        self.page_map.is_anonymous(range)
    }

    fn permit(&self, name: u64) -> Option<u64> {
        // SAFETY: the pointer is not followed.
        let permit =
            unsafe { (self.api.get)(name as i64, XPMEM_RDWR, XPMEM_PERMIT_MODE, ptr::null_mut()) };
        (permit > 0).then_some(permit as u64)
    }

    fn attach(&self, permit: u64, range: Range<usize>) -> Option<*mut u8> {
        let address = Address { apid: permit as i64, offset: range.start as i64 };
        // SAFETY: a new mapping at an address of the kernel's choice.
        let base = unsafe { (self.api.attach)(address, range.len(), ptr::null_mut()) };
        (base != libc::MAP_FAILED).then_some(base.cast())
    }

    unsafe fn detach(&self, base: *mut u8, _len: usize) {
        // SAFETY: the caller's promise.
        unsafe { (self.api.detach)(base.cast()) };
    }
}

#[test]
fn prototypes_agree_with_the_header() {
    let in_c = |rust: &str| match rust {
        "c_int" => "int",
        "i64" => "long long",
        "usize" => "size_t",
        "*mut c_void" => "void *",
        "Address" => "struct xpmem_addr",
        other => panic!("what is {other} in C?"),
    };
    let mut claims = ferry_foreign_layouts::Claims::new(&["xpmem.h"]).only_if("XPMEM_RDWR");
    for &(name, result, arguments) in Api::PROTOTYPES {
        let arguments: Vec<_> = arguments.iter().map(|it| in_c(it)).collect();
        let arguments = if arguments.is_empty() { "void".into() } else { arguments.join(", ") };
        claims.function(&format!("xpmem_{name}"), &format!("{} ({arguments})", in_c(result)));
    }
    claims.check().unwrap();
}
