//! What the generators of random programs share.

use std::cell::RefCell;
use std::ops::Range;

/// The seeds that a variable asks for, as `COUNT` or `COUNT@FIRST`.
pub fn requested(variable: &str, default_count: u64) -> Range<u64> {
    let Ok(text) = std::env::var(variable) else { return 0..default_count };
    let (count, first) = text.split_once('@').unwrap_or((&text, "0"));
    let number = |text: &str| -> u64 {
        text.parse().unwrap_or_else(|_| panic!("{variable} must be COUNT or COUNT@FIRST"))
    };
    number(first)..number(first) + number(count)
}

/// Random choices that can be nested in one expression.
pub struct Dice(RefCell<fastrand::Rng>);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(RefCell::new(fastrand::Rng::with_seed(seed)))
    }

    pub fn bits(&self) -> u64 {
        self.0.borrow_mut().u64(..)
    }

    pub fn below(&self, limit: u32) -> u32 {
        self.0.borrow_mut().u32(..limit)
    }

    pub fn percent(&self, chance: u32) -> bool {
        self.below(100) < chance
    }

    pub fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }

    /// One of the words of this text.
    pub fn word(&self, words: &'static str) -> &'static str {
        self.pick(&words.split_whitespace().collect::<Vec<_>>())
    }

    /// A 32-bit constant: mostly small, sometimes close to where signed or unsigned numbers wrap.
    pub fn constant(&self) -> u32 {
        match self.below(10) {
            0..5 => self.below(9),
            5 | 6 => self.below(70),
            7 => self.pick(&[0u32, 0x100, 0x1_0000, 0x8000_0000]).wrapping_sub(self.below(40)),
            8 => 1 << self.below(32),
            _ => self.bits() as u32,
        }
    }

    pub fn block_shape(&self) -> [u32; 3] {
        match self.below(16) {
            0 => [1 + self.below(70), 1, 1],
            1 => [1 + self.below(20), 1 + self.below(6), 1 + self.below(2)],
            2 => {
                self.pick(&[[1, 1, 1], [1, 37, 1], [2, 2, 16], [4, 16, 1], [48, 2, 1], [24, 3, 1]])
            }
            3..6 => self.pick(&[[33, 1, 1], [7, 5, 3], [100, 1, 1]]),
            6..10 => self.pick(&[[8, 8, 1], [16, 16, 1], [32, 4, 1], [16, 2, 2]]),
            _ => [32 << self.below(4), 1, 1],
        }
    }
}
