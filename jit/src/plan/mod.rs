//! Plans how a function runs: its tier, its vector width, where its threads are suspended, and what
//! they keep meanwhile.

mod accumulators;
mod deferral;
mod exchange;
mod inductions;
mod lcssa;
mod ranges;
mod rows;
mod segment;
mod shapes;
mod simple_loop;
mod stack;
mod storage;
mod suspensions;
mod tables;
mod tier;
mod trip_count;
mod width;

use ptxrun_analysis::hooks::{Action, Hooks};
use ptxrun_analysis::{BlockId, Schedule};
use ptxrun_machine::launch::Dim3;
use ptxrun_machine::program::{FunctionId, Program};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

pub use exchange::{Buffers, find_exchange, possible_lanes};
pub use inductions::split_inductions;
pub use ranges::{is_work, split_threads};
pub use rows::Rows;
pub use segment::Start;
pub use shapes::{Flow, Group, Shapes};
pub use simple_loop::SimpleLoop;
pub use stack::{Stack, holds_only_constants};
pub use tables::ThreadTables;
pub use tier::{Tier, WARP_LANES};

use crate::abi::{KERNEL, Variables};
use crate::backend::Backend;
use crate::frontend::{Locations, Translation, translate};
use crate::ir::{Function, Home, Location, Op, Slot, Terminator, ThreadOp, Wait};
use crate::pass_log::{PassLog, Source};
use crate::specialise::{Known, Strips, specialise, unroll};
use storage::Storage;

/// The options under which all routines of a kernel are planned.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub program: &'a Program,
    pub variables: &'a Variables,
    pub shape: Dim3,
    pub backend: Backend,
    pub hooks: &'a Hooks,
    pub source: Option<&'a dyn Source>,
    /// Whether loops test the launch's alarm, by which a timeout or an interrupt stops them.
    pub has_alarm: bool,
    /// Whether to add the probes that a report reads.
    pub probes: bool,
    pub known: Option<&'a Known>,
    /// The index of the vector width to take, among the candidates. The likeliest to win is 0.
    pub width: usize,
    /// Whether the threads are those of one row of the block, which the context names.
    pub one_row: bool,
    /// Whether pointers that the kernel is given separately may be assumed to point into different
    /// allocations.
    pub has_distinct_buffers: bool,
    /// Whether a row of the grid is likely to fill a vector.
    pub has_wide_grid: bool,
}

impl<'a> Setting<'a> {
    pub fn name(self, function: FunctionId) -> &'a str {
        &self.program.functions[function.0 as usize].name
    }

    pub fn pass_log(self, function: FunctionId, locations: &'a Locations) -> PassLog<'a> {
        PassLog {
            hooks: self.hooks,
            backend: self.backend,
            source: self.source,
            function: self.name(function),
            locations,
        }
    }
}

/// A kernel, or a function that is called without being inlined, with the plan for running it.
pub struct Routine {
    pub id: FunctionId,
    pub function: Function,
    pub locations: Locations,
    pub frame_bytes: u32,
    pub stack: Stack,
    /// The shape of the block, or of the longest strip.
    pub shape: Dim3,
    pub known: Option<Known>,
    pub buffers: Buffers,
    pub deferred: Option<deferral::Deferred>,
    strips: Option<Strips>,
    pub backend: Backend,
    pub tier: Tier,
    pub lanes: u32,
    /// The number of candidates for the vector width.
    pub widths: usize,
    /// The lanes that make one access together. It is less than `lanes` if a vector holds several
    /// rows of the block.
    pub row_lanes: u32,
    /// The entry, and then each place where a thread resumes, in the order of the schedule. Running
    /// the earliest first lets diverged lanes reconverge.
    pub points: Vec<ResumePoint>,
    point_at: FxHashMap<BlockId, usize>,
    pub storage: Storage,
    pub transfer_bytes: u32,
    pub can_wait: bool,
    pub reads_block_index: [bool; 3],
}

/// A block at which a segment starts, and what a thread waits for before it.
pub struct ResumePoint {
    block: BlockId,
    pub wait: Option<Wait>,
}

/// How a thread left a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The thread has ended. Generated code records nothing for this outcome.
    Exited,
    Returned,
    Suspended(usize),
}

impl Outcome {
    pub fn code(self) -> u32 {
        match self {
            Self::Exited => 0,
            Self::Returned => u32::MAX,
            Self::Suspended(point) => point as u32,
        }
    }

    pub fn from_code(code: u32) -> Self {
        match code {
            0 => Self::Exited,
            u32::MAX => Self::Returned,
            point => Self::Suspended(point as usize),
        }
    }
}

impl Routine {
    /// Returns the instruction at or near which a thread resumes.
    pub fn location_of(&self, point: usize) -> Option<Location> {
        let ResumePoint { block, wait } = &self.points[point];
        let blocks = &self.function.blocks;
        let next = |&block: &BlockId| blocks[block].terminator.targets().first().copied();
        let ahead = std::iter::successors(Some(*block), next).take(blocks.len());
        let mut values = ahead.flat_map(|block| &blocks[block].nodes);
        wait.and_then(Wait::location)
            .or_else(|| values.find_map(|&value| self.function[value].origin))
    }

    pub fn new(setting: Setting, id: FunctionId) -> Self {
        let Setting { program, mut shape, known, .. } = setting;
        let Translation { mut function, locations, frame_bytes } = translate(setting, id);
        let pass_log = setting.pass_log(id, &locations);
        let mut strips = None;
        let buffers = Buffers::new(&function, setting.has_distinct_buffers);
        if id == KERNEL {
            (function, strips) = specialise(function, setting, &buffers, pass_log);
            shape = strips.as_ref().map_or(shape, |strips| Dim3::new(strips.threads, 1, 1));
        }
        let function = unroll(function, known, pass_log);
        let function = accumulators::keep_accumulators_in_memory(function, pass_log);
        let (mut function, mut flow) = into_lcssa(split_inductions(function, pass_log));

        let pass = pass_log.start("choose-tier");
        let spins = suspensions::spins(&function, &flow);
        let tier = match spins.iter().flatten().next() {
            _ if id != KERNEL => Err((None, "the function is called without being inlined")),
            Some(&(_, origin)) => Err((origin, "a loop may wait for another thread")),
            None => tier::fast_tier(&function, &flow),
        };
        let tier = tier.unwrap_or_else(|(origin, reason)| {
            pass.remark(Action::Declined, origin, || format!("the fast tier, because {reason}"));
            Tier::General
        });
        let mut widths = match tier == Tier::General
            || program.assumes_lockstep
            || tier::needs_lockstep(&function)
            || width::calls_warp_routine(&function)
        {
            true => smallvec![WARP_LANES],
            false => width::choose_lanes(&function, &flow, shape, setting.backend),
        };
        let in_step = WARP_LANES.min((shape.volume() as u32).next_power_of_two());
        // Strips need no test, since blocks are merged only if their lanes exchange nothing.
        if widths.iter().any(|&lanes| lanes < in_step)
            && strips.is_none()
            && let Some(value) = find_exchange(&function, &flow, shape, &buffers)
        {
            pass.remark(Action::Declined, function[value].origin, || {
                "narrow vectors, because the lanes of a warp may exchange data".into()
            });
            widths.retain(|&mut lanes| lanes >= in_step);
            widths
                .extend(widths.is_empty().then_some(in_step.max(setting.backend.register_lanes())));
        }
        let lanes = widths[setting.width.min(widths.len() - 1)];
        let row_lanes = width::row_lanes(shape, lanes, setting.backend);
        pass.remark(Action::Created, None, || match lanes {
            1 => "scalar code, because the loops are uneven and mostly gather".into(),
            _ => format!("vectors of {lanes} threads"),
        });
        pass.end(&function);
        if tier == Tier::General {
            let polling: Vec<_> = spins.iter().map(|it| it.map(|(spin, _)| spin)).collect();
            (function, flow) =
                into_lcssa(suspensions::add_suspensions(&function, &flow, &polling, pass_log));
        }

        let points = resume_points(&function, &flow);
        let blocks: Vec<_> = points.iter().map(|point| point.block).collect();
        let pass = pass_log.start("plan-storage");
        let sizes = [shape.volume() as u32, lanes, row_lanes];
        let storage = Storage::new(&function, &flow, &blocks, tier, sizes, &pass);
        pass.end(&function);
        let waits = |point: &ResumePoint| match point.wait {
            Some(Wait::Call { .. }) => program.polling().has_spins(),
            wait => wait == Some(Wait::Poll),
        };
        Self {
            id,
            stack: if id == KERNEL {
                Stack::of_kernel(&function, lanes)
            } else {
                Stack::Interleaved
            },
            storage,
            deferred: (tier != Tier::General)
                .then(|| deferral::deferred_additions(&function, &buffers))
                .flatten(),
            point_at: blocks.iter().enumerate().map(|(point, &block)| (block, point)).collect(),
            transfer_bytes: transfer_bytes(&function),
            reads_block_index: [0, 1, 2]
                .map(|axis| function.values().any(|it| function.is_block_index(it, axis))),
            can_wait: points.iter().any(waits),
            backend: setting.backend.for_code(&function, lanes),
            function,
            locations,
            frame_bytes,
            shape,
            known: known.cloned(),
            buffers,
            strips,
            tier,
            lanes,
            widths: widths.len(),
            row_lanes,
            points,
        }
    }

    pub fn strips(&self) -> Option<&Strips> {
        self.strips.as_ref()
    }

    pub fn has_thread_loop(&self) -> bool {
        self.tier != Tier::General && self.shape.volume() > self.lanes.into()
    }

    pub fn pass_log<'a>(&'a self, setting: Setting<'a>) -> PassLog<'a> {
        Setting { backend: self.backend, ..setting }.pass_log(self.id, &self.locations)
    }
}

pub fn into_lcssa(mut function: Function) -> (Function, Flow) {
    let flow = Flow::new(&function);
    lcssa::form_lcssa(&mut function, &flow);
    (function, flow)
}

fn resume_points(function: &Function, flow: &Flow) -> Vec<ResumePoint> {
    let mut points = vec![ResumePoint { block: BlockId::ENTRY, wait: None }];
    for block in &function.blocks {
        if let Terminator::Suspend(wait, block) = block.terminator {
            points.push(ResumePoint { block, wait: Some(wait) });
        }
    }
    let order = Schedule::new(&flow.cfg, &flow.tree, |_| false);
    points.sort_by_key(|point| order.position(point.block));
    points
}

fn transfer_bytes(function: &Function) -> u32 {
    let offsets = function.values().filter_map(|value| match function[value].op {
        Op::Thread(ThreadOp::Save(slot) | ThreadOp::Restore(slot))
            if slot.home == Home::Transfer =>
        {
            Some(slot.offset)
        }
        _ => None,
    });
    offsets.fold(Slot::message(0).offset, u32::max) + Slot::ROW_BYTES
}
