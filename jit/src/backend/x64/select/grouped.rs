//! Accesses whose lanes lie apart or out of order. They become whole loads and stores with
//! permutations where possible, since a gather or scatter takes about a cycle for each word.
//!
//! A *window* is a register's worth of memory.

use smallvec::{SmallVec, smallvec};

use super::codes;
use super::masks::Running;
use super::operands::Pieces;
use crate::backend::groups::{Common, Group, Written, distances};
use crate::backend::x64::inst::{Address, Arg, Reg, View};
use crate::backend::x64::lower::Lowering;
use crate::backend::x64::target::Isa;
use crate::ir::{Layout, Ty, Value};

/// A read passes the last lane by at most this, unless all lanes lie in one window. Every region
/// has slack.
const OVERREAD_BYTES: i32 = 12;

/// A piece, and the index of one of its words.
pub type Word = (Reg, usize);

/// Something for each word of a piece.
type Words<T> = SmallVec<[T; 16]>;

/// Returns the starts of the windows that cover these words. The fields of one structure get the
/// same windows.
fn windows(offsets: &[i32], misalignment: i32) -> Words<i32> {
    let bytes = 4 * offsets.len() as i32;
    let mut sorted = Words::from_slice(offsets);
    sorted.sort_unstable();
    let origin = sorted[0] - misalignment;
    let last = origin.max(sorted[sorted.len() - 1] + 4 + OVERREAD_BYTES - bytes);
    let mut windows: Words<_> =
        sorted.iter().map(|offset| (offset - (offset - origin) % bytes).min(last)).collect();
    windows.dedup();
    windows
}

impl Lowering<'_> {
    pub fn read_group(&mut self, group: &Group) {
        let Common { pointer, index, bytes, stride, .. } = group.common;
        let ty = Ty::holding(bytes);
        let per_piece = self.isa.lanes_per_piece(ty);
        let mut members = group.members.clone();
        members.sort_by_key(|member| member.1);
        let lowest = members[0].1;
        // A piece that is spread over more windows is read faster lane by lane.
        let max_windows = if self.isa == Isa::Avx2 { 3 } else { 8 };
        let is_dense = |distances: &Vec<i32>| {
            let mut pieces = distances.chunks(per_piece);
            pieces.all(|it| windows(&word_offsets(ty, it, 0), 0).len() <= max_windows)
        };
        if let Some(all) = distances(index, stride, &self.constants, self.lanes).filter(is_dense) {
            let start = self.base(pointer);
            for (member, offset) in members {
                let mut pieces = Pieces::new();
                for (at, lanes) in all.chunks(per_piece).enumerate() {
                    let twin = all.chunks(per_piece).take(at).position(|earlier| earlier == lanes);
                    pieces.push(twin.map(|twin| pieces[twin]).unwrap_or_else(|| {
                        self.read_words(
                            start,
                            &word_offsets(ty, lanes, offset),
                            (offset - lowest) & 12,
                        )
                    }));
                }
                self.values[member.index()] = pieces;
            }
            return;
        }
        let mut rest = &members[..];
        while let Some(&(member, offset)) = rest.first() {
            let layout = Layout { bytes, offset, stride };
            let is_near =
                |it: &&(_, i32)| it.1 - offset < 16 && (it.1 - offset) % i32::from(bytes) == 0;
            let near;
            (near, rest) = rest.split_at(rest.iter().take_while(is_near).count());
            if near.len() == 1 {
                self.values[member.index()] = self.gather(pointer, index, layout, ty);
                continue;
            }
            let lanes = self.lanes_of(pointer, index, layout);
            let fields = self.read_structures(&lanes, ty);
            for &(member, at) in near {
                self.values[member.index()] =
                    fields[(at - offset) as usize / usize::from(bytes)].clone();
            }
        }
    }

    pub fn read_words(&mut self, start: Address, offsets: &[i32], misalignment: i32) -> Reg {
        if (0..).zip(offsets).all(|(at, &offset)| offset == offsets[0] + 4 * at) {
            return self.load(start.plus(offsets[0]));
        }
        // A broadcast from memory needs no shuffle, so one or two of them beat any permutation.
        let other = offsets.iter().copied().find(|&offset| offset != offsets[0]);
        if offsets.iter().all(|&offset| offset == offsets[0] || Some(offset) == other) {
            let mut broadcast = |offset: i32| {
                self.vector(View::Whole, codes::BROADCAST[0], &[Arg::Memory(start.plus(offset))])
            };
            let first = broadcast(offsets[0]);
            let Some(second) = other.map(broadcast) else { return first };
            let places =
                offsets.iter().rfold(0, |bits, &it| bits << 1 | u16::from(it != offsets[0]));
            return self.blend_fixed(Ty::I32, places, Arg::Read(second), first);
        }
        let bytes = self.isa.piece_bytes();
        let windows = windows(offsets, misalignment);
        let loaded: SmallVec<[_; 8]> =
            windows.iter().map(|&window| self.load(start.plus(window))).collect();
        let word = |&offset: &i32| {
            let home = windows.iter().position(|&window| offset < window + bytes)?;
            Some((loaded[home], (offset - windows[home]) as usize / 4))
        };
        self.assemble(&offsets.iter().map(word).collect::<Words<_>>())
    }

    /// Builds a piece from these words. Where there is none, the piece may hold anything.
    pub fn assemble(&mut self, words: &[Option<Word>]) -> Reg {
        let mut sources = SmallVec::<[Reg; 8]>::new();
        for &(piece, _) in words.iter().flatten() {
            if !sources.contains(&piece) {
                sources.push(piece);
            }
        }
        let is_in_place = (0..).zip(words).all(|(at, word)| word.is_none_or(|word| word.1 == at));
        let parts: SmallVec<[(Reg, u16); 4]> = match self.isa {
            _ if is_in_place => (sources.iter())
                .map(|&source| (source, present(words, |word| word.0 == source)))
                .collect(),
            Isa::Avx2 => self.shuffle_parts(&sources, words),
            Isa::Avx512 => self.permute_pairs(&sources, words),
        };
        parts[1..].iter().fold(parts[0].0, |earlier, &(part, places)| {
            self.blend_fixed(Ty::I32, places, Arg::Read(part), earlier)
        })
    }

    pub fn write_group(&mut self, group: &Group) {
        let Common { pointer, index, mask, bytes, stride, private } = group.common;
        let mask = mask.expect("a write has a mask");
        let runs = |lane: usize| self.known(mask, lane..lane + 1) != Some(false);
        let written = distances(index, stride, &self.constants, self.lanes)
            .map(|distances| group.written(&distances, runs));
        let is_one_to_one = written.as_ref().map_or(stride % 16 == 0, |it| it.1);
        let windows = (written.as_ref().filter(|it| it.1))
            .map(|it| split_into_windows(&it.0, self.isa.piece_bytes()));
        // Without masked stores, the gaps in a window cost much unless they may be written back.
        let least_words = match self.isa {
            Isa::Avx512 => 2,
            Isa::Avx2 if private => 3,
            Isa::Avx2 => 6,
        };
        let windows = windows
            .filter(|all| all.iter().map(|it| it.len()).sum::<usize>() >= least_words * all.len());
        let fields = structure(group)
            .filter(|_| is_one_to_one && self.known(mask, 0..self.lanes) == Some(true));
        match (windows, fields) {
            (windows, Some((offset, fields))) if windows.is_none() || self.isa == Isa::Avx2 => {
                let fields: SmallVec<[_; 4]> = fields.iter().map(|&it| self.pieces(it)).collect();
                let lanes = self.lanes_of(pointer, index, Layout { bytes, offset, stride });
                self.write_structures(&lanes, Ty::holding(bytes), &fields);
            }
            (Some(windows), _) => self.write_windows(group, mask, &windows),
            _ => {
                for &(value, offset) in &group.members {
                    self.scatter(pointer, index, Layout { bytes, offset, stride }, value, mask);
                }
            }
        }
    }

    fn write_windows(&mut self, group: &Group, mask: Value, windows: &[&[Written]]) {
        let Common { pointer, bytes, private, .. } = group.common;
        let count = self.isa.words();
        let start = self.base(pointer);
        let place = |window: &[Written], it: &Written| (it.offset - window[0].offset) as usize / 4;
        let values: SmallVec<[Pieces; 4]> =
            group.members.iter().map(|member| self.pieces(member.0)).collect();
        let mut words: Vec<Words<Option<Word>>> = vec![smallvec![None; count]; windows.len()];
        for (window, words) in windows.iter().zip(&mut words) {
            for it in *window {
                words[place(window, it)] =
                    Some((values[it.member][it.word / count], it.word % count));
            }
        }
        values.iter().flatten().for_each(|&piece| self.arrange_once(piece, &mut words));
        let masks = self.constants.lanes(mask).is_none().then(|| self.pieces(mask));
        let masks: Option<Pieces> =
            masks.map(|all| all.into_iter().map(|it| self.mask_words(it)).collect());
        for (window, words) in windows.iter().zip(&words) {
            let data = self.assemble(words);
            let covered = present(words, |_| true);
            let mut running = if covered == self.isa.all_words() {
                Running::All
            } else {
                Running::Fixed(covered)
            };
            if let Some(masks) = &masks {
                let mut lanes: Words<_> = smallvec![None; count];
                for it in *window {
                    let lane = it.word * 4 / usize::from(bytes);
                    lanes[place(window, it)] = Some((masks[lane / count], lane % count));
                }
                let lanes = self.assemble(&lanes);
                let mut lanes = self.mask_of_words(lanes);
                if running != Running::All {
                    let covered = self.constant_mask(covered);
                    lanes = self.logic(codes::MASK_AND, lanes, covered);
                }
                running = Running::Varying(lanes);
            }
            let (place, layout) = (start.plus(window[0].offset), Layout::row(Ty::I32, 0));
            match self.isa {
                Isa::Avx2 => self.write_blended(place, layout, data, running, private),
                Isa::Avx512 => self.write_masked(place, layout, data, running),
            }
        }
    }

    /// If the words of a piece go to different places of several windows, as with three fields, moves
    /// them all there at once. The windows then only blend.
    fn arrange_once(&mut self, piece: Reg, windows: &mut [Words<Option<Word>>]) {
        let mut arranged: Words<Option<Word>> = smallvec![None; self.isa.words()];
        let mut users = 0;
        for words in &*windows {
            let own = || (0..).zip(words).filter(|(_, word)| word.is_some_and(|it| it.0 == piece));
            users += usize::from(own().next().is_some());
            if own()
                .any(|(at, &word): (usize, _)| std::mem::replace(&mut arranged[at], word).is_some())
            {
                return;
            }
        }
        if users > 2 {
            let moved = self.assemble(&arranged);
            for (at, word) in windows.iter_mut().flat_map(|words| words.iter_mut().enumerate()) {
                *word = word.map(|it| if it.0 == piece { (moved, at) } else { it });
            }
        }
    }
}

/// Returns the offset of a group and its values in order, if each lane writes 16 bytes in a row.
fn structure(group: &Group) -> Option<(i32, SmallVec<[Value; 4]>)> {
    let mut members = group.members.clone();
    members.sort_by_key(|member| member.1);
    let offsets = (members[0].1..members[0].1 + 16).step_by(group.common.bytes.into());
    offsets
        .eq(members.iter().map(|it| it.1))
        .then(|| (members[0].1, members.iter().map(|it| it.0).collect()))
}

/// Returns the offset of each word of a piece, given those of its lanes.
fn word_offsets(ty: Ty, lanes: &[i32], offset: i32) -> Words<i32> {
    let words = |&lane: &i32| (0..ty.bytes().into()).step_by(4).map(move |at| offset + lane + at);
    lanes.iter().flat_map(words).collect()
}

/// Returns a bit for each place that has a word of some kind.
pub fn present(words: &[Option<Word>], counts: impl Fn(Word) -> bool) -> u16 {
    words.iter().rfold(0, |bits, word| bits << 1 | u16::from(word.is_some_and(&counts)))
}

fn split_into_windows(mut words: &[Written], bytes: i32) -> Vec<&[Written]> {
    let mut windows = Vec::new();
    while let Some(first) = words.first() {
        let is_inside =
            |it: &&Written| it.offset - first.offset < bytes && (it.offset - first.offset) % 4 == 0;
        let window;
        (window, words) = words.split_at(words.iter().take_while(is_inside).count());
        windows.push(window);
    }
    windows
}
