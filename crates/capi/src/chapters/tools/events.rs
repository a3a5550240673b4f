//! Events. Each carries a few integers, and comes from the one source, the monotonic clock.
//!
//! They are delivered at once, in the calling thread and with the engine free, so none is ever dropped.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ferry_datatype::Predefined;
use ferry_engine::{Table, key};
use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};

use super::{ToolError, ToolResult, Wanted, nth, tell, tell_position, tell_text, write_value};
use crate::lifecycle;
use crate::prelude::*;

pub(super) const COUNT: usize = KINDS.len();
const TICKS_PER_SECOND: isize = 1_000_000_000;

/// Something that happened, with its elements.
#[derive(Clone, Copy)]
pub(crate) enum Event {
    /// The code is in the face's numbering.
    CallFailed(c_int),
    FileRead(usize),
    FileWritten(usize),
    ProcessesSpawned(c_int),
    MessageSent(Message),
    MessageReceived(Message),
}

/// The elements of a message's events.
#[derive(Clone, Copy)]
pub(crate) struct Message {
    pub bytes: usize,
    pub peer: c_int,
    pub tag: c_int,
    /// As an integer handle.
    pub comm: c_int,
}

/// Elements lie side by side, so the widest comes first.
const MESSAGE: &[Predefined] =
    &[Predefined::Uint64, Predefined::Int, Predefined::Int, Predefined::Int];

/// Names, types of the elements, and help, in the order of [`Event::index`].
const KINDS: [(&str, &[Predefined], &str); 6] = [
    (
        "call_failed",
        &[Predefined::Int],
        "An MPI call failed, and its error handler is about to run. The element is the error code.",
    ),
    (
        "file_read",
        &[Predefined::Uint64],
        "This rank read from a file. The element counts the bytes.",
    ),
    (
        "file_written",
        &[Predefined::Uint64],
        "This rank wrote to a file. The element counts the bytes.",
    ),
    (
        "processes_spawned",
        &[Predefined::Int],
        "A spawn that this rank took part in succeeded. The element counts the new processes.",
    ),
    (
        "message_sent",
        MESSAGE,
        "The program starts a send. The elements are the bytes, the destination, the tag and the communicator's integer handle.",
    ),
    (
        "message_received",
        MESSAGE,
        "The program completes a receive. The elements are the bytes, the source, the tag and the communicator's integer handle.",
    ),
];

type EventFunction = extern "C" fn(&Instance, isize, c_int, Word);
type FreeFunction = extern "C" fn(isize, c_int, Word);

struct Registration {
    event: usize,
    /// A tool's callbacks with their data, by the safety level that they meet.
    callbacks: BTreeMap<i32, (EventFunction, Word)>,
    /// Shared with the deliveries under way.
    farewell: Arc<Mutex<Farewell>>,
}

/// Tells the tool that its handle is free, once no callback runs or will run.
#[derive(Default)]
struct Farewell(Option<Box<dyn FnOnce() + Send>>);

key!(RegistrationId);

static REGISTRATIONS: Mutex<Table<RegistrationId, Registration>> = Mutex::new(Table::new());

/// Set for good once a tool has asked to hear of messages.
static ARE_MESSAGES_HEARD: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub(crate) fn are_messages_heard() -> bool {
    ARE_MESSAGES_HEARD.load(Ordering::Relaxed)
}

/// One occurrence. Its handle is its address, which is good while the callback runs.
struct Instance {
    event: Event,
    time: isize,
}

impl Event {
    /// Tells the tools that listen. The engine must be free.
    pub fn announce(self, face: &Face) {
        let least_safe = |(id, registration): (RegistrationId, &Registration)| {
            let callback = registration.callbacks.values().next();
            let callback = *callback.filter(|_| registration.event == self.index())?;
            Some((id, callback, registration.farewell.clone()))
        };
        let listeners: Vec<_> = REGISTRATIONS.lock().iter().filter_map(least_safe).collect();
        for (id, (function, data), _farewell) in listeners {
            let instance = Instance { event: self, time: now() };
            function(&instance, id.bits() as isize, no_requirement(face), data);
        }
    }

    /// The same, from inside a call.
    pub fn announce_in(self, call: &mut Call) {
        let face = call.face;
        call.unlocked(|| self.announce(face));
    }

    fn index(self) -> usize {
        match self {
            Self::CallFailed(_) => 0,
            Self::FileRead(_) => 1,
            Self::FileWritten(_) => 2,
            Self::ProcessesSpawned(_) => 3,
            Self::MessageSent(_) => 4,
            Self::MessageReceived(_) => 5,
        }
    }

    /// The bytes of each element.
    fn elements(self) -> Vec<Vec<u8>> {
        let int = |value: c_int| value.to_ne_bytes().into();
        let size = |bytes: usize| (bytes as u64).to_ne_bytes().into();
        match self {
            Self::CallFailed(value) | Self::ProcessesSpawned(value) => vec![int(value)],
            Self::FileRead(bytes) | Self::FileWritten(bytes) => vec![size(bytes)],
            Self::MessageSent(it) | Self::MessageReceived(it) => {
                vec![size(it.bytes), int(it.peer), int(it.tag), int(it.comm)]
            }
        }
    }
}

impl Drop for Farewell {
    fn drop(&mut self) {
        if let Some(tell) = self.0.take() {
            tell();
        }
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
    tell_position(index, KINDS.iter().position(|kind| kind.0 == name))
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
    let (title, types, text) = nth(KINDS, index)?;
    tell_text(name, name_room, title)?;
    tell_text(help, help_room, text)?;
    let (room, mut displacement) = (elements.and_then(|room| room.get().ok()).unwrap_or(0), 0);
    for (index, &element) in types.iter().enumerate().take(room) {
        tell(datatypes.at(index).ok(), TypeId::predefined(element));
        tell(displacements.at(index).ok(), displacement);
        displacement += element.size() as isize;
    }
    tell(elements, types.len());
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
    let event = nth(0..COUNT, index)?;
    if KINDS[event].1 == MESSAGE {
        ARE_MESSAGES_HEARD.store(true, Ordering::Relaxed);
        lifecycle::watch_all_calls();
    }
    let registration = Registration { event, callbacks: BTreeMap::new(), farewell: Arc::default() };
    handle.set(REGISTRATIONS.lock().try_insert(registration)?.bits() as isize);
    Ok(())
}

pub(crate) fn t_event_handle_free(
    face: &Face,
    handle: isize,
    data: *mut c_void,
    freed: Callback,
) -> ToolResult {
    let registration = REGISTRATIONS.lock().remove(RegistrationId::from_bits(handle as u32));
    let registration = registration.ok_or(ToolError(MPI_T_ERR_INVALID_HANDLE))?;
    // SAFETY: this is the callback's C type.
    if let Ok(freed) = unsafe { freed.function::<FreeFunction>() } {
        let (safety, data) = (no_requirement(face), data as Word);
        registration.farewell.lock().0 = Some(Box::new(move || freed(handle, safety, data)));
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
    with_registration(handle, |Registration { callbacks, .. }| match function {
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
    _: &Face,
    handle: isize,
    element: i32,
    buffer: *mut c_void,
) -> ToolResult {
    write_value(buffer, &nth(instance(handle)?.event.elements(), element)?)
}

pub(crate) fn t_event_copy(_: &Face, handle: isize, buffer: *mut c_void) -> ToolResult {
    write_value(buffer, &instance(handle)?.event.elements().concat())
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
        .get_mut(RegistrationId::from_bits(handle as u32))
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
