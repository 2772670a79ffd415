//! Compiles kernels to vector code, in which CUDA threads are SIMD lanes.
//!
//! ```text
//! frontend ─► specialise ─► plan ─► vectorise ─► backend      each on the SSA of `ir`, tidied by `optimise`
//! ```
//!
//! A kernel is cut into segments wherever its threads can be suspended, and each segment is compiled when
//! it first runs. `run` drives them. Only launches that have run for a while are specialised.
//!
//! Internal to ptxrun: this API changes without notice.

mod backend;
mod expand;
mod frontend;
mod ir;
mod journal;
mod optimise;
mod plan;
mod report;
mod run;
mod specialise;
mod vectorise;
mod version;

use std::sync::Arc;

use ptxrun_analysis::hooks::Hooks;
use ptxrun_machine::engine::{BlockRunner, RunError};
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::program::{FunctionId, Program};

use specialise::Specialiser;
use version::{Recipe, Version};

pub use backend::Backend;
pub use journal::{PASSES, Source};
pub use report::*;
pub use specialise::Policy;

const KERNEL: FunctionId = FunctionId(0);

/// A kernel for one block shape.
pub struct Kernel {
    general: Version,
    specialiser: Specialiser,
}

/// What a user can choose about the code.
#[derive(Clone, Copy, Debug)]
pub struct Choices {
    pub backend: Backend,
    pub policy: Policy,
    /// Whether loops look at the launch's alarm.
    pub has_alarm: bool,
}

impl Kernel {
    pub fn new(program: Arc<Program>, shape: Dim3, choices: Choices) -> Result<Self, RunError> {
        let Choices { backend, policy, has_alarm } = choices;
        Self::compile(
            Recipe { program, shape, backend, has_alarm, hooks: Hooks::default(), source: None },
            policy,
        )
    }

    /// The hooks hear of each segment when it is compiled, on the thread that first runs it.
    pub fn with_hooks(
        program: Arc<Program>,
        shape: Dim3,
        Choices { backend, policy, has_alarm }: Choices,
        hooks: Hooks,
        source: Arc<dyn Source>,
    ) -> Result<Self, RunError> {
        // What the hooks hear must not depend on the clock.
        let policy = if policy == Policy::WhenHot { Policy::Never } else { policy };
        Self::compile(Recipe { program, shape, backend, has_alarm, hooks, source: Some(source) }, policy)
    }

    fn compile(recipe: Recipe, policy: Policy) -> Result<Self, RunError> {
        Ok(Self { general: Version::new(recipe, None, 0)?, specialiser: Specialiser::new(policy) })
    }

    /// If not, no block ever yields, except to the others of its cluster.
    pub fn can_wait(&self) -> bool {
        self.general.routine().can_wait
    }

    /// The launch must have the block shape that the kernel was made for.
    pub fn runner<'a>(&'a self, launch: &'a Launch) -> Box<dyn BlockRunner + 'a> {
        assert_eq!(launch.block, self.general.recipe.shape, "generated code relies on the block's shape");
        if self.specialiser.policy == Policy::Never || self.can_wait() || launch.cluster_shape() != Dim3::ONE
        {
            return self.general.runner(launch);
        }
        Box::new(run::Switch::new(&self.general, &self.specialiser, launch))
    }
}
