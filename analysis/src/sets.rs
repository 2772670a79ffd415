//! Persistent sets of numbers, as ascending lists that share their tails.
//!
//! Deep in a nest of regions, a set differs from its neighbours in a few small numbers, so each new
//! set takes only a few cells.

/// A handle to a set in [`Sets`]. The default is the empty set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Set(u32);

#[derive(Clone, Debug, Default)]
pub(crate) struct Sets {
    /// The first number and the rest of each set but the empty one.
    cells: Vec<(u32, Set)>,
    merged: Vec<usize>,
}

impl Sets {
    pub fn split_first(&self, set: Set) -> Option<(usize, Set)> {
        let (first, rest) = self.cells[set.0.checked_sub(1)? as usize];
        Some((first as usize, rest))
    }

    pub fn iter(&self, set: Set) -> impl Iterator<Item = usize> + '_ {
        std::iter::successors(self.split_first(set), |&(_, rest)| self.split_first(rest))
            .map(|(first, _)| first)
    }

    pub fn contains(&self, set: Set, number: usize) -> bool {
        self.iter(set).find(|&member| member >= number) == Some(number)
    }

    /// Returns the set with these numbers added, which must be in ascending order.
    pub fn with(&mut self, set: Set, numbers: &[usize]) -> Set {
        let added =
            numbers.iter().rev().fold(Set::default(), |rest, &first| self.join(first, rest));
        self.union(set, added)
    }

    /// Returns the union. It is `a` itself if `b` adds nothing, so a change shows as a new handle.
    pub fn union(&mut self, a: Set, b: Set) -> Set {
        let mut left = a;
        let mut right = b;
        let mut only_in_a = false;
        let mut only_in_b = false;
        let tail = loop {
            match (self.split_first(left), self.split_first(right)) {
                _ if left == right => break left,
                (Some((x, after_x)), Some((y, after_y))) => {
                    self.merged.push(x.min(y));
                    only_in_a = only_in_a || x < y;
                    only_in_b = only_in_b || y < x;
                    left = if x <= y { after_x } else { left };
                    right = if y <= x { after_y } else { right };
                }
                (rest_of_a, _) => {
                    only_in_a = only_in_a || rest_of_a.is_some();
                    only_in_b = only_in_b || rest_of_a.is_none();
                    break if rest_of_a.is_some() { left } else { right };
                }
            }
        };
        if !(only_in_a && only_in_b) {
            self.merged.clear();
            return if only_in_b { b } else { a };
        }
        let mut union = tail;
        while let Some(first) = self.merged.pop() {
            union = self.join(first, union);
        }
        union
    }

    fn join(&mut self, first: usize, rest: Set) -> Set {
        self.cells.push((first as u32, rest));
        Set(self.cells.len() as u32)
    }
}
