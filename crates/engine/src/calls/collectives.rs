//! The three forms of a collective, and blocking ones on the library's own data.

use crate::engine::Engine;
use crate::process::{Entered, Operation, work_of};
use ferry_datatype::{Operator, Predefined};
use ferry_endpoint::device::Reduction;
use ferry_endpoint::{Buffer, CommId, RequestId, Result, Work, error};
use ferry_objects::{Op, OpId, TypeId};
use ferry_services::collective::{Collective, Form, Pause, Run, RunId, user_operator};
use std::sync::Arc;

impl Entered<'_> {
    /// Runs a collective to its end.
    #[inline(always)]
    pub fn collective(&mut self, comm: CommId, call: &Collective) -> Result<()> {
        let Engine { collectives, endpoint, objects, .. } = &mut **self;
        match collectives.begin(endpoint, objects, comm, call, Form::Blocking)? {
            None => Ok(()),
            Some(run) => self.aside(move |this| this.finish_collective(run)),
        }
    }

    /// Starts a collective.
    #[inline]
    pub fn start_collective(&mut self, comm: CommId, call: &Collective) -> Result<RequestId> {
        let Engine { collectives, endpoint, objects, .. } = &mut **self;
        let run = match collectives.begin(endpoint, objects, comm, call, Form::Nonblocking) {
            Ok(Some(run)) => run,
            Ok(None) => {
                endpoint.router_mut().summon_those_on_call();
                return Ok(RequestId::SENT);
            }
            // A death is reported when an operation ends, and never when it starts.
            Err(error) if error.is_failure() => {
                return Ok(endpoint.completed_request(comm, error.into()));
            }
            Err(error) => return Err(error),
        };
        let request = endpoint.new_request(comm, Work::Other(None));
        collectives.adopt(endpoint, run, request).inspect(|&id| self.defer_operator_if(true, id));
        Ok(request)
    }

    /// A persistent request for a collective. Its tag is fixed now, so ranks may start such
    /// requests in any order.
    pub fn collective_init(&mut self, comm: CommId, call: &Collective) -> Result<RequestId> {
        let Engine { collectives, endpoint, objects, .. } = &mut **self;
        let run = collectives.begin(endpoint, objects, comm, call, Form::Persistent)?;
        let make_request = |id| endpoint.new_persistent(comm, work_of(Arc::new(Persistent(id))));
        Ok(collectives.park(run.expect("it has not been started"), make_request))
    }

    fn finish_collective(&mut self, mut run: Box<Run>) -> Result<()> {
        loop {
            match run.pause {
                Pause::Done => return self.collectives.end(run),
                Pause::Transfer(id) => self.wait_for(id),
                Pause::UserOperator => self.unlocked(|| run.apply_user_operator()),
                Pause::Turn => _ = self.try_pass_turn(),
            }
            let Engine { collectives, endpoint, objects, .. } = &mut **self;
            collectives.resume(endpoint, objects, &mut run);
        }
    }

    /// Computes `inout = input op inout` within this process.
    ///
    /// # Safety
    /// Both addresses lead to `count` items of `datatype`, and those at `inout` are writable.
    #[inline(always)]
    pub unsafe fn reduce_local(
        &mut self,
        input: *const u8,
        inout: *mut u8,
        count: usize,
        datatype: TypeId,
        op: OpId,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let buffer = |base| unsafe { self.buffer(base, count, datatype, self.call_name) };
        let (left, right) = (buffer(input)?, buffer(inout)?);
        match self.op(op)? {
            _ if left.is_empty() => {}
            Op::User { .. } if left.is_on_device() || right.is_on_device() => {
                let (apply, operands) =
                    (user_operator(self, (op, datatype))?, [left.rebuilt(), right.rebuilt()]);
                return self.aside(move |this| this.unlocked(|| apply(operands)));
            }
            Op::User { function, .. } => {
                let function = Arc::clone(function);
                self.aside(move |this| this.unlocked(|| function(input, inout, count, datatype)))
            }
            &Op::Predefined(operator) => {
                let kernel = Op::kernel(operator, self.datatype(datatype)?)?;
                if let (Some(from), Some(to)) = (left.dense(), right.dense()) {
                    // SAFETY: both are runs of that many bytes.
                    unsafe { kernel.apply(from, to, to, left.len()) };
                } else {
                    let (left, right) = (left.rebuilt(), right.rebuilt());
                    let element =
                        self.datatype(datatype)?.uniform().filter(|_| right.is_on_device());
                    let on_device = element.and_then(|it| Reduction::find(operator, it));
                    Buffer::reduce(on_device.as_ref(), kernel, [&left, &right, &right]);
                }
            }
        }
        Ok(())
    }
}

struct Persistent(RunId);

impl Operation for Persistent {
    fn start(&self, entered: &mut Entered<'_>, _: RequestId) -> Result<()> {
        let Engine { collectives, endpoint, objects, .. } = &mut **entered;
        let needs_operator = collectives.restart(endpoint, objects, self.0);
        entered.defer_operator_if(needs_operator, self.0);
        Ok(())
    }

    fn cancel(&self, _: &mut Entered<'_>, _: RequestId) -> Result<()> {
        Err(error!(Request, "a collective cannot be cancelled"))
    }

    fn release(&self, entered: &mut Entered<'_>) -> Result<()> {
        entered.collectives.discard(self.0);
        Ok(())
    }
}

/// For making communicators, windows and files.
impl Entered<'_> {
    /// [`Self::collective`], out of line.
    #[inline(never)]
    pub fn own_collective(&mut self, comm: CommId, call: &Collective) -> Result<()> {
        self.collective(comm, call)
    }

    /// Returns once all ranks have called it.
    pub fn barrier(&mut self, comm: CommId) -> Result<()> {
        self.own_collective(comm, &Collective::barrier())
    }

    /// Gives every rank the root's `data`, whatever its length.
    pub fn bcast_bytes(&mut self, comm: CommId, data: &mut Vec<u8>, root: i32) -> Result<()> {
        let mut len = data.len().to_le_bytes();
        self.own_collective(comm, &Collective::bcast(&lend_mut(&mut len), root))?;
        data.resize(usize::from_le_bytes(len), 0);
        self.own_collective(comm, &Collective::bcast(&lend_mut(data), root))
    }

    /// Everyone's `mine`, in rank order; on an intercommunicator, the other group's.
    pub fn allgather_words<const N: usize>(
        &mut self,
        comm: CommId,
        mine: [i64; N],
    ) -> Result<Vec<[i64; N]>> {
        let mut all = vec![[0; N]; self.comm(comm)?.remote.len()];
        self.own_collective(comm, &Collective::allgather(Some(&lend(&mine)), &lend_mut(&mut all)))?;
        Ok(all)
    }

    /// The same for bytes of any length.
    pub fn allgather_bytes(&mut self, comm: CommId, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        let lens = self.allgather_words(comm, [mine.len() as i64])?;
        let mut all: Vec<_> = lens.iter().map(|[len]| vec![0u8; *len as usize]).collect();
        let blocks: Vec<_> = all.iter_mut().map(|block| lend_mut(block)).collect();
        self.own_collective(comm, &Collective::allgatherv(Some(&lend(mine)), &blocks))?;
        Ok(all)
    }

    /// Sends `parts[r]` to rank `r`, and returns what each rank had for this one.
    pub fn alltoall_bytes(&mut self, comm: CommId, parts: &[Vec<u8>]) -> Result<Vec<Vec<u8>>> {
        let mut lens: Vec<usize> = parts.iter().map(Vec::len).collect();
        self.own_collective(comm, &Collective::alltoall(None, &lend_mut(&mut lens)))?;
        let mut all: Vec<_> = lens.iter().map(|&len| vec![0u8; len]).collect();
        let send: Vec<_> = parts.iter().map(|part| lend(part)).collect();
        let recv: Vec<_> = all.iter_mut().map(|part| lend_mut(part)).collect();
        self.own_collective(comm, &Collective::alltoallv(Some(&send), &recv))?;
        Ok(all)
    }

    /// Everyone's `mine`, reduced word by word.
    pub fn allreduce_words<const N: usize>(
        &mut self,
        comm: CommId,
        mine: [i64; N],
        operator: Operator,
    ) -> Result<[i64; N]> {
        let (mut all, with) =
            ([0; N], (OpId::predefined(operator), TypeId::predefined(Predefined::Int64)));
        self.own_collective(
            comm,
            &Collective::allreduce(Some(&lend(&mine)), &lend_mut(&mut all), with),
        )?;
        Ok(all)
    }
}

fn lend<T: Copy>(data: &[T]) -> Buffer {
    // SAFETY: every caller above sends from it, and has finished before `data` goes.
    unsafe { Buffer::bytes(data.as_ptr().cast(), size_of_val(data)) }
}

fn lend_mut<T: Copy>(data: &mut [T]) -> Buffer {
    // SAFETY: every caller above passes integers, and has finished before `data` is used again.
    unsafe { Buffer::bytes(data.as_mut_ptr().cast(), size_of_val(data)) }
}
