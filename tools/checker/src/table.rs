//! A map for a few entries, which searches linearly and keeps the order of insertion.

use smallvec::SmallVec;

pub struct Table<K, V>(SmallVec<[(K, V); 4]>);

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self(SmallVec::new())
    }
}

impl<K: PartialEq, V: Default> Table<K, V> {
    /// Returns the key's value, after inserting the default if it has none.
    pub fn at(&mut self, key: K) -> &mut V {
        let index = self.0.iter().position(|entry| entry.0 == key).unwrap_or_else(|| {
            self.0.push((key, V::default()));
            self.0.len() - 1
        });
        &mut self.0[index].1
    }

    pub fn into_entries(self) -> impl Iterator<Item = (K, V)> {
        self.0.into_iter()
    }
}
