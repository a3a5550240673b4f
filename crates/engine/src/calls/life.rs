//! Joining the job, and leaving it without stranding anybody.

use super::unreceived;
use crate::awaited::Awaited;
use crate::engine::{Engine, FAREWELL_CONTEXT, Farewell};
use crate::process::{Entered, Process, ThreadLevel};
use ferry_bootstrap::{Job, abort, abort_alone};
use ferry_endpoint::{
    Buffer, CommId, Destination, Endpoint, Envelope, PeerId, Receive, Result, Source, device, error,
};
use ferry_params::{Settings, diagnosis};
use parking_lot::Mutex;
use std::time::{Duration, Instant};

const FAN_OUT: u32 = 32;
/// How long `--explain` waits for further rails once one works.
const RAIL_TIME: Duration = Duration::from_millis(200);

/// The process to close at exit, and its id, which a forked child does not share.
static LEFT: Mutex<Option<(&'static Process, u32)>> = Mutex::new(None);

impl Process {
    /// Joins the job and opens the transports. The process lives until the program exits, and
    /// is started once. `settings`, if there are any, take the place of the environment's.
    pub fn start(level: ThreadLevel, settings: Option<Settings>) -> Result<&'static Self> {
        let _streams = ferry_process::ClosedStreams::reserve();
        let (loaded, warnings) = Settings::load();
        let settings = settings.unwrap_or(loaded);
        let mut job = Job::join().map_err(|cause| error!(Other, "{cause}"))?;
        for warning in warnings {
            job.warn_once(&warning.to_string());
        }
        ferry_bootstrap::python::attach();
        if settings.get(&diagnosis::HOLD) {
            job.hold_for_debugger();
        }
        if settings.get(&diagnosis::BACKTRACE) || settings.get(&diagnosis::HOLD) {
            job.report_crashes();
        }
        if !settings.get(&diagnosis::WATCHER) {
            job.forgo_watcher();
        }
        device::configure(&settings);
        let endpoint = Endpoint::open(job, &settings)
            .unwrap_or_else(|cause| abort(1, &format!("MPI_Init: {cause}")));
        let process: &'static Self = Box::leak(Box::new(Self::new(settings, endpoint)));
        process.forever.get_or_init(|| process);
        if level == ThreadLevel::Multiple {
            process.allow_threads();
        }
        let mut entered = process.enter();
        let is_asked = entered.settings.get(&diagnosis::FAULT_TOLERANCE);
        if is_asked && !entered.endpoint.survives_deaths() && entered.endpoint.job().size() > 1 {
            entered.endpoint.job_mut().warn_once(
                "mpi_ft_enable has no effect unless it is given to Ferry's mpiexec; a rank's death ends this job",
            );
        }
        if entered.settings.get(&ferry_params::select::EXPLAIN) {
            entered.explain();
        }
        if let Err(cause) = entered.meet_parent() {
            abort_alone(
                1,
                &format!("MPI_Init: cannot meet the job that spawned this one: {cause}"),
            );
        }
        Ok(process)
    }
}

impl Entered<'_> {
    /// Waits for all ranks of the job, and meanwhile serves their cancellations, their one-sided
    /// calls and their receives of sends that were freed here.
    pub fn finalize(&mut self) {
        self.settle_with_others();
        let (me, size) = (self.endpoint.me(), self.endpoint.job().size());
        // A tree would not outlive its ranks, so the launcher then counts them.
        let is_counted = self.endpoint.survives_deaths();
        let children = (me * FAN_OUT + 1..size).take(if is_counted { 0 } else { FAN_OUT as usize });
        children.clone().for_each(|child| self.hear_from(child));
        let unreceived = unreceived::contexts(self);
        if is_counted {
            self.endpoint.job().part();
            self.wait_until(Awaited::Farewell, |engine| engine.survival.has_parted.then_some(()));
        } else if me > 0 {
            let parent = (me - 1) / FAN_OUT;
            self.farewell = Farewell::AwaitedFrom(parent);
            self.signal(parent);
            self.hear_from(parent);
        }
        self.farewell = Farewell::Heard;
        let Engine { collectives, endpoint, objects, .. } = &mut **self;
        collectives.audit(endpoint, objects, None);
        // Recovery leaves messages behind.
        if !self.endpoint.is_troubled() {
            unreceived::warn(self, &unreceived);
        }
        children.for_each(|child| self.signal(child));
        // Every rank has finished with its receives and may be gone, so a full ring stays full.
        self.leave_after_sending_to(|endpoint, peer| {
            endpoint.router().transport_to(peer) != Some("sm")
        });
    }

    /// Waits until what was sent needs this process no longer, after which it may exit.
    pub fn leave(&mut self) {
        self.settle_with_others();
        self.leave_after_sending_to(|_, _| true);
    }

    /// Ends what others would need this process for later: its kept locks, and its part in agreements.
    fn settle_with_others(&mut self) {
        let Engine { windows, endpoint, .. } = &mut **self;
        windows.give_back_locks(endpoint);
        if self.survival.is_needed() {
            let awaited = Awaited::Event("the other ranks to learn the outcome of an agreement");
            self.wait_until(awaited, |engine| (!engine.survival.is_needed()).then_some(()));
        }
    }

    /// Undoes [`Self::leave`], for a session that outlives or follows it.
    pub fn rejoin(&mut self) {
        *LEFT.lock() = None;
        self.farewell = Farewell::NotBegun;
        self.endpoint.router_mut().resume();
        self.endpoint.job_mut().resumed();
    }

    fn leave_after_sending_to(&mut self, is_listening: fn(&Endpoint, PeerId) -> bool) {
        let is_drained = |Engine { endpoint, .. }: &mut Engine| {
            let is_owing =
                endpoint.blocked_peers().iter().any(|&peer| is_listening(endpoint, peer));
            (!is_owing && endpoint.router().is_drained()).then_some(())
        };
        self.finish_sends_to_outsiders();
        let has_met_all = matches!(self.farewell, Farewell::Heard);
        self.endpoint.router_mut().begin_leaving(has_met_all);
        self.wait_until(Awaited::Polled("its last messages to be delivered"), is_drained);
        self.endpoint.router_mut().leave();
        self.endpoint.job_mut().finalized();
        // Not sooner, since a session may yet start and no library can be opened twice.
        if let Some(process) =
            self.process.forever.get().filter(|_| self.endpoint.router().must_be_closed())
        {
            *LEFT.lock() = Some((process, std::process::id()));
            // SAFETY: registers a function that takes nothing.
            unsafe { libc::atexit(close_at_exit) };
        }
    }

    /// Has rank 0 print its routes. It connects to one rank on its own host and one elsewhere, so
    /// that it reports what was really negotiated. All ranks call this.
    fn explain(&mut self) {
        let (me, job) = (self.endpoint.me(), self.endpoint.job());
        let samples = [true, false].map(|is_near| {
            (1..job.size()).find(|&it| is_near == (job.host_of(it) == job.host_of(0)))
        });
        if me > 0 {
            if samples.contains(&Some(me)) {
                self.hear_from(0);
                self.signal(0);
                self.hear_from(0);
            }
            return;
        }
        for &sample in samples.iter().flatten() {
            self.signal(sample);
            self.hear_from(sample);
        }
        let deadline = Instant::now() + RAIL_TIME;
        self.wait_until(Awaited::Polled("connections to be made"), |engine| {
            (!engine.endpoint.router().is_connecting() || Instant::now() > deadline).then_some(())
        });
        let gpus = format!("  {:<12} {}\n", "GPU memory", device::describe(&self.settings));
        let report = self.endpoint.routes_report(samples) + &gpus;
        drop(std::io::Write::write_all(&mut std::io::stderr(), report.as_bytes()));
        samples.into_iter().flatten().for_each(|sample| self.signal(sample));
    }

    fn signal(&mut self, peer: PeerId) {
        let envelope =
            Envelope { context: FAREWELL_CONTEXT, source: self.endpoint.me() as i32, tag: 0 };
        let to = Destination { peer, envelope, signature: 0 };
        let send = self.endpoint.start_send(CommId::WORLD, to, Buffer::empty());
        drop(self.wait(send));
    }

    fn hear_from(&mut self, peer: PeerId) {
        let pattern = Envelope { context: FAREWELL_CONTEXT, source: peer as i32, tag: 0 };
        drop(self.receive(
            CommId::WORLD,
            Receive::new(Source { peer: Some(peer), pattern }, Buffer::empty()),
        ));
    }
}

extern "C" fn close_at_exit() {
    let left = LEFT.lock().take();
    if let Some((process, _)) = left.filter(|(_, id)| *id == std::process::id()) {
        process.enter().endpoint.router_mut().close();
    }
}
