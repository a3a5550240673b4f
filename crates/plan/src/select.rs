//! Which algorithm runs. Every input here is one that all ranks of a team agree on.

use crate::Layout;
use Algorithm::*;
use Family::*;
use Scope::*;

/// The collectives that share their algorithms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Barrier,
    Bcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    Reduce,
    Allreduce,
    ReduceScatter,
    Scan,
}

/// A pattern of communication.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    /// Straight to or from the root; an allgather or allreduce goes through the first rank.
    Flat,
    Binomial,
    KNomial,
    RecursiveDoubling,
    /// The data is split among the ranks (reducing it by recursive halving) and collected again.
    Halving,
    /// Round a ring, or in segments along a chain.
    Ring,
    /// Distances that double, for any number of ranks; as a barrier, dissemination.
    Bruck,
    /// Every rank deals directly with every other.
    Pairwise,
}

/// What joins the ranks of a team.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Shared memory, with a core for each rank.
    Host,
    /// Shared memory, with more ranks than cores: each dependent hop costs a turn of the scheduler.
    Crowded,
    Network,
}

/// A row of the selection table. The first that fits is taken.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub family: Family,
    pub scopes: &'static [Scope],
    pub max_ranks: u32,
    /// Of one block for gather, scatter and alltoall; else of the whole vector.
    pub max_bytes: usize,
    pub algorithm: Algorithm,
}

const KIB: usize = 1024;
const MANY: u32 = u32::MAX;
const LARGE: usize = usize::MAX;
const SHARED: &[Scope] = &[Host, Crowded];
const ANYWHERE: &[Scope] = &[Host, Crowded, Network];

const fn rule(
    family: Family,
    scopes: &'static [Scope],
    max_ranks: u32,
    max_bytes: usize,
    algorithm: Algorithm,
) -> Rule {
    Rule { family, scopes, max_ranks, max_bytes, algorithm }
}

/// The default choices.
pub const RULES: &[Rule] = &[
    rule(Barrier, ANYWHERE, 2, LARGE, Bruck),
    rule(Barrier, &[Crowded], MANY, LARGE, Flat),
    rule(Barrier, ANYWHERE, MANY, LARGE, Bruck),
    rule(Bcast, ANYWHERE, 2, LARGE, Flat),
    rule(Bcast, &[Host], 16, LARGE, Flat),
    rule(Bcast, &[Host], MANY, KIB, KNomial),
    rule(Bcast, SHARED, MANY, LARGE, Flat),
    rule(Bcast, ANYWHERE, MANY, 2 * KIB, KNomial),
    rule(Bcast, ANYWHERE, MANY, 32 * KIB, Binomial),
    rule(Bcast, ANYWHERE, MANY, LARGE, Halving),
    rule(Gather, SHARED, MANY, LARGE, Flat),
    rule(Gather, ANYWHERE, 8, LARGE, Flat),
    rule(Gather, ANYWHERE, MANY, 32 * KIB, Binomial),
    rule(Gather, ANYWHERE, MANY, LARGE, Flat),
    rule(Scatter, SHARED, MANY, LARGE, Flat),
    rule(Scatter, ANYWHERE, 8, LARGE, Flat),
    rule(Scatter, ANYWHERE, MANY, 32 * KIB, Binomial),
    rule(Scatter, ANYWHERE, MANY, LARGE, Flat),
    rule(Allgather, ANYWHERE, 4, LARGE, Pairwise),
    rule(Allgather, &[Crowded], MANY, 64 * KIB, Flat),
    rule(Allgather, &[Host], MANY, 16 * KIB, Bruck),
    rule(Allgather, SHARED, MANY, LARGE, Pairwise),
    rule(Allgather, ANYWHERE, MANY, 512 * KIB, Bruck),
    rule(Allgather, ANYWHERE, 32, LARGE, Ring),
    rule(Allgather, ANYWHERE, MANY, LARGE, Bruck),
    rule(Alltoall, ANYWHERE, 8, LARGE, Flat),
    rule(Alltoall, SHARED, 64, LARGE, Flat),
    rule(Alltoall, ANYWHERE, MANY, 256, Bruck),
    rule(Alltoall, &[Crowded], MANY, LARGE, Flat),
    rule(Alltoall, ANYWHERE, MANY, LARGE, Pairwise),
    rule(Reduce, ANYWHERE, 2, LARGE, Flat),
    rule(Reduce, &[Crowded], MANY, LARGE, Flat),
    rule(Reduce, ANYWHERE, MANY, 32 * KIB, Binomial),
    rule(Reduce, ANYWHERE, MANY, LARGE, Halving),
    rule(Allreduce, ANYWHERE, 2, 16 * KIB, RecursiveDoubling),
    rule(Allreduce, &[Crowded], MANY, 128 * KIB, Flat),
    rule(Allreduce, ANYWHERE, MANY, 8 * KIB, RecursiveDoubling),
    rule(Allreduce, &[Crowded], MANY, LARGE, Pairwise),
    rule(Allreduce, &[Host], 16, LARGE, Pairwise),
    rule(Allreduce, ANYWHERE, MANY, 512 * KIB, Halving),
    rule(Allreduce, &[Network], 32, LARGE, Ring),
    rule(Allreduce, ANYWHERE, MANY, LARGE, Halving),
    rule(ReduceScatter, ANYWHERE, 4, LARGE, Pairwise),
    rule(ReduceScatter, &[Crowded], MANY, 64 * KIB, Flat),
    rule(ReduceScatter, ANYWHERE, MANY, 64 * KIB, Halving),
    rule(ReduceScatter, SHARED, MANY, LARGE, Pairwise),
    rule(ReduceScatter, ANYWHERE, 32, LARGE, Ring),
    rule(ReduceScatter, ANYWHERE, MANY, LARGE, Halving),
    rule(Scan, &[Crowded], MANY, 4 * KIB, Flat),
    rule(Scan, ANYWHERE, MANY, 256 * KIB, RecursiveDoubling),
    rule(Scan, ANYWHERE, 32, LARGE, Ring),
    rule(Scan, ANYWHERE, MANY, LARGE, RecursiveDoubling),
];

impl Family {
    /// Every family, in the order of [`Tuning::forced`].
    pub const ALL: [Family; 10] = [
        Barrier,
        Bcast,
        Gather,
        Scatter,
        Allgather,
        Alltoall,
        Reduce,
        Allreduce,
        ReduceScatter,
        Scan,
    ];

    /// The algorithms it has.
    pub fn algorithms(self) -> &'static [Algorithm] {
        match self {
            Barrier => &[Flat, Binomial, KNomial, Bruck],
            Bcast => &[Flat, Binomial, KNomial, Halving, Ring],
            Gather | Scatter => &[Flat, Binomial, KNomial],
            Allgather => &[Flat, Ring, Bruck, Pairwise],
            Alltoall => &[Flat, Bruck, Pairwise],
            Reduce => &[Flat, Binomial, KNomial, Halving],
            Allreduce => &[Flat, KNomial, RecursiveDoubling, Halving, Ring, Pairwise],
            ReduceScatter => &[Flat, Halving, Ring, Pairwise],
            Scan => &[Flat, RecursiveDoubling, Ring],
        }
    }
}

impl Algorithm {
    /// Its name in parameters.
    pub fn name(self) -> &'static str {
        match self {
            Flat => "flat",
            Binomial => "binomial",
            KNomial => "knomial",
            RecursiveDoubling => "recursive_doubling",
            Halving => "halving",
            Ring => "ring",
            Bruck => "bruck",
            Pairwise => "pairwise",
        }
    }
}

/// What the user may set. It must be the same on all ranks.
#[derive(Clone, Debug)]
pub struct Tuning {
    /// By [`Family`], an algorithm to use wherever it gives the right result.
    pub forced: [Option<Algorithm>; Family::ALL.len()],
    /// Of k-nomial trees.
    pub radix: u32,
    /// The bytes that a pipeline moves at a time.
    pub segment: usize,
    /// Whether only one rank of each host talks to other hosts.
    pub hierarchy: bool,
    /// Whether reductions group their operands in a way that depends on the number of ranks alone.
    pub reproducible: bool,
}

impl Default for Tuning {
    fn default() -> Tuning {
        let forced = Default::default();
        Tuning { forced, radix: 4, segment: 64 * KIB, hierarchy: true, reproducible: false }
    }
}

impl Tuning {
    /// Whether all plans of `family` up to `max_bytes` are [`Flat`] ones within one host.
    pub fn is_flat(&self, family: Family, layout: &Layout, max_bytes: usize) -> bool {
        let team = layout.everyone();
        let is_flat = |bytes| self.choose(family, team.scope, team.size, bytes, true) == Flat;
        // The choice changes only where one of the family's rules ends.
        let ends = RULES.iter().filter(|rule| rule.family == family).map(|rule| rule.max_bytes);
        let mut steps = ends.filter(|&end| end < max_bytes).chain([max_bytes]);
        layout.hosts() == 1 && layout.remote_size() == 0 && steps.all(is_flat)
    }

    pub(crate) fn choose(
        &self,
        family: Family,
        scope: Scope,
        ranks: u32,
        bytes: usize,
        commutative: bool,
    ) -> Algorithm {
        let fits = |rule: &&Rule| {
            rule.family == family
                && rule.scopes.contains(&scope)
                && ranks <= rule.max_ranks
                && bytes <= rule.max_bytes
        };
        let allowed = |algorithm: &Algorithm| match (family, algorithm) {
            // These all reduce along the same binary tree.
            (Reduce | Allreduce | ReduceScatter | Scan, _) if self.reproducible => {
                matches!(algorithm, Binomial | RecursiveDoubling | Halving)
            }
            (Allreduce | ReduceScatter, Ring) => commutative,
            _ => true,
        };
        let forced = self.forced[family as usize].filter(|it| family.algorithms().contains(it));
        let table = RULES.iter().filter(fits).map(|rule| rule.algorithm);
        forced.into_iter().chain(table).find(allowed).expect("each family ends in a general rule")
    }
}
