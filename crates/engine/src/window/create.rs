//! Making and freeing windows, and choosing the path to each target.

use super::words::Words;
use super::{Access, Flavor, Path, Segment, Target, WinId, Window};
use crate::collective::Collective;
use crate::heap::{Contents, Location, allocate_private};
use crate::{Awaited, Buffer, CommId, Engine, Entered, Group, Info, PeerId, Result, error};
use ferry_transport::openib::WindowKeys;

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
struct Card {
    /// Zero if it could not set up its side.
    window: u64,
    size: usize,
    unit: usize,
    address: usize,
    /// The two parts of each one's [`Location`], or zeros.
    memory: [u64; 2],
    words: [u64; 2],
    /// Whether it shares a file with every rank, and may use it to reach them.
    is_near_all: u64,
    keys: WindowKeys,
}

/// What the ranks of a shared window must know before any allocates.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Wish {
    size: usize,
    allows_gaps: u64,
    /// The job and the host, which name the file.
    file: [u64; 2],
}

impl Entered<'_> {
    /// Makes a window, together with all ranks of `comm`. A displacement counts `unit` bytes.
    ///
    /// # Safety
    /// Lent memory is valid until the window is freed, and other ranks may change it until then.
    pub unsafe fn create_window(
        &mut self,
        comm: CommId,
        memory: Memory,
        unit: usize,
    ) -> Result<WinId> {
        let communicator = self.comm(comm)?;
        if communicator.is_inter {
            return Err(error!(Comm, "a window cannot be made on an intercommunicator"));
        }
        let (group, rank) = (communicator.local.clone(), communicator.rank);
        let joint_size = self.joint_size(comm, memory)?;
        let opened = self.open_window(group, rank, memory, unit, joint_size);
        // A rank that failed still takes part, so that the others fail too and none hangs.
        let card = opened.as_ref().map_or(Card::default(), |&id| self.card(id));
        let cards = self.exchange(comm, card);
        let id = opened?;
        let joined = cards.and_then(|cards| self.join(id, &cards, joint_size.is_some()));
        joined.inspect_err(|_| self.close_window(id))?;
        self.serve_held_orders(id);
        Ok(id)
    }

    /// Fails if an epoch is open that needs a call of its own to end it.
    pub fn check_window_idle(&self, id: WinId) -> Result<()> {
        let window = self.window(id)?;
        if window.access != Access::FencedAndUsed {
            window.check_closed()?;
        }
        window.check_unexposed()
    }

    /// Frees a window once all its ranks have called this.
    pub fn free_window(&mut self, id: WinId) -> Result<()> {
        self.check_window_idle(id)?;
        self.complete_all(id, true);
        // In this barrier nobody looks at the words of a rank that may have left it.
        self.disseminate(id);
        self.wait_until(Awaited::Event("the last reads of a window"), |engine| {
            engine.win(id).service.is_idle().then_some(())
        });
        let refusal = self.win(id).take_refusal();
        self.close_window(id);
        refusal
    }

    /// Frees a window without waiting, once all its ranks have called this. They have completed
    /// their operations, and use `comm`, which has the same ranks, for nothing else.
    pub fn free_window_later(&mut self, id: WinId, comm: CommId) -> Result<()> {
        self.check_window_idle(id)?;
        let barrier = self.start_collective(comm, &Collective::barrier())?;
        self.then(barrier, move |engine, _| {
            engine.win(id).is_abandoned = true;
            engine.close_if_abandoned(id);
        });
        Ok(())
    }

    /// The size of the one block that holds the memory of all ranks, if there is to be one.
    fn joint_size(&mut self, comm: CommId, memory: Memory) -> Result<Option<usize>> {
        let Memory::Shared { size, allows_gaps, .. } = memory else { return Ok(None) };
        let file = [self.job.id(), self.host_of(self.me).into()];
        let wishes = self.exchange(comm, Wish { size, allows_gaps: allows_gaps.into(), file })?;
        if wishes.iter().any(|wish| wish.file != file) {
            return Err(error!(RmaShared, "the ranks are not all of one job on one host"));
        }
        let total = wishes.iter().fold(0, |total, wish| wish.size.saturating_add(total));
        Ok(wishes.iter().any(|wish| wish.allows_gaps == 0).then_some(total))
    }

    /// Gathers a structure of plain integers from each rank.
    fn exchange<T: Copy + Default>(&mut self, comm: CommId, own: T) -> Result<Vec<T>> {
        let mut all = vec![T::default(); self.comm(comm)?.local.len()];
        // SAFETY: both outlive the call, and any bytes are a valid `T`.
        let (sent, received) = unsafe {
            (
                Buffer::bytes((&raw const own).cast(), size_of::<T>()),
                Buffer::bytes(all.as_mut_ptr().cast(), size_of_val(&all[..])),
            )
        };
        self.collective(comm, &Collective::allgather(Some(&sent), &received))?;
        Ok(all)
    }
}

impl Engine {
    /// Sets up this rank's side, which holds any orders until [`Self::join`].
    fn open_window(
        &mut self,
        group: Group,
        rank: i32,
        memory: Memory,
        unit: usize,
        joint_size: Option<usize>,
    ) -> Result<WinId> {
        let is_alone = |flavor| group.iter().all(|it| it == self.me || !self.is_near(flavor, it));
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
            Memory::Allocated { size, alignment } => {
                (Flavor::Allocated, size, Some(self.allocate_anywhere(size, alignment)?))
            }
            Memory::Shared { size, .. } if joint_size.map_or(size == 0, |_| rank > 0) => {
                (Flavor::Shared, size, None)
            }
            Memory::Shared { size, alignment, .. } => {
                let len = joint_size.unwrap_or(size);
                let block =
                    self.allocate_shared(len, alignment, Contents::Zeros).ok_or_else(|| {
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
        let bytes = Words::bytes(group.len());
        let address =
            self.allocate_anywhere(bytes, 128).inspect_err(|_| self.free_block(allocation))?;
        // SAFETY: the block is new, and lives until `close_window`.
        let words = unsafe {
            address.write_bytes(0, bytes);
            Words::at(address, group.len())
        };
        Ok(self.windows.table.insert(Window {
            flavor,
            group,
            rank,
            name: String::new(),
            info: Info::default(),
            own: Segment { base, size, unit },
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
            attached: Default::default(),
            service: Default::default(),
            lockers: Default::default(),
        }))
    }

    fn card(&mut self, id: WinId) -> Card {
        let keys = self.open_to_adapters(id);
        let window = &self.windows.table[id];
        let locate =
            |address| self.heap.locate(address).map_or([0; 2], |at| [at.range, at.offset as u64]);
        Card {
            window: id.bits().into(),
            size: window.own.size,
            unit: window.own.unit,
            address: window.own.base as usize,
            memory: locate(window.own.base),
            words: locate(window.words.address()),
            is_near_all: window.group.iter().all(|peer| self.is_near(window.flavor, peer)).into(),
            keys,
        }
    }

    /// A shared window uses the host's file even where messages may not.
    pub(super) fn is_near(&self, flavor: Flavor, peer: PeerId) -> bool {
        flavor == Flavor::Shared || peer == self.me || self.router.local(peer).is_some()
    }

    fn join(&mut self, id: WinId, cards: &[Card], is_joint: bool) -> Result<()> {
        if let Some(rank) = cards.iter().position(|card| card.window == 0) {
            return Err(error!(
                NoMem,
                "rank {rank} could not allocate its part of the window; see `ulimit -v` and the free memory there"
            ));
        }
        let joint = location(cards[0].memory).filter(|_| is_joint);
        let total = cards.iter().map(|card| card.size).sum();
        let mut next = joint.map(|location| self.map(location, total)).transpose()?;
        let mut targets = Vec::with_capacity(cards.len());
        for (rank, card) in (0..).zip(cards) {
            targets.push(self.target_of(id, rank, card, cards.len(), next)?);
            next = next.map(|address| address.wrapping_add(card.size));
        }
        let window = self.win(id);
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
        self.background_users += usize::from(self.win(id).is_served);
        Ok(())
    }

    fn target_of(
        &mut self,
        id: WinId,
        rank: i32,
        card: &Card,
        ranks: usize,
        in_joint_block: Option<*mut u8>,
    ) -> Result<Target> {
        let window = &self.windows.table[id];
        let peer = window.group.peer(rank).expect("there is a card for each rank");
        let (is_own, is_near) = (rank == window.rank, self.is_near(window.flavor, peer));
        let (own_base, own_words) = (window.own.base, window.words);
        let words = match location(card.words) {
            _ if is_own => Some(own_words),
            Some(location) if is_near => {
                let address = self.map(location, Words::bytes(ranks))?;
                // SAFETY: their owner keeps them until all ranks free the window.
                Some(unsafe { Words::at(address, ranks) })
            }
            _ => None,
        };
        let path = match (in_joint_block, location(card.memory)) {
            (Some(address), _) => Path::Mapped(address),
            _ if is_own => Path::Mapped(own_base),
            _ if words.is_none() => Path::Orders,
            (_, Some(location)) => Path::Mapped(self.map(location, card.size)?),
            _ => match self.router.local(peer).and_then(|local| self.neighbour(local)) {
                Some(neighbour) => Path::Kernel(neighbour, card.address),
                None => Path::Orders,
            },
        };
        Ok(Target {
            path,
            size: card.size,
            unit: card.unit,
            words,
            address: card.address,
            keys: card.keys,
            is_open: false,
            lock: None,
            gives_way_for: None,
            is_dirty: false,
            pending: Default::default(),
            retired: 0,
            answers: 0,
            grants: 0,
            posts: 0,
            is_quiet: true,
            peer,
            window: WinId::from_bits(card.window as u32),
        })
    }

    pub(super) fn close_if_abandoned(&mut self, id: WinId) {
        let window = self.win(id);
        if window.is_abandoned && window.service.is_idle() {
            self.close_window(id);
        }
    }

    fn close_window(&mut self, id: WinId) {
        let Some(window) = self.windows.table.remove(id) else { return };
        self.background_users -= usize::from(window.is_served);
        self.close_to_adapters(id);
        self.free_block(window.allocation);
        self.free_block(Some(window.words.address()));
    }

    /// Programs lean on the zeros that other libraries' newly mapped windows hold.
    fn allocate_anywhere(&mut self, len: usize, alignment: usize) -> Result<*mut u8> {
        self.allocate_shared(len, alignment, Contents::Zeros)
            .map_or_else(|| allocate_private(len, alignment), Ok)
    }

    fn free_block(&mut self, block: Option<*mut u8>) {
        // SAFETY: the window allocated it, and is gone. It fails only if the program freed it.
        _ = block.map(|address| unsafe { self.free_memory(address) });
    }
}

fn location([range, offset]: [u64; 2]) -> Option<Location> {
    (range != 0).then_some(Location { range, offset: offset as usize })
}
