//! When each value lives and is used, by the positions of instructions in the order of the blocks.
//!
//! A value is taken to live from its definition to its last use, and through each loop that uses it
//! but does not define it. That covers all paths, and takes no fixed point to find.

use std::ops::{Range, RangeInclusive};

use super::operands::{Kind, operands};
use crate::backend::x64::inst::{Listing, Virtual};

/// A use is this much farther away for each loop that must be left first.
pub const LOOP_EXIT: u32 = 1 << 20;

pub struct Lives {
    /// The position of each block's first instruction, and one past the last block's last. The
    /// position before a block's first is that of its parameters.
    starts: Vec<u32>,
    pub operands: Vec<(Kind, Virtual)>,
    /// For each position, the index of its first operand.
    pub operand_starts: Vec<u32>,
    pub definitions: Vec<u32>,
    pub ends: Vec<u32>,
    /// The positions of the uses outside slow paths, value by value.
    uses: Vec<u32>,
    use_starts: Vec<u32>,
    loops: Vec<Loop>,
    /// The innermost loop of each block.
    innermost: Vec<Option<usize>>,
}

struct Loop {
    positions: RangeInclusive<u32>,
    parent: Option<usize>,
}

impl Lives {
    pub fn new(listing: &Listing) -> Self {
        let count = listing.classes.len();
        let mut starts = vec![1];
        for block in &listing.blocks {
            starts.push(starts[starts.len() - 1] + block.insts.len() as u32 + 1);
        }
        let (loops, innermost) = find_loops(listing, &starts);
        let mut lives = Self {
            starts,
            operands: Vec::new(),
            operand_starts: Vec::new(),
            definitions: vec![0; count],
            ends: vec![0; count],
            uses: Vec::new(),
            use_starts: vec![0; count + 2],
            loops,
            innermost,
        };
        let mut hot_uses = Vec::new();
        for (index, block) in listing.blocks.iter().enumerate() {
            let positions = lives.positions(index);
            lives.operand_starts.push(lives.operands.len() as u32);
            block.parameters.iter().for_each(|&value| lives.define(value, positions.start - 1));
            for (position, inst) in positions.clone().zip(&block.insts) {
                lives.operand_starts.push(lives.operands.len() as u32);
                let arguments = block.arguments.iter().filter(|_| position + 1 == positions.end);
                let operands = operands(inst);
                lives.operands.extend_from_slice(&operands);
                for (kind, value) in
                    operands.into_iter().chain(arguments.map(|&it| (Kind::Read, it)))
                {
                    if !kind.reads() {
                        lives.define(value, position);
                        continue;
                    }
                    lives.note_use(value, index, position);
                    if !block.cold {
                        lives.use_starts[value.index() + 2] += 1;
                        hot_uses.push((value, position));
                    }
                }
            }
        }
        lives.operand_starts.push(lives.operands.len() as u32);
        (2..count + 2).for_each(|at| lives.use_starts[at] += lives.use_starts[at - 1]);
        lives.uses = vec![0; hot_uses.len()];
        for (value, position) in hot_uses {
            let next = &mut lives.use_starts[value.index() + 1];
            lives.uses[*next as usize] = position;
            *next += 1;
        }
        lives
    }

    fn define(&mut self, value: Virtual, position: u32) {
        self.definitions[value.index()] = position;
        self.ends[value.index()] = position;
    }

    fn note_use(&mut self, value: Virtual, block: usize, position: u32) {
        let definition = self.definitions[value.index()];
        let repeating = self.loops_of(block).take_while(|it| *it.start() > definition);
        let end = repeating.last().map_or(position, |outermost| outermost.end() + 1);
        self.ends[value.index()] = self.ends[value.index()].max(end);
    }

    fn loops_of(&self, block: usize) -> impl Iterator<Item = &RangeInclusive<u32>> {
        std::iter::successors(self.innermost[block], |&index| self.loops[index].parent)
            .map(|index| &self.loops[index].positions)
    }

    pub fn has_loops(&self) -> bool {
        !self.loops.is_empty()
    }

    pub fn positions(&self, block: usize) -> Range<u32> {
        self.starts[block]..self.starts[block + 1] - 1
    }

    pub fn block_at(&self, position: u32) -> usize {
        self.starts.partition_point(|&start| start <= position + 1) - 1
    }

    /// Whether a value may be read after this position.
    pub fn outlives(&self, value: Virtual, position: u32) -> bool {
        self.ends[value.index()] > position
    }

    /// Whether a value that some block has may be read in this one or after it.
    pub fn enters(&self, value: Virtual, block: usize) -> bool {
        let start = self.starts[block] - 1;
        self.definitions[value.index()] < start && self.outlives(value, start)
    }

    /// Estimates how many instructions after `position`, which is in `block`, a value is next used.
    pub fn distance(&self, value: Virtual, block: usize, position: u32) -> u32 {
        let [first, end] = [0, 1].map(|at| self.use_starts[value.index() + at] as usize);
        let uses = &self.uses[first..end];
        let next = uses.get(uses.partition_point(|&it| it <= position)).copied();
        let mut exits = 0;
        for positions in self.loops_of(block) {
            if next.is_some_and(|next| next <= *positions.end()) {
                break;
            }
            let earliest = uses.get(uses.partition_point(|it| it < positions.start()));
            if let Some(&earliest) = earliest.filter(|&&it| it <= position)
                && self.definitions[value.index()] < *positions.start()
            {
                return exits + (positions.end() - position) + (earliest - positions.start());
            }
            exits = (exits + LOOP_EXIT).min(1 << 29);
        }
        next.map_or(1 << 30, |next| exits + next - position)
    }
}

/// Finds the ranges that back edges span, widened until any two are nested or apart.
fn find_loops(listing: &Listing, starts: &[u32]) -> (Vec<Loop>, Vec<Option<usize>>) {
    let mut last_blocks = vec![None; listing.blocks.len()];
    for (from, block) in listing.blocks.iter().enumerate() {
        block
            .successors
            .iter()
            .filter(|&&to| to <= from)
            .for_each(|&to| last_blocks[to] = Some(from));
    }
    let mut loops = Vec::<Loop>::new();
    let mut innermost = Vec::new();
    let mut current: Option<usize> = None;
    for (block, last) in last_blocks.into_iter().enumerate() {
        while let Some(left) = current.filter(|&it| *loops[it].positions.end() < starts[block]) {
            current = loops[left].parent;
        }
        if let Some(last) = last {
            let end = starts[last + 1] - 2;
            let mut outer = current;
            while let Some(Loop { positions, parent }) = outer.map(|index| &mut loops[index]) {
                *positions = *positions.start()..=end.max(*positions.end());
                outer = *parent;
            }
            loops.push(Loop { positions: starts[block] - 1..=end, parent: current });
            current = Some(loops.len() - 1);
        }
        innermost.push(current);
    }
    (loops, innermost)
}
