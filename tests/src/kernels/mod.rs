//! Random kernels without races, except among converged lanes,
//! on which the two engines must leave the same memory.
//!
//! They aim at what a vectoriser assumes: which values are uniform or affine, which accesses are
//! contiguous, which lanes are active, and what lives across a barrier.

mod control;
mod exchange;
mod idioms;
mod indices;
mod launch;
mod memory;
mod values;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use libtest_mimic::{Failed, Trial};
use ptxrun_runtime::{Backend, CacheChoice, Engine, Options, Specialise};

use self::launch::Launch;
use self::memory::{REGION_BYTES, Sharing};
use crate::seeds::{self, Dice};
use crate::tools;

const BLOCKS: u32 = 3;
/// Each thread stores its registers in this many words as it ends.
const RESULT_WORDS: u32 = 16;

/// The most vector widths that a contest tries.
const WIDTHS: usize = 4;

/// Segments fit together only if planning gives the same result each time.
const SEEDS_PER_THINNED_CACHE: u64 = 7;

const CALLEES: &str = include_str!("callees.ptx");

#[derive(Clone, Copy, PartialEq, Eq)]
enum Length {
    Any,
    /// Compiles in a fifth of the time, and a failure is easier to read.
    Short,
}

pub fn trials() -> Vec<Trial> {
    let both = |seed| {
        [
            Trial::test(format!("kernel::{seed}::engines_agree"), move || {
                compare(seed, Length::Any)
            }),
            Trial::test(format!("kernel::{seed}::audit"), move || audit(seed)),
        ]
    };
    let short =
        |seed| Trial::test(format!("kernel::short::{seed}"), move || compare(seed, Length::Short));
    let trials = seeds::requested("PTXRUN_TEST_KERNELS", 400).flat_map(both);
    let indexed = |seed| {
        Trial::test(format!("kernel::indices::{seed}"), move || {
            keep_if_wrong(&indices::generate(seed), seed)
        })
    };
    let idiom = |seed| {
        Trial::test(format!("kernel::idioms::{seed}"), move || {
            keep_if_wrong(&idioms::generate(seed), seed)
        })
    };
    let trials = trials.chain(seeds::requested("PTXRUN_TEST_IDIOM_KERNELS", 420).map(idiom));
    let trials = trials.chain(seeds::requested("PTXRUN_TEST_SHORT_KERNELS", 100).map(short));
    trials.chain(seeds::requested("PTXRUN_TEST_INDEX_KERNELS", 500).map(indexed)).collect()
}

fn audit(seed: u64) -> Result<(), Failed> {
    let file = tools::kept_file("kernels", &format!("{seed}.ptx"))?;
    let text = generate(seed);
    fs::write(&file, &text)?;
    // A sample is enough to keep the generator within valid PTX, and ptxas is slow.
    if seed.is_multiple_of(16) {
        tools::assemble(&format!("{seed}.ptx"), &text)?;
    }
    let mut command = tools::file_command("audit", &file)?;
    // This checks each pass's result too, the allocation of registers among them.
    tools::succeed(command.args(seed.is_multiple_of(4).then_some("--verify-each"))).map(drop)
}

/// A PTX file with its launch line.
pub fn generate(seed: u64) -> String {
    Kernel::generate(seed, Length::Any, false).file_text()
}

fn compare(seed: u64, length: Length) -> Result<(), Failed> {
    keep_if_wrong(&Kernel::generate(seed, length, seed.is_multiple_of(3)), seed)
}

fn keep_if_wrong(launch: &Launch, seed: u64) -> Result<(), Failed> {
    compare_engines(launch, seed).or_else(|failure| {
        let file = tools::kept_file("kernels", &format!("{seed}-failed.ptx"))?;
        fs::write(&file, launch.file_text())?;
        Err(format!("{}: {}", file.display(), failure.message().unwrap_or_default()).into())
    })
}

/// Each back end once, every other one specialised, unless every version is asked for.
fn versions(seed: u64) -> Vec<Options> {
    let wants_all = std::env::var_os("PTXRUN_TEST_EVERY_VERSION").is_some();
    let mut versions = Vec::new();
    let backends = [Backend::Cranelift, Backend::Avx2, Backend::Avx512];
    for (turn, backend) in (seed..).zip(backends).filter(|it| it.1.is_available()) {
        for specialise in [Specialise::Never, Specialise::Always] {
            let is_specialised = specialise == Specialise::Always;
            let is_picked = is_specialised == turn.is_multiple_of(2);
            // Only specialised code holds a contest.
            let count = if is_specialised { WIDTHS } else { 1 };
            let widths = (0..count)
                .filter(|&width| wants_all || (is_picked && width == (seed / 2) as usize % count));
            versions.extend(widths.map(|width| Options {
                backend,
                specialise,
                width,
                other_gathers: seed % 5 < 2,
                ..Options::default()
            }));
        }
    }
    versions
}

fn compare_engines(launch: &Launch, seed: u64) -> Result<(), Failed> {
    let emulated =
        launch.load(Options { engine: Engine::Emulator, ..Options::default() })?.run()?;
    versions(seed).into_iter().try_for_each(|options| {
        let Options { backend, specialise, width, .. } = options;
        compare_version(launch, options, &emulated, seed).map_err(|failure| {
            let message = failure.message().unwrap_or_default();
            format!("with --backend {backend} --specialise {specialise}, at width number {width}: {message}").into()
        })
    })
}

/// Runs the code as it is compiled, and then from the cache.
fn compare_version(
    launch: &Launch,
    options: Options,
    emulated: &[u32],
    seed: u64,
) -> Result<(), Failed> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("cache");
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o700))?;
    let loaded = launch.load(Options { cache: CacheChoice::Folder(path.clone()), ..options })?;
    let compare = |origin: &str| -> Result<(), Failed> {
        match emulated.iter().zip(loaded.run()?).enumerate().find(|(_, (a, b))| *a != b) {
            Some((i, (a, b))) => {
                Err(format!("word {i} is {a:#x} on the emulator and {b:#x} {origin}").into())
            }
            None => Ok(()),
        }
    };
    compare("in new code")?;
    compare("in code from the cache")?;
    if loaded.device.cache().is_none_or(|cache| cache.hits() < 2) {
        return Err("the cache has not given both a plan and a segment".into());
    }
    if seed.is_multiple_of(SEEDS_PER_THINNED_CACHE) {
        crate::cache::entries(&path)?.keys().step_by(2).try_for_each(fs::remove_file)?;
        compare("in code of which half is from the cache")?;
    }
    Ok(())
}

/// The registers have fixed roles. `%u0`.. are the same in all live threads of a block. `%v0`.. (32
/// bits), `%w0`.. (64), `%h0`.. (16) and `%q0`.. (predicates) hold anything. Temporaries are
/// numbered as they are made.
struct Kernel {
    dice: Dice,
    length: Length,
    threads: u32,
    body: String,
    names: u32,
    /// How threads may use the shared and the global region until the next barrier.
    sharing: [Sharing; 2],
    /// The counters of the loops around the current statement. None is beyond 100 either way.
    counters: Vec<String>,
    /// Then each block here is a whole plane of the grid, whose threads know only their place in
    /// it.
    is_tiled: bool,
    tile_width: u32,
    // A kernel with one of these takes other paths through the JIT, so each is left out of many
    // kernels.
    has_barriers: bool,
    has_calls: bool,
    has_collectives: bool,
    has_exchanges: bool,
    has_exits: bool,
    has_volatile: bool,
}

macro_rules! emit {
    ($kernel:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $kernel.body += &format!("  {line}\n");
    }};
}
use emit;

/// The blocks of a plane, and the threads of a block. A row of the plane is wide enough for strips.
fn tiling(dice: &Dice) -> ([u32; 2], [u32; 2]) {
    let width = dice.pick(&[1, 4, 6, 8, 8, 10, 16, 16, 32, 33, 64]);
    let across = (160 + dice.below(60)).div_ceil(width);
    let [down, height] = dice.pick(&[[1, 1], [1, 2], [1, 3], [2, 2], [4, 1]]);
    ([across, down], [width, height])
}

impl Kernel {
    /// A kernel that `has_exchanges` needs its parted lanes to meet again, and has no early exits.
    fn generate(seed: u64, length: Length, has_exchanges: bool) -> Launch {
        let dice = Dice::new(seed);
        let tiles = dice.percent(25).then(|| tiling(&dice));
        let [x, y, z] = match tiles {
            Some(([across, down], [width, height])) => [across * width, down * height, 1],
            None if dice.percent(3) => [32, 32, 1],
            None => dice.block_shape(),
        };
        let cooperates = |percent: u32| tiles.is_none() && dice.percent(percent);
        let mut kernel = Self {
            length,
            threads: x * y * z,
            body: String::new(),
            names: 0,
            sharing: [Sharing::ReadOnly; 2],
            counters: Vec::new(),
            is_tiled: tiles.is_some(),
            tile_width: tiles.map_or(0, |(_, [width, _])| width),
            has_barriers: cooperates(80),
            has_calls: cooperates(20),
            has_collectives: cooperates(30),
            has_exchanges,
            has_exits: dice.percent(30) && !has_exchanges,
            has_volatile: cooperates(10),
            dice,
        };
        kernel.initialise();
        let statements =
            kernel.dice.pick(if length == Length::Short { &[2, 3, 4, 5] } else { &[3, 6, 12, 24] });
        kernel.statements(&control::Scope::whole_kernel(), statements);
        kernel.save_shared_region();
        kernel.save_registers();

        let Self { threads, body, names, dice, .. } = kernel;
        let mailboxes = BLOCKS * (2 * REGION_BYTES + 4 * threads * RESULT_WORDS);
        let output_words = mailboxes / 4 + if has_exchanges { BLOCKS * threads } else { 0 };
        let parameter = dice.below(threads * BLOCKS + 1);
        let results = BLOCKS * 2 * REGION_BYTES;
        let ([grid, block], coordinates) = match tiles {
            Some(([across, down], [width, height])) => (
                [[across, down, BLOCKS], [width, height, 1]],
                format!(
                    "mov.u32 %x, %tid.x; mov.u32 %y, %tid.y; mov.u32 %u0, %ctaid.x; mov.u32 %u1, %ctaid.y;
  mad.lo.u32 %x, %u0, {width}, %x; mad.lo.u32 %y, %u1, {height}, %y; mov.u32 %z, 0; mov.u32 %block, %ctaid.z;
  mov.u32 %u0, {x}; mov.u32 %u1, {y}; and.b32 %lane, %x, 31;"
                ),
            ),
            None => (
                [[BLOCKS, 1, 1], [x, y, z]],
                "mov.u32 %x, %tid.x; mov.u32 %y, %tid.y; mov.u32 %z, %tid.z; mov.u32 %lane, %laneid;
  mov.u32 %block, %ctaid.x; mov.u32 %u0, %ntid.x; mov.u32 %u1, %ntid.y;"
                    .into(),
            ),
        };
        let variables = match tiles {
            Some(_) => String::new(),
            None => format!(
                ".shared .align 16 .b8 region[{REGION_BYTES}]; .local .align 16 .b8 frame[64];"
            ),
        };
        let mailbox = match has_exchanges {
            true => format!(
                "{} .reg .b64 %mailbox; mad.wide.u32 %mailbox, %block, {}, %region; add.u64 %mailbox, %mailbox, {mailboxes};",
                if tiles.is_some() {
                    String::new()
                } else {
                    format!(".shared .u32 mailbox[{threads}];")
                },
                4 * threads,
            ),
            false => String::new(),
        };
        let ptx = format!(
            ".version 8.0
.target sm_80
.address_size 64
.const .align 16 .u32 constants[16] = {{3, 1, 4, 1, 5, 9, 2, 6, 0x80000000, 0xffffffff, 0x1234, 77, 0, 255, 65536, 8}};
{CALLEES}.entry random(.param .u64 out, .param .u64 in, .param .u32 n) {{
  {variables}
  .reg .b32 %x, %y, %z, %rank, %lane, %block, %global, %n, %u<3>, %v<8>, %t<{names}>;
  .reg .b64 %in, %region, %results, %w<2>, %d<{names}>;
  .reg .b16 %h<2>;
  .reg .pred %q<2>, %p<{names}>;
  {coordinates}
  mad.lo.u32 %rank, %z, %u1, %y; mad.lo.u32 %rank, %rank, %u0, %x; mad.lo.u32 %global, %block, {threads}, %rank;
  ld.param.u64 %in, [in]; ld.param.u32 %n, [n]; ld.param.u64 %region, [out];{mailbox}
  mad.wide.u32 %results, %global, {}, %region; add.u64 %results, %results, {results};
  mad.wide.u32 %region, %block, {}, %region;
{body}}}
",
            RESULT_WORDS * 4,
            2 * REGION_BYTES,
        );
        Launch { ptx, grid, block, output_words, parameter }
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names - 1)
    }

    /// Emits an instruction whose result is a new temporary, of the kind that the prefix names.
    fn temporary(&mut self, prefix: &str, opcode: &str, operands: &str) -> String {
        let result = self.name(prefix);
        emit!(self, "{opcode} {result}, {operands};");
        result
    }

    fn initialise(&mut self) {
        emit!(
            self,
            "mov.u32 %u2, %n; mov.b16 %h0, 1; cvt.u16.u32 %h1, %rank; mov.b64 %w0, 5; cvt.u64.u32 %w1, %x;"
        );
        emit!(self, "setp.lt.u32 %q0, %global, %n; setp.eq.u32 %q1, %block, 1;");
        for i in 0..8 {
            emit!(self, "mov.u32 %v{i}, {};", self.dice.word("%x %y %rank %global %block %n 0 7"));
        }
        self.fill_memory();
    }

    fn save_registers(&mut self) {
        let first = self.temporary("%t", "selp.u32", "1, 0, %q0");
        let second = self.temporary("%t", "selp.u32", "1, 0, %q1");
        emit!(self, "st.global.v4.u32 [%results], {{%v0, %v1, %v2, %v3}};");
        emit!(self, "st.global.v4.u32 [%results+16], {{%v4, %v5, %v6, %v7}};");
        emit!(
            self,
            "st.global.v2.u64 [%results+32], {{%w0, %w1}}; st.global.v2.u16 [%results+48], {{%h0, %h1}};"
        );
        emit!(
            self,
            "st.global.u32 [%results+52], %u2; st.global.v2.u32 [%results+56], {{{first}, {second}}};"
        );
    }
}
