//! The part of `doctor` that examines the device code in a program's files.

use std::fmt::Write;

use ptxrun_runtime::loading::{Demands, HostFile, Image};
use ptxrun_runtime::{Architecture, Device, DeviceChoice, Error, Survey, plain_name};
use rayon::prelude::*;

use super::{Findings, counted};

/// The most kernels that are listed for one problem. In a large library, thousands often share one.
const NAMES_SHOWN: usize = 20;

/// The result of examining one module.
#[derive(Default)]
struct ModuleSummary {
    /// The number of kernels, including those that cannot run.
    kernels: usize,
    /// The plain name of each kernel that cannot run, with the reason.
    refused: Vec<(String, Error)>,
}

/// Examines the device code of all the files together, since one device must run them all.
pub fn examine(device: &Device, files: &[(String, HostFile)], findings: &mut Findings) {
    let mut demands = Demands::default();
    let mut with_code = Vec::new();
    for (name, file) in files {
        match Image::registered_by(name, file.bytes()) {
            Ok(images) if images.is_empty() => {}
            Ok(images) => {
                images.iter().for_each(|image| demands.add(image));
                with_code.push((name, images));
            }
            Err(error) => findings.problems.push(format!("{name}: {error}")),
        }
    }
    let choice = device.options().device;
    let architecture = choice.or_else(|| demands.device());
    if choice == DeviceChoice::Auto && !(with_code.is_empty() && findings.facts.is_empty()) {
        findings.facts.push(format!("`--device auto` takes {architecture}"));
    }
    let survey = Survey::default();
    let examine_file = |(name, images): (_, Vec<_>)| {
        // Modules differ so much in size that a batch of them would keep one core busy at the end.
        let summaries = images
            .into_par_iter()
            .with_max_len(1)
            .map(|image| examine_module(device, architecture, &survey, image));
        (name, summaries.collect())
    };
    let all: Vec<(&String, _)> = with_code.into_par_iter().map(examine_file).collect();
    all.into_iter().for_each(|(name, summaries)| report(name, summaries, findings));
}

/// Loads a module, and finds the kernels in it that cannot run.
fn examine_module(
    device: &Device,
    architecture: Architecture,
    survey: &Survey,
    image: Image,
) -> ptxrun_runtime::Result<ModuleSummary> {
    let module = device.load_ptx(image.into_ptx(architecture)?, architecture, None)?;
    let refused =
        survey.refusals(&module)?.into_iter().map(|(name, error)| (plain_name(name), error));
    Ok(ModuleSummary { kernels: module.kernel_names().count(), refused: refused.collect() })
}

/// Adds the findings about one file's modules. Problems with the same cause become one.
fn report(
    file: &str,
    summaries: Vec<ptxrun_runtime::Result<ModuleSummary>>,
    findings: &mut Findings,
) {
    let modules = summaries.len();
    let mut all = ModuleSummary::default();
    let mut failures = Vec::new();
    for summary in summaries {
        match summary {
            Ok(summary) => {
                all.kernels += summary.kernels;
                all.refused.extend(summary.refused);
            }
            Err(error) => failures.push(error.to_string()),
        }
    }
    if all.kernels > all.refused.len() {
        let kernels = counted(all.kernels - all.refused.len(), "kernel");
        findings.facts.push(format!("{file} has PTX for {kernels} that ptxrun can run"));
    }
    for group in grouped(failures, String::clone) {
        let share = if modules > 1 {
            format!(", in {} of its {modules} modules", group.len())
        } else {
            "".into()
        };
        findings.problems.push(format!("{file}{share}: {}", group[0]));
    }
    for group in grouped(all.refused, |(_, error)| cause(error)) {
        let mut problem = group[0].1.to_string();
        if group.len() > 1 {
            let _ = write!(
                problem,
                "\nThe same stops {} of {file}:",
                counted(group.len() - 1, "more kernel")
            );
            for (name, _) in group[1..].iter().take(NAMES_SHOWN) {
                let _ = write!(problem, "\n  {name}");
            }
            problem.extend((group.len() - 1 > NAMES_SHOWN).then_some("\n  ..."));
        }
        findings.problems.push(problem);
    }
}

/// Returns the first line of an error, without the kernel's name.
fn cause(error: &Error) -> String {
    let message = error.to_string();
    let title = message.lines().next().unwrap_or_default();
    title.split_once(" cannot run: ").map_or(title, |(_, cause)| cause).into()
}

/// Groups the items that have equal keys. Each group keeps the order of its items.
fn grouped<T>(items: Vec<T>, key: impl Fn(&T) -> String) -> impl Iterator<Item = Vec<T>> {
    let mut groups = std::collections::BTreeMap::<_, Vec<_>>::new();
    items.into_iter().for_each(|item| groups.entry(key(&item)).or_default().push(item));
    groups.into_values()
}
