//! Idioms that the JIT has code of their own for, with random sizes, block shapes and formulas.
//!
//! Each body has `%tid_` for the thread's number in its block, `%me` for that in the grid, `%word` for
//! a random word, and `%own` for the address of its part of the output.

use super::launch::Launch;
use super::memory::REGION_BYTES;
use crate::seeds::Dice;

const OWN_WORDS: u32 = 64;
const SHARED_WORDS: u32 = 2048;

pub fn generate(seed: u64) -> Launch {
    let dice = Dice::new(seed);
    let block =
        if dice.percent(25) { dice.pick(&[[5, 5, 1], [3, 3, 3]]) } else { dice.block_shape() };
    let (blocks, threads) = (1 + dice.below(12), block.iter().product::<u32>());
    let idioms = [lookup, arranged, product, histogram, sparse_rows, shuffled_nans, negated_terms];
    let body = idioms[seed as usize % idioms.len()](&dice, threads);
    let ptx = format!(
        ".version 8.0\n.target sm_80\n.address_size 64
        .entry idiom(.param .u64 out, .param .u64 in, .param .u32 n) {{
        .reg .pred %p; .reg .b32 %r<8>, %f<96>, %tid_, %me, %word, %n, %sum, %turn;
        .reg .b64 %d<4>, %out, %in, %own, %a;
        .shared .align 16 .b32 tile[{SHARED_WORDS}]; .local .align 4 .b8 table[272];
        ld.param.u64 %out, [out]; ld.param.u64 %in, [in]; ld.param.u32 %n, [n];
        mov.u32 %r0, %tid.z; mov.u32 %r1, %tid.y; mad.lo.u32 %r0, %r0, {}, %r1;
        mov.u32 %r1, %tid.x; mad.lo.u32 %tid_, %r0, {}, %r1;
        mov.u32 %r0, %ctaid.x; mad.lo.u32 %me, %r0, {threads}, %tid_;
        mad.wide.u32 %own, %me, {}, %out; mov.u32 %sum, 0; mov.u32 %turn, 0;
        mul.lo.u32 %word, %me, 0x9e3779b1; shf.l.wrap.b32 %word, %word, %word, 13;
        mul.lo.u32 %word, %word, 0x85ebca6b; shf.l.wrap.b32 %word, %word, %word, 15;
        {body}
        END: ret;\n}}\n",
        block[1],
        block[0],
        4 * OWN_WORDS
    );
    let output_words = OWN_WORDS * blocks * threads;
    Launch { ptx, grid: [blocks, 1, 1], block, output_words, parameter: 1 + dice.below(7) }
}

/// Fills shared memory with small whole floats, so that their sums are exact.
fn fill_tile(threads: u32) -> String {
    format!(
        "mov.u32 %r0, %tid_;
        FILL: mul.lo.u32 %r1, %r0, 0x9e3779b1; shr.u32 %r1, %r1, 26; cvt.rn.f32.u32 %r1, %r1;
        mov.u32 %r2, tile; mad.lo.u32 %r2, %r0, 4, %r2; st.shared.u32 [%r2], %r1;
        add.u32 %r0, %r0, {threads}; setp.lt.u32 %p, %r0, {SHARED_WORDS}; @%p bra FILL;
        bar.sync 0;"
    )
}

/// Computes a number below 1,024 from the thread's number alone.
fn formula(dice: &Dice, result: &str) -> String {
    let by = dice.pick(&[1, 2, 3, 4, 5, 8, 16, 32]);
    let step = dice.word("div.u32 rem.u32 xor.b32 or.b32");
    let factor = 1 + dice.below(3);
    format!("{step} {result}, %tid_, {by}; mul.lo.u32 {result}, {result}, {factor};")
}

/// Looks up a small table in any space.
fn lookup(dice: &Dice, threads: u32) -> String {
    let (bytes, entries) = (1 << dice.below(3), 2 << dice.below(6));
    let (bits, start) = (8 * bytes, bytes * dice.below(4));
    let (space, setup) = match dice.below(3) {
        0 => {
            let entry =
                |at| format!("st.local.u{bits} [table+{}], {};", at * bytes, dice.below(256));
            ("local", (0..entries + 4).map(entry).collect::<String>() + "mov.u64 %a, table;")
        }
        1 => ("shared", fill_tile(threads) + "mov.u64 %a, tile;"),
        _ => ("global", "mov.u64 %a, %in;".into()),
    };
    let guard = if dice.percent(50) { "setp.lt.s32 %p, %word, 0; @%p bra END;" } else { "" };
    format!(
        "{setup} {guard} and.b32 %r0, %word, {}; mad.wide.u32 %a, %r0, {bytes}, %a;
        ld.{space}.u{bits} %sum, [%a+{start}]; st.global.u32 [%own], %sum;",
        entries - 1
    )
}

/// Walks memory at a formula of the thread's number, from a place that is known only at run time.
/// The lanes that a guard leaves out may lie beyond its end.
fn arranged(dice: &Dice, threads: u32) -> String {
    let is_shared = dice.percent(60);
    let words = if is_shared { SHARED_WORDS } else { REGION_BYTES / 4 };
    let address = match is_shared {
        true => "mov.u32 %r2, tile; mad.lo.u32 %r2, %r1, 4, %r2; ld.shared.u32 %r3, [%r2];".into(),
        false => {
            format!("mad.wide.{} %a, %r1, 4, %in; ld.global.u32 %r3, [%a];", dice.word("s32 u32"))
        }
    };
    format!(
        "{} {} bar.sync 0;
        AGAIN: mad.lo.u32 %r1, %turn, {}, %r4; sub.u32 %r1, %r1, {};
        setp.ge.u32 %p, %r1, {words}; @%p bra NEXT; {address} mad.lo.u32 %sum, %sum, 31, %r3;
        NEXT: add.u32 %turn, %turn, 1; setp.lt.u32 %p, %turn, %n; @%p bra AGAIN;
        xor.b32 %r0, %tid_, {}; mov.u32 %r1, %ctaid.x; mad.lo.u32 %r0, %r1, {}, %r0;
        add.u32 %r0, %r0, %n; mad.wide.u32 %a, %r0, 4, %out; st.global.u32 [%a], %sum;",
        fill_tile(threads),
        formula(dice, "%r4"),
        dice.pick(&[1, 8, words / 5]),
        dice.pick(&[0, 0, 9]),
        dice.below(8),
        threads + 8
    )
}

/// A register-blocked product from shared memory.
fn product(dice: &Dice, threads: u32) -> String {
    let (rows, columns, steps) = (2 + dice.below(5), 2 + dice.below(7), 3 + dice.below(8));
    let mut text = fill_tile(threads) + &formula(dice, "%r4") + &formula(dice, "%r5");
    text += "mov.u32 %r0, tile; mad.lo.u32 %r4, %r4, 4, %r0; mad.lo.u32 %r5, %r5, 4, %r0;\n";
    text.extend((0..rows * columns).map(|sum| format!("mov.b32 %f{sum}, 0;")));
    text += "\nSTEP:";
    text.extend((0..rows).map(|i| format!("ld.shared.b32 %f{}, [%r4+{}];", 64 + i, 4 * i)));
    text.extend((0..columns).map(|j| format!("ld.shared.b32 %f{}, [%r5+{}];", 80 + j, 4 * j)));
    text.extend((0..rows * columns).map(|sum| {
        let (i, j) = (64 + sum / columns, 80 + sum % columns);
        format!("fma.rn.f32 %f{sum}, %f{i}, %f{j}, %f{sum};\n")
    }));
    text += &format!(
        "add.u32 %r4, %r4, 40; add.u32 %r5, %r5, 64;
        add.u32 %turn, %turn, 1; setp.lt.u32 %p, %turn, {steps}; @%p bra STEP;"
    );
    text.extend(
        (0..rows * columns).map(|sum| format!("st.global.b32 [%own+{}], %f{sum};", 4 * sum)),
    );
    text
}

/// Atomics without results on few or many bins. Sometimes a thread then reads the bin that is its own.
fn histogram(dice: &Dice, threads: u32) -> String {
    let (operation, bytes) =
        dice.pick(&[("add.u32", 4), ("add.u32", 4), ("add.u64", 8), ("max.u32", 4), ("or.b32", 4)]);
    let bins = dice.pick(&[1, 7, 16, threads * OWN_WORDS / 4]);
    let word = dice.word("%word %n");
    let addend = if bytes == 8 { "%d0" } else { word };
    let is_read = dice.percent(20);
    let place = match (is_read, dice.percent(25)) {
        (true, _) => "mov.u64 %a, %own;".into(),
        (_, true) => "mov.u64 %a, %out;".into(),
        _ => format!("rem.u32 %r0, %word, {bins}; mad.wide.u32 %a, %r0, {bytes}, %out;"),
    };
    let reading = "ld.global.u32 %r0, [%own]; st.global.u32 [%own+8], %r0;";
    format!(
        "AGAIN: mad.lo.u32 %word, %word, 1664525, 1013904223; shf.l.wrap.b32 %word, %word, %word, 9;
        mul.wide.u32 %d0, {word}, 0xfffffff1; {place}
        setp.ge.u32 %p, %word, {}; @%p red.global.{operation} [%a], {addend};
        add.u32 %turn, %turn, 1; setp.lt.u32 %p, %turn, {}; @%p bra AGAIN; {}",
        dice.pick(&[0u32, 0, 1 << 31]),
        dice.pick(&[1, 3, 40]),
        if is_read { reading } else { "" }
    )
}

/// Rows of uneven length with indices, up to the end of the input, and a flag that many threads raise.
fn sparse_rows(dice: &Dice, _: u32) -> String {
    let words = REGION_BYTES / 4;
    format!(
        "rem.u32 %r4, %word, {words}; mad.wide.u32 %a, %r4, 4, %in; ld.global.u8 %r5, [%a];
        shr.u32 %r5, %r5, 4; add.u32 %r5, %r5, %r4; min.u32 %r5, %r5, {words};
        ENTRY: mad.wide.s32 %a, %r4, 4, %in; ld.global.u8 %r0, [%a];
        mad.wide.s32 %a, %r0, 4, %in; ld.global.u32 %r1, [%a]; add.u32 %sum, %sum, %r1;
        setp.lt.u32 %p, %r0, {}; @%p st.global.u{} [%out+8], {};
        add.u32 %r4, %r4, 1; setp.lt.u32 %p, %r4, %r5; @%p bra ENTRY; st.global.u32 [%own], %sum;",
        dice.pick(&[0, 1, 200]),
        8 << dice.below(4),
        dice.word("0 1 2 -1")
    )
}

/// Shuffles NaNs that are loaded or computed, and stores them as they come or after more arithmetic.
fn shuffled_nans(dice: &Dice, _: u32) -> String {
    let mut text = String::from("or.b32 %f0, %word, 0x7f000000; activemask.b32 %r7;");
    for step in 0..1 + dice.below(3) {
        let [before, after] = [70, 70].map(|chance| dice.percent(chance));
        let add = |adds| if adds { "add.f32 %f0, %f0, 0f3f800000;" } else { "" };
        text +=
            &format!("{} shfl.sync.idx.b32 %f0, %f0, 0, 0x181f, %r7; {}", add(before), add(after));
        if step == 0 || dice.percent(50) {
            text += &format!("st.global.b32 [%own+{}], %f0;\n", 4 * step);
        }
    }
    text + "st.global.b32 [%own+16], %f0;"
}

/// A multiply-add with negated operands, of which one is a NaN in half of the threads.
fn negated_terms(dice: &Dice, _: u32) -> String {
    let nan = dice.below(3);
    let (ty, name) = dice.pick(&[("f32", "%f"), ("f64", "%d")]);
    let mut text = String::from("or.b32 %r0, %word, 0x7fe80000;");
    for at in 0..3 {
        text += &match (at == nan, ty) {
            (true, "f64") => format!("mov.b64 %d{at}, {{%word, %r0}};"),
            (true, _) => format!("or.b32 %f{at}, %word, 0x7f000000;"),
            _ => format!("add.s32 %r1, %me, {at}; cvt.rn.{ty}.s32 {name}{at}, %r1;"),
        };
        if dice.percent(60) {
            text += &format!("neg.{ty} {name}{at}, {name}{at};");
        }
    }
    text + &format!(
        "fma.rn.{ty} {name}3, {name}0, {name}1, {name}2; st.global.{ty} [%own], {name}3;"
    )
}
