//! Gathers and scatters of blocks whose sizes every member knows.

use crate::builder::{Blocks, Builder, Cuts};
use crate::select::Family;
use crate::step::Region;
use crate::team::{Team, Tree};

/// Collects everyone's `mine` in `all`, whose region matters only at the root.
pub(crate) fn gather(b: &mut Builder, team: Team, root: u32, mine: Region, all: Blocks) {
    let tree = choose_tree(b, Family::Gather, team, root, all.cuts);
    gather_along(b, team, &tree, mine, all);
}

pub(super) fn gather_along(b: &mut Builder, team: Team, tree: &Tree, mine: Region, all: Blocks) {
    let held = holding(b, tree, mine, all);
    for (child, span) in &tree.children {
        b.recv(team.rank(*child), held.span(span.clone()));
    }
    if tree.parent.is_none() || !tree.children.is_empty() {
        b.copy(mine, held.of(team.me));
    }
    b.wait_all();
    if let Some(parent) = tree.parent {
        b.send(team.rank(parent), held.whole);
        b.wait_all();
    }
}

/// Deals `all`, whose region matters only at the root, into everyone's `mine`.
pub(crate) fn scatter(b: &mut Builder, team: Team, root: u32, all: Blocks, mine: Region) {
    let tree = choose_tree(b, Family::Scatter, team, root, all.cuts);
    let held = holding(b, &tree, mine, all);
    pass_down(b, team, &tree, held);
    if tree.parent.is_none() || !tree.children.is_empty() {
        b.copy(held.of(team.me), mine);
    }
    b.wait_all();
}

/// Receives the blocks of this member's subtree, and starts sending each child its own.
pub(super) fn pass_down(b: &mut Builder, team: Team, tree: &Tree, held: Blocks) {
    if let Some(parent) = tree.parent {
        b.recv(team.rank(parent), held.span(tree.span.clone()));
        b.wait_all();
    }
    for (child, span) in tree.children.iter().rev() {
        b.send(team.rank(*child), held.span(span.clone()));
    }
}

fn choose_tree(b: &Builder, family: Family, team: Team, root: u32, cuts: Cuts) -> Tree {
    let block = (cuts(team.size) - cuts(0)) / team.size as usize;
    team.tree(root, b.radix(b.choose(family, team, block), team))
}

/// Where this member keeps the blocks of its subtree.
fn holding<'a>(b: &mut Builder, tree: &Tree, mine: Region, all: Blocks<'a>) -> Blocks<'a> {
    let whole = match tree.parent {
        None => all.whole,
        Some(_) if tree.children.is_empty() => mine,
        Some(_) => b.scratch(all.span(tree.span.clone()).len),
    };
    Blocks { whole, cuts: all.cuts, first: tree.span.start }
}
