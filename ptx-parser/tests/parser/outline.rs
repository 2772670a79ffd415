//! Excerpts of a module, against the whole.

use ptx_parser::outline::{Excerpt, Outline};
use ptx_parser::{LineIndex, Module, parse_linked};

fn joined(units: &[&str]) -> (String, Vec<std::ops::Range<usize>>) {
    let mut text = String::new();
    let place = |unit| {
        let start = text.len();
        text += &format!(".version 8.0\n.target sm_80\n.address_size 64\n{unit}\n");
        start..text.len()
    };
    let ranges = units.iter().map(place).collect();
    (text, ranges)
}

/// Gives the functions of the excerpt for kernel `k`, once each is found to be as it is in the
/// whole.
fn functions_of_excerpt(units: &[&str]) -> Vec<String> {
    let (text, ranges) = joined(units);
    let whole = parse_linked(&text, &ranges).unwrap();
    let (outline, declarations) = Outline::new(&text, &ranges).unwrap();
    let reached = outline.reach(&text, declarations.kernel("k").unwrap()).unwrap();
    let Excerpt { text: part, omissions, module, .. } = outline.excerpt(&text, &reached).unwrap();

    let statements = |module: &Module, number: usize, lines: &LineIndex| {
        let body = module.functions[number].body.as_ref()?;
        let shown = body
            .statements
            .iter()
            .map(|it| (lines.line(it.span), module.show_statement(body, &it.kind)));
        Some(shown.map(|(line, statement)| format!("{line}: {statement}")).collect::<Vec<_>>())
    };
    for (own, &original) in module.original_numbers.iter().enumerate() {
        assert_eq!(
            statements(&module, own, &LineIndex::with_omissions(&part, &omissions)),
            statements(&whole, original as usize, &LineIndex::new(&text))
        );
    }
    module.functions.iter().filter(|it| it.body.is_some()).map(|it| it.name.clone()).collect()
}

#[test]
fn an_excerpt_has_what_its_kernel_names_at_the_same_lines() {
    let unit = r#"
        .func declared_first();
        .func unused() { .pragma "}\"{ //"; /* } */ ret; // }
        }
        .func listed() { ret; }
        .global .u64 table[1] = {listed}, beside;
        .func meant() { ret; } .func alias(); .alias alias, meant;
        .entry other() { { call unused; } }
        .entry k() {
            .reg .b64 %d;
            /* // */ call declared_first; // call unused;
            .pragma "//"; call alias;
            ld.global.u64 %d, [table];
        }
        .func declared_first() { ret; }"#;
    assert_eq!(functions_of_excerpt(&[unit]), ["declared_first", "listed", "meant", "k"]);
}

#[test]
fn linked_names_mean_what_they_do_in_the_whole() {
    let units = [
        ".func own() { trap; } .global .u32 x; .visible .func unused() { call own; }",
        ".weak .func shared() { trap; } .extern .func far(); .visible .entry k() { call shared; call far; }",
        ".func own() { ret; } .global .u32 x; .visible .func shared() { st.u32 [x], 1; } .visible .func far() { call own; }",
    ];
    assert_eq!(functions_of_excerpt(&units), ["k", "own$0", "shared", "far"]);
}

#[test]
fn an_error_in_a_body_is_found_by_its_kernels_alone() {
    let (text, ranges) = joined(&[".entry good() { ret; }\n.entry bad() { mov.u32 %absent, 1; }"]);
    let (outline, declarations) = Outline::new(&text, &ranges).unwrap();
    let excerpt = |name| {
        outline.excerpt(&text, &outline.reach(&text, declarations.kernel(name).unwrap()).unwrap())
    };
    assert!(excerpt("good").is_ok());
    assert_eq!(excerpt("bad").err(), parse_linked(&text, &ranges).err());
}

#[test]
fn what_concerns_the_whole_module_needs_a_whole_parse() {
    for unit in [
        ".entry k() { .global .u32 x; }",
        ".entry k() { .weak.const .u32 x; }",
        ".entry k() { .file 1 \"a.cu\" }",
        ".entry k() { ret; } .section .debug_info { .b8 1 }",
        ".entry k() { ret;",
    ] {
        let (text, ranges) = joined(&[unit]);
        assert!(Outline::new(&text, &ranges).is_none(), "{unit}");
    }
    let (text, ranges) =
        joined(&[".entry k() { .reg .b64 %f; shape: .callprototype _(); call %f, shape; }"]);
    let (outline, declarations) = Outline::new(&text, &ranges).unwrap();
    assert!(outline.reach(&text, declarations.kernel("k").unwrap()).is_none());
}
