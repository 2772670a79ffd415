//! The variables that a module keeps in device memory, and the addresses of its symbols.

use std::cell::OnceCell;

use ptx_parser::{
    self as ptx, Initial, Initializer, Linkage, Module, StateSpace, Symbol, VariableId,
};
use rustc_hash::FxHashMap;

use super::DecodeError;
use super::error::Refusal;
use crate::space::Space;
use crate::texture::Reference;

const MAX_GLOBAL_BYTES: u64 = 1 << 40;
const MAX_CONST_BYTES: u64 = 64 << 10;
const MAX_ALIGNMENT: u64 = 1 << 24;
const MAX_INITIALIZED_BYTES: u64 = 1 << 30;
pub const FUNCTION_SPACING: u64 = 16;

#[derive(Clone, Debug)]
pub struct Layout {
    variables: Vec<DeviceVariable>,
    function_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceVariable {
    pub id: VariableId,
    pub name: String,
    /// The state space, which is `Global` or `Const`.
    pub space: Space,
    pub size: u64,
    pub alignment: u64,
    pub managed: bool,
}

/// Where a loaded module lies.
#[derive(Clone, Debug, Default)]
pub struct Addresses {
    /// The address of each of [`Layout::variables`], in its own space.
    pub variables: Vec<u64>,
    /// The address of the module's first function.
    pub function_base: u64,
}

fn device_variables(module: &Module) -> impl Iterator<Item = (VariableId, &ptx::Variable)> {
    (0..).map(VariableId).zip(&module.variables).filter(|(_, variable)| {
        matches!(variable.space, StateSpace::Global | StateSpace::Const | StateSpace::Tex)
            && variable.linkage != Some(Linkage::Extern)
    })
}

impl Layout {
    pub fn new(module: &Module) -> Result<Self, DecodeError> {
        if module.address_size != 64 {
            let span = module.functions.first().map(|f| f.span).unwrap_or_default();
            return Err(Refusal::UnsupportedAddressSize.at(span));
        }
        let mut global_bytes = 0u64;
        let mut const_bytes = 0u64;
        let mut variables = Vec::new();
        for (id, variable) in device_variables(module) {
            let (space, total, limit) = match variable.space {
                StateSpace::Const => (Space::Const, &mut const_bytes, MAX_CONST_BYTES),
                _ => (Space::Global, &mut global_bytes, MAX_GLOBAL_BYTES),
            };
            // A reference to a texture, sampler or surface is 8 bytes of global memory.
            let is_reference = variable.ty.is_opaque() || variable.space == StateSpace::Tex;
            let (size, alignment) =
                if is_reference { (8, 8) } else { (variable.size(), variable.align()) };
            let name = variable.name.clone();
            let refuse = |refusal: Refusal| Err(refusal.at(variable.span));
            *total = total.saturating_add(size);
            if *total > limit {
                return refuse(Refusal::SpaceFull { name, space: variable.space, limit });
            }
            if alignment > MAX_ALIGNMENT {
                return refuse(Refusal::AlignmentTooLarge { name, limit: MAX_ALIGNMENT });
            }
            variables.push(DeviceVariable {
                id,
                name,
                space,
                size,
                alignment,
                managed: variable.attributes.managed,
            });
        }
        Ok(Self { variables, function_bytes: module.functions.len() as u64 * FUNCTION_SPACING })
    }

    /// Each `.global` and `.const` variable that the module defines.
    pub fn variables(&self) -> &[DeviceVariable] {
        &self.variables
    }

    /// How many addresses the module's functions take from [`Addresses::function_base`] on.
    pub fn function_bytes(&self) -> u64 {
        self.function_bytes
    }
}

pub(super) struct Symbols<'a> {
    module: &'a Module,
    addresses: &'a Addresses,
    variables: OnceCell<FxHashMap<VariableId, u64>>,
}

impl<'a> Symbols<'a> {
    pub fn new(module: &'a Module, addresses: &'a Addresses) -> Self {
        Self { module, addresses, variables: OnceCell::new() }
    }

    pub fn function(&self, id: ptx::FunctionId) -> u64 {
        self.addresses.function_base + u64::from(self.module.address_number(id)) * FUNCTION_SPACING
    }

    /// Returns the space and the address of a variable that is outside shared, local and parameter
    /// space.
    pub fn variable(&self, id: VariableId) -> Result<(Space, u64), Refusal> {
        let ids = || device_variables(self.module).map(|(id, _)| id);
        let known = self
            .variables
            .get_or_init(|| ids().zip(self.addresses.variables.iter().copied()).collect());
        let ptx::Variable { name, space, .. } = &self.module[id];
        match (known.get(&id), space) {
            (Some(&address), StateSpace::Const) => Ok((Space::Const, address)),
            (Some(&address), _) => Ok((Space::Global, address)),
            _ => Err(Refusal::UndefinedVariable(name.clone())),
        }
    }
}

/// The start of a variable's initial contents. The bytes after it are zero.
pub fn initial_bytes(
    module: &Module,
    variable: &DeviceVariable,
    addresses: &Addresses,
) -> Result<Vec<u8>, DecodeError> {
    let declared = &module[variable.id];
    let error = |refusal: Refusal| refusal.at(declared.span);
    if let Some(reference) = Reference::declared(declared).map_err(|bad| error(bad.into()))? {
        return Ok(reference.to_bytes());
    }
    let Some(Initializer::Values(values)) = &declared.initializer else { return Ok(Vec::new()) };
    let size = declared.ty.bytes() as usize;
    let length = values
        .last()
        .map_or(0, |&(position, _)| position.saturating_add(1).saturating_mul(size as u64));
    if length > MAX_INITIALIZED_BYTES.min(variable.size) {
        return Err(error(Refusal::InitializerTooLarge(declared.name.clone())));
    }
    let symbols = Symbols::new(module, addresses);
    let mut bytes = vec![0; length as usize];
    for &(position, value) in values {
        let bits = match value {
            Initial::Immediate(value) => {
                value.bits(declared.ty).ok_or_else(|| error(Refusal::MistypedInitializer))?
            }
            Initial::Address { symbol, generic, offset, byte } => {
                let (space, address) = match symbol {
                    Symbol::Function(id) => (Space::Generic, symbols.function(id)),
                    Symbol::Variable(id) => symbols.variable(id).map_err(error)?,
                };
                let address = (address + if generic { space.window() } else { 0 })
                    .wrapping_add_signed(offset);
                byte.map_or(address, |byte| address >> (8 * byte) & 0xff)
            }
        };
        bytes[position as usize * size..][..size]
            .copy_from_slice(&u128::from(bits).to_le_bytes()[..size]);
    }
    Ok(bytes)
}
