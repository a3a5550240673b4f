//! A connection between two hosts of the tree, over pipes or a socket that never block.
//!
//! A daemon begins with a line of text that gives its version. After that, each frame is a length
//! of four bytes and an encoded message. An empty frame is a sign of life.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use ferry_bootstrap::protocol::VERSION;
use rustix::buffer::spare_capacity;
use rustix::io::{Errno, ioctl_fionbio, read, writev};
use rustix::net::{Shutdown, shutdown};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::system::poll::Poll;

const GREETING: &str = "Ferry MPI daemon ";
/// How much a login script may print before the greeting.
const MAX_NOISE: usize = 64 << 10;
const MAX_FRAME: usize = 256 << 20;
const READ_SIZE: usize = 64 << 10;
/// Silence is counted in beats of our own, so a job that was suspended as a whole loses no host.
const BEATS_PER_TIMEOUT: u32 = 5;
/// Logging in, which may ask for a password, gets this many timeouts.
pub const LOGIN_TIMEOUTS: u32 = 4;

pub struct Link {
    input: OwnedFd,
    output: OwnedFd,
    decoder: Decoder,
    /// An order to all hosts is kept once, however many links it waits on.
    unsent: VecDeque<Rc<[u8]>>,
    /// How much of the first has been written, and how much of all has not.
    written: usize,
    backlog: usize,
    /// The time between beats, and when the next is due.
    pulse: Option<(Duration, Instant)>,
    silent_beats: u32,
}

/// Why a link is of no more use.
pub enum Broken {
    Closed,
    Silent,
    Garbled(String),
}

impl Link {
    /// The end that waits for a daemon's greeting.
    pub fn to_child(input: OwnedFd, output: OwnedFd) -> io::Result<Self> {
        ioctl_fionbio(&input, true)?;
        ioctl_fionbio(&output, true)?;
        Ok(Self {
            input,
            output,
            decoder: Decoder::default(),
            unsent: VecDeque::new(),
            written: 0,
            backlog: 0,
            pulse: None,
            silent_beats: 0,
        })
    }

    /// The daemon's end.
    pub fn to_parent(input: OwnedFd, output: OwnedFd) -> io::Result<Self> {
        let mut link = Self::to_child(input, output)?;
        link.decoder.greeted = true;
        link.send(format!("\n{GREETING}{VERSION}\n").as_bytes().into());
        Ok(link)
    }

    /// The end that connects to `address`, shows a ticket, and waits for the greeting.
    pub fn dial(address: SocketAddr, ticket: &[u8]) -> io::Result<Self> {
        let line = crate::call::dial(address)?;
        let mut link = Self::to_child(line.try_clone()?.into(), line.into())?;
        link.send(ticket.into());
        Ok(link)
    }

    /// The end that has been shown a ticket.
    pub fn greet_on(line: TcpStream) -> io::Result<Self> {
        line.set_nodelay(true)?;
        Self::to_parent(line.try_clone()?.into(), line.into())
    }

    /// Expects a sign of life within every `timeout`, and gives some. Zero turns both off.
    pub fn set_timeout(&mut self, timeout: Duration) {
        let beat = timeout / BEATS_PER_TIMEOUT;
        self.pulse =
            Instant::now().checked_add(beat).filter(|_| !beat.is_zero()).map(|due| (beat, due));
    }

    /// Forgets the silence so far, which had a known cause.
    pub fn excuse_silence(&mut self) {
        self.silent_beats = 0;
    }

    pub fn is_greeted(&self) -> bool {
        self.decoder.greeted
    }

    pub fn backlog(&self) -> usize {
        self.backlog
    }

    pub fn send(&mut self, bytes: Rc<[u8]>) {
        self.backlog += bytes.len();
        self.unsent.push_back(bytes);
    }

    /// Writes what it can. If the other end is gone, reading will show it.
    pub fn flush(&mut self) {
        while !self.unsent.is_empty() {
            let some = self.unsent.iter().take(libc::UIO_MAXIOV as usize);
            let mut pieces: Vec<_> = some.map(|bytes| IoSlice::new(bytes)).collect();
            pieces[0].advance(self.written);
            let count = match writev(&self.output, &pieces) {
                Ok(count) => count,
                Err(Errno::AGAIN | Errno::INTR) => return,
                Err(_) => self.backlog,
            };
            (self.written, self.backlog) = (self.written + count, self.backlog - count);
            while let Some(done) = self.unsent.pop_front_if(|bytes| bytes.len() <= self.written) {
                self.written -= done.len();
            }
        }
    }

    /// Lets the other end of a socket read its end. If that end is gone, reading will show it.
    pub fn end_output(&self) {
        let _ = shutdown(&self.output, Shutdown::Write);
    }

    pub fn watch(&mut self, poll: &mut Poll, reading: bool) {
        self.flush();
        if reading {
            poll.read(self.input.as_fd());
        } else {
            self.excuse_silence();
        }
        if !self.unsent.is_empty() {
            poll.write(self.output.as_fd());
        }
        poll.until(self.pulse.map(|(_, due)| due));
    }

    /// Passes the messages that have arrived to `deliver`.
    pub fn serve<T: DeserializeOwned>(
        &mut self,
        poll: &Poll,
        deliver: impl FnMut(T),
    ) -> Result<(), Broken> {
        if poll.is_ready(self.input.as_fd()) {
            self.decoder.bytes.reserve(READ_SIZE);
            match read(&self.input, spare_capacity(&mut self.decoder.bytes)) {
                Err(Errno::AGAIN | Errno::INTR) => {}
                Ok(0) | Err(_) => return Err(Broken::Closed),
                Ok(_) => self.silent_beats = 0,
            }
            self.decoder.decode(deliver).map_err(Broken::Garbled)?;
        }
        if let Some((beat, due)) = &mut self.pulse
            && *due <= Instant::now()
        {
            *due = Instant::now() + *beat;
            self.send(0u32.to_le_bytes().into());
            self.silent_beats += 1;
        }
        let patience = BEATS_PER_TIMEOUT * if self.is_greeted() { 1 } else { LOGIN_TIMEOUTS };
        if self.silent_beats > patience { Err(Broken::Silent) } else { Ok(()) }
    }
}

/// The frame that carries `message`.
pub fn frame(message: &impl Serialize) -> Vec<u8> {
    let mut frame =
        postcard::to_extend(message, vec![0; 4]).expect("every message has an encoding");
    let length = u32::try_from(frame.len() - 4).unwrap_or(u32::MAX);
    frame[..4].copy_from_slice(&length.to_le_bytes());
    frame
}

#[derive(Default)]
struct Decoder {
    bytes: Vec<u8>,
    greeted: bool,
}

impl Decoder {
    fn decode<T: DeserializeOwned>(&mut self, mut deliver: impl FnMut(T)) -> Result<()> {
        if !self.greeted && !self.find_greeting()? {
            return Ok(());
        }
        let mut rest = &self.bytes[..];
        while let Some((length, after)) = rest.split_first_chunk() {
            let length = u32::from_le_bytes(*length) as usize;
            if length > MAX_FRAME {
                return Err(format!(
                    "it sent a message of {length} bytes, over the limit of {MAX_FRAME}"
                ));
            }
            let Some((body, after)) = after.split_at_checked(length) else { break };
            if length > 0 {
                deliver(
                    postcard::from_bytes(body)
                        .map_err(|_| "it sent a message that cannot be read")?,
                );
            }
            rest = after;
        }
        self.bytes.drain(..self.bytes.len() - rest.len());
        Ok(())
    }

    fn find_greeting(&mut self) -> Result<bool> {
        let mut end = 0;
        for line in self.bytes.split_inclusive(|&byte| byte == b'\n') {
            end += line.len();
            let Some(version) =
                line.strip_prefix(GREETING.as_bytes()).and_then(|rest| rest.strip_suffix(b"\n"))
            else {
                continue;
            };
            if version != VERSION.as_bytes() {
                return Err(format!(
                    "it has Ferry MPI {}, but this host has {VERSION}",
                    version.escape_ascii()
                ));
            }
            self.bytes.drain(..end);
            self.greeted = true;
            return Ok(true);
        }
        if end > MAX_NOISE {
            Err(format!("its login printed over {MAX_NOISE} bytes"))
        } else {
            Ok(false)
        }
    }
}

#[cfg(test)]
mod tests {
    use ferry_bootstrap::protocol::{Reply, Request};

    use super::*;
    use crate::wire::{Addressed, Order, RankId, Report, Stream};

    fn output(bytes: Vec<u8>) -> Report {
        Report::Output { from: RankId { world: 0, rank: 300 }, stream: Stream::Out, bytes }
    }

    #[test]
    fn messages_survive_login_noise_and_any_cutting() {
        let mut random = fastrand::Rng::with_seed(1);
        let sent: Vec<Vec<u8>> = (0..200).map(|index| vec![index; random.usize(..300)]).collect();
        let mut stream = format!("Welcome!\nno newline\n{GREETING}{VERSION}\n").into_bytes();
        stream.extend(
            sent.iter().flat_map(|bytes| [frame(&output(bytes.clone())), vec![0; 4]].concat()),
        );
        let (mut decoder, mut received) = (Decoder::default(), Vec::new());
        while !stream.is_empty() {
            decoder.bytes.extend(stream.drain(..random.usize(1..40).min(stream.len())));
            decoder.decode(|report: Report| received.push(frame(&report))).unwrap();
        }
        assert_eq!(
            received,
            sent.into_iter().map(|bytes| frame(&output(bytes))).collect::<Vec<_>>()
        );
    }

    #[test]
    fn limits_and_versions_are_named() {
        let refusal = |bytes: Vec<u8>, greeted| {
            Decoder { bytes, greeted }.decode(drop::<Report>).unwrap_err()
        };
        assert!(
            refusal(format!("{GREETING}0.0.0\n").into(), false).contains("has Ferry MPI 0.0.0")
        );
        assert!(refusal(vec![b'x'; MAX_NOISE + 1], false).contains("login printed"));
        assert!(refusal(vec![0xff; 4], true).contains("over the limit"));
    }

    /// Damaged frames of every control protocol are refused or decoded, and never yield more than came in.
    #[test]
    fn fuzzed_frames_do_no_harm() {
        fn accepts<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> bool {
            let mut decoder = Decoder { bytes: bytes.into(), greeted: true };
            decoder.decode(|message: T| assert!(frame(&message).len() <= bytes.len())).is_ok()
        }
        let seeds = [
            frame(&output(b"some text\n".into())),
            frame(&Report::Cards { world: 1, cards: vec![(4, vec![1; 20]), (5, vec![2; 20])] }),
            frame(&Addressed {
                to: Some(3),
                order: Order::Fenced { world: 0, cards: vec![vec![0; 9]; 9] },
            }),
            frame(&Request::Join { version: VERSION.into(), world: 0, rank: 7 }),
        ];
        let mut random = fastrand::Rng::with_seed(2);
        let mut verdicts = [0; 2];
        for _ in 0..20_000 {
            let mut bytes = seeds[random.usize(..seeds.len())].clone();
            for _ in 0..random.usize(1..6) {
                let index = random.usize(..bytes.len());
                bytes[index] = [random.u8(..), random.u8(..12), 0xff][random.usize(..3)];
            }
            for accepts in
                [accepts::<Report>, accepts::<Addressed>, accepts::<Request>, accepts::<Reply>]
            {
                verdicts[usize::from(accepts(&bytes))] += 1;
            }
        }
        assert!(verdicts.iter().all(|&count| count > 5_000), "{verdicts:?}");
    }
}
