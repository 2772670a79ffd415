//! The debugger, the profiler and captures. Their kernels, sessions and clients are in
//! `tests/debug/`.

mod capture;
mod profile;
mod session;
mod transcripts;
mod travel;

use std::fs;

use libtest_mimic::Trial;

use crate::programs::Case;
use crate::tools::Build;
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
