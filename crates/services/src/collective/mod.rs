//! Collectives: from a call's buffers to a cached schedule, and that schedule run as messages.
//!
//! The messages of a collective use the communicator's collective lane, with the collective's
//! number as their tag. No later one can therefore receive them.

mod arguments;
mod on_device;
mod reduction;
mod run;
mod schedule;
mod sequence;
mod signature;
mod steps;

pub use arguments::{Collective, Reduction};
pub use reduction::user_operator;
pub use run::{Run, RunId};
pub use sequence::Form;
pub use signature::Signature;
pub use steps::Pause;

use crate::survival::{bar_to_collectives, first_death};
use ferry_endpoint::{CommId, Context, Endpoint, Key as _, Result, Table};
use ferry_objects::{CHECK_LANE, COLLECTIVE_LANE, Objects};
use ferry_params::{Settings, coll};
use ferry_plan::Tuning;
use reduction::Reducer;
use schedule::{Key, Schedules};
use sequence::Sequences;
use std::sync::Arc;

/// One rank's state for collectives.
pub struct Collectives {
    tuning: Tuning,
    /// Whether to refuse what the standard forbids but has only one possible meaning, such as a
    /// collective that gets less data than it has room for.
    pub is_strict: bool,
    /// By the communicator's index, from its first collective on.
    comms: Vec<Option<Box<CommState>>>,
    /// The runs of nonblocking and persistent requests. A slot is empty while its run advances.
    parked: Table<RunId, Option<Box<Run>>>,
    /// How many of those are started and not done.
    running: usize,
    /// The next collective starts in this one, and takes it along only if it has to pause.
    next: Box<Run>,
    #[allow(clippy::vec_box, reason = "runs move between here, `parked` and the stack")]
    spare: Vec<Box<Run>>,
    /// The [listener](ferry_endpoint::Listener) under which a parked run asks to be [woken](Self::wake).
    service: u8,
}

struct CommState {
    id: CommId,
    sequences: Sequences,
    schedules: Schedules,
}

impl Collectives {
    pub fn new(settings: &Settings, service: u8) -> Self {
        let (tuning, is_strict) = (schedule::tuning(settings), settings.get(&coll::STRICT));
        Self {
            tuning,
            is_strict,
            comms: Vec::new(),
            parked: Table::new(),
            running: 0,
            next: Box::default(),
            spare: Vec::new(),
            service,
        }
    }

    /// Runs a collective as far as it goes at once, and returns its run unless that is all the way.
    /// A persistent one is only made ready.
    #[inline(always)]
    pub fn begin(
        &mut self,
        endpoint: &mut Endpoint,
        objects: &Objects,
        id: CommId,
        call: &Collective,
        form: Form,
    ) -> Result<Option<Box<Run>>> {
        let reducer = match call.reduction {
            Some(with) => Some(Reducer::new(objects, with)?),
            None => None,
        };
        let key = Key::of(call, reducer.as_ref());
        let known = state_of(&mut self.comms, id).and_then(
            #[inline(always)]
            |it| Some((it.schedules.find(key, call)?, it)),
        );
        let (state, at) = match known {
            Some((at, state)) => (state, at),
            None => (
                schedule_anew(
                    &mut self.comms,
                    (&self.tuning, self.is_strict),
                    endpoint,
                    objects,
                    id,
                    call,
                    key,
                )?,
                0,
            ),
        };
        let (schedule, run) = (state.schedules.get(at), &mut *self.next);
        let (tag, is_audit_due) = state.sequences.count(form, schedule.signature);
        let is_packed = reducer.is_none() || call.is_dense();
        run.steps.prepare(tag, form, schedule.scratch)?;
        run.steps.reducer = reducer;
        let is_done = is_packed && form != Form::Persistent && {
            run.pause = match form == Form::Nonblocking && endpoint.postpones(schedule.bytes) {
                true => Pause::POSTPONED,
                false => run.steps.advance(endpoint, objects, schedule, call.send, call.recv),
            };
            matches!(run.pause, Pause::Done) && run.steps.error.is_none()
        };
        let paused = if is_done {
            run.steps.trim();
            None
        } else {
            let schedule = Arc::clone(schedule);
            Some(self.bind(endpoint, objects, schedule, call, form)?)
        };
        if is_audit_due && endpoint.unmatched_bytes() > 0 {
            self.audit(endpoint, objects, Some(id));
        }
        Ok(paused)
    }

    /// Whether a nonblocking or persistent collective is under way.
    #[inline]
    pub fn are_running(&self) -> bool {
        self.running > 0
    }

    /// Fails the collectives that a death or a revocation bars: those under way, and by way of
    /// [`schedule_anew`] all later ones.
    pub fn break_off(&mut self, endpoint: &mut Endpoint, objects: &Objects) {
        let mut barred = Vec::new();
        for (id, comm) in objects.comms.iter() {
            if let Some(cause) = bar_to_collectives(endpoint, objects, comm) {
                barred.push((comm.context, comm.recovery.is_indivisible, cause.clone()));
                self.forget(id);
            }
        }
        // Their communicators may have been freed.
        barred.extend(self.parked_schedules().filter_map(|schedule| {
            Some((
                schedule.context,
                false,
                first_death(endpoint, &schedule.groups.each_ref())?.clone(),
            ))
        }));
        for (context, is_indivisible, cause) in barred {
            if endpoint.closure_of(context + COLLECTIVE_LANE).is_none() {
                let lanes = [COLLECTIVE_LANE, COLLECTIVE_LANE + 1, CHECK_LANE].into_iter();
                let lanes = lanes.chain(is_indivisible.then_some(0));
                let contexts: Vec<Context> = lanes.map(|lane| context + lane).collect();
                endpoint.close_contexts(&contexts, &cause);
            }
        }
    }

    /// Frees what is kept for a communicator that is gone.
    pub fn forget(&mut self, id: CommId) {
        self.comms.get_mut(id.index()).map(Option::take);
    }
}

/// Checks and plans a call, which becomes the first of its communicator's schedules.
#[cold]
fn schedule_anew<'a>(
    comms: &'a mut Vec<Option<Box<CommState>>>,
    (tuning, is_strict): (&Tuning, bool),
    endpoint: &mut Endpoint,
    objects: &Objects,
    id: CommId,
    call: &Collective,
    key: Key,
) -> Result<&'a mut CommState> {
    let comm = objects.comm(id)?;
    if let Some(cause) = bar_to_collectives(endpoint, objects, comm).cloned() {
        endpoint.note_upset(comm.context + COLLECTIVE_LANE);
        return Err(cause);
    }
    comms.resize_with(comms.len().max(id.index() + 1), || None);
    let state = comms[id.index()].get_or_insert_with(|| {
        let schedules = Schedules::new(endpoint, comm);
        Box::new(CommState { id, sequences: Sequences::default(), schedules })
    });
    state.schedules.add(id, comm, call, key, tuning, is_strict)?;
    Ok(state)
}

#[inline(always)]
fn state_of(comms: &mut [Option<Box<CommState>>], id: CommId) -> Option<&mut CommState> {
    comms.get_mut(id.index())?.as_deref_mut().filter(|state| state.id == id)
}
