//! The PTX that a capture holds.

use std::collections::BTreeMap;

use ptx_parser::{FunctionId, Item, LabelKind, Module};
use ptxrun_machine::program::{Operation, Service};
use ptxrun_machine::space::Space;
use ptxrun_runtime::{Kernel, Result};

/// The code that a kernel needs, with the addresses of its functions and variables.
pub struct Code {
    pub ptx: String,
    /// The number from which each function's address is made, by the function's name.
    pub function_numbers: BTreeMap<String, u32>,
    /// The host address of each variable, by its name.
    pub variables: BTreeMap<String, u64>,
}

pub fn uses_textures(kernel: &Kernel) -> Result<bool> {
    let mut instructions = kernel.program()?.functions.iter().flat_map(|function| &function.body);
    Ok(instructions
        .any(|it| matches!(it.operation, Operation::Service { service: Service::Texture(_), .. })))
}

impl Code {
    /// Extracts the kernel's code from its module. `constant_bank` is the host address of constant
    /// memory.
    pub fn of(kernel: &Kernel, constant_bank: u64) -> Self {
        let module = kernel.module();
        let extracted = ptxrun_passes::extract(module.parsed(), kernel.id()).module;
        // Extraction drops the DWARF of -G, and functions that only another kernel's pointers lead
        // to.
        let has_dwarf =
            module.parsed().sections.iter().any(|section| section.name == ".debug_info");
        let kept =
            if has_dwarf || calls_pointers(&extracted) { module.parsed() } else { &extracted };

        let mut function_numbers = BTreeMap::new();
        let mut dropped = Vec::new();
        for item in &kept.items {
            if let Item::Declaration(id) | Item::Definition(id) | Item::Alias(id) = *item {
                function_numbers.insert(kept[id].name.clone(), kept.address_number(id));
            }
        }
        for item in &module.parsed().items {
            if let Item::Variable(id) = *item {
                let is_kept =
                    kept.items.iter().any(|it| matches!(*it, Item::Variable(own) if own == id));
                dropped.extend((!is_kept).then_some(id));
            }
        }
        let variables = module
            .variables()
            .filter(|(variable, _)| !dropped.contains(&variable.id))
            .map(|(variable, address)| {
                let origin = if variable.space == Space::Const { constant_bank } else { 0 };
                (variable.name.clone(), origin + address)
            });
        Self { ptx: kept.to_string(), function_numbers, variables: variables.collect() }
    }
}

fn calls_pointers(module: &Module) -> bool {
    let mut labels =
        module.functions.iter().flat_map(|function| &function.body).flat_map(|body| &body.labels);
    labels.any(|label| matches!(label.kind, LabelKind::CallPrototype(_)))
}

/// Gives the functions of a capture's PTX the addresses that they had. Returns `None` if one has no
/// number.
pub fn renumber(module: &mut Module, numbers: &BTreeMap<String, u32>) -> Option<()> {
    let number = |id| numbers.get(&module[FunctionId(id)].name).copied();
    module.original_numbers =
        (0..module.functions.len() as u32).map(number).collect::<Option<_>>()?;
    Some(())
}
