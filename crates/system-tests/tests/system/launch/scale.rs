//! The parts of a job of 100,000 ranks on 1,000 hosts that fit one machine.

use ferry_system_tests::{Face, Job, Program, prefix};

/// All are on this machine, and a script stands in for the scheduler.
#[test]
fn a_thousand_daemons_call_back_and_form_a_tree() {
    let script = r#"ip link set lo up; chmod +x blaunch; ulimit -Sn 256
        "$0" --launcher-exec ./blaunch --mca launch_host_timeout 120 -f hosts printenv PMI_RANK | sort -u | wc -l"#;
    let hosts: String = (0..1000).map(|host| format!("made-up-{host}:1\n")).collect();
    let job = Job::new("unshare").args(["--map-root-user", "--net", "sh", "-ec", script]);
    let job = job.file("blaunch", "#!/bin/sh\nshift; exec \"$@\"").file("hosts", hosts);
    let outcome = job.arg(prefix().join("bin/mpiexec")).seconds(240).run();
    outcome.expect_success().expect_no_stderr().expect_stdout(&["1000\n"]);
}

#[test]
fn a_rank_among_a_hundred_thousand_starts_with_a_few_bytes_for_each() {
    let program = Program::new("fixtures/one_of_many.c").build(Face::Standard);
    let start = |hosts: &str| {
        let outcome = Job::new(&program).arg(hosts).run().expect_success();
        let numbers = outcome.stdout.split_whitespace().filter_map(|word| word.parse().ok());
        <[usize; 3]>::try_from(numbers.collect::<Vec<_>>()).unwrap()
    };
    let ([_, _, few_kib], [ranks, questions, kib]) = (start("1"), start("1000"));
    println!("{questions} questions to the launcher, and {kib} KiB against {few_kib}");
    assert_eq!(ranks, 100_001);
    assert!(questions < 5 * 1000, "{questions} questions");
    assert!(kib.saturating_sub(few_kib) * 1024 < 64 * ranks, "{kib} KiB against {few_kib}");
}
