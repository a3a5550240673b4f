//! The open files that programs hold handles to.

use std::sync::Arc;

use ferry_engine::{Table, key};
use ferry_io::File;
use parking_lot::Mutex;

use crate::prelude::*;

key!(pub(crate) FileId);

static FILES: Mutex<Table<FileId, Arc<File>>> = Mutex::new(Table::new());

pub(crate) fn insert(file: File) -> FileId {
    FILES.lock().insert(Arc::new(file))
}

pub(crate) fn get(id: FileId) -> Result<Arc<File>> {
    FILES.lock().get(id).cloned().ok_or_else(|| Error::new(ErrorClass::File, "the file was closed"))
}

pub(crate) fn remove(id: FileId) {
    FILES.lock().remove(id);
}
