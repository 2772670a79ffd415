//! Finds the loops with one entry and one back edge, as most that compilers emit have.

use ptxrun_analysis::{BlockId, Dominators, LoopForest};

use crate::ir::{Function, Lanewise, Terminator, Value};

const MAX_TESTS: usize = 16;

pub struct SimpleLoop {
    /// The loop's index in the loop forest.
    pub index: usize,
    pub header: BlockId,
    pub latch: BlockId,
    /// The conditions for going on: the back edge is taken only if each value equals its flag.
    pub tests: Vec<(Value, bool)>,
}

impl SimpleLoop {
    /// Returns the simple loops of a function, outer ones first.
    pub fn all(function: &Function, loops: &LoopForest, dominators: &Dominators) -> Vec<Self> {
        (0..loops.loops.len())
            .filter_map(|index| Self::new(function, loops, dominators, index))
            .collect()
    }

    fn new(
        function: &Function,
        loops: &LoopForest,
        dominators: &Dominators,
        index: usize,
    ) -> Option<Self> {
        let [header] = loops.loops[index].headers[..] else { return None };
        let sources: [_; 2] = function.blocks[header].sources[..].try_into().ok()?;
        let latch = sources.into_iter().find(|&source| loops.contains(index, source))?;
        let always_run = std::iter::successors(Some(latch), |&block| dominators.immediate(block));
        let exit_test = |block: BlockId| match function.blocks[block].terminator {
            Terminator::Branch(condition, targets) => {
                let [yes, no] = targets.map(|target| loops.contains(index, target));
                (yes != no).then_some((condition, yes))
            }
            _ => None,
        };
        let inside = always_run.take_while(|&block| loops.contains(index, block));
        let mut work: Vec<_> = inside.take(MAX_TESTS).filter_map(exit_test).collect();
        let mut tests = Vec::new();
        while let Some((condition, holds)) = work.pop().filter(|_| tests.len() < MAX_TESTS) {
            let both =
                function.operands::<2>(condition, if holds { Lanewise::And } else { Lanewise::Or });
            match (function.complement(condition), both) {
                (Some(opposite), _) => work.push((opposite, !holds)),
                (_, Some(parts)) => work.extend(parts.map(|part| (part, holds))),
                _ => tests.push((condition, holds)),
            }
        }
        Some(Self { index, header, latch, tests })
    }

    /// Returns the initial value of a header's phi, and its value from the back edge.
    pub fn inputs(&self, function: &Function, phi: Value) -> [Value; 2] {
        let back = usize::from(function.blocks[self.header].sources[1] == self.latch);
        [function[phi].args[1 - back], function[phi].args[back]]
    }
}
