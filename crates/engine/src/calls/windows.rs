//! Making and freeing windows and their memory, and the calls that move data in them.

use crate::awaited::Awaited;
use crate::engine::Engine;
use crate::process::Entered;
use ferry_endpoint::{Buffer, CommId, RequestId, Result, error};
use ferry_objects::OpId;
use ferry_services::collective::Collective;
use ferry_services::memory;
use ferry_services::window::{Card, Memory, Remote, Sequel, WinId, Wish, fence_accesses};
use ferry_transport::sm::Contents;

/// More than an access brings in: its own answer, and an order of the target's.
const STEPS_PER_ACCESS: usize = 4;

impl Entered<'_> {
    /// Memory for the program, aligned to at least `alignment`, a power of two.
    ///
    /// It is private unless the user asks, because a forked child must get a copy. No fork handler can
    /// make that of shared memory: other threads write meanwhile, and there may be no room for it.
    pub fn allocate_memory(&mut self, len: usize, alignment: usize) -> Result<*mut u8> {
        match self.settings.get(&ferry_params::osc::SHARED_ALLOC_MEM) {
            true => memory::allocate_anywhere(&mut self.endpoint, len, alignment, Contents::Any),
            false => memory::allocate_private(len, alignment),
        }
    }

    /// # Safety
    /// `address` came from [`Self::allocate_memory`] or [`memory::allocate_private`], and is not used again.
    pub unsafe fn free_memory(&mut self, address: *mut u8) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { memory::free(&mut self.endpoint, address) }
    }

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
        if self.comm(comm)?.is_inter {
            return Err(error!(Comm, "a window cannot be made on an intercommunicator"));
        }
        let joint_size = match Wish::new(&self.endpoint, memory) {
            Some(wish) => Wish::joint_size(&self.exchange(comm, wish)?)?,
            None => None,
        };
        let Engine { windows, endpoint, objects, .. } = &mut **self;
        // SAFETY: the caller's promise.
        let opened =
            unsafe { windows.open(endpoint, &objects.comms[comm], memory, unit, joint_size) };
        // A rank that failed still takes part, so that the others fail too and none hangs.
        let card = opened.as_ref().map_or(Card::default(), |&id| windows[id].card(endpoint));
        let (cards, id) = (self.exchange(comm, card), opened?);
        let Engine { windows, endpoint, .. } = &mut **self;
        let joined =
            cards.and_then(|cards| windows.join(endpoint, id, &cards, joint_size.is_some()));
        joined.map(|()| id).inspect_err(|_| windows.close(endpoint, id))
    }

    /// Frees a window once all its ranks have called this.
    pub fn free_window(&mut self, id: WinId) -> Result<()> {
        self.windows.get(id)?.check_idle()?;
        self.complete_all(id, true);
        // In this barrier nobody looks at the words of a rank that may have left it.
        self.disseminate(id, 0);
        let is_idle = |engine: &mut Engine| engine.windows[id].is_idle().then_some(());
        self.wait_until(Awaited::Event("the last reads of a window"), is_idle);
        let Engine { windows, endpoint, .. } = &mut **self;
        let refusal = if windows[id].is_broken() { Ok(()) } else { windows[id].take_refusal() };
        windows.close(endpoint, id);
        refusal
    }

    /// Frees a window without waiting, once all its ranks have called this. They have completed
    /// their operations, and use `comm`, which has the same ranks, for nothing else.
    pub fn free_window_later(&mut self, id: WinId, comm: CommId) -> Result<()> {
        self.windows.get(id)?.check_idle()?;
        let barrier = self.start_collective(comm, &Collective::barrier())?;
        self.on_window(id, |window, endpoint| window.abandon(endpoint, barrier));
        Ok(())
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
        self.own_collective(comm, &Collective::allgather(Some(&sent), &received))?;
        Ok(all)
    }
}

/// Each of these completes, like MPI's own, at the next synchronising call. The buffers are lent
/// until then.
impl Entered<'_> {
    #[inline(always)]
    pub fn put(&mut self, origin: Buffer, to: Remote) -> Result<()> {
        let Engine { windows, endpoint, objects, .. } = &mut **self;
        windows.get_mut(to.window)?.put(endpoint, objects, origin, to).map(|it| self.follow_up(it))
    }

    #[inline(always)]
    pub fn get(&mut self, origin: Buffer, from: Remote) -> Result<()> {
        let Engine { windows, endpoint, objects, .. } = &mut **self;
        windows
            .get_mut(from.window)?
            .get(endpoint, objects, origin, from)
            .map(|it| self.follow_up(it))
    }

    /// Combines `origin` into the target, element by element and atomically, and gives `result`
    /// what was there before. `MPI_NO_OP` ignores `origin`.
    #[inline(always)]
    pub fn accumulate(
        &mut self,
        origin: Buffer,
        result: Option<Buffer>,
        at: Remote,
        op: OpId,
    ) -> Result<()> {
        let Engine { windows, endpoint, objects, .. } = &mut **self;
        let sequel =
            windows.get_mut(at.window)?.accumulate(endpoint, objects, origin, result, at, op);
        sequel.map(|it| self.follow_up(it))
    }

    /// Replaces one integer with the first buffer's if it equals the second's, and gives the third what it was.
    #[inline]
    pub fn compare_and_swap(&mut self, buffers: [Buffer; 3], at: Remote) -> Result<()> {
        let Engine { windows, endpoint, objects, .. } = &mut **self;
        windows
            .get_mut(at.window)?
            .compare_and_swap(endpoint, objects, buffers, at)
            .map(|it| self.follow_up(it))
    }

    /// Runs `access`, one of the calls above, and gives a request for its completion here.
    #[inline]
    pub fn with_request(
        &mut self,
        at: Remote,
        access: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<RequestId> {
        let window = self.windows.get_mut(at.window)?;
        let before = window.ranks().contains(&at.rank).then(|| {
            window.access_next_directly(at.rank);
            window.transfers_begun(at.rank)
        });
        access(self)?;
        fence_accesses(false);
        let request = before.map_or(RequestId::SENT, |before| {
            self.on_window(at.window, |window, endpoint| {
                window.request_since(endpoint, at.rank, before)
            })
        });
        let sequel = self.windows[at.window].count_poll();
        self.follow_up(sequel);
        Ok(request)
    }

    #[inline(always)]
    pub(super) fn follow_up(&mut self, sequel: Sequel) {
        match sequel {
            Sequel::Nothing => {}
            Sequel::Step => _ = self.aside(Self::poll),
            Sequel::Poll => self.aside(Self::poll_beside_window),
            Sequel::Pace(id, rank) => {
                _ = self.aside(move |this| {
                    if this.windows[id].is_far_ahead_of(rank) {
                        _ = (0..STEPS_PER_ACCESS).all(|_| this.poll());
                    }
                    this.step(id, |window, endpoint| window.pace(endpoint, rank))
                })
            }
        }
    }
}
