//! Blocking collectives on the library's own data, for making communicators, windows and files.

use super::Collective;
use crate::{Buffer, CommId, Entered, OpId, Result, TypeId};
use ferry_datatype::{Operator, Predefined};

impl Entered<'_> {
    /// Returns once all ranks have called it.
    #[inline(always)]
    pub fn barrier(&mut self, comm: CommId) -> Result<()> {
        self.collective(comm, &Collective::barrier())
    }

    /// Gives every rank the root's `data`, whatever its length.
    pub fn bcast_bytes(&mut self, comm: CommId, data: &mut Vec<u8>, root: i32) -> Result<()> {
        let mut len = data.len().to_le_bytes();
        self.collective(comm, &Collective::bcast(&lend_mut(&mut len), root))?;
        data.resize(usize::from_le_bytes(len), 0);
        self.collective(comm, &Collective::bcast(&lend_mut(data), root))
    }

    /// Everyone's `mine`, in rank order; on an intercommunicator, the other group's.
    pub fn allgather_words<const N: usize>(
        &mut self,
        comm: CommId,
        mine: [i64; N],
    ) -> Result<Vec<[i64; N]>> {
        let mut all = vec![[0; N]; self.comm(comm)?.remote.len()];
        self.collective(comm, &Collective::allgather(Some(&lend(&mine)), &lend_mut(&mut all)))?;
        Ok(all)
    }

    /// The same for bytes of any length.
    pub fn allgather_bytes(&mut self, comm: CommId, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        let lens = self.allgather_words(comm, [mine.len() as i64])?;
        let mut all: Vec<_> = lens.iter().map(|[len]| vec![0u8; *len as usize]).collect();
        let blocks: Vec<_> = all.iter_mut().map(|block| lend_mut(block)).collect();
        self.collective(comm, &Collective::allgatherv(Some(&lend(mine)), &blocks))?;
        Ok(all)
    }

    /// Sends `parts[r]` to rank `r`, and returns what each rank had for this one.
    pub fn alltoall_bytes(&mut self, comm: CommId, parts: &[Vec<u8>]) -> Result<Vec<Vec<u8>>> {
        let mut lens: Vec<usize> = parts.iter().map(Vec::len).collect();
        self.collective(comm, &Collective::alltoall(None, &lend_mut(&mut lens)))?;
        let mut all: Vec<_> = lens.iter().map(|&len| vec![0u8; len]).collect();
        let send: Vec<_> = parts.iter().map(|part| lend(part)).collect();
        let recv: Vec<_> = all.iter_mut().map(|part| lend_mut(part)).collect();
        self.collective(comm, &Collective::alltoallv(Some(&send), &recv))?;
        Ok(all)
    }

    /// Everyone's `mine`, reduced word by word.
    pub fn allreduce_words<const N: usize>(
        &mut self,
        comm: CommId,
        mine: [i64; N],
        operator: Operator,
    ) -> Result<[i64; N]> {
        let (mut all, with) =
            ([0; N], (OpId::predefined(operator), TypeId::predefined(Predefined::Int64)));
        self.collective(
            comm,
            &Collective::allreduce(Some(&lend(&mine)), &lend_mut(&mut all), with),
        )?;
        Ok(all)
    }
}

fn lend<T: Copy>(data: &[T]) -> Buffer {
    // SAFETY: every caller above sends from it, and has finished before `data` goes.
    unsafe { Buffer::bytes(data.as_ptr().cast(), size_of_val(data)) }
}

fn lend_mut<T: Copy>(data: &mut [T]) -> Buffer {
    // SAFETY: every caller above passes integers, and has finished before `data` is used again.
    unsafe { Buffer::bytes(data.as_mut_ptr().cast(), size_of_val(data)) }
}
