//! Collectives. Each body serves the blocking, the nonblocking and the persistent form, and looks only
//! at the arguments that are significant on this rank.

pub(crate) mod movement;
pub(crate) mod neighbourhood;
pub(crate) mod reductions;

use ferry_engine::Buffer;
use smallvec::SmallVec;

use crate::prelude::*;

/// A buffer for each peer.
type Blocks = SmallVec<[Buffer; 16]>;

/// The datatype of a v form, or those of a w form.
#[derive(Clone, Copy)]
enum Types {
    One(In<TypeId>),
    Each(Array<TypeId>),
}

/// One side of a v or w form.
#[derive(Clone, Copy)]
struct Spread(Address, Array<usize>, Array<isize>, Types);

impl Spread {
    /// Lists the blocks in `room`, since moving such a list costs as much as a small collective.
    #[inline(always)]
    fn blocks<'a>(self, call: &Call, peers: usize, room: &'a mut Blocks) -> Result<&'a [Buffer]> {
        let Self(address, counts, displacements, types) = self;
        call.buffer_of(address, 0, TypeId::predefined(ferry_datatype::Predefined::Byte))?;
        for peer in 0..peers {
            let (count, displacement): (usize, isize) =
                (counts.at(peer)?.get()?, displacements.at(peer)?.get()?);
            let (datatype, unit) = match types {
                Types::One(one) => (one.get()?, call.committed_type(one.get()?)?.extent()),
                Types::Each(_) if count == 0 => {
                    room.push(Buffer::empty());
                    continue;
                }
                Types::Each(each) => (each.at(peer)?.get()?, 1),
            };
            // An empty block may lie anywhere, and its place in a null buffer could pass for a sentinel.
            let offset = if count == 0 { 0 } else { displacement.wrapping_mul(unit) };
            room.push(call.buffer_of(address.offset(offset), count, datatype)?);
        }
        Ok(room)
    }
}

/// What a rank does in a collective with a root.
#[derive(Clone, Copy)]
struct Role {
    is_root: bool,
    /// Whether it has a block of its own, which the ranks of an intercommunicator's root group do not.
    takes_part: bool,
    peers: usize,
}

impl Role {
    #[inline(always)]
    fn new(call: &Call, on: Launch, root: i32) -> Result<Self> {
        let comm = call.comm(on.comm)?;
        let is_root = root == if comm.is_inter { MPI_ROOT } else { comm.rank };
        Ok(Self { is_root, takes_part: root >= 0, peers: comm.remote.len() })
    }

    /// The rank's own block, or `None` for `MPI_IN_PLACE`.
    #[inline(always)]
    fn own(self, call: &Call, data: Data) -> Result<Option<Buffer>> {
        if self.takes_part { unless_in_place(call, data) } else { Ok(Some(Buffer::empty())) }
    }

    /// The root's buffer of one block for each peer.
    fn all(self, call: &Call, data: Data) -> Result<Buffer> {
        if self.is_root { repeated(call, data, self.peers) } else { Ok(Buffer::empty()) }
    }

    /// The same in a v form.
    #[inline(always)]
    fn each<'a>(self, call: &Call, spread: Spread, room: &'a mut Blocks) -> Result<&'a [Buffer]> {
        if self.is_root { spread.blocks(call, self.peers, room) } else { Ok(&[]) }
    }
}

#[inline(always)]
fn unless_in_place(call: &Call, data: Data) -> Result<Option<Buffer>> {
    if data.is_in_place() { Ok(None) } else { call.buffer(data).map(Some) }
}

/// `blocks` times the data, one after the other.
#[inline(always)]
fn repeated(call: &Call, data: Data, blocks: usize) -> Result<Buffer> {
    call.buffer_of(data.address, data.count.get()?.saturating_mul(blocks), data.datatype.get()?)
}
