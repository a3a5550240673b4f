//! Going on after a rank has died, under `mpiexec --with-ft ulfm`.

use crate::runtime::call;
use crate::{Comm, Result};
use ferry_engine::survival;

impl Comm {
    /// Makes its open and later operations fail on all ranks, so that all come to recover.
    pub fn revoke(&self) -> Result<()> {
        call("MPIX_Comm_revoke", |engine| survival::revoke(engine, self.id))
    }

    /// Whether this rank has heard that it is revoked.
    pub fn is_revoked(&self) -> Result<bool> {
        call("MPIX_Comm_is_revoked", |engine| survival::is_revoked(engine, self.id))
    }

    /// A communicator of the living ranks, in their order. All of them call it, and no death fails it.
    pub fn shrink(&self) -> Result<Self> {
        self.make("MPIX_Comm_shrink", |engine| survival::shrink(engine, self.id).map(Some))
    }

    /// Sets `flag` to the bitwise and of the living ranks' flags. It is set even on an error, which all of
    /// them get if a death was not acknowledged by all.
    pub fn agree(&self, flag: &mut i32) -> Result<()> {
        call("MPIX_Comm_agree", |engine| {
            let result;
            (*flag, result) = survival::agree(engine, self.id, *flag)?;
            result
        })
    }

    /// The ranks that are known to be dead, in the order of their deaths.
    pub fn failed(&self) -> Result<Vec<usize>> {
        call("MPIX_Comm_get_failed", |engine| {
            let (dead, all) = (survival::failed(engine, self.id)?, &engine.comm(self.id)?.local);
            Ok(dead.iter().filter_map(|peer| Some(all.rank_of(peer)? as usize)).collect())
        })
    }

    /// Acknowledges the known deaths, after which receives from any source work again. Gives their number.
    pub fn acknowledge_failed(&self) -> Result<usize> {
        call("MPIX_Comm_ack_failed", |engine| survival::acknowledge(engine, self.id, usize::MAX))
    }
}
