//! When launches get code of their own, and what is made of them.

use std::sync::Arc;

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
fn launch(n: u32) -> Launch {
    let memory = Arc::new(DeviceMemory::new().unwrap());
    Launch {
        parameters: [&memory.allocate(1 << 16).unwrap().to_le_bytes()[..], &n.to_le_bytes()].concat(),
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
fn a_partly_filled_last_block_is_left_to_the_general_code() {
    let blocks = |end: u32| format!("0: created code for the blocks [0..{end}, 0..1, 0..1] of this launch");
    check_remarks(GUARDED_STORE, 2560, &[&blocks(10), "0: created strips of threads that run across blocks"]);
    check_remarks(GUARDED_STORE, 2500, &[&blocks(9)]);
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
