//! Attribute keys, and the values that programs cache under them on communicators, datatypes and windows.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::fortran::HeldInteger;
use crate::prelude::*;

/// The numbers of the keys that programs create, which pass through `family::KEYVAL` unchanged.
const NUMBERS: RangeInclusive<i32> = 1024..=0xff_ffff;

/// Given an object, a key and a value, returns an error code and the value for the duplicate, if it gets one.
pub(crate) type CopyCallback = Box<dyn Fn(Object, i32, Word) -> (i32, Option<Word>) + Send + Sync>;
/// Given an object, a key and a value, returns an error code.
pub(crate) type DeleteCallback = Box<dyn Fn(Object, i32, Word) -> i32 + Send + Sync>;

/// A key, which lives until it is freed and no attribute uses it.
struct Key {
    number: i32,
    kind: HandleKind,
    copy: CopyCallback,
    delete: DeleteCallback,
}

#[derive(Clone)]
struct Attribute {
    key: Arc<Key>,
    value: Word,
    _integer: Option<HeldInteger>,
}

impl Attribute {
    fn new(key: Arc<Key>, value: Word) -> Self {
        Self { key, value, _integer: HeldInteger::behind(value) }
    }
}

struct Registry {
    /// The keys that the program has not freed.
    held: BTreeMap<i32, Arc<Key>>,
    /// The keys that it has, which it may go on using while attributes keep them alive.
    freed: BTreeMap<i32, Weak<Key>>,
    last_number: i32,
    /// Each object's attributes, oldest first.
    attributes: BTreeMap<Object, Vec<Attribute>>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    held: BTreeMap::new(),
    freed: BTreeMap::new(),
    last_number: 0,
    attributes: BTreeMap::new(),
});

pub(crate) fn create_key(
    kind: HandleKind,
    copy: CopyCallback,
    delete: DeleteCallback,
) -> Result<i32> {
    let mut registry = REGISTRY.lock();
    // Numbers come round as late as they can, so that a stale one is noticed.
    let mut candidates =
        ((registry.last_number + 1).max(*NUMBERS.start())..=*NUMBERS.end()).chain(NUMBERS);
    let Some(number) =
        candidates.find(|n| !registry.held.contains_key(n) && !registry.freed.contains_key(n))
    else {
        return fail(ErrorClass::NoMem, "too many attribute keys");
    };
    registry.last_number = number;
    registry.held.insert(number, Arc::new(Key { number, kind, copy, delete }));
    Ok(number)
}

pub(crate) fn free_key(kind: HandleKind, number: i32) -> Result<()> {
    let key = key(kind, number)?;
    let mut registry = REGISTRY.lock();
    registry.held.remove(&number);
    registry.freed.retain(|_, key| key.strong_count() > 0);
    registry.freed.insert(number, Arc::downgrade(&key));
    Ok(())
}

pub(crate) fn get(object: Object, number: i32) -> Result<Option<Word>> {
    key(object.kind, number)?;
    let registry = REGISTRY.lock();
    let mut attributes = registry.attributes.get(&object).into_iter().flatten();
    Ok(attributes.find(|attribute| attribute.key.number == number).map(|attribute| attribute.value))
}

pub(crate) fn set(call: &mut Call, object: Object, number: i32, value: Word) -> Result<()> {
    let attribute = Attribute::new(key(object.kind, number)?, value);
    delete(call, object, number)?;
    REGISTRY.lock().attributes.entry(object).or_default().push(attribute);
    Ok(())
}

/// Deletes an attribute if it is set, unless its callback fails.
pub(crate) fn delete(call: &mut Call, object: Object, number: i32) -> Result<()> {
    let key = key(object.kind, number)?;
    let Some(value) = get(object, number)? else { return Ok(()) };
    let code = call.unlocked(|| (key.delete)(object, number, value));
    callback_result("attribute delete", code)?;
    let mut registry = REGISTRY.lock();
    if let Some(attributes) = registry.attributes.get_mut(&object) {
        attributes.retain(|attribute| attribute.key.number != number);
        if attributes.is_empty() {
            registry.attributes.remove(&object);
        }
    }
    Ok(())
}

impl Call {
    /// Gives `new`, a duplicate, the attributes of `old` that their callbacks choose. On failure it has none.
    pub fn copy_attributes<T: Handle>(&mut self, old: T, new: T) -> Result<()> {
        let attributes = REGISTRY.lock().attributes.get(&old.object()).cloned().unwrap_or_default();
        for Attribute { key, value, _integer } in attributes {
            let (code, copy) = self.unlocked(|| (key.copy)(old.object(), key.number, value));
            if code != MPI_SUCCESS {
                // The first failure is the one to report.
                _ = self.delete_attributes(new);
                REGISTRY.lock().attributes.remove(&new.object());
                return callback_result("attribute copy", code);
            }
            if let Some(value) = copy {
                REGISTRY
                    .lock()
                    .attributes
                    .entry(new.object())
                    .or_default()
                    .push(Attribute::new(key, value));
            }
        }
        Ok(())
    }

    /// Deletes the attributes of an object that is about to be freed, newest first.
    pub fn delete_attributes(&mut self, id: impl Handle) -> Result<()> {
        let newest = || Some(REGISTRY.lock().attributes.get(&id.object())?.last()?.key.number);
        while let Some(number) = newest() {
            delete(self, id.object(), number)?;
        }
        Ok(())
    }
}

fn key(kind: HandleKind, number: i32) -> Result<Arc<Key>> {
    let registry = REGISTRY.lock();
    let found =
        registry.held.get(&number).cloned().or_else(|| registry.freed.get(&number)?.upgrade());
    let problem = match (found, family::KEYVAL.name(number)) {
        (Some(key), _) if key.kind == kind => return Ok(key),
        (Some(key), _) => {
            format!("key {number} was made for an MPI_{:?}, not an MPI_{kind:?}", key.kind)
        }
        (None, Some(name)) => format!("{name} cannot be used here"),
        (None, None) => format!("key {number} was freed or never made"),
    };
    fail(ErrorClass::Keyval, problem)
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
