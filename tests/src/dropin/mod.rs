//! Unmodified programs and clients. Their sources are in `tests/dropin/`.

mod clients;
mod compilers;
mod hosts;
mod programs;
mod refusals;
mod runtimes;

use libtest_mimic::Trial;

use crate::workshop::{self, Outcome, Test, Workshop};

pub fn trials() -> Vec<Trial> {
    workshop::trials(
        "dropin",
        &[programs::TESTS, runtimes::TESTS, hosts::TESTS, refusals::TESTS, clients::TESTS, compilers::TESTS]
            .concat(),
    )
}
