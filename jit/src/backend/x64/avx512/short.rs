//! Bytes and halves that lie a short stride apart, as the channels of pixels do.

use iced_x86::Code::*;

use crate::backend::x64::inst::{Address, Arg, Mask, Reg, Role, View};
use crate::backend::x64::lower::Lowering;
use crate::ir::{Lanewise, Layout, Ty, Value};

/// Beyond this stride, moving lane by lane is as fast.
const MAX_STRIDE: i32 = 16;

/// One store covers this many elements, as many as a spilled mask keeps.
const WINDOW_ELEMENTS: usize = 32;

pub fn has_short_stride(Layout { bytes, stride, .. }: Layout) -> bool {
    bytes < 4 && (i32::from(bytes) + 1..=MAX_STRIDE).contains(&stride)
}

impl Lowering<'_> {
    /// Loads one piece, whose first lane is at `start`.
    pub fn read_short(&mut self, start: Address, Layout { bytes, stride, .. }: Layout) -> Reg {
        let offsets: [_; 16] = std::array::from_fn(|lane| lane as i32 * stride);
        let mut words = self.read_words(start, offsets.map(|offset| offset & !3), 0);
        if stride % 4 != 0 {
            let amounts =
                Arg::Memory(self.pool(bytemuck::bytes_of(&offsets.map(|offset| offset % 4 * 8))));
            words = self.binary(Lanewise::Shr { signed: false }, Ty::I32, &[words], &[amounts])[0];
        }
        self.cut_to(bytes, words)
    }

    pub fn write_short(
        &mut self,
        start: Address,
        Layout { bytes, offset, stride }: Layout,
        value: Value,
        mask: Value,
    ) {
        let step = stride as usize / usize::from(bytes);
        let masks = self.access_masks(mask, Ty::I32);
        for (at, mut piece) in self.pieces(value).into_iter().enumerate() {
            if bytes == 1 {
                // Bytes are shuffled only within a 128-bit quarter, so each quarter needs all of
                // them.
                let packed = self
                    .make(View::Xmm, EVEX_Vpmovdb_xmmm128_k1z_zmm, &[Arg::Read(piece)])
                    .view(View::Ymm);
                let inputs = [Arg::Read(packed), Arg::Read(packed), Arg::byte(0)];
                piece = self.make(View::Ymm, EVEX_Vshufi32x4_ymm_k1z_ymm_ymmm256b32_imm8, &inputs);
            }
            let per_window = WINDOW_ELEMENTS.div_ceil(step);
            for first in (0..16).step_by(per_window) {
                let lanes: [_; WINDOW_ELEMENTS] =
                    std::array::from_fn(|element| (first + element / step).min(15));
                let (code, spread) = if bytes == 1 {
                    let picks = Arg::Memory(self.pool(&lanes.map(|lane| lane as u8)));
                    let spread = self.make(
                        View::Ymm,
                        EVEX_Vpshufb_ymm_k1z_ymm_ymmm256,
                        &[Arg::Read(piece), picks],
                    );
                    (EVEX_Vmovdqu8_ymmm256_k1z_ymm, spread)
                } else {
                    let picks = Arg::Memory(
                        self.pool(bytemuck::bytes_of(&lanes.map(|lane| 2 * lane as u16))),
                    );
                    let inputs = [Arg::Read(self.in_register(Ty::I32, picks)), Arg::Read(piece)];
                    (
                        EVEX_Vmovdqu16_zmmm512_k1z_zmm,
                        self.make(View::Zmm, EVEX_Vpermw_zmm_k1z_zmm_zmmm512, &inputs),
                    )
                };
                let covered = (0..per_window.min(16 - first))
                    .fold(0u32, |bits, lane| bits | 1 << (lane * step));
                let covered = self.spread_mask(masks[at], first, covered);
                let place = Arg::Memory(start.plus(offset + (16 * at + first) as i32 * stride));
                self.push(Role::Effect, code, &[place, Arg::Read(spread)]).mask =
                    Mask::Merge(covered);
            }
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
