//! The info objects that programs hold handles to.

use std::sync::LazyLock;

use ferry_engine::{Table, key};
use parking_lot::Mutex;

use crate::arguments::Accept;
use crate::prelude::*;

key!(pub(crate) InfoId);

pub(crate) const ENV: InfoId = InfoId::from_bits(1);

static INFOS: LazyLock<Mutex<Table<InfoId, Info>>> = LazyLock::new(|| {
    let mut infos = Table::default();
    infos.insert(Info::default());
    Mutex::new(infos)
});

/// Lends the info object `id` to `action`.
pub(crate) fn with<R>(id: InfoId, action: impl FnOnce(&mut Info) -> R) -> Result<R> {
    INFOS.lock().get_mut(id).map(action).ok_or_else(freed)
}

pub(crate) fn free(id: InfoId) -> Result<()> {
    INFOS.lock().remove(id).map(drop).ok_or_else(freed)
}

fn freed() -> Error {
    Error::new(ErrorClass::Info, "the info object was freed")
}

impl In<InfoId> {
    /// A copy of the contents. `MPI_INFO_NULL` is empty.
    pub fn contents(self) -> Result<Info> {
        let id: Option<InfoId> = self.accept()?;
        id.map_or(Ok(Info::default()), |id| with(id, |info| info.clone()))
    }
}

impl Accept<Info> for In<InfoId> {
    fn accept(self) -> Result<Info> {
        self.contents()
    }
}

impl Out<InfoId> {
    /// Hands the caller a new info object.
    pub fn set_new(self, info: Info) -> Result<()> {
        self.set(INFOS.lock().try_insert(info)?);
        Ok(())
    }
}
