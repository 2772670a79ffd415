//! Unmodified programs and clients. Their sources are in `tests/dropin/`.

mod clients;
mod compilers;
mod devices;
mod hosts;
mod large;
mod programs;
mod refusals;
mod runtimes;

use libtest_mimic::Trial;

use crate::workshop::{self, Outcome, Test, Workshop};

pub fn trials() -> Vec<Trial> {
    let all = [
        programs::TESTS,
        runtimes::TESTS,
        hosts::TESTS,
        refusals::TESTS,
        devices::TESTS,
        large::TESTS,
        clients::TESTS,
        compilers::TESTS,
    ];
    workshop::trials("dropin", &all.concat())
}
