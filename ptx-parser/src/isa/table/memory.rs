//! Loads, stores, atomics and fences.

macro_rules! memory {
    ($($chain:tt)*) => { declare! { $($chain)* Memory {
        /// Loads.
        Ld "ld{.weak}{.$readable}{.ca|cg|cs|lu|cv|$l1}{.$l2}{.$fetch}{.$vec}.$memory d+, [a]"
           "ld{.weak}{.global}{.ca|cg|cs|lu|cv|$l1}{.$l2}.$hint{.$fetch}{.$vec}.$memory d+, [a], policy:b64"
           "ld.global{.ca|cg|cs|$l1}.nc{.$l2}{.$fetch}{.$vec}.$memory d+, [a]"
           "ld.global{.ca|cg|cs|$l1}.nc{.$l2}.$hint{.$fetch}{.$vec}.$memory d+, [a], policy:b64"
           "ld.volatile{.$atomic|local}{.$fetch}{.$vec}.$memory d+, [a]"
           "ld.relaxed|acquire.$scope{.$atomic}{.$l1}{.$l2}{.$fetch}{.$vec}.$memory d+, [a]"
           "ld.relaxed|acquire.$scope{.global}{.$l1}{.$l2}.$hint{.$fetch}{.$vec}.$memory d+, [a], policy:b64"
           "ld.mmio.relaxed|acquire.sys{.global}.$memory d+, [a]"
           "ld.proxy::readonly{.$vec}.b8|u8|s8|$scalar d+, [a]"
           "ld.global{.nc}.proxy::readonly{.$vec}.b8|u8|s8|$scalar d+, [a]"
        /// Loads from an address that the whole warp shares.
        Ldu "ldu{.global}{.v2|v4}.$memory d+, [a]"
        /// Stores.
        St "st{.weak}{.$writable}{.wb|cg|cs|wt|$l1}{.$l2}{.$vec}.$memory [a], b+"
           "st{.weak}{.global}{.wb|cg|cs|wt|$l1}{.$l2}.$hint{.$vec}.$memory [a], b+, policy:b64"
           "st.volatile{.$atomic|local}{.$vec}.$memory [a], b+"
           "st.relaxed|release.$scope{.$atomic}{.$l1}{.$l2}{.$vec}.$memory [a], b+"
           "st.relaxed|release.$scope{.global}{.$l1}{.$l2}.$hint{.$vec}.$memory [a], b+, policy:b64"
           "st.mmio.relaxed|release.sys{.global}.$memory [a], b+"
        /// Hints that memory will soon be read.
        Prefetch "prefetch{.global|local}.L1|L2 [a]"
                 "prefetch{.global}.L2::evict_last|L2::evict_normal [a]"
                 "prefetch{.const|param}.tensormap [a]"
                 "prefetch{.global}.L1::32B.valid_addr [a]"
                 "prefetchu.L1 [a]"
        /// Hints how long memory should stay cached.
        ApplyPriority "applypriority{.global}.L2::evict_normal [a], #size(128)"
        /// Hints that the contents of memory are no longer needed.
        Discard "discard{.global}.L2 [a], #size(128)"
        /// Makes a cache policy for `.L2::cache_hint`.
        CreatePolicy "createpolicy.range{.global}.$primary{.$secondary}.b64 d, [a], first:u32, total:u32"
                     "createpolicy.fractional.$primary{.$secondary}.b64 d"
                     "createpolicy.fractional.$primary{.$secondary}.b64 d, fraction:f32"
                     "createpolicy.cvt.L2.b64 d, property"
        /// Updates memory atomically, and gives the old value.
        Atom "atom{.$sem}{.$scope}{.$atomic}.$bool|exch.b32|b64 d, [a], b"
             "atom{.$sem}{.$scope}{.$atomic}.min|max.$long d, [a], b"
             "atom{.$sem}{.$scope}{.$atomic}.inc|dec.u32 d, [a], b"
             "atom{.$sem}{.$scope}{.$atomic}.add.u32|s32|u64|f32|f64 d, [a], b"
             "atom{.$sem}{.$scope}{.$atomic}.cas.$bits d, [a], b, c"
             "atom{.$sem}{.$scope}{.global}.$bool|exch.$hint.b32|b64 d, [a], b, policy:b64"
             "atom{.$sem}{.$scope}{.global}.min|max.$hint.$long d, [a], b, policy:b64"
             "atom{.$sem}{.$scope}{.global}.inc|dec.$hint.u32 d, [a], b, policy:b64"
             "atom{.$sem}{.$scope}{.global}.add.$hint.u32|s32|u64|f32|f64 d, [a], b, policy:b64"
             "atom{.$sem}{.$scope}{.$atomic}.add.noftz.$half|f32 d, [a], b"
             "atom{.$sem}{.$scope}{.global}.add{.noftz}.v2|v4.f32 d, [a], b"
             "atom{.$sem}{.$scope}{.global}.add.noftz.$hint.$half|f32 d, [a], b, policy:b64"
             "atom{.$sem}{.$scope}{.global}.add{.noftz}.$hint.v2|v4.f32 d, [a], b, policy:b64"
             "atom{.$sem}{.$scope}{.$atomic}.cas.b128 d, [a], b, c"
             "atom{.$sem}{.$scope}{.$atomic}.exch.b128 d, [a], b"
             "atom{.$sem}{.$scope}{.global}.exch.$hint.b128 d, [a], b, policy:b64"
             "atom{.$sem}{.$scope}{.global}.add|min|max.noftz{.$hint}.$vec.f16|bf16 d, [a], b, policy:b64?$hint"
             "atom{.$sem}{.$scope}{.global}.add|min|max.noftz{.$hint}.v2|v4.f16x2|bf16x2 d, [a], b, policy:b64?$hint"
        /// Updates memory atomically.
        Red "red{.relaxed|release}{.$scope}{.$atomic}.$bool.b32|b64 [a], b"
            "red{.relaxed|release}{.$scope}{.$atomic}.min|max.$long [a], b"
            "red{.relaxed|release}{.$scope}{.$atomic}.inc|dec.u32 [a], b"
            "red{.relaxed|release}{.$scope}{.$atomic}.add.u32|s32|u64|f32|f64 [a], b"
            "red{.relaxed|release}{.$scope}{.global}.$bool.$hint.b32|b64 [a], b, policy:b64"
            "red{.relaxed|release}{.$scope}{.global}.min|max.$hint.$long [a], b, policy:b64"
            "red{.relaxed|release}{.$scope}{.global}.inc|dec.$hint.u32 [a], b, policy:b64"
            "red{.relaxed|release}{.$scope}{.global}.add.$hint.u32|s32|u64|f32|f64 [a], b, policy:b64"
            "red{.relaxed|release}{.$scope}{.$atomic}.add.noftz.$half|f32 [a], b"
            "red{.relaxed|release}{.$scope}{.global}.add{.noftz}.v2|v4.f32 [a], b"
            "red{.relaxed|release}{.$scope}{.global}.add.noftz.$hint.$half|f32 [a], b, policy:b64"
            "red{.relaxed|release}{.$scope}{.global}.add{.noftz}.$hint.v2|v4.f32 [a], b, policy:b64"
            "red{.relaxed|release}{.$scope}{.global}.add|min|max.noftz{.$hint}.$vec.f16|bf16 [a], b, policy:b64?$hint"
            "red{.relaxed|release}{.$scope}{.global}.add|min|max.noftz{.$hint}.v2|v4.f16x2|bf16x2 [a], b, policy:b64?$hint"
        /// Orders the thread's memory accesses.
        Fence "fence{.sc|acq_rel|acquire|release}.$scope"
              "membar.cta|gl|sys"
    } } };
}
pub(super) use memory;
