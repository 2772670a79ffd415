//! When launches get code of their own, and what is made of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use ptxrun_analysis::hooks::{Event, Hooks};
use ptxrun_machine::console::BufferedConsole;
use ptxrun_machine::launch::{Dim3, Launch};
use ptxrun_machine::memory::DeviceMemory;

use super::{BLOCK, Text};

const GUARDED_STORE: &str = "
    mov.u32 %i, %ctaid.x; mad.lo.u32 %i, %i, 256, %t; setp.ge.u32 %p, %i, %n; @%p ret;
    mul.wide.u32 %b, %i, 4; add.s64 %b, %a, %b; st.global.u32 [%b], %i;";

const TREE: &str = "
    mov.u32 %i, tile; mad.lo.u32 %i, %t, 4, %i; mov.u32 %s, %n;
    top: setp.lt.u32 %p, %t, %s; @%p st.shared.u32 [%i], %s;
    bar.sync 0; shr.u32 %s, %s, 1; setp.ne.u32 %p, %s, 0; @%p bra top;";

/// Ten blocks on a buffer, with the parameter `n`.
pub fn launch(n: u32) -> Launch {
    let memory = Arc::new(DeviceMemory::new().unwrap());
    Launch {
        parameters: [&memory.allocate(1 << 16).unwrap().to_le_bytes()[..], &n.to_le_bytes()]
            .concat(),
        ..Launch::new(Dim3::new(10, 1, 1), BLOCK, memory, Arc::new(BufferedConsole::default()))
    }
}

#[track_caller]
fn check_remarks(body: &str, n: u32, expected: &[&str]) {
    let remarks = Text::new(body).remarks_until(|kernel| {
        kernel.runner(&launch(n)).run_some(Dim3::new(0, 0, 0), 1).unwrap();
    });
    for expected in expected {
        assert!(remarks.iter().any(|remark| remark == expected), "{expected} in {remarks:#?}");
    }
}

#[test]
fn the_blocks_of_a_guarded_store_are_merged() {
    let expected = [
        "0: created code for launches with the grid (10,1,1)",
        "0: created strips of threads that run across blocks",
    ];
    check_remarks(GUARDED_STORE, 2500, &expected);
}

#[test]
fn a_tree_is_unrolled_and_each_round_runs_only_its_threads() {
    let expected = [
        "0: declined to merge blocks, because the threads of a block depend on each other",
        "3: replaced a loop by its 8 rounds",
        "2: created a loop for the threads 0..128",
    ];
    check_remarks(TREE, 128, &expected);
}

#[test]
fn the_general_code_runs_if_specialising_fails() {
    let failures = Arc::new(AtomicU32::new(0));
    let counted = failures.clone();
    let mut hooks = Hooks::default();
    hooks.register(Arc::new(move |event: &Event| {
        if event.pass == "specialise" {
            counted.fetch_add(1, Relaxed);
            panic!("a defect of the compiler");
        }
    }));
    let kernel = Text::new(GUARDED_STORE).kernel(hooks);
    let launch = launch(2560);
    let buffer = u64::from_le_bytes(*launch.parameters.first_chunk().unwrap());
    for block in 1..3 {
        assert_eq!(kernel.runner(&launch).run_some(Dim3::new(block, 0, 0), 1).unwrap(), 1);
        let mut word = [0; 4];
        launch.memory.read(buffer + u64::from(block) * 1024, &mut word).unwrap();
        assert_eq!(u32::from_le_bytes(word), block * 256);
    }
    assert_eq!(failures.load(Relaxed), 1);
}

#[test]
fn a_frame_may_be_larger_than_the_stack_that_is_left() {
    const VALUES: u64 = 1200;
    let loads = (0..VALUES).map(|it| format!("ld.volatile.global.u64 %r{it}, [%a];"));
    let sums = (0..VALUES)
        .rev()
        .map(|it| format!("st.volatile.global.u64 [%a], %r{it}; add.u64 %b, %b, %r{it};"));
    let body = format!(
        ".reg .b64 %r<{VALUES}>; mad.wide.u32 %a, %t, 8, %a; mov.b64 %b, 0; {} st.global.u64 [%a], %b;",
        loads.chain(sums).collect::<String>()
    );
    let kernel = Text::new(&body).kernel(Hooks::default());
    let launch = launch(0);
    let buffer = u64::from_le_bytes(*launch.parameters.first_chunk().unwrap());
    launch.memory.fill(buffer, &3u64.to_le_bytes(), 256).unwrap();
    let mut runner = kernel.runner(&launch);
    runner.start(Dim3::new(0, 0, 0));
    std::thread::scope(|scope| {
        let small = std::thread::Builder::new().stack_size(128 << 10);
        small.spawn_scoped(scope, || runner.resume().unwrap()).unwrap();
    });
    let mut sum = [0; 8];
    launch.memory.read(buffer + 8 * 255, &mut sum).unwrap();
    assert_eq!(u64::from_le_bytes(sum), 3 * VALUES);
}
