//! NVIDIA's driver, as the few operations that the rest of this crate needs.

pub mod kernels;
mod loading;
mod sys;
#[cfg(test)]
mod tests;

pub use loading::is_installed;
pub use sys::{CUcontext as Context, CUevent as Event, CUmodule as Module, CUstream as Stream};

use crate::Result;
use crate::moves::Move;
use std::ffi::{CStr, CString, c_void};
use std::ops::Range;
use std::{fmt, ptr};
use sys::*;

const THREADS_PER_BLOCK: usize = 256;
/// Enough to fill any GPU. Each thread then takes several elements.
const MOST_BLOCKS: usize = 4096;

/// The errors that a kernel's fault leaves behind, for every later call to give.
const FAULTS: Range<CUresult> = CUDA_ERROR_ILLEGAL_ADDRESS..CUDA_ERROR_NOT_PERMITTED;

pub struct Driver(Functions);

/// A call of the driver's that failed.
#[derive(Debug)]
pub struct Error {
    function: &'static str,
    code: CUresult,
}

/// Memory that the driver knows.
#[derive(Clone, Debug)]
pub struct Allocation {
    pub range: Range<usize>,
    /// No two allocations of a process ever have the same.
    pub id: u64,
    /// Zero for memory that belongs to a GPU but to none of its contexts.
    pub context: Context,
    pub ordinal: i32,
    /// Managed memory counts: neither the kernel nor an adapter can reach it, and on some GPUs the
    /// processor cannot while a kernel runs.
    pub is_on_device: bool,
    pub can_be_shared: bool,
}

impl Allocation {
    /// What stands for one that a failed driver no longer describes. The first copy will report the failure.
    fn lost(address: usize) -> Self {
        Self {
            range: address..usize::MAX,
            id: 0,
            context: 0,
            ordinal: 0,
            is_on_device: true,
            can_be_shared: false,
        }
    }
}

fn is_readable(address: usize) -> bool {
    // SAFETY: the kernel checks the address. It is given as a path only for that.
    let is_refused = unsafe { libc::access(address as *const _, libc::F_OK) } != 0;
    !is_refused || std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
}

/// What opens an allocation to another process.
pub type Handle = [u8; 64];

/// The driver, with a context made current on this thread for as long as this lives.
pub struct Current {
    driver: &'static Driver,
    capture_mode: CUstreamCaptureMode,
}

macro_rules! call {
    ($driver:expr, $function:ident($($argument:expr),*)) => {{
        // SAFETY: the driver checks handles and device addresses. Pointers lead to the caller's variables.
        let code = unsafe { ($driver.0.$function)($($argument),*) };
        if code == CUDA_SUCCESS { Ok(()) } else { Err(Error { function: stringify!($function), code }) }
    }};
}

impl Driver {
    /// `None` for ordinary memory. A driver that is not started, or no longer, knows no other.
    pub fn allocation_at(&self, address: usize) -> Option<Allocation> {
        let mut attributes = [
            CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CU_POINTER_ATTRIBUTE_IS_MANAGED,
            CU_POINTER_ATTRIBUTE_CONTEXT,
            CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
            CU_POINTER_ATTRIBUTE_BUFFER_ID,
            CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            CU_POINTER_ATTRIBUTE_RANGE_SIZE,
            CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
        ];
        // The answers have several widths, and each reads the same from a zeroed word.
        let mut values = [0_usize; 8];
        let mut places = values.each_mut().map(|value| ptr::from_mut(value).cast::<c_void>());
        let asked = call!(
            self,
            cuPointerGetAttributes(8, attributes.as_mut_ptr(), places.as_mut_ptr(), address)
        );
        if let Err(Error { code, .. }) = asked {
            return (FAULTS.contains(&code) && !is_readable(address))
                .then(|| Allocation::lost(address));
        }
        let [kind, is_managed, context, ordinal, id, start, size, can_be_shared] = values;
        (kind != 0).then_some(Allocation {
            range: if size > 0 { start..start + size } else { address..usize::MAX },
            id: id as u64,
            context,
            ordinal: ordinal as i32,
            is_on_device: kind == CU_MEMORYTYPE_DEVICE as usize || is_managed != 0,
            can_be_shared: can_be_shared != 0 && size > 0,
        })
    }

    pub fn device_allocation_at(&self, address: usize) -> Option<Allocation> {
        self.allocation_at(address).filter(|allocation| allocation.is_on_device)
    }

    /// The context that the CUDA runtime uses for a GPU, which then stays alive.
    pub fn primary_context(&self, ordinal: i32) -> Result<Context> {
        let (mut device, mut context) = (0, 0);
        call!(self, cuDeviceGet(&mut device, ordinal))?;
        call!(self, cuDevicePrimaryCtxRetain(&mut context, device)).map(|()| context)
    }

    pub fn enter(&'static self, context: Context) -> Result<Current> {
        call!(self, cuCtxPushCurrent_v2(context))?;
        // Or a wait here would spoil a graph that the program is capturing.
        let mut capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        _ = call!(self, cuThreadExchangeStreamCaptureMode(&mut capture_mode));
        Ok(Current { driver: self, capture_mode })
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        _ = call!(self.driver, cuThreadExchangeStreamCaptureMode(&mut self.capture_mode));
        _ = call!(self.driver, cuCtxPopCurrent_v2(&mut 0));
    }
}

/// Queues. What is put on a stream happens in order, and at the latest when it is waited for.
impl Current {
    pub fn driver(&self) -> &'static Driver {
        self.driver
    }

    pub fn new_stream(&self, follows_default_stream: bool) -> Result<Stream> {
        let flags = if follows_default_stream { CU_STREAM_DEFAULT } else { CU_STREAM_NON_BLOCKING };
        let mut stream = 0;
        call!(self.driver, cuStreamCreate(&mut stream, flags)).map(|()| stream)
    }

    pub fn new_event(&self) -> Result<Event> {
        let mut event = 0;
        call!(self.driver, cuEventCreate(&mut event, CU_EVENT_DISABLE_TIMING)).map(|()| event)
    }

    pub fn record(&self, event: Event, stream: Stream) -> Result<()> {
        call!(self.driver, cuEventRecord(event, stream))
    }

    pub fn wait_for(&self, event: Event) -> Result<()> {
        call!(self.driver, cuEventSynchronize(event))
    }

    pub fn finish(&self, stream: Stream) -> Result<()> {
        call!(self.driver, cuStreamSynchronize(stream))
    }

    /// # Safety
    /// Either end may be any memory, which is lent until the stream has come that far.
    pub unsafe fn copy(&self, from: usize, to: usize, len: usize, stream: Stream) -> Result<()> {
        call!(self.driver, cuMemcpyAsync(to, from, len, stream))
    }

    /// False if the driver does not take such rows. It has limits of its own on their distance.
    ///
    /// # Safety
    /// As for [`Self::copy`].
    pub unsafe fn copy_rows(&self, rows: Move, stream: Stream) -> Result<bool> {
        if rows.from_stride.min(rows.to_stride) < rows.width as isize {
            return Ok(false);
        }
        let description = CUDA_MEMCPY2D {
            srcMemoryType: CU_MEMORYTYPE_UNIFIED,
            srcDevice: rows.from,
            srcPitch: rows.from_stride as usize,
            dstMemoryType: CU_MEMORYTYPE_UNIFIED,
            dstDevice: rows.to,
            dstPitch: rows.to_stride as usize,
            WidthInBytes: rows.width,
            Height: rows.count,
            // SAFETY: it is made of integers.
            ..unsafe { std::mem::zeroed() }
        };
        match call!(self.driver, cuMemcpy2DAsync_v2(&description, stream)) {
            Err(Error { code: CUDA_ERROR_INVALID_VALUE, .. }) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    pub fn load_kernels(&self) -> Result<Module> {
        let (source, mut module) = (CString::new(kernels::source()).expect("PTX is text"), 0);
        call!(self.driver, cuModuleLoadData(&mut module, source.as_ptr().cast())).map(|()| module)
    }

    /// Runs a kernel in `rows` rows of blocks, each of which has up to `elements` to work on.
    ///
    /// # Safety
    /// `arguments` are the kernel's, and what they lead to is lent until the stream has come that far.
    pub unsafe fn launch(
        &self,
        (module, name): (Module, &str),
        (rows, elements): (usize, usize),
        arguments: &[usize],
        stream: Stream,
    ) -> Result<()> {
        let (name, mut kernel) = (CString::new(name).expect("a name is text"), 0);
        call!(self.driver, cuModuleGetFunction(&mut kernel, module, name.as_ptr()))?;
        let blocks = elements.div_ceil(THREADS_PER_BLOCK).clamp(1, MOST_BLOCKS / rows) as u32;
        let (threads, none) = (THREADS_PER_BLOCK as u32, ptr::null_mut());
        let mut parameter = arguments.as_ptr().cast_mut().cast::<c_void>();
        call!(
            self.driver,
            cuLaunchKernel(
                kernel,
                blocks,
                rows as u32,
                1,
                threads,
                1,
                1,
                0,
                stream,
                &mut parameter,
                none
            )
        )
    }
}

/// Memory. All of it goes with its context.
impl Current {
    /// Host memory that every GPU can reach at the same address.
    pub fn allocate_pinned(&self, len: usize) -> Result<usize> {
        let (mut address, flags) =
            (ptr::null_mut(), CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
        call!(self.driver, cuMemHostAlloc(&mut address, len, flags)).map(|()| address as usize)
    }

    pub fn allocate(&self, len: usize) -> Result<usize> {
        let mut address = 0;
        call!(self.driver, cuMemAlloc_v2(&mut address, len)).map(|()| address)
    }

    pub fn free(&self, address: usize) -> Result<()> {
        call!(self.driver, cuMemFree_v2(address))
    }

    pub fn share(&self, start: usize) -> Result<Handle> {
        let mut handle = CUipcMemHandle { reserved: [0; _] };
        call!(self.driver, cuIpcGetMemHandle(&mut handle, start)).map(|()| handle.reserved)
    }

    pub fn map(&self, reserved: Handle) -> Result<usize> {
        let (mut address, flags) = (0, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
        call!(self.driver, cuIpcOpenMemHandle_v2(&mut address, CUipcMemHandle { reserved }, flags))
            .map(|()| address)
    }

    pub fn unmap(&self, address: usize) -> Result<()> {
        call!(self.driver, cuIpcCloseMemHandle(address))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let driver = Driver::loaded().expect("it has just been called");
        let (mut name, mut meaning) = (ptr::null(), ptr::null());
        let is_known = call!(driver, cuGetErrorName(self.code, &mut name))
            .and(call!(driver, cuGetErrorString(self.code, &mut meaning)));
        write!(f, "{} failed with ", self.function.trim_end_matches("_v2"))?;
        if is_known.is_err() {
            return write!(f, "error {}", self.code);
        }
        // SAFETY: the driver has given two C strings.
        let [name, meaning] =
            [name, meaning].map(|it| unsafe { CStr::from_ptr(it) }.to_string_lossy());
        write!(f, "{name} ({meaning})")
    }
}
