//! Starting and ending MPI, and asking about its surroundings.

use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

use crate::lifecycle::{self, Stage};
use crate::prelude::*;

type Arguments<'a> = Option<InOut<Vec<&'a CStr>>>;

pub(crate) fn init(face: &Face, _argc: Option<InOut<i32>>, _argv: Arguments) -> Result<()> {
    lifecycle::initialize(face, MPI_THREAD_SINGLE)
}

pub(crate) fn init_thread(
    face: &Face,
    _argc: Option<InOut<i32>>,
    _argv: Arguments,
    required: i32,
    provided: Option<Out<i32>>,
) -> Result<()> {
    lifecycle::initialize(face, required)?;
    if let Some(provided) = provided {
        provided.set(required);
    }
    Ok(())
}

pub(crate) fn finalize(face: &'static Face) -> Result<()> {
    lifecycle::finalize(face)
}

pub(crate) fn abort(_: &Face, comm: In<CommId>, code: i32) -> Result<()> {
    if comm.get().is_ok_and(|comm| comm == CommId::SELF) {
        ferry_bootstrap::abort_alone_on_request(code)
    }
    ferry_bootstrap::abort_on_request(code)
}

pub(crate) fn initialized(_: &Face, flag: Out<bool>) -> Result<()> {
    flag.set(lifecycle::world().stage != Stage::NotInitialized);
    Ok(())
}

pub(crate) fn finalized(_: &Face, flag: Out<bool>) -> Result<()> {
    flag.set(lifecycle::world().stage == Stage::Finalized);
    Ok(())
}

// Any thread may ask these two, whatever the thread level, so they stay out of the engine.

pub(crate) fn query_thread(_: &Face, provided: Out<i32>) -> Result<()> {
    provided.set(lifecycle::world().level);
    Ok(())
}

pub(crate) fn is_thread_main(_: &Face, flag: Out<bool>) -> Result<()> {
    flag.set(lifecycle::world().main_thread == Some(lifecycle::this_thread()));
    Ok(())
}

/// Open MPI's ABI has no values for the constants of MPI-4.1, which programs that see a later version use.
pub(crate) fn get_version(face: &Face, version: Out<i32>, subversion: Out<i32>) -> Result<()> {
    version.set(if face.flavor == Flavor::OpenMpi { 4 } else { 5 });
    subversion.set(0);
    Ok(())
}

pub(crate) fn get_library_version(face: &Face, version: TextOut, length: Out<usize>) -> Result<()> {
    let text =
        format!("Ferry MPI {}, MPI-5.0, {}", env!("CARGO_PKG_VERSION"), face.flavor.description());
    length.set(version.set(text)?);
    Ok(())
}

pub(crate) fn get_processor_name(_: &Face, name: TextOut, length: Out<usize>) -> Result<()> {
    length.set(name.set(lifecycle::host_name())?);
    Ok(())
}

pub(crate) fn wtime(_: Args) -> f64 {
    seconds(clock_gettime(ClockId::Monotonic))
}

pub(crate) fn wtick(_: Args) -> f64 {
    seconds(clock_getres(ClockId::Monotonic))
}

fn seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

/// Only a profiling library gives this call a meaning.
pub(crate) fn pcontrol(_: Args) -> Word {
    MPI_SUCCESS as Word
}
