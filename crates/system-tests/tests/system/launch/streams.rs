use ferry_system_tests::mpiexec;

use super::{shell, sorted_lines};

#[test]
fn only_the_chosen_rank_reads_input() {
    let job = |options: &[&str]| {
        mpiexec(2).arg("-l").args(options).args(["wc", "-c"]).stdin(vec![0; 3 << 20]).run()
    };
    assert_eq!(sorted_lines(job(&[])), ["[0] 3145728", "[1] 0"]);
    assert_eq!(sorted_lines(job(&["--stdin", "1"])), ["[0] 0", "[1] 3145728"]);
    assert_eq!(sorted_lines(job(&["--stdin", "none"])), ["[0] 0", "[1] 0"]);
}

#[test]
fn input_from_a_terminal_is_relayed() {
    let job =
        shell(r#"script -qec '"$MPIEXEC" -n 1 sh -c "read line; echo got \$line"' /dev/null"#);
    job.stdin("typed\n").run().expect_success().expect_stdout(&["got typed"]);
}

#[test]
fn lines_stay_whole_and_in_order_for_a_slow_reader() {
    let job = shell(
        r#""$MPIEXEC" -n 4 sh -c 'seq -f "$PMI_RANK %g is a line of some length" 30000' | (sleep 0.3; cat)"#,
    );
    let mut counts = [0; 4];
    for line in job.run().expect_success().stdout.lines() {
        let rank: usize = line[..1].parse().unwrap();
        counts[rank] += 1;
        assert_eq!(line, format!("{rank} {} is a line of some length", counts[rank]));
    }
    assert_eq!(counts, [30000; 4]);
}

#[test]
fn binary_output_is_unchanged() {
    shell(r#"head -c 9000001 /dev/urandom >sent; "$MPIEXEC" -n 1 cat sent | cmp - sent"#)
        .run()
        .expect_success();
}

#[test]
fn a_prompt_appears_and_its_line_is_finished() {
    let job = shell(
        r#"mkfifo answer; echo "$PWD"; "$MPIEXEC" -n 1 -l sh -c 'printf "name? "; cat answer'"#,
    )
    .start();
    let shown = job.wait_for("[0] name? ");
    std::fs::write(format!("{}/answer", shown.lines().next().unwrap()), "Ada\n").unwrap();
    job.finish().expect_success().expect_stdout(&["\n[0] name? Ada\n"]);
}

#[test]
fn tags_name_rank_and_stream() {
    let outcome = mpiexec(2).args(["--tag-output", "sh", "-c", "printf 'a\\nb'; echo c >&2"]).run();
    let outcome = outcome.expect_stderr(&["[1,0]<stderr>:c\n", "[1,1]<stderr>:c\n"]);
    assert_eq!(
        sorted_lines(outcome),
        ["[1,0]<stdout>:a", "[1,0]<stdout>:b", "[1,1]<stdout>:a", "[1,1]<stdout>:b"]
    );
}

#[test]
fn output_files_leave_their_name_free() {
    let job = mpiexec(2).args([
        "-output-filename",
        "run",
        "sh",
        "-c",
        "mkdir -p run; echo out $PMI_RANK; echo error >&2",
    ]);
    let outcome = job.run().expect_success().expect_no_stderr();
    assert_eq!(
        [outcome.read("run.1.0"), outcome.read("run.1.1")],
        ["out 0\nerror\n", "out 1\nerror\n"]
    );
    assert!(outcome.folder().join("run").is_dir());
}

#[test]
fn tags_follow_a_pattern_or_give_the_time() {
    let job = mpiexec(2).args(["-prepend-pattern", "%r/%g/%p %% %q ", "echo", "a"]);
    assert_eq!(sorted_lines(job.run()), ["0/0/0 % %q a", "1/0/0 % %q a"]);
    let job = shell(
        r#"before=$(date +%s); line=$("$MPIEXEC" -n 1 --timestamp-output echo a)
        at=$(date +%s -d "${line%'<stdout>:a'}"); ((before <= at && at <= $(date +%s)))"#,
    );
    job.run().expect_success();
}

#[test]
fn patterns_give_ranks_their_own_file_or_a_shared_one() {
    let script = r#"printf "$PMI_RANK " >&2; echo out; echo error >&2; printf end"#;
    let job = mpiexec(40).file("errors", "old\n").args(["-outfile-pattern", "out.%r"]);
    let outcome = job.args(["-errfile", "errors", "sh", "-c", script]).run().expect_success();
    let errors = outcome.read("errors");
    assert_eq!((errors.lines().count(), &*outcome.stdout, &*outcome.stderr), (40, "", ""));
    for rank in 0..40 {
        assert_eq!(outcome.read(&format!("out.{rank}")), "out\nend");
        assert!(errors.lines().any(|line| line == format!("{rank} error")), "{errors}");
    }
}

#[test]
fn output_that_cannot_be_written_ends_the_job() {
    shell(r#"set -o pipefail; "$MPIEXEC" -n 2 yes | head -1"#)
        .run()
        .expect_status(141)
        .expect_no_stderr();
    shell(r#""$MPIEXEC" -n 1 echo lost >/dev/full"#)
        .run()
        .expect_failure()
        .expect_stderr(&["No space left"]);
    let job = mpiexec(1).args(["-errfile-pattern", "absent/%r", "echo", "started"]);
    let outcome = job.run().expect_failure().expect_stderr(&["absent/0", "No such file"]);
    assert_eq!(outcome.stdout, "");
}

#[test]
fn tagged_lines_in_a_shared_file_all_end() {
    let outcome = mpiexec(2).args(["-l", "-outfile", "out", "printf", "a"]).run().expect_success();
    assert!(["[0] a\n[1] a\n", "[1] a\n[0] a\n"].contains(&&*outcome.read("out")));
}
