//! Follows each request from the call that makes it to the one that tells the program of its end.

use std::collections::{BTreeMap, HashMap};
use std::mem;

use ferry_engine::{Engine, Outcome};

use super::buffers::{Lent, Transfer};
use super::leaks::Leak;
use super::{Kinds, Site, types};
use crate::arguments::{Arg, Kind, Passing};
use crate::prelude::*;

#[derive(Default)]
pub(super) struct Requests {
    known: HashMap<RequestId, Known>,
    /// The runs of bytes that pending receives may write: by start, the end and the receive.
    landing: BTreeMap<usize, (usize, RequestId)>,
}

struct Known {
    site: Site,
    transfer: Transfer,
    /// Started, and not known to the program to be complete.
    is_pending: bool,
    /// Of the send buffer, at the start.
    digest: Option<u64>,
    /// Its keys in [`Requests::landing`].
    starts: Vec<usize>,
}

impl Requests {
    /// Takes note of the request that a successful call has made, if any.
    pub fn note(&mut self, engine: &mut Engine, args: Args, transfer: Transfer, kinds: Kinds) {
        let is_new_request = |arg: &Arg| {
            matches!(arg.parameter.kind, Kind::Handle(HandleKind::Request))
                && arg.parameter.passing == Passing::Out
        };
        let Some(handle) = args.iter().find(is_new_request).map(Out::<RequestId>::new) else {
            return;
        };
        let Ok(mut id) = handle.get() else { return };
        if id == RequestId::SENT {
            // That one handle stands for many operations, which must be told apart here.
            id = engine.endpoint.completed_request(CommId::SELF, Outcome::DONE);
            handle.set(id);
        }
        let (site, is_persistent) = (Site::of(args), transfer.is_persistent);
        self.forget(id);
        let known = Known { site, transfer, is_pending: false, digest: None, starts: Vec::new() };
        self.known.insert(id, known);
        if !is_persistent {
            self.lend(id, kinds);
        }
    }

    pub fn start(&mut self, engine: &mut Engine, id: RequestId, kinds: Kinds) {
        if let Some(known) = self.known.get(&id).filter(|_| kinds.buffers) {
            self.check_overlap(engine, &known.transfer, || known.site.clone());
        }
        self.lend(id, kinds);
    }

    pub fn complete(&mut self, engine: &mut Engine, id: RequestId, status: Option<Status>) {
        self.release(id);
        let Some(Known { site, transfer, is_pending, digest, .. }) = self.known.get_mut(&id) else {
            return;
        };
        if let (Some(before), Some(sent)) = (digest.take(), &transfer.sent)
            && sent.digest() != before
        {
            let len = sent.buffer.len();
            let detail =
                format!("its {len} bytes were written to before the request was completed");
            site.report(&mut engine.endpoint, "send buffer changed while pending", detail);
        }
        if let (true, Some(status), Some(into)) =
            (mem::take(is_pending), status, &transfer.received)
        {
            types::compare(engine, status, into, &transfer.comm_label, || site.clone());
        }
        if engine.endpoint.request(id).is_err() {
            self.known.remove(&id);
        }
    }

    /// The program knows the request `old` as `new` from now on.
    pub fn rename(&mut self, old: RequestId, new: RequestId, kinds: Kinds) {
        self.forget(new);
        self.release(old);
        let Some(known) = self.known.remove(&old) else { return };
        let is_pending = known.is_pending;
        self.known.insert(new, known);
        if is_pending {
            self.lend(new, kinds);
        }
    }

    pub fn forget(&mut self, id: RequestId) {
        self.release(id);
        self.known.remove(&id);
    }

    /// Reports a buffer of `transfer` that a pending receive may write.
    pub fn check_overlap(&self, engine: &mut Engine, transfer: &Transfer, site: impl Fn() -> Site) {
        let sides = [
            (&transfer.received, "receive buffers overlap"),
            (&transfer.sent, "send buffer overlaps a receive buffer"),
        ];
        let mut overlaps = sides
            .into_iter()
            .filter_map(|(lent, fault)| Some((self.overlap(lent.as_ref()?)?, fault)));
        if let Some(((address, Known { site: other, .. }), fault)) = overlaps.next() {
            let detail = format!("the byte at {address:#x} belongs to the pending {other}");
            site().report(&mut engine.endpoint, fault, detail);
        }
    }

    /// Forgets all requests, and gives what the program should have done with each.
    pub fn leaked(&mut self) -> impl Iterator<Item = (Leak, Site)> + use<> {
        mem::take(self).known.into_values().map(|known| {
            let is_idle = known.transfer.is_persistent && !known.is_pending;
            (if is_idle { Leak::Handle(HandleKind::Request) } else { Leak::Pending }, known.site)
        })
    }

    fn overlap(&self, lent: &Lent) -> Option<(usize, &Known)> {
        self.landing.first_key_value()?;
        lent.runs().into_iter().find_map(|run| {
            let (&start, &(end, id)) = self.landing.range(..run.end).next_back()?;
            (end > run.start).then_some((start.max(run.start), self.known.get(&id)?))
        })
    }

    fn lend(&mut self, id: RequestId, kinds: Kinds) {
        let Some(known) = self.known.get_mut(&id) else { return };
        known.is_pending = true;
        if !kinds.buffers {
            return;
        }
        let Transfer { sent, received, replaces, .. } = &known.transfer;
        known.digest = sent.as_ref().filter(|_| !replaces).map(Lent::digest);
        for run in received.iter().flat_map(Lent::runs) {
            self.landing.insert(run.start, (run.end, id));
            known.starts.push(run.start);
        }
    }

    fn release(&mut self, id: RequestId) {
        for start in self.known.get_mut(&id).into_iter().flat_map(|known| known.starts.drain(..)) {
            if self.landing.get(&start).is_some_and(|&(_, owner)| owner == id) {
                self.landing.remove(&start);
            }
        }
    }
}
