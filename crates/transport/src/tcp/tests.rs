//! What is particular to sockets, on loopback. The common suite is in `tests/conformance/`.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use ferry_params::{Origin, Settings};

use super::connect::MAX_STRANGERS;
use super::greeting::BUSY;
use super::*;
use crate::Transport;

struct Process {
    tcp: Tcp,
    frames: Vec<(PeerId, u64)>,
    troubles: Vec<String>,
}

fn process(job: u64, rank: u32, options: &[(&str, &str)]) -> Process {
    let mut settings = Settings::defaults();
    for (name, text) in [("btl_tcp_if_include", "lo")].iter().chain(options) {
        settings.set(name, text, Origin::Program).unwrap();
    }
    let mut tcp = Tcp::open(&settings, job, &[job as u8; 32], rank).unwrap();
    if tcp.config.local_tcp {
        tcp.listen_on_network().unwrap();
    }
    Process { tcp, frames: Vec::new(), troubles: Vec::new() }
}

const TCP: (&str, &str) = ("btl", "self,tcp");

fn pair(options: &[(&str, &str)]) -> [Process; 2] {
    let [mut a, mut b] = [0, 1].map(|rank| process(1, rank, options));
    a.tcp.add_peer(1, "beta", &b.tcp.card()).unwrap();
    b.tcp.add_peer(0, "alpha", &a.tcp.card()).unwrap();
    [a, b]
}

impl Process {
    fn send(&mut self, to: PeerId, number: u64) {
        assert!(self.tcp.try_send(to, [number, 0, 0], 0, |_| {}));
    }

    fn step(&mut self) {
        while let Some(event) = self.tcp.next_event() {
            match event {
                Event::Frame(frame) => self.frames.push((frame.peer, frame.header[0])),
                Event::Warning(text) | Event::Lost(_, text) => self.troubles.push(text.into()),
                Event::Caller => {}
                other => panic!("unexpected {other:?}"),
            }
        }
    }
}

#[track_caller]
fn run_until(all: &mut [Process], mut done: impl FnMut(&mut [Process]) -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !done(all) {
        let troubles: Vec<_> = all.iter().map(|process| &process.troubles).collect();
        assert!(Instant::now() < deadline, "stuck; {troubles:?}");
        all.iter_mut().for_each(Process::step);
        std::thread::sleep(Duration::from_micros(100));
    }
}

fn run_for(all: &mut [Process], time: Duration) {
    let end = Instant::now() + time;
    run_until(all, |_| Instant::now() > end);
}

#[test]
fn simultaneous_connects_leave_one_connection() {
    for head_start in 0..6 {
        let mut both = pair(&[TCP]);
        both[head_start % 2].send(1 - head_start as u32 % 2, 7);
        (0..head_start / 2).for_each(|_| both[head_start % 2].step());
        both[1 - head_start % 2].send(head_start as u32 % 2, 7);
        run_until(&mut both, |both| {
            both.iter().all(|one| one.tcp.is_drained() && one.tcp.handshakes.is_empty())
        });
        for (one, other) in both.iter().zip([1, 0]) {
            assert_eq!(one.frames, [(other, 7)]);
            assert_eq!(one.tcp.rails(other), ["lo (127.0.0.1 to 127.0.0.1)"]);
        }
    }
}

#[test]
fn a_broken_connection_is_made_again() {
    let mut both = pair(&[TCP]);
    for number in 0..50 {
        both[0].send(1, number);
        let breaker = &mut both[number as usize % 2].tcp;
        if let Some(&(peer, lane)) = breaker.lanes.first() {
            breaker.on_break(peer, lane, false);
        }
        both.iter_mut().for_each(Process::step);
        run_until(&mut both, |both| number % 5 > 0 || both[0].tcp.is_drained());
    }
    run_until(&mut both, |both| both[0].tcp.is_drained());
    assert!(both[1].frames.iter().map(|(_, number)| *number).eq(0..50));
    assert!(both[0].tcp.repairs().resends > 0);
}

#[test]
fn a_lone_frame_leaves_at_once_and_a_burst_is_owned_up_to() {
    let mut both = pair(&[TCP]);
    both[0].send(1, 0);
    run_until(&mut both, |both| both[0].tcp.is_drained());
    both[0].send(1, 1);
    assert!(!both[0].tcp.holds_frames());
    run_until(&mut both[1..], |receiver| receiver[0].frames.len() == 2);

    (2..100).for_each(|number| both[0].send(1, number));
    while both[0].tcp.holds_frames() {
        both[0].step();
    }
    run_until(&mut both[1..], |receiver| receiver[0].frames.len() == 100);
}

#[test]
fn a_peer_that_computes_is_not_lost_and_one_that_leaves_is_no_error() {
    let mut both = pair(&[TCP, ("btl_tcp_timeout", "1")]);
    both[0].send(1, 7);
    run_for(&mut both[..1], Duration::from_millis(1500));
    run_until(&mut both, |both| both[0].tcp.is_drained());
    let [mut stays, leaves] = both;
    assert_eq!(leaves.frames, [(0, 7)]);
    drop(leaves);
    stays.send(1, 8);
    run_until(std::slice::from_mut(&mut stays), |all| all[0].tcp.is_drained());
    assert_eq!(stays.troubles, [""; 0]);
}

#[test]
fn an_unreachable_peer_is_named_with_its_addresses() {
    let [mut a, b] = pair(&[TCP]);
    let address = b.tcp.card.addresses[0].1.to_string();
    drop(b);
    a.send(1, 7);
    run_until(std::slice::from_mut(&mut a), |all| !all[0].troubles.is_empty());
    let report = &a.troubles[0];
    assert!(report.contains("rank 1 on beta") && report.contains(&address), "{report}");
}

/// Rust programs ignore the signal, so this looks for it in the thread's pending set.
#[test]
fn lending_pages_to_a_closed_socket_raises_no_signal() {
    let (socket, _) = std::os::unix::net::UnixStream::pair().unwrap();
    let splicer = splice::Splicer::new().unwrap();
    // SAFETY: plain calls on signal sets that live on this stack.
    let is_pending = unsafe {
        let mut set = std::mem::zeroed();
        libc::sigfillset(&mut set);
        libc::pthread_sigmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
        for _ in 0..3 {
            let outcome = splicer.send(socket.as_fd(), &vec![1; 256 << 10]);
            assert_eq!(outcome, Some(Err(rustix::io::Errno::PIPE)));
        }
        libc::sigpending(&mut set);
        libc::sigismember(&set, libc::SIGPIPE)
    };
    assert_eq!(is_pending, 0);
}

#[test]
fn strangers_and_garbage_do_not_disturb_a_job() {
    let mut both = pair(&[TCP]);
    let address = both[1].tcp.card.addresses[0].1;
    let mut rng = fastrand::Rng::with_seed(1);
    let mut visit = |number: usize| {
        let mut stream = TcpStream::connect(address).unwrap();
        let noise = std::iter::repeat_with(|| rng.u8(..)).take(400);
        let text: Vec<u8> = b"FerryTC1".iter().copied().chain(noise).collect();
        stream
            .write_all([&text[..0], &text[..20], &text[..20], &text, &text[8..]][number % 5])
            .unwrap();
        both[1].step();
        assert!(both[1].tcp.handshakes.len() <= MAX_STRANGERS);
        stream
    };
    let mut visitors: Vec<_> = (0..2 * MAX_STRANGERS).map(&mut visit).collect();
    both[0].send(1, 7);
    run_until(&mut both, |both| both[0].tcp.is_drained());
    assert_eq!((&*both[1].frames, both[1].troubles.len()), (&[(0, 7)][..], 0));
    drop(both);
    for visitor in &mut visitors {
        let mut heard = Vec::new();
        _ = visitor.read_to_end(&mut heard);
        assert!(heard.is_empty() || heard == BUSY);
    }
}

#[test]
fn an_ending_rank_that_strangers_crowd_out_still_delivers() {
    let mut both = pair(&[TCP]);
    let address = both[1].tcp.card.addresses[0].1;
    // A connection whose hello is late, as on a network that is slower than loopback.
    let way = both[0].tcp.peers[&1].ways()[0];
    let lane = both[0].tcp.next_serial();
    let socket = Socket::dial(way, &both[0].tcp.poller, Owner::Handshake(lane)).unwrap();
    both[0].tcp.handshakes.insert(lane, Handshake::new(socket, Some((1, way))));
    both[0].send(1, 7);
    both[0].tcp.finish();
    let visit = |_| {
        let visitor = TcpStream::connect(address).unwrap();
        both[1].tcp.accept_from(1);
        visitor
    };
    let _visitors: Vec<_> = (0..2 * MAX_STRANGERS).map(visit).collect();
    run_until(&mut both, |both| both[0].tcp.is_drained());
    assert_eq!((&*both[1].frames, &*both[0].troubles), (&[(0, 7)][..], &[][..]));
}

#[test]
fn the_wrong_secret_is_not_let_in() {
    let mut both = pair(&[TCP]);
    let realm = both[0].tcp.key.realm;
    let key = &mut both[0].tcp.peers.get_mut(&1).unwrap().key;
    *key = Key::new(b"a guess");
    key.realm = realm;
    both[0].send(1, 7);
    run_until(&mut both, |both| !both[0].troubles.is_empty());
    assert!(both[1].frames.is_empty() && both[1].troubles.is_empty());
}

#[test]
fn checksums_are_on_if_either_end_wants_them() {
    for (other, expected) in [("true", true), ("false", false)] {
        let mut both = [(0, "false"), (1, other)]
            .map(|(rank, wish)| process(1, rank, &[("btl_tcp_checksum", wish)]));
        both[0].tcp.add_peer(1, "beta", &both[1].tcp.card()).unwrap();
        both[0].send(1, 7);
        run_until(&mut both, |both| both[0].tcp.is_drained());
        assert_eq!([both[0].tcp.checksums(1), both[1].tcp.checksums(0)], [expected; 2]);
    }
}

#[test]
fn an_outsider_may_dial_before_it_is_introduced() {
    let mut both = [process(1, 0, &[]), process(2, 0, &[])];
    let cards = both.each_ref().map(|one| one.tcp.card());
    both[0].tcp.add_outsider(5, (2, 0), "here", &cards[1], &[9; 32]).unwrap();
    both[0].send(5, 7);
    run_until(&mut both, |both| !both[1].tcp.handshakes.is_empty());
    both[1].tcp.add_outsider(8, (1, 0), "here", &cards[0], &[9; 32]).unwrap();
    run_until(&mut both, |both| both[1].frames == [(8, 7)]);
    assert_eq!(both[0].tcp.rails(5), ["a Unix socket"]);

    both[0].tcp.remove_outsider(5);
    run_until(&mut both, |both| both.iter().all(|one| one.tcp.lanes.is_empty()));
    assert!(both[0].tcp.peers.is_empty() && both[1].troubles.is_empty());
}

#[test]
fn a_port_carries_a_conversation_until_it_is_closed() {
    for options in [&[TCP][..], &[]] {
        let mut both = [process(1, 0, options), process(2, 3, options)];
        let port = both[0].tcp.open_port().unwrap();
        let request = vec![5; 200_000];
        let call = both[1].tcp.call(&port, &request).unwrap();
        run_until(&mut both, |both| {
            let Some((accepted, heard)) = both[0].tcp.accept(&port) else { return false };
            assert_eq!(heard, request);
            both[0].tcp.say(accepted, b"yes");
            both[0].tcp.hang_up(accepted);
            true
        });
        run_until(&mut both, |both| both[1].tcp.hear(call).unwrap().is_some_and(|m| m == b"yes"));
        run_until(&mut both, |both| both[1].tcp.hear(call).is_err());

        assert!(both[0].tcp.close_port(&port) && !both[0].tcp.has_port(&port));
        let late = both[1].tcp.call(&port, b"").unwrap();
        run_until(&mut both, |both| both[1].tcp.hear(late).is_err());
        assert!(both.iter().all(|one| one.troubles.is_empty() && one.frames.is_empty()));
    }
}

#[test]
fn port_names_are_short_and_bad_ones_are_refused() {
    let mut tcp = process(1, 0, &[]).tcp;
    tcp.card.addresses = vec![(0, "[::1]:1".parse().unwrap()); 40];
    let name = tcp.open_port().unwrap();
    assert!(name.len() <= MAX_PORT_NAME && tcp.has_port(&format!("{name}\r\n")));
    for end in 0..name.len() {
        assert!(matches!(tcp.call(&name[..end], b""), Err(Error::BadPortName)));
    }
}
