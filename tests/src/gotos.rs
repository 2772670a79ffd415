//! Random `__host__ __device__` programs with arbitrary `goto` graphs, judged by the host's run of
//! them.
//!
//! Every backward jump spends fuel, so each program ends. Arithmetic is unsigned, so none is
//! undefined.

use std::sync::{Arc, LazyLock};

use libtest_mimic::Trial;

use crate::seeds::{self, Dice};
use crate::tools::{self, Build, ENGINES};

/// nvcc starts slowly, so programs share a translation unit.
pub const PROGRAMS_IN_A_UNIT: usize = 20;

pub fn trials() -> Vec<Trial> {
    let seeds: Vec<_> = seeds::requested("PTXRUN_TEST_GOTOS", 40).collect();
    let mut trials = Vec::new();
    for unit in seeds.chunks(PROGRAMS_IN_A_UNIT) {
        let name = format!("gotos{}", unit[0]);
        let members = unit.to_vec();
        let source = Arc::new(LazyLock::new(move || translation_unit(&members)));
        for &seed in unit {
            for engine in ENGINES {
                for build in [Build::OPTIMISED, Build::DEBUG] {
                    let name = name.clone();
                    let source = source.clone();
                    trials.push(Trial::test(
                        format!("goto::{seed}::{}::{engine}", build.name),
                        move || {
                            let program = build.compile(&name, &source)?;
                            std::fs::write(program.with_extension("cu"), &**source)?;
                            tools::expect_pass(engine, &program, &[format!("seed{seed}")])
                        },
                    ));
                }
            }
        }
    }
    trials
}

pub fn translation_unit(seeds: &[u64]) -> String {
    let programs: String = seeds.iter().map(|&seed| program(seed)).collect();
    format!("#include \"check.h\"\n{}{programs}", include_str!("../cuda/gotos.h"))
}

fn program(seed: u64) -> String {
    let dice = Dice::new(seed);
    let variety = dice.pick(&[3, 10, 25, 60]);
    let helpers = dice.below(3);
    let mut text = String::new();
    for index in 0..=helpers {
        let is_main = index == helpers;
        let blocks = if is_main { 4 + dice.below(14) } else { 2 + dice.below(4) };
        text += &Function { dice: &dice, seed, index, is_main, blocks, variety }.text();
    }
    let [x, y, z] = dice.block_shape();
    text + &format!(
        "CASE(seed{seed}) {{ compare<f{seed}_{helpers}>({seed}, dim3({x}, {y}, {z})); }}\n\n"
    )
}

/// Each function can call those with a lower index.
struct Function<'a> {
    dice: &'a Dice,
    seed: u64,
    index: u32,
    is_main: bool,
    blocks: u32,
    /// The percentage of leaves that depend on the thread. When it is low, much stays uniform.
    variety: u32,
}

impl Function<'_> {
    fn text(&self) -> String {
        let Self { dice, seed, index, .. } = self;
        let inlining = if self.is_main || dice.percent(30) { "inline" } else { "__noinline__" };
        let mut text =
            format!("BOTH {inlining} u64 f{seed}_{index}(Thread t, u32 argument, u32 *outer) {{\n");
        let fuel = if self.is_main { 10 + dice.below(40) } else { 2 + dice.below(5) };
        text += &format!(
            "    u32 fuel = {fuel}, a0 = argument, local[8] = {{1, 2, 3, 4, 5, 6, 7, 8}};\n"
        );
        for i in 1..6 {
            text += &format!("    u32 a{i} = {};\n", self.source());
        }
        text += &format!("    u64 w0 = {}, w1 = {:#x}ull;\n", self.source(), dice.bits());
        for block in 0..self.blocks {
            text += &format!("L{block}:\n");
            for _ in 0..1 + dice.below(3) {
                text += &format!("    {}\n", self.statement());
            }
            text += &format!("    {}\n", self.terminator(block));
        }
        text + "done:\n    for (u32 word : local) w0 = w0 * 33 + word;\n    \
                return w0 + w1 * 3 + a0 * 5ull + a1 * 7ull + a2 * 11ull + a3 * 13ull + a4 + a5 * 17ull + fuel;\n}\n"
    }

    fn source(&self) -> String {
        if self.dice.percent(self.variety) {
            self.dice
                .word("t.x t.x t.y t.z t.rank t.rank t.global t.in[t.global] (t.rank/32)")
                .into()
        } else if self.dice.percent(40) {
            self.dice.word("t.block t.parameter t.total t.in[t.block] fuel").into()
        } else {
            format!("{}u", self.dice.constant())
        }
    }

    fn variable(&self) -> String {
        format!("a{}", self.dice.below(6))
    }

    fn narrow(&self, depth: u32) -> String {
        let dice = self.dice;
        if depth == 0 {
            return if dice.percent(60) { self.variable() } else { self.source() };
        }
        let a = self.narrow(depth - 1);
        let b = self.narrow(dice.below(depth));
        match dice.below(22) {
            0..5 => format!("({a} {} {b})", dice.word("+ + -")),
            5..8 => format!("({a} * {}u + {b})", dice.constant()),
            8..11 => format!("({a} {} {b})", dice.word("* ^ & |")),
            11 => format!("({a} {} ({b} & 31))", dice.word("<< >>")),
            12 => format!("(u32)((int){a} >> ({b} & 31))"),
            13 => format!("({a} {} ({b} | 1))", dice.word("/ %")),
            14 => format!("(u32)((int){a} {} (int)({b} % 1000 + 2))", dice.word("/ %")),
            15 => format!("(u32)({}){a}", dice.word("u8 u16 short int8_t")),
            16 => format!("({} ? {a} : {b})", self.condition()),
            17 => format!("(u32)({} >> {})", self.wide(depth - 1), dice.pick(&[0, 7, 32, 45])),
            18 => format!("t.in[{a} % INPUT_WORDS]"),
            19 => {
                format!("(u32){0}(({1}){a}, ({1}){b})", dice.word("min max"), dice.word("int u32"))
            }
            _ => self.place(),
        }
    }

    fn wide(&self, depth: u32) -> String {
        let dice = self.dice;
        if depth == 0 {
            return match dice.below(4) {
                0 => format!("(u64){}", self.narrow(dice.below(2))),
                1 => format!("(u64)(int){}", self.narrow(dice.below(2))),
                _ => format!("w{}", dice.below(2)),
            };
        }
        let a = self.wide(depth - 1);
        let b = self.wide(dice.below(depth));
        match dice.below(10) {
            0..7 => format!("({a} {} {b})", dice.word("+ + - * * ^ & |")),
            7 => format!("({a} {} ({b} & 63))", dice.word("<< >>")),
            8 => format!("(u64)((s64){a} >> ({b} & 63))"),
            _ => format!("({a} {} ({b} | 1))", dice.word("/ %")),
        }
    }

    /// A word of memory that this thread alone may write.
    fn place(&self) -> String {
        let index = self.narrow(0);
        match self.dice.below(5) {
            0 | 1 => format!("t.out[{index} % OWN_WORDS * t.total + t.global]"),
            2 if !self.is_main => format!("outer[{index} & 7]"),
            _ => format!("local[{index} & 7]"),
        }
    }

    fn condition(&self) -> String {
        let dice = self.dice;
        let comparison = dice.word("< <= > >= < > == !=");
        match dice.below(10) {
            0..3 => format!("({} >> {} & 1)", self.narrow(0), dice.below(4)),
            3 => format!("({} % {} == 0)", self.narrow(0), 2 + dice.below(4)),
            4 => format!("((int){} {comparison} (int){})", self.narrow(1), self.narrow(0)),
            5 => {
                format!(
                    "(({0}){1} {comparison} ({0}){2})",
                    dice.word("s64 u64"),
                    self.wide(0),
                    self.wide(0)
                )
            }
            6 => format!("({} {} {})", self.condition(), dice.word("&& ||"), self.condition()),
            _ => format!("({} {comparison} {})", self.narrow(0), self.narrow(0)),
        }
    }

    fn statement(&self) -> String {
        let dice = self.dice;
        let assign = dice.word("= += += ^=");
        match dice.below(14) {
            0..6 => format!("{} {assign} {};", self.variable(), self.narrow(dice.below(3))),
            6 | 7 => format!("w{} {assign} {};", dice.below(2), self.wide(dice.below(3))),
            8 | 9 => format!("{} {assign} {};", self.place(), self.narrow(1)),
            10 => format!("if {} {{ {} }}", self.condition(), self.statement()),
            11 | 12 if self.index > 0 => {
                format!(
                    "w1 += f{}_{}(t, {}, local);",
                    self.seed,
                    dice.below(self.index),
                    self.narrow(1)
                )
            }
            _ => format!("{} += {};", self.variable(), 1 + dice.below(4)),
        }
    }

    fn jump(&self, from: u32) -> String {
        match self.dice.below(self.blocks) {
            to if to > from => format!("goto L{to};"),
            to => format!("{{ if (fuel == 0) goto done; fuel--; goto L{to}; }}"),
        }
    }

    /// Most can fall through, which keeps most blocks reachable.
    fn terminator(&self, block: u32) -> String {
        let dice = self.dice;
        match dice.below(20) {
            // Most programs then run until their fuel is gone.
            ..14 if block + 1 == self.blocks => self.jump(block),
            0..3 => {
                let cases = 2 + dice.below(7);
                let arms: String =
                    (0..cases).map(|case| format!("case {case}: {} ", self.jump(block))).collect();
                format!("switch ({} % {}) {{ {arms}}}", self.narrow(1), cases + 1 + dice.below(3))
            }
            3 | 4 => {
                format!("if {} {} else {}", self.condition(), self.jump(block), self.jump(block))
            }
            5 => format!(
                "if ({} && {}) return {};",
                self.condition(),
                self.condition(),
                self.wide(1)
            ),
            _ => format!("if {} {}", self.condition(), self.jump(block)),
        }
    }
}
