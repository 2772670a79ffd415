//! Control flow and uses of registers that no compiler writes: any graph, switches out of loops,
//! guards, and registers that are written once or many times.

use fastrand::Rng;
use ptxrun_passes::PASSES;

use crate::{kernel, run, transform};

#[test]
fn passes_keep_the_result_of_random_graphs() {
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let callee = format!(
            ".func (.reg .b32 %result) f(.reg .b32 %t, .param .b32 x) {{
                .reg .b32 %r<9>; .reg .pred %p<4>;
                ld.param.b32 %r0, [x];\n{}\nmov.b32 %result, %r0;
            }}",
            graph(&mut rng, false)
        );
        let text = kernel(&callee, &format!("mov.u32 %r0, %t;\n{}", graph(&mut rng, true)));
        let expected = run(&text);
        let shuffled: Vec<_> = (0..8).map(|_| PASSES[rng.usize(..PASSES.len())].name).collect();
        for passes in ["structurize", &shuffled.join(",")] {
            let (output, _) = transform(&text, passes);
            assert!(run(&output) == expected, "seed {seed}, {passes}:\n{text}\n{output}");
            assert!(transform(&text, passes).0 == output, "seed {seed} gives two different texts");
            if passes == "structurize" {
                let (_, remarks) = transform(&output, passes);
                assert!(
                    remarks.is_empty(),
                    "seed {seed} is still not structured:\n{output}\n{remarks}"
                );
            }
        }
    }
}

/// `%r8` is fuel, which each jump backwards needs.
fn graph(rng: &mut Rng, may_call: bool) -> String {
    let blocks = rng.usize(1..12);
    let mut text = format!(".reg .b32 %once<{blocks}>; mov.u32 %r8, 20; add.cc.u32 %r1, %t, -9;\n");
    text += "mov.u32 %r2, 3; mov.u32 %r3, 0; setp.gt.u32 %p0, %t, 9; setp.eq.u32 %p1, %r2, 3;\n";
    text.extend(
        (0..blocks)
            .filter(|block| block % 2 == 0)
            .map(|block| format!("mov.u32 %once{block}, 1;\n")),
    );
    for block in 0..blocks {
        text += &format!("L{block}:\n");
        if rng.u32(..3) > 0 {
            text += &format!(
                "add.u32 %once{block}, %r{}, 1; mad.lo.u32 %r0, %r0, 3, %once{block};\n",
                rng.u32(..3)
            );
            text.extend((0..rng.u32(..5)).map(|_| statement(rng, may_call)));
        }
        let anywhere = rng.usize(..=blocks);
        let ahead = rng.usize(block + 1..=blocks);
        let value = rng.u32(..4);
        let spend = "sub.s32 %r8, %r8, 1; setp.gt.s32 %p2, %r8, 0;";
        text += &match rng.u32(..9) {
            0 => String::new(),
            1 => format!("bra L{ahead};\n"),
            2 | 3 => format!("@%p{} bra L{ahead};\n", rng.u32(..2)),
            4 if may_call => format!("st.global.u32 [%out], %r0; @!%p{} exit;\n", rng.u32(..2)),
            4 => format!("mov.b32 %result, %r1; @%p{} ret;\n", rng.u32(..2)),
            5 => {
                let cases: String =
                    (0..4).map(|_| format!("L{}, ", rng.usize(..=blocks))).collect();
                format!(
                    "{spend} and.b32 %r7, %r{value}, 3; selp.u32 %r7, %r7, 4, %p2;
                    T{block}: .branchtargets {cases}L{ahead}; brx.idx %r7, T{block};\n"
                )
            }
            _ => format!(
                "{spend} and.b32 %r7, %r{value}, 2; setp.eq.and.u32 %p2, %r7, 0, %p2; @%p2 bra L{anywhere};\n"
            ),
        };
    }
    text + &format!("L{blocks}: mad.lo.u32 %r0, %r0, 5, %r1; mad.lo.u32 %r0, %r0, 5, %r2;")
}

fn statement(rng: &mut Rng, may_call: bool) -> String {
    let guard = ["", "", "", "", "@%p0 ", "@!%p1 "][rng.usize(..6)];
    let mut source = || ["%r0", "%r1", "%r2", "%r3", "%t", "%t", "%once0", "7"][rng.usize(..8)];
    let a = source();
    let b = source();
    let d = rng.u32(..4);
    let p = rng.u32(..2);
    match rng.u32(..10) {
        0 => format!("{guard}mov.u32 %r{d}, {a};\n"),
        1 => format!("{guard}setp.lt.u32 %p{p}, {a}, {b};\n"),
        2 => format!("{guard}setp.ne.u32 %p0|%p1, {a}, {b};\n"),
        3 => format!("{guard}selp.u32 %r{d}, {a}, {b}, %p{p};\n"),
        4 => format!("{guard}add.cc.u32 %r{d}, {a}, -8; addc.u32 %r{p}, {b}, 0;\n"),
        5 => format!("{{ .reg .b32 %r0; xor.b32 %r0, %t, 5; {guard}add.u32 %r1, %r0, {a}; }}\n"),
        // A call does not keep the carry flag.
        6 if may_call => format!(
            "{{ .param .b32 x; st.param.b32 [x], {a}; {guard}call (%r{d}), f, ({b}, x); }} add.cc.u32 %r7, %t, -9;\n"
        ),
        _ => format!("{guard}add.u32 %r{d}, {a}, {b};\n"),
    }
}
