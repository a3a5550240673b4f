//! Non-blocking sockets.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{IpAddr, Shutdown, SocketAddr};
use std::os::fd::{AsFd, AsRawFd};
use std::rc::Rc;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendFlags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{TcpKeepalive, Type};

use super::card::Address;
use super::config::Config;
use super::poller::{Owner, Poller};
use super::splice::Splicer;

/// Fewer bytes than this are copied sooner than their pages are lent.
const SMALLEST_LOAN: usize = 32 << 10;

pub struct Socket {
    inner: socket2::Socket,
    poller: Poller,
    owner: Owner,
    /// Epoll has been asked to say when there is room.
    full: bool,
    /// A write failed. What the peer sent before is still read, up to the end of the stream.
    failure: Option<Errno>,
}

impl Socket {
    pub fn new(inner: socket2::Socket, poller: &Poller, owner: Owner) -> io::Result<Self> {
        inner.set_nonblocking(true)?;
        poller.add(&inner, owner)?;
        Ok(Self { inner, poller: poller.clone(), owner, full: false, failure: None })
    }

    pub fn listen_locally(address: Address, poller: &Poller, owner: Owner) -> io::Result<Self> {
        let inner = socket2::Socket::new(socket2::Domain::UNIX, Type::STREAM, None)?;
        inner.bind(&address.resolve()?)?;
        inner.listen(i32::MAX)?;
        Self::new(inner, poller, owner)
    }

    /// Starts to connect. The socket turns writable when that has ended, one way or the other.
    pub fn dial(address: Address, poller: &Poller, owner: Owner) -> io::Result<Self> {
        let address = address.resolve()?;
        let kind = Type::STREAM.nonblocking();
        let inner = with_descriptors(|| socket2::Socket::new(address.domain(), kind, None))?;
        match inner.connect(&address) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error),
            _ => {}
        }
        let mut socket = Self::new(inner, poller, owner)?;
        socket.register(owner, true);
        Ok(socket)
    }

    /// False while a dial is under way.
    pub fn is_connected(&self) -> io::Result<bool> {
        self.inner.take_error()?.map_or_else(|| Ok(self.inner.peer_addr().is_ok()), Err)
    }

    pub fn accept(&self, owner: Owner) -> io::Result<Self> {
        Self::new(with_descriptors(|| self.inner.accept())?.0, &self.poller, owner)
    }

    /// Readies a new connection, or refuses a local one from another user.
    pub fn prepare(&self, config: &Config) -> io::Result<()> {
        let Some((ours, theirs)) = self.ends() else {
            let user = rustix::net::sockopt::socket_peercred(&self.inner)?.uid;
            return match user == rustix::process::geteuid() {
                true => Ok(()),
                false => Err(io::Error::other("it belongs to another user")),
            };
        };
        self.inner.set_tcp_nodelay(true)?;
        let second = Duration::from_secs(1);
        let idle = config.silence.clamp(second, 3600 * second);
        let keepalive = TcpKeepalive::new().with_time(idle).with_interval(second).with_retries(3);
        self.inner.set_tcp_keepalive(&keepalive)?;
        self.limit_probe_interval((config.silence / 3).clamp(second, 120 * second));
        if config.send_buffer > 0 {
            self.inner.set_send_buffer_size(config.send_buffer)?;
        }
        if config.receive_buffer > 0 {
            self.inner.set_recv_buffer_size(config.receive_buffer)?;
        }
        if is_local(ours, theirs) {
            // Loopback cannot be congested, so pacing only slows it. A refusal costs only speed.
            let _ = self.inner.set_tcp_congestion(b"reno");
        }
        Ok(())
    }

    /// While a peer that computes has no room, the kernel probes it ever more rarely, and a cut path
    /// would go unnoticed for minutes. Kernels before 6.15 refuse, and keep their own limit.
    fn limit_probe_interval(&self, longest: Duration) {
        const TCP_RTO_MAX_MS: libc::c_int = 44;
        let milliseconds = longest.as_millis() as libc::c_int;
        let (value, size) = ((&raw const milliseconds).cast(), size_of_val(&milliseconds) as _);
        // SAFETY: the call reads `size` bytes of `value`.
        unsafe {
            libc::setsockopt(self.inner.as_raw_fd(), libc::SOL_TCP, TCP_RTO_MAX_MS, value, size)
        };
    }

    /// Our address and the peer's, if this is a TCP connection.
    pub fn ends(&self) -> Option<(IpAddr, SocketAddr)> {
        let ours = self.inner.local_addr().ok()?.as_socket()?;
        Some((ours.ip(), self.inner.peer_addr().ok()?.as_socket()?))
    }

    /// Whether the other end is on this host.
    pub fn is_local(&self) -> bool {
        self.ends().is_none_or(|(ours, theirs)| is_local(ours, theirs))
    }

    pub fn is_full(&self) -> bool {
        self.full
    }

    /// Says under which name epoll reports this socket, and whether it is to report room.
    pub fn register(&mut self, owner: Owner, full: bool) {
        (self.owner, self.full) = (owner, full);
        if let Err(errno) = self.poller.modify(&self.inner, owner, full) {
            self.fail(errno);
        }
    }

    /// Writes what fits.
    #[inline]
    pub fn write(&mut self, parts: &[IoSlice]) -> usize {
        let flags = SendFlags::NOSIGNAL;
        let outcome = match parts {
            [only] => rustix::net::send(&self.inner, only, flags),
            _ => {
                rustix::net::sendmsg(&self.inner, parts, &mut SendAncillaryBuffer::default(), flags)
            }
        };
        self.note_written(outcome, parts.iter().map(|part| part.len()).sum())
    }

    /// Writes what fits, leaving the kernel to read `body` later if that is the cheaper way.
    pub fn lend(&mut self, head: &[u8], body: &[u8]) -> usize {
        // Within a host a loan takes up to twice as long, since the reader's cache keeps the pages.
        let shared = Rc::clone(&self.poller.splicer);
        let splicer = (body.len() >= SMALLEST_LOAN && !self.is_local())
            .then(|| shared.get_or_init(|| Splicer::new().ok()));
        let Some(Some(splicer)) = splicer else {
            return self.write(&[IoSlice::new(head), IoSlice::new(body)]);
        };
        let outcome = rustix::net::send(&self.inner, head, SendFlags::NOSIGNAL | SendFlags::MORE);
        let written = self.note_written(outcome, head.len());
        if self.full {
            return written;
        }
        written
            + match splicer.send(self.inner.as_fd(), body) {
                Some(outcome) => self.note_written(outcome, body.len()),
                None => self.write(&[IoSlice::new(body)]),
            }
    }

    #[inline]
    fn note_written(&mut self, outcome: Result<usize, Errno>, offered: usize) -> usize {
        match outcome {
            Ok(written) if written == offered => {}
            Ok(_) | Err(Errno::AGAIN | Errno::INTR) => self.register(self.owner, true),
            Err(errno) => self.fail(errno),
        }
        outcome.unwrap_or(0)
    }

    fn fail(&mut self, errno: Errno) {
        (self.failure, self.full) = (self.failure.or(Some(errno)), true);
        let _ = self.inner.shutdown(Shutdown::Both);
    }

    /// Reads what there is. The end of the stream is an error.
    #[inline]
    pub fn read(&mut self, parts: &mut [IoSliceMut]) -> io::Result<usize> {
        let outcome = match parts {
            [only] => rustix::net::recv(&self.inner, &mut **only, RecvFlags::empty()).map(|r| r.0),
            _ => rustix::io::readv(&self.inner, parts),
        };
        match outcome {
            Ok(0) => Err(self.failure.map_or(io::ErrorKind::UnexpectedEof.into(), Into::into)),
            Err(Errno::AGAIN | Errno::INTR) => Ok(0),
            other => Ok(other?),
        }
    }

    /// What the kernel knows of the other host. That host's kernel answers whether or not its
    /// process runs, which is how a cut cable is told from a long computation.
    pub fn health(&self, silence: Duration) -> Health {
        let Some(info) = tcp_info(&self.inner) else { return Health::Settled };
        let mut queued: libc::c_int = 0;
        // SAFETY: the call writes one integer.
        unsafe { libc::ioctl(self.inner.as_raw_fd(), libc::TIOCOUTQ, &mut queued) };
        let unanswered = info.tcpi_retransmits.max(info.tcpi_probes) >= 3;
        if unanswered && u128::from(info.tcpi_last_ack_recv) > silence.as_millis() {
            Health::Silent
        } else if queued > 0 {
            Health::Sending
        } else {
            Health::Settled
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    /// All that was written has arrived.
    Settled,
    Sending,
    Silent,
}

impl Drop for Socket {
    /// A forked child may hold the descriptor too, and closing ours would then do neither.
    fn drop(&mut self) {
        self.poller.remove(&self.inner);
        let _ = self.inner.shutdown(Shutdown::Both);
    }
}

fn is_local(ours: IpAddr, theirs: SocketAddr) -> bool {
    ours == theirs.ip() || ours.is_loopback()
}

/// `None` for a Unix socket.
pub fn tcp_info(socket: &socket2::Socket) -> Option<libc::tcp_info> {
    let mut info = MaybeUninit::<libc::tcp_info>::zeroed();
    let (fd, mut size) = (socket.as_raw_fd(), size_of_val(&info) as libc::socklen_t);
    // SAFETY: the call writes no more than `size` bytes, and zeros are a valid `tcp_info`.
    unsafe {
        let status = libc::getsockopt(
            fd,
            libc::SOL_TCP,
            libc::TCP_INFO,
            info.as_mut_ptr().cast(),
            &mut size,
        );
        (status == 0).then(|| info.assume_init())
    }
}

/// Runs `open`, raising the soft limit on descriptors if that is in the way.
pub fn with_descriptors<T>(open: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let _streams = ferry_process::ClosedStreams::reserve();
    match open() {
        Err(error) if error.raw_os_error() == Some(libc::EMFILE) => {
            let maximum = getrlimit(Resource::Nofile).maximum;
            setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
            open()
        }
        outcome => outcome,
    }
}
