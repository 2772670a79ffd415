//! A few values by key, in the order in which their keys first came.

use smallvec::SmallVec;

pub struct Table<K, V>(SmallVec<[(K, V); 4]>);

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self(SmallVec::new())
    }
}

impl<K: PartialEq, V: Default> Table<K, V> {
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
