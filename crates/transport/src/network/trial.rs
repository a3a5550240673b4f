//! Timing one network between two processes with checked data, for `ferry_info --doctor`.
//!
//! Each end in turn asks, while the other serves. Sizes grow only while they are quick, so a slow link
//! takes little longer than a fast one.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Network;
use crate::{Event, Header, PeerId, Transport, on_network};

/// For any one answer. It outlasts the time that an adapter retries for.
const PATIENCE: Duration = Duration::from_secs(15);
const SPIN: Duration = Duration::from_micros(20);
const ENOUGH: Duration = Duration::from_millis(100);
const ROUND_TRIPS: usize = 1000;
const SMALLEST: usize = 64 << 10;
const LARGEST: usize = 16 << 20;
const REPEATS: usize = 3;
const DAMAGE: &str = "it delivers data that differs from what was sent";
/// Begins the failure of an end that has never heard the other.
pub const NO_CONTACT: &str = "nothing gets through";

/// The first word of a header. The others are a length, or where bulk data is to land.
const ECHO: u64 = 0;
const OFFER: u64 = 1;
const AS_FRAMES: u64 = 2;
const AS_BULK: u64 = 3;
const DATA: u64 = 4;
const ARRIVED: u64 = 5;
const INTACT: u64 = 6;
const DAMAGED: u64 = 7;
const OVER: u64 = 8;

/// What one end has measured of its way to the other.
#[derive(Debug, Serialize, Deserialize)]
pub struct Trial {
    /// Half of the median round trip of 8 bytes.
    pub latency: Duration,
    pub bits_per_second: f64,
    /// What the network had to repair.
    pub warnings: Vec<String>,
}

/// Both ends call this once they have met, and one of them `goes_first`. After a failure the network may
/// still write to memory that is then never freed.
pub fn run(network: &mut Network, peer: PeerId, goes_first: bool) -> Result<Trial, String> {
    on_network!(network, |it| {
        let buffers = [pattern(LARGEST), vec![0; LARGEST]];
        let (heard, warnings, is_lending, has_heard) = Default::default();
        let mut end =
            End { transport: &mut **it, peer, buffers, heard, warnings, is_lending, has_heard };
        end.both_ways(goes_first).map_err(|why| {
            std::mem::forget(end.buffers);
            if end.has_heard { why } else { format!("{NO_CONTACT} ({why})") }
        })
    })
}

struct End<'a, T> {
    transport: &'a mut T,
    peer: PeerId,
    /// What is sent, and where it lands.
    buffers: [Vec<u8>; 2],
    heard: VecDeque<Header>,
    warnings: Vec<String>,
    is_lending: bool,
    has_heard: bool,
}

impl<T: Transport> End<'_, T> {
    fn both_ways(&mut self, goes_first: bool) -> Result<Trial, String> {
        if !goes_first {
            self.serve()?;
        }
        let (latency, bits_per_second) = self.ask()?;
        if goes_first {
            self.serve()?;
        }
        let (began, warnings) = (Instant::now(), std::mem::take(&mut self.warnings));
        // The peer may have closed already, which is no fault.
        while began.elapsed() < ENOUGH / 4
            || (!self.transport.is_drained() && began.elapsed() < 10 * ENOUGH)
        {
            _ = self.poll();
        }
        Ok(Trial { latency, bits_per_second, warnings })
    }

    fn ask(&mut self) -> Result<(Duration, f64), String> {
        self.echo(8)?;
        let (began, mut times) = (Instant::now(), Vec::new());
        while times.len() < REPEATS || (times.len() < ROUND_TRIPS && began.elapsed() < ENOUGH) {
            times.push(self.echo(8)?);
        }
        times.sort_unstable();
        self.echo(self.transport.limits(self.peer).fragment).map_err(|why| {
            format!(
                "small messages pass and large ones do not, so check the MTU along the path ({why})"
            )
        })?;
        let mut len = SMALLEST;
        let mut best = self.transfer(len)?;
        while best < ENOUGH && len < LARGEST {
            len *= 2;
            best = self.transfer(len)?;
        }
        for _ in 1..REPEATS {
            best = best.min(self.transfer(len)?);
        }
        self.send([OVER, 0, 0], 0..0)?;
        Ok((times[times.len() / 2] / 2, 8.0 * len as f64 / best.as_secs_f64()))
    }

    fn echo(&mut self, len: usize) -> Result<Duration, String> {
        let began = Instant::now();
        self.send([ECHO, len as u64, 0], 0..len)?;
        self.hear()?;
        let time = began.elapsed();
        self.verify(len).map(|()| time)
    }

    fn transfer(&mut self, len: usize) -> Result<Duration, String> {
        self.send([OFFER, len as u64, 0], 0..0)?;
        let ([manner, key @ ..], began) = (self.hear()?, Instant::now());
        if manner == AS_BULK {
            let (peer, data) = (self.peer, self.buffers[0].as_ptr());
            // SAFETY: the buffer is kept until the transfer has ended, or for ever.
            self.retry(|this| unsafe { this.transport.send_bulk(peer, 0, key, data, len) })?;
            self.is_lending = true;
        } else {
            let fragment = self.transport.limits(self.peer).fragment;
            for at in (0..len).step_by(fragment) {
                self.send([DATA, at as u64, 0], at..len.min(at + fragment))?;
            }
        }
        self.hear()?;
        let time = began.elapsed();
        let [verdict, ..] = self.hear()?;
        self.retry(|this| !this.is_lending)?;
        if verdict == INTACT { Ok(time) } else { Err(DAMAGE.into()) }
    }

    fn serve(&mut self) -> Result<(), String> {
        loop {
            match self.hear()? {
                [ECHO, len, _] => {
                    self.verify(len as usize)?;
                    self.send([ECHO, len, 0], 0..len as usize)?;
                }
                [OFFER, len, _] => self.take_transfer(len as usize)?,
                _ => return Ok(()),
            }
        }
    }

    fn take_transfer(&mut self, len: usize) -> Result<(), String> {
        let (limits, landing) = (self.transport.limits(self.peer), &mut self.buffers[1][..len]);
        // SAFETY: the buffer is kept until the transfer has ended, or for ever.
        let expect =
            || unsafe { self.transport.expect_bulk(self.peer, 1, landing.as_mut_ptr(), len) };
        if let Some([first, second]) = (len >= limits.bulk).then(expect).flatten() {
            self.is_lending = true;
            self.send([AS_BULK, first, second], 0..0)?;
            self.retry(|this| !this.is_lending)?;
        } else {
            self.send([AS_FRAMES, 0, 0], 0..0)?;
            while self.hear()?[2] < len as u64 {}
        }
        self.send([ARRIVED, 0, 0], 0..0)?;
        self.transport.end_bursts();
        let verdict = self.verify(len);
        self.send([if verdict.is_ok() { INTACT } else { DAMAGED }, 0, 0], 0..0)?;
        self.transport.end_bursts();
        verdict
    }

    /// Also clears what has landed, so that it cannot pass for the next data.
    fn verify(&mut self, len: usize) -> Result<(), String> {
        let [sent, landed] = &mut self.buffers;
        let is_intact = sent[..len] == landed[..len];
        landed[..len].fill(0);
        if is_intact { Ok(()) } else { Err(DAMAGE.into()) }
    }

    fn send(&mut self, header: Header, bytes: std::ops::Range<usize>) -> Result<(), String> {
        let (peer, data, len) = (self.peer, self.buffers[0][bytes.clone()].as_ptr(), bytes.len());
        // SAFETY: the transport gives room for that many bytes.
        let fill = |room: *mut u8| unsafe { room.copy_from(data, len) };
        self.retry(|this| this.transport.try_send(peer, header, len, fill))
    }

    fn retry(&mut self, mut attempt: impl FnMut(&mut Self) -> bool) -> Result<(), String> {
        let began = Instant::now();
        while !attempt(self) {
            self.poll()?;
            pause(began)?;
        }
        Ok(())
    }

    /// The header of the next frame. For data, its last word says where the frame ends.
    fn hear(&mut self) -> Result<Header, String> {
        let began = Instant::now();
        loop {
            if let Some(header) = self.heard.pop_front() {
                return Ok(header);
            }
            if !self.poll()? {
                pause(began)?;
            }
        }
    }

    /// True if anything happened.
    fn poll(&mut self) -> Result<bool, String> {
        match self.transport.next_event() {
            None => return Ok(false),
            Some(Event::Frame(frame)) => {
                let mut header = frame.header;
                let at = if header[0] == DATA { header[1] as usize } else { 0 };
                let place = self.buffers[1].get_mut(at..at.saturating_add(frame.len));
                if frame.peer == self.peer {
                    if frame.len > 0 {
                        // SAFETY: the frame has not been released.
                        place.ok_or(DAMAGE)?.copy_from_slice(unsafe { frame.bytes() });
                        header[2] = (at + frame.len) as u64;
                    }
                    self.heard.push_back(header);
                    self.has_heard = true;
                }
                self.transport.release();
            }
            Some(Event::BulkSent(_) | Event::BulkReceived(..)) => self.is_lending = false,
            Some(Event::Lost(peer, why)) if peer == self.peer => return Err(why.into()),
            Some(Event::Warning(text)) => self.warnings.push(text.into()),
            Some(_) => {}
        }
        Ok(true)
    }
}

fn pause(since: Instant) -> Result<(), String> {
    let waited = since.elapsed();
    if waited > PATIENCE {
        return Err(format!("no answer within {} s", PATIENCE.as_secs()));
    } else if waited > SPIN {
        // The peer may need this processor.
        std::thread::yield_now();
    }
    Ok(())
}

/// Repeats with a prime period, so that no misplaced piece goes unseen.
fn pattern(len: usize) -> Vec<u8> {
    let period: Vec<u8> = (1..=251).collect();
    period.repeat(len.div_ceil(period.len()))
}
