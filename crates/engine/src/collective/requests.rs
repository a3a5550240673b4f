//! Nonblocking and persistent collectives: runs that the progress loop advances.

use super::Collective;
use super::run::{Pause, Run};
use super::sequence::Form;
use crate::{CommId, Engine, Entered, Group, Id, Operation, RequestId, Result, Work, error};
use std::sync::Arc;

type RunId = Id<Option<Box<Run>>>;

impl Engine {
    /// Starts a collective.
    pub fn start_collective(&mut self, comm: CommId, call: &Collective) -> Result<RequestId> {
        if let Some(request) =
            call.as_small().and_then(|small| self.try_start_collective(comm, small))
        {
            return Ok(request);
        }
        let mut run = self.prepare_run(comm, call, Form::Nonblocking)?;
        run.begin();
        let pause = run.advance(self, false);
        if let Pause::Done(Ok(())) = pause {
            self.collectives.recycle(run);
            return Ok(RequestId::SENT);
        }
        let request = *run.request.insert(self.new_request(comm, None));
        let id = self.collectives.runs.insert(None);
        self.park(id, run, pause);
        Ok(request)
    }

    /// A persistent request for a collective. Its tag is fixed now, so ranks may start such
    /// requests in any order.
    pub fn collective_init(&mut self, comm: CommId, call: &Collective) -> Result<RequestId> {
        let mut run = self.prepare_run(comm, call, Form::Persistent)?;
        let id = self.collectives.runs.insert(None);
        let request = *run
            .request
            .insert(self.new_persistent(comm, Work::Other(Some(Arc::new(Persistent(id))))));
        self.collectives.runs[id] = Some(run);
        Ok(request)
    }

    /// The processes of each nonblocking or persistent collective.
    pub(crate) fn collective_groups(&self) -> impl Iterator<Item = &Group> {
        let runs = self.collectives.runs.iter().filter_map(|(_, run)| run.as_deref());
        runs.flat_map(|run| run.channel.remote.iter().chain([&run.channel.local]))
    }

    fn take_run(&mut self, id: RunId) -> Box<Run> {
        self.collectives.runs[id].take().expect("a run waits for one thing at a time")
    }

    fn resume(&mut self, id: RunId, mut run: Box<Run>) {
        let pause = run.advance(self, false);
        self.park(id, run, pause);
    }

    /// Arranges for what a paused run needs.
    fn park(&mut self, id: RunId, run: Box<Run>, pause: Pause) {
        match pause {
            Pause::Transfer(transfer) => {
                let wake = |engine: &mut Engine, id| {
                    let run = engine.take_run(Id::from_bits(id));
                    engine.resume(Id::from_bits(id), run);
                };
                self.notify(transfer, wake, id.bits());
            }
            Pause::UserOperator => self.defer(move |engine| {
                let mut run = engine.take_run(id);
                let stand_in = run.reducer.as_mut().and_then(|it| it.revive_datatype(engine));
                engine.unlocked(|| run.apply_user_operator());
                if let Some(stand_in) = stand_in {
                    engine.types.free(stand_in);
                }
                engine.resume(id, run);
            }),
            Pause::Done(result) => {
                let request = run.request.expect("a parked run has a request");
                let is_persistent = self.requests[request].is_persistent;
                self.complete(request, result.into());
                if !is_persistent {
                    self.collectives.runs.remove(id);
                    return self.collectives.recycle(run);
                }
            }
        }
        self.collectives.runs[id] = Some(run);
    }
}

struct Persistent(RunId);

impl Operation for Persistent {
    fn start(&self, engine: &mut Entered<'_>, _: RequestId) -> Result<()> {
        let mut run = engine.take_run(self.0);
        run.begin();
        engine.resume(self.0, run);
        Ok(())
    }

    fn cancel(&self, _: &mut Entered<'_>, _: RequestId) -> Result<()> {
        Err(error!(Request, "a collective cannot be cancelled"))
    }

    fn release(&self, engine: &mut Entered<'_>) -> Result<()> {
        engine.collectives.runs.remove(self.0);
        Ok(())
    }
}
