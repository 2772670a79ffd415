//! The lengths of vector operands that follow from a matrix's shape or a texture's geometry.

use super::{Modifier as M, Opcode, Role, Shape};
use crate::{Mnemonic, Type};

/// Returns the type and number of the registers that hold one thread's fragment of a matrix.
pub fn fragment(mnemonic: &Mnemonic, shape: Shape, role: Option<Role>) -> (Type, usize) {
    let opcode = mnemonic.opcode();
    let types = &mnemonic.types[..];
    let role = match opcode {
        Opcode::LdMatrix | Opcode::StMatrix => {
            let matrices =
                if mnemonic.has(M::X4) { 4 } else { 1 + usize::from(mnemonic.has(M::X2)) };
            // Only a matrix of 16 by 16 bytes takes two registers.
            return (Type::B32, matrices * usize::from(shape.n / 8));
        }
        Opcode::WmmaLoad if mnemonic.has(M::A) => Some(Role::A),
        Opcode::WmmaLoad if mnemonic.has(M::B) => Some(Role::B),
        _ => role,
    };
    let element = match (role, types) {
        (_, &[only]) => only,
        // `wmma.mma` does not name the type of its factors if that is `.f16`.
        (Some(Role::A | Role::B), [_, _]) => Type::F16,
        (Some(Role::A), _) => types[1],
        (Some(Role::B), _) => types[2],
        (Some(Role::C), _) => types[types.len() - 1],
        _ => types[0],
    };
    let [m, n, k] = [shape.m, shape.n, shape.k].map(usize::from);
    let is_factor = matches!(role, Some(Role::A | Role::B));
    let elements = match role {
        Some(Role::A) if mnemonic.has(M::Sp) || mnemonic.has(M::SpOrdered) => m * k / 2,
        Some(Role::A) => m * k,
        Some(Role::B) => k * n,
        _ => m * n,
    };
    let threads = match opcode {
        Opcode::Wgmma => 128,
        // A warp computes four products at once, each with eight threads.
        Opcode::Mma if k == 4 && types[1] == Type::F16 => 8,
        // Several threads hold each element, and a fragment has one size for every shape.
        Opcode::WmmaLoad | Opcode::WmmaMma if is_factor && element == Type::F16 => {
            return (Type::B32, 8);
        }
        _ => 32,
    };
    let register =
        if matches!(element, Type::F32 | Type::F64 | Type::S32) { element } else { Type::B32 };
    (register, elements * element.bits() as usize / (threads * register.bits() as usize))
}

/// Returns the length of a texture's or a tensor's vector of coordinates, offsets or gradients.
pub fn coordinates(mnemonic: &Mnemonic, role: Option<Role>) -> usize {
    if mnemonic.has(M::Gather4) {
        // The coordinates are one column and four rows.
        return 5;
    }
    // A geometry gives the number of dimensions, and the number of layer and sample indices that
    // precede the coordinates.
    let geometry = mnemonic.modifiers.iter().find_map(|modifier| match modifier {
        M::D1 => Some((1, 0)),
        M::D2 => Some((2, 0)),
        M::D3 | M::Cube => Some((3, 0)),
        M::D4 => Some((4, 0)),
        M::D5 => Some((5, 0)),
        M::A1d => Some((1, 1)),
        M::A2d | M::D2ms => Some((2, 1)),
        M::ACube => Some((3, 1)),
        M::A2dms => Some((2, 2)),
        _ => None,
    });
    let (dimensions, indices): (usize, usize) = geometry.expect("the form has a geometry");
    match (mnemonic.opcode().family(), role) {
        (super::Family::Texture, Some(Role::Coordinates)) => {
            (dimensions + indices).next_power_of_two()
        }
        (super::Family::Texture, _) => dimensions.next_power_of_two(),
        (_, Some(Role::Offsets)) => dimensions - 2,
        _ => dimensions,
    }
}
