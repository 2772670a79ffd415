//! Random loops and branches around products, whose accumulators the JIT keeps in memory. The factors
//! are small integers, so that every sum is exact, and the engines must agree.

use libtest_mimic::Failed;

use super::kernel::{Fragment, Kernel, braced};
use crate::tools;

const THREADS: usize = 128;
const TILE_BYTES: usize = 8192;
/// The `f16` of -1, 0, 1 and 2.
const SMALL_HALVES: [u16; 4] = [0xbc00, 0, 0x3c00, 0x4000];

struct Generator {
    kernel: Kernel,
    accumulators: Vec<Vec<String>>,
    /// Whether the kernel has barriers that put it in the general tier.
    is_general: bool,
    /// Whether values move between accumulators, which keeps those out of memory.
    mixes: bool,
    labels: usize,
}

impl Generator {
    fn accumulator(&mut self) -> Vec<String> {
        self.accumulators[self.kernel.random.usize(..self.accumulators.len())].clone()
    }

    fn tiles(&mut self, counter: &str) -> Vec<String> {
        let noise = self.kernel.random.u8(..);
        let line = format!("add.u32 $, %thread, {counter}; xor.b32 $, $, {noise}");
        let address = self.kernel.compute(32, format!("{line}; mad.lo.u32 $, $, 16, %tile"));
        let transposed = self.kernel.pick(&["", ".trans"]);
        let tiles = self.kernel.registers(4, 32);
        let list = braced(&tiles);
        self.kernel.emit(format!(
            "ldmatrix.sync.aligned.m8n8.x4{transposed}.shared.b16 {list}, [{address}]"
        ));
        tiles
    }

    fn warp_products(&mut self, counter: &str) {
        let [a, b] = [(); 2].map(|()| self.tiles(counter));
        for _ in 0..self.kernel.random.usize(1..5) {
            let d = self.accumulator();
            let c = if self.mixes && self.kernel.random.u8(..8) == 0 {
                self.accumulator()
            } else {
                d.clone()
            };
            let first = self.kernel.random.usize(..3);
            let operands = [&d[..], &a, &b[first..first + 2], &c].map(braced).join(", ");
            self.kernel
                .emit(format!("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {operands}"));
        }
    }

    fn warpgroup_products(&mut self, counter: &str) {
        let d = braced(&self.accumulator());
        self.kernel.emit("wgmma.fence.sync.aligned".into());
        for _ in 0..self.kernel.random.usize(1..3) {
            let [a, b] = [(); 2].map(|()| {
                let step = self.kernel.pick(&[0, 8]);
                let start =
                    format!("shr.u32 %word, %tile, 4; mad.lo.u32 %word, {counter}, {step}, %word");
                self.kernel
                    .compute(64, format!("{start}; mov.b64 $, {{%word, 16}}; or.b64 $, $, 0x80000"))
            });
            let adds = self.kernel.pick(&["1", "1", "%p"]);
            let transposed = self.kernel.random.u8(..2);
            self.kernel.emit(format!(
                "setp.ne.u32 %p, {counter}, 1;
                wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {d}, {a}, {b}, {adds}, 1, 1, 0, {transposed}"
            ));
        }
        self.kernel.emit("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0".into());
    }

    /// `counter` is that of the innermost loop.
    fn statements(&mut self, depth: usize, counter: &str) {
        for _ in 0..self.kernel.random.usize(3..7) {
            let [own, other] =
                [(); 2].map(|()| self.accumulator()[self.kernel.random.usize(..4)].clone());
            self.labels += 1;
            let label = format!("label{}", self.labels);
            let statement = match self.kernel.random.u8(..14) {
                0 | 1 if depth < 2 => {
                    let inner = self.kernel.compute(32, "mov.u32 $, 0".into());
                    self.kernel.emit(format!("{label}: add.u32 {inner}, {inner}, 1"));
                    self.statements(depth + 1, &inner);
                    format!("setp.lt.u32 %p, {inner}, 3; @%p bra {label}")
                }
                2 if depth < 3 => {
                    self.kernel.emit(format!("setp.eq.u32 %p, {counter}, 2; @%p bra {label}"));
                    self.statements(depth + 1, counter);
                    format!("{label}: mov.u32 %word, 0")
                }
                3 => format!(
                    "setp.gt.u32 %p, %thread, 50; @%p bra {label}; add.f32 {own}, {own}, 1.0; {label}: mov.u32 %word, 0"
                ),
                4 => format!("st.global.b32 [%out32], {own}"),
                5 if self.mixes => format!("mov.b32 %word, {own}; mov.b32 {own}, {other}; mov.b32 {other}, %word"),
                6 => format!("bar.sync 0{}", if self.is_general { ", 128" } else { "" }),
                // The factors change, behind the same descriptors.
                7 => "bar.sync 0; mad.lo.u32 %near, %thread, 4, %tile; ld.shared.b32 %word, [%near];
                    xor.b32 %word, %word, 0x8000; st.shared.b32 [%near], %word; fence.proxy.async; bar.sync 0"
                    .into(),
                8 | 9 => {
                    self.warpgroup_products(counter);
                    continue;
                }
                _ => {
                    self.warp_products(counter);
                    continue;
                }
            };
            self.kernel.emit(statement);
        }
    }
}

pub fn compare(seed: usize) -> Result<(), Failed> {
    let mut kernel = Kernel::new(THREADS, seed);
    let small = |byte: &u8| SMALL_HALVES[usize::from(byte % 4)].to_le_bytes();
    let halves: Vec<_> = kernel.noise(TILE_BYTES / 2).iter().flat_map(small).collect();
    kernel.share(&halves);
    kernel.output(&[0; 4 * THREADS]);
    let mut zeros = || (0..4).map(|_| kernel.compute(32, "mov.b32 $, 0".into())).collect();
    let accumulators = (0..4).map(|_| zeros()).collect();
    let mut generator = Generator {
        kernel,
        accumulators,
        is_general: seed & 1 != 0,
        mixes: seed & 2 != 0,
        labels: 0,
    };
    let counter = generator.kernel.compute(32, "mov.u32 $, 0".into());
    generator.kernel.emit(format!("again: add.u32 {counter}, {counter}, 1"));
    generator.statements(0, &counter);
    let Generator { mut kernel, accumulators, .. } = generator;
    kernel.emit(format!("setp.lt.u32 %p, {counter}, 3; @%p bra again"));
    for registers in &accumulators {
        kernel.expect(registers, &Fragment::pack(THREADS, 4, 32, |_, _| 0));
    }
    let file = kernel.save(&format!("loops-{seed}"), "sm_90")?;
    let expected = tools::first_buffer("emulator", &file)?;
    for engine in ["jit", "cranelift"] {
        if tools::first_buffer(engine, &file)? != expected {
            return Err(format!("{engine} and the emulator differ on {}", file.display()).into());
        }
    }
    Ok(())
}
