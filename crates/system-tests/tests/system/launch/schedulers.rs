//! Ferry programs under the schedulers, and under the other libraries' launchers.

use std::collections::BTreeSet;
use std::path::PathBuf;

use ferry_system_tests::{Cluster, Face, Job, Outcome, Program};
use ferry_system_tests::{grid_engine, new_slurm, prefix, slurm};

use super::{census, sorted_lines, world_sizes};

/// `sh bound LABEL PROGRAM` says where it may run, and runs the program. Each line begins with the label.
const BOUND: &str = r#"echo "$1 bound $(hostname) $(sed -n 's/^Cpus_allowed:\s*//p' /proc/self/status)"
    "$2" | sed "s/^/$1 /""#;

fn ring() -> PathBuf {
    Program::new("fixtures/ring.c").build(Face::Standard)
}

/// Asserts that the run of `ring.c` with this label had `each` ranks on each of two hosts, with so many
/// `processors` for each rank, and none shared.
#[track_caller]
fn expect_bound_ring(outcome: &Outcome, label: &str, each: usize, processors: usize) {
    let mut taken = Vec::new();
    for line in outcome.stdout.lines() {
        let Some(place) = line.strip_prefix(&format!("{label} bound ")) else { continue };
        let (host, mask) = place.split_once(' ').unwrap();
        let digits = mask.chars().rev().filter_map(|digit| digit.to_digit(16));
        let bits = digits.flat_map(|digit| (0..4).map(move |bit| digit >> bit & 1));
        let own: Vec<_> = bits.zip(0..).filter(|it| it.0 == 1).map(|it| (host, it.1)).collect();
        outcome.check(own.len() == processors, &format!("{label}: {processors} for each rank"));
        taken.extend(own);
    }
    let hosts: BTreeSet<_> = taken.iter().map(|&(host, _)| host).collect();
    let is_disjoint = BTreeSet::from_iter(&taken).len() == 2 * each * processors;
    outcome.check(is_disjoint && hosts.len() == 2, &format!("{label}: disjoint on two hosts"));
    let passed = format!("{label} the token passed {} ranks\n", 2 * each);
    outcome.check(outcome.stdout.contains(&passed), &format!("should have printed {passed:?}"));
}

#[test]
fn a_new_slurm_gives_ranks_processors_of_their_own() {
    let script = r#"
        srun --version
        batch() { sbatch -Q --wait -w n1,n2 -N2 -o out "$@" || :; cat out; }
        batch --ntasks-per-node=2 --cpus-per-task=1 --wrap "
            srun --mpi=pmix sh bound pmix $1
            srun --mpi=pmi2 sh bound pmi2 $1
            srun --mpi=pmix -n3 -m cyclic $2
            FERRY_MCA_mpi_explain=1 srun --mpi=pmix $2 2>&1 | grep 'same host' | tr -s ' '
            unset HYDRA_LAUNCHER_EXTRA_ARGS I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS
            $MPIEXEC sh bound narrow $1"
        batch --ntasks-per-node=1 --cpus-per-task=2 --wrap "
            $MPIEXEC sh bound wide $1
            $MPIEXEC -ppn 2 sh bound split $1
            srun --mpi=pmix sh bound wide-pmix $1""#;
    let job = new_slurm(2, script).file("bound", BOUND).arg(ring()).arg(census());
    let outcome = job.run().expect_success();
    for label in ["pmix", "pmi2", "narrow", "split"] {
        expect_bound_ring(&outcome, label, 2, 1);
    }
    for label in ["wide", "wide-pmix"] {
        expect_bound_ring(&outcome, label, 1, 2);
    }
    outcome.expect_stdout(&[
        "slurm-wlm 24.11",
        "3 ranks: n1/0 n2/0 n1/0\n",
        "same host sm to 1 rank\n",
    ]);
}

#[test]
fn a_heterogeneous_job_is_one_world() {
    let script = r#"salloc -Q -w n1 -n1 -c2 : -w n2,n3 -N2 --ntasks-per-node=2 sh -ec '
        echo pmix $(srun --mpi=pmix --het-group=0,1 "$0")
        echo pmi2 $(srun --mpi=pmi2 --het-group=0,1 "$0")
        echo mpiexec $("$MPIEXEC" "$0")
        echo second $("$MPIEXEC" -H n3 "$0")
        echo processors $("$MPIEXEC" -l nproc | sort)' "$1""#;
    let world = "5 ranks: n1/0 n2/0 n2/0 n3/0 n3/0\n";
    let outcome = new_slurm(3, script).arg(census()).run().expect_success();
    let expected = ["pmix", "pmi2", "mpiexec"].map(|way| format!("{way} {world}"));
    outcome.expect_stdout(&expected.each_ref().map(String::as_str)).expect_stdout(&[
        "second 2 ranks: n3/0 n3/0\n",
        "processors [0] 2 [1] 1 [2] 1 [3] 1 [4] 1\n",
    ]);
}

#[test]
fn the_daemons_are_one_step_on_all_nodes() {
    let job = r#"
        export ROCR_VISIBLE_DEVICES=3 ZE_AFFINITY_MASK=2
        "$MPIEXEC" --mca launch_fanout 1 sh -c 'echo $(hostname) step $SLURM_STEP_ID of $SLURM_STEP_NUM_NODES, \
            $SLURM_CPUS_PER_TASK each, gpus [$ROCR_VISIBLE_DEVICES$ZE_AFFINITY_MASK$SLURM_EXTERNAL_LAUNCHER$FERRY_DAEMON_SECRET]'
        echo surveyed $("$MPIEXEC" --map-by ppr:1:numa sh -c 'echo step $SLURM_STEP_ID' | sort -u)
        echo input $(echo words | "$MPIEXEC" cat)
        "$MPIEXEC" "$1" abort || echo aborted with $?
        "$MPIEXEC" --prefix /absent true || echo refused
        "$MPIEXEC" -H n2,n9 true || echo refused again
        "$MPIEXEC" -n 1 "$2" && "$MPIEXEC" -n 2 "$2" && echo spawned"#;
    let script = r#"salloc -Q -N3 --ntasks-per-node=1 --cpus-per-task=2 sh -e job "$@""#;
    for cluster in [slurm, new_slurm] {
        let programs = ["fixtures/misbehave.c", "dynamic/spawn.c"];
        let programs = programs.map(|name| Program::new(name).build(Face::Standard));
        let outcome = cluster(3, script).file("job", job).args(programs).run().expect_success();
        outcome
            .expect_stdout(&[
                "n1 step 0 of 3, 2 each, gpus [32]\n",
                "n2 step 0 of 3, 2 each, gpus []\n",
                "n3 step 0 of 3, 2 each, gpus []\n",
                "surveyed step 1\ninput words\naborted with 7\nrefused\nrefused again\n",
                "spawned\n",
            ])
            .expect_stderr(&["cannot start on host n1 and 2 more: srun exited with status"]);
    }
}

/// A daemon takes a slot until some time after it has ended, so no host gets more daemons than it has slots.
#[test]
fn grid_engine_starts_the_daemons_without_ssh() {
    let job = r#"
        "$MPIEXEC" -H g1:2,g2:2 --bind-to hwthread sh bound grid "$1"
        "$MPIEXEC" --mca launch_fanout 1 "$2"
        head -c 1000000 /dev/urandom >sent
        "$MPIEXEC" -H g3:1 cat <sent | cmp - sent && echo the bytes are whole"#;
    let script = r#"qsub -sync y -V -cwd -j y -o out -pe mpi 12 -masterq test@g1 -b y sh -e job "$@" || :
        cat out"#;
    let job = grid_engine(3, script).file("job", job).file("bound", BOUND);
    let outcome = job.arg(ring()).arg(census()).run().expect_success();
    expect_bound_ring(&outcome, "grid", 2, 1);
    outcome.expect_stdout(&[
        "12 ranks: g1/0 g1/0 ",
        "g2/0 g2/0",
        "g3/0 g3/0",
        "the bytes are whole",
    ]);
}

/// Neither scheduler can be had here, so scripts stand in for their commands. As `pbs_tmrsh` does, the
/// first passes on no input, no output and no variable but the job's own.
#[test]
fn under_pbs_and_lsf_the_daemons_call_back() {
    const PBS_TMRSH: &str = r#"host=$1; shift
        exec ssh -n "$host" env -i BY=pbs PBS_JOBCOOKIE="${COOKIE:-$PBS_JOBCOOKIE}" "$@" >/dev/null"#;
    const BLAUNCH: &str = r#"host=$1; shift; exec ssh "$host" env BY=lsf "$@""#;
    const PBS: &str = "PBS_NODEFILE=nodes PBS_JOBCOOKIE=0123abcd PBS_EXEC=.";
    const LSF: &str = "LSB_JOBID=1 LSB_DJOB_HOSTFILE=nodes LSF_BINDIR=bin";
    let cluster = Cluster::up(3);
    let in_job = |variables: &str| {
        let job = cluster.on("h1", "sh").args(["-c", r#"chmod +x bin/*; exec env "$@""#, "-"]);
        let job = job.file("bin/pbs_tmrsh", PBS_TMRSH).file("bin/blaunch", BLAUNCH);
        let job = job.file("nodes", "h1\nh2\nh3\nh3\n").args(variables.split(' '));
        job.arg(prefix().join("bin/mpiexec")).mca("launch_fanout", "1")
    };
    for (variables, by) in [(PBS, "pbs"), (LSF, "lsf")] {
        let outcome = in_job(variables).arg(census()).run().expect_success().expect_no_stderr();
        outcome.expect_stdout(&["4 ranks: h1/0 h2/0 h3/0 h3/0\n"]);
        // Once the daemons are joined, no port is left open.
        let look = "ss -Htln | grep -v ':22 '; echo $BY";
        let lines = sorted_lines(in_job(variables).args(["sh", "-c", look]).run());
        assert_eq!(lines, ["", by, by, by]);
        let outcome = in_job(variables).args(["-H", "h2,h9", "true"]).run().expect_failure();
        outcome.expect_stderr(&["cannot start on host h9"]);
    }
    let without_that_network = in_job(LSF).mca("btl_tcp_if_include", "ib0").arg("hostname");
    assert_eq!(sorted_lines(without_that_network.run()), ["h1", "h2", "h3", "h3"]);
    let with_wrong_key = in_job(&format!("{PBS} COOKIE=other")).mca("launch_host_timeout", "1");
    let outcome = with_wrong_key.arg("true").run().expect_failure();
    outcome.expect_stderr(&["host h2 and 1 more: no daemon called back"]);
}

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
