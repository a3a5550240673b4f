//! What the engine relies on, checked alike over every transport. To add one, give it a function
//! that joins some ends, and a line in `conform!`. Those that need a testbed run the same checks
//! from the system tests.

mod checks;

use ferry_params::{Origin, Settings};
use ferry_transport::sm::SharedMemory;
use ferry_transport::tcp::Tcp;

macro_rules! conform {
    ($($join:ident: $($check:ident)*;)*) => {$(
        mod $join {$(
            #[test]
            fn $check() {
                super::checks::$check(super::$join);
            }
        )*}
    )*};
}

conform! {
    sm: order back_pressure fan_in;
    tcp: order back_pressure fan_in bulk sleep dead_peer;
    unix: order back_pressure fan_in bulk sleep dead_peer;
}

/// It has no bulk transfers, sleeps by its own means, and leaves dead peers to the launcher.
fn sm(count: u32) -> Vec<SharedMemory> {
    let file = rustix::fs::memfd_create("conformance", rustix::fs::MemfdFlags::CLOEXEC).unwrap();
    let (job, settings) = (fastrand::u64(..), Settings::defaults());
    let open = |me| SharedMemory::open(file.try_clone()?, job, me, count as usize, &settings);
    (0..count).map(|me| open(me).unwrap()).collect()
}

fn tcp(count: u32) -> Vec<Tcp> {
    let mut settings = Settings::defaults();
    settings.set("btl", "self,tcp", Origin::Program).unwrap();
    settings.set("btl_tcp_if_include", "lo", Origin::Program).unwrap();
    sockets(count, &settings, |end| end.listen_on_network().unwrap())
}

fn unix(count: u32) -> Vec<Tcp> {
    sockets(count, &Settings::defaults(), |_| {})
}

fn sockets(count: u32, settings: &Settings, prepare: fn(&mut Tcp)) -> Vec<Tcp> {
    let open = |rank| Tcp::open(settings, 1, &[7; 32], rank).unwrap();
    let mut ends: Vec<_> = (0..count).map(open).collect();
    ends.iter_mut().for_each(prepare);
    for (rank, card) in (0..).zip(ends.iter().map(Tcp::card).collect::<Vec<_>>()) {
        ends.iter_mut().for_each(|end| end.add_peer(rank, "here", &card).unwrap());
    }
    ends
}
