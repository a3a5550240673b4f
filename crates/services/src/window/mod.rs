//! One-sided communication.
//!
//! A window has one epoch state machine ([`epochs`]) and a [`Path`] to each target,
//! fixed when it is made. What cannot be done directly becomes an [`order`], which [`origin`] sends
//! and the target carries out ([`serve`]). Whoever accumulates, and by whichever path,
//! holds the target's guard ([`words`]) meanwhile: that is the one source of atomicity.

mod access;
mod by_kernel;
mod create;
mod dynamic;
mod epochs;
mod failure;
mod fence;
mod locks;
mod order;
mod origin;
mod revocable;
mod serve;
mod update;
mod waits;
mod words;

pub use access::{Remote, Sequel};
pub use create::{Card, Memory, Wish};
pub use epochs::fence_accesses;
pub use locks::LockKind;
pub use waits::WindowWait;

use ferry_datatype::{Datatype, Predefined};
use ferry_endpoint::{
    Buffer, Endpoint, Error, Listener, Location, PROC_NULL, PeerId, RequestId, Result, Table, error,
};
use ferry_objects::{Group, Info, Origin};
use ferry_transport::Keys;
use ferry_transport::sm::{Attachment, Neighbour};
use order::Place;
use std::collections::{BTreeMap, VecDeque};
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::time::Duration;
use words::Words;

ferry_endpoint::key!(pub WinId);

/// Where a window's memory came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Created,
    Allocated,
    Shared,
    Dynamic,
}

/// One rank's memory in a window, as this process can load and store it.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub base: *mut u8,
    pub size: usize,
    /// The bytes in one step of a displacement.
    pub unit: usize,
}

/// Memory that the ranks of a group have opened to each other.
pub struct Window {
    pub flavor: Flavor,
    pub group: Group,
    /// This process's rank in `group`.
    pub rank: i32,
    pub name: String,
    /// Absent if the library has made it for itself.
    pub origin: Option<Box<Origin>>,
    pub info: Info,
    id: WinId,
    /// Tells it from earlier windows of that name, whose revoked orders may still come.
    serial: u32,
    /// Under which its transfers ask for it to be [tended](Windows::tend).
    listener: Listener,
    own: Segment,
    /// Whether some of this rank's memory is, or was, a GPU's. Only this rank can reach that.
    location: Location,
    words: Words,
    /// What to give back to the heap.
    allocation: Option<*mut u8>,
    /// Empty until all ranks have described themselves.
    targets: Vec<Target>,
    /// All ranks reach each other's words, so synchronising takes no message.
    shares_words: bool,
    /// Orders may come, and must be served while the program computes.
    is_served: bool,
    /// All ranks have let go of it, and it closes when the last read of it ends.
    is_abandoned: bool,
    access: Access,
    /// The targets of the epoch that a start opened.
    started: Vec<i32>,
    /// While posted: what the count of completed origins must reach.
    exposure: Option<u64>,
    completions: u64,
    fences: u64,
    barriers: u64,
    /// How many more of the calls that a program may spin on can pass before one makes progress.
    polls_left: u32,
    /// A target's refusal, which the next synchronising call reports.
    refusal: Option<Error>,
    /// The context of the communicator that it was made on.
    parent: ferry_endpoint::Context,
    /// The death or revocation that has broken it. It is the refusal from then on.
    failure: Option<Error>,
    /// The start and end of each region of a dynamic window.
    attached: BTreeMap<usize, usize>,
    /// The last target datatype that an order had to describe. Programs use one again and again.
    last_described: Option<(Arc<Datatype>, Vec<u8>)>,
    service: serve::Service,
    lockers: locks::Lockers,
}

// SAFETY: the pointers lead to memory that the whole process has lent to the window.
unsafe impl Send for Window {}

/// The access epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Access {
    Closed,
    /// After a fence, which opens an epoch only if an operation follows.
    Fenced,
    FencedAndUsed,
    Started,
    /// This many targets are locked one by one.
    Locked(u32),
    LockedAll,
}

/// How this process reaches a target's memory.
#[derive(Clone, Copy)]
enum Path {
    /// By loads and stores, from this address.
    Mapped(*mut u8),
    /// It is this rank's own, from this address, and some of it is in GPU memory.
    OnDevice(*mut u8),
    /// By kernel copy, from this address of the target's, where that beats an order.
    Kernel(Neighbour, usize),
    Orders,
}

/// One rank of the window, as an origin sees it.
struct Target {
    path: Path,
    /// What keeps its memory mapped here, if that is private.
    _attachment: Option<Attachment>,
    size: usize,
    unit: usize,
    words: Option<Words>,
    /// Where its memory lies in its own process, and how an adapter may reach that.
    address: usize,
    keys: Keys,
    /// Locked, or in the group of a start.
    is_open: bool,
    /// What is held; nothing if the program vouched that no lock is needed.
    lock: Option<LockKind>,
    keeping: locks::Keeping,
    /// It has asked this rank, which wants a shared lock, to let a writer go first.
    gives_way_for: Option<Duration>,
    /// Orders have changed its memory since the last one that asked for an answer.
    is_dirty: bool,
    /// Sends and receives for it, oldest first, and how many went before them.
    pending: VecDeque<RequestId>,
    retired: u64,
    revocables: revocable::Revocables,
    /// How many answers, grants and posts have been waited for.
    answers: u64,
    grants: u64,
    posts: u64,
    /// Nothing has been sent to it since all was last known to be complete.
    is_quiet: bool,
    peer: PeerId,
    /// Its own name for the window.
    window: WinId,
    serial: u32,
}

/// One rank's windows.
pub struct Windows {
    table: Table<WinId, Window>,
    /// How many of them are [served](Window::is_served).
    served: usize,
    last_serial: u32,
    service: u8,
}

impl Window {
    /// This rank's memory.
    pub fn own(&self) -> Segment {
        self.own
    }

    /// The memory of `rank`, which is empty unless this process has it mapped. `PROC_NULL` stands
    /// for the lowest rank that exposes any, mapped here or not.
    pub fn segment(&self, rank: i32) -> Result<Segment> {
        if self.flavor == Flavor::Dynamic {
            return Err(error!(RmaFlavor, "a dynamic window has no segments to ask about"));
        }
        let segment = |target: &Target| match target.path {
            Path::Mapped(base) | Path::OnDevice(base) => {
                Segment { base, size: target.size, unit: target.unit }
            }
            _ => Segment { base: std::ptr::null_mut(), size: 0, unit: target.unit },
        };
        if rank != PROC_NULL {
            return self.target(rank).map(segment);
        }
        let first = self.targets.iter().find(|target| target.size > 0);
        Ok(segment(first.unwrap_or(&self.targets[0])))
    }

    /// # Safety
    /// As for [`Place::into_buffer`], in this rank's own memory.
    unsafe fn own_buffer(&self, place: Place) -> Buffer {
        // SAFETY: the caller's promise.
        unsafe { place.into_buffer(self.own.base) }.moved_to(self.location)
    }

    fn is_on_device(&self) -> bool {
        self.location != Location::HOST
    }

    #[inline(always)]
    fn target(&self, rank: i32) -> Result<&Target> {
        self.targets.get(rank as u32 as usize).ok_or_else(|| self.bad_rank(rank))
    }

    #[inline(always)]
    fn target_mut(&mut self, rank: i32) -> &mut Target {
        &mut self.targets[rank as usize]
    }

    /// Whether orders may come and go, which must then be served while the program computes.
    #[inline(always)]
    pub fn is_served(&self) -> bool {
        self.is_served
    }

    #[inline(always)]
    pub fn ranks(&self) -> std::ops::Range<i32> {
        0..self.targets.len() as i32
    }

    /// Fails if a target has refused an access since the last time.
    #[inline(always)]
    pub fn take_refusal(&mut self) -> Result<()> {
        #[cold]
        #[inline(never)]
        fn take(window: &mut Window) -> Result<()> {
            std::mem::replace(&mut window.refusal, window.failure.clone()).map_or(Ok(()), Err)
        }
        if self.refusal.is_none() { Ok(()) } else { take(self) }
    }

    #[cold]
    fn bad_rank(&self, rank: i32) -> Error {
        error!(Rank, "rank {rank} is not in the window, which has {} ranks", self.group.len())
    }
}

impl Windows {
    /// `service` is that of their [listeners](Listener).
    pub fn new(service: u8) -> Self {
        Self { table: Table::new(), served: 0, last_serial: 0, service }
    }

    #[inline(always)]
    pub fn get(&self, id: WinId) -> Result<&Window> {
        self.table.get(id).ok_or_else(bad_window)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: WinId) -> Result<&mut Window> {
        self.table.get_mut(id).ok_or_else(bad_window)
    }

    /// Whether any [is served](Window::is_served).
    #[inline(always)]
    pub fn are_served(&self) -> bool {
        self.served > 0
    }
}

impl Index<WinId> for Windows {
    type Output = Window;

    #[inline(always)]
    fn index(&self, id: WinId) -> &Window {
        &self.table[id]
    }
}

impl IndexMut<WinId> for Windows {
    #[inline(always)]
    fn index_mut(&mut self, id: WinId) -> &mut Window {
        &mut self.table[id]
    }
}

/// Collects the oldest of `requests` as far as they are done, and says how many those were.
fn take_done(endpoint: &mut Endpoint, requests: &mut VecDeque<RequestId>) -> u64 {
    let done = requests.iter().take_while(|&&id| endpoint.is_done(id)).count();
    requests.drain(..done).for_each(|id| drop(endpoint.take(id)));
    done as u64
}

fn locate(base: *mut u8, size: usize) -> Location {
    Location::of(
        base,
        size,
        Datatype::predefined(Predefined::Byte),
        "an access to this rank's window",
    )
}

#[cold]
fn bad_window() -> Error {
    error!(Win, "the window is null, freed or not a window")
}
