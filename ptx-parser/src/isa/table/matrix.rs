//! Tensor-core instructions.

macro_rules! matrix {
    ($($chain:tt)*) => { declare! { $($chain)* Matrix {
        /// Loads a matrix into the registers of a warp.
        WmmaLoad "<wmma.load>.a|b.sync{.aligned}.$layout.$wmma{.global|$cta}.f16|bf16|$i8 d*, [address], stride:u32?"
                 "<wmma.load>.a|b.sync{.aligned}.$layout.m16n16k8{.global|$cta}.tf32 d*, [address], stride:u32?"
                 "<wmma.load>.a|b.sync{.aligned}.$layout.m8n8k4{.global|$cta}.f64 d*, [address], stride:u32?"
                 "<wmma.load>.a.sync{.aligned}.row.m8n8k32{.global|$cta}.$i4 d*, [address], stride:u32?"
                 "<wmma.load>.b.sync{.aligned}.col.m8n8k32{.global|$cta}.$i4 d*, [address], stride:u32?"
                 "<wmma.load>.a.sync{.aligned}.row.m8n8k128{.global|$cta}.b1 d*, [address], stride:u32?"
                 "<wmma.load>.b.sync{.aligned}.col.m8n8k128{.global|$cta}.b1 d*, [address], stride:u32?"
                 "<wmma.load>.c.sync{.aligned}.$layout.$wmma{.global|$cta}.f16|f32|s32 d*, [address], stride:u32?"
                 "<wmma.load>.c.sync{.aligned}.$layout.m16n16k8{.global|$cta}.f32 d*, [address], stride:u32?"
                 "<wmma.load>.c.sync{.aligned}.$layout.m8n8k4{.global|$cta}.f64 d*, [address], stride:u32?"
                 "<wmma.load>.c.sync{.aligned}.$layout.m8n8k32|m8n8k128{.global|$cta}.s32 d*, [address], stride:u32?"
        /// Stores a matrix from the registers of a warp.
        WmmaStore "<wmma.store>.d.sync{.aligned}.$layout.$wmma{.global|$cta}.f16|f32|s32 [address], c*, stride:u32?"
                  "<wmma.store>.d.sync{.aligned}.$layout.m16n16k8{.global|$cta}.f32 [address], c*, stride:u32?"
                  "<wmma.store>.d.sync{.aligned}.$layout.m8n8k4{.global|$cta}.f64 [address], c*, stride:u32?"
                  "<wmma.store>.d.sync{.aligned}.$layout.m8n8k32|m8n8k128{.global|$cta}.s32 [address], c*, stride:u32?"
        /// Multiplies and adds matrices whose layout in registers is opaque.
        WmmaMma "<wmma.mma>.sync{.aligned}.$layout.$layout.$wmma.f16|f32.f16|f32 d*, a*, b*, c*"
                "<wmma.mma>.sync{.aligned}.$layout.$layout.$wmma.s32.s8.s8.s32{.satfinite} d*, a*, b*, c*"
                "<wmma.mma>.sync{.aligned}.$layout.$layout.$wmma.s32.u8.u8.s32{.satfinite} d*, a*, b*, c*"
                "<wmma.mma>.sync{.aligned}.$layout.$layout.$wmma.f32.bf16.bf16.f32 d*, a*, b*, c*"
                "<wmma.mma>.sync{.aligned}.$layout.$layout.m16n16k8.f32.tf32.tf32.f32 d*, a*, b*, c*"
                "<wmma.mma>.sync{.aligned}.$layout.$layout.m8n8k4{.$rnd}.f64.f64.f64.f64 d*, a*, b*, c*"
                "<wmma.mma>.sync{.aligned}.row.col.m8n8k32.s32.s4.s4.s32{.satfinite} d*, a*, b*, c*"
                "<wmma.mma>.sync{.aligned}.row.col.m8n8k32.s32.u4.u4.s32{.satfinite} d*, a*, b*, c*"
                "<wmma.mma>.xor|and.popc.sync{.aligned}.row.col.m8n8k128.s32.b1.b1.s32 d*, a*, b*, c*"
        /// Multiplies and adds matrices in the registers of a warp.
        Mma "mma.sync.aligned.m8n8k4.$layout.$layout.f16|f32.f16.f16.f16 d*, a*, b*, c*"
            "mma.sync.aligned.m8n8k4.$layout.$layout.f32.f16.f16.f32 d*, a*, b*, c*"
            "mma.sync.aligned.m16n8k8|m16n8k16.row.col.f16.f16.f16.f16 d*, a*, b*, c*"
            "mma.sync.aligned.m16n8k8|m16n8k16.row.col.f32.f16.f16.f32 d*, a*, b*, c*"
            "mma.sync.aligned.m16n8k8|m16n8k16.row.col.f32.bf16.bf16.f32 d*, a*, b*, c*"
            "mma.sync.aligned.m16n8k4|m16n8k8.row.col.f32.tf32.tf32.f32 d*, a*, b*, c*"
            "mma.sync.aligned.m16n8k16|m16n8k32.row.col.f16.$f8.$f8.f16 d*, a*, b*, c*"
            "mma.sync.aligned.m16n8k16|m16n8k32.row.col.f32.$f8.$f8.f32 d*, a*, b*, c*"
            "mma.sync.aligned.m8n8k4|m16n8k4|m16n8k8|m16n8k16.row.col{.$rnd}.f64.f64.f64.f64 d*, a*, b*, c*"
            "mma.sync.aligned.m8n8k16|m16n8k16|m16n8k32.row.col{.satfinite}.s32.$i8.$i8.s32 d*, a*, b*, c*"
            "mma.sync.aligned.m8n8k32|m16n8k32|m16n8k64.row.col{.satfinite}.s32.$i4.$i4.s32 d*, a*, b*, c*"
            "mma.sync.aligned.m8n8k128|m16n8k128|m16n8k256.row.col.s32.b1.b1.s32.xor|and.popc d*, a*, b*, c*"
        /// The same, with half of the first matrix left out.
        MmaSparse "mma.sp|sp::ordered_metadata.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 d*, a*, b*, c*, metadata:b32, #selector(0..3)"
                  "mma.sp|sp::ordered_metadata.sync.aligned.m16n8k32.row.col.f16.f16.f16.f16 d*, a*, b*, c*, metadata:b32, #selector(0 1)"
                  "mma.sp|sp::ordered_metadata.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 d*, a*, b*, c*, metadata:b32, #selector(0..3)"
                  "mma.sp|sp::ordered_metadata.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32 d*, a*, b*, c*, metadata:b32, #selector(0 1)"
                  "mma.sp|sp::ordered_metadata.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 d*, a*, b*, c*, metadata:b32, #selector(0..3)"
                  "mma.sp|sp::ordered_metadata.sync.aligned.m16n8k32.row.col.f32.bf16.bf16.f32 d*, a*, b*, c*, metadata:b32, #selector(0 1)"
                  "mma.sp|sp::ordered_metadata.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 d*, a*, b*, c*, metadata:b32, #selector(0..3)"
                  "mma.sp|sp::ordered_metadata.sync.aligned.m16n8k16.row.col.f32.tf32.tf32.f32 d*, a*, b*, c*, metadata:b32, #selector(0 1)"
                  "mma.sp|sp::ordered_metadata.sync.aligned.m16n8k64.row.col.f32.$f8.$f8.f32 d*, a*, b*, c*, metadata:b32, #selector(0)"
                  "mma.sp|sp::ordered_metadata.sync.aligned.m16n8k32.row.col{.satfinite}.s32.$i8.$i8.s32 d*, a*, b*, c*, metadata:b32, #selector(0 1)"
                  "mma.sp|sp::ordered_metadata.sync.aligned.m16n8k64.row.col{.satfinite}.s32.$i8.$i8.s32 d*, a*, b*, c*, metadata:b32, #selector(0)"
                  "mma.sp|sp::ordered_metadata.sync.aligned.m16n8k64.row.col{.satfinite}.s32.$i4.$i4.s32 d*, a*, b*, c*, metadata:b32, #selector(0 1)"
                  "mma.sp|sp::ordered_metadata.sync.aligned.m16n8k128.row.col{.satfinite}.s32.$i4.$i4.s32 d*, a*, b*, c*, metadata:b32, #selector(0)"
        /// Loads small matrices from shared memory, by the addresses of their rows.
        LdMatrix "ldmatrix.sync.aligned.m8n8.x1|x2|x4{.trans}{.$cta}.b16 d*, [address]"
                 "ldmatrix.sync.aligned.m16n16.x1|x2.trans{.$cta}.b8 d*, [address]"
        /// Stores small matrices to shared memory, by the addresses of their rows.
        StMatrix "stmatrix.sync.aligned.m8n8.x1|x2|x4{.trans}{.$cta}.b16 [address], c*"
                 "stmatrix.sync.aligned.m16n8.x1|x2|x4.trans{.$cta}.b8 [address], c*"
        /// Transposes an 8x8 matrix across the warp.
        MovMatrix "movmatrix.sync.aligned.m8n8.trans.b16 d:b32, a:b32"
        /// Starts a matrix product by four warps.
        Wgmma "<wgmma.mma_async>.sync{.aligned}.m64n8-256k16.f16|f32.f16.f16 &d*, descriptor_a:b64, descriptor_b:b64, scale_d:pred(0 1), $scales, $transposes"
              "<wgmma.mma_async>.sync{.aligned}.m64n8-256k16.f16|f32.f16.f16 &d*, a*, descriptor_b:b64, scale_d:pred(0 1), $scales, #transpose_b(0 1)"
              "<wgmma.mma_async>.sync{.aligned}.m64n8-256k16.f32.bf16.bf16 &d*, descriptor_a:b64, descriptor_b:b64, scale_d:pred(0 1), $scales, $transposes"
              "<wgmma.mma_async>.sync{.aligned}.m64n8-256k16.f32.bf16.bf16 &d*, a*, descriptor_b:b64, scale_d:pred(0 1), $scales, #transpose_b(0 1)"
              "<wgmma.mma_async>.sync{.aligned}.m64n8-256k8.f32.tf32.tf32 &d*, descriptor_a:b64, descriptor_b:b64, scale_d:pred(0 1), $scales"
              "<wgmma.mma_async>.sync{.aligned}.m64n8-256k8.f32.tf32.tf32 &d*, a*, descriptor_b:b64, scale_d:pred(0 1), $scales"
              "<wgmma.mma_async>.sync{.aligned}.m64n8-256k32.f16|f32.$f8.$f8 &d*, descriptor_a:b64, descriptor_b:b64, scale_d:pred(0 1), $scales"
              "<wgmma.mma_async>.sync{.aligned}.m64n8-256k32.f16|f32.$f8.$f8 &d*, a*, descriptor_b:b64, scale_d:pred(0 1), $scales"
              "<wgmma.mma_async>.sync{.aligned}.m64n8-24k32|m64n32-256/16k32{.satfinite}.s32.$i8.$i8 &d*, descriptor_a:b64, descriptor_b:b64, scale_d:pred(0 1)"
              "<wgmma.mma_async>.sync{.aligned}.m64n8-24k32|m64n32-256/16k32{.satfinite}.s32.$i8.$i8 &d*, a*, descriptor_b:b64, scale_d:pred(0 1)"
              "<wgmma.mma_async>.sync{.aligned}.m64n8-24k256|m64n32-256/16k256.s32.b1.b1.and.popc &d*, descriptor_a:b64, descriptor_b:b64, scale_d:pred(0 1)"
              "<wgmma.mma_async>.sync{.aligned}.m64n8-24k256|m64n32-256/16k256.s32.b1.b1.and.popc &d*, a*, descriptor_b:b64, scale_d:pred(0 1)"
              "<wgmma.mma_async>.sp.sync{.aligned}.m64n8-256k32.f16|f32.f16.f16 &d*, descriptor_a:b64, descriptor_b:b64, metadata:b32, #selector(0 1), scale_d:pred(0 1), $scales, $transposes"
              "<wgmma.mma_async>.sp.sync{.aligned}.m64n8-256k32.f16|f32.f16.f16 &d*, a*, descriptor_b:b64, metadata:b32, #selector(0 1), scale_d:pred(0 1), $scales, #transpose_b(0 1)"
              "<wgmma.mma_async>.sp.sync{.aligned}.m64n8-256k32.f32.bf16.bf16 &d*, descriptor_a:b64, descriptor_b:b64, metadata:b32, #selector(0 1), scale_d:pred(0 1), $scales, $transposes"
              "<wgmma.mma_async>.sp.sync{.aligned}.m64n8-256k32.f32.bf16.bf16 &d*, a*, descriptor_b:b64, metadata:b32, #selector(0 1), scale_d:pred(0 1), $scales, #transpose_b(0 1)"
              "<wgmma.mma_async>.sp.sync{.aligned}.m64n8-256k16.f32.tf32.tf32 &d*, descriptor_a:b64, descriptor_b:b64, metadata:b32, #selector(0 1), scale_d:pred(0 1), $scales"
              "<wgmma.mma_async>.sp.sync{.aligned}.m64n8-256k16.f32.tf32.tf32 &d*, a*, descriptor_b:b64, metadata:b32, #selector(0 1), scale_d:pred(0 1), $scales"
              "<wgmma.mma_async>.sp.sync{.aligned}.m64n8-256k64.f16|f32.$f8.$f8 &d*, descriptor_a:b64, descriptor_b:b64, metadata:b32, #selector(0), scale_d:pred(0 1), $scales"
              "<wgmma.mma_async>.sp.sync{.aligned}.m64n8-256k64.f16|f32.$f8.$f8 &d*, a*, descriptor_b:b64, metadata:b32, #selector(0), scale_d:pred(0 1), $scales"
              "<wgmma.mma_async>.sp.sync{.aligned}.m64n8-24k64|m64n32-256/16k64{.satfinite}.s32.$i8.$i8 &d*, descriptor_a:b64, descriptor_b:b64, metadata:b32, #selector(0), scale_d:pred(0 1)"
              "<wgmma.mma_async>.sp.sync{.aligned}.m64n8-24k64|m64n32-256/16k64{.satfinite}.s32.$i8.$i8 &d*, a*, descriptor_b:b64, metadata:b32, #selector(0), scale_d:pred(0 1)"
        /// Orders accesses to registers with the products that follow.
        WgmmaFence "<wgmma.fence>.sync{.aligned}"
        /// Closes a group of products.
        WgmmaCommit "<wgmma.commit_group>.sync{.aligned}"
        /// Waits for groups of products.
        WgmmaWait "<wgmma.wait_group>.sync{.aligned} #count(0..)"
    } } };
}
pub(super) use matrix;
