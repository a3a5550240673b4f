//! One execution of a plan.

use super::Collective;
use super::reduction::{Memory, Reducer};
use super::signature::{Signature, Verdict};
use crate::p2p::{Combine, Destination, Envelope, Receive, Source};
use crate::{
    Buffer, CommId, Context, Engine, Error, Group, Outcome, PeerId, RequestId, Result, error,
};
use ferry_plan::{Buf, Plan, Rank, Region, Side, Step};
use std::sync::Arc;

/// A finished run keeps this much working memory for the next.
const KEPT_MEMORY: usize = 8 << 20;

/// Why a run has stopped.
pub(super) enum Pause {
    Done(Result<()>),
    /// It goes on once this request is complete.
    Transfer(RequestId),
    /// It goes on after [`Run::apply_user_operator`], which must run unlocked.
    UserOperator,
}

/// How a run reaches its peers. It does not need the communicator, which may be freed meanwhile.
pub(super) struct Channel {
    pub comm: CommId,
    pub context: Context,
    pub rank: i32,
    pub tag: i32,
    pub signature: Signature,
    pub local: Group,
    /// The other group of an intercommunicator.
    pub remote: Option<Group>,
}

impl Default for Channel {
    fn default() -> Self {
        let (local, signature) = (Group::EMPTY, Signature::default());
        Self { comm: CommId::SELF, context: 0, rank: 0, tag: 0, signature, local, remote: None }
    }
}

impl Channel {
    /// The process of a plan's rank, and what sets the messages exchanged with it apart from those
    /// of the same rank in an intercommunicator's other group.
    #[inline(always)]
    fn peer(&self, rank: Rank) -> (PeerId, i32, Context) {
        let (group, rank, context) = match (&self.remote, rank.checked_sub(self.local.len() as u32))
        {
            (Some(remote), Some(rank)) => (remote, rank, self.context),
            (Some(_), None) => (&self.local, rank, self.context + 1),
            (None, _) => (&self.local, rank, self.context),
        };
        (
            group.peer(rank as i32).expect("a plan names only ranks of its communicator"),
            rank as i32,
            context,
        )
    }

    #[inline(always)]
    fn destination(&self, to: Rank) -> Destination {
        let (peer, _, context) = self.peer(to);
        Destination {
            peer,
            envelope: Envelope { context, source: self.rank, tag: self.tag },
            signature: self.signature.bits(),
        }
    }

    #[inline(always)]
    fn source(&self, from: Rank) -> Source {
        let (peer, source, context) = self.peer(from);
        Source { peer: Some(peer), pattern: Envelope { context, source, tag: self.tag } }
    }
}

/// A transfer that has not been awaited.
#[derive(Clone, Copy)]
struct Pending {
    step: u32,
    request: RequestId,
    /// For a receive, how many bytes it should bring.
    expected: Option<usize>,
}

/// The transfers that must complete before the next step.
#[derive(Clone, Copy, Default)]
enum Awaiting {
    #[default]
    Nothing,
    Step(u32),
    All,
}

/// The memory of a run, which the next one inherits.
#[derive(Default)]
struct Workspace {
    scratch: Memory,
    /// For an operand that cannot be reduced as it arrives.
    operand: Memory,
    /// Packed stand-ins for a reduction's send and receive buffer.
    packed: [Memory; 2],
    /// A user operator's operands, in the user's layout.
    unpacked: [Memory; 2],
}

impl Workspace {
    fn capacity(&self) -> usize {
        let Self { scratch, operand, packed: [a, b], unpacked: [c, d] } = self;
        [scratch, operand, a, b, c, d].into_iter().map(Memory::capacity).sum()
    }
}

#[derive(Default)]
pub(super) struct Run {
    pub channel: Channel,
    pub reducer: Option<Reducer>,
    /// The request that the run completes, unless it is a blocking call's.
    pub request: Option<RequestId>,
    plan: Option<Arc<Plan>>,
    send: Vec<Buffer>,
    recv: Vec<Buffer>,
    memory: Workspace,
    scratch: Buffer,
    /// Copies, each from and to, that come before and after the plan.
    staging: [Option<(Buffer, Buffer)>; 2],
    next: usize,
    pending: Vec<Pending>,
    awaiting: Awaiting,
    /// The left operand, the right one and the result of a reduction that follows the wait.
    due: Option<[Buffer; 3]>,
    error: Option<Error>,
}

impl Run {
    /// Binds a plan to a call's buffers.
    #[inline(always)]
    pub(super) fn load(
        &mut self,
        plan: Arc<Plan>,
        call: &Collective,
        result_len: usize,
    ) -> Result<()> {
        self.scratch = borrow(&mut self.memory.scratch, plan.scratch)?;
        self.plan = Some(plan);
        call.send.iter().for_each(|buffer| self.send.push(buffer.clone()));
        call.recv.iter().for_each(|buffer| self.recv.push(buffer.clone()));
        if self.reducer.is_none() {
            return Ok(());
        }
        if let Some(send) = self.send.first_mut().filter(|send| send.dense().is_none()) {
            let packed = borrow(&mut self.memory.packed[0], send.len())?;
            self.staging[0] = Some((std::mem::replace(send, packed.clone()), packed));
        }
        if let Some(recv) = self.recv.first_mut().filter(|recv| recv.dense().is_none()) {
            let packed = borrow(&mut self.memory.packed[1], recv.len())?;
            let recv = std::mem::replace(recv, packed.clone());
            self.staging[1] = Some((packed.slice(0, result_len), recv.clone()));
            if call.in_place {
                self.staging[0] = Some((recv, packed));
            }
        }
        Ok(())
    }

    /// Lets go of everything that belongs to the call.
    pub(super) fn clear(&mut self) {
        self.send.clear();
        self.recv.clear();
        (self.plan, self.reducer, self.request, self.staging) = (None, None, None, [None, None]);
        if self.memory.capacity() > KEPT_MEMORY {
            self.memory = Default::default();
        }
    }

    pub(super) fn begin(&mut self) {
        self.next = 0;
        self.staging[0].iter().for_each(|(from, to)| to.copy_from(from));
    }

    /// Runs as far as it can. If it `may_spin`, it looks for an awaited message for a moment.
    pub(super) fn advance(&mut self, engine: &mut Engine, may_spin: bool) -> Pause {
        loop {
            if let Some(request) = self.first_awaited(engine) {
                return Pause::Transfer(request);
            }
            match (&self.due, &self.reducer) {
                (None, _) => {}
                (Some(operands), Some(Reducer::Predefined(_, kernel))) => {
                    let [left, right, out] = operands.each_ref().map(address);
                    // SAFETY: the three are equally long, and a plan never half overlaps them.
                    unsafe { kernel.apply(left, right, out, operands[2].len()) };
                    self.due = None;
                }
                (Some(_), _) => return Pause::UserOperator,
            }
            let Some(&step) = self.steps().get(self.next) else { return Pause::Done(self.end()) };
            self.next += 1;
            self.issue(engine, step, may_spin);
        }
    }

    pub(super) fn apply_user_operator(&mut self) {
        if let (Some([left, right, out]), Some(Reducer::User(user))) =
            (self.due.take(), &self.reducer)
            && let Err(error) = user.apply([left, right, out], &mut self.memory.unpacked)
        {
            self.error.get_or_insert(error);
        }
    }

    #[inline(always)]
    fn issue(&mut self, engine: &mut Engine, step: Step, may_spin: bool) {
        let (index, comm) = (self.next as u32 - 1, self.channel.comm);
        match step {
            Step::Send { to, data } => {
                let request =
                    engine.start_send(comm, self.channel.destination(to), self.region(data));
                if request != RequestId::SENT {
                    self.pending.push(Pending { step: index, request, expected: None });
                }
            }
            Step::Share { first, count, data } => self.share(engine, first, count, data),
            Step::Recv { from, into } => {
                let is_awaited = matches!(self.steps()[self.next], Step::Wait(_) | Step::WaitAll);
                let receive = Receive::new(self.channel.source(from), self.region(into));
                self.receive(engine, receive, is_awaited.then_some(may_spin));
            }
            Step::RecvReduce { from, incoming, with, out } => {
                match self.reducing_receive(from, incoming, with, out) {
                    Ok(receive) => {
                        self.awaiting = Awaiting::Step(index);
                        self.receive(engine, receive, Some(may_spin));
                    }
                    Err(error) => self.abandon(engine, error),
                }
            }
            Step::Reduce { left, right, out } => {
                self.due = Some([left, right, out].map(|it| self.region(it)))
            }
            Step::Copy { from, to } => self.copy(from, to),
            Step::CopyStrided { mut from, mut to, count, from_stride, to_stride } => {
                for _ in 0..count {
                    self.copy(from, to);
                    from.offset = from.offset.wrapping_add_signed(from_stride);
                    to.offset = to.offset.wrapping_add_signed(to_stride);
                }
            }
            Step::Wait(step) => self.awaiting = Awaiting::Step(step),
            Step::WaitAll => self.awaiting = Awaiting::All,
        }
    }

    fn share(&mut self, engine: &mut Engine, first: u32, count: u32, data: Region) {
        let (step, data, channel) = (self.next as u32 - 1, self.region(data), &self.channel);
        let readers = self.plan.as_ref().map_or(&[][..], |plan| plan.readers(first, count));
        let Destination { envelope, signature, .. } = channel.destination(readers[0]);
        let peers = readers.iter().map(|&reader| channel.peer(reader).0);
        let started = |request| self.pending.push(Pending { step, request, expected: None });
        engine.start_share(channel.comm, peers, envelope, signature, &data, started);
    }

    /// `urgency` says, for a receive that is awaited next, whether to spin for it.
    #[inline(always)]
    fn receive(&mut self, engine: &mut Engine, receive: Receive, urgency: Option<bool>) {
        let expected = receive.buffer.len();
        let polls = |may_spin| if may_spin { engine.direct_polls() } else { 1 };
        match urgency.map(polls).and_then(|polls| engine.try_receive_now(&receive, polls)) {
            Some(outcome) => self.check(engine, outcome, expected),
            None => {
                let request = engine.start_receive(self.channel.comm, receive);
                self.pending.push(Pending {
                    step: self.next as u32 - 1,
                    request,
                    expected: Some(expected),
                });
            }
        }
    }

    #[inline(always)]
    fn reducing_receive(
        &mut self,
        from: Rank,
        incoming: Side,
        with: Region,
        out: Region,
    ) -> Result<Receive> {
        let (source, with, out) = (self.channel.source(from), self.region(with), self.region(out));
        if let Some(Reducer::Predefined(_, kernel)) = self.reducer
            // SAFETY: both regions stay lent until the run ends, and a plan never half overlaps them.
            && let Some(combine) = unsafe { Combine::new(kernel, address(&with), incoming == Side::Left) }
        {
            return Ok(Receive::new(source, out).combining(Some(combine)));
        }
        let operand = borrow(&mut self.memory.operand, out.len())?;
        let receive = Receive::new(source, operand.clone());
        self.due =
            Some(if incoming == Side::Left { [operand, with, out] } else { [with, operand, out] });
        Ok(receive)
    }

    fn copy(&mut self, from: Region, to: Region) {
        if from.len > to.len {
            let (len, room) = (from.len, to.len);
            self.error.get_or_insert_with(|| {
                error!(
                    Truncate,
                    "this rank's own block has {len} bytes, but its place holds {room}"
                )
            });
        }
        self.region(to).copy_from(&self.region(from.part(0, from.len.min(to.len))));
    }

    /// Collects what is awaited and complete, up to the first request that is not.
    #[inline(always)]
    fn first_awaited(&mut self, engine: &mut Engine) -> Option<RequestId> {
        loop {
            let at = match self.awaiting {
                Awaiting::Nothing => return None,
                Awaiting::Step(step) => {
                    self.pending.iter().rposition(|pending| pending.step == step)
                }
                // Receives come after sends, and a mismatch must be seen even if a send is stuck.
                Awaiting::All => self.pending.len().checked_sub(1),
            };
            let Some(at) = at else {
                self.awaiting = Awaiting::Nothing;
                return None;
            };
            let Pending { request, expected, .. } = self.pending[at];
            if !engine.is_done(request) {
                return Some(request);
            }
            self.pending.remove(at);
            let outcome = engine.take(request);
            if let Some(expected) = expected.filter(|_| !outcome.status.cancelled) {
                self.check(engine, outcome, expected);
            }
        }
    }

    #[inline(always)]
    fn check(&mut self, engine: &mut Engine, outcome: Outcome, expected: usize) {
        let Channel { comm, signature, .. } = self.channel;
        match signature.judge(engine, comm, outcome, expected) {
            Verdict::Fine => {}
            Verdict::GoOn(error) => _ = self.error.get_or_insert(error),
            Verdict::Stop(error) => self.abandon(engine, error),
        }
    }

    /// Skips the remaining steps, whose peers may never answer.
    #[cold]
    fn abandon(&mut self, engine: &mut Engine, error: Error) {
        self.error.get_or_insert(error);
        (self.next, self.due, self.awaiting) = (self.steps().len(), None, Awaiting::All);
        for pending in &mut self.pending {
            match pending.expected.take() {
                _ if engine.is_done(pending.request) => {}
                Some(_) => engine.cancel_receive(pending.request),
                None => engine.cancel_send(pending.request),
            }
        }
    }

    fn end(&mut self) -> Result<()> {
        self.error.take().map_or(Ok(()), Err)?;
        self.staging[1].iter().for_each(|(from, to)| to.copy_from(from));
        Ok(())
    }

    #[inline(always)]
    fn steps(&self) -> &[Step] {
        self.plan.as_ref().map_or(&[], |plan| &plan.steps)
    }

    #[inline(always)]
    fn region(&self, Region { buf, offset, len }: Region) -> Buffer {
        match buf {
            Buf::Send(block) => self.send[block as usize].slice(offset, len),
            Buf::Recv(block) => self.recv[block as usize].slice(offset, len),
            Buf::Scratch => self.scratch.slice(offset, len),
        }
    }
}

#[inline(always)]
fn borrow(memory: &mut Memory, len: usize) -> Result<Buffer> {
    // SAFETY: the run owns the memory, and asks for it again only when no transfer uses it.
    Ok(unsafe { Buffer::bytes(memory.reserve(len)?, len) })
}

#[inline(always)]
fn address(packed: &Buffer) -> *mut u8 {
    packed.dense().expect("a reduction works on packed bytes")
}
