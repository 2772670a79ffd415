//! Accesses to one place, or to lanes at a fixed stride.

use iced_x86::Code::{self, *};
use ptxrun_machine::program::AtomicOp;
use smallvec::{SmallVec, smallvec};

use super::codes;
use super::masks::Running;
use super::operands::{Pieces, for_lanes};
use crate::backend::groups::MAX_FOLDED_OFFSET;
use crate::backend::x64::inst::RAX;
use crate::backend::x64::inst::{Address, Arg, Base, Reg, Role, View, by_width};
use crate::backend::x64::lower::Lowering;
use crate::backend::x64::target::Isa;
use crate::ir::{Lanewise, Layout, Ty, Value};

/// Beyond this stride, bytes and halves move as fast lane by lane.
const MAX_SHORT_STRIDE: i32 = 16;

pub fn store_code(bytes: u8) -> (Code, View) {
    match bytes {
        1 => (Mov_rm8_r8, View::Byte),
        2 => (Mov_rm16_r16, View::Short),
        4 => (Mov_rm32_r32, View::Word),
        _ => (Mov_rm64_r64, View::Quad),
    }
}

/// Whether the lanes are bytes or halves with small gaps between them, as the channels of pixels.
fn has_short_stride(Layout { bytes, stride, .. }: Layout) -> bool {
    bytes < 4 && (i32::from(bytes) + 1..=MAX_SHORT_STRIDE).contains(&stride)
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
        let start = self.address(node.args[0]).plus(offset);
        if !node.vector {
            let (view, code) = match (ty, bytes) {
                (Ty::Bool, _) | (_, 1) => (View::Word, Movzx_r32_rm8),
                (_, 2) => (View::Word, Movzx_r32_rm16),
                _ if !self.counted[value.index()] => {
                    (View::Whole, self.isa.code(for_lanes(codes::BROADCAST, ty)))
                }
                _ => (View::scalar(ty), by_width(ty, Mov_r32_rm32, Mov_r64_rm64)),
            };
            let scalar = self.make(view, code, &[Arg::Memory(start)]);
            if view == View::Whole && self.isa == Isa::Avx512 {
                self.loads.insert(scalar.id, Address { broadcast: true, ..start });
            }
            return smallvec![scalar];
        }
        if stride != bytes.into() && !has_short_stride(layout) {
            return self.gather(node.args[0], None, layout, ty);
        }
        let count = self.piece_count(value);
        let piece = |piece: usize| {
            let first = start.plus(self.isa.lanes_of_piece(ty, piece).start as i32 * stride);
            let words = match (bytes, stride) {
                (1, 1) => self.vector(View::Whole, codes::WIDEN_BYTES, &[Arg::Memory(first)]),
                (2, 2) => self.widen_shorts(Arg::Memory(first)),
                (1 | 2, _) => self.read_short(first, layout),
                _ => self.load(first),
            };
            if ty == Ty::Bool { self.mask_of_words(words) } else { words }
        };
        (0..count).map(piece).collect()
    }

    /// Loads one piece of bytes or halves, whose first lane is at `start`.
    fn read_short(&mut self, start: Address, layout @ Layout { bytes, stride, .. }: Layout) -> Reg {
        if self.isa == Isa::Avx2 && stride != 4 && 3 * stride + i32::from(bytes) <= 16 {
            return self.read_within_quads(start, layout);
        }
        let offset = |lane: usize| lane as i32 * stride;
        let offsets: SmallVec<[_; 16]> = (0..self.isa.words()).map(|it| offset(it) & !3).collect();
        let mut words = self.read_words(start, &offsets, 0);
        if stride % 4 != 0 {
            let amounts = self.words_in_pool(|lane| offset(lane) % 4 * 8);
            words = self.binary(Lanewise::Shr { signed: false }, Ty::I32, &[words], &[amounts])[0];
        }
        self.cut_to(bytes, words)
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

    pub fn write(&mut self, layout: Layout, private: bool, args: &[Value]) {
        let Layout { bytes, offset, stride } = layout;
        let start = self.address(args[0]).plus(offset);
        let ty = self.source[args[1]].ty;
        let Some(&mask) = args.get(2) else {
            let (code, scalar) = match (store_code(bytes), self.values[args[1].index()].first()) {
                (_, Some(held)) if held.view == View::Whole && bytes >= 4 => {
                    (self.isa.code(for_lanes(codes::STORE_FIRST, ty)), held.view(View::Xmm))
                }
                ((code, view), _) => (code, self.scalar(args[1]).view(view)),
            };
            self.push(Role::Effect, code, &[Arg::Memory(start), Arg::Read(scalar)]);
            return;
        };
        let running = self.running(mask, ty);
        let is_contiguous = stride == bytes.into();
        let moves_pieces = match self.isa {
            Isa::Avx512 => is_contiguous || has_short_stride(layout),
            Isa::Avx2 if bytes >= 4 => is_contiguous,
            Isa::Avx2 if private => is_contiguous || stride == 4,
            Isa::Avx2 => {
                is_contiguous && running.iter().all(|it| matches!(it, Running::All | Running::None))
            }
        };
        if !moves_pieces {
            return self.scatter(args[0], None, layout, args[1], mask);
        }
        for (at, piece) in self.pieces(args[1]).into_iter().enumerate() {
            if running[at] == Running::None {
                continue;
            }
            let piece = if ty == Ty::Bool { self.mask_words(piece) } else { piece };
            let place = start.plus(self.isa.lanes_of_piece(ty, at).start as i32 * stride);
            match self.isa {
                Isa::Avx2 => self.write_blended(place, layout, piece, running[at], private),
                Isa::Avx512 => self.write_masked(place, layout, piece, running[at]),
            }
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
