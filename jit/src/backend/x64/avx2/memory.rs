//! Stores of some of a piece's lanes, and accesses to bytes and halves.

use iced_x86::Code::*;

use crate::backend::x64::inst::{Address, Arg, Mask, Reg, Role, View};
use crate::backend::x64::lower::Lowering;
use crate::backend::x64::select::codes;
use crate::backend::x64::select::masks::{Running, words_of_lanes};
use crate::ir::{Lanewise, Layout, Ty};

impl Lowering<'_> {
    /// Loads one piece of bytes or halves, of which each four lie within 16 bytes.
    pub fn read_within_quads(
        &mut self,
        start: Address,
        Layout { bytes, stride, .. }: Layout,
    ) -> Reg {
        let low = self.vector(View::Xmm, codes::LOAD_QUAD, &[Arg::Memory(start)]);
        let inputs =
            [Arg::Read(low.view(View::Whole)), Arg::Memory(start.plus(4 * stride)), Arg::byte(1)];
        let both = self.vector(View::Whole, codes::INSERT_QUAD, &inputs);
        self.shuffle_bytes(both, |at| {
            (at % 4 < bytes.into()).then_some(at / 4 * stride as usize + at % 4)
        })
    }

    /// Stores one piece, whose first lane is at `place`. In private memory the idle lanes write back
    /// what they hold. Elsewhere, bytes and halves must be contiguous and have no idle lane.
    pub fn write_blended(
        &mut self,
        place: Address,
        Layout { bytes, stride, .. }: Layout,
        mut piece: Reg,
        running: Running,
        private: bool,
    ) {
        let ty = Ty::holding(bytes);
        let memory = Arg::Memory(place);
        let is_packed = bytes < 4 && stride == bytes.into();
        let has_gaps = bytes < 4 && !is_packed;
        match running {
            Running::Fixed(lanes) if bytes >= 4 && (!private || is_one_run(lanes)) => {
                return self.write_runs(place, piece, words_of_lanes(ty, lanes));
            }
            Running::Varying(mask) if !private => {
                let operands = [memory, Arg::Read(mask), Arg::Read(piece)];
                self.push(Role::Effect, VEX_Vpmaskmovd_m256_ymm_ymm, &operands).mask =
                    Mask::Any(mask);
                return;
            }
            Running::All if !has_gaps => {}
            _ => {
                let old = match bytes {
                    1 if is_packed => codes::WIDEN_BYTES,
                    2 if is_packed => codes::WIDEN_SHORTS,
                    _ => codes::LOAD,
                };
                let old = self.vector(View::Whole, old, &[memory]);
                if has_gaps {
                    let low = self.cut_to(bytes, piece);
                    let kept = self.with_constant(
                        Lanewise::And,
                        ty,
                        &[old],
                        (u32::MAX << (8 * bytes)).into(),
                    );
                    piece = self.binary(Lanewise::Or, ty, &kept, &[Arg::Read(low)])[0];
                }
                piece = match running {
                    Running::Fixed(lanes) => self.blend_fixed(ty, lanes, Arg::Read(piece), old),
                    Running::Varying(mask) => self.blend(ty, mask, Arg::Read(piece), old),
                    _ => piece,
                };
            }
        }
        let (code, data) = match bytes {
            1 if is_packed => (VEX_Vmovq_xmmm64_xmm, self.narrow(1, piece)),
            2 if is_packed => (VEX_Vmovdqu_xmmm128_xmm, self.narrow(2, piece)),
            _ => (VEX_Vmovdqu_ymmm256_ymm, piece),
        };
        self.push(Role::Effect, code, &[memory, Arg::Read(data)]);
    }

    /// Stores the words of these bits, with as few instructions as their alignment allows.
    fn write_runs(&mut self, place: Address, piece: Reg, words: u16) {
        for (quad, data) in (0..).zip(self.split_halves(&[piece])) {
            let mut left = words >> (4 * quad) & 0xf;
            while left != 0 {
                let at = left.trailing_zeros() as i32;
                let (code, count, index) = match left {
                    0xf => (VEX_Vmovdqu_xmmm128_xmm, 4, None),
                    _ if at % 2 == 0 && left >> at & 3 == 3 => {
                        (VEX_Vpextrq_rm64_xmm_imm8, 2, Some(at / 2))
                    }
                    _ => (VEX_Vpextrd_rm32_xmm_imm8, 1, Some(at)),
                };
                let operands = [Arg::Memory(place.plus(16 * quad + 4 * at)), Arg::Read(data)];
                self.push(Role::Effect, code, &operands).args.extend(index.map(Arg::byte));
                left &= !(((1 << count) - 1) << at);
            }
        }
    }
}

fn is_one_run(lanes: u16) -> bool {
    ((lanes >> lanes.trailing_zeros()) + 1).is_power_of_two()
}
