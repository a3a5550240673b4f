//! Which of `mpiexec`'s variables go to other hosts. Each list says how names start, and `=` ends a whole one.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

const OF_A_LOGIN: [&str; 9] = [
    "HOSTNAME=",
    "HOST=",
    "DISPLAY=",
    "XAUTHORITY=",
    "SSH_",
    "XDG_RUNTIME_DIR=",
    "XDG_SESSION_",
    "DBUS_",
    "KRB5CCNAME=",
];

const OF_A_HOSTS_GPUS: [&str; 6] = [
    "CUDA_VISIBLE_DEVICES=",
    "NVIDIA_VISIBLE_DEVICES=",
    "ROCR_VISIBLE_DEVICES=",
    "HIP_VISIBLE_DEVICES=",
    "GPU_DEVICE_ORDINAL=",
    "ZE_AFFINITY_MASK=",
];

/// A scheduler sets these anew for each daemon that it starts.
const OF_A_TASK: [&str; 25] = [
    "SLURMD_",
    "SLURM_NODEID=",
    "SLURM_PROCID=",
    "SLURM_LOCALID=",
    "SLURM_GTIDS=",
    "SLURM_TASK_PID=",
    "SLURM_TOPOLOGY_",
    "SLURM_CPUS_ON_NODE=",
    "SLURM_GPUS_ON_NODE=",
    "SLURM_JOB_GPUS=",
    "SLURM_STEP",
    "SLINGSHOT_VNIS=",
    "SLINGSHOT_DEVICES=",
    "SLINGSHOT_SVC_IDS=",
    "SLINGSHOT_TCS=",
    "PBS_NODENUM=",
    "PBS_VNODENUM=",
    "PBS_TASKNUM=",
    "PBS_MOMPORT=",
    "LSB_BIND_",
    "LSB_JOBRES_",
    "LS_JOBPID=",
    "SGE_BINDING=",
    "SGE_HGR_",
    "SGE_JOB_SPOOL_DIR=",
];

/// For the ranks of all hosts.
pub fn portable() -> Vec<(OsString, OsString)> {
    let lists = [&OF_A_LOGIN[..], &OF_A_HOSTS_GPUS, &OF_A_TASK].concat();
    env::vars_os().filter(|(name, _)| !begins_with_any(name, &lists)).collect()
}

/// For the ranks of this host, if a scheduler starts their daemon.
pub fn of_this_host() -> Vec<(OsString, OsString)> {
    let lists = [&OF_A_LOGIN[..], &OF_A_HOSTS_GPUS].concat();
    env::vars_os().filter(|(name, _)| begins_with_any(name, &lists)).collect()
}

/// For a scheduler's command, which copies its own environment to the hosts.
pub fn for_agent() -> impl Iterator<Item = (OsString, OsString)> {
    env::vars_os().filter(|(name, _)| !begins_with_any(name, &OF_A_HOSTS_GPUS))
}

pub fn begins_with_any(name: &OsStr, starts: &[&str]) -> bool {
    let entry = [name.as_bytes(), b"="].concat();
    starts.iter().any(|start| entry.starts_with(start.as_bytes()))
}
