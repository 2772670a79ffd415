//! How IR values become operands. A constant holds no register: each use takes it from the pool.

use iced_x86::Code::*;
use iced_x86::OpKind;
use smallvec::{SmallVec, smallvec};

use super::codes::{self, ByLane};
use crate::backend::x64::inst::{Address, Arg, Base, Reg, Role, View, by_width};
use crate::backend::x64::lower::Lowering;
use crate::backend::x64::target::{Both, Isa};
use crate::ir::{Ty, Value};

pub type Pieces = SmallVec<[Reg; 4]>;
pub type Sources = SmallVec<[Arg; 4]>;

pub fn anywhere(pieces: &[Reg]) -> Sources {
    pieces.iter().copied().map(Arg::Anywhere).collect()
}

pub fn for_lanes([narrow, wide]: ByLane, ty: Ty) -> Both {
    by_width(ty, narrow, wide)
}

impl Lowering<'_> {
    /// Emits a vector instruction whose first operand is its result.
    pub fn vector(&mut self, view: View, code: Both, inputs: &[Arg]) -> Reg {
        self.make(view, self.isa.code(code), inputs)
    }

    pub fn piece_count(&self, value: Value) -> usize {
        let node = &self.source[value];
        if node.vector { self.lanes / self.isa.lanes_per_piece(node.ty) } else { 1 }
    }

    pub fn pool(&mut self, bytes: &[u8]) -> Address {
        let pool = &mut self.listing.pool;
        let offset = self.pooled.get(bytes).copied().unwrap_or_else(|| {
            let offset = pool.len().next_multiple_of(bytes.len());
            pool.resize(offset, 0);
            pool.extend(bytes);
            self.pooled.insert(bytes.into(), offset as i32);
            offset as i32
        });
        Address::new(Base::Pool, offset)
    }

    /// A memory operand with these bits in every lane.
    pub fn each_lane(&mut self, ty: Ty, bits: u64) -> Arg {
        self.constant_piece(ty, &[bits; 16][..self.isa.lanes_per_piece(ty)])
    }

    /// A memory operand with the lanes of one piece.
    fn constant_piece(&mut self, ty: Ty, lanes: &[u64]) -> Arg {
        let broadcast = self.isa == Isa::Avx512 && lanes.iter().all(|&lane| lane == lanes[0]);
        let bytes: SmallVec<[u8; 64]> = lanes[..if broadcast { 1 } else { lanes.len() }]
            .iter()
            .flat_map(|lane| lane.to_le_bytes().into_iter().take(ty.bytes().into()))
            .collect();
        Arg::Memory(Address { broadcast, ..self.pool(&bytes) })
    }

    /// A memory operand with the word that `word` gives for each place.
    pub fn words_in_pool(&mut self, word: impl FnMut(usize) -> i32) -> Arg {
        let words: SmallVec<[i32; 16]> = (0..self.isa.words()).map(word).collect();
        Arg::Memory(self.pool(bytemuck::cast_slice(&words)))
    }

    pub fn constant_words(&mut self, word: impl FnMut(usize) -> i32) -> Reg {
        let words = self.words_in_pool(word);
        self.in_register(Ty::I32, words)
    }

    pub fn constant_mask(&mut self, lanes: u16) -> Reg {
        match self.isa {
            Isa::Avx2 => self.constant_words(|lane| -i32::from(lanes >> lane & 1)),
            Isa::Avx512 => {
                let address = self.pool(&lanes.to_le_bytes());
                self.make(View::Mask, VEX_Kmovw_kr_km16, &[Arg::Memory(address)])
            }
        }
    }

    pub fn in_register(&mut self, ty: Ty, piece: Arg) -> Reg {
        match piece {
            Arg::Read(register) | Arg::Anywhere(register) => register,
            Arg::Memory(address) if address.broadcast => self.vector(
                View::Whole,
                for_lanes(codes::BROADCAST, ty),
                &[Arg::Memory(Address { broadcast: false, ..address })],
            ),
            _ => self.vector(View::Whole, codes::LOAD, &[piece]),
        }
    }

    /// The pieces of a number, each as the last operand of an instruction, which may be in memory.
    pub fn sources(&mut self, value: Value) -> Sources {
        let ty = self.source[value].ty;
        let count = self.piece_count(value);
        match (self.source.constant(value), self.constants.lanes(value)) {
            (Some(bits), _) => smallvec![self.each_lane(ty, bits); count],
            (_, Some(lanes)) if !self.source[value].vector => {
                smallvec![self.each_lane(ty, lanes[0])]
            }
            (_, Some(lanes)) => (lanes.chunks(self.isa.lanes_per_piece(ty)))
                .map(|it| self.constant_piece(ty, it))
                .collect(),
            _ => {
                let folds = self.is_in_memory(value);
                let pieces = self.pieces(value);
                let source = |piece: Reg| {
                    if folds { Arg::Memory(self.loads[&piece.id]) } else { Arg::Anywhere(piece) }
                };
                pieces.into_iter().map(source).collect()
            }
        }
    }

    /// Whether a value's one user can take it as a memory operand, without adding loads.
    pub fn is_in_memory(&self, value: Value) -> bool {
        let pieces = &self.values[value.index()];
        let scalar = self.source.unsplat(value);
        self.may_absorb(value)
            && (scalar == value || (self.may_absorb(scalar) && pieces.len() == 1))
            && pieces.first().is_some_and(|first| scalar != value || !pieces[1..].contains(first))
            && pieces.iter().all(|piece| self.loads.contains_key(&piece.id))
    }

    /// A vector or a mask in registers. A scalar is one piece that holds it in every lane.
    pub fn pieces(&mut self, value: Value) -> Pieces {
        let node = &self.source[value];
        match self.constants.lanes(value) {
            None if node.vector => self.values[value.index()].clone(),
            None => smallvec![self.broadcast(value)],
            Some(lanes) if node.ty == Ty::Bool => (lanes.chunks(self.isa.words()))
                .map(|piece| self.constant_mask(bits_of(piece)))
                .collect(),
            Some(_) => {
                let sources = self.sources(value);
                match self.source.constant(value) {
                    Some(_) => smallvec![self.in_register(node.ty, sources[0]); sources.len()],
                    None => {
                        sources.into_iter().map(|piece| self.in_register(node.ty, piece)).collect()
                    }
                }
            }
        }
    }

    /// One piece with a scalar, which is no constant, in every lane.
    pub fn broadcast(&mut self, value: Value) -> Reg {
        let ty = self.source[value].ty;
        let held = self.values[value.index()][0];
        match (ty, held.view) {
            (_, View::Whole) => held,
            (Ty::Bool, _) => {
                let ones = self.update(Role::Pure, Neg_rm32, held, &[]);
                match self.isa {
                    Isa::Avx2 => self.spread(Ty::I32, ones),
                    Isa::Avx512 => self.make(View::Mask, VEX_Kmovw_kr_r32, &[Arg::Read(ones)]),
                }
            }
            _ => self.spread(ty, held),
        }
    }

    /// One piece with a general register in every lane.
    pub fn spread(&mut self, ty: Ty, scalar: Reg) -> Reg {
        let scalar = [Arg::Read(scalar.view(View::scalar(ty)))];
        if self.isa == Isa::Avx2 {
            let first = self.vector(View::Xmm, for_lanes(codes::LOAD_FIRST, ty), &scalar);
            return self.spread_first(ty, first);
        }
        let code = by_width(ty, EVEX_Vpbroadcastd_zmm_k1z_r32, EVEX_Vpbroadcastq_zmm_k1z_r64);
        self.make(View::Whole, code, &scalar)
    }

    /// One piece with lane 0 of another in every lane.
    pub fn spread_first(&mut self, ty: Ty, piece: Reg) -> Reg {
        let first = [Arg::Read(piece.view(View::Xmm))];
        self.vector(View::Whole, for_lanes(codes::BROADCAST, ty), &first)
    }

    pub fn extract_first(&mut self, ty: Ty, piece: Reg) -> Reg {
        let first = [Arg::Read(piece.view(View::Xmm))];
        self.vector(View::scalar(ty), for_lanes(codes::STORE_FIRST, ty), &first)
    }

    /// A scalar in a general register, which is zero above the value's width. A `Bool` is 0 or 1.
    pub fn scalar(&mut self, value: Value) -> Reg {
        let ty = self.source[value].ty;
        if let Some(bits) = self.constants.scalar(value) {
            return self.number(ty, bits);
        }
        match self.values[value.index()][0] {
            held if held.view == View::Whole => self.extract_first(ty, held),
            held => held.view(View::scalar(ty)),
        }
    }

    /// Puts a constant in a general register, without changing the flags.
    pub fn number(&mut self, ty: Ty, bits: u64) -> Reg {
        let (view, code, kind) = match bits >> 32 {
            0 => (View::Word, Mov_r32_imm32, OpKind::Immediate32),
            _ => (View::Quad, Mov_r64_imm64, OpKind::Immediate64),
        };
        self.make(view, code, &[Arg::Immediate(kind, bits as i64)]).view(View::scalar(ty))
    }

    /// A constant that an instruction can hold in 32 bits.
    pub fn small_constant(&self, value: Value) -> Option<i32> {
        let ty = self.source[value].ty;
        let bits = self.constants.scalar(value)?;
        if ty == Ty::Bool { Some(bits as i32) } else { ty.signed(bits).try_into().ok() }
    }
}

/// Packs the lanes of a constant mask, with lane 0 in bit 0.
pub fn bits_of(lanes: &[u64]) -> u16 {
    lanes.iter().rfold(0, |bits, &lane| bits << 1 | lane as u16)
}
