//! The reconvergence policies that an observed run may choose in place of post-dominators.

use ptxrun_analysis::RegionTree;
use ptxrun_machine::program::{Function, Site};

use crate::block::{Block, Warp};
use crate::observer::Observer;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reconvergence {
    #[default]
    PostDominator,
    /// The lanes that are earliest in the region tree's order run first, and join any that they
    /// catch up with.
    ThreadFrontier,
    /// Only a barrier or collective brings lanes together again.
    None,
}

#[derive(Clone, Copy)]
pub(crate) struct Ranked {
    /// The instruction's place in the region tree's order.
    rank: u32,
    block_end: u32,
}

fn rank(function: &Function) -> Vec<Ranked> {
    let (blocks, cfg) = function.blocks();
    let mut ranks = vec![Ranked { rank: 0, block_end: 0 }; function.body.len()];
    let in_order = RegionTree::new(&cfg).leaves.into_iter().map(|block| blocks[block].clone());
    for (rank, (pc, block_end)) in
        (0..).zip(in_order.flat_map(|it| it.clone().map(move |pc| (pc, it.end))))
    {
        ranks[pc as usize] = Ranked { rank, block_end };
    }
    ranks
}

impl Block<'_> {
    #[inline(always)]
    pub(crate) fn joins_at_post_dominators<O: Observer>(&self) -> bool {
        !O::ATTACHED || self.reconvergence == Reconvergence::PostDominator
    }

    /// Puts the current warp's earliest lanes next. If others are ready, returns where to choose
    /// again.
    #[inline(never)]
    pub(crate) fn choose_earliest(&mut self, observer: &mut impl Observer) -> Option<u32> {
        let kernel = self.kernel;
        let ranks =
            kernel.ranks.get_or_init(|| kernel.program.functions.iter().map(rank).collect());
        let Warp { paths, frames, .. } = &mut self.warps[self.warp];
        let ranked = |frame: u32, pc: u32| ranks[frames[frame].function.0 as usize][pc as usize];
        loop {
            let (strand, has_merged) = paths.choose_earliest(|it| ranked(it.frame, it.pc).rank)?;
            if has_merged {
                let site = Site { function: frames[strand.frame].function, pc: strand.pc };
                observer.reconverged(self.warp, strand.lanes, site);
            }
            // Lanes that have come back from a call wait there for the others.
            if !paths.park_next() {
                return (paths.ready().len() > 1)
                    .then(|| ranked(strand.frame, strand.pc).block_end);
            }
        }
    }
}
