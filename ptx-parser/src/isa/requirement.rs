//! The `.version` and `.target` that each instruction needs.

use crate::Mnemonic;

/// Each rule reads `NAMES CONDITIONS VERSION ARCHITECTURE`. A mnemonic needs the highest version
/// and the highest architecture of all the rules that match it. Nothing that PTX 3.2 had on `sm_30`
/// is listed.
///
/// | Part | Notation | Matches or requires |
/// |---|---|---|
/// | Names | `ld\|st`, `*` | A mnemonic with one of these first words; any mnemonic |
/// | Conditions | `a.b\|c`, `-` | One that also has `.a`, and `.b` or `.c`; no condition |
/// | | `!a` | One without `.a` |
/// | | `<f16` | One whose second type is `.f16` |
/// | | `#4`, `#count` | One with four operands; one with an operand of that role |
/// | Architecture | `90`, `90a`, `0` | `sm_90` or later; a target such as `sm_90a`; any |
///
/// So `"cvt tf32.rn|rz 7.8 90"` says that a `cvt` with `.tf32` and with `.rn` or `.rz` needs
/// PTX 7.8 and `sm_90`.
const RULES: &[&str] = &[
    "* weak|relaxed|acquire|release|acq_rel|sc 6.0 70",
    "* cluster|shared::cluster 7.8 90",
    "* shared::cta.!ca.!cg 7.8 0",
    "* param::entry|param::func 8.3 0",
    "* b128 8.3 70",
    "* f32x2 8.6 100",
    "* u16x2|s16x2 8.0 90",
    "* bf16|bf16x2|tf32 7.0 80",
    "* L2::cache_hint 7.4 80",
    "* L2::64B|L2::128B 7.4 75",
    "* L2::256B 7.4 80",
    "* L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate 7.4 70",
    "add|sub|mul|fma|set|setp|tex f16|f16x2 4.2 53",
    "add|sub|mul|set|setp|ex2|tanh|atom|red bf16|bf16x2 7.8 90",
    "add|sub|mad|addc|subc|madc cc.u64|s64 4.3 0",
    "add|sub|fma f32.f16|bf16 8.6 100",
    "clmad - 9.3 80",
    "fma relu 7.0 80",
    "fma oob 8.1 90",
    "neg f16|f16x2 6.0 53",
    "abs f16|f16x2 6.5 53",
    "min|max NaN|f16|f16x2 7.0 80",
    "min|max xorsign 7.2 86",
    "min|max relu 8.0 90",
    "min|max #4 8.8 100",
    "ex2 f16|f16x2 7.0 75",
    "tanh - 7.0 75",
    "rsqrt ftz.f64 4.0 0",
    "dp2a|dp4a - 5.0 61",
    "bmsk|szext - 7.6 70",
    "fns - 6.0 0",
    "shf - 3.1 32",
    "lop3 - 4.3 50",
    "lop3 and|or 8.2 70",
    "cvt relu|f16x2 7.0 80",
    "cvt bf16.u8|s8|u16|s16|u32|s32|u64|s64|f16|f64|rni|rzi|rmi|rpi 7.8 90",
    "cvt <bf16 7.1 80",
    "cvt <bf16.ftz|!f32 7.8 90",
    "cvt tf32.rn|rz 7.8 90",
    "cvt e4m3x2|e5m2x2 7.8 89",
    "cvt e2m1x2|e2m3x2|e3m2x2|ue8m0x2 8.6 100a",
    "cvt e2m1x2|e2m3x2|e3m2x2.<f16x2 9.1 100a",
    "cvt <bf16x2.!ue8m0x2 9.1 100a",
    "cvt bf16x2.<e4m3x2|<e5m2x2|<e2m1x2|<e2m3x2|<e3m2x2 9.2 100a",
    "cvt satfinite.f32.f16|bf16|f16x2|bf16x2|tf32 8.1 70",
    "cvt satfinite.tf32.rn|rz 8.6 100",
    "cvt pack 6.5 72",
    "cvt pack.u2|s2|u4|s4 6.5 75",
    "cvta|isspacep param|param::entry 7.7 70",
    "ld nc 3.1 32",
    "ld|st mmio 8.2 70",
    "ld|st mmio.acquire|release.!async 9.3 70",
    "ld proxy::readonly 9.4 90",
    "st bulk 8.6 100",
    "st bulk.#bytes 9.0 100",
    "prefetch valid_addr 9.4 90",
    "ld|st volatile.local 9.1 0",
    "ld|st v8.b32|u32|s32|f32 8.8 100",
    "ld|st v4.b64|u64|s64|f64 8.8 100",
    "prefetch tensormap 8.0 90",
    "prefetch L2::evict_last|L2::evict_normal 7.4 80",
    "applypriority|discard|createpolicy - 7.4 80",
    "atom|red cta|gpu|sys|f64 5.0 60",
    "atom|red and|or|xor|min|max.b64|u64|s64 3.1 32",
    "atom|red f16x2 6.2 60",
    "atom|red f16|b16 6.3 70",
    "atom|red v2|v4|v8 8.1 90",
    "atom|red|cp noftz.f32 9.4 90",
    "atom b128 8.3 90",
    "atom b128.sys 8.4 90",
    "fence - 6.0 70",
    "fence|membar proxy 7.5 60",
    "fence|membar async|mbarrier_init 8.0 90",
    "fence tensormap::generic 8.3 90",
    "fence #0.acquire 8.6 90",
    "fence sync_restrict::shared::cta 8.6 90",
    "fence release 8.0 90",
    "fence alias.acquire|release 9.4 90",
    "fence sync_restrict::shared::cluster::read 9.4 90",
    "fence sync_restrict::read 9.5 90",
    "barrier - 6.0 0",
    "bar warp 6.0 0",
    "bar|barrier cta 7.8 0",
    "barrier acquire|release|relaxed 8.0 90",
    "shfl|vote sync 6.0 0",
    "match - 6.0 70",
    "redux - 7.0 80",
    "elect - 8.0 90",
    "activemask - 6.2 0",
    "nanosleep - 6.2 70",
    "brx - 6.0 0",
    "griddepcontrol|mapa|getctarank - 7.8 90",
    "alloca|stacksave|stackrestore - 7.3 52",
    "cp|mbarrier - 7.0 80",
    "cp #ignore 7.5 80",
    "cp global.shared::cta.#barrier.bulk 8.6 90",
    "cp bulk 8.0 90",
    "cp cp_mask|tile::gather4 8.6 100",
    "cp ignore_oob 9.2 90",
    "cp weak|relaxed 9.3 90",
    "cp relaxed.b128.global.shared::cluster 9.3 90a",
    "cp multicast::cluster::16b 9.4 90",
    "cp sync_restrict::proxy::async 9.5 90",
    "st|red async 8.1 90",
    "st|red async.release 8.7 100",
    "st async.b128 9.2 90",
    "clusterlaunchcontrol - 8.6 100",
    "mbarrier layout::v0|layout::v1|phase_type::primary|phase_type::conditional 9.3 90",
    "mbarrier parity 7.1 80",
    "mbarrier #count.!init.!noComplete 7.8 90",
    "mbarrier try_wait 7.8 90",
    "mbarrier cta|cluster|shared::cluster 8.0 80",
    "mbarrier expect_tx|complete_tx 8.0 90",
    "mbarrier relaxed 8.0 90",
    "mbarrier relaxed.arrive|arrive_drop|test_wait|try_wait 8.6 90",
    "tensormap - 8.3 90",
    "tensormap replace 8.3 90a",
    "setmaxnreg|wgmma - 8.0 90a",
    "wgmma sp 8.2 90a",
    "wgmma s8.u8 8.4 90a",
    "wmma - 6.0 70",
    "wmma m8n32k16|m32n8k16 6.1 70",
    "wmma aligned 6.3 70",
    "wmma s8|u8|s32 6.3 72",
    "wmma m8n8k32|m8n8k128 6.3 75",
    "wmma|mma f64|m16n16k8 7.0 80",
    "wmma|mma and 7.1 80",
    "mma - 6.4 70",
    "mma m16n8k8|s32 6.5 75",
    "mma m16n8k16|m16n8k32|m16n8k64|m16n8k128|m16n8k256 7.0 80",
    "mma b1 7.0 75",
    "mma f64.m16n8k4|m16n8k8|m16n8k16 7.8 90",
    "mma e4m3|e5m2 8.4 89",
    "mma e4m3|e5m2.f16|m16n8k16 8.7 89",
    "mma sp 7.1 80",
    "mma sp::ordered_metadata 8.5 80",
    "ldmatrix - 6.5 75",
    "movmatrix - 7.8 75",
    "stmatrix - 7.8 90",
    "ldmatrix|stmatrix b8 8.6 100a",
    "tex|tld4 #p 7.1 60",
    "tld4 a2d|cube|acube 4.3 0",
    "txq level 4.3 0",
    "txq|suq array_size|num_mipmap_levels|num_samples 4.1 0",
    "suq memory_layout 4.2 0",
    "istypep - 4.0 0",
    "sured min|max.b64|u64|s64 8.1 50",
];

/// A PTX version and a target: those that a module declares, or the lowest that an instruction
/// needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Level {
    pub version: (u32, u32),
    pub architecture: u32,
    /// Whether the target includes the features of one architecture or family alone, as `sm_90a`
    /// does.
    pub is_specific: bool,
}

impl Mnemonic {
    /// Returns the lowest version and target that have this mnemonic.
    pub fn requirement(&self) -> Level {
        // Spell each fact that a rule can test as one more word, so that every condition is a
        // search for a word.
        let roles = self.form.slots.iter().filter_map(|slot| Some(format!(".#{}", slot.role?)));
        let source = self.types.get(1).map(|ty| format!(".<{ty}"));
        let text = format!(
            "{self}.-.#{}{}",
            self.form.slots.len(),
            roles.chain(source).collect::<String>()
        );
        let words: Vec<_> = text.split('.').collect();
        let has = |word: &str| {
            word.strip_prefix('!').map_or_else(|| words.contains(&word), |it| !words.contains(&it))
        };
        let mut needed = Level::default();
        for rule in RULES {
            let (names, rest) = rule.split_once(' ').expect("a rule has four parts");
            if names != "*" && !names.split('|').any(|name| name == words[0]) {
                continue;
            }
            let (wanted, level) = rest.split_once(' ').expect("a rule has four parts");
            if wanted.split('.').all(|choices| choices.split('|').any(has)) {
                let mut numbers =
                    level.trim_end_matches('a').split(['.', ' ']).flat_map(str::parse);
                let [major, minor, architecture] =
                    [(); 3].map(|()| numbers.next().expect("a number"));
                needed.version = needed.version.max((major, minor));
                needed.architecture = needed.architecture.max(architecture);
                needed.is_specific |= level.ends_with('a');
            }
        }
        needed
    }

    /// Returns the error message if a module with this header cannot hold the instruction.
    pub fn objection(&self, header: Level) -> Option<String> {
        let Level { version: (major, minor), architecture, is_specific } = self.requirement();
        let reason = if let Some(conflict) = self.conflict(header) {
            conflict.into()
        } else if header.architecture < architecture || (is_specific && !header.is_specific) {
            format!("it needs `.target sm_{architecture}{}`", if is_specific { "a" } else { "" })
        } else if header.version < (major, minor) {
            format!("it needs `.version {major}.{minor}`")
        } else {
            return None;
        };
        Some(format!("`{self}` is not valid here: {reason}"))
    }
}
