//! The PTX files in `tests/ptx/`, each with its launch line and its expected outcome in comments.

use std::path::Path;

use libtest_mimic::{Failed, Trial};

use crate::tools;

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for (path, name, text) in tools::sources("ptx", "ptx") {
        for engine in tools::engines_and_default() {
            let path = path.clone();
            let text = text.clone();
            trials.push(Trial::test(format!("file::{name}::{engine}"), move || {
                check(engine, &path, &text)
            }));
        }
    }
    trials
}

/// What follows each `// key:` in the text.
fn comments<'a>(text: &'a str, key: &str) -> impl Iterator<Item = &'a str> {
    let marker = format!("// {key}:");
    text.lines().filter_map(move |line| Some(line.split_once(&marker)?.1.trim()))
}

fn in_decimal(word: &str) -> String {
    word.strip_prefix("0x")
        .map_or(word.to_owned(), |hex| u64::from_str_radix(hex, 16).unwrap().to_string())
}

fn check(engine: &str, path: &Path, text: &str) -> Result<(), Failed> {
    let name = path.file_name().unwrap().to_string_lossy();
    let status: i32 = comments(text, "status").next().unwrap_or("0").parse()?;
    let values: Vec<_> =
        comments(text, "expect").flat_map(str::split_whitespace).map(in_decimal).collect();
    let mut messages: Vec<_> = comments(text, "error").map(String::from).collect();
    if let Some(line) = text.lines().position(|line| line.ends_with("// reported")) {
        messages.push(format!("{name}:{}", line + 1));
    }
    if values.is_empty() && messages.is_empty() {
        return Err("the file expects nothing".into());
    }
    if status != 2 {
        tools::assemble(&name, text)?;
    }

    let mut command = tools::file_command(engine, path)?;
    let output = command.output()?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    let printed: Vec<_> = stdout.split_whitespace().collect();
    let differs = |&i: &usize| values.get(i).map(String::as_str) != printed.get(i).copied();
    let problem = if output.status.code() != Some(status) {
        format!("the status is not {status}")
    } else if let Some(i) = (0..values.len().max(printed.len())).find(differs) {
        format!("value {i} is {:?}, not {:?}", printed.get(i), values.get(i))
    } else if let Some(message) = messages.iter().find(|message| !stderr.contains(*message)) {
        format!("the error does not say `{message}`")
    } else {
        return Ok(());
    };
    Err(format!("{problem}\n{}", tools::describe(&command, &output)).into())
}
