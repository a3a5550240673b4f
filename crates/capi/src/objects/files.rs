//! The open files that programs hold handles to.

use std::sync::Arc;

use ferry_engine::{Entered, Table, key};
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

/// The object whose handler hears of a failed request on `comm`: a file, if that is a file's own.
#[cold]
pub(crate) fn owner_of(comm: CommId) -> Object {
    let file = FILES.lock().iter().find(|(_, file)| file.comm() == comm).map(|(id, _)| id);
    file.map_or(comm.object(), Handle::object)
}

/// Waits for the transfers of files that the program has left open.
pub(crate) fn finish_transfers(engine: &mut Entered) {
    let files: Vec<_> = FILES.lock().values().cloned().collect();
    files.iter().for_each(|file| file.finish_transfers(engine));
}

pub(crate) fn remove(id: FileId) {
    FILES.lock().remove(id);
}
