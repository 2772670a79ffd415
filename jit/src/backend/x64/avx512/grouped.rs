//! Accesses whose lanes lie apart or out of order. They become whole loads and stores with
//! permutations where possible, since a gather or scatter takes about a cycle for each word.

use iced_x86::Code::*;
use smallvec::SmallVec;

use super::operands::{PIECE_BYTES, Pieces, lanes_of_piece, lanes_per_piece};
use crate::backend::groups::{Common, Group, Written};
use crate::backend::x64::inst::{Address, Arg, Mask, Reg, Role, View, by_width};
use crate::backend::x64::lower::Lowering;
use crate::ir::{Lanewise, Layout, Ty};

/// A *window* is a register's worth of memory. A piece that is spread over more windows than this
/// is read lane by lane.
const MAX_WINDOWS: usize = 8;

/// A read passes the last lane by at most this, unless all lanes lie in one window. Every region
/// has slack.
const OVERREAD_BYTES: i32 = 12;

/// A piece, and the index of one of its 16 words.
type Word = (Reg, usize);

/// Returns the starts of the windows that cover these words. The fields of one structure get the
/// same windows, so their loads are shared.
fn windows(offsets: &[i32; 16], misalignment: i32) -> SmallVec<[i32; 16]> {
    let mut sorted = *offsets;
    sorted.sort_unstable();
    let origin = sorted[0] - misalignment;
    let last = origin.max(sorted[15] + 4 + OVERREAD_BYTES - PIECE_BYTES);
    let mut windows: SmallVec<_> =
        sorted.iter().map(|offset| (offset - (offset - origin) % PIECE_BYTES).min(last)).collect();
    windows.dedup();
    windows
}

impl Lowering<'_> {
    pub fn read_group(&mut self, group: &Group) {
        let Common { pointer, index, bytes, stride, .. } = group.common;
        let ty = Ty::holding(bytes);
        let distances = group.distances(&self.constants, self.lanes);
        let mut members = group.members.clone();
        members.sort_by_key(|member| member.1);
        let lowest = members[0].1;
        let is_dense = |distances: &&Vec<i32>| {
            distances
                .chunks(lanes_per_piece(ty))
                .all(|it| windows(&word_offsets(it, 0), 0).len() <= MAX_WINDOWS)
        };
        if let Some(distances) = distances.as_ref().filter(is_dense) {
            let start = self.base(pointer);
            for (member, offset) in members {
                let piece = |lanes: &[i32]| {
                    self.read_words(start, word_offsets(lanes, offset), (offset - lowest) & 12)
                };
                self.values[member.index()] =
                    distances.chunks(lanes_per_piece(ty)).map(piece).collect();
            }
            return;
        }
        let mut rest = &members[..];
        while let Some(&(member, offset)) = rest.first() {
            let is_near =
                |it: &&(_, i32)| it.1 - offset < 16 && (it.1 - offset) % i32::from(bytes) == 0;
            let near;
            (near, rest) = rest.split_at(rest.iter().take_while(is_near).count());
            if near.len() == 1 {
                self.values[member.index()] =
                    self.gather(pointer, index, Layout { bytes, offset, stride }, ty);
                continue;
            }
            let fields = self.read_structures(group, distances.as_deref(), offset);
            for &(member, at) in near {
                self.values[member.index()] =
                    fields[(at - offset) as usize / usize::from(bytes)].clone();
            }
        }
    }

    pub fn read_words(&mut self, start: Address, offsets: [i32; 16], misalignment: i32) -> Reg {
        if (0..16).all(|at| offsets[at] == offsets[0] + 4 * at as i32) {
            return self.load(start.plus(offsets[0]));
        }
        let windows = windows(&offsets, misalignment);
        let loaded: SmallVec<[_; 8]> =
            windows.iter().map(|&window| self.load(start.plus(window))).collect();
        self.assemble(offsets.map(|offset| {
            let home = windows.iter().position(|&window| offset < window + PIECE_BYTES)?;
            Some((loaded[home], (offset - windows[home]) as usize / 4))
        }))
    }

    /// Builds a piece from these words. Where there is none, the piece may hold anything.
    fn assemble(&mut self, words: [Option<Word>; 16]) -> Reg {
        let mut sources = SmallVec::<[Reg; 8]>::new();
        for (piece, _) in words.into_iter().flatten() {
            if !sources.contains(&piece) {
                sources.push(piece);
            }
        }
        if sources.len() == 1 && (0..16).all(|at| words[at].is_none_or(|word| word.1 == at)) {
            return sources[0];
        }
        let mut result = None;
        for pair in sources.chunks(2) {
            let places = words.map(|word| {
                word.and_then(|(piece, at)| {
                    Some(16 * pair.iter().position(|&it| it == piece)? + at)
                })
            });
            let picked = self.pick(
                pair[0],
                pair[pair.len() - 1],
                places.map(|place| place.unwrap_or(0) as i32),
            );
            result = Some(result.map_or(picked, |earlier| {
                let mask = self.constant_mask(present(&places));
                self.blend(Ty::I32, mask, Arg::Read(picked), earlier)
            }));
        }
        result.expect("there is some word")
    }

    /// Loads 16 bytes for each lane, and turns them into a vector for each field.
    fn read_structures(
        &mut self,
        group: &Group,
        distances: Option<&[i32]>,
        offset: i32,
    ) -> [Pieces; 4] {
        let Common { pointer, index, bytes, stride, .. } = group.common;
        let ty = Ty::holding(bytes);
        let start = self.base(pointer).plus(offset);
        let indices = index.filter(|_| distances.is_none()).map(|index| {
            let pieces = self.pieces(index);
            (self.spill(&pieces, 0), self.source[index].ty)
        });
        let place = |this: &mut Self, lane: usize| match (indices, distances) {
            (Some(indices), _) => this.indexed_lane(start, indices, lane, stride),
            (_, distances) => start.plus(distances.map_or(0, |all| all[lane])),
        };
        let mut fields: [Pieces; 4] = Default::default();
        for piece in 0..self.lanes / lanes_per_piece(ty) {
            let first = lanes_of_piece(ty, piece).start;
            let count = by_width(ty, 4, 2);
            let mut row = |row: usize| {
                let address = Arg::Memory(place(self, first + row));
                let low = self
                    .make(View::Xmm, EVEX_Vmovdqu32_xmm_k1z_xmmm128, &[address])
                    .view(View::Zmm);
                (1..4u8).fold(low, |lower, quarter| {
                    let address =
                        Arg::Memory(place(self, first + row + count * usize::from(quarter)));
                    let inputs = [Arg::Read(lower), address, Arg::byte(quarter)];
                    self.make(View::Zmm, EVEX_Vinserti32x4_zmm_k1z_zmm_xmmm128_imm8, &inputs)
                })
            };
            let rows: Pieces = (0..count).map(&mut row).collect();
            let columns = self.transpose(ty, &rows);
            fields.iter_mut().zip(columns).for_each(|(field, column)| field.push(column));
        }
        fields
    }

    fn indexed_lane(
        &mut self,
        start: Address,
        (indices, ty): (Address, Ty),
        lane: usize,
        scale: i32,
    ) -> Address {
        let cell = Arg::Memory(indices.plus(lane as i32 * i32::from(ty.bytes())));
        let index = self
            .make(View::scalar(ty), by_width(ty, Mov_r32_rm32, Mov_r64_rm64), &[cell])
            .view(View::Quad);
        match scale {
            1 | 2 | 4 | 8 => start.indexed(index, scale as u32),
            _ if scale.count_ones() == 1 => {
                start.indexed(self.shift_by(Lanewise::Shl, Ty::I64, index, scale.ilog2()), 1)
            }
            _ => {
                let factor = Arg::Immediate(iced_x86::OpKind::Immediate32to64, scale.into());
                start.indexed(
                    self.make(View::Quad, Imul_r64_rm64_imm32, &[Arg::Read(index), factor]),
                    1,
                )
            }
        }
    }

    /// Transposes four by four words within each 128-bit quarter of the registers.
    fn transpose(&mut self, ty: Ty, rows: &[Reg]) -> Pieces {
        let mut unpack = |codes: [iced_x86::Code; 2], a: Reg, b: Reg| {
            codes.map(|code| self.make(View::Zmm, code, &[Arg::Read(a), Arg::Anywhere(b)]))
        };
        let words =
            [EVEX_Vpunpckldq_zmm_k1z_zmm_zmmm512b32, EVEX_Vpunpckhdq_zmm_k1z_zmm_zmmm512b32];
        let pairs =
            [EVEX_Vpunpcklqdq_zmm_k1z_zmm_zmmm512b64, EVEX_Vpunpckhqdq_zmm_k1z_zmm_zmmm512b64];
        if ty == Ty::I64 {
            return unpack(pairs, rows[0], rows[1])[..].into();
        }
        let upper = unpack(words, rows[0], rows[1]);
        let lower = unpack(words, rows[2], rows[3]);
        (0..2).flat_map(|half| unpack(pairs, upper[half], lower[half])).collect()
    }

    pub fn write_group(&mut self, group: &Group) {
        let Common { pointer, index, mask, bytes, stride, .. } = group.common;
        let mask = mask.expect("a write has a mask");
        let ty = Ty::holding(bytes);
        let runs = |lane: usize| self.known(mask, lane..lane + 1) != Some(false);
        let written = group
            .distances(&self.constants, self.lanes)
            .map(|distances| group.written(&distances, runs));
        let windows = written.as_ref().filter(|it| it.1).map(|it| split_into_windows(&it.0));
        let Some(windows) =
            windows.filter(|all| all.iter().map(|it| it.len()).sum::<usize>() >= 2 * all.len())
        else {
            for &(value, offset) in &group.members {
                self.scatter(pointer, index, Layout { bytes, offset, stride }, value, mask);
            }
            return;
        };
        let start = self.base(pointer);
        let values = group.members.iter().map(|member| member.0);
        let values: SmallVec<[Pieces; 4]> = values.map(|value| self.pieces(value)).collect();
        let masks = self.constants.lanes(mask).is_none().then(|| self.pieces(mask));
        let masks: Option<Pieces> =
            masks.map(|all| all.into_iter().map(|it| self.mask_words(it)).collect());
        for window in windows {
            let mut words = [None; 16];
            window
                .iter()
                .for_each(|it| words[(it.offset - window[0].offset) as usize / 4] = Some(it));
            let data = self.assemble(
                words.map(|it| it.map(|it| (values[it.member][it.word / 16], it.word % 16))),
            );
            let mut covered = match present(&words) {
                u16::MAX => Mask::None,
                some => Mask::Merge(self.constant_mask(some)),
            };
            if let Some(masks) = &masks {
                let lane = |it: &Written| it.word * 4 / usize::from(ty.bytes());
                let running = self
                    .assemble(words.map(|it| it.map(|it| (masks[lane(it) / 16], lane(it) % 16))));
                let running = self.non_zero_words(running);
                self.last().mask = std::mem::replace(&mut covered, Mask::Merge(running));
            }
            let operands = [Arg::Memory(start.plus(window[0].offset)), Arg::Read(data)];
            self.push(Role::Effect, EVEX_Vmovdqu32_zmmm512_k1z_zmm, &operands).mask = covered;
        }
    }
}

/// Returns the offset of each word of a piece, given those of its lanes.
fn word_offsets(lanes: &[i32], offset: i32) -> [i32; 16] {
    let words = 16 / lanes.len();
    std::array::from_fn(|at| offset + lanes[at / words] + 4 * (at % words) as i32)
}

fn present<T>(words: &[Option<T>; 16]) -> u16 {
    words.iter().rfold(0, |bits, word| bits << 1 | u16::from(word.is_some()))
}

fn split_into_windows(mut words: &[Written]) -> Vec<&[Written]> {
    let mut windows = Vec::new();
    while let Some(first) = words.first() {
        let is_inside = |it: &&Written| {
            it.offset - first.offset < PIECE_BYTES && (it.offset - first.offset) % 4 == 0
        };
        let window;
        (window, words) = words.split_at(words.iter().take_while(is_inside).count());
        windows.push(window);
    }
    windows
}
