//! Instructions that decode to several operations. Expected values are worked out from the
//! specification.

use ptxrun_machine::program::{Callee, Function, Operand, Operation, Program};

use crate::{module, program};

/// Runs straight-line code and calls, and notes each value stored.
fn run(
    program: &Program,
    function: &Function,
    arguments: &[u64],
    stored: &mut Vec<u64>,
) -> Vec<u64> {
    let mut registers: Vec<_> =
        function.registers.iter().map(|width| 0xdead_beef_dead_beef & width.mask()).collect();
    function
        .parameters
        .iter()
        .zip(arguments)
        .for_each(|(register, &value)| registers[register.0 as usize] = value);
    for instruction in &function.body {
        let read = |operand: &Operand| match *operand {
            Operand::Register(register) => registers[register.0 as usize],
            Operand::Immediate(bits) => bits,
        };
        if instruction
            .guard
            .is_some_and(|guard| registers[guard.predicate.0 as usize] == u64::from(guard.negated))
        {
            continue;
        }
        match &instruction.operation {
            Operation::Compute { op, result, operands } => {
                registers[result.0 as usize] =
                    op.evaluate([0, 1, 2, 3].map(|at| operands.get(at).map_or(0, read)));
            }
            Operation::Store { values, .. } => stored.extend(values.iter().map(read)),
            Operation::Call { callee: Callee::Direct(id), arguments, results } => {
                let arguments: Vec<_> = arguments.iter().map(read).collect();
                let values = run(program, &program.functions[id.0 as usize], &arguments, stored);
                results
                    .iter()
                    .zip(values)
                    .for_each(|(register, value)| registers[register.0 as usize] = value);
            }
            Operation::Return | Operation::Exit => break,
            other => panic!("not straight-line code: {other:?}"),
        }
    }
    function.results.iter().map(|register| registers[register.0 as usize]).collect()
}

/// Registers `a` to `d` have 32 bits, `x` and `y` 64, and `h` 16. `p` starts true and `q` false.
#[track_caller]
fn check_with(functions: &str, body: &str, expected: &[(&str, u64)]) {
    let stores = expected.iter().map(|(name, _)| match *name {
        "p" | "q" => format!("{{ .reg .b32 t; selp.b32 t, 1, 0, {name}; st.b32 [0], t; }}"),
        _ => format!("st.b8 [0], {name};"),
    });
    let text = format!(
        "{functions} .entry k() {{ .reg .b32 a, b, c, d; .reg .b64 x, y; .reg .b16 h; .reg .pred p, q;
         mov.pred p, 1; mov.pred q, 0; {body} {} }}",
        stores.collect::<String>()
    );
    let program = program(&module(&text), "k").unwrap();
    let mut stored = Vec::new();
    run(&program, &program.functions[0], &[], &mut stored);
    assert_eq!(stored, expected.iter().map(|(_, value)| *value).collect::<Vec<_>>(), "{body}");
}

#[track_caller]
fn check(body: &str, expected: &[(&str, u64)]) {
    check_with("", body, expected);
}

#[test]
fn carry_chains_agree_with_wide_integers() {
    let limbs = [0, 1, u64::MAX, 1 << 63, 0x1234_5678_9abc_def0];
    let numbers =
        || limbs.iter().flat_map(|&low| limbs.map(|high| u128::from(high) << 64 | u128::from(low)));
    for (m, n) in numbers().flat_map(|m| numbers().map(move |n| (m, n))) {
        let [m0, m1, n0, n1] = [m, m >> 64, n, n >> 64].map(|limb| limb as u64);
        let start = format!("mov.b64 x, {m0}; mov.b64 y, {m1};");
        let expect = |(value, carry): (u128, bool), set| {
            [("x", value as u64), ("y", (value >> 64) as u64), ("a", set * u64::from(carry))]
        };
        check(
            &format!("{start} add.cc.u64 x, x, {n0}; addc.cc.u64 y, y, {n1}; addc.u32 a, 0, 0;"),
            &expect(m.overflowing_add(n), 1),
        );
        check(
            &format!("{start} sub.cc.s64 x, x, {n0}; subc.cc.s64 y, y, {n1}; subc.u32 a, 0, 0;"),
            &expect(m.overflowing_sub(n), 0xffff_ffff),
        );
        check(
            &format!(
                "{start} mad.lo.cc.u64 x, {n0}, {n1}, x; madc.hi.cc.u64 y, {n0}, {n1}, y; addc.u32 a, 0, 0;"
            ),
            &expect(m.overflowing_add(u128::from(n0) * u128::from(n1)), 1),
        );
    }
    check(
        "add.cc.u32 a, -1, 1; @q add.cc.u32 a, 0, 0; addc.u32 b, 0, 0; addc.u32 c, 0, 0;",
        &[("b", 1), ("c", 1)],
    );
}

#[test]
fn arithmetic() {
    check(
        "mad24.lo.s32 a, 0xffffff, 5, 7; mad24.hi.sat.s32 b, 0x400000, 0x400000, 0x7fffffff;",
        &[("a", 2), ("b", 0x7fff_ffff)],
    );
    check(
        "mov.b32 a, 0x0001ffff; mov.b32 b, 0x00020001; add.u16x2 a, a, b;
         mov.b32 b, 0x0005fffe; mov.b32 c, 0x00070003; min.relu.s16x2 b, b, c;",
        &[("a", 0x0003_0000), ("b", 0x0005_0000)],
    );
    check(
        "max.relu.s32 a, -3, -4; cnot.b32 b, 0; cnot.b64 x, 1 << 40;",
        &[("a", 0), ("b", 1), ("x", 0)],
    );
    check(
        "mov.b64 x, {0f3F800000, 0f40000000}; mul.f32x2 y, x, x;",
        &[("y", 0x4080_0000_3f80_0000)],
    );
    check(
        "min.f32 a, 2.0, 4.0, -8.0; min.abs.f32 b, -2.0, 4.0, -8.0;",
        &[("a", 0xc100_0000), ("b", 0x4000_0000)],
    );
    check(
        "lop3.or.b32 a|p, 1, 2, 4, 0x80, q; lop3.and.b32 _|q, 1, 2, 4, 0xfe, !q;",
        &[("a", 0), ("p", 0), ("q", 1)],
    );
}

#[test]
fn comparison_and_selection() {
    check("@p setp.gt.s32 p|q, -1, 0;", &[("p", 0), ("q", 1)]);
    check("setp.hi.xor.u32 p|q, -1, 0, p;", &[("p", 0), ("q", 1)]);
    check("setp.eq.and.b32 p, 1, 1, !p; or.pred q, !p, q;", &[("p", 0), ("q", 1)]);
    check(
        "set.lt.f32.s32 a, -1, 0; set.nan.or.u32.f64 b, 1.0, 2.0, p;",
        &[("a", 0x3f80_0000), ("b", 0xffff_ffff)],
    );
    check(
        "slct.b32.f32 a, 1, 2, 0f80000001; slct.ftz.b32.f32 b, 1, 2, 0f80000001;",
        &[("a", 2), ("b", 1)],
    );
    check("slct.b32.f32 a, 1, 2, 0f7FC00000; slct.b64.s32 x, 1, 2, -1;", &[("a", 2), ("x", 2)]);
}

#[test]
fn conversions_extend_into_wide_registers_by_their_own_type() {
    check(
        "mov.b32 a, 0x1280; cvt.s32.s8 b, a; cvt.s8.u32 x, a; cvt.u16.s8 c, a;",
        &[("b", 0xffff_ff80), ("x", !0x7f), ("c", 0xff80)],
    );
    check(
        "cvt.rzi.s8.f32 a, -300.0; cvt.rn.f16.f32 b, -2.0; cvt.rn.f16x2.f32 c, 1.0, -2.0;",
        &[("a", 0xffff_ff80), ("b", 0xc000), ("c", 0x3c00_c000)],
    );
    check(
        "cvt.pack.sat.s16.s32 a, 70000, -70000; cvt.pack.sat.u4.s32.b32 b, 99, -1, 0xabcdef12;",
        &[("a", 0x7fff_8000), ("b", 0xcdef_12f0)],
    );
}

#[test]
fn moves_pack_and_unpack() {
    check(
        "mov.b16 h, 2; mov.b64 x, {1, h, 3, 4}; mov.b64 {_, a}, x; mov.b64 {_, _, h, _}, x;",
        &[("x", 0x0004_0003_0002_0001), ("a", 0x0004_0003), ("h", 3)],
    );
    check(
        ".reg .b128 w; mov.b128 w, {1, 2, 3, 4}; mov.b128 {x, y}, w; mov.b128 {_, a, b, _}, w;",
        &[("x", 2 << 32 | 1), ("y", 4 << 32 | 3), ("a", 2), ("b", 3)],
    );
    check(
        ".reg .v2 .b32 v; mov.v2.b32 v, {1, 2}; mov.v2.b32 v, {v.y, v.x}; mov.b64 x, v;",
        &[("x", 1 << 32 | 2)],
    );
}

#[test]
fn generic_addresses_round_trip() {
    let body = ".shared .b32 s[4]; cvta.shared.u64 x, s+8; isspacep.global p, x; isspacep.shared q, x; cvta.to.shared.u64 y, x;";
    check(body, &[("p", 0), ("q", 1), ("y", 8)]);
    check(
        ".global .b32 g; cvta.global.u64 x, g; isspacep.local p, x; isspacep.global q, x;",
        &[("p", 0), ("q", 1), ("x", 0x1000)],
    );
}

#[test]
fn parameters_keep_their_bytes_at_any_offset() {
    let copy = ".func (.param .align 1 .b8 out[15]) copy(.param .align 1 .b8 in[15]) {
        .reg .b64 x; .reg .b16 h<3>;
        ld.param.b64 x, [in+1]; ld.param.v2.b16 {h0, h1}, [in+10]; ld.param.b8 h2, [in+14];
        st.param.b8 [out+14], h2; st.param.b64 [out+5], x; st.param.v2.b16 [out], {h1, h0}; st.param.b8 [out+4], 0x80; }";
    let body = ".param .align 1 .b8 i[15], o[15];
        st.param.b64 [i], 0x0706050403020100; st.param.b32 [i+8], 0x0b0a0908; st.param.v2.b8 [i+12], {12, 13}; st.param.b8 [i+14], 14;
        call (o), copy, (i); ld.param.b64 x, [o]; ld.param.s8 a, [o+4]; ld.param.b32 b, [o+9]; ld.param.u8 y, [o+14];";
    check_with(
        copy,
        body,
        &[("x", 0x0302_0180_0b0a_0d0c), ("a", 0xffff_ff80), ("b", 0x0807_0605), ("y", 14)],
    );

    let choose = ".func (.reg .b64 r, .reg .pred n) f(.reg .pred c, .reg .b64 v, .reg .b16 w) {
        not.pred n, c; cvt.u64.u16 r, w; @n ret; mov.b64 r, v; }";
    let body = "mov.b16 h, 9; @p call (x, p), f, (p, 5 << 32, h); call (y, q), f, (q, x, h); @p call (y, q), f, (q, x, 0);";
    check_with(choose, body, &[("x", 5 << 32), ("p", 0), ("y", 9), ("q", 1)]);
}
