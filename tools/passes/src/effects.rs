//! What operations read, write and otherwise do, and the liveness that follows from that. An
//! unknown instruction may read and write every register that it names.

use ptx_parser::isa::SlotKind;
use ptx_parser::{
    Base, Family, Instruction, Modifier, Module, Opcode, Operand, Register, Special, StateSpace,
    StatementKind, Symbol, VariableId,
};
use ptxrun_analysis::{BlockId, Liveness};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::routine::{Op, Routine, Terminator};

/// The unit that dataflow analyses track: a whole register, whichever component is named, or the
/// carry flag.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Place {
    /// A declaration, and the register's number if that is a `%r<N>`.
    Register(VariableId, u32),
    Carry,
}

impl From<Register> for Place {
    fn from(register: Register) -> Self {
        Self::Register(register.variable, register.index)
    }
}

pub type Places = SmallVec<[Place; 4]>;

/// The places that one operation uses and defines.
#[derive(Default)]
pub struct Access {
    pub reads: Places,
    /// The places that it may write.
    pub writes: Places,
    /// The places that it certainly overwrites whole. A guarded write or a write to one component
    /// kills nothing.
    pub kills: Places,
}

/// Returns the register that an operand names, so that it can be replaced.
pub fn register_of_mut(operand: &mut Operand) -> Option<&mut Register> {
    match operand.innermost_mut() {
        Operand::Register(register)
        | Operand::Selected(register, _)
        | Operand::Not(register)
        | Operand::Address(Base::Register(register), _) => Some(register),
        _ => None,
    }
}

/// Returns how many leading operands the instruction writes.
pub fn result_count(instruction: &Instruction) -> usize {
    let slots = instruction.mnemonic.form.slots.iter();
    slots.take_while(|slot| matches!(slot.kind, SlotKind::Destination | SlotKind::List)).count()
}

/// Returns whether an instruction does nothing but compute registers, and the carry flag, from its
/// operands.
pub fn is_pure(instruction: &Instruction) -> bool {
    use Family::*;
    matches!(instruction.mnemonic.opcode().family(), Arithmetic | Logic | Conversion | Video)
        && !instruction.operands.iter().flat_map(Operand::elements).any(is_volatile_special)
}

/// Returns whether the operand is a special register that may change between two reads.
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

    /// Returns each variable that the operation names, including registers.
    pub fn variables(&self) -> impl Iterator<Item = VariableId> {
        let operands = match &self.kind {
            StatementKind::Instruction(instruction) => &instruction.operands[..],
            StatementKind::Unknown(unknown) => &unknown.mentions,
            _ => &[],
        };
        let symbols = operands.iter().flat_map(Operand::elements).filter_map(Operand::symbol);
        let named = symbols.filter_map(|symbol| match symbol {
            Symbol::Variable(id) => Some(id),
            Symbol::Function(_) => None,
        });
        named
            .chain(registers(operands).map(|register| register.variable))
            .chain(self.guard().map(|guard| guard.predicate.variable))
    }

    /// Returns whether it matters which threads run this very statement together, as for a barrier
    /// or a collective. This is LLVM's `convergent`. A call counts, since its callee may hold one.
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
    /// Returns the register that chooses the target.
    pub fn selector(&self) -> Option<Register> {
        match self {
            Self::Branch(guard, _) => Some(guard.predicate),
            Self::Switch(index, _) => index.register(),
            _ => None,
        }
    }
}

impl Routine {
    /// Returns whether an instruction may be repeated or removed freely: it [`is_pure`], or loads
    /// one of the kernel's parameters, which never change.
    pub fn is_repeatable(&self, module: &Module, instruction: &Instruction) -> bool {
        let function = &module[self.id];
        match (instruction.mnemonic.opcode(), &instruction.operands[..]) {
            (Opcode::Ld, [_, Operand::Address(Base::Variable(id), _)]) if function.is_kernel => {
                uses_parameter_space(instruction) && function.prototype.parameters.contains(id)
            }
            _ => is_pure(instruction),
        }
    }

    /// Returns the places that a basic block's terminator reads. A return reads the results that
    /// are registers.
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

/// The places that are live at the start of each basic block.
pub struct LivePlaces {
    /// The place that each of `liveness`'s numbers stands for.
    places: Vec<Place>,
    liveness: Liveness,
}

impl LivePlaces {
    pub fn new(routine: &Routine, module: &Module) -> Self {
        // A read is upward-exposed if its basic block has not killed the place before it.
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
