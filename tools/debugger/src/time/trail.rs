//! The history of a warp that its registers do not show: where its lanes diverged, and how often
//! they have looped.

use ptxrun_analysis::BlockId;
use ptxrun_emulator::Stretch;
use ptxrun_machine::program::FunctionId;
use ptxrun_machine::{WARP_SIZE, row};
use ptxrun_observe::{Listing, Partings};

#[derive(Clone, Copy)]
enum Note {
    /// Lanes that run this instruction are outside the loop, and may be about to enter it.
    Outside(usize),
    Header(usize),
}

/// What it means for the program's loops when lanes run each instruction.
pub struct LoopNotes {
    notes: Vec<Note>,
    /// For each instruction, and then for the end, how many notes belong to those before it.
    before: Vec<u32>,
    /// For each function, the loop that it starts with.
    at_entry: Vec<Option<usize>>,
    /// For each function, the number of its first loop among the loops of all functions.
    first_loops: Vec<usize>,
}

impl LoopNotes {
    pub fn new(listing: &Listing) -> Self {
        let mut all = Self {
            notes: Vec::new(),
            before: Vec::new(),
            at_entry: Vec::new(),
            first_loops: Vec::new(),
        };
        let mut first = 0;
        for function in &listing.functions {
            let loops = &function.tree.loops;
            for (block, range) in BlockId::enumerate(&function.blocks) {
                all.before.push(all.notes.len() as u32);
                all.notes.extend(loops.headed_by(block).map(|index| Note::Header(first + index)));
                let entered =
                    function.cfg.successors(block).filter_map(|to| loops.entered_by(block, to));
                all.notes.extend(entered.map(|index| Note::Outside(first + index)));
                all.before.extend(std::iter::repeat_n(all.notes.len() as u32, range.len() - 1));
            }
            all.at_entry.push(loops.headed_by(BlockId::ENTRY).map(|index| first + index));
            all.first_loops.push(first);
            first += loops.loops.len();
        }
        all.before.push(all.notes.len() as u32);
        all
    }
}

/// How often each lane has passed a header of one loop since it entered.
#[derive(Clone, Default)]
struct Iterations {
    counts: [u32; WARP_SIZE],
    /// The lanes whose counts are not 0.
    counted: u32,
    /// The lanes that have made `pending` more iterations than `counts` says. That spares most
    /// iterations the work on every lane.
    lanes: u32,
    pending: u32,
}

impl Iterations {
    #[inline(always)]
    fn count(&mut self, lanes: u32) {
        if lanes != self.lanes {
            if self.pending != 0 {
                self.counts = row::tabulate(|lane| self.of(lane));
                self.counted |= self.lanes;
            }
            self.lanes = lanes;
            self.pending = 0;
        }
        self.pending = self.pending.saturating_add(1);
    }

    #[inline(always)]
    fn reset(&mut self, lanes: u32) {
        self.lanes &= !lanes;
        self.counted &= !lanes;
    }

    #[inline(always)]
    fn of(&self, lane: usize) -> u32 {
        let only = |lanes, value: u32| value & u32::from(row::has_lane(lanes, lane)).wrapping_neg();
        only(self.counted, self.counts[lane]).saturating_add(only(self.lanes, self.pending))
    }
}

#[derive(Clone, Default)]
pub struct Trail {
    pub partings: Partings,
    /// The counts of iterations, by the depth of calls and by loop.
    iterations: Vec<Vec<Iterations>>,
}

impl Trail {
    /// Counts the iterations in a stretch. `first` is the index of its first instruction.
    #[inline(always)]
    pub fn stretch_executed(&mut self, notes: &LoopNotes, first: usize, stretch: Stretch) {
        let [start, end] =
            [first, first + stretch.length as usize].map(|index| notes.before[index] as usize);
        for note in &notes.notes[start..end] {
            match *note {
                Note::Outside(index) => {
                    self.iterations_mut(stretch.depth, index).reset(stretch.lanes)
                }
                Note::Header(index) => {
                    self.iterations_mut(stretch.depth, index).count(stretch.lanes)
                }
            }
        }
    }

    pub fn enter(&mut self, notes: &LoopNotes, function: FunctionId, depth: usize, lanes: u32) {
        if let Some(index) = notes.at_entry[function.0 as usize] {
            self.iterations_mut(depth, index).reset(lanes);
        }
    }

    /// Returns how often a lane has passed a loop's header. `index` is that of the loop within its
    /// function.
    pub fn iterations(
        &self,
        notes: &LoopNotes,
        function: FunctionId,
        index: usize,
        depth: usize,
        lane: usize,
    ) -> u32 {
        let index = notes.first_loops[function.0 as usize] + index;
        self.iterations
            .get(depth)
            .and_then(|loops| loops.get(index))
            .map_or(0, |iterations| iterations.of(lane))
    }

    #[inline(always)]
    fn iterations_mut(&mut self, depth: usize, index: usize) -> &mut Iterations {
        if self.iterations.get(depth).is_none_or(|loops| loops.len() <= index) {
            self.grow(depth, index);
        }
        &mut self.iterations[depth][index]
    }

    #[cold]
    fn grow(&mut self, depth: usize, index: usize) {
        self.iterations.resize(self.iterations.len().max(depth + 1), Vec::new());
        self.iterations[depth].resize(index + 1, Iterations::default());
    }
}
