//! The head of a job far larger than can be run, with this test in the place of all daemons.

use std::ffi::OsString;

use super::*;
use crate::cli::{Command, parse};
use crate::link::frame;
use crate::wire::{RankId, Stream};

/// As long as that of a rank with TCP on two networks.
const CARD: usize = 64;

/// The bytes of all orders that the head has given since the last time, and how many they are.
fn take_orders(head: &mut Head) -> (usize, usize) {
    let sizes: Vec<_> =
        std::iter::from_fn(|| head.next_order()).map(|it| frame(&it).len()).collect();
    (sizes.iter().sum(), sizes.len())
}

#[test]
fn a_hundred_thousand_ranks_cost_the_head_a_few_orders_of_linear_size() {
    let (hosts, each) = (1000, 100);
    let ranks = (hosts * each) as usize;
    let list: Vec<_> = (0..hosts).map(|host| format!("node{host}.example:{each}")).collect();
    let words = ["-H", &list.join(","), "-genvnone", "--launcher", "ssh", "program"];
    let Ok(Command::Run(options, settings)) = parse("mpiexec", words.map(OsString::from).into())
    else {
        panic!("the command line is refused");
    };
    let mut head = Head::new(*options, settings).unwrap();
    let (launch, orders) = take_orders(&mut head);
    assert!(launch < 3 * ranks && orders == 2, "{launch} bytes in {orders} orders");

    for host in 0..hosts {
        head.report(Report::Started { world: 0, failure: None });
        head.report(Report::Joined { world: 0, round: 1 });
        let cards = (host * each..(host + 1) * each).map(|rank| (rank, vec![1; CARD])).collect();
        head.report(Report::Cards { world: 0, cards });
    }
    let (fence, orders) = take_orders(&mut head);
    assert!(fence < (CARD + 2) * ranks && orders == 1, "{fence} bytes in {orders} orders");

    for rank in 0..ranks as u32 {
        let who = RankId { world: 0, rank };
        head.report(Report::Ended { who, exit: Exit::Status(0), rounds: 1 });
        for stream in [Stream::Out, Stream::Error] {
            head.report(Report::Output { from: who, stream, bytes: Vec::new() });
        }
    }
    assert_eq!((take_orders(&mut head).1, head.may_exit(true), head.status()), (2, true, 0));
    println!("the launch takes {launch} bytes, and the addresses {fence}");
}
