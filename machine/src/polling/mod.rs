//! Finds the loops in which a thread may wait for another, and which must therefore let it run.

mod effects;
mod loops;
mod phases;
mod reads;
mod slice;

use ptxrun_analysis::{Dominators, LoopForest};
use rustc_hash::{FxHashMap, FxHashSet};

use self::effects::Effects;
use self::loops::Body;
pub use self::reads::Poll;
use crate::program::{Function, FunctionId, Program, Site};

/// A loop nested deeper than this is taken to be like the one around it, which bounds the work.
const MAX_LOOP_DEPTH: usize = 32;

/// How a loop may wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Spin {
    /// The loop may stand still until a plain load changes. Most such loops end by themselves, so
    /// others need to run only once it has run for long.
    Plain,
    /// The loop sleeps, or branches on a volatile, atomic or fenced read.
    Ordered,
}

#[derive(Clone, Debug, Default)]
pub struct Polling {
    /// How each instruction may poll, by function and instruction.
    polls: Vec<Vec<Poll>>,
    /// How each loop may wait, by the first instruction of its header.
    spins: FxHashMap<Site, Spin>,
    can_wait: bool,
    /// The instructions of the loops that only the phase of an `mbarrier` can end.
    phase_waits: FxHashSet<Site>,
}

impl Program {
    pub fn polling(&self) -> &Polling {
        self.polling.get_or_init(|| {
            let effects = Effects::of_functions(self);
            let mut polling = Polling { can_wait: self.is_open(), ..Polling::default() };
            for (id, function) in (0..).zip(&self.functions) {
                polling.add(FunctionId(id), function, &effects);
            }
            polling
        })
    }
}

impl Polling {
    /// Returns how each instruction of a function may poll.
    pub fn polls(&self, function: FunctionId) -> &[Poll] {
        &self.polls[function.0 as usize]
    }

    /// Returns how the loop whose header starts at this instruction may wait.
    pub fn spin_at(&self, site: Site) -> Option<Spin> {
        self.spins.get(&site).copied()
    }

    pub fn only_awaits_phase(&self, site: Site) -> bool {
        self.phase_waits.contains(&site)
    }

    pub fn has_spins(&self) -> bool {
        self.can_wait || !self.spins.is_empty()
    }

    /// Whether some loop may wait for what another block or the host writes.
    pub fn can_wait(&self) -> bool {
        self.can_wait
    }

    fn add(&mut self, id: FunctionId, function: &Function, effects: &[Effects]) {
        let mut polls = reads::classify(function);
        let (blocks, cfg) = function.blocks();
        let forest = LoopForest::new(&cfg);
        if forest.loops.is_empty() {
            return self.polls.push(polls);
        }
        self.phase_waits
            .extend(phases::waits(&function.body).into_iter().map(|pc| Site { function: id, pc }));
        let body = Body::new(function, &blocks, &cfg, &forest, Dominators::of(&cfg), effects);
        let mut spins = Vec::new();
        for (index, current) in forest.loops.iter().enumerate() {
            let spin = match current.parent {
                Some(parent) if current.depth > MAX_LOOP_DEPTH => spins[parent],
                _ => body.wait(index).map(|wait| {
                    self.can_wait |= wait.is_beyond_block;
                    wait.watched.iter().for_each(|&(pc, poll)| polls[pc as usize] = poll);
                    wait.spin
                }),
            };
            let starts = current
                .headers
                .iter()
                .map(|&header| Site { function: id, pc: blocks[header].start });
            self.spins.extend(starts.filter_map(|site| Some((site, spin?))));
            spins.push(spin);
        }
        self.polls.push(polls);
    }
}
