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

#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    /// All, without a name.
    pub kernel: Option<String>,
    pub reconvergence: Policy,
    /// The block and the warp whose timeline is kept.
    pub followed: ([u32; 3], usize),
}

/// Sent as each launch ends, so a process that is killed loses only the one under way.
#[derive(Serialize, Deserialize)]
pub struct Message {
    /// Names the kernel within its process.
    pub(crate) number: usize,
    /// Comes with its first launch.
    pub(crate) kernel: Option<Box<Kernel>>,
    /// By instruction.
    pub(crate) counts: Vec<(u32, Packed)>,
}

pub struct Profiler {
    settings: Settings,
    outbox: Outbox<Message>,
    listings: Listings,
    /// By listing, each with whether the command has been told of it.
    known: Mutex<HashMap<usize, (Arc<Code>, bool)>>,
}

impl Profiler {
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
        let (code, is_told) = self
            .known
            .lock()
            .entry(number)
            .or_insert_with(|| (Arc::new(Code::new(listing)), false))
            .clone();
        let timeline =
            (!is_told).then(|| Timeline { block, warp, runs: Vec::new(), is_cut_short: false });
        let mut counter = Counter::new(&code, launch.block, timeline);
        let policy = match reconvergence {
            Policy::PostDominator => Reconvergence::PostDominator,
            Policy::ThreadFrontier => Reconvergence::ThreadFrontier,
            Policy::None => Reconvergence::None,
        };
        let (_, outcome) =
            run_launch(launched, launched.emulated()?, policy, &mut counter, yield_now);

        let triple = |Dim3 { x, y, z }| [x, y, z];
        let is_told = self
            .known
            .lock()
            .insert(number, (Arc::clone(&code), true))
            .is_some_and(|(_, is_told)| is_told);
        let kernel = (!is_told).then(|| {
            let timeline = counter.timeline.take().filter(|timeline| !timeline.runs.is_empty());
            Box::new(Kernel {
                grid: triple(launch.grid),
                block: triple(launch.block),
                timeline,
                ..code.describe(reconvergence)
            })
        });
        self.outbox.send(&Message { number, kernel, counts: counter.totals() });
        outcome.map(drop).map_err(|error| launched.kernel.explain(&error))
    }
}
