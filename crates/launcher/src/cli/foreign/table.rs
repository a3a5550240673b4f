//! What each of the other libraries' settings does here. The manual's table is made from this one.
//!
//! A name that no row has is a tuning knob, and is passed over.

use std::env;

use Effect::{Converted, IfOff, IfOn, Needless, Value, Warned, WarnedIfOff};

use super::{Given, as_switch, pinning, words};

pub enum Effect {
    /// It is this option's value.
    Value(&'static str),
    /// Turned on, it is these options.
    IfOn(&'static str),
    IfOff(&'static str),
    /// The options that it becomes, in words and as code.
    Converted(&'static str, fn(&str, &Given) -> Option<Vec<String>>),
    Needless,
    /// Ferry acts as if it were off or empty.
    Warned,
    WarnedIfOff,
}

/// The first row that has a name counts, and a later row's options override an earlier one's. A `*` at
/// either end of a name stands for any text.
pub static SETTINGS: &[(&str, Effect)] = &[
    ("mca_base_env_list", Converted("`-x` for each item", environment_list)),
    (ferry_params::EXPORT, Value("-x")),
    ("HYDRA_ENV I_MPI_HYDRA_ENV", Converted("`--genvall` or `--genvnone`", all_or_none)),
    ("HYDRA_LAUNCHER HYDRA_BOOTSTRAP I_MPI_HYDRA_BOOTSTRAP", Converted("`--launcher`", launcher)),
    ("HYDRA_IFACE MPIR_CVAR_NETWORK_IFACE MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE", Value("--iface")),
    (
        "plm",
        Converted("`--launcher ssh`, for `rsh`, `ssh`, `^slurm`, `^tm` or `^lsf`", launch_module),
    ),
    (
        "plm_rsh_disable_qrsh plm_ssh_disable_qrsh",
        Converted("`--launcher ssh` under Grid Engine", without_qrsh),
    ),
    ("rmaps", Converted("`--map-by seq`, for `seq`", mapper)),
    ("I_MPI_PERHOST", Converted("`--ppn`", per_host)),
    ("rmaps_base_n_pernode rmaps_ppr_n_pernode", Value("--ppn")),
    ("rmaps_base_n_persocket rmaps_ppr_n_persocket", Value("--npersocket")),
    ("rmaps_base_pernode rmaps_ppr_pernode", IfOn("--pernode")),
    ("rmaps_base_pattern rmaps_ppr_pattern", Value("--ppr")),
    ("rmaps_base_bynode", IfOn("--bynode")),
    ("rmaps_base_byslot", IfOn("--byslot")),
    ("rmaps_base_bycore", IfOn("--bycore")),
    ("rmaps_base_schedule_policy HYDRA_MAPPING", Value("--map-by")),
    ("rmaps_base_ranking_policy rmaps_default_ranking_policy", Value("--rank-by")),
    ("rmaps_rank_file_path orte_rankfile", Value("--rankfile")),
    ("rmaps_base_no_oversubscribe", IfOn("--nooversubscribe")),
    ("rmaps_base_no_schedule_local", IfOn("--nolocal")),
    ("rmaps_base_cpus_per_proc rmaps_base_cpus_per_rank", Value("--cpus-per-proc")),
    ("hwloc_base_cpu_list hwloc_base_cpu_set hwloc_default_cpu_list", Value("--cpu-set")),
    ("hwloc_base_use_hwthreads_as_cpus hwloc_use_hwthreads_as_cpus", IfOn("--use-hwthread-cpus")),
    ("hwloc_base_bind_to_core mpi_paffinity_alone", IfOn("--bind-to core")),
    ("hwloc_base_bind_to_socket", IfOn("--bind-to socket")),
    ("HYDRA_BINDING", Value("--bind-to")),
    (
        "I_MPI_PIN_ORDER MV2_CPU_BINDING_POLICY MVP_CPU_BINDING_POLICY MV2_HYBRID_BINDING_POLICY \
         MVP_HYBRID_BINDING_POLICY",
        Converted("`--map-by socket`, if it is `scatter`", pinning::order),
    ),
    ("MV2_CPU_BINDING_LEVEL MVP_CPU_BINDING_LEVEL", Converted("`--bind-to`", pinning::level)),
    (
        "MV2_THREADS_PER_PROCESS MVP_THREADS_PER_PROCESS",
        Converted("that many processors for each rank", pinning::threads_for_each),
    ),
    ("MV2_CPU_MAPPING MVP_CPU_MAPPING", Converted("`--bind-to user:`", pinning::mvapich_mapping)),
    ("I_MPI_PIN_PROCESSOR_LIST", Converted("`--bind-to user:`", pinning::intel_processors)),
    (
        "I_MPI_PIN_DOMAIN",
        Converted(
            "`--bind-to`, for a level, a size, `omp`, `auto` or masks",
            pinning::intel_domain,
        ),
    ),
    ("I_MPI_PIN MV2_ENABLE_AFFINITY MVP_ENABLE_AFFINITY", IfOff("--bind-to none")),
    (
        "hwloc_base_report_bindings rmaps_base_display_map MV2_SHOW_CPU_BINDING MVP_SHOW_CPU_BINDING",
        IfOn("--report-bindings"),
    ),
    ("orte_tag_output", IfOn("--tag-output")),
    ("orte_timestamp_output", IfOn("--timestamp-output")),
    ("iof_base_redirect_app_stderr_to_stdout", IfOn("--merge-stderr-to-stdout")),
    ("HYDRA_PREPEND_RANK MPIEXEC_PREFIX_DEFAULT", IfOn("--prepend-rank")),
    ("plm_slurm_args", Converted("nothing, if Slurm has set it", set_by_slurm)),
    (
        "*_verbose *_priority *HYDRA_DEBUG *_TOPO_DEBUG orte_debug* prte_debug* \
         mca_base_env_list_delimiter rmaps_base_oversubscribe \
         rmaps_base_inherit plm_rsh_no_tree_spawn plm_rsh_num_concurrent plm_rsh_disable* plm_ssh_no_tree_spawn \
         plm_ssh_num_concurrent plm_ssh_disable* *_assume_same_shell *_help_aggregate *_tmpdir_base *_session_dir* \
         *_keep_fqdn_hostnames *_hetero_nodes *_silence_shared_fs *_leave_session_attached *_execute_quiet \
         hwloc_base_mem_bind_failure_action ess_singleton_isolated orte_precondition_transports \
         *HYDRA_RMK *HYDRA_TOPOLIB *HYDRA_DEMUX *_AUTOFORK HYDRA_LAUNCHER_SSH_* HYDRA_PROXY_* \
         HYDRA_HOSTNAME_PROPAGATION HYDRA_USE_LOCALHOST I_MPI_HYDRA_IFACE I_MPI_HYDRA_BRANCH_COUNT \
         I_MPI_HYDRA_PMI_* I_MPI_HYDRA_BSTRAP_* I_MPI_JOB_FAST_STARTUP I_MPI_JOB_STARTUP_TIMEOUT \
         I_MPI_PIN_MODE I_MPI_PIN_RESPECT_HCA *_USE_CUDA *_ENABLE_GPU MPICH_GPU_SUPPORT_ENABLED *_cuda_support \
         *_ENABLE_FT",
        Needless,
    ),
    // Here 0 names a processor, and does not turn the setting off.
    ("I_MPI_PIN_PROCESSOR_EXCLUDE_LIST", Converted("a warning, whatever its value", |_, _| None)),
    ("I_MPI_PIN_RESPECT_* I_MPI_JOB_SIGNAL_PROPAGATION mpi_dynamics_enabled", WarnedIfOff),
    (
        "rmaps_* hwloc_* odls_* ras* plm_* orte_* prte_* errmgr_* iof_* ess_* filem_* HYDRA_* MPIEXEC_* \
         I_MPI_HYDRA_* I_MPI_JOB_* I_MPI_PIN_* I_MPI_BIND_* I_MPI_GTOOL I_MPI_CKPOINT* I_MPI_FAULT_* I_MPI_HBW_POLICY \
         I_MPI_CBWR I_MPI_COMPATIBILITY I_MPI_OFFLOAD* *_USE_ROCM \
         MV2_CKPT_* MV2_MPIRUN_TIMEOUT *_abort_delay *_DEBUG_HOLD *_COREDUMP* \
         *_PROGRESS_TIMEOUT *_DEFAULT_THREAD_LEVEL *_NOLOCAL *_NO_LOCAL *_CLIQUES *_QMPI_TOOL_LIST *_PORT_RANGE \
         *_PORTRANGE",
        Warned,
    ),
];

/// The number and the effect of the row that has `name`, in any letter case.
pub fn find(name: &str) -> Option<(usize, &'static Effect)> {
    let name = name.to_ascii_lowercase();
    let matches = |pattern: &str| {
        let text = pattern.trim_matches('*').to_ascii_lowercase();
        match (pattern.starts_with('*'), pattern.ends_with('*')) {
            (true, true) => name.contains(&text),
            (true, false) => name.ends_with(&text),
            (false, true) => name.starts_with(&text),
            (false, false) => name == text,
        }
    };
    let row = SETTINGS.iter().position(|(names, _)| names.split(' ').any(matches))?;
    Some((row, &SETTINGS[row].1))
}

fn environment_list(text: &str, given: &Given) -> Option<Vec<String>> {
    let delimiter = given.text_of("mca_base_env_list_delimiter").filter(|it| !it.is_empty());
    let items = text.split(delimiter.unwrap_or(";")).filter(|item| !item.is_empty());
    Some(items.flat_map(|item| ["-x".into(), item.into()]).collect())
}

fn all_or_none(text: &str, _: &Given) -> Option<Vec<String>> {
    let text = text.to_ascii_lowercase();
    ["all", "none"].contains(&&*text).then(|| vec![format!("--genv{text}")])
}

/// Schedulers set this in every job, so their own names leave the choice to Ferry.
fn launcher(text: &str, _: &Given) -> Option<Vec<String>> {
    match text {
        "slurm" | "srun" | "lsf" | "blaunch" | "pbs" | "pbsdsh" | "sge" | "qrsh" | "fork" => {
            words("")
        }
        "ssh" | "rsh" => Some(vec!["--launcher".into(), text.into()]),
        _ => None,
    }
}

fn launch_module(text: &str, _: &Given) -> Option<Vec<String>> {
    let is_left_out = |(module, job): (&str, &str)| {
        let list = text.strip_prefix('^').unwrap_or_default();
        list.split(',').any(|it| it.trim() == module) && env::var_os(job).is_some()
    };
    let is_ssh = text.strip_prefix('^').is_some_and(|list| list.contains("slurm"))
        || [("tm", "PBS_JOBID"), ("lsf", "LSB_JOBID")].into_iter().any(is_left_out)
        || ["rsh", "ssh"].contains(&text);
    words(if is_ssh { "--launcher ssh" } else { "" })
}

fn without_qrsh(text: &str, _: &Given) -> Option<Vec<String>> {
    let is_ssh = as_switch(text)? && env::var_os("PE_HOSTFILE").is_some();
    words(if is_ssh { "--launcher ssh" } else { "" })
}

fn mapper(text: &str, _: &Given) -> Option<Vec<String>> {
    match text {
        "seq" => words("--map-by seq"),
        "round_robin" | "ppr" | "rank_file" => words(""),
        _ => text.starts_with('^').then(Vec::new),
    }
}

fn per_host(text: &str, _: &Given) -> Option<Vec<String>> {
    match &*text.to_ascii_lowercase() {
        "allcores" => words(""),
        "all" => words("--use-hwthread-cpus"),
        count => Some(vec!["--ppn".into(), count.into()]),
    }
}

fn set_by_slurm(text: &str, _: &Given) -> Option<Vec<String>> {
    (text == "--external-launcher").then(Vec::new)
}
