//! The one step in which Slurm runs the daemons: a task on each node, with all that the job has there.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;

use super::environment::{begins_with_any, for_agent};
use crate::Result;
use crate::call::SLURM_SECRET;
use crate::hosts::slurm_components;
use crate::wire::{Agent, Host};

const OPTIONS: [&str; 7] = [
    "--ntasks-per-node=1",
    "--cpu-bind=none",
    "--mpi=none",
    "--export=ALL",
    "--input=none",
    "--wait=0",
    "--quiet",
];

/// Options in the form of variables, which a version that lacks them passes over. The first two came
/// with Slurm 20.11, and the third with 23.11.
pub const STEP_VARIABLES: [&str; 3] = ["SLURM_OVERLAP", "SLURM_WHOLE", "SLURM_EXTERNAL_LAUNCHER"];

/// What the job asked for each of its ranks, by how the names start. `srun` would give a daemon no more than that.
const FOR_EACH_TASK: [&str; 19] = [
    "SLURM_CPUS_PER_",
    "SRUN_CPUS_PER_",
    "SLURM_GPUS=",
    "SLURM_GPUS_HET_",
    "SLURM_GPUS_PER_TASK",
    "SLURM_GPUS_PER_SOCKET",
    "SLURM_TRES_",
    "SRUN_TRES_",
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_DISTRIBUTION",
    "SLURM_HOSTFILE",
    "SLURM_ARBITRARY_NODELIST",
    "SLURM_EXACT",
    "SLURM_EXCLUSIVE",
    "SLURM_HINT",
    "SLURM_CPU_BIND",
    "SLURM_GPU_BIND",
    "SLURM_MEM_BIND",
];

/// Each of the job's nodes, and the first component of a heterogeneous job that has it.
pub fn nodes() -> Result<Vec<(String, usize)>> {
    let components = slurm_components(&|name| env::var(name).ok())?.into_iter().zip(0..);
    let nodes = components.flat_map(|(nodes, at)| nodes.into_iter().map(move |it| (it.name, at)));
    Ok(nodes.collect())
}

/// The words between those of the agent, which is `srun` with the user's own options, and the program.
pub fn step_options(hosts: &[Host], agent: &Agent) -> Result<Vec<String>> {
    let own = &agent.words[1..];
    let on_loss: &[_] = match agent.outlives_hosts {
        true => &["--kill-on-bad-exit=0", "--no-kill"],
        false => &["--kill-on-bad-exit"],
    };
    let component_of: BTreeMap<_, _> = nodes()?.into_iter().collect();
    let is_heterogeneous = component_of.values().any(|&component| component > 0);
    let mut names_in = BTreeMap::<_, Vec<_>>::new();
    for Host { name, .. } in hosts {
        names_in.entry(component_of.get(name).unwrap_or(&0)).or_default().push(name.as_str());
    }
    let options_for = |(component, names): (&usize, Vec<&str>)| {
        let (count, names) = (names.len(), names.join(","));
        let place = [format!("--nodes={count}"), format!("--ntasks={count}")];
        let group = is_heterogeneous.then(|| format!("--het-group={component}"));
        let options =
            OPTIONS.iter().chain(on_loss).map(|&it| it.to_owned()).chain(place).chain(group);
        options.chain([format!("--nodelist={names}")]).collect()
    };
    let parts: Vec<Vec<_>> = names_in.into_iter().map(options_for).collect();
    Ok(parts.join(&[&[":".into()], own].concat()[..]))
}

pub fn step_variables(secret: &str) -> impl Iterator<Item = (OsString, OsString)> {
    let is_kept = |(name, _): &(OsString, _)| {
        !begins_with_any(name, &FOR_EACH_TASK) && !begins_with_any(name, &STEP_VARIABLES)
    };
    let own = STEP_VARIABLES.map(|name| (name, "1")).into_iter().chain([(SLURM_SECRET, secret)]);
    for_agent().filter(is_kept).chain(own.map(|(name, value)| (name.into(), value.into())))
}
