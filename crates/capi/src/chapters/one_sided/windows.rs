//! Making, describing and freeing windows.

use std::collections::BTreeMap;

use ferry_engine::window::{Flavor as Made, Memory};
use parking_lot::Mutex;

use super::memory::alignment;
use crate::prelude::*;

/// The hints that a window reports, with their defaults. None but the last changes what is done.
const HINTS: [(&str, &str); 7] = [
    ("no_locks", "false"),
    ("accumulate_ordering", "rar,raw,war,waw"),
    ("accumulate_ops", "same_op_no_op"),
    ("mpi_accumulate_granularity", "0"),
    ("same_size", "false"),
    ("same_disp_unit", "false"),
    (ALLOWS_GAPS, "false"),
];
const ALLOWS_GAPS: &str = "alloc_shared_noncontig";

/// The values of a window's predefined attributes, whose addresses the program is given.
struct Cells {
    size: isize,
    unit: c_int,
    flavor: c_int,
    model: c_int,
}

static CELLS: Mutex<BTreeMap<Object, Box<Cells>>> = Mutex::new(BTreeMap::new());

pub(crate) fn win_create(
    call: &mut Call,
    base: Address,
    size: isize,
    unit: isize,
    info: Info,
    comm: CommId,
    new: Out<WinId>,
) -> Result<()> {
    let memory = Memory::Lent { base: base.pointer(), size: checked_size(size)? };
    if base.pointer().is_null() && size > 0 {
        return fail(ErrorClass::Base, format!("base is a null pointer, but the size is {size}"));
    }
    create(call, memory, unit, &info, comm, new).map(drop)
}

pub(crate) fn win_allocate(
    call: &mut Call,
    size: isize,
    unit: isize,
    info: Info,
    comm: CommId,
    base: Out<*mut c_void>,
    new: Out<WinId>,
) -> Result<()> {
    let memory = Memory::Allocated { size: checked_size(size)?, alignment: alignment(&info) };
    base.set(create(call, memory, unit, &info, comm, new)?);
    Ok(())
}

pub(crate) fn win_allocate_shared(
    call: &mut Call,
    size: isize,
    unit: isize,
    info: Info,
    comm: CommId,
    base: Out<*mut c_void>,
    new: Out<WinId>,
) -> Result<()> {
    let allows_gaps =
        info.get(ALLOWS_GAPS).is_some_and(|text| text.trim().eq_ignore_ascii_case("true"));
    let memory =
        Memory::Shared { size: checked_size(size)?, alignment: alignment(&info), allows_gaps };
    base.set(create(call, memory, unit, &info, comm, new)?);
    Ok(())
}

pub(crate) fn win_create_dynamic(
    call: &mut Call,
    info: Info,
    comm: CommId,
    new: Out<WinId>,
) -> Result<()> {
    create(call, Memory::Dynamic, 1, &info, comm, new).map(drop)
}

/// Returns the address of this rank's memory.
fn create(
    call: &mut Call,
    memory: Memory,
    unit: isize,
    info: &Info,
    comm: CommId,
    new: Out<WinId>,
) -> Result<*mut c_void> {
    if unit <= 0 {
        return fail(ErrorClass::Disp, format!("disp_unit ({unit}) is not positive"));
    }
    // SAFETY: the C caller lends its memory until the window is freed.
    let id = unsafe { call.create_window(comm, memory, unit as usize) }?;
    let window = call.windows.get_mut(id)?;
    window.info =
        HINTS.into_iter().map(|(key, default)| (key, info.get(key).unwrap_or(default))).collect();
    window.info.set(crate::lifecycle::MEMORY_KINDS, ferry_engine::device::memory_kinds());
    new.set(id);
    Ok(window.own().base.cast())
}

fn checked_size(size: isize) -> Result<usize> {
    usize::try_from(size).or_else(|_| fail(ErrorClass::Size, format!("size ({size}) is negative")))
}

pub(crate) fn win_free(call: &mut Call, win: InOut<WinId>) -> Result<()> {
    let id = win.get()?;
    call.windows.get(id)?.check_idle()?;
    call.delete_attributes(id)?;
    CELLS.lock().remove(&id.object());
    let freed = call.free_window(id);
    if call.windows.get(id).is_err() {
        win.set_null();
    }
    freed
}

pub(crate) fn win_attach(call: &mut Call, win: WinId, base: Address, size: isize) -> Result<()> {
    // SAFETY: the C caller lends the memory until it detaches it.
    unsafe { call.windows.get_mut(win)?.attach(base.pointer(), checked_size(size)?) }
}

pub(crate) fn win_detach(call: &mut Call, win: WinId, base: Address) -> Result<()> {
    call.windows.get_mut(win)?.detach(base.pointer())
}

pub(crate) fn win_shared_query(
    call: &mut Call,
    win: WinId,
    rank: i32,
    size: Out<isize>,
    unit: Out<isize>,
    base: Out<*mut c_void>,
) -> Result<()> {
    let segment = call.windows.get(win)?.segment(rank)?;
    size.set(segment.size as isize);
    unit.set(segment.unit as isize);
    base.set(segment.base.cast());
    Ok(())
}

pub(crate) fn win_get_group(call: &mut Call, win: WinId, group: Out<GroupId>) -> Result<()> {
    let members = call.windows.get(win)?.group.clone();
    group.set(call.add_group(members)?);
    Ok(())
}

pub(crate) fn win_get_info(call: &mut Call, win: WinId, used: Out<InfoId>) -> Result<()> {
    used.set_new(call.windows.get(win)?.info.clone())
}

pub(crate) fn win_set_info(call: &mut Call, win: WinId, info: Info) -> Result<()> {
    let is_known = |key| HINTS.iter().any(|hint| hint.0 == key);
    call.windows.get_mut(win)?.info.extend(info.iter().filter(|(key, _)| is_known(*key)));
    Ok(())
}

pub(crate) fn win_get_name(
    call: &mut Call,
    win: Option<WinId>,
    name: TextOut,
    length: Out<usize>,
) -> Result<()> {
    length.set(match win {
        Some(win) => name.set(&call.windows.get(win)?.name)?,
        None => name.set("MPI_WIN_NULL")?,
    });
    Ok(())
}

pub(crate) fn win_set_name(call: &mut Call, win: WinId, name: String) -> Result<()> {
    call.windows.get_mut(win)?.name = name;
    Ok(())
}

/// The value of a predefined attribute: the base itself, and otherwise the address of a number.
pub(crate) fn predefined_attribute(call: &Call, object: Object, keyval: i32) -> Result<Word> {
    let window = call.windows.get(WinId::from_bits(object.bits))?;
    let flavor = match window.flavor {
        Made::Created => MPI_WIN_FLAVOR_CREATE,
        Made::Allocated => MPI_WIN_FLAVOR_ALLOCATE,
        Made::Shared => MPI_WIN_FLAVOR_SHARED,
        Made::Dynamic => MPI_WIN_FLAVOR_DYNAMIC,
    };
    let mut all = CELLS.lock();
    let cells = all.entry(object).or_insert_with(|| {
        Box::new(Cells {
            size: window.own().size as isize,
            unit: window.own().unit.try_into().unwrap_or(MPI_UNDEFINED),
            flavor: family::FLAVOR.to_face(call.face, flavor).unwrap_or(flavor),
            model: family::MODEL.to_face(call.face, MPI_WIN_UNIFIED).unwrap_or(MPI_WIN_UNIFIED),
        })
    });
    Ok(match keyval {
        MPI_WIN_BASE => window.own().base as Word,
        MPI_WIN_SIZE => &raw const cells.size as Word,
        MPI_WIN_DISP_UNIT => &raw const cells.unit as Word,
        MPI_WIN_CREATE_FLAVOR => &raw const cells.flavor as Word,
        _ => &raw const cells.model as Word,
    })
}
