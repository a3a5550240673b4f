//! With any hook, the loader sets aside room for thread-local data before it has seen the program's
//! libraries, and refuses to start a program whose libraries need more. Such a program is started
//! again with enough room, before any of its code has run.

use core::arch::asm;
use core::ffi::{c_long, c_uint};
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicUsize};

use crate::{after, find_variable};

const TUNABLES: &[u8] = b"GLIBC_TUNABLES=";
const ROOM: &[u8] = b"glibc.rtld.optional_static_tls=";
/// Begins the setting that a restart appends. The loader ignores the name.
const RESTARTED: &[u8] = b":ferry.restarted=1:";
const CAPACITY: usize = 4096;
const LA_ACT_CONSISTENT: c_uint = 0;

/// Null once it is too late, or unsafe, to start again.
static ARGUMENTS: AtomicPtr<*const u8> = AtomicPtr::new(ptr::null_mut());
static ENVIRONMENT: AtomicPtr<*const u8> = AtomicPtr::new(ptr::null_mut());
/// The room that the environment asks for, what this start has, and what the libraries so far need.
static ASKED: AtomicUsize = AtomicUsize::new(0);
static GRANTED: AtomicUsize = AtomicUsize::new(0);
static NEEDED: AtomicUsize = AtomicUsize::new(0);

/// The start of `struct link_map`.
#[repr(C)]
pub struct Library {
    base: usize,
    name: *const u8,
}

/// `Elf64_Phdr`.
#[repr(C)]
struct Segment {
    kind: u32,
    _place: [u32; 7],
    _file_size: usize,
    size: usize,
    alignment: usize,
}

/// Reads the room from the environment, and takes out what a restart has put there.
///
/// # Safety
/// The arguments must be those that glibc passes to constructors.
pub unsafe fn prepare(arguments: *mut *const u8, environment: *mut *const u8) {
    // SAFETY: no read goes past the end of a string, and the environment may be written.
    unsafe {
        let Some((_, mut next)) = find_variable(environment, TUNABLES) else { return };
        let mut is_restarted = false;
        while *next != 0 {
            if let Some(digits) = after(next, ROOM) {
                GRANTED.store(number_at(digits), Relaxed);
                if !is_restarted {
                    ASKED.store(number_at(digits), Relaxed);
                }
            } else if after(next, RESTARTED).is_some() {
                (*next.cast_mut(), is_restarted) = (0, true);
            }
            next = next.add(1);
        }
        if can_restart(environment) {
            ARGUMENTS.store(arguments, Relaxed);
            ENVIRONMENT.store(environment, Relaxed);
        }
    }
}

/// Not under Valgrind, which the program would escape, nor if the loader was run as a command.
unsafe fn can_restart(environment: *mut *const u8) -> bool {
    const AT_BASE: usize = 7;
    // SAFETY: the auxiliary vector follows the environment, and ends with a key of zero.
    unsafe {
        let mut next = environment.cast::<usize>();
        while *next != 0 {
            next = next.add(1);
        }
        next = next.add(1);
        while *next != 0 && *next != AT_BASE {
            next = next.add(2);
        }
        let is_interpreter = *next == AT_BASE && *next.add(1) != 0;
        let Some((_, mut preloaded)) = find_variable(environment, b"LD_PRELOAD=") else {
            return is_interpreter;
        };
        while *preloaded != 0 && after(preloaded, b"vgpreload").is_none() {
            preloaded = preloaded.add(1);
        }
        is_interpreter && *preloaded == 0
    }
}

/// Hears that the loader has mapped a file. Asks for no calls about its symbols.
///
/// # Safety
/// `library` must be the loader's description of that file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn la_objopen(library: &Library, _: c_long, _: *mut usize) -> c_uint {
    // SAFETY: the name is a C string, which is empty for the program, whose room is set aside.
    unsafe {
        if !ARGUMENTS.load(Relaxed).is_null() && *library.name != 0 {
            let needed = NEEDED.load(Relaxed) + thread_local_bytes(library);
            NEEDED.store(needed, Relaxed);
            if needed > GRANTED.load(Relaxed) {
                restart(needed + ASKED.load(Relaxed));
            }
        }
    }
    0
}

/// Hears that the loader has mapped all that the program starts with.
#[unsafe(no_mangle)]
pub extern "C" fn la_activity(_: *mut usize, activity: c_uint) {
    if activity == LA_ACT_CONSISTENT {
        ARGUMENTS.store(ptr::null_mut(), Relaxed);
    }
}

unsafe fn thread_local_bytes(library: &Library) -> usize {
    const PT_TLS: u32 = 7;
    /// Where `Elf64_Ehdr` holds the place of the segments' table, and their number.
    const TABLE_AT: usize = 32;
    const COUNT_AT: usize = 56;
    let (header, mut bytes) = (library.base as *const u8, 0);
    // SAFETY: a library's header is at its base, unless it was linked for a fixed address. The
    // kernel then finds nothing to read there, or no header.
    unsafe {
        let is_mapped = system_call([MSYNC, library.base, 1, 0, 0]) == 0;
        if !is_mapped || after(header, b"\x7fELF").is_none() {
            return 0;
        }
        let table = header.add(*header.add(TABLE_AT).cast()).cast::<Segment>();
        for index in 0..*header.add(COUNT_AT).cast::<u16>() {
            let segment = &*table.add(index.into());
            if segment.kind == PT_TLS {
                bytes += segment.size + segment.alignment;
            }
        }
    }
    bytes
}

/// Returns only if the program cannot be run again.
unsafe fn restart(room: usize) {
    static PROGRAM: [AtomicU8; CAPACITY] = [const { AtomicU8::new(0) }; CAPACITY];
    static SETTING: [AtomicU8; CAPACITY] = [const { AtomicU8::new(0) }; CAPACITY];
    let (arguments, environment) = (ARGUMENTS.load(Relaxed), ENVIRONMENT.load(Relaxed));
    // SAFETY: `prepare` has stored both arrays, and both buffers keep a zero at their end.
    unsafe {
        let Some((entry, _)) = find_variable(environment, TUNABLES) else { return };
        let (old, mut slots) = (*entry, SETTING[..CAPACITY - 1].iter());
        let mut put = |byte| slots.next().map(|slot| slot.store(byte, Relaxed)).is_some();
        let mut next = old;
        while *next != 0 {
            put(*next);
            next = next.add(1);
        }
        RESTARTED.iter().for_each(|&byte| _ = put(byte));
        ROOM.iter().for_each(|&byte| _ = put(byte));
        for place in (0..=room.checked_ilog10().unwrap_or(0)).rev() {
            put(b'0' + (room.checked_div(10usize.pow(place)).unwrap_or(0) % 10) as u8);
        }
        let program = PROGRAM.as_ptr() as usize;
        let link = c"/proc/self/exe".as_ptr() as usize;
        if put(0) && system_call([READLINKAT, 0, link, program, CAPACITY - 1]) > 0 {
            *entry = SETTING.as_ptr().cast();
            system_call([EXECVE, program, arguments as usize, environment as usize, 0]);
            *entry = old;
        }
    }
}

unsafe fn number_at(mut digits: *const u8) -> usize {
    let mut number = 0usize;
    // SAFETY: the string's zero is no digit.
    unsafe {
        while (*digits).is_ascii_digit() {
            number = number.saturating_mul(10).saturating_add((*digits - b'0').into());
            digits = digits.add(1);
        }
    }
    number
}

const MSYNC: usize = if cfg!(target_arch = "x86_64") { 26 } else { 227 };
const EXECVE: usize = if cfg!(target_arch = "x86_64") { 59 } else { 221 };
const READLINKAT: usize = if cfg!(target_arch = "x86_64") { 267 } else { 78 };

unsafe fn system_call([number, a, b, c, d]: [usize; 5]) -> isize {
    let result;
    // SAFETY: the caller's arguments suit the call.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c,
            in("r10") d, out("rcx") _, out("r11") _);
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c, in("x3") d);
    }
    result
}
