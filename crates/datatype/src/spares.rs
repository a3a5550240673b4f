//! Reuses the memory of freed datatypes.
//!
//! The C library would hand a large batch back to the kernel, and the page faults of the next batch
//! cost as much as making its types.

use std::sync::Arc;

use crate::error::Result;
use crate::{BoundsRule, Constructor, Datatype, Predefined};

/// About 16 MiB. A program that frees more at once may want that memory for itself.
const MAX_SPARES: usize = 1 << 16;

/// Allocations that nobody else refers to, and that own nothing.
#[derive(Default)]
pub struct Spares(Vec<Arc<Datatype>>);

impl Spares {
    /// Like [`Datatype::new`] under any `rule`. Remembers for decoding whether a large-count call
    /// was used.
    pub fn make(
        &mut self,
        constructor: Constructor,
        rule: BoundsRule,
        large_counts: bool,
    ) -> Result<Arc<Datatype>> {
        let datatype = Datatype::build(constructor, rule, large_counts)?;
        let Some(mut spare) = self.0.pop() else { return Ok(Arc::new(datatype)) };
        *Arc::get_mut(&mut spare).expect("a spare is not shared") = datatype;
        Ok(spare)
    }

    /// Drops `datatype`, and keeps its memory unless something still uses it.
    pub fn release(&mut self, mut datatype: Arc<Datatype>) {
        if let Some(unused) = Arc::get_mut(&mut datatype).filter(|_| self.0.len() < MAX_SPARES) {
            unused.clone_from(Datatype::predefined(Predefined::Byte));
            self.0.push(datatype);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn column(spares: &mut Spares, count: usize, of: &Arc<Datatype>) -> Arc<Datatype> {
        spares
            .make(Constructor::Contiguous { count, of: of.clone() }, BoundsRule::Standard, false)
            .unwrap()
    }

    #[test]
    fn a_spare_lets_go_of_what_it_was_built_on_and_serves_the_next_type() {
        let mut spares = Spares::default();
        let inner = column(&mut spares, 2, Datatype::predefined(Predefined::Int));
        let outer = column(&mut spares, 3, &inner);
        let place = Arc::as_ptr(&outer);
        spares.release(outer);
        assert_eq!(Arc::strong_count(&inner), 1);
        let next = column(&mut spares, 5, &inner);
        assert_eq!((Arc::as_ptr(&next), next.size()), (place, 40));
    }

    #[test]
    fn only_so_many_are_kept() {
        let (mut spares, int) = (Spares::default(), Datatype::predefined(Predefined::Int));
        let batch: Vec<_> = (0..=MAX_SPARES).map(|_| column(&mut spares, 2, int)).collect();
        batch.into_iter().for_each(|datatype| spares.release(datatype));
        assert_eq!(spares.0.len(), MAX_SPARES);
    }

    #[test]
    fn a_type_in_use_stays_as_it_is() {
        let mut spares = Spares::default();
        let used = column(&mut spares, 2, Datatype::predefined(Predefined::Int));
        spares.release(used.clone());
        let next = column(&mut spares, 5, &used);
        assert_eq!((used.size(), next.size()), (8, 40));
    }
}
