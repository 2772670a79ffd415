//! Every instruction, declared once, in one file for each family. The [parent module](super)
//! explains the notation, and how to add an instruction.

mod arithmetic;
mod asynchronous;
mod control;
mod conversion;
mod logic;
mod matrix;
mod memory;
mod texture;
mod video;

/// The words or operands that each `$class` stands for.
pub const CLASSES: &[(&str, &str)] = &[
    ("bits", "b16|b32|b64"),
    ("unsigned", "u16|u32|u64"),
    ("signed", "s16|s32|s64"),
    ("int", "$unsigned|$signed"),
    ("long", "u32|s32|u64|s64"),
    ("anyint", "u8|s8|$int"),
    ("anyfloat", "f16|bf16|f32|f64"),
    ("half", "f16|f16x2|bf16|bf16x2"),
    ("scalar", "$bits|$int|f32|f64"),
    ("memory", "b8|u8|s8|$scalar|b128"),
    ("rnd", "rn|rz|rm|rp"),
    ("irnd", "rni|rzi|rmi|rpi"),
    ("scmp", "eq|ne|lt|le|gt|ge"),
    ("ucmp", "$scmp|lo|ls|hi|hs"),
    ("fcmp", "$scmp|equ|neu|ltu|leu|gtu|geu|num|nan"),
    ("bool", "and|or|xor"),
    ("vec", "v2|v4|v8"),
    ("shared", "shared|shared::cta|shared::cluster"),
    ("window", "global|const|local|$shared|param|param::entry"),
    ("readable", "$window|param::func"),
    ("writable", "global|local|$shared|param|param::func"),
    ("atomic", "global|$shared"),
    ("sem", "relaxed|acquire|release|acq_rel"),
    ("scope", "cta|cluster|gpu|sys"),
    ("l1", "L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate"),
    ("l2", "L2::evict_normal|L2::evict_first|L2::evict_last"),
    ("primary", "$l2|L2::evict_unchanged"),
    ("secondary", "L2::evict_first|L2::evict_unchanged"),
    ("hint", "L2::cache_hint"),
    ("fetch", "L2::64B|L2::128B|L2::256B"),
    ("word", "u32|s32"),
    ("cta", "shared|shared::cta"),
    ("complete", "mbarrier::complete_tx::bytes"),
    ("multicast", "multicast::cluster|multicast::cluster::16b"),
    ("trim", "left:u32(0..15), right:u32(0..15)"),
    ("reduction", "add|min|max|inc|dec|$bool"),
    ("dim", "1d|2d|3d|4d|5d"),
    ("layout", "row|col"),
    ("wmma", "m16n16k16|m8n32k16|m32n8k16"),
    ("i4", "s4|u4"),
    ("i8", "s8|u8"),
    ("f8", "e4m3|e5m2"),
    ("narrowpair", "e4m3x2|e5m2x2|e2m3x2|e3m2x2|e2m1x2"),
    ("surface", "1d|2d|3d|a1d|a2d"),
    ("bounds", "trap|clamp|zero"),
    ("extent", "width|height|depth"),
    ("channels", "channel_data_type|channel_order"),
    ("scales", "#scale_a(-1 1), #scale_b(-1 1)"),
    ("transposes", "#transpose_a(0 1), #transpose_b(0 1)"),
];

/// Generates [`Opcode`] and [`Family`] from the files of all families.
///
/// An enum must be declared in one place, so the files form a chain. The first rule calls the next
/// family's macro, which appends its instructions and calls this macro again. Once the list of
/// families is empty, the second rule has every instruction.
macro_rules! declare {
    ([$next:ident $($rest:ident)*] $($declared:tt)*) => {
        $next::$next! { [$($rest)*] $($declared)* }
    };
    ([] $($family:ident { $(#[doc = $doc:literal] $opcode:ident $($line:literal)+)* })*) => {
        /// A group of instructions, which one file of the table declares.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Family {
            $($family),*
        }

        /// An instruction, apart from its suffixes and operands.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Opcode {
            $($(#[doc = $doc] $opcode,)*)*
        }

        impl Family {
            pub const ALL: &[Self] = &[$(Self::$family),*];
        }

        impl Opcode {
            pub const ALL: &[Self] = &[$($(Self::$opcode,)*)*];

            pub const fn family(self) -> Family {
                match self {
                    $($(Self::$opcode)|* => Family::$family),*
                }
            }

            /// Returns the opcode's one line of documentation, which the coverage page shows.
            pub const fn summary(self) -> &'static str {
                match self {
                    $($(Self::$opcode => $doc.trim_ascii(),)*)*
                }
            }

            /// Returns the opcode's syntax lines.
            pub const fn syntax(self) -> &'static [&'static str] {
                match self {
                    $($(Self::$opcode => &[$($line),+],)*)*
                }
            }
        }
    };
}

declare!([arithmetic logic conversion video memory control asynchronous matrix texture]);
