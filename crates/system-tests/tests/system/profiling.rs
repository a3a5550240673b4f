//! The page of `mpiexec --profile` and the timeline of `--trace`.

use ferry_system_tests::{Cluster, Face, Job, Outcome, Program, mpiexec, place};
use serde_json::{Value, json};

const BOTH: [&str; 4] = ["--profile", "p.html", "--trace", "t.json"];

fn run(launcher: Job, face: Face, argument: &str) -> Outcome {
    let program = Program::new("fixtures/latecomer.c").build(face);
    launcher.arg(program).arg(argument).run().expect_success()
}

#[track_caller]
fn expect_on(page: &str, parts: &[&str]) {
    for part in parts {
        assert!(page.contains(part), "no {part:?} in:\n{page}");
    }
}

/// The cells of the first row that starts with `label`.
fn row<'a>(page: &'a str, label: &str) -> Vec<&'a str> {
    let line = page.lines().find(|line| line.starts_with(&format!("<tr><td>{label}<td>")));
    line.unwrap_or_else(|| panic!("no row {label:?} in:\n{page}")).split("<td>").skip(1).collect()
}

fn events(outcome: &Outcome) -> Vec<Value> {
    let trace: Value = serde_json::from_str(&outcome.read("t.json")).unwrap();
    trace["traceEvents"].as_array().unwrap().clone()
}

#[test]
fn the_page_shows_calls_waits_traffic_and_advice_on_every_face() {
    for face in Face::ALL {
        let launcher = mpiexec(3).args(["--profile", "p.html"]);
        let page =
            run(launcher, face, "<script>alert('&')</script>").expect_no_stderr().read("p.html");
        let counts = ["MPI_Send", "MPI_Recv", "MPI_Iprobe"].map(|call| row(&page, call)[4]);
        assert_eq!(counts, ["102", "102", "5,000"]);
        assert_eq!(
            row(&page, "0 → 1")[2..],
            ["512 KiB", "3"],
            "two sends, and the barrier in the duplication"
        );
        assert_eq!(row(&page, "up to 8 B")[1], "100");
        assert_eq!(row(&page, "rank 1")[3], "rank 0");
        expect_on(
            &page,
            &[
                "rank 0 waited for rank 1: ",
                "rank 0 sent to rank 2: 800 B",
                "--mca btl_sm_eager_limit 512k",
                "&lt;script&gt;alert(",
            ],
        );
        assert!(!page.contains("<script") && !page.contains("http:") && !page.contains("https:"));
    }
}

/// A figure of the page, such as `1.2 ms`, in seconds.
fn seconds(cell: &str) -> f64 {
    let (number, unit) = cell.split_once(' ').unwrap();
    let power = ["s", "ms", "µs", "ns"].iter().position(|it| *it == unit).unwrap();
    number.parse::<f64>().unwrap() / 1000f64.powi(power as i32)
}

#[test]
fn the_page_names_places_and_tells_lateness_from_moving_data() {
    let over_tcp = mpiexec(3).mca("btl", "self,tcp").mca("btl_tcp_if_include", "lo");
    for launcher in [mpiexec(3), over_tcp] {
        let job = launcher
            .args(["--profile", "p.html"])
            .arg(crate::hangs::build("latecomer", Face::Standard));
        let page = job.run().expect_success().read("p.html");
        let cells = |call: &str, code| {
            row(
                &page,
                &format!(
                    "{call} <small class=place>{}</small>",
                    place("main", "latecomer.c", code)
                ),
            )
        };
        let (late, prompt) = (
            cells("MPI_Send", "sizeof data, MPI_BYTE, 1, 3"),
            cells("MPI_Recv", "sizeof data, MPI_BYTE, 0, 3"),
        );
        assert!(
            seconds(late[4]) > 0.25 && seconds(prompt[4]) == 0.0 && seconds(prompt[5]) > 0.0,
            "{late:?} {prompt:?}"
        );
        assert_eq!([late[6], cells("MPI_Send", "data, 8,")[6]], ["1", "100"]);
    }
}

#[test]
fn advice_follows_the_parameters() {
    let page = |launcher: Job| run(launcher.args(BOTH), Face::Standard, "").read("p.html");
    expect_on(
        &page(mpiexec(3).mca("btl_sm_eager_limit", "512k")),
        &["no parameter worth changing"],
    );
    let over_tcp = mpiexec(3).mca("btl", "self,tcp").mca("btl_tcp_if_include", "lo");
    expect_on(&page(over_tcp), &["over TCP between ranks of one host", "--mca btl self,sm,tcp"]);
    expect_on(
        &page(mpiexec(3).mca("pml_unmatched_budget", "1")),
        &["--mca pml_unmatched_budget 1m"],
    );
}

#[test]
fn a_large_job_is_folded() {
    let page = run(mpiexec(66).args(BOTH), Face::Standard, "").read("p.html");
    expect_on(
        &page,
        &["each cell sums 2 × 2 ranks", "ranks 0–1 sent to ranks 2–3: 800 B", "<td>ranks 64–65 "],
    );
}

#[test]
fn the_trace_has_each_call_with_its_arguments() {
    let events =
        events(&run(mpiexec(3).args(["--trace", "t.json"]), Face::OpenMpi, "").expect_no_stderr());
    let named = |name: &'static str| events.iter().filter(move |event| event["name"] == name);
    assert_eq!([named("MPI_Send").count(), named("process_name").count()], [102, 3]);
    let polls = named("MPI_Iprobe").map(|event| event["args"]["calls"].as_u64().unwrap_or(1));
    assert_eq!(polls.sum::<u64>(), 5000);

    let [send, receive] =
        ["MPI_Send", "MPI_Recv"].map(|name| named(name).find(|it| it["args"]["tag"] == 3).unwrap());
    assert_eq!(
        send["args"],
        json!({ "dest": 1, "tag": 3, "comm": "\"</script>\\", "bytes_sent": 524_288 })
    );
    assert_eq!([&send["ph"], &send["pid"], &receive["pid"]], [&json!("X"), &json!(1), &json!(2)]);
    let [start, length, received] =
        [&send["ts"], &send["dur"], &receive["ts"]].map(|it| it.as_f64().unwrap());
    assert!(
        start + 290_000.0 < received && received < start + length + 10_000.0,
        "{send} {receive}"
    );
}

#[test]
fn a_trace_says_where_it_was_cut() {
    let outcome = run(mpiexec(3).args(BOTH).mca("mpi_trace_limit", "30"), Face::Standard, "");
    let events = events(&outcome.expect_stderr(&["the trace lacks", "mpi_trace_limit"]));
    let count =
        |phase: &str| events.iter().filter(|it| it["ph"] == phase && it["pid"] == 1).count();
    assert_eq!([count("X"), count("i")], [10, 1]);
}

#[test]
fn measurements_come_from_other_hosts() {
    let cluster = Cluster::up(2);
    let outcome = run(cluster.mpiexec("h1:2,h2:1").args(BOTH), Face::Mpich, "put");
    let page = outcome.read("p.html");
    expect_on(&page, &["ranks on 2 hosts", "rank 2 <small>h2</small>", " over tcp"]);
    assert_eq!(row(&page, "MPI_Put")[8], "64 KiB");
    assert!(events(&outcome).iter().any(|event| event["args"]["name"] == "rank 2 on h2"));
}

#[test]
fn no_file_is_lost_to_a_mistake() {
    let forgotten =
        mpiexec(1).file("solver", "precious").args(["--profile", "solver", "true"]).run();
    assert_eq!(
        forgotten.expect_status(1).expect_stderr(&["solver, must end in .html"]).read("solver"),
        "precious"
    );

    let unwritable = mpiexec(1).args(["--trace", "absent/t.json", "echo", "started"]).run();
    assert_eq!(
        unwritable.expect_status(1).expect_stderr(&["absent/t.json", "No such file"]).stdout,
        ""
    );

    let failed = mpiexec(2).file("p.html", "earlier").args(BOTH).args(["sh", "-c", "exit 3"]).run();
    let failed =
        failed.expect_status(3).expect_stderr(&["p.html is not written", "t.json is not written"]);
    assert_eq!(
        (failed.read("p.html").as_str(), failed.folder().join("t.json").exists()),
        ("earlier", false)
    );
}
