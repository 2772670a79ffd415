//! The debugger, the profiler and captures. Their kernels, sessions and clients are in `tests/debug/`.

mod capture;
mod profile;
mod session;
mod transcripts;
mod travel;

use std::fs;
use std::path::PathBuf;

use libtest_mimic::{Failed, Trial};

use crate::tools::{self, Build};
use crate::workshop::{self, Outcome, Test, Workshop};

const CLIENTS: &[Test] = &[
    ("debug::terminal", |shop| client(shop, "terminal")),
    ("debug::editor", |shop| client(shop, "editor")),
    ("profile::page", |shop| client(shop, "page")),
];

pub fn trials() -> Vec<Trial> {
    let clients = CLIENTS.iter().map(|&(name, test)| workshop::trial(name.into(), test));
    let kinds = [transcripts::trials, travel::trials, profile::trials, capture::trials];
    kinds.iter().flat_map(|kind| kind()).chain(clients).collect()
}

fn client(shop: &Workshop, name: &str) -> Outcome {
    furnish(shop)?;
    shop.passes(&format!("timeout 120 $TOOLS/clients/bin/python {name}.py")).map(drop)
}

/// Gives it the files of `tests/debug/`, `flow.cu` built with `-G` as `flow`, and the examples.
fn furnish(shop: &Workshop) -> Outcome {
    shop.run("cp -r $TESTS/debug/* $TESTS/../examples .")?;
    let flow = Build::DEBUG.compile("flow", include_str!("../../debug/flow.cu"))?;
    Ok(fs::hard_link(flow, shop.path("flow"))?)
}

/// A case of a self-checking program in `tests/cuda/`, in its first build.
#[derive(Clone)]
struct Case {
    program: String,
    source: String,
    name: String,
}

impl Case {
    fn all_of(programs: &[&str]) -> Vec<Self> {
        let chosen = tools::sources("cuda", "cu").into_iter().filter(|(_, it, _)| programs.contains(&&**it));
        let cases = |(_, program, source): (_, String, String)| {
            let case =
                |name: &str| Self { program: program.clone(), source: source.clone(), name: name.into() };
            crate::programs::cases(&source).map(case).collect::<Vec<_>>()
        };
        chosen.flat_map(cases).collect()
    }

    /// The program, and the flag for its device.
    fn build(&self) -> Result<(PathBuf, String), Failed> {
        let build = Build::wanted_by(&self.source)[0];
        Ok((build.compile(&self.program, &self.source)?, format!("--device={}", build.device)))
    }
}

impl std::fmt::Display for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}::{}", self.program, self.name)
    }
}
