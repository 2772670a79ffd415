//! Runs the built `ptxrun` command on each engine. `tests/README.md` describes each kind of test.

mod api;
mod check;
mod coverage;
mod dropin;
mod files;
mod gotos;
mod instructions;
mod kernels;
mod matrices;
mod observers;
mod passes;
mod programs;
mod seeds;
mod tools;
mod workshop;

fn main() {
    let trials = [
        files::trials,
        programs::trials,
        gotos::trials,
        instructions::trials,
        kernels::trials,
        passes::trials,
        matrices::trials,
        dropin::trials,
        coverage::trials,
        api::trials,
        check::trials,
        observers::trials,
    ];
    let trials = trials.iter().flat_map(|kind| kind()).collect();
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials).exit();
}
