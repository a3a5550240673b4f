//! Ports, and the three ways of meeting at one: accept, connect and join.

use super::meeting::meet;
use crate::awaited::Awaited;
use crate::engine::Engine;
use crate::process::Entered;
use ferry_endpoint::{CommId, Error, Result, error};
use ferry_objects::Info;
use ferry_params::launch::CONNECT_TIMEOUT;
use ferry_services::survival::bar_to_collectives;
use ferry_transport::network::{Call, MAX_PORT_NAME};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{RecvFlags, SendFlags, recv, send};
use std::fmt::Display;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

impl Entered<'_> {
    /// `MPI_Open_port`.
    pub fn open_port(&mut self) -> Result<String> {
        // A host with no usable interface can still be called from within.
        let _ = self.endpoint.ports()?.listen_on_network();
        self.open_local_port()
    }

    /// A port that other hosts can call only if this process is on the network already.
    pub(super) fn open_local_port(&mut self) -> Result<String> {
        self.endpoint.ports()?.open_port().map_err(port_error)
    }

    /// `MPI_Close_port`.
    pub fn close_port(&mut self, port: &str) -> Result<()> {
        self.endpoint.note_activity();
        if self.endpoint.ports()?.close_port(port) { Ok(()) } else { Err(not_open()) }
    }

    /// `MPI_Comm_accept`. Only the root's `port` counts, and every rank gets its error.
    pub fn accept(
        &mut self,
        comm: CommId,
        root: i32,
        port: impl FnOnce() -> Result<String>,
    ) -> Result<CommId> {
        self.accept_from(comm, root, || Ok((port()?, None)))
    }

    /// The same, where the port may come with the id of the one job that is to call it.
    pub(super) fn accept_from(
        &mut self,
        comm: CommId,
        root: i32,
        port: impl FnOnce() -> Result<(String, Option<u64>)>,
    ) -> Result<CommId> {
        self.meet_by_call(comm, root, |this| {
            let (port, caller) = port()?;
            this.answer(comm, &port, caller)
        })
    }

    /// `MPI_Comm_connect`. Only the root's `port` and info count, and every rank gets its error.
    pub fn connect(
        &mut self,
        comm: CommId,
        root: i32,
        port: impl FnOnce() -> Result<(String, Info)>,
    ) -> Result<CommId> {
        self.meet_by_call(comm, root, |this| {
            let (port, info) = port()?;
            let asked = info
                .get("timeout")
                .and_then(|text| Duration::try_from_secs_f64(text.trim().parse().ok()?).ok());
            this.ring(comm, &port, asked.unwrap_or_else(|| this.settings.get(&CONNECT_TIMEOUT)))
        })
    }

    /// `MPI_Comm_join`: both ends open a port, and the one with the lower name is called.
    pub fn join_by_socket(&mut self, socket: BorrowedFd) -> Result<CommId> {
        let ours = self.open_port()?;
        let theirs = self.unlocked(|| swap_names(socket, &ours));
        let joined =
            match theirs.map_err(|cause| error!(Other, "cannot talk over the socket: {cause}")) {
                Ok(theirs) if theirs < ours => {
                    self.connect(CommId::SELF, 0, || Ok((theirs, Info::default())))
                }
                theirs => self.accept(CommId::SELF, 0, || theirs.map(|_| ours.clone())),
            };
        self.close_port(&ours).and(joined)
    }

    pub(super) fn check_root(&self, comm: CommId, root: i32) -> Result<bool> {
        let comm = self.comm(comm)?.expect_inter(false)?;
        let exists = comm.local.peer(root).map(|_| comm.rank == root);
        exists.ok_or_else(|| {
            error!(
                Root,
                "root {root} is not in {}, which has {} ranks",
                comm.label(),
                comm.local.len()
            )
        })
    }

    fn meet_by_call(
        &mut self,
        comm: CommId,
        root: i32,
        establish: impl FnOnce(&mut Self) -> Result<Call>,
    ) -> Result<CommId> {
        let call = self.check_root(comm, root)?.then(|| establish(self));
        let met = meet(self, comm, root, Ok(()), &mut |this, message| {
            let call = call.clone().expect("only the root swaps")?;
            this.say(call, &message)?;
            this.hear(comm, call, None)
        });
        if let Some(Ok(call)) = call {
            self.endpoint.ports()?.hang_up(call);
            self.poll();
        }
        met
    }

    /// Waits for a caller that is still there when it is answered.
    fn answer(&mut self, comm: CommId, port: &str, caller: Option<u64>) -> Result<Call> {
        let bar = |engine: &Engine| match caller
            .is_some_and(|job| engine.survival.has_lost_rank_of(job))
        {
            true => Some(error!(ProcFailed, "a spawned process has died")),
            false => bar_to_collectives(&engine.endpoint, engine, engine.comms.get(comm)?).cloned(),
        };
        loop {
            let look = |engine: &mut Engine| match bar(engine)
                .map_or_else(|| engine.endpoint.ports(), Err)
            {
                Ok(mut ports) if ports.has_port(port) => {
                    ports.accept(port).map(|(call, _)| Ok(call))
                }
                Err(cause) if cause.is_failure() => Some(Err(cause)),
                _ => Some(Err(not_open())),
            };
            let call = self.wait_until(Awaited::Event("a call of MPI_Comm_connect"), look)?;
            match self.say(call, &[]).and_then(|()| self.hear(comm, call, None)) {
                Ok(_) => return Ok(call),
                Err(_) => self.endpoint.ports()?.hang_up(call),
            }
        }
    }

    /// Calls a port, and confirms once it has answered. A zero `patience` has no limit.
    fn ring(&mut self, comm: CommId, port: &str, patience: Duration) -> Result<Call> {
        let call = self.endpoint.ports()?.call(port, &[]).map_err(port_error)?;
        let answered = self.hear(
            comm,
            call,
            Instant::now().checked_add(patience).filter(|_| !patience.is_zero()),
        );
        if answered.is_err() {
            self.endpoint.ports()?.hang_up(call);
        }
        answered.and_then(|_| self.say(call, &[])).map(|()| call)
    }

    fn say(&mut self, call: Call, message: &[u8]) -> Result<()> {
        self.endpoint.ports()?.say(call, message);
        self.poll();
        Ok(())
    }

    fn hear(&mut self, comm: CommId, call: Call, deadline: Option<Instant>) -> Result<Vec<u8>> {
        self.wait_until(Awaited::Polled("the other end of a port"), |engine| {
            let heard = engine.endpoint.ports().and_then(|mut it| it.hear(call).map_err(port_error)).transpose();
            let late = || port_error("nobody accepted the connection in time (mpi_connect_timeout, or the info key `timeout`)");
            let bar = || bar_to_collectives(&engine.endpoint, engine, engine.comms.get(comm)?).cloned().map(Err);
            heard.or_else(bar).or_else(|| deadline.is_some_and(|deadline| deadline <= Instant::now()).then(|| Err(late())))
        })
    }
}

/// Exactly as many bytes are read as the other end writes, so the socket is left as it was found.
fn swap_names(socket: BorrowedFd, ours: &str) -> std::io::Result<String> {
    let mut bytes = format!("{ours:MAX_PORT_NAME$}").into_bytes();
    for direction in [PollFlags::OUT, PollFlags::IN] {
        let mut done = 0;
        while done < bytes.len() {
            let moved = match direction {
                PollFlags::OUT => send(socket, &bytes[done..], SendFlags::NOSIGNAL),
                _ => recv(socket, &mut bytes[done..], RecvFlags::empty()).map(|(count, _)| count),
            };
            match moved {
                Ok(0) => return Err(std::io::ErrorKind::UnexpectedEof.into()),
                Ok(count) => done += count,
                Err(Errno::AGAIN | Errno::INTR) => {
                    _ = retry_on_intr(|| poll(&mut [PollFd::new(&socket, direction)], None))?
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
    Ok(String::from_utf8_lossy(&bytes).trim_end().into())
}

fn port_error(cause: impl Display) -> Error {
    error!(Port, "{cause}")
}

fn not_open() -> Error {
    port_error("this process has no such port open")
}
