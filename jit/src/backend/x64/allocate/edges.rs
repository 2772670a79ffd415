//! Chooses what the registers hold at the start of a block, and makes each edge bring that about.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::lives::LOOP_EXIT;
use super::state::State;
use super::walk::Walk;
use super::{Move, Place};
use crate::backend::x64::inst::{Class, Physical, Virtual, members};

/// Where paths meet, a value that only some have in a register stays there if it is used this soon.
const NEAR: u32 = 64;

impl Walk<'_> {
    pub fn enter(&mut self, index: usize) {
        let blocks = &self.listing.blocks;
        self.block = index;
        self.position = self.lives.positions(index).start - 1;
        let earlier = || self.predecessors[index].iter().copied().filter(|&from| from < index);
        let Some(main) = earlier().max_by_key(|&from| blocks[from].weight()) else {
            self.state = State::EMPTY;
            return;
        };
        let is_other = |&from: &usize| from != main && !blocks[from].cold;
        let others: SmallVec<[_; 4]> = earlier().filter(is_other).collect();
        let wanted = self.wanted[index].take();
        let is_wanted = |value: Virtual| wanted.as_ref().is_none_or(|all| all.contains(&value));
        let before = self.exits[main].clone();
        self.state = State::EMPTY;
        for (register, value) in before.held() {
            if !self.lives.enters(value, index) || !is_wanted(value) {
                continue;
            }
            let places = others.iter().map(|&from| {
                let state = &self.exits[from];
                state.find(value).map(|register| state.is_clean(register))
            });
            let (is_everywhere, is_clean) = places
                .fold((true, before.is_clean(register)), |all, it| {
                    (all.0 && it.is_some(), all.1 && it != Some(false))
                });
            if is_everywhere || self.distance(value) < NEAR {
                self.hold(register, value, is_clean);
            }
        }
        let is_header = self.predecessors[index].iter().any(|&from| from >= index);
        let mut homeless = SmallVec::<[Virtual; 8]>::new();
        for (&parameter, &argument) in blocks[index].parameters.iter().zip(&blocks[main].arguments)
        {
            match before.find(argument) {
                _ if !is_wanted(parameter) || !self.lives.outlives(parameter, self.position) => {}
                Some(register) if self.state.taken & register.bit() == 0 => {
                    self.define(register, parameter)
                }
                register if register.is_some() || is_header => homeless.push(parameter),
                _ => {}
            }
        }
        for parameter in homeless {
            let room = self.free_register(parameter).or_else(|| {
                let held = members(self.state.taken & self.registers_for(parameter));
                held.filter(|_| is_header).find(|&it| {
                    let value = self.state.holder(it);
                    self.lives.enters(value, index) && self.distance(value) >= LOOP_EXIT
                })
            });
            room.into_iter().for_each(|register| self.define(register, parameter));
        }
        for &value in wanted.iter().flatten().filter(|&&value| self.lives.enters(value, index)) {
            if let (None, Some(register)) = (self.state.find(value), self.free_register(value)) {
                self.hold(register, value, true);
            }
        }
    }

    fn define(&mut self, register: Physical, parameter: Virtual) {
        self.first[parameter.index()] = register;
        self.hold(register, parameter, false);
    }

    pub fn learn_from_back_edges(&mut self) {
        let blocks = &self.listing.blocks;
        for (header, block) in blocks.iter().enumerate() {
            let latches = self.predecessors[header].iter().filter(|&&from| from >= header);
            let Some(&latch) = latches.max_by_key(|&&from| blocks[from].weight()) else { continue };
            let state = &self.exits[latch];
            let kept = state.held().map(|it| it.1).filter(|&it| self.lives.enters(it, header));
            let pairs = block.parameters.iter().zip(&blocks[latch].arguments);
            let carried =
                pairs.filter(|(_, argument)| state.find(**argument).is_some()).map(|it| *it.0);
            self.wanted[header] = Some(kept.chain(carried).collect());
        }
    }

    pub fn resolve_edges(&mut self) {
        for (from, block) in self.listing.blocks.iter().enumerate() {
            // A branch leads only to blocks that have no other way in, and so keep its state.
            if let [to] = block.successors[..] {
                let moves = self.moves_of_edge(from, to);
                self.add_in_order(moves, self.exits[from].taken | self.entries[to].taken);
            }
        }
    }

    /// Returns the moves that an edge needs, which all read before any writes.
    fn moves_of_edge(&self, from: usize, to: usize) -> Vec<Move> {
        let blocks = &self.listing.blocks;
        let (before, after) = (&self.exits[from], &self.entries[to]);
        let position = self.lives.positions(from).end - 1;
        let slot = |value: Virtual| Place::Slot(self.slots.of(value));
        let place = |state: &State, value: Virtual| {
            state.find(value).map_or_else(|| slot(value), Place::Register)
        };
        let mut moves = Vec::new();
        let mut add = |value: Virtual, from: Place, to: Place, spills: Option<Virtual>| {
            if from != to {
                moves.push(Move {
                    position,
                    class: self.listing.classes[value.index()],
                    from,
                    to,
                    spills,
                });
            }
        };
        for (register, value) in before.held().filter(|it| self.lives.enters(it.1, to)) {
            if !before.is_clean(register) && after.find(value).is_none_or(|it| after.is_clean(it)) {
                add(value, Place::Register(register), slot(value), Some(value));
            }
        }
        for (register, value) in after.held().filter(|it| self.lives.enters(it.1, to)) {
            add(value, place(before, value), Place::Register(register), None);
        }
        for (&parameter, &argument) in blocks[to].parameters.iter().zip(&blocks[from].arguments) {
            let target = place(after, parameter);
            let is_stored = before.find(argument).is_none_or(|it| before.is_clean(it));
            let is_used = self.lives.outlives(parameter, self.lives.definitions[parameter.index()]);
            if is_used && (!is_stored || target != slot(argument)) {
                add(parameter, place(before, argument), target, None);
            }
        }
        moves
    }

    /// Adds parallel moves one after another. Registers that are not `busy` may be overwritten.
    fn add_in_order(&mut self, mut pending: Vec<Move>, busy: u64) {
        let mut readers = FxHashMap::<Place, u32>::default();
        pending.iter().for_each(|it| *readers.entry(it.from).or_default() += 1);
        while let Some(&last) = pending.last() {
            let count = pending.len();
            pending.retain(|it| {
                let waits = readers.get(&it.to).is_some_and(|&count| count > 0);
                if !waits {
                    readers.entry(it.from).and_modify(|count| *count -= 1);
                    self.add_move(*it, busy);
                }
                waits
            });
            if pending.len() == count {
                // Only cycles are left. One is broken by keeping a value aside.
                let spare =
                    self.spare(last.class, busy).map_or(self.slots.temporary(0), Place::Register);
                let busy = if let Place::Register(register) = spare {
                    busy | register.bit()
                } else {
                    busy
                };
                self.add_move(Move { to: spare, spills: None, ..last }, busy);
                pending.pop();
                let mut free = last.from;
                while let Some(at) = pending.iter().position(|it| it.to == free) {
                    let step = pending.swap_remove(at);
                    self.add_move(step, busy);
                    free = step.from;
                }
                self.add_move(Move { from: spare, spills: None, ..last }, busy);
            }
        }
    }

    fn spare(&self, class: Class, busy: u64) -> Option<Physical> {
        members(class.registers(self.listing.isa) & !busy).next()
    }

    /// Adds a move. One between slots goes through a register, which is saved if none is spare.
    fn add_move(&mut self, it: Move, busy: u64) {
        let (Place::Slot(_), Place::Slot(_)) = (it.from, it.to) else {
            return self.allocation.moves.push(it);
        };
        let spare = self.spare(it.class, busy);
        let register =
            Place::Register(spare.or(self.spare(it.class, 0)).expect("a class has registers"));
        let saved = self.slots.temporary(1);
        let steps = [(register, saved), (it.from, register), (register, it.to), (saved, register)];
        // A register that the last move has just restored need not be saved again.
        let is_saved = spare.is_none()
            && self
                .allocation
                .moves
                .pop_if(|last| {
                    (last.position, last.from, last.to) == (it.position, saved, register)
                })
                .is_some();
        let steps =
            &steps[usize::from(spare.is_some() || is_saved)..if spare.is_some() { 3 } else { 4 }];
        self.allocation.moves.extend(steps.iter().map(|&(from, to)| Move {
            from,
            to,
            spills: None,
            ..it
        }));
    }
}
