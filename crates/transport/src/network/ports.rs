//! The part of a network through which processes of different jobs meet.

pub use crate::tcp::{Call, MAX_PORT_NAME};

use crate::PeerId;
use crate::tcp::{Error, Tcp};

/// It can call and answer at ports and keep track of outsiders, but moves no frames.
pub struct Ports<'a>(pub(super) &'a mut Tcp);

impl Ports<'_> {
    /// See [`Tcp::listen_on_network`].
    pub fn listen_on_network(&mut self) -> Result<(), Error> {
        self.0.listen_on_network()
    }

    /// See [`Tcp::card`].
    pub fn address(&self) -> Vec<u8> {
        self.0.card()
    }

    /// See [`Tcp::open_port`].
    pub fn open_port(&mut self) -> Result<String, Error> {
        self.0.open_port()
    }

    /// See [`Tcp::has_port`].
    pub fn has_port(&self, name: &str) -> bool {
        self.0.has_port(name)
    }

    /// See [`Tcp::close_port`].
    pub fn close_port(&mut self, name: &str) -> bool {
        self.0.close_port(name)
    }

    /// See [`Tcp::call`].
    pub fn call(&mut self, name: &str, message: &[u8]) -> Result<Call, Error> {
        self.0.call(name, message)
    }

    /// See [`Tcp::accept`].
    pub fn accept(&mut self, name: &str) -> Option<(Call, Vec<u8>)> {
        self.0.accept(name)
    }

    /// See [`Tcp::say`].
    pub fn say(&mut self, call: Call, message: &[u8]) {
        self.0.say(call, message)
    }

    /// See [`Tcp::hear`].
    pub fn hear(&mut self, call: Call) -> Result<Option<Vec<u8>>, Error> {
        self.0.hear(call)
    }

    /// See [`Tcp::hang_up`].
    pub fn hang_up(&mut self, call: Call) {
        self.0.hang_up(call)
    }

    /// See [`Tcp::add_outsider`].
    pub fn add_outsider(
        &mut self,
        id: PeerId,
        name: (u64, u32),
        host: &str,
        card: &[u8],
        key: &[u8; 32],
    ) -> Result<(), Error> {
        self.0.add_outsider(id, name, host, card, key)
    }

    /// See [`Tcp::forget_if_unused`].
    pub fn forget_if_unused(&mut self, id: PeerId) -> bool {
        self.0.forget_if_unused(id)
    }

    /// See [`Tcp::has_left`].
    pub fn has_left(&self, id: PeerId) -> bool {
        self.0.has_left(id)
    }

    /// See [`Tcp::set_spare`].
    pub fn set_spare(&mut self, is_spare: bool) {
        self.0.set_spare(is_spare)
    }

    /// See [`Tcp::withdraw_from`].
    pub fn withdraw_from(&mut self, id: PeerId) {
        self.0.withdraw_from(id)
    }

    /// See [`Tcp::acknowledge_all`].
    pub fn acknowledge_all(&mut self) {
        self.0.acknowledge_all()
    }
}
