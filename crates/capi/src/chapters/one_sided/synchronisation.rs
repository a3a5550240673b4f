//! Opening and closing epochs.

use ferry_engine::window::LockKind;

use crate::prelude::*;

pub(crate) fn win_fence(call: &mut Call, assert: i32, win: WinId) -> Result<()> {
    call.fence(win, assert & MPI_MODE_NOSUCCEED != 0)
}

pub(crate) fn win_post(call: &mut Call, group: GroupId, _assert: i32, win: WinId) -> Result<()> {
    let origins = call.group(group)?.clone();
    call.post(win, &origins)
}

pub(crate) fn win_start(call: &mut Call, group: GroupId, _assert: i32, win: WinId) -> Result<()> {
    let targets = call.group(group)?.clone();
    call.start_access(win, &targets)
}

pub(crate) fn win_complete(call: &mut Call, win: WinId) -> Result<()> {
    call.complete_access(win)
}

pub(crate) fn win_wait(call: &mut Call, win: WinId) -> Result<()> {
    call.wait_for_origins(win)
}

pub(crate) fn win_test(call: &mut Call, win: WinId, flag: Out<bool>) -> Result<()> {
    flag.set(call.test_origins(win)?);
    Ok(())
}

pub(crate) fn win_lock(
    call: &mut Call,
    kind: i32,
    rank: i32,
    assert: i32,
    win: WinId,
) -> Result<()> {
    let kind = if kind == MPI_LOCK_SHARED { LockKind::Shared } else { LockKind::Exclusive };
    call.lock(win, rank, (assert & MPI_MODE_NOCHECK == 0).then_some(kind))
}

pub(crate) fn win_unlock(call: &mut Call, rank: i32, win: WinId) -> Result<()> {
    call.unlock(win, rank)
}

pub(crate) fn win_lock_all(call: &mut Call, assert: i32, win: WinId) -> Result<()> {
    call.lock_all(win, assert & MPI_MODE_NOCHECK == 0)
}

pub(crate) fn win_unlock_all(call: &mut Call, win: WinId) -> Result<()> {
    call.unlock_all(win)
}

#[inline(always)]
pub(crate) fn win_flush(call: &mut Call, rank: i32, win: WinId) -> Result<()> {
    call.flush(win, rank, true)
}

#[inline(always)]
pub(crate) fn win_flush_local(call: &mut Call, rank: i32, win: WinId) -> Result<()> {
    call.flush(win, rank, false)
}

#[inline(always)]
pub(crate) fn win_flush_all(call: &mut Call, win: WinId) -> Result<()> {
    call.flush_all(win, true)
}

#[inline(always)]
pub(crate) fn win_flush_local_all(call: &mut Call, win: WinId) -> Result<()> {
    call.flush_all(win, false)
}

#[inline(always)]
pub(crate) fn win_sync(call: &mut Call, win: WinId) -> Result<()> {
    call.sync_window(win)
}
