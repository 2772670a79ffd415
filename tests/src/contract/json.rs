//! The fields of each command's JSON, with their types.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Facts;
use crate::workshop::Workshop;

/// Between them, these fill every field.
const RUNS: [(&str, &str); 8] = [
    ("analyze", "ptxrun analyze examples/reduce.cu --format json > out"),
    ("analyze", "ptxrun analyze $TESTS/debug/divergent_call.ptx --format json > out"),
    ("analyze", "ptxrun analyze $TESTS/debug/irreducible.ptx --format json > out"),
    (
        "analyze",
        "ptxrun analyze $TESTS/debug/loop_with_break.ptx --max-basic-blocks 1 --format json > out",
    ),
    ("profile", "ptxrun profile examples/smooth.cu --reconvergence --json out"),
    ("profile", "ptxrun profile $TESTS/debug/divergent_call.ptx --json out"),
    ("check", "ptxrun check examples/smooth.cu --schedule random --json out || :"),
    ("check", "ptxrun check $TESTS/contract/freed.cu --json out || :"),
];

pub fn fields(shop: &Workshop) -> Facts {
    let mut facts = BTreeSet::new();
    for (command, script) in RUNS {
        shop.run(&format!(
            "rm -f out; ln -sfn $TESTS/../examples; PATH=$CUDA13/bin:$PATH; {script}"
        ))?;
        walk(
            &format!("{command} "),
            &serde_json::from_slice(&std::fs::read(shop.path("out"))?)?,
            &mut facts,
        );
    }
    Ok(facts)
}

fn walk(path: &str, value: &Value, facts: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Object(fields) => {
            return fields.iter().for_each(|(name, it)| walk(&format!("{path}.{name}"), it, facts));
        }
        Value::Array(items) => {
            items.iter().for_each(|item| walk(&format!("{path}[]"), item, facts));
            "array"
        }
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
    };
    facts.insert(format!("{path}: {kind}"));
}
