//! Stores under a mask, also of bytes and halves that lie a short stride apart.

use iced_x86::Code::*;

use crate::backend::x64::inst::{Address, Arg, Mask, Reg, Role, View};
use crate::backend::x64::lower::Lowering;
use crate::backend::x64::select::masks::Running;
use crate::ir::{Lanewise, Layout, Ty};

/// One store covers this many short elements, as many as a spilled mask keeps.
const WINDOW_ELEMENTS: usize = 32;

impl Lowering<'_> {
    /// Stores one piece, whose first lane is at `place`.
    pub fn write_masked(&mut self, place: Address, layout: Layout, piece: Reg, running: Running) {
        let mask = self.bits_of_running(running);
        let code = match (layout.bytes, layout.stride) {
            (1, 1) => EVEX_Vpmovdb_xmmm128_k1z_zmm,
            (2, 2) => EVEX_Vpmovdw_ymmm256_k1z_zmm,
            (4, _) => EVEX_Vmovdqu32_zmmm512_k1z_zmm,
            (8, _) => EVEX_Vmovdqu64_zmmm512_k1z_zmm,
            _ => return self.write_short(place, layout, piece, mask),
        };
        self.push(Role::Effect, code, &[Arg::Memory(place), Arg::Read(piece)]).mask =
            mask.map_or(Mask::None, Mask::Merge);
    }

    fn write_short(&mut self, start: Address, layout: Layout, mut piece: Reg, mask: Option<Reg>) {
        let Layout { bytes, stride, .. } = layout;
        let step = stride as usize / usize::from(bytes);
        if bytes == 1 {
            // Bytes are shuffled only within 128 bits, so each such part needs all of them.
            let packed = self
                .make(View::Xmm, EVEX_Vpmovdb_xmmm128_k1z_zmm, &[Arg::Read(piece)])
                .view(View::Half);
            let inputs = [Arg::Read(packed), Arg::Read(packed), Arg::byte(0)];
            piece = self.make(View::Half, EVEX_Vshufi32x4_ymm_k1z_ymm_ymmm256b32_imm8, &inputs);
        }
        let per_window = WINDOW_ELEMENTS.div_ceil(step);
        for first in (0..16).step_by(per_window) {
            let lanes: [_; WINDOW_ELEMENTS] =
                std::array::from_fn(|element| (first + element / step).min(15));
            let (code, spread) = if bytes == 1 {
                let inputs =
                    [Arg::Read(piece), Arg::Memory(self.pool(&lanes.map(|lane| lane as u8)))];
                let spread = self.make(View::Half, EVEX_Vpshufb_ymm_k1z_ymm_ymmm256, &inputs);
                (EVEX_Vmovdqu8_ymmm256_k1z_ymm, spread)
            } else {
                let picks =
                    Arg::Memory(self.pool(bytemuck::bytes_of(&lanes.map(|lane| 2 * lane as u16))));
                let inputs = [Arg::Read(self.in_register(Ty::I32, picks)), Arg::Read(piece)];
                let spread = self.make(View::Whole, EVEX_Vpermw_zmm_k1z_zmm_zmmm512, &inputs);
                (EVEX_Vmovdqu16_zmmm512_k1z_zmm, spread)
            };
            let covered =
                (0..per_window.min(16 - first)).fold(0u32, |bits, lane| bits | 1 << (lane * step));
            let covered = self.spread_mask(mask, first, covered);
            let place = Arg::Memory(start.plus(first as i32 * stride));
            self.push(Role::Effect, code, &[place, Arg::Read(spread)]).mask = Mask::Merge(covered);
        }
    }

    /// Gives the covered elements the mask's lanes, from the `first` on.
    fn spread_mask(&mut self, mask: Option<Reg>, first: usize, covered: u32) -> Reg {
        let covered = Arg::Memory(self.pool(&covered.to_le_bytes()));
        let Some(mask) = mask else { return self.make(View::Mask, VEX_Kmovd_kr_km32, &[covered]) };
        let bits = self.make(View::Word, VEX_Kmovw_r32_kr, &[Arg::Read(mask)]);
        let bits = self.shift_by(Lanewise::Shr { signed: false }, Ty::I32, bits, first as u32);
        let bits = self.make(View::Word, VEX_Pdep_r32_r32_rm32, &[Arg::Read(bits), covered]);
        self.make(View::Mask, VEX_Kmovd_kr_r32, &[Arg::Read(bits)])
    }
}
