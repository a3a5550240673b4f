use ferry_system_tests::{Face, Program, mpiexec, tool};

use super::{census, shell, sorted_lines, world_sizes};

#[test]
fn each_program_gets_its_ranks_variables_and_folder() {
    let show = r#"echo $PMI_RANK/$OMPI_COMM_WORLD_SIZE $ALL $X $KEPT ${OWN:--} $(basename "$(pwd -P)") "$@""#;
    let job = tool("mpirun")
        .file("sub/file", "")
        .env("KEPT", "kept")
        .args([
            "--oversubscribe",
            "--allow-run-as-root",
            "-genv",
            "ALL",
            "all",
            "-x",
            "X=a=b",
            "-x",
            "KEPT",
        ])
        .args(["-np", "2", "-env", "OWN", "own", "sh", "-c", show, "sh", "-n", "--help", ":"])
        .args(["--n=1", "-wdir", "sub", "sh", "-c", show]);
    let expected = [
        "0/3 all a=b kept own work -n --help",
        "1/3 all a=b kept own work -n --help",
        "2/3 all a=b kept - sub",
    ];
    assert_eq!(sorted_lines(job.run().expect_no_stderr()), expected);
}

#[test]
fn programs_of_one_job_share_a_world() {
    let job = tool("mpiexec")
        .file("programs", format!("# two\r\n-n 1 {0}\r\n\r\n-n 2 {0}\r\n", census().display()));
    let stdout = job.args(["-configfile", "programs"]).run().expect_success().stdout;
    assert_eq!(
        stdout.split_whitespace().filter_map(|word| word.split('/').nth(1)).collect::<String>(),
        "011"
    );
}

#[test]
fn mistakes_are_named_before_anything_runs() {
    for (options, cause) in [
        ("-n 0 echo", "-n: \"0\" is not a number"),
        ("-n", "a value is missing"),
        ("-n 2", "no program was named"),
        ("--frobnicate echo", "unknown option --frobnicate"),
        ("--mca btl warp echo", "warp"),
        ("--timeout soon echo", "soon"),
        ("-n 1 echo : -n 1 absent", "the program absent was not found"),
        ("-n 1 ./hosts", "./hosts is not an executable file"),
        ("-wdir /absent echo", "cannot work in the folder /absent"),
        ("-f absent echo", "cannot read absent"),
        ("-f hosts echo", "host file hosts, line 2: \"many\" is not a number"),
        ("-n 2 -rf ranks echo", "the rank file has no line for rank 1"),
        ("-n 2 --stdin 2 echo", "the job has 2 ranks"),
    ] {
        let job = tool("mpiexec")
            .file("hosts", "localhost\nb slots=many\n")
            .file("ranks", "rank 0=localhost slot=0")
            .args(options.split(' '));
        assert_eq!(job.run().expect_failure().expect_stderr(&[cause]).stdout, "", "{options}");
    }
}

#[test]
fn the_peers_options_that_have_no_effect_are_taken() {
    let run = |options: &str| mpiexec(1).args(options.split(' ')).args(["echo", "ran"]).run();
    let needless = run("-v -rmk user -usize SYSTEM --pmixmca gds hash --report-state-on-timeout");
    assert_eq!(sorted_lines(needless.expect_no_stderr()), ["ran"]);
    let unheeded = run("-membind interleave").expect_stderr(&["warning: --membind has no effect"]);
    assert_eq!(sorted_lines(unheeded), ["ran"]);
}

#[test]
fn a_host_file_from_windows_gives_its_slots() {
    let job =
        tool("mpiexec").file("hosts", "\u{feff}LocalHost\tSlots = 2 # here\r\n\r\n127.0.0.1:1\r\n");
    assert_eq!(
        sorted_lines(job.args(["--hostfile", "hosts", "printenv", "PMI_RANK"]).run()),
        ["0", "1", "2"]
    );
}

#[test]
fn ranks_are_bound_within_the_inherited_mask() {
    let job = shell(
        r#"last=$(grep Cpus_allowed_list /proc/self/status | grep -o '[0-9]*$'); echo "$last"
        taskset -c "$last" "$MPIEXEC" -n 2 --bind-to core --report-bindings awk '/Cpus_allowed_list/ {print $2}' /proc/self/status"#,
    );
    let lines = sorted_lines(job.run().expect_stderr(&["rank 1 on ", " is bound to processors "]));
    assert_eq!(lines, [&*lines[0]; 3]);
}

#[test]
fn a_program_that_a_rank_starts_is_a_job_of_its_own() {
    assert_eq!(world_sizes(mpiexec(2).arg(census()).arg(census()).run()), [2, 1]);
    let nested = format!("\"$MPIEXEC\" -n 3 {}", census().display());
    assert_eq!(
        world_sizes(shell(r#""$MPIEXEC" -n 2 "$@""#).arg(census()).arg(nested).run()),
        [2, 3]
    );
}

#[test]
fn a_script_may_run_mpi_programs_in_turn() {
    assert_eq!(world_sizes(mpiexec(3).args(["sh", "-ec", "$0; $0"]).arg(census()).run()), [3, 3]);
}

#[test]
fn more_ranks_than_the_limit_of_open_files_start() {
    let job = shell(r#"ulimit -Sn 64; "$MPIEXEC" -n 100 "$1""#).arg(census());
    assert_eq!(world_sizes(job.run()), [100]);
}

#[test]
fn a_library_with_much_thread_local_data_loads() {
    let program = Program::new("fixtures/census.c").flags(["-fsanitize=leak"]).build(Face::Mpich);
    assert_eq!(
        world_sizes(mpiexec(2).env("LSAN_OPTIONS", "detect_leaks=0").arg(program).run()),
        [2]
    );
}

#[test]
fn an_initial_error_handler_is_one_programs_own() {
    let show = ["sh", "-c", "echo $PMI_RANK ${FERRY_MCA_mpi_initial_errhandler-default}"];
    let job = mpiexec(1).args(["-initial-errhandler", "mpi_errors_return"]).args(show);
    let outcome = job.args([":", "-n", "1"]).args(show).run().expect_success();
    outcome.expect_stdout(&["0 mpi_errors_return", "1 default"]);
    let job = mpiexec(1).args(["-initial-errhandler", "shrug", "true"]);
    job.run().expect_failure().expect_stderr(&["shrug", "mpi_errors_abort"]);
}

#[test]
fn a_program_with_no_count_takes_the_rest_of_a_rank_file() {
    let lines: String = (0..4).map(|rank| format!("rank {rank}=localhost slot=0\n")).collect();
    let job =
        mpiexec(1).file("ranks", &lines).args(["-rf", "ranks", "echo", "a", ":", "echo", "b"]);
    let outcome = job.run().expect_success();
    assert_eq!([outcome.stdout.matches('a').count(), outcome.stdout.matches('b').count()], [1, 3]);
}
