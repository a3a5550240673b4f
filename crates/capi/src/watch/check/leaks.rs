//! Remembers where each handle was made, and reports those that are left at the end.

use std::collections::BTreeMap;
use std::mem;

use ferry_bootstrap::finding::Finding;
use ferry_engine::Engine;

use super::Caller;
use crate::arguments::{Arg, Kind, Passing};
use crate::prelude::*;

#[derive(Default)]
pub(super) struct Handles(BTreeMap<Object, Caller>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Leak {
    /// A request that was started and not completed.
    Pending,
    Handle(HandleKind),
}

/// The handle that a call may free, and the argument that holds it.
pub(super) fn freeable(args: Args) -> Option<(Arg, Object)> {
    handles(args, Passing::InOut).next()
}

impl Handles {
    /// Takes note of what a successful call has made and freed.
    pub fn note(&mut self, engine: &Engine, args: Args, given: Option<(Arg, Object)>) {
        if let Some((_, object)) = given.filter(|&(arg, _)| behind(arg).is_none()) {
            self.0.remove(&object);
        }
        for (_, object) in handles(args, Passing::Out) {
            let datatype = object.id().and_then(|id| engine.datatype(id).ok());
            let belongs_to_mpi = object.name().is_some()
                || datatype.is_some_and(|datatype| datatype.is_permanent())
                || args.function.name == "MPI_Comm_get_parent";
            if !belongs_to_mpi {
                self.0.insert(object, Caller::of(args));
            }
        }
    }

    /// Forgets all handles, and gives them.
    pub fn leaked(&mut self) -> impl Iterator<Item = (Leak, Caller)> + use<> {
        mem::take(&mut self.0)
            .into_iter()
            .map(|(object, caller)| (Leak::Handle(object.kind), caller))
    }
}

/// The standard lets a program leave its objects to `MPI_Finalize`, but not unfinished business.
pub(super) fn report(engine: &mut Engine, leaks: impl Iterator<Item = (Leak, Caller)>) {
    let mut counts = BTreeMap::<_, usize>::new();
    leaks.for_each(|leak| *counts.entry(leak).or_default() += 1);
    for ((leak, caller), count) in counts {
        let (kind, fate, is_error) = match leak {
            Leak::Pending => (HandleKind::Request, "completed", true),
            Leak::Handle(kind @ HandleKind::Message) => (kind, "received", true),
            Leak::Handle(kind @ HandleKind::File) => (kind, "closed", true),
            Leak::Handle(kind) => (kind, "freed", false),
        };
        let title = format!("leaked MPI_{kind:?} from {caller}");
        let detail = format!("{count} {} never {fate}", if count == 1 { "was" } else { "were" });
        engine.endpoint.job_mut().report(Finding { title, detail, is_error });
    }
}

fn handles(args: Args, passing: Passing) -> impl Iterator<Item = (Arg, Object)> {
    let passed = args.iter().filter(move |arg| arg.parameter.passing == passing);
    passed.filter_map(|arg| Some((arg, behind(arg)?)))
}

/// The handle that `arg` points to, unless it is null or of a kind that is not followed.
fn behind(arg: Arg) -> Option<Object> {
    use HandleKind::{Comm, Datatype, File, Group, Message, Op, Win};

    let Kind::Handle(kind @ (Comm | Datatype | File | Group | Message | Op | Win)) =
        arg.parameter.kind
    else {
        return None;
    };
    let word = (arg.word != 0).then(|| arg.load(0).word)?;
    Object::decode(arg.face, kind, word).filter(|object| !object.is_null())
}
