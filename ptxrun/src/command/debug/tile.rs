//! Turns a tile that the debugger has read into an array.

use ptxrun_debugger::protocol::Tile;
use ptxrun_observe::dwarf::Encoding;

use crate::command::array::{Array, Type};

/// NumPy has no bf16, so that becomes the `f32` of the same value.
pub fn to_array(Tile { scalar, shape, bits }: &Tile) -> Array {
    let size = scalar.bytes.ilog2() as usize;
    let (ty, shift) = match scalar.encoding {
        Encoding::Signed => ([Type::S8, Type::S16, Type::S32, Type::S64][size], 0),
        Encoding::Unsigned | Encoding::Boolean => {
            ([Type::U8, Type::U16, Type::U32, Type::U64][size], 0)
        }
        Encoding::Float => ([Type::F16, Type::F32, Type::F64][size - 1], 0),
        Encoding::BrainFloat => (Type::F32, 16),
    };
    let bytes = bits.iter().flat_map(|it| (it << shift).to_le_bytes().into_iter().take(ty.bytes()));
    Array { ty, shape: vec![shape.rows, shape.columns], bytes: bytes.collect() }
}
