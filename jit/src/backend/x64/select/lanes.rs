//! Accesses that are made lane by lane. A vector is taken apart in memory, since a lane loads
//! faster than it can be extracted.

use iced_x86::Code::*;
use iced_x86::OpKind;
use smallvec::SmallVec;

use super::codes;
use super::memory::store_code;
use super::operands::{Pieces, for_lanes};
use crate::backend::groups::distances;
use crate::backend::x64::inst::{Address, Arg, Base, Condition, Reg, Role, View, by_width, frame};
use crate::backend::x64::lower::Lowering;
use crate::ir::{Lanewise, Layout, Ty, Value};

/// Where each lane lies, relative to `start`.
pub struct Lanes {
    start: Address,
    distances: Distances,
}

enum Distances {
    Fixed(Vec<i32>),
    Indexed { indices: Address, ty: Ty, scale: i32 },
}

impl Lanes {
    /// Returns an earlier piece whose lanes lie where those of this one do, if that is known.
    fn twin(&self, piece: usize, per_piece: usize) -> Option<usize> {
        let Distances::Fixed(all) = &self.distances else { return None };
        let own = all.chunks(per_piece).nth(piece)?;
        all.chunks(per_piece).take(piece).position(|earlier| earlier == own)
    }
}

impl Lowering<'_> {
    /// Copies a vector to one of the frame's scratch areas.
    pub fn spill(&mut self, pieces: &[Reg], area: usize) -> Address {
        let start = Address::new(Base::Frame, frame::SCRATCH[area]);
        (0..).zip(pieces).for_each(|(at, &piece)| self.spill_piece(start, at, piece));
        start
    }

    fn spill_piece(&mut self, start: Address, at: usize, piece: Reg) {
        let place = Arg::Memory(start.plus(at as i32 * self.isa.piece_bytes()));
        self.push(Role::Effect, self.isa.code(codes::STORE), &[place, Arg::Read(piece)]);
    }

    /// Finds the lanes of an access. Without indices, they are a stride apart.
    pub fn lanes_of(&mut self, pointer: Value, index: Option<Value>, layout: Layout) -> Lanes {
        let start = self.base(pointer).plus(layout.offset);
        let distances = match (distances(index, layout.stride, &self.constants, self.lanes), index)
        {
            (None, Some(index)) => {
                let pieces = self.pieces(index);
                let indices = self.spill(&pieces, 0);
                Distances::Indexed { indices, ty: self.source[index].ty, scale: layout.stride }
            }
            (fixed, _) => Distances::Fixed(fixed.unwrap_or_default()),
        };
        Lanes { start, distances }
    }

    fn spilled_lane(&mut self, vector: Address, ty: Ty, lane: usize) -> Reg {
        let cell = Arg::Memory(vector.plus(lane as i32 * i32::from(ty.bytes())));
        self.make(View::scalar(ty), by_width(ty, Mov_r32_rm32, Mov_r64_rm64), &[cell])
    }

    fn place_of(&mut self, &Lanes { start, ref distances }: &Lanes, lane: usize) -> Address {
        let (indices, ty, scale) = match *distances {
            Distances::Fixed(ref all) => return start.plus(all[lane]),
            Distances::Indexed { indices, ty, scale } => (indices, ty, scale),
        };
        let index = self.spilled_lane(indices, ty, lane).view(View::Quad);
        match scale {
            1 | 2 | 4 | 8 => start.indexed(index, scale as u32),
            _ if scale.count_ones() == 1 => {
                start.indexed(self.shift_by(Lanewise::Shl, Ty::I64, index, scale.ilog2()), 1)
            }
            _ => {
                let inputs =
                    [Arg::Read(index), Arg::Immediate(OpKind::Immediate32to64, scale.into())];
                start.indexed(self.make(View::Quad, Imul_r64_rm64_imm32, &inputs), 1)
            }
        }
    }

    /// Builds a piece from its 128-bit parts.
    fn of_quads(&mut self, mut quad: impl FnMut(&mut Self, usize) -> Arg) -> Reg {
        let low = match quad(self, 0) {
            Arg::Read(low) => low,
            place => self.vector(View::Xmm, codes::LOAD_QUAD, &[place]),
        };
        (1..self.isa.words() / 4).fold(low.view(View::Whole), |lower, at| {
            let inputs = [Arg::Read(lower), quad(self, at), Arg::byte(at as u8)];
            self.vector(View::Whole, codes::INSERT_QUAD, &inputs)
        })
    }

    /// Loads a word or two for each lane.
    pub fn read_lanes(&mut self, lanes: &Lanes, ty: Ty) -> Pieces {
        let per_quad = by_width(ty, 4, 2);
        let quad = |this: &mut Self, first: usize| {
            let place = Arg::Memory(this.place_of(lanes, first));
            let low = this.vector(View::Xmm, for_lanes(codes::LOAD_FIRST, ty), &[place]);
            Arg::Read((1..per_quad).fold(low, |lower, at| {
                let place = Arg::Memory(this.place_of(lanes, first + at));
                let inputs = [Arg::Read(lower), place, Arg::byte(at as u8)];
                this.vector(View::Xmm, for_lanes(codes::INSERT_LANE, ty), &inputs)
            }))
        };
        let per_piece = self.isa.lanes_per_piece(ty);
        let mut pieces = Pieces::new();
        for (piece, first) in (0..self.lanes).step_by(per_piece).enumerate() {
            pieces.push(match lanes.twin(piece, per_piece) {
                Some(twin) => pieces[twin],
                None => self.of_quads(|this, at| quad(this, first + per_quad * at)),
            });
        }
        pieces
    }

    /// Stores each lane of a mask. The others store to a sink, so that no branch depends on it.
    pub fn write_lanes(&mut self, lanes: &Lanes, bytes: u8, value: Value, mask: Value) {
        let ty = self.source[value].ty;
        let values = self.spill(&[], 1);
        for (at, piece) in self.pieces(value).into_iter().enumerate() {
            if self.known(mask, self.isa.lanes_of_piece(ty, at)) != Some(false) {
                self.spill_piece(values, at, piece);
            }
        }
        let bits = self.mask_bits(mask);
        let sink = Arg::Memory(Address::new(Base::Frame, frame::SINK));
        let sink = self.make(View::Quad, Lea_r64_m, &[sink]);
        let (code, view) = store_code(bytes);
        for lane in 0..self.lanes {
            let place = match self.known(mask, lane..lane + 1) {
                Some(false) => continue,
                Some(true) => self.place_of(lanes, lane),
                None => {
                    let place = Arg::Memory(self.place_of(lanes, lane));
                    let pointer = self.make(View::Quad, Lea_r64_m, &[place]);
                    let bit = Arg::Immediate(OpKind::Immediate32, 1 << lane);
                    self.push(Role::SetsFlags, Test_rm32_imm32, &[Arg::Read(bits), bit]);
                    Address::new(Base::Register(self.choose(Condition::Equal, sink, pointer)), 0)
                }
            };
            let element = self.spilled_lane(values, ty, lane).view(view);
            self.push(Role::Effect, code, &[Arg::Memory(place), Arg::Read(element)]);
        }
    }

    /// Loads 16 bytes for each lane, and turns them into a vector for each field.
    pub fn read_structures(&mut self, lanes: &Lanes, ty: Ty) -> [Pieces; 4] {
        let count = by_width(ty, 4, 2);
        let mut fields: [Pieces; 4] = Default::default();
        let per_piece = self.isa.lanes_per_piece(ty);
        for (piece, first) in (0..self.lanes).step_by(per_piece).enumerate() {
            if let Some(twin) = lanes.twin(piece, per_piece) {
                fields[..count].iter_mut().for_each(|field| field.push(field[twin]));
                continue;
            }
            let row = |row: usize| {
                self.of_quads(|this, at| {
                    Arg::Memory(this.place_of(lanes, first + row + count * at))
                })
            };
            let rows: Pieces = (0..count).map(row).collect();
            let columns = self.transpose(ty, &rows);
            fields.iter_mut().zip(columns).for_each(|(field, column)| field.push(column));
        }
        fields
    }

    /// Stores 16 bytes for every lane, from a vector for each field.
    pub fn write_structures(&mut self, lanes: &Lanes, ty: Ty, fields: &[Pieces]) {
        for piece in 0..fields[0].len() {
            let columns: SmallVec<[Reg; 4]> = fields.iter().map(|field| field[piece]).collect();
            let rows = self.transpose(ty, &columns);
            for (at, lane) in self.isa.lanes_of_piece(ty, piece).enumerate() {
                let place = Arg::Memory(self.place_of(lanes, lane));
                let (quad, row) = (at / rows.len(), rows[at % rows.len()]);
                let (code, inputs) = match quad {
                    0 => (codes::STORE_QUAD, &[place, Arg::Read(row.view(View::Xmm))][..]),
                    _ => (codes::EXTRACT_QUAD, &[place, Arg::Read(row), Arg::byte(quad as u8)][..]),
                };
                self.push(Role::Effect, self.isa.code(code), inputs);
            }
        }
    }

    /// Transposes the lanes within each 128-bit part of the registers.
    fn transpose(&mut self, ty: Ty, rows: &[Reg]) -> Pieces {
        let mut unpack = |codes: [_; 2], a: Reg, b: Reg| {
            codes.map(|code| self.vector(View::Whole, code, &[Arg::Read(a), Arg::Anywhere(b)]))
        };
        if ty == Ty::I64 {
            return unpack(codes::UNPACK_PAIRS, rows[0], rows[1])[..].into();
        }
        let upper = unpack(codes::UNPACK_WORDS, rows[0], rows[1]);
        let lower = unpack(codes::UNPACK_WORDS, rows[2], rows[3]);
        (0..2).flat_map(|half| unpack(codes::UNPACK_PAIRS, upper[half], lower[half])).collect()
    }
}
