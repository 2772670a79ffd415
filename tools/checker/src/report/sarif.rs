//! The report as SARIF 2.1.0, which code hosts and editors show beside the source.

use serde_json::{Value, json};

use super::Report;
use crate::finding::{Check, Event, Finding, Frame, own_frame};
use ptxrun_observe::file_uri;

/// Returns a file's URI. It is relative to the working folder where it can be, since that is how a
/// code host knows the file.
fn uri(file: &str) -> String {
    let path = std::path::Path::new(file);
    let folder = std::env::current_dir().unwrap_or_default();
    file_uri(&path.strip_prefix(folder).unwrap_or(path).to_string_lossy())
}

/// Makes a SARIF message, in which braces would mark placeholders and brackets links.
fn message(text: &str) -> Value {
    json!({ "text": text.replace('{', "{{").replace('}', "}}").replace('[', "\\[").replace(']', "\\]") })
}

fn location(frame: &Frame) -> Value {
    let mut location = json!({ "logicalLocations": [{ "fullyQualifiedName": frame.function }] });
    if let Frame { file: Some(file), line: Some(line @ 1..), .. } = frame
        && std::path::Path::new(file).is_file()
    {
        location["physicalLocation"] =
            json!({ "artifactLocation": { "uri": uri(file) }, "region": { "startLine": line } });
    }
    location
}

fn result(finding: &Finding) -> Value {
    let describe = |it: &Event| {
        message(
            &it.thread.as_ref().map_or(it.what.clone(), |thread| format!("{thread}: {}", it.what)),
        )
    };
    let places = finding.events.iter().enumerate().filter_map(|(id, event)| {
        let mut place = location(own_frame(&event.stack)?);
        place["id"] = id.into();
        place["message"] = describe(event);
        Some(place)
    });
    let stacks = finding.events.iter().map(|event| {
        let frames: Vec<_> =
            event.stack.iter().map(|frame| json!({ "location": location(frame) })).collect();
        json!({ "message": describe(event), "frames": frames })
    });
    json!({
        "ruleId": finding.check.name(),
        "level": "error",
        "message": message(&finding.message),
        "occurrenceCount": finding.count,
        "locations": Vec::from_iter(places.clone().take(1)),
        "relatedLocations": Vec::from_iter(places.skip(1)),
        "stacks": Vec::from_iter(stacks),
    })
}

impl Report {
    pub fn to_sarif(&self) -> String {
        let rules = Check::ALL.iter().map(
            |check| json!({ "id": check.name(), "shortDescription": message(check.summary()) }),
        );
        let notes = self
            .unchecked
            .iter()
            .map(|reason| json!({ "level": "error", "message": message(reason) }));
        let run = json!({
            "tool": { "driver": { "name": "ptxrun", "version": env!("CARGO_PKG_VERSION"), "rules": Vec::from_iter(rules) } },
            "invocations": [{ "executionSuccessful": self.unchecked.is_empty(), "toolExecutionNotifications": Vec::from_iter(notes) }],
            "results": Vec::from_iter(self.findings.iter().map(result)),
        });
        format!("{:#}\n", json!({ "version": "2.1.0", "runs": [run] }))
    }
}
