//! PTX's keywords, apart from instructions: types, state spaces, directives and special registers.

/// Declares an enum from pairs of a variant and its spelling, with conversions in both directions.
macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident { $($variant:ident $text:literal)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $($variant),*
        }

        impl $name {
            /// Returns the spelling, without a leading `.` or `%`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text),*
                }
            }

            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($text => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
pub(crate) use keywords;

keywords! {
    /// The type of a variable or an instruction.
    Type {
        Pred "pred"
        B1 "b1" B8 "b8" B16 "b16" B32 "b32" B64 "b64" B128 "b128"
        U2 "u2" U4 "u4" U8 "u8" U16 "u16" U32 "u32" U64 "u64" U16x2 "u16x2"
        S2 "s2" S4 "s4" S8 "s8" S16 "s16" S32 "s32" S64 "s64" S16x2 "s16x2"
        F16 "f16" F16x2 "f16x2" Bf16 "bf16" Bf16x2 "bf16x2" F32 "f32" F32x2 "f32x2" F64 "f64"
        Tf32 "tf32" E4m3 "e4m3" E5m2 "e5m2" E4m3x2 "e4m3x2" E5m2x2 "e5m2x2"
        E2m1 "e2m1" E2m3 "e2m3" E3m2 "e3m2" Ue8m0 "ue8m0"
        E2m1x2 "e2m1x2" E2m3x2 "e2m3x2" E3m2x2 "e3m2x2" Ue8m0x2 "ue8m0x2"
        TexRef "texref" SamplerRef "samplerref" SurfRef "surfref"
    }
}

impl Type {
    /// Returns the width in a register, where a 6-bit float is padded to a byte.
    pub const fn bits(self) -> u32 {
        use Type::*;
        match self {
            Pred | B1 => 1,
            U2 | S2 => 2,
            U4 | S4 | E2m1 => 4,
            B8 | U8 | S8 | E4m3 | E5m2 | E2m3 | E3m2 | Ue8m0 | E2m1x2 => 8,
            B16 | U16 | S16 | F16 | Bf16 | E4m3x2 | E5m2x2 | E2m3x2 | E3m2x2 | Ue8m0x2 => 16,
            B32 | U32 | S32 | F32 | U16x2 | S16x2 | F16x2 | Bf16x2 | Tf32 => 32,
            B64 | U64 | S64 | F64 | F32x2 | TexRef | SamplerRef | SurfRef => 64,
            B128 => 128,
        }
    }

    pub const fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// Returns whether it is one of the bit types `.b8` to `.b128`.
    pub const fn is_untyped(self) -> bool {
        matches!(self, Self::B8 | Self::B16 | Self::B32 | Self::B64 | Self::B128)
    }

    pub const fn is_signed(self) -> bool {
        matches!(self, Self::S2 | Self::S4 | Self::S8 | Self::S16 | Self::S32 | Self::S64)
    }

    /// Returns whether it is a signed or unsigned scalar. Bit types and packed pairs are not.
    pub const fn is_integer(self) -> bool {
        self.is_signed()
            || matches!(self, Self::U2 | Self::U4 | Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// Returns whether it is a floating-point scalar. Packed pairs are not.
    pub const fn is_float(self) -> bool {
        use Type::*;
        matches!(self, F16 | Bf16 | F32 | F64 | Tf32 | E4m3 | E5m2 | E2m1 | E2m3 | E3m2 | Ue8m0)
    }

    /// Returns whether a variable can have this type. The others only name a format in an
    /// instruction.
    pub const fn is_declarable(self) -> bool {
        use Type::*;
        let is_whole = (self.is_untyped() || self.is_integer()) && self.bits() >= 8;
        is_whole || self.is_opaque() || matches!(self, Pred | F16 | F16x2 | F32 | F64)
    }

    /// Returns whether it is a handle to a texture, sampler or surface.
    pub const fn is_opaque(self) -> bool {
        matches!(self, Self::TexRef | Self::SamplerRef | Self::SurfRef)
    }

    /// Returns the type of each half, if this is a packed pair.
    pub const fn half(self) -> Option<Self> {
        match self {
            Self::U16x2 => Some(Self::U16),
            Self::S16x2 => Some(Self::S16),
            Self::F16x2 => Some(Self::F16),
            Self::Bf16x2 => Some(Self::Bf16),
            Self::F32x2 => Some(Self::F32),
            Self::E4m3x2 => Some(Self::E4m3),
            Self::E5m2x2 => Some(Self::E5m2),
            Self::E2m1x2 => Some(Self::E2m1),
            Self::E2m3x2 => Some(Self::E2m3),
            Self::E3m2x2 => Some(Self::E3m2),
            Self::Ue8m0x2 => Some(Self::Ue8m0),
            _ => None,
        }
    }

    /// Returns the bit type of this width, if there is one.
    pub const fn untyped(bits: u32) -> Option<Self> {
        match bits {
            8 => Some(Self::B8),
            16 => Some(Self::B16),
            32 => Some(Self::B32),
            64 => Some(Self::B64),
            128 => Some(Self::B128),
            _ => None,
        }
    }
}

keywords! {
    /// The kind of storage in which a variable lives.
    StateSpace { Reg "reg" Global "global" Const "const" Shared "shared" Local "local" Param "param" Tex "tex" }
}

keywords! {
    /// How a name is shared with other modules.
    Linkage { Extern "extern" Visible "visible" Weak "weak" Common "common" }
}

keywords! {
    /// A performance-tuning or ABI directive, between a function's parameters and its body.
    Tuning {
        MaxRegisters "maxnreg" LocalMaxRegisters "local_maxnreg"
        MaxThreads "maxntid" RequiredThreads "reqntid"
        MinBlocks "minnctapersm" MaxBlocks "maxnctapersm" NoReturn "noreturn"
        AbiPreserve "abi_preserve" AbiPreserveControl "abi_preserve_control"
        RequiredCluster "reqnctapercluster" ExplicitCluster "explicitcluster"
        MaxClusterRank "maxclusterrank"
        BlocksAreClusters "blocksareclusters" MinBlockMemory "minperctamemory"
    }
}

keywords! {
    /// A predefined, read-only register, such as `%tid`.
    Special {
        Tid "tid" Ntid "ntid" Ctaid "ctaid" Nctaid "nctaid"
        LaneId "laneid" WarpId "warpid" NWarpId "nwarpid" SmId "smid" NSmId "nsmid" GridId "gridid"
        LaneMaskEq "lanemask_eq" LaneMaskLe "lanemask_le" LaneMaskLt "lanemask_lt"
        LaneMaskGe "lanemask_ge" LaneMaskGt "lanemask_gt"
        IsExplicitCluster "is_explicit_cluster" ClusterId "clusterid" NClusterId "nclusterid"
        ClusterCtaid "cluster_ctaid" ClusterNctaid "cluster_nctaid"
        ClusterCtaRank "cluster_ctarank" ClusterNctaRank "cluster_nctarank"
        Clock "clock" ClockHi "clock_hi" Clock64 "clock64"
        GlobalTimer "globaltimer" GlobalTimerLo "globaltimer_lo" GlobalTimerHi "globaltimer_hi"
        Pm "pm" Pm64 "pm_64" EnvReg "envreg"
        ReservedSharedBegin "reserved_smem_offset_begin"
        ReservedSharedEnd "reserved_smem_offset_end"
        ReservedSharedCap "reserved_smem_offset_cap" ReservedShared "reserved_smem_offset_"
        TotalShared "total_smem_size" AggregateShared "aggr_smem_size"
        DynamicShared "dynamic_smem_size"
        CurrentGraphExec "current_graph_exec" BlockMemory "perctamemoryoffset"
        BlockMemorySize "perctamemorysize"
    }
}

impl Special {
    pub const fn ty(self) -> Type {
        match self {
            Self::IsExplicitCluster => Type::Pred,
            Self::BlockMemory
            | Self::GridId
            | Self::Clock64
            | Self::GlobalTimer
            | Self::Pm64
            | Self::CurrentGraphExec => Type::U64,
            _ => Type::U32,
        }
    }

    /// Returns whether the register is read by component: `.x`, `.y`, `.z` or `.w`.
    pub const fn is_vector(self) -> bool {
        use Special::*;
        matches!(
            self,
            Tid | Ntid | Ctaid | Nctaid | ClusterId | NClusterId | ClusterCtaid | ClusterNctaid
        )
    }

    /// Returns how many numbered registers share this name, as `%envreg0` to `%envreg31` do.
    pub const fn count(self) -> Option<u8> {
        match self {
            Self::Pm | Self::Pm64 => Some(8),
            Self::EnvReg => Some(32),
            Self::ReservedShared => Some(2),
            _ => None,
        }
    }
}
