//! Notes: messages between the libraries of two ranks, which belong to no communicator.
//!
//! One may overtake another, and one for a dead peer is dropped.

use crate::{
    Buffer, CommId, Context, Destination, Endpoint, Envelope, HANDLER_LANE, Handler, Notice,
    PeerId, Receive, RequestId, Source, TO_HANDLER,
};

/// The handler's lane of the number that no object has.
const NOTE_CONTEXT: Context = HANDLER_LANE;

impl Endpoint {
    /// The peer gets it as a [`Notice::Note`].
    pub fn send_note(&mut self, peer: PeerId, note: Vec<u8>) {
        let envelope = Envelope { context: NOTE_CONTEXT, source: 0, tag: TO_HANDLER };
        let send =
            self.start_send_owned(CommId::SELF, Destination { peer, envelope, signature: 0 }, note);
        self.detach(send);
    }

    /// As [`Handler::on_message`], which gets all but notes.
    #[inline]
    pub(crate) fn handle(
        &mut self,
        handler: &mut dyn Handler,
        (peer, envelope): (PeerId, Envelope),
        signature: u32,
        data: &[u8],
    ) {
        match envelope.context {
            NOTE_CONTEXT => self.requests.announce(Notice::Note(peer, data.into())),
            _ => handler.on_message(self, envelope, signature, data),
        }
    }

    /// As [`Handler::expect`], in the same way.
    pub(crate) fn expect(
        &mut self,
        handler: &mut dyn Handler,
        from: Source,
        signature: u32,
        len: usize,
    ) -> RequestId {
        let (NOTE_CONTEXT, Some(peer)) = (from.pattern.context, from.peer) else {
            return handler.expect(self, from, signature, len);
        };
        let mut note = vec![0; len];
        // SAFETY: the continuation keeps the bytes until the receive is done.
        let buffer = unsafe { Buffer::bytes(note.as_mut_ptr(), len) };
        let id = self.unposted_receive(Receive::new(from, buffer));
        self.then(id, move |endpoint, _| {
            if endpoint.death_of(peer).is_none() {
                endpoint.requests.announce(Notice::Note(peer, note.into()));
            }
        });
        id
    }
}
