//! The counting, as a tool of the runtime.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use ptxrun_emulator::{AccessKind, Observer, Reconvergence, Step, Stretch};
use ptxrun_machine::program::{FunctionId, Order};
use ptxrun_machine::space::Space;
use ptxrun_observe::link::{self, Outbox};
use ptxrun_observe::{
    Executions, Listing, Listings, ModuleListing, is_library, is_selected, run_launch,
};
use ptxrun_runtime::tool::{Launched, Tool, Yield};
use ptxrun_runtime::{Kernel, ParsedModule, Result};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::probes::{Kind, Point, Probe, probes};

/// The options that the command sends to each process.
#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    /// The kernel whose launches count, or `None` for all.
    pub kernel: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Message {
    /// The process has an executable or a library with device code, which it may never load.
    Binary(PathBuf),
    /// A module has been loaded. A process numbers the points of all its modules in order.
    Points(Vec<Point>),
    /// A launch has ended, and adds these counts to the points with these numbers.
    Counts(Vec<(usize, u64)>),
}

/// Tells the command of a file that has registered device code. It needs no device, since that code
/// counts as not covered even if the process never calls CUDA.
pub fn note_binary(path: PathBuf) -> Result<()> {
    static NOTED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    if !is_library(&path.to_string_lossy()) && NOTED.lock().insert(path.clone()) {
        link::connect::<_, Settings>()?.0.send(&Message::Binary(path));
    }
    Ok(())
}

/// How a kernel's instructions give the count of one point.
struct Reading {
    number: usize,
    /// The [`Listing::index`] of each instruction.
    instructions: Vec<usize>,
    /// For a branch, whether the threads that take it count, or the others.
    is_taken: Option<bool>,
}

#[derive(Default)]
struct Known {
    points: usize,
    /// The number of each module's first point, and its probes, by the address of its listing.
    modules: FxHashMap<usize, (usize, Vec<Probe>)>,
    /// The readings of each kernel, by its listing's number.
    kernels: FxHashMap<usize, Arc<[Reading]>>,
}

/// The tool behind `ptxrun coverage`. Each process that uses CUDA has one.
pub struct Recorder {
    settings: Settings,
    outbox: Outbox<Message>,
    listings: Listings,
    known: Mutex<Known>,
}

impl Known {
    /// Returns the number of a module's first point and its probes, and tells the command of new ones.
    fn module(
        &mut self,
        module: &Arc<ModuleListing>,
        outbox: &Outbox<Message>,
    ) -> &(usize, Vec<Probe>) {
        self.modules.entry(Arc::as_ptr(module).addr()).or_insert_with(|| {
            let probes = probes(module);
            outbox.send(&Message::Points(probes.iter().map(|it| it.point.clone()).collect()));
            self.points += probes.len();
            (self.points - probes.len(), probes)
        })
    }

    fn readings(&mut self, listing: &Listing, outbox: &Outbox<Message>) -> Arc<[Reading]> {
        if let Some(readings) = self.kernels.get(&listing.number) {
            return Arc::clone(readings);
        }
        let mut indices = FxHashMap::default();
        for (function, listed) in (0..).map(FunctionId).zip(&listing.functions) {
            let instructions = listing.ptx_instructions(function);
            indices.extend(
                instructions
                    .map(|(statement, site, _)| ((listed.id, statement), listing.index(site))),
            );
        }
        let (first, probes) = self.module(&listing.module, outbox);
        let readings = (*first..).zip(probes).filter_map(|(number, probe)| {
            let index = |&statement: &u32| indices.get(&(probe.function, statement)).copied();
            let is_taken = if let Kind::Branch { is_taken, .. } = probe.point.kind {
                Some(is_taken)
            } else {
                None
            };
            Some(Reading {
                number,
                instructions: probe.statements.iter().map(index).collect::<Option<_>>()?,
                is_taken,
            })
        });
        let readings = readings.collect();
        Arc::clone(self.kernels.entry(listing.number).or_insert(readings))
    }
}

impl Recorder {
    /// Connects to the command, and receives the settings.
    pub fn connect() -> Result<Self> {
        let (outbox, _, settings) = link::connect()?;
        Ok(Self { settings, outbox, listings: Listings::default(), known: Mutex::default() })
    }
}

impl Tool for Recorder {
    fn emulates(&self) -> bool {
        true
    }

    fn needs_whole_modules(&self) -> bool {
        true
    }

    fn module_loaded(&self, module: &Arc<ParsedModule>) {
        self.known.lock().module(&self.listings.of_module(module), &self.outbox);
    }

    fn wants(&self, kernel: &Kernel) -> bool {
        !kernel.module().parsed().files.is_empty()
            && is_selected(kernel, self.settings.kernel.as_deref())
    }

    fn run(&self, launched: &Launched, yield_now: Yield) -> Result<()> {
        let listing = &*self.listings.of(launched)?;
        let readings = self.known.lock().readings(listing, &self.outbox);
        let mut counter = Counter {
            listing,
            first: 0,
            executions: Executions::new(listing.length),
            taken: vec![0; listing.length],
        };
        let (_, outcome) = run_launch(
            launched,
            launched.emulated()?,
            Reconvergence::PostDominator,
            &mut counter,
            yield_now,
        );

        let totals = counter.executions.totals();
        let counts = readings.iter().filter_map(|reading| {
            let threads = reading.instructions.iter().map(|&index| match reading.is_taken {
                None => totals[index][1],
                Some(true) => counter.taken[index],
                Some(false) => totals[index][1] - counter.taken[index],
            });
            Some((reading.number, threads.max().filter(|&count| count > 0)?))
        });
        self.outbox.send(&Message::Counts(counts.collect()));
        outcome.map(drop).map_err(|error| launched.kernel.explain(&error))
    }
}

struct Counter<'a> {
    listing: &'a Listing,
    /// The [`Listing::index`] of the running function's first instruction.
    first: usize,
    executions: Executions,
    /// The threads that have taken each branch.
    taken: Vec<u64>,
}

impl Observer for Counter<'_> {
    const EACH_INSTRUCTION: bool = false;
    const SYNCHRONISATION: bool = false;
    const PRODUCT_TILES: bool = false;

    #[inline(always)]
    fn strand_resumed(&mut self, stretch: Stretch) {
        self.first = self.listing.function(stretch.first).first;
    }

    #[inline(always)]
    fn stretch_executed(&mut self, stretch: Stretch) {
        self.executions.add(self.first + stretch.first.pc as usize, stretch);
    }

    #[inline(always)]
    fn wants_access(&self, _: AccessKind, _: Space, _: Order) -> bool {
        false
    }

    #[inline(always)]
    fn branch(&mut self, step: &Step, lanes: u32, _: u32) {
        self.taken[self.first + step.site.pc as usize] += u64::from(lanes.count_ones());
    }
}
