//! What `mpiexec --check` reports and leaves alone, and the warning about unreceived messages.

use ferry_system_tests::{Cluster, Face, Job, Outcome, Program, mpiexec, place};

fn make(mistake: &str, launcher: Job, face: Face) -> Outcome {
    launcher.arg(Program::new("fixtures/mistakes.c").build(face)).arg(mistake).run()
}

fn check(mistake: &str, ranks: usize) -> Outcome {
    make(mistake, mpiexec(ranks).arg("--check"), Face::Standard)
}

/// How a report names the line with this marker.
fn at(function: &str, marker: &str) -> String {
    format!("at {}", place(function, "mistakes.c", &format!("/* [{marker}] */")))
}

fn expect_type_mismatches(outcome: Outcome) {
    let mismatch = |call, marker| {
        format!("type mismatch in {call} {}: rank 0 sent 16 bytes of", at("types", marker))
    };
    outcome.expect_status(1).expect_stderr(&[
        "error: rank 1 on ",
        &format!(
            "{} MPI_INT with tag 7 on MPI_COMM_WORLD, but it is received as 16 bytes of MPI_FLOAT",
            mismatch("MPI_Recv", "recv")
        ),
        &mismatch("MPI_Irecv", "irecv"),
        &mismatch("MPI_Recv_init", "recv_init"),
        &mismatch("MPI_Mrecv", "mrecv"),
        &format!("{} a struct type", mismatch("MPI_Recv", "struct")),
        "--check found 5 errors",
    ]);
}

#[test]
fn types_are_compared_in_every_kind_of_receive_on_every_face() {
    for face in Face::ALL {
        expect_type_mismatches(make("types", mpiexec(2).arg("--check"), face));
    }
}

#[test]
fn types_are_compared_across_hosts() {
    let cluster = Cluster::up(2);
    expect_type_mismatches(make("types", cluster.mpiexec("h1,h2").arg("--check"), Face::Mpich));
}

#[test]
fn types_are_compared_in_collectives() {
    check("collective_types", 2).expect_status(1).expect_stderr(&[
        &format!("ranks 0-1: type mismatch in MPI_Bcast {}", at("collective_types", "bcast")),
        "rank 0 gave 16 bytes of MPI_INT and rank 1 gave 16 bytes of MPI_FLOAT",
    ]);
}

#[test]
fn types_are_compared_in_uneven_collectives_and_with_a_ranks_own() {
    let mismatch = |call: &str, marker| {
        format!("type mismatch in MPI_{call} {}: ", at("uneven_types", marker))
    };
    let pairwise =
        "rank 1 sent 8 bytes of MPI_FLOAT, but rank 0 receives them as 8 bytes of MPI_INT";
    let cluster = Cluster::up(2);
    for (launcher, face) in
        [(mpiexec(2), Face::Standard), (cluster.mpiexec("h1,h2"), Face::OpenMpi)]
    {
        make("uneven_types", launcher.arg("--check"), face).expect_status(1).expect_stderr(&[
            &format!("{}on MPI_COMM_WORLD, {pairwise}", mismatch("Gatherv", "gatherv")),
            &mismatch("Alltoallw", "alltoallw"),
            &(mismatch("Allgather", "own") + "this rank sends 8 bytes of MPI_INT, but receives its own as 8 bytes of MPI_FLOAT"),
            &mismatch("Reduce_scatter", "reduce_scatter"),
            &mismatch("Neighbor_allgather", "neighbor"),
            &format!("(made by MPI_Dist_graph_create_adjacent {})", at("uneven_types", "pair")),
            &mismatch("Bcast", "inter"),
            "--check found 6 errors",
        ]);
    }
}

#[test]
fn the_buffers_of_pending_collectives_accesses_and_files_are_followed() {
    let fault = |fault: &str, call: &str, marker| {
        format!("{fault} in MPI_{call} {}", at("pending", marker))
    };
    let changed = |call, marker| fault("send buffer changed while pending", call, marker);
    check("pending", 2).expect_status(1).expect_stderr(&[
        &changed("Iallreduce", "iallreduce"),
        &fault("receive buffers overlap", "Ibcast", "ibcast"),
        &changed("Put", "put"),
        &fault("receive buffers overlap", "Get", "second_get"),
        &format!("belongs to the pending MPI_Get {}", at("pending", "get")),
        &(fault("type mismatch", "Get", "second_get")
            + ": 8 bytes of MPI_INT here are 8 bytes of MPI_FLOAT at the target"),
        &changed("File_iwrite_at", "iwrite"),
        &fault("send buffer overlaps a receive buffer", "Allreduce", "too_early"),
        &format!("belongs to the pending MPI_File_read_all_begin {}", at("pending", "begin")),
    ]);
}

#[test]
fn wrong_assertions_of_fences_are_reported() {
    let wrong = |call: &str, marker, why: &str| {
        format!("wrong assertion in MPI_{call} {}: {why}", at("assertions", marker))
    };
    for face in Face::ALL {
        make("assertions", mpiexec(2).arg("--check"), face).expect_status(1).expect_stderr(&[
            &wrong("Put", "noput", "it writes to rank 1, which gave MPI_MODE_NOPUT"),
            &wrong("Win_fence", "noprecede", "it has MPI_MODE_NOPRECEDE, but completes MPI_Put"),
            &wrong("Win_fence", "nostore", "it has MPI_MODE_NOSTORE, but this rank has changed"),
            &wrong(
                "Win_fence",
                "nosucceed",
                "MPI_MODE_NOSUCCEED must be given by all ranks or by none, and rank 1",
            ),
            "--check found 4 errors",
        ]);
    }
}

#[test]
fn memory_that_is_freed_under_a_window_or_is_in_two_is_reported() {
    let freed = |call: &str, marker, bytes: u32| {
        format!(
            "memory freed under a window in MPI_{call} {}: the {bytes} bytes",
            at("freed", marker)
        )
    };
    check("freed", 2).expect_status(1).expect_stderr(&[
        &freed("Win_free", "small", 200),
        &freed("Win_free", "large", 64 << 20),
        &freed("Free_mem", "allocated", 4000),
        &format!("given to MPI_Win_create {}", at("expose", "exposed")),
    ]);
    check("overlapping", 2)
        .expect_success()
        .expect_stderr(&["warning: ranks 0-1: windows overlap", "8 bytes are also in"]);
}

#[test]
fn a_changed_send_buffer_is_reported_once_for_all_ranks() {
    let title =
        format!("send buffer changed while pending in MPI_Isend {}", at("changed", "changed"));
    let outcome =
        check("changed", 4).expect_status(1).expect_stderr(&[&format!("ranks 0-3: {title}")]);
    outcome.check(
        outcome.stderr.matches("its 16 bytes were written to").count() == 1,
        "should say it once",
    );
}

#[test]
fn overlapping_buffers_name_both_calls() {
    check("overlap", 2).expect_status(1).expect_stderr(&[
        &format!("receive buffers overlap in MPI_Irecv {}", at("overlap", "second")),
        &format!("belongs to the pending MPI_Irecv {}", at("overlap", "first")),
        &format!(
            "send buffer overlaps a receive buffer in MPI_Send {}",
            at("overlap", "forwarded")
        ),
    ]);
}

#[test]
fn bad_one_sided_access_is_reported_though_its_error_is_ignored() {
    check("window", 2).expect_status(1).expect_stderr(&[
        &format!(
            "access outside an epoch in MPI_Put {}: no epoch is open to rank 1",
            at("window", "epoch")
        ),
        &format!(
            "access outside the window in MPI_Get {}: 8 bytes at displacement 7",
            at("window", "bounds")
        ),
    ]);
}

#[test]
fn leaked_handles_are_warnings() {
    for face in Face::ALL {
        make("handles", mpiexec(3).arg("--check"), face).expect_success().expect_stderr(&[
            &format!(
                "warning: ranks 0-2: leaked MPI_Comm from MPI_Comm_dup {}",
                at("handles", "comm")
            ),
            &format!(
                "MPI_Type_contiguous {}: on rank 0, 2 were never freed",
                at("handles", "type")
            ),
            &format!("leaked MPI_Request from MPI_Send_init {}", at("handles", "persistent")),
        ]);
    }
}

#[test]
fn a_request_that_is_never_completed_is_an_error() {
    let report = format!(
        "leaked MPI_Request from MPI_Isend {}: 1 was never completed",
        at("request", "request")
    );
    check("request", 2).expect_status(1).expect_stderr(&[&report]);
    let launcher = mpiexec(2).arg("--check").mca("mpi_check_buffering", "false");
    make("request", launcher, Face::Standard).expect_status(1).expect_stderr(&[&report]);
}

#[test]
fn reliance_on_buffering_deadlocks_and_says_why() {
    check("buffering", 3).expect_failure().expect_stderr(&[
        "deadlock",
        &at("buffering", "buffering")[3..],
        "works only because a send is buffered",
    ]);
}

#[test]
fn checks_are_off_unless_asked_for_and_can_be_left_out() {
    let switches = [
        ("types", "types"),
        ("changed", "buffers"),
        ("assertions", "windows"),
        ("handles", "leaks"),
        ("buffering", "buffering"),
    ];
    for (mistake, kind) in switches {
        let without = mpiexec(2).arg("--check").mca(&format!("mpi_check_{kind}"), "false");
        for launcher in [mpiexec(2), without] {
            make(mistake, launcher, Face::Standard).expect_success().expect_no_stderr();
        }
    }
}

#[test]
fn unreceived_messages_earn_one_warning() {
    for transports in ["self,sm", "self,tcp"] {
        let launcher = mpiexec(4).mca("btl", transports).mca("btl_tcp_if_include", "lo");
        let outcome =
            make("unreceived", launcher, Face::Standard).expect_success().expect_stderr(&[
                "warning: ranks 0-3: messages were never received",
                "on rank 0, 8 bytes from rank 3 with tag 40 on MPI_COMM_WORLD; ",
                "; 2 more",
            ]);
        outcome.check(outcome.stderr.lines().count() == 1, "should warn in one line");
    }
}

#[test]
fn correct_programs_get_no_report() {
    for face in Face::ALL {
        let program = Program::new("fixtures/blameless.c").build(face);
        mpiexec(3).arg("--check").arg(program).run().expect_success().expect_no_stderr();
    }
    for path in CORRECT {
        let program = Program::new(path);
        let ranks = program.header("ranks").find(|&ranks| ranks != "1").unwrap().parse().unwrap();
        let launcher = mpiexec(ranks).arg("--check").arg(program.build(Face::Standard));
        launcher.run().expect_success().expect_no_stderr();
    }
}

/// Quick programs that make no mistake on purpose, and free what they make.
const CORRECT: [&str; 9] = [
    "collective/movement.c",
    "collective/topology.c",
    "dynamic/ports.c",
    "environment/sessions.c",
    "io/interleaved.c",
    "one_sided/properties.c",
    "p2p/modes.c",
    "p2p/newest_calls.c",
    "p2p/threads.c",
];
