//! Extensions of MPICH and Open MPI that programs call without checking for them.

use ferry_engine::device;

use crate::lifecycle;
use crate::prelude::*;

/// `MPIX_GPU_SUPPORT_CUDA`
const CUDA: i32 = 0;

pub(crate) fn query_cuda_support(_: Args) -> Word {
    takes_cuda_memory().into()
}

pub(crate) fn query_other_gpu_support(_: Args) -> Word {
    0
}

pub(crate) fn refuse_extension(_: &Face) -> Result<()> {
    fail(ErrorClass::UnsupportedOperation, "Ferry MPI lacks this extension of another MPI")
}

pub(crate) fn gpu_query_support(_: &Face, gpu_type: i32, is_supported: Out<bool>) -> Result<()> {
    is_supported.set(gpu_type == CUDA && takes_cuda_memory());
    Ok(())
}

pub(crate) fn takes_cuda_memory() -> bool {
    match lifecycle::started() {
        Some(_) => device::is_expected(),
        None => lifecycle::with_settings(|settings, _| device::is_wanted(settings)),
    }
}
