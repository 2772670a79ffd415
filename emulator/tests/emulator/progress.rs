//! Threads that wait for other threads, blocks or the host.

use ptxrun_machine::engine::Progress;
use ptxrun_machine::fault::FaultKind;
use ptxrun_machine::launch::Dim3;

use crate::Bench;

#[test]
fn a_lock_passes_between_all_the_lanes_of_a_warp() {
    let body = "spin: atom.cas.b32 %r0, [%buffer], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra spin;
        ld.u32 %r1, [%buffer + 4]; add.u32 %r1, %r1, 1; st.u32 [%buffer + 4], %r1;
        st.release.gpu.u32 [%buffer], 0;";
    assert_eq!(Bench::new(70, body).run().unwrap()[..2], [0, 70]);
}

#[test]
fn each_thread_can_wait_for_the_one_above_it() {
    let body = "setp.eq.u32 %p0, %t, 69; mov.u32 %r0, 0; @%p0 bra go;
        spin: ld.volatile.u32 %r0, [%own + 4]; setp.eq.u32 %p1, %r0, 0; @%p1 bra spin;
        go: add.u32 %r0, %r0, 1; st.volatile.u32 [%own], %r0;";
    Bench::new(70, body).expect(|thread| 70 - thread);
}

#[test]
fn a_wait_is_noticed_though_no_two_laps_are_alike() {
    let body = "setp.ne.u32 %p0, %t, 0; @%p0 bra go;
        spin: atom.add.u32 %r0, [%buffer + 4], 2; and.b32 %r0, %r0, 1; setp.eq.u32 %p1, %r0, 0; @%p1 bra spin;
        go: red.or.b32 [%buffer + 4], 1;";
    assert_eq!(Bench::new(2, body).run().unwrap()[1] & 1, 1);
}

#[test]
fn a_block_yields_until_the_host_writes() {
    let poll = "ld.acquire.sys.u32 %r0, [%buffer]; setp.eq.u32 %p0, %r0, 0;";
    for end_iteration in
        ["", "vote.sync.any.pred %p0, %p0, -1;", "bar.red.or.pred %p0, 0, %p0;", "nanosleep.u32 9;"]
    {
        let bench = Bench::new(64, &format!("spin: {poll} {end_iteration} @%p0 bra spin;"));
        let mut runner = bench.kernel.runner(&bench.launch);
        runner.start(Dim3::new(1, 0, 0));
        assert_eq!([(); 3].map(|()| runner.resume().unwrap()), [Progress::Yielded; 3]);
        bench.launch.memory.write(bench.buffer, &[1]).unwrap();
        assert_eq!(runner.resume().unwrap(), Progress::Finished);
    }
}

#[test]
fn only_loops_that_poll_beyond_the_block_can_wait() {
    let function =
        ".func (.reg .b32 value) peek(.reg .b64 at) { ld.volatile.u32 value, [at]; ret; }";
    for (before, inside, can_wait) in [
        ("", "ld.global.u32 %r0, [%own]; bar.sync 0;", true),
        ("", "ld.global.u32 %r1, [%own]; sub.u32 %r0, %r0, 1;", false),
        ("", "ld.global.u32 %r0, [%own]; add.u64 %own, %own, 4;", false),
        ("", "ld.global.u64 %own, [%own]; cvt.u32.u64 %r0, %own;", false),
        ("", "ld.global.u32 %r0, [%own]; add.u32 %r1, %r1, 1; sub.u32 %r0, %r0, %r1;", false),
        ("", "ld.global.u32 %r0, [%own]; xor.b64 %own, %own, 4;", true),
        ("", "membar.cta; ld.global.u32 %r0, [%own]; add.u64 %own, %own, 4;", true),
        ("ld.volatile.global.u32 %r0, [%own];", "sub.u32 %r0, %r0, 1;", false),
        ("", "atom.global.add.u32 %r1, [%own], 1;", false),
        ("", "ld.volatile.shared.u32 %r0, [tile];", false),
        ("", "ld.relaxed.gpu.global.u32 %r0, [%own];", true),
        ("", "call (%r0), peek, (%own);", true),
    ] {
        let body = format!("{before} again: {inside} setp.ne.u32 %p0, %r0, 0; @%p0 bra again;");
        assert_eq!(
            Bench::with_functions(32, function, &body).kernel.can_wait(),
            can_wait,
            "{body}"
        );
    }
}

#[test]
fn an_endless_loop_does_not_hide_a_later_warps_trap() {
    let fault =
        Bench::new(64, "setp.lt.u32 %p0, %t, 32; again: @%p0 bra again; trap;").run().unwrap_err();
    assert_eq!((fault.kind, fault.thread.x), (FaultKind::Trap, 32));
}

#[test]
fn a_collective_and_a_barrier_that_wait_for_each_other_deadlock() {
    let body = "setp.eq.u32 %p0, %t, 0; @%p0 bar.warp.sync 3; barrier.sync 0;";
    let fault = Bench::new(64, body).run().unwrap_err();
    assert_eq!(
        fault.kind.to_string(),
        "deadlock: a warp collective with mask 0x00000003 waits for lanes 0x00000002"
    );
    assert_eq!((fault.thread.x, fault.stack.len()), (0, 1));
}
