//! The profiler's observer. It is told of straight stretches of instructions and not of each one,
//! which keeps it fast.

use ptxrun_emulator::{AccessKind, MemoryAccess, Observer, Step, Stretch};
use ptxrun_machine::WARP_SIZE;
use ptxrun_machine::launch::Dim3;
use ptxrun_machine::program::{BarrierOp, Collective, FunctionId, Order};
use ptxrun_machine::space::Space;
use ptxrun_observe::{Partings, PerBlock};

use crate::code::Code;
use crate::memory::Memo;
use crate::memory::SECTOR_BYTES;
use crate::model::{Counts, Packed, Timeline};
use ptxrun_emulator::ServiceCall;
use ptxrun_machine::asynchronous::{AsyncOp, tensor_map};
use ptxrun_machine::program::{Operation, Service};
use ptxrun_observe::Executions;

/// The most straight runs that a timeline records.
const MAX_RUNS: usize = 20_000;

/// Counts the events of one launch.
pub struct Counter<'a> {
    pub timeline: Option<Timeline>,
    code: &'a Code,
    executions: Executions,
    /// All other counts, by decoded instruction.
    counts: Vec<Counts>,
    /// The last access pattern of each decoded instruction that has accessed memory.
    memos: Vec<Option<Box<Memo>>>,
    partings: PerBlock<Vec<Partings>>,
    /// The lanes that each warp starts with.
    lanes: Vec<u32>,
    /// The number of stretches so far.
    time: u64,
    /// The time of the last branch that was counted as divergent.
    last_divergence: u64,
    /// The [`ptxrun_observe::Listing::index`] of the running function's first instruction.
    first: usize,
    /// The timeline's warp, if its block is the one that runs.
    followed: Option<usize>,
}

impl<'a> Counter<'a> {
    pub fn new(code: &'a Code, block: Dim3, timeline: Option<Timeline>) -> Self {
        let threads = block.volume() as usize;
        Self {
            timeline,
            code,
            executions: Executions::new(code.listing.length),
            counts: vec![Counts::default(); code.listing.length],
            memos: vec![None; code.listing.length],
            partings: PerBlock::default(),
            lanes: (0..threads)
                .step_by(WARP_SIZE)
                .map(|first| u32::MAX >> WARP_SIZE.saturating_sub(threads - first))
                .collect(),
            time: 0,
            last_divergence: u64::MAX,
            first: 0,
            followed: None,
        }
    }

    /// Returns the index and the counts of each row that has run.
    pub fn totals(&self) -> Vec<(u32, Packed)> {
        let totals = self.executions.totals();
        let rows = self.code.rows.iter().map(|row| {
            let [instructions, active_lanes] = totals[self.code.listing.index(row.site)];
            Counts {
                instructions,
                active_lanes,
                flops: row.flops * active_lanes,
                branches: if row.is_branch { instructions } else { 0 },
                ..Counts::default()
            }
        });
        let mut rows: Vec<_> = rows.collect();
        for (&row, &counts) in self.code.row_of.iter().zip(&self.counts) {
            if let Some(row) = rows.get_mut(row as usize) {
                *row += counts;
            }
        }
        (0..)
            .zip(rows)
            .filter(|(_, counts)| counts.instructions != 0)
            .map(|(row, counts)| (row, counts.into()))
            .collect()
    }

    /// Records that `lanes` split from the other active lanes, if they do.
    #[inline(always)]
    fn note_split(&mut self, step: &Step, lanes: u32) {
        if lanes != step.active {
            self.partings.current[step.warp].note(step.site, self.time, step.active, lanes);
        }
    }

    /// Like [`Self::note_split`], and also counts a divergent branch, once however many targets it
    /// has.
    #[inline(always)]
    fn note_branch(&mut self, step: &Step, lanes: u32) {
        self.note_split(step, lanes);
        if lanes != step.active
            && std::mem::replace(&mut self.last_divergence, self.time) != self.time
        {
            self.counts[self.first + step.site.pc as usize].divergent_branches += 1;
        }
    }

    /// Charges each idle lane of a stretch to the branch that last split it from the active lanes.
    #[inline(never)]
    fn charge_idle_lanes(&mut self, Stretch { warp, lanes, .. }: Stretch, rows: u32) {
        let partings = self.partings.current[warp]
            .between(lanes.trailing_zeros() as usize, self.lanes[warp] & !lanes);
        for (parting, idle) in partings {
            self.counts[self.code.listing.index(parting.site)].idle_lanes +=
                u64::from(rows) * u64::from(idle.count_ones());
        }
    }

    /// Appends a run to the timeline.
    #[cold]
    fn record(&mut self, run: [u32; 3]) {
        let Some(timeline) = self.timeline.as_mut().filter(|_| run[1] != 0) else { return };
        if timeline.runs.len() < MAX_RUNS {
            timeline.runs.push(run);
        } else {
            timeline.is_cut_short = true;
            self.followed = None;
        }
    }
}

impl Observer for Counter<'_> {
    const EACH_INSTRUCTION: bool = false;
    const SYNCHRONISATION: bool = false;
    const MEMORY: bool = true;

    fn block_started(&mut self, block: Dim3) {
        self.partings.resume(block);
        self.partings.current.resize_with(self.lanes.len(), Partings::default);
        self.partings.current.iter_mut().for_each(Partings::clear);
    }

    fn block_resumed(&mut self, block @ Dim3 { x, y, z }: Dim3) {
        self.partings.resume(block);
        self.followed = self
            .timeline
            .as_ref()
            .filter(|timeline| timeline.block == [x, y, z])
            .map(|timeline| timeline.warp);
    }

    fn block_finished(&mut self, _: Dim3) {
        self.partings.finish();
    }

    #[inline(always)]
    fn strand_resumed(&mut self, stretch: Stretch) {
        self.first = self.code.listing.function(stretch.first).first;
    }

    #[inline(always)]
    fn stretch_executed(&mut self, stretch: Stretch) {
        let start = self.first + stretch.first.pc as usize;
        let end = start + stretch.length as usize;
        self.executions.add(start, stretch);
        self.time += 1;
        let rows = || {
            (
                self.code.rows_before[start],
                self.code.rows_before[end] - self.code.rows_before[start],
            )
        };
        if stretch.lanes != u32::MAX || self.followed == Some(stretch.warp) {
            let (first_row, count) = rows();
            self.charge_idle_lanes(stretch, count);
            if self.followed == Some(stretch.warp) {
                self.record([first_row, count, stretch.lanes]);
            }
        }
    }

    #[inline(always)]
    fn wants_access(&self, _: AccessKind, space: Space, _: Order) -> bool {
        matches!(space, Space::Global | Space::Shared | Space::Generic)
    }

    #[inline(always)]
    fn memory_access(&mut self, step: &Step, access: &MemoryAccess) {
        let index = self.first + step.site.pc as usize;
        let memo = self.memos[index].get_or_insert_with(|| Box::new(Memo::EMPTY));
        let cost = memo.cost(access, step.executing);
        let counts = &mut self.counts[index];
        if let Some(sectors) = cost.sectors {
            counts.global_requests += 1;
            counts.sectors += u64::from(sectors);
            counts.excess_sectors += u64::from(cost.excess_sectors);
        }
        if let Some(conflicts) = cost.bank_conflicts {
            counts.shared_requests += 1;
            counts.shared_bytes += u64::from(cost.shared_bytes);
            counts.bank_conflicts += u64::from(conflicts);
        }
    }

    /// Counts the bytes of a bulk copy, whose ranges are whole sectors but for their ends.
    fn service_called(&mut self, step: &Step, call: &ServiceCall) {
        let Operation::Service {
            service: Service::Async(op @ (AsyncOp::Bulk(_) | AsyncOp::Tensor { .. })),
            arguments,
            ..
        } = &step.instruction.operation
        else {
            return;
        };
        let map = matches!(op, AsyncOp::Tensor { .. }).then(|| step.value(arguments[1], call.lane));
        let is_of_map = |address: u64| {
            map.is_some_and(|map| address.wrapping_sub(map) < tensor_map::BYTES as u64)
        };
        let counts = &mut self.counts[self.first + step.site.pc as usize];
        let ranges =
            call.accesses.iter().filter(|it| it.space == Space::Global && !is_of_map(it.address));
        let mut last = None;
        let (mut sectors, mut bytes) = (0, 0);
        for range in ranges.filter(|it| it.bytes > 0) {
            let [first, end] =
                [0, range.bytes - 1].map(|at| (range.address + u64::from(at)) / SECTOR_BYTES);
            sectors += end - first + u64::from(last.replace(end) != Some(first));
            bytes += u64::from(range.bytes);
        }
        counts.global_requests += u64::from(sectors > 0);
        counts.sectors += sectors;
        counts.excess_sectors += sectors.saturating_sub(bytes.div_ceil(SECTOR_BYTES));
    }

    #[inline(always)]
    fn branch(&mut self, step: &Step, lanes: u32, _: u32) {
        self.note_branch(step, lanes);
    }

    fn call(&mut self, step: &Step, lanes: u32, _: FunctionId) {
        self.note_branch(step, lanes);
    }

    fn returned(&mut self, step: &Step) {
        self.note_branch(step, step.executing);
    }

    #[inline(always)]
    fn exited(&mut self, step: &Step) {
        self.note_branch(step, step.executing);
    }

    fn barrier(&mut self, step: &Step, _: u32, _: BarrierOp, _: u32, _: Option<u32>) {
        self.note_split(step, step.executing);
    }

    fn collective(&mut self, step: &Step, _: Collective, _: &[u32; WARP_SIZE]) {
        self.note_split(step, step.executing);
    }
}
