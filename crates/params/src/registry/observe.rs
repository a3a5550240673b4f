//! Checking and profiling a program.

parameters! {
    "Checking and profiling";

    /// Whether the program's use of MPI is checked in ways that cost time. `mpiexec --check` sets it.
    ///
    /// Set it when a program gives wrong results, or works on one MPI library and not on another.
    CHECK: bool = flag("mpi_check", "false");

    /// Whether `mpi_check` compares the type signatures of senders and receivers.
    ///
    /// Set `false` for a program that mixes types on purpose.
    CHECK_TYPES: bool = flag("mpi_check_types", "true");

    /// Whether `mpi_check` reports buffers that are changed or overlap while an operation is pending.
    ///
    /// Set `false` for a benchmark that receives into one buffer many times at once.
    CHECK_BUFFERS: bool = flag("mpi_check_buffers", "true");

    /// Whether `mpi_check` reports wrong assertions of fences, windows that overlap, and memory that is freed under
    /// a window.
    ///
    /// Set `false` for a program that exposes the same memory in several windows on purpose.
    CHECK_WINDOWS: bool = flag("mpi_check_windows", "true");

    /// Whether `mpi_check` reports the requests and handles that are left at the end.
    ///
    /// Set `false` if the leaks are in a library that you cannot change.
    CHECK_LEAKS: bool = flag("mpi_check_leaks", "true");

    /// Whether `mpi_check` makes every standard send wait for its receive, so that a program which needs its
    /// sends buffered deadlocks.
    ///
    /// Set `false` to see what else is wrong with such a program.
    CHECK_BUFFERING: bool = flag("mpi_check_buffering", "true");

    /// A seed from which the ranks make the rarer choices that the standard allows, or -1 for none.
    /// `mpiexec --shake` sets it.
    ///
    /// Try several when a program fails only now and then.
    SHAKE: i64 = integer("mpi_shake", "-1").min(-1);

    /// The file in which a run's choices are kept, such as the sender that each wildcard got. `mpiexec --record`
    /// sets it.
    ///
    /// Set it to be able to repeat a run that fails.
    RECORD: String = text("mpi_record", "");

    /// A file from `mpi_record`, whose choices are made again. `mpiexec --replay` sets it.
    ///
    /// Set it to repeat a failure, as under a debugger.
    REPLAY: String = text("mpi_replay", "");

    /// The file, ending in `.html`, to which `mpiexec` writes a profile of the job. `mpiexec --profile` sets it.
    ///
    /// Set it to learn where a job's time goes.
    PROFILE: String = text("mpi_profile", "");

    /// The file, ending in `.json`, to which `mpiexec` writes a timeline of all calls. `mpiexec --trace` sets it.
    ///
    /// Set it when the order of events matters, and open the file in Perfetto.
    TRACE: String = text("mpi_trace", "");

    /// The most events in a trace. Each rank gets an equal share, and records nothing once that is used up.
    ///
    /// Raise it if a trace ends too early. An event takes about 150 bytes of the file.
    TRACE_LIMIT: usize = count("mpi_trace_limit", "1000000").min(1).max(20_000_000);
}
