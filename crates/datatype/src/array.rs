//! Subarrays and distributed arrays.

use serde::{Deserialize, Serialize};

use crate::Datatype;
use crate::error::{Error, Result};
use crate::typemap::{TypeMap, scale};

/// Which end of a list of dimensions varies fastest in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// The last.
    C,
    /// The first.
    Fortran,
}

/// One dimension of a subarray.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slice {
    /// Items in the whole array.
    pub size: usize,
    /// Items taken.
    pub subsize: usize,
    /// The first item taken.
    pub start: usize,
}

/// One dimension of a distributed array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    /// Items in the whole array.
    pub size: usize,
    /// How they are dealt out.
    pub distribution: Distribution,
    /// Items dealt at a time; `None` asks for the default.
    pub block: Option<i32>,
    /// Processes along this dimension.
    pub processes: usize,
}

/// How one dimension is dealt out to processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Distribution {
    /// Not at all.
    None,
    /// One block each.
    Block,
    /// Round robin.
    Cyclic,
}

pub(crate) fn subarray(slices: &[Slice], order: Order, of: &Datatype) -> Result<TypeMap> {
    nest(slices.len(), order, of, |dimension, item, extent| {
        let Slice { size, subsize, start } = slices[dimension];
        if size == 0 || subsize > size || start > size - subsize {
            return Err(Error::Argument(format!(
                "dimension {dimension} has size {size}, which cannot hold {subsize} items from {start}"
            )));
        }
        Ok((item.repeat(subsize, extent)?.shift(scale(extent, start)?)?, size))
    })
}

pub(crate) fn darray(
    rank: usize,
    shares: &[Share],
    order: Order,
    of: &Datatype,
) -> Result<TypeMap> {
    let processes = grid_size(shares).ok_or(Error::Overflow)?;
    if rank >= processes {
        return Err(Error::Argument(format!(
            "rank {rank} is outside a grid of {processes} processes"
        )));
    }
    // The process grid is in row-major order whatever the order of the array.
    let (mut coordinates, mut rest) = (vec![0; shares.len()], rank);
    for (coordinate, share) in coordinates.iter_mut().zip(shares).rev() {
        (*coordinate, rest) = (rest % share.processes, rest / share.processes);
    }
    nest(shares.len(), order, of, |dimension, item, extent| {
        let share = shares[dimension];
        let block = share.block_length().ok_or_else(|| {
            Error::Argument(format!(
                "dimension {dimension}: {} items cannot be dealt to {} processes in blocks of {}",
                share.size,
                share.processes,
                share.block.unwrap_or_default()
            ))
        })?;
        Ok((deal(item, extent, share, block, coordinates[dimension])?, share.size))
    })
}

pub(crate) fn grid_size(shares: &[Share]) -> Option<usize> {
    shares.iter().try_fold(1usize, |product, share| product.checked_mul(share.processes))
}

/// Applies `select` from the fastest dimension outwards. It gives the items taken from one row,
/// and the length of that row.
fn nest(
    dimensions: usize,
    order: Order,
    of: &Datatype,
    select: impl Fn(usize, &TypeMap, isize) -> Result<(TypeMap, usize)>,
) -> Result<TypeMap> {
    if dimensions == 0 {
        return Err(Error::Argument("an array needs at least one dimension".into()));
    }
    let (mut map, mut extent) = (of.map.clone(), of.extent());
    for step in 0..dimensions {
        let dimension = if order == Order::C { dimensions - 1 - step } else { step };
        let (taken, length) = select(dimension, &map, extent)?;
        (map, extent) = (taken, scale(extent, length)?);
    }
    map.resize(0, extent)
}

/// The items of a row that go to the process at `coordinate`: whole blocks, then perhaps part of one.
fn deal(
    item: &TypeMap,
    extent: isize,
    share: Share,
    block: usize,
    coordinate: usize,
) -> Result<TypeMap> {
    let first = coordinate.saturating_mul(block);
    if first >= share.size {
        return Ok(TypeMap::default());
    }
    let round = share.processes.saturating_mul(block).min(share.size);
    let (rounds, rest) = ((share.size - first) / round, (share.size - first) % round);
    let block = block.min(share.size);
    let (whole, tail) = if rest >= block { (rounds + 1, 0) } else { (rounds, rest) };
    TypeMap::join([
        item.repeat(block, extent)?.repeat(whole, scale(extent, round)?),
        item.repeat(tail, extent)?.shift(scale(extent, rounds * round)?),
    ])?
    .shift(scale(extent, first)?)
}

impl Share {
    fn block_length(self) -> Option<usize> {
        let even = self.size.div_ceil(self.processes).max(1);
        let at_least = |least, block| usize::try_from(block).ok().filter(|&block| block >= least);
        match (self.distribution, self.block) {
            (Distribution::None, _) | (Distribution::Block, None) => Some(even),
            (Distribution::Cyclic, None) => Some(1),
            (Distribution::Block, Some(block)) => at_least(even, block),
            (Distribution::Cyclic, Some(block)) => at_least(1, block),
        }
    }
}
