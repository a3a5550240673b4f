//! What is said of a job that hangs or crashes.

use std::time::Duration;

parameters! {
    "Hangs and crashes";

    /// What follows when every rank is proven to wait for ever: a report and the end of the job, the
    /// report alone, or with `off` no search for deadlocks at all.
    ///
    /// Set `off` if the search itself is in doubt. To keep the ranks alive for a debugger, see `mpi_hold`.
    DEADLOCK: &str = choice("mpi_deadlock", &["abort", "warn", "off"]);

    /// What follows when every rank waits, but another thread or a debugger could still end that.
    ///
    /// Set `abort` if only one thread of each rank calls MPI, as in most programs that use mpi4py.
    LIKELY_DEADLOCK: &str = choice("mpi_deadlock_likely", &["warn", "abort", "off"]);

    /// Seconds for which all threads must have been idle before a deadlock counts as likely. A transport
    /// that moves nothing, and a job that only polls, are reported after twice as long. It is also how long `mpiexec` waits in silence for
    /// processes that hold the output of ranks that have ended.
    ///
    /// Raise it if threads sleep for longer between their MPI calls.
    PATIENCE: Duration = seconds("mpi_deadlock_patience", "5");

    /// Seconds after which a rank that waits in one call says what for. With 0 it never does.
    ///
    /// Set it to find the waits that are long but do end.
    REPORT_WAIT_AFTER: Duration = seconds("mpi_report_wait_after", "0");

    /// Whether a rank that crashes prints its backtrace, unless the program handles the signal.
    ///
    /// Set `false` if a runtime that starts after `MPI_Init` wants the signals untouched.
    BACKTRACE: bool = flag("mpi_backtrace", "true");

    /// Whether a crash or a proven deadlock leaves the job running, and prints the command that attaches a
    /// debugger. `mpiexec --hold` sets it.
    ///
    /// Set it to look at the variables of a rank that fails. The job then runs until you end it.
    HOLD: bool = flag("mpi_hold", "false");

    /// Whether the job goes on when a rank or a host dies. `mpiexec --with-ft ulfm` sets it.
    ///
    /// Set it for a program that recovers with the `MPIX_Comm_` calls. Messages are slower then.
    FAULT_TOLERANCE: bool = flag("mpi_ft_enable", "false");

    /// Whether, under `srun` or another launcher, one more process on each host watches over the job. It finds
    /// deadlocks, gives source lines, serves `ferry_top` and writes profiles.
    ///
    /// Set `false` where a job may start no further process.
    WATCHER: bool = flag("mpi_watcher", "true");
}
