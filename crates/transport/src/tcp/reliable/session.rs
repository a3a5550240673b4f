//! Everything that passes between this process and one peer, over whichever lanes there are.

use std::io::{self, IoSlice};
use std::slice;
use std::time::Instant;

use super::bulk::{Arrivals, Attempt, Departures};
use super::channel::{Channel, Owed};
use super::lane::{Landing, Lane, LaneId, Pipe};
use super::record::{HEAD, Head, Kind};
use crate::crc::crc32c;
use crate::{BulkKey, Header, Token};

/// The sizes that a session works with. The two ends need not agree.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// No frame is accepted while this many bytes are unacknowledged.
    pub window: usize,
    /// The piece in which bulk data is checked and sent again. Several lanes share halves of it.
    pub chunk: usize,
}

/// What a lane has brought.
#[derive(Debug, PartialEq, Eq)]
pub enum Input {
    /// Its payload stays in place until the lane is read again.
    Frame(Header, *const [u8]),
    BulkSent(Token),
    BulkReceived(Token, usize),
    /// A payload failed its check and has been asked for again.
    Damaged,
    /// A head failed its check, so the lane has lost its place and must go.
    Garbled,
    Goodbye,
}

pub struct Session<P> {
    sizes: Sizes,
    /// Whether the payloads we send carry a CRC. Heads always do.
    pub checksum: bool,
    /// Frames take the first.
    lanes: Vec<Lane<P>>,
    channel: Channel,
    departures: Departures,
    arrivals: Arrivals,
    /// Unsent frames should leave now. Receipts that nobody waits for do not set this.
    urgent: bool,
    /// Damage since a frame, and since a chunk, last arrived intact.
    strikes: [u32; 2],
    /// Frames and chunks sent again.
    pub resends: u64,
}

impl<P: Pipe> Session<P> {
    pub fn new(sizes: Sizes) -> Self {
        Self {
            sizes,
            checksum: true,
            lanes: Vec::new(),
            channel: Channel::default(),
            departures: Departures::default(),
            arrivals: Arrivals::default(),
            urgent: false,
            strikes: [0; 2],
            resends: 0,
        }
    }

    /// Adds a connection. With `lead`, frames move to it.
    pub fn add_lane(&mut self, id: LaneId, pipe: P, lead: bool) {
        let at = if lead { 0 } else { self.lanes.len() };
        self.lanes.insert(at, Lane::new(id, pipe));
        if at == 0 {
            self.restart_frames();
        }
    }

    /// Gives up a connection, and queues again all that it may have lost.
    pub fn remove_lane(&mut self, id: LaneId) -> Option<P> {
        let at = self.position(id)?;
        self.resends += self.departures.recall(id);
        if at == 0 {
            self.restart_frames();
        }
        Some(self.lanes.remove(at).pipe)
    }

    fn restart_frames(&mut self) {
        self.resends += self.channel.rewind();
        self.urgent = true;
        if self.channel.gap {
            self.channel.owe(Owed::Rewind);
        } else if self.channel.expected != 0 {
            self.channel.owe(Owed::Now);
        }
    }

    /// The connections, the one that carries frames first.
    pub fn pipes(&self) -> impl ExactSizeIterator<Item = (LaneId, &P)> {
        self.lanes.iter().map(|lane| (lane.id, &lane.pipe))
    }

    pub fn pipe(&mut self, id: LaneId) -> Option<&mut P> {
        self.lanes.iter_mut().find(|lane| lane.id == id).map(|lane| &mut lane.pipe)
    }

    fn position(&self, id: LaneId) -> Option<usize> {
        self.lanes.iter().position(|lane| lane.id == id)
    }

    pub fn has_room(&self) -> bool {
        self.channel.unacknowledged() < self.sizes.window
    }

    /// Queues a frame, whether or not there [is room](Self::has_room).
    #[inline]
    pub fn send(&mut self, header: Header, len: usize, fill: impl FnOnce(*mut u8)) {
        self.send_summed(header, len, |room| {
            fill(room);
            None
        });
    }

    /// The same for a `fill` that may give the payload's CRC.
    #[inline]
    pub fn send_summed(
        &mut self,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8) -> Option<u32>,
    ) {
        self.channel.push((Kind::Frame, header), len, fill, self.checksum, self.sizes.window / 4);
        self.urgent = true;
    }

    /// # Safety
    /// As [`crate::Transport::expect_bulk`].
    pub unsafe fn expect_bulk(&mut self, token: Token, buffer: *mut u8, len: usize) -> BulkKey {
        // A chunk is summed before its first byte leaves and after its last has come, so even a short
        // transfer has a few, which lets the two ends work side by side.
        let (largest, quarter) = (self.chunk_size(), len.div_ceil(4));
        self.arrivals.add(token, buffer, len, quarter.clamp(largest.div_ceil(4), largest))
    }

    fn chunk_size(&self) -> usize {
        self.sizes.chunk / self.lanes.len().clamp(1, 2)
    }

    /// # Safety
    /// As [`crate::Transport::send_bulk`].
    pub unsafe fn send_bulk(&mut self, token: Token, key: BulkKey, data: *const u8, len: usize) {
        self.departures.add(token, key, data, len);
    }

    pub fn unfinished_sends(&self) -> impl Iterator<Item = Token> {
        self.departures.tokens()
    }

    pub fn unsent_bytes(&self) -> usize {
        self.channel.unsent().len()
    }

    /// Whether a frame or a part of one has yet to leave.
    pub fn holds_frames(&self) -> bool {
        (self.urgent && self.unsent_bytes() > 0)
            || self.lanes.first().is_some_and(|lane| !lane.pending.is_empty())
    }

    /// Whether something should leave as soon as there is room for it.
    #[inline]
    pub fn has_output(&self) -> bool {
        self.urgent
            || self.channel.owed >= Owed::Now
            || self.departures.has_waiting()
            || self.lanes.iter().any(Lane::is_mid_record)
    }

    pub fn awaits_room(&self) -> bool {
        self.lanes.iter().any(|lane| !lane.pipe.is_writable())
    }

    /// Whether the peer has confirmed all that we sent.
    pub fn is_drained(&self) -> bool {
        self.channel.unacknowledged() == 0 && self.departures.is_empty()
    }

    /// Whether acknowledgements or receipts are waiting for traffic to ride on.
    pub fn owes(&self) -> bool {
        self.channel.owed == Owed::Later || (!self.urgent && self.unsent_bytes() > 0)
    }

    /// Lets them wait no longer.
    pub fn settle(&mut self) {
        self.urgent = true;
        if self.channel.owed == Owed::Later {
            self.channel.owe(Owed::Now);
        }
    }

    /// Changes whenever data gets through in either direction.
    pub fn progress(&self) -> u64 {
        u64::from(self.channel.oldest) << 32 | u64::from(self.channel.expected)
    }

    /// How often in a row data has come damaged.
    pub fn strikes(&self) -> u32 {
        self.strikes[0].max(self.strikes[1])
    }

    /// Asks the peer to acknowledge at once.
    pub fn prompt(&mut self) {
        self.announce(Head { prompt: true, ..Head::new(Kind::Ack, self.channel.expected, [0; 3]) });
    }

    /// Tells the peer that the end of the connections which follows is no failure.
    pub fn say_goodbye(&mut self) {
        self.announce(Head::new(Kind::Goodbye, self.channel.expected, [0; 3]));
    }

    fn announce(&mut self, head: Head) {
        self.flush();
        for lane in self.lanes.iter_mut().filter(|lane| lane.body.is_none()) {
            lane.pending.extend_from_slice(&head.encode());
            lane.finish_record();
        }
    }

    /// Writes frames, then at most one chunk per lane. True if chunks moved, so that calling again
    /// may move more.
    pub fn flush(&mut self) -> bool {
        self.write_frames();
        for lane in self.lanes.iter_mut().skip(1) {
            lane.finish_record();
        }
        let mut moved = false;
        for _ in 0..self.lanes.len() {
            moved |= self.departures.has_waiting() && self.write_chunk();
        }
        moved
    }

    #[inline]
    pub fn write_frames(&mut self) {
        let (Some(lane), channel) = (self.lanes.first_mut(), &mut self.channel) else { return };
        if !lane.finish_record() {
            return;
        }
        if channel.owed >= Owed::Now {
            let kind = if channel.owed == Owed::Rewind { Kind::Rewind } else { Kind::Ack };
            lane.pending.extend_from_slice(&Head::new(kind, channel.expected, [0; 3]).encode());
            channel.owed = Owed::Nothing;
            if !lane.finish_record() {
                return;
            }
        }
        if self.urgent && !channel.unsent().is_empty() {
            let written = lane.pipe.write(&[IoSlice::new(channel.unsent())]);
            lane.pending.extend_from_slice(channel.mark_written(written));
        }
        self.urgent &= !channel.unsent().is_empty();
    }

    /// Starts the next chunk on the lane that would deliver it first, if that lane is free.
    fn write_chunk(&mut self) -> bool {
        let (striped, size) = (self.lanes.len() > 1, self.chunk_size());
        let mut lane = &mut self.lanes[0];
        if striped {
            let now = Instant::now();
            let finish = |lane: &Lane<P>| lane.meter.finish_time(size, now);
            match self.lanes.iter_mut().min_by(|a, b| finish(a).total_cmp(&finish(b))) {
                Some(best) if finish(best).is_finite() => lane = best,
                _ => return false,
            }
        }
        if lane.is_mid_record() || !lane.pipe.is_writable() {
            return false;
        }
        let Some((attempt, data)) = self.departures.launch(lane.id) else { return false };
        let head = Head {
            // Choosing between lanes needs timely receipts.
            prompt: striped,
            len: data.len() as u32,
            // SAFETY: the sender's buffer is readable until its transfer completes.
            payload_crc: self.checksum.then(|| crc32c(unsafe { &*data })),
            ..Head::new(Kind::Chunk, self.channel.expected, attempt.words())
        };
        lane.meter.in_flight += data.len();
        lane.pending.extend_from_slice(&head.encode());
        lane.body = Some((attempt.chunk.transfer, data));
        lane.finish_record();
        true
    }

    /// Reads from one lane, whose earlier input has all been [taken](Self::next_input). True if
    /// anything came.
    #[inline]
    pub fn read(&mut self, id: LaneId) -> io::Result<bool> {
        let Some(lane) = self.lanes.iter_mut().find(|lane| lane.id == id) else { return Ok(false) };
        let direct = lane.landing.as_ref().and_then(|Landing { head, attempt, got }| {
            let place = self.arrivals.claim(*attempt, head.len as usize)?;
            // SAFETY: a claimed chunk lies inside a buffer that is writable until it is complete.
            Some(unsafe { slice::from_raw_parts_mut(place.add(*got), head.len as usize - got) })
        });
        lane.read(direct, !self.arrivals.is_empty())
    }

    /// The next thing of note among what has been read from a lane.
    #[inline]
    pub fn next_input(&mut self, id: LaneId) -> Option<Input> {
        let at = self.position(id)?;
        loop {
            let lane = &mut self.lanes[at];
            let input = if let Some(landing) = lane.landing.take() {
                let landing = self.continue_chunk(at, landing)?;
                self.finish_chunk(landing)
            } else {
                let head = Head::decode(lane.buffered().first_chunk()?);
                let Some(head) = head.filter(|head| self.channel.acknowledge(head.ack)) else {
                    self.strikes[0] += 1;
                    return Some(Input::Garbled);
                };
                let size = HEAD + if head.kind == Kind::Chunk { 0 } else { head.len as usize };
                if lane.buffered().len() < size {
                    lane.awaited = size;
                    return None;
                }
                self.on_record(at, head, size)
            };
            if input.is_some() {
                return input;
            }
        }
    }

    #[inline]
    fn on_record(&mut self, at: usize, head: Head, size: usize) -> Option<Input> {
        let payload = &self.lanes[at].take(size)[HEAD..];
        match head.kind {
            Kind::Frame | Kind::Receipt | Kind::Redo => {}
            Kind::Goodbye => return Some(Input::Goodbye),
            Kind::Chunk => {
                let attempt = Attempt::from_words(head.words);
                self.lanes[at].landing = Some(Landing { head, attempt, got: 0 });
                return None;
            }
            Kind::Ack => {
                self.channel.owe(if head.prompt { Owed::Now } else { Owed::Nothing });
                return None;
            }
            Kind::Rewind => {
                self.resends += self.channel.rewind();
                self.urgent = true;
                return None;
            }
        }
        self.channel.owe(if head.prompt { Owed::Now } else { Owed::Later });
        if head.seq != self.channel.expected {
            return None;
        }
        self.channel.gap = head.payload_crc.is_some_and(|crc| crc != crc32c(payload));
        if self.channel.gap {
            self.channel.owe(Owed::Rewind);
            self.strikes[0] += 1;
            return Some(Input::Damaged);
        }
        self.channel.expected = head.seq.wrapping_add(1);
        self.strikes[0] = 0;
        match head.kind {
            Kind::Frame => Some(Input::Frame(head.words, payload)),
            kind => self.on_receipt(kind, Attempt::from_words(head.words)),
        }
    }

    fn on_receipt(&mut self, kind: Kind, attempt: Attempt) -> Option<Input> {
        let (flight, complete) = match kind {
            Kind::Receipt => self.departures.confirm(attempt.chunk),
            _ => (self.departures.redo(attempt).inspect(|_| self.resends += 1), None),
        };
        if let Some(flight) = flight
            && let Some(at) = self.position(flight.lane)
        {
            self.lanes[at].meter.record(&flight, Instant::now());
        }
        let token = complete?;
        self.lanes.iter_mut().for_each(|lane| lane.detach(attempt.chunk.transfer));
        Some(Input::BulkSent(token))
    }

    /// Moves what was read ahead into place, and returns the chunk if that was all of it.
    fn continue_chunk(&mut self, at: usize, mut landing: Landing) -> Option<Landing> {
        let (lane, len) = (&mut self.lanes[at], landing.head.len as usize);
        let bytes = lane.take(lane.buffered().len().min(len - landing.got));
        if let Some(place) = self.arrivals.claim(landing.attempt, len) {
            // SAFETY: a claimed chunk is `len` writable bytes of the receiver's buffer.
            unsafe { place.add(landing.got).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
        landing.got += bytes.len();
        if landing.got == len {
            return Some(landing);
        }
        lane.landing = Some(landing);
        None
    }

    fn finish_chunk(&mut self, Landing { head, attempt, got }: Landing) -> Option<Input> {
        let place = self.arrivals.claim(attempt, got)?;
        // SAFETY: the claim has held since the head came, so all these bytes are this attempt's.
        let data = unsafe { slice::from_raw_parts(place, got) };
        let intact = head.payload_crc.is_none_or(|crc| crc == crc32c(data));
        let kind = if intact { Kind::Receipt } else { Kind::Redo };
        self.channel.push((kind, head.words), 0, |_| None, false, self.sizes.window / 4);
        if !intact {
            self.urgent = true;
            self.strikes[1] += 1;
            return Some(Input::Damaged);
        }
        self.strikes = [0; 2];
        let complete = self.arrivals.land(attempt.chunk);
        self.urgent |= head.prompt || complete.is_some();
        complete.map(|(token, len)| Input::BulkReceived(token, len))
    }
}
