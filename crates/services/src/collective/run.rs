//! A collective that outlasts its first steps, and so keeps its own hold on its buffers.

use super::on_device::OnDevice;
use super::reduction::{Memory, Reducer, UserReducer};
use super::schedule::Schedule;
use super::steps::{Pause, Steps};
use super::{Collective, Collectives, Form, state_of};
use ferry_endpoint::{Buffer, Endpoint, Listener, RequestId, Result};
use ferry_objects::{Group, Objects, TypeId};
use std::sync::Arc;

/// Finished runs are kept, up to this many, so that a repeated collective allocates nothing.
const SPARE_RUNS: usize = 8;

ferry_endpoint::key!(pub RunId);

/// One execution of a schedule.
#[derive(Default)]
pub struct Run {
    pub pause: Pause,
    pub(super) steps: Steps,
    schedule: Option<Arc<Schedule>>,
    user: Option<UserReducer>,
    /// The send and the receive buffers.
    buffers: [Vec<Buffer>; 2],
    /// Copies, each from and to, that come before and after the steps.
    staging: [Option<(Buffer, Buffer)>; 2],
    /// Packed stand-ins for a reduction's send and receive buffer.
    packed: [Memory; 2],
    /// A user operator's operands, in the user's layout.
    unpacked: [Memory; 2],
    /// The request that the run completes, unless it is a blocking call's.
    request: Option<RequestId>,
}

impl Run {
    pub fn apply_user_operator(&mut self) {
        if let (Some(operands), Some(user)) = (self.steps.due.take(), &self.user)
            && let Err(error) = user.apply(operands, &mut self.unpacked)
        {
            self.steps.error.get_or_insert(error);
        }
    }

    /// Gives the user's operator a new handle, which the caller frees, if the program has freed the
    /// datatype's own.
    pub fn revive_datatype(&mut self, objects: &mut Objects) -> Option<TypeId> {
        let revived = self.user.as_mut()?.revive_datatype(objects)?;
        Some(revived.unwrap_or_else(|cause| ferry_bootstrap::abort(1, &cause.message)))
    }

    /// A reduction works on packed bytes in host memory.
    fn stage(&mut self, in_place: bool, result_len: usize) -> Result<()> {
        let [send, recv] =
            self.buffers.each_mut().map(|it| it.first_mut().filter(|it| it.dense().is_none()));
        if let Some(send) = send {
            let packed = self.packed[0].lend(send.len())?;
            self.staging[0] = Some((std::mem::replace(send, packed.clone()), packed));
        }
        if let Some(recv) = recv {
            let packed = self.packed[1].lend(recv.len())?;
            let recv = std::mem::replace(recv, packed.clone());
            self.staging[1] = Some((packed.slice(0, result_len), recv.clone()));
            if in_place {
                self.staging[0] = Some((recv, packed));
            }
        }
        Ok(())
    }

    fn result(&mut self) -> Result<()> {
        self.steps.error.take().map_or(Ok(()), Err)?;
        self.staging[1].iter().for_each(|(from, to)| to.copy_from(from));
        Ok(())
    }
}

impl Collectives {
    /// Takes a run on from its pause to the next.
    pub fn resume(&mut self, endpoint: &mut Endpoint, objects: &Objects, run: &mut Run) {
        let (schedule, [send, recv]) = (run.schedule.as_ref().expect("it is bound"), &run.buffers);
        run.pause = run.steps.advance(endpoint, objects, schedule, send, recv);
        self.note_mismatch(run);
    }

    /// The result of a run that is done.
    pub fn end(&mut self, mut run: Box<Run>) -> Result<()> {
        let result = run.result();
        run.buffers.iter_mut().for_each(Vec::clear);
        run.steps.set_on_device(None);
        (run.schedule, run.user, run.request, run.staging) = (None, None, None, [None, None]);
        if Memory::are_large([&run.packed, &run.unpacked, &run.steps.memory].into_iter().flatten())
        {
            (run.packed, run.unpacked) = Default::default();
            run.steps.free_memory();
        }
        self.spare.extend((self.spare.len() < SPARE_RUNS).then_some(run));
        result
    }

    /// Keeps a nonblocking call's run until it has completed `request`. Gives its name if it needs its
    /// user operator applied.
    pub fn adopt(
        &mut self,
        endpoint: &mut Endpoint,
        mut run: Box<Run>,
        request: RequestId,
    ) -> Option<RunId> {
        let id = self.parked.insert(None);
        (run.request, self.running) = (Some(request), self.running + 1);
        self.settle(endpoint, id, run).then_some(id)
    }

    /// Keeps a persistent run for the request that `make_request` makes.
    pub fn park(
        &mut self,
        mut run: Box<Run>,
        make_request: impl FnOnce(RunId) -> RequestId,
    ) -> RequestId {
        let id = self.parked.insert(None);
        let request = *run.request.insert(make_request(id));
        self.parked[id] = Some(run);
        request
    }

    /// Begins a round of a persistent request. Returns like [`Self::settle`].
    pub fn restart(&mut self, endpoint: &mut Endpoint, objects: &Objects, id: RunId) -> bool {
        self.running += 1;
        let mut run = self.unpark(id);
        self.start_over(endpoint, objects, &mut run);
        self.settle(endpoint, id, run)
    }

    /// Takes on a parked run whose transfer is complete. Returns like [`Self::settle`].
    pub fn wake(&mut self, endpoint: &mut Endpoint, objects: &Objects, id: RunId) -> bool {
        let mut run = self.unpark(id);
        self.resume(endpoint, objects, &mut run);
        self.settle(endpoint, id, run)
    }

    pub fn unpark(&mut self, id: RunId) -> Box<Run> {
        self.parked[id].take().expect("a run waits for one thing at a time")
    }

    /// Parks a request's run again, or ends it. True if it needs its user operator applied.
    pub fn settle(&mut self, endpoint: &mut Endpoint, id: RunId, mut run: Box<Run>) -> bool {
        let (pause, request) = (run.pause, run.request.expect("a parked run has a request"));
        endpoint.router_mut().summon_those_on_call();
        endpoint.set_needs_review(true);
        self.running -= usize::from(matches!(pause, Pause::Done));
        match pause {
            Pause::Transfer(transfer) => {
                endpoint.notify(transfer, Listener { service: self.service, argument: id.bits() })
            }
            Pause::Done if endpoint.requests()[request].is_persistent => {
                endpoint.complete(request, run.result().into())
            }
            Pause::Done => {
                self.parked.remove(id);
                endpoint.complete(request, self.end(run).into());
                return false;
            }
            Pause::UserOperator | Pause::Turn => {}
        }
        self.parked[id] = Some(run);
        matches!(pause, Pause::UserOperator)
    }

    /// Drops the run of a persistent request that is freed.
    pub fn discard(&mut self, id: RunId) {
        self.parked.remove(id);
    }

    /// The processes of each nonblocking or persistent collective.
    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.parked_schedules().flat_map(|schedule| &schedule.groups)
    }

    pub(super) fn parked_schedules(&self) -> impl Iterator<Item = &Schedule> {
        self.parked.values().filter_map(|run| run.as_ref()?.schedule.as_deref())
    }

    /// Gives the run that was begun its own hold on its schedule and buffers, and starts one that needed staging first.
    #[inline(never)]
    pub(super) fn bind(
        &mut self,
        endpoint: &mut Endpoint,
        objects: &Objects,
        schedule: Arc<Schedule>,
        call: &Collective,
        form: Form,
    ) -> Result<Box<Run>> {
        let mut run = std::mem::replace(&mut self.next, self.spare.pop().unwrap_or_default());
        run.buffers[0].extend_from_slice(call.send);
        run.buffers[1].extend_from_slice(call.recv);
        let schedule = run.schedule.insert(schedule);
        if let (Some(Reducer::User { .. }), Some(with)) = (run.steps.reducer, call.reduction) {
            run.user = UserReducer::new(objects, with)?;
        }
        if let Some(reducer) = run.steps.reducer.as_ref().filter(|_| !call.is_dense()) {
            let result_len = schedule.result_len;
            match reducer.operator().and_then(|it| OnDevice::new(objects, call, schedule, it)) {
                None => run.stage(call.in_place, result_len)?,
                on_device => run.steps.set_on_device(on_device),
            }
            if form != Form::Persistent {
                self.start_over(endpoint, objects, &mut run);
            }
        }
        self.note_mismatch(&mut run);
        Ok(run)
    }

    fn start_over(&mut self, endpoint: &mut Endpoint, objects: &Objects, run: &mut Run) {
        run.steps.next = 0;
        run.staging[0].iter().for_each(|(from, to)| to.copy_from(from));
        let bytes = run.schedule.as_ref().map_or(0, |schedule| schedule.bytes);
        match !run.steps.is_blocking && endpoint.postpones(bytes) {
            true => run.pause = Pause::POSTPONED,
            false => self.resume(endpoint, objects, run),
        }
    }

    #[inline]
    fn note_mismatch(&mut self, run: &mut Run) {
        if let (true, Some(schedule)) = (std::mem::take(&mut run.steps.has_mismatch), &run.schedule)
            && let Some(state) = state_of(&mut self.comms, schedule.comm)
        {
            state.sequences.has_failed = true;
        }
    }
}
