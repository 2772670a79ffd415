//! Findings that a user has accepted.

use ptxrun_observe::base_name;
use wildmatch::WildMatch;

use crate::finding::{Check, Finding, Frame};

#[derive(Default)]
pub struct Suppressions(Vec<(Vec<Check>, WildMatch)>);

impl Suppressions {
    pub const DEFAULT: &str = include_str!("default.supp");

    /// An error starts with the number of its line.
    pub fn add(&mut self, text: &str) -> Result<(), String> {
        for (number, line) in (1..).zip(text.lines().map(str::trim)) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let (name, pattern) = (line.split_once(char::is_whitespace)).ok_or_else(|| {
                format!("{number}: expected a check and a pattern, as in `race my_kernel`")
            })?;
            let checks = if name == "*" { Ok(Check::ALL.into()) } else { Check::named(name) };
            self.0.push((
                checks.map_err(|cause| format!("{number}: {cause}"))?,
                WildMatch::new(pattern.trim()),
            ));
        }
        Ok(())
    }

    pub(super) fn matches(&self, finding: &Finding) -> bool {
        let frames = finding.events.iter().flat_map(|event| &event.stack);
        let names: Vec<_> = frames.flat_map(names).chain([finding.message.clone()]).collect();
        let mut patterns = self.0.iter().filter(|(checks, _)| checks.contains(&finding.check));
        patterns.any(|(_, pattern)| names.iter().any(|name| pattern.matches(name)))
    }
}

fn names(Frame { function, file, line, .. }: &Frame) -> Vec<String> {
    let files = file.iter().flat_map(|file| [file, base_name(file)]);
    let places = files.flat_map(|file| [file.into(), format!("{file}:{}", line.unwrap_or(0))]);
    places
        .chain([function.clone(), function.split('<').next().unwrap_or_default().into()])
        .collect()
}
