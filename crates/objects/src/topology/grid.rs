//! Cartesian topologies.

use ferry_plan::Neighbours;

use ferry_endpoint::{Error, ErrorClass, Result};

/// Ranks laid out row by row, the last dimension changing fastest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grid {
    dims: Vec<usize>,
    periods: Vec<bool>,
}

impl Grid {
    /// A grid of at most `ranks` points.
    pub fn new(dims: &[i32], periods: &[bool], ranks: usize) -> Result<Grid> {
        if let Some(bad) = dims.iter().find(|&&extent| extent <= 0) {
            return Err(Error::new(ErrorClass::Dims, format!("dimension {bad} is not positive")));
        }
        let dims = dims.iter().map(|&extent| extent as usize).collect();
        let grid = Grid { dims, periods: periods.to_vec() };
        if grid.size() > ranks {
            let problem = format!("a grid of {:?} needs more than {ranks} ranks", grid.dims);
            return Err(Error::new(ErrorClass::Arg, problem));
        }
        Ok(grid)
    }

    /// The extent of each dimension.
    #[inline]
    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    /// Whether each dimension wraps round.
    pub fn periods(&self) -> &[bool] {
        &self.periods
    }

    /// The number of points.
    pub fn size(&self) -> usize {
        self.dims.iter().fold(1, |size, &extent| size.saturating_mul(extent))
    }

    /// Where `rank` is.
    #[inline]
    pub fn coords(&self, rank: usize) -> impl Iterator<Item = usize> {
        (0..self.dims.len()).map(move |axis| rank / self.stride(axis) % self.dims[axis])
    }

    /// The rank whose coordinate on each axis `coord` gives, which may lie outside only in periodic dimensions.
    #[inline(always)]
    pub fn rank(&self, coord: impl Fn(usize) -> Result<i32>) -> Result<usize> {
        #[cold]
        fn outside(coord: i32, axis: usize) -> Error {
            Error::new(ErrorClass::Arg, format!("coordinate {coord} is outside dimension {axis}"))
        }
        let mut rank = 0;
        for (axis, extent) in self.dims.iter().enumerate() {
            let coord = coord(axis)?;
            rank = rank * extent
                + self.wrap(axis, coord.into()).ok_or_else(|| outside(coord, axis))?;
        }
        Ok(rank)
    }

    /// The same, unless a coordinate lies outside.
    #[inline(always)]
    pub fn rank_inside(&self, coord: impl Fn(usize) -> i32) -> Option<usize> {
        self.dims.iter().enumerate().try_fold(0, |rank, (axis, &extent)| {
            Some(rank * extent + Some(coord(axis) as usize).filter(|&it| it < extent)?)
        })
    }

    /// The rank `distance` steps from `rank` along `axis`, unless that is past the edge.
    pub fn shifted(&self, rank: usize, axis: usize, distance: i64) -> Option<usize> {
        let stride = self.stride(axis);
        let coord = rank / stride % self.dims[axis];
        Some(rank - coord * stride + self.wrap(axis, coord as i64 + distance)? * stride)
    }

    /// The grid of the dimensions to `keep`, and the ranks of the one that holds `rank`.
    pub fn slice(&self, keep: &[bool], rank: usize) -> (Grid, Vec<usize>) {
        let mut slice = Grid { dims: Vec::new(), periods: Vec::new() };
        let mut members = vec![rank];
        for (axis, coord) in self.coords(rank).enumerate().filter(|it| keep[it.0]) {
            let (extent, stride) = (self.dims[axis], self.stride(axis));
            let line = |point| (0..extent).map(move |step| point - coord * stride + step * stride);
            members = members.into_iter().flat_map(line).collect();
            slice.dims.push(extent);
            slice.periods.push(self.periods[axis]);
        }
        (slice, members)
    }

    pub(super) fn neighbours(&self, rank: usize) -> Neighbours {
        let around = |axis| [-1, 1].map(|step| Some(self.shifted(rank, axis, step)? as u32));
        let sources: Vec<_> = (0..self.dims.len()).flat_map(around).collect();
        Neighbours { destinations: sources.clone(), sources, cartesian: true }
    }

    #[inline]
    fn stride(&self, axis: usize) -> usize {
        self.dims[axis + 1..].iter().product()
    }

    #[inline(always)]
    fn wrap(&self, axis: usize, coord: i64) -> Option<usize> {
        match self.dims[axis] {
            extent if (coord as usize) < extent => Some(coord as usize),
            extent => self.periods[axis].then(|| coord.rem_euclid(extent as i64) as usize),
        }
    }
}

/// Fills the zeros in `dims`, largest first and as evenly as can be, so that all multiply to `nodes`.
pub fn balance_dims(nodes: usize, dims: &mut [i32]) -> Result<()> {
    let free = dims.iter().filter(|&&extent| extent == 0).count();
    let rest = dims.iter().filter(|&&extent| extent != 0).try_fold(nodes, |rest, &extent| {
        let extent = usize::try_from(extent).ok()?;
        rest.is_multiple_of(extent).then(|| rest / extent)
    });
    let Some(rest) = rest.filter(|&rest| rest == 1 || (rest > 1 && free > 0)) else {
        let problem = format!("{nodes} nodes do not fill a grid of {dims:?}");
        return Err(Error::new(ErrorClass::Dims, problem));
    };
    let low = (1..=rest.isqrt()).filter(|&divisor| rest.is_multiple_of(divisor));
    let mut divisors: Vec<_> = low.flat_map(|divisor| [divisor, rest / divisor]).collect();
    divisors.sort_unstable();
    divisors.dedup();
    let mut search = Search { divisors: &divisors[1..], free, chosen: Vec::new(), best: None };
    search.extend(rest);
    let mut factors = search.best.into_iter().flat_map(|(_, factors)| factors);
    for extent in dims.iter_mut().filter(|extent| **extent == 0) {
        *extent = factors.next().unwrap_or(1) as i32;
    }
    Ok(())
}

/// Tries the ways to write a number as at most `free` falling factors.
struct Search<'a> {
    divisors: &'a [usize],
    free: usize,
    chosen: Vec<usize>,
    /// The least difference so far between the largest and the smallest extent, and its factors.
    best: Option<(usize, Vec<usize>)>,
}

impl Search<'_> {
    fn extend(&mut self, rest: usize) {
        if rest == 1 {
            return self.consider();
        }
        let left = (self.free - self.chosen.len()) as u32;
        let limit = *self.chosen.last().unwrap_or(&rest);
        let large_enough =
            self.divisors.partition_point(|factor| factor.saturating_pow(left) < rest);
        for &factor in self.divisors[large_enough..].iter().take_while(|&&factor| factor <= limit) {
            // No extent may be below `least`, and a larger factor leaves even less for the others.
            let largest = *self.chosen.first().unwrap_or(&factor);
            let least = self.best.as_ref().map_or(1, |(spread, _)| largest.saturating_sub(*spread));
            if least.saturating_pow(left - 1) > rest / factor {
                break;
            }
            if rest.is_multiple_of(factor) {
                self.chosen.push(factor);
                self.extend(rest / factor);
                self.chosen.pop();
            }
        }
    }

    /// Between equal spreads the one whose small extents are larger wins, as on MPICH.
    fn consider(&mut self) {
        let smallest = self.chosen.last().filter(|_| self.chosen.len() == self.free).unwrap_or(&1);
        let spread = self.chosen.first().unwrap_or(&1) - smallest;
        let is_better = self.best.as_ref().is_none_or(|(best, factors)| {
            let by_length = best.cmp(&spread).then(self.chosen.len().cmp(&factors.len()));
            by_length.then_with(|| self.chosen.iter().rev().cmp(factors.iter().rev())).is_gt()
        });
        if is_better {
            self.best = Some((spread, self.chosen.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn balanced<const N: usize>(nodes: usize, mut dims: [i32; N]) -> Option<[i32; N]> {
        balance_dims(nodes, &mut dims).ok().map(|()| dims)
    }

    #[test]
    fn dimensions_are_as_even_as_can_be() {
        assert_eq!(balanced(72, [0; 2]), Some([9, 8]));
        assert_eq!(balanced(4620, [0; 3]), Some([22, 15, 14]));
        assert_eq!(balanced(5040, [0; 3]), Some([21, 16, 15]));
        assert_eq!(balanced(6, [0, 3, 0]), Some([2, 3, 1]));
        assert_eq!(balanced(2_147_483_647, [0; 2]), Some([2_147_483_647, 1]));
        assert_eq!(balanced(1, []), Some([]));
    }

    #[test]
    fn impossible_dimensions_are_refused() {
        assert_eq!(balanced(7, [0, 3]), None);
        assert_eq!(balanced(6, [3, 1]), None);
        assert_eq!(balanced(6, [-2, 0]), None);
        assert_eq!(balanced(0, [0]), None);
    }

    #[test]
    fn a_slice_holds_the_ranks_that_agree_in_the_other_dimensions() {
        let grid = Grid::new(&[2, 3, 2], &[true, false, false], 12).unwrap();
        let (slice, members) = grid.slice(&[true, false, true], 9);
        assert_eq!((slice.dims(), members), (&[2, 2][..], vec![2, 3, 8, 9]));
    }
}
