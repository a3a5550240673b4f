//! Tells time that is lost to a late partner from time in which data moves.

use crate::awaited::Awaited;
use crate::engine::Engine;
use ferry_endpoint::{Request, State, Work};
use std::cell::Cell;
use std::time::Duration;

/// How many of a rank's requests are looked at for the steps of a collective.
const MOST_REQUESTS: usize = 256;

thread_local! {
    /// The nanoseconds that this thread has lost.
    static LOST: Cell<u64> = const { Cell::new(0) };
}

/// Whether none of what a wait is for has begun to move.
pub(crate) fn is_partner_late(engine: &Engine, awaited: Awaited<'_>) -> bool {
    let requests = engine.endpoint.requests();
    let is_moving = |request: &Request| match &request.work {
        Work::Send(send) => send.is_under_way(),
        Work::Receive(receive) => receive.is_under_way(),
        Work::Other(_) => false,
    };
    match awaited {
        Awaited::AnyOf(ids) => {
            // Whatever else is under way takes the rank's time too, as the other steps of a collective do.
            let own = ids.iter().filter_map(|&id| requests.get(id));
            let mut all = own.chain(requests.values()).take(MOST_REQUESTS);
            engine.errands == 0 && !all.any(|it| it.state == State::Active && is_moving(it))
        }
        Awaited::Message(..) => true,
        Awaited::Window(wait) => wait.is_for_partner(),
        Awaited::Event(_) | Awaited::Polled(_) | Awaited::Farewell => false,
    }
}

pub(crate) fn count_late(time: Duration) {
    LOST.set(LOST.get() + time.as_nanos() as u64);
}

pub(super) fn lost_so_far() -> u64 {
    LOST.get()
}
