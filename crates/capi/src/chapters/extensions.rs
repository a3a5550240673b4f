//! Extensions of MPICH and Open MPI that programs call without checking for them.

use crate::prelude::*;

/// No kind of GPU memory is supported.
pub(crate) fn query_gpu_support(_: Args) -> Word {
    0
}

pub(crate) fn refuse_extension(_: &Face) -> Result<()> {
    fail(ErrorClass::UnsupportedOperation, "Ferry MPI lacks this extension of another MPI")
}

pub(crate) fn gpu_query_support(_: &Face, _gpu_type: i32, is_supported: Out<bool>) -> Result<()> {
    is_supported.set(false);
    Ok(())
}
