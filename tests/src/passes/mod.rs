//! `ptxrun opt` and `ptxrun extract` on the other kinds of test: `ptxas` must take what they write,
//! and it must pass as the original does.

mod structure;

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use libtest_mimic::{Failed, Trial};

use crate::seeds::{self, Dice};
use crate::tools::{self, Build};
use crate::{gotos, kernels, programs};

const PASSES: [&str; 7] = [
    "structurize",
    "inline",
    "simplify-cfg",
    "constant-fold",
    "dead-code",
    "common-subexpressions",
    "if-convert",
];
/// The programs of `tests/cuda/` that go through the passes. They have one module, and load no
/// other.
const ABOUT_KERNELS: &[&str] =
    &["barriers", "control", "maths", "memory", "progress", "services", "warps"];
/// Every pass, some twice, in an order that the test's name decides.
const SHUFFLED: &str = "shuffled";

pub fn trials() -> Vec<Trial> {
    let mut trials = vec![
        Trial::test("extract::thrust_sort", extract_thrust_sort),
        Trial::test("opt::programs_run_the_swapped_ptx", programs_run_the_swapped_ptx),
    ];
    let seeds: Vec<_> = seeds::requested("PTXRUN_TEST_GOTOS", 20).collect();
    for unit in seeds.chunks(gotos::PROGRAMS_IN_A_UNIT) {
        let name = format!("gotos{}", unit[0]);
        let source = gotos::translation_unit(unit);
        let cases: Vec<_> = unit.iter().map(|seed| format!("seed{seed}")).collect();
        for build in [Build::OPTIMISED, Build::DEBUG] {
            for pipeline in PASSES.into_iter().chain([SHUFFLED]) {
                trials.push(program_trial("goto", &name, &source, cases.clone(), build, pipeline));
            }
        }
    }
    let programs = tools::sources("cuda", "cu");
    for (_, name, source) in
        programs.iter().filter(|(_, name, _)| ABOUT_KERNELS.contains(&name.as_str()))
    {
        let cases: Vec<_> = programs::cases(source).map(String::from).collect();
        for build in Build::wanted_by(source) {
            trials.push(program_trial("cuda", name, source, cases.clone(), build, SHUFFLED));
        }
    }
    for (_, name, text) in tools::sources("ptx", "ptx") {
        if !text.contains("// status:") {
            trials.push(file_trial(format!("opt::file::{name}"), move || text));
        }
    }
    for seed in seeds::requested("PTXRUN_TEST_KERNELS", 40) {
        trials.push(file_trial(format!("opt::kernel::{seed}"), move || kernels::generate(seed)));
    }
    trials
}

fn shuffled(test: &str) -> String {
    let mut hasher = DefaultHasher::new();
    test.hash(&mut hasher);
    let dice = Dice::new(hasher.finish());
    let mut passes =
        [&PASSES[..], &[dice.pick(&PASSES), dice.pick(&PASSES), dice.pick(&PASSES)]].concat();
    passes.sort_by_cached_key(|_| dice.bits());
    passes.join(",")
}

/// Gives the file that `ptxrun opt` wrote, which `ptxas` has accepted.
fn optimise(test: &str, input: &Path, passes: &str) -> Result<PathBuf, Failed> {
    let output = tools::kept_file("optimised", &format!("{}.ptx", test.replace("::", "-")))?;
    let mut command = tools::ptxrun()?;
    tools::succeed(
        command
            .arg("opt")
            .arg(input)
            .args(["--verify-each", "--passes", passes, "-o"])
            .arg(&output),
    )?;
    let context = |failed: Failed| format!("{command:?}\n{}", failed.message().unwrap_or_default());
    tools::assemble("optimised.ptx", &fs::read_to_string(&output)?).map_err(context)?;
    Ok(output)
}

fn program_trial(
    kind: &str,
    name: &str,
    source: &str,
    cases: Vec<String>,
    build: Build,
    pipeline: &str,
) -> Trial {
    let test = format!("opt::{kind}::{name}::{}::{pipeline}", build.name);
    let passes = if pipeline == SHUFFLED { shuffled(&test) } else { pipeline.into() };
    let name = name.to_owned();
    let source = source.to_owned();
    Trial::test(test.clone(), move || {
        let program = build.compile(&name, &source)?;
        let ptx = optimise(&test, &program, &passes)?;
        if passes == "structurize" {
            structure::check(&tools::ptx_of(&program)?, &fs::read_to_string(&ptx)?)?;
        }
        cases.iter().try_for_each(|case| run_swapped(build, &program, &ptx, case))
    })
}

/// Runs a self-checking program on other PTX than it was built with.
fn run_swapped(build: Build, program: &Path, ptx: &Path, case: &str) -> Result<(), Failed> {
    let library = tools::shared_library("swap.cpp", include_str!("swap.cpp"))?;
    let arguments = [
        format!("LD_PRELOAD={}", library.display()),
        format!("SWAPPED_PTX={}", ptx.display()),
        program.display().to_string(),
        case.into(),
    ];
    tools::expect_pass_on(build.device, "emulator", Path::new("env"), &arguments)
}

fn programs_run_the_swapped_ptx() -> Result<(), Failed> {
    let seeds: Vec<_> = (0..gotos::PROGRAMS_IN_A_UNIT as u64).collect();
    let program = Build::OPTIMISED.compile("gotos0", &gotos::translation_unit(&seeds))?;
    let wrong = tools::kept_file("optimised", "wrong.ptx")?;
    fs::write(&wrong, tools::ptx_of(&program)?.replace("add.s64", "sub.s64"))?;
    run_swapped(Build::OPTIMISED, &program, &wrong, "seed0")
        .map_or(Ok(()), |()| Err("the program ran its own PTX".into()))
}

fn file_trial(test: String, text: impl FnOnce() -> String + Send + 'static) -> Trial {
    Trial::test(test.clone(), move || {
        let original =
            tools::kept_file("unoptimised", &format!("{}.ptx", test.replace("::", "-")))?;
        let text = text();
        fs::write(&original, &text)?;
        let expected = tools::first_buffer("emulator", &original)?;
        for (name, passes) in [("structurize", "structurize".into()), (SHUFFLED, shuffled(&test))] {
            let ptx = optimise(&format!("{test}::{name}"), &original, &passes)?;
            if name == "structurize" {
                structure::check(&text, &fs::read_to_string(&ptx)?)?;
            }
            for engine in tools::ENGINES {
                if tools::first_buffer(engine, &ptx)? != expected {
                    return Err(format!(
                        "after {passes}, {} differs on the {engine}",
                        ptx.display()
                    )
                    .into());
                }
            }
        }
        Ok(())
    })
}

fn extract_thrust_sort() -> Result<(), Failed> {
    let program = Build::OPTIMISED.compile("sort", include_str!("sort.cu"))?;
    let extract = |arguments: &[&str]| -> Result<String, Failed> {
        Ok(String::from_utf8(
            tools::succeed(tools::ptxrun()?.arg("extract").arg(&program).args(arguments))?.stdout,
        )?)
    };
    let listing = extract(&[])?;
    if listing.lines().count() != tools::ptx_of(&program)?.matches(".entry ").count()
        || !listing.contains("Sort")
    {
        return Err(format!("not all kernels are listed:\n{listing}").into());
    }
    for line in listing.lines() {
        let name = line.rsplit('(').next().unwrap_or(line).trim_end_matches(')');
        let ptx = extract(&["--kernel", name])?;
        if ptx.matches(".entry ").count() != 1 || !ptx.contains(name) {
            return Err(format!("{name} is not alone in its module").into());
        }
        tools::assemble("extracted.ptx", &ptx)?;
    }
    Ok(())
}
