//! The fuzzer's targets, on inputs that fixed seeds make from its first ones.

use std::fs;

use libtest_mimic::Trial;
use ptxrun_fuzz::{TARGETS, Target, mutate_bytes, mutate_words, unpack_capture};

use crate::seeds;
use crate::workshop::{self, Outcome, Workshop};

pub fn trials() -> Vec<Trial> {
    let all = |shop: &Workshop| {
        shop.run(r#"$TESTS/fuzz/seeds . $CUDA13 $PTXRUN"#)?;
        TARGETS.iter().try_for_each(|target| run(shop, target))
    };
    vec![workshop::trial("mutated::every_target".into(), all)]
}

fn run(shop: &Workshop, target: &Target) -> Outcome {
    let mut paths: Vec<_> = fs::read_dir(shop.path(target.name))?
        .map(|it| Ok(it?.path()))
        .collect::<std::io::Result<_>>()?;
    paths.sort();
    let seeds = seeds::requested("PTXRUN_TEST_MUTANTS", 1000);
    let mut valid = 0;
    for seed in seeds.clone() {
        let mut dice = fastrand::Rng::with_seed(seed);
        let mut input = fs::read(&paths[dice.usize(..paths.len())])?;
        if target.name == "capture" && dice.u8(..10) > 0 {
            input = unpack_capture(&input);
        }
        for _ in 0..dice.u8(1..3) {
            input = if dice.u8(..100) < target.by_words { mutate_words } else { mutate_bytes }(
                &input, &mut dice,
            );
        }
        // What is left here after a failure is its cause.
        fs::write(shop.path(&format!("{}.input", target.name)), &input)?;
        valid += u64::from((target.run)(&input));
    }
    let count = seeds.end - seeds.start;
    let is_mixed = (count / 20..count).contains(&valid);
    if is_mixed {
        Ok(())
    } else {
        Err(format!("{valid} of {count} inputs to {} are valid", target.name).into())
    }
}
