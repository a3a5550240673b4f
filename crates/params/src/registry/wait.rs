//! How a rank waits.

parameters! {
    "Waiting";

    /// Whether a waiting rank gives up its core at once instead of spinning first. With `auto` it does when
    /// ranks outnumber the cores they may use.
    ///
    /// Set `true` when the job shares its cores with other work.
    YIELD_WHEN_IDLE: &str = choice("mpi_yield_when_idle", &["auto", "true", "false"]).synonyms(&[("-1", "auto")]);

    /// How many microseconds a waiting rank spins before it starts to yield its core.
    ///
    /// Raise it when every rank has a core to itself and latency is all that counts.
    SPIN_MICROSECONDS: usize = count("mpi_wait_spin_us", "30");

    /// How many microseconds a rank waits before it sleeps until a peer wakes it.
    ///
    /// Lower it to save power. Raise it if waking up shows in a profile.
    SLEEP_AFTER_MICROSECONDS: usize = count("mpi_wait_sleep_after_us", "2000");

    /// Whether a call that leaves a large transfer open hands it to the progress thread at once. With `auto`
    /// it does if the program has lately computed with transfers open. Otherwise that thread takes over
    /// when a rank of the host is kept waiting, or after some milliseconds.
    ///
    /// Set `true` if overlap matters in phases that come only now and then.
    OVERLAP: &str = choice("mpi_overlap", &["auto", "true", "false"]);

    /// Whether a sleeping rank wakes ten times a second to say what it waits for. The report of a deadlock and
    /// `ferry_top` need that.
    ///
    /// Turn it off to let idle ranks sleep undisturbed, or to make a lost wake-up show as a hang.
    WAKES_TO_REPORT: bool = flag("mpi_wait_wake_to_report", "true");
}
