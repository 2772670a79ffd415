//! What the JIT's analyses know about a kernel, in terms of its instructions.

mod outline;

use std::collections::BTreeSet;

use ptxrun_analysis::hooks::Hooks;
use ptxrun_analysis::uniformity::Shape;
use ptxrun_machine::launch::Dim3;
use ptxrun_machine::program::{FunctionId, Program, Register, Site};
use rustc_hash::FxHashMap;

use crate::abi::KERNEL;
use crate::backend::Backend;
use crate::ir::{Function, Home, Location, Op, Probe, ThreadOp, Wait};
use crate::pass_log::Source;
use crate::plan::{Flow, Group, Routine, Setting, Shapes, Start, Tier, WARP_LANES, into_lcssa};
use crate::vectorise::Addresses;

pub use crate::vectorise::Pattern;

/// An instruction, then the inlined calls around it. The last is in the kernel, or in a function
/// that is called without being inlined; what is said of such a function holds for every call of
/// it.
pub type Chain = Vec<Site>;

/// The JIT's findings about a kernel. Instructions that can never run are left out.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub general_tier: bool,
    /// The back end that compiles the kernel's own routine.
    pub backend: &'static str,
    /// The number of threads in a vector, which is 1 in scalar code.
    pub lanes: u32,
    /// The number of neighbouring threads for which the accesses are described.
    pub compared_lanes: u32,
    pub values: Vec<ValueReport>,
    pub branches: Vec<BranchReport>,
    pub accesses: Vec<AccessReport>,
    pub phases: Vec<PhaseReport>,
    pub crossings: Vec<CrossingReport>,
}

/// A register after an instruction that writes it, among the running lanes of a warp.
#[derive(Clone, Debug)]
pub struct ValueReport {
    pub at: Chain,
    pub register: Register,
    pub shape: Shape,
}

/// A guarded jump, exit or return, or a `brx.idx`, among the running lanes of a warp.
#[derive(Clone, Debug)]
pub struct BranchReport {
    pub at: Chain,
    pub divergent: bool,
    /// The instruction whose result first differs between lanes.
    pub cause: Option<Chain>,
}

/// A load, store or atomic, among the lanes of one vector.
#[derive(Clone, Debug)]
pub struct AccessReport {
    pub at: Chain,
    pub pattern: Pattern,
    /// The instruction whose result scatters the lanes.
    pub cause: Option<Chain>,
}

/// The code from the start of a function, or from a barrier or call, to the next ones.
#[derive(Clone, Debug)]
pub struct PhaseReport {
    pub function: FunctionId,
    pub starts_after: Option<Chain>,
    /// The generated loop nest, in a notation like C.
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct CrossingReport {
    pub barrier: Chain,
    /// The instruction that makes the value, or one of them.
    pub value: Option<Chain>,
    pub kept: Kept,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kept {
    /// One copy serves the whole block.
    Shared,
    Recomputed,
    Private,
}

pub fn report(program: &Program, block: Dim3, backend: Backend, source: &dyn Source) -> Report {
    report_with_hooks(program, block, backend, source, &Hooks::default())
}

/// The hooks hear the passes as far as they run: up to the cutting of each phase.
pub fn report_with_hooks(
    program: &Program,
    block: Dim3,
    backend: Backend,
    source: &dyn Source,
    hooks: &Hooks,
) -> Report {
    let setting = Setting {
        program,
        variables: &Default::default(),
        shape: block,
        backend,
        hooks,
        source: Some(source),
        has_alarm: false,
        probes: false,
        known: None,
        width: 0,
        one_row: false,
        has_distinct_buffers: true,
        has_wide_grid: false,
    };
    let mut report = Report::default();
    let mut found = BTreeSet::from([KERNEL]);
    let mut work = vec![KERNEL];
    while let Some(function) = work.pop() {
        let routine = Routine::new(setting, function);
        // Scalar code has no lanes to compare, but how its accesses would lie is still of interest.
        let lanes = routine.lanes.max(setting.backend.register_lanes());
        if function == KERNEL {
            report.general_tier = routine.tier == Tier::General;
            report.backend = routine.backend.name();
            report.lanes = routine.lanes;
            report.compared_lanes = lanes;
        }
        for point in &routine.points {
            if let Some(Wait::Call { callee, .. }) = point.wait
                && found.insert(callee)
            {
                work.push(callee);
            }
        }
        report.add_phases(setting, &routine);
        report.add_probes(
            Setting { probes: true, hooks: &Hooks::default(), ..setting },
            function,
            lanes,
        );
    }
    report
}

/// The shape that a probe has found, and the instruction that makes it vary.
type Finding = (Shape, Option<Location>);

impl Report {
    fn add_phases(&mut self, setting: Setting, routine: &Routine) {
        let chain = |location: Location| routine.locations.chain(location).collect::<Chain>();
        for (index, point) in routine.points.iter().enumerate() {
            // The general tier's other segments repeat this code, for lanes that had to wait within
            // it.
            if matches!(point.wait, Some(Wait::Collective(..) | Wait::Poll | Wait::Join)) {
                continue;
            }
            let starts_after = point.wait.and_then(Wait::location).map(chain);
            let text = outline::outline(routine, index, routine.pass_log(setting));
            self.phases.push(PhaseReport { function: routine.id, starts_after, text });
            let Some(
                Wait::Block(_, barrier)
                | Wait::Warpgroup(barrier)
                | Wait::Barrier { location: barrier, .. },
            ) = point.wait
            else {
                continue;
            };
            for &value in routine.storage.live[index]
                .iter()
                .filter(|&&value| routine.function.constant(value).is_none())
            {
                let kept = match routine.storage.slots.get(&value).map(|slot| slot.home) {
                    None => Kept::Recomputed,
                    Some(Home::Block { .. }) => Kept::Shared,
                    Some(_) => Kept::Private,
                };
                if let Some(origin) = routine.function.origin(value) {
                    self.crossings.push(CrossingReport {
                        barrier: chain(barrier),
                        value: Some(chain(origin)),
                        kept,
                    });
                }
            }
        }
    }

    fn add_probes(&mut self, setting: Setting, function: FunctionId, lanes: u32) {
        let routine = Routine::new(setting, function);
        let mut order = Vec::new();
        let mut findings = FxHashMap::<_, Finding>::default();
        let mut examine = |function: &Function, flow: &Flow| {
            let [in_warp, in_vector] =
                [WARP_LANES, lanes].map(|lanes| Shapes::new(function, flow, Group::Vector(lanes)));
            let addresses = Addresses::new(function, flow, &in_vector);
            for node in function.values().map(|value| &function[value]) {
                let Op::Thread(ThreadOp::Probe(probe, location)) = node.op else { continue };
                let probed = node.args[0];
                let finding = match probe {
                    Probe::Write(_) => (in_warp.of(probed), None),
                    Probe::Branch => {
                        (in_warp.of(probed), in_warp.divergence_cause(function, probed))
                    }
                    Probe::Address(_) => match addresses.stride(probed) {
                        Some(stride) => (Shape::Affine { stride, alignment: 0 }, None),
                        None => (Shape::Varying, addresses.scattering_cause(probed).1),
                    },
                };
                let known = findings.entry((probe, location)).or_insert_with(|| {
                    order.push((probe, location));
                    finding
                });
                *known = (known.0.join(finding.0), known.1.or(finding.1));
            }
        };
        if routine.tier == Tier::General {
            // Lanes that resume together may have been suspended at different times.
            for point in 0..routine.points.len() {
                let (segment, flow) =
                    into_lcssa(routine.segment(Start::at(point), routine.pass_log(setting)));
                examine(&segment, &flow);
            }
        } else {
            examine(&routine.function, &Flow::new(&routine.function));
        }

        let chain = |location: Location| routine.locations.chain(location).collect::<Chain>();
        order.sort_by_key(|&(_, location)| location.0);
        for (probe, location) in order {
            let (shape, cause) = findings[&(probe, location)];
            let at = chain(location);
            let cause = cause.map(chain);
            match probe {
                Probe::Write(register) => self.values.push(ValueReport { at, register, shape }),
                Probe::Branch => {
                    self.branches.push(BranchReport { at, divergent: !shape.is_uniform(), cause })
                }
                Probe::Address(access) => {
                    self.accesses.push(AccessReport {
                        at,
                        pattern: Pattern::new(access, shape.stride()),
                        cause,
                    });
                }
            }
        }
    }
}
