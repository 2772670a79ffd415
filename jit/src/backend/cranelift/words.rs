//! Moves words between pieces with the shuffles that are single instructions.

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::{self as clif, Type, types};

use super::lower::Lowering;

/// A piece, and the index of one of its four words.
pub type Word = (clif::Value, u8);

impl Lowering<'_> {
    /// Builds a piece from these words. That takes at most three shuffles, and the rows of a
    /// transposition share the first two.
    pub fn pick(&mut self, words: [Word; 4], ty: Type) -> clif::Value {
        let first = words[0].0;
        let second = words.iter().map(|word| word.0).find(|&piece| piece != first).unwrap_or(first);
        let places = words.map(|(piece, word)| if piece == first { word } else { word + 4 });
        let is_one_instruction = (0..4).all(|at| places[at] % 4 == at as u8)
            || places.map(|place| place / 4) == [0, 0, 1, 1]
            || [[0, 4, 1, 5], [2, 6, 3, 7]].contains(&places);
        let picked = match places {
            _ if words.iter().any(|word| ![first, second].contains(&word.0)) => {
                self.pick_by_halves(words)
            }
            [0, 1, 2, 3] => first,
            _ if first == second || is_one_instruction => {
                self.shared_shuffle([first, second], places)
            }
            _ => self.pick_by_halves(words),
        };
        self.cast(picked, ty)
    }

    fn pick_by_halves(&mut self, words: [Word; 4]) -> clif::Value {
        let [(low, [a, b]), (high, [c, d])] = [0, 2].map(|at| match [words[at], words[at + 1]] {
            [(x, i), (y, j)] if x == y => (x, [i, j]),
            [(x, i), (y, j)] if i == j => (
                self.shared_shuffle([x, y], [0, 4, 1, 5].map(|it| it + (i & 2))),
                [2 * (i & 1), 2 * (i & 1) + 1],
            ),
            [(x, i), (y, j)] => (self.shared_shuffle([x, y], [i, i, j + 4, j + 4]), [0, 2]),
        });
        self.shared_shuffle([low, high], [a, b, c + 4, d + 4])
    }

    fn shared_shuffle(&mut self, pieces: [clif::Value; 2], places: [u8; 4]) -> clif::Value {
        let key = (self.cursor.current_block(), pieces, places);
        if let Some(&known) = self.shuffles.get(&key) {
            return known;
        }
        let shuffled = self.shuffle(pieces, places, types::I8X16);
        *self.shuffles.entry(key).or_insert(shuffled)
    }
}
