//! A huge module, whose functions are read only when they are called through a pointer.

use crate::{Sandbox, module};

/// Thread `t` calls function `first + t % count` of the table with `t`, and stores the result.
const PROGRAM: &str = "
.shared .u32 common;
.func (.reg .u32 y) increment(.reg .u32 x) { add.u32 y, x, 1; ret; }
.func (.reg .u32 y) scale(.reg .u32 x) { call (y), increment, (x); mul.lo.u32 y, y, 1000; ret; }
.func (.reg .u32 y) stack(.reg .u32 x) {
    .local .u32 cell; .reg .u32 t;
    st.local.u32 [cell], x; ld.shared.u32 t, [common]; ld.local.u32 y, [cell]; add.u32 y, y, t; ret;
}
.func (.reg .u32 y) multicast(.reg .u32 x) {
    .reg .pred p; .reg .u64 a;
    mov.u32 y, 7; setp.eq.u32 p, x, 1; @p multimem.st.u32 [a], x; ret;
}
.func (.reg .u32 y) unknown(.reg .u32 x) { frobnicate.u32 y, x; ret; }
.func (.reg .u32 y) greedy(.reg .u32 x) { .shared .u32 own; ld.shared.u32 y, [own]; ret; }
.func other() { ret; }
.global .u64 table[8] = {scale, increment, stack, multicast, unknown, greedy, other, 24};
.entry k(.param .u64 out, .param .u32 first, .param .u32 count) {
    .reg .u32 t, i, n; .reg .u64 a, f;
    signature: .callprototype (.reg .u32 _) _ (.reg .u32 _);
    st.shared.u32 [common], 50;
    mov.u32 t, %tid.x; ld.param.u32 n, [count]; rem.u32 i, t, n; ld.param.u32 n, [first]; add.u32 i, i, n;
    mov.u64 a, table; mad.wide.u32 a, i, 8, a; ld.global.u64 f, [a];
    call (n), f, (t), signature;
    ld.param.u64 a, [out]; mad.wide.u32 a, t, 4, a; st.global.u32 [a], n;
    ret;
}";

#[test]
fn only_the_functions_that_are_called_must_be_able_to_run() {
    let padding = format!("//{}\n", " ".repeat(64 << 20));
    let sandbox = Sandbox::new().with("k.ptx", module(&(padding + PROGRAM)));
    let run = |threads: u32, first: u32, count: u32| {
        sandbox.run(&format!(
            "k.ptx --grid 3 --block {threads} --arg buf:u32:{threads} --arg u32:{first} --arg u32:{count} --print 0"
        ))
    };
    run(6, 0, 3).prints("1000 2 52 4000 5 55\n");
    run(1, 3, 1).prints("7\n");
    run(2, 3, 1)
        .fails(1, &["`multimem.st.u32` is not implemented", "in multicast", "called from k"]);
    run(1, 4, 1).fails(1, &["`frobnicate.u32`"]);
    run(1, 5, 1).fails(1, &["the call of greedy through a pointer is not implemented"]);
    for first in [6, 7] {
        run(1, first, 1).fails(1, &["not the address of a function with this signature"]);
    }
}
