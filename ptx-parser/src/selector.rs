//! The parts of a register that a video instruction works on.

use crate::isa::Parts;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Selection {
    pub negated: bool,
    pub selector: Option<Selector>,
}

/// `.b0`, `.h10`, `.b7654` and the like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Selector {
    /// The size of each part: 8 or 16.
    pub bits: u8,
    length: u8,
    parts: [u8; 4],
}

impl Selector {
    pub fn from_name(name: &str) -> Option<Self> {
        let (bits, digits) = match name.as_bytes() {
            [b'b', digits @ ..] if (1..=4).contains(&digits.len()) => (8, digits),
            [b'h', digits @ ..] if (1..=2).contains(&digits.len()) => (16, digits),
            _ => return None,
        };
        let mut parts = [0; 4];
        for (part, &digit) in parts.iter_mut().zip(digits.iter().rev()) {
            *part = char::from(digit).to_digit(8)? as u8;
        }
        Some(Self { bits, length: digits.len() as u8, parts })
    }

    /// The digits from the last to the first: for a source, the part that the lowest lane reads comes first.
    pub fn parts(&self) -> &[u8] {
        &self.parts[..self.length.into()]
    }

    pub(crate) fn fits(&self, wanted: Parts, is_destination: bool) -> bool {
        let parts = self.parts();
        let in_word = 32 / self.bits;
        let all_below = |limit: u8| parts.iter().all(|&part| part < limit);
        match wanted {
            Parts::One | Parts::Merge => parts.len() == 1 && all_below(in_word),
            Parts::Each(bits) if bits != self.bits => false,
            Parts::Each(_) if is_destination => {
                all_below(in_word) && parts.is_sorted_by(|a, b| a < b)
            }
            Parts::Each(_) => parts.len() == usize::from(in_word) && all_below(2 * in_word),
        }
    }
}

impl std::fmt::Display for Selector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if self.bits == 8 { "b" } else { "h" })?;
        self.parts().iter().rev().try_for_each(|part| write!(f, "{part}"))
    }
}
