//! Keeps each unit's file numbers and debug labels apart from those of the units before it.

use rustc_hash::FxHashSet;

use crate::{Datum, DebugAddress, Module, Section};

/// How much the module held before a unit was parsed into it. All that follows is the unit's.
pub struct UnitStart {
    functions: usize,
    files: usize,
    sections: usize,
    last_file_number: u32,
}

impl UnitStart {
    pub fn of(module: &Module) -> Self {
        Self {
            functions: module.functions.len(),
            files: module.files.len(),
            sections: module.sections.len(),
            last_file_number: module.files.iter().map(|file| file.index).max().unwrap_or(0),
        }
    }

    /// Renumbers the files and renames the debug labels of unit number `unit`, which has just been
    /// parsed. A label `name` becomes `name$unit`. The first unit stays as it is.
    pub fn separate(self, module: &mut Module, unit: usize) {
        if unit == 0 {
            return;
        }
        let renumber =
            |file: &mut u32| *file = file.saturating_add(self.last_file_number).saturating_add(1);
        module.files[self.files..].iter_mut().for_each(|file| renumber(&mut file.index));

        let sections = &mut module.sections[self.sections..];
        label_starts(sections);
        let named: FxHashSet<_> = addresses(sections).map(|address| address.name.clone()).collect();
        let bodies = module.functions[self.functions..].iter().flat_map(|function| &function.body);
        let code = bodies.flat_map(|body| &body.labels).map(|label| label.name.clone());
        let named_code = code.filter(|name| named.contains(name));
        let labels =
            sections.iter().flat_map(|section| &section.data).filter_map(|datum| match datum {
                Datum::Label(name) => Some(name.clone()),
                _ => None,
            });
        let mut labels: FxHashSet<_> = labels.collect();
        labels.extend(named_code);
        let rename = |name: &mut String| {
            if labels.contains(name) {
                *name = format!("{name}${unit}");
            }
        };
        for datum in sections.iter_mut().flat_map(|section| &mut section.data) {
            match datum {
                Datum::Label(name) => rename(name),
                Datum::Address(_, address) => rename(&mut address.name),
                Datum::Distance(_, names) => names.iter_mut().for_each(rename),
                Datum::Bytes(_) | Datum::Integer(..) => {}
            }
        }
        let bodies =
            module.functions[self.functions..].iter_mut().flat_map(|function| &mut function.body);
        for body in bodies {
            body.labels.iter_mut().for_each(|label| rename(&mut label.name));
            for location in &mut body.locations {
                renumber(&mut location.position.file);
                location
                    .inlined
                    .iter_mut()
                    .for_each(|inlined| rename(&mut inlined.function_name.name));
            }
        }
    }
}

fn addresses(sections: &mut [Section]) -> impl Iterator<Item = &mut DebugAddress> {
    sections.iter_mut().flat_map(|section| &mut section.data).filter_map(|datum| match datum {
        Datum::Address(_, address) => Some(address),
        _ => None,
    })
}

/// Replaces each use of a section's name by a label at the start of this unit's part of that
/// section. After linking, the name stands for the start of the first unit's part.
fn label_starts(sections: &mut [Section]) {
    let label = |name: &str| format!("$L_start{}", name.replace('.', "_"));
    let names = FxHashSet::from_iter(sections.iter().map(|it| it.name.clone()));
    let mut used = FxHashSet::default();
    for address in addresses(sections).filter(|address| names.contains(&address.name)) {
        used.insert(address.name.clone());
        address.name = label(&address.name);
    }
    for section in sections.iter_mut().filter(|section| used.remove(&section.name)) {
        section.data.insert(0, Datum::Label(label(&section.name)));
    }
}
