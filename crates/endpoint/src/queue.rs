//! The order in which receives were posted, or messages arrived, searchable by envelope.
//!
//! Most programs match at or near the head, and then nothing is hashed. The first search that
//! goes deeper indexes the entries, and each later one adds only what is new, so the cost of a
//! match does not grow with the length of the queue.

use crate::{ANY_SOURCE, ANY_TAG, Context, Envelope, Key};
use hashbrown::{DefaultHashBuilder, HashTable};
use std::hash::BuildHasher;
use std::marker::PhantomData;

/// How many entries are compared before the index is used.
const SCANNED: usize = 4;
/// No entry has index 0, so node 0 closes the list into a circle.
const END: u32 = 0;

/// Entries are ids of one table; each is in the queue at most once.
pub(crate) struct Queue<K> {
    nodes: Vec<Node>,
    len: usize,
    /// The number of the latest entry.
    pushed: u64,
    /// One for each combination of wildcards that a search may have.
    indexes: [Index; 4],
    /// No entry with a greater number is in any index.
    indexed: u64,
    keys: PhantomData<K>,
}

/// Where a search has found an entry. It holds until that queue is next changed.
pub(crate) struct Place(u32);

impl<K> Default for Queue<K> {
    fn default() -> Self {
        let (nodes, indexes) = Default::default();
        Self { nodes, len: 0, pushed: 0, indexes, indexed: 0, keys: PhantomData }
    }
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
    /// The place of the oldest entry that has `key` once it is widened to `class`.
    #[inline(always)]
    fn first(&self, nodes: &[Node], class: usize, key: Envelope) -> Option<u32> {
        let is_it = |chain: &Link| chain.key(nodes, class) == key;
        Some(self.chains.find(self.hasher.hash_one(key), is_it)?.next)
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

impl<K: Key> Queue<K> {
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, id: K, key: Envelope) {
        self.push_numbered(id, key, self.pushed + 1);
    }

    /// The same, for a caller that counts anyway. `number` is greater than any before it.
    #[inline(always)]
    pub(crate) fn push_numbered(&mut self, id: K, key: Envelope, number: u64) {
        debug_assert!(number > self.pushed);
        let at = id.index() as u32;
        if self.nodes.len() <= at as usize {
            self.grow(at);
        }
        self.len += 1;
        self.pushed = number;
        let nodes = self.nodes.as_mut_ptr();
        // SAFETY: there is a node for the entry now, and for `END` and each link there always is.
        unsafe {
            let previous = std::mem::replace(&mut (*nodes).link.previous, at);
            (*nodes.add(previous as usize)).link.next = at;
            *nodes.add(at as usize) =
                Node { key, number, id: id.bits(), link: Link { previous, next: END } };
        }
    }

    #[cold]
    fn grow(&mut self, at: u32) {
        self.nodes.resize(at as usize + 1, Node::default());
    }

    #[inline(always)]
    pub(crate) fn contains(&self, id: K) -> bool {
        self.nodes.get(id.index()).is_some_and(|node| node.number != 0)
    }

    /// False if `id` was not queued.
    #[inline(always)]
    pub(crate) fn remove(&mut self, id: K) -> bool {
        let is_queued = self.contains(id);
        if is_queued {
            self.take(Place(id.index() as u32));
        }
        is_queued
    }

    /// Removes the entry that a search has just found.
    #[inline(always)]
    pub(crate) fn take(&mut self, Place(at): Place) -> K {
        let nodes = self.nodes.as_mut_ptr();
        // SAFETY: places and links are those of nodes, and no node is ever dropped.
        let (number, id) = unsafe {
            let Node { number, id, link: Link { previous, next }, .. } = *nodes.add(at as usize);
            (*nodes.add(at as usize)).number = 0;
            (*nodes.add(previous as usize)).link.next = next;
            (*nodes.add(next as usize)).link.previous = previous;
            (number, id)
        };
        self.len -= 1;
        if number <= self.indexed {
            self.unindex(at as usize, number);
        }
        K::from_bits(id)
    }

    /// In a queue of messages: the oldest that `pattern` accepts.
    #[inline(always)]
    pub(crate) fn first_accepted_by(&mut self, pattern: &Envelope) -> Option<K> {
        let at = match self.scan(|key| pattern.accepts(key)) {
            Some(settled) => settled,
            None => self.look_up_message(pattern.context, pattern.source, pattern.tag),
        };
        Some(K::from_bits(self.nodes[at? as usize].id))
    }

    /// In a queue of patterns: the oldest that accepts `message`.
    #[inline(always)]
    pub(crate) fn first_accepting(&mut self, message: &Envelope) -> Option<Place> {
        match self.scan(|key| key.accepts(message)) {
            Some(settled) => settled,
            None => self.look_up_pattern(message.context, message.source, message.tag),
        }
        .map(Place)
    }

    /// The entries, oldest first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = K> {
        let after = |node: &Node| {
            Some(node.link.next).filter(|&at| at != END).map(|at| &self.nodes[at as usize])
        };
        std::iter::successors(self.nodes.first().and_then(after), move |node| after(node))
            .map(|node| K::from_bits(node.id))
    }

    /// The entries whose numbers are greater, newest first.
    pub(crate) fn newer_than(&self, number: u64) -> impl Iterator<Item = K> {
        let before = |node: &Node| Some(&self.nodes[node.link.previous as usize]);
        let nodes =
            std::iter::successors(self.nodes.first().and_then(before), move |it| before(it));
        nodes.take_while(move |node| node.number > number).map(|node| K::from_bits(node.id))
    }

    /// The place, if the first few entries settle it.
    #[inline(always)]
    fn scan(&self, is_match: impl Fn(&Envelope) -> bool) -> Option<Option<u32>> {
        let mut at = END;
        for _ in 0..self.len.min(SCANNED) {
            // SAFETY: a queue that has entries has a node for `END` and for each link.
            let node = unsafe {
                at = self.nodes.get_unchecked(at as usize).link.next;
                self.nodes.get_unchecked(at as usize)
            };
            if is_match(&node.key) {
                return Some(Some(at));
            }
        }
        (self.len <= SCANNED).then_some(None)
    }

    #[inline(never)]
    fn look_up_message(&mut self, context: Context, source: i32, tag: i32) -> Option<u32> {
        let pattern = Envelope { context, source, tag };
        let class = class_of(&pattern);
        self.update_index(class);
        self.indexes[class].first(&self.nodes, class, pattern)
    }

    /// Patterns are indexed as they are, so each that could accept the message is looked for.
    #[inline(never)]
    fn look_up_pattern(&mut self, context: Context, source: i32, tag: i32) -> Option<u32> {
        let message = Envelope { context, source, tag };
        self.update_index(0);
        let classes = (0..4).filter(|class| self.indexes[0].wildcards >> class & 1 == 1);
        classes
            .filter_map(|class| self.indexes[0].first(&self.nodes, 0, widen(message, class)))
            .min_by_key(|&at| self.nodes[at as usize].number)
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
        let (mut queue, mut ids, mut list) =
            (Queue::default(), Table::<crate::RequestId, _>::new(), Vec::new());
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
                _ => {
                    let (found, expected) = if holds_patterns {
                        (
                            queue
                                .first_accepting(&message)
                                .map(|it| Key::from_bits(queue.nodes[it.0 as usize].id)),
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
