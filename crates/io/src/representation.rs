//! How elements are stored in a file, and conversion between that and memory.

use std::collections::HashMap;
use std::sync::Arc;

use ferry_datatype::{Datatype, Predefined};
use ferry_engine::{Buffer, Entered, Result, TypeId, error};

/// The items that a program reads into or writes from.
pub struct Memory {
    base: *mut u8,
    count: usize,
    handle: TypeId,
    datatype: Arc<Datatype>,
    pub(crate) buffer: Buffer,
}

impl Memory {
    /// # Safety
    /// As for [`Buffer::typed`].
    pub unsafe fn new(
        engine: &Entered,
        base: *mut u8,
        count: usize,
        handle: TypeId,
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        let buffer = unsafe { engine.buffer(base, count, handle, engine.call_name) }?;
        Ok(Self { base, count, handle, datatype: engine.datatype(handle)?.clone(), buffer })
    }

    /// Runs `work` on these items, or on a copy if they are in GPU memory, which the program's code
    /// cannot read. What it changes of the first `changed` packed bytes is kept.
    fn on_host(&self, changed: usize, work: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let Some(span) = self.datatype.span(self.count).filter(|_| self.buffer.is_on_device())
        else {
            return work(self);
        };
        let (mut room, skew) = (Vec::<u128>::new(), span.start.rem_euclid(16));
        room.try_reserve_exact(span.len() / 16 + 2).map_err(|_| {
            error!(
                NoMem,
                "there is no room on the host for a copy of {} bytes of GPU memory",
                span.len()
            )
        })?;
        let base = room.as_mut_ptr().cast::<u8>().wrapping_offset(skew - span.start);
        // SAFETY: the room spans the items, and outlives the copy.
        let buffer = unsafe { Buffer::typed(base, self.count, &self.datatype) };
        buffer.copy_from(&self.buffer);
        let copy = Self { base, buffer, datatype: Arc::clone(&self.datatype), ..*self };
        work(&copy).map(|()| self.buffer.copy_from(&copy.buffer.slice(0, changed)))
    }

    /// The address that the program gave.
    pub fn base(&self) -> *mut u8 {
        self.base
    }

    /// The datatype that the program gave.
    pub fn handle(&self) -> TypeId {
        self.handle
    }

    /// The items as packed bytes.
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }
}

/// A representation of the program's own. The engine is unlocked while its methods run.
pub trait Converter: Send + Sync {
    /// The name that selects it.
    fn name(&self) -> &str;

    /// Bytes of one such element in the file.
    fn element_size(&self, element: Predefined) -> Result<usize>;

    /// Converts the first `elements` basic elements of `memory`, which fill `file`.
    fn write(&self, memory: &Memory, elements: usize, file: &mut [u8]) -> Result<()>;

    /// The reverse; the elements take `native_bytes` in memory.
    fn read(
        &self,
        memory: &Memory,
        elements: usize,
        native_bytes: usize,
        file: &mut [u8],
    ) -> Result<()>;
}

/// How elements are stored in a file.
#[derive(Clone)]
pub enum Representation {
    /// As in memory.
    Native,
    /// The same, under the name that leaves the choice to the implementation.
    Internal,
    /// The standard's portable form.
    External32,
    /// The program's own.
    User(Arc<dyn Converter>),
}

/// The whole elements at the start of some memory, measured three ways.
#[derive(Default)]
struct Prefix {
    elements: usize,
    native_bytes: usize,
    file_bytes: usize,
}

impl Representation {
    /// The predefined representation of that name, in any letter case.
    pub fn predefined(name: &str) -> Option<Self> {
        [Self::Native, Self::Internal, Self::External32]
            .into_iter()
            .find(|known| known.name().eq_ignore_ascii_case(name))
    }

    /// The name that selects it.
    pub fn name(&self) -> &str {
        match self {
            Self::Native => "native",
            Self::Internal => "internal",
            Self::External32 => "external32",
            Self::User(converter) => converter.name(),
        }
    }

    /// A datatype as it lies in the file. May call the program's converter.
    pub fn in_file(&self, datatype: &Arc<Datatype>) -> Result<Arc<Datatype>> {
        if self.is_native() {
            return Ok(datatype.clone());
        }
        let mut failure = None;
        let scaled = datatype.with_element_sizes(|element| {
            self.element_size(element).map_err(|error| failure = Some(error)).unwrap_or(0)
        });
        failure.map_or(Ok(scaled?), Err)
    }

    pub(crate) fn is_native(&self) -> bool {
        matches!(self, Self::Native | Self::Internal)
    }

    /// Bytes that all of `memory` takes in the file.
    pub(crate) fn file_bytes(&self, memory: &Memory) -> Result<usize> {
        let item = self.in_file(&memory.datatype)?.size();
        item.checked_mul(memory.count)
            .ok_or_else(|| error!(Count, "the data is too large for a file"))
    }

    /// Converts all of `memory` into `file`.
    pub(crate) fn write(&self, memory: &Memory, file: &mut [u8]) -> Result<()> {
        match self {
            Self::User(converter) => {
                let elements = self.prefix(memory, file.len(), |_, _, _| {})?.elements;
                memory.on_host(0, |memory| converter.write(memory, elements, file))
            }
            _ => memory.buffer.to_external32((&memory.datatype, memory.count), file),
        }
    }

    /// Converts the whole elements in `file` into `memory`, and gives how many bytes they take there.
    pub(crate) fn read(&self, memory: &Memory, file: &mut [u8]) -> Result<usize> {
        if let Self::User(converter) = self {
            let Prefix { elements, native_bytes, file_bytes } =
                self.prefix(memory, file.len(), |_, _, _| {})?;
            let read = |memory: &Memory| {
                converter.read(memory, elements, native_bytes, &mut file[..file_bytes])
            };
            return memory.on_host(native_bytes, read).map(|()| native_bytes);
        }
        let mut native = vec![0; memory.buffer.len()];
        let whole = self.prefix(memory, file.len(), |element, count, before| {
            let to = &mut native[before.native_bytes..][..count * element.size()];
            element.read_external32(&file[before.file_bytes..], to);
        })?;
        memory.buffer.fill_from(&native[..whole.native_bytes]);
        Ok(whole.native_bytes)
    }

    /// Walks the elements of `memory` that fit in `limit` bytes of the file, giving `each` a type, how many
    /// of it come in a row, and all that comes before them.
    fn prefix(
        &self,
        memory: &Memory,
        limit: usize,
        mut each: impl FnMut(Predefined, usize, &Prefix),
    ) -> Result<Prefix> {
        let (mut prefix, mut sizes) = (Prefix::default(), HashMap::new());
        let walked = memory.datatype.element_runs(memory.count, |element, count| {
            let size = match sizes.get(&element) {
                Some(&size) => size,
                None => *sizes.entry(element).or_insert(self.element_size(element).map_err(Some)?),
            };
            let fitting = count.min((limit - prefix.file_bytes) / size);
            each(element, fitting, &prefix);
            prefix.elements += fitting;
            prefix.native_bytes += fitting * element.size();
            prefix.file_bytes += fitting * size;
            if fitting == count { Ok(()) } else { Err(None) }
        });
        walked.err().flatten().map_or(Ok(prefix), Err)
    }

    fn element_size(&self, element: Predefined) -> Result<usize> {
        match self {
            Self::Native | Self::Internal => Ok(element.size()),
            Self::External32 => Ok(element.external32_size()),
            Self::User(converter) => match converter.element_size(element)? {
                0 => Err(error!(
                    Conversion,
                    "the representation {:?} gives {} no bytes",
                    self.name(),
                    element.name()
                )),
                size => Ok(size),
            },
        }
    }
}
