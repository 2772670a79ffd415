//! Loads and stores. Cranelift has no gather and no masked access, so those are made from scalar
//! ones.

use cranelift_codegen::ir::{
    self as clif, AtomicRmwOp, InstBuilder, StackSlotData, StackSlotKind, Type, types,
};
use ptxrun_machine::program::AtomicOp;

use super::lower::{FLAGS, Lowering};
use super::pieces::Pieces;
use crate::ir::{Layout, Ty, Value};

/// The size of a spill slot, which holds a whole warp of 64-bit lanes.
const SPILL_BYTES: u32 = 256;

/// Where a vector of indices lies on the stack, and their type.
pub type Indices = (clif::Value, Ty);

impl Lowering<'_> {
    fn load_scalar(
        &mut self,
        ty: Type,
        bytes: u8,
        pointer: clif::Value,
        offset: i32,
    ) -> clif::Value {
        match bytes {
            1 => self.cursor.ins().uload8(types::I32, FLAGS, pointer, offset),
            2 => self.cursor.ins().uload16(types::I32, FLAGS, pointer, offset),
            _ => self.cursor.ins().load(ty, FLAGS, pointer, offset),
        }
    }

    fn store_scalar(&mut self, value: clif::Value, bytes: u8, pointer: clif::Value, offset: i32) {
        match bytes {
            1 => self.cursor.ins().istore8(FLAGS, value, pointer, offset),
            2 => self.cursor.ins().istore16(FLAGS, value, pointer, offset),
            _ => self.cursor.ins().store(FLAGS, value, pointer, offset),
        };
    }

    fn type_loaded(&self, value: Value, layout: Layout) -> Type {
        self.type_as(value, self.floats[value.index()] && layout.bytes >= 4)
    }

    /// Loads a scalar, or lanes at a stride. It may read up to 12 bytes past the last lane, for
    /// which every region is padded.
    pub fn read(
        &mut self,
        value: Value,
        layout @ Layout { bytes, offset, stride }: Layout,
    ) -> Pieces {
        let pointer = self.scalar(self.source[value].args[0], types::I64);
        let ty = self.type_loaded(value, layout);
        if !ty.is_vector() {
            return [self.load_scalar(ty, bytes, pointer, offset)][..].into();
        }
        let starts = (0..self.piece_count(value) as i32)
            .map(|piece| offset + piece * ty.lane_count() as i32 * stride);
        let load = |this: &mut Self, at: i32| this.cursor.ins().load(ty, FLAGS, pointer, at);
        match (bytes, stride) {
            (4, 4) | (8, 8) => starts.map(|at| load(self, at)).collect(),
            (2, 2) => starts.map(|at| self.cursor.ins().uload16x4(FLAGS, pointer, at)).collect(),
            (1 | 2, 4) => {
                let low_bytes = self.constant(ty, (1 << (8 * bytes)) - 1);
                let words: Pieces = starts.map(|at| load(self, at)).collect();
                words.into_iter().map(|words| self.cursor.ins().band(words, low_bytes)).collect()
            }
            (1, 1..=5) => {
                // An index with its top bit set gives zero.
                let picks: [u8; 16] = std::array::from_fn(|at| {
                    if at % 4 == 0 { (at as i32 / 4 * stride) as u8 } else { 0x80 }
                });
                let widen = |at: i32| {
                    let window = self.cursor.ins().load(types::I8X16, FLAGS, pointer, at);
                    let picks = self.vector_constant(types::I8X16, &picks);
                    let words = self.cursor.ins().x86_pshufb(window, picks);
                    self.cast(words, ty)
                };
                starts.map(widen).collect()
            }
            _ => self.assemble(ty, |this, lane| {
                this.load_scalar(ty.lane_type(), bytes, pointer, offset + lane as i32 * stride)
            }),
        }
    }

    /// Copies a vector to the stack, from where single lanes load faster than they can be
    /// extracted.
    pub fn spill(&mut self, vector: Value) -> clif::StackSlot {
        if let Some(&slot) = self.spilled.get(&vector) {
            return slot;
        }
        if self.spill_slots.len() == self.spilled.len() {
            let data = StackSlotData::new(StackSlotKind::ExplicitSlot, SPILL_BYTES, 4);
            self.spill_slots.push(self.cursor.func.create_sized_stack_slot(data));
        }
        let slot = self.spill_slots[self.spilled.len()];
        let base = self.cursor.ins().stack_addr(types::I64, slot, 0);
        for (index, piece) in (0..).zip(self.natural(vector)) {
            self.cursor.ins().store(FLAGS, piece, base, 16 * index);
        }
        self.spilled.insert(vector, slot);
        slot
    }

    pub fn spilled_indices(&mut self, index: Value) -> Indices {
        let slot = self.spill(index);
        (self.cursor.ins().stack_addr(types::I64, slot, 0), self.source[index].ty)
    }

    /// `pointer + scale * index`, for one lane's index.
    pub fn indexed_lane(
        &mut self,
        pointer: clif::Value,
        (indices, ty): Indices,
        lane: usize,
        scale: i32,
    ) -> clif::Value {
        let at = lane as i32 * i32::from(ty.bytes());
        let index = match ty {
            Ty::I64 => self.cursor.ins().load(types::I64, FLAGS, indices, at),
            _ => self.cursor.ins().uload32(FLAGS, indices, at),
        };
        self.advance(pointer, index, scale)
    }

    fn advance(&mut self, pointer: clif::Value, index: clif::Value, scale: i32) -> clif::Value {
        let distance = match scale {
            1 => index,
            _ if scale.count_ones() == 1 => {
                self.cursor.ins().ishl_imm_u(index, i64::from(scale.ilog2()))
            }
            _ => self.cursor.ins().imul_imm_s(index, i64::from(scale)),
        };
        self.cursor.ins().iadd(pointer, distance)
    }

    pub fn gather(&mut self, value: Value, layout: Layout) -> Pieces {
        let args = &self.source[value].args;
        let pointer = self.scalar(args[0], types::I64);
        self.gather_from(value, pointer, args[1], layout)
    }

    pub fn gather_from(
        &mut self,
        value: Value,
        pointer: clif::Value,
        index: Value,
        layout: Layout,
    ) -> Pieces {
        let ty = self.type_loaded(value, layout);
        let indices = self.spilled_indices(index);
        self.assemble(ty, |this, lane| {
            let address = this.indexed_lane(pointer, indices, lane, layout.stride);
            this.load_scalar(ty.lane_type(), layout.bytes, address, layout.offset)
        })
    }

    pub fn write(&mut self, layout: Layout, private: bool, args: &[Value]) {
        let pointer = self.scalar(args[0], types::I64);
        let value = args[1];
        let Some(&mask) = args.get(2) else {
            let mut scalar =
                if layout.bytes < 4 { self.integers(value)[0] } else { self.natural(value)[0] };
            if self.source[value].ty == Ty::Bool {
                scalar = self.cursor.ins().uextend(types::I32, scalar);
            }
            return self.store_scalar(scalar, layout.bytes, pointer, layout.offset);
        };
        let fills_words = layout.stride == i32::from(self.source[value].ty.bytes());
        let full = self.source.constant(mask) == Some(1);
        if private && fills_words && (!full || layout.bytes < 4) {
            return self.blend_into(layout, pointer, value, mask);
        }
        if full {
            return self.write_all(layout, pointer, value);
        }
        self.write_lanes(pointer, layout, None, value, mask);
    }

    fn write_all(
        &mut self,
        Layout { bytes, offset, stride }: Layout,
        pointer: clif::Value,
        value: Value,
    ) {
        let pieces = if bytes < 4 { self.integers(value) } else { self.natural(value) };
        if stride != i32::from(bytes) {
            for lane in 0..self.lanes {
                let scalar = self.extract(&pieces, lane);
                self.store_scalar(scalar, bytes, pointer, offset + lane as i32 * stride);
            }
            return;
        }
        let piece_bytes = self.value_type(pieces[0]).lane_count() as i32 * stride;
        for (index, mut piece) in (0..).zip(pieces) {
            if bytes < 4 {
                let low_bytes =
                    std::array::from_fn(|at| (at as u8 / bytes * 4 + at as u8 % bytes) % 16);
                let packed = self.shuffle_bytes(
                    [piece, piece],
                    low_bytes,
                    if bytes == 1 { types::I32X4 } else { types::I64X2 },
                );
                piece = self.cursor.ins().extractlane(packed, 0);
            }
            self.cursor.ins().store(FLAGS, piece, pointer, offset + index * piece_bytes);
        }
    }

    fn blend_into(&mut self, layout: Layout, pointer: clif::Value, value: Value, mask: Value) {
        let ty = self.type_as(value, false);
        let masks = self.mask_for(mask, self.source[value].ty);
        for (index, (piece, mask)) in (0..).zip(self.integers(value).into_iter().zip(masks)) {
            let old = self.cursor.ins().load(ty, FLAGS, pointer, layout.offset + 16 * index);
            let new = if layout.bytes < 4 {
                let low_bytes = self.constant(ty, (1 << (8 * layout.bytes)) - 1);
                let mask = self.cursor.ins().band(mask, low_bytes);
                self.cursor.ins().bitselect(mask, piece, old)
            } else {
                self.cursor.ins().blendv(mask, piece, old)
            };
            self.cursor.ins().store(FLAGS, new, pointer, layout.offset + 16 * index);
        }
    }

    /// Emits one scalar store for each lane of the mask.
    pub fn write_lanes(
        &mut self,
        pointer: clif::Value,
        layout: Layout,
        index: Option<Value>,
        value: Value,
        mask: Value,
    ) {
        let indices = index.map(|index| self.spilled_indices(index));
        if let (Some(indices), Some(1)) = (indices, self.source.constant(mask)) {
            let pieces = if layout.bytes < 4 { self.integers(value) } else { self.natural(value) };
            for lane in 0..self.lanes {
                let address = self.indexed_lane(pointer, indices, lane, layout.stride);
                let scalar = self.extract(&pieces, lane);
                self.store_scalar(scalar, layout.bytes, address, layout.offset);
            }
            return;
        }
        let values = self.spill(value);
        let bits = self.mask_bits(mask);
        let ty = self.type_as(value, false).lane_type();
        let [body, after] = [(); 2].map(|()| self.new_block());
        self.cursor.ins().brif(bits, body, &[bits.into()], after, &[]);
        self.begin(body);
        let bits = self.cursor.func.dfg.append_block_param(body, types::I32);
        let lane = self.cursor.ins().ctz(bits);
        let lane = self.cursor.ins().uextend(types::I64, lane);
        let values = self.cursor.ins().stack_addr(types::I64, values, 0);
        let cell = self.advance(values, lane, ty.bytes() as i32);
        let scalar = self.cursor.ins().load(ty, FLAGS, cell, 0);
        let address = match indices {
            Some((indices, ty)) => {
                let cell = self.advance(indices, lane, ty.bytes().into());
                self.indexed_lane(pointer, (cell, ty), 0, layout.stride)
            }
            None => self.advance(pointer, lane, layout.stride),
        };
        self.store_scalar(scalar, layout.bytes, address, layout.offset);
        let lower = self.cursor.ins().iadd_imm_s(bits, -1);
        let rest = self.cursor.ins().band(bits, lower);
        self.cursor.ins().brif(rest, body, &[rest.into()], after, &[]);
        self.begin(after);
    }

    pub fn atomic(&mut self, op: AtomicOp, args: &[Value]) -> clif::Value {
        let ty = self.type_as(args[1], false);
        let pointer = self.scalar(args[0], types::I64);
        let first = self.scalar(args[1], ty);
        let second = self.scalar(args[2], ty);
        match op {
            AtomicOp::Add => {
                self.cursor.ins().atomic_rmw(ty, FLAGS, AtomicRmwOp::Add, pointer, first)
            }
            AtomicOp::Exchange => {
                self.cursor.ins().atomic_rmw(ty, FLAGS, AtomicRmwOp::Xchg, pointer, first)
            }
            AtomicOp::CompareAndSwap => self.cursor.ins().atomic_cas(FLAGS, pointer, first, second),
            _ => unreachable!("{op:?} is a loop in the IR"),
        }
    }
}
