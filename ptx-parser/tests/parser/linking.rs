//! Several modules as one.

use ptx_parser::{Error, Module, StatementKind, parse_linked};

use crate::toolkit::ptxas;

fn link(units: &[&str]) -> (String, Result<Module, Error>) {
    let mut text = String::new();
    let mut ranges = Vec::new();
    for unit in units {
        let start = text.len();
        text += &format!(".version 8.0\n.target sm_80\n.address_size 64\n{unit}\n\0");
        ranges.push(start..text.len());
    }
    let module = parse_linked(&text, &ranges);
    (text, module)
}

#[test]
fn the_strongest_definition_wins_and_private_names_stay_apart() {
    let (_, module) = link(&[
        ".extern .func f(); .extern .global .u32 x[]; .common .global .b8 c[4]; .global .u32 own = 1;
         .weak .global .u32 w = 1; .weak .func g() { trap; } .func own_f() { ret; }
         .visible .entry k() { .reg .b32 r; call f; call g; call own_f; ld.u32 r, [x]; st.u32 [own], r; }",
        ".visible .global .u32 x[2] = {5, 6}; .common .global .b8 c[8]; .global .u32 own = 2;
         .weak .global .u32 w = 2; .visible .func g() { exit; } .func own_f() { exit; }
         .visible .func f() { call own_f; st.u32 [own], 3; }",
    ]);
    let printed = module.unwrap().to_string();
    for kept in
        ["x[2] = {5, 6}", "c[8];", "w = 1;", "own = 1;", "own$0 = 2;", "call own_f$1", "[own$0], 3"]
    {
        assert!(printed.contains(kept), "{kept} in {printed}");
    }
    for dropped in ["c[4]", "w = 2", "trap", ".extern .func"] {
        assert!(!printed.contains(dropped), "{dropped} in {printed}");
    }
    ptxas(&printed, "sm_80").unwrap();
}

#[test]
fn each_unit_keeps_its_files_and_debug_strings() {
    let unit = |name: &str, letter: u8| {
        format!(
            ".visible .entry {name}() {{ .loc 1 1 1\n.loc 1 2 3, function_name $s, inlined_at 1 1 1\nret; }}
             .file 1 \"{name}.cu\"\n.section .debug_str {{ $s: .b8 {letter}, 0 }}"
        )
    };
    let module = link(&[&unit("a", b'A'), &unit("b", b'B')]).1.unwrap();
    for name in ["a", "b"] {
        let body = module[module.kernel(name).unwrap()].body.as_ref().unwrap();
        let StatementKind::Location(id) = body.statements[1].kind else { panic!() };
        assert_eq!(module.file_name(body[id].position.file), Some(format!("{name}.cu")));
        let function = &body[id].inlined.as_ref().unwrap().function_name;
        assert_eq!(module.debug_string(function), Some(name.to_uppercase()));
    }
}

#[test]
fn a_contradiction_is_an_error_at_its_name() {
    for (first, second, message) in [
        (".visible .func n() {}", ".visible .func n() {}", "`n` is defined in two modules"),
        (
            ".visible .global .u32 n;",
            ".extern .func n();",
            "`n` is a variable in one module and a function in another",
        ),
        (
            ".visible .global .u32 n;",
            ".extern .const .u32 n;",
            "`n` is in another state space in another module",
        ),
        (
            ".visible .global .u32 n;",
            ".extern .global .u64 n;",
            "`n` is smaller in the module that defines it",
        ),
        (
            ".visible .func n() {}",
            ".extern .func n(.param .b32 a);",
            "`n` has other parameters or results in another module",
        ),
        (".func n() {}", ".entry k() { call n; }", "`n` is not declared"),
    ] {
        let (text, module) = link(&[first, second]);
        let error = module.unwrap_err();
        assert_eq!((error.message.as_str(), &text[error.span.range()]), (message, "n"));
        assert!(error.span.range().start > text.find('\0').unwrap());
    }
}
