//! Each `CASE` of the self-checking programs in `tests/cuda/`, in each build.

use std::sync::Arc;

use std::path::PathBuf;

use libtest_mimic::{Failed, Trial};

use crate::tools::{self, Build};

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for (_, program, source) in tools::sources("cuda", "cu") {
        let source: Arc<str> = source.into();
        for case in cases(&source) {
            for engine in tools::engines_and_default() {
                for build in Build::wanted_by(&source) {
                    let name = format!("cuda::{program}::{case}::{}::{engine}", build.name);
                    let program = program.clone();
                    let source = source.clone();
                    let case = case.to_owned();
                    let run = move || {
                        tools::expect_pass_on(
                            build.device,
                            engine,
                            &build.compile(&program, &source)?,
                            &[case],
                        )
                    };
                    trials.push(Trial::test(name, run));
                }
            }
        }
    }
    trials
}

pub fn cases(source: &str) -> impl Iterator<Item = &str> {
    source.lines().filter_map(|line| Some(line.strip_prefix("CASE(")?.split_once(')')?.0))
}

/// A case of a self-checking program in `tests/cuda/`, in its first build.
#[derive(Clone)]
pub struct Case {
    program: String,
    source: String,
    pub name: String,
}

impl Case {
    pub fn all_of(programs: &[&str]) -> Vec<Self> {
        let chosen =
            tools::sources("cuda", "cu").into_iter().filter(|(_, it, _)| programs.contains(&&**it));
        let cases = |(_, program, source): (_, String, String)| {
            let case = |name: &str| Self {
                program: program.clone(),
                source: source.clone(),
                name: name.into(),
            };
            self::cases(&source).map(case).collect::<Vec<_>>()
        };
        chosen.flat_map(cases).collect()
    }

    /// The program, and the flag for its device.
    pub fn build(&self) -> Result<(PathBuf, String), Failed> {
        let build = Build::wanted_by(&self.source)[0];
        Ok((build.compile(&self.program, &self.source)?, format!("--device={}", build.device)))
    }
}

impl std::fmt::Display for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}::{}", self.program, self.name)
    }
}
