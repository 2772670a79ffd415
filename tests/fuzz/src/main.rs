//! Gives libFuzzer the target that `PTXRUN_FUZZ_TARGET` names. `tests/fuzz/run` builds and starts
//! it.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use ptxrun_capture::is_capture;
use ptxrun_fuzz::{TARGETS, Target, mutate_words, unpack_capture};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("PTXRUN_FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("PTXRUN_FUZZ_TARGET names a target")
});

fuzz_target!(|input: &[u8]| {
    (TARGET.run)(input);
});

fuzz_mutator!(|buffer: &mut [u8], length: usize, room: usize, seed: u32| {
    let mut dice = fastrand::Rng::with_seed(seed.into());
    let input = &buffer[..length];
    let mutant = if dice.u8(..100) >= TARGET.by_words {
        return fuzzer_mutate(buffer, length, room);
    } else if is_capture(input) && (TARGET.run)(input) {
        unpack_capture(input)
    } else {
        mutate_words(input, &mut dice)
    };
    let length = mutant.len().min(room);
    buffer[..length].copy_from_slice(&mutant[..length]);
    length
});
