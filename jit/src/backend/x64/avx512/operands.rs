//! How IR values become operands. A constant holds no register: each use takes it from the pool.

use iced_x86::Code::{self, *};
use iced_x86::OpKind;
use smallvec::SmallVec;

use crate::backend::x64::inst::{Address, Arg, Base, Reg, View, by_width};
use crate::backend::x64::lower::Lowering;
use crate::ir::{Ty, Value};

pub type Pieces = SmallVec<[Reg; 4]>;

pub const PIECE_BYTES: i32 = 64;

pub fn lanes_per_piece(ty: Ty) -> usize {
    by_width(ty, 16, 8)
}

pub fn lanes_of_piece(ty: Ty, piece: usize) -> std::ops::Range<usize> {
    piece * lanes_per_piece(ty)..(piece + 1) * lanes_per_piece(ty)
}

impl Lowering<'_> {
    pub fn piece_count(&self, value: Value) -> usize {
        let node = &self.source[value];
        if node.vector { self.lanes / lanes_per_piece(node.ty) } else { 1 }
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
        Arg::Memory(Address {
            broadcast: true,
            ..self.pool(&bits.to_le_bytes()[..ty.bytes().into()])
        })
    }

    /// A memory operand with the lanes of one piece.
    fn constant_piece(&mut self, ty: Ty, lanes: &[u64]) -> Arg {
        if lanes.iter().all(|&lane| lane == lanes[0]) {
            return self.each_lane(ty, lanes[0]);
        }
        let bytes: Vec<_> = lanes
            .iter()
            .flat_map(|lane| lane.to_le_bytes().into_iter().take(ty.bytes().into()))
            .collect();
        Arg::Memory(self.pool(&bytes))
    }

    pub fn constant_words(&mut self, words: [i32; 16]) -> Reg {
        let address = self.pool(bytemuck::bytes_of(&words));
        self.in_register(Ty::I32, Arg::Memory(address))
    }

    pub fn constant_mask(&mut self, lanes: u16) -> Reg {
        let address = self.pool(&lanes.to_le_bytes());
        self.make(View::Mask, VEX_Kmovw_kr_km16, &[Arg::Memory(address)])
    }

    pub fn in_register(&mut self, ty: Ty, piece: Arg) -> Reg {
        match piece {
            Arg::Read(register) | Arg::Anywhere(register) => register,
            Arg::Memory(address) if address.broadcast => self.make(
                View::Zmm,
                broadcast_code(ty),
                &[Arg::Memory(Address { broadcast: false, ..address })],
            ),
            _ => self.make(View::Zmm, EVEX_Vmovdqu32_zmm_k1z_zmmm512, &[piece]),
        }
    }

    /// The pieces of a number, each as the last operand of an instruction, which may be in memory.
    pub fn sources(&mut self, value: Value) -> SmallVec<[Arg; 4]> {
        let ty = self.source[value].ty;
        let count = self.piece_count(value);
        match self.constants.lanes(value) {
            Some(lanes) => lanes
                .chunks(lanes_per_piece(ty))
                .take(count)
                .map(|it| self.constant_piece(ty, it))
                .collect(),
            None => {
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
            && !pieces.is_empty()
            && pieces.iter().all(|piece| self.loads.contains_key(&piece.id))
    }

    /// A vector or a mask in registers. A scalar is one piece that holds it in every lane.
    pub fn pieces(&mut self, value: Value) -> Pieces {
        let node = &self.source[value];
        match self.constants.lanes(value) {
            None if node.vector => self.values[value.index()].clone(),
            None => [self.broadcast(value)][..].into(),
            Some(lanes) if node.ty == Ty::Bool => {
                let bits =
                    |lanes: &[u64]| lanes.iter().rfold(0, |bits, &lane| bits << 1 | lane as u16);
                lanes.chunks(16).map(|piece| self.constant_mask(bits(piece))).collect()
            }
            Some(_) => {
                let sources = self.sources(value);
                match self.source.constant(value) {
                    Some(_) => {
                        smallvec::smallvec![self.in_register(node.ty, sources[0]); sources.len()]
                    }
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
            (_, View::Zmm) => held,
            (Ty::Bool, _) => {
                let ones = self.update(crate::backend::x64::inst::Role::Pure, Neg_rm32, held, &[]);
                self.make(View::Mask, VEX_Kmovw_kr_r32, &[Arg::Read(ones)])
            }
            _ => self.spread(ty, held),
        }
    }

    /// One piece with a general register in every lane.
    pub fn spread(&mut self, ty: Ty, scalar: Reg) -> Reg {
        let code = by_width(ty, EVEX_Vpbroadcastd_zmm_k1z_r32, EVEX_Vpbroadcastq_zmm_k1z_r64);
        self.make(View::Zmm, code, &[Arg::Read(scalar.view(View::scalar(ty)))])
    }

    /// One piece with lane 0 of another in every lane.
    pub fn spread_first(&mut self, ty: Ty, piece: Reg) -> Reg {
        self.make(View::Zmm, broadcast_code(ty), &[Arg::Read(piece.view(View::Xmm))])
    }

    pub fn extract_first(&mut self, ty: Ty, piece: Reg) -> Reg {
        let code = by_width(ty, EVEX_Vmovd_rm32_xmm, EVEX_Vmovq_rm64_xmm);
        self.make(View::scalar(ty), code, &[Arg::Read(piece.view(View::Xmm))])
    }

    /// A scalar in a general register, which is zero above the value's width. A `Bool` is 0 or 1.
    pub fn scalar(&mut self, value: Value) -> Reg {
        let ty = self.source[value].ty;
        if let Some(bits) = self.constants.scalar(value) {
            return self.number(ty, bits);
        }
        match self.values[value.index()][0] {
            held if held.view == View::Zmm => self.extract_first(ty, held),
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

pub fn broadcast_code(ty: Ty) -> Code {
    by_width(ty, EVEX_Vpbroadcastd_zmm_k1z_xmmm32, EVEX_Vpbroadcastq_zmm_k1z_xmmm64)
}
