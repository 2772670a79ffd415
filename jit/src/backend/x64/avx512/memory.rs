//! Accesses to one place, or to lanes at a fixed stride.

use iced_x86::Code::{self, *};
use ptxrun_machine::program::AtomicOp;

use super::operands::{Pieces, broadcast_code, lanes_of_piece, lanes_per_piece};
use super::short::has_short_stride;
use crate::backend::groups::MAX_FOLDED_OFFSET;
use crate::backend::x64::inst::{Address, Arg, Base, Mask, Reg, Role, View, by_width};
use crate::backend::x64::lower::Lowering;
use crate::backend::x64::regalloc::RAX;
use crate::ir::{Lanewise, Layout, Ty, Value};

pub fn store_code(bytes: u8) -> (Code, View) {
    match bytes {
        1 => (Mov_rm8_r8, View::Byte),
        2 => (Mov_rm16_r16, View::Short),
        4 => (Mov_rm32_r32, View::Word),
        _ => (Mov_rm64_r64, View::Quad),
    }
}

impl Lowering<'_> {
    pub fn base(&mut self, pointer: Value) -> Address {
        Address::new(Base::Register(self.scalar(pointer)), 0)
    }

    /// Lowers a pointer to an address. Its last addition is folded into the access, unless that
    /// keeps more registers alive.
    pub fn address(&mut self, pointer: Value) -> Address {
        let folds = |&[_, addend]: &[Value; 2]| match self.small_constant(addend) {
            Some(offset) => (-MAX_FOLDED_OFFSET..MAX_FOLDED_OFFSET).contains(&offset),
            None => self.may_absorb(pointer),
        };
        match self.source.operands(pointer, Lanewise::Add).filter(folds) {
            Some([a, b]) => self.sum(a, b),
            None => self.base(pointer),
        }
    }

    pub fn read(
        &mut self,
        value: Value,
        layout @ Layout { bytes, offset, stride }: Layout,
    ) -> Pieces {
        let node = &self.source[value];
        let ty = node.ty;
        let start = self.address(node.args[0]);
        if !node.vector {
            let (view, code) = match (ty, bytes) {
                (Ty::Bool, _) | (_, 1) => (View::Word, Movzx_r32_rm8),
                (_, 2) => (View::Word, Movzx_r32_rm16),
                _ if !self.counted[value.index()] => (View::Zmm, broadcast_code(ty)),
                _ => (View::scalar(ty), by_width(ty, Mov_r32_rm32, Mov_r64_rm64)),
            };
            let scalar = self.make(view, code, &[Arg::Memory(start.plus(offset))]);
            if view == View::Zmm {
                self.loads.insert(scalar.id, Address { broadcast: true, ..start.plus(offset) });
            }
            return [scalar][..].into();
        }
        if stride != bytes.into() && !has_short_stride(layout) {
            return self.gather(node.args[0], None, layout, ty);
        }
        let count = self.piece_count(value);
        let piece = |piece: usize| {
            let first = offset + (piece * lanes_per_piece(ty)) as i32 * stride;
            let whole = [Arg::Memory(start.plus(first))];
            let words = match (bytes, stride) {
                (1, 1) => self.make(View::Zmm, EVEX_Vpmovzxbd_zmm_k1z_xmmm128, &whole),
                (2, 2) => self.make(View::Zmm, EVEX_Vpmovzxwd_zmm_k1z_ymmm256, &whole),
                (1 | 2, _) => self.read_short(start.plus(first), layout),
                _ => self.load(start.plus(first)),
            };
            if ty == Ty::Bool { self.non_zero_words(words) } else { words }
        };
        (0..count).map(piece).collect()
    }

    /// Loads a whole piece. Until the next effect, its one user may fold the load into its own
    /// instruction.
    pub fn load(&mut self, address: Address) -> Reg {
        let piece = self.in_register(Ty::I32, Arg::Memory(address));
        self.loads.insert(piece.id, address);
        piece
    }

    /// Drops what was read beyond a short element.
    pub fn cut_to(&mut self, bytes: u8, words: Reg) -> Reg {
        if bytes >= 4 {
            words
        } else {
            self.with_constant(Lanewise::And, Ty::I32, &[words], (1 << (8 * bytes)) - 1)[0]
        }
    }

    pub fn write(&mut self, layout @ Layout { bytes, offset, stride }: Layout, args: &[Value]) {
        let start = self.address(args[0]);
        let ty = self.source[args[1]].ty;
        let Some(&mask) = args.get(2) else {
            let (code, scalar) = match (store_code(bytes), self.values[args[1].index()].first()) {
                (_, Some(held)) if held.view == View::Zmm && bytes >= 4 => {
                    (by_width(ty, EVEX_Vmovd_rm32_xmm, EVEX_Vmovq_rm64_xmm), held.view(View::Xmm))
                }
                ((code, view), _) => (code, self.scalar(args[1]).view(view)),
            };
            self.push(Role::Effect, code, &[Arg::Memory(start.plus(offset)), Arg::Read(scalar)]);
            return;
        };
        let code = match (bytes, stride) {
            (1, 1) => EVEX_Vpmovdb_xmmm128_k1z_zmm,
            (2, 2) => EVEX_Vpmovdw_ymmm256_k1z_zmm,
            (4, 4) => EVEX_Vmovdqu32_zmmm512_k1z_zmm,
            (8, 8) => EVEX_Vmovdqu64_zmmm512_k1z_zmm,
            _ if has_short_stride(layout) => return self.write_short(start, layout, args[1], mask),
            _ => return self.scatter(args[0], None, layout, args[1], mask),
        };
        let masks = self.access_masks(mask, ty);
        let pieces = self.pieces(args[1]);
        for (at, piece) in pieces.into_iter().enumerate() {
            if self.known(mask, lanes_of_piece(ty, at)) == Some(false) {
                continue;
            }
            let piece = if ty == Ty::Bool { self.mask_words(piece) } else { piece };
            let place =
                Arg::Memory(start.plus(offset + (at * lanes_per_piece(ty)) as i32 * stride));
            self.push(Role::Effect, code, &[place, Arg::Read(piece)]).mask =
                masks[at].map_or(Mask::None, Mask::Merge);
        }
    }

    pub fn atomic(&mut self, op: AtomicOp, args: &[Value]) -> Reg {
        let ty = self.source[args[1]].ty;
        let place = Arg::Memory(self.base(args[0]));
        let first = self.scalar(args[1]);
        let old = self.new_register(first.view);
        match op {
            AtomicOp::Add => self.push(
                Role::Locked,
                by_width(ty, Xadd_rm32_r32, Xadd_rm64_r64),
                &[place, Arg::Update(first, old)],
            ),
            AtomicOp::Exchange => self.push(
                Role::Locked,
                by_width(ty, Xchg_rm32_r32, Xchg_rm64_r64),
                &[place, Arg::Update(first, old)],
            ),
            AtomicOp::CompareAndSwap => {
                let operands = [
                    place,
                    Arg::Read(self.scalar(args[2])),
                    Arg::ReadIn(first, RAX),
                    Arg::WriteIn(old, RAX),
                ];
                self.push(Role::Locked, by_width(ty, Cmpxchg_rm32_r32, Cmpxchg_rm64_r64), &operands)
            }
            _ => unreachable!("{op:?} is a loop in the IR"),
        };
        old
    }
}
