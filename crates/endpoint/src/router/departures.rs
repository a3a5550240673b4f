//! Handing frames and bulk data to a peer's transport.

use super::checksum::Checksums;
use super::{Route, Router, dispatch};
use crate::{Buffer, PeerId};
use ferry_transport::{
    Access, BulkKey, Fragment, Header, Keys, Limits, MIN_FRAGMENT, Token, Transport, WithinHost,
    on_network,
};

/// Smaller fragments than this cost more than their overlap gains.
const MIN_PIPELINED_FRAGMENT: usize = 8 << 10;

/// The part of a buffer that goes in one frame.
#[derive(Clone, Copy)]
pub(crate) struct Piece<'a> {
    pub(crate) data: &'a Buffer,
    pub(crate) offset: usize,
    pub(crate) len: usize,
    /// Non-zero for data that goes to several peers.
    pub(crate) share: u64,
    /// It need not keep its place among the other frames.
    pub(crate) is_unordered: bool,
}

impl Piece<'_> {
    #[inline(always)]
    fn fill(self) -> impl FnOnce(*mut u8) {
        // SAFETY: the transport gives room for `len` bytes.
        move |room| unsafe { self.data.read(self.offset, room, self.len) }
    }

    #[inline(always)]
    fn send_by(self, transport: &mut impl Transport, peer: PeerId, header: Header) -> bool {
        let Self { data, offset, len, share, is_unordered: can_wait } = self;
        let source = data.dense().map(|data| data.wrapping_add(offset).cast_const());
        let fragment =
            Fragment { len, source, key: (share != 0).then_some((share, offset)), can_wait };
        // SAFETY: the piece is inside the buffer, which is lent for this call.
        unsafe { transport.try_send_data(peer, header, fragment, self.fill()) }
    }
}

impl Router {
    /// The sizes at which the protocol for `peer` changes.
    #[inline]
    pub fn limits(&self, peer: PeerId) -> Limits {
        let limits = match self.route(peer) {
            Route::Local(local) => return self.sm.limits(local.into()),
            Route::CheckedLocal(local) => self.sm.limits(local.into()),
            Route::Loopback => self.loopback.limits(peer),
            Route::Network(index) => {
                on_network!(&self.networks[usize::from(index)], |it| it.limits(peer))
            }
            // Nothing can be sent under these, so they only need to be valid.
            Route::Unmet => Limits { fragment: 2 * MIN_FRAGMENT, eager: 0, bulk: usize::MAX },
        };
        if self.is_checked(peer) {
            Checksums::narrow(limits)
        } else if self.is_striped(peer) || self.is_screened() {
            Limits { bulk: usize::MAX, ..limits }
        } else {
            limits
        }
    }

    /// The largest message that goes to `peer` as one frame, with no request.
    #[inline]
    pub(crate) fn whole_limit(&mut self, peer: PeerId) -> usize {
        match self.is_checked(peer) {
            true => self.limits(peer).whole(),
            false => dispatch!(self, self.route(peer), peer, |it, id| it.whole_limit(id), 0),
        }
    }

    /// The size in which to cut a message. On shared memory, fragments let the receiver's copy
    /// overlap the sender's, but each costs a few passages of a cache line. So only data that is
    /// slow to pack is cut finely.
    #[inline]
    pub(crate) fn fragment_size(&self, peer: PeerId, data: &Buffer) -> usize {
        let largest = self.limits(peer).fragment;
        if self.local(peer).is_some() {
            let pieces = if data.dense().is_some() { 2 } else { 8 };
            (data.len() / pieces).next_power_of_two().max(MIN_PIPELINED_FRAGMENT).min(largest)
        } else {
            largest
        }
    }

    /// Sends all of `data` as one frame, if it is small enough and there is room.
    #[inline(always)]
    pub(crate) fn try_send_whole(&mut self, peer: PeerId, header: Header, data: &Buffer) -> bool {
        let piece = Piece { data, offset: 0, len: data.len(), share: 0, is_unordered: false };
        piece.len <= self.whole_limit(peer) && self.try_send_piece(peer, header, piece)
    }

    /// The same, if that takes no more than a slot of shared memory that is known to be free.
    #[inline(always)]
    pub(crate) fn try_send_slot(&mut self, peer: PeerId, header: Header, data: &Buffer) -> bool {
        let (Some(local), Some(from)) = (self.local(peer), data.dense()) else { return false };
        // SAFETY: the data is lent for this call.
        unsafe { self.sm.try_send_slot(local, header, from, data.len()) }
    }

    /// Asks for the slot that the next frame to `peer` will take. Asked about several peers before it
    /// writes to any, the processor waits for all their cache lines at once.
    #[inline]
    pub(crate) fn prepare_slot(&mut self, peer: PeerId) {
        self.local(peer).inspect(|&local| self.sm.prepare_slot(local));
    }

    #[inline(always)]
    pub(crate) fn try_send_piece(&mut self, peer: PeerId, header: Header, piece: Piece) -> bool {
        match self.local(peer) {
            Some(local) => piece.send_by(&mut self.sm, local, header),
            None => self.try_send_piece_afar(peer, header, piece),
        }
    }

    #[inline(never)]
    fn try_send_piece_afar(&mut self, peer: PeerId, header: Header, piece: Piece) -> bool {
        if self.is_checked(peer) {
            return self.try_send(peer, header, piece.len, piece.fill());
        }
        let (is_striped, rail) = (piece.is_unordered && self.is_striped(peer), self.stripes.rail);
        let due = self.stripes.due + self.stripes.share;
        let fits = |rail: u8| {
            on_network!(&self.networks[usize::from(rail)], |it| piece.len
                <= it.limits(peer).fragment)
        };
        let takes_rail = is_striped && due >= 100 && fits(rail);
        let route = if takes_rail { Route::Network(rail) } else { self.route(peer) };
        let is_sent = dispatch!(
            self,
            route,
            peer,
            |it, id| piece.send_by(it, id, header),
            self.meet_soon(peer)
        );
        if is_sent && is_striped {
            self.stripes.due = due % 100;
        }
        if self.detours.are_taken() {
            self.send_detoured();
        }
        self.tally.count_sent(route, peer, is_sent, piece.len)
    }

    /// Sends a frame whose `len` bytes `fill` writes.
    pub(crate) fn try_send(
        &mut self,
        peer: PeerId,
        header: Header,
        len: usize,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        let (route, is_checked) = (self.route(peer), self.is_checked(peer));
        let sealed_len = if is_checked { Checksums::sealed_len(len) } else { len };
        let checksums = self.checksums.as_mut().filter(|_| is_checked);
        let fill = |room: *mut u8| match checksums {
            None => fill(room),
            // SAFETY: the transport gives room for the sealed length.
            Some(sums) => unsafe {
                room.copy_from(sums.seal(peer, &header, len, fill).as_ptr(), sealed_len)
            },
        };
        let is_sent = dispatch!(
            self,
            route,
            peer,
            |it, id| it.try_send(id, header, sealed_len, fill),
            self.meet_soon(peer)
        );
        if self.detours.are_taken() {
            self.send_detoured();
        }
        self.tally.count_sent(route, peer, is_sent, sealed_len)
    }

    fn meet_soon(&mut self, peer: PeerId) -> bool {
        self.to_meet.push_back(peer);
        false
    }

    pub(crate) fn unattended_room(&mut self, peer: PeerId) -> usize {
        dispatch!(self, self.route(peer), peer, |it, _id| it.unattended_room(), 0)
    }

    pub(crate) fn frames_may_beat_bulk(&mut self, peer: PeerId) -> bool {
        dispatch!(self, self.route(peer), peer, |it, id| it.frames_may_beat_bulk(id), false)
    }

    /// # Safety
    /// As for [`Transport::expect_bulk`].
    pub(crate) unsafe fn expect_bulk(
        &mut self,
        peer: PeerId,
        token: Token,
        to: *mut u8,
        len: usize,
    ) -> Option<BulkKey> {
        // SAFETY: the caller's promise.
        let key = unsafe {
            dispatch!(
                self,
                self.route(peer),
                peer,
                |it, id| it.expect_bulk(id, token, to, len),
                None
            )
        };
        key.inspect(|_| self.tally.begin_bulk(self.routes[peer as usize], peer, token, 0))
    }

    /// # Safety
    /// As for [`Transport::send_bulk`].
    pub(crate) unsafe fn send_bulk(
        &mut self,
        peer: PeerId,
        token: Token,
        key: BulkKey,
        data: *const u8,
        len: usize,
    ) -> bool {
        let route = self.route(peer);
        // SAFETY: the caller's promise.
        let is_started = unsafe {
            dispatch!(self, route, peer, |it, id| it.send_bulk(id, token, key, data, len), false)
        };
        is_started.then(|| self.tally.begin_bulk(route, peer, token, len)).is_some()
    }

    /// See [`Transport::push_tag`]. Pushed data would go round a check or a second rail.
    pub(crate) fn push_tag(&mut self, peer: PeerId, len: usize) -> Option<u64> {
        (!self.checks_frames() && !self.is_striped(peer)).then_some(())?;
        dispatch!(self, self.route(peer), peer, |it, id| it.push_tag(id, len), None)
    }

    /// # Safety
    /// As for [`Transport::push`].
    pub(crate) unsafe fn push(
        &mut self,
        peer: PeerId,
        token: Token,
        tag: u64,
        data: *const u8,
        len: usize,
    ) {
        let route = self.route(peer);
        // SAFETY: the caller's promise.
        unsafe { dispatch!(self, route, peer, |it, id| it.push(id, token, tag, data, len), ()) };
        self.tally.begin_push(route, peer, token, len);
    }

    /// # Safety
    /// As for [`Transport::expect_push`].
    pub(crate) unsafe fn expect_push(
        &mut self,
        peer: PeerId,
        token: Token,
        tag: u64,
        to: *mut u8,
        len: usize,
    ) {
        let route = self.route(peer);
        // The transport's word to the sender that it is done counts as a frame.
        self.tally.count_sent(route, peer, true, 0);
        self.tally.begin_bulk(route, peer, token, 0);
        // SAFETY: the caller's promise.
        unsafe {
            dispatch!(self, route, peer, |it, id| it.expect_push(id, token, tag, to, len), ())
        }
    }

    /// Opens memory to remote access by the best network, unless frames must be checked.
    ///
    /// # Safety
    /// As for [`Transport::expose`].
    pub unsafe fn expose(&mut self, id: u32, start: *mut u8, len: usize) -> Keys {
        let best = self.networks.first_mut().filter(|_| !self.checks_frames);
        best.map_or(Keys::default(), |best| {
            // SAFETY: the caller's promise.
            on_network!(best, |it| unsafe { it.expose(id, start, len) })
        })
    }

    /// Takes back what [`Self::expose`] opened, if it did.
    pub fn conceal(&mut self, id: u32) {
        self.networks.iter_mut().take(1).for_each(|best| on_network!(best, |it| it.conceal(id)));
    }

    /// # Safety
    /// As for [`Transport::try_access`].
    pub(crate) unsafe fn try_access(&mut self, access: Access, token: Token) -> bool {
        let best = self.networks.first_mut().filter(|_| !self.checks_frames);
        let Some(best) = best else { return false };
        // SAFETY: the caller's promise.
        let is_started = unsafe { on_network!(best, |it| it.try_access(access, token)) };
        is_started
            .then(|| self.tally.begin_bulk(Route::Network(0), access.peer, token, access.len))
            .is_some()
    }
}
