//! Attribute keys, and the values that programs cache under them on communicators, datatypes and windows.

use std::cell::UnsafeCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use ferry_engine::Posting;
use hashbrown::HashTable;

use crate::fortran::HeldInteger;
use crate::glance::Topic;
use crate::prelude::*;

/// The numbers of the keys that programs create, which pass through `family::KEYVAL` unchanged.
const NUMBERS: RangeInclusive<i32> = 1024..=0xff_ffff;

/// Given an object, a key and a value, returns an error code and the value for the duplicate, if it gets one.
pub(crate) type CopyCallback = Box<dyn Fn(Object, i32, Word) -> (i32, Option<Word>) + Send + Sync>;
/// Given an object, a key and a value, returns an error code.
pub(crate) type DeleteCallback = Box<dyn Fn(Object, i32, Word) -> i32 + Send + Sync>;

struct Callbacks {
    copy: CopyCallback,
    delete: DeleteCallback,
}

/// A key, which lives until it is freed and no attribute uses it. The program may use it until then.
struct Key {
    kind: HandleKind,
    callbacks: Arc<Callbacks>,
    is_freed: bool,
    attributes: usize,
}

struct Attribute {
    place: Place,
    value: Word,
    /// Greater for those set later.
    serial: u64,
    posting: Posting,
    _integer: Option<HeldInteger>,
}

/// An object and the number of a key, in one word.
#[derive(Clone, Copy, PartialEq)]
struct Place(u64);

impl Place {
    #[inline(always)]
    fn new(Object { kind, bits }: Object, number: i32) -> Self {
        Self((kind as u64) << 60 | u64::from(bits) << 32 | u64::from(number as u32))
    }

    #[inline(always)]
    fn hash(self) -> u64 {
        self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(24)
    }
}

struct Registry {
    keys: BTreeMap<i32, Key>,
    last_number: i32,
    attributes: HashTable<Attribute>,
    /// The keys of each object's attributes, oldest first.
    order: BTreeMap<(Object, u64), i32>,
    last_serial: u64,
}

/// Libraries ask for attributes in their inner loops, so the engine's lock serves for this too.
struct Guarded(UnsafeCell<Registry>);

// SAFETY: it is reached only by one who holds the engine.
unsafe impl Sync for Guarded {}

static REGISTRY: Guarded = Guarded(UnsafeCell::new(Registry {
    keys: BTreeMap::new(),
    last_number: 0,
    attributes: HashTable::new(),
    order: BTreeMap::new(),
    last_serial: 0,
}));

#[inline(always)]
fn registry(_: &mut Call) -> &mut Registry {
    // SAFETY: the call is borrowed for as long, and so can neither let go of the engine nor ask again.
    unsafe { &mut *REGISTRY.0.get() }
}

impl Registry {
    #[inline(never)]
    fn key(&mut self, kind: HandleKind, number: i32) -> Result<&mut Key> {
        let problem = match self.keys.get_mut(&number) {
            Some(key) if key.kind == kind => return Ok(key),
            Some(key) => {
                format!("key {number} was made for an MPI_{:?}, not an MPI_{kind:?}", key.kind)
            }
            None => match family::KEYVAL.name(number) {
                Some(name) => format!("{name} cannot be used here"),
                None => format!("key {number} was freed or never made"),
            },
        };
        fail(ErrorClass::Keyval, problem)
    }

    #[inline(always)]
    fn value(&self, object: Object, number: i32) -> Option<Word> {
        let place = Place::new(object, number);
        self.attributes.find(place.hash(), |it| it.place == place).map(|it| it.value)
    }

    fn keys_of(&self, object: Object) -> impl DoubleEndedIterator<Item = i32> {
        self.order.range((object, 0)..=(object, u64::MAX)).map(|(_, &number)| number)
    }

    /// Counts one more attribute of a key, which so outlives the callbacks that run before [`Self::insert`].
    fn hold(&mut self, kind: HandleKind, number: i32) -> Result<Arc<Callbacks>> {
        let key = self.key(kind, number)?;
        key.attributes += 1;
        Ok(Arc::clone(&key.callbacks))
    }

    fn release(&mut self, number: i32) {
        let key = self.keys.get_mut(&number).expect("it is held");
        key.attributes -= 1;
        if key.attributes == 0 && key.is_freed {
            self.keys.remove(&number);
        }
    }

    /// The attribute takes over the caller's hold on its key.
    fn insert(&mut self, object: Object, number: i32, value: Word, _integer: Option<HeldInteger>) {
        self.remove(object, number);
        self.last_serial += 1;
        let (place, serial) = (Place::new(object, number), self.last_serial);
        self.order.insert((object, serial), number);
        let attribute = Attribute { place, value, serial, posting: Posting::default(), _integer };
        self.attributes.insert_unique(place.hash(), attribute, |it| it.place.hash());
    }

    fn remove(&mut self, object: Object, number: i32) {
        let place = Place::new(object, number);
        if let Ok(entry) = self.attributes.find_entry(place.hash(), |it| it.place == place) {
            self.order.remove(&(object, entry.remove().0.serial));
            self.release(number);
        }
    }
}

pub(crate) fn create_key(
    call: &mut Call,
    kind: HandleKind,
    copy: CopyCallback,
    delete: DeleteCallback,
) -> Result<i32> {
    let registry = registry(call);
    // Numbers come round as late as they can, so that a stale one is noticed.
    let mut candidates =
        ((registry.last_number + 1).max(*NUMBERS.start())..=*NUMBERS.end()).chain(NUMBERS);
    let Some(number) = candidates.find(|number| !registry.keys.contains_key(number)) else {
        return fail(ErrorClass::NoMem, "too many attribute keys");
    };
    registry.last_number = number;
    let callbacks = Arc::new(Callbacks { copy, delete });
    registry.keys.insert(number, Key { kind, callbacks, is_freed: false, attributes: 0 });
    Ok(number)
}

pub(crate) fn free_key(call: &mut Call, kind: HandleKind, number: i32) -> Result<()> {
    let registry = registry(call);
    let key = registry.key(kind, number)?;
    key.is_freed = true;
    if key.attributes == 0 {
        registry.keys.remove(&number);
    }
    Ok(())
}

#[inline(always)]
pub(crate) fn get(call: &mut Call, object: Object, number: i32) -> Result<Option<Word>> {
    let (face, registry, place) = (call.face, registry(call), Place::new(object, number));
    let Some(found) = registry.attributes.find_mut(place.hash(), |it| it.place == place) else {
        return registry.key(object.kind, number).map(|_| None);
    };
    if object.kind == HandleKind::Comm {
        Topic::Attribute(number).post(face, object, found.value as usize, &mut found.posting);
    }
    Ok(Some(found.value))
}

pub(crate) fn set(call: &mut Call, object: Object, number: i32, value: Word) -> Result<()> {
    registry(call).hold(object.kind, number)?;
    let integer = HeldInteger::behind(value);
    delete(call, object, number).inspect_err(|_| registry(call).release(number))?;
    registry(call).insert(object, number, value, integer);
    Ok(())
}

/// Deletes an attribute if it is set, unless its callback fails.
pub(crate) fn delete(call: &mut Call, object: Object, number: i32) -> Result<()> {
    let callbacks = Arc::clone(&registry(call).key(object.kind, number)?.callbacks);
    let Some(value) = registry(call).value(object, number) else { return Ok(()) };
    let code = call.unlocked(|| (callbacks.delete)(object, number, value));
    callback_result("attribute delete", code)?;
    registry(call).remove(object, number);
    Ok(())
}

impl Call {
    /// Gives `new`, a duplicate, the attributes of `old` that their callbacks choose. On failure it has none.
    pub fn copy_attributes<T: Handle>(&mut self, old: T, new: T) -> Result<()> {
        let (old, numbers) =
            (old.object(), registry(self).keys_of(old.object()).collect::<Vec<_>>());
        for number in numbers {
            // An earlier callback may have deleted it.
            let Some(value) = registry(self).value(old, number) else { continue };
            let (callbacks, _integer) =
                (registry(self).hold(old.kind, number)?, HeldInteger::behind(value));
            let (code, copy) = self.unlocked(|| (callbacks.copy)(old, number, value));
            match copy.filter(|_| code == MPI_SUCCESS) {
                Some(copy) => {
                    registry(self).insert(new.object(), number, copy, HeldInteger::behind(copy))
                }
                None => registry(self).release(number),
            }
            if code != MPI_SUCCESS {
                // The first failure is the one to report.
                _ = self.delete_attributes(new);
                while let Some(number) = self.newest_key(new) {
                    registry(self).remove(new.object(), number);
                }
                return callback_result("attribute copy", code);
            }
        }
        Ok(())
    }

    /// Deletes the attributes of an object that is about to be freed, newest first.
    pub fn delete_attributes(&mut self, id: impl Handle) -> Result<()> {
        while let Some(number) = self.newest_key(id) {
            delete(self, id.object(), number)?;
        }
        Ok(())
    }

    fn newest_key(&mut self, id: impl Handle) -> Option<i32> {
        registry(self).keys_of(id.object()).next_back()
    }
}

/// Exports the predefined attribute callbacks, which are real functions in the older ABIs.
#[macro_export]
macro_rules! export_attribute_callbacks {
    (dup: $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(_: Handle, _: i32, _: isize, value: isize, copy: &mut isize, flag: &mut i32) -> i32 {
            (*copy, *flag) = (value, 1);
            0
        }
    )*};
    (null_copy: $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(_: Handle, _: i32, _: isize, _: isize, _: isize, flag: &mut i32) -> i32 {
            *flag = 0;
            0
        }
    )*};
    (null_delete: $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(_: Handle, _: i32, _: isize, _: isize) -> i32 {
            0
        }
    )*};
}
