//! Gathers and scatters, by the processor's instructions where those are fast.

use iced_x86::Code::*;

use super::codes;
use super::masks::Running;
use super::operands::Pieces;
use crate::backend::x64::inst::{Address, Arg, Base, Mask, Reg, Role, View, by_width};
use crate::backend::x64::lower::Lowering;
use crate::backend::x64::target::Isa;
use crate::ir::{Lanewise, Layout, Ty, Value};

/// Where lanes lie: at `start + scale * index`, with signed indices of type `ty`.
struct Places {
    start: Address,
    /// The indices of each instruction.
    indices: Pieces,
    ty: Ty,
    scale: u32,
}

impl Lowering<'_> {
    /// Describes an access to the instructions, if they can scale its indices.
    fn places(
        &mut self,
        pointer: Value,
        index: Option<Value>,
        layout: Layout,
        element: Ty,
    ) -> Option<Places> {
        let mut start = self.base(pointer);
        let mut scale = layout.stride as u32;
        let mut ty = index.map_or(Ty::I32, |index| self.source[index].ty);
        let mut indices = match index {
            Some(index) => self.pieces(index),
            None => {
                scale = 1;
                let firsts = (0..self.lanes).step_by(self.isa.words());
                let steps = |first| self.constant_words(|at| (first + at) as i32 * layout.stride);
                firsts.map(steps).collect()
            }
        };
        if !matches!(scale, 1 | 2 | 4 | 8) {
            if ty == Ty::I64 {
                return None;
            }
            let factor = self.each_lane(Ty::I64, scale.into());
            let wide = self.widen(codes::extend(false), &indices, true);
            indices = self.binary_by(codes::widening_product(false), Ty::I64, &wide, &[factor]);
            (ty, scale) = (Ty::I64, 1);
        } else if ty == Ty::I32 && index.is_some_and(|it| !self.source[it].facts.is_non_negative())
        {
            // The instructions take indices as signed.
            const BIAS: u64 = 1 << 31;
            let bias = self.number(Ty::I64, BIAS);
            let middle = [Arg::Memory(start.indexed(bias, scale))];
            start.base = Base::Register(self.make(View::Quad, Lea_r64_m, &middle));
            indices = self.with_constant(Lanewise::Xor, Ty::I32, &indices, BIAS);
        }
        if (ty, element) == (Ty::I32, Ty::I64) {
            indices = self.split_halves(&indices);
        }
        Some(Places { start: start.plus(layout.offset), indices, ty, scale })
    }

    fn gather_one(&mut self, address: Address, index: Ty, element: Ty) -> Reg {
        let (code, view) = match (index, element) {
            (Ty::I64, Ty::I64) => {
                ([VEX_Vpgatherqq_ymm_vm64y_ymm, EVEX_Vpgatherqq_zmm_k1_vm64z], View::Whole)
            }
            (Ty::I64, _) => {
                ([VEX_Vpgatherqd_xmm_vm64y_xmm, EVEX_Vpgatherqd_ymm_k1_vm64z], View::Half)
            }
            (_, Ty::I64) => {
                ([VEX_Vpgatherdq_ymm_vm32x_ymm, EVEX_Vpgatherdq_zmm_k1_vm32y], View::Whole)
            }
            _ => ([VEX_Vpgatherdd_ymm_vm32y_ymm, EVEX_Vpgatherdd_zmm_k1_vm32z], View::Whole),
        };
        let result = self.new_register(view);
        let isa = self.isa;
        let mask = self.new_register(if isa == Isa::Avx2 { view } else { View::Mask });
        let gather =
            self.push(Role::Pure, isa.code(code), &[Arg::Zeros(result), Arg::Memory(address)]);
        match isa {
            Isa::Avx2 => gather.args.push(Arg::Ones(mask)),
            Isa::Avx512 => gather.mask = Mask::Consumed { copy: mask, of: None },
        }
        result
    }

    /// Emits a gather. Without indices, the lanes are a stride apart.
    pub fn gather(
        &mut self,
        pointer: Value,
        index: Option<Value>,
        layout: Layout,
        ty: Ty,
    ) -> Pieces {
        let places = self.has_fast_gathers.then(|| self.places(pointer, index, layout, ty));
        let pieces = match places.flatten() {
            Some(Places { start, indices, ty: index, scale }) => {
                let gather = |indices| self.gather_one(start.indexed(indices, scale), index, ty);
                let pieces: Pieces = indices.into_iter().map(gather).collect();
                if pieces[0].view == View::Half { self.join_halves(&pieces) } else { pieces }
            }
            None => {
                let lanes = self.lanes_of(pointer, index, layout);
                self.read_lanes(&lanes, ty)
            }
        };
        pieces.into_iter().map(|words| self.cut_to(layout.bytes, words)).collect()
    }

    pub fn scatter(
        &mut self,
        pointer: Value,
        index: Option<Value>,
        layout: Layout,
        value: Value,
        mask: Value,
    ) {
        let element = self.source[value].ty;
        // Even a slow instruction beats the diversion of each idle lane.
        let has_instruction = self.isa == Isa::Avx512
            && layout.bytes >= 4
            && (self.has_fast_gathers || self.constants.lanes(mask).is_none());
        let places = has_instruction.then(|| self.places(pointer, index, layout, element));
        let Some(Places { start, indices, ty, scale }) = places.flatten() else {
            let lanes = self.lanes_of(pointer, index, layout);
            return self.write_lanes(&lanes, layout.bytes, value, mask);
        };
        let mut pieces = self.pieces(value);
        let running = self.running(mask, by_width(element, ty, element));
        let code = match (ty, element) {
            (Ty::I64, Ty::I64) => EVEX_Vpscatterqq_vm64z_k1_zmm,
            (Ty::I64, _) => {
                pieces = self.split_halves(&pieces);
                EVEX_Vpscatterqd_vm64z_k1_ymm
            }
            _ => by_width(element, EVEX_Vpscatterdd_vm32z_k1_zmm, EVEX_Vpscatterdq_vm32y_k1_zmm),
        };
        for ((index, piece), running) in indices.into_iter().zip(pieces).zip(running) {
            if running != Running::None {
                let of = self.bits_of_running(running);
                let copy = self.new_register(View::Mask);
                let operands = [Arg::Memory(start.indexed(index, scale)), Arg::Read(piece)];
                self.push(Role::Effect, code, &operands).mask = Mask::Consumed { copy, of };
            }
        }
    }
}
