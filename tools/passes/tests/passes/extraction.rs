//! A kernel comes out with what it reaches, and nothing else.

use ptxrun_passes::extract;

use crate::parse;

const MODULE: &str = r#".version 8.0 .target sm_80, debug .address_size 64
    .extern .func wanted_external();
    .extern .func other_external();
    .global .u32 wanted_leaf;
    .global .u32 other_variable;
    .global .u32 wanted_by_unknown;
    .func wanted_through_table() { call wanted_external; }
    .func wanted_aliasee() { st.global.u32 [wanted_leaf], 1; }
    .func wanted_alias();
    .alias wanted_alias, wanted_aliasee;
    .func wanted_target() {}
    .func other_function() { call other_external; }
    .global .u64 wanted_table[2] = {wanted_through_table, wanted_alias};
    .global .u64 wanted_pointer = generic(wanted_table);
    .global .u64 other_table = other_function;
    .entry other_kernel() { .loc 2 1 1
        call other_function; }
    .entry wanted_kernel() { .reg .b64 %p; .loc 1 1 1
        ld.global.u64 %p, [wanted_pointer]; mystery wanted_by_unknown;
        targets: .calltargets wanted_target; call %p, targets; }
    .file 1 "wanted_file.cu" .file 2 "other_file.cu"
    .section .debug_info { .b64 other_variable }"#;

#[test]
fn pointers_initializers_and_aliases_are_followed() {
    let module = parse(MODULE);
    let extracted = extract(&module, module.kernel("wanted_kernel").unwrap());
    let text = extracted.module.to_string();
    parse(&text);
    assert_eq!(text.matches("wanted_").count(), MODULE.matches("wanted_").count(), "{text}");
    assert!(!text.contains("other_") && !text.contains("debug"), "{text}");
    assert_eq!(extracted.bodiless, ["wanted_external"]);
}
