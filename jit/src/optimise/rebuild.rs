//! Builds a function anew, which simplifies and shares its nodes, drops unreachable blocks, and
//! merges blocks that always follow each other.

use ptxrun_analysis::BlockId;
use ptxrun_analysis::hooks::Action;

use super::code_motion::find_live;
use crate::copy::copy_node;
use crate::ir::{Args, Builder, Function, Node, Op, Scopes, Terminator, ThreadOp, Value};
use crate::pass_log::Pass;

/// Turns each phi that has only one input besides itself into an alias of it. Tells whether there
/// was one.
pub fn alias_trivial_phis(function: &mut Function) -> bool {
    let resolve = |function: &Function, mut value: Value| {
        while function[value].op == Op::Copy {
            value = function[value].args[0];
        }
        value
    };
    let mut phis: Vec<_> =
        function.values().filter(|&value| function[value].op == Op::Phi).collect();
    let initial = phis.len();
    loop {
        let before = phis.len();
        phis.retain(|&phi| {
            let mut inputs = function[phi]
                .args
                .iter()
                .map(|&arg| resolve(function, arg))
                .filter(|&arg| arg != phi);
            let only = inputs.next().filter(|&first| inputs.all(|input| input == first));
            if let Some(only) = only {
                let node = &mut function.nodes[phi.index()];
                node.op = Op::Copy;
                node.args = Args::from_slice(&[only]);
            }
            only.is_none()
        });
        if phis.len() == before {
            return before != initial;
        }
    }
}

/// Rebuilds a function. Also returns whether a branch has folded, which may have left blocks
/// unreachable.
pub fn rebuild(old: &Function, may_fold: bool, pass: &Pass) -> (Function, bool) {
    let cfg = old.cfg();
    let order = cfg.reverse_postorder();
    let mut entries = vec![0; old.blocks.len()];
    order.iter().flat_map(|&block| cfg.successors(block)).for_each(|to| entries[to] += 1);

    let mut builder = Builder::new();
    builder.function.legalise = old.legalise;
    builder.scopes = Some(Scopes::new(&cfg));
    let mut blocks = vec![None; old.blocks.len()];
    let mut merged = vec![false; old.blocks.len()];
    blocks[BlockId::ENTRY] = Some(BlockId::ENTRY);
    for &block in &order {
        let new = *blocks[block].get_or_insert_with(|| builder.new_block());
        builder.function.blocks[new].cold |= old.blocks[block].cold && !merged[block];
        if let Terminator::Jump(to) = old.blocks[block].terminator
            && entries[to] == 1
        {
            blocks[to] = Some(new);
            merged[to] = true;
        }
    }
    let new_block =
        |block: BlockId| blocks[block].expect("a reachable block leads to reachable blocks");
    let live_inputs = |block: BlockId| {
        let sources = old.blocks[block].sources.iter().copied().enumerate();
        let blocks = &blocks;
        sources.filter(move |&(_, from)| {
            blocks[from].is_some() && old.blocks[from].terminator.targets().contains(&block)
        })
    };

    let mut state =
        Rebuilder { old, pass, builder, values: vec![None; old.nodes.len()], stack: Vec::new() };
    // A dead node must not be shared, since that would pull its live twin up to its own block.
    let live = find_live(old);
    let mut phis = Vec::new();
    let mut folded = false;
    for &block in &order {
        state.enter(block, new_block(block));
        for &value in old.blocks[block].nodes.iter().filter(|value| live[value.index()]) {
            let node = &old[value];
            if node.op != Op::Phi {
                state.value(value);
            } else if entries[block] == 1 {
                let (only, _) =
                    live_inputs(block).next().expect("a reachable block has a predecessor");
                state.values[value.index()] = Some(state.value(node.args[only]));
            } else {
                state.builder.origin = None;
                let phi = Value(state.builder.nodes.len() as u32);
                state.values[value.index()] =
                    Some(state.builder.node(Op::Phi, node.ty, node.vector, &[]));
                phis.push((value, phi));
            }
        }
        if !merged[block] {
            let sources = live_inputs(block).map(|(_, from)| new_block(from)).collect();
            state.builder.function.blocks[new_block(block)].sources = sources;
        }
        let terminator =
            old.blocks[block].terminator.map(|condition| state.value(condition), new_block);
        if may_fold {
            state.builder.terminate(terminator);
            if state.builder.blocks[new_block(block)].terminator.targets().len()
                < cfg.successors(block).count()
            {
                let origin = old.blocks[block]
                    .terminator
                    .condition()
                    .and_then(|condition| old[condition].origin);
                pass.remark(Action::Folded, origin, || {
                    "a branch that always goes the same way".into()
                });
                folded = true;
            }
        } else {
            state.builder.function.blocks[new_block(block)].terminator = terminator;
        }
    }
    for (old_phi, phi) in phis {
        // An input whose own block has gone is built now, and must go where its operands exist.
        let input = |(index, from): (usize, BlockId)| {
            state.enter(from, new_block(from));
            state.value(old[old_phi].args[index])
        };
        let inputs = live_inputs(old[old_phi].block).map(input).collect();
        state.builder.function.nodes[phi.index()].args = inputs;
    }
    let mut function = state.builder.function;
    // Constants that an alias needed may have come between the phis.
    for block in &mut function.blocks {
        block.nodes.sort_by_key(|value| function.nodes[value.index()].op != Op::Phi);
    }
    (function, folded)
}

struct Rebuilder<'a> {
    old: &'a Function,
    pass: &'a Pass<'a>,
    builder: Builder,
    values: Vec<Option<Value>>,
    stack: Vec<Value>,
}

impl Rebuilder<'_> {
    fn enter(&mut self, old_block: BlockId, new_block: BlockId) {
        self.builder.block = new_block;
        self.builder.scopes.iter_mut().for_each(|scopes| scopes.block = old_block);
    }

    /// Returns the new value of an old one, and builds it first if need be. A shared pure node is
    /// listed only where it was first built, so an operand may still be missing.
    fn value(&mut self, root: Value) -> Value {
        self.stack.push(root);
        while let Some(&value) = self.stack.last() {
            let node = &self.old[value];
            if self.values[value.index()].is_none() {
                if let Some(&missing) =
                    node.args.iter().find(|arg| self.values[arg.index()].is_none())
                {
                    let op = self.old[missing].op;
                    assert!(op.is_pure() || op == Op::Copy, "{op:?} is used before it is defined");
                    self.stack.push(missing);
                    continue;
                }
                let args: Args =
                    node.args.iter().filter_map(|arg| self.values[arg.index()]).collect();
                let first_new = Value(self.builder.nodes.len() as u32);
                self.builder.origin = node.origin;
                let shortcut = match node.op {
                    Op::Thread(ThreadOp::Compute(op)) => {
                        self.pass.pass_log.backend.shortcut(&mut self.builder, op, &args)
                    }
                    _ => None,
                };
                let new = shortcut.unwrap_or_else(|| copy_node(&mut self.builder, node, &args));
                if self.pass.has_listeners() {
                    self.remark_on_change(node, new, new >= first_new);
                }
                self.values[value.index()] = Some(new);
            }
            self.stack.pop();
        }
        self.values[root.index()].expect("the loop ends once the root is built")
    }

    fn remark_on_change(&self, old: &Node, new: Value, is_fresh: bool) {
        let pass = self.pass;
        let now = &self.builder[new];
        let name = || pass.pass_log.name(old.origin);
        let computes = matches!(
            old.op,
            Op::Lanewise(_) | Op::Thread(ThreadOp::Compute(_) | ThreadOp::Load(..))
        );
        match (old.op, self.builder.constant(new)) {
            _ if !computes || (is_fresh && now.op == old.op) => {}
            (_, Some(bits)) => {
                pass.remark(Action::Folded, old.origin, || format!("{} to {bits:#x}", name()))
            }
            (Op::Thread(_), _) if is_fresh => pass
                .remark(Action::Lowered, old.origin, || format!("{} to native operations", name())),
            _ if is_fresh => pass.remark(Action::Replaced, old.origin, || {
                format!("a step of {} by a simpler one", name())
            }),
            // Sharing among the nodes of one instruction is not worth a remark.
            _ if now.origin == old.origin || matches!(old.op, Op::Lanewise(_)) => {}
            _ => pass
                .remark(Action::Replaced, old.origin, || format!("{} by a value at hand", name())),
        }
    }
}
