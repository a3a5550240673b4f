//! Both directions between this rank and one peer, made on first use.

use super::bell::Button;
use super::pace::{Judge, MIN_PACED, Pace};
use super::ring::{Reader, Writer};
use super::segment::Segment;
use super::{Alarm, Neighbour, copy, pool};
use crate::{Frame, Header, MIN_FRAGMENT, PeerId, Taken};

pub(super) struct Link {
    pub(super) peer: PeerId,
    pub(super) writer: Writer,
    pub(super) reader: Reader,
    pub(super) button: Button,
    pool: *const u8,
    pub(super) bytes_sent: u64,
    pub(super) pace: Pace,
    judge: Judge,
    pub(super) is_polled: bool,
    pub(super) is_watched: bool,
    pub(super) neighbour: std::cell::OnceCell<Option<Neighbour>>,
    /// When the peer was first seen [away](super::absence) with frames unread, and how many it had read.
    pub(super) absent_since: Option<(std::time::Instant, u64)>,
}

impl Link {
    #[inline(always)]
    pub(super) fn send(
        &mut self,
        alarm: &Alarm,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> u64 {
        // SAFETY: the reader has released this slot, and does not look at it before its stamp.
        self.writer.write(
            #[inline(always)]
            |body| unsafe {
                (*body).header = header;
                (*body).len = len as u32;
                fill((&raw mut (*body).inline).cast());
            },
        );
        self.bytes_sent += len as u64;
        if self.button.press() {
            alarm.wake_program(self.button.state, self.peer);
        }
        self.writer.written()
    }

    #[inline(always)]
    pub(super) fn peek(&mut self) -> Option<Frame> {
        // SAFETY: there is a frame.
        if self.reader.has_frame() { Some(unsafe { self.front() }) } else { None }
    }

    /// # Safety
    /// The reader has seen that it has a frame.
    #[inline(always)]
    unsafe fn front(&mut self) -> Frame {
        self.reader.look(
            #[inline(always)]
            |body| {
                // SAFETY: the stamp shows that the writer has finished with the slot.
                let (len, header, inline) =
                    unsafe { ((*body).len as usize, (*body).header, &raw const (*body).inline) };
                let payload = if len <= MIN_FRAGMENT {
                    inline.cast()
                } else {
                    // SAFETY: as above.
                    let [offset, sample] = unsafe { inline.cast::<[u64; 2]>().read() };
                    if sample != 0 {
                        self.judge.begin(sample, len);
                    }
                    self.pool.wrapping_add(offset as usize)
                };
                Frame { peer: self.peer, header, payload, len }
            },
        )
    }

    /// Larger payloads are left to the processor, which follows a long copy by itself.
    pub(super) fn prefetch_payload(&self) {
        // SAFETY: the stamp shows that the writer has finished with the slot.
        let next = self.reader.peek(|body| unsafe { ((*body).len as usize, (*body).inline[0]) });
        if let Some((len, start)) =
            next.filter(|(len, _)| (MIN_FRAGMENT + 1..MIN_PACED).contains(len))
        {
            let payload = self.pool.wrapping_add(start as usize);
            (0..len).step_by(pool::LINE).for_each(|at| copy::prefetch(payload.wrapping_add(at)));
        }
    }

    #[inline(always)]
    pub(super) fn release(&mut self, alarm: &Alarm) {
        self.reader.release();
        self.judge.end();
        self.offer_room(alarm);
    }

    /// Slots are released together at the end, and what lies in the pool at once.
    #[inline(always)]
    pub(super) fn offer_frames(
        &mut self,
        alarm: &Alarm,
        mut polls: u32,
        mut take: impl FnMut(&Frame) -> Option<Taken>,
    ) {
        while !self.reader.has_frame() {
            if polls <= 1 {
                return;
            }
            polls -= 1;
            std::hint::spin_loop();
        }
        // SAFETY: there is a frame, as was seen above or at the loop's end.
        while let frame = unsafe { self.front() }
            && let Some(taken) = take(&frame)
        {
            if frame.len <= MIN_FRAGMENT {
                self.reader.pass()
            } else {
                self.release(alarm)
            }
            if taken == Taken::Enough || !self.reader.has_frame() {
                break;
            }
        }
        self.reader.release_passed();
        self.offer_room(alarm);
    }

    #[inline(always)]
    fn offer_room(&self, alarm: &Alarm) {
        if self.button.wants_room() {
            alarm.wake_program(self.button.state, self.peer);
        }
    }

    #[cold]
    pub(super) fn new(
        segment: &Segment,
        me: usize,
        peer: usize,
        depth: usize,
        has_fences: bool,
    ) -> Box<Self> {
        Box::new(Self {
            peer: peer as PeerId,
            writer: Writer::new(segment.ring(me, peer), depth),
            reader: Reader::new(segment.ring(peer, me)),
            button: segment.bell(peer).button(me, has_fences),
            pool: segment.pool(peer),
            bytes_sent: 0,
            pace: Pace::new(segment.advice(me, peer)),
            judge: Judge::new(segment.advice(peer, me)),
            is_polled: false,
            is_watched: false,
            neighbour: std::cell::OnceCell::new(),
            absent_since: None,
        })
    }
}
