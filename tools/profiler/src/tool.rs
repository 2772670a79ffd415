//! The profiler as a tool of the runtime.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use ptxrun_emulator::Reconvergence;
use ptxrun_observe::link::{self, Outbox};
use ptxrun_observe::{Listings, is_selected, run_launch};
use ptxrun_runtime::tool::{Launched, Tool, Yield};
use ptxrun_runtime::{self as runtime, Dim3, Result};
use serde::{Deserialize, Serialize};

use crate::code::Code;
use crate::counter::Counter;
use crate::model::{Kernel, Packed, Policy, Timeline};
use ptxrun_machine::WARP_SIZE;

/// The options that the command sends to the profiler in each process.
#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    /// The kernel to profile, or `None` for all.
    pub kernel: Option<String>,
    pub reconvergence: Policy,
    /// The thread block and the warp whose timeline is recorded.
    pub followed: ([u32; 3], usize),
}

/// The counts of one launch. They are sent as it ends, so a process that is killed loses only the
/// launch under way.
#[derive(Serialize, Deserialize)]
pub struct Message {
    /// The number that identifies the kernel within its process.
    pub(crate) number: usize,
    /// The kernel's description, which comes with its first launch only.
    pub(crate) kernel: Option<Box<Kernel>>,
    /// The index and the counts of each PTX instruction that has run.
    pub(crate) counts: Vec<(u32, Packed)>,
}

/// The tool behind `ptxrun profile`. Each process that uses CUDA has one.
pub struct Profiler {
    settings: Settings,
    outbox: Outbox<Message>,
    listings: Listings,
    /// Each kernel by its listing's number, with whether the command has its description.
    known: Mutex<HashMap<usize, (Arc<Code>, bool)>>,
}

impl Profiler {
    /// Connects to the command, and receives the settings.
    pub fn connect() -> Result<Self> {
        let (outbox, _, settings) = link::connect()?;
        Ok(Self { settings, outbox, listings: Listings::default(), known: Mutex::default() })
    }
}

impl Tool for Profiler {
    fn emulates(&self) -> bool {
        true
    }

    fn wants(&self, kernel: &runtime::Kernel) -> bool {
        is_selected(kernel, self.settings.kernel.as_deref())
    }

    fn run(&self, launched: &Launched, yield_now: Yield) -> Result<()> {
        let listing = self.listings.of(launched)?;
        let launch = &launched.launch;
        let number = listing.number;
        let Settings { reconvergence, followed: (block, warp), .. } = self.settings.clone();
        let (code, is_described) = self
            .known
            .lock()
            .entry(number)
            .or_insert_with(|| (Arc::new(Code::new(listing)), false))
            .clone();
        let timeline = (!is_described).then(|| Timeline {
            block,
            warp,
            runs: Vec::new(),
            is_cut_short: false,
        });
        let mut counter = Counter::new(&code, launch.block, timeline);
        let policy = match reconvergence {
            Policy::PostDominator => Reconvergence::PostDominator,
            Policy::ThreadFrontier => Reconvergence::ThreadFrontier,
            Policy::None => Reconvergence::None,
        };
        let (_, outcome) =
            run_launch(launched, launched.emulated()?, policy, &mut counter, yield_now);

        let triple = |Dim3 { x, y, z }| [x, y, z];
        // Another launch of the kernel may have ended while this one yielded.
        let is_described = self
            .known
            .lock()
            .insert(number, (Arc::clone(&code), true))
            .is_some_and(|(_, is_described)| is_described);
        let threads = launch.block.volume() as u32;
        let blocks = launched.kernel.occupancy(threads, launch.dynamic_shared_bytes.into())?.max(1);
        let warps = blocks * threads.div_ceil(WARP_SIZE as u32);
        let kernel = (!is_described).then(|| {
            let timeline = counter.timeline.take().filter(|timeline| !timeline.runs.is_empty());
            Box::new(Kernel {
                grid: triple(launch.grid),
                block: triple(launch.block),
                occupancy: f64::from(warps) / f64::from(launch.multiprocessor_warps),
                timeline,
                ..code.describe(reconvergence)
            })
        });
        self.outbox.send(&Message { number, kernel, counts: counter.totals() });
        outcome.map(drop).map_err(|error| launched.kernel.explain(&error))
    }
}
