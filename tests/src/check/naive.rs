//! Random programs, whose races a checker with a full vector clock for each thread finds.
//!
//! A program is a list of steps, each for some threads. An access that would race is left out, so
//! that the program stays just short of a race, except that half of the programs keep one.

use std::collections::HashMap;
use std::fmt::Write;

use libtest_mimic::{Failed, Trial};

use super::Checked;
use crate::seeds::{self, Dice};
use crate::tools;

const BLOCK: usize = 96;
const THREADS: usize = 3 * BLOCK;
const BYTES: usize = 256;
const STEPS: u32 = 400;

pub fn trials() -> Vec<Trial> {
    let trial = |seed| Trial::test(format!("check::naive::{seed}"), move || compare(seed));
    seeds::requested("PTXRUN_TEST_RACES", 200).map(trial).collect()
}

fn compare(seed: u64) -> Result<(), Failed> {
    let program = Program::generate(seed);
    let file = tools::kept_file("check", &format!("{seed}.ptx"))?;
    std::fs::write(&file, program.text())?;
    let schedule =
        if seed.is_multiple_of(3) { "--schedule=ascending" } else { "--schedule=random" };
    let checked = Checked::run(
        &[&file, &"--only=race,sync,fault", &"--same-values", &schedule, &format!("--seed={seed}")],
        |_| (),
    )?;
    let races = checked.of("race").count();
    checked.expect(
        races == checked.findings.len() && (races > 0) == program.has_race,
        if program.has_race { "a race" } else { "no race" },
    )
}

#[derive(Clone, Copy)]
struct Access {
    thread: usize,
    time: u32,
    writes: bool,
    /// Of an atomic, whether it is one for the whole device.
    atomic: Option<bool>,
}

struct Program {
    dice: Dice,
    /// What the first thread of each block does before all else.
    start: String,
    body: String,
    flags: usize,
    has_fences: bool,
    has_race: bool,
    clocks: Vec<[u32; THREADS]>,
    /// By the register that points to its memory, the block if that is shared, and its address.
    bytes: HashMap<(&'static str, Option<usize>, usize), Vec<Access>>,
}

impl Program {
    fn generate(seed: u64) -> Self {
        let clocks =
            (0..THREADS).map(|own| std::array::from_fn(|other| u32::from(own == other))).collect();
        let mut program = Self {
            dice: Dice::new(seed),
            start: String::new(),
            body: String::new(),
            flags: 0,
            has_fences: seed.is_multiple_of(2),
            has_race: false,
            clocks,
            bytes: HashMap::new(),
        };
        // The checker drops more of its history if a kernel has only the coarser means.
        let means = program.dice.pick(&[0, 1, 3, 4, 8, 10]);
        let steps = program.dice.pick(&[20, 100, STEPS]);
        let first_race = if program.dice.percent(50) { program.dice.below(steps) } else { steps };
        for step in 0..steps {
            match program.dice.below(40) {
                choice if choice >= means => {
                    program.access(step >= first_race && !program.has_race)
                }
                0 => program.meet("bar.sync 0", |thread| Some(thread / BLOCK)),
                1 => program.meet("bar.warp.sync -1", |thread| Some(thread / 32)),
                2 => program.meet("bar.warp.sync %half", |thread| Some(thread / 16)),
                3 => program.meet("@%pair bar.sync 1, 64", |thread| {
                    (thread % BLOCK < 64).then_some(thread / BLOCK)
                }),
                8 | 9 => program.signal(),
                _ => program.hand_over(),
            }
        }
        program
    }

    fn text(&self) -> String {
        format!(
            "// ptxrun: --grid 3 --block {BLOCK} --arg buf:u32:1024 --arg buf:u32:64
.version 8.0 .target sm_80 .address_size 64
.entry random(.param .u64 memory, .param .u64 table) {{
  .shared .align 8 .b64 barriers[{STEPS}]; .reg .b64 %table; ld.param.u64 %table, [table];
  .shared .align 128 .b8 tile[{BYTES}]; .reg .b32 %t, %half, %x; .reg .b64 %global, %shared, %a; .reg .pred %p, %pair;
  ld.param.u64 %global, [memory]; cvta.shared.u64 %shared, tile;
  mov.u32 %t, %tid.x; setp.lt.u32 %pair, %t, 64; and.b32 %x, %t, 16; shl.b32 %half, 0xffff, %x;
  mov.u32 %x, %ctaid.x; mad.lo.u32 %t, %x, {BLOCK}, %t;
  mov.u32 %x, %tid.x; setp.eq.u32 %p, %x, 0; {}
  mad.wide.u32 %a, %x, 4, %shared; @%pair st.u32 [%a], 0; bar.sync 0;
{}}}\n",
            self.start,
            self.body
        )
    }

    /// Orders the threads of each group.
    fn meet(&mut self, instruction: &str, group_of: impl Fn(usize) -> Option<usize>) {
        writeln!(self.body, "  {instruction};").unwrap();
        let old = self.clocks.clone();
        for thread in (0..THREADS).filter(|&thread| group_of(thread).is_some()) {
            (0..THREADS)
                .filter(|&other| group_of(other) == group_of(thread))
                .for_each(|other| self.learn(thread, old[other]));
            self.clocks[thread][thread] += 1;
        }
    }

    fn learn(&mut self, thread: usize, clock: [u32; THREADS]) {
        self.clocks[thread].iter_mut().zip(clock).for_each(|(own, other)| *own = other.max(*own));
    }

    /// One thread sets a flag that another waits for. That orders them if one releases and the
    /// other acquires.
    fn hand_over(&mut self) {
        let [from, to] = [(); 2].map(|()| self.thread());
        let scopes = [(); 2].map(|()| self.dice.word("cta gpu gpu"));
        let flag = format!("[%global+{}]", BYTES + 4 * self.flags);
        self.flags += 1;
        let is_wide_enough = |scope: &str| scope == "gpu" || from / BLOCK == to / BLOCK;
        if !scopes.iter().all(|scope| is_wide_enough(scope)) {
            return;
        }
        // A fence would also serve the thread's other flags.
        let release = self.has_fences || self.dice.percent(85);
        let acquire = self.has_fences || self.dice.percent(85);
        let [store, load] =
            [(release, "st", "release", scopes[0]), (acquire, "ld", "acquire", scopes[1])].map(
                |(orders, opcode, order, scope)| match orders {
                    true if !self.has_fences || self.dice.percent(50) => {
                        (format!("{opcode}.{order}.{scope}.u32"), String::new())
                    }
                    true => (
                        format!("{opcode}.relaxed.{scope}.u32"),
                        format!("@%p fence.acq_rel.{scope};"),
                    ),
                    false => (format!("{opcode}.relaxed.{scope}.u32"), String::new()),
                },
            );
        let wait = format!("{} %x, {flag}; setp.ne.u32 %p, %x, 0", load.0);
        self.send(
            [from, to],
            &format!("{} @%p {} {flag}, 1", store.1, store.0),
            &wait,
            &load.1,
            release && acquire,
        );
    }

    /// Likewise within a block, through an `mbarrier`.
    fn signal(&mut self) {
        let from = self.thread();
        let to = from / BLOCK * BLOCK + self.thread() % BLOCK;
        let barrier = format!("[barriers+{}]", 8 * self.flags);
        self.flags += 1;
        write!(self.start, "@%p mbarrier.init.shared.b64 {barrier}, 1; ").unwrap();
        let wait = format!("mbarrier.test_wait.parity.shared.b64 %p, {barrier}, 0");
        self.send(
            [from, to],
            &format!("@%p mbarrier.arrive.shared.b64 _, {barrier}"),
            &wait,
            "",
            true,
        );
    }

    /// `%p` holds in the sender for `signal`, and `wait` sets it in the receiver once that has
    /// come.
    fn send(&mut self, [from, to]: [usize; 2], signal: &str, wait: &str, then: &str, orders: bool) {
        let label = self.flags;
        writeln!(
            self.body,
            "  setp.eq.u32 %p, %t, {from}; {signal}; setp.ne.u32 %p, %t, {to}; @%p bra done{label};"
        )
        .unwrap();
        writeln!(self.body, "  wait{label}: {wait}; @!%p bra wait{label}; {then} done{label}:")
            .unwrap();
        if orders {
            self.learn(to, self.clocks[from]);
            self.clocks[from][from] += 1;
        }
    }

    /// Often one of a few, so that the same threads meet again.
    fn thread(&self) -> usize {
        let any = self.dice.below(THREADS as u32) as usize;
        self.dice.pick(&[any, 0, 1, 17, 32, 64, BLOCK, 2 * BLOCK])
    }

    fn access(&mut self, may_race: bool) {
        let dice = &self.dice;
        let first = self.thread();
        let count = dice.pick(&[1, 1, 1, 2, 16, 32, 64, THREADS]);
        let base = dice.word("%shared %shared %global %global %table");
        // The checker takes a shorter way while memory is only read.
        let kind = dice.word(if base == "%table" && dice.percent(95) {
            "ld"
        } else {
            "ld ld ld st st cta gpu"
        });
        let atomic = ["cta", "gpu"].contains(&kind).then_some(kind == "gpu");
        let size = if atomic.is_some() { 4 } else { dice.pick(&[1, 2, 4, 4, 8]) };
        let step = size * dice.pick(&[0, 1, 1, 3]);
        let start = size * dice.below(if dice.percent(50) { 8 } else { 256 }) as usize;

        let mut bytes = self.bytes.clone();
        for thread in first..THREADS.min(first + count) {
            let new =
                Access { thread, time: self.clocks[thread][thread], writes: kind != "ld", atomic };
            let races = |old: &Access| {
                let is_near = old.thread / BLOCK == thread / BLOCK;
                let is_atomic = old.atomic.zip(atomic).is_some_and(|(a, b)| is_near || (a && b));
                (old.writes || new.writes)
                    && !is_atomic
                    && self.clocks[thread][old.thread] < old.time
            };
            for address in ((start + step * thread) % BYTES..).take(size) {
                let history = bytes
                    .entry((base, (base == "%shared").then_some(thread / BLOCK), address))
                    .or_default();
                match history.iter().any(races) {
                    true if !may_race => return,
                    is_race => self.has_race |= is_race,
                }
                history.push(new);
            }
        }
        self.bytes = bytes;
        let bits = 8 * size;
        let instruction = match kind {
            "ld" => format!("ld.u{bits} %a, [%a]"),
            "st" => format!("st.u{bits} [%a], %a"),
            scope => format!("red.{scope}.add.u32 [%a], 1"),
        };
        writeln!(
            self.body,
            "  mad.lo.u32 %x, %t, {step}, {start}; rem.u32 %x, %x, {BYTES}; mad.wide.u32 %a, %x, 1, {base};"
        )
        .unwrap();
        writeln!(
            self.body,
            "  sub.u32 %x, %t, {first}; setp.lt.u32 %p, %x, {count}; @%p {instruction};"
        )
        .unwrap();
    }
}
