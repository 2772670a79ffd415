//! One type for a kernel that is ready for any of the engines, and one for what runs its blocks.

use std::sync::Arc;

use ptxrun_jit::Support;
use ptxrun_machine::cluster::ClusterRunner;
use ptxrun_machine::engine::{BlockRunner, Position, Progress, RunError};
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::program::Program;
use ptxrun_machine::space::Space;

use crate::audit::Audited;
use crate::interim::{Estimate, Interim};
use crate::module::Placement;
use crate::origins::Origins;
use crate::{Engine, ParsedModule};

/// The names of the passes that a launch may run. The emulator has none.
pub const COMPILER_PASSES: &[&str] = ptxrun_jit::PASSES;

/// A kernel made ready for one engine and one block shape.
pub(crate) enum Executable {
    Audit(Audited),
    Emulator(ptxrun_emulator::Kernel),
    Interim(Interim),
    Jit(Arc<ptxrun_jit::Kernel>),
}

impl Executable {
    /// Prepares a kernel for its first launch with a block shape.
    pub fn new(
        module: &ParsedModule,
        program: Arc<Program>,
        launch: &Launch,
    ) -> Result<Self, RunError> {
        let block = launch.block;
        let Placement { options, hooks, compiling, variables, .. } = &module.placement;
        let hooks = hooks.lock().clone();
        let choices = options.jit_choices();
        let source = &module.source;
        let origins = |program: &Program| {
            Arc::new(Origins::new(&source.text, &source.lines(), &module.parsed, program))
        };
        // Only the emulator can take in a function while a block runs. It also spares the minutes
        // that NCCL's kernels would take to compile, which do little but copy and wait.
        match if program.is_open() { Engine::Emulator } else { options.engine } {
            Engine::Audit => {
                Audited::new(program.clone(), block, choices.backend, origins(&program))
                    .map(Self::Audit)
            }
            Engine::Emulator => ptxrun_emulator::Kernel::for_schedule(
                program,
                block,
                options.schedule_seed().is_some(),
            )
            .map(Self::Emulator),
            Engine::Jit => {
                let global = module.variables().filter(|(it, _)| it.space == Space::Global);
                let estimate = (hooks.is_empty() && options.may_put_off_compiling())
                    .then(|| Estimate::of(&program, global.map(|(it, _)| it.size).sum()));
                let support = Support {
                    arena: variables.arena(),
                    cache: compiling.cache.clone(),
                    helpers: compiling.helpers.clone(),
                    listeners: (!hooks.is_empty()).then(|| (hooks, origins(&program) as _)),
                };
                let jit = Arc::new(ptxrun_jit::Kernel::new(
                    Arc::clone(&program),
                    block,
                    choices,
                    support,
                ));
                let estimate = estimate.filter(|it| !jit.is_compiled() && it.admits(launch));
                let interim = estimate.and_then(|it| Interim::new(&program, block, &jit, it));
                Ok(interim.map_or_else(|| Self::compiled(jit, launch), Self::Interim))
            }
        }
    }

    fn compiled(kernel: Arc<ptxrun_jit::Kernel>, launch: &Launch) -> Self {
        kernel.compile(launch);
        Self::Jit(kernel)
    }

    /// Returns what takes this one's place from a launch on, if anything does.
    pub fn successor(&self, module: &ParsedModule, launch: &Launch) -> Option<Self> {
        let Self::Interim(interim) = self else { return None };
        (!interim.admits(launch, &module.placement.compiling))
            .then(|| Self::compiled(Arc::clone(&interim.jit), launch))
    }

    pub fn emulated(&self) -> Option<&ptxrun_emulator::Kernel> {
        if let Self::Emulator(kernel) = self { Some(kernel) } else { None }
    }

    pub fn can_wait(&self) -> bool {
        match self {
            Self::Audit(kernel) => kernel.emulated.can_wait(),
            Self::Emulator(kernel) => kernel.can_wait(),
            Self::Interim(kernel) => kernel.can_wait,
            Self::Jit(kernel) => kernel.can_wait(),
        }
    }

    pub fn runner<'a>(&'a self, program: &'a Program, launch: &'a Launch) -> Runner<'a> {
        match launch.cluster_shape() {
            Dim3::ONE => Runner::Block(self.block_runner(launch)),
            _ => Runner::Cluster(ClusterRunner::new(program, launch, self.can_wait(), || {
                self.block_runner(launch)
            })),
        }
    }

    fn block_runner<'a>(&'a self, launch: &'a Launch) -> Box<dyn BlockRunner + 'a> {
        match self {
            Self::Audit(kernel) => kernel.runner(launch),
            Self::Emulator(kernel) => kernel.runner(launch),
            Self::Interim(kernel) => kernel.runner(launch),
            Self::Jit(kernel) => kernel.runner(launch),
        }
    }
}

/// Runs the unit that a grid hands out: a thread block, or a cluster of several.
pub(crate) enum Runner<'a> {
    Block(Box<dyn BlockRunner + 'a>),
    Cluster(ClusterRunner<'a>),
}

impl Runner<'_> {
    pub fn start(&mut self, index: Dim3) {
        match self {
            Self::Block(runner) => runner.start(index),
            Self::Cluster(runner) => runner.start(index),
        }
    }

    pub fn positions(&self) -> Vec<Position> {
        match self {
            Self::Block(runner) => runner.positions(),
            Self::Cluster(runner) => runner.positions(),
        }
    }

    pub fn resume(&mut self) -> Result<Progress, RunError> {
        match self {
            Self::Block(runner) => runner.resume(),
            Self::Cluster(runner) => runner.resume(),
        }
    }
}
