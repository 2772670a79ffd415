//! What several launches of a kernel have in common, which specialised code may take as constant.

use std::ops::{Range, RangeInclusive};

use ptxrun_machine::launch::{Dim3, Launch};
use serde::{Deserialize, Serialize};

/// The range of a pointer that changes is tracked while it keeps this alignment, which suits any
/// access.
pub const POINTER_ALIGNMENT: u64 = 32;

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub struct Known {
    pub grid: Dim3,
    pub dynamic_shared_bytes: u32,
    /// The valid global addresses. In a later launch, this range and `constant` may reach farther.
    pub global: Range<u64>,
    pub constant: Range<u64>,
    /// The bases of the module's variables. A version fills them in, since launches do not have
    /// them.
    pub variables: Vec<u64>,
    /// The bytes of the parameters, with `None` for those that have differed.
    bytes: Vec<Option<u8>>,
    /// For each eight bytes of the parameters that have always pointed into global memory, the
    /// range of their values.
    pointers: Vec<Option<RangeInclusive<u64>>>,
}

/// Returns the part of global memory that any kernel of this launch can access without the slow
/// path.
fn window(launch: &Launch) -> Range<u64> {
    launch.memory.window(launch.double_words(), false)
}

impl Known {
    pub fn of(launch: &Launch) -> Self {
        let global = window(launch);
        let is_pointer =
            |bits: u64| global.contains(&bits) && bits.is_multiple_of(POINTER_ALIGNMENT);
        Self {
            grid: launch.grid,
            dynamic_shared_bytes: launch.dynamic_shared_bytes,
            constant: launch.memory.constant_bank(),
            variables: Vec::new(),
            bytes: launch.parameters.iter().copied().map(Some).collect(),
            pointers: launch
                .double_words()
                .map(|bits| is_pointer(bits).then_some(bits..=bits))
                .collect(),
            global,
        }
    }

    pub fn with_variables(self, bases: &[u64]) -> Self {
        Self { variables: bases.into(), ..self }
    }

    pub fn has_shape_of(&self, launch: &Launch) -> bool {
        let covers =
            |known: &Range<u64>, now: Range<u64>| known.start == now.start && known.end <= now.end;
        (self.grid, self.dynamic_shared_bytes) == (launch.grid, launch.dynamic_shared_bytes)
            && self.bytes.len() == launch.parameters.len()
            && covers(&self.global, window(launch))
            && covers(&self.constant, launch.memory.constant_bank())
    }

    pub fn holds_for(&self, launch: &Launch) -> bool {
        let points_within = |(known, bits): (&Option<RangeInclusive<u64>>, u64)| {
            known
                .as_ref()
                .is_none_or(|known| known.contains(&bits) && bits.is_multiple_of(POINTER_ALIGNMENT))
        };
        self.has_shape_of(launch)
            && self
                .bytes
                .iter()
                .zip(&launch.parameters)
                .all(|(known, &byte)| known.is_none_or(|it| it == byte))
            && self.pointers.iter().zip(launch.double_words()).all(points_within)
    }

    /// Returns what holds both for the earlier launches and for this one, which must have their
    /// shape.
    pub fn and(&self, launch: &Launch) -> Self {
        let mut both = Self::of(launch);
        // The upper bytes of a counter stay the same for a while, so a word is known whole or not
        // at all.
        for (word, known) in both.bytes.chunks_mut(4).zip(self.bytes.chunks(4)) {
            if word != known {
                word.fill(None);
            }
        }
        for (pointer, known) in both.pointers.iter_mut().zip(&self.pointers) {
            *pointer = (pointer.as_ref().zip(known.as_ref()))
                .map(|(a, b)| *a.start().min(b.start())..=*a.end().max(b.end()));
        }
        both
    }

    pub fn parameter(&self, offset: usize, bytes: usize) -> Option<u64> {
        self.bytes
            .get(offset..offset + bytes)?
            .iter()
            .rev()
            .try_fold(0, |bits, &it| Some(bits << 8 | u64::from(it?)))
    }

    pub fn pointer(&self, offset: usize) -> Option<RangeInclusive<u64>> {
        self.pointers.get(offset / 8).filter(|_| offset.is_multiple_of(8))?.clone()
    }
}
