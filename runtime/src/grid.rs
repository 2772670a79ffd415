//! Runs the thread blocks of one launch, on as many host threads as come to help.
//!
//! Blocks take ascending numbers from one counter. If the kernel cannot wait, threads claim
//! shrinking chunks of them, as in OpenMP's guided schedule. If it can, a block that yields is
//! parked and resumed later; see `Residents`.
//!
//! In a launch with clusters, each "block" here is a whole cluster.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use ptxrun_machine::engine::{Position, Progress, RunError};
use ptxrun_machine::fault::Fault;
use ptxrun_machine::launch::{Dim3, Launch};

use crate::engine::{Executable, Runner};
use crate::launch::log;
use crate::memory::GridWorkspace;
use crate::queues::{Job, TimeSlice};
use crate::timeout::Watchdog;
use crate::{Error, FaultKind, Kernel, Result};
use ptxrun_machine::program::Program;

/// A thread claims this fraction of its share of the remaining blocks, so that all finish together.
const CHUNKS_PER_THREAD: u64 = 16;
const STRIP_THREADS: u64 = 64;
const MAX_CHUNK: u64 = 1024;
/// Each claim takes the counter's cache line from another core. So a thread whose chunk was over
/// within this time claims a larger one next, up to half of its share.
const SHORT_CHUNK: Duration = Duration::from_micros(4);

/// Everything that a launch needs to run, fixed when it is queued.
pub(crate) struct Plan {
    pub executable: Arc<Executable>,
    pub program: Arc<Program>,
    pub launch: Launch,
    /// The size of the grid, counted in clusters.
    pub shape: Dim3,
    /// The number of host threads that the device has.
    pub threads: u64,
    pub is_traced: bool,
    pub watchdog: Option<Watchdog>,
    /// The most blocks that may be started and unfinished.
    pub max_resident: u64,
    pub kernel: Arc<Kernel>,
    /// Global memory that must stay allocated until the launch ends.
    pub _workspaces: [Option<GridWorkspace>; 2],
}

impl Plan {
    fn runner(&self) -> Runner<'_> {
        self.executable.runner(&self.program, &self.launch)
    }
}

type SharedResidents<'a> = Mutex<Residents<'a>>;

self_cell::self_cell!(
    struct Planned {
        owner: Plan,
        #[not_covariant]
        dependent: SharedResidents,
    }
);

/// A launch, as a job for the scheduler.
pub(crate) struct Grid {
    planned: Planned,
    can_wait: bool,
    /// The lowest block that no thread has claimed, unless the launch keeps that count.
    next: CachePadded<AtomicU64>,
    /// Blocks from here on are not started. A fault lowers it, so the blocks before the fault still
    /// run.
    end: AtomicU64,
    blocks: u64,
    /// The lowest block that has failed so far, with its error. Reporting the lowest keeps the
    /// message from depending on which thread was fastest.
    failure: Mutex<Option<(u64, RunError)>>,
    /// Where the warps stood in the blocks that failed after the timeout.
    positions: Mutex<Vec<Position>>,
    /// When the launch began. It is set only if the launch is traced, or has a timeout.
    started: OnceLock<Instant>,
}

/// The started blocks of a kernel that can wait.
///
/// Parked blocks are resumed round-robin, before any new block starts. If a whole round of them
/// ends none, they may be waiting for later blocks, as in a hand-written grid barrier. So as many
/// again are admitted, up to the resident limit.
#[derive(Default)]
struct Residents<'a> {
    /// The blocks that have yielded, each with its number.
    parked: VecDeque<(u64, Runner<'a>)>,
    /// The runners of finished blocks, kept for reuse.
    spare: Vec<Runner<'a>>,
    /// The number of blocks that are parked or running.
    count: u64,
    /// The number of times in this round that a resumed block has yielded again.
    fruitless_resumes: usize,
    /// The number of new blocks that may start before parked ones are resumed.
    admissions: usize,
}

impl Grid {
    pub fn new(plan: Plan) -> Self {
        let blocks = plan.shape.volume();
        Self {
            // Only the blocks of a kernel that can wait are counted while they are resident.
            can_wait: plan.executable.can_wait() || plan.launch.residency.is_some(),
            planned: Planned::new(plan, |_| Mutex::default()),
            next: CachePadded::default(),
            end: AtomicU64::new(blocks),
            blocks,
            failure: Mutex::new(None),
            positions: Mutex::default(),
            started: OnceLock::new(),
        }
    }

    fn next(&self) -> &AtomicU64 {
        self.planned.borrow_owner().launch.next_cluster.as_deref().unwrap_or(&self.next)
    }

    fn unclaimed(&self) -> u64 {
        self.end.load(Relaxed).saturating_sub(self.next().load(Relaxed))
    }

    fn is_stopped(&self) -> bool {
        self.end.load(Relaxed) < self.blocks
    }

    /// Starts the clock for the trace and the timeout, unless it is running.
    pub fn begin(&self) {
        let Plan { is_traced, watchdog, launch, .. } = self.planned.borrow_owner();
        if *is_traced || watchdog.is_some() {
            self.started.get_or_init(|| {
                watchdog
                    .iter()
                    .zip(&launch.alarm)
                    .for_each(|(watchdog, alarm)| watchdog.watch(alarm));
                Instant::now()
            });
        }
    }

    /// Fails the launch at this block if its time is up, and returns whether it is. The JIT's code
    /// looks at the alarm only where a block could run for ever, so this looks between blocks.
    fn fail_if_overdue(&self, number: u64, block: Dim3) -> bool {
        let is_late = self.planned.borrow_owner().launch.is_overdue();
        if is_late {
            let fault = Fault {
                kind: FaultKind::Timeout,
                block,
                thread: Dim3::new(0, 0, 0),
                stack: Vec::new(),
            };
            self.fail(number, RunError::Fault(Box::new(fault)));
        }
        is_late
    }

    fn fail_in(&self, block: u64, runner: &Runner, error: RunError) {
        if self.planned.borrow_owner().launch.is_overdue() {
            self.positions.lock().extend(runner.positions());
        }
        self.fail(block, error);
    }

    fn fail(&self, block: u64, error: RunError) {
        let mut failure = self.failure.lock();
        if failure.as_ref().is_none_or(|&(lowest, _)| block < lowest) {
            *failure = Some((block, error));
        }
        self.end.fetch_min(block, Relaxed);
    }

    /// Runs blocks that never yield until none is left.
    fn run_chunks(&self, plan: &Plan) {
        // A thread that comes late would make a runner for nothing, while the launch waits for it.
        if self.unclaimed() == 0 {
            return;
        }
        let grid = plan.shape;
        let mut runner = plan.runner();
        if plan.launch.seed.is_some() || plan.launch.next_cluster.is_some() {
            self.start_blocks(plan, &mut runner);
            return;
        }
        let mut chunks =
            Chunks { unit: (STRIP_THREADS / u64::from(plan.launch.block.x)).max(1), last: None };
        loop {
            let chunk = chunks.next(self.unclaimed() / plan.threads);
            let first = self.next().fetch_add(chunk, Relaxed);
            let mut block = first;
            let mut position = grid.position(first);
            while block < first + chunk {
                let end = self.end.load(Relaxed).min(first + chunk);
                if block >= end || self.fail_if_overdue(block, position) {
                    return;
                }
                let available = (end - block).min((grid.x - position.x).into()) as u32;
                match run_some(&mut runner, position, available) {
                    Ok(count) => {
                        block += u64::from(count);
                        position = after(position, count, grid);
                    }
                    Err(error) => return self.fail_in(block, &runner, error),
                }
            }
        }
    }

    /// Resumes one parked block, or starts new ones until one yields.
    fn run_resident<'a>(&self, plan: &'a Plan, shared: &SharedResidents<'a>) -> TimeSlice {
        let mut residents = shared.lock();
        let has_room = self.unclaimed() > 0 && residents.count < plan.max_resident;
        if has_room && (residents.admissions > 0 || residents.parked.is_empty()) {
            residents.admissions = residents.admissions.saturating_sub(1);
            residents.count += 1;
            let spare = residents.spare.pop();
            drop(residents);
            let mut runner = spare.unwrap_or_else(|| plan.runner());
            let waiting = self.start_blocks(plan, &mut runner);
            shared.lock().put_back(waiting, runner);
            return TimeSlice::Worked;
        }
        let Some((block, mut runner)) = residents.parked.pop_front() else {
            return TimeSlice::Worked;
        };
        drop(residents);
        let waits = self.resume(plan, block, &mut runner);
        let mut residents = shared.lock();
        residents.put_back(waits.then_some(block), runner);
        if !waits {
            residents.fruitless_resumes = 0;
            residents.admissions = 0;
            return TimeSlice::Worked;
        }
        residents.fruitless_resumes += 1;
        if residents.fruitless_resumes < residents.parked.len() {
            return TimeSlice::Worked;
        }
        residents.fruitless_resumes = 0;
        residents.admissions = residents.parked.len();
        if has_room { TimeSlice::Worked } else { TimeSlice::Stalled }
    }

    /// Runs new blocks one after another. Returns the block that yielded, if one did before the
    /// blocks ran out.
    fn start_blocks(&self, plan: &Plan, runner: &mut Runner) -> Option<u64> {
        loop {
            let block = self.next().fetch_add(1, Relaxed);
            if block >= self.end.load(Relaxed) {
                return None;
            }
            let position = self.position(plan, block);
            if self.fail_if_overdue(block, position) {
                return None;
            }
            plan.launch.admit(position);
            runner.start(position);
            if self.resume(plan, block, runner) {
                return Some(block);
            }
        }
    }

    /// Runs a block until it ends or yields. Returns whether it has more to do.
    fn resume(&self, plan: &Plan, block: u64, runner: &mut Runner) -> bool {
        let waits = runner.resume().map_err(|error| self.fail_in(block, runner, error))
            == Ok(Progress::Yielded);
        if !waits && plan.launch.residency.is_some() {
            plan.launch.retire(self.position(plan, block));
        }
        waits
    }

    fn position(&self, plan: &Plan, block: u64) -> Dim3 {
        plan.shape.position(plan.launch.starter(block, self.blocks, plan.executable.can_wait()))
    }
}

/// Chooses the sizes of one thread's chunks.
struct Chunks {
    /// The fewest blocks whose rows together fill the JIT's vectors.
    unit: u64,
    /// The size of the last chunk, and when it was claimed.
    last: Option<(u64, Instant)>,
}

impl Chunks {
    /// `share` is this thread's part of the blocks that are left.
    fn next(&mut self, share: u64) -> u64 {
        let [least, most] = [CHUNKS_PER_THREAD, 2]
            .map(|parts| (share / parts).max(self.unit.min(share)).clamp(1, MAX_CHUNK));
        if least == most {
            return least;
        }
        let now = Instant::now();
        let wanted = self.last.map_or(0, |(size, claimed)| match now - claimed < SHORT_CHUNK {
            true => 4 * size,
            false => size / 2,
        });
        self.last.insert((wanted.clamp(least, most), now)).0
    }
}

impl<'a> Residents<'a> {
    fn put_back(&mut self, waiting: Option<u64>, runner: Runner<'a>) {
        match waiting {
            Some(block) => self.parked.push_back((block, runner)),
            None => {
                self.count -= 1;
                self.spare.push(runner);
            }
        }
    }
}

impl Job for Grid {
    fn demand(&self) -> u64 {
        if self.is_stopped() {
            0
        } else if self.can_wait {
            self.planned.with_dependent(|plan, residents| {
                let residents = residents.lock();
                residents.parked.len() as u64
                    + self.unclaimed().min(plan.max_resident - residents.count)
            })
        } else {
            self.unclaimed()
        }
    }

    fn can_wait(&self) -> bool {
        self.can_wait
    }

    fn progress(&self) -> Option<[u64; 2]> {
        let cluster = self.planned.borrow_owner().launch.cluster_shape().volume();
        Some([self.next().load(Relaxed).min(self.blocks), self.blocks].map(|count| count * cluster))
    }

    fn run_time_slice(&self) -> TimeSlice {
        self.begin();
        if self.can_wait {
            return self
                .planned
                .with_dependent(|plan, residents| self.run_resident(plan, residents));
        }
        self.run_chunks(self.planned.borrow_owner());
        TimeSlice::Worked
    }

    fn stop(&self) {
        self.end.store(0, Relaxed);
    }

    fn outcome(&self) -> Result<()> {
        let plan = self.planned.borrow_owner();
        let failure = self.failure.lock();
        if plan.is_traced {
            let time = self.started.get().map_or(Duration::ZERO, Instant::elapsed);
            log::kernel(&plan.kernel, &plan.launch, failure.is_some(), time);
        }
        match failure.as_ref().map(|(_, error)| plan.kernel.explain(error)) {
            Some(Error::Fault { kind: kind @ FaultKind::Timeout, report }) => {
                let mut positions = self.positions.lock().clone();
                self.planned.with_dependent(|_, residents| {
                    positions.extend(
                        residents.lock().parked.iter().flat_map(|(_, runner)| runner.positions()),
                    )
                });
                let (module, program) = plan.kernel.all_code()?;
                let places = module.source.report_positions(&module.parsed, &program, positions);
                Err(Error::Fault { kind, report: report + &places })
            }
            Some(error) => Err(error),
            None => Ok(()),
        }
    }
}

/// Runs up to `available` blocks of one row, from `first` on. Returns how many it ran.
fn run_some(
    runner: &mut Runner,
    first: Dim3,
    available: u32,
) -> std::result::Result<u32, RunError> {
    if let Runner::Block(runner) = runner {
        return runner.run_some(first, available);
    }
    runner.start(first);
    runner.resume()?.finished().map(|()| 1)
}

/// Returns the position after some blocks of one row. It spares each block the divisions of
/// `Dim3::position`.
fn after(Dim3 { x, y, z }: Dim3, count: u32, grid: Dim3) -> Dim3 {
    match (x + count < grid.x, y + 1 < grid.y) {
        (true, _) => Dim3::new(x + count, y, z),
        (false, true) => Dim3::new(0, y + 1, z),
        (false, false) => Dim3::new(0, 0, z + 1),
    }
}
