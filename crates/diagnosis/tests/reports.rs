//! Verdicts and reports on snapshots that no real job here could give.

use ferry_diagnosis::*;
use std::sync::Arc;
use std::time::Duration;

const LONG: Duration = Duration::from_secs(60);

fn receiving(from: u32, tag: i32) -> Snapshot {
    let on = "MPI_COMM_WORLD".into();
    let goal =
        Goal { kind: Kind::Receive, peer: Some(from), tag: Some(tag), on, ..Goal::default() };
    let wait = Wait {
        call: "MPI_Recv".into(),
        lasted: LONG,
        goals: vec![goal],
        goal_count: 1,
        needs: Some(Ranks::from_iter([from])),
        ..Wait::default()
    };
    Snapshot { activity: Activity::Waiting, waits: vec![wait], ..Snapshot::default() }
}

fn reports(ranks: impl IntoIterator<Item = Snapshot>) -> String {
    let all: Snapshots = (0..).zip(ranks.into_iter().map(Arc::new)).collect();
    let evidence =
        Evidence { size: all.len() as u32, before: &all, after: &all, gone: &Ranks::default() };
    let describe = |it: &Verdict| describe_verdict(it, &evidence, &mut |_| String::new());
    evidence.judge(LONG).iter().map(describe).collect()
}

#[test]
fn ten_thousand_different_waits_fit_a_screen() {
    const SIZE: u32 = 10_000;
    let snapshots: Vec<_> = (0..SIZE).map(|it| receiving((it + 1) % SIZE, it as i32)).collect();
    let rows = snapshots.iter().map(|it| Row {
        host: "h",
        process: None,
        snapshot: Some(it),
        silence: None,
    });
    let table = describe_ranks(&rows.collect::<Vec<_>>(), 20, &mut |_| String::new());
    assert!(
        table.lines().count() == 22 && table.ends_with("not shown: ranks 20-9999\n"),
        "{table}"
    );
    let report = reports(snapshots);
    assert!(
        report.lines().count() == 11 && report.ends_with("8-9999 wait in other ways"),
        "{report}"
    );
}

#[test]
fn a_frame_in_flight_is_no_deadlock_and_a_large_one_is_given_time() {
    let sender = |open_bytes| {
        let links = vec![Link { peer: 1, sent: 1, transport: "ucx".into(), ..Link::default() }];
        Snapshot { links, open_bytes, still_for: 2 * LONG, ..receiving(1, 0) }
    };
    let receiver = Snapshot { still_for: 2 * LONG, ..receiving(0, 0) };
    assert_eq!(reports([sender(1 << 30), receiver.clone()]), "");
    assert!(reports([sender(8), receiver]).starts_with("no progress: for 120.0 s"));
}

#[test]
fn a_thread_that_ended_between_two_looks_spoils_the_proof() {
    let with = |doubt| -> Snapshots {
        (0..).zip([Snapshot { doubt, ..receiving(1, 0) }, receiving(0, 0)].map(Arc::new)).collect()
    };
    let (after, gone) = (with(None), Ranks::default());
    let verdicts = |before| {
        Evidence { size: 2, before: &before, after: &after, gone: &gone }.judge(LONG).len()
    };
    assert_eq!([with(Some(Doubt::Threads)), with(None)].map(verdicts), [0, 1]);
}

#[test]
fn a_message_that_fits_its_receive_is_blamed_on_the_library() {
    let mut receiver = receiving(1, 7);
    let kind = Kind::Send { is_synchronous: false, is_checked: false };
    receiver.unreceived.push(Goal { kind, ..receiver.waits[0].goals[0].clone() });
    receiver.links.push(Link { peer: 1, transport: "sm".into(), ..Link::default() });
    let report = reports([receiver, receiving(0, 0)]);
    assert!(
        report.ends_with("rank 1's send over sm matches rank 0's receive: the fault is Ferry's")
    );
}
