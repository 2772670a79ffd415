//! `common-subexpressions`: value numbering down the dominator tree, with copy propagation.
//!
//! PTX is not in SSA form. A register with one write holds one value in all that the write
//! dominates, and any other holds one only up to its next write or the end of the block.

use ptx_parser::{Instruction, Module, Opcode, Operand, Register};
use ptxrun_analysis::hooks::Action;
use ptxrun_analysis::{BlockId, Dominators};
use rustc_hash::FxHashMap;

use crate::effects::{Place, register_of_mut, result_count};
use crate::pipeline::Context;
use crate::routine::{Op, Routine, copy};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Value {
    /// What the only write gave, or what a place without any started with.
    Fixed(Place),
    /// What a place holds in one block, after so many of its writes have been seen.
    Local(Place, BlockId, usize),
}

/// A register, for as long as it holds this value.
type Holder = (Register, Value);

#[derive(Default)]
struct Writes {
    total: usize,
    seen: usize,
    /// Of the last one seen.
    block: BlockId,
}

struct ValueNumbering {
    dominators: Dominators,
    writes: FxHashMap<Place, Writes>,
    block: BlockId,
    /// By an instruction's text after its result, and the values that it reads.
    computed: FxHashMap<(String, Vec<Value>), Holder>,
    originals: FxHashMap<Value, Holder>,
}

pub fn run(routine: &mut Routine, context: &mut Context<'_>) {
    let mut writes: FxHashMap<Place, Writes> = FxHashMap::default();
    routine
        .ops()
        .flat_map(|op| op.access().writes)
        .for_each(|place| writes.entry(place).or_default().total += 1);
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
        routine.blocks[block]
            .terminator
            .selector_mut()
            .into_iter()
            .for_each(|selector| numbering.propagate_copy(selector));
    }
}

impl ValueNumbering {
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

    fn still_held(&self, holder: Option<&Holder>) -> Option<Register> {
        holder.filter(|&&(register, value)| self.value(register) == value).map(|holder| holder.0)
    }

    fn propagate_copy(&self, register: &mut Register) {
        *register =
            self.still_held(self.originals.get(&self.value(*register))).unwrap_or(*register);
    }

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
            sources
                .filter_map(register_of_mut)
                .chain(guard)
                .for_each(|register| self.propagate_copy(register));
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

    /// The result of an instruction that is worth reusing, and what decides its value.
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
        // A result wider than the instruction's type is extended.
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

/// The destination and source of a `mov` after which one can stand for the other.
fn plain_copy(module: &Module, instruction: &Instruction) -> Option<(Register, Register)> {
    let (Opcode::Mov, None, &[Operand::Register(to), Operand::Register(from)]) =
        (instruction.mnemonic.opcode(), instruction.guard, &instruction.operands[..])
    else {
        return None;
    };
    let [a, b] = [to, from].map(|register| &module[register.variable]);
    (a.ty == b.ty && a.lanes == 1 && b.lanes == 1).then_some((to, from))
}
