//! Checks that each layer of the crate names only itself and the layers before it.

use std::fs;
use std::path::{Path, PathBuf};

const LAYERS: [&str; 4] = ["types", "state", "calls", "loading"];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

fn first_word(text: &str) -> &str {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
}

/// Returns the first segment of each path on the line that starts at the crate's root, whether by
/// `crate::` or by enough of `super::`. `depth` counts the modules from the root to the file's own.
/// A group such as `crate::{a, b}` gives an empty segment, which is no layer.
fn roots(line: &str, depth: usize) -> Vec<&str> {
    let code = line.split("//").next().unwrap_or_default();
    let starts = ["crate::".to_owned(), "super::".repeat(depth)];
    starts
        .iter()
        .flat_map(|start| code.split(start.as_str()).skip(1).map(first_word).collect::<Vec<_>>())
        .collect()
}

#[test]
fn no_layer_imports_a_later_one() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut offences = Vec::new();
    for path in sources(&root) {
        let relative = path.strip_prefix(&root).unwrap();
        if relative == Path::new("lib.rs") {
            continue;
        }
        let layer = LAYERS.iter().position(|layer| relative.starts_with(layer));
        let layer = layer.unwrap_or_else(|| panic!("{} is in no layer", relative.display()));
        let depth = relative.components().count() - usize::from(relative.ends_with("mod.rs"));
        for (line, number) in fs::read_to_string(&path).unwrap().lines().zip(1..) {
            if roots(line, depth).iter().any(|root| !LAYERS[..=layer].contains(root)) {
                offences.push(format!("{}:{number}: {}", relative.display(), line.trim()));
            }
        }
    }
    assert!(offences.is_empty(), "the order is {LAYERS:?}:\n{}", offences.join("\n"));
}

#[test]
fn every_way_to_reach_the_root_is_seen() {
    assert_eq!(roots("use crate::calls::export; // crate::loading", 2), ["calls"]);
    assert_eq!(roots("super::super::state::f($crate::types::X)", 2), ["types", "state"]);
    assert_eq!(roots("use crate::{calls, state};", 2), [""]);
    assert!(roots("use super::status::Result;", 2).is_empty());
}
