//! PMIx, through the launcher's own client library, loaded at run time.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::time::{Duration, Instant};
use std::{env, ptr, slice, thread};

use ferry_process::{ClosedStreams, naming_threads, spawn_thread};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use super::{Facts, Store};
use crate::abort::Aborter;
use crate::error::{Context, Error, Result};

/// Overrides where the client library is looked for.
const LIBRARY_VARIABLE: &str = "FERRY_PMIX_LIBRARY";
const LIBRARY: &str = "libpmix.so.2";
/// The interrupted thread may hold a lock that `PMIx_Abort` needs.
const ABORT_PATIENCE: Duration = Duration::from_secs(5);

ferry_foreign_layouts::declarations! {
    headers ["pmix.h"], package "pmix";
    constants {
        PMIX_RANK_WILDCARD: u32 = u32::MAX - 1;
        PMIX_GLOBAL: u8 = 3;
        PMIX_BOOL: u16 = 1;
        PMIX_STRING: u16 = 3;
        PMIX_UINT32: u16 = 14;
        PMIX_BYTE_OBJECT: u16 = 27;
        PMIX_ERR_UNREACH: c_int = -25;
    }
    whole {
        Process = "pmix_proc_t" {
            namespace("nspace"): [u8; 256],
            rank: u32,
        }
        Value = "pmix_value_t" {
            kind("type"): u16,
            data: Data,
        }
        Bytes = "pmix_byte_object_t" {
            start("bytes"): *mut c_void,
            length("size"): usize,
        }
        Info = "pmix_info_t" {
            key: [u8; 512],
            flags: u32,
            value: Value,
        }
    }
    prefixes {}
}

/// The members of a value's union that are used.
#[derive(Clone, Copy)]
#[repr(C)]
pub union Data {
    flag: bool,
    number: u32,
    text: *mut c_char,
    bytes: Bytes,
    largest: [usize; 3],
}

pub(super) struct Pmix {
    me: Process,
    put: unsafe extern "C" fn(u8, *const c_char, *const Value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    fence: unsafe extern "C" fn(*const Process, usize, *const Info, usize) -> c_int,
    get: unsafe extern "C" fn(
        *const Process,
        *const c_char,
        *const Info,
        usize,
        *mut *mut Value,
    ) -> c_int,
    abort: unsafe extern "C" fn(c_int, *const c_char, *const Process, usize) -> c_int,
    finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
}

/// Identifies the launch, if a PMIx server started this process.
pub(super) fn offered() -> Option<String> {
    Some(format!("pmix:{}:{}", env::var("PMIX_NAMESPACE").ok()?, env::var("PMIX_RANK").ok()?))
}

impl Pmix {
    pub fn connect() -> Result<Self> {
        let path = env::var(LIBRARY_VARIABLE).unwrap_or_else(|_| LIBRARY.into());
        let unusable = |error: libloading::Error| {
            let cause = std::error::Error::source(&error)
                .map_or_else(|| error.to_string(), ToString::to_string);
            Error::Launcher(format!(
                "the launcher speaks PMIx, but its library cannot be used ({cause}); name it in {LIBRARY_VARIABLE}"
            ))
        };
        ClosedStreams::reserve_for_good();
        // SAFETY: the signatures are those of the PMIx standard, and the library is never unloaded.
        unsafe {
            let library = Library::open(Some(&path), RTLD_NOW | RTLD_GLOBAL).map_err(unusable)?;
            let init: unsafe extern "C" fn(*mut Process, *const Info, usize) -> c_int =
                *library.get("PMIx_Init").map_err(unusable)?;
            let mut pmix = Self {
                me: Process { namespace: [0; 256], rank: 0 },
                put: *library.get("PMIx_Put").map_err(unusable)?,
                commit: *library.get("PMIx_Commit").map_err(unusable)?,
                fence: *library.get("PMIx_Fence").map_err(unusable)?,
                get: *library.get("PMIx_Get").map_err(unusable)?,
                abort: *library.get("PMIx_Abort").map_err(unusable)?,
                finalize: *library.get("PMIx_Finalize").map_err(unusable)?,
            };
            library.into_raw();
            check(
                "PMIx_Init",
                naming_threads(c"ferry-pmix", || init(&mut pmix.me, ptr::null(), 0)),
            )?;
            Ok(pmix)
        }
    }

    fn number(&mut self, rank: u32, key: &str) -> Result<u32> {
        // SAFETY: `read` has checked that the value holds this member.
        self.read(rank, key, PMIX_UINT32, |data| unsafe { data.number })
    }

    fn read<T>(
        &mut self,
        rank: u32,
        key: &str,
        kind: u16,
        take: impl FnOnce(&Data) -> T,
    ) -> Result<T> {
        let mut value = ptr::null_mut();
        // SAFETY: all pointers are to live values of the types that PMIx_Get takes.
        let status = unsafe {
            (self.get)(
                &Process { rank, ..self.me },
                c_text(key).as_ptr(),
                ptr::null(),
                0,
                &mut value,
            )
        };
        check(&format!("PMIx_Get of {key}"), status)?;
        // SAFETY: on success the caller owns a value from malloc, if any.
        let taken = unsafe { value.as_ref() }
            .filter(|value| value.kind == kind)
            .map(|value| take(&value.data));
        // SAFETY: as above; it is not used again.
        unsafe { libc::free(value.cast()) };
        taken.ok_or_else(|| {
            Error::Launcher(format!("PMIx gave a value of the wrong type for {key}"))
        })
    }
}

impl Store for Pmix {
    fn facts(&mut self) -> Result<Facts> {
        Ok(Facts {
            rank: self.me.rank,
            size: self.number(PMIX_RANK_WILDCARD, "pmix.job.size")?,
            app_number: self.number(self.me.rank, "pmix.appnum").unwrap_or(0),
            universe_size: self.number(PMIX_RANK_WILDCARD, "pmix.univ.size").unwrap_or(0),
        })
    }

    /// Each rank's `pmix.nodeid` would not do: Slurm 20.11 to 24.11 give all the number of the node that asks.
    fn neighbours(&mut self, _: &Facts) -> Option<Vec<u32>> {
        // SAFETY: `read` has checked that the value holds a C string, which comes from malloc and is ours.
        let list = self.read(PMIX_RANK_WILDCARD, "pmix.lpeers", PMIX_STRING, |data| unsafe {
            let list = (!data.text.is_null()).then(|| CStr::from_ptr(data.text).to_owned());
            libc::free(data.text.cast());
            list
        });
        list.ok()??.to_str().ok()?.split(',').map(|rank| rank.parse().ok()).collect()
    }

    fn put(&mut self, _rank: u32, key: &str, value: &[u8]) -> Result<()> {
        let mut data = Data { largest: [0; 3] };
        data.bytes = Bytes { start: value.as_ptr().cast_mut().cast(), length: value.len() };
        let key = c_text(&format!("ferry.{key}"));
        // SAFETY: PMIx_Put copies the key and the bytes, and changes neither.
        check("PMIx_Put", unsafe {
            (self.put)(PMIX_GLOBAL, key.as_ptr(), &Value { kind: PMIX_BYTE_OBJECT, data })
        })
    }

    fn fence(&mut self) -> Result<()> {
        const COLLECT: &[u8] = b"pmix.collect";
        let mut collect = Info {
            key: [0; 512],
            flags: 0,
            value: Value { kind: PMIX_BOOL, data: Data { largest: [0; 3] } },
        };
        collect.key[..COLLECT.len()].copy_from_slice(COLLECT);
        collect.value.data.flag = true;
        // SAFETY: the library is initialised, and both arrays have the one element stated.
        unsafe {
            check("PMIx_Commit", (self.commit)())?;
            check(
                "PMIx_Fence",
                (self.fence)(&Process { rank: PMIX_RANK_WILDCARD, ..self.me }, 1, &collect, 1),
            )
        }
    }

    fn get(&mut self, rank: u32, key: &str) -> Result<Vec<u8>> {
        // SAFETY: `read` has checked that the value holds bytes, which come from malloc and are ours.
        self.read(rank, &format!("ferry.{key}"), PMIX_BYTE_OBJECT, |data| unsafe {
            let Bytes { start, length } = data.bytes;
            let copy = if start.is_null() {
                Vec::new()
            } else {
                slice::from_raw_parts(start.cast::<u8>(), length).to_vec()
            };
            libc::free(start);
            copy
        })
    }

    /// `PMIx_Abort` allocates and takes locks, so a thread stands by to call it.
    fn aborter(&mut self) -> Result<Aborter> {
        static STATUS: AtomicI32 = AtomicI32::new(-1);
        static IS_DONE: AtomicBool = AtomicBool::new(false);
        let abort = self.abort;
        let caller = spawn_thread("ferry-abort", move || {
            while STATUS.load(SeqCst) < 0 {
                thread::park();
            }
            // SAFETY: the message is a C string; no list of processes means all of them.
            unsafe { abort(STATUS.load(SeqCst), c"a rank aborted".as_ptr(), ptr::null(), 0) };
            IS_DONE.store(true, SeqCst);
        })
        .to("start a thread (see `ulimit -u`)")?;
        Ok(Box::new(move |status| {
            STATUS.store(status.into(), SeqCst);
            caller.unpark();
            let start = Instant::now();
            while !IS_DONE.load(SeqCst) && start.elapsed() < ABORT_PATIENCE {
                thread::sleep(Duration::from_millis(1));
            }
        }))
    }

    fn finalize(&mut self) {
        // SAFETY: the library is initialised, and this is the last call into it.
        unsafe { (self.finalize)(ptr::null(), 0) };
    }
}

fn check(call: &str, status: c_int) -> Result<()> {
    match status {
        0 => Ok(()),
        // `PMIx_Init` has found no server, and carries on alone.
        PMIX_ERR_UNREACH => {
            Err(Error::Launcher(format!("{call} cannot reach the launcher's PMIx server")))
        }
        _ => Err(Error::Launcher(format!("{call} failed with PMIx status {status}"))),
    }
}

fn c_text(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}
