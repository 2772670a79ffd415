//! What operations read, write and otherwise do. An unknown instruction may do anything.

use ptx_parser::isa::SlotKind;
use ptx_parser::{
    Base, Family, Instruction, Modifier, Module, Opcode, Operand, Register, Special, StateSpace,
    StatementKind, Symbol, VariableId,
};
use ptxrun_analysis::{BlockId, Liveness};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::routine::{Op, Routine, Terminator};

/// A whole register, whichever component is named, or the carry flag.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Place {
    Register(VariableId, u32),
    Carry,
}

impl From<Register> for Place {
    fn from(register: Register) -> Self {
        Self::Register(register.variable, register.index)
    }
}

pub type Places = SmallVec<[Place; 4]>;

#[derive(Default)]
pub struct Access {
    pub reads: Places,
    /// All that it may write.
    pub writes: Places,
    /// Those of which nothing old is left.
    pub kills: Places,
}

pub fn register_of_mut(operand: &mut Operand) -> Option<&mut Register> {
    match operand.innermost_mut() {
        Operand::Register(register)
        | Operand::Selected(register, _)
        | Operand::Not(register)
        | Operand::Address(Base::Register(register), _) => Some(register),
        _ => None,
    }
}

/// How many operands at the start are written.
pub fn result_count(instruction: &Instruction) -> usize {
    let slots = instruction.mnemonic.form.slots.iter();
    slots.take_while(|slot| matches!(slot.kind, SlotKind::Destination | SlotKind::List)).count()
}

/// Whether an instruction does nothing but write registers, and the carry flag, from its operands.
pub fn is_pure(instruction: &Instruction) -> bool {
    use Family::*;
    matches!(instruction.mnemonic.opcode().family(), Arithmetic | Logic | Conversion | Video)
        && !instruction.operands.iter().flat_map(Operand::elements).any(is_volatile_special)
}

fn is_volatile_special(operand: &Operand) -> bool {
    use Special::*;
    matches!(
        operand.innermost(),
        Operand::Special(
            Clock
                | ClockHi
                | Clock64
                | GlobalTimer
                | GlobalTimerLo
                | GlobalTimerHi
                | Pm
                | Pm64
                | WarpId
                | SmId,
            _
        )
    )
}

pub fn uses_parameter_space(instruction: &Instruction) -> bool {
    [Modifier::Param, Modifier::ParamEntry, Modifier::ParamFunc]
        .iter()
        .any(|&space| instruction.mnemonic.has(space))
}

impl Op {
    pub fn access(&self) -> Access {
        let mut access = Access::default();
        access.reads.extend(self.guard().map(|guard| guard.predicate.into()));
        match &self.kind {
            StatementKind::Instruction(instruction) => {
                let (results, sources) = instruction.operands.split_at(result_count(instruction));
                access.reads.extend(registers(sources).map(Place::from));
                if instruction.mnemonic.form.slots.first().is_some_and(|slot| slot.is_also_read) {
                    access.reads.extend(registers(results).map(Place::from));
                }
                access.writes.extend(registers(results).map(Place::from));
                access.kills.extend(
                    registers(results).filter(|it| it.component.is_none()).map(Place::from),
                );
                if matches!(
                    instruction.mnemonic.opcode(),
                    Opcode::Addc | Opcode::Subc | Opcode::Madc
                ) {
                    access.reads.push(Place::Carry);
                }
                if instruction.mnemonic.has(Modifier::Cc) {
                    access.writes.push(Place::Carry);
                    access.kills.push(Place::Carry);
                }
                if instruction.guard.is_some() {
                    access.kills.clear();
                }
            }
            StatementKind::Unknown(unknown) => {
                access
                    .writes
                    .extend(registers(&unknown.mentions).map(Place::from).chain([Place::Carry]));
                access.reads.extend_from_slice(&access.writes);
            }
            _ => {}
        }
        access
    }

    /// Each variable that it names, registers included.
    pub fn variables(&self) -> impl Iterator<Item = VariableId> {
        let operands = match &self.kind {
            StatementKind::Instruction(instruction) => &instruction.operands[..],
            StatementKind::Unknown(unknown) => &unknown.mentions,
            _ => &[],
        };
        let named = operands.iter().flat_map(Operand::elements).filter_map(|operand| match operand
            .symbol(
        )? {
            Symbol::Variable(id) => Some(id),
            Symbol::Function(_) => None,
        });
        named
            .chain(registers(operands).map(|register| register.variable))
            .chain(self.guard().map(|guard| guard.predicate.variable))
    }

    /// Whether it matters which threads run this very statement together, as for a barrier or a
    /// collective. A callee may hold one.
    pub fn is_convergent(&self) -> bool {
        use Opcode::*;
        self.instruction().map_or(matches!(self.kind, StatementKind::Unknown(_)), |instruction| {
            let opcode = instruction.mnemonic.opcode();
            opcode.family() == Family::Matrix
                || matches!(
                    opcode,
                    Barrier
                        | ClusterArrive
                        | ClusterWait
                        | SetMaxNReg
                        | TensorMapCopy
                        | BarrierReduce
                        | WarpBarrier
                        | Shfl
                        | Vote
                        | Match
                        | Redux
                        | Elect
                        | ActiveMask
                        | Call
                        | Ldu
                )
        })
    }
}

fn registers(operands: &[Operand]) -> impl Iterator<Item = Register> {
    operands.iter().flat_map(Operand::elements).filter_map(Operand::register)
}

impl Terminator {
    pub fn selector(&self) -> Option<Register> {
        match self {
            Self::Branch(guard, _) => Some(guard.predicate),
            Self::Switch(index, _) => index.register(),
            _ => None,
        }
    }
}

impl Routine {
    /// [`is_pure`], or a load from one of the kernel's parameters, which never change.
    pub fn is_repeatable(&self, module: &Module, instruction: &Instruction) -> bool {
        let function = &module[self.id];
        match (instruction.mnemonic.opcode(), &instruction.operands[..]) {
            (Opcode::Ld, [_, Operand::Address(Base::Variable(id), _)]) if function.is_kernel => {
                uses_parameter_space(instruction) && function.prototype.parameters.contains(id)
            }
            _ => is_pure(instruction),
        }
    }

    pub fn terminator_reads(&self, module: &Module, block: BlockId) -> Places {
        match &self.blocks[block].terminator {
            Terminator::Return => {
                let results = module[self.id].prototype.results.iter();
                results
                    .filter(|&&id| module[id].space == StateSpace::Reg)
                    .map(|&id| Place::Register(id, 0))
                    .collect()
            }
            terminator => terminator.selector().map(Place::from).into_iter().collect(),
        }
    }
}

/// The places that may still be read at the start of each block.
pub struct LivePlaces {
    places: Vec<Place>,
    liveness: Liveness,
}

impl LivePlaces {
    pub fn new(routine: &Routine, module: &Module) -> Self {
        let mut exposed = Vec::new();
        let mut killed = FxHashSet::default();
        for (at, block) in BlockId::enumerate(&routine.blocks) {
            let terminator =
                Access { reads: routine.terminator_reads(module, at), ..Access::default() };
            for access in block.ops.iter().map(Op::access).chain([terminator]) {
                let reads = access.reads.into_iter().map(|place| (place, at));
                exposed.extend(reads.filter(|read| !killed.contains(read)));
                killed.extend(access.kills.into_iter().map(|place| (place, at)));
            }
        }
        let mut places = Vec::new();
        let mut numbers = FxHashMap::default();
        let mut number = |place| {
            *numbers.entry(place).or_insert_with(|| {
                places.push(place);
                places.len() - 1
            })
        };
        let reads = exposed.into_iter().map(|(place, block)| (number(place), block)).collect();
        let writes = |place: usize, block| killed.contains(&(places[place], block));
        Self { liveness: Liveness::new(&routine.cfg(), reads, writes), places }
    }

    pub fn at_start(&self, block: BlockId) -> impl Iterator<Item = Place> {
        self.liveness.live_in(block).iter().map(|&number| self.places[number])
    }
}
