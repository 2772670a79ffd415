//! Permutations, which take their words from two registers at once.

use iced_x86::Code::*;
use smallvec::SmallVec;

use crate::backend::x64::inst::{Arg, Reg, Role, View};
use crate::backend::x64::lower::Lowering;
use crate::backend::x64::select::codes;
use crate::backend::x64::select::grouped::{Word, present};

impl Lowering<'_> {
    /// Returns pieces that together have these words in place, each with the places that it serves.
    pub fn permute_pairs(
        &mut self,
        sources: &[Reg],
        words: &[Option<Word>],
    ) -> SmallVec<[(Reg, u16); 4]> {
        let part = |pair: &[Reg]| {
            let index =
                |(piece, at): Word| Some(16 * pair.iter().position(|&it| it == piece)? + at);
            let indices = self.constant_words(|at| words[at].and_then(index).unwrap_or(0) as i32);
            let picked = self.permute_pair(pair[0], pair[pair.len() - 1], indices);
            (picked, present(words, |word| pair.contains(&word.0)))
        };
        sources.chunks(2).map(part).collect()
    }

    pub fn permute_pair(&mut self, a: Reg, b: Reg, indices: Reg) -> Reg {
        match a == b {
            true => {
                self.vector(View::Whole, codes::PERMUTE, &[Arg::Read(indices), Arg::Anywhere(a)])
            }
            false => self.update(
                Role::Pure,
                EVEX_Vpermi2d_zmm_k1z_zmm_zmmm512b32,
                indices,
                &[Arg::Read(a), Arg::Anywhere(b)],
            ),
        }
    }
}
