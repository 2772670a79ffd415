//! Checks that the crate's modules import each other in the order of their layers.

use std::fs;
use std::path::Path;

/// The modules of the crate, from the bottom up. Each may use its own layer and those before it.
const LAYERS: &[&[&str]] = &[
    &["cache"],
    &["abi"],
    &["ir"],
    &["expand"],
    &["copy"],
    // The passes share a layer, because they call each other: planning translates and specialises
    // a function, for example, and specialising uses the planner's analyses.
    &["backend", "frontend", "optimise", "pass_log", "plan", "specialise", "vectorise"],
    &["report", "stand_in"],
    &["run", "version"],
    &["lib"],
];

fn layer_of(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

/// Returns a line for each path in `text` that leads to a higher layer. `file` is relative to
/// `src`.
///
/// A path into the crate's root counts as one to the top layer unless it goes on with a module's
/// name. That also rules out `crate::{..}` and the root's re-exports, which could hide anything.
fn violations(file: &str, text: &str) -> Vec<String> {
    let module = file.trim_end_matches(".rs").trim_end_matches("/mod");
    let top_level = module.split('/').next().unwrap();
    let own = layer_of(top_level).unwrap_or_else(|| panic!("give `{top_level}` a layer"));
    let roots = ["crate::".to_owned(), "super::".repeat(module.split('/').count())];
    let leads_up = |rest: &str| {
        let name = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
        layer_of(name).unwrap_or(LAYERS.len() - 1) > own
    };
    let mut found = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let code = line.split("//").next().unwrap();
        if roots.iter().any(|root| code.split(root.as_str()).skip(1).any(leads_up)) {
            found.push(format!("{file}:{number}: {}", code.trim()));
        }
    }
    found
}

fn violations_under(root: &Path, path: &Path) -> Vec<String> {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        return entries.flat_map(|entry| violations_under(root, &entry.unwrap().path())).collect();
    }
    match path.strip_prefix(root).unwrap().to_str() {
        Some(file) if file.ends_with(".rs") => violations(file, &fs::read_to_string(path).unwrap()),
        _ => Vec::new(),
    }
}

#[test]
fn no_module_imports_from_a_higher_layer() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let found = violations_under(&root, &root);
    assert!(found.is_empty(), "these paths lead to a higher layer:\n{}", found.join("\n"));
}

#[test]
fn each_form_of_an_upward_path_is_found() {
    for (file, line, count) in [
        ("ir/op.rs", "use crate::run::Switch;", 1),
        ("ir/op.rs", "let value = crate::expand::compute(b);", 1),
        ("ir/op.rs", "use crate::{abi, run};", 1),
        ("ir/op.rs", "use crate::Backend;", 1),
        ("ir/op.rs", "use super::super::run::Switch;", 1),
        ("ir/mod.rs", "use super::run::Switch;", 1),
        ("ir/op.rs", "use super::Home;", 0),
        ("ir/op.rs", "use crate::abi::Context; // not crate::run", 0),
    ] {
        assert_eq!(violations(file, line).len(), count, "{file}: {line}");
    }
}
