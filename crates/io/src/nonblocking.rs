//! Transfers that go on after their call has returned.
//!
//! Each rank moves its own data, in the collective forms too, so none waits for another. What needs the
//! engine or the program's code is done within the call: a conversion, and taking turns.

use std::sync::Arc;

use ferry_engine::{Entered, Outcome, Process, RequestId, Result, Status};

use crate::backlog::Worker;
use crate::independent::Transfer;
use crate::{Access, File, Memory, Position};

/// Less than this is moved sooner than a thread is woken.
const WORTH_A_THREAD: usize = 64 << 10;

impl File {
    /// Starts [`transfer`](Self::transfer). The status says how many bytes moved.
    ///
    /// # Safety
    /// The memory is lent until the request is complete.
    pub unsafe fn start(
        self: &Arc<Self>,
        engine: &mut Entered<'_>,
        access: Access,
        memory: &Memory,
    ) -> Result<RequestId> {
        let (view, data, direction) = (self.view(), memory.buffer.clone(), access.direction);
        let may_wait = (data.len() >= WORTH_A_THREAD || !self.backlog.is_empty())
            && view.representation.is_native()
            && view.tiling.tile.size() > 0
            && !self.turns.are_taken(&self.disk, direction, self.is_atomic());
        let crew = may_wait.then(|| Some((engine.lasting_process()?, Worker::get()?)));
        let Some((process, worker)) = crew.flatten() else {
            let moved = self.transfer(engine, access, memory)?;
            return Ok(engine.endpoint.completed_request(self.comm(), outcome_of(Ok(moved))));
        };
        self.check_access(access)?;
        let start = self.claim(engine, access, &view, data.len())?;
        let stretch = view.tiling.stretch(start, data.len()).inspect_err(|_| {
            if access.position == Position::Individual {
                self.state.lock().position = start;
            }
        })?;
        let (file, hints, request) =
            (Arc::clone(self), self.state.lock().hints, engine.begin_errand(self.comm()));
        self.backlog.grow();
        let end = (access.position == Position::Individual).then_some(start + data.len());
        worker.run(move || {
            let (disk, turns, grain) = (&file.disk, &file.turns, view.grain(&stretch));
            let transfer =
                Transfer { disk, turns, hints, is_atomic: false, direction, stretch, grain, data };
            let moved = file.run_unattended(process, &transfer);
            // The pointer stops at the end of the file, unless the program has moved it since.
            if let Some(mut state) = Some(file.state.lock()).filter(|it| Some(it.position) == end) {
                state.position = start + moved.as_ref().map_or(0, |&moved| moved);
            }
            file.backlog.shrink();
            process.end_errand(request, outcome_of(moved));
        });
        Ok(request)
    }

    /// Waits for the transfers that were started.
    pub fn finish_transfers(&self, engine: &mut Entered<'_>) {
        self.backlog.finish(engine);
    }

    fn run_unattended(&self, process: &Process, transfer: &Transfer) -> Result<usize> {
        let (mut stage, was_direct) =
            (std::mem::take(&mut self.state.lock().stage), self.disk.is_direct());
        let needs_turn = self.turns.are_taken(&self.disk, transfer.direction, false);
        // A file system may turn out only now to refuse direct access, and writes then take turns.
        let moved = (!needs_turn)
            .then(|| transfer.move_data(&mut stage))
            .filter(|moved| moved.is_ok() || self.disk.is_direct() == was_direct)
            .unwrap_or_else(|| transfer.run_alone(&mut process.enter(), &mut stage));
        self.state.lock().stage = stage;
        moved
    }
}

fn outcome_of(moved: Result<usize>) -> Outcome {
    moved.map_or_else(Outcome::from, |bytes| Status { bytes, ..Status::EMPTY }.into())
}
