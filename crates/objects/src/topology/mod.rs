//! Process topologies. Ranks are never reordered.

mod grid;

pub use grid::{Grid, balance_dims};

use crate::Communicator;
use ferry_endpoint::{Error, Result, error};
use ferry_plan::Neighbours;

/// The structure attached to a communicator.
#[derive(Clone, Debug)]
pub enum Topology {
    Grid(Grid),
    Graph(Graph),
    Distributed(Edges),
}

/// A graph that every rank knows in full.
#[derive(Clone, Debug)]
pub struct Graph {
    /// Where each node's neighbours end in `edges`.
    pub index: Vec<i32>,
    pub edges: Vec<i32>,
}

/// One rank's edges of a distributed graph, each a rank and a weight.
#[derive(Clone, Debug, Default)]
pub struct Edges {
    pub incoming: Vec<[i32; 2]>,
    pub outgoing: Vec<[i32; 2]>,
    pub is_weighted: bool,
}

impl Graph {
    /// A graph of at most `ranks` nodes.
    pub fn new(index: Vec<i32>, edges: Vec<i32>, ranks: usize) -> Result<Self> {
        let nodes = index.len();
        if nodes > ranks {
            return Err(error!(Arg, "a graph of {nodes} nodes needs more than {ranks} ranks"));
        }
        if ![0].iter().chain(&index).is_sorted()
            || *index.last().unwrap_or(&0) as usize != edges.len()
        {
            return Err(error!(Arg, "index must rise from 0 to the number of edges"));
        }
        match edges.iter().find(|&&node| node as usize >= nodes) {
            Some(node) => Err(error!(Arg, "an edge leads to node {node}, in a graph of {nodes}")),
            None => Ok(Self { index, edges }),
        }
    }

    pub fn neighbours(&self, node: usize) -> &[i32] {
        &self.edges[node.checked_sub(1).map_or(0, |before| self.index[before] as usize)
            ..self.index[node] as usize]
    }
}

impl Topology {
    pub fn neighbours(&self, rank: usize) -> Neighbours {
        let ranks =
            |edges: &[[i32; 2]]| edges.iter().map(|&[rank, _]| u32::try_from(rank).ok()).collect();
        match self {
            Self::Grid(grid) => grid.neighbours(rank),
            Self::Graph(graph) => {
                let sources: Vec<_> =
                    graph.neighbours(rank).iter().map(|&node| Some(node as u32)).collect();
                Neighbours { destinations: sources.clone(), sources, cartesian: false }
            }
            Self::Distributed(edges) => Neighbours {
                sources: ranks(&edges.incoming),
                destinations: ranks(&edges.outgoing),
                cartesian: false,
            },
        }
    }
}

impl Communicator {
    /// How many sources and destinations this rank has in a neighbourhood collective.
    pub fn degrees(&self) -> Result<(usize, usize)> {
        match self.topology.as_deref() {
            Some(Topology::Grid(grid)) => Ok([2 * grid.dims().len(); 2].into()),
            Some(Topology::Graph(graph)) => {
                Ok([graph.neighbours(self.rank as usize).len(); 2].into())
            }
            Some(Topology::Distributed(edges)) => Ok((edges.incoming.len(), edges.outgoing.len())),
            None => Err(self.lacks("a")),
        }
    }

    #[inline(always)]
    pub fn grid(&self) -> Result<&Grid> {
        let Some(Topology::Grid(grid)) = self.topology.as_deref() else {
            return Err(self.lacks("a Cartesian"));
        };
        Ok(grid)
    }

    pub fn graph(&self) -> Result<&Graph> {
        let Some(Topology::Graph(graph)) = self.topology.as_deref() else {
            return Err(self.lacks("a graph"));
        };
        Ok(graph)
    }

    pub fn edges(&self) -> Result<&Edges> {
        match self.topology.as_deref() {
            Some(Topology::Distributed(edges)) => Ok(edges),
            _ => Err(self.lacks("a distributed graph")),
        }
    }

    fn lacks(&self, kind: &str) -> Error {
        error!(Topology, "{} does not have {kind} topology", self.label())
    }

    /// Checks the far end and the weight of an edge.
    pub fn check_edge(&self, [rank, weight]: [i32; 2]) -> Result<()> {
        if weight < 0 {
            return Err(error!(Arg, "the weight {weight} is negative"));
        }
        self.local.member(rank).map(drop)
    }
}
