//! Gathers and scatters.

use iced_x86::Code::*;

use super::memory::store_code;
use super::operands::Pieces;
use super::vector::widening_product_code;
use crate::backend::x64::inst::{Address, Arg, Base, Mask, Reg, Role, View, by_width, frame};
use crate::backend::x64::lower::Lowering;
use crate::ir::{Lanewise, Layout, Ty, Value};

/// Where lanes lie: at `start + scale * index`, with signed indices of type `ty`.
struct Places {
    start: Address,
    indices: Pieces,
    ty: Ty,
    scale: u32,
}

impl Lowering<'_> {
    fn places(
        &mut self,
        pointer: Value,
        index: Value,
        layout: Layout,
        must_be_wide: bool,
    ) -> Places {
        let mut start = self.base(pointer);
        let mut indices = self.pieces(index);
        let node = &self.source[index];
        let scale = layout.stride as u32;
        let scales = matches!(scale, 1 | 2 | 4 | 8) && !must_be_wide;
        if scales && node.ty == Ty::I32 && !node.facts.is_non_negative() {
            // The instructions take indices as signed.
            const BIAS: u64 = 1 << 31;
            let bias = self.number(Ty::I64, BIAS);
            let middle =
                self.make(View::Quad, Lea_r64_m, &[Arg::Memory(start.indexed(bias, scale))]);
            start.base = Base::Register(middle);
            indices = self.with_constant(Lanewise::Xor, Ty::I32, &indices, BIAS);
        }
        let start = start.plus(layout.offset);
        if scales {
            return Places { start, indices, ty: node.ty, scale };
        }
        let stride = self.each_lane(Ty::I64, scale.into());
        let indices = match node.ty {
            Ty::I64 => self.binary(Lanewise::Mul, Ty::I64, &indices, &[stride]),
            _ => {
                let wide = self.widen(EVEX_Vpmovzxdq_zmm_k1z_ymmm256, &indices, true);
                self.binary_by([widening_product_code(false); 2], Ty::I64, &wide, &[stride])
            }
        };
        Places { start, indices, ty: Ty::I64, scale: 1 }
    }

    /// The indices for each instruction, which moves 16 lanes if all is 32 bits wide and 8
    /// otherwise.
    fn per_instruction(&mut self, places: &Places, element: Ty) -> Pieces {
        match (places.ty, element) {
            (Ty::I32, Ty::I64) => self.split_halves(&places.indices),
            _ => places.indices.clone(),
        }
    }

    fn gather_one(&mut self, address: Address, index: Ty, element: Ty) -> Reg {
        let (code, view) = match (index, element) {
            (Ty::I64, Ty::I64) => (EVEX_Vpgatherqq_zmm_k1_vm64z, View::Zmm),
            (Ty::I64, _) => (EVEX_Vpgatherqd_ymm_k1_vm64z, View::Ymm),
            _ => (
                by_width(element, EVEX_Vpgatherdd_zmm_k1_vm32z, EVEX_Vpgatherdq_zmm_k1_vm32y),
                View::Zmm,
            ),
        };
        let result = self.new_register(view);
        let copy = self.new_register(View::Mask);
        self.push(Role::Pure, code, &[Arg::Fill(result), Arg::Memory(address)]).mask =
            Mask::Consumed { copy, of: None };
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
        let places = match index {
            Some(index) => self.places(pointer, index, layout, false),
            None => self.strided_places(pointer, layout, false),
        };
        let indices = self.per_instruction(&places, ty);
        let gather =
            |index: Reg| self.gather_one(places.start.indexed(index, places.scale), places.ty, ty);
        let mut pieces: Pieces = indices.into_iter().map(gather).collect();
        if pieces[0].view == View::Ymm {
            pieces = self.join_halves(&pieces);
        }
        pieces.into_iter().map(|words| self.cut_to(layout.bytes, words)).collect()
    }

    fn strided_places(&mut self, pointer: Value, layout: Layout, must_be_wide: bool) -> Places {
        let firsts = (0..self.lanes).step_by(16);
        let steps = |first: usize| {
            self.constant_words(std::array::from_fn(|lane| (first + lane) as i32 * layout.stride))
        };
        let indices: Pieces = firsts.map(steps).collect();
        let start = self.base(pointer).plus(layout.offset);
        match must_be_wide {
            true => Places {
                start,
                indices: self.widen(EVEX_Vpmovsxdq_zmm_k1z_ymmm256, &indices, true),
                ty: Ty::I64,
                scale: 1,
            },
            false => Places { start, indices, ty: Ty::I32, scale: 1 },
        }
    }

    pub fn scatter(
        &mut self,
        pointer: Value,
        index: Option<Value>,
        layout: Layout,
        value: Value,
        mask: Value,
    ) {
        let places = match index {
            Some(index) => self.places(pointer, index, layout, layout.bytes < 4),
            None => self.strided_places(pointer, layout, layout.bytes < 4),
        };
        self.scatter_to(&places, layout.bytes, value, mask);
    }

    fn scatter_to(&mut self, places: &Places, bytes: u8, value: Value, mask: Value) {
        let element = self.source[value].ty;
        let mut pieces = self.pieces(value);
        let masks = self.access_masks(mask, by_width(element, places.ty, element));
        let code = match (places.ty, element) {
            _ if bytes < 4 => return self.scatter_short(places, bytes, &pieces, masks),
            (Ty::I64, Ty::I64) => EVEX_Vpscatterqq_vm64z_k1_zmm,
            (Ty::I64, _) => {
                pieces = self.split_halves(&pieces);
                EVEX_Vpscatterqd_vm64z_k1_ymm
            }
            _ => by_width(element, EVEX_Vpscatterdd_vm32z_k1_zmm, EVEX_Vpscatterdq_vm32y_k1_zmm),
        };
        for ((index, piece), of) in
            self.per_instruction(places, element).into_iter().zip(pieces).zip(masks)
        {
            let place = places.start.indexed(index, places.scale);
            let copy = self.new_register(View::Mask);
            self.push(Role::Effect, code, &[Arg::Memory(place), Arg::Read(piece)]).mask =
                Mask::Consumed { copy, of };
        }
    }

    /// Scatters bytes or halves lane by lane, since no instruction scatters less than a word. The
    /// indices are 64-bit offsets here.
    fn scatter_short(
        &mut self,
        places: &Places,
        bytes: u8,
        pieces: &[Reg],
        masks: [Option<Reg>; 4],
    ) {
        let [start, sink] = [places.start, Address::new(Base::Frame, frame::SINK)].map(|address| {
            let address = self.make(View::Quad, Lea_r64_m, &[Arg::Memory(address)]);
            self.spread(Ty::I64, address)
        });
        let addresses = self.binary(Lanewise::Add, Ty::I64, &places.indices, &[Arg::Read(start)]);
        let divert = |(piece, mask): (Reg, Option<Reg>)| {
            mask.map_or(piece, |mask| self.blend(Ty::I64, mask, Arg::Read(piece), sink))
        };
        let addresses: Pieces = addresses.into_iter().zip(masks).map(divert).collect();
        let addresses = self.spill(&addresses, 0);
        let values = self.spill(pieces, 1);
        let (code, view) = store_code(bytes);
        for lane in 0..self.lanes as i32 {
            let pointer =
                self.make(View::Quad, Mov_r64_rm64, &[Arg::Memory(addresses.plus(8 * lane))]);
            let value = self.make(View::Word, Mov_r32_rm32, &[Arg::Memory(values.plus(4 * lane))]);
            self.push(
                Role::Effect,
                code,
                &[
                    Arg::Memory(Address::new(Base::Register(pointer), 0)),
                    Arg::Read(value.view(view)),
                ],
            );
        }
    }
}
