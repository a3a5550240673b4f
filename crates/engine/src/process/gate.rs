//! The one descriptor on which the helper sleeps when there is a network.
//!
//! The program's thread opens it to the networks' descriptors when it leaves, shuts it when it waits, and
//! sets its timer. None of that wakes the helper.

use parking_lot::Mutex;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use smallvec::SmallVec;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::Duration;

pub(super) struct Gate {
    epoll: OwnedFd,
    timer: OwnedFd,
    open_to: Mutex<SmallVec<[RawFd; 4]>>,
}

impl Gate {
    pub(super) fn new() -> io::Result<Self> {
        let _streams = ferry_process::ClosedStreams::reserve();
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let timer = rustix::time::timerfd_create(TimerfdClockId::Monotonic, flags)?;
        epoll::add(&epoll, &timer, EventData::new_u64(0), EventFlags::IN)?;
        Ok(Self { epoll, timer, open_to: Mutex::default() })
    }

    pub(super) fn fd(&self) -> RawFd {
        self.epoll.as_raw_fd()
    }

    /// False if the kernel refuses, and so will not report one of them.
    pub(super) fn open(&self, fds: &[RawFd]) -> bool {
        let mut open_to = self.open_to.lock();
        fds.iter().all(|&fd| {
            open_to.contains(&fd)
                || self.watch(fd, EventFlags::IN).map(|()| open_to.push(fd)).is_ok()
        })
    }

    pub(super) fn shut(&self) {
        // Changing what is watched costs far less than taking it out and putting it back.
        self.open_to.lock().drain(..).for_each(|fd| _ = self.watch(fd, EventFlags::empty()));
    }

    pub(super) fn set_timer(&self, after: Duration) {
        let it_value = Timespec::try_from(after).expect("it is a few milliseconds");
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        rustix::time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once)
            .expect("the timer is open, and the time is valid");
    }

    /// Sleeps until the timer runs out or `longest` has passed, whatever the networks have.
    pub(super) fn wait_for_timer(&self, longest: Duration) {
        let timeout = Timespec::try_from(longest).ok();
        _ = rustix::event::poll(&mut [PollFd::new(&self.timer, PollFlags::IN)], timeout.as_ref());
    }

    /// Whether the timer has run out since this was last asked.
    pub(super) fn has_rung(&self) -> bool {
        rustix::io::read(&self.timer, &mut [0; 8]).is_ok()
    }

    fn watch(&self, fd: RawFd, events: EventFlags) -> Result<(), Errno> {
        // SAFETY: the transport that owns it is open, since the caller holds the engine.
        let (fd, data) = (unsafe { BorrowedFd::borrow_raw(fd) }, EventData::new_u64(0));
        match epoll::modify(&self.epoll, fd, data, events) {
            Err(Errno::NOENT) => epoll::add(&self.epoll, fd, data, events),
            outcome => outcome,
        }
    }
}
