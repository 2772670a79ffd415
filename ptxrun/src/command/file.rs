//! `ptxrun FILE`: launches one kernel and then prints or saves its buffers, or replays a capture.

use std::io::{ErrorKind, Write};
use std::path::Path;

use ptxrun_capture::{Capture, Replay, is_capture};
use ptxrun_runtime::loading::Image;
use ptxrun_runtime::{
    Architecture, COMPILER_PASSES, Channel, Configuration, Device, Dim3, Error, Kernel, Options,
    Stream, TraceOptions, plain_name, show_on_standard_streams,
};

use super::argument::Argument;
use super::input::Input;
use super::launch::Launch;
use super::nvcc::{self, Object};
use super::output;
use super::output::temporary_file_beside;
use super::{Failure, Result, exec, print, progress};

/// Runs a file. CUDA source that has a `main` and is given no launch runs as a program.
pub fn run(path: &Path, launch: Launch, options: Options, trace: &TraceOptions) -> Result<()> {
    let input =
        match nvcc::is_source(path).then(|| Object::compile(path, options.device)).transpose()? {
            Some(object) if object.is_program() && launch.to_flags().is_empty() => {
                return exec::run_source(&options, trace, Default::default(), object, &[]);
            }
            Some(object) => object.ptx()?,
            None => Input::open(path, options.device)?,
        };
    if is_capture(input.bytes()) {
        replay(&input, &launch, options, trace)
    } else {
        run_kernel(&input, launch, options, trace)
    }
}

/// Returns the function that shows what a kernel prints.
///
/// A kernel may print for ever, so a closed pipe ends the process as `SIGPIPE` would. With `saves`,
/// the run goes on, since a file is still to be written.
fn output_handler(saves: bool) -> impl Fn(Channel, &[u8]) {
    move |channel, text| match channel {
        Channel::Output if !saves => {
            let written =
                std::io::stdout().write_all(text).and_then(|()| std::io::stdout().flush());
            if written.is_err_and(|error| error.kind() == ErrorKind::BrokenPipe) {
                std::process::exit(128 + libc::SIGPIPE);
            }
        }
        _ => show_on_standard_streams(channel, text),
    }
}

/// Calls `run`, and meanwhile shows how many of the kernel's thread blocks have started.
fn with_progress<T>(device: &Device, kernel: &Kernel, run: impl FnOnce() -> T) -> T {
    let name = plain_name(kernel.name());
    progress::during(run, || {
        device.progress().map(|[started, all]| format!("running {name}: block {started} of {all}"))
    })
}

/// Launches a kernel of a module. The file's comments fill in what `launch` leaves out.
fn run_kernel(input: &Input, launch: Launch, options: Options, trace: &TraceOptions) -> Result<()> {
    let device = Device::with_tool(
        options.clone(),
        output_handler(!launch.save.is_empty()),
        ptxrun_tools::from_environment()?,
        None,
    )?;
    let trace = trace.start(COMPILER_PASSES, &mut device.hooks())?;
    let image = Image::read(&input.name, input.bytes())?;
    // `auto` takes the oldest device that can run the PTX, and that has clusters if the launch
    // does.
    let architecture = options.device.or_else(|| {
        let oldest = image.device(options.device);
        let with_clusters = Architecture::AUTOMATIC.iter().copied().find(|it| it.has_clusters());
        with_clusters
            .filter(|_| launch.cluster.is_some() && !oldest.has_clusters())
            .unwrap_or(oldest)
    });
    let ptx = image.into_ptx_with_registers(architecture)?;
    let commented =
        Launch::from_comments(&input.name, ptx.texts().first().map_or("", String::as_str));
    let module = device.load_ptx(ptx, architecture, None)?;
    let launch = launch.or(commented?);
    let kernel = module.find_kernel(launch.kernel.as_deref())?;
    kernel.allow_all()?;

    let mut arguments = Vec::new();
    for (index, text) in launch.arguments.iter().enumerate() {
        let invalid = |cause| kernel.wrong_arguments(&format!("invalid --arg '{text}': {cause}"));
        arguments.push(Argument::new(&device, index, text).map_err(invalid)?);
    }
    let values: Vec<_> =
        arguments.iter().map(|argument| (argument.kind, &argument.bytes[..])).collect();
    let parameters = kernel.pack(&values)?;

    // Check `--print` and `--save` before the run, which may be long.
    let buffer = |index: usize| {
        let buffer = arguments.get(index).and_then(|argument| argument.buffer.as_ref());
        buffer.ok_or_else(|| {
            kernel.wrong_arguments(&format!("parameter {index} is not given a buffer to show"))
        })
    };
    let printed =
        launch.print.iter().map(|&index| Ok(buffer(index)?)).collect::<Result<Vec<_>>>()?;
    for (index, path) in &launch.save {
        buffer(*index)?;
        temporary_file_beside(path)?;
    }

    let block = launch.block.or(kernel.required_block()).unwrap_or(Dim3::ONE);
    let grid = launch.grid.or(launch.cluster).or(kernel.required_cluster()).unwrap_or(Dim3::ONE);
    let configuration = Configuration {
        cooperative: launch.cooperative,
        cluster: launch.cluster,
        ..Configuration::new(grid, block, launch.shared.unwrap_or(0).into())
    };
    let launched = device.launch(Stream::LEGACY, &kernel, configuration, parameters);
    let ran = launched.and_then(|()| with_progress(&device, &kernel, || device.synchronize()));
    trace.finish().and(ran)?;

    for (index, path) in &launch.save {
        output::save(path, &buffer(*index)?.download(&device)?)?;
    }
    for buffer in printed {
        let array = buffer.download(&device)?;
        print(|output| array.print(output))?;
    }
    Ok(())
}

/// Runs a captured launch again, and compares its results with the captured ones.
fn replay(input: &Input, launch: &Launch, options: Options, trace: &TraceOptions) -> Result<()> {
    let name = &input.name;
    let image = input.bytes();
    if let Some(word) = launch.to_flags().first() {
        let flag = word.split('=').next().unwrap_or_default();
        return Err(Failure::Input(format!(
            "{name} is a capture, which holds its launch: it takes no {flag}"
        )));
    }
    let replay =
        Replay::new(name, Capture::read(name, image)?, options, ptxrun_tools::from_environment()?)?;
    let trace = trace.start(COMPILER_PASSES, &mut replay.device.hooks())?;
    let ran = with_progress(&replay.device, &replay.kernel, || replay.run());
    if let Err(Error::Fault { kind, report }) = ran {
        let captured = replay
            .captured_fault()
            .map_or("did not fault".into(), |fault| format!("ended with: {fault}"));
        return Err(Error::Fault {
            kind,
            report: format!("{report}\nThe captured launch {captured}"),
        }
        .into());
    }
    trace.finish().and(ran)?;
    let (is_same, report) = replay.compare()?;
    print(|output| output.write_all(report.as_bytes()))?;
    if is_same { Ok(()) } else { Err(Failure::Found) }
}
