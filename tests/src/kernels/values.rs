//! Arithmetic and conditions.

use super::{Kernel, emit};

impl Kernel {
    pub fn variable(&self) -> String {
        format!("%v{}", self.dice.below(8))
    }

    pub fn wide_variable(&self) -> String {
        format!("%w{}", self.dice.below(2))
    }

    pub fn uniform_register(&self) -> String {
        self.dice.word("%u0 %u1 %u2 %u2 %block %n").into()
    }

    fn uniform_operand(&self) -> String {
        if self.dice.percent(50) {
            self.uniform_register()
        } else {
            self.dice.constant().to_string()
        }
    }

    pub fn thread_index(&self) -> String {
        self.dice.word("%x %x %y %z %rank %rank %global %lane").into()
    }

    pub fn register(&self) -> String {
        match self.dice.below(10) {
            0..6 => self.variable(),
            6..9 => self.thread_index(),
            _ => self
                .counter()
                .filter(|_| self.dice.percent(50))
                .unwrap_or_else(|| self.uniform_register()),
        }
    }

    pub fn counter(&self) -> Option<String> {
        self.counters.get(self.dice.below(self.counters.len() as u32 + 1) as usize).cloned()
    }

    pub fn operand(&self) -> String {
        if self.dice.percent(65) { self.register() } else { self.uniform_operand() }
    }

    /// Only for code that all live threads of the block run.
    pub fn uniform_arithmetic(&mut self) {
        let opcode =
            self.dice.word("add.u32 add.u32 sub.u32 mul.lo.u32 xor.b32 and.b32 shr.u32 min.u32");
        emit!(
            self,
            "{opcode} %u{}, {}, {};",
            self.dice.below(3),
            self.uniform_register(),
            self.uniform_operand()
        );
    }

    pub fn arithmetic(&mut self) {
        let v = self.variable();
        let w = self.wide_variable();
        let a = self.register();
        let b = self.operand();
        let h = self.dice.word("%h0 %h1");
        let q = self.dice.word("%q0 %q1");
        let sign = self.dice.word("u s");
        let guard = self.guard();
        match self.dice.below(22) {
            0 | 1 => emit!(self, "{guard}mov.u32 {v}, {b};"),
            2..5 => emit!(self, "{guard}{}.s32 {v}, {a}, {b};", self.dice.word("add add sub")),
            5 | 6 => emit!(self, "{guard}mad.lo.s32 {v}, {a}, {}, {b};", self.uniform_operand()),
            7 => emit!(
                self,
                "{guard}{} {v}, {a}, {};",
                self.dice.word("shl.b32 shr.u32 shr.s32"),
                self.dice.below(7)
            ),
            8 | 9 => emit!(self, "{guard}{}.b32 {v}, {a}, {b};", self.dice.word("and or xor xor")),
            10 => emit!(
                self,
                "{guard}{}.{sign}32 {v}, {a}, {b};",
                self.dice.word("min max mul.lo mul.hi")
            ),
            11 => emit!(
                self,
                "{guard}{}.{sign}32 {v}, {a}, {};",
                self.dice.word("div rem"),
                if self.dice.percent(60) {
                    (1 + self.dice.below(33)).to_string()
                } else {
                    self.uniform_operand()
                }
            ),
            12 => emit!(self, "{guard}mad.wide.{sign}32 {w}, {a}, {b}, {};", self.wide_variable()),
            13 => emit!(self, "{guard}cvt.{sign}64.{sign}32 {w}, {a};"),
            14 => emit!(
                self,
                "{guard}{} {w}, {w}, {};",
                self.dice.word("add.s64 sub.s64 mul.lo.s64 xor.b64"),
                self.wide_variable()
            ),
            15 => {
                emit!(
                    self,
                    "{guard}mov.b64 {{{v}, _}}, {w}; shr.{sign}64 {w}, {w}, {};",
                    self.dice.below(40)
                )
            }
            16 if self.dice.percent(50) => {
                emit!(self, "{guard}cvt.u16.u32 {h}, {a}; add.u16 {h}, {h}, %h1;")
            }
            16 => emit!(self, "{guard}cvt.{sign}32.{sign}{} {v}, {h};", self.dice.word("8 16")),
            17 => {
                let condition = self.condition();
                emit!(
                    self,
                    "{guard}{}.pred {q}, {q}, {condition};",
                    self.dice.word("and or xor xor")
                );
            }
            18 => {
                let condition = self.condition();
                emit!(self, "{guard}selp.b32 {v}, {a}, {b}, {condition};");
            }
            // PTX leaves the result of dividing by zero to the machine, and both engines are one
            // machine.
            19 => emit!(self, "{guard}{}.{sign}32 {v}, {a}, {b};", self.dice.word("div rem")),
            20 => {
                let divisor = if self.dice.percent(50) {
                    "%w1".into()
                } else {
                    (self.dice.bits() >> self.dice.below(64)).to_string()
                };
                emit!(self, "{guard}{}.{sign}64 %w0, {w}, {divisor};", self.dice.word("div rem"));
            }
            // As floats, small negative integers are NaNs, and zeros divide to one.
            _ if self.dice.percent(60) => {
                let opcode = self.dice.word("add.rn sub.rn mul.rn div.rn min max copysign");
                emit!(self, "{guard}{opcode}.f32 {v}, {}, {};", self.variable(), self.variable());
            }
            _ => {
                let real = self.temporary("%t", &format!("cvt.rn.f32.{sign}32"), &a);
                emit!(
                    self,
                    "fma.rn.f32 {real}, {real}, 0f3f400000, 0fc1200000; {guard}cvt.rzi.s32.f32 {v}, {real};"
                );
            }
        }
    }

    /// Mostly nothing, else a guard for the next instruction.
    pub fn guard(&mut self) -> String {
        if self.dice.percent(80) {
            return String::new();
        }
        format!("@{}{} ", self.dice.pick(&["", "!"]), self.condition())
    }

    fn compare(&mut self, a: &str, b: &str) -> String {
        let opcode =
            format!("setp.{}.{}32", self.dice.word("lt lt le gt ge eq ne"), self.dice.word("u s"));
        let (a, b) = if self.dice.percent(25) { (b, a) } else { (a, b) };
        self.temporary("%p", &opcode, &format!("{a}, {b}"))
    }

    pub fn uniform_condition(&mut self) -> String {
        self.compare(&self.uniform_register(), &self.uniform_operand())
    }

    pub fn condition(&mut self) -> String {
        match self.dice.below(12) {
            0 => self.uniform_condition(),
            1 => self.dice.word("%q0 %q1").into(),
            2 => self.compare("%global", "%n"),
            3 | 4 => {
                self.compare(&self.thread_index(), &self.dice.below(self.threads + 1).to_string())
            }
            5 => self.compare(&self.thread_index(), &self.uniform_operand()),
            6 => {
                let operands = format!(
                    "{}, {}, {}",
                    self.thread_index(),
                    self.dice.word("1 1 2 -1 -3 0x4000000"),
                    self.uniform_operand()
                );
                let affine = self.temporary("%t", "mad.lo.s32", &operands);
                self.compare(&affine, &self.uniform_operand())
            }
            7 | 8 => {
                let bits = self.temporary(
                    "%t",
                    "and.b32",
                    &format!("{}, {}", self.register(), self.dice.word("1 2 3 8 16 32")),
                );
                self.temporary("%p", "setp.eq.u32", &format!("{bits}, 0"))
            }
            9 => {
                let operands = format!("{}, {}", self.condition(), self.condition());
                self.temporary("%p", self.dice.word("and.pred or.pred"), &operands)
            }
            10 => self.temporary("%p", self.dice.word("setp.lt.s64 setp.ge.u64"), "%w0, %w1"),
            _ => self.compare(&self.register(), &self.operand()),
        }
    }
}
