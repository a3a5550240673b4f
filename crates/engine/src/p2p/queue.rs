//! The order in which receives were posted, or messages arrived, searchable by envelope.
//!
//! Most programs match at or near the head, and then nothing is hashed. The first search that
//! goes deeper indexes the entries, and each later one adds only what is new, so the cost of a
//! match does not grow with the length of the queue.

use super::{ANY_SOURCE, ANY_TAG, Envelope};
use crate::{Context, Id};
use hashbrown::{DefaultHashBuilder, HashTable};
use std::hash::BuildHasher;

/// How many entries are compared before the index is used.
const SCANNED: usize = 4;
/// No entry has index 0, so node 0 closes the list into a circle.
const END: u32 = 0;

/// Entries are ids of one table; each is in the queue at most once.
#[derive(Default)]
pub(super) struct Queue {
    nodes: Vec<Node>,
    len: usize,
    pushed: u64,
    /// One for each combination of wildcards that a search may have.
    indexes: [Index; 4],
    /// No entry with a greater number is in any index.
    indexed: u64,
}

#[derive(Clone, Copy, Default)]
struct Node {
    key: Envelope,
    /// Its place in the order of pushes, or 0 when it is not queued.
    number: u64,
    id: u32,
    link: Link,
}

#[derive(Clone, Copy, Default)]
struct Link {
    previous: u32,
    next: u32,
}

/// For each key, a chain of its entries, oldest first.
#[derive(Default)]
struct Index {
    /// `next` is a chain's first entry and `previous` its last. The key is read from the first, which
    /// keeps the table small enough for the cache.
    chains: HashTable<Link>,
    hasher: DefaultHashBuilder,
    links: Vec<Link>,
    /// A bit for each combination of wildcards that a key has had since there were no chains.
    wildcards: u8,
    indexed: u64,
}

impl Index {
    /// The oldest entry that has `key` once it is widened to `class`.
    #[inline(always)]
    fn first<'a>(&self, nodes: &'a [Node], class: usize, key: Envelope) -> Option<&'a Node> {
        let is_it = |chain: &Link| chain.key(nodes, class) == key;
        Some(&nodes[self.chains.find(self.hasher.hash_one(key), is_it)?.next as usize])
    }
}

impl Link {
    /// The key of the chain that has these ends.
    #[inline(always)]
    fn key(&self, nodes: &[Node], class: usize) -> Envelope {
        widen(nodes[self.next as usize].key, class)
    }
}

/// `key` with the wildcards of combination `class`.
fn widen(key: Envelope, class: usize) -> Envelope {
    let source = if class & 1 != 0 { ANY_SOURCE } else { key.source };
    Envelope { source, tag: if class & 2 != 0 { ANY_TAG } else { key.tag }, ..key }
}

fn class_of(key: &Envelope) -> usize {
    usize::from(key.source == ANY_SOURCE) | usize::from(key.tag == ANY_TAG) << 1
}

impl Queue {
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(super) fn push<T, const N: u32>(&mut self, id: Id<T, N>, key: Envelope) {
        let at = id.index();
        if self.nodes.len() <= at {
            self.nodes.resize(at + 1, Node::default());
        }
        self.len += 1;
        self.pushed += 1;
        let nodes = &mut self.nodes[..];
        let previous = std::mem::replace(&mut nodes[END as usize].link.previous, at as u32);
        nodes[previous as usize].link.next = at as u32;
        nodes[at] =
            Node { key, number: self.pushed, id: id.bits(), link: Link { previous, next: END } };
    }

    /// False if `id` was not queued.
    #[inline(always)]
    pub(super) fn remove<T, const N: u32>(&mut self, id: Id<T, N>) -> bool {
        let nodes = &mut self.nodes[..];
        let Some(node) = nodes.get_mut(id.index()).filter(|node| node.number != 0) else {
            return false;
        };
        let (number, Link { previous, next }) = (std::mem::take(&mut node.number), node.link);
        nodes[previous as usize].link.next = next;
        nodes[next as usize].link.previous = previous;
        self.len -= 1;
        if number <= self.indexed {
            self.unindex(id.index(), number);
        }
        true
    }

    /// Removes entries from the head for as long as `take` wants them and they are not indexed.
    /// Returns how many.
    #[inline(always)]
    pub(super) fn take_head_while<T, const N: u32>(
        &mut self,
        mut take: impl FnMut(&Envelope, Id<T, N>) -> bool,
    ) -> usize {
        let (nodes, mut taken) = (&mut self.nodes[..], 0);
        let Some(mut at) = nodes.first().map(|end| end.link.next) else { return 0 };
        // Node 0 has number 0, which ends the walk.
        while let node = &mut nodes[at as usize]
            && node.number > self.indexed
            && take(&node.key, Id::from_bits(node.id))
        {
            (node.number, at, taken) = (0, node.link.next, taken + 1);
        }
        nodes[END as usize].link.next = at;
        nodes[at as usize].link.previous = END;
        self.len -= taken;
        taken
    }

    /// In a queue of messages: the oldest that `pattern` accepts.
    #[inline(always)]
    pub(super) fn first_accepted_by<T, const N: u32>(
        &mut self,
        pattern: &Envelope,
    ) -> Option<Id<T, N>> {
        match self.scan(|key| pattern.accepts(key)) {
            Some(settled) => settled,
            None => self.look_up_message(pattern.context, pattern.source, pattern.tag),
        }
        .map(Id::from_bits)
    }

    /// In a queue of messages: whether a short look shows that `pattern` accepts none.
    #[inline(always)]
    pub(super) fn plainly_lacks(&self, pattern: &Envelope) -> bool {
        self.len == 0 || {
            std::hint::cold_path();
            self.scan(|key| pattern.accepts(key)) == Some(None)
        }
    }

    /// In a queue of patterns: the oldest that accepts `message`.
    #[inline(always)]
    pub(super) fn first_accepting<T, const N: u32>(
        &mut self,
        message: &Envelope,
    ) -> Option<Id<T, N>> {
        match self.scan(|key| key.accepts(message)) {
            Some(settled) => settled,
            None => self.look_up_pattern(message.context, message.source, message.tag),
        }
        .map(Id::from_bits)
    }

    /// The entries, oldest first.
    pub(super) fn iter<T, const N: u32>(&self) -> impl Iterator<Item = Id<T, N>> {
        let after = |node: &Node| {
            Some(node.link.next).filter(|&at| at != END).map(|at| &self.nodes[at as usize])
        };
        std::iter::successors(self.nodes.first().and_then(after), move |node| after(node))
            .map(|node| Id::from_bits(node.id))
    }

    /// The answer, if the first few entries settle it.
    #[inline(always)]
    fn scan(&self, is_match: impl Fn(&Envelope) -> bool) -> Option<Option<u32>> {
        let mut at = END;
        for _ in 0..self.len.min(SCANNED) {
            at = self.nodes[at as usize].link.next;
            let node = &self.nodes[at as usize];
            if is_match(&node.key) {
                return Some(Some(node.id));
            }
        }
        (self.len <= SCANNED).then_some(None)
    }

    #[inline(never)]
    fn look_up_message(&mut self, context: Context, source: i32, tag: i32) -> Option<u32> {
        let pattern = Envelope { context, source, tag };
        let class = class_of(&pattern);
        self.update_index(class);
        Some(self.indexes[class].first(&self.nodes, class, pattern)?.id)
    }

    /// Patterns are indexed as they are, so each that could accept the message is looked for.
    #[inline(never)]
    fn look_up_pattern(&mut self, context: Context, source: i32, tag: i32) -> Option<u32> {
        let message = Envelope { context, source, tag };
        self.update_index(0);
        let classes = (0..4).filter(|class| self.indexes[0].wildcards >> class & 1 == 1);
        classes
            .filter_map(|class| self.indexes[0].first(&self.nodes, 0, widen(message, class)))
            .min_by_key(|node| node.number)
            .map(|node| node.id)
    }

    #[inline]
    fn update_index(&mut self, class: usize) {
        let (nodes, index) = (&self.nodes, &mut self.indexes[class]);
        if index.indexed == self.pushed {
            return;
        }
        index.links.resize(nodes.len(), Link::default());
        if index.chains.is_empty() {
            index.wildcards = 0;
        }
        // Node 0 has number 0, which ends the walk back.
        let mut at = nodes[END as usize].link.previous;
        while nodes[at as usize].number > index.indexed {
            at = nodes[at as usize].link.previous;
        }
        loop {
            at = nodes[at as usize].link.next;
            if at == END {
                break;
            }
            let (key, hasher) = (widen(nodes[at as usize].key, class), &index.hasher);
            let entry = index.chains.entry(
                hasher.hash_one(key),
                |chain| chain.key(nodes, class) == key,
                |chain| hasher.hash_one(chain.key(nodes, class)),
            );
            let chain = entry.or_insert(Link { previous: END, next: at }).into_mut();
            let previous = std::mem::replace(&mut chain.previous, at);
            index.wildcards |= 1 << class_of(&nodes[at as usize].key);
            index.links[previous as usize].next = at;
            index.links[at as usize] = Link { previous, next: END };
        }
        (index.indexed, self.indexed) = (self.pushed, self.pushed);
    }

    #[inline(never)]
    fn unindex(&mut self, at: usize, number: u64) {
        for (class, index) in
            self.indexes.iter_mut().enumerate().filter(|(_, index)| number <= index.indexed)
        {
            let Link { previous, next } = index.links[at];
            index.links[previous as usize].next = next;
            index.links[next as usize].previous = previous;
            if previous != END && next != END {
                continue;
            }
            let hash = index.hasher.hash_one(widen(self.nodes[at].key, class));
            let ends_here = |chain: &Link| [chain.next, chain.previous].contains(&(at as u32));
            if let Ok(mut chain) = index.chains.find_entry(hash, ends_here) {
                match (previous, next) {
                    (END, END) => drop(chain.remove()),
                    (END, _) => chain.get_mut().next = next,
                    _ => chain.get_mut().previous = previous,
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Table;
    use proptest::prelude::*;

    /// (what to do, context, source, tag, wildcards)
    fn steps() -> impl Strategy<Value = Vec<(u8, u64, i32, i32, usize)>> {
        proptest::collection::vec((0..8_u8, 0..2_u64, 0..3, 0..4, 0..4_usize), 0..300)
    }

    fn agrees_with_a_list(steps: Vec<(u8, u64, i32, i32, usize)>, holds_patterns: bool) {
        let (mut queue, mut ids, mut list) = (Queue::default(), Table::<_>::new(), Vec::new());
        for (action, context, source, tag, class) in steps {
            let message = Envelope { context, source, tag };
            let pattern = widen(message, class);
            let removed = match action {
                0..4 => {
                    list.push((ids.insert(()), if holds_patterns { pattern } else { message }));
                    queue.push(list[list.len() - 1].0, list[list.len() - 1].1);
                    None
                }
                4 => (!list.is_empty()).then(|| (source * 4 + tag) as usize % list.len()),
                6 if class == 0 => {
                    let mut oldest = list.iter();
                    let taken = queue.take_head_while(|key, id| {
                        assert_eq!(oldest.next(), Some(&(id, *key)));
                        key.context == context
                    });
                    list.drain(..taken).for_each(|(id, _)| _ = ids.remove(id));
                    None
                }
                _ => {
                    let (found, expected) = if holds_patterns {
                        (
                            queue.first_accepting(&message),
                            list.iter().position(|(_, key)| key.accepts(&message)),
                        )
                    } else {
                        (
                            queue.first_accepted_by(&pattern),
                            list.iter().position(|(_, key)| pattern.accepts(key)),
                        )
                    };
                    assert_eq!(found, expected.map(|at| list[at].0));
                    expected.filter(|_| action != 5)
                }
            };
            if let Some((id, _)) = removed.map(|at| list.remove(at)) {
                assert!(queue.remove(id) && !queue.remove(id));
                ids.remove(id);
            }
            assert!(queue.iter().eq(list.iter().map(|(id, _)| *id)));
        }
    }

    proptest! {
        #[test]
        fn posted_receives_match_like_a_list(steps in steps()) {
            agrees_with_a_list(steps, true);
        }

        #[test]
        fn unmatched_messages_match_like_a_list(steps in steps()) {
            agrees_with_a_list(steps, false);
        }
    }
}
