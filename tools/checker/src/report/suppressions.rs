//! Findings that a user has accepted.

use ptxrun_observe::base_name;
use wildmatch::WildMatch;

use crate::finding::{Check, Finding, Frame, UnknownCheck};

/// Why a line of a suppressions file is refused. The message starts with the line's number.
#[derive(Debug, thiserror::Error)]
pub enum BadSuppression {
    #[error("{line}: expected a check and a pattern, as in `race my_kernel`")]
    MissingPattern { line: u32 },
    #[error("{line}: {cause}")]
    UnknownCheck { line: u32, cause: UnknownCheck },
}

#[derive(Default)]
pub struct Suppressions(Vec<(Vec<Check>, WildMatch)>);

impl Suppressions {
    pub const DEFAULT: &str = include_str!("default.supp");

    /// Adds the suppressions of a file, each a line with a check and a pattern.
    pub fn add(&mut self, text: &str) -> Result<(), BadSuppression> {
        for (number, line) in (1..).zip(text.lines().map(str::trim)) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let (name, pattern) = line
                .split_once(char::is_whitespace)
                .ok_or(BadSuppression::MissingPattern { line: number })?;
            let checks = if name == "*" { Ok(Check::ALL.into()) } else { Check::named(name) };
            self.0.push((
                checks.map_err(|cause| BadSuppression::UnknownCheck { line: number, cause })?,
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
