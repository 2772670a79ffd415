//! Each error has a message, and a span on the text to mend.

use ptx_parser::parse;

use crate::kernel;

#[track_caller]
fn check(text: &str, message: &str, culprit: &str) {
    let error = parse(text).expect_err(text);
    assert_eq!((error.message.as_str(), &text[error.span.range()]), (message, culprit));
}

#[test]
fn in_instructions() {
    for (body, message, culprit) in [
        ("add.s32 %r0, %r1;", "`add.s32` takes 3 operands, not 2", "add.s32 %r0, %r1;"),
        ("bar.sync;", "`bar.sync` takes 1 or 2 operands, not 0", "bar.sync;"),
        ("add.s32 %r0, %r1, %r4;", "`%r4` is not declared", "%r4"),
        ("{ .reg .b32 t; } mov.b32 t, 0;", "`t` is not declared", "t"),
        (".extern .global .b8 x; .global .b8 x;", "`x` is already declared in this scope", "x"),
        (".local .b8 x1, x<2>;", "`x1` is already declared in this scope", "x"),
        (".local .b8 x<11>, x1<2>;", "`x10` is already declared in this scope", "x1"),
        (
            "add.s32 %r0, %d1, 1;",
            "expected a `.s32` operand, found the `.b64` register `%d1`",
            "%d1",
        ),
        (
            "add.s32 %r0, %f1, 1;",
            "expected a `.s32` operand, found the `.f32` register `%f1`",
            "%f1",
        ),
        (
            "mul.wide.s32 %r0, %r1, 1;",
            "expected a `.s64` operand, found the `.b32` register `%r0`",
            "%r0",
        ),
        ("popc.b64 %d0, %d1;", "expected a `.u32` operand, found the `.b64` register `%d0`", "%d0"),
        ("ld.u32 %h0, [%d0];", "expected a `.u32` operand, found the `.b16` register `%h0`", "%h0"),
        ("add.f32 %f0, %f1, 1;", "expected a `.f32` operand, found an integer constant", "1"),
        (
            "mov.u64 %d0, %tid.x;",
            "expected a `.u64` operand, found the `.u32` register `%tid.x`",
            "%tid.x",
        ),
        ("mov.u32 %laneid, 1;", "a destination must be a register", "%laneid"),
        ("ld.u32 %r0, %d0;", "expected an address in square brackets", "%d0"),
        ("ld.u32 %r0, [%f0];", "an address needs an integer register, not `.f32`", "[%f0]"),
        ("ld.v4.u32 {%r0, %r1}, [%d0];", "expected a vector of 4 elements, found 2", "{%r0, %r1}"),
        ("@%r0 ret;", "expected a predicate register", "%r0"),
        ("mov.u32 %r0, ;", "expected an operand, found `;`", ";"),
        ("mov.u32 %r0, 1\nret;", "expected `;`, found `ret`", ""),
        ("mov.u32 %r0, 1/0;", "division by zero", "1/0"),
        ("mov.u32 %r0, 09;", "this number is malformed or needs over 64 bits", "09"),
        ("bra done; { done: ret; }", "the label `done` is not defined", "done"),
        ("a: brx.idx %r0, a;", "`a` is not a `.branchtargets` list", "a"),
        ("a: a: ret;", "`a` is already declared in this scope", "a"),
        (".reg .b32 %r1;", "`%r1` is already declared in this scope", "%r1"),
        ("call k;", "a call needs a device function, or a register and a prototype", "k"),
        ("frob %r0", "expected `;`, found `}`", "}"),
        ("/* ret;", "this comment is never closed", "/"),
        ("mov.u32 %r0, “1”;", "expected an operand, found `“`", "“"),
    ] {
        check(&kernel(body), message, culprit);
    }
}

#[test]
fn in_declarations() {
    check("", "expected `.version`, with which PTX starts, found the end of the file", "");
    check("#include <stdio.h>", "expected `.version`, with which PTX starts, found `#`", "#");
    for (items, message, culprit) in [
        (".global .u33 x;", "expected a type such as `.b32`, found `.u33`", ".u33"),
        (".global .align 3 .b8 x;", "an alignment must be a power of two", "3"),
        (".global .b8 x[2] = {1, 2, 3};", "too many initial values", "3"),
        (".global .f32 x = 1;", "this is not a `.f32` value", "1"),
        (".global .b8 x; .global .b8 y = 0xF0(x);", "a mask must select one whole byte", "0xF0("),
        (".global .b64 x[1<<62];", "this array's size is negative or too large", "x[1<<62]"),
        (".func f() {} .func f() {}", "`f` is defined twice", "f"),
        (".func f(.param .b32 a); .func f() {}", "`f` does not match its earlier declaration", "f"),
        (
            ".func f(); .entry k() { call f, (1); }",
            "the number of arguments of `f` is 0, not 1",
            "(1)",
        ),
        (
            ".entry k() { ret;",
            "expected an instruction, a declaration or `}`, found the end of the file",
            "",
        ),
    ] {
        check(&format!(".version 8.0 .target sm_80 {items}"), message, culprit);
    }
}

#[test]
fn a_huge_number_in_an_unknown_instruction_is_read_once() {
    parse(&kernel(&format!("unknown {};", "9".repeat(1_000_000)))).unwrap();
}

#[test]
fn deep_nesting_is_an_error_and_not_a_stack_overflow() {
    let message = |body: String| parse(&kernel(&body)).unwrap_err().message;
    assert_eq!(message("{".repeat(100_000)), "more than 256 scopes are nested");
    for opener in ["(", "-", "1?", "1?1:", "(.s64)"] {
        assert_eq!(
            message(format!("mov.u32 %r0, {}", opener.repeat(100_000))),
            "this expression is more than 64 levels deep"
        );
    }
}
