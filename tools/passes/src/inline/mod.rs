//! `inline`. Callees come first, so a body that is copied has had its own calls inlined.

mod arguments;
mod promote;

use ptx_parser::{
    Base, FunctionId, Inlined, Instruction, Item, LabelId, Linkage, LocationId, Module, Opcode,
    Operand, StateSpace, StatementKind, Symbol, VariableId,
};
use ptxrun_analysis::BlockId;
use ptxrun_analysis::hooks::Action;
use rustc_hash::FxHashMap;

use self::arguments::{Binding, PrivateParameters};
use crate::debug;
use crate::effects::{register_of_mut, uses_parameter_space};
use crate::pipeline::Context;
use crate::routine::{Block, Op, Origin, Routine, Terminator};

const MAX_CALLEE_INSTRUCTIONS: usize = 2_000;
const MAX_CALLER_INSTRUCTIONS: usize = 20_000;
/// The first version of PTX whose `.loc` can tell where code was inlined.
const INLINED_AT_VERSION: (u32, u32) = (7, 2);

pub fn run(routine: &mut Routine, context: &mut Context<'_>) {
    let private = PrivateParameters::of(routine, context.module);
    let mut size = routine.size();
    let mut order = Vec::new();
    let mut in_memory = Vec::new();
    for mut current in routine.block_ids() {
        order.push(current);
        for op in std::mem::take(&mut routine.blocks[current].ops) {
            let Some(call) = op.instruction().filter(|call| call.mnemonic.opcode() == Opcode::Call)
            else {
                routine.blocks[current].ops.push(op);
                continue;
            };
            let bind = |callee: &Routine| Binding::check(context.module, call, callee.id, &private);
            match inlinable_callee(context, &op, size)
                .and_then(|callee| Ok((callee, bind(callee)?)))
            {
                Ok((callee, binding)) => {
                    let name = &context.module[callee.id].name;
                    context.remarks.emit(Action::Inlined, op.origin.span, || format!("`{name}`"));
                    let first = routine.blocks.len();
                    let site = CallSite { block: current, call, origin: op.origin };
                    current =
                        splice(routine, context.module, site, callee, binding, &mut in_memory);
                    order.extend((first..=current.index()).map(BlockId::new));
                    size += callee.size();
                    define_after(context.module, routine.id, callee.id);
                }
                Err(reason) => {
                    context.remarks.emit(Action::Declined, op.origin.span, || {
                        format!("a call, because {reason}")
                    });
                    routine.blocks[current].ops.push(op);
                }
            }
        }
    }
    routine.reorder_blocks(&order);
    routine.remove_unreachable();
    promote::run(routine, context.module, &in_memory);
}

/// The callee, or why it stays a call.
fn inlinable_callee<'a>(
    context: &Context<'a>,
    call: &Op,
    caller_size: usize,
) -> Result<&'a Routine, String> {
    let module = &*context.module;
    let id = call.callee(module).ok_or("it is indirect")?;
    let refuse = |reason: &str| Err(format!("`{}` {reason}", module[id].name));
    if context.is_recursive[id.0 as usize] {
        return refuse("is recursive");
    }
    let Some(callee) = &context.routines[id.0 as usize] else { return refuse("has no body") };
    if module[id].linkage == Some(Linkage::Weak) {
        return refuse("is weak, so a linker may replace it");
    }
    if callee.size() > MAX_CALLEE_INSTRUCTIONS {
        return refuse(&format!("has more than {MAX_CALLEE_INSTRUCTIONS} instructions"));
    }
    if caller_size + callee.size() > MAX_CALLER_INSTRUCTIONS {
        return refuse(&format!(
            "would take its caller beyond {MAX_CALLER_INSTRUCTIONS} instructions"
        ));
    }
    let is_per_call = |id: VariableId| {
        matches!(module[id].space, StateSpace::Reg | StateSpace::Local | StateSpace::Param)
    };
    if let Some(&id) = callee.variables.iter().find(|&&id| !is_per_call(id)) {
        return refuse(&format!("declares `{}`, which all its calls share", module[id].name));
    }
    if callee.ops().filter_map(Op::instruction).any(|it| it.mnemonic.opcode() == Opcode::Alloca) {
        return refuse("holds an `alloca`, whose memory only a return gives back");
    }
    // What a `.param` access through a register reaches cannot be told.
    let is_opaque = |op: &&Op| match &op.kind {
        StatementKind::Instruction(instruction) => {
            uses_parameter_space(instruction) && promote::named_address(instruction).is_none()
        }
        kind => matches!(kind, StatementKind::Unknown(_)),
    };
    callee.ops().find(is_opaque).map_or(Ok(callee), |op| refuse(&format!("holds {}", op.name())))
}

struct CallSite<'a> {
    /// Holds what precedes the call.
    block: BlockId,
    call: &'a Instruction,
    origin: Origin,
}

/// Adds the callee's blocks, and last a block for what follows the call, which it gives.
fn splice(
    routine: &mut Routine,
    module: &mut Module,
    CallSite { block, call, origin }: CallSite<'_>,
    callee: &Routine,
    binding: Binding,
    in_memory: &mut Vec<VariableId>,
) -> BlockId {
    let mut passing = binding.apply(routine, module, origin);
    in_memory.extend(
        passing
            .variables
            .iter()
            .map(|&(_, copy)| copy)
            .filter(|&id| module[id].space == StateSpace::Local),
    );
    let own = callee.variables.iter().map(|&id| (id, routine.declare(module, module[id].clone())));
    let renaming = Renaming {
        variables: own.chain(passing.variables).collect(),
        labels: routine.labels.len() as u32,
        locations: routine.locations.len() as u32,
    };
    for mut label in callee.labels.iter().cloned() {
        label.name = routine.names.claim(&label.name, false);
        routine.labels.push(label);
    }
    let site = origin.location.filter(|_| module.version >= INLINED_AT_VERSION);
    let site = site.map(|at| Inlined {
        function_name: debug::function_name(module, &module[callee.id].name.clone()),
        at,
    });
    for mut location in callee.locations.iter().cloned() {
        match &mut location.inlined {
            Some(inlined) => inlined.at.0 += renaming.locations,
            outermost => outermost.clone_from(&site),
        }
        routine.locations.push(location);
    }

    let first = routine.next_block_id();
    let copy_of = |block: BlockId| BlockId::new(first.index() + block.index());
    let returned = copy_of(callee.next_block_id());
    let after = returned.next();
    for mut copy in callee.blocks.iter().cloned() {
        renaming.apply(&mut copy, origin);
        copy.terminator.targets_mut().iter_mut().for_each(|target| *target = copy_of(*target));
        if copy.terminator == Terminator::Return {
            copy.terminator = Terminator::Jump(returned);
        } else if copy.terminator == Terminator::Exit && module[routine.id].is_kernel {
            copy.terminator = Terminator::Return;
        }
        routine.blocks.push(copy);
    }
    passing.before.append(&mut routine.blocks[first].ops);
    routine.blocks[first].ops = passing.before;
    routine
        .add_block(Block { ops: passing.after, ..Block::empty(Terminator::Jump(after), origin) });
    let enter = call
        .guard
        .map_or(Terminator::Jump(first), |guard| Terminator::Branch(guard, [first, after]));
    let caller = &mut routine.blocks[block];
    let rest = Block::empty(
        std::mem::replace(&mut caller.terminator, enter),
        std::mem::replace(&mut caller.origin, origin),
    );
    routine.add_block(rest)
}

/// From the callee's ids to those of its copy.
struct Renaming {
    variables: FxHashMap<VariableId, VariableId>,
    labels: u32,
    locations: u32,
}

impl Renaming {
    fn apply(&self, block: &mut Block, call: Origin) {
        let rename = |id: &mut VariableId| *id = *self.variables.get(id).unwrap_or(id);
        for origin in block.ops.iter_mut().map(|op| &mut op.origin).chain([&mut block.origin]) {
            origin.location =
                origin.location.map(|id| LocationId(id.0 + self.locations)).or(call.location);
        }
        block
            .terminator
            .selector_mut()
            .into_iter()
            .for_each(|selector| rename(&mut selector.variable));
        for instruction in block.ops.iter_mut().filter_map(Op::instruction_mut) {
            instruction.guard.iter_mut().for_each(|guard| rename(&mut guard.predicate.variable));
            for operand in instruction.operands.iter_mut().flat_map(Operand::elements_mut) {
                match operand {
                    Operand::Symbol(Symbol::Variable(id), _)
                    | Operand::Address(Base::Variable(id), _)
                    | Operand::Element(id, _) => rename(id),
                    Operand::Label(LabelId(id)) => *id += self.labels,
                    _ => {}
                }
                register_of_mut(operand)
                    .into_iter()
                    .for_each(|register| rename(&mut register.variable));
            }
        }
    }
}

/// The caller now names what the callee does, which may be declared only just before the callee.
fn define_after(module: &mut Module, caller: FunctionId, callee: FunctionId) {
    let place =
        |id| module.items.iter().position(|item| matches!(*item, Item::Definition(it) if it == id));
    let (Some(from), Some(to)) = (place(caller), place(callee)) else { return };
    if from < to {
        let is_its_alias = |item: &mut Item| matches!(*item, Item::Alias(id) if module.functions[id.0 as usize].alias_of == Some(caller));
        let definition = std::mem::replace(&mut module.items[from], Item::Declaration(caller));
        module.items.insert(to + 1, definition);
        let aliases: Vec<_> = module.items.extract_if(from..to, is_its_alias).collect();
        module.items.extend(aliases);
    }
}
