//! A user's memory, seen as a run of packed bytes.

mod layout;
mod on_device;

pub use on_device::Location;

use ferry_datatype::Datatype;
use ferry_transport::sm::copy_bytes;
use layout::Layout;
use std::mem::MaybeUninit;
use std::sync::Arc;

/// Address, count and datatype as one value. The promise that the memory is valid is made once,
/// when it is built.
#[derive(Clone)]
pub struct Buffer {
    base: *mut u8,
    len: usize,
    /// For data that is scattered or in GPU memory: its type, and the packed offset at which this buffer starts.
    layout: Option<Layout>,
    start: usize,
}

// SAFETY: MPI lends the memory to the library, not to one thread of it.
unsafe impl Send for Buffer {}
// SAFETY: as above; the engine's lock orders all access.
unsafe impl Sync for Buffer {}

impl Default for Buffer {
    fn default() -> Self {
        Self::empty()
    }
}

impl Buffer {
    /// No bytes at all.
    #[inline(always)]
    pub const fn empty() -> Self {
        Self { base: std::ptr::null_mut(), len: 0, layout: None, start: 0 }
    }

    /// # Safety
    /// `base` is valid for `len` bytes, and writable if received into, for as long as this buffer
    /// or an operation given it is in use.
    #[inline(always)]
    pub const unsafe fn bytes(base: *const u8, len: usize) -> Self {
        Self { base: base.cast_mut(), len, layout: None, start: 0 }
    }

    /// `count` items of `datatype`, whose packed size the caller has checked to fit.
    ///
    /// # Safety
    /// As for [`Self::bytes`], for every byte of the type map.
    #[inline(always)]
    pub unsafe fn typed(base: *const u8, count: usize, datatype: &Arc<Datatype>) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::typed_in(Location::HOST, base, count, datatype) }
    }

    /// The same for items that may be in GPU memory.
    ///
    /// # Safety
    /// As for [`Self::typed`].
    #[inline(always)]
    pub unsafe fn typed_in(
        location: Location,
        base: *const u8,
        count: usize,
        datatype: &Arc<Datatype>,
    ) -> Self {
        let (base, len) = (base.cast_mut(), count * datatype.size());
        match datatype.dense_offset(count).filter(|_| location == Location::HOST) {
            Some(offset) => {
                Self { base: base.wrapping_offset(offset), len, layout: None, start: 0 }
            }
            None => Self { base, len, layout: Some(Layout::new(datatype, location)), start: 0 },
        }
    }

    /// The packed size.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The address of the bytes, if they are one run that the processor can load and store.
    #[inline(always)]
    pub fn dense(&self) -> Option<*mut u8> {
        self.layout.is_none().then_some(self.base)
    }

    /// Whether both are the same run of one or more bytes.
    #[inline(always)]
    pub fn is_same(&self, other: &Self) -> bool {
        self.base == other.base
            && self.len == other.len
            && !self.is_empty()
            && (self.layout.is_none() && other.layout.is_none() || self.is_same_on_device(other))
    }

    /// The same value, made anew. A hot path hands this to a cold one, so that its own can stay in registers.
    #[inline(always)]
    pub fn rebuilt(mut self) -> Self {
        Self { layout: self.layout.take(), ..self }
    }

    /// Whether scattered data of `len` packed bytes would end inside a basic element.
    #[inline(always)]
    pub fn would_split_element(&self, len: usize) -> bool {
        #[inline(never)]
        fn splits(datatype: &Datatype, room: usize, len: usize) -> bool {
            datatype.dense_offset(room / datatype.size()).is_none()
                && datatype.elements_in(len).is_none()
        }
        self.layout.as_ref().is_some_and(|it| {
            self.start == 0 && len < self.len && splits(it.datatype(), self.len, len)
        })
    }

    /// `len` packed bytes from `offset` on.
    #[inline(always)]
    pub fn slice(&self, offset: usize, len: usize) -> Self {
        self.check(offset, len);
        match &self.layout {
            None => Self { base: self.base.wrapping_add(offset), len, layout: None, start: 0 },
            Some(layout) => {
                std::hint::cold_path();
                Self {
                    base: self.base,
                    len,
                    layout: Some(layout.clone()),
                    start: self.start + offset,
                }
            }
        }
    }

    /// Packs `len` bytes from `offset` on.
    ///
    /// # Safety
    /// `to` is writable for `len` bytes.
    #[inline(always)]
    pub unsafe fn read(&self, offset: usize, to: *mut u8, len: usize) {
        self.check(offset, len);
        // SAFETY: the range is inside the buffer, and the caller vouches for `to`.
        unsafe {
            match &self.layout {
                None => copy_bytes(self.base.wrapping_add(offset), to, len),
                Some(it) => on_device::pack(
                    it.datatype(),
                    it.location(),
                    self.base,
                    self.start + offset,
                    to,
                    len,
                ),
            }
        }
    }

    /// Unpacks `len` bytes at `offset`.
    ///
    /// # Safety
    /// `from` is readable for `len` bytes.
    #[inline(always)]
    pub unsafe fn write(&self, offset: usize, from: *const u8, len: usize) {
        self.check(offset, len);
        // SAFETY: the range is inside the buffer, and the caller vouches for `from`.
        unsafe {
            match &self.layout {
                None => copy_bytes(from, self.base.wrapping_add(offset), len),
                Some(it) => on_device::unpack(
                    it.datatype(),
                    it.location(),
                    self.base,
                    self.start + offset,
                    from,
                    len,
                ),
            }
        }
    }

    /// The packed bytes.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut packed = Vec::with_capacity(self.len);
        // SAFETY: `read` fills the capacity that was just reserved.
        unsafe {
            self.read(0, packed.as_mut_ptr(), self.len);
            packed.set_len(self.len);
        }
        packed
    }

    /// Unpacks `packed` at the start of the buffer.
    pub fn fill_from(&self, packed: &[u8]) {
        // SAFETY: a slice is readable.
        unsafe { self.write(0, packed.as_ptr(), packed.len()) }
    }

    /// Fills `external` with the items in external32. They are the datatype and count that this was made from.
    pub fn to_external32(
        &self,
        (datatype, count): (&Datatype, usize),
        external: &mut [u8],
    ) -> crate::Result<()> {
        Ok(datatype.to_external32(count, external, |packed| {
            self.slice(packed.start, packed.len()).to_vec()
        })?)
    }

    /// The reverse.
    pub fn fill_from_external32(&self, (datatype, count): (&Datatype, usize), external: &[u8]) {
        datatype.read_external32(count, external, |offset, packed| {
            self.slice(offset, packed.len()).fill_from(packed)
        })
    }

    /// Copies all of `source` to the start of the buffer.
    pub fn copy_from(&self, source: &Self) {
        const STAGE: usize = 8 << 10;
        self.check(0, source.len);
        // SAFETY: every range is inside its buffer or the stage.
        unsafe {
            match (source.dense(), self.dense()) {
                (Some(from), Some(to)) if from == to => {}
                (Some(from), _) => self.write(0, from, source.len),
                (None, Some(to)) => source.read(0, to, source.len),
                (None, None) if self.is_on_device() || source.is_on_device() => {
                    self.copy_with_device(source)
                }
                (None, None) => {
                    let mut stage = MaybeUninit::<[u8; STAGE]>::uninit();
                    for offset in (0..source.len).step_by(STAGE) {
                        let len = STAGE.min(source.len - offset);
                        source.read(offset, stage.as_mut_ptr().cast(), len);
                        self.write(offset, stage.as_ptr().cast(), len);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn check(&self, offset: usize, len: usize) {
        assert!(
            offset <= self.len && len <= self.len - offset,
            "an access past the end of a buffer"
        );
    }
}
