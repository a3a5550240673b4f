//! Data representations that the program registers.

use std::sync::Arc;

use ferry_datatype::Predefined;
use ferry_io::{Converter, Memory, Representation};
use parking_lot::Mutex;

use crate::prelude::*;

/// `MPI_Datarep_conversion_function`. A handle or a count passed as a word also reads as an `int`.
type Conversion = unsafe extern "C-unwind" fn(*mut u8, Word, Word, *mut u8, i64, Word) -> c_int;
/// `MPI_Datarep_extent_function`
type Extent = unsafe extern "C-unwind" fn(Word, *mut isize, Word) -> c_int;

static REGISTERED: Mutex<Vec<Representation>> = Mutex::new(Vec::new());

struct Callbacks {
    face: &'static Face,
    name: String,
    /// `None` is `MPI_CONVERSION_FN_NULL`: the bytes are stored as they are.
    read: Option<Conversion>,
    write: Option<Conversion>,
    extent: Extent,
    most_elements: usize,
    state: Word,
}

pub(crate) fn register_datarep(
    call: &mut Call,
    name: String,
    read: Callback,
    write: Callback,
    extent: Callback,
    state: *mut c_void,
) -> Result<()> {
    if name.is_empty() || name.len() >= MPI_MAX_DATAREP_STRING.on(call.face) as usize {
        return fail(
            ErrorClass::Arg,
            "datarep is empty, or longer than MPI_MAX_DATAREP_STRING allows",
        );
    }
    if find(&name).is_ok() {
        return fail(ErrorClass::DupDatarep, format!("the representation {name:?} exists already"));
    }
    let most_elements = if read.wide { usize::MAX } else { i32::MAX as usize };
    // SAFETY: these are the C types of the three parameters.
    let (read, write, extent) =
        unsafe { (read.function().ok(), write.function().ok(), extent.function()?) };
    let callbacks = Callbacks {
        face: call.face,
        name,
        read,
        write,
        extent,
        most_elements,
        state: state as Word,
    };
    REGISTERED.lock().push(Representation::User(Arc::new(callbacks)));
    Ok(())
}

pub(super) fn find(name: &str) -> Result<Representation> {
    let registered = || REGISTERED.lock().iter().find(|known| known.name() == name).cloned();
    Representation::predefined(name).or_else(registered).ok_or_else(|| {
        let message = format!("{name:?} is not \"native\", \"internal\", \"external32\" or a registered representation");
        Error::new(ErrorClass::UnsupportedDatarep, message)
    })
}

impl Converter for Callbacks {
    fn name(&self) -> &str {
        &self.name
    }

    fn element_size(&self, element: Predefined) -> Result<usize> {
        let (handle, mut size) = (TypeId::predefined(element).object().encode(self.face), 0);
        // SAFETY: the program asked for this call.
        self.check("extent", unsafe { (self.extent)(handle, &mut size, self.state) })?;
        Ok(size.max(0) as usize)
    }

    fn write(&self, memory: &Memory, elements: usize, file: &mut [u8]) -> Result<()> {
        match self.write {
            Some(function) => self.convert("write", function, memory, elements, file),
            None => self
                .check_same_size(memory.buffer().len(), file)
                .map(|()| file.copy_from_slice(&memory.buffer().to_vec())),
        }
    }

    fn read(
        &self,
        memory: &Memory,
        elements: usize,
        native_bytes: usize,
        file: &mut [u8],
    ) -> Result<()> {
        match self.read {
            Some(function) => self.convert("read", function, memory, elements, file),
            None => {
                self.check_same_size(native_bytes, file).map(|()| memory.buffer().fill_from(file))
            }
        }
    }
}

impl Callbacks {
    fn convert(
        &self,
        which: &str,
        function: Conversion,
        memory: &Memory,
        elements: usize,
        file: &mut [u8],
    ) -> Result<()> {
        if elements > self.most_elements {
            return fail(
                ErrorClass::Conversion,
                format!("{elements} elements at once need callbacks from MPI_Register_datarep_c"),
            );
        }
        if elements == 0 {
            return Ok(());
        }
        let handle = memory.handle().object().encode(self.face);
        // SAFETY: the program asked for this call; `file` has the size that its extent function implies.
        self.check(which, unsafe {
            function(memory.base(), handle, elements as Word, file.as_mut_ptr(), 0, self.state)
        })
    }

    fn check(&self, which: &str, code: c_int) -> Result<()> {
        if code == MPI_SUCCESS {
            return Ok(());
        }
        fail(
            ErrorClass::Conversion,
            format!("the {which} function of {:?} returned error code {code}", self.name),
        )
    }

    fn check_same_size(&self, native_bytes: usize, file: &[u8]) -> Result<()> {
        if native_bytes == file.len() {
            return Ok(());
        }
        fail(
            ErrorClass::Conversion,
            format!("{:?} changes the size of the data, but has no conversion function", self.name),
        )
    }
}
