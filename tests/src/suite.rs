//! Runs the built `ptxrun` command on each engine. `tests/README.md` describes each kind of test.

mod api;
mod cache;
mod check;
mod contract;
mod coverage;
mod dropin;
mod files;
mod frameworks;
mod gotos;
mod instructions;
mod interim;
mod kernels;
mod libraries;
mod manners;
mod matrices;
mod mutated;
mod observers;
mod on_gpu;
mod passes;
mod programs;
mod seeds;
mod tools;
mod workshop;

fn main() {
    // The user's cache would hide the compiler from the tests, and so would the emulator.
    for (variable, value) in [("PTXRUN_CACHE", "off"), ("PTXRUN_COMPILE", "always")] {
        // SAFETY: no other thread has started yet.
        unsafe { std::env::set_var(variable, value) };
    }
    let trials = [
        // The long ones come first, so that all cores finish together.
        mutated::trials,
        frameworks::trials,
        libraries::trials,
        dropin::trials,
        coverage::trials,
        contract::trials,
        manners::trials,
        cache::trials,
        interim::trials,
        on_gpu::trials,
        api::trials,
        observers::trials,
        files::trials,
        programs::trials,
        gotos::trials,
        instructions::trials,
        passes::trials,
        matrices::trials,
        check::trials,
        kernels::trials,
    ];
    let trials = trials.iter().flat_map(|kind| kind()).collect();
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials).exit();
}
