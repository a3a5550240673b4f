//! Raises the tool interface's events for the program's own point-to-point messages.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::chapters::tools::events::{Event, Message};
use crate::prelude::*;

/// What each persistent send that was made while a tool listened sends when it starts.
static PERSISTENT: Mutex<BTreeMap<u32, Message>> = Mutex::new(BTreeMap::new());

#[inline(never)]
pub(super) fn around(
    call: &mut Call,
    args: Args,
    body: impl FnOnce(&mut Call) -> Result<()>,
) -> Result<()> {
    let Some(message) = outgoing(call, args) else { return body(call) };
    if !args.function.name.ends_with("_init") {
        Event::MessageSent(message).announce_in(call);
        return body(call);
    }
    body(call)?;
    let request = Out::<RequestId>::new(args.at(args.words.len() - 1)).get()?;
    PERSISTENT.lock().insert(request.bits(), message);
    Ok(())
}

pub(super) fn started(call: &mut Call, id: RequestId) {
    let message = PERSISTENT.lock().get(&id.bits()).copied();
    if let Some(message) = message {
        Event::MessageSent(message).announce_in(call);
    }
}

pub(super) fn renamed(old: RequestId, new: RequestId) {
    let mut persistent = PERSISTENT.lock();
    if let Some(message) = persistent.remove(&old.bits()) {
        persistent.insert(new.bits(), message);
    }
}

pub(super) fn freed(id: RequestId) {
    PERSISTENT.lock().remove(&id.bits());
}

/// The message that a call sends, unless it sends none or its arguments are invalid.
fn outgoing(call: &Call, args: Args) -> Option<Message> {
    let (peer, tag, comm) =
        (args.value(&["dest"])?, args.value(&["tag", "sendtag"])?, args.comm()?);
    call.comm(comm).ok()?.destination(peer, tag, 0).ok()??;
    let count: usize = args.value(&["count", "sendcount"])?;
    let partitions =
        args.named(&["partitions"]).map_or(Ok(1), |arg| In::<usize>::new(arg).get()).ok()?;
    let size = match count {
        0 => 0,
        _ => call.datatype(args.value(&["datatype", "sendtype"])?).ok()?.size(),
    };
    let bytes = size.checked_mul(count)?.checked_mul(partitions)?;
    Some(Message { bytes, peer, tag, comm: comm.object().to_integer(call.face) })
}
