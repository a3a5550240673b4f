//! Events. There is one, `call_failed`, from one source, the monotonic clock.
//!
//! It is delivered at once, in the failing thread and with the engine free, so none is ever dropped.

use std::collections::BTreeMap;

use ferry_datatype::Predefined;
use ferry_engine::{Id, Table};
use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};

use super::{ToolError, ToolResult, Wanted, nth, tell, tell_position, tell_text, write_value};
use crate::prelude::*;

pub(super) const COUNT: usize = 1;
const NAME: &str = "call_failed";
const HELP: &str =
    "An MPI call failed, and its error handler is about to run. The element is the error code.";
const TICKS_PER_SECOND: isize = 1_000_000_000;

type EventFunction = extern "C" fn(&Instance, isize, c_int, Word);
type FreeFunction = extern "C" fn(isize, c_int, Word);

/// A tool's callbacks with their data, by the safety level that they meet.
type Registration = BTreeMap<i32, (EventFunction, Word)>;

static REGISTRATIONS: Mutex<Table<Registration>> = Mutex::new(Table::new());

/// One occurrence. Its handle is its address, which is good while the callback runs.
#[repr(C)]
struct Instance {
    code: c_int,
    time: isize,
}

/// Tells the tools that a call is failing with `code`, in the face's numbering.
pub(crate) fn announce_failure(face: &Face, code: c_int) {
    let least_safe =
        |(id, callbacks): (Id<_>, &Registration)| Some((id, *callbacks.values().next()?));
    let listeners: Vec<_> = REGISTRATIONS.lock().iter().filter_map(least_safe).collect();
    for (id, (function, data)) in listeners {
        function(&Instance { code, time: now() }, id.bits() as isize, no_requirement(face), data);
    }
}

pub(crate) fn t_source_get_num(_: &Face, count: Out<usize>) -> ToolResult {
    count.set(1);
    Ok(())
}

pub(crate) fn t_source_get_info(
    _: &Face,
    index: i32,
    name: TextOut,
    name_room: Wanted<usize>,
    help: TextOut,
    help_room: Wanted<usize>,
    ordering: Wanted<i32>,
    ticks_per_second: Wanted<isize>,
    max_ticks: Wanted<isize>,
    info: Wanted<InfoId>,
) -> ToolResult {
    tell_text(name, name_room, nth(["monotonic_clock"], index)?)?;
    tell_text(help, help_room, "The clock of MPI_Wtime.")?;
    // Threads that fail at the same time may report in either order.
    tell(ordering, MPI_T_SOURCE_UNORDERED);
    tell(ticks_per_second, TICKS_PER_SECOND);
    tell(max_ticks, isize::MAX);
    tell_no_hints(info)
}

pub(crate) fn t_source_get_timestamp(_: &Face, index: i32, time: Out<isize>) -> ToolResult {
    time.set(nth([now()], index)?);
    Ok(())
}

pub(crate) fn t_event_get_num(_: &Face, count: Out<usize>) -> ToolResult {
    count.set(COUNT);
    Ok(())
}

pub(crate) fn t_event_get_index(_: &Face, name: String, index: Out<i32>) -> ToolResult {
    tell_position(index, (name == NAME).then_some(0))
}

pub(crate) fn t_event_get_info(
    _: &Face,
    index: i32,
    name: TextOut,
    name_room: Wanted<usize>,
    verbosity: Wanted<i32>,
    datatypes: Array<TypeId>,
    displacements: Array<isize>,
    elements: Wanted<usize>,
    enumeration: Wanted<isize>,
    info: Wanted<InfoId>,
    help: TextOut,
    help_room: Wanted<usize>,
    bind: Wanted<i32>,
) -> ToolResult {
    tell_text(name, name_room, nth([NAME], index)?)?;
    tell_text(help, help_room, HELP)?;
    if elements.is_some_and(|room| matches!(room.get(), Ok(1..))) {
        tell(datatypes.at(0).ok(), TypeId::predefined(Predefined::Int));
        tell(displacements.at(0).ok(), 0);
    }
    tell(elements, 1);
    tell(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    tell(enumeration, 0);
    tell(bind, MPI_T_BIND_NO_OBJECT);
    tell_no_hints(info)
}

pub(crate) fn t_event_handle_alloc(
    _: &Face,
    index: i32,
    _object: *mut c_void,
    _hints: Info,
    handle: Out<isize>,
) -> ToolResult {
    nth([NAME], index)?;
    handle.set(REGISTRATIONS.lock().insert(Registration::new()).bits() as isize);
    Ok(())
}

pub(crate) fn t_event_handle_free(
    face: &Face,
    handle: isize,
    data: *mut c_void,
    freed: Callback,
) -> ToolResult {
    REGISTRATIONS
        .lock()
        .remove(Id::from_bits(handle as u32))
        .ok_or(ToolError(MPI_T_ERR_INVALID_HANDLE))?;
    // SAFETY: this is the callback's C type.
    if let Ok(freed) = unsafe { freed.function::<FreeFunction>() } {
        freed(handle, no_requirement(face), data as Word);
    }
    Ok(())
}

pub(crate) fn t_event_register_callback(
    _: &Face,
    handle: isize,
    safety: i32,
    _hints: Info,
    data: *mut c_void,
    callback: Callback,
) -> ToolResult {
    // SAFETY: this is the callback's C type.
    let function = unsafe { callback.function::<EventFunction>() };
    with_registration(handle, |callbacks| match function {
        Ok(function) => _ = callbacks.insert(safety, (function, data as Word)),
        Err(_) => _ = callbacks.remove(&safety),
    })
}

pub(crate) fn t_event_set_dropped_handler(
    _: &Face,
    handle: isize,
    _never_called: Callback,
) -> ToolResult {
    with_registration(handle, |_| ())
}

pub(crate) fn t_event_handle_set_info(_: &Face, handle: isize, _hints: Info) -> ToolResult {
    with_registration(handle, |_| ())
}

pub(crate) fn t_event_handle_get_info(_: &Face, handle: isize, used: Out<InfoId>) -> ToolResult {
    with_registration(handle, |_| ())?;
    tell_no_hints(Some(used))
}

pub(crate) fn t_event_callback_set_info(
    face: &Face,
    handle: isize,
    _safety: i32,
    hints: Info,
) -> ToolResult {
    t_event_handle_set_info(face, handle, hints)
}

pub(crate) fn t_event_callback_get_info(
    face: &Face,
    handle: isize,
    _safety: i32,
    used: Out<InfoId>,
) -> ToolResult {
    t_event_handle_get_info(face, handle, used)
}

pub(crate) fn t_event_read(
    face: &Face,
    handle: isize,
    element: i32,
    buffer: *mut c_void,
) -> ToolResult {
    t_event_copy(face, handle, nth([buffer], element)?)
}

pub(crate) fn t_event_copy(_: &Face, handle: isize, buffer: *mut c_void) -> ToolResult {
    write_value(buffer, &instance(handle)?.code.to_ne_bytes())
}

pub(crate) fn t_event_get_timestamp(_: &Face, handle: isize, time: Out<isize>) -> ToolResult {
    time.set(instance(handle)?.time);
    Ok(())
}

pub(crate) fn t_event_get_source(_: &Face, handle: isize, source: Out<i32>) -> ToolResult {
    instance(handle)?;
    source.set(0);
    Ok(())
}

fn with_registration(handle: isize, action: impl FnOnce(&mut Registration)) -> ToolResult {
    REGISTRATIONS
        .lock()
        .get_mut(Id::from_bits(handle as u32))
        .map(action)
        .ok_or(ToolError(MPI_T_ERR_INVALID_HANDLE))
}

fn instance<'a>(handle: isize) -> ToolResult<&'a Instance> {
    // SAFETY: the C caller promises the handle that its running callback was given.
    unsafe { (handle as *const Instance).as_ref() }.ok_or(ToolError(MPI_T_ERR_INVALID_HANDLE))
}

fn tell_no_hints(info: Wanted<InfoId>) -> ToolResult {
    Ok(info.map_or(Ok(()), |info| info.set_new(Info::default()))?)
}

fn no_requirement(face: &Face) -> c_int {
    family::CB_SAFETY.to_face(face, MPI_T_CB_REQUIRE_NONE).unwrap_or_default()
}

fn now() -> isize {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as isize * TICKS_PER_SECOND + time.tv_nsec as isize
}
