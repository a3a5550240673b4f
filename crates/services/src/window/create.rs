//! Making and freeing windows, and choosing the path to each target.

use super::words::Words;
use super::{Access, Flavor, Path, Segment, Target, WinId, Window, Windows};
use crate::memory::{self, allocate_anywhere, allocate_private};
use ferry_endpoint::{Endpoint, Listener, PeerId, Result, error};
use ferry_objects::{Communicator, Info};
use ferry_transport::Keys;
use ferry_transport::sm::{Attachment, Contents, Location};

/// What a rank brings to a new window.
#[derive(Clone, Copy, Debug)]
pub enum Memory {
    /// Its own.
    Lent { base: *mut u8, size: usize },
    /// New memory.
    Allocated { size: usize, alignment: usize },
    /// New memory that all ranks map. If all allow gaps, each rank's pages are its own.
    Shared { size: usize, alignment: usize, allows_gaps: bool },
    /// None until it is attached.
    Dynamic,
}

/// What a rank tells the others about its side of a window.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Card {
    /// Zero if it could not set up its side.
    window: u32,
    serial: u32,
    size: usize,
    unit: usize,
    address: usize,
    /// The two parts of each one's [`Location`], or zeros.
    memory: [u64; 2],
    words: [u64; 2],
    /// Whether it shares a file with every rank, and may use it to reach them.
    is_near_all: u32,
    is_on_device: u16,
    /// Whether its memory is private, and may be attached.
    is_lent: u16,
    keys: Keys,
}

/// What the ranks of a shared window must know before any allocates.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Wish {
    size: usize,
    allows_gaps: u64,
    /// The job and the host, which name the file.
    file: [u64; 2],
}

impl Wish {
    /// `None` if the ranks need not agree before they allocate.
    pub fn new(endpoint: &Endpoint, memory: Memory) -> Option<Self> {
        let Memory::Shared { size, allows_gaps, .. } = memory else { return None };
        let file = [endpoint.job().id(), endpoint.host_of(endpoint.me()).into()];
        Some(Self { size, allows_gaps: allows_gaps.into(), file })
    }

    /// The size of the one block that holds the memory of all ranks, if there is to be one.
    pub fn joint_size(wishes: &[Self]) -> Result<Option<usize>> {
        if wishes.iter().any(|wish| wish.file != wishes[0].file) {
            return Err(error!(RmaShared, "the ranks are not all of one job on one host"));
        }
        let total = wishes.iter().fold(0, |total, wish| wish.size.saturating_add(total));
        Ok(wishes.iter().any(|wish| wish.allows_gaps == 0).then_some(total))
    }
}

impl Windows {
    /// Sets up this rank's side, which holds any orders until [`Self::join`].
    ///
    /// # Safety
    /// Lent memory is valid until the window is closed, and other ranks may change it until then.
    pub unsafe fn open(
        &mut self,
        endpoint: &mut Endpoint,
        comm: &Communicator,
        memory: Memory,
        unit: usize,
        joint_size: Option<usize>,
    ) -> Result<WinId> {
        let (group, rank) = (comm.local.clone(), comm.rank);
        let is_alone =
            |flavor| group.iter().all(|it| it == endpoint.me() || !is_near(endpoint, flavor, it));
        let (flavor, size, allocation) = match memory {
            Memory::Lent { size, .. } => (Flavor::Created, size, None),
            Memory::Dynamic => (Flavor::Dynamic, 0, None),
            // What nobody else would map is private, so that a forked child gets a copy.
            Memory::Allocated { size, alignment } if is_alone(Flavor::Allocated) => {
                (Flavor::Allocated, size, Some(allocate_private(size, alignment)?))
            }
            Memory::Shared { size, alignment, .. } if size > 0 && is_alone(Flavor::Shared) => {
                (Flavor::Shared, size, Some(allocate_private(size, alignment)?))
            }
            Memory::Allocated { size, alignment } => (
                Flavor::Allocated,
                size,
                Some(allocate_anywhere(endpoint, size, alignment, Contents::Zeros)?),
            ),
            Memory::Shared { size, .. } if joint_size.map_or(size == 0, |_| rank > 0) => {
                (Flavor::Shared, size, None)
            }
            Memory::Shared { size, alignment, .. } => {
                let len = joint_size.unwrap_or(size);
                let block =
                    endpoint.heap().allocate(len, alignment, Contents::Zeros).ok_or_else(|| {
                        error!(
                            NoMem,
                            "cannot allocate {len} bytes of shared memory (see `ulimit -a`)"
                        )
                    })?;
                (Flavor::Shared, size, Some(block))
            }
        };
        let base = match memory {
            Memory::Lent { base, .. } => base,
            _ => allocation.unwrap_or_default(),
        };
        let location = super::locate(base, if flavor == Flavor::Created { size } else { 0 });
        let bytes = Words::bytes(rank, group.len());
        let address = allocate_anywhere(endpoint, bytes, 128, Contents::Any)
            .inspect_err(|_| free_block(endpoint, allocation))?;
        // SAFETY: the block is new, and lives until `close`.
        let words = unsafe {
            address.write_bytes(0, bytes);
            Words::at(address, bytes)
        };
        let id = self.table.next_key();
        self.last_serial = self.last_serial.wrapping_add(1);
        Ok(self.table.insert(Window {
            id,
            serial: self.last_serial,
            listener: Listener { service: self.service, argument: id.bits() },
            flavor,
            group,
            rank,
            name: String::new(),
            origin: None,
            info: Info::default(),
            own: Segment { base, size, unit },
            location,
            words,
            allocation,
            targets: Vec::new(),
            shares_words: false,
            is_served: false,
            is_abandoned: false,
            access: Access::Closed,
            exposure: None,
            completions: 0,
            fences: 0,
            barriers: 0,
            started: Vec::new(),
            polls_left: 0,
            refusal: None,
            parent: comm.context,
            failure: None,
            attached: Default::default(),
            last_described: None,
            service: Default::default(),
            lockers: Default::default(),
        }))
    }

    /// Learns all ranks' sides from their cards, and carries out the orders that have come meanwhile.
    pub fn join(
        &mut self,
        endpoint: &mut Endpoint,
        id: WinId,
        cards: &[Card],
        is_joint: bool,
    ) -> Result<()> {
        if let Some(rank) = cards.iter().position(|card| card.window == 0) {
            return Err(error!(
                NoMem,
                "rank {rank} could not allocate its part of the window; see `ulimit -v` and the free memory there"
            ));
        }
        let joint = location(cards[0].memory).filter(|_| is_joint);
        let total = cards.iter().map(|card| card.size).sum();
        let mut next = joint.map(|location| map(endpoint, location, total)).transpose()?;
        let mut targets = Vec::with_capacity(cards.len());
        for (rank, card) in (0..).zip(cards) {
            targets.push(self.table[id].target_of(endpoint, rank, card, next)?);
            next = next.map(|address| address.wrapping_add(card.size));
        }
        let window = &mut self.table[id];
        if let Path::Mapped(base) = targets[window.rank as usize].path {
            window.own.base = base;
        }
        window.shares_words = cards.iter().all(|card| card.is_near_all != 0 && card.words[0] != 0);
        let is_mapped = |target: &Target| {
            matches!(target.path, Path::Mapped(_))
                || (target.size == 0 && window.flavor != Flavor::Dynamic)
        };
        let own = &cards[window.rank as usize];
        let is_mapped_by_all = is_joint || own.size == 0 || own.memory[0] != 0;
        window.is_served = cards.len() > 1
            && !(window.shares_words && is_mapped_by_all && targets.iter().all(is_mapped));
        window.targets = targets;
        window.break_if_bereaved(endpoint);
        self.served += usize::from(window.is_served);
        self.tend(endpoint, id);
        Ok(())
    }

    /// Frees this rank's side.
    pub fn close(&mut self, endpoint: &mut Endpoint, id: WinId) {
        // No barrier has ended such a window, so other ranks may still send orders to it and store in it.
        let is_torn =
            |it: &Window| it.is_broken() || (it.targets.is_empty() && endpoint.is_troubled());
        let is_torn = self.table.get(id).is_some_and(is_torn);
        let Some(window) = (if is_torn { self.table.retire(id) } else { self.table.remove(id) })
        else {
            return;
        };
        self.served -= usize::from(window.is_served);
        endpoint.router_mut().conceal(id.bits());
        free_block(
            endpoint,
            window.allocation.filter(|_| !is_torn || window.flavor != Flavor::Shared),
        );
        free_block(endpoint, Some(window.words.address()));
    }
}

impl Window {
    /// Describes this rank's side, and exposes its memory if another host may reach it that way.
    pub fn card(&self, endpoint: &mut Endpoint) -> Card {
        let is_near_all = may_share_words(endpoint)
            && self.group.iter().all(|peer| is_near(endpoint, self.flavor, peer));
        let Segment { base, size, unit } = self.own;
        // SAFETY: the memory is lent to the window, whose closing takes it back.
        let keys = (!is_near_all && !self.is_on_device())
            .then(|| unsafe { endpoint.router_mut().expose(self.id.bits(), base, size) });
        let [memory, words] = [base, self.words.address()]
            .map(|it| endpoint.heap().locate(it).map_or([0; 2], |at| [at.range, at.offset as u64]));
        let (window, address, keys) = (self.id.bits(), base as usize, keys.unwrap_or_default());
        let (is_near_all, is_on_device) = (is_near_all.into(), self.is_on_device().into());
        let is_lent = (!self.is_on_device() && endpoint.router().can_lend(base, size)).into();
        Card {
            window,
            serial: self.serial,
            size,
            unit,
            address,
            memory,
            words,
            is_near_all,
            is_on_device,
            is_lent,
            keys,
        }
    }

    fn target_of(
        &self,
        endpoint: &mut Endpoint,
        rank: i32,
        card: &Card,
        in_joint_block: Option<*mut u8>,
    ) -> Result<Target> {
        let (peer, ranks) =
            (self.group.peer(rank).expect("there is a card for each rank"), self.group.len());
        let (is_own, is_near) = (rank == self.rank, is_near(endpoint, self.flavor, peer));
        let words = match location(card.words) {
            _ if is_own => Some(self.words),
            Some(location) if is_near && may_share_words(endpoint) => {
                let bytes = Words::bytes(rank, ranks);
                let address = map(endpoint, location, bytes)?;
                // SAFETY: their owner keeps them until all ranks free the window.
                Some(unsafe { Words::at(address, bytes) })
            }
            _ => None,
        };
        let mut attachment = None;
        let path = match (in_joint_block, location(card.memory)) {
            (Some(address), _) => Path::Mapped(address),
            _ if is_own && self.is_on_device() => Path::OnDevice(self.own.base),
            _ if is_own => Path::Mapped(self.own.base),
            (_, Some(location)) if self.flavor == Flavor::Shared => {
                Path::Mapped(map(endpoint, location, card.size)?)
            }
            _ if words.is_none() || card.is_on_device != 0 => Path::Orders,
            (_, Some(location)) => Path::Mapped(map(endpoint, location, card.size)?),
            _ => private_path(endpoint, peer, card, &mut attachment),
        };
        Ok(Target {
            path,
            _attachment: attachment,
            size: card.size,
            unit: card.unit,
            words,
            address: card.address,
            keys: card.keys,
            is_open: false,
            lock: None,
            keeping: super::locks::Keeping::Forbidden,
            gives_way_for: None,
            is_dirty: false,
            pending: Default::default(),
            retired: 0,
            revocables: Default::default(),
            answers: 0,
            grants: 0,
            posts: 0,
            is_quiet: true,
            peer,
            window: WinId::from_bits(card.window),
            serial: card.serial,
        })
    }
}

/// The way to memory that only its owner, on this host, has mapped so far.
fn private_path(
    endpoint: &mut Endpoint,
    peer: PeerId,
    card: &Card,
    kept: &mut Option<Attachment>,
) -> Path {
    let owner = endpoint.router_mut().owner(peer).filter(|_| card.is_lent != 0);
    if let Some((attachment, base)) = owner.and_then(|it| it.hold(card.address as u64, card.size)) {
        *kept = Some(attachment);
        return Path::Mapped(base);
    }
    endpoint.neighbour(peer).map_or(Path::Orders, |it| Path::Kernel(it, card.address))
}

/// A rank that died with another's guard would hold it for ever.
fn may_share_words(endpoint: &Endpoint) -> bool {
    !endpoint.survives_deaths()
}

/// A shared window uses the host's file even where messages may not.
fn is_near(endpoint: &Endpoint, flavor: Flavor, peer: PeerId) -> bool {
    flavor == Flavor::Shared || peer == endpoint.me() || endpoint.router().local(peer).is_some()
}

fn map(endpoint: &mut Endpoint, location: Location, len: usize) -> Result<*mut u8> {
    endpoint.heap().map(location, len).map_err(|cause| {
        error!(NoMem, "cannot map {len} bytes of shared memory (see `ulimit -v`): {cause}")
    })
}

fn free_block(endpoint: &mut Endpoint, block: Option<*mut u8>) {
    // SAFETY: the window allocated it, and is gone. It fails only if the program freed it.
    _ = block.map(|address| unsafe { memory::free(endpoint, address) });
}

fn location([range, offset]: [u64; 2]) -> Option<Location> {
    (range != 0).then_some(Location { range, offset: offset as usize })
}
