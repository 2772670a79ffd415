//! Runs a module's first kernel, with made-up arguments.

use std::num::NonZeroUsize;
use std::time::Duration;

use ptxrun_machine::decode::Layout;
use ptxrun_runtime::{
    Backend, CodeFile, Configuration, Device, DeviceChoice, Dim3, Engine, MemoryKind, Options,
    Result, Specialise, Stream, Timeout,
};

use crate::is_ok;

const BUFFER_WORDS: u32 = 1024;
/// A module may ask for all the memory that there is, which is no defect.
const MAX_VARIABLE_BYTES: u64 = 1 << 20;

pub fn every_engine() -> impl Iterator<Item = Options> {
    let options = |(engine, backend, specialise)| Options {
        engine,
        backend,
        specialise,
        threads: Some(NonZeroUsize::MIN),
        timeout: Some(Timeout(Duration::from_millis(20))),
        ..Options::default()
    };
    let jit = |backend, specialise| (Engine::Jit, backend, specialise);
    let all = [
        (Engine::Emulator, Backend::Auto, Specialise::Never),
        jit(Backend::Cranelift, Specialise::Never),
        jit(Backend::Auto, Specialise::Never),
        jit(Backend::Auto, Specialise::Always),
    ];
    all.into_iter().map(options)
}

pub fn run_on_every_engine(input: &[u8]) -> bool {
    let Ok(file) = CodeFile::read("input", input, DeviceChoice::Auto) else { return false };
    let is_small =
        |layout: Layout| layout.variables().iter().all(|it| it.size <= MAX_VARIABLE_BYTES);
    file.modules.iter().all(|module| Layout::new(&module.parsed).is_ok_and(is_small))
        && every_engine().all(|options| is_ok(&run(input, options)))
}

/// A fault counts as a run.
fn run(input: &[u8], options: Options) -> Result<()> {
    let device = Device::new(options, |_, _| {})?;
    let module = device.load("input", input)?;
    let kernel = module.kernel(module.kernel_names().next().unwrap_or_default())?;
    kernel.allow_all()?;
    let mut parameters = vec![0; kernel.parameter_bytes()];
    for parameter in kernel.parameters().iter().take(16) {
        let bytes = &mut parameters[parameter.offset as usize..][..parameter.size as usize];
        if bytes.len() == 8 {
            let address =
                device.memory().allocate(4 * u64::from(BUFFER_WORDS), MemoryKind::Device)?;
            device
                .memory()
                .write(address, &Vec::from_iter((0..BUFFER_WORDS).flat_map(u32::to_le_bytes)))?;
            bytes.copy_from_slice(&address.to_le_bytes());
        } else {
            bytes.iter_mut().take(1).for_each(|first| *first = 37);
        }
    }
    let threads = [1, 33, 64, 128][input.len() % 4].min(kernel.max_threads());
    let block = kernel.required_block().unwrap_or(Dim3::new(threads, 1, 1));
    let grid = kernel.required_cluster().unwrap_or(Dim3::new(2, 1, 1));
    device.launch(Stream::LEGACY, &kernel, Configuration::new(grid, block, 256), parameters)?;
    is_ok(&device.synchronize());
    Ok(())
}
