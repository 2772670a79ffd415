"""PTX kernels of any length, each made of one kind of code, for timing the compiler."""

import random
from collections.abc import Callable

REGISTERS = 12


def register(kind: str) -> str:
    return f"%{kind}{random.randrange(REGISTERS)}"


def arithmetic(count: int) -> list[str]:
    forms = [("fma.rn.f32", "ffff"), ("add.f32", "fff"), ("mad.lo.u32", "rrrr"), ("xor.b32", "rrr")]
    return [f"{name} {', '.join(map(register, kinds))};" for name, kinds in random.choices(forms, k=count)]


def accesses(step: int) -> list[str]:
    total = register("f")
    return [
        *arithmetic(8),
        f"ld.global.f32 %x, [%in+{4 * step}];",
        f"add.f32 {total}, {total}, %x;",
        f"st.global.f32 [%out+{1024 * (step % 50)}], {total};",
    ]


def branch(step: int) -> list[str]:
    test = f"setp.lt.u32 %p, {register('r')}, {register('r')};"
    return [test, f"@%p bra past{step};", *arithmetic(10), f"past{step}:", *arithmetic(4)]


def loop(step: int) -> list[str]:
    latch = ["add.u32 %i, %i, 1;", "setp.lt.u32 %p, %i, %n;", f"@%p bra top{step};"]
    return ["mov.u32 %i, 0;", f"top{step}:", *arithmetic(12), *latch]


def exchange(_: int) -> list[str]:
    store, load = f"st.shared.u32 [%s], {register('r')};", f"ld.shared.u32 {register('r')}, [%s+4];"
    return [*arithmetic(30), store, "bar.sync 0;", load, "bar.sync 0;"]


KINDS: dict[str, Callable[[int], list[str]]] = {
    "arithmetic": lambda _: arithmetic(20),
    "accesses": accesses,
    "branches": branch,
    "loops": loop,
    "barriers": exchange,
    "mixed": lambda step: random.choice([accesses, branch, loop, exchange])(step),
}


def kernel(kind: str, instructions: int) -> str:
    random.seed(0)
    body: list[str] = []
    while len(body) < instructions:
        body += KINDS[kind](len(body) // 10)
    registers = list(enumerate(f"%{kind}{index}" for kind in "rf" for index in range(REGISTERS)))
    lines = [
        ".version 8.0\n.target sm_80\n.address_size 64",
        ".entry long(.param .u64 in, .param .u64 out, .param .u32 n) {",
        f".shared .align 4 .b8 tile[1028]; .reg .b32 %r<{REGISTERS}>, %t, %i, %n, %s;",
        f".reg .f32 %f<{REGISTERS}>, %x; .reg .b64 %in, %out; .reg .pred %p;",
        "ld.param.u64 %in, [in]; ld.param.u64 %out, [out]; ld.param.u32 %n, [n]; mov.u32 %t, %tid.x;",
        "mad.wide.u32 %in, %t, 4, %in; mad.wide.u32 %out, %t, 4, %out;",
        "mov.u32 %s, tile; mad.lo.u32 %s, %t, 4, %s;",
        *(f"ld.global.b32 {name}, [%in+{1024 * index}];" for index, name in registers),
        *body,
        *(f"st.global.b32 [%out+{1024 * index}], {name};" for index, name in registers),
        "}",
    ]
    return "\n".join(lines)
