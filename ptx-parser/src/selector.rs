//! The parts of a register that a video instruction works on.

use crate::isa::Parts;

/// The minus sign and the selector of a video instruction's operand, as in `-a.b1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Selection {
    pub negated: bool,
    pub selector: Option<Selector>,
}

/// A suffix that picks bytes or halves of a register, such as `.b0`, `.h10` or `.b7654`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Selector {
    /// The width of each part in bits: 8 or 16.
    pub bits: u8,
    /// How many entries of `parts` are used.
    length: u8,
    parts: [u8; 4],
}

impl Selector {
    /// Parses a selector without its leading dot.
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

    /// Returns the digits from the last to the first. For a source, the part that the lowest SIMD
    /// lane reads thus comes first.
    pub fn parts(&self) -> &[u8] {
        &self.parts[..self.length.into()]
    }

    /// Returns whether a slot that takes the selectors `wanted` can have this one.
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
            // A source picks each lane's part from the two source registers together.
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
