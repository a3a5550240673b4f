//! Ferry programs under Slurm and under the other libraries' launchers.

use ferry_system_tests::{Face, Job, Program, slurm};

use super::{census, world_sizes};

#[test]
fn slurm_starts_one_world_in_every_way() {
    // Nodes are named, or Slurm passes over one that is still cleaning up after the job before.
    let script = r#"
        for mode in pmi2 pmix; do
            echo $mode $(srun --mpi=$mode -w n1,n2 -N2 --ntasks-per-node=2 "$1" "$1")
            echo $mode cyclic $(srun --mpi=$mode -w n1,n2 -N2 -n3 -m cyclic "$1")
            echo $mode $(FERRY_MCA_mpi_explain=1 srun --mpi=$mode -w n1,n2 -N2 --ntasks-per-node=2 "$1" 2>&1 | grep 'same host')
            srun --mpi=$mode -w n1,n2 -N2 -n3 "$2" abort || echo $mode aborted
        done
        srun --mpi=none -n2 "$1" || echo refused
        echo salloc $(salloc -Q -N3 --ntasks-per-node=2 "$MPIEXEC" --mca launch_fanout 1 "$1")
        head -c 1000000 /dev/urandom >sent
        salloc -Q -w n1,n2 -N2 "$MPIEXEC" -H n2 cat <sent | cmp - sent
        sbatch -Q --wait -w n1 -n4 -o batch --wrap "$1"
        echo batch $(cat batch)"#;
    let misbehave = Program::new("fixtures/misbehave.c").build(Face::Standard);
    slurm(3, script)
        .arg(census())
        .arg(misbehave)
        .run()
        .expect_success()
        .expect_stderr(&["--mpi=pmix"])
        .expect_stdout(&[
            "pmi2 4 ranks: n1/0 n1/0 n2/0 n2/0 1 ranks: n1/0\n",
            "pmi2 cyclic 3 ranks: n1/0 n2/0 n1/0\n",
            "pmi2 same host sm to 1 rank\n",
            "pmix same host sm to 1 rank\n",
            "pmi2 aborted\n",
            "pmix 4 ranks: n1/0 n1/0 n2/0 n2/0 1 ranks: n1/0\n",
            "pmix cyclic 3 ranks: n1/0 n2/0 n1/0\n",
            "pmix aborted\nrefused\n",
            "salloc 6 ranks: n1/0 n1/0 n2/0 n2/0 n3/0 n3/0\n",
            "batch 1 ranks: n1/0\n",
        ]);
}

#[test]
fn mpichs_launcher_starts_one_world() {
    let hydra = || Job::new("mpiexec.mpich").args(["-iface", "lo", "-n", "3"]);
    assert_eq!(world_sizes(hydra().arg(census()).arg(census()).run()), [3, 1]);
    let explained = hydra().env("FERRY_MCA_mpi_explain", "1").arg(census()).run();
    explained.expect_success().expect_stderr(&["sm to 2 ranks"]);
    let misbehave = Program::new("fixtures/misbehave.c").build(Face::Standard);
    hydra().arg(&misbehave).arg("abort").run().expect_status(7);
    hydra().arg(&misbehave).arg("exit-without-finalize").run().expect_failure();
}
