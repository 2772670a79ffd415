//! How IR values are held in Cranelift's typed, 128-bit values.

use std::rc::Rc;

use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{self as clif, Endianness, InstBuilder, MemFlagsData, Type, types};
use smallvec::SmallVec;

use super::lower::Lowering;
use crate::ir::{Ty, Value};

/// The 128-bit *pieces* of a vector, lowest lanes first.
pub type Pieces = SmallVec<[clif::Value; 8]>;

/// What an IR value has become. A constant is made again at each use, so that it holds no register
/// for long.
#[derive(Clone)]
pub enum Lowered {
    Constant(u64),
    ConstantLanes(Rc<[u64]>),
    /// A scalar is one piece. A mask has a word of all ones or all zeros for each lane.
    Pieces(Pieces),
}

pub fn scalar_type(ty: Ty, float: bool) -> Type {
    match (ty, float) {
        (Ty::Bool, _) => types::I8,
        (Ty::I32, false) => types::I32,
        (Ty::I32, true) => types::F32,
        (Ty::I64, false) => types::I64,
        (Ty::I64, true) => types::F64,
    }
}

pub fn vector_type(ty: Ty, float: bool) -> Type {
    match (ty, float) {
        (Ty::Bool, _) | (Ty::I32, false) => types::I32X4,
        (Ty::I32, true) => types::F32X4,
        (Ty::I64, false) => types::I64X2,
        (Ty::I64, true) => types::F64X2,
    }
}

impl Lowering<'_> {
    /// The type of each piece of a value, as a float or an integer.
    pub fn type_as(&self, value: Value, float: bool) -> Type {
        let node = &self.source[value];
        if node.vector { vector_type(node.ty, float) } else { scalar_type(node.ty, float) }
    }

    /// The type in which a value is best made, where either would do.
    pub fn type_of(&self, value: Value) -> Type {
        self.type_as(value, self.floats[value.index()])
    }

    pub fn piece_count(&self, value: Value) -> usize {
        let node = &self.source[value];
        if node.vector { self.lanes * usize::from(node.ty.bytes()) / 16 } else { 1 }
    }

    pub fn lowered(&self, value: Value) -> &Lowered {
        self.values[value.index()].as_ref().expect("a definition is lowered before its uses")
    }

    pub fn constant_lanes(&self, value: Value) -> Option<Rc<[u64]>> {
        match self.lowered(value) {
            Lowered::Constant(bits) => Some(vec![*bits; self.lanes].into()),
            Lowered::ConstantLanes(lanes) => Some(lanes.clone()),
            Lowered::Pieces(_) => None,
        }
    }

    pub fn value_type(&self, piece: clif::Value) -> Type {
        self.cursor.func.dfg.value_type(piece)
    }

    pub fn cast(&mut self, piece: clif::Value, ty: Type) -> clif::Value {
        if self.value_type(piece) == ty {
            return piece;
        }
        self.cursor.ins().bitcast(
            ty,
            MemFlagsData::new().with_endianness(Endianness::Little),
            piece,
        )
    }

    pub fn scalar(&mut self, value: Value, ty: Type) -> clif::Value {
        self.parts(value, ty)[0]
    }

    /// A value's pieces in the type that they have, or as integers.
    pub fn natural(&mut self, value: Value) -> Pieces {
        match self.lowered(value) {
            Lowered::Pieces(pieces) => pieces.clone(),
            _ => self.integers(value),
        }
    }

    pub fn integers(&mut self, value: Value) -> Pieces {
        self.parts(value, self.type_as(value, false))
    }

    /// A value's pieces, read as `ty`.
    pub fn parts(&mut self, value: Value, ty: Type) -> Pieces {
        match self.lowered(value).clone() {
            Lowered::Constant(bits) => [self.constant(ty, bits)][..].into(),
            Lowered::ConstantLanes(lanes) => {
                let kind = self.source[value].ty;
                let bytes = lanes.iter().flat_map(|&lane| {
                    let bits = if kind == Ty::Bool { lane.wrapping_neg() } else { lane };
                    bits.to_le_bytes().into_iter().take(kind.bytes().into())
                });
                let bytes: SmallVec<[u8; 256]> = bytes.collect();
                self.map_distinct(bytes.chunks(16), |this, piece| this.vector_constant(ty, piece))
            }
            Lowered::Pieces(pieces) => {
                self.map_distinct(pieces, |this, piece| this.cast(piece, ty))
            }
        }
    }

    /// Maps each item, but equal neighbours only once: the pieces of a broadcast are all the same.
    fn map_distinct<T: PartialEq + Copy>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut map: impl FnMut(&mut Self, T) -> clif::Value,
    ) -> Pieces {
        let mut last = None;
        let mut mapped = |item: T| match last {
            Some((previous, result)) if previous == item => result,
            _ => last.insert((item, map(self, item))).1,
        };
        items.into_iter().map(&mut mapped).collect()
    }

    /// A scalar, or a piece with these bits in each lane.
    pub fn constant(&mut self, ty: Type, bits: u64) -> clif::Value {
        match ty {
            types::F32 => self.cursor.ins().f32const(Ieee32::with_bits(bits as u32)),
            types::F64 => self.cursor.ins().f64const(Ieee64::with_bits(bits)),
            _ if ty.is_vector() => {
                let bytes: [u8; 16] = std::array::from_fn(|at| {
                    bits.to_le_bytes()[at % (ty.lane_bits() as usize / 8)]
                });
                self.vector_constant(ty, &bytes)
            }
            _ => self.cursor.ins().iconst(ty, bits as i64),
        }
    }

    pub fn vector_constant(&mut self, ty: Type, bytes: &[u8]) -> clif::Value {
        let handle = self.cursor.func.dfg.constants.insert(bytes.into());
        self.cursor.ins().vconst(ty, handle)
    }

    /// Picks bytes from two pieces; those of the second are numbered from 16.
    pub fn shuffle_bytes(
        &mut self,
        [a, b]: [clif::Value; 2],
        bytes: [u8; 16],
        ty: Type,
    ) -> clif::Value {
        let first = self.cast(a, types::I8X16);
        let second = if a == b { first } else { self.cast(b, types::I8X16) };
        let pattern = self.cursor.func.dfg.immediates.push(bytes[..].into());
        let shuffled = self.cursor.ins().shuffle(first, second, pattern);
        self.cast(shuffled, ty)
    }

    /// Picks words from two pieces; those of the second are numbered from 4.
    pub fn shuffle(&mut self, pieces: [clif::Value; 2], words: [u8; 4], ty: Type) -> clif::Value {
        self.shuffle_bytes(pieces, std::array::from_fn(|at| 4 * words[at / 4] + at as u8 % 4), ty)
    }

    /// The low words of 64-bit lanes, or their high words.
    pub fn narrow(&mut self, wide: &[clif::Value], high: bool, ty: Type) -> Pieces {
        wide.chunks(2)
            .map(|pair| {
                self.shuffle([pair[0], pair[1]], [0, 2, 4, 6].map(|at| at + u8::from(high)), ty)
            })
            .collect()
    }

    /// 64-bit lanes from their low and high words.
    pub fn interleave(&mut self, low: &[clif::Value], high: &[clif::Value], ty: Type) -> Pieces {
        let halves =
            low.iter().zip(high).flat_map(|(&low, &high)| [([low, high], 0), ([low, high], 2)]);
        halves
            .map(|(pair, first)| self.shuffle(pair, [0, 4, 1, 5].map(|at| at + first), ty))
            .collect()
    }

    /// Builds pieces from the scalar that `lane` makes for each lane.
    pub fn assemble(
        &mut self,
        ty: Type,
        mut lane: impl FnMut(&mut Self, usize) -> clif::Value,
    ) -> Pieces {
        let starts = (0..self.lanes).step_by(ty.lane_count() as usize);
        starts.map(|start| self.assemble_piece(ty, |this, at| lane(this, start + at))).collect()
    }

    pub fn assemble_piece(
        &mut self,
        ty: Type,
        mut lane: impl FnMut(&mut Self, usize) -> clif::Value,
    ) -> clif::Value {
        let first = lane(self, 0);
        // Each of these is a single instruction for its kind of register.
        let ins = self.cursor.ins();
        let first = if ty.lane_type().is_float() {
            ins.splat(ty, first)
        } else {
            ins.scalar_to_vector(ty, first)
        };
        (1..ty.lane_count() as usize).fold(first, |piece, at| {
            let scalar = lane(self, at);
            self.cursor.ins().insertlane(piece, scalar, at as u8)
        })
    }

    /// One lane of a vector, or a scalar as it is.
    pub fn extract(&mut self, pieces: &[clif::Value], lane: usize) -> clif::Value {
        match self.value_type(pieces[0]).lane_count() as usize {
            1 => pieces[0],
            per_piece => {
                self.cursor.ins().extractlane(pieces[lane / per_piece], (lane % per_piece) as u8)
            }
        }
    }
}
