//! Follows each operation from the call that starts it to the one that tells the program of its end.

use std::collections::{BTreeMap, HashMap};
use std::mem;

use ferry_engine::{Engine, Outcome};

use super::buffers::{Lent, Transfer};
use super::leaks::Leak;
use super::{Caller, Kinds, types};
use crate::arguments::{Arg, Kind, Passing};
use crate::prelude::*;

/// What an operation is known by.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Request(RequestId),
    /// A one-sided call with no request, by its number.
    Access(u64),
    /// The split collective of a file.
    Split(FileId),
}

#[derive(Default)]
pub(super) struct Requests {
    known: HashMap<Key, Known>,
    /// The runs of bytes that pending operations may write: by start, the end and the operation.
    landing: BTreeMap<usize, (usize, Key)>,
}

struct Known {
    caller: Caller,
    transfer: Transfer,
    /// Started, and not known to the program to be complete.
    is_pending: bool,
    /// Of the send buffer, at the start.
    digest: Option<u64>,
    /// Its keys in [`Requests::landing`].
    starts: Vec<usize>,
}

/// The request that a successful call has made, if any.
pub(super) fn made_by(engine: &mut Engine, args: Args) -> Option<Key> {
    let is_new_request = |arg: &Arg| {
        matches!(arg.parameter.kind, Kind::Handle(HandleKind::Request))
            && arg.parameter.passing == Passing::Out
    };
    let handle = Out::<RequestId>::new(args.iter().find(is_new_request)?);
    if handle.get().ok()? == RequestId::SENT {
        // That one handle stands for many operations, which must be told apart here.
        handle.set(engine.endpoint.completed_request(CommId::SELF, Outcome::DONE));
    }
    handle.get().ok().map(Key::Request)
}

impl Requests {
    pub fn note(&mut self, key: Key, caller: Caller, transfer: Transfer, kinds: Kinds) {
        let is_persistent = transfer.is_persistent;
        self.forget(key);
        let known = Known { caller, transfer, is_pending: false, digest: None, starts: Vec::new() };
        self.known.insert(key, known);
        if !is_persistent {
            self.lend(key, kinds);
        }
    }

    pub fn start(&mut self, engine: &mut Engine, key: Key, kinds: Kinds) {
        if let Some(known) = self.known.get(&key).filter(|_| kinds.buffers) {
            self.check_overlap(engine, &known.transfer, || known.caller);
        }
        self.lend(key, kinds);
    }

    /// The buffers are the program's again. A request is still to be completed.
    pub fn give_back(&mut self, engine: &mut Engine, key: Key) {
        self.release(key);
        let Some(Known { caller, transfer, digest, .. }) = self.known.get_mut(&key) else { return };
        if digest.take().is_some_and(|before| transfer.digest() != Some(before)) {
            let len: usize = transfer.sent.iter().map(|it| it.buffer.len()).sum();
            let detail =
                format!("its {len} bytes were written to before the operation was completed");
            caller.report(&mut engine.endpoint, "send buffer changed while pending", detail);
        }
        if !matches!(key, Key::Request(_)) {
            self.known.remove(&key);
        }
    }

    pub fn complete(&mut self, engine: &mut Engine, id: RequestId, status: Option<Status>) {
        let key = Key::Request(id);
        self.give_back(engine, key);
        let Some(Known { caller, transfer, is_pending, .. }) = self.known.get_mut(&key) else {
            return;
        };
        if let (true, Some(status)) = (mem::take(is_pending), status) {
            types::compare(engine, status, transfer, || *caller);
        }
        if engine.endpoint.request(id).is_err() {
            self.known.remove(&key);
        }
    }

    /// The program knows the request `old`, which works on copies of its arrays, as `new` from now on.
    pub fn rename(&mut self, old: Key, new: Key, kinds: Kinds) {
        self.forget(new);
        self.release(old);
        let Some(known) = self.known.remove(&old) else { return };
        let is_pending = known.is_pending;
        self.known.insert(new, known);
        if is_pending {
            self.lend(new, kinds);
        }
        // The copies are freed with the request, before the checksum would be taken again.
        self.known.entry(new).and_modify(|known| known.digest = None);
    }

    pub fn forget(&mut self, key: Key) {
        self.release(key);
        self.known.remove(&key);
    }

    /// Reports a buffer of `transfer` that a pending operation may write.
    pub fn check_overlap(
        &self,
        engine: &mut Engine,
        transfer: &Transfer,
        caller: impl Fn() -> Caller,
    ) {
        let sides = [
            (&transfer.received, "receive buffers overlap"),
            (&transfer.sent, "send buffer overlaps a receive buffer"),
        ];
        let mut overlaps = sides.into_iter().filter_map(|(side, fault)| {
            Some((side.iter().find_map(|lent| self.overlap(lent))?, fault))
        });
        if let Some(((address, Known { caller: other, .. }), fault)) = overlaps.next() {
            let detail = format!("the byte at {address:#x} belongs to the pending {other}");
            caller().report(&mut engine.endpoint, fault, detail);
        }
    }

    /// Forgets all operations, and gives what the program should have done with each request.
    pub fn leaked(&mut self) -> impl Iterator<Item = (Leak, Caller)> + use<> {
        let requests =
            mem::take(self).known.into_iter().filter(|(key, _)| matches!(key, Key::Request(_)));
        requests.map(|(_, known)| {
            let is_idle = known.transfer.is_persistent && !known.is_pending;
            (if is_idle { Leak::Handle(HandleKind::Request) } else { Leak::Pending }, known.caller)
        })
    }

    fn overlap(&self, lent: &Lent) -> Option<(usize, &Known)> {
        self.landing.first_key_value()?;
        lent.runs().into_iter().find_map(|run| {
            let (&start, &(end, key)) = self.landing.range(..run.end).next_back()?;
            (end > run.start).then_some((start.max(run.start), self.known.get(&key)?))
        })
    }

    fn lend(&mut self, key: Key, kinds: Kinds) {
        let Some(known) = self.known.get_mut(&key) else { return };
        known.is_pending = true;
        if !kinds.buffers {
            return;
        }
        known.digest = known.transfer.digest();
        for run in known.transfer.received.iter().flat_map(Lent::runs) {
            self.landing.insert(run.start, (run.end, key));
            known.starts.push(run.start);
        }
    }

    fn release(&mut self, key: Key) {
        for start in self.known.get_mut(&key).into_iter().flat_map(|known| known.starts.drain(..)) {
            if self.landing.get(&start).is_some_and(|&(_, owner)| owner == key) {
                self.landing.remove(&start);
            }
        }
    }
}
