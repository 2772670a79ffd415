//! Accesses whose lanes lie apart or out of order, made from whole loads and stores where they can
//! be.

use std::collections::BTreeMap;

use cranelift_codegen::ir::{self as clif, InstBuilder, types};
use smallvec::SmallVec;

use super::lower::{FLAGS, Lowering};
use super::pieces::{Lowered, Pieces};
use super::words::Word;
use crate::backend::groups::{Common, Group, Written, distances};
use crate::ir::{Layout, Ty};

/// A pointer and an offset from it.
type Address = (clif::Value, i32);

impl Lowering<'_> {
    pub fn read_group(&mut self, group: &Group) {
        let Group { common: Common { pointer, index, bytes, stride, .. }, ref members } = *group;
        let pointer = self.scalar(pointer, types::I64);
        let distances = distances(index, stride, &self.constants, self.lanes);
        let indices =
            index.filter(|_| distances.is_none()).map(|index| self.spilled_indices(index));
        let mut results = vec![Pieces::new(); members.len()];
        for first in (0..self.lanes).step_by(16 / usize::from(bytes)) {
            let lane_start = |lane: usize| match (&distances, indices) {
                (_, Some(indices)) => (self.indexed_lane(pointer, indices, lane, stride), 0),
                (distances, _) => (pointer, distances.as_ref().map_or(0, |all| all[lane])),
            };
            let lanes: SmallVec<[Address; 4]> =
                (first..first + 16 / usize::from(bytes)).map(lane_start).collect();
            let mut wanted: SmallVec<[Address; 16]> = members
                .iter()
                .flat_map(|member| lanes.iter().map(|lane| (lane.0, lane.1 + member.1)))
                .collect();
            wanted.sort_unstable();
            wanted.dedup();
            let words = self.load_windows(&wanted, bytes);
            for (&(member, offset), pieces) in members.iter().zip(&mut results) {
                let addresses: SmallVec<[_; 4]> =
                    lanes.iter().map(|lane| (lane.0, lane.1 + offset)).collect();
                pieces.push(self.piece_at(&addresses, &words, self.type_of(member)));
            }
        }
        for (&(member, _), pieces) in members.iter().zip(results) {
            self.values[member.index()] = Some(Lowered::Pieces(pieces));
        }
    }

    /// Loads each 16 bytes that hold several of the wanted elements. A load may pass the last one
    /// by three words.
    fn load_windows(&mut self, mut wanted: &[Address], bytes: u8) -> BTreeMap<Address, Word> {
        let mut words = BTreeMap::new();
        while let Some(&(pointer, start)) = wanted.first() {
            let is_inside = |it: &&Address| {
                it.0 == pointer && it.1 + i32::from(bytes) <= start + 16 && (it.1 - start) % 4 == 0
            };
            let (inside, rest) = wanted.split_at(wanted.iter().take_while(is_inside).count());
            if inside.len() > 1 {
                let window = self.cursor.ins().load(types::I32X4, FLAGS, pointer, start);
                words.extend(inside.iter().map(|&it| (it, (window, ((it.1 - start) / 4) as u8))));
            }
            wanted = rest;
        }
        words
    }

    /// Builds the piece whose lanes are at these addresses, reusing the words that are already
    /// loaded.
    fn piece_at(
        &mut self,
        addresses: &[Address],
        loaded: &BTreeMap<Address, Word>,
        ty: clif::Type,
    ) -> clif::Value {
        let per_lane = 4 / addresses.len();
        if addresses.iter().all(|address| loaded.contains_key(address)) {
            let word = |at: usize| {
                let (window, first) = loaded[&addresses[at / per_lane]];
                (window, first + (at % per_lane) as u8)
            };
            return self.pick(std::array::from_fn(word), ty);
        }
        let load = |this: &mut Self, lane: usize| {
            this.cursor.ins().load(ty.lane_type(), FLAGS, addresses[lane].0, addresses[lane].1)
        };
        if addresses.iter().all(|&address| address == addresses[0]) {
            let scalar = load(self, 0);
            return self.cursor.ins().splat(ty, scalar);
        }
        self.assemble_piece(ty, load)
    }

    pub fn write_group(&mut self, group: &Group) {
        let Group { common: Common { pointer, index, mask, bytes, stride, private }, ref members } =
            *group;
        let pointer = self.scalar(pointer, types::I64);
        let mask = mask.expect("a write has a mask");
        let one_by_one = |this: &mut Self| {
            for &(value, offset) in members {
                this.write_lanes(pointer, Layout { bytes, offset, stride }, index, value, mask);
            }
        };
        let Some(distances) = distances(index, stride, &self.constants, self.lanes) else {
            return one_by_one(self);
        };
        let known = self.constants.lanes(mask);
        let (words, is_one_to_one) =
            group.written(&distances, |lane| known.as_ref().is_none_or(|it| it[lane] == 1));
        let values: SmallVec<[Pieces; 4]> =
            members.iter().map(|member| self.natural(member.0)).collect();
        let describe = |Written { offset, member, word }| {
            (offset, (values[member][word / 4], word as u8 % 4), word * 4 / usize::from(bytes))
        };
        let words: Vec<_> = words.into_iter().map(describe).collect();
        let is_whole =
            |window: &[(i32, Word, usize)]| window.len() == 4 && window[3].0 == window[0].0 + 12;
        if known.is_some() {
            self.store_words(pointer, &words);
        } else if private && is_one_to_one && words.chunks(4).all(is_whole) {
            let masks = self.integers(mask);
            for window in words.chunks(4) {
                let new = self.pick(std::array::from_fn(|at| window[at].1), types::I32X4);
                let mask =
                    std::array::from_fn(|at| (masks[window[at].2 / 4], window[at].2 as u8 % 4));
                let mask = self.pick(mask, types::I32X4);
                let old = self.cursor.ins().load(types::I32X4, FLAGS, pointer, window[0].0);
                let blended = self.cursor.ins().blendv(mask, new, old);
                self.cursor.ins().store(FLAGS, blended, pointer, window[0].0);
            }
        } else {
            one_by_one(self);
        }
    }

    fn store_words(&mut self, pointer: clif::Value, mut words: &[(i32, Word, usize)]) {
        while let Some(&(start, (piece, word), _)) = words.first() {
            let in_a_row = (0..4).zip(words).take_while(|(at, it)| it.0 == start + 4 * at).count();
            let (count, data) = match in_a_row {
                4 => (4, self.pick(std::array::from_fn(|at| words[at].1), types::I32X4)),
                1 => (1, self.part_of(piece, Ty::I32, word)),
                _ if word % 2 == 0 && words[1].1 == (piece, word + 1) => {
                    (2, self.part_of(piece, Ty::I64, word / 2))
                }
                _ => {
                    let pair = self.pick(std::array::from_fn(|at| words[at % 2].1), types::I64X2);
                    (2, self.part_of(pair, Ty::I64, 0))
                }
            };
            self.cursor.ins().store(FLAGS, data, pointer, start);
            words = &words[count..];
        }
    }

    fn part_of(&mut self, piece: clif::Value, ty: Ty, lane: u8) -> clif::Value {
        let piece = self.cast(piece, super::pieces::vector_type(ty, false));
        self.cursor.ins().extractlane(piece, lane)
    }
}
