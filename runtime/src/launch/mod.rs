//! Turns a kernel, a configuration and arguments into a job.

mod attributes;
mod configuration;
mod limits;
pub(crate) mod log;
mod registers;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ptxrun_machine::WARP_SIZE;
pub use ptxrun_machine::asynchronous::tensor_map;
use ptxrun_machine::launch::Launch;
use ptxrun_machine::residency::Residency;

pub use self::attributes::Attributes;
pub(crate) use self::attributes::ClusterDirectives;
pub use self::configuration::{Admission, Configuration};
pub use self::limits::Limit;
pub(crate) use self::limits::Limits;
use crate::grid::{Grid, Plan};
use crate::memory::GridWorkspace;
use crate::{Device, Kernel, Operation, Result};

/// Hand-written grid barriers count on a block for each multiprocessor of a real GPU. An H100 has
/// 132.
const MIN_RESIDENT_BLOCKS: u64 = 132;

impl Device {
    /// Makes the operation for one grid. `queue` is the address of its queue for launches from the
    /// device, or 0.
    pub(crate) fn grid_operation(
        &self,
        kernel: &Arc<Kernel>,
        configuration: Configuration,
        parameters: Vec<u8>,
        queue: u64,
    ) -> Result<Operation> {
        let Admission { grid, block, cluster, resident_blocks } =
            kernel.validate(&configuration)?;
        if parameters.len() != kernel.parameter_bytes() {
            return Err(
                kernel.wrong_arguments(&format!("the arguments take {} bytes", parameters.len()))
            );
        }
        let workspace = configuration
            .cooperative
            .then(|| GridWorkspace::for_grid_barrier(&self.memory))
            .transpose()?;
        // These are the `%envreg` registers. Device code finds the workspace of a cooperative
        // launch in 1 and 2, and its queue in 3 and 4.
        let mut environment = [0; 32];
        if let Some(GridWorkspace { address, .. }) = workspace {
            environment[1] = (address >> 32) as u32;
            environment[2] = address as u32;
        }
        environment[3] = (queue >> 32) as u32;
        environment[4] = queue as u32;
        if kernel.prints()? {
            self.limits.fix_printf_buffer();
        }
        let program = kernel.program()?;
        let block_memory = (program.block_memory_bytes)
            .map(|bytes| {
                GridWorkspace::of_size(&self.memory, grid.volume().saturating_mul(bytes.into()))
            })
            .transpose()?;
        let architecture = kernel.module.architecture();
        let multiprocessors = self.properties.multiprocessors;
        let occupancy = (resident_blocks / u64::from(multiprocessors)) as usize;
        let launch = Launch {
            grid,
            block,
            cluster,
            dynamic_shared_bytes: configuration.dynamic_shared_bytes as u32,
            parameters,
            memory: Arc::clone(&self.memory.raw),
            heap: kernel.uses_heap()?.then(|| self.heap()).transpose()?,
            console: self.output.clone(),
            environment,
            block_memory: block_memory.as_ref().map_or(0, |memory| memory.address),
            // All the clusters of a cooperative launch count as started.
            next_cluster: (program.cancels_clusters && !configuration.cooperative)
                .then(Arc::default),
            grid_id: self.next_grid.fetch_add(1, Relaxed),
            multiprocessors,
            residency: (program.reads_multiprocessor)
                .then(|| Arc::new(Residency::new(multiprocessors, occupancy).into())),
            multiprocessor_warps: architecture.threads_per_multiprocessor / WARP_SIZE as u32,
            architecture: architecture.number,
            seed: self.options.schedule_seed(),
            alarm: self.watchdog.as_ref().map(|_| Arc::default()),
        };
        let cluster = launch.cluster_shape();
        let max_resident = match launch.residency {
            Some(_) => resident_blocks / cluster.volume(),
            None => resident_blocks.max(MIN_RESIDENT_BLOCKS).div_ceil(cluster.volume()),
        };
        let plan = Plan {
            executable: kernel.executable(&launch, self.limit(Limit::Stack) as u32)?,
            program: Arc::clone(program),
            shape: launch.in_clusters(grid),
            launch,
            is_traced: self.options.trace,
            watchdog: self.watchdog.clone(),
            threads: self.threads as u64,
            max_resident,
            kernel: Arc::clone(kernel),
            _workspaces: [workspace, block_memory],
        };
        Ok(match self.attachment.as_ref().filter(|attachment| attachment.wants(kernel)) {
            Some(attachment) => attachment.operation(self, configuration, plan),
            None => Operation::job(Grid::new(plan)),
        })
    }
}
