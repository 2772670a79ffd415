//! The valid PTX that the table leaves out, and why.

/// A group of valid mnemonics that the table does not declare: those that have one of the names,
/// and all of the modifiers.
pub struct LeftOut {
    /// The instruction names, with `|` between them. An empty string matches any instruction.
    names: &'static str,
    /// The modifiers, with `.` between those that must all be present, and `|` between
    /// alternatives. A final `*` matches any ending.
    modifiers: &'static str,
    /// Why they are left out, as the rest of a sentence that starts with "it".
    pub reason: &'static str,
}

/// The reason for leaving out the instructions that need more than one GPU.
pub const SEVERAL_GPUS: &str = "works on the memory of several GPUs";
const SPECIFIC: &str = "needs an `a` or `f` target";
const ONLY_PICTURED: &str =
    "has a layout that the specification gives only in pictures of examples";

const fn left_out(names: &'static str, modifiers: &'static str, reason: &'static str) -> LeftOut {
    LeftOut { names, modifiers, reason }
}

/// All the groups. The first that matches a mnemonic gives its reason.
pub const LEFT_OUT: &[LeftOut] = &[
    left_out("multimem|fabric", "", SEVERAL_GPUS),
    left_out("fence|createpolicy", "fabric*|generic::fabric", SEVERAL_GPUS),
    left_out("tcgen05|spcompress|spdecompress|applypriority.async", "", SPECIFIC),
    left_out("clusterlaunchcontrol", "multicast::cluster::all", SPECIFIC),
    left_out("cp|mbarrier", "multicast::cluster::32b|mbarrier::report::*", SPECIFIC),
    left_out(
        "cp",
        "cta_group::*|override::*|L2::evict_last|im2col::w::128|im2col_no_offs::w|tile::scatter4",
        SPECIFIC,
    ),
    left_out("cp", "tile::gather4|im2col::w.shared::cluster|prefetch", SPECIFIC),
    left_out("cp", "im2col::w", ONLY_PICTURED),
    left_out("tensormap", "swizzle_atomicity", SPECIFIC),
    left_out("mma", "kind::*|block_scale|scale_vec::*", SPECIFIC),
    left_out("ldmatrix", "b8x16|s4", SPECIFIC),
    left_out("", "e2m1x4|e2m3x4|e3m2x4|ue5m3*|s2f6*|e4m3x4|e5m2x4|u8x4|s8x4", SPECIFIC),
    left_out("cvt", "rs|pzo|scaled::*", SPECIFIC),
    left_out("cvt", "e4m3x2|e5m2x2|e2m1x2|e2m3x2|e3m2x2.rz", SPECIFIC),
    left_out("add", "sat.u32|u16x2|s16x2", SPECIFIC),
    left_out("add|sub|mul|fma", "f32x2.f16x2|bf16x2", SPECIFIC),
    left_out("set", "u16x2|s16x2", SPECIFIC),
    left_out("redux", "f32", SPECIFIC),
];

impl LeftOut {
    /// Returns the first group that covers a mnemonic for which the table has no form.
    pub fn find(mnemonic: &str) -> Option<&'static Self> {
        let is_named = |name: &str| {
            name.is_empty()
                || mnemonic
                    .strip_prefix(name)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let has = |wanted: &str| {
            let mut words = mnemonic.split('.').skip(1);
            words.any(|word| {
                wanted.strip_suffix('*').map_or(word == wanted, |start| word.starts_with(start))
            })
        };
        LEFT_OUT.iter().find(|entry| {
            entry.names.split('|').any(is_named)
                && entry.modifiers.split_terminator('.').all(|choices| choices.split('|').any(has))
        })
    }
}

/// Describes the group in Markdown, for the coverage page.
impl std::fmt::Display for LeftOut {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let either = |choices: &str, dot: &str| {
            choices.split('|').map(|word| format!("`{dot}{word}`")).collect::<Vec<_>>().join(" or ")
        };
        match self.names {
            "" => f.write_str("Any instruction")?,
            names => f.write_str(&either(names, ""))?,
        }
        for (at, choices) in self.modifiers.split_terminator('.').enumerate() {
            write!(f, "{} with {}", if at == 0 { "" } else { ", and" }, either(choices, "."))?;
        }
        Ok(())
    }
}
