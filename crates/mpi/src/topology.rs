//! Communicators whose ranks have neighbours.

use crate::comm::engine_rank;
use crate::runtime::call;
use crate::{Comm, Result};
use ferry_engine::{Edges, Topology, balance_dims};

/// A communicator whose ranks lie on a grid of `N` dimensions, the last changing fastest.
///
/// A rank's neighbours in a collective are the one before and the one after it on each axis in turn.
#[derive(Debug)]
pub struct Grid<const N: usize> {
    comm: Comm,
    shape: ferry_engine::Grid,
}

impl Comm {
    /// Lays all ranks out on a grid. A dimension of 0 is chosen for you, and a periodic one wraps
    /// round.
    pub fn grid<const N: usize>(&self, dims: [usize; N], periodic: [bool; N]) -> Result<Grid<N>> {
        let mut dims = dims.map(engine_rank);
        const NAME: &str = "MPI_Cart_create";
        let shape = call(NAME, |_| {
            balance_dims(self.size(), &mut dims)?;
            ferry_engine::Grid::new(&dims, &periodic, self.size())
        })?;
        let comm =
            self.make(NAME, |it| it.topology_comm(self.id, Topology::Grid(shape.clone())))?;
        Ok(Grid { comm, shape })
    }

    /// A communicator in whose neighbourhood collectives this rank receives from `sources` and
    /// sends to `destinations`.
    pub fn graph(&self, sources: &[usize], destinations: &[usize]) -> Result<Self> {
        self.make("MPI_Dist_graph_create_adjacent", |engine| {
            let group = &engine.comm(self.id)?.local;
            let edges = |ranks: &[usize]| -> ferry_engine::Result<Vec<_>> {
                let ranks = ranks.iter().map(|&rank| engine_rank(rank));
                ranks.map(|rank| group.member(rank).map(|_| [rank, 1])).collect()
            };
            let edges = Edges {
                incoming: edges(sources)?,
                outgoing: edges(destinations)?,
                is_weighted: false,
            };
            engine.topology_comm(self.id, Topology::Distributed(edges))
        })
    }
}

impl<const N: usize> Grid<N> {
    /// The extent of each dimension.
    pub fn dims(&self) -> [usize; N] {
        std::array::from_fn(|axis| self.shape.dims()[axis])
    }

    /// Where this rank lies.
    pub fn coords(&self) -> [usize; N] {
        let mut coords = self.shape.coords(self.rank());
        std::array::from_fn(|_| coords.next().expect("the grid has N dimensions"))
    }

    /// The rank at `coords`, unless that is past an edge.
    pub fn rank_at(&self, coords: [i32; N]) -> Option<usize> {
        self.shape.rank(|axis| Ok(coords[axis])).ok()
    }

    /// The ranks `distance` steps before and after this one along `axis`, unless past an edge.
    ///
    /// # Panics
    /// If the grid has no such axis.
    pub fn shift(&self, axis: usize, distance: i32) -> (Option<usize>, Option<usize>) {
        assert!(axis < N, "a grid of {N} dimensions has no axis {axis}");
        let step = |distance| self.shape.shifted(self.rank(), axis, distance);
        (step(-i64::from(distance)), step(distance.into()))
    }

    /// A communicator of the ranks that differ from this one only on the axes to `keep`.
    pub fn slice(&self, keep: [bool; N]) -> Result<Comm> {
        self.make("MPI_Cart_sub", |engine| engine.slice_grid(self.id, &keep))
    }
}

impl<const N: usize> std::ops::Deref for Grid<N> {
    type Target = Comm;

    fn deref(&self) -> &Comm {
        &self.comm
    }
}
