//! Jobs on several hosts, through real ssh.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use ferry_system_tests::{Cluster, Face, Program, prefix};

use super::{census, sorted_lines};

#[test]
fn ranks_are_placed_as_asked() {
    let cluster = Cluster::up(3);
    let expected = "6 ranks: h1/0 h1/0 h2/0 h2/0 h3/0 h3/0\n";
    cluster
        .mpiexec("h1:2,h2:2,h3:2")
        .arg(census())
        .run()
        .expect_success()
        .expect_no_stderr()
        .expect_stdout(&[expected]);

    let with_file = || {
        cluster
            .on("h1", prefix().join("bin/mpiexec"))
            .file("hosts", "h3\nh2\n")
            .args(["-f", "hosts"])
    };
    with_file()
        .args(["-n", "3", "--map-by", "node"])
        .arg(census())
        .run()
        .expect_stdout(&["3 ranks: h3/0 h2/0 h3/0\n"]);
    let mut hosts = sorted_lines(with_file().args(["--map-by", "ppr:1:numa", "hostname"]).run());
    hosts.dedup();
    assert_eq!(hosts, ["h2", "h3"]);

    with_file()
        .file("ranks", "rank 0=+n1 slot=0\nrank 2=h2 slot=0\nrank 1=h1 slot=0:*\n")
        .args(["--map-by", "rankfile:file=ranks", "-prepend-pattern", "%h: ", "-n", "1"])
        .arg(census())
        .args([":", "-n", "2"])
        .arg(census())
        .run()
        .expect_stdout(&["h2: 3 ranks: h2/0 h1/1 h2/1\n"]);

    for (variable, value) in [("PBS_NODEFILE", "nodes"), ("LSB_MCPU_HOSTS", "h2 2 h1 1")] {
        let job = cluster
            .on("h1", prefix().join("bin/mpiexec"))
            .file("nodes", "h2\nh2\nh1\n")
            .env(variable, value);
        assert_eq!(sorted_lines(job.arg("hostname").run()), ["h1", "h2", "h2"]);
    }
}

#[test]
fn ranks_on_several_hosts_read_one_input() {
    let (cluster, input) = (Cluster::up(3), "a line of the deck\n".repeat(100_000));
    let job = cluster.mpiexec("h1,h2:2,h3").stdin(&input).args(["-s", "0-2", "wc", "-l"]);
    assert_eq!(sorted_lines(job.run()), ["0", "100000", "100000", "100000"]);
}

#[test]
fn a_hosts_port_goes_to_the_agent() {
    let agent = "#!/bin/sh\necho \"agent: $*\" >&2; exit 1";
    let job = super::shell(
        r#"chmod +x agent; "$MPIEXEC" --mca launch_agent ./agent -f hosts -H far true"#,
    );
    let outcome = job.file("agent", agent).file("hosts", "far port=2222\n").run();
    outcome.expect_failure().expect_stderr(&["agent: -p 2222 far "]);
}

#[test]
fn words_and_streams_cross_byte_for_byte() {
    let cluster = Cluster::up(3);
    let through_two_hops = || cluster.mpiexec("h2,h3").mca("launch_fanout", "1");
    let word = OsStr::from_bytes(b"a 'b' \"c\" $(touch x) `y`;\n*\\\xff");
    let script =
        r#"cmp -s expected <(printf %s "$1") && test "$1" = "$WORD" && test -z "$2" && hostname"#;
    let job = through_two_hops()
        .file("expected", word.as_bytes())
        .env("WORD", word)
        .args(["bash", "-c", script, "-"]);
    assert_eq!(sorted_lines(job.arg(word).arg("").run()), ["h2", "h3"]);

    let input: String = (0..400_000).map(|number| format!("{number}\n")).collect();
    let outcome =
        through_two_hops().args(["--stdin", "1", "cat"]).stdin(&input).run().expect_success();
    assert!(outcome.stdout == input, "{} of {} bytes came back", outcome.stdout.len(), input.len());
}

#[test]
fn what_a_host_lacks_is_named() {
    let cluster = Cluster::up(2);
    cluster
        .mpiexec("h2,h9")
        .args(["sleep", "600"])
        .run()
        .expect_failure()
        .expect_stderr(&["cannot start on host h9"]);
    cluster
        .mpiexec("h2")
        .arg("absent")
        .run()
        .expect_status(127)
        .expect_stderr(&["on host h2: the program absent was not found"]);
    cluster
        .mpiexec("h2")
        .args(["-wdir", "/absent", "true"])
        .run()
        .expect_failure()
        .expect_stderr(&["h2", "/absent"]);
    cluster
        .mpiexec("h2")
        .args(["--prefix", "/no such'", "true"])
        .run()
        .expect_failure()
        .expect_stderr(&["h2", "same path"]);

    let older =
        cluster.mpiexec("h2").file("older", "echo; echo Ferry MPI daemon 0.0.1; cat >/dev/null");
    older
        .mca("launch_agent", "sh older")
        .arg("true")
        .run()
        .expect_failure()
        .expect_stderr(&["h2", "has Ferry MPI 0.0.1"]);
}

#[test]
fn a_lost_launcher_or_host_ends_every_rank() {
    let cluster = Cluster::up(3);
    let stall = Program::new("fixtures/stall.c").build(Face::Standard);
    let start = |timeout| {
        let job = cluster
            .mpiexec("h1,h2,h3")
            .mca("launch_fanout", "1")
            .mca("launch_host_timeout", timeout);
        let job = job
            .args(["sh", "-c", "echo daemon of $(hostname) is $PPID; exec $0"])
            .arg(&stall)
            .start();
        job.wait_for("running");
        job
    };

    let job = start("60");
    job.signal(libc::SIGKILL);
    assert!(!job.finish().status.success());

    let job = start("60");
    let shown = job.wait_for("daemon of h3");
    let daemon = shown.lines().find_map(|line| line.strip_prefix("daemon of h3 is ")).unwrap();
    cluster.on("h3", "kill").args(["-KILL", daemon]).run().expect_success();
    job.finish().expect_failure().expect_stderr(&["lost host h3"]);

    let job = start("3");
    cluster.on("h2", "ip").args(["link", "set", "eth0", "down"]).run().expect_success();
    job.finish().expect_failure().expect_stderr(&["lost host h2", "no sign of life"]);
}

#[test]
fn the_launcher_opens_no_port_and_shows_no_secret() {
    let cluster = Cluster::up(2);
    let look =
        "ss -Htuln | grep -v ':22 '; tr '\\0' ' ' </proc/$PPID/cmdline | grep -o 'mpiexec .*'";
    assert_eq!(
        sorted_lines(cluster.mpiexec("h2").args(["sh", "-c", look]).run()),
        ["mpiexec --daemon "]
    );
}

#[test]
fn a_tree_of_64_hosts_runs_an_allreduce() {
    let cluster = Cluster::up(64);
    let hosts: Vec<_> = (1..=64).map(|number| format!("h{number}")).collect();
    let job =
        cluster.mpiexec(&hosts.join(",")).mca("launch_fanout", "4").arg(census()).seconds(240);
    job.run().expect_success().expect_stdout(&[&format!("64 ranks: {}/0\n", hosts.join("/0 "))]);
}
