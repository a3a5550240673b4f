//! The tool information interface, `MPI_T`.
//!
//! Its handles are small numbers or table ids. No variable or event is bound to an MPI object.

pub(crate) mod categories;
pub(crate) mod control;
pub(crate) mod events;
pub(crate) mod performance;

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::arguments::Encode;
use crate::lifecycle;
use crate::objects::error_codes;
use crate::prelude::*;

/// How many calls of `MPI_T_init_thread` still await their `MPI_T_finalize`.
static USERS: AtomicUsize = AtomicUsize::new(0);

/// One of the `MPI_T_ERR_` codes.
pub(crate) struct ToolError(i32);

pub(crate) type ToolResult<T = ()> = std::result::Result<T, ToolError>;

impl From<Error> for ToolError {
    fn from(_: Error) -> Self {
        Self(MPI_T_ERR_INVALID)
    }
}

/// Runs a body of this chapter.
pub(crate) fn run_tool(args: Args, body: fn(Args) -> ToolResult) -> c_int {
    crate::failure::end_job_on_panic();
    let result = if USERS.load(Ordering::SeqCst) == 0 && args.function.name != "MPI_T_init_thread" {
        Err(ToolError(MPI_T_ERR_NOT_INITIALIZED))
    } else {
        body(args)
    };
    result.map_or_else(|ToolError(code)| error_codes::to_face(args.face, code), |()| MPI_SUCCESS)
}

pub(crate) fn t_init_thread(_: &Face, required: i32, provided: Out<i32>) -> ToolResult {
    provided.set(lifecycle::allow_for_tools(required));
    USERS.fetch_add(1, Ordering::SeqCst);
    Ok(())
}

pub(crate) fn t_finalize(_: &Face) -> ToolResult {
    let fewer =
        USERS.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |users| users.checked_sub(1));
    fewer.map(drop).or(Err(ToolError(MPI_T_ERR_NOT_INITIALIZED)))
}

/// The calls that describe things take a null pointer for any answer that is not wanted.
type Wanted<T> = Option<Out<T>>;

fn tell<T: Encode>(answer: Wanted<T>, value: T) {
    if let Some(answer) = answer {
        answer.set(value);
    }
}

/// Sets `room` to the length written or, if there was no room, to the length needed, terminator included.
fn tell_text(answer: TextOut, room: Wanted<usize>, text: &str) -> Result<()> {
    let Some(room) = room else { return Ok(()) };
    let length = match room.get() {
        Ok(bytes @ 1..) if !answer.is_null() => answer.set_within(bytes, text.as_bytes())?,
        _ => text.len(),
    };
    room.set(length + 1);
    Ok(())
}

fn nth<T>(items: impl IntoIterator<Item = T>, index: i32) -> ToolResult<T> {
    items.into_iter().nth(index as usize).ok_or(ToolError(MPI_T_ERR_INVALID_INDEX))
}

fn tell_position(answer: Out<i32>, position: Option<usize>) -> ToolResult {
    answer.set(position.ok_or(ToolError(MPI_T_ERR_INVALID_NAME))? as i32);
    Ok(())
}

/// Writes `bytes` to a buffer that the caller sized by a variable's datatype and count.
fn write_value(buffer: *mut c_void, bytes: &[u8]) -> ToolResult {
    if buffer.is_null() {
        return Err(ToolError(MPI_T_ERR_INVALID));
    }
    // SAFETY: the C caller promises room for the value.
    unsafe { buffer.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
    Ok(())
}
