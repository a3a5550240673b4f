//! `ferry_info --doctor` on networks with planted faults. Those of adapters are in `fabrics/openib.rs`.

use ferry_system_tests::{Cluster, Face, Job, Outcome, Program, mpiexec, prefix, slurm, tool};

fn doctor(job: Job) -> Outcome {
    job.arg(prefix().join("bin/ferry_info")).arg("--doctor").run()
}

fn problems(outcome: &Outcome) -> &str {
    outcome.stdout.split_once("Problems\n").map_or("", |(_, problems)| problems)
}

#[test]
fn a_healthy_host_has_no_problem_and_keeps_no_file() {
    let outcome =
        tool("ferry_info").arg("--doctor").mca("btl_tcp_timeout", "40").run().expect_success();
    assert_eq!(outcome.folder().read_dir().unwrap().count(), 0);
    outcome.expect_stdout(&[
        "ulimit -l ",
        "locks work",
        "btl_tcp_timeout = 40",
        "with one rank",
        "Problems\n  none",
    ]);
}

#[test]
fn shared_processors_and_missing_locks_are_named() {
    let without_locks = Program::new("fixtures/without_locks.c").build(Face::Standard);
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.split_once("Cpus_allowed_list:\t").unwrap().1;
    let first = allowed.split(|c: char| !c.is_ascii_digit()).next().unwrap();
    let job = mpiexec(2).args(["--bind-to", "none", "taskset", "-c", first]).arg(without_locks);
    doctor(job).expect_status(1).expect_stdout(&[
        "tcp from rank 0 lo to rank 1 lo: latency ",
        "data intact",
        &format!("bindings overlap: 2 ranks have only the processors {first}\n"),
        "file system has no locks",
    ]);
}

#[test]
fn it_runs_under_srun() {
    let job = slurm(2, r#"srun -N2 --mpi=pmi2 "$@""#).arg(prefix().join("bin/ferry_info"));
    let outcome = job.arg("--doctor").run();
    outcome.expect_stdout(&["n1, n2: locks work", "tcp from n1 ", "data intact"]);
}

#[test]
fn each_link_between_hosts_is_tried() {
    let cluster = Cluster::up(3);
    let faults = [
        ("h1", "tc qdisc add dev eth1 root tbf rate 2mbit burst 8k limit 1m"),
        ("h3", "ip link set eth1 mtu 1400"),
    ];
    for (host, fault) in faults {
        cluster.on(host, "sh").args(["-ec", fault]).run().expect_success();
    }
    let outcome = doctor(cluster.mpiexec("h1,h2,h3")).expect_status(1).expect_stdout(&[
        "h1, h2, h3: locks work",
        "tcp from h1 eth0 to h2 eth0: latency ",
        "tcp from h2 eth0 to h3 eth0: latency ",
        "tcp from h3 eth0 to h1 eth0: latency ",
        "tcp from h1 eth1 to h2 eth1: slow, only ",
        "tcp from h2 eth1 to h3 eth1: the MTUs differ, 1500 and 1400",
    ]);
    outcome.check(
        problems(&outcome).matches("MTUs differ").count() == 2,
        "should blame only h3's MTU",
    );
}
