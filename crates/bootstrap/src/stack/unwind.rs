//! Follows a thread's calls outwards, by the unwinding tables of the loaded files.
//!
//! The C runtime's unwinder believes what it finds on the stack, and so crashes on a coroutine's
//! made-up return address. This one checks every address, and just stops. It allocates nothing.

use std::arch::asm;
use std::slice;

use ferry_process::{LoadedFile, find_in_loaded_files};
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, Encoding, EndianSlice, FrameDescriptionEntry,
    NativeEndian, Operation, Register, RegisterRule, UnwindContext, UnwindContextStorage,
    UnwindExpression, UnwindSection, UnwindTableRow,
};

use self::machine::{FRAME_POINTER, STACK_POINTER};

/// No page is smaller.
const PAGE: usize = 4096;

type Bytes<'a> = EndianSlice<'a, NativeEndian>;
type Entries<'a> = EhFrame<Bytes<'a>>;
type Row = UnwindTableRow<usize, OnStack>;

/// A file's `.eh_frame_hdr` and `.eh_frame`, each with the address at which it is loaded.
pub struct Tables<'a> {
    pub index: (usize, &'a [u8]),
    pub entries: (usize, &'a [u8]),
}

/// The way from one instruction to its caller, where that is a matter of offsets alone.
#[derive(Clone, Copy)]
pub(super) struct Step {
    /// The caller's stack pointer is this register plus `size`.
    base: Register,
    size: i32,
    /// From there.
    return_address: i32,
    frame_pointer: Option<i32>,
}

/// The registers that unwinding needs, as they are in one frame.
#[derive(Clone, Copy)]
pub struct Registers {
    next_instruction: usize,
    stack_pointer: usize,
    frame_pointer: usize,
    /// The return address, on a processor that keeps it in a register.
    link: Option<usize>,
    /// The frame was stopped at `next_instruction`, and not by a call just before it.
    is_interrupted: bool,
}

/// Gives `visit` an address just past the current instruction of each frame from `start` outwards,
/// for as long as it returns true.
pub fn walk(start: Registers, mut visit: impl FnMut(usize) -> bool) {
    let (mut next, mut memory) = (Some(start), Memory::default());
    while let Some(frame) = next {
        let address = frame.instruction();
        if !visit(address.wrapping_add(1)) {
            return;
        }
        next = find_in_loaded_files(|file| {
            file.mapping_of(address)?;
            Some(Tables::of(file).and_then(|it| frame.caller(&it, &mut |at| memory.read(at))))
        })
        .flatten();
    }
}

impl<'a> Tables<'a> {
    fn of(file: &'a LoadedFile) -> Option<Self> {
        let index_at = file.segments(libc::PT_GNU_EH_FRAME).next()?.start;
        let (index, bases) = (bytes_from(file, index_at)?, BaseAddresses::default());
        let parsed = EhFrameHdr::new(index, NativeEndian)
            .parse(&bases.set_eh_frame_hdr(index_at as u64), size_of::<usize>() as u8);
        let entries_at = parsed.ok()?.eh_frame_ptr().direct().ok()? as usize;
        Some(Self {
            index: (index_at, index),
            entries: (entries_at, bytes_from(file, entries_at)?),
        })
    }

    /// Lends `read` the rules that hold at `address`.
    fn with_row<R>(
        &self,
        address: usize,
        read: impl FnOnce(&Entries, &FrameDescriptionEntry<Bytes>, &Row) -> Option<R>,
    ) -> Option<R> {
        let bases = BaseAddresses::default().set_eh_frame_hdr(self.index.0 as u64);
        let bases = bases.set_eh_frame(self.entries.0 as u64);
        let index = EhFrameHdr::new(self.index.1, NativeEndian);
        let index = index.parse(&bases, size_of::<usize>() as u8).ok()?;
        let mut entries = EhFrame::new(self.entries.1, NativeEndian);
        entries.set_vendor(machine::VENDOR);
        let (address, mut context) = (address as u64, UnwindContext::<usize, OnStack>::new_in());
        let function = index
            .table()?
            .fde_for_address(&entries, &bases, address, Entries::cie_from_offset)
            .ok()?;
        let row = function.unwind_info_for_address(&entries, &bases, &mut context, address).ok()?;
        read(&entries, &function, row)
    }
}

impl Step {
    pub(super) fn at(file: &LoadedFile, address: usize) -> Option<Self> {
        Tables::of(file)?.with_row(address, |_, function, row| {
            let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
            let place_of = |register| match row.register(register) {
                RegisterRule::Offset(offset) => i32::try_from(offset).ok(),
                _ => None,
            };
            Some(Self {
                base: register,
                size: offset.try_into().ok()?,
                return_address: place_of(function.cie().return_address_register())?,
                frame_pointer: place_of(FRAME_POINTER),
            })
        })
    }

    /// `is_real` says that `from` is surely a frame of this thread.
    #[inline]
    pub(super) fn take(
        &self,
        from: &Registers,
        memory: &mut Memory,
        is_real: bool,
    ) -> Option<Registers> {
        let stack_pointer = from.plus(self.base, self.size.into())?;
        let mut read = |offset: i32| {
            let address = stack_pointer.wrapping_add_signed(offset as isize);
            if is_real {
                memory.readable_page = Some(address / PAGE);
            }
            memory.read(address)
        };
        Some(Registers {
            frame_pointer: self.frame_pointer.map_or(Some(from.frame_pointer), &mut read)?,
            next_instruction: read(self.return_address)? & machine::ADDRESS_BITS,
            stack_pointer,
            link: None,
            is_interrupted: false,
        })
    }
}

impl Registers {
    /// An address within the frame's current instruction.
    pub fn instruction(&self) -> usize {
        self.next_instruction.wrapping_sub((!self.is_interrupted).into())
    }

    #[inline]
    pub(super) fn next_instruction(&self) -> usize {
        self.next_instruction
    }

    /// The next frame outwards, by the tables of this one's file. `read` gives the words of the stack.
    pub fn caller(
        &self,
        tables: &Tables,
        read: &mut dyn FnMut(usize) -> Option<usize>,
    ) -> Option<Self> {
        tables.with_row(self.instruction(), |entries, function, row| {
            self.follow(entries, function, row, read)
        })
    }

    fn follow(
        &self,
        entries: &Entries,
        function: &FrameDescriptionEntry<Bytes>,
        row: &Row,
        read: &mut dyn FnMut(usize) -> Option<usize>,
    ) -> Option<Self> {
        let encoding = function.cie().encoding();
        let stack_pointer = match row.cfa() {
            &CfaRule::RegisterAndOffset { register, offset } => self.plus(register, offset)?,
            CfaRule::Expression(formula) => self.evaluate(formula, entries, encoding, read)?,
        };
        let mut restore = |register, unchanged| match row.register(register) {
            RegisterRule::Undefined | RegisterRule::SameValue => unchanged,
            RegisterRule::Offset(offset) => {
                read(stack_pointer.wrapping_add_signed(offset as isize))
            }
            RegisterRule::Expression(formula) => {
                let place = self.evaluate(&formula, entries, encoding, read)?;
                read(place)
            }
            _ => None,
        };
        let return_address = restore(function.cie().return_address_register(), self.link)?;
        Some(Self {
            next_instruction: return_address & machine::ADDRESS_BITS,
            stack_pointer,
            frame_pointer: restore(FRAME_POINTER, Some(self.frame_pointer)).unwrap_or(0),
            link: None,
            is_interrupted: function.is_signal_trampoline(),
        })
    }

    #[inline]
    fn plus(&self, register: Register, offset: i64) -> Option<usize> {
        let value = match register {
            STACK_POINTER => self.stack_pointer,
            FRAME_POINTER => self.frame_pointer,
            _ => return None,
        };
        Some(value.wrapping_add_signed(offset as isize))
    }

    /// Knows the formulas of signal frames and of functions that realign their stack.
    fn evaluate(
        &self,
        formula: &UnwindExpression<usize>,
        entries: &Entries,
        encoding: Encoding,
        read: &mut dyn FnMut(usize) -> Option<usize>,
    ) -> Option<usize> {
        let (mut steps, mut value) = (formula.get(entries).ok()?.operations(encoding), None);
        while let Some(step) = steps.next().ok()? {
            value = Some(match step {
                Operation::RegisterOffset { register, offset, .. } => {
                    self.plus(register, offset)?
                }
                Operation::Deref { .. } => read(value?)?,
                _ => return None,
            });
        }
        value
    }
}

/// From `address` to the end of the mapping that holds it.
fn bytes_from<'a>(file: &'a LoadedFile, address: usize) -> Option<&'a [u8]> {
    let length = file.mapping_of(address)?.end - address;
    // SAFETY: the loader has mapped this, and keeps it while `file` lives.
    Some(unsafe { slice::from_raw_parts(address as *const u8, length) })
}

/// Reads words that may not be there.
#[derive(Default)]
pub(super) struct Memory {
    readable_page: Option<usize>,
}

impl Memory {
    #[inline]
    fn read(&mut self, address: usize) -> Option<usize> {
        let page = Some(address / PAGE);
        if !address.is_multiple_of(align_of::<usize>())
            || (page != self.readable_page && !is_readable(address))
        {
            return None;
        }
        self.readable_page = page;
        // SAFETY: the word is aligned, and the kernel could read its page.
        Some(unsafe { (address as *const usize).read_volatile() })
    }
}

/// A futex wait of no length has the kernel read the word, and unlike `process_vm_readv` it is
/// allowed in every container.
fn is_readable(address: usize) -> bool {
    let (wait, no_time) =
        (libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: the kernel checks the address, and writes nothing.
    let outcome = unsafe { libc::syscall(libc::SYS_futex, address, wait, u32::MAX, &no_time) };
    let error = std::io::Error::last_os_error().raw_os_error();
    outcome == 0 || matches!(error, Some(libc::EAGAIN | libc::ETIMEDOUT))
}

struct OnStack;

impl UnwindContextStorage<usize> for OnStack {
    type Rules = [(Register, RegisterRule<usize>); 32];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

#[cfg(target_arch = "x86_64")]
mod machine {
    use super::*;

    pub const STACK_POINTER: Register = gimli::X86_64::RSP;
    pub const FRAME_POINTER: Register = gimli::X86_64::RBP;
    pub const VENDOR: gimli::Vendor = gimli::Vendor::Default;
    pub const ADDRESS_BITS: usize = usize::MAX;

    impl Registers {
        /// Those of the calling function, which must not return before they have been used.
        #[inline(always)]
        pub fn here() -> Self {
            let (next_instruction, stack_pointer, frame_pointer);
            // SAFETY: only copies registers.
            unsafe {
                asm!(
                    "lea rax, [rip]; mov rcx, rsp; mov rdx, rbp",
                    out("rax") next_instruction,
                    out("rcx") stack_pointer,
                    out("rdx") frame_pointer,
                );
            }
            Self {
                next_instruction,
                stack_pointer,
                frame_pointer,
                link: None,
                is_interrupted: false,
            }
        }

        pub fn at_signal(context: &libc::ucontext_t) -> Self {
            let saved = |register| context.uc_mcontext.gregs[register as usize] as usize;
            Self {
                next_instruction: saved(libc::REG_RIP),
                stack_pointer: saved(libc::REG_RSP),
                frame_pointer: saved(libc::REG_RBP),
                link: None,
                is_interrupted: true,
            }
        }

        /// Those of a thread that a tracer has stopped.
        pub fn at_stop(saved: &libc::user_regs_struct) -> Self {
            Self {
                next_instruction: saved.rip as usize,
                stack_pointer: saved.rsp as usize,
                frame_pointer: saved.rbp as usize,
                link: None,
                is_interrupted: true,
            }
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod machine {
    use super::*;

    pub const STACK_POINTER: Register = gimli::AArch64::SP;
    pub const FRAME_POINTER: Register = gimli::AArch64::X29;
    pub const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
    /// The bits above these may hold a return address's signature.
    pub const ADDRESS_BITS: usize = (1 << 48) - 1;

    impl Registers {
        /// Those of the calling function, which must not return before they have been used.
        #[inline(always)]
        pub fn here() -> Self {
            let (next_instruction, stack_pointer, frame_pointer);
            // SAFETY: only copies registers. Naming the link register makes the function save it first.
            unsafe {
                asm!(
                    "mov x1, sp; mov x2, x29; adr x0, .",
                    out("x0") next_instruction,
                    out("x1") stack_pointer,
                    out("x2") frame_pointer,
                    out("lr") _,
                );
            }
            Self {
                next_instruction,
                stack_pointer,
                frame_pointer,
                link: None,
                is_interrupted: false,
            }
        }

        pub fn at_signal(context: &libc::ucontext_t) -> Self {
            let saved = &context.uc_mcontext;
            Self {
                next_instruction: saved.pc as usize,
                stack_pointer: saved.sp as usize,
                frame_pointer: saved.regs[29] as usize,
                link: Some(saved.regs[30] as usize),
                is_interrupted: true,
            }
        }

        /// Those of a thread that a tracer has stopped.
        pub fn at_stop(saved: &libc::user_regs_struct) -> Self {
            Self {
                next_instruction: saved.pc as usize,
                stack_pointer: saved.sp as usize,
                frame_pointer: saved.regs[29] as usize,
                link: Some(saved.regs[30] as usize),
                is_interrupted: true,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn made_up_registers_end_the_walk() {
        let (here, mut random) = (Registers::here(), fastrand::Rng::with_seed(1));
        let junk: Vec<_> = (0..4096)
            .map(|_| if random.bool() { here.next_instruction } else { random.usize(..) })
            .collect();
        for place in [0, 8, usize::MAX - 7, 0xdead_dead_dead_dea8, junk.as_ptr() as usize] {
            let mut frames = 0;
            walk(Registers { stack_pointer: place, frame_pointer: place, ..here }, |_| {
                frames += 1;
                frames < 1000
            });
            assert!((1..1000).contains(&frames), "{frames} frames from {place:#x}");
        }
    }
}
