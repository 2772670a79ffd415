//! What a launch needs to know about a kernel, whether or not its body can be decoded.

use ptx_parser::{self as ptx, Module, Tuning};

use super::DecodeError;
use super::storage::Packer;
use crate::launch::Dim3;

const MAX_PARAMETER_BYTES: u32 = 32_764;
const BLOCK_MEMORY_ALIGNMENT: u32 = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signature {
    pub parameters: Vec<Parameter>,
    /// Where the last parameter ends.
    pub bytes: u32,
    /// The kernel's `.maxntid`, of which only the product counts.
    pub max_threads: Option<Dim3>,
    /// The kernel's `.reqntid`.
    pub required_threads: Option<Dim3>,
    /// `.minperctamemory`, rounded up so that each block's part is aligned as an allocation is.
    pub block_memory_bytes: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    pub name: String,
    /// The type of one element. A structure is an array of `.b8`.
    pub ty: ptx::Type,
    pub is_array: bool,
    pub offset: u32,
    pub size: u32,
}

pub fn signature(module: &Module, kernel: ptx::FunctionId) -> Result<Signature, DecodeError> {
    let prototype = &module[kernel].prototype;
    let mut packer = Packer::new("the kernel's parameters", MAX_PARAMETER_BYTES);
    let parameters = prototype.parameters.iter().map(|&id| {
        let variable = &module[id];
        Ok(Parameter {
            name: variable.name.clone(),
            ty: variable.ty,
            is_array: !variable.shape().is_empty(),
            offset: packer.place(variable).map_err(|refusal| refusal.at(variable.span))?,
            size: variable.size() as u32,
        })
    });
    let parameters = parameters.collect::<Result<_, _>>()?;
    let shape = |tuning| {
        let extents = prototype.tuning(tuning)?;
        let [x, y, z] = [0, 1, 2].map(|axis| extents.get(axis).copied().unwrap_or(1));
        Some(Dim3::new(x, y, z))
    };
    Ok(Signature {
        parameters,
        bytes: packer.bytes,
        max_threads: shape(Tuning::MaxThreads),
        required_threads: shape(Tuning::RequiredThreads),
        block_memory_bytes: prototype.tuning(Tuning::MinBlockMemory).and_then(<[u32]>::first).map(
            |&bytes| {
                bytes.max(1).checked_next_multiple_of(BLOCK_MEMORY_ALIGNMENT).unwrap_or(u32::MAX)
            },
        ),
    })
}
