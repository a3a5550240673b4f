//! A datatype that finds items in a section.

use super::Refusal;
use super::layout::{Layout, Loop, runs_in};
use crate::arguments::out;
use crate::{Word, c};

/// A datatype of the standard face, the only one with `mpi_f08`. An operation that uses it may outlive it.
pub struct Datatype(Word);

impl Datatype {
    /// One item of this is the first `count` of `item` in the section.
    pub fn of_section(layout: &Layout, count: Word, item: Word) -> Result<Self, Refusal> {
        let [mut lower, mut extent, mut first, mut reach]: [Word; 4] = [0; 4];
        // SAFETY: each call writes two `MPI_Aint`s.
        unsafe {
            if c::PMPI_Type_get_extent(item, out(&mut lower), out(&mut extent)) == 0 {
                c::PMPI_Type_get_true_extent(item, out(&mut first), out(&mut reach));
            }
        }
        if extent <= 0 || first < 0 || first + reach > extent || layout.run as Word % extent != 0 {
            return Err(Refusal::ItemsSpanGaps);
        }
        let items = Items { item, in_run: layout.run / extent as usize };
        if count as usize > items.in_run * runs_in(&layout.loops) {
            return Err(Refusal::TooSmall);
        }
        let mut section = items.first(count as usize, &layout.loops);
        // SAFETY: the call takes the address of a handle.
        unsafe { c::PMPI_Type_commit(out(&mut section.0)) };
        Ok(section)
    }

    pub fn handle(&self) -> Word {
        self.0
    }

    fn new(constructor: impl FnOnce(Word) -> i32) -> Self {
        let mut handle = 0;
        constructor(out(&mut handle));
        Self(handle)
    }
}

impl Drop for Datatype {
    fn drop(&mut self) {
        // SAFETY: the call takes the address of a handle.
        unsafe { c::PMPI_Type_free(out(&mut self.0)) };
    }
}

struct Items {
    item: Word,
    in_run: usize,
}

impl Items {
    /// Whole turns of the outermost loop, and then the start of one more.
    fn first(&self, count: usize, loops: &[Loop]) -> Datatype {
        let Some((&Loop { stride, .. }, inner)) = loops.split_last() else {
            // SAFETY: the call writes one handle.
            return Datatype::new(|new| unsafe {
                c::PMPI_Type_contiguous_c(count as Word, self.item, new)
            });
        };
        let in_turn = self.in_run * runs_in(inner);
        let (turn, turns) = (self.first(in_turn, inner), (count / in_turn) as Word);
        // SAFETY: the call writes one handle.
        let whole = Datatype::new(|new| unsafe {
            c::PMPI_Type_create_hvector_c(turns, 1, stride, turn.0, new)
        });
        if count.is_multiple_of(in_turn) {
            return whole;
        }
        let rest = self.first(count % in_turn, inner);
        let mut arrays = [[1, 1], [0, turns * stride], [whole.0, rest.0]];
        let [lengths, places, types] = arrays.each_mut().map(out);
        // SAFETY: the three arrays have two words each, and the call writes one handle.
        Datatype::new(|new| unsafe { c::PMPI_Type_create_struct_c(2, lengths, places, types, new) })
    }
}
