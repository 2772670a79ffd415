//! `inline`: replaces direct calls by a copy of the callee. The pipeline visits callees first, so a
//! body that is copied has had its own calls inlined.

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
    // The former `.param` variables, which are now local memory.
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

/// Why a call is not inlined, as the rest of a remark that starts with "a call, because".
#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("it is indirect")]
    Indirect,
    #[error("`{name}` {obstacle}")]
    Callee { name: String, obstacle: Obstacle },
    #[error("`{0}` is not passed a value of its own, of its size")]
    Argument(String),
}

/// A property of a callee that keeps it from being inlined.
#[derive(Debug, thiserror::Error)]
enum Obstacle {
    #[error("is recursive")]
    Recursive,
    #[error("has no body")]
    NoBody,
    #[error("is weak, so a linker may replace it")]
    Weak,
    #[error("has more than {MAX_CALLEE_INSTRUCTIONS} instructions")]
    TooLarge,
    #[error("would take its caller beyond {MAX_CALLER_INSTRUCTIONS} instructions")]
    CallerTooLarge,
    #[error("declares `{0}`, which all its calls share")]
    StaticVariable(String),
    #[error("holds an `alloca`, whose memory only a return gives back")]
    Alloca,
    /// The callee has this operation, whose operands could not be renamed in a copy.
    #[error("holds {0}")]
    Opaque(String),
}

/// Returns the callee if it may be inlined into a caller of this size.
fn inlinable_callee<'a>(
    context: &Context<'a>,
    call: &Op,
    caller_size: usize,
) -> Result<&'a Routine, Refusal> {
    let module = &*context.module;
    let id = call.callee(module).ok_or(Refusal::Indirect)?;
    let refuse = |obstacle| Err(Refusal::Callee { name: module[id].name.clone(), obstacle });
    if context.is_recursive[id.0 as usize] {
        return refuse(Obstacle::Recursive);
    }
    let Some(callee) = &context.routines[id.0 as usize] else { return refuse(Obstacle::NoBody) };
    if module[id].linkage == Some(Linkage::Weak) {
        return refuse(Obstacle::Weak);
    }
    if callee.size() > MAX_CALLEE_INSTRUCTIONS {
        return refuse(Obstacle::TooLarge);
    }
    if caller_size + callee.size() > MAX_CALLER_INSTRUCTIONS {
        return refuse(Obstacle::CallerTooLarge);
    }
    let is_per_call = |id: VariableId| {
        matches!(module[id].space, StateSpace::Reg | StateSpace::Local | StateSpace::Param)
    };
    if let Some(&id) = callee.variables.iter().find(|&&id| !is_per_call(id)) {
        return refuse(Obstacle::StaticVariable(module[id].name.clone()));
    }
    if callee.ops().filter_map(Op::instruction).any(|it| it.mnemonic.opcode() == Opcode::Alloca) {
        return refuse(Obstacle::Alloca);
    }
    // A `.param` access through a register does not tell which variable it reaches.
    let is_opaque = |op: &&Op| match &op.kind {
        StatementKind::Instruction(instruction) => {
            uses_parameter_space(instruction) && promote::named_address(instruction).is_none()
        }
        kind => matches!(kind, StatementKind::Unknown(_)),
    };
    callee.ops().find(is_opaque).map_or(Ok(callee), |op| refuse(Obstacle::Opaque(op.name())))
}

struct CallSite<'a> {
    /// The basic block that holds the code before the call.
    block: BlockId,
    call: &'a Instruction,
    origin: Origin,
}

/// Inlines one call, and returns the new basic block for the code after it.
///
/// It appends a copy of the callee's blocks, then a block that fetches the results, and last the
/// one that it returns. That takes over the terminator of the call's block. The variables that
/// become local memory are added to `in_memory`.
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
    // Each of the callee's chains of inlined locations now ends at this call.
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

/// Maps the callee's ids to those of its copy.
struct Renaming {
    variables: FxHashMap<VariableId, VariableId>,
    /// The number that is added to each `LabelId`.
    labels: u32,
    /// The number that is added to each `LocationId`.
    locations: u32,
}

impl Renaming {
    /// Renames all in a copied basic block. Code without a source location takes that of the call.
    fn apply(&self, block: &mut Block, call: Origin) {
        let rename = |id: &mut VariableId| *id = *self.variables.get(id).unwrap_or(id);
        for origin in block.ops.iter_mut().map(|op| &mut op.origin).chain([&mut block.origin]) {
            origin.location =
                origin.location.map(|id| LocationId(id.0 + self.locations)).or(call.location);
        }
        if let Some(selector) = block.terminator.selector_mut() {
            rename(&mut selector.variable);
        }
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
                if let Some(register) = register_of_mut(operand) {
                    rename(&mut register.variable);
                }
            }
        }
    }
}

/// Moves the caller's definition after the callee's, and leaves a declaration in its place. The
/// caller now names all that the callee does, which may be declared only just before the callee.
fn define_after(module: &mut Module, caller: FunctionId, callee: FunctionId) {
    let place =
        |id| module.items.iter().position(|item| matches!(*item, Item::Definition(it) if it == id));
    let (Some(from), Some(to)) = (place(caller), place(callee)) else { return };
    if from < to {
        // An alias of the caller must still follow its definition.
        let is_its_alias = |item: &mut Item| match *item {
            Item::Alias(id) => module.functions[id.0 as usize].alias_of == Some(caller),
            _ => false,
        };
        let definition = std::mem::replace(&mut module.items[from], Item::Declaration(caller));
        module.items.insert(to + 1, definition);
        let aliases: Vec<_> = module.items.extract_if(from..to, is_its_alias).collect();
        module.items.extend(aliases);
    }
}
