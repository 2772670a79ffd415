//! Counts the floating-point operations of an instruction as GPUs' peak rates do: sums and products,
//! with a fused one as two.

use ptx_parser::{Mnemonic, Opcode, Type};
use ptxrun_machine::WARP_SIZE;

/// Returns the operations of one lane.
pub fn per_lane(mnemonic: &Mnemonic) -> u64 {
    let elements = match mnemonic.types.first() {
        Some(Type::F16 | Type::Bf16 | Type::F32 | Type::F64) => 1,
        Some(Type::F16x2 | Type::Bf16x2 | Type::F32x2) => 2,
        _ => return 0,
    };
    let shape = mnemonic.shape.map_or([0; 3], |it| [it.m, it.n, it.k].map(u64::from));
    let product = 2 * shape.iter().product::<u64>() / WARP_SIZE as u64;
    match mnemonic.opcode() {
        Opcode::Add | Opcode::Sub | Opcode::Mul => elements,
        Opcode::Fma | Opcode::Mad => 2 * elements,
        // Each quad pair has a product of its own.
        Opcode::Mma if shape == [8, 8, 4] && mnemonic.types[0] != Type::F64 => 4 * product,
        Opcode::Mma | Opcode::MmaSparse | Opcode::WmmaMma => product,
        Opcode::Wgmma => product / 4,
        _ => 0,
    }
}
