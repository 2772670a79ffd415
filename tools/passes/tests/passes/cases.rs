//! What each pass must do, and what it must leave alone.

use ptxrun_analysis::hooks::Hooks;
use ptxrun_passes::optimise;

use crate::{kernel, parse, run, transform};

/// The output must give the same result, and hold each text so many times. Gives the remarks.
#[track_caller]
fn check(text: &str, passes: &str, counts: &[(&str, usize)]) -> String {
    let (output, remarks) = transform(text, passes);
    for &(part, count) in counts {
        assert_eq!(output.matches(part).count(), count, "`{part}` in\n{output}{remarks}");
    }
    if !text.contains("mystery") {
        assert_eq!(run(&output), run(text), "{output}");
    }
    remarks
}

#[test]
fn constants_fold_through_branches_and_loops() {
    let body = "mov.u32 %r1, 6; mov.u32 %r2, %t;
        again: mul.lo.u32 %r3, %r1, 7; setp.ne.u32 %p0, %r3, 42; @%p0 bra never;
        shr.u32 %r2, %r2, 1; setp.ne.u32 %p1, %r2, 0; @%p1 bra again;
        add.u32 %r0, %r3, %t; bra done;
        never: mov.u32 %r1, 1234; bra again; done:";
    check(
        &kernel("", body),
        "constant-fold,dead-code",
        &[("add.u32 %r0, 42, %t", 1), ("1234", 0), ("mul.lo", 0)],
    );
}

#[test]
fn floats_fold_in_their_rounding_mode() {
    let body = "div.rp.f32 %f0, 1.0, 3.0; div.rz.f32 %f1, 1.0, 3.0;";
    check(&kernel("", body), "constant-fold", &[("%f0, 0f3EAAAAAB", 1), ("%f1, 0f3EAAAAAA", 1)]);
}

#[test]
fn what_differs_between_devices_is_not_folded() {
    let body = ".reg .b64 %a; ex2.approx.f32 %f0, 0.3; div.rn.f32 %f1, 0.0, 0.0; div.u32 %r0, 1, 0;
        mov.u64 %a, 16; cvta.shared.u64 %a, %a;";
    check(
        &kernel("", body),
        "constant-fold",
        &[("ex2", 1), ("div.rn", 1), ("div.u32", 1), ("cvta", 1)],
    );
}

#[test]
fn dead_code_keeps_effects_and_the_carry() {
    let body = "mov.u32 %r1, 0; mov.u32 %r2, %t;
        again: mul.lo.u32 %r1, %r1, 3; shr.u32 %r2, %r2, 1; setp.ne.u32 %p0, %r2, 0; @%p0 bra again;
        ld.volatile.global.u32 %r3, [%out]; atom.global.add.u32 %r4, [%out], 1;
        vote.sync.ballot.b32 %r5, %p0, -1; bar.red.popc.u32 %r5, 0, %p0;
        sub.cc.u32 %r6, %t, 1; add.cc.u32 %r6, %t, -9; addc.u32 %r0, 0, 0;";
    let kept = ["ld.volatile", "atom", "vote", "bar.red", "add.cc"].map(|name| (name, 1));
    check(&kernel("", body), "dead-code", &[&kept[..], &[("mul.lo", 0), ("sub.cc", 0)]].concat());
}

#[test]
fn only_repeatable_expressions_are_shared() {
    let body = "xor.b32 %r1, %t, 5; setp.lt.u32 %p0, %t, 9; mov.u32 %r0, 0; @%p0 bra done;
        xor.b32 %r2, %t, 5; ld.global.u32 %r3, [%out]; st.global.u32 [%out], %r2; ld.global.u32 %r0, [%out];
        mov.u32 %r4, %clock; mov.u32 %r5, %clock; done:";
    let counts = [("xor", 1), ("[%out], %r1", 1), ("ld.global", 2), ("%clock", 2)];
    check(&kernel("", body), "common-subexpressions", &counts);
}

#[test]
fn chains_of_jumps_vanish() {
    let body = "setp.lt.u32 %p0, %t, 9; @%p0 bra a; bra b; c: mov.u32 %r0, %t; bra d; a: bra b; b: bra c; d:";
    check(&kernel("", body), "simplify-cfg", &[("bra", 0)]);
}

#[test]
fn nested_ifs_become_guards_unless_they_hold_a_collective() {
    let body = |inner| {
        format!(
            "mov.u32 %r0, 1; setp.lt.u32 %p0, %t, 9; setp.lt.u32 %p1, %t, 4; @!%p0 bra other;
            @%p1 bra done; {inner} bra done; other: mov.u32 %r0, 3; done:"
        )
    };
    check(&kernel("", &body("mov.u32 %r0, 2;")), "if-convert", &[("bra", 0)]);
    let remarks =
        check(&kernel("", &body("activemask.b32 %r0;")), "if-convert", &[("\tactivemask", 1)]);
    assert!(remarks.contains("because `activemask.b32` must stay under a branch"), "{remarks}");
}

#[test]
fn structurize_copies_a_short_block_but_no_barrier() {
    let body = |shared| {
        format!(
            "setp.lt.u32 %p0, %t, 99; setp.lt.u32 %p1, %t, 77; @%p0 bra shared; @%p1 bra shared;
            mov.u32 %r0, 1; bra done; shared: {shared} mov.u32 %r0, 1234; done:"
        )
    };
    check(&kernel("", &body("")), "structurize", &[("1234", 2), ("%next", 0)]);
    let remarks =
        check(&kernel("", &body("bar.sync 0;")), "structurize", &[("bar.sync", 1), ("setp.eq", 1)]);
    assert!(remarks.contains("because it holds `bar.sync`"), "{remarks}");
}

#[test]
fn inlining_passes_words_in_registers_and_bytes_in_memory() {
    let callee = ".func (.param .b32 result) f(.param .align 4 .b8 pair[8], .param .b32 small) {
        .reg .b32 %r<3>; ld.param.u32 %r0, [pair+4]; ld.param.s8 %r1, [small];
        mul.lo.u32 %r2, %r0, %r1; st.param.b32 [result], %r2; }";
    let body =
        "{ .param .align 4 .b8 a[8]; .param .b32 b, c; st.param.b32 [a+4], %t; st.param.b32 [b], 0x1fd;
        call (c), f, (a, b); ld.param.b32 %r0, [c]; }";
    check(&kernel(callee, body), "inline", &[("call", 0), ("\t.local", 1)]);
}

#[test]
fn inlining_says_why_it_declines() {
    let functions =
        ".func again(.reg .b32 %n) { .reg .pred %p; setp.eq.u32 %p, %n, 9; @%p call again, (0); }
        .func counter() { .shared .u32 count; red.shared.add.u32 [count], 1; }
        .weak .func replaceable() {}";
    let body = "call again, (%t); call counter; call replaceable; mov.u32 %r0, 0;";
    let remarks = check(&kernel(functions, body), "inline", &[("call ", 4)]);
    for reason in ["`again` is recursive", "declares `count`", "`replaceable` is weak"] {
        assert!(remarks.contains(reason), "{remarks}");
    }
}

#[test]
fn a_callee_with_an_alloca_stays_a_call() {
    let callee = ".func f() { .reg .b64 %a; alloca.u64 %a, 1024; st.local.u32 [%a], 1; }";
    let body = "mov.u32 %r0, 0; AGAIN: call f; add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 99; @%p0 bra AGAIN;";
    assert!(check(&kernel(callee, body), "inline", &[("call ", 1)]).contains("`alloca`"));
}

#[test]
fn an_inlined_body_still_finds_its_variables() {
    let text =
        kernel(".func f();", "call f;") + ".shared .u32 out; .func f() { st.shared.u32 [out], 1; }";
    check(&text, "inline", &[("call", 0), ("st.shared.u32 [out], 1", 2)]);
}

#[test]
fn unknown_instructions_read_and_write_all_that_they_name() {
    let body = "mov.u32 %r0, 1; { .reg .b32 %r1; mov.u32 %r1, 77; mystery.x %r0, [%r1]; } add.u32 %r0, %r0, 1;";
    let passes = "constant-fold,common-subexpressions,dead-code";
    let counts = [
        ("mov.u32 %r0, 1", 1),
        ("%r1_1_, 77", 1),
        ("mystery.x %r0, [%r1_1_]", 1),
        ("%r0, %r0, 1", 1),
    ];
    check(&kernel("", body), passes, &counts);

    let text = kernel("", "mystery there; there:");
    let error = optimise(parse(&text), &text, &[], &Hooks::default()).unwrap_err();
    assert!(error.message.contains("`mystery` to the label `there`"), "{error}");
}

#[test]
fn source_positions_follow_inlined_code() {
    let callee = ".file 1 \"a.cu\" .func (.reg .b32 %x) f() { .loc 1 3 1\n mov.u32 %x, 8; }";
    let text = kernel(callee, ".loc 1 20 5\n call (%r0), f;");
    check(
        &text,
        "inline",
        &[(".loc 1 3 1, function_name $L_name_f, inlined_at 1 20 5", 1), (".b8 102,0", 1)],
    );
}

#[test]
fn deep_nests_need_no_stack() {
    let depth = 20_000;
    let opening: String =
        (0..depth).map(|level| format!("@%p0 bra L{level}; @%p1 bra L0;\n")).collect();
    let closing: String =
        (0..depth).rev().map(|level| format!("add.u32 %r0, %r0, 1; L{level}:\n")).collect();
    let body = format!(
        "mov.u32 %r0, 0; setp.eq.u32 %p0, %t, 1; setp.eq.u32 %p1, %t, 2; {opening}{closing}"
    );
    check(
        &kernel("", &body),
        "structurize,constant-fold,dead-code,if-convert,simplify-cfg",
        &[("ret;", 1)],
    );
}
