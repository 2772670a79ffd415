//! The checker as a tool of the runtime, and the messages that it exchanges with the command.

use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use ptxrun_emulator::{Grid, Kernel, Reconvergence, Stop};
use ptxrun_machine::decode::Room;
use ptxrun_machine::engine::RunError;
use ptxrun_machine::fault::FaultKind;
use ptxrun_observe::{Monitor, Outcome, PreparedKernels, is_selected, link, run_launch};
use ptxrun_runtime::tool::{CallSite, HostEvent, Launched, Tool, Yield};
use ptxrun_runtime::{self as runtime, Error, Result};
use serde::{Deserialize, Serialize};

use crate::code::{Code, SHARED_GAP};
use crate::finding::Distance;
use crate::finding::{Check, Finding};
use crate::host::HostStack;
use crate::host_faults;
use crate::observer::{CheckingObserver, Halt, Run, Writes};
use crate::process::Process;

/// The options that the command sends to the checker in each process.
#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    /// The kernel to check, or `None` for all.
    pub kernel: Option<String>,
    pub checks: Vec<Check>,
    /// Whether unordered stores of the same value count as a race.
    pub reports_same_values: bool,
    pub max_shadow_bytes: usize,
    /// Whether a program runs beside the kernels, as opposed to a PTX file or a capture.
    pub has_host: bool,
    /// Whether each launch ends with digests of the buffers, to compare schedules.
    pub compares_outputs: bool,
}

/// What the checker in a process tells the command.
#[derive(Serialize, Deserialize)]
pub enum Message {
    /// A new finding. A process numbers its findings from 0, in the order in which it sends them.
    Found(Box<Finding>, Distance),
    /// The numbers of earlier findings, each with how many more times it has occurred.
    Repeats(Vec<(usize, u64)>),
    /// A launch has begun, or is still running.
    Progress { launch: u32, kernel: String, started_blocks: u64, blocks: u64 },
    /// A launch has been checked to its end.
    Checked {
        launch: u32,
        shadow_bytes: usize,
        /// Each buffer's name and a hash of its contents, if outputs are compared.
        digests: Vec<(String, u64)>,
    },
    /// A routine of a library such as cuBLAS has been checked.
    Routine,
    /// A launch was given up before its end.
    Unchecked { launch: u32, reason: String },
}

/// What all launches of a kernel with one thread block shape use.
struct Prepared {
    code: Arc<Code>,
    kernel: Kernel,
}

/// The tool behind `ptxrun check`. Each process that uses CUDA has one.
pub struct Checker {
    prepared: PreparedKernels<Prepared>,
    process: Arc<Mutex<Process>>,
}

impl Checker {
    /// Connects to the command, and receives the settings.
    pub fn connect() -> Result<Self> {
        let (outbox, _, settings) = link::connect()?;
        let process = Arc::new(Mutex::new(Process::new(settings, outbox)));
        if process.lock().settings.has_host {
            host_faults::install(&process);
        }
        Ok(Self { prepared: PreparedKernels::default(), process })
    }

    fn prepare(&self, launched: &Launched) -> Result<Arc<Prepared>> {
        self.prepared.get_or_prepare(launched, |listing| {
            let launch = &launched.launch;
            let room = Room { stack_limit: listing.program.stack_limit, shared_gap: SHARED_GAP };
            let program = launched.kernel.decode(room)?;
            let kernel =
                Kernel::for_schedule(Arc::clone(&program), launch.block, launch.seed.is_some())
                    .map_err(|error| launched.kernel.explain(&error))?;
            Ok(Prepared { code: Arc::new(Code::new(listing, program)), kernel })
        })
    }
}

impl Tool for Checker {
    fn emulates(&self) -> bool {
        true
    }

    /// Takes every launch, since even a kernel that is not checked defines memory.
    fn wants(&self, _: &runtime::Kernel) -> bool {
        true
    }

    fn runs_open_kernels(&self) -> bool {
        true
    }

    fn watches_host(&self) -> bool {
        true
    }

    fn host_event(&self, event: HostEvent) {
        if let HostEvent::Allocated(allocation) = event {
            host_faults::cover(allocation);
        }
        // Python may be running, and waiting for the lock, until the stack has been taken.
        let needs_stack = matches!(
            event,
            HostEvent::Allocated(_)
                | HostEvent::Freed(_)
                | HostEvent::BadFree(_)
                | HostEvent::BadArgument(_)
        );
        let stack = if needs_stack { HostStack::capture() } else { HostStack::default() };
        self.process.lock().host_event(event, stack);
    }

    fn call_site(&self) -> Option<CallSite> {
        Some(Arc::new(HostStack::capture()))
    }

    fn run(&self, launched: &Launched, yield_now: Yield) -> Result<()> {
        let Prepared { code, kernel } = &*self.prepare(launched)?;
        let mut process = self.process.lock();
        let number = process.begin(launched, code);
        let mut run = (is_selected(&launched.kernel, process.settings.kernel.as_deref())
            && !launched.kernel.is_open())
        .then(|| Run::new(code, launched, number, &process));
        if let Some(run) = &mut run {
            CheckingObserver { run, process: &mut process }.tell_progress();
        }
        let mut monitor = LockedLaunch { process, run };
        let (grid, outcome) =
            run_launch(launched, kernel, Reconvergence::PostDominator, &mut monitor, yield_now);
        let LockedLaunch { mut process, run } = monitor;
        let outcome = match run {
            Some(run) => conclude(launched, &grid, outcome, run, &mut process),
            None => outcome.map(drop).map_err(|error| launched.kernel.explain(&error)),
        };
        process.stream_clocks[number as usize].1 = true;
        outcome
    }

    fn finish(&self) {
        self.process.lock().report_leaks();
    }
}

/// A launch under way. It holds the process's lock except while it yields, when host events and
/// other launches need it.
struct LockedLaunch<'a> {
    process: MutexGuard<'a, Process>,
    /// The state of the checks, or `None` for a kernel that `--kernel` does not select.
    run: Option<Run<'a>>,
}

impl Monitor for LockedLaunch<'_> {
    fn resume(&mut self, grid: &mut Grid) -> Outcome {
        match &mut self.run {
            Some(run) => {
                run.repeats.forget();
                grid.run(&mut CheckingObserver { run, process: &mut self.process })
            }
            None => grid.run(&mut Writes(&mut self.process.regions)),
        }
    }

    fn suspend(&mut self, yield_now: Yield) -> bool {
        MutexGuard::unlocked(&mut self.process, yield_now)
    }
}

/// Reports how a checked launch ended, and returns the result that the program sees.
fn conclude(
    launched: &Launched,
    grid: &Grid,
    outcome: Outcome,
    mut run: Run,
    process: &mut Process,
) -> Result<()> {
    let mut watcher = CheckingObserver { run: &mut run, process };
    watcher.report_deferred_races();
    watcher.pass_on_prerequisites();
    let outcome = match (outcome, watcher.run.halt.take()) {
        (Ok(_), Some(Halt::Unchecked(reason))) => {
            process.outbox.send(&Message::Unchecked { launch: run.number, reason: reason.clone() });
            process.flush();
            return Err(Error::InvalidValue(reason));
        }
        (Ok(Stop::Paused), _) => {
            watcher.report_livelock(grid);
            let report =
                format!("kernel {}: livelock", runtime::plain_name(launched.kernel.name()));
            Err(Error::Fault {
                kind: FaultKind::Deadlock("its threads poll for ever".into()),
                report,
            })
        }
        (Ok(_), _) => Ok(()),
        (Err(error), _) => {
            if let RunError::Fault(fault) = &error {
                watcher.report_fault(grid, fault);
            }
            Err(launched.kernel.explain(&error))
        }
    };
    process.flush();
    let digests =
        if process.settings.compares_outputs { digests(launched, process) } else { Vec::new() };
    process.outbox.send(&Message::Checked {
        launch: run.number,
        shadow_bytes: run.shadow_bytes,
        digests,
    });
    outcome
}

/// Names and hashes the contents of each live allocation.
fn digests(launched: &Launched, process: &Process) -> Vec<(String, u64)> {
    let launch = &launched.launch;
    let allocations = process.regions.live().filter(|region| region.kind.is_some());
    let digests = allocations.map(|region| {
        let points_there = |it: &runtime::Parameter| {
            launch.parameters[it.offset as usize..].starts_with(&region.start.to_le_bytes())
        };
        let name = match (&region.name, launched.kernel.parameters().iter().position(points_there))
        {
            (Some(name), _) => format!("the variable `{name}`"),
            (_, Some(index)) => format!("the buffer of parameter {index}"),
            _ => format!("the memory at {:#x}", region.start),
        };
        let mut contents = vec![0; region.bytes as usize];
        let mut hasher = DefaultHasher::new();
        let _a_live_region_can_be_read = launch.memory.read(region.start, &mut contents);
        hasher.write(&contents);
        (name, hasher.finish())
    });
    digests.collect()
}
