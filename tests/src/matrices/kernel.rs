//! Builds a kernel of one block, with its input and the output that it must give.

use std::fs;
use std::path::PathBuf;

use fastrand::Rng;
use libtest_mimic::Failed;

use crate::tools;

const SHARED_BYTES: usize = 48 << 10;

/// The values of an operand: by register, then by thread.
pub struct Fragment {
    pub register_bits: usize,
    pub values: Vec<Vec<u64>>,
}

impl Fragment {
    /// Packs `count` elements for each thread, from the low end. `element` takes the thread and the
    /// index.
    pub fn pack(
        threads: usize,
        count: usize,
        bits: usize,
        element: impl Fn(usize, usize) -> u64,
    ) -> Self {
        let register_bits = bits.max(32);
        let packed = 32_usize.div_ceil(bits);
        let value =
            |first, thread| (0..packed).map(|i| element(thread, first + i) << (i * bits)).sum();
        let register = |first| (0..threads).map(|thread| value(first, thread)).collect();
        Self { register_bits, values: (0..count).step_by(packed).map(register).collect() }
    }

    fn bytes(&self, register: usize) -> Vec<u8> {
        let bytes = |value: &u64| value.to_le_bytes().into_iter().take(self.register_bits / 8);
        self.values[register].iter().flat_map(bytes).collect()
    }
}

/// `%in` and `%out` point to the buffers, and `tile` is shared memory.
pub struct Kernel {
    pub threads: usize,
    pub random: Rng,
    code: String,
    registers: usize,
    input: Vec<u8>,
    expected: Vec<u8>,
    /// Each case, and where its output starts.
    cases: Vec<(String, usize)>,
}

pub fn braced(registers: &[String]) -> String {
    format!("{{{}}}", registers.join(", "))
}

/// Returns where the bytes start, which is aligned for any matrix.
fn append(buffer: &mut Vec<u8>, bytes: &[u8]) -> usize {
    let start = buffer.len();
    buffer.extend(bytes);
    buffer.resize(buffer.len().next_multiple_of(128), 0);
    start
}

impl Kernel {
    pub fn new(threads: usize, seed: usize) -> Self {
        let random = Rng::with_seed(seed as u64);
        let code = String::new();
        Self {
            threads,
            random,
            code,
            registers: 0,
            input: Vec::new(),
            expected: Vec::new(),
            cases: Vec::new(),
        }
    }

    pub fn begin(&mut self, case: String) {
        self.cases.push((case, self.expected.len()));
    }

    pub fn emit(&mut self, instruction: String) {
        self.code += &format!("{instruction};\n");
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    pub fn noise(&mut self, bytes: usize) -> Vec<u8> {
        (0..bytes).map(|_| self.random.u8(..)).collect()
    }

    pub fn registers(&mut self, count: usize, bits: usize) -> Vec<String> {
        self.registers += count;
        (self.registers - count..self.registers)
            .map(|number| format!("%b{bits}_{number}"))
            .collect()
    }

    /// A register that is the result of this instruction, which has `$` in its place.
    pub fn compute(&mut self, bits: usize, instruction: String) -> String {
        let register = self.registers(1, bits).remove(0);
        self.emit(instruction.replace('$', &register));
        register
    }

    /// Gives the offset from `%in`.
    pub fn input(&mut self, bytes: &[u8]) -> usize {
        append(&mut self.input, bytes)
    }

    /// Gives the offset from `%out`, where the kernel must leave these bytes.
    pub fn output(&mut self, bytes: &[u8]) -> usize {
        append(&mut self.expected, bytes)
    }

    pub fn load(&mut self, fragment: &Fragment) -> Vec<String> {
        let bits = fragment.register_bits;
        let load = |register| {
            let at = self.input(&fragment.bytes(register));
            self.compute(bits, format!("ld.global.b{bits} $, [%in{bits}+{at}]"))
        };
        (0..fragment.values.len()).map(load).collect()
    }

    pub fn expect(&mut self, registers: &[String], fragment: &Fragment) {
        let bits = fragment.register_bits;
        for (index, register) in registers.iter().enumerate() {
            let at = self.output(&fragment.bytes(index));
            self.emit(format!("st.global.b{bits} [%out{bits}+{at}], {register}"));
        }
    }

    /// Puts the bytes at the start of `tile`.
    pub fn share(&mut self, bytes: &[u8]) {
        let at = self.input(bytes);
        self.copy(
            bytes.len(),
            &format!(
                "add.u64 %far, %far, %in; ld.global.b32 %word, [%far+{at}]; st.shared.b32 [%near], %word;"
            ),
        );
    }

    pub fn expect_shared(&mut self, bytes: &[u8]) {
        let at = self.output(bytes);
        self.copy(
            bytes.len(),
            &format!(
                "add.u64 %far, %far, %out; ld.shared.b32 %word, [%near]; st.global.b32 [%far+{at}], %word;"
            ),
        );
    }

    fn copy(&mut self, bytes: usize, step: &str) {
        assert!(bytes <= SHARED_BYTES && bytes.is_multiple_of(4 * self.threads));
        let label = self.code.len();
        let stride = 4 * self.threads;
        self.emit(format!(
            "bar.sync 0; mov.u32 %done, 0;
            copy{label}: mad.lo.u32 %near, %thread, 4, %done; cvt.u64.u32 %far, %near; add.u32 %near, %near, %tile;
            {step}
            add.u32 %done, %done, {stride}; setp.lt.u32 %p, %done, {bytes}; @%p bra copy{label};
            bar.sync 0"
        ));
    }

    /// Gives the path of a PTX file for this device, with its launch line.
    pub fn save(&self, name: &str, device: &str) -> Result<PathBuf, Failed> {
        let Self { threads, code, registers, .. } = self;
        let kept = |extension| tools::kept_file("matrices", &format!("{name}.{extension}"));
        let file = kept("ptx")?;
        let input = kept("in.npy")?;
        let target = if device == "sm_90" { "sm_90a" } else { device };
        let text = format!(
            "// ptxrun: --block {threads} --arg buf:u8:{} --arg '{}'
            .version 8.7\n.target {target}\n.address_size 64
            .shared .align 1024 .b8 tile[{SHARED_BYTES}];
            .entry matrices(.param .u64 out, .param .u64 in) {{
            .reg .pred %p; .reg .b32 %thread, %tile, %done, %near, %word, %b32_<{registers}>;
            .reg .b64 %in, %in32, %in64, %out, %out32, %out64, %far, %b64_<{registers}>;
            ld.param.u64 %in, [in]; ld.param.u64 %out, [out]; mov.u32 %thread, %tid.x; mov.u32 %tile, tile;
            mad.wide.u32 %in32, %thread, 4, %in; mad.wide.u32 %in64, %thread, 8, %in;
            mad.wide.u32 %out32, %thread, 4, %out; mad.wide.u32 %out64, %thread, 8, %out;
            {code}}}\n",
            self.expected.len(),
            input.display(),
        );
        fs::write(&file, &text)?;
        let header =
            format!("{{'descr': '|u1', 'fortran_order': False, 'shape': ({},)}}", self.input.len());
        fs::write(
            &input,
            [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), &self.input]
                .concat(),
        )?;
        // The instructions for the other devices are among those for sm_90, and `ptxas` is slow.
        if device == "sm_90" {
            tools::assemble(&format!("{name}.ptx"), &text)?;
        }
        Ok(file)
    }

    /// Runs it with each engine and device.
    pub fn check(&self, name: &str, runs: &[[&str; 2]]) -> Result<(), Failed> {
        let output = tools::kept_file("matrices", &format!("{name}.out.npy"))?;
        for [engine, device] in runs {
            let file = self.save(&format!("{name}-{device}"), device)?;
            let mut command = tools::file_command(engine, &file)?;
            tools::succeed(
                command.args(["--device", device, "--save"]).arg(format!("0={}", output.display())),
            )?;
            let saved = fs::read(&output)?;
            let words = |bytes: &[u8]| {
                bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
            };
            let [found, expected]: [Vec<_>; 2] =
                [&saved[saved.len() - self.expected.len()..], &self.expected].map(words);
            if let Some(at) = (0..expected.len()).find(|&at| found[at] != expected[at]) {
                let (case, start) = self.cases.iter().rfind(|(_, start)| *start <= 4 * at).unwrap();
                let word = at - start / 4;
                let found = found[at];
                let expected = expected[at];
                return Err(format!(
                    "{command:?}\nword {word} of `{case}` is {found:#x}, not {expected:#x}"
                )
                .into());
            }
        }
        Ok(())
    }
}
