//! Objects named by small integers, which can tell when they have been freed.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::{Index, IndexMut};

/// A key of this many bits fits every ABI's handles.
pub const HANDLE_BITS: u32 = 27;
const GENERATION_BITS: u32 = 4;
/// Marks a vacant slot, so that no key equals it.
const VACANT: u32 = 1 << 31;

/// The name of an object in a [`Table`]: an index and a generation. Index 0 names nothing.
pub trait Key: Copy {
    /// At most 31.
    const BITS: u32;
    const INDEX_BITS: u32 = Self::BITS - GENERATION_BITS;

    fn from_bits(bits: u32) -> Self;

    fn bits(self) -> u32;

    #[inline(always)]
    fn index(self) -> usize {
        (self.bits() & ((1 << Self::INDEX_BITS) - 1)) as usize
    }
}

/// Declares a [`Key`], of [`HANDLE_BITS`] unless another number follows its name.
#[macro_export]
macro_rules! key {
    ($(#[$about:meta])* $visibility:vis $name:ident) => {
        $crate::key!($(#[$about])* $visibility $name, $crate::HANDLE_BITS);
    };
    ($(#[$about:meta])* $visibility:vis $name:ident, $bits:expr) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        $visibility struct $name(u32);

        impl $name {
            #[inline(always)]
            pub const fn from_bits(bits: u32) -> Self {
                Self(bits & ((1 << $bits) - 1))
            }

            #[inline(always)]
            pub const fn bits(self) -> u32 {
                self.0
            }
        }

        impl $crate::Key for $name {
            const BITS: u32 = $bits;

            #[inline(always)]
            fn from_bits(bits: u32) -> Self {
                Self::from_bits(bits)
            }

            #[inline(always)]
            fn bits(self) -> u32 {
                self.bits()
            }
        }
    };
}

/// Objects of one kind. The first ones inserted get the keys 1, 2, 3 and so on.
pub struct Table<K, T> {
    slots: Vec<Slot<T>>,
    /// The next key of the slot that was vacated last, or 0.
    vacant: u32,
    len: usize,
    keys: PhantomData<K>,
}

/// The value is there unless the key has [`VACANT`] set. The rest of such a key is the next in the
/// chain of vacant slots.
struct Slot<T> {
    key: u32,
    value: MaybeUninit<T>,
}

/// Where the next object of a [`Table`] goes.
pub struct Vacancy<'a, T> {
    slot: &'a mut Slot<T>,
    key: u32,
    vacant: &'a mut u32,
    len: &'a mut usize,
}

impl<T> Vacancy<'_, T> {
    #[inline(always)]
    pub fn fill(self, value: T) {
        self.slot.value.write(value);
        *self.vacant = std::mem::replace(&mut self.slot.key, self.key) & !VACANT;
        *self.len += 1;
    }
}

impl<T> Drop for Slot<T> {
    fn drop(&mut self) {
        if self.key & VACANT == 0 {
            // SAFETY: the slot is occupied.
            unsafe { self.value.assume_init_drop() }
        }
    }
}

impl<K: Key, T> Default for Table<K, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Key, T> Table<K, T> {
    /// How many objects of one kind can exist at once.
    pub const CAPACITY: usize = (1 << K::INDEX_BITS) - 1;

    pub const fn new() -> Self {
        Self { slots: Vec::new(), vacant: 0, len: 0, keys: PhantomData }
    }

    /// Adds an object that the program has asked for.
    pub fn try_insert(&mut self, value: T) -> crate::Result<K> {
        self.check_room(Self::CAPACITY).map(|()| self.insert(value))
    }

    /// Fails if there are `limit` objects already.
    #[inline(always)]
    pub fn check_room(&self, limit: usize) -> crate::Result<()> {
        if self.len < limit { Ok(()) } else { Err(too_many::<K>(limit)) }
    }

    /// Adds an object that the library cannot do without. Past [`Self::CAPACITY`] the job ends, as
    /// it does when such an object finds no memory.
    #[inline(always)]
    pub fn insert(&mut self, value: T) -> K {
        let (key, place) = self.vacancy();
        place.fill(value);
        key
    }

    /// The first half of [`Self::insert`], after which nothing can fail. A value that is made only
    /// then is built in its place.
    #[inline(always)]
    pub fn vacancy(&mut self) -> (K, Vacancy<'_, T>) {
        let key = self.next_key();
        // SAFETY: the chain of vacant slots holds only their keys, and no slot is ever dropped.
        let slot = unsafe { self.slots.get_unchecked_mut(key.index()) };
        (key, Vacancy { slot, key: key.bits(), vacant: &mut self.vacant, len: &mut self.len })
    }

    /// The key that the next object will get.
    #[inline(always)]
    pub fn next_key(&mut self) -> K {
        if self.vacant == 0 {
            self.grow();
        }
        // SAFETY: it is a key, and none has index 0.
        unsafe { std::hint::assert_unchecked(self.vacant != 0 && self.vacant >> K::BITS == 0) };
        K::from_bits(self.vacant)
    }

    #[inline(always)]
    pub fn remove(&mut self, key: K) -> Option<T> {
        let slot = self.slots.get_mut(key.index()).filter(|slot| slot.key == key.bits())?;
        let next = K::from_bits(key.bits() + (1 << K::INDEX_BITS)).bits();
        slot.key = std::mem::replace(&mut self.vacant, next) | VACANT;
        self.len -= 1;
        // SAFETY: the slot was occupied, and is now marked as not.
        Some(unsafe { slot.value.assume_init_read() })
    }

    /// The same, and no key of that slot ever names an object again.
    pub fn retire(&mut self, key: K) -> Option<T> {
        let value = self.remove(key)?;
        self.vacant = std::mem::replace(&mut self.slots[key.index()].key, VACANT) & !VACANT;
        Some(value)
    }

    /// The object that now has the slot of `key`, which may have been freed.
    pub fn occupant(&self, key: K) -> Option<K> {
        let slot = self.slots.get(key.index()).filter(|slot| slot.key & VACANT == 0)?;
        Some(K::from_bits(slot.key))
    }

    #[inline(always)]
    pub fn get(&self, key: K) -> Option<&T> {
        let slot = self.slots.get(key.index()).filter(|slot| slot.key == key.bits())?;
        // SAFETY: no key equals that of a vacant slot.
        Some(unsafe { slot.value.assume_init_ref() })
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: K) -> Option<&mut T> {
        let slot = self.slots.get_mut(key.index()).filter(|slot| slot.key == key.bits())?;
        // SAFETY: as in `get`.
        Some(unsafe { slot.value.assume_init_mut() })
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, &T)> {
        let occupied = self.slots.iter().filter(|slot| slot.key & VACANT == 0);
        occupied.map(|slot| K::from_bits(slot.key)).map(|key| (key, &self[key]))
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.iter().map(|(_, value)| value)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[cold]
    fn grow(&mut self) {
        if let Err(cause) = self.check_room(Self::CAPACITY) {
            ferry_bootstrap::abort(1, &cause.message);
        }
        self.vacant = self.slots.len().max(1) as u32;
        let vacant = || Slot { key: VACANT, value: MaybeUninit::uninit() };
        self.slots.resize_with(self.vacant as usize + 1, vacant);
    }
}

#[cold]
fn too_many<K>(limit: usize) -> crate::Error {
    let kind = std::any::type_name::<K>().rsplit("::").next().unwrap_or_default();
    let kind = kind.trim_end_matches("Id");
    crate::error!(NoMem, "at most {limit} objects of kind {kind} can exist at once")
}

/// For keys that the library itself keeps alive.
impl<K: Key, T> Index<K> for Table<K, T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, key: K) -> &T {
        self.get(key).expect("an object in use was freed")
    }
}

impl<K: Key, T> IndexMut<K> for Table<K, T> {
    #[inline(always)]
    fn index_mut(&mut self, key: K) -> &mut T {
        self.get_mut(key).expect("an object in use was freed")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    key!(SmallId, 6);

    #[test]
    fn a_full_table_refuses_and_stays_usable() {
        let mut table = Table::<SmallId, u8>::new();
        let keys = [1, 2, 3].map(|value| table.try_insert(value).unwrap());
        assert_eq!(table.try_insert(4).unwrap_err().class, crate::ErrorClass::NoMem);
        table.remove(keys[1]);
        assert_eq!(table.try_insert(5).map(|key| table[key]).ok(), Some(5));
    }

    #[test]
    fn a_freed_key_does_not_name_its_successor() {
        let mut table = Table::<SmallId, _>::new();
        let first = table.insert("first");
        assert_eq!((first.bits(), table.remove(first)), (1, Some("first")));
        let second = table.insert("second");
        assert_eq!((second.index(), table.get(first), table[second]), (1, None, "second"));
        assert_eq!((table.remove(SmallId::from_bits(0)), table.remove(first)), (None, None));
        assert_eq!(table.len(), 1);
    }
}
