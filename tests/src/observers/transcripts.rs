//! Pages whose indented blocks are sessions: those in `tests/debug/`, and the manual's.
//!
//! `$` starts a shell command, and `(ptxrun)` a command for the debugger that the last one started.
//! All else is their output, in which `...` stands for any text, or on a line of its own for any
//! lines.

use std::io::Read;
use std::process::Stdio;

use libtest_mimic::Trial;

use crate::tools;
use crate::workshop::{self, Outcome, Workshop};

const PROMPT: &str = "(ptxrun) ";

pub fn trials() -> Vec<Trial> {
    let manual = ["..", "../docs"].into_iter().flat_map(|folder| tools::sources(folder, "md"));
    let pages = tools::sources("debug", "md")
        .into_iter()
        .chain(manual.filter(|it| !transcript(&it.2).is_empty()));
    let trial = |(_, name, text): (_, String, String)| {
        workshop::trial(format!("session::{name}"), move |shop| check(shop, &transcript(&text)))
    };
    pages.map(trial).collect()
}

/// The lines of each block that starts with a command.
fn transcript(page: &str) -> Vec<String> {
    let lines: Vec<_> =
        page.lines().filter(|line| !line.is_empty()).map(|it| it.strip_prefix("    ")).collect();
    let is_session = |first: &str| first.starts_with("$ ") || first.starts_with(PROMPT);
    let blocks = lines
        .split(Option::is_none)
        .filter(|it| it.first().copied().flatten().is_some_and(is_session));
    blocks.flatten().flatten().map(|&line| line.into()).collect()
}

/// Runs the commands, and prints each before its output.
fn script(lines: &[String]) -> String {
    let mut script = String::from(
        "set +e; exec 2>&1; unset TERM\nPATH=$(dirname $PTXRUN):$CUDA13/bin:$TOOLS/clients/bin:$PATH\n",
    );
    for group in lines.chunk_by(|_, next| !next.starts_with("$ ")) {
        let typed = group.iter().filter_map(|line| line.strip_prefix(PROMPT));
        let typed: String = typed.map(|it| format!("echo {PROMPT}{it}\n{it}\n")).collect();
        let shown = &group[0];
        let command = &group[0][2..];
        script += &format!(
            "status=$?; cat <<'END'\n{shown}\nEND\n(exit $status); {{ {command}\n}} <<'END'\n{typed}END\n"
        );
    }
    script
}

fn words(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn fits(pattern: &str, line: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once("...") else { return pattern == line };
    let any_end =
        |rest: &str| (0..=rest.len()).filter_map(|at| rest.get(at..)).any(|end| fits(pattern, end));
    line.strip_prefix(start).is_some_and(any_end)
}

fn check(shop: &Workshop, lines: &[String]) -> Outcome {
    super::furnish(shop)?;
    let mut child = shop.shell(&script(lines))?.stdout(Stdio::piped()).spawn()?;
    let mut output = String::new();
    child.stdout.take().ok_or("no output")?.read_to_string(&mut output)?;
    child.wait()?;
    std::fs::write(shop.path("output.txt"), &output)?;

    let mut found = output.lines().map(words).filter(|line| !line.is_empty());
    let mut skips = false;
    let mut command = "";
    for expected in lines {
        if expected.trim() == "..." {
            skips = true;
            continue;
        }
        let is_it = |line: &String| fits(&words(expected), line);
        let line = if std::mem::take(&mut skips) { found.find(is_it) } else { found.next() };
        if !line.as_ref().is_some_and(is_it) {
            let all = shop.path("output.txt");
            return Err(format!(
                "after {command}\nexpected {expected}\nfound {line:?}\nin {all:?}"
            )
            .into());
        }
        if expected.starts_with("$ ") || expected.starts_with(PROMPT) {
            command = expected;
        }
    }
    match found.next().filter(|_| !skips) {
        None if lines.is_empty() => Err("the page has no session".into()),
        None => Ok(()),
        Some(line) => Err(format!("the session goes on with: {line}").into()),
    }
}
