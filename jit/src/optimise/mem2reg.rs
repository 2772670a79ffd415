//! Replaces variables by phis (Cytron and others, 1991), only where they are live.

use ptxrun_analysis::{BlockId, Cfg, Dominators, Liveness};
use rustc_hash::FxHashSet;

use crate::ir::{Args, Function, Op, Value, VectorOp};

pub fn variables_to_phis(function: &mut Function) {
    let cfg = function.cfg();
    let dominators = Dominators::of(&cfg);
    let (phis, variables) = insert_phis(function, &cfg, &dominators);

    // Each variable's definitions along the current path through the dominator tree.
    let mut stacks: Vec<Vec<(BlockId, Value)>> = vec![Vec::new(); variables];
    for &block in dominators.preorder() {
        let latest = |function: &mut Function, stack: &mut Vec<(BlockId, Value)>, reader: Value| {
            while stack.pop_if(|(at, _)| !dominators.dominates(*at, block)).is_some() {}
            stack.last().map_or_else(|| zero_like(function, reader), |&(_, value)| value)
        };
        for &(variable, phi) in &phis[block] {
            stacks[variable].push((block, phi));
        }
        let mut nodes = std::mem::take(&mut function.blocks[block].nodes);
        nodes.retain(|&value| {
            match function[value].op {
                Op::Set(variable) => {
                    stacks[variable.0 as usize].push((block, function[value].args[0]));
                    return false;
                }
                Op::Get(variable) => {
                    let latest = latest(function, &mut stacks[variable.0 as usize], value);
                    let node = &mut function.nodes[value.index()];
                    node.op = Op::Copy;
                    node.args = Args::from_slice(&[latest]);
                }
                _ => {}
            }
            true
        });
        function.blocks[block].nodes =
            phis[block].iter().map(|&(_, phi)| phi).chain(nodes).collect();
        for to in cfg.successors(block) {
            function.blocks[to].sources.push(block);
            for &(variable, phi) in &phis[to] {
                let input = latest(function, &mut stacks[variable], phi);
                function.nodes[phi.index()].args.push(input);
            }
        }
    }
}

/// Inserts the phis. Returns each block's phis with their variables, and the number of variables.
fn insert_phis(
    function: &mut Function,
    cfg: &Cfg,
    dominators: &Dominators,
) -> (Vec<Vec<(usize, Value)>>, usize) {
    let mut written = FxHashSet::default();
    let mut writes = Vec::new();
    let mut reads = Vec::new();
    let mut variables = 0;
    for &block in dominators.preorder() {
        for &value in &function.blocks[block].nodes {
            let (Op::Get(variable) | Op::Set(variable)) = function[value].op else { continue };
            let key = (variable.0 as usize, block);
            variables = variables.max(key.0 + 1);
            match function[value].op {
                Op::Set(_) if written.insert(key) => writes.push((key.0, block, value)),
                Op::Get(_) if !written.contains(&key) => reads.push(key),
                _ => {}
            }
        }
    }
    writes.sort_unstable();
    let frontiers = dominators.frontiers(cfg);
    let by_variable = || writes.chunk_by(|a, b| a.0 == b.0);
    // A variable with one definition that dominates its reads needs no phi, so spare it the
    // liveness.
    let mut only_write = vec![None; variables];
    by_variable()
        .filter(|all| all.len() == 1)
        .for_each(|all| only_write[all[0].0] = Some(all[0].1));
    let mut needs_phis = vec![false; variables];
    for &(variable, block) in &reads {
        needs_phis[variable] |=
            only_write[variable].is_none_or(|at| at == block || !dominators.dominates(at, block));
    }
    reads.retain(|&(variable, _)| needs_phis[variable]);
    let liveness =
        Liveness::new(cfg, reads, |variable, block| written.contains(&(variable, block)));

    let mut phis = vec![Vec::new(); function.blocks.len()];
    let mut visited = vec![usize::MAX; function.blocks.len()];
    for writes in by_variable().filter(|writes| needs_phis[writes[0].0]) {
        let (variable, _, example) = writes[0];
        let ty = function[example].ty;
        let vector = function[example].vector;
        let mut work: Vec<_> = writes.iter().map(|&(_, block, _)| block).collect();
        while let Some(block) = work.pop() {
            for &join in &frontiers[block] {
                if std::mem::replace(&mut visited[join], variable) != variable {
                    work.push(join);
                    if liveness.live_in(join).binary_search(&variable).is_ok() {
                        phis[join]
                            .push((variable, function.add_node(Op::Phi, ty, vector, &[], join)));
                    }
                }
            }
        }
    }
    (phis, variables)
}

fn zero_like(function: &mut Function, value: Value) -> Value {
    let ty = function[value].ty;
    let vector = function[value].vector;
    let zero = function.add_node(Op::Const(0), ty, false, &[], BlockId::ENTRY);
    if vector {
        function.add_node(Op::Vector(VectorOp::Splat), ty, true, &[zero], BlockId::ENTRY)
    } else {
        zero
    }
}
