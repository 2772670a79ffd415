//! Integer and floating-point arithmetic.

macro_rules! arithmetic {
    ($($chain:tt)*) => { declare! { $($chain)* Arithmetic {
        /// Adds.
        Add "add.$int|u16x2|s16x2 d, a, b"
            "add.sat.s32 d, a, b"
            "add{.$rnd}{.ftz}{.sat}.f32 d, a, b"
            "add{.$rnd}{.ftz}.f32x2 d, a, b"
            "add{.$rnd}.f64 d, a, b"
            "add{.rn}{.ftz}{.sat}.f16|f16x2 d, a, b"
            "add{.rn}.bf16|bf16x2 d, a, b"
            "add{.$rnd}{.sat}.f32.f16|bf16 d, a:2, b"
        /// Subtracts.
        Sub "sub.$int d, a, b"
            "sub.sat.s32 d, a, b"
            "sub{.$rnd}{.ftz}{.sat}.f32 d, a, b"
            "sub{.$rnd}{.ftz}.f32x2 d, a, b"
            "sub{.$rnd}.f64 d, a, b"
            "sub{.rn}{.ftz}{.sat}.f16|f16x2 d, a, b"
            "sub{.rn}.bf16|bf16x2 d, a, b"
            "sub{.$rnd}{.sat}.f32.f16|bf16 d, a:2, b"
        /// Multiplies.
        Mul "mul.lo|hi.$int d, a, b"
            "mul.wide.u16|s16|u32|s32 d:wide, a, b"
            "mul{.$rnd}{.ftz}{.sat}.f32 d, a, b"
            "mul{.$rnd}{.ftz}.f32x2 d, a, b"
            "mul{.$rnd}.f64 d, a, b"
            "mul{.rn}{.ftz}{.sat}.f16|f16x2 d, a, b"
            "mul{.rn}.bf16|bf16x2 d, a, b"
        /// Multiplies and adds.
        Mad "mad.lo|hi.$int d, a, b, c"
            "mad.wide.u16|s16|u32|s32 d:wide, a, b, c:wide"
            "mad.hi.sat.s32 d, a, b, c"
            "mad{.$rnd}{.ftz}{.sat}.f32 d, a, b, c"
            "mad.$rnd.f64 d, a, b, c"
        /// Multiplies and adds with one rounding.
        Fma "fma.$rnd{.ftz}{.sat}.f32 d, a, b, c"
            "fma.$rnd{.ftz}.f32x2 d, a, b, c"
            "fma.$rnd.f64 d, a, b, c"
            "fma.rn{.ftz}{.sat|relu}.f16|f16x2 d, a, b, c"
            "fma.$rnd{.oob}{.relu}.bf16|bf16x2 d, a, b, c"
            "fma.rn.oob{.sat|relu}.f16|f16x2 d, a, b, c"
            "fma.$rnd{.sat}.f32.f16|bf16 d, a:2, b:2, c"
        /// Multiplies and adds without carries.
        Clmad "clmad.lo|hi.u64 d, a, b, c"
        /// Multiplies 24-bit integers.
        Mul24 "mul24.lo|hi.u32|s32 d, a, b"
        /// Multiplies 24-bit integers and adds.
        Mad24 "mad24.lo|hi.u32|s32 d, a, b, c"
              "mad24.hi.sat.s32 d, a, b, c"
        /// Adds the absolute difference of `a` and `b` to `c`.
        Sad "sad.$int d, a, b, c"
        /// Divides.
        Div "div.$int d, a, b"
            "div.approx|full|$rnd{.ftz}.f32 d, a, b"
            "div.$rnd.f64 d, a, b"
        /// The remainder of a division.
        Rem "rem.$int d, a, b"
        /// The absolute value.
        Abs "abs.$signed|f64|bf16|bf16x2 d, a"
            "abs{.ftz}.f32|f16|f16x2 d, a"
        /// Negates.
        Neg "neg.$signed|f64|bf16|bf16x2 d, a"
            "neg{.ftz}.f32|f16|f16x2 d, a"
        /// The least operand.
        Min "min.$int|u16x2|s16x2|f64 d, a, b"
            "min.relu.s32|s16x2 d, a, b"
            "min{.ftz}{.NaN}.f32|f16|f16x2 d, a, b"
            "min{.ftz}{.NaN}.xorsign.abs.f32|f16|f16x2 d, a, b"
            "min{.ftz}{.NaN}{.abs}.f32 d, a, b, c"
            "min{.NaN}.bf16|bf16x2 d, a, b"
            "min{.NaN}.xorsign.abs.bf16|bf16x2 d, a, b"
        /// The greatest operand.
        Max "max.$int|u16x2|s16x2|f64 d, a, b"
            "max.relu.s32|s16x2 d, a, b"
            "max{.ftz}{.NaN}.f32|f16|f16x2 d, a, b"
            "max{.ftz}{.NaN}.xorsign.abs.f32|f16|f16x2 d, a, b"
            "max{.ftz}{.NaN}{.abs}.f32 d, a, b, c"
            "max{.NaN}.bf16|bf16x2 d, a, b"
            "max{.NaN}.xorsign.abs.bf16|bf16x2 d, a, b"
        /// The dot product of four bytes, added to `c`.
        Dp4a "dp4a.u32|s32.u32|s32 d, a, b:2, c"
        /// The dot product of two 16-bit values and two bytes, added to `c`.
        Dp2a "dp2a.lo|hi.u32|s32.u32|s32 d, a, b:2, c"

        /// Adds, and sets the carry flag.
        AddCc "add.cc.$long d, a, b"
        /// Adds with the carry flag.
        Addc "addc{.cc}.$long d, a, b"
        /// Subtracts, and sets the carry flag.
        SubCc "sub.cc.$long d, a, b"
        /// Subtracts with the borrow in the carry flag.
        Subc "subc{.cc}.$long d, a, b"
        /// Multiplies and adds, and sets the carry flag.
        MadCc "mad.lo|hi.cc.$long d, a, b, c"
        /// Multiplies and adds with the carry flag.
        Madc "madc.lo|hi{.cc}.$long d, a, b, c"

        /// Tests the class of a float.
        Testp "testp.finite|infinite|number|notanumber|normal|subnormal.f32|f64 p:pred, a"
        /// The magnitude of `b` with the sign of `a`.
        Copysign "copysign.f32|f64 d, a, b"
        /// The reciprocal.
        Rcp "rcp.approx|$rnd{.ftz}.f32 d, a"
            "rcp.$rnd{.ftz}.f64 d, a"
            "rcp.approx.ftz.f64 d, a"
        /// The square root.
        Sqrt "sqrt.approx|$rnd{.ftz}.f32 d, a"
             "sqrt.$rnd.f64 d, a"
        /// The reciprocal of the square root.
        Rsqrt "rsqrt.approx{.ftz}.f32|f64 d, a"
        /// The sine.
        Sin "sin.approx{.ftz}.f32 d, a"
        /// The cosine.
        Cos "cos.approx{.ftz}.f32 d, a"
        /// The logarithm to base 2.
        Lg2 "lg2.approx{.ftz}.f32 d, a"
        /// 2 to the power of `a`.
        Ex2 "ex2.approx{.ftz}.f32 d, a"
            "ex2.approx.f16|f16x2 d, a"
            "ex2.approx.ftz.bf16|bf16x2 d, a"
        /// The hyperbolic tangent.
        Tanh "tanh.approx.f32|$half d, a"
    } } };
}
pub(super) use arithmetic;
