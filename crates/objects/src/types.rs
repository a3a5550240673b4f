//! The datatypes that a program holds handles to.

use crate::{Objects, Posting};
use ferry_datatype::{BoundsRule, Constructor, Datatype, Predefined};
use ferry_endpoint::{Buffer, Error, Location, Result, Table, device, error};
use std::sync::{Arc, Once};

ferry_endpoint::key!(pub TypeId);

impl TypeId {
    pub const fn predefined(which: Predefined) -> Self {
        Self::from_bits(which as u32 + 1)
    }
}

/// A handle's view of a datatype. Operations hold the datatype itself, so freeing is always safe.
pub struct TypeEntry {
    pub datatype: Arc<Datatype>,
    pub name: Option<String>,
    pub posted_size: Posting,
    committed: bool,
    /// The size, for a committed type of which any number are one run from the base address. No type has
    /// one if buffers may be in GPU memory, so the look for that costs other programs nothing.
    plain_size: Option<std::num::NonZeroU32>,
}

impl TypeEntry {
    pub fn new(datatype: Arc<Datatype>) -> Self {
        Self {
            datatype,
            name: None,
            posted_size: Posting::default(),
            committed: false,
            plain_size: None,
        }
    }

    pub fn commit(&mut self) {
        self.committed = true;
        if self.datatype.dense_offset(2) == Some(0) && !device::is_expected() {
            self.plain_size =
                u32::try_from(self.datatype.size()).ok().and_then(std::num::NonZeroU32::new);
        }
    }

    pub fn is_committed(&self) -> bool {
        self.committed
    }
}

pub(crate) fn predefined() -> Table<TypeId, TypeEntry> {
    let mut table = Table::new();
    for &which in Predefined::ALL.iter() {
        let id = table.insert(TypeEntry::new(Arc::clone(Datatype::predefined(which))));
        debug_assert_eq!(id, TypeId::predefined(which));
        table[id].commit();
    }
    table
}

impl Objects {
    /// A handle to a new datatype, which is not yet committed.
    pub fn make_type(
        &mut self,
        constructor: Constructor,
        rule: BoundsRule,
        large_counts: bool,
    ) -> Result<TypeId> {
        let datatype = self.spare_types.make(constructor, rule, large_counts)?;
        self.types.try_insert(TypeEntry::new(datatype))
    }

    pub fn free_type(&mut self, id: TypeId) {
        if let Some(entry) = self.types.remove(id) {
            self.spare_types.release(entry.datatype);
        }
    }

    /// A committed handle to `datatype`: the only one if the type is permanent, else a new one.
    pub fn type_handle(&mut self, datatype: Arc<Datatype>) -> Result<TypeId> {
        if let Some(named) = datatype.as_predefined() {
            return Ok(TypeId::predefined(named));
        }
        if datatype.is_permanent() {
            let description = datatype.to_bytes();
            let mut peers = self
                .types
                .iter()
                .filter(|(_, entry)| entry.datatype.combiner() == datatype.combiner());
            if let Some((id, _)) = peers.find(|(_, entry)| entry.datatype.to_bytes() == description)
            {
                return Ok(id);
            }
        }
        let mut entry = TypeEntry::new(datatype);
        entry.commit();
        self.types.try_insert(entry)
    }

    /// A datatype, committed or not.
    #[inline]
    pub fn datatype(&self, id: TypeId) -> Result<&Arc<Datatype>> {
        Ok(&self.type_entry(id)?.datatype)
    }

    pub fn type_entry_mut(&mut self, id: TypeId) -> Result<&mut TypeEntry> {
        let id = self.live_type(id)?;
        Ok(&mut self.types[id])
    }

    #[inline(always)]
    pub fn type_entry(&self, id: TypeId) -> Result<&TypeEntry> {
        match self.types.get(id) {
            Some(entry) => Ok(entry),
            None => self.successor(id),
        }
    }

    #[cold]
    fn successor(&self, id: TypeId) -> Result<&TypeEntry> {
        Ok(&self.types[self.live_type(id)?])
    }

    /// The datatype that `id` stands for. Other MPIs give a freed handle to the next datatype, and some
    /// programs work only because a copy of it then names that one. They get the same, and a warning.
    #[inline(never)]
    pub fn live_type(&self, id: TypeId) -> Result<TypeId> {
        static WARNED: Once = Once::new();
        let Some(live) = self.types.occupant(id) else {
            return Err(error!(Type, "the datatype is null, freed or not a datatype"));
        };
        if live != id {
            WARNED.call_once(|| {
                ferry_bootstrap::warn(
                    "a datatype handle was used after MPI_Type_free; as on other MPIs, it is taken \
                     for the datatype that has since been made in its place",
                )
            });
        }
        Ok(live)
    }

    /// A datatype that may be used to communicate.
    #[inline(always)]
    pub fn committed_type(&self, id: TypeId) -> Result<&Arc<Datatype>> {
        let entry = self.type_entry(id)?;
        if entry.committed { Ok(&entry.datatype) } else { Err(uncommitted()) }
    }

    /// `count` items at `base`, which is null for `MPI_BOTTOM`, that `call` was given.
    ///
    /// # Safety
    /// As for [`Buffer::typed`].
    #[inline(always)]
    pub unsafe fn buffer(
        &self,
        base: *const u8,
        count: usize,
        id: TypeId,
        call: &'static &'static str,
    ) -> Result<Buffer> {
        let is_usual = count <= i32::MAX as usize && (!base.is_null() || count == 0);
        // SAFETY: the caller's promise. The product of two 32-bit numbers fits.
        unsafe {
            match self.types.get(id).and_then(|entry| entry.plain_size) {
                Some(size) if is_usual => Ok(Buffer::bytes(base, count * size.get() as usize)),
                _ => {
                    std::hint::cold_path();
                    let (datatype, location) = self.check_unusual_buffer(base, count, id, call)?;
                    Ok(Buffer::typed_in(location, base, count, datatype))
                }
            }
        }
    }

    #[inline(never)]
    fn check_unusual_buffer(
        &self,
        base: *const u8,
        count: usize,
        id: TypeId,
        call: &'static &'static str,
    ) -> Result<(&Arc<Datatype>, Location)> {
        let datatype = self.committed_type(id)?;
        let size = datatype.size();
        let Some(len) = count.checked_mul(size).filter(|&len| len <= isize::MAX as usize) else {
            return Err(error!(
                Count,
                "{count} items of {size} bytes are more than memory can hold"
            ));
        };
        if len > 0 && base.is_null() && datatype.true_lb() == 0 {
            return Err(error!(Buffer, "the buffer is a null pointer, but the count is {count}"));
        }
        Ok((datatype, Location::of(base, count, datatype, call)))
    }
}

#[cold]
fn uncommitted() -> Error {
    error!(Type, "the datatype has not been committed")
}
