//! Shared memory between the ranks of one host.
//!
//! Each ordered pair has a ring of cache-line slots ([`ring`]), which shrinks as the host's ranks
//! grow in number. Larger payloads lie in the writer's [`pool`]. The [`bell`] keeps polling cheap
//! and lets a rank sleep. Peers are numbered here by their place among the host's ranks.

mod absence;
mod alarm;
mod attachments;
mod bell;
mod copy;
mod fragments;
mod heap;
mod kernel_copy;
mod link;
#[cfg(all(test, loom))]
mod loom_models;
mod pace;
mod page_map;
mod pool;
mod ring;
mod segment;
mod sync;
mod window_lock;
mod xpmem;

pub use absence::{Absence, Summons, Unread};
pub use alarm::{Alarm, Sleeper};
pub use attachments::{Attachment, Attachments, Mapper, Owner, SameProcess};
pub use copy::copy_bytes;
#[cfg(target_arch = "x86_64")]
pub(crate) use copy::prefetch_for_write;
pub use heap::{Contents, Heap, Location};
pub use kernel_copy::Neighbour;
pub use window_lock::{WaitingReader, WaitingWriter, WindowLock};
pub use xpmem::Xpmem;

use crate::{
    Event, Fragment, Frame, Header, Idle, Limits, MIN_FRAGMENT, PeerId, Taken, Transport,
    WithinHost,
};
use bell::{Bell, state};
use ferry_params::Settings;
use link::Link;
use pace::{MIN_PACED, Sample};
use pool::{CHUNK_BYTES, Place, Pool};
use segment::Segment;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use sync::Ordering;

/// How many rings are polled without waiting for the doorbell.
const MAX_WATCHED: usize = 16;
/// After this many answers to the doorbell with no room to watch, the busy peers are learnt anew.
const RELEARN_AFTER: u32 = 4096;
/// How many frames one peer may deliver before the next has its turn.
const BURST: u32 = 32;
/// Up to this size, a single frame gains more than fragments whose copies overlap.
const MAX_WHOLE: usize = 16 << 10;
/// How many small payloads fit the first-level cache together.
const MAX_PREFETCHED: usize = 16;

/// This rank's end of the host's shared memory.
pub struct SharedMemory {
    segment: Arc<Segment>,
    me: usize,
    links: Vec<Option<Box<Link>>>,
    pool: Pool,
    pool_base: *mut u8,
    last_shared: Option<((u64, usize), usize, Place)>,
    heap: Heap,
    attachments: Option<Box<Attachments>>,
    /// Where scattered data is packed before it is streamed.
    stage: Vec<u8>,
    bell: Bell,
    alarm: Arc<Alarm>,
    on_call: &'static [sync::AtomicU64],
    /// The peers whose rings are polled: the watched ones, and others until they are found empty.
    polled: Vec<PeerId>,
    turn: usize,
    burst: u32,
    watched: usize,
    max_watched: usize,
    unwatched_answers: u32,
    /// Whose frame `next_event` returned last.
    delivering: PeerId,
    has_fences: bool,
    depth: usize,
    limits: Limits,
    /// The largest eager message that fits a slot.
    slot_limit: usize,
    _cookie: Box<u64>,
}

// SAFETY: the pointers lead into a mapping that belongs to the whole process.
unsafe impl Send for SharedMemory {}

impl SharedMemory {
    /// Joins as number `me` of the host's `ranks` ranks, all of which were given the same `file`.
    pub fn open(
        file: OwnedFd,
        job: u64,
        me: u32,
        ranks: usize,
        settings: &Settings,
    ) -> io::Result<Self> {
        let segment = Arc::new(Segment::map(file, ranks)?);
        let cookie = Box::new(job.rotate_left(17) ^ u64::from(me));
        let identity = segment.identity(me as usize);
        identity.cookie.store(*cookie, Ordering::Relaxed);
        identity.cookie_address.store(&raw const *cookie as u64, Ordering::Relaxed);
        identity.pid.store(std::process::id(), Ordering::Release);
        let bell = segment.bell(me as usize);
        let fragment =
            settings.get(&ferry_params::sm::FRAGMENT_SIZE).clamp(MIN_FRAGMENT, CHUNK_BYTES);
        Ok(Self {
            me: me as usize,
            links: std::iter::repeat_with(|| None).take(ranks).collect(),
            pool: Pool::new(settings.get(&ferry_params::sm::POOL_SIZE)),
            pool_base: segment.pool(me as usize),
            last_shared: None,
            heap: Heap::new(Arc::clone(&segment), me as usize, ranks),
            attachments: None,
            stage: Vec::new(),
            bell,
            alarm: Arc::new(Alarm::new(Arc::clone(&segment), job, me)),
            on_call: segment.on_call(),
            polled: Vec::with_capacity(ranks),
            turn: 0,
            burst: 0,
            watched: 0,
            max_watched: MAX_WATCHED,
            unwatched_answers: 0,
            delivering: 0,
            has_fences: ranks > 1 && sync::join_fences(),
            depth: settings.get(&ferry_params::sm::QUEUE_DEPTH),
            slot_limit: settings.get(&ferry_params::sm::EAGER_LIMIT).min(MIN_FRAGMENT),
            limits: Limits {
                fragment: fragment - fragment % MIN_FRAGMENT,
                eager: settings.get(&ferry_params::sm::EAGER_LIMIT),
                bulk: usize::MAX,
            },
            segment,
            _cookie: cookie,
        })
    }

    /// Adapts to a core that other ranks use too, and whose cache is therefore cold at each turn:
    /// every writer rings the doorbell, and the pool stays small.
    pub fn share_core(&mut self, is_shared: bool) {
        self.max_watched = if is_shared { 0 } else { MAX_WATCHED };
        self.pool.set_span(if is_shared { 0 } else { pool::WIDE_SPAN });
    }

    /// Takes now the page faults that the first few hundred messages would.
    pub fn touch_pool(&mut self) {
        // SAFETY: the pool is mapped, and this changes none of its bytes. Old kernels refuse.
        unsafe {
            libc::madvise(self.pool_base.cast(), self.pool.span(), libc::MADV_POPULATE_WRITE)
        };
    }

    /// Access to the private memory of `peer`, if the kernel allows it.
    pub fn neighbour(&mut self, peer: PeerId) -> Option<Neighbour> {
        let identity = self.segment.identity(peer as usize);
        *self.link(peer).neighbour.get_or_init(|| Neighbour::probe(identity))
    }

    /// Opens this rank's private memory to the others, and theirs to it.
    pub fn attach_through(&mut self, mapper: Arc<dyn Mapper>, settings: &Settings) {
        self.segment.identity(self.me).memory_name.store(mapper.own_name(), Ordering::Release);
        let bound = settings.get(&ferry_params::sm::XPMEM_CACHE);
        self.attachments = Some(Box::new(Attachments::new(mapper, bound)));
    }

    /// Whether others may map these bytes of this rank's private memory.
    #[inline]
    pub fn can_lend(&self, start: *const u8, len: usize) -> bool {
        self.attachments.as_ref().is_some_and(|it| it.can_lend(start, len))
    }

    /// The way to map the private memory of `peer`, if both ranks have one.
    pub fn owner(&mut self, peer: PeerId) -> Option<Owner<'_>> {
        let name = self.segment.identity(peer as usize).memory_name.load(Ordering::Acquire);
        self.attachments.as_mut().filter(|_| name != 0)?.owner(name)
    }

    /// Takes back the part of the pool that a dead peer has not read. Nothing more is sent to it.
    pub fn bury(&mut self, peer: PeerId) {
        self.links[peer as usize].iter_mut().for_each(|link| link.writer.abandon());
    }

    /// Asks peers to wake this rank. Poll once more, then call [`Alarm::sleep`] or cancel.
    pub fn announce_sleep(&mut self, with_descriptors: bool, wants_room: bool) -> io::Result<()> {
        if with_descriptors {
            self.alarm.listen(Sleeper::Program)?;
        }
        let how = if with_descriptors { state::ON_SOCKET } else { state::ON_FUTEX };
        self.bell.announce_sleep(
            if wants_room { how | state::WANTS_ROOM } else { how },
            self.watched > 0,
        );
        self.forget_watched();
        Ok(())
    }

    /// Whether a sleep for want of room is sure to be interrupted when room is made.
    pub fn wakes_for_room(&self) -> bool {
        self.has_fences
    }

    /// The payload bytes of all frames sent so far.
    pub fn bytes_sent(&self) -> u64 {
        self.links.iter().flatten().map(|link| link.bytes_sent).sum()
    }

    /// For each peer in use, how many frames were sent to it and taken from it.
    pub fn frame_counts(&self) -> impl Iterator<Item = (PeerId, [u64; 2])> {
        let links = (0..).zip(&self.links).filter_map(|(peer, link)| Some((peer, link.as_ref()?)));
        links.map(|(peer, link)| (peer, [link.writer.written(), link.reader.read()]))
    }

    pub fn alarm(&self) -> &Arc<Alarm> {
        &self.alarm
    }

    pub fn heap(&mut self) -> &mut Heap {
        &mut self.heap
    }

    #[inline(always)]
    fn link(&mut self, peer: PeerId) -> &mut Link {
        if self.links[peer as usize].is_none() {
            self.open_link(peer as usize);
        }
        self.links[peer as usize].as_mut().expect("it has been opened")
    }

    #[cold]
    #[inline(never)]
    fn open_link(&mut self, peer: usize) {
        self.links[peer] =
            Some(Link::new(&self.segment, self.me, peer, self.depth, self.has_fences));
    }

    #[inline]
    fn allocate(&mut self, peer: PeerId, len: usize) -> Option<Place> {
        let links = &mut self.links;
        self.pool.allocate(peer, len, |reader, frames| {
            links[reader as usize].as_mut().is_none_or(|link| link.writer.has_released(frames))
        })
    }

    /// The next payload is likely to have `len` bytes too, and finds its lines ready.
    #[inline]
    fn prepare_lines(&self, len: usize) {
        for offset in self.pool.next_lines(len) {
            copy::prefetch_for_write(self.pool_base.wrapping_add(offset));
        }
    }

    #[inline(always)]
    fn send_place(
        &mut self,
        peer: PeerId,
        header: Header,
        len: usize,
        place: Place,
        sample: Sample,
    ) {
        // SAFETY: a slot's inline bytes are aligned, and have room for both words.
        let frames = self.send_slot(peer, header, len, |inline| unsafe {
            inline.cast::<[u64; 2]>().write([place.offset as u64, sample])
        });
        self.pool.pin(place, peer, frames);
    }

    /// Writes a slot for which there is room, and returns how many that makes.
    #[inline(always)]
    fn send_slot(
        &mut self,
        peer: PeerId,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> u64 {
        let link = self.links[peer as usize].as_mut().expect("it has been asked for room");
        link.send(&self.alarm, header, len, fill)
    }

    #[inline(never)]
    fn start_polling(&mut self, peer: PeerId) {
        if self.watched == MAX_WATCHED {
            self.unwatched_answers += 1;
            if self.unwatched_answers == RELEARN_AFTER {
                self.bell.unwatch_all();
                self.forget_watched();
            }
        }
        // While one thread sleeps, another must not take the doorbell from it.
        let may_watch = self.has_fences && self.watched < self.max_watched && self.bell.is_awake();
        let link = self.link(peer);
        let was_polled = std::mem::replace(&mut link.is_polled, true);
        if may_watch && !link.is_watched {
            link.is_watched = true;
            self.watched += 1;
            self.bell.watch(peer as usize);
        }
        if !was_polled {
            self.polled.push(peer);
        }
    }

    /// Several peers have rung at once, so their payloads can be on their way together.
    #[inline(never)]
    fn prefetch_payloads(&self, first_turn: usize) {
        let peers = self.polled[first_turn..].iter().take(MAX_PREFETCHED);
        peers.flat_map(|&peer| &self.links[peer as usize]).for_each(|link| link.prefetch_payload());
    }

    fn forget_watched(&mut self) {
        for turn in 0..self.polled.len() {
            self.link(self.polled[turn]).is_watched = false;
        }
        (self.watched, self.unwatched_answers) = (0, 0);
    }

    /// Looks at each polled ring from `turn` on.
    #[inline(always)]
    fn finish_round(&mut self) -> Option<Frame> {
        while let Some(&peer) = self.polled.get(self.turn) {
            if let Some(frame) = self.peek(peer) {
                self.delivering = peer;
                self.burst += 1;
                if self.burst == BURST {
                    (self.turn, self.burst) = (self.turn + 1, 0);
                }
                return Some(frame);
            }
            self.burst = 0;
            let link = self.link(peer);
            if link.is_watched {
                self.turn += 1;
            } else {
                link.is_polled = false;
                self.polled.swap_remove(self.turn);
            }
        }
        None
    }
}

impl Transport for SharedMemory {
    fn name(&self) -> &'static str {
        "sm"
    }

    #[inline]
    fn limits(&self, _peer: PeerId) -> Limits {
        self.limits
    }

    #[inline(always)]
    fn try_send(
        &mut self,
        peer: PeerId,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        if !self.link(peer).writer.has_room() {
            return false;
        }
        if len <= MIN_FRAGMENT {
            self.send_slot(peer, header, len, fill);
            return true;
        }
        let Some(place) = self.allocate(peer, len) else { return false };
        fill(self.pool_base.wrapping_add(place.offset));
        self.send_place(peer, header, len, place, 0);
        self.prepare_lines(len);
        true
    }

    #[inline(always)]
    fn whole_limit(&self, _peer: PeerId) -> usize {
        self.limits.whole().min(MAX_WHOLE)
    }

    #[inline(always)]
    unsafe fn try_send_data(
        &mut self,
        peer: PeerId,
        header: Header,
        fragment: Fragment,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        if fragment.len < MIN_PACED && fragment.key.is_none() {
            return self.try_send(peer, header, fragment.len, fill);
        }
        // SAFETY: the caller's promise.
        unsafe { self.try_send_fragment(peer, header, fragment, fill) }
    }

    #[inline(always)]
    fn offer_frames(
        &mut self,
        peer: PeerId,
        polls: u32,
        take: impl FnMut(&Frame) -> Option<Taken>,
    ) {
        // The peer need not ring the doorbell for what is looked for here.
        if !matches!(self.links.get(peer as usize), Some(Some(link)) if link.is_watched) {
            self.start_polling(peer);
        }
        if let Some(Some(link)) = self.links.get_mut(peer as usize) {
            link.offer_frames(&self.alarm, polls, take);
        }
    }

    /// `None` means that the doorbell and then every polled ring were found empty.
    #[inline(always)]
    fn next_event(&mut self) -> Option<Event> {
        let mut is_whole_round = false;
        loop {
            if let Some(frame) = self.finish_round() {
                return Some(Event::Frame(frame));
            }
            if std::mem::replace(&mut is_whole_round, true) {
                return None;
            }
            self.turn = 0;
            let bell = self.bell;
            let known = self.polled.len();
            bell.answer(|peer| self.start_polling(peer as PeerId));
            if self.polled.len() > known + 1 {
                self.prefetch_payloads(known);
            }
        }
    }

    #[inline(always)]
    fn release(&mut self) {
        self.release_from(self.delivering);
    }

    fn idle(&mut self) -> Idle {
        Idle::Until { fd: None, timeout: None }
    }
}

impl WithinHost for SharedMemory {
    #[inline(always)]
    fn is_quiet(&self) -> bool {
        for &peer in &self.polled {
            if self.links[peer as usize].as_ref().is_some_and(|link| link.reader.has_frame()) {
                return false;
            }
        }
        self.bell.is_silent()
    }

    #[inline(always)]
    fn peek(&mut self, peer: PeerId) -> Option<Frame> {
        self.link(peer).peek()
    }

    #[inline]
    fn prepare_slot(&mut self, peer: PeerId) {
        let link = self.link(peer);
        link.writer.prefetch();
        link.button.prefetch();
    }

    #[inline(always)]
    unsafe fn try_send_slot(
        &mut self,
        peer: PeerId,
        header: Header,
        data: *const u8,
        len: usize,
    ) -> bool {
        let Some(Some(link)) = self.links.get_mut(peer as usize) else { return false };
        let fits = len <= self.slot_limit && link.writer.has_known_room();
        if fits {
            // SAFETY: that limit is no higher.
            unsafe { std::hint::assert_unchecked(len <= MIN_FRAGMENT) };
            link.send(
                &self.alarm,
                header,
                len,
                #[inline(always)]
                // SAFETY: the caller's promise, and the slot has that much room.
                |room| unsafe { copy_bytes(data, room, len) },
            );
        }
        fits
    }

    #[inline(always)]
    fn release_from(&mut self, peer: PeerId) {
        if let Some(link) = &mut self.links[peer as usize] {
            link.release(&self.alarm);
        }
    }

    fn has_caught_up(&mut self, peer: PeerId) -> bool {
        let writer = &mut self.link(peer).writer;
        writer.has_released(writer.written())
    }
}
