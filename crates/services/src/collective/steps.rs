//! Carrying out a schedule's steps. Every collective, of any form and size, comes through here.

use super::on_device::OnDevice;
use super::reduction::{Memory, Reducer};
use super::schedule::{Action, Link, Schedule};
use super::sequence::Form;
use super::signature::Verdict;
use ferry_endpoint::{
    Buffer, Combine, Destination, Endpoint, Envelope, Error, Outcome, Receive, RequestId, Result,
    Source, error,
};
use ferry_objects::Objects;
use ferry_plan::{Buf, Region, Side, Step};

/// How often a blocking collective on a crowded host lets the others run before it posts a receive.
const TURNS: u8 = 3;

/// Why a run has stopped.
#[derive(Clone, Copy, Default)]
pub enum Pause {
    #[default]
    Done,
    /// It goes on once this request is complete.
    Transfer(RequestId),
    /// It goes on after [`Run::apply_user_operator`](super::Run::apply_user_operator), which must run unlocked.
    UserOperator,
    /// It is best resumed after the host's other ranks have had the core.
    Turn,
}

impl Pause {
    /// It goes on at the next step of progress.
    pub(super) const POSTPONED: Self = Self::Transfer(RequestId::SENT);
}

/// The transfers that must complete before the next step.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Awaiting {
    #[default]
    Nothing,
    Step(u32),
    All,
}

/// A transfer that has not been awaited.
#[derive(Clone, Copy)]
struct Pending {
    step: u32,
    request: RequestId,
    /// For a receive, how many bytes it should bring.
    expected: Option<usize>,
}

/// How far a run has come.
#[derive(Default)]
pub(super) struct Steps {
    pub reducer: Option<Reducer>,
    pub next: usize,
    pub error: Option<Error>,
    /// Ranks were seen to disagree.
    pub has_mismatch: bool,
    /// The left operand, the right one and the result of a reduction that follows the wait.
    pub due: Option<[Buffer; 3]>,
    tag: i32,
    pub is_blocking: bool,
    turns_left: u8,
    pending: Vec<Pending>,
    awaiting: Awaiting,
    scratch: Buffer,
    /// The scratch buffer's, and that of an operand which cannot be reduced as it arrives.
    pub memory: [Memory; 2],
    on_device: Option<Box<OnDevice>>,
}

/// What the steps work on.
struct Setting<'a> {
    objects: &'a Objects,
    schedule: &'a Schedule,
    /// The call's send and receive buffers.
    buffers: [&'a [Buffer]; 2],
}

impl Steps {
    #[inline(always)]
    pub(super) fn prepare(&mut self, tag: i32, form: Form, scratch: usize) -> Result<()> {
        (self.next, self.tag, self.is_blocking, self.turns_left) =
            (0, tag, form == Form::Blocking, TURNS);
        if self.scratch.len() < scratch {
            self.scratch = Buffer::empty();
            self.scratch = self.memory[0].lend(scratch)?;
        }
        Ok(())
    }

    /// Frees what is too much to keep for a later call.
    #[inline(always)]
    pub(super) fn trim(&mut self) {
        if Memory::are_large(&self.memory) {
            self.free_memory();
        }
    }

    /// Has the steps work in GPU memory, or no longer.
    pub(super) fn set_on_device(&mut self, on_device: Option<Box<OnDevice>>) {
        if self.on_device.is_some() || on_device.is_some() {
            self.scratch = on_device.as_ref().map(|it| it.scratch.clone()).unwrap_or_default();
            self.on_device = on_device;
        }
    }

    #[cold]
    pub(super) fn free_memory(&mut self) {
        (self.scratch, self.memory) = Default::default();
    }

    /// Runs as far as it can.
    #[inline(never)]
    pub(super) fn advance(
        &mut self,
        endpoint: &mut Endpoint,
        objects: &Objects,
        schedule: &Schedule,
        send: &[Buffer],
        recv: &[Buffer],
    ) -> Pause {
        let setting = &Setting { objects, schedule, buffers: [send, recv] };
        loop {
            if (!self.pending.is_empty() || self.due.is_some())
                && let Some(pause) = self.catch_up(endpoint, setting)
            {
                return pause;
            }
            let Some(action) = schedule.actions.get(self.next) else { return Pause::Done };
            (self.next, self.awaiting) = (self.next + 1, action.then);
            if !self.issue(endpoint, setting, action) {
                self.next -= 1;
                self.awaiting = Awaiting::Nothing;
                return Pause::Turn;
            }
        }
    }

    /// False, with nothing done, if the step is to be tried again after a turn.
    #[inline(always)]
    fn issue(&mut self, endpoint: &mut Endpoint, setting: &Setting, action: &Action) -> bool {
        let schedule = setting.schedule;
        let (into, combine) = match action.step {
            Step::Send { data, .. } => {
                let (to, data) =
                    (self.destination(schedule, action.link), self.region(setting, data));
                let request = endpoint.start_send(schedule.comm, to, data);
                if request != RequestId::SENT {
                    self.pending.push(Pending { step: action.number, request, expected: None });
                }
                return true;
            }
            Step::Recv { into, .. } => (self.region(setting, into), None),
            Step::RecvReduce { incoming, with, out, .. } => {
                let (with, out) = (self.region(setting, with), self.region(setting, out));
                let Some(combine) = self.combine(&with, incoming) else {
                    return self.receive_operand(
                        endpoint,
                        setting,
                        action,
                        incoming,
                        [with.rebuilt(), out.rebuilt()],
                    );
                };
                (out, Some(combine))
            }
            _ => return self.issue_rarer(endpoint, setting, action),
        };
        let receive = Receive::new(self.source(action.link), into).combining(combine);
        self.receive_in_line(endpoint, setting, action, receive)
    }

    #[inline(always)]
    fn receive_in_line(
        &mut self,
        endpoint: &mut Endpoint,
        setting: &Setting,
        action: &Action,
        receive: Receive,
    ) -> bool {
        let is_awaited = self.is_blocking && action.then != Awaiting::Nothing;
        let polls = if is_awaited { endpoint.direct_polls() } else { 1 };
        match endpoint.try_receive_in_line(&receive, polls) {
            Some(outcome) => self.check(endpoint, setting, outcome, receive.buffer.len()),
            None => return self.receive(endpoint, setting, action, receive.rebuilt()),
        }
        true
    }

    #[inline(never)]
    fn issue_rarer(&mut self, endpoint: &mut Endpoint, setting: &Setting, action: &Action) -> bool {
        match action.step {
            Step::Share { first, count, data } => {
                let (schedule, data, step) =
                    (setting.schedule, self.region(setting, data), action.number);
                let readers = &schedule.readers[first as usize..][..count as usize];
                let first = self.destination(schedule, readers[0]);
                let readers =
                    readers.iter().map(|reader| Destination { peer: reader.peer, ..first });
                let started =
                    |request| self.pending.push(Pending { step, request, expected: None });
                endpoint.start_share(schedule.comm, readers, &data, started);
            }
            Step::Reduce { left, right, out } => {
                self.due = Some([left, right, out].map(|it| self.region(setting, it)))
            }
            Step::Copy { from, to } => self.copy(setting, from, to),
            Step::CopyStrided { mut from, mut to, count, from_stride, to_stride } => {
                for _ in 0..count {
                    self.copy(setting, from, to);
                    from.offset = from.offset.wrapping_add_signed(from_stride);
                    to.offset = to.offset.wrapping_add_signed(to_stride);
                }
            }
            _ if action.opens_burst => endpoint.router_mut().expect_burst(action.link.peer),
            _ => {}
        }
        true
    }

    /// Goes on with a receive whose message was not the next from a rank of this host.
    #[inline(never)]
    fn receive(
        &mut self,
        endpoint: &mut Endpoint,
        setting: &Setting,
        action: &Action,
        receive: Receive,
    ) -> bool {
        let expected = receive.buffer.len();
        if action.then != Awaiting::Nothing {
            let polls = if self.is_blocking { endpoint.direct_polls() } else { 1 };
            let may_pass = self.is_blocking && !endpoint.may_spin() && self.pending.is_empty();
            if may_pass && self.turns_left > 0 && endpoint.only_awaits(&receive.from) {
                self.turns_left -= 1;
                return false;
            } else if let Some(outcome) = endpoint.try_receive(&receive, polls) {
                self.check(endpoint, setting, outcome, expected);
                return true;
            }
        }
        let request = endpoint.start_receive(setting.schedule.comm, receive);
        self.pending.push(Pending { step: action.number, request, expected: Some(expected) });
        true
    }

    /// Receives an operand that cannot be reduced as it arrives.
    #[inline(never)]
    fn receive_operand(
        &mut self,
        endpoint: &mut Endpoint,
        setting: &Setting,
        action: &Action,
        incoming: Side,
        [with, out]: [Buffer; 2],
    ) -> bool {
        let on_device = self.on_device.as_ref().map(|it| Ok(it.operand.slice(0, out.len())));
        let operand = match on_device.unwrap_or_else(|| self.memory[1].lend(out.len())) {
            Ok(operand) => operand,
            Err(error) => {
                self.abandon(endpoint, setting, error);
                return true;
            }
        };
        let receive = Receive::new(self.source(action.link), operand.clone());
        self.due =
            Some(if incoming == Side::Left { [operand, with, out] } else { [with, operand, out] });
        let is_issued = self.receive_in_line(endpoint, setting, action, receive);
        self.due.take_if(|_| !is_issued);
        is_issued
    }

    #[inline(always)]
    fn combine(&self, with: &Buffer, incoming: Side) -> Option<Combine> {
        let Some(Reducer::Predefined(_, kernel)) = self.reducer else { return None };
        // SAFETY: the regions stay lent until the run ends, and a plan never half overlaps them.
        unsafe { Combine::new(kernel, with.dense()?, incoming == Side::Left) }
    }

    fn copy(&mut self, setting: &Setting, from: Region, to: Region) {
        let (len, room) = (from.len, to.len);
        if len > room {
            self.error.get_or_insert_with(|| {
                error!(
                    Truncate,
                    "this rank's own block has {len} bytes, but its place holds {room}"
                )
            });
        }
        self.region(setting, to).copy_from(&self.region(setting, from.part(0, len.min(room))));
    }

    /// Collects the transfers that are awaited and complete, and then reduces what is due.
    #[inline(never)]
    fn catch_up(&mut self, endpoint: &mut Endpoint, setting: &Setting) -> Option<Pause> {
        while let Some(at) = match self.awaiting {
            Awaiting::Nothing => None,
            Awaiting::Step(step) => self.pending.iter().rposition(|pending| pending.step == step),
            // Receives come after sends, and a mismatch must be seen even if a send is stuck.
            Awaiting::All => self.pending.len().checked_sub(1),
        } {
            let Pending { request, expected, .. } = self.pending[at];
            if !endpoint.is_done(request) {
                return Some(Pause::Transfer(request));
            }
            self.pending.remove(at);
            let outcome = endpoint.take(request);
            if let Some(expected) = expected.filter(|_| !outcome.status.cancelled) {
                self.check(endpoint, setting, outcome, expected);
            } else if let Some(error) = outcome.error.filter(Error::is_failure) {
                self.abandon(endpoint, setting, error);
            }
        }
        let operands = self.due.as_ref()?;
        let Some(Reducer::Predefined(_, kernel)) = self.reducer else {
            return Some(Pause::UserOperator);
        };
        match operands.each_ref().map(Buffer::dense) {
            // SAFETY: the three are equally long, and a plan never half overlaps them.
            [Some(left), Some(right), Some(out)] => unsafe {
                kernel.apply(left, right, out, operands[2].len())
            },
            _ => Buffer::reduce(
                self.on_device.as_ref().map(|it| &it.reduction),
                kernel,
                operands.each_ref(),
            ),
        }
        self.due = None;
        None
    }

    #[inline(always)]
    fn check(
        &mut self,
        endpoint: &mut Endpoint,
        setting: &Setting,
        outcome: Outcome,
        expected: usize,
    ) {
        let Outcome { status, error } = outcome;
        if status.signature != setting.schedule.signature.bits()
            || status.bytes != expected
            || error.is_some()
        {
            self.on_difference(
                endpoint,
                setting,
                (status.source, status.signature, status.bytes),
                error,
                expected,
            );
        }
    }

    #[cold]
    fn on_difference(
        &mut self,
        endpoint: &mut Endpoint,
        setting: &Setting,
        got: (i32, u32, usize),
        error: Option<Error>,
        expected: usize,
    ) {
        if let Some(error) = error.as_ref().filter(|error| error.is_failure()) {
            return self.abandon(endpoint, setting, error.clone());
        }
        let Schedule { comm, signature, is_strict, .. } = *setting.schedule;
        match signature.judge(setting.objects.comms.get(comm), got, error.is_some(), expected) {
            Verdict::Short(error) if is_strict => _ = self.error.get_or_insert(error),
            Verdict::Short(_) => endpoint.job_mut().warn_once(&format!(
                "{signature} has room for more data than it is sent; the rest stays as it was"
            )),
            Verdict::Fine => {}
            Verdict::GoOn(error) => {
                self.has_mismatch = true;
                self.error.get_or_insert(error);
            }
            Verdict::Stop(error) => {
                self.has_mismatch = true;
                self.abandon(endpoint, setting, error);
            }
        }
    }

    /// Skips the remaining steps, whose peers may never answer.
    #[cold]
    fn abandon(&mut self, endpoint: &mut Endpoint, setting: &Setting, error: Error) {
        self.error.get_or_insert(error);
        (self.next, self.due, self.awaiting) =
            (setting.schedule.actions.len(), None, Awaiting::All);
        for pending in &mut self.pending {
            pending.expected = None;
            endpoint.cancel(pending.request);
        }
    }

    #[inline(always)]
    fn destination(&self, schedule: &Schedule, Link { peer, context, .. }: Link) -> Destination {
        let envelope = Envelope { context, source: schedule.rank, tag: self.tag };
        Destination { peer, envelope, signature: schedule.signature.bits() }
    }

    #[inline(always)]
    fn source(&self, Link { peer, rank, context }: Link) -> Source {
        Source { peer: Some(peer), pattern: Envelope { context, source: rank, tag: self.tag } }
    }

    #[inline(always)]
    fn region(&self, setting: &Setting, Region { buf, offset, len }: Region) -> Buffer {
        let whole = match buf {
            Buf::Send(block) => &setting.buffers[0][block as usize],
            Buf::Recv(block) => &setting.buffers[1][block as usize],
            Buf::Scratch => &self.scratch,
        };
        whole.slice(offset, len)
    }
}
