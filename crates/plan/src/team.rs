//! The ranks that run one algorithm together, and the shapes laid over them.

use std::ops::Range;

use crate::select::Scope;
use crate::step::Rank;

#[derive(Clone, Copy)]
pub(crate) enum Members<'a> {
    Strided { first: Rank, stride: u32 },
    List(&'a [Rank]),
}

/// Some ranks of a communicator, numbered from 0. Algorithms see only these numbers.
#[derive(Clone, Copy)]
pub(crate) struct Team<'a> {
    pub size: u32,
    pub me: u32,
    pub scope: Scope,
    members: Members<'a>,
    stand_in: Option<(u32, Rank)>,
    /// How many leading pairs count as one member each; see [`Team::folded`].
    pairs: u32,
    /// The member that speaks for its pair even if it is the second.
    favoured: u32,
}

/// One member's place in a k-nomial tree.
pub(crate) struct Tree {
    pub parent: Option<u32>,
    /// The members at or below this one.
    pub span: Range<u32>,
    /// The children and their spans. Each span adjoins those before it, and none is on a lower level.
    pub children: Vec<(u32, Range<u32>)>,
}

impl<'a> Team<'a> {
    pub fn new(members: Members<'a>, size: u32, me: u32, scope: Scope) -> Team<'a> {
        Team { size, me, scope, members, stand_in: None, pairs: 0, favoured: 0 }
    }

    pub fn with_stand_in(self, index: u32, rank: Rank) -> Team<'a> {
        Team { stand_in: Some((index, rank)), ..self }
    }

    /// The communicator's rank for member `index`.
    pub fn rank(&self, index: u32) -> Rank {
        let index = match self.unfold(index) {
            pair if pair.contains(&self.favoured) => self.favoured,
            pair => pair.start,
        };
        match (self.stand_in, self.members) {
            (Some((replaced, rank)), _) if replaced == index => rank,
            (_, Members::Strided { first, stride }) => first + index * stride,
            (_, Members::List(ranks)) => ranks[index as usize],
        }
    }

    /// The member `distance` places after this one, round the ring.
    pub fn after(&self, distance: u32) -> u32 {
        (self.me + distance) % self.size
    }

    /// The member `distance` places before this one, for a distance up to the team's size.
    pub fn before(&self, distance: u32) -> u32 {
        self.after(self.size - distance)
    }

    /// All other members, starting with the next, so that they do not all pick on the same one.
    pub fn others(self) -> impl Iterator<Item = u32> {
        (1..self.size).map(move |distance| self.after(distance))
    }

    /// The team cut down to a power of two by pairing off its first members, which keeps their
    /// order. `me` is then this member's pair.
    pub fn folded(self, favoured: u32) -> Team<'a> {
        let size = 1 << self.size.ilog2();
        let folded = Team { size, pairs: self.size - size, favoured, ..self };
        Team { me: folded.fold(self.me), ..folded }
    }

    /// The member of this folded team that stands for `index` of the whole one.
    pub fn fold(&self, index: u32) -> u32 {
        index - self.pairs.min(index.div_ceil(2))
    }

    /// The members of the whole team that `index` stands for.
    pub fn unfold(&self, index: u32) -> Range<u32> {
        index + index.min(self.pairs)..index + 1 + (index + 1).min(self.pairs)
    }

    /// A tree whose subtrees are aligned ranges of members, each headed by `root` if it holds it
    /// and else by its first. Unlike a rotated tree, it keeps rank order for any root.
    pub fn tree(&self, root: u32, radix: u32) -> Tree {
        let head = |span: &Range<u32>| if span.contains(&root) { root } else { span.start };
        let aligned = |member: u32, width: u32| {
            let start = member - member % width;
            start..start.saturating_add(width).min(self.size)
        };
        let mut tree = Tree { parent: None, span: self.me..self.me + 1, children: Vec::new() };
        let mut width = 1u32;
        while width < self.size {
            let wider = width.saturating_mul(radix);
            let span = aligned(self.me, wider);
            if head(&span) != self.me {
                tree.parent = Some(head(&span));
                break;
            }
            let below = (span.start..tree.span.start).step_by(width as usize).rev();
            let above = (tree.span.end..span.end).step_by(width as usize);
            tree.children.extend(below.chain(above).map(|child| (child, aligned(child, width))));
            (tree.span, width) = (span, wider);
        }
        tree
    }
}
