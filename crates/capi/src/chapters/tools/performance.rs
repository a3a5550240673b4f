//! Performance variables: the lengths of queues, the bytes each transport carried, and repairs.
//!
//! A level is continuous and read-only. A sum counts while its handle is started.

use std::sync::LazyLock;

use ferry_datatype::Predefined;
use ferry_engine::{Counter, Engine, Router, Table, key};
use parking_lot::Mutex;

use super::{ToolError, ToolResult, Wanted, nth, tell, tell_position, tell_text, write_value};
use crate::lifecycle;
use crate::prelude::*;

key!(ToolSessionId);
key!(MeterId);

pub(super) struct Variable {
    name: String,
    help: String,
    class: i32,
    measure: Box<dyn Fn(&Engine) -> u64 + Send + Sync>,
}

pub(super) static VARIABLES: LazyLock<Vec<Variable>> = LazyLock::new(|| {
    let level = |name, help, measure: fn(&Engine) -> usize| {
        Variable::new(name, help, MPI_T_PVAR_CLASS_LEVEL, move |engine| measure(engine) as u64)
    };
    let counter = |name, help, measure: fn(&Engine) -> u64| {
        Variable::new(name, help, MPI_T_PVAR_CLASS_COUNTER, measure)
    };
    let mut variables = vec![
        level("pml_posted_receives", "Receives that wait for a message.", |e| {
            e.endpoint.posted_receives()
        }),
        level("pml_unmatched_messages", "Messages that wait for a receive.", |e| {
            e.endpoint.unmatched_messages().count()
        }),
        level("pml_unmatched_bytes", "The memory that those messages hold.", |e| {
            e.endpoint.unmatched_bytes()
        }),
        level("pml_open_sends", "Sends that are started and not complete.", |e| {
            e.endpoint.open_sends()
        }),
        counter("btl_tcp_resends", "Frames and chunks sent again.", |e| {
            e.endpoint.router().count(Counter::Resends)
        }),
        counter("btl_tcp_damaged", "Frames and chunks that arrived damaged.", |e| {
            e.endpoint.router().count(Counter::Damaged)
        }),
        counter("btl_tcp_breaks", "Connections that broke.", |e| {
            e.endpoint.router().count(Counter::Breaks)
        }),
        counter("btl_openib_registrations", "Registrations of the program's buffers.", |e| {
            e.endpoint.router().count(Counter::Registrations)
        }),
        counter("btl_openib_accesses", "Puts and gets done by RDMA.", |e| {
            e.endpoint.router().count(Counter::Accesses)
        }),
    ];
    variables.extend(Router::transport_names().map(|transport| {
        let (name, help) =
            (format!("bytes_sent_{transport}"), format!("Payload bytes moved over {transport}."));
        Variable::new(&name, &help, MPI_T_PVAR_CLASS_AGGREGATE, move |engine| {
            engine.endpoint.router().bytes_sent_over(transport)
        })
    }));
    variables
});

/// What a handle has counted.
struct Meter {
    session: ToolSessionId,
    variable: &'static Variable,
    counted: u64,
    /// The variable's value when counting last began, while it goes on.
    since: Option<u64>,
}

struct Meters {
    sessions: Table<ToolSessionId, ()>,
    meters: Table<MeterId, Meter>,
}

static METERS: Mutex<Meters> = Mutex::new(Meters { sessions: Table::new(), meters: Table::new() });

/// Keeps the handles of meters clear of `MPI_T_PVAR_ALL_HANDLES`.
const FIRST_HANDLE: isize = 2;

pub(crate) fn t_pvar_get_num(_: &Face, count: Out<usize>) -> ToolResult {
    count.set(VARIABLES.len());
    Ok(())
}

pub(crate) fn t_pvar_get_index(_: &Face, name: String, class: i32, index: Out<i32>) -> ToolResult {
    tell_position(
        index,
        VARIABLES.iter().position(|variable| variable.name == name && variable.class == class),
    )
}

pub(crate) fn t_pvar_get_info(
    _: &Face,
    index: i32,
    name: TextOut,
    name_room: Wanted<usize>,
    verbosity: Wanted<i32>,
    class: Wanted<i32>,
    datatype: Wanted<TypeId>,
    enumeration: Wanted<isize>,
    help: TextOut,
    help_room: Wanted<usize>,
    bind: Wanted<i32>,
    readonly: Wanted<bool>,
    continuous: Wanted<bool>,
    atomic: Wanted<bool>,
) -> ToolResult {
    let variable = nth(VARIABLES.iter(), index)?;
    tell_text(name, name_room, &variable.name)?;
    tell_text(help, help_room, &variable.help)?;
    tell(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    tell(class, variable.class);
    tell(datatype, TypeId::predefined(Predefined::UnsignedLongLong));
    tell(enumeration, 0);
    tell(bind, MPI_T_BIND_NO_OBJECT);
    tell(readonly, variable.is_level());
    tell(continuous, variable.is_level());
    tell(atomic, !variable.is_level());
    Ok(())
}

pub(crate) fn t_pvar_session_create(_: &Face, session: Out<isize>) -> ToolResult {
    session.set(METERS.lock().sessions.try_insert(())?.bits() as isize);
    Ok(())
}

pub(crate) fn t_pvar_session_free(_: &Face, session: InOut<isize>) -> ToolResult {
    let mut meters = METERS.lock();
    let id = meters.session(session.get()?)?;
    for meter in meters.all_in(id) {
        meters.meters.remove(meter);
    }
    meters.sessions.remove(id);
    session.set(0);
    Ok(())
}

pub(crate) fn t_pvar_handle_alloc(
    _: &Face,
    session: isize,
    index: i32,
    _object: *mut c_void,
    handle: Out<isize>,
    count: Out<usize>,
) -> ToolResult {
    let mut meters = METERS.lock();
    let (session, variable) = (meters.session(session)?, nth(VARIABLES.iter(), index)?);
    let meter = Meter { session, variable, counted: 0, since: variable.is_level().then_some(0) };
    handle.set(meters.meters.try_insert(meter)?.bits() as isize + FIRST_HANDLE);
    count.set(1);
    Ok(())
}

pub(crate) fn t_pvar_handle_free(_: &Face, session: isize, handle: InOut<isize>) -> ToolResult {
    let mut meters = METERS.lock();
    let id = meters.meter(session, handle.get()?)?;
    meters.meters.remove(id);
    handle.set(0);
    Ok(())
}

pub(crate) fn t_pvar_start(face: &Face, session: isize, handle: isize) -> ToolResult {
    change(face, session, handle, MPI_T_ERR_PVAR_NO_STARTSTOP, |meter| {
        meter.since.get_or_insert_with(|| meter.variable.now());
    })
}

pub(crate) fn t_pvar_stop(face: &Face, session: isize, handle: isize) -> ToolResult {
    change(face, session, handle, MPI_T_ERR_PVAR_NO_STARTSTOP, |meter| {
        (meter.counted, meter.since) = (meter.value(), None);
    })
}

pub(crate) fn t_pvar_reset(face: &Face, session: isize, handle: isize) -> ToolResult {
    change(face, session, handle, MPI_T_ERR_PVAR_NO_WRITE, |meter| _ = meter.replace(0))
}

pub(crate) fn t_pvar_read(
    _: &Face,
    session: isize,
    handle: isize,
    buffer: *mut c_void,
) -> ToolResult {
    let meters = METERS.lock();
    write_value(buffer, &meters.meters[meters.meter(session, handle)?].value().to_ne_bytes())
}

pub(crate) fn t_pvar_readreset(
    _: &Face,
    session: isize,
    handle: isize,
    buffer: *mut c_void,
) -> ToolResult {
    write_value(
        buffer,
        &METERS.lock().sum(session, handle, MPI_T_ERR_PVAR_NO_WRITE)?.replace(0).to_ne_bytes(),
    )
}

pub(crate) fn t_pvar_write(
    _: &Face,
    session: isize,
    handle: isize,
    buffer: *mut c_void,
) -> ToolResult {
    // SAFETY: the C caller promises a value of the variable's datatype.
    let value = unsafe { buffer.cast::<u64>().as_ref() }.ok_or(ToolError(MPI_T_ERR_INVALID))?;
    METERS.lock().sum(session, handle, MPI_T_ERR_PVAR_NO_WRITE)?.replace(*value);
    Ok(())
}

/// Applies `action` to one sum, or to all in the session. One level fails with `refusal`.
fn change(
    face: &Face,
    session: isize,
    handle: isize,
    refusal: i32,
    action: fn(&mut Meter),
) -> ToolResult {
    let mut meters = METERS.lock();
    if handle != MPI_T_PVAR_ALL_HANDLES.on(face) {
        return meters.sum(session, handle, refusal).map(action);
    }
    for id in meters.all_in(meters.session(session)?) {
        if !meters.meters[id].variable.is_level() {
            action(&mut meters.meters[id]);
        }
    }
    Ok(())
}

impl Variable {
    fn new(
        name: &str,
        help: &str,
        class: i32,
        measure: impl Fn(&Engine) -> u64 + Send + Sync + 'static,
    ) -> Self {
        Self { name: name.into(), help: help.into(), class, measure: Box::new(measure) }
    }

    fn is_level(&self) -> bool {
        self.class == MPI_T_PVAR_CLASS_LEVEL
    }

    fn now(&self) -> u64 {
        lifecycle::started().map_or(0, |process| (self.measure)(&process.enter()))
    }
}

impl Meter {
    fn value(&self) -> u64 {
        self.value_at(self.variable.now())
    }

    fn value_at(&self, now: u64) -> u64 {
        self.counted.wrapping_add(self.since.map_or(0, |since| now.wrapping_sub(since)))
    }

    fn replace(&mut self, value: u64) -> u64 {
        let now = self.variable.now();
        let old = self.value_at(now);
        (self.counted, self.since) = (value, self.since.and(Some(now)));
        old
    }
}

impl Meters {
    fn session(&self, handle: isize) -> ToolResult<ToolSessionId> {
        let id = ToolSessionId::from_bits(handle as u32);
        self.sessions.get(id).and(Some(id)).ok_or(ToolError(MPI_T_ERR_INVALID_SESSION))
    }

    fn meter(&self, session: isize, handle: isize) -> ToolResult<MeterId> {
        let (session, id) =
            (self.session(session)?, MeterId::from_bits(handle.wrapping_sub(FIRST_HANDLE) as u32));
        let meter = self.meters.get(id).filter(|meter| meter.session == session);
        meter.and(Some(id)).ok_or(ToolError(MPI_T_ERR_INVALID_HANDLE))
    }

    fn sum(&mut self, session: isize, handle: isize, refusal: i32) -> ToolResult<&mut Meter> {
        let id = self.meter(session, handle)?;
        Some(&mut self.meters[id])
            .filter(|meter| !meter.variable.is_level())
            .ok_or(ToolError(refusal))
    }

    fn all_in(&self, session: ToolSessionId) -> Vec<MeterId> {
        self.meters.iter().filter(|(_, meter)| meter.session == session).map(|(id, _)| id).collect()
    }
}
