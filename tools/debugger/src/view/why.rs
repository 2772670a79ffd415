//! The `why` command, which explains why a lane is not with the active ones.
//!
//! It goes back to the branch at which they diverged, and from there along the guard's definitions
//! to the comparisons that decided it. This is a dynamic backward slice, and since it searches in
//! time, no values need to be recorded beforehand.

use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::compute::{Comparison, Compute, Type, Width};
use ptxrun_machine::program::{Callee, Operand, Operation, Register, Site};

use super::lanes_named;
use super::warps::LaneSet;
use crate::Answer;
use crate::expression::{Format, show_scalar};
use crate::names::scalar_of_decoded;
use crate::session::{Focus, Session};
use crate::time::Here;

/// The most instructions that are looked at for one lane.
const MAX_CAUSES: usize = 24;

fn symbol(comparison: Comparison) -> &'static str {
    use Comparison::*;
    match comparison {
        Eq => "==",
        Ne => "!=",
        Lt => "<",
        Le => "<=",
        Gt => ">",
        Ge => ">=",
        Equ => "== or unordered",
        Neu => "!= or unordered",
        Ltu => "< or unordered",
        Leu => "<= or unordered",
        Gtu => "> or unordered",
        Geu => ">= or unordered",
        Num => "ordered with",
        Nan => "unordered with",
    }
}

impl Session<'_> {
    pub(super) fn why(&mut self, lane: u32) -> Answer<String> {
        let lane = self.existing_lane(lane)?;
        let Focus { block, warp, .. } = self.focus;
        let census = self.census(warp);
        let LaneSet { lanes: together, sign, state } = &census[0];
        if together >> lane & 1 != 0 {
            return Ok(format!(
                "Lane {lane} is {state}{}.\n",
                if *sign == '.' { ", like its whole warp" } else { "" }
            ));
        }
        let other = together.trailing_zeros() as usize;
        let partings = self.timeline.trail(block, warp).map(|trail| &trail.partings);
        let parting = partings.and_then(|all| Some(*all.between(other, 1 << lane).next()?.0));
        let parting = parting.ok_or_else(|| {
            format!("No branch has parted lane {lane} from {}.", lanes_named(*together))
        })?;

        let mut text = format!(
            "Lane {lane} parted from {} at {}\n",
            lanes_named(*together),
            self.place(parting.site)
        );
        let position = self.listing().positions(parting.site).first().copied();
        text.extend(position.and_then(|position| self.source_line(position)));
        text += &self.numbered_ptx(parting.site, position.is_some());
        if parting.time >= self.timeline.earliest() {
            let now = self.timeline.time();
            text += &[lane, other].map(|lane| self.choice(parting.time, lane)).concat();
            self.timeline.seek(now);
        }
        let own = census.iter().find(|set| set.has(lane)).map_or("", |set| &set.state);
        Ok(text
            + &format!("Lane {lane} {} {own}.\n", if own == "exited" { "has" } else { "is now" }))
    }

    /// Describes what the lane did at the instruction that ran at this time, and the causes.
    fn choice(&mut self, time: u64, lane: usize) -> String {
        self.timeline.seek(time);
        let Some(here) = self.timeline.here() else { return String::new() };
        let listing = self.listing();
        let instruction = self.listing().instruction(here.site);
        let at = |pc: u32| {
            let site = Site { pc, ..here.site };
            let source = listing
                .positions(site)
                .first()
                .map(|&position| format!(" ({})", self.source_place(position)));
            format!("ptx:{}{}", listing.ptx_line(site), source.unwrap_or_default())
        };
        let targets: Vec<_> = instruction
            .operation
            .jump_targets()
            .unwrap_or_default()
            .iter()
            .map(|&pc| at(pc))
            .collect();
        let next = at((here.site.pc + 1).min(listing.function(here.site).starts.len() as u32 - 1));
        let mut facts = Vec::new();
        if let Some(guard) = instruction.guard {
            let holds = self.operand(here, lane, Operand::Register(guard.predicate)) != 0;
            facts.push(format!("{} is {holds}", self.register_name(here, guard.predicate)));
        }
        let action = match &instruction.operation {
            _ if here.executing >> lane & 1 == 0 => format!("went on to {next}"),
            Operation::Branch { .. } => format!("jumped to {}", targets[0]),
            Operation::BranchTable { index, .. } => {
                let index = self.operand(here, lane, *index);
                facts.push(format!("the index is {index}"));
                format!(
                    "jumped to {}",
                    targets.get(index as usize).map_or("no target", |target| target)
                )
            }
            Operation::Call { callee, .. } => {
                let function = match callee {
                    Callee::Direct(function) => Some(function.0 as usize),
                    Callee::Indirect { pointer, .. } => {
                        let pointer = self.operand(here, lane, *pointer);
                        facts.push(format!("the pointer is {pointer:#x}"));
                        listing
                            .program
                            .functions
                            .iter()
                            .position(|function| function.address == Some(pointer))
                    }
                };
                format!(
                    "called {}",
                    function.map_or("no function", |function| &listing.functions[function].name)
                )
            }
            Operation::Return => "returned".into(),
            Operation::Exit => "exited".into(),
            _ => "waited there".into(),
        };
        format!("  lane {lane}: {}, so it {action}\n", facts.join(" and "))
            + &self.causes(time, here, lane).concat()
    }

    /// Describes the comparisons behind the guard of the instruction at this time, oldest first.
    fn causes(&mut self, time: u64, branch: Here, lane: usize) -> Vec<String> {
        let listing = self.listing();
        let warp = (branch.block, branch.warp);
        let sites = |picks: &dyn Fn(Site) -> bool| -> Vec<_> {
            let all = (0..listing.function(branch.site).starts.len() as u32)
                .map(|pc| Site { pc, ..branch.site });
            all.filter(|&site| picks(site)).collect()
        };
        let guard_of = |site| listing.instruction(site).guard.map(|guard| guard.predicate);
        let mut causes = Vec::new();
        let mut pending = Vec::from_iter(guard_of(branch.site).map(|it| (time, it)));
        let mut last_branch = time;
        for _ in 0..MAX_CAUSES {
            let Some((used, predicate)) = pending.pop() else { break };
            self.timeline.seek(used);
            let writers = sites(&|site| listing.instruction(site).writes().contains(&predicate));
            let wrote = |here: Here| here.depth == branch.depth && here.executing >> lane & 1 != 0;
            let Some(here) = self.last_moment(warp, &writers, wrote) else { continue };
            let now = self.timeline.time();
            let start = listing.start_of(here.site);
            let cause = |fact: String| {
                (
                    now,
                    format!(
                        "      ptx:{}\t{}\t{fact}\n",
                        listing.ptx_line(start),
                        listing.ptx_text(start)
                    ),
                )
            };
            match &listing.instruction(here.site).operation {
                Operation::Compute {
                    op: op @ Compute::Compare { comparison, ty, .. },
                    operands,
                    ..
                } => {
                    let [a, b] = [0, 1].map(|index| self.operand(here, lane, operands[index]));
                    let holds = op.evaluate([a, b, 0, 0]) != 0;
                    let [a, b] = [a, b]
                        .map(|bits| show_scalar(scalar_of_decoded(*ty), bits, Format::Natural));
                    causes.push(cause(format!("{a} {} {b} is {holds}", symbol(*comparison))));
                }
                Operation::Compute {
                    op: op @ (Compute::Move(Width::Pred) | Compute::Integer(_, Type::Pred)),
                    operands,
                    ..
                } => {
                    let registers: Vec<_> =
                        operands.iter().filter_map(|operand| operand.register()).collect();
                    pending.extend(registers.iter().map(|&register| (now, register)));
                    let values = std::array::from_fn(|at| {
                        operands.get(at).map_or(0, |&it| self.operand(here, lane, it))
                    });
                    if registers.is_empty() || !matches!(op, Compute::Move(_)) {
                        causes.push(cause(format!("gives {}", op.evaluate(values) & 1 != 0)));
                    }
                    if registers.is_empty() {
                        // Unoptimised `&&` and `||` choose a constant by the branch before.
                        let is_branch = |site| {
                            matches!(listing.instruction(site).operation, Operation::Branch { .. })
                        };
                        let branches = sites(&|site| guard_of(site).is_some() && is_branch(site));
                        self.timeline.seek(last_branch);
                        let earlier = self.last_moment(warp, &branches, |it| {
                            it.depth == branch.depth && it.active >> lane & 1 != 0
                        });
                        last_branch = self.timeline.time();
                        pending.extend(
                            earlier
                                .and_then(|it| guard_of(it.site))
                                .map(|guard| (last_branch, guard)),
                        );
                    }
                }
                _ => causes.push(cause(format!("gives {}", self.register_name(here, predicate)))),
            }
        }
        causes.sort();
        causes.dedup();
        causes.into_iter().map(|(_, text)| text).collect()
    }

    /// Reads a lane's value of an operand, at the present time.
    fn operand(&mut self, here: Here, lane: usize, operand: Operand) -> u64 {
        let thread = (here.warp * WARP_SIZE + lane) as u32;
        match operand {
            Operand::Immediate(bits) => bits,
            Operand::Register(register) => self
                .timeline
                .grid
                .with_block(here.block, |block| block.register(thread, 0, register))
                .flatten()
                .unwrap_or(0),
        }
    }

    fn register_name(&self, here: Here, register: Register) -> String {
        self.prepared
            .names
            .of(self.listing(), here.site.function)
            .name_of(register)
            .unwrap_or("the guard")
            .into()
    }
}
