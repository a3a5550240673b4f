//! The thread that makes progress for tasks that await requests, and wakes them.
//!
//! It starts with the first future that is not ready, and waits as any blocking call does. Wakers
//! are the executor's code, so they are cloned, woken and dropped with no lock held.

use crate::runtime::{enter, without_unwinding};
use ferry_engine::{Awaited, Engine, RequestId};
use parking_lot::{Condvar, Mutex};
use std::sync::Once;
use std::task::Waker;

static WAITING: Mutex<Vec<(RequestId, Waker)>> = Mutex::new(Vec::new());
static HAS_WORK: Condvar = Condvar::new();

pub(crate) fn wake_when_done(id: RequestId, waker: &Waker) {
    static THREAD: Once = Once::new();
    THREAD.call_once(|| {
        ferry_process::spawn_thread("ferry-waker", || without_unwinding(serve))
            .expect("cannot start the thread that wakes tasks");
    });
    let waker = waker.clone();
    drop(withdraw(id));
    WAITING.lock().push((id, waker));
    HAS_WORK.notify_one();
    // The request may have completed since the thread last looked.
    enter(|engine| engine.endpoint.note_activity());
}

pub(crate) fn withdraw(id: RequestId) -> Option<Waker> {
    let mut waiting = WAITING.lock();
    let at = waiting.iter().position(|entry| entry.0 == id)?;
    Some(waiting.swap_remove(at).1)
}

fn serve() {
    loop {
        HAS_WORK.wait_while(&mut WAITING.lock(), |waiting| waiting.is_empty());
        let due = enter(|engine| {
            engine.wait_until(Awaited::Event("requests that tasks await"), take_due)
        });
        due.into_iter().for_each(|(_, waker)| waker.wake());
    }
}

/// `None` while there are tasks to wait for and none to wake.
fn take_due(engine: &mut Engine) -> Option<Vec<(RequestId, Waker)>> {
    let mut waiting = WAITING.lock();
    let due: Vec<_> = waiting.extract_if(.., |entry| engine.endpoint.is_done(entry.0)).collect();
    (!due.is_empty() || waiting.is_empty()).then_some(due)
}
