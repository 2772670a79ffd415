//! The encodings of the vector instructions. `INVALID` marks one that AVX2 lacks, and that the
//! legaliser therefore never leaves.

use iced_x86::Code::*;

use crate::backend::x64::inst::by_width;
use crate::backend::x64::target::Both;
use crate::ir::{Float, Lanewise, Ty};

/// An operation's instructions for 32-bit and for 64-bit lanes.
pub type ByLane = [Both; 2];

pub fn binary(op: Lanewise) -> ByLane {
    use {self::Float as F, Lanewise::*};
    match op {
        Add => [
            [VEX_Vpaddd_ymm_ymm_ymmm256, EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32],
            [VEX_Vpaddq_ymm_ymm_ymmm256, EVEX_Vpaddq_zmm_k1z_zmm_zmmm512b64],
        ],
        Sub => [
            [VEX_Vpsubd_ymm_ymm_ymmm256, EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32],
            [VEX_Vpsubq_ymm_ymm_ymmm256, EVEX_Vpsubq_zmm_k1z_zmm_zmmm512b64],
        ],
        Mul => [
            [VEX_Vpmulld_ymm_ymm_ymmm256, EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32],
            [INVALID, EVEX_Vpmullq_zmm_k1z_zmm_zmmm512b64],
        ],
        Min { signed: true } => [
            [VEX_Vpminsd_ymm_ymm_ymmm256, EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32],
            [INVALID, EVEX_Vpminsq_zmm_k1z_zmm_zmmm512b64],
        ],
        Min { signed: false } => [
            [VEX_Vpminud_ymm_ymm_ymmm256, EVEX_Vpminud_zmm_k1z_zmm_zmmm512b32],
            [INVALID, EVEX_Vpminuq_zmm_k1z_zmm_zmmm512b64],
        ],
        Max { signed: true } => [
            [VEX_Vpmaxsd_ymm_ymm_ymmm256, EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32],
            [INVALID, EVEX_Vpmaxsq_zmm_k1z_zmm_zmmm512b64],
        ],
        Max { signed: false } => [
            [VEX_Vpmaxud_ymm_ymm_ymmm256, EVEX_Vpmaxud_zmm_k1z_zmm_zmmm512b32],
            [INVALID, EVEX_Vpmaxuq_zmm_k1z_zmm_zmmm512b64],
        ],
        And => [
            [VEX_Vpand_ymm_ymm_ymmm256, EVEX_Vpandd_zmm_k1z_zmm_zmmm512b32],
            [VEX_Vpand_ymm_ymm_ymmm256, EVEX_Vpandq_zmm_k1z_zmm_zmmm512b64],
        ],
        Or => [
            [VEX_Vpor_ymm_ymm_ymmm256, EVEX_Vpord_zmm_k1z_zmm_zmmm512b32],
            [VEX_Vpor_ymm_ymm_ymmm256, EVEX_Vporq_zmm_k1z_zmm_zmmm512b64],
        ],
        Xor => [
            [VEX_Vpxor_ymm_ymm_ymmm256, EVEX_Vpxord_zmm_k1z_zmm_zmmm512b32],
            [VEX_Vpxor_ymm_ymm_ymmm256, EVEX_Vpxorq_zmm_k1z_zmm_zmmm512b64],
        ],
        Shl => [
            [VEX_Vpsllvd_ymm_ymm_ymmm256, EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32],
            [VEX_Vpsllvq_ymm_ymm_ymmm256, EVEX_Vpsllvq_zmm_k1z_zmm_zmmm512b64],
        ],
        Shr { signed: true } => [
            [VEX_Vpsravd_ymm_ymm_ymmm256, EVEX_Vpsravd_zmm_k1z_zmm_zmmm512b32],
            [INVALID, EVEX_Vpsravq_zmm_k1z_zmm_zmmm512b64],
        ],
        Shr { signed: false } => [
            [VEX_Vpsrlvd_ymm_ymm_ymmm256, EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32],
            [VEX_Vpsrlvq_ymm_ymm_ymmm256, EVEX_Vpsrlvq_zmm_k1z_zmm_zmmm512b64],
        ],
        RotateLeft => [
            [INVALID, EVEX_Vprolvd_zmm_k1z_zmm_zmmm512b32],
            [INVALID, EVEX_Vprolvq_zmm_k1z_zmm_zmmm512b64],
        ],
        Float(F::Add) => [
            [VEX_Vaddps_ymm_ymm_ymmm256, EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er],
            [VEX_Vaddpd_ymm_ymm_ymmm256, EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er],
        ],
        Float(F::Sub) => [
            [VEX_Vsubps_ymm_ymm_ymmm256, EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er],
            [VEX_Vsubpd_ymm_ymm_ymmm256, EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er],
        ],
        Float(F::Mul) => [
            [VEX_Vmulps_ymm_ymm_ymmm256, EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er],
            [VEX_Vmulpd_ymm_ymm_ymmm256, EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er],
        ],
        Float(F::Div) => [
            [VEX_Vdivps_ymm_ymm_ymmm256, EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er],
            [VEX_Vdivpd_ymm_ymm_ymmm256, EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er],
        ],
        Float(F::Lesser) => [
            [VEX_Vminps_ymm_ymm_ymmm256, EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae],
            [VEX_Vminpd_ymm_ymm_ymmm256, EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae],
        ],
        Float(F::Greater) => [
            [VEX_Vmaxps_ymm_ymm_ymmm256, EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae],
            [VEX_Vmaxpd_ymm_ymm_ymmm256, EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae],
        ],
        _ => unreachable!("{op:?} is more than one instruction"),
    }
}

pub fn shift_by_constant(op: Lanewise) -> ByLane {
    match op {
        Lanewise::Shl => [
            [VEX_Vpslld_ymm_ymm_imm8, EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8],
            [VEX_Vpsllq_ymm_ymm_imm8, EVEX_Vpsllq_zmm_k1z_zmmm512b64_imm8],
        ],
        Lanewise::Shr { signed: true } => [
            [VEX_Vpsrad_ymm_ymm_imm8, EVEX_Vpsrad_zmm_k1z_zmmm512b32_imm8],
            [INVALID, EVEX_Vpsraq_zmm_k1z_zmmm512b64_imm8],
        ],
        Lanewise::Shr { signed: false } => [
            [VEX_Vpsrld_ymm_ymm_imm8, EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8],
            [VEX_Vpsrlq_ymm_ymm_imm8, EVEX_Vpsrlq_zmm_k1z_zmmm512b64_imm8],
        ],
        _ => [
            [INVALID, EVEX_Vprold_zmm_k1z_zmmm512b32_imm8],
            [INVALID, EVEX_Vprolq_zmm_k1z_zmmm512b64_imm8],
        ],
    }
}

/// Returns the fused multiply-add that overwrites its addend, or else its first factor.
pub fn multiply_add(overwrites_addend: bool, negates_product: bool, subtracts: bool) -> ByLane {
    match (overwrites_addend, negates_product, subtracts) {
        (false, false, false) => [
            [VEX_Vfmadd213ps_ymm_ymm_ymmm256, EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er],
            [VEX_Vfmadd213pd_ymm_ymm_ymmm256, EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er],
        ],
        (false, false, true) => [
            [VEX_Vfmsub213ps_ymm_ymm_ymmm256, EVEX_Vfmsub213ps_zmm_k1z_zmm_zmmm512b32_er],
            [VEX_Vfmsub213pd_ymm_ymm_ymmm256, EVEX_Vfmsub213pd_zmm_k1z_zmm_zmmm512b64_er],
        ],
        (false, true, false) => [
            [VEX_Vfnmadd213ps_ymm_ymm_ymmm256, EVEX_Vfnmadd213ps_zmm_k1z_zmm_zmmm512b32_er],
            [VEX_Vfnmadd213pd_ymm_ymm_ymmm256, EVEX_Vfnmadd213pd_zmm_k1z_zmm_zmmm512b64_er],
        ],
        (false, true, true) => [
            [VEX_Vfnmsub213ps_ymm_ymm_ymmm256, EVEX_Vfnmsub213ps_zmm_k1z_zmm_zmmm512b32_er],
            [VEX_Vfnmsub213pd_ymm_ymm_ymmm256, EVEX_Vfnmsub213pd_zmm_k1z_zmm_zmmm512b64_er],
        ],
        (true, false, false) => [
            [VEX_Vfmadd231ps_ymm_ymm_ymmm256, EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er],
            [VEX_Vfmadd231pd_ymm_ymm_ymmm256, EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er],
        ],
        (true, false, true) => [
            [VEX_Vfmsub231ps_ymm_ymm_ymmm256, EVEX_Vfmsub231ps_zmm_k1z_zmm_zmmm512b32_er],
            [VEX_Vfmsub231pd_ymm_ymm_ymmm256, EVEX_Vfmsub231pd_zmm_k1z_zmm_zmmm512b64_er],
        ],
        (true, true, false) => [
            [VEX_Vfnmadd231ps_ymm_ymm_ymmm256, EVEX_Vfnmadd231ps_zmm_k1z_zmm_zmmm512b32_er],
            [VEX_Vfnmadd231pd_ymm_ymm_ymmm256, EVEX_Vfnmadd231pd_zmm_k1z_zmm_zmmm512b64_er],
        ],
        (true, true, true) => [
            [VEX_Vfnmsub231ps_ymm_ymm_ymmm256, EVEX_Vfnmsub231ps_zmm_k1z_zmm_zmmm512b32_er],
            [VEX_Vfnmsub231pd_ymm_ymm_ymmm256, EVEX_Vfnmsub231pd_zmm_k1z_zmm_zmmm512b64_er],
        ],
    }
}

/// Returns the multiplication of the even words into 64-bit lanes.
pub fn widening_product(signed: bool) -> Both {
    if signed {
        [VEX_Vpmuldq_ymm_ymm_ymmm256, EVEX_Vpmuldq_zmm_k1z_zmm_zmmm512b64]
    } else {
        [VEX_Vpmuludq_ymm_ymm_ymmm256, EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64]
    }
}

pub fn extend(signed: bool) -> Both {
    match signed {
        true => [VEX_Vpmovsxdq_ymm_xmmm128, EVEX_Vpmovsxdq_zmm_k1z_ymmm256],
        false => [VEX_Vpmovzxdq_ymm_xmmm128, EVEX_Vpmovzxdq_zmm_k1z_ymmm256],
    }
}

pub fn from_integer(signed: bool, from: Ty, to: Ty) -> Both {
    let [words, quads] = match signed {
        true => [
            [
                [VEX_Vcvtdq2ps_ymm_ymmm256, EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er],
                [VEX_Vcvtdq2pd_ymm_xmmm128, EVEX_Vcvtdq2pd_zmm_k1z_ymmm256b32_er],
            ],
            [
                [INVALID, EVEX_Vcvtqq2ps_ymm_k1z_zmmm512b64_er],
                [INVALID, EVEX_Vcvtqq2pd_zmm_k1z_zmmm512b64_er],
            ],
        ],
        false => [
            [
                [INVALID, EVEX_Vcvtudq2ps_zmm_k1z_zmmm512b32_er],
                [INVALID, EVEX_Vcvtudq2pd_zmm_k1z_ymmm256b32_er],
            ],
            [
                [INVALID, EVEX_Vcvtuqq2ps_ymm_k1z_zmmm512b64_er],
                [INVALID, EVEX_Vcvtuqq2pd_zmm_k1z_zmmm512b64_er],
            ],
        ],
    };
    by_width(from, words, quads)[usize::from(to == Ty::I64)]
}

/// Returns the truncating conversion. A value out of range becomes the most negative number, or all
/// ones if the result is unsigned.
pub fn to_integer(signed: bool, from: Ty, to: Ty) -> Both {
    let [singles, doubles] = match signed {
        true => [
            [
                [VEX_Vcvttps2dq_ymm_ymmm256, EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae],
                [INVALID, EVEX_Vcvttps2qq_zmm_k1z_ymmm256b32_sae],
            ],
            [
                [VEX_Vcvttpd2dq_xmm_ymmm256, EVEX_Vcvttpd2dq_ymm_k1z_zmmm512b64_sae],
                [INVALID, EVEX_Vcvttpd2qq_zmm_k1z_zmmm512b64_sae],
            ],
        ],
        false => [
            [
                [INVALID, EVEX_Vcvttps2udq_zmm_k1z_zmmm512b32_sae],
                [INVALID, EVEX_Vcvttps2uqq_zmm_k1z_ymmm256b32_sae],
            ],
            [
                [INVALID, EVEX_Vcvttpd2udq_ymm_k1z_zmmm512b64_sae],
                [INVALID, EVEX_Vcvttpd2uqq_zmm_k1z_zmmm512b64_sae],
            ],
        ],
    };
    by_width(from, singles, doubles)[usize::from(to == Ty::I64)]
}

pub const SQUARE_ROOT: ByLane = [
    [VEX_Vsqrtps_ymm_ymmm256, EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er],
    [VEX_Vsqrtpd_ymm_ymmm256, EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er],
];
pub const SCALAR_SQUARE_ROOT: ByLane = [
    [VEX_Vsqrtss_xmm_xmm_xmmm32, EVEX_Vsqrtss_xmm_k1z_xmm_xmmm32_er],
    [VEX_Vsqrtsd_xmm_xmm_xmmm64, EVEX_Vsqrtsd_xmm_k1z_xmm_xmmm64_er],
];
pub const SCALAR_QUOTIENT: ByLane = [
    [VEX_Vdivss_xmm_xmm_xmmm32, EVEX_Vdivss_xmm_k1z_xmm_xmmm32_er],
    [VEX_Vdivsd_xmm_xmm_xmmm64, EVEX_Vdivsd_xmm_k1z_xmm_xmmm64_er],
];
pub const ROUND: ByLane = [
    [VEX_Vroundps_ymm_ymmm256_imm8, EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae],
    [VEX_Vroundpd_ymm_ymmm256_imm8, EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae],
];
pub const LEADING_ZEROS: ByLane =
    [[INVALID, EVEX_Vplzcntd_zmm_k1z_zmmm512b32], [INVALID, EVEX_Vplzcntq_zmm_k1z_zmmm512b64]];
pub const COMPARE_FLOATS: ByLane = [
    [VEX_Vcmpps_ymm_ymm_ymmm256_imm8, EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae],
    [VEX_Vcmppd_ymm_ymm_ymmm256_imm8, EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae],
];

/// The conversions from `f32` to `f64`, and back.
pub const RESIZE: ByLane = [
    [VEX_Vcvtps2pd_ymm_xmmm128, EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae],
    [VEX_Vcvtpd2ps_xmm_ymmm256, EVEX_Vcvtpd2ps_ymm_k1z_zmmm512b64_er],
];
pub const FROM_HALVES: Both = [VEX_Vcvtph2ps_ymm_xmmm128, EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae];
pub const TO_HALVES: Both =
    [VEX_Vcvtps2ph_xmmm128_ymm_imm8, EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae];
pub const WIDEN_BYTES: Both = [VEX_Vpmovzxbd_ymm_xmmm64, EVEX_Vpmovzxbd_zmm_k1z_xmmm128];
pub const WIDEN_SHORTS: Both = [VEX_Vpmovzxwd_ymm_xmmm128, EVEX_Vpmovzxwd_zmm_k1z_ymmm256];

pub const MASK_AND: Both = [VEX_Vpand_ymm_ymm_ymmm256, VEX_Kandw_kr_kr_kr];
/// This complements its first operand.
pub const MASK_AND_NOT: Both = [VEX_Vpandn_ymm_ymm_ymmm256, VEX_Kandnw_kr_kr_kr];
pub const MASK_OR: Both = [VEX_Vpor_ymm_ymm_ymmm256, VEX_Korw_kr_kr_kr];
pub const MASK_XOR: Both = [VEX_Vpxor_ymm_ymm_ymmm256, VEX_Kxorw_kr_kr_kr];
pub const MASK_EQUAL: Both = [VEX_Vpcmpeqd_ymm_ymm_ymmm256, VEX_Kxnorw_kr_kr_kr];
pub const MASK_BITS: Both = [VEX_Vmovmskps_r32_ymm, VEX_Kmovw_r32_kr];

pub const LOAD: Both = [VEX_Vmovdqu_ymm_ymmm256, EVEX_Vmovdqu32_zmm_k1z_zmmm512];
pub const STORE: Both = [VEX_Vmovdqu_ymmm256_ymm, EVEX_Vmovdqu32_zmmm512_k1z_zmm];
pub const BROADCAST: ByLane = [
    [VEX_Vpbroadcastd_ymm_xmmm32, EVEX_Vpbroadcastd_zmm_k1z_xmmm32],
    [VEX_Vpbroadcastq_ymm_xmmm64, EVEX_Vpbroadcastq_zmm_k1z_xmmm64],
];
pub const LOAD_FIRST: ByLane =
    [[VEX_Vmovd_xmm_rm32, EVEX_Vmovd_xmm_rm32], [VEX_Vmovq_xmm_rm64, EVEX_Vmovq_xmm_rm64]];
pub const STORE_FIRST: ByLane =
    [[VEX_Vmovd_rm32_xmm, EVEX_Vmovd_rm32_xmm], [VEX_Vmovq_rm64_xmm, EVEX_Vmovq_rm64_xmm]];
pub const INSERT_LANE: ByLane = [
    [VEX_Vpinsrd_xmm_xmm_rm32_imm8, EVEX_Vpinsrd_xmm_xmm_rm32_imm8],
    [VEX_Vpinsrq_xmm_xmm_rm64_imm8, EVEX_Vpinsrq_xmm_xmm_rm64_imm8],
];

/// This and the next three move *quads*, the 128-bit parts of a register.
pub const LOAD_QUAD: Both = [VEX_Vmovdqu_xmm_xmmm128, EVEX_Vmovdqu32_xmm_k1z_xmmm128];
pub const STORE_QUAD: Both = [VEX_Vmovdqu_xmmm128_xmm, EVEX_Vmovdqu32_xmmm128_k1z_xmm];
pub const INSERT_QUAD: Both =
    [VEX_Vinserti128_ymm_ymm_xmmm128_imm8, EVEX_Vinserti32x4_zmm_k1z_zmm_xmmm128_imm8];
pub const EXTRACT_QUAD: Both =
    [VEX_Vextracti128_xmmm128_ymm_imm8, EVEX_Vextracti32x4_xmmm128_k1z_zmm_imm8];
pub const INSERT_HALF: Both =
    [VEX_Vinserti128_ymm_ymm_xmmm128_imm8, EVEX_Vinserti64x4_zmm_k1z_zmm_ymmm256_imm8];
pub const EXTRACT_HALF: Both =
    [VEX_Vextracti128_xmmm128_ymm_imm8, EVEX_Vextracti64x4_ymmm256_k1z_zmm_imm8];

pub const PERMUTE: Both = [VEX_Vpermd_ymm_ymm_ymmm256, EVEX_Vpermd_zmm_k1z_zmm_zmmm512b32];
pub const SHUFFLE_IN_QUADS: Both =
    [VEX_Vpshufd_ymm_ymmm256_imm8, EVEX_Vpshufd_zmm_k1z_zmmm512b32_imm8];
/// These interleave the low and the high halves of each quad.
pub const UNPACK_WORDS: [Both; 2] = [
    [VEX_Vpunpckldq_ymm_ymm_ymmm256, EVEX_Vpunpckldq_zmm_k1z_zmm_zmmm512b32],
    [VEX_Vpunpckhdq_ymm_ymm_ymmm256, EVEX_Vpunpckhdq_zmm_k1z_zmm_zmmm512b32],
];
pub const UNPACK_PAIRS: [Both; 2] = [
    [VEX_Vpunpcklqdq_ymm_ymm_ymmm256, EVEX_Vpunpcklqdq_zmm_k1z_zmm_zmmm512b64],
    [VEX_Vpunpckhqdq_ymm_ymm_ymmm256, EVEX_Vpunpckhqdq_zmm_k1z_zmm_zmmm512b64],
];
