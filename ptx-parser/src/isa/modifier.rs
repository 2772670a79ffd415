//! The words that may follow an instruction's name, apart from types and shapes.

crate::keywords::keywords! {
    /// A suffix of an instruction, such as `.rn` or `.global`. Each spelling has one variant, even
    /// if instructions use it in different senses.
    Modifier {
        Rn "rn" Rz "rz" Rm "rm" Rp "rp" Rni "rni" Rzi "rzi" Rmi "rmi" Rpi "rpi"
        Ftz "ftz" NoFtz "noftz" Sat "sat" Relu "relu" Approx "approx" Full "full"
        NaN "NaN" XorSign "xorsign" Abs "abs"
        Lo "lo" Hi "hi" Wide "wide" Cc "cc" ShiftAmount "shiftamt"
        Clamp "clamp" Wrap "wrap" Left "l" Right "r"
        Eq "eq" Ne "ne" Lt "lt" Le "le" Gt "gt" Ge "ge" Ls "ls" Hs "hs"
        Equ "equ" Neu "neu" Ltu "ltu" Leu "leu" Gtu "gtu" Geu "geu" Num "num" Nan "nan"
        Finite "finite" Infinite "infinite" Number "number" NotANumber "notanumber"
        Normal "normal" Subnormal "subnormal"
        F4e "f4e" B4e "b4e" Rc8 "rc8" Ecl "ecl" Ecr "ecr" Rc16 "rc16" Pack "pack"
        V2 "v2" V4 "v4" V8 "v8"
        Global "global" Const "const" Local "local" To "to"
        Shared "shared" SharedCta "shared::cta" SharedCluster "shared::cluster"
        Param "param" ParamEntry "param::entry" ParamFunc "param::func"
        Weak "weak" Volatile "volatile" Mmio "mmio" Relaxed "relaxed"
        Acquire "acquire" Release "release" AcqRel "acq_rel" Sc "sc"
        Cta "cta" Cluster "cluster" Gpu "gpu" Gl "gl" Sys "sys"
        Ca "ca" Cg "cg" Cs "cs" Lu "lu" Cv "cv" Wb "wb" Wt "wt" Nc "nc" L1 "L1" L2 "L2"
        L1EvictNormal "L1::evict_normal" L1EvictUnchanged "L1::evict_unchanged"
        L1EvictFirst "L1::evict_first"
        L1EvictLast "L1::evict_last" L1NoAllocate "L1::no_allocate"
        L2EvictNormal "L2::evict_normal" L2EvictUnchanged "L2::evict_unchanged"
        L2EvictFirst "L2::evict_first"
        L2EvictLast "L2::evict_last" L2CacheHint "L2::cache_hint"
        L2Fetch64 "L2::64B" L2Fetch128 "L2::128B" L2Fetch256 "L2::256B"
        Range "range" Fractional "fractional" Cvt "cvt" TensorMap "tensormap"
        Add "add" Min "min" Max "max" Inc "inc" Dec "dec"
        And "and" Or "or" Xor "xor" Exch "exch" Cas "cas"
        Sync "sync" Arrive "arrive" Red "red" Popc "popc" Aligned "aligned" Warp "warp"
        Up "up" Down "down" Bfly "bfly" Idx "idx" All "all" Any "any" Uni "uni" Ballot "ballot"
        LaunchDependents "launch_dependents" Wait "wait"
        Rna "rna" SatFinite "satfinite" Oob "oob" PlusOne "po" Shr7 "shr7" Shr15 "shr15"
        A "a" B "b" C "c" D "d" G "g" P "p"
        Row "row" Col "col" Trans "trans" X1 "x1" X2 "x2" X4 "x4"
        Sp "sp" SpOrdered "sp::ordered_metadata"
        CompleteTx "mbarrier::complete_tx::bytes" BulkGroup "bulk_group"
        Multicast "multicast::cluster"
        NoInc "noinc" Read "read" Tile "tile" Im2col "im2col" Im2colNoOffsets "im2col_no_offs"
        ExpectTx "expect_tx" NoComplete "noComplete" Parity "parity" Mask "mask"
        Proxy "proxy" Alias "alias" Async "async" AsyncGeneric "async::generic"
        TensorMapGeneric "tensormap::generic" MbarrierInit "mbarrier_init"
        RestrictCta "sync_restrict::shared::cta" RestrictCluster "sync_restrict::shared::cluster"
        RestrictRead "sync_restrict::read"
        RestrictClusterRead "sync_restrict::shared::cluster::read"
        RestrictAsync "sync_restrict::proxy::async" ReadOnly "proxy::readonly" Unified "unified"
        L1Fetch32 "L1::32B" ValidAddress "valid_addr" IgnoreOob "ignore_oob" CopyMask "cp_mask"
        Multicast16 "multicast::cluster::16b" Gather4 "tile::gather4"
        LayoutV0 "layout::v0" LayoutV1 "layout::v1"
        PrimaryPhase "phase_type::primary" ConditionalPhase "phase_type::conditional"
        IsCanceled "is_canceled" FirstBlock "get_first_ctaid"
        FirstBlockX "get_first_ctaid::x" FirstBlockY "get_first_ctaid::y"
        FirstBlockZ "get_first_ctaid::z"
        B1024 "b1024" GlobalAddress "global_address" Rank "rank"
        BoxDim "box_dim" GlobalDim "global_dim"
        GlobalStride "global_stride" ElementStride "element_stride" ElemType "elemtype"
        InterleaveLayout "interleave_layout" SwizzleMode "swizzle_mode" FillMode "fill_mode"
        D1 "1d" D2 "2d" D3 "3d" D4 "4d" D5 "5d" A1d "a1d" A2d "a2d" Cube "cube" ACube "acube"
        D2ms "2dms" A2dms "a2dms" Base "base" Level "level" Grad "grad" Trap "trap" Zero "zero"
        Width "width" Height "height" Depth "depth"
        ArraySize "array_size" MemoryLayout "memory_layout"
        ChannelDataType "channel_data_type" ChannelOrder "channel_order"
        NormalizedCoords "normalized_coords"
        NumMipmapLevels "num_mipmap_levels" NumSamples "num_samples" FilterMode "filter_mode"
        ForceUnnormalizedCoords "force_unnormalized_coords"
        AddrMode0 "addr_mode_0" AddrMode1 "addr_mode_1" AddrMode2 "addr_mode_2"
    }
}

impl Modifier {
    /// The red component of `tld4`, which is spelt like the direction of `shf`.
    pub const R: Self = Self::Right;

    pub const fn is_state_space(self) -> bool {
        use Modifier::*;
        matches!(
            self,
            Global
                | Const
                | Local
                | Shared
                | SharedCta
                | SharedCluster
                | Param
                | ParamEntry
                | ParamFunc
        )
    }
}
