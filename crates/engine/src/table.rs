//! Objects named by small integers, which can tell when they have been freed.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

const INDEX_BITS: u32 = 23;
const GENERATION_BITS: u32 = 4;
const INDEX_MASK: u32 = (1 << INDEX_BITS) - 1;
/// Marks a vacant slot, so that no id equals it.
const VACANT: u32 = 1 << 31;

/// The name of an object in a [`Table`]: an index and a generation, in 27 bits so that it fits
/// every ABI's handles. Index 0 names nothing.
#[repr(transparent)]
pub struct Id<T>(u32, PhantomData<fn() -> T>);

impl<T> Id<T> {
    pub const BITS: u32 = INDEX_BITS + GENERATION_BITS;

    #[inline(always)]
    pub const fn from_bits(bits: u32) -> Self {
        Self(bits & ((1 << Self::BITS) - 1), PhantomData)
    }

    #[inline(always)]
    pub const fn bits(self) -> u32 {
        self.0
    }

    #[inline(always)]
    pub const fn index(self) -> usize {
        (self.0 & INDEX_MASK) as usize
    }
}

impl<T> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Id<T> {}

impl<T> PartialEq for Id<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Id<T> {}

impl<T> std::hash::Hash for Id<T> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl<T> fmt::Debug for Id<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.index())
    }
}

/// Objects of one kind. The first ones inserted get the ids 1, 2, 3 and so on.
pub struct Table<T> {
    slots: Vec<Slot<T>>,
    /// The next ids of vacant slots.
    free: Vec<u32>,
}

struct Slot<T> {
    id: u32,
    value: Option<T>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Table<T> {
    /// How many objects of one kind can exist at once.
    pub const CAPACITY: usize = INDEX_MASK as usize;

    pub const fn new() -> Self {
        Self { slots: Vec::new(), free: Vec::new() }
    }

    /// # Panics
    /// With an [`Error`](crate::Error) for the user, past [`Self::CAPACITY`].
    #[inline(always)]
    pub fn insert(&mut self, value: T) -> Id<T> {
        self.insert_with(|| value)
    }

    /// As [`Self::insert`], building the value in its place.
    #[inline(always)]
    pub fn insert_with(&mut self, make: impl FnOnce() -> T) -> Id<T> {
        let bits = self.free.pop().unwrap_or_else(|| self.grow());
        self.occupy(Id::from_bits(bits), make)
    }

    /// As [`Self::insert_with`] if a slot is vacant, for callers that may not unwind.
    #[inline(always)]
    pub(crate) fn try_insert_with(&mut self, make: impl FnOnce() -> T) -> Option<Id<T>> {
        let bits = self.free.pop()?;
        Some(self.occupy(Id::from_bits(bits), make))
    }

    #[inline(always)]
    fn occupy(&mut self, id: Id<T>, make: impl FnOnce() -> T) -> Id<T> {
        let slot = &mut self.slots[id.index()];
        slot.id = id.0;
        // SAFETY: a plain store through a reference. The slot is vacant, so it needs no drop first.
        unsafe { std::ptr::from_mut(&mut slot.value).write(Some(make())) };
        id
    }

    #[inline(always)]
    pub fn remove(&mut self, id: Id<T>) -> Option<T> {
        self.vacate(id)?.take()
    }

    /// As [`Self::remove`], dropping the value in its place.
    #[inline(always)]
    pub fn free(&mut self, id: Id<T>) {
        if let Some(value) = self.vacate(id) {
            *value = None;
        }
    }

    /// As [`Self::free`], for a value that is known to own nothing.
    #[inline(always)]
    pub(crate) fn forget(&mut self, id: Id<T>) {
        if let Some(value) = self.vacate(id) {
            std::mem::forget(value.take());
        }
    }

    /// The object that now has the slot of `id`, which may have been freed.
    pub fn occupant(&self, id: Id<T>) -> Option<Id<T>> {
        let slot = self.slots.get(id.index()).filter(|slot| slot.id != VACANT)?;
        Some(Id::from_bits(slot.id))
    }

    #[inline(always)]
    pub fn get(&self, id: Id<T>) -> Option<&T> {
        self.slots.get(id.index()).filter(|slot| slot.id == id.0)?.value.as_ref()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: Id<T>) -> Option<&mut T> {
        self.slots.get_mut(id.index()).filter(|slot| slot.id == id.0)?.value.as_mut()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id<T>, &T)> {
        self.slots.iter().filter_map(|slot| Some((Id::from_bits(slot.id), slot.value.as_ref()?)))
    }

    pub fn len(&self) -> usize {
        self.slots.len().saturating_sub(1) - self.free.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    fn vacate(&mut self, id: Id<T>) -> Option<&mut Option<T>> {
        let slot = self.slots.get_mut(id.index()).filter(|slot| slot.id == id.0)?;
        slot.id = VACANT;
        self.free.push(id.0 + (1 << INDEX_BITS));
        Some(&mut slot.value)
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        let index = self.slots.len().max(1);
        let kind = std::any::type_name::<T>().rsplit("::").next().unwrap_or_default();
        if index > Self::CAPACITY {
            let limit = Self::CAPACITY;
            let error =
                crate::error!(NoMem, "at most {limit} objects of kind {kind} can exist at once");
            // Only the C interface catches this. Unlike `panic!`, it would otherwise be silent.
            eprintln!("Ferry MPI: {error}");
            std::panic::resume_unwind(Box::new(error));
        }
        self.slots.resize_with(index + 1, || Slot { id: VACANT, value: None });
        index as u32
    }
}

/// For ids that the engine itself keeps alive.
impl<T> Index<Id<T>> for Table<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: Id<T>) -> &T {
        self.get(id).expect("an object in use was freed")
    }
}

impl<T> IndexMut<Id<T>> for Table<T> {
    #[inline(always)]
    fn index_mut(&mut self, id: Id<T>) -> &mut T {
        self.get_mut(id).expect("an object in use was freed")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trying_to_insert_never_grows_the_table() {
        let mut table = Table::new();
        let first = table.insert(1);
        assert_eq!(table.try_insert_with(|| 2), None);
        table.free(first);
        assert_eq!(table.try_insert_with(|| 3).map(|id| (id.index(), table[id])), Some((1, 3)));
    }

    #[test]
    fn a_freed_id_does_not_name_its_successor() {
        let mut table = Table::new();
        let first = table.insert("first");
        assert_eq!((first.bits(), table.remove(first)), (1, Some("first")));
        let second = table.insert("second");
        assert_eq!(
            (second.index(), table.get(first), table.get(second)),
            (1, None, Some(&"second"))
        );
        assert_eq!(
            (table.get(Id::from_bits(0)).copied(), table.remove(first), table.len()),
            (None, None, 1)
        );
    }
}
