//! A random kernel with its launch. It runs in this process, since starting one takes as long as a
//! short kernel.

use std::num::NonZeroUsize;

use libtest_mimic::Failed;
use ptxrun_runtime::{
    Configuration, Device, Dim3, MemoryKind, Module, Options, Stream, show_on_standard_streams,
};

use super::memory::REGION_BYTES;

const INPUT_WORDS: u32 = REGION_BYTES / 4;

pub struct Launch {
    pub ptx: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub output_words: u32,
    pub parameter: u32,
}

impl Launch {
    /// A file with which the command makes the same launch.
    pub fn file_text(&self) -> String {
        let Self { ptx, output_words, parameter, .. } = self;
        let [grid, block] = [self.grid, self.block].map(|[x, y, z]| format!("{x},{y},{z}"));
        let buffers =
            format!("--arg buf:u32:{output_words}:iota --arg buf:u32:{INPUT_WORDS}:random");
        format!("// ptxrun: --grid {grid} --block {block} {buffers} --arg u32:{parameter}\n{ptx}")
    }

    /// Loads the kernel on a device of its own.
    pub fn load(&self, options: Options) -> Result<Loaded<'_>, Failed> {
        let options = Options { threads: NonZeroUsize::new(2), ..options };
        let device = Device::new(options, show_on_standard_streams)?;
        let module = device.load("random.ptx", self.ptx.as_bytes())?;
        let allocate = |words| device.memory().allocate(4 * u64::from(words), MemoryKind::Device);
        let buffers = [allocate(self.output_words)?, allocate(INPUT_WORDS)?];
        Ok(Loaded { launch: self, device, module, buffers })
    }
}

pub struct Loaded<'a> {
    launch: &'a Launch,
    pub device: Device,
    module: Module,
    buffers: [u64; 2],
}

impl Loaded<'_> {
    /// Returns the output. No run has the code of an earlier one, unless the cache gives it.
    pub fn run(&self) -> Result<Vec<u32>, Failed> {
        let Self { launch, device, module, buffers } = self;
        // The command seeds a random buffer with its parameter's index.
        let mut generator = fastrand::Rng::with_seed(1);
        let input: Vec<_> = (0..INPUT_WORDS).map(|_| generator.u64(..) as u32).collect();
        let mut output: Vec<_> = (0..launch.output_words).collect();
        device.memory().write(buffers[0], bytemuck::cast_slice(&output))?;
        device.memory().write(buffers[1], bytemuck::cast_slice(&input))?;
        let parameters =
            [bytemuck::cast_slice(buffers), &launch.parameter.to_le_bytes()[..]].concat();
        let [grid, block] = [launch.grid, launch.block].map(|[x, y, z]| Dim3::new(x, y, z));
        let kernel = module.find_kernel(None)?;
        device.launch(Stream::LEGACY, &kernel, Configuration::new(grid, block, 0), parameters)?;
        device.synchronize()?;
        device.memory().read(buffers[0], bytemuck::cast_slice_mut(&mut output))?;
        Ok(output)
    }
}
