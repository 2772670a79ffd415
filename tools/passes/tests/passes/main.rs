//! Each pass on small cases, and all of them on random control flow, judged by the emulator.

mod cases;
mod extraction;
mod random;

use std::sync::{Arc, Mutex};

use ptxrun_analysis::hooks::{Event, EventKind, Hooks};
use ptxrun_machine::console::BufferedConsole;
use ptxrun_machine::decode::{self, Addresses};
use ptxrun_machine::engine::Progress;
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::memory::DeviceMemory;
use ptxrun_passes::{PASSES, optimise};

const THREADS: u32 = 32;

/// `body` finds its thread's index in `%t`, and leaves its result in `%r0`.
fn kernel(functions: &str, body: &str) -> String {
    format!(
        ".version 8.0 .target sm_80 .address_size 64\n{functions}
        .entry k(.param .u64 out) {{
            .reg .b32 %t, %r<9>; .reg .b64 %out; .reg .f32 %f<3>; .reg .pred %p<4>;
            ld.param.u64 %out, [out]; mov.u32 %t, %tid.x; mad.wide.u32 %out, %t, 4, %out;
            {body}
            st.global.u32 [%out], %r0;
        }}"
    )
}

fn parse(text: &str) -> ptx_parser::Module {
    ptx_parser::parse(text)
        .unwrap_or_else(|error| panic!("{error} at `{}` in\n{text}", &text[error.span.range()]))
}

/// The text after the passes, each of which is verified, and their remarks.
fn transform(text: &str, passes: &str) -> (String, String) {
    let find = |name| PASSES.iter().find(|pass| pass.name == name).unwrap();
    let mut hooks = Hooks::default();
    let remarks = Arc::new(Mutex::new(String::new()));
    let heard = Arc::clone(&remarks);
    hooks.register(Arc::new(move |event: &Event<'_>| match &event.kind {
        EventKind::Ended(code) => code.verify().unwrap(),
        EventKind::Remark { action, text, .. } => {
            *heard.lock().unwrap() += &format!("{action} {text}\n")
        }
        _ => {}
    }));
    let passes: Vec<_> = passes.split(',').map(find).collect();
    let output = optimise(parse(text), text, &passes, &hooks).unwrap().to_string();
    (output, remarks.lock().unwrap().clone())
}

/// What the threads leave in memory.
fn run(text: &str) -> Vec<u8> {
    let module = parse(text);
    let program =
        decode::program(&module, module.kernel("k").unwrap(), &Addresses::default()).unwrap();
    let memory = Arc::new(DeviceMemory::with_capacity(1 << 20).unwrap());
    let mut bytes = vec![0; 4 * THREADS as usize];
    let buffer = memory.allocate(bytes.len() as u64).unwrap();
    let block = Dim3::new(THREADS, 1, 1);
    let mut launch =
        Launch::new(Dim3::new(1, 1, 1), block, memory, Arc::new(BufferedConsole::default()));
    launch.parameters = buffer.to_le_bytes().into();
    let kernel = ptxrun_emulator::Kernel::new(Arc::new(program), block).unwrap();
    let mut runner = kernel.runner(&launch);
    runner.start(Dim3::new(0, 0, 0));
    while !matches!(runner.resume().unwrap(), Progress::Finished) {}
    launch.memory.read(buffer, &mut bytes).unwrap();
    bytes
}
