//! The last arguments of a collective, which say where and in which form it runs.

use ferry_datatype::{Operator, Predefined};
use ferry_engine::{Collective, Objects};

use super::Accept;
use crate::prelude::*;

/// A communicator, and what a nonblocking or persistent call adds to it.
#[derive(Clone, Copy)]
pub(crate) struct Launch<Comm = CommId> {
    pub comm: Comm,
    info: Option<In<InfoId>>,
    request: Option<Out<RequestId>>,
}

impl Launch<In<CommId>> {
    #[inline(always)]
    pub fn new(args: Args, comm: usize) -> Self {
        let last = args.words.len() - 1;
        let info = (last == comm + 2).then(|| In::new(args.at(comm + 1)));
        Self {
            comm: In::new(args.at(comm)),
            info,
            request: (last > comm).then(|| Out::new(args.at(last))),
        }
    }
}

impl Accept<Launch> for Launch<In<CommId>> {
    #[inline(always)]
    fn accept(self) -> Result<Launch> {
        let request = self.request.map(Accept::<Out<RequestId>>::accept).transpose()?;
        Ok(Launch { comm: self.comm.get()?, info: self.info, request })
    }
}

impl Launch {
    /// Runs the collective, starts it, or makes its persistent request.
    #[inline(always)]
    pub fn run(self, call: &mut Call, collective: Collective) -> Result<()> {
        if call.collectives.is_strict {
            refuse_doubtful(&call.objects, self.comm, collective)?;
        }
        let Some(request) = self.request else { return call.collective(self.comm, &collective) };
        let Self { comm, info, .. } = self;
        request.set(call.aside(move |it| match info {
            None => it.start_collective(comm, &collective),
            // No hint changes a plan.
            Some(info) => info.contents().and_then(|_| it.collective_init(comm, &collective)),
        })?);
        Ok(())
    }
}

#[cold]
fn refuse_doubtful(objects: &Objects, comm: CommId, collective: Collective) -> Result<()> {
    use Operator::{Max, Min, Prod, Sum};

    if collective.is_aliased(objects, comm) {
        return fail(
            ErrorClass::Buffer,
            "the send buffer is part of the receive buffer; pass MPI_IN_PLACE instead",
        );
    }
    if let Some((op, datatype)) = collective.reduction()
        && datatype == TypeId::predefined(Predefined::Byte)
        && [Max, Min, Sum, Prod].map(OpId::predefined).contains(&op)
    {
        return fail(ErrorClass::Op, "arithmetic is not defined on MPI_BYTE");
    }
    Ok(())
}
