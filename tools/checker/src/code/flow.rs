//! Data flow for the checks: which loads poll, which atomics are tested, and which registers are
//! read before they are written.

use ptxrun_analysis::{BlockId, Liveness};
use ptxrun_machine::compute::Compute;
use ptxrun_machine::program::{Callee, FunctionId, Operation, Register, Site};
use ptxrun_observe::Listing;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Fact;
use crate::race::Strength;

type Value = (FunctionId, Register);

/// The instructions that write each register.
struct Writers<'a> {
    listing: &'a Listing,
    sites: FxHashMap<Value, Vec<Site>>,
}

impl<'a> Writers<'a> {
    fn new(listing: &'a Listing) -> Self {
        let mut sites = FxHashMap::<_, Vec<_>>::default();
        for site in listing.sites() {
            for result in listing.instruction(site).writes() {
                sites.entry((site.function, result)).or_default().push(site);
            }
        }
        Self { listing, sites }
    }

    /// Returns the reads of memory whose results reach these values through instructions that
    /// `may_pass` accepts. Every instruction of a function that those call is accepted too.
    fn reads_behind(&self, values: Vec<Value>, may_pass: impl Fn(Site) -> bool) -> Vec<Site> {
        let mut work: Vec<_> = values.into_iter().map(|value| (value, false)).collect();
        let mut seen = FxHashSet::default();
        let mut reads = Vec::new();
        while let Some((value, is_called)) = work.pop() {
            let writers = self.sites.get(&value).filter(|_| seen.insert((value, is_called)));
            for &site in writers.into_iter().flatten().filter(|&&site| is_called || may_pass(site))
            {
                let instruction = self.listing.instruction(site);
                match &instruction.operation {
                    Operation::Load { .. } | Operation::Atomic { .. } => {
                        reads.push(site);
                        continue;
                    }
                    &Operation::Call { callee: Callee::Direct(callee), .. } => {
                        let results = &self.listing.program.functions[callee.0 as usize].results;
                        work.extend(results.iter().map(|&result| ((callee, result), true)));
                    }
                    _ => {}
                }
                work.extend(
                    instruction.reads().into_iter().map(|it| ((site.function, it), is_called)),
                );
            }
        }
        reads
    }

    /// The reads in a loop that decide whether it ends.
    fn polls(&self) -> Vec<Site> {
        let mut polls = Vec::new();
        for (function, listed) in (0..).map(FunctionId).zip(&self.listing.functions) {
            let loops = &listed.tree.loops;
            for index in 0..loops.loops.len() {
                let guard_of_exit = |&block: &BlockId| {
                    let last = self
                        .listing
                        .instruction(Site { function, pc: listed.blocks[block].end - 1 });
                    let leaves = listed.cfg.successors(block).any(|to| !loops.contains(index, to))
                        || matches!(last.operation, Operation::Exit | Operation::Return);
                    Some((function, last.guard.filter(|_| leaves)?.predicate))
                };
                let guards = loops.blocks(index).iter().filter_map(guard_of_exit).collect();
                polls.extend(
                    self.reads_behind(guards, |site| {
                        loops.contains(index, listed.block_of(site.pc))
                    }),
                );
            }
        }
        polls
    }
}

/// Marks the volatile loads that poll, and the atomics that are tested.
pub fn refine(listing: &Listing, facts: &mut [Fact]) {
    if facts.iter().all(|fact| fact.strength == Strength::Weak) {
        return;
    }
    let writers = Writers::new(listing);
    let is_comparison = |&site: &Site| {
        matches!(
            listing.instruction(site).operation,
            Operation::Compute { op: Compute::Compare { .. }, .. }
        )
    };
    let operands = |site: Site| {
        listing.instruction(site).reads().into_iter().map(move |it| (site.function, it))
    };
    for site in writers
        .reads_behind(listing.sites().filter(is_comparison).flat_map(operands).collect(), |_| true)
    {
        facts[listing.index(site)].is_tested = true;
    }

    let volatile_address = |facts: &[Fact], site: Site| match listing.instruction(site).operation {
        Operation::Load { access, .. }
            if facts[listing.index(site)].strength == Strength::Volatile =>
        {
            Some((site.function, access.base, access.offset))
        }
        _ => None,
    };
    if listing.sites().all(|site| volatile_address(facts, site).is_none()) {
        return;
    }
    // A compiler may copy a loop's first load to before the loop.
    let polled: Vec<_> =
        writers.polls().into_iter().filter_map(|site| volatile_address(facts, site)).collect();
    for site in listing.sites() {
        if volatile_address(facts, site).is_some_and(|address| polled.contains(&address)) {
            facts[listing.index(site)].strength = Strength::Poll;
        }
    }
}

/// Returns, for each function, the registers that may be read before they are written. A write
/// under a guard counts as a write, since the steps of one guarded instruction would otherwise be
/// listed.
pub fn unwritten_registers(listing: &Listing) -> Vec<Vec<Register>> {
    let functions = listing.program.functions.iter().zip(&listing.functions);
    let unwritten = functions.map(|(function, listed)| {
        let mut reads = Vec::new();
        let mut written = FxHashSet::default();
        for (block, range) in BlockId::enumerate(&listed.blocks) {
            for instruction in &function.body[range.start as usize..range.end as usize] {
                let operands = instruction.reads().into_iter().map(|it| (it.0 as usize, block));
                reads.extend(operands.filter(|read| !written.contains(read)));
                written.extend(instruction.writes().into_iter().map(|it| (it.0 as usize, block)));
            }
        }
        let liveness = Liveness::new(&listed.cfg, reads, |register, block| {
            written.contains(&(register, block))
        });
        let live =
            liveness.live_in(BlockId::ENTRY).iter().map(|&register| Register(register as u32));
        live.filter(|register| !function.parameters.contains(register)).collect()
    });
    unwritten.collect()
}
