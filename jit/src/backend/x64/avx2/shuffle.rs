//! Moves words about with the cheapest instructions that will do. One that stays within quads takes
//! a cycle, and a general permutation up to eight.

use iced_x86::Code::*;
use smallvec::{SmallVec, smallvec};

use crate::backend::x64::inst::{Arg, Reg, View};
use crate::backend::x64::lower::Lowering;
use crate::backend::x64::select::codes;
use crate::backend::x64::select::grouped::{Word, present};
use crate::backend::x64::select::operands::{Pieces, for_lanes};
use crate::ir::{Lanewise, Ty};

/// For each place, the word of one register that goes there, if it matters.
type Picks = [Option<usize>; 8];

/// Fills a table of `N` entries. `entry` says, for a place and its word, which entry must have what
/// value. Returns `None` if it refuses, or asks for two values in one entry.
fn table<const N: usize>(
    picks: Picks,
    entry: impl Fn(usize, usize) -> Option<(usize, usize)>,
) -> Option<[usize; N]> {
    let mut table = [None; N];
    for (place, word) in (0..).zip(picks).filter_map(|(place, word)| Some((place, word?))) {
        let (index, value) = entry(place, word)?;
        if *table[index].get_or_insert(value) != value {
            return None;
        }
    }
    Some(table.map(Option::unwrap_or_default))
}

fn two_bits_each(fields: [usize; 4]) -> Arg {
    Arg::byte(fields.iter().rfold(0, |bits, &field| bits << 2 | field as u8))
}

impl Lowering<'_> {
    /// Returns pieces that together have these words in place, each with the places that it serves.
    pub fn shuffle_parts(
        &mut self,
        sources: &[Reg],
        words: &[Option<Word>],
    ) -> SmallVec<[(Reg, u16); 4]> {
        let used = |source: Reg| {
            let own = words.iter().flatten().filter(|word| word.0 == source);
            own.fold(0u16, |bits, word| bits | 1 << word.1)
        };
        let picks =
            |of: &dyn Fn(Word) -> Option<usize>| std::array::from_fn(|at| words[at].and_then(of));
        let stays_in_quads =
            (0..).zip(words).all(|(at, word)| word.is_none_or(|it| it.1 / 4 == at / 4));
        if let (&[a, b], false) = (sources, stays_in_quads)
            && let Some((merged, places)) = self.merge([a, b], [used(a), used(b)])
        {
            let picks = picks(&|(piece, at)| Some(places[usize::from(piece != a)][at]));
            return smallvec![(self.shuffle(merged, picks), u16::MAX)];
        }
        // Sources whose words lie at different places are blended first, and then shuffled as one.
        let mut sets = SmallVec::<[(SmallVec<[Reg; 4]>, Reg, u16); 4]>::new();
        for &source in sources {
            match sets.iter_mut().find(|set| set.2 & used(source) == 0) {
                Some((members, blended, taken)) => {
                    *blended = self.blend_fixed(Ty::I32, used(source), Arg::Read(source), *blended);
                    *taken |= used(source);
                    members.push(source);
                }
                None => sets.push((smallvec![source], source, used(source))),
            }
        }
        let part = |(members, blended, _): (SmallVec<[Reg; 4]>, Reg, u16)| {
            let picks = picks(&|(piece, at)| members.contains(&piece).then_some(at));
            (self.shuffle(blended, picks), present(words, |word| members.contains(&word.0)))
        };
        sets.into_iter().map(part).collect()
    }

    /// Brings the used words of two registers into one with a single instruction, if there is one.
    /// Also returns where each word of each then lies.
    fn merge(&mut self, sources: [Reg; 2], used: [u16; 2]) -> Option<(Reg, [[usize; 8]; 2])> {
        let [a, b] = sources.map(Arg::Read);
        if used.iter().all(|bits| bits & 0x0f == 0 || bits & 0xf0 == 0) {
            let [low, high] = used.map(|bits| u8::from(bits & 0xf0 != 0));
            let inputs = [a, b, Arg::byte(low | (2 + high) << 4)];
            let merged = self.make(View::Whole, VEX_Vperm2i128_ymm_ymm_ymmm256_imm8, &inputs);
            return Some((merged, [0, 4].map(|quad| std::array::from_fn(|at| quad + at % 4))));
        }
        let in_quad = used.map(|bits| (bits | bits >> 4) & 0xf);
        if in_quad.iter().any(|bits| bits.count_ones() > 2) {
            return None;
        }
        let ends = in_quad.map(|bits| [bits.trailing_zeros() as usize, bits.ilog2() as usize]);
        let inputs = [a, b, two_bits_each([ends[0][0], ends[0][1], ends[1][0], ends[1][1]])];
        let merged = self.make(View::Whole, VEX_Vshufps_ymm_ymm_ymmm256_imm8, &inputs);
        let places = |source: usize| {
            std::array::from_fn(|at| {
                at / 4 * 4 + 2 * source + usize::from(at % 4 != ends[source][0])
            })
        };
        Some((merged, [0, 1].map(places)))
    }

    fn shuffle(&mut self, piece: Reg, picks: Picks) -> Reg {
        let source = Arg::Read(piece);
        let in_quad = |place: usize, word: usize| place / 4 == word / 4;
        let (code, inputs): (_, &[Arg]) =
            if table::<1>(picks, |place, word| (place == word).then_some((0, 0))).is_some() {
                return piece;
            } else if let Some(words) =
                table(picks, |at, word| in_quad(at, word).then_some((at % 4, word % 4)))
            {
                (VEX_Vpshufd_ymm_ymmm256_imm8, &[source, two_bits_each(words)])
            } else if let Some(words) =
                table::<8>(picks, |at, word| in_quad(at, word).then_some((at, word % 4)))
            {
                let bytes = self.words_in_pool(|at| 0x0302_0100 + 0x0404_0404 * words[at] as i32);
                (VEX_Vpshufb_ymm_ymm_ymmm256, &[source, bytes])
            } else if picks.iter().flatten().all(|&word| word == 0) {
                return self.spread_first(Ty::I32, piece);
            } else if let Some([low, high]) =
                table(picks, |at, word| (at % 4 == word % 4).then_some((at / 4, word / 4)))
            {
                (
                    VEX_Vperm2i128_ymm_ymm_ymmm256_imm8,
                    &[source, source, Arg::byte((low | high << 4) as u8)],
                )
            } else if let Some(pairs) =
                table(picks, |at, word| (at % 2 == word % 2).then_some((at / 2, word / 2)))
            {
                (VEX_Vpermq_ymm_ymmm256_imm8, &[source, two_bits_each(pairs)])
            } else {
                let indices = self.constant_words(|at| picks[at].unwrap_or(0) as i32);
                (VEX_Vpermd_ymm_ymm_ymmm256, &[Arg::Read(indices), source])
            };
        self.make(View::Whole, code, inputs)
    }

    /// Takes for each lane the word of the pieces that its index names.
    pub fn permute_and_blend(&mut self, pieces: &[Reg], indices: Reg) -> Reg {
        let permute = |&piece: &Reg| {
            self.vector(View::Whole, codes::PERMUTE, &[Arg::Read(indices), Arg::Anywhere(piece)])
        };
        let mut choices: Pieces = pieces.iter().map(permute).collect();
        for bit in (3..).take(pieces.len().ilog2() as usize) {
            let shift = for_lanes(codes::shift_by_constant(Lanewise::Shl), Ty::I32);
            let signs = self.vector(View::Whole, shift, &[Arg::Read(indices), Arg::byte(31 - bit)]);
            let choose = |pair: &[Reg]| self.blend_by_signs(signs, Arg::Read(pair[1]), pair[0]);
            choices = choices.chunks(2).map(choose).collect();
        }
        choices[0]
    }

    /// Shuffles the bytes of each quad. `byte` gives the source of each, or `None` for a zero.
    pub fn shuffle_bytes(&mut self, piece: Reg, byte: impl Fn(usize) -> Option<usize>) -> Reg {
        let picks: [u8; 32] = std::array::from_fn(|at| byte(at % 16).map_or(0x80, |it| it as u8));
        let inputs = [Arg::Read(piece), Arg::Memory(self.pool(&picks))];
        self.make(View::Whole, VEX_Vpshufb_ymm_ymm_ymmm256, &inputs)
    }

    pub fn rotate_bytes(&mut self, ty: Ty, pieces: &[Reg], bytes: u32) -> Pieces {
        let size = usize::from(ty.bytes());
        let byte = |at: usize| Some(at / size * size + (at + size - bytes as usize) % size);
        pieces.iter().map(|&piece| self.shuffle_bytes(piece, byte)).collect()
    }

    /// Packs the low byte or the low half of each word.
    pub fn narrow(&mut self, bytes: u8, piece: Reg) -> Reg {
        if let (2, Some(&Arg::Read(packed))) = (bytes, self.packed_shorts.get(&piece.id)) {
            return packed;
        }
        let size = usize::from(bytes);
        let packed =
            self.shuffle_bytes(piece, |at| (at < 4 * size).then_some(at / size * 4 + at % size));
        let halves = self.split_halves(&[packed]);
        let code = if bytes == 1 {
            VEX_Vpunpckldq_xmm_xmm_xmmm128
        } else {
            VEX_Vpunpcklqdq_xmm_xmm_xmmm128
        };
        self.make(View::Xmm, code, &[Arg::Read(halves[0]), Arg::Read(halves[1])])
    }
}
