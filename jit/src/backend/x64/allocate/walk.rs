//! Walks the instructions, and gives each operand its place.

use smallvec::{SmallVec, smallvec};

use super::lives::{LOOP_EXIT, Lives};
use super::operands::{Kind, Operands};
use super::slots::Slots;
use super::state::State;
use super::{Allocation, Move, Place};
use crate::backend::x64::inst::{Inst, Listing, Physical, Role, Virtual, caller_saved, members};

pub struct Walk<'a> {
    pub listing: &'a Listing,
    pub lives: &'a Lives,
    pub slots: &'a Slots<'a>,
    pub predecessors: Vec<SmallVec<[usize; 2]>>,
    /// The states at the start and at the end of each block.
    pub entries: Vec<State>,
    pub exits: Vec<State>,
    /// For the header of each loop, the values that should be in registers, once that is known.
    pub wanted: Vec<Option<Vec<Virtual>>>,
    /// The register that each value was last given, and the one that it was defined in.
    pub latest: Vec<Physical>,
    pub first: Vec<Physical>,
    /// For each value, the parameter that it flows into, whose register it should take.
    destinations: Vec<Option<Virtual>>,
    pub state: State,
    pub block: usize,
    pub position: u32,
    /// The registers of the current instruction's operands so far.
    locked: u64,
    pub allocation: Allocation,
}

impl<'a> Walk<'a> {
    pub fn new(listing: &'a Listing, lives: &'a Lives, slots: &'a Slots) -> Self {
        let count = listing.classes.len();
        let mut predecessors = vec![SmallVec::new(); listing.blocks.len()];
        let mut destinations = vec![None; count];
        for (from, block) in listing.blocks.iter().enumerate().rev() {
            block.successors.iter().for_each(|&to| predecessors[to].push(from));
            let parameters = block.successors.iter().flat_map(|&to| &listing.blocks[to].parameters);
            for (&parameter, argument) in parameters.zip(&block.arguments) {
                let later = destinations[parameter.index()].filter(|_| block.successors[0] > from);
                destinations[argument.index()] = later.or(Some(parameter));
            }
            let positions = lives.positions(from);
            let [first, end] =
                [positions.start, positions.end].map(|it| lives.operand_starts[it as usize]);
            for pair in lives.operands[first as usize..end as usize].windows(2).rev() {
                if let &[(Kind::Overwritten, old), (_, new)] = pair {
                    destinations[old.index()] =
                        destinations[old.index()].or(destinations[new.index()]);
                }
            }
        }
        Self {
            listing,
            lives,
            slots,
            predecessors,
            entries: Vec::new(),
            exits: Vec::new(),
            wanted: vec![None; listing.blocks.len()],
            latest: vec![Physical::NONE; count],
            first: vec![Physical::NONE; count],
            destinations,
            state: State::EMPTY,
            block: 0,
            position: 0,
            locked: 0,
            allocation: Allocation::default(),
        }
    }

    pub fn run(&mut self) {
        self.entries.clear();
        self.exits.clear();
        self.latest.fill(Physical::NONE);
        self.first.fill(Physical::NONE);
        self.allocation.moves.clear();
        self.allocation.places.clear();
        for (index, block) in self.listing.blocks.iter().enumerate() {
            self.enter(index);
            self.entries.push(self.state.clone());
            for (position, inst) in self.lives.positions(index).zip(&block.insts) {
                self.position = position;
                self.place_operands(inst);
            }
            self.exits.push(self.state.clone());
        }
    }

    /// Returns the registers that can hold a value.
    pub fn registers_for(&self, value: Virtual) -> u64 {
        self.listing.classes[value.index()].registers(self.listing.isa)
    }

    fn register_of(&self, value: Virtual) -> Option<Physical> {
        let register = self.latest[value.index()];
        (self.state.taken & register.bit() != 0 && self.state.holder(register) == value)
            .then_some(register)
    }

    pub fn distance(&self, value: Virtual) -> u32 {
        self.lives.distance(value, self.block, self.position)
    }

    fn copy(&mut self, value: Virtual, from: Place, to: Place) {
        let class = self.listing.classes[value.index()];
        let spills = matches!(to, Place::Slot(_)).then_some(value);
        self.allocation.moves.push(Move { position: self.position, class, from, to, spills });
    }

    fn place_of(&self, value: Virtual) -> Place {
        self.register_of(value).map_or_else(|| Place::Slot(self.slots.of(value)), Place::Register)
    }

    fn evict(&mut self, register: Physical) {
        let value = self.state.holder(register);
        if !self.state.is_clean(register) {
            self.copy(value, Place::Register(register), Place::Slot(self.slots.of(value)));
        }
        self.state.free(register);
    }

    /// Returns the register among these whose value is missed least.
    fn victim(&self, registers: u64) -> Physical {
        // A value that needs no store is cheaper to give up.
        let gain = |&register: &Physical| {
            u64::from(self.distance(self.state.holder(register)))
                * (2 + u64::from(self.state.is_clean(register)))
        };
        members(registers)
            .max_by_key(gain)
            .expect("an instruction has fewer operands than registers")
    }

    /// Returns a free register for a value, preferably one that will save a move.
    pub fn free_register(&self, value: Virtual) -> Option<Physical> {
        let free = self.registers_for(value) & !self.state.taken & !self.locked;
        let destination = self.destinations[value.index()].map(|it| self.first[it.index()]);
        let mut hints = destination.into_iter().chain([self.first[value.index()]]);
        // The function need not save these, and the lowest are those that instructions insist on.
        let cheap = free & caller_saved(self.listing.isa);
        let highest =
            || cheap.checked_ilog2().or(free.checked_ilog2()).map(|number| Physical(number as u8));
        hints.find(|hint| free & hint.bit() != 0).or_else(highest)
    }

    fn take_register(&mut self, value: Virtual) -> Physical {
        let register = self.free_register(value).unwrap_or_else(|| {
            let victim = self.victim(self.registers_for(value) & !self.locked);
            self.evict(victim);
            victim
        });
        self.locked |= register.bit();
        register
    }

    pub fn hold(&mut self, register: Physical, value: Virtual, is_clean: bool) {
        self.state.put(register, value, is_clean);
        self.latest[value.index()] = register;
    }

    fn load(&mut self, value: Virtual) -> Physical {
        self.register_of(value).unwrap_or_else(|| {
            let register = self.take_register(value);
            self.copy(value, Place::Slot(self.slots.of(value)), Place::Register(register));
            self.hold(register, value, true);
            register
        })
    }

    /// Empties these registers, and keeps them from the current instruction's other operands.
    fn vacate(&mut self, registers: u64) {
        self.locked |= registers;
        for register in members(registers & self.state.taken) {
            let value = self.state.holder(register);
            match self.free_register(value) {
                Some(other) => {
                    self.copy(value, Place::Register(register), Place::Register(other));
                    self.hold(other, value, self.state.is_clean(register));
                    self.state.free(register);
                }
                None => self.evict(register),
            }
        }
    }

    /// Returns a register that holds a value now, and may be overwritten.
    fn expendable_copy(&mut self, old: Virtual, new: Virtual) -> Physical {
        if let Some(register) = self.register_of(old) {
            let others = self.registers_for(old) & !self.locked;
            if !self.lives.outlives(old, self.position) {
                self.state.free(register);
                return register;
            } else if self.free_register(new).is_none()
                && self.victim(others | register.bit()) == register
            {
                self.evict(register);
                return register;
            }
        }
        let register = self.take_register(new);
        self.copy(old, self.place_of(old), Place::Register(register));
        register
    }

    fn place_operands(&mut self, inst: &Inst) {
        let [first, end] =
            [0, 1].map(|at| self.lives.operand_starts[self.position as usize + at] as usize);
        let mut operands = Operands::from_slice(&self.lives.operands[first..end]);
        let mut places: SmallVec<[Place; 8]> = smallvec![Place::Slot(0); operands.len()];
        self.locked = 0;
        if inst.role == (Role::Request { keeps_registers: false }) {
            self.vacate(caller_saved(self.listing.isa));
        }
        for &(kind, _) in &operands {
            if let Kind::ReadIn(register) | Kind::WriteIn(register) = kind {
                self.vacate(register.bit());
            }
        }
        if let (true, [.., (Kind::Read, a), (Kind::Anywhere, b)]) =
            (inst.commutes, &mut operands[..])
            && self.register_of(*a).is_none()
        {
            std::mem::swap(a, b);
        }
        for &(_, value) in operands.iter().filter(|it| it.0.reads()) {
            self.locked |= self.register_of(value).map_or(0, Physical::bit);
        }
        for (&(kind, value), place) in operands.iter().zip(&mut places) {
            *place = match kind {
                Kind::Read => Place::Register(self.load(value)),
                Kind::ReadIn(register) => {
                    self.copy(value, self.place_of(value), Place::Register(register));
                    Place::Register(register)
                }
                Kind::Early => Place::Register(self.take_register(value)),
                _ => continue,
            };
        }
        for (&(_, value), place) in
            operands.iter().zip(&mut places).filter(|it| it.0.0 == Kind::Anywhere)
        {
            // One register stays free for the result.
            let free = self.registers_for(value) & !self.state.taken & !self.locked;
            if self.register_of(value).is_none()
                && free.count_ones() > 1
                && self.distance(value) < LOOP_EXIT
            {
                self.load(value);
            }
            *place = self.place_of(value);
        }
        let mut outputs = 0;
        if let Some(at) = operands.iter().position(|it| it.0 == Kind::Overwritten) {
            let register = self.expendable_copy(operands[at].1, operands[at + 1].1);
            places[at..=at + 1].fill(Place::Register(register));
        }
        for (&(kind, value), &place) in operands.iter().zip(&places) {
            match (kind, place) {
                (Kind::Early | Kind::Replacement, Place::Register(register))
                | (Kind::WriteIn(register), _) => outputs |= register.bit(),
                _ if kind.reads() && !self.lives.outlives(value, self.position) => {
                    self.register_of(value).into_iter().for_each(|it| self.state.free(it));
                }
                _ => {}
            }
        }
        self.locked = outputs;
        for (&(kind, value), place) in operands.iter().zip(&mut places).filter(|it| !it.0.0.reads())
        {
            let register = match (kind, *place) {
                (Kind::Write, _) => self.take_register(value),
                (Kind::WriteIn(register), _) | (_, Place::Register(register)) => register,
                _ => unreachable!("other outputs have their registers"),
            };
            *place = Place::Register(register);
            self.first[value.index()] = register;
            if self.lives.outlives(value, self.position) {
                self.hold(register, value, false);
            }
        }
        self.locked = 0;
        self.allocation.places.extend_from_slice(&places);
    }

    /// Orders the moves. A value that would be stored more often than it is defined is stored there.
    pub fn finish(self) -> Allocation {
        let Self { listing, lives, slots, first, mut allocation, .. } = self;
        let weight = |position: u32| listing.blocks[lives.block_at(position)].weight();
        let mut costs = vec![0u64; first.len()];
        for it in &allocation.moves {
            it.spills.into_iter().for_each(|value| costs[value.index()] += weight(it.position));
        }
        let mut moves = Vec::new();
        for (value, cost) in (0..).map(Virtual).zip(&mut costs) {
            let definition = lives.definitions[value.index()];
            let register = first[value.index()];
            if *cost == 0 || *cost <= weight(definition) {
                *cost = 0;
            } else if register != Physical::NONE {
                moves.push(Move {
                    position: definition + 1,
                    class: listing.classes[value.index()],
                    from: Place::Register(register),
                    to: Place::Slot(slots.of(value)),
                    spills: None,
                });
            }
        }
        let is_needed = |it: &&Move| it.spills.is_none_or(|value| costs[value.index()] == 0);
        moves.extend(allocation.moves.iter().filter(is_needed));
        moves.sort_by_key(|it| it.position);
        allocation.moves = moves;
        allocation.positions =
            (0..listing.blocks.len()).map(|block| lives.positions(block)).collect();
        allocation.starts.clone_from(&lives.operand_starts);
        allocation
    }
}
