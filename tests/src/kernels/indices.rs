//! Random kernels whose threads find their elements as applications do: they take a flat index apart,
//! clamp at borders, scale by parameters, and store records. The JIT guesses such strides, merges
//! such blocks, and drops the masks of full vectors.

use std::fmt::Write;

use super::launch::Launch;
use super::memory::REGION_BYTES;
use crate::seeds::Dice;

/// Each thread owns a record of the output, and no record is larger.
const MAX_RECORD_BYTES: u32 = 32;

struct Generator {
    dice: Dice,
    body: String,
    /// The number of 32-bit registers so far.
    count: u32,
    /// The registers that hold indices, and those that all threads share.
    indices: Vec<String>,
    uniforms: Vec<String>,
    labels: u32,
}

pub fn generate(seed: u64) -> Launch {
    let dice = Dice::new(seed);
    let block = dice.pick(&[
        [1, 9, 1],
        [6, 1, 1],
        [8, 8, 1],
        [14, 3, 2],
        [16, 2, 1],
        [32, 2, 1],
        [64, 1, 1],
        [96, 1, 1],
    ]);
    let grid = [1 + dice.below(400 / block[0] + 2), 1 + dice.below(2), 1];
    let width = grid[0] * block[0];
    let threads = width * grid[1] * block[1] * block[2];
    let parameter = if dice.percent(30) { dice.constant() } else { 1 + dice.below(300) };
    let mut generator = Generator {
        dice,
        body: String::new(),
        count: 0,
        indices: Vec::new(),
        uniforms: Vec::new(),
        labels: 0,
    };
    let thread = generator.coordinates(width, block);
    for _ in 0..2 + generator.dice.below(4) {
        generator.statement();
    }
    generator.store(&thread);
    let Generator { body, count, .. } = generator;
    let ptx = format!(
        ".version 8.0\n.target sm_80\n.address_size 64\n\
         .entry indices(.param .u64 out, .param .u64 in, .param .u32 n) {{\n\
         .reg .pred %p;\n.reg .b32 %r<{count}>, %sum, %x, %y, %n;\n.reg .b64 %out, %in, %a, %w;\n\
         ld.param.u64 %out, [out];\nld.param.u64 %in, [in];\nld.param.u32 %n, [n];\nmov.u32 %sum, 0;\n\
         {body}END:\nret;\n}}\n"
    );
    Launch { ptx, grid, block, output_words: threads * MAX_RECORD_BYTES / 4, parameter }
}

impl Generator {
    fn line(&mut self, text: String) {
        writeln!(self.body, "{text};").expect("a string takes any text");
    }

    /// Emits an instruction with a new 32-bit result.
    fn value(&mut self, instruction: &str, operands: &[&str]) -> String {
        let result = format!("%r{}", self.count);
        self.count += 1;
        self.line(format!("{instruction} {result}, {}", operands.join(", ")));
        result
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("L{}", self.labels)
    }

    /// Emits the coordinates and the guards at the edges. Returns the thread's number in the grid.
    fn coordinates(&mut self, width: u32, block: [u32; 3]) -> String {
        let [x, y] = ["x", "y"].map(|axis| {
            let parts = ["ctaid", "ntid", "tid"]
                .map(|name| self.value("mov.u32", &[&format!("%{name}.{axis}")]));
            self.value("mad.lo.s32", &[&parts[0], &parts[1], &parts[2]])
        });
        let z = self.value("mov.u32", &["%tid.z"]);
        let row = self.value("mad.lo.s32", &[&y, &block[2].to_string(), &z]);
        let thread = self.value("mad.lo.s32", &[&row, &width.to_string(), &x]);
        let low_bit = self.value("and.b32", &["%n", "1"]);
        let small = self.value("and.b32", &["%n", "3"]);
        let large = self.value("or.b32", &["%n", "64"]);
        self.uniforms = vec!["%n".into(), low_bit, small, large];
        if self.dice.percent(60) {
            let limit = self.value("rem.u32", &["%n", "41"]);
            let limit = self.value("sub.s32", &[&width.to_string(), &limit]);
            self.line(format!("setp.ge.s32 %p, {x}, {limit}"));
            self.line("@%p bra END".into());
        }
        self.indices = vec![x, y, thread.clone()];
        thread
    }

    fn uniform(&mut self) -> String {
        match self.dice.below(5) {
            0 => self.dice.constant().to_string(),
            1 => (90 + self.dice.below(200)).to_string(),
            _ => self.uniforms[self.dice.below(self.uniforms.len() as u32) as usize].clone(),
        }
    }

    /// Returns an index, preferably a recent one.
    fn index(&self) -> String {
        let count = self.indices.len() as u32;
        self.indices[self.dice.below(count).max(self.dice.below(count)) as usize].clone()
    }

    /// Emits one more step of index arithmetic.
    fn derive(&mut self) {
        let (x, y, by) = (self.index(), self.index(), self.uniform());
        let sign = self.dice.word("s32 u32");
        let derived = match self.dice.below(10) {
            0..3 => self.value(
                &format!("{}.{sign}", self.dice.word("div rem rem min max add")),
                &[&x, &by],
            ),
            3 => self.value("mad.lo.s32", &[&x, &by, &y]),
            4 => self.value(self.dice.word("add.s32 sub.s32"), &[&x, &y]),
            5 => {
                let factor = self.value("mul.lo.s32", &[&by, "0x9e3779b1"]);
                let high = self.value(&format!("mul.hi.{sign}"), &[&x, &factor]);
                let sum = self.value(self.dice.word("add.s32 sub.s32"), &[&x, &high]);
                self.value(&format!("shr.{sign}"), &[&sum, self.dice.word("7 9 31")])
            }
            6 => {
                let mask = self.value("sub.s32", &[&by, "1"]);
                self.value(self.dice.word("and.b32 shr.u32 shl.b32"), &[&x, &mask])
            }
            7 => {
                let (merged, join) = (self.value("mov.u32", &[&x]), self.label());
                self.line(format!("setp.lt.{sign} %p, {y}, {by}"));
                self.line(format!("@%p bra {join}"));
                self.line(format!("mad.lo.s32 {merged}, {x}, {by}, {y}"));
                self.line("ld.global.u32 %y, [%in]".into());
                self.line("xor.b32 %sum, %sum, %y".into());
                self.body += &format!("{join}:\n");
                merged
            }
            _ => {
                self.line(format!("setp.{}.{sign} %p, {x}, {by}", self.dice.word("lt gt eq ne")));
                let other = if self.dice.percent(50) { self.uniform() } else { x };
                self.value("selp.b32", &[&y, &other, "%p"])
            }
        };
        self.indices.push(derived);
    }

    /// Adds an element of the input to the sum, in the threads whose index lies inside it.
    fn load(&mut self) {
        let (index, skip) = (self.index(), self.label());
        let (ty, bytes) = self.dice.pick(&[("u8", 1), ("u16", 2), ("u32", 4), ("u32", 4)]);
        let fields = 1 + self.dice.below(3);
        let size = bytes * self.dice.pick(&[1, fields]);
        self.line(format!("setp.ge.u32 %p, {index}, {}", REGION_BYTES / size - fields));
        self.line(format!("@%p bra {skip}"));
        self.line(format!("mad.wide.{} %a, {index}, {size}, %in", self.dice.word("s32 u32")));
        for field in 0..fields {
            let loaded =
                self.value(&format!("ld.global.{ty}"), &[&format!("[%a+{}]", field * bytes)]);
            self.line(format!("mad.lo.s32 %sum, %sum, 31, {loaded}"));
        }
        self.body += &format!("{skip}:\n");
    }

    fn statement(&mut self) {
        let known = self.indices.len();
        let repeats = self.dice.percent(25).then(|| self.label());
        if let Some(start) = &repeats {
            self.line(format!("mov.u32 %x, {}", self.indices[0]));
            self.body += &format!("{start}:\n");
            self.indices.push("%x".into());
        }
        for _ in 0..self.dice.below(5) {
            self.derive();
        }
        // An element that is loaded from one place picks a row, as a token does.
        if self.dice.percent(15) {
            let place = self.value("rem.u32", &[&self.index(), &(REGION_BYTES / 4).to_string()]);
            let place = self.value("div.u32", &[&place, &self.uniforms[3].clone()]);
            self.line(format!("mad.wide.u32 %w, {place}, 4, %in"));
            let token = self.value("ld.global.u8", &["[%w]"]);
            let row = self.value("add.s32", &[&token, &self.indices[0].clone()]);
            self.indices.push(row);
        }
        if repeats.is_some() && self.dice.percent(50) {
            self.line(format!("mad.lo.s32 %sum, %sum, 7, {}", self.index()));
        } else {
            self.load();
        }
        if let Some(start) = repeats {
            self.line(format!("add.s32 %x, %x, {}", 60 + self.dice.below(100)));
            self.line("rem.u32 %y, %n, 500".into());
            self.line("setp.lt.s32 %p, %x, %y".into());
            self.line(format!("@%p bra {start}"));
            self.indices.truncate(known);
        }
    }

    /// Writes the thread's record field by field. Its size may be known only at run time.
    fn store(&mut self, thread: &str) {
        let (ty, bytes) =
            self.dice.pick(&[("u8", 1), ("u8", 1), ("u16", 2), ("u32", 4), ("u32", 4)]);
        let fields = 1 + self.dice.below(4);
        let mut size = (bytes * (fields + u32::from(self.dice.percent(20)))).to_string();
        if self.dice.percent(30) {
            size =
                self.value("mad.lo.s32", &[&self.uniforms[1].clone(), &bytes.to_string(), &size]);
        }
        self.line(format!("mad.wide.u32 %a, {thread}, {size}, %out"));
        let first = self.dice.below(fields);
        for field in (0..fields).map(|field| (field + first) % fields) {
            if self.dice.percent(20) {
                let again = self.value("ld.global.u32", &[self.dice.word("[%in] [%in+8]")]);
                self.line(format!("xor.b32 %sum, %sum, {again}"));
            } else if self.dice.percent(10) {
                let own =
                    self.value(&format!("ld.global.{ty}"), &[&format!("[%a+{}]", first * bytes)]);
                self.line(format!("add.s32 %sum, %sum, {own}"));
            }
            self.line("shf.l.wrap.b32 %sum, %sum, %sum, 11".into());
            self.line(format!("st.global.{ty} [%a+{}], %sum", field * bytes));
        }
    }
}
