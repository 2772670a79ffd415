//! Branches, loops, barriers, exits and warp collectives.

use super::{Kernel, Length, emit};

/// What is known of the threads that reach a piece of code.
#[derive(Clone)]
pub struct Scope {
    depth: u32,
    /// All live threads of the block get here together, so a barrier may stand here.
    converged: bool,
    /// The lanes of the warp that get here or have exited, if a collective may stand here.
    members: Option<String>,
    /// Labels that any thread may jump to from here: the ends of enclosing loops and of their
    /// bodies.
    escapes: Vec<String>,
}

impl Scope {
    pub fn whole_kernel() -> Self {
        Self { depth: 0, converged: true, members: Some("0xffffffff".into()), escapes: Vec::new() }
    }

    fn nested(&self) -> Self {
        Self { depth: self.depth + 1, ..self.clone() }
    }
}

impl Kernel {
    pub fn statements(&mut self, scope: &Scope, count: u32) {
        for _ in 0..count {
            let nests = scope.depth < 3;
            match self.dice.below(32) {
                0..4 if scope.converged && self.has_exchanges => self.exchange(),
                0..9 => self.access(),
                9 | 10 if scope.converged => self.uniform_arithmetic(),
                11..14 if scope.converged && self.has_barriers => self.barrier(),
                14..17 if nests => self.divergent_branch(scope),
                17 if nests => self.uniform_branch(scope),
                18 if nests => self.uniform_loop(scope),
                19 | 31 if nests => self.stepped_loop(scope),
                20 if nests => self.divergent_loop(scope),
                21 if nests && self.dice.percent(40) => self.branch_table(scope),
                22..25 if self.has_collectives && scope.members.is_some() => self.collective(scope),
                25 if self.has_exits => self.exit(),
                26..29 if !scope.escapes.is_empty() => {
                    let condition = self.condition();
                    emit!(
                        self,
                        "@{condition} bra {};",
                        scope.escapes[self.dice.below(scope.escapes.len() as u32) as usize]
                    );
                }
                29 | 30 if self.has_calls => self.call(scope),
                _ => self.arithmetic(),
            }
        }
    }

    /// Leaves memory shared out as it found it, so that it does not matter whether or how often it
    /// runs.
    fn block(&mut self, scope: &Scope) {
        let sharing = self.sharing;
        self.statements(
            scope,
            1 + self.dice.below(if self.length == Length::Short { 2 } else { 5 }),
        );
        if self.sharing != sharing {
            emit!(self, "bar.sync 0;");
            self.sharing = sharing;
        }
    }

    fn barrier(&mut self) {
        match self.dice.below(12) {
            0 => {
                let vote = self.condition();
                emit!(self, "bar.red.popc.u32 %u2, 0, {vote};");
            }
            1 => {
                let vote = self.condition();
                emit!(self, "bar.red.{}.pred %q0, 0, !{vote};", self.dice.word("and or"));
            }
            _ => emit!(self, "{} 0;", self.dice.word("bar.sync bar.sync barrier.sync")),
        }
        self.share_anew();
    }

    fn call(&mut self, scope: &Scope) {
        let v = self.variable();
        let a = self.register();
        let b = self.operand();
        let target = match self.dice.below(4) {
            0 => {
                let signature = self.name("signature");
                let choice = self.condition();
                let first = self.temporary("%d", "mov.u64", "recurse");
                let second = self.temporary("%d", "mov.u64", "leave_early");
                let callee =
                    self.temporary("%d", "selp.b64", &format!("{first}, {second}, {choice}"));
                emit!(
                    self,
                    "{signature}: .callprototype (.param .b32 _) _ (.param .b32 _, .param .b32 _);"
                );
                format!("{callee}, (a, b), {signature}")
            }
            1 if scope.converged && self.has_barriers => {
                self.share_anew();
                "meet, (a, b)".into()
            }
            _ => format!("{}, (a, b)", self.dice.word("recurse leave_early leave_early")),
        };
        emit!(self, "{{ .param .b32 a, b, r; st.param.b32 [a], {a}; st.param.b32 [b], {b};");
        emit!(self, "call (r), {target}; ld.param.b32 {v}, [r]; }}");
    }

    fn exit(&mut self) {
        let first = self.condition();
        let second = self.condition();
        let stay = self.name("stay");
        emit!(self, "@{first} bra {stay}; @{second} bra {stay};");
        self.save_registers();
        emit!(self, "{}; {stay}:", self.dice.word("exit ret"));
    }

    /// The scope of the threads for which the predicate holds.
    fn narrowed(&mut self, scope: &Scope, predicate: &str) -> Scope {
        let members = scope.members.as_ref().filter(|_| self.has_collectives);
        let members = members.map(|all| {
            self.temporary("%t", "vote.sync.ballot.b32", &format!("{predicate}, {all}"))
        });
        Scope { converged: false, members, ..scope.nested() }
    }

    fn branch(&mut self, condition: &str, taken: &Scope, not_taken: &Scope) {
        let otherwise = self.name("else");
        let end = self.name("end");
        emit!(self, "@!{condition} bra {otherwise};");
        self.block(taken);
        if self.dice.percent(50) {
            emit!(self, "bra {end}; {otherwise}:");
            self.block(not_taken);
            emit!(self, "{end}:");
        } else {
            emit!(self, "{otherwise}:");
        }
    }

    fn uniform_branch(&mut self, scope: &Scope) {
        let condition = self.uniform_condition();
        self.branch(&condition, &scope.nested(), &scope.nested());
    }

    fn divergent_branch(&mut self, scope: &Scope) {
        let condition = self.condition();
        let taken = self.narrowed(scope, &condition);
        let not_taken = self.narrowed(scope, &format!("!{condition}"));
        self.branch(&condition, &taken, &not_taken);
    }

    fn branch_table(&mut self, scope: &Scope) {
        let table = self.name("table");
        let end = self.name("end");
        let cases = [self.name("case"), self.name("case"), self.name("case")];
        let index = self.temporary("%t", "and.b32", &format!("{}, 3", self.register()));
        emit!(
            self,
            "{table}: .branchtargets {}, {end}; brx.idx {index}, {table};",
            cases.join(", ")
        );
        for case in cases {
            emit!(self, "{case}:");
            self.block(&Scope { converged: false, members: None, ..scope.nested() });
            if self.dice.percent(70) {
                emit!(self, "bra {end};");
            }
        }
        emit!(self, "{end}:");
    }

    /// Counts up to `trips`. Threads may jump out early, or into the middle, unless the body must
    /// keep them together. The counter is visible inside and afterwards, when threads may have left
    /// at different counts.
    fn counted_loop(&mut self, scope: &Scope, trips: &str, uniform: bool) {
        let head = self.name("head");
        let next = self.name("next");
        let middle = self.name("middle");
        let end = self.name("end");
        let counter = self.temporary("%t", "mov.u32", "0");
        let mut inner = scope.nested();
        let unruly = self.dice.percent(35);
        let irreducible = unruly && self.dice.percent(30);
        if unruly {
            inner.converged = false;
            inner.members = None;
            inner.escapes.extend([next.clone(), end.clone()]);
        }
        if irreducible {
            let condition = self.condition();
            emit!(self, "@{condition} bra {middle};");
        }
        let members = inner.members.as_ref().filter(|_| self.has_collectives && !uniform);
        let members = members.map(|all| self.temporary("%t", "mov.b32", all));
        emit!(self, "{head}:");
        let more = self.temporary("%p", "setp.lt.u32", &format!("{counter}, {trips}"));
        if let Some(members) = &members {
            emit!(self, "vote.sync.ballot.b32 {members}, {more}, {members};");
        }
        if !uniform {
            inner.converged = false;
            inner.members = members;
        }
        emit!(self, "@!{more} bra {end};");
        let copy =
            if inner.converged && self.dice.percent(50) { "%u2".into() } else { self.variable() };
        emit!(self, "mad.lo.u32 {copy}, {counter}, {}, {copy};", self.dice.word("1 4 32"));
        self.block(&inner);
        if irreducible {
            emit!(self, "{middle}:");
            self.block(&inner);
        }
        emit!(self, "{next}: add.u32 {counter}, {counter}, 1; bra {head};");
        emit!(self, "{end}: add.u32 {0}, {0}, {counter};", self.variable());
    }

    /// A loop as compilers make it, with its test at the end, and a counter that rises, falls or
    /// doubles.
    fn stepped_loop(&mut self, scope: &Scope) {
        let rounds = 1 + self.dice.below(if scope.depth == 0 { 20 } else { 4 }) as i32;
        let first = self.dice.below(17) as i32 - 8;
        let step = self.dice.pick(&[1, 1, 2, 4, -1, -3]);
        let (first, advance, test) = match (self.dice.below(6), step > 0) {
            (0, _) => (
                1,
                "shl.b32 {0}, {0}, 1".into(),
                format!("lt.u32 {{1}}, {{0}}, {}", 1 << rounds.min(6)),
            ),
            (1, _) => {
                (1 << rounds.min(6), "shr.u32 {0}, {0}, 1".into(), "ne.u32 {1}, {0}, 0".into())
            }
            (kind, rises) => {
                let comparison = if kind == 2 {
                    "ne"
                } else {
                    self.dice.word(if rises { "lt le" } else { "gt ge" })
                };
                let test = format!("{comparison}.s32 {{1}}, {{0}}, {}", first + rounds * step);
                (first, format!("add.s32 {{0}}, {{0}}, {step}"), test)
            }
        };
        let head = self.name("head");
        let more = self.name("%p");
        let counter = self.temporary("%t", "mov.s32", &first.to_string());
        let mut inner = scope.nested();
        if advance.starts_with("add") && !test.starts_with("ne") && self.dice.percent(30) {
            let head_start =
                self.temporary("%t", "and.b32", &format!("{}, 7", self.thread_index()));
            emit!(self, "add.s32 {counter}, {counter}, {head_start};");
            inner.converged = false;
            inner.members = None;
        }
        emit!(self, "{head}:");
        self.counters.push(counter.clone());
        self.block(&inner);
        self.counters.pop();
        let end = format!("{advance}; setp.{test};").replace("{0}", &counter).replace("{1}", &more);
        emit!(self, "{end} @{more} bra {head}; add.u32 {0}, {0}, {counter};", self.variable());
    }

    fn uniform_loop(&mut self, scope: &Scope) {
        let trips = match self.dice.percent(50) {
            true => (1 + self.dice.below(4)).to_string(),
            false => self.temporary("%t", "rem.u32", &format!("{}, 5", self.uniform_register())),
        };
        self.counted_loop(scope, &trips, true);
    }

    fn divergent_loop(&mut self, scope: &Scope) {
        let trips = self.temporary(
            "%t",
            "bfe.u32",
            &format!("{}, {}, 2", self.register(), self.dice.word("0 0 2 5")),
        );
        self.counted_loop(scope, &trips, false);
    }

    fn collective(&mut self, scope: &Scope) {
        let members = scope.members.clone().unwrap();
        let v = self.variable();
        let a = self.register();
        match self.dice.below(10) {
            0 => {
                let vote = self.condition();
                emit!(self, "vote.sync.ballot.b32 {v}, {vote}, {members};");
            }
            1 => {
                let vote = self.condition();
                emit!(
                    self,
                    "vote.sync.{}.pred %q1, {vote}, {members};",
                    self.dice.word("all any uni")
                );
            }
            2 => emit!(self, "match.any.sync.b32 {v}, {a}, {members};"),
            3 => emit!(
                self,
                "redux.sync.{} {v}, {a}, {members};",
                self.dice.word("add.u32 min.s32 max.u32 xor.b32")
            ),
            4 => emit!(self, "bar.warp.sync {members};"),
            _ => self.shuffle(&members),
        }
    }

    /// What comes from a lane that is not there is undefined, so the result is kept only if its
    /// source is.
    fn shuffle(&mut self, members: &str) {
        let mode = self.dice.word("up down bfly idx");
        let width = self.dice.pick(&[32, 32, 16, 4]);
        let any = if self.dice.percent(60) {
            self.dice.below(width).to_string()
        } else {
            self.register()
        };
        let distance = self.temporary("%t", "and.b32", &format!("{any}, {}", width - 1));
        let source = match mode {
            "up" => self.temporary("%t", "sub.u32", &format!("%lane, {distance}")),
            "down" => self.temporary("%t", "add.u32", &format!("%lane, {distance}")),
            "bfly" => self.temporary("%t", "xor.b32", &format!("%lane, {distance}")),
            _ => self.temporary(
                "%t",
                "lop3.b32",
                &format!("%lane, {}, {distance}, 0xea", 32 - width),
            ),
        };
        let always = self.temporary("%p", "setp.lt.u32", "%lane, 32");
        let present = self.temporary("%t", "vote.sync.ballot.b32", &format!("{always}, {members}"));
        let got = self.name("%t");
        let in_range = self.name("%p");
        let bounds = (32 - width) << 8 | if mode == "up" { 0 } else { 31 };
        emit!(
            self,
            "shfl.sync.{mode}.b32 {got}|{in_range}, {}, {distance}, {bounds}, {members};",
            self.register()
        );
        emit!(self, "shr.u32 {present}, {present}, {source}; and.b32 {present}, {present}, 1;");
        let defined = self.temporary("%p", "setp.ne.or.u32", &format!("{present}, 0, !{in_range}"));
        emit!(self, "@{defined} mov.b32 {}, {got};", self.variable());
    }
}
