//! Whole modules: what they resolve to, and how they print.

use ptx_parser::{Immediate, Instruction, Module, Operand, StatementKind, parse};

use crate::kernel;
use crate::toolkit::ptxas;

const DIRECTIVES: &str = include_str!("directives.ptx");

fn statements(module: &Module) -> impl Iterator<Item = &StatementKind> {
    module.functions[0]
        .body
        .iter()
        .flat_map(|body| &body.statements)
        .map(|statement| &statement.kind)
}

fn instructions(body: &str) -> Vec<Instruction> {
    let module = parse(&kernel(body)).unwrap();
    let known = statements(&module).filter_map(|statement| match statement {
        StatementKind::Instruction(instruction) => Some(instruction.clone()),
        _ => None,
    });
    known.collect()
}

#[test]
fn a_printed_module_compiles_to_the_same_code() {
    let printed = parse(DIRECTIVES).unwrap().to_string();
    assert_eq!(parse(&printed).unwrap().to_string(), printed);
    ptxas(&printed, "sm_100").unwrap();
    // With debug information, the output holds the text itself. Line numbers end up in symbols.
    let compile = |text: &str| {
        let code = text
            .lines()
            .take_while(|line| !line.starts_with(".file"))
            .filter(|line| !line.contains(".loc ") && !line.starts_with("//"));
        ptxas(&code.collect::<Vec<_>>().join(" ").replace(", debug", ""), "sm_100").unwrap()
    };
    assert!(compile(&printed) == compile(DIRECTIVES));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let saved = format!("\u{feff}{}\0", DIRECTIVES.replace('\n', "\r\n"));
    assert_eq!(parse(&saved).unwrap().to_string(), parse(DIRECTIVES).unwrap().to_string());
}

#[test]
fn every_prefix_of_a_module_gives_a_module_or_an_error_within_it() {
    for end in 0..DIRECTIVES.len() {
        if let Err(error) = parse(&DIRECTIVES[..end]) {
            assert!(
                error.span.start <= error.span.end && error.span.range().end <= end,
                "{error:?}"
            );
        }
    }
}

#[test]
fn constant_expressions_follow_the_specification() {
    for (text, value) in [
        ("1 + 2 * 3 - 4", 3),
        ("1 << 2 + 1 | 1", 9),
        ("-7 / 2", -3),
        ("-7 / 2U", 0x7fff_ffff_ffff_fffc),
        ("-7 % 4", 1),
        ("-8 >> 1", -4),
        ("~0 >> 63", 1),
        ("(.s64) ~0 >> 63", -1),
        ("-1 < 0", 1),
        ("-1 < 0U", 0),
        ("0xffffffffffffffff > 0", 1),
        ("1.5 < 2.0 && !0 ? 017 : 0b1", 15),
        ("WARP_SZ - 1", 31),
    ] {
        let instruction = &instructions(&format!("mov.b64 %d0, {text};"))[0];
        assert_eq!(
            instruction.operands[1],
            Operand::Immediate(Immediate::Integer(value)),
            "{text}"
        );
    }
}

#[test]
fn an_inner_name_hides_an_outer_one_until_its_scope_ends() {
    let body = "mov.b32 %r1, %r3; { .reg .b32 %r<2>; mov.b32 %r1, %r3; { .reg .b32 %r3; mov.b32 %r1, %r3; } } mov.b32 %r1, %r3;";
    let [outer, middle, inner, after] =
        &instructions(body).into_iter().map(|i| i.operands).collect::<Vec<_>>()[..]
    else {
        panic!("four instructions")
    };
    assert!(outer[0] != middle[0] && outer[1] == middle[1]);
    assert!(middle[0] == inner[0] && middle[1] != inner[1]);
    assert_eq!(outer, after);

    let branches = instructions("a: bra a; { bra a; a: } { bra a; }");
    assert!(
        branches[0].operands != branches[1].operands
            && branches[0].operands == branches[2].operands
    );
}

#[test]
fn an_unknown_instruction_keeps_its_text_and_what_it_names() {
    for (text, mentions) in [
        ("@!%p0 frob.x::y.b32 {%r0, _}|%p1, [%d0, {%r1}], -%r2.h0, 1.5, somewhere;", 5),
        ("add.u8x4 %r0, %r1, %r2;", 3),
        ("add.shiny.s32 %r0, %r1, 1;", 2),
        ("tex.7d.v4.s32.s32 {%r0, %r1, %r2, %r3}, [%d0, {%r0}];", 6),
        ("tcgen05.fence::before_thread_sync;", 0),
    ] {
        let module = parse(&kernel(text)).unwrap();
        let Some(StatementKind::Unknown(unknown)) = statements(&module).last() else {
            panic!("{text}")
        };
        assert_eq!(unknown.mentions.len(), mentions, "{text}");
        assert!(module.to_string().contains(text));
    }
}

#[test]
fn numbered_parameters_are_separate_variables() {
    let module = parse(&kernel(".param .u64 %P<2>; st.param.u64 [%P1], %d0;")).unwrap();
    assert!(
        module
            .to_string()
            .contains(".param .u64 %P0;\n\t.param .u64 %P1;\n\tst.param.u64 [%P1], %d0;")
    );
}

#[test]
fn a_register_range_is_one_declaration() {
    let module = parse(&kernel(".reg .b32 %x<4000000000>; mov.b32 %x3999999999, 0;")).unwrap();
    assert_eq!(module.variables.last().unwrap().count, Some(4_000_000_000));
}
