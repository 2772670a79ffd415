//! Which lanes run together, as `activemask` shows.

use ptxrun_machine::fault::FaultKind;

use crate::Bench;

const STORE_MASK: &str = "activemask.b32 %r8; st.u32 [%own], %r8;";

#[test]
fn all_lanes_load_before_any_stores() {
    let body =
        "ld.volatile.u32 %r0, [%buffer]; add.u32 %r0, %r0, 1; st.volatile.u32 [%buffer], %r0;";
    assert_eq!(Bench::new(96, body).run().unwrap()[0], 3);
}

#[test]
fn lanes_join_after_a_loop_of_any_length() {
    let body = format!(
        "mul.lo.u32 %r0, %t, 40000;
        again: sub.s32 %r0, %r0, 1; setp.gt.s32 %p0, %r0, 0; @%p0 bra again;
        {STORE_MASK}"
    );
    Bench::new(35, &body).expect(|thread| if thread < 32 { u32::MAX } else { 7 });
}

#[test]
fn an_early_exit_does_not_keep_the_other_lanes_apart() {
    let body = format!(
        "setp.ge.u32 %p0, %t, 8; @%p0 bra rest;
        setp.eq.u32 %p1, %t, 3; @%p1 bra out;
        st.u32 [%own], %t;
        rest: {STORE_MASK}
        out:"
    );
    Bench::new(32, &body).expect(|thread| if thread == 3 { 0 } else { !8 });
}

#[test]
fn a_volatile_loop_that_waits_for_nothing_keeps_lanes_parked() {
    let body = format!(
        "setp.ge.u32 %p0, %t, 16; @%p0 bra rest;
        mov.u32 %r0, 0; mov.u32 %r2, 0;
        again: ld.volatile.shared.u32 %r1, [tile]; add.u32 %r2, %r2, %r1;
        add.u32 %r0, %r0, 1; setp.lt.u32 %p1, %r0, 5000; @%p1 bra again;
        st.global.u32 [%own + 128], %r2;
        rest: {STORE_MASK}"
    );
    Bench::new(32, &body).expect(|_| u32::MAX);
}

const DEPTH: &str = ".func (.reg .b32 sum) count(.reg .b32 n) {
    .reg .pred %p; .reg .b32 %r<2>; .local .b32 kept;
    mov.u32 sum, 0; setp.eq.u32 %p, n, 0; @%p ret;
    st.local.u32 [kept], n; sub.u32 %r0, n, 1; call (%r1), count, (%r0);
    ld.local.u32 %r0, [kept]; add.u32 sum, %r0, %r1; ret;
}";

#[test]
fn lanes_join_after_recursion_to_different_depths() {
    let body =
        "call (%r0), count, (%t); activemask.b32 %r1; and.b32 %r0, %r0, %r1; popc.b32 %r1, %r1;
        mad.lo.u32 %r0, %r0, 100, %r1; st.u32 [%own], %r0;";
    Bench::with_functions(64, DEPTH, body).expect(|thread| thread * (thread + 1) * 50 + 32);
}

#[test]
fn a_fault_names_the_lowest_thread_and_its_calls() {
    let body = "setp.ge.u32 %p0, %t, 37; selp.u32 %r1, 1000000, 2, %p0; call (%r0), count, (%r1);";
    let fault = Bench::with_functions(96, DEPTH, body).run().unwrap_err();
    assert_eq!((fault.kind, fault.thread.x), (FaultKind::StackOverflow, 37));
    let (kernel, calls) = fault.stack.split_last().unwrap();
    assert!(
        kernel.function.0 == 0 && calls.len() > 2 && calls.iter().all(|site| site.function.0 == 1)
    );
}

#[test]
fn lanes_that_had_to_part_join_again_at_a_barrier_in_a_callee() {
    let function = ".func wait() { bar.warp.sync -1; ret; }";
    let body = format!(
        "spin: atom.cas.b32 %r0, [%buffer + 512], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra spin;
        atom.exch.b32 %r1, [%buffer + 512], 0;
        call wait; {STORE_MASK}"
    );
    Bench::with_functions(64, function, &body).expect(|_| u32::MAX);
}
