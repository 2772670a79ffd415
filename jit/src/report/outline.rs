//! Writes the loop nest of a segment in a notation like C.

use std::fmt::Write;

use ptxrun_analysis::{BlockId, RegionKind};

use crate::ir::{Function, Lanewise, Op, Slot, Terminator, ThreadOp, Ty, Value};
use crate::pass_log::PassLog;
use crate::plan::{Flow, Group, Outcome, Routine, Shapes, Start, Tier, into_lcssa};
use crate::vectorise::{Addresses, loop_bounds, separable_guard};

/// Deeper regions are left out, and deeper operands are shown by name.
const MAX_NESTING: usize = 24;
const MAX_EXPRESSION_DEPTH: u32 = 3;

struct Outline<'a> {
    routine: &'a Routine,
    pass_log: PassLog<'a>,
    function: &'a Function,
    flow: &'a Flow,
    shapes: &'a Shapes,
    addresses: Addresses<'a>,
    bounds: Vec<BlockId>,
    separated: Option<BlockId>,
    text: String,
}

pub fn outline(routine: &Routine, point: usize, pass_log: PassLog) -> String {
    let (function, flow) = &into_lcssa(routine.segment(Start::at(point), pass_log));
    let shapes = &Shapes::new(function, flow, Group::Vector(routine.lanes));
    let lanes = routine.lanes;
    let mut outline = Outline {
        routine,
        pass_log,
        function,
        flow,
        shapes,
        addresses: Addresses::new(function, flow, shapes),
        bounds: loop_bounds(routine, function, flow),
        separated: separable_guard(routine, function, flow, shapes)
            .ok()
            .flatten()
            .map(|guard| guard.block),
        text: String::new(),
    };
    let head = match (routine.tier, &outline.bounds[..]) {
        (Tier::General, _) => "for (each warp's lanes that resume here) {".into(),
        (_, &[guard]) => {
            let condition =
                function.blocks[guard].terminator.condition().map(|it| outline.expression(it, 0));
            let bound = condition.unwrap_or_default().replace("==", "<=");
            format!("for (t = 0; t < {} && {bound}; t += {lanes}) {{", routine.shape.volume())
        }
        _ => format!("for (t = 0; t < {}; t += {lanes}) {{", routine.shape.volume()),
    };
    outline.line(0, &head);
    outline.region(flow.tree.root, 1);
    outline.line(0, "}");
    outline.text
}

impl Outline<'_> {
    fn line(&mut self, depth: usize, text: &str) {
        _ = writeln!(self.text, "{}{text}", "    ".repeat(depth));
    }

    /// Returns the last block of the region.
    fn region(&mut self, index: usize, depth: usize) -> Option<BlockId> {
        let region = &self.flow.tree.regions[index];
        match region.kind {
            _ if depth > MAX_NESTING => self.line(depth, "..."),
            RegionKind::Block(block) => {
                self.block(block, depth);
                return Some(block);
            }
            RegionKind::Sequence => {
                return region.children.iter().fold(None, |_, &child| self.region(child, depth));
            }
            RegionKind::IfThen | RegionKind::IfThenElse | RegionKind::Switch => {
                let head = self.region(region.children[0], depth);
                for &arm in &region.children[1..] {
                    let opening = self.branch(head, Some(self.first_block(arm)), "if", "{");
                    let start = self.text.len();
                    self.line(depth, &opening);
                    self.enclose(start, &[arm], depth);
                }
            }
            RegionKind::Proper => {
                let start = self.text.len();
                self.line(depth, "each block under its own mask {");
                self.enclose(start, &region.children, depth);
            }
            _ => {
                self.line(depth, "loop {");
                region.children.iter().for_each(|&child| _ = self.region(child, depth + 1));
                self.line(depth, "}");
            }
        }
        None
    }

    /// Writes regions after an opening line, or takes that back if they do nothing worth showing.
    fn enclose(&mut self, start: usize, regions: &[usize], depth: usize) {
        let opened = self.text.len();
        regions.iter().for_each(|&region| _ = self.region(region, depth + 1));
        if self.text.len() == opened { self.text.truncate(start) } else { self.line(depth, "}") }
    }

    fn first_block(&self, mut region: usize) -> BlockId {
        loop {
            match self.flow.tree.regions[region].kind {
                RegionKind::Block(block) => return block,
                _ => region = self.flow.tree.regions[region].children[0],
            }
        }
    }

    /// The test by which `block` goes to `target`, between two words.
    fn branch(
        &self,
        block: Option<BlockId>,
        target: Option<BlockId>,
        before: &str,
        after: &str,
    ) -> String {
        let Some((block, &Terminator::Branch(condition, [yes, _]))) =
            block.map(|it| (it, &self.function.blocks[it].terminator))
        else {
            return format!("{before} (...) {after}");
        };
        let how = match self.shapes.is_uniform(condition) {
            _ if self.bounds.contains(&block) => "ends the thread loop early",
            true => "uniform",
            false if self.separated == Some(block) => "full vectors run a copy with no masks",
            false => "masked",
        };
        let test = self.expression(condition, 0);
        let test = if Some(yes) == target { test } else { format!("!({test})") };
        format!("{before} ({test}) {after}  // {how}")
    }

    fn block(&mut self, block: BlockId, depth: usize) {
        let mut statements: Vec<(String, usize, Option<u32>)> = Vec::new();
        for &value in &self.function.blocks[block].nodes {
            let Some(statement) = self.statement(value) else { continue };
            match statements.iter_mut().find(|(known, ..)| *known == statement) {
                Some((_, count, _)) => *count += 1,
                None => {
                    statements.push((statement, 1, self.pass_log.line(self.function[value].origin)))
                }
            }
        }
        for (statement, count, line) in statements {
            let times = if count > 1 { format!(" x{count}") } else { String::new() };
            self.line(
                depth,
                &format!(
                    "{statement}{times};{}",
                    line.map_or(String::new(), |line| format!("  // line {line}"))
                ),
            );
        }
        let loops = &self.flow.tree.loops;
        let terminator = &self.function.blocks[block].terminator;
        if let Some(&exit) =
            terminator.targets().iter().find(|&&to| !loops.within_loops_of(to, block))
        {
            self.line(depth, &self.branch(Some(block), Some(exit), "if", "break;"));
        }
    }

    fn statement(&self, value: Value) -> Option<String> {
        let (node, Op::Thread(op)) = (&self.function[value], self.function[value].op) else {
            return None;
        };
        let access = |verb: &str, access: crate::ir::Access| {
            let pattern = self.addresses.pattern(access, node.args[0]);
            format!("{verb} {}, {pattern}", format!("{:?}", access.space).to_lowercase())
        };
        let outcome_slot =
            if self.routine.tier == Tier::General { Slot::OUTCOME } else { Slot::STATUS };
        Some(match op {
            ThreadOp::Load(loaded, 0) => access("load", loaded),
            ThreadOp::Store(stored) => access("store", stored),
            ThreadOp::Atomic(updated, ..) => access("atomic", updated),
            ThreadOp::Copy(_) => "copy to shared".into(),
            ThreadOp::Collective(..) => "warp collective".into(),
            ThreadOp::Matrix(..) => "matrix operation".into(),
            ThreadOp::Compute(_) | ThreadOp::Host(..) => "call the host".into(),
            ThreadOp::Save(slot) if slot == outcome_slot => {
                let Outcome::Suspended(point) =
                    Outcome::from_code(self.function.constant(node.args[0])? as u32)
                else {
                    return Some("return".into());
                };
                let line = self.pass_log.line(self.routine.points[point].wait?.location());
                line.map_or("yield".into(), |line| format!("wait at line {line}"))
            }
            _ => return None,
        })
    }

    fn expression(&self, value: Value, depth: u32) -> String {
        let node = &self.function[value];
        let symbol = match node.op {
            Op::Const(bits) => {
                return if node.ty == Ty::Bool {
                    (bits != 0).to_string()
                } else {
                    node.ty.signed(bits).to_string()
                };
            }
            Op::Thread(ThreadOp::Index { .. }) => return "t".into(),
            Op::Thread(ThreadOp::Restore(Slot::ACTIVE)) => return "resumed".into(),
            Op::Thread(ThreadOp::Restore(Slot::ALIVE)) if node.origin.is_none() => {
                return "alive".into();
            }
            Op::Thread(ThreadOp::MembersPresent) => return "members present".into(),
            Op::Thread(ThreadOp::WarpTogether) => return "warp together".into(),
            Op::Lanewise(op) if depth < MAX_EXPRESSION_DEPTH => infix(op),
            _ => None,
        };
        let Some(symbol) = symbol else { return self.pass_log.name(self.function.origin(value)) };
        if let Some(opposite) = self.function.complement(value).filter(|_| node.ty == Ty::Bool) {
            return format!("!{}", self.expression(opposite, depth.max(1)));
        }
        let [a, b] = [0, 1].map(|index| self.expression(node.args[index], depth + 1));
        if depth == 0 { format!("{a} {symbol} {b}") } else { format!("({a} {symbol} {b})") }
    }
}

fn infix(op: Lanewise) -> Option<&'static str> {
    Some(match op {
        Lanewise::Add => "+",
        Lanewise::Sub => "-",
        Lanewise::Mul => "*",
        Lanewise::And => "&",
        Lanewise::Or => "|",
        Lanewise::Xor => "^",
        Lanewise::Shl => "<<",
        Lanewise::Shr { .. } => ">>",
        Lanewise::Equal => "==",
        Lanewise::Less { .. } => "<",
        _ => return None,
    })
}
