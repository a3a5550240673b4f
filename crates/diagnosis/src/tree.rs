//! The stacks of many ranks, folded into a tree.

use crate::Ranks;

/// One rank, and its calls from the outermost on.
pub type Stack = (u32, Vec<String>);

/// A line for each call. Ranks share the lines up to the call in which they part.
pub fn describe_stacks(stacks: &[Stack]) -> String {
    let mut text = String::new();
    branch(&stacks.iter().collect::<Vec<_>>(), 0, 0, &mut text);
    text
}

/// Writes out stacks that agree in their first `depth` calls.
fn branch(stacks: &[&Stack], depth: usize, indent: usize, text: &mut String) {
    let mut deeper: Vec<_> = stacks.iter().copied().filter(|it| it.1.len() > depth).collect();
    deeper.sort_by_key(|(rank, calls)| (&calls[depth], *rank));
    let mut groups: Vec<_> = deeper.chunk_by(|a, b| a.1[depth] == b.1[depth]).collect();
    groups.sort_by_key(|group| group[0].0);
    for group in groups {
        let ranks: Ranks = group.iter().map(|(rank, _)| *rank).collect();
        *text += &format!("{:indent$}{}\n", "", ranks.named());
        let calls = &group[0].1;
        let is_common = |&at: &usize| group.iter().all(|it| it.1.get(at) == Some(&calls[at]));
        let end = depth + (depth..calls.len()).take_while(is_common).count();
        calls[depth..end].iter().for_each(|call| *text += &format!("{:indent$}| {call}\n", ""));
        branch(group, end, indent + 4, text);
    }
}
