//! What `structurize` promises, checked on the text that it wrote.

use libtest_mimic::Failed;
use ptx_parser::{Body, Instruction, LabelId, LabelKind, Opcode, Operand, StatementKind};
use ptxrun_analysis::{Cfg, RegionKind, RegionTree};

pub fn check(original: &str, structured: &str) -> Result<(), Failed> {
    let original = ptx_parser::parse(original)?;
    let structured = ptx_parser::parse(structured)?;
    for (before, after) in original.functions.iter().zip(&structured.functions) {
        let (Some(old), Some(new)) = (&before.body, &after.body) else { continue };
        let fail = |problem: String| Err(format!("{}: {problem}", after.name).into());
        let cfg = graph(new);
        let tree = RegionTree::new(&cfg);
        let mut kinds = tree.regions.iter().map(|region| region.kind);
        if let Some(kind) =
            kinds.find(|kind| matches!(kind, RegionKind::Proper | RegionKind::Improper(_)))
        {
            return fail(format!("a region is {kind:?}"));
        }
        for index in 0..tree.loops.loops.len() {
            let edges = tree.loops.blocks(index).iter().flat_map(|&block| cfg.successors(block));
            if edges.filter(|&to| !tree.loops.contains(index, to)).count() > 1 {
                return fail("a loop has several exits".into());
            }
        }
        let [old_size, new_size] = [old, new].map(|body| instructions(body).count());
        if new_size > 3 * old_size.max(1) {
            return fail(format!("{old_size} instructions became {new_size}"));
        }
        let [old_meetings, new_meetings] =
            [old, new].map(|body| instructions(body).filter(is_meeting).count());
        if new_meetings > old_meetings {
            return fail("a barrier or collective was copied".into());
        }
    }
    Ok(())
}

fn instructions(body: &Body) -> impl Iterator<Item = &Instruction> {
    body.statements.iter().filter_map(|statement| match &statement.kind {
        StatementKind::Instruction(instruction) => Some(instruction),
        _ => None,
    })
}

fn is_meeting(instruction: &&Instruction) -> bool {
    use Opcode::*;
    matches!(
        instruction.mnemonic.opcode(),
        Barrier | BarrierReduce | WarpBarrier | Shfl | Vote | Match | Redux | Elect
    )
}

/// Each statement is a node.
fn graph(body: &Body) -> Cfg {
    let mut places = vec![0; body.labels.len()];
    for (at, statement) in body.statements.iter().enumerate() {
        if let StatementKind::Label(id) = statement.kind {
            places[id.0 as usize] = at;
        }
    }
    let mut edges = Vec::new();
    for (at, statement) in body.statements.iter().enumerate() {
        if let StatementKind::Instruction(instruction) = &statement.kind
            && let Opcode::Bra | Opcode::Brx | Opcode::Ret | Opcode::Exit | Opcode::Trap =
                instruction.mnemonic.opcode()
        {
            let targets: &[LabelId] = match instruction.operands.last() {
                Some(Operand::Label(label)) => match &body[*label].kind {
                    LabelKind::BranchTargets(targets) => targets,
                    _ => std::slice::from_ref(label),
                },
                _ => &[],
            };
            edges.extend(targets.iter().map(|label| (at, places[label.0 as usize])));
            if instruction.guard.is_none() {
                continue;
            }
        }
        edges.push((at, at + 1));
    }
    Cfg::from_indices(body.statements.len() + 1, edges)
}
