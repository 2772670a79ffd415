//! A random kernel with its launch. It runs in this process, since starting one takes as long as a
//! short kernel.

use std::num::NonZeroUsize;

use libtest_mimic::Failed;
use ptxrun_runtime::{
    Configuration, Device, Dim3, MemoryKind, Options, Stream, show_on_standard_streams,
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

    /// Returns the output.
    pub fn run(&self, options: Options) -> Result<Vec<u32>, Failed> {
        let options = Options { threads: NonZeroUsize::new(2), ..options };
        let device = Device::new(options, show_on_standard_streams)?;
        let kernel = device.load("random.ptx", self.ptx.as_bytes())?.find_kernel(None)?;
        let upload = |words: &[u32]| -> Result<u64, Failed> {
            let address =
                device.memory().allocate(size_of_val(words) as u64, MemoryKind::Device)?;
            device.memory().write(address, bytemuck::cast_slice(words))?;
            Ok(address)
        };
        // The command seeds a random buffer with its parameter's index.
        let mut generator = fastrand::Rng::with_seed(1);
        let input: Vec<_> = (0..INPUT_WORDS).map(|_| generator.u64(..) as u32).collect();
        let mut output: Vec<_> = (0..self.output_words).collect();
        let buffers = [upload(&output)?, upload(&input)?];
        let parameters =
            [bytemuck::cast_slice(&buffers), &self.parameter.to_le_bytes()[..]].concat();
        let [grid, block] = [self.grid, self.block].map(|[x, y, z]| Dim3::new(x, y, z));
        device.launch(Stream::LEGACY, &kernel, Configuration::new(grid, block, 0), parameters)?;
        device.synchronize()?;
        device.memory().read(buffers[0], bytemuck::cast_slice_mut(&mut output))?;
        Ok(output)
    }
}
