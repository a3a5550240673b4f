//! Hints, as keys and values.

use std::collections::BTreeMap;

/// Keys with their values, in the order in which the keys were first set.
#[derive(Clone, Debug, Default)]
pub struct Info {
    /// By serial numbers, which ascend.
    entries: BTreeMap<u64, (String, String)>,
    serials: BTreeMap<String, u64>,
    /// The place and the serial number of the key that was last asked for by its place.
    cursor: (usize, u64),
}

impl Info {
    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        Some(&self.entries[self.serials.get(key)?].1)
    }

    /// Adds `key`, or replaces its value.
    pub fn set(&mut self, key: impl Into<String>, value: impl Into<String>) {
        let (key, next) =
            (key.into(), self.entries.last_key_value().map_or(0, |(last, _)| last + 1));
        let serial = *self.serials.entry(key.clone()).or_insert(next);
        self.entries.insert(serial, (key, value.into()));
    }

    /// Removes `key`, and returns the value that it had.
    pub fn remove(&mut self, key: &str) -> Option<String> {
        self.cursor = (0, 0);
        self.entries.remove(&self.serials.remove(key)?).map(|(_, value)| value)
    }

    /// The key at `place`. It is found from the last one asked for, or from the nearer end.
    pub fn nth_key(&mut self, place: usize) -> Option<&str> {
        let ((known, serial), behind) = (self.cursor, self.entries.len().checked_sub(place + 1)?);
        let (&serial, (key, _)) = match place.checked_sub(known) {
            _ if behind < place.abs_diff(known) => self.entries.iter().nth_back(behind),
            Some(ahead) => self.entries.range(serial..).nth(ahead),
            None => self.entries.range(..serial).nth_back(known - place - 1),
        }?;
        self.cursor = (place, serial);
        Some(key)
    }

    /// Each key with its value.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.entries.values().map(|(key, value)| (key.as_str(), value.as_str()))
    }
}

impl PartialEq for Info {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for Info {}

impl<K: Into<String>, V: Into<String>> Extend<(K, V)> for Info {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        entries.into_iter().for_each(|(key, value)| self.set(key, value));
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Info {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut info = Self::default();
        info.extend(entries);
        info
    }
}

#[test]
fn keys_keep_their_order_from_whichever_side_they_are_asked_for() {
    let mut info: Info = (0..40).map(|key| ((key * 7 % 40).to_string(), "")).collect();
    for round in 0..10 {
        let keys: Vec<_> = info.iter().map(|(key, _)| key.to_owned()).collect();
        for place in (0..100).map(|step| step * (round + 1) % (keys.len() + 2)) {
            assert_eq!(info.nth_key(place), keys.get(place).map(String::as_str));
        }
        info.remove(&keys[round * 3]);
        info.set(&keys[1], "kept in place");
        assert_eq!(info.nth_key(1), Some(&*keys[if round == 0 { 2 } else { 1 }]));
    }
}
