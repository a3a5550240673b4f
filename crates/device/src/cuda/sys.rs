//! The part of `cuda.h` that is used, under its own names.

#![allow(non_camel_case_types, non_snake_case, clippy::upper_case_acronyms)]

use std::ffi::{c_char, c_int, c_uint, c_void};

macro_rules! header {
    (
        $(type $alias:ident = $meaning:ty;)*
        $(const $constant:ident: $kind:ty = $value:expr;)*
        $(struct $structure:ident { $($field:ident: $type:ty,)* })*
        $(fn $function:ident($($argument:ty),*);)*
    ) => {
        $(pub type $alias = $meaning;)*
        $(pub const $constant: $kind = $value;)*
        $(
            #[derive(Clone, Copy)]
            #[repr(C)]
            pub struct $structure { $(pub $field: $type,)* }
        )*

        pub struct Functions {
            $(pub $function: unsafe extern "C" fn($($argument),*) -> CUresult,)*
        }

        impl Functions {
            /// Fails with the name of a function that is missing.
            pub fn find(library: &libloading::os::unix::Library) -> Result<Self, &'static str> {
                Ok(Self {$(
                    // SAFETY: the signature is that of the header.
                    $function: *unsafe { library.get(stringify!($function)) }.or(Err(stringify!($function)))?,
                )*})
            }
        }

        /// What is believed here, as C that compiles after the real header only if it is true.
        #[cfg(test)]
        pub fn claims() -> String {
            let equal = |left: &str, right: usize| format!("_Static_assert({left} == {right}, \"{left}\");\n");
            let mut claims = String::new();
            $(claims += &equal(concat!("sizeof(", stringify!($alias), ")"), size_of::<$alias>());)*
            $(claims += &equal(stringify!($constant), $constant as usize);)*
            $(
                let name = stringify!($structure);
                claims += &equal(&format!("sizeof({name})"), size_of::<$structure>());
                $(
                    let field = stringify!($field);
                    claims += &equal(&format!("offsetof({name}, {field})"), std::mem::offset_of!($structure, $field));
                    claims += &equal(&format!("sizeof((({name} *)0)->{field})"), size_of::<$type>());
                )*
            )*
            $(
                let (name, arguments) = (stringify!($function), [$(super::tests::in_c(stringify!($argument))),*]);
                claims += &format!("CUresult (*declared_{name})({}) = {name};\n", arguments.join(", "));
                // The header renames a function of which there is a newer version.
                claims += &equal(&format!("sizeof(SPELLING({name}))"), name.len() + 1);
            )*
            claims
        }
    };
}

header! {
    type CUresult = c_uint;
    type CUdevice = c_int;
    type CUdeviceptr = usize;
    type CUcontext = usize;
    type CUstream = usize;
    type CUevent = usize;
    type CUmodule = usize;
    type CUfunction = usize;
    type CUmemorytype = c_uint;
    type CUpointer_attribute = c_uint;
    type CUstreamCaptureMode = c_uint;

    const CUDA_SUCCESS: CUresult = 0;
    const CUDA_ERROR_INVALID_VALUE: CUresult = 1;
    const CUDA_ERROR_ILLEGAL_ADDRESS: CUresult = 700;
    const CUDA_ERROR_NOT_PERMITTED: CUresult = 800;
    const CU_MEMORYTYPE_DEVICE: CUmemorytype = 2;
    const CU_MEMORYTYPE_UNIFIED: CUmemorytype = 4;
    const CU_POINTER_ATTRIBUTE_CONTEXT: CUpointer_attribute = 1;
    const CU_POINTER_ATTRIBUTE_MEMORY_TYPE: CUpointer_attribute = 2;
    const CU_POINTER_ATTRIBUTE_BUFFER_ID: CUpointer_attribute = 7;
    const CU_POINTER_ATTRIBUTE_IS_MANAGED: CUpointer_attribute = 8;
    const CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: CUpointer_attribute = 9;
    const CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE: CUpointer_attribute = 10;
    const CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: CUpointer_attribute = 11;
    const CU_POINTER_ATTRIBUTE_RANGE_SIZE: CUpointer_attribute = 12;
    const CU_STREAM_CAPTURE_MODE_RELAXED: CUstreamCaptureMode = 2;
    const CU_STREAM_DEFAULT: c_uint = 0;
    const CU_STREAM_NON_BLOCKING: c_uint = 1;
    const CU_EVENT_DISABLE_TIMING: c_uint = 2;
    const CU_MEMHOSTALLOC_PORTABLE: c_uint = 1;
    const CU_MEMHOSTALLOC_DEVICEMAP: c_uint = 2;
    const CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS: c_uint = 1;

    struct CUipcMemHandle {
        reserved: [u8; 64],
    }
    struct CUDA_MEMCPY2D {
        srcXInBytes: usize,
        srcY: usize,
        srcMemoryType: CUmemorytype,
        srcHost: usize,
        srcDevice: CUdeviceptr,
        srcArray: usize,
        srcPitch: usize,
        dstXInBytes: usize,
        dstY: usize,
        dstMemoryType: CUmemorytype,
        dstHost: usize,
        dstDevice: CUdeviceptr,
        dstArray: usize,
        dstPitch: usize,
        WidthInBytes: usize,
        Height: usize,
    }

    fn cuGetErrorName(CUresult, *mut *const c_char);
    fn cuGetErrorString(CUresult, *mut *const c_char);
    fn cuPointerGetAttributes(c_uint, *mut CUpointer_attribute, *mut *mut c_void, CUdeviceptr);
    fn cuDeviceGet(*mut CUdevice, c_int);
    fn cuDevicePrimaryCtxRetain(*mut CUcontext, CUdevice);
    fn cuCtxPushCurrent_v2(CUcontext);
    fn cuCtxPopCurrent_v2(*mut CUcontext);
    fn cuThreadExchangeStreamCaptureMode(*mut CUstreamCaptureMode);
    fn cuStreamCreate(*mut CUstream, c_uint);
    fn cuStreamSynchronize(CUstream);
    fn cuEventCreate(*mut CUevent, c_uint);
    fn cuEventRecord(CUevent, CUstream);
    fn cuEventSynchronize(CUevent);
    fn cuMemHostAlloc(*mut *mut c_void, usize, c_uint);
    fn cuMemAlloc_v2(*mut CUdeviceptr, usize);
    fn cuMemFree_v2(CUdeviceptr);
    fn cuMemcpyAsync(CUdeviceptr, CUdeviceptr, usize, CUstream);
    fn cuMemcpy2DAsync_v2(*const CUDA_MEMCPY2D, CUstream);
    fn cuIpcGetMemHandle(*mut CUipcMemHandle, CUdeviceptr);
    fn cuIpcOpenMemHandle_v2(*mut CUdeviceptr, CUipcMemHandle, c_uint);
    fn cuIpcCloseMemHandle(CUdeviceptr);
    fn cuModuleLoadData(*mut CUmodule, *const c_void);
    fn cuModuleGetFunction(*mut CUfunction, CUmodule, *const c_char);
    fn cuLaunchKernel(
        CUfunction, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, CUstream, *mut *mut c_void, *mut *mut c_void
    );
}
