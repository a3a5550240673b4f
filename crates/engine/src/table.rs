//! Objects named by small integers, which can tell when they have been freed.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

/// With the generation, an index of this many bits fits every ABI's handles.
const HANDLE_INDEX: u32 = 23;
const GENERATION_BITS: u32 = 4;
/// Marks a vacant slot, so that no id equals it.
const VACANT: u32 = 1 << 31;

/// The name of an object in a [`Table`]: an index of `N` bits and a generation. Index 0 names nothing.
#[repr(transparent)]
pub struct Id<T, const N: u32 = HANDLE_INDEX>(u32, PhantomData<fn() -> T>);

impl<T, const N: u32> Id<T, N> {
    pub const BITS: u32 = N + GENERATION_BITS;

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
        (self.0 & ((1 << N) - 1)) as usize
    }
}

impl<T, const N: u32> Clone for Id<T, N> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const N: u32> Copy for Id<T, N> {}

impl<T, const N: u32> PartialEq for Id<T, N> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T, const N: u32> Eq for Id<T, N> {}

impl<T, const N: u32> std::hash::Hash for Id<T, N> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl<T, const N: u32> fmt::Debug for Id<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.index())
    }
}

/// Objects of one kind. The first ones inserted get the ids 1, 2, 3 and so on.
pub struct Table<T, const N: u32 = HANDLE_INDEX> {
    slots: Vec<Slot<T>>,
    /// The next ids of vacant slots.
    free: Vec<u32>,
}

struct Slot<T> {
    id: u32,
    value: Option<T>,
}

impl<T, const N: u32> Default for Table<T, N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const N: u32> Table<T, N> {
    /// How many objects of one kind can exist at once.
    pub const CAPACITY: usize = (1 << N) - 1;

    pub const fn new() -> Self {
        Self { slots: Vec::new(), free: Vec::new() }
    }

    /// Adds an object that the program has asked for.
    pub fn try_insert(&mut self, value: T) -> crate::Result<Id<T, N>> {
        self.check_room(0).map(|()| self.insert(value))
    }

    /// Fails unless there is room for one more, and for `reserve` after it.
    #[inline(always)]
    pub fn check_room(&self, reserve: usize) -> crate::Result<()> {
        let limit = Self::CAPACITY - reserve;
        if self.slots.len() <= limit || self.len() < limit {
            Ok(())
        } else {
            Err(too_many::<T>(limit))
        }
    }

    /// Adds an object that the library cannot do without. Past [`Self::CAPACITY`] the process ends,
    /// as it does when such an object finds no memory.
    #[inline(always)]
    pub fn insert(&mut self, value: T) -> Id<T, N> {
        self.insert_with(|| value)
    }

    /// As [`Self::insert`], building the value in its place.
    #[inline(always)]
    pub fn insert_with(&mut self, make: impl FnOnce() -> T) -> Id<T, N> {
        let bits = self.free.pop().unwrap_or_else(|| self.grow());
        self.occupy(Id::from_bits(bits), make)
    }

    /// As [`Self::insert_with`], if a slot is vacant.
    #[inline(always)]
    pub(crate) fn try_insert_with(&mut self, make: impl FnOnce() -> T) -> Option<Id<T, N>> {
        let bits = self.free.pop()?;
        Some(self.occupy(Id::from_bits(bits), make))
    }

    #[inline(always)]
    fn occupy(&mut self, id: Id<T, N>, make: impl FnOnce() -> T) -> Id<T, N> {
        let slot = &mut self.slots[id.index()];
        slot.id = id.0;
        // SAFETY: a plain store through a reference. The slot is vacant, so it needs no drop first.
        unsafe { std::ptr::from_mut(&mut slot.value).write(Some(make())) };
        id
    }

    #[inline(always)]
    pub fn remove(&mut self, id: Id<T, N>) -> Option<T> {
        self.vacate(id)?.take()
    }

    /// As [`Self::remove`], dropping the value in its place.
    #[inline(always)]
    pub fn free(&mut self, id: Id<T, N>) {
        if let Some(value) = self.vacate(id) {
            *value = None;
        }
    }

    /// As [`Self::free`], for a value that is known to own nothing.
    #[inline(always)]
    pub(crate) fn forget(&mut self, id: Id<T, N>) {
        if let Some(value) = self.vacate(id) {
            std::mem::forget(value.take());
        }
    }

    /// The object that now has the slot of `id`, which may have been freed.
    pub fn occupant(&self, id: Id<T, N>) -> Option<Id<T, N>> {
        let slot = self.slots.get(id.index()).filter(|slot| slot.id != VACANT)?;
        Some(Id::from_bits(slot.id))
    }

    #[inline(always)]
    pub fn get(&self, id: Id<T, N>) -> Option<&T> {
        self.slots.get(id.index()).filter(|slot| slot.id == id.0)?.value.as_ref()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: Id<T, N>) -> Option<&mut T> {
        self.slots.get_mut(id.index()).filter(|slot| slot.id == id.0)?.value.as_mut()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id<T, N>, &T)> {
        self.slots.iter().filter_map(|slot| Some((Id::from_bits(slot.id), slot.value.as_ref()?)))
    }

    pub fn len(&self) -> usize {
        self.slots.len().saturating_sub(1) - self.free.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    fn vacate(&mut self, id: Id<T, N>) -> Option<&mut Option<T>> {
        let slot = self.slots.get_mut(id.index()).filter(|slot| slot.id == id.0)?;
        slot.id = VACANT;
        self.free.push(id.0 + (1 << N));
        Some(&mut slot.value)
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        let index = self.slots.len().max(1);
        if index > Self::CAPACITY {
            eprintln!("Ferry MPI: {}", too_many::<T>(Self::CAPACITY));
            std::process::abort();
        }
        self.slots.resize_with(index + 1, || Slot { id: VACANT, value: None });
        index as u32
    }
}

#[cold]
fn too_many<T>(limit: usize) -> crate::Error {
    let kind = std::any::type_name::<T>().trim_end_matches('>').rsplit("::").next();
    crate::error!(
        NoMem,
        "at most {limit} objects of kind {} can exist at once",
        kind.unwrap_or_default()
    )
}

/// For ids that the engine itself keeps alive.
impl<T, const N: u32> Index<Id<T, N>> for Table<T, N> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: Id<T, N>) -> &T {
        self.get(id).expect("an object in use was freed")
    }
}

impl<T, const N: u32> IndexMut<Id<T, N>> for Table<T, N> {
    #[inline(always)]
    fn index_mut(&mut self, id: Id<T, N>) -> &mut T {
        self.get_mut(id).expect("an object in use was freed")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trying_to_insert_never_grows_the_table() {
        let mut table = Table::<_>::new();
        let first = table.insert(1);
        assert_eq!(table.try_insert_with(|| 2), None);
        table.free(first);
        assert_eq!(table.try_insert_with(|| 3).map(|id| (id.index(), table[id])), Some((1, 3)));
    }

    #[test]
    fn a_full_table_refuses_and_stays_usable() {
        let mut table = Table::<u8, 2>::new();
        let ids = [1, 2, 3].map(|value| table.try_insert(value).unwrap());
        assert_eq!(table.try_insert(4).unwrap_err().class, crate::ErrorClass::NoMem);
        table.free(ids[1]);
        assert!(table.check_room(1).is_err());
        assert_eq!(table.try_insert(5).map(|id| table[id]).ok(), Some(5));
    }

    #[test]
    fn a_freed_id_does_not_name_its_successor() {
        let mut table = Table::<_>::new();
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
