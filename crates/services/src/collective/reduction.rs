//! Applying an operator to packed bytes, and the memory that a run borrows for its own use.

use super::Reduction;
use ferry_datatype::{Datatype, Kernel, Operator};
use ferry_endpoint::{Buffer, Error, Result, error};
use ferry_objects::{Objects, Op, TypeId, UserFunction};
use std::sync::Arc;

const KEPT_MEMORY: usize = 8 << 20;

/// So many bytes are never more items than a user's function can be told of.
const MOST_PLAIN: usize = i32::MAX as usize;

/// An operator bound to a datatype.
#[derive(Clone, Copy)]
pub(super) enum Reducer {
    Predefined(Operator, Kernel),
    /// Only a run that pauses applies it, and that has a [`UserReducer`].
    User {
        element: usize,
        commutative: bool,
    },
}

/// A hold on the user's operator and its datatype, which the program may free meanwhile.
pub(super) struct UserReducer {
    function: Arc<UserFunction>,
    id: TypeId,
    datatype: Arc<Datatype>,
}

impl Reducer {
    #[inline(always)]
    pub(super) fn new(objects: &Objects, (op, id): Reduction) -> Result<Self> {
        let datatype = objects.committed_type(id)?;
        match objects.op(op)? {
            Op::Predefined(operator @ (Operator::Replace | Operator::NoOp)) => {
                Err(one_sided_only(*operator))
            }
            &Op::Predefined(operator) => {
                Ok(Self::Predefined(operator, Op::kernel(operator, datatype)?))
            }
            &Op::User { commutative, .. } => {
                Ok(Self::User { element: datatype.size(), commutative })
            }
        }
    }

    #[inline(always)]
    pub(super) fn element(&self) -> usize {
        match self {
            Self::Predefined(_, kernel) => kernel.element_size(),
            Self::User { element, .. } => *element,
        }
    }

    #[inline(always)]
    pub(super) fn is_commutative(&self) -> bool {
        !matches!(self, Self::User { commutative: false, .. })
    }

    #[inline(always)]
    pub(super) fn operator(&self) -> Option<Operator> {
        if let Self::Predefined(operator, _) = self { Some(*operator) } else { None }
    }
}

/// What applies the user's operator to a left operand and a right one, which it overwrites, wherever they lie.
#[inline(never)]
pub fn user_operator(
    objects: &Objects,
    with: Reduction,
) -> Result<impl FnOnce([Buffer; 2]) -> Result<()> + use<>> {
    let user = UserReducer::new(objects, with)?.expect("the caller has seen that it is the user's");
    Ok(move |[left, right]: [Buffer; 2]| {
        user.apply([left, right.clone(), right], &mut Default::default())
    })
}

#[cold]
fn one_sided_only(operator: Operator) -> Error {
    error!(Op, "{} is for one-sided calls only", operator.name())
}

impl UserReducer {
    /// None if the operator is predefined.
    #[inline]
    pub(super) fn new(objects: &Objects, (op, id): Reduction) -> Result<Option<Self>> {
        let Op::User { function, .. } = objects.op(op)? else { return Ok(None) };
        let datatype = Arc::clone(objects.committed_type(id)?);
        Ok(Some(Self { function: Arc::clone(function), id, datatype }))
    }

    /// Gives the user's function a new handle, which the caller frees, if the program has freed the
    /// datatype's own.
    pub(super) fn revive_datatype(&mut self, objects: &mut Objects) -> Option<Result<TypeId>> {
        let Self { id, datatype, .. } = self;
        if objects.types.get(*id).is_some_and(|entry| Arc::ptr_eq(&entry.datatype, datatype)) {
            return None;
        }
        Some(objects.type_handle(Arc::clone(datatype)).inspect(|&new| *id = new))
    }

    /// `out = left op right`, on contiguous packed bytes. The user's function sees its own layout,
    /// and overwrites its right operand.
    pub(super) fn apply(
        &self,
        [left, right, out]: [Buffer; 3],
        [for_left, for_right]: &mut [Memory; 2],
    ) -> Result<()> {
        let (size, start) = (self.datatype.size(), self.datatype.dense_offset(usize::MAX));
        if let (Some(start), Some(input), Some(inout), 1..=MOST_PLAIN) =
            (start, left.dense(), out.dense(), out.len())
            && input != inout
        {
            out.copy_from(&right);
            let [input, inout] = [input, inout].map(|packed| packed.wrapping_offset(-start));
            (self.function)(input, inout, out.len() / size, self.id);
            return Ok(());
        }
        let piece = size.saturating_mul(i32::MAX as usize);
        for offset in (0..out.len()).step_by(piece) {
            let [left, right, out] =
                [&left, &right, &out].map(|it| it.slice(offset, piece.min(out.len() - offset)));
            let count = out.len() / self.datatype.size();
            // Even one item is laid out anew if it has padding, which the function may write.
            let base = |packed: &Buffer| {
                Some(packed.dense()?.wrapping_offset(-self.datatype.dense_offset(usize::MAX)?))
            };
            let (input, inout) = (base(&left), base(&out).filter(|_| out.dense() != left.dense()));
            let input = input.map_or_else(|| for_left.lay_out(&self.datatype, count), Ok)?;
            let inout = inout.map_or_else(|| for_right.lay_out(&self.datatype, count), Ok)?;
            // SAFETY: each base leads to `count` items, in a packed buffer or in memory of ours.
            let [operand, result] =
                [input, inout].map(|base| unsafe { Buffer::typed(base, count, &self.datatype) });
            operand.copy_from(&left);
            result.copy_from(&right);
            (self.function)(input, inout, count, self.id);
            out.copy_from(&result);
        }
        Ok(())
    }
}

#[repr(align(64))]
struct Line(#[allow(dead_code, reason = "it is reached through pointers")] [u8; 64]);

/// Bytes that start on a cache line. They are zeroed at first, since a mismatched collective may
/// leave some unfilled and still pass them to the program's operator.
#[derive(Default)]
pub(super) struct Memory(Vec<Line>);

impl Memory {
    /// `len` bytes, which stay in place until the next call.
    pub(super) fn lend(&mut self, len: usize) -> Result<Buffer> {
        // SAFETY: a run keeps its memory, and asks for no more, until its transfers have ended.
        Ok(unsafe { Buffer::bytes(self.reserve(len)?, len) })
    }

    /// Whether these together are too much to keep for a later collective.
    #[inline(always)]
    pub(super) fn are_large<'a>(blocks: impl IntoIterator<Item = &'a Self>) -> bool {
        blocks.into_iter().map(|it| it.0.capacity()).sum::<usize>()
            > KEPT_MEMORY / size_of::<Line>()
    }

    fn reserve(&mut self, len: usize) -> Result<*mut u8> {
        if self.capacity() < len {
            self.0 = Vec::new();
            let failure =
                |_| error!(NoMem, "there is no memory for a temporary buffer of {len} bytes");
            self.0.try_reserve_exact(len.div_ceil(size_of::<Line>())).map_err(failure)?;
            self.0.resize_with(self.0.capacity(), || Line([0; 64]));
        }
        Ok(self.0.as_mut_ptr().cast())
    }

    fn capacity(&self) -> usize {
        self.0.capacity() * size_of::<Line>()
    }

    /// The base address of `count` items that lie in this memory. C code may assign whole
    /// structures, so their padding is in it too.
    fn lay_out(&mut self, datatype: &Datatype, count: usize) -> Result<*mut u8> {
        let span = datatype
            .span(count)
            .ok_or_else(|| error!(Count, "{count} items span more than memory"))?;
        let padding = datatype.extent().unsigned_abs().next_multiple_of(size_of::<Line>());
        let before = padding + span.start.rem_euclid(size_of::<Line>() as isize) as usize;
        Ok(self
            .reserve(before + span.len() + padding)?
            .wrapping_add(before)
            .wrapping_offset(-span.start))
    }
}
