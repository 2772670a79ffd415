//! Keeps a module's debug information correct when its code changes.

use ptx_parser::{Datum, DebugAddress, Item, Location, Module, Section, StatementKind};
use rustc_hash::FxHashSet;

const STRINGS: &str = ".debug_str";

/// Strips the debug information down to what `nvcc -lineinfo` writes: the files and function names
/// that `.loc` directives use.
///
/// The DWARF of `nvcc -G` describes labels, registers and functions that may be gone, and PTX gives
/// it as bare bytes, which cannot be edited.
pub fn keep_only_lines(module: &mut Module) {
    let bodies = module.functions.iter().filter_map(|function| function.body.as_ref());
    let locations: Vec<&Location> = bodies
        .flat_map(|body| {
            body.statements.iter().filter_map(move |statement| match statement.kind {
                StatementKind::Location(id) => Some(&body[id]),
                _ => None,
            })
        })
        .collect();
    let files: FxHashSet<_> = locations.iter().map(|location| location.position.file).collect();
    let inlined = locations.iter().filter_map(|location| location.inlined.as_ref());
    let names: FxHashSet<_> = inlined.map(|inlined| &inlined.function_name.name).collect();
    let has_offsets =
        locations.iter().flat_map(|it| &it.inlined).any(|it| it.function_name.offset != 0);

    module.files.retain(|file| files.contains(&file.index));
    module.sections.retain(|section| section.name == STRINGS && !names.is_empty());
    // Unused strings can go only if each name has a label of its own. An offset would move.
    for section in
        module.sections.iter_mut().filter(|section| !has_offsets && !names.contains(&section.name))
    {
        let mut is_named = false;
        section.data.retain(|datum| {
            if let Datum::Label(label) = datum {
                is_named = names.contains(label);
            }
            is_named
        });
    }
    module.items.retain(|item| !matches!(item, Item::Dwarf(_)));
    module.target.names.retain(|name| name != "debug");
}

/// Returns the address of a function's name in `.debug_str`, and adds the name if it is not there.
pub fn function_name(module: &mut Module, name: &str) -> DebugAddress {
    let label = format!("$L_name_{}", name.replace('%', "$"));
    let at =
        module.sections.iter().position(|section| section.name == STRINGS).unwrap_or_else(|| {
            module.sections.push(Section { name: STRINGS.into(), data: Vec::new() });
            module.sections.len() - 1
        });
    let data = &mut module.sections[at].data;
    if !data.iter().any(|datum| matches!(datum, Datum::Label(other) if *other == label)) {
        data.extend([Datum::Label(label.clone()), Datum::Bytes(name.bytes().chain([0]).collect())]);
    }
    DebugAddress { name: label, offset: 0 }
}
