//! Starting a job.

use std::time::Duration;

parameters! {
    "Launching";

    /// The command that starts a program on another host; it is given the host's name and then the
    /// program. When empty, it is the scheduler's `srun`, `pbs_tmrsh`, `blaunch` or `qrsh` inside a
    /// job, and `ssh` elsewhere.
    ///
    /// Set it to add options to ssh, or to use a site's own remote shell.
    AGENT: String = text("launch_agent", "")
        .aliases(&["plm_rsh_agent", "plm_ssh_agent", "orte_rsh_agent"])
        .variables(&["HYDRA_LAUNCHER_EXEC", "HYDRA_BOOTSTRAP_EXEC", "I_MPI_HYDRA_BOOTSTRAP_EXEC"]);

    /// More arguments for the launch agent, put before the host's name.
    ///
    /// Use it for a port or a key file, such as `-p 2222`.
    AGENT_ARGUMENTS: String = text("launch_agent_args", "")
        .aliases(&["plm_rsh_args", "plm_ssh_args"])
        .variables(&["HYDRA_LAUNCHER_EXTRA_ARGS", "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS"]);

    /// How many hosts each host starts; the rest are started by those, as a tree. With 0, the first
    /// host starts all.
    ///
    /// Set 0 where compute hosts may not log in or connect to each other.
    FANOUT: usize = count("launch_fanout", "8").aliases(&["routed_radix"]);

    /// Seconds without a sign of life after which a host counts as lost and the job ends. With 0,
    /// only a closed connection counts.
    ///
    /// Raise it if hosts freeze for long, or set 0 to hold `mpiexec` in a debugger.
    HOST_TIMEOUT: Duration = seconds("launch_host_timeout", "30");

    /// The host file to read when the command line names no hosts.
    ///
    /// Set it in a parameter file on a cluster that has no scheduler.
    HOSTFILE: String = text("launch_hostfile", "")
        .aliases(&["orte_default_hostfile", "prte_default_hostfile"])
        .variables(&["HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE"]);

    /// How ranks are spread over hosts and processors, as for `--map-by`.
    ///
    /// Set it in a parameter file to change a site's default.
    MAP_BY: String = text("launch_map_by", "").aliases(&["rmaps_base_mapping_policy", "rmaps_default_mapping_policy"]);

    /// What each rank is bound to, as for `--bind-to`. When empty, each rank gets an equal share of
    /// the cores, unless ranks outnumber them.
    ///
    /// Set `none` when several jobs share a host.
    BIND_TO: String = text("launch_bind_to", "").aliases(&["hwloc_base_binding_policy", "hwloc_default_binding_policy"]);

    /// Seconds after which the job is ended, as for `--timeout`. With 0 there is no limit.
    ///
    /// Set it in tests, so that a hang cannot block them.
    TIMEOUT: Duration = seconds("launch_timeout", "0")
        .variables(&["MPIEXEC_TIMEOUT", "I_MPI_JOB_TIMEOUT", "I_MPI_MPIEXEC_TIMEOUT"]);

    /// Seconds that ranks get to act on a signal sent to `mpiexec` before they are killed.
    ///
    /// Raise it if the program writes a checkpoint on SIGTERM.
    GRACE: Duration = seconds("launch_grace", "1").aliases(&["odls_base_sigkill_timeout"]);

    /// The value of `MPI_UNIVERSE_SIZE`. With 0 it is the number of slots.
    ///
    /// Set it for programs that spawn as many workers as this attribute allows.
    UNIVERSE_SIZE: usize = count("launch_universe_size", "0").max(1 << 24).variables(&["MPIEXEC_UNIVERSE_SIZE"]);

    /// Seconds that `MPI_Comm_connect` waits to be accepted, unless its info key `timeout` says
    /// otherwise. With 0 there is no limit.
    ///
    /// Raise it for a server that serves one client at a time, each for long.
    CONNECT_TIMEOUT: Duration = seconds("mpi_connect_timeout", "600").variables(&["MPIR_CVAR_CH4_COMM_CONNECT_TIMEOUT"]);

    /// The error handler that `MPI_COMM_WORLD`, `MPI_COMM_SELF` and the parent communicator start with, and that
    /// hears of errors before `MPI_Init`. `mpiexec -initial-errhandler` sets it, and so does the info key of a spawn.
    ///
    /// Set `mpi_errors_return` for a program that checks the code of every call.
    INITIAL_ERRHANDLER: &'static str =
        choice("mpi_initial_errhandler", &["mpi_errors_are_fatal", "mpi_errors_abort", "mpi_errors_return"])
        .synonyms(&[("fatal", "mpi_errors_are_fatal"), ("abort", "mpi_errors_abort"), ("return", "mpi_errors_return")]);

    /// How programs built with another MPI are given Ferry's libraries: by the library `path`; by a
    /// `hook` in the loader as well, which overrides an RPATH; or `none`. With `auto` the hook is left
    /// out for programs that are seen not to need it.
    ///
    /// Use `path` if a script or container does not get along with `LD_AUDIT`.
    REDIRECT: &'static str = choice("launch_redirect", &["auto", "hook", "path", "none"]);
}
