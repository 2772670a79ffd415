//! Layout, reachability and refusals.

use ptxrun_machine::compute::Type;
use ptxrun_machine::decode::{Layout, initial_bytes, locate, signature};
use ptxrun_machine::launch::Dim3;
use ptxrun_machine::program::{Callee, FunctionId, Operand, Operation, Program, Site};
use ptxrun_machine::space::Space;

use crate::{addresses, module, program, samples};

const DIRECTIVES: &str = include_str!("../../../ptx-parser/tests/parser/directives.ptx");

fn operations(program: &Program) -> impl Iterator<Item = &Operation> {
    program.functions[0].body.iter().map(|instruction| &instruction.operation)
}

#[test]
fn every_form_in_the_table_decodes() {
    let mut failures = Vec::new();
    for sample in samples::samples() {
        let decode = |lines: &[String]| {
            let module =
                ptx_parser::parse(&(sample.text(lines) + ".entry k() { call f; }")).unwrap();
            program(&module, "k").map(|program| assert_eq!(program.functions.len(), 2)).err()
        };
        for lines in sample.lines.chunks(32).filter(|lines| decode(lines).is_some()) {
            failures.extend(lines.chunks(1).filter_map(decode).map(|error| error.message));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn variables_start_with_their_initializers() {
    let module = ptx_parser::parse(DIRECTIVES).unwrap();
    let layout = Layout::new(&module).unwrap();
    let facts: Vec<_> = layout
        .variables()
        .iter()
        .map(|v| (v.name.as_str(), v.space, v.size, v.alignment, v.managed))
        .collect();
    let expected = [
        ("grid", Space::Const, 24, 4, false),
        ("points", Space::Global, 16, 8, false),
        ("origin", Space::Global, 8, 8, false),
        ("pointers", Space::Global, 32, 8, true),
        ("counter", Space::Global, 4, 4, false),
        ("packed", Space::Global, 9, 1, false),
        ("ping", Space::Global, 8, 8, false),
        ("pong", Space::Global, 8, 8, false),
        ("image", Space::Global, 8, 8, false),
    ];
    assert_eq!(facts, expected);
    let bytes = |at: usize| {
        initial_bytes(&module, &layout.variables()[at], &addresses(&module).unwrap()).unwrap()
    };
    let program = program(&module, "all").unwrap();
    let twice = program
        .functions
        .iter()
        .find(|function| function.name == "twice")
        .unwrap()
        .address
        .unwrap();
    assert_eq!(bytes(0), [1, -2, 3].map(i32::to_le_bytes).concat());
    assert_eq!(bytes(1), [1.5, 0.25, 1.0, -1000.0].map(f32::to_le_bytes).concat());
    assert_eq!(
        bytes(3),
        [Space::Const.window() + 0x1008, 0x1000, 0x2004, twice].map(u64::to_le_bytes).concat()
    );
    assert_eq!(bytes(4), []);
    assert_eq!(bytes(5), [0x04, 0x10, 0, 0x12, 8, 3, 32]);
}

#[test]
fn a_signature_aligns_each_parameter_and_needs_no_body_that_decodes() {
    let module = module(
        ".entry k(.param .u8 a, .param .u64 .ptr .align 64 b, .param .align 32 .b8 c[3]) .reqntid 8, 4 { frob; }",
    );
    let signature = signature(&module, module.kernel("k").unwrap()).unwrap();
    let places: Vec<_> =
        signature.parameters.iter().map(|parameter| (parameter.offset, parameter.size)).collect();
    assert_eq!(places, [(0, 1), (8, 8), (32, 3)]);
    assert_eq!(
        (signature.bytes, signature.max_threads, signature.required_threads),
        (35, None, Some(Dim3::new(8, 4, 1)))
    );
}

#[test]
fn a_site_leads_to_its_ptx_and_the_chain_of_inlined_calls() {
    let module = ptx_parser::parse(DIRECTIVES).unwrap();
    let program = program(&module, "all").unwrap();
    let pc = operations(&program)
        .position(|operation| matches!(operation, Operation::Special { .. }))
        .unwrap() as u32;
    let location = locate(&module, &program, Site { function: FunctionId(0), pc });
    assert_eq!(&DIRECTIVES[location.span.range()], "mov.u32 %r21999, %tid.x;");
    let chain: Vec<_> = location
        .source
        .iter()
        .map(|at| (at.file.as_str(), at.line, at.inlined_function.as_deref()))
        .collect();
    assert_eq!(
        chain,
        [
            ("C:\\src\\b.h", 2, Some("_f")),
            ("/src/café.cu", 4, Some("f")),
            ("/src/café.cu", 10, None)
        ]
    );
}

#[test]
fn shared_memory_holds_only_what_the_kernel_reaches() {
    let module = module(
        ".shared .b8 unused[999], small[3]; .shared .b64 wide; .extern .shared .b8 first[], second[];
         .func f() { st.shared.b64 [wide], 0; }
         .entry k() { st.shared.b8 [small], 0; call f; st.shared.b8 [first], 0; st.b8 [second], 0; }",
    );
    let program = program(&module, "k").unwrap();
    let places = operations(&program).filter_map(|operation| match operation {
        Operation::Store { access, .. } => Some((access.space, access.base)),
        _ => None,
    });
    assert_eq!(
        places.collect::<Vec<_>>(),
        [0, 16, 16].map(|at| (Space::Shared, Operand::Immediate(at)))
    );
    assert_eq!(program.static_shared_bytes, 16);
}

#[test]
fn the_stack_fits_the_deepest_chain_of_calls() {
    let local =
        |alignment, size| format!(".local .align {alignment} .b8 v[{size}]; st.local.b8 [v], 0;");
    let module = module(&format!(
        ".func leaf() {{ {} }} .func middle() {{ {} call leaf; }} .func again() {{ {} call again; }} .func aligned() {{ {} }}
         .entry chain() {{ {} call leaf; call middle; }} .entry recursive() {{ call again; }} .entry odd() {{ {} call aligned; }}",
        local(4, 100), local(4, 20), local(4, 48), local(64, 4), local(1, 1), local(1, 1)
    ));
    let stack = |kernel| program(&module, kernel).unwrap().stack_bytes;
    assert_eq!((stack("chain"), stack("odd")), (16 + 32 + 112, 64 + 64));
    assert!(stack("recursive") >= 1024 * 48);
}

#[test]
fn a_pointer_can_reach_each_runnable_function_of_its_shape_whose_address_is_taken() {
    let call = ".reg .b64 x; shape: .callprototype _ (.param .b32 _); call x, (1), shape;";
    let module = module(&format!(
        ".func good(.param .b32 a) {{}} .func wide(.param .b64 a) {{}} .func unnamed(.param .b32 a) {{}}
         .func inner() {{ frob; }} .func bad(.param .b32 a) {{ call inner; }}
         .global .b64 table[] = {{good, wide, bad}};
         .entry stranger() {{ {call} }} .entry owner() {{ {call} ld.global.b64 x, [table]; }}"
    ));
    let stranger = program(&module, "stranger").unwrap();
    let names = operations(&stranger).flat_map(|operation| match operation {
        Operation::Call { callee: Callee::Indirect { candidates, .. }, .. } => candidates.clone(),
        _ => Vec::new(),
    });
    assert_eq!(
        names.map(|id| stranger.functions[id.0 as usize].name.as_str()).collect::<Vec<_>>(),
        ["good"]
    );
    assert_eq!(
        program(&module, "owner").unwrap_err().message,
        "the instruction `frob` is unknown or not implemented"
    );
}

#[test]
fn what_cannot_run_fails_only_its_own_kernel_and_by_name() {
    for (body, message) in [
        (
            "tcgen05.commit;",
            "the instruction `tcgen05.commit` is not implemented: it needs an `a` or `f` target",
        ),
        ("add.shiny.s32 r, r, r;", "the instruction `add.shiny.s32` is unknown or not implemented"),
        (
            "call absent;",
            "`call`: the function `absent` is not defined in this module, and the device does not provide it",
        ),
        (
            "ld.global.u32 r, [elsewhere];",
            "`ld.global.u32`: the variable `elsewhere` is not defined in this module",
        ),
        ("ld.shared.u32 r, [g];", "`ld.shared.u32`: `g` is a `.global` variable"),
        ("st.param.u32 [n], r;", "`st.param.u32`: a kernel's parameters are read-only"),
        (
            ".param .b32 a; st.param.u32 [a+4], r;",
            "`st.param.u32`: the access is outside the parameter `a`",
        ),
        (".param .b64 a; call f, (a);", "`call`: `a` differs in size from the parameter `word`"),
        (
            ".shared .b8 s[1<<40]; mov.u32 r, s;",
            "with `s`, the kernel's shared variables need over 233472 bytes",
        ),
        (
            ".local .b8 l[1<<40]; mov.u32 r, l;",
            "`mov.u32`: with `l`, the function's local variables need over 524288 bytes",
        ),
    ] {
        let module = module(&format!(
            ".extern .func absent(); .extern .global .b32 elsewhere; .global .b32 g[4]; .func f(.param .b32 word) {{}}
             .entry k(.param .b32 n) {{ .reg .b32 r; .reg .b16 h; {body} }} .entry other() {{}}"
        ));
        assert_eq!(program(&module, "k").unwrap_err().message, message);
        program(&module, "other").unwrap();
    }
}

#[test]
fn a_vector_atomic_updates_each_element() {
    let body = ".reg .b32 a, b; atom.add.v2.f32 {a, b}, [64], {1.0, 2.0};";
    let program = program(&module(&format!(".entry k() {{ {body} }}")), "k").unwrap();
    let updates = operations(&program).filter_map(|operation| match *operation {
        Operation::Atomic { access, operands: [Operand::Immediate(value), _], .. } => {
            Some((access.ty, access.offset, value))
        }
        _ => None,
    });
    let expected = [(Type::F32, 0, 0x3f80_0000), (Type::F32, 4, 0x4000_0000)];
    assert_eq!(updates.collect::<Vec<_>>(), expected);
}

#[test]
fn absurd_sizes_are_refused() {
    for (items, message) in [
        (
            ".global .b8 g[1<<50]; .entry k() {}",
            "with `g`, the `.global` variables need over 1099511627776 bytes",
        ),
        (
            ".const .b8 c[65537]; .entry k() {}",
            "with `c`, the `.const` variables need over 65536 bytes",
        ),
        (
            ".entry k(.param .b8 p[1<<32]) {}",
            "with `p`, the kernel's parameters need over 32764 bytes",
        ),
        (
            ".func f(.param .b8 p[1<<32]); .entry k() { call f, (_); } .func f(.param .b8 p[1<<32]) {}",
            "`call`: the parameter `p` must have from 1 to 65536 bytes",
        ),
    ] {
        assert_eq!(program(&module(items), "k").unwrap_err().message, message);
    }
}
