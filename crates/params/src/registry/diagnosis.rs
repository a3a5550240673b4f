//! What is said of a job that hangs or crashes.

use std::time::Duration;

parameters! {
    "Hangs and crashes";

    /// What follows when every rank is proven to wait for ever: a report and the end of the job, the
    /// report alone, or with `off` no search for deadlocks at all.
    ///
    /// Set `warn` to keep the ranks alive for a debugger.
    DEADLOCK: &str = choice("mpi_deadlock", &["abort", "warn", "off"]);

    /// What follows when every rank waits, but another thread or a debugger could still end that.
    ///
    /// Set `abort` if only one thread of each rank calls MPI, as in most programs that use mpi4py.
    LIKELY_DEADLOCK: &str = choice("mpi_deadlock_likely", &["warn", "abort", "off"]);

    /// Seconds for which all threads must have been idle before a deadlock counts as likely. A transport
    /// that moves nothing is reported after twice as long. It is also how long `mpiexec` waits in silence for
    /// processes that hold the output of ranks that have ended.
    ///
    /// Raise it if threads sleep for longer between their MPI calls.
    PATIENCE: Duration = seconds("mpi_deadlock_patience", "5");

    /// Seconds after which a rank that waits in one call says what for. With 0 it never does.
    ///
    /// Set it under `srun` or another launcher, where nobody compares the ranks' waits.
    REPORT_WAIT_AFTER: Duration = seconds("mpi_report_wait_after", "0");

    /// Whether a rank that crashes prints its backtrace, unless the program handles the signal.
    ///
    /// Set `false` if a runtime that starts after `MPI_Init` wants the signals untouched.
    BACKTRACE: bool = flag("mpi_backtrace", "true");
}
