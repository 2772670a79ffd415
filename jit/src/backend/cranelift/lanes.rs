//! Operations across the lanes of a vector.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, InstBuilder, types};

use super::lower::Lowering;
use super::pieces::Pieces;
use crate::ir::{Ty, Value};

impl Lowering<'_> {
    pub fn broadcast(&mut self, value: Value) -> Pieces {
        let node = &self.source[value];
        let mut scalar = self.natural(node.args[0])[0];
        if node.ty == Ty::Bool {
            scalar = self.cursor.ins().bmask(types::I32, scalar);
        }
        let ty = self.type_as(value, self.value_type(scalar).is_float());
        smallvec::smallvec![self.cursor.ins().splat(ty, scalar); self.piece_count(value)]
    }

    /// Combines pieces pairwise, so that no long chain of dependencies forms.
    fn tree(
        &mut self,
        mut pieces: Pieces,
        combine: impl Fn(&mut Self, clif::Value, clif::Value) -> clif::Value,
    ) -> clif::Value {
        while pieces.len() > 1 {
            pieces = pieces.chunks(2).map(|pair| combine(self, pair[0], pair[1])).collect();
        }
        pieces[0]
    }

    pub fn reduce_mask(&mut self, mask: Value, all: bool) -> clif::Value {
        let pieces = self.integers(mask);
        self.test_pieces(pieces, all)
    }

    fn test_pieces(&mut self, pieces: Pieces, all: bool) -> clif::Value {
        let one = self.tree(pieces, |this, a, b| {
            if all { this.cursor.ins().band(a, b) } else { this.cursor.ins().bor(a, b) }
        });
        let bits = self.cursor.ins().vhigh_bits(types::I32, one);
        let full = (1 << self.value_type(one).lane_count()) - 1;
        match all {
            true => self.cursor.ins().icmp_imm_u(IntCC::Equal, bits, full),
            false => self.cursor.ins().icmp_imm_u(IntCC::NotEqual, bits, 0),
        }
    }

    pub fn mask_bits(&mut self, mask: Value) -> clif::Value {
        if let Some(lanes) = self.constant_lanes(mask) {
            return self.constant(types::I32, lanes.iter().rfold(0, |bits, lane| bits << 1 | lane));
        }
        let pieces = self.integers(mask);
        let mut bits = None;
        for (index, group) in (0..).zip(pieces.chunks(4)) {
            let packed = self.tree(group.into(), |this, a, b| this.cursor.ins().snarrow(a, b));
            let part = self.cursor.ins().vhigh_bits(types::I32, packed);
            bits = Some(bits.map_or(part, |lower| {
                let part = self.cursor.ins().ishl_imm_u(part, 16 * index);
                self.cursor.ins().bor(lower, part)
            }));
        }
        bits.expect("a mask has a piece")
    }

    pub fn all_below(&mut self, vector: Value, limit: Value) -> clif::Value {
        let pieces = self.integers(vector);
        let ty = self.type_as(vector, false);
        let limit = self.scalar(limit, ty.lane_type());
        let limit = self.cursor.ins().splat(ty, limit);
        if ty == types::I32X4 {
            let largest = self.tree(pieces, |this, a, b| this.cursor.ins().umax(a, b));
            let outside = self.cursor.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, largest, limit);
            let bits = self.cursor.ins().vhigh_bits(types::I32, outside);
            return self.cursor.ins().icmp_imm_u(IntCC::Equal, bits, 0);
        }
        // A limit is below 2^63, so a lane is inside if it is not negative and its distance from
        // the limit is.
        let inside = |piece: clif::Value| {
            let distance = self.cursor.ins().isub(piece, limit);
            self.cursor.ins().band_not(distance, piece)
        };
        let pieces = pieces.into_iter().map(inside).collect();
        self.test_pieces(pieces, true)
    }

    pub fn first_lane(&mut self, vector: Value) -> clif::Value {
        let pieces = self.integers(vector);
        self.extract(&pieces, 0)
    }

    pub fn permute(&mut self, value: Value) -> Pieces {
        let [words, sources] = [0, 1].map(|index| self.source[value].args[index]);
        let Some(sources) = self.constant_lanes(sources) else {
            let table = self.spill(words);
            let table = self.cursor.ins().stack_addr(types::I64, table, 0);
            return self.gather_from(value, table, sources, crate::ir::Layout::row(Ty::I32, 0));
        };
        let pieces = self.natural(words);
        let ty = self.value_type(pieces[0]);
        let piece = |sources: &[u64]| {
            self.pick(
                std::array::from_fn(|at| (pieces[sources[at] as usize / 4], sources[at] as u8 % 4)),
                ty,
            )
        };
        sources.chunks(4).map(piece).collect()
    }
}
