//! Moves and conversions.

macro_rules! conversion {
    ($($chain:tt)*) => { declare! { $($chain)* Conversion {
        /// Copies, packs or unpacks a value, or takes an address.
        Mov "mov.pred|$int|f32|f64 d, a"
            "mov.$bits|b128 {d}, {a}"
            "mov.v2|v4.$scalar d, a"
        /// Converts between types.
        Cvt "cvt{.sat}.$anyint.$anyint d+, a:2+"
            "cvt.$irnd{.ftz}{.sat}.$anyint.$anyfloat d+, a:2+"
            "cvt.$rnd{.ftz}{.sat}.$anyfloat.$anyint d+, a:2+"
            "cvt.$rnd{.ftz}{.sat}.f16|bf16|f32.f64 d+, a:2+"
            "cvt.$rnd{.ftz}{.sat}.f16|bf16.f32 d+, a:2+"
            "cvt{.ftz}{.sat}.f64.f32 d+, a:2+"
            "cvt{.ftz}{.sat}.f32|f64.f16 d+, a:2+"
            "cvt{.$rnd}{.ftz}.f16|f32|f64.bf16 d+, a:2+"
            "cvt{.$rnd}.bf16.f16 d+, a:2+"
            "cvt{.$irnd}{.sat}.f16.f16 d+, a:2+"
            "cvt{.$irnd}.bf16.bf16 d+, a:2+"
            "cvt{.$irnd}{.ftz}{.sat}.f32.f32 d+, a:2+"
            "cvt{.$irnd}{.sat}.f64.f64 d+, a:2+"
            "cvt.rn|rz{.relu}{.satfinite}.f16x2|bf16x2.f32 d, a:2, b:2"
            "cvt.rn|rz.relu{.satfinite}.f16|bf16.f32 d+, a:2+"
            "cvt.rn|rz.satfinite.f16|bf16.f32 d+, a:2+"
            "cvt.rna{.satfinite}.tf32.f32 d, a:2"
            "cvt.rn|rz{.satfinite}{.relu}.tf32.f32 d, a:2"
            "cvt.rn.satfinite{.relu}.$narrowpair.f32 d, a:2, b:2"
            "cvt.rn.satfinite{.relu}.$narrowpair.f16x2|bf16x2 d, a:2"
            "cvt.rn{.relu}.f16x2.$narrowpair d, a:2"
            "cvt.rn{.relu}{.satfinite}.bf16x2.$narrowpair d, a:2"
            "cvt.rz|rp{.satfinite}.ue8m0x2.f32 d, a:2, b:2"
            "cvt.rz|rp{.satfinite}.ue8m0x2.bf16x2 d, a:2"
            "cvt.rn.bf16x2.ue8m0x2 d, a:2"
        /// Clamps two integers and packs them.
        CvtPack "cvt.pack.sat.u16|s16.s32 d:u32, a:2, b:2"
                "cvt.pack.sat.u2|s2|u4|s4|u8|s8.s32.b32 d:u32, a:2, b:2, c:b32"
        /// Converts an address to or from a generic one.
        Cvta "cvta{.to}.$window.u64 d, a"
        /// Tests whether a generic address lies in a state space.
        Isspacep "isspacep.$window p:pred, a:u64"
    } } };
}
pub(super) use conversion;
