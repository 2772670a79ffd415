//! `common-subexpressions`: value numbering down the dominator tree, with copy propagation.
//!
//! PTX is not in SSA form, so a register does not name a value. A register with a single write
//! holds one value wherever that write dominates. Any other register is only known to keep its
//! value up to its next write, or the end of the basic block.

use ptx_parser::{Instruction, Module, Opcode, Operand, Register};
use ptxrun_analysis::hooks::Action;
use ptxrun_analysis::{BlockId, Dominators};
use rustc_hash::FxHashMap;

use crate::effects::{Place, register_of_mut, result_count};
use crate::pipeline::Context;
use crate::routine::{Op, Routine, copy};

/// A value number. Two reads with equal numbers give the same bits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Value {
    /// The result of the place's only write, or the initial value of a place that is never written.
    Fixed(Place),
    /// What a place holds within one basic block, after this many of its writes have been visited.
    Local(Place, BlockId, usize),
}

/// A register, with the value that it had when it was recorded. It can be reused only while it
/// still has that value.
type Holder = (Register, Value);

/// The writes to one place.
#[derive(Default)]
struct Writes {
    /// The number of writes in the whole routine.
    total: usize,
    /// The number of writes that the walk has visited.
    seen: usize,
    /// The basic block of the last write that was visited.
    block: BlockId,
}

/// The state of the walk, which visits the basic blocks in the dominator tree's preorder.
struct ValueNumbering {
    dominators: Dominators,
    writes: FxHashMap<Place, Writes>,
    /// The basic block that is being visited.
    block: BlockId,
    /// The available expressions. A key is an instruction's text without its result, and the values
    /// that it reads.
    computed: FxHashMap<(String, Vec<Value>), Holder>,
    /// Maps the value that a `mov` has written to the register that it copied.
    originals: FxHashMap<Value, Holder>,
}

pub fn run(routine: &mut Routine, context: &mut Context<'_>) {
    let mut writes: FxHashMap<Place, Writes> = FxHashMap::default();
    for place in routine.ops().flat_map(|op| op.access().writes) {
        writes.entry(place).or_default().total += 1;
    }
    let dominators = Dominators::of(&routine.cfg());
    let order = dominators.preorder().to_vec();
    let mut numbering = ValueNumbering {
        dominators,
        writes,
        block: BlockId::ENTRY,
        computed: Default::default(),
        originals: Default::default(),
    };
    for block in order {
        numbering.block = block;
        let mut ops = std::mem::take(&mut routine.blocks[block].ops);
        ops.iter_mut().for_each(|op| numbering.visit(routine, context, op));
        routine.blocks[block].ops = ops;
        if let Some(selector) = routine.blocks[block].terminator.selector_mut() {
            numbering.propagate_copy(selector);
        }
    }
}

impl ValueNumbering {
    /// Returns the number of the value that a register holds at the current point.
    fn value(&self, register: Register) -> Value {
        let place = register.into();
        match self.writes.get(&place) {
            None => Value::Fixed(place),
            Some(&Writes { total: 1, seen: 1, block })
                if self.dominators.dominates(block, self.block) =>
            {
                Value::Fixed(place)
            }
            Some(writes) => Value::Local(place, self.block, writes.seen),
        }
    }

    /// Returns the holder's register, if that still has the recorded value.
    fn still_held(&self, holder: Option<&Holder>) -> Option<Register> {
        holder.filter(|&&(register, value)| self.value(register) == value).map(|holder| holder.0)
    }

    /// Replaces a register that holds a copy by the original, if that is unchanged.
    fn propagate_copy(&self, register: &mut Register) {
        *register =
            self.still_held(self.originals.get(&self.value(*register))).unwrap_or(*register);
    }

    /// Propagates copies into an operation, replaces it by a `mov` if its value is available, and
    /// records what it writes.
    fn visit(&mut self, routine: &Routine, context: &Context<'_>, op: &mut Op) {
        let module = &*context.module;
        let span = op.origin.span;
        let writes = op.access().writes;
        let mut expression = None;
        if let Some(instruction) = op.instruction_mut() {
            let results = result_count(instruction);
            let sources =
                instruction.operands[results..].iter_mut().flat_map(Operand::elements_mut);
            let guard = instruction.guard.as_mut().map(|guard| &mut guard.predicate);
            for register in sources.filter_map(register_of_mut).chain(guard) {
                self.propagate_copy(register);
            }
            expression = self.expression(routine, module, instruction);
            if let Some((result, key)) = &expression
                && let Some(earlier) = self.still_held(self.computed.get(key))
                && let Some(mov) = copy(module, *result, Operand::Register(earlier))
            {
                context.remarks.emit(Action::Replaced, span, || {
                    format!(
                        "`{}` by a copy of {}",
                        instruction.mnemonic,
                        module.show(&mov.operands[1])
                    )
                });
                *instruction = mov;
                expression = None;
            }
        }
        let copied = op.instruction().and_then(|instruction| plain_copy(module, instruction));
        let copied = copied.map(|(to, from)| (to, (from, self.value(from))));
        for place in writes {
            let writes = self.writes.entry(place).or_default();
            writes.seen += 1;
            writes.block = self.block;
        }
        if let Some((to, original)) = copied {
            self.originals.insert(self.value(to), original);
        } else if let Some((result, key)) = expression {
            self.computed.insert(key, (result, self.value(result)));
        }
    }

    /// Returns an instruction's result and its key in `computed`, if it is worth reusing.
    fn expression(
        &self,
        routine: &Routine,
        module: &Module,
        instruction: &Instruction,
    ) -> Option<(Register, (String, Vec<Value>))> {
        use Opcode::*;
        let [Operand::Register(result), sources @ ..] = &instruction.operands[..] else {
            return None;
        };
        // The key does not cover the carry flag, and a plain `mov` is as cheap as its replacement.
        let is_excluded = match instruction.mnemonic.opcode() {
            AddCc | Addc | SubCc | Subc | MadCc | Madc => true,
            Mov => matches!(sources, [Operand::Register(_) | Operand::Immediate(_)]),
            _ => false,
        };
        if is_excluded
            || instruction.guard.is_some()
            || module[result.variable].lanes > 1
            || !routine.is_repeatable(module, instruction)
        {
            return None;
        }
        let shown = sources.iter().map(|source| format!(" {}", module.show(source)));
        // The result's width is part of the key, since one wider than the type is extended.
        let text = format!(
            "{} {}{}",
            module[result.variable].ty.bits(),
            instruction.mnemonic,
            shown.collect::<String>()
        );
        let registers = sources.iter().flat_map(Operand::elements).filter_map(Operand::register);
        Some((*result, (text, registers.map(|register| self.value(register)).collect())))
    }
}

/// Returns the destination and source of a `mov` after which one can stand for the other.
fn plain_copy(module: &Module, instruction: &Instruction) -> Option<(Register, Register)> {
    let (Opcode::Mov, None, &[Operand::Register(to), Operand::Register(from)]) =
        (instruction.mnemonic.opcode(), instruction.guard, &instruction.operands[..])
    else {
        return None;
    };
    let [a, b] = [to, from].map(|register| &module[register.variable]);
    (a.ty == b.ty && a.lanes == 1 && b.lanes == 1).then_some((to, from))
}
