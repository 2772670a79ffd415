//! Reads source text, and formats the names, lines and lanes that several tools print.

use std::path::Path;

use ptxrun_machine::lanes_of;
use ptxrun_runtime::plain_name;

/// Reads a source file or a script, as UTF-8 unless a byte order mark says otherwise. All line
/// endings become `\n`.
pub fn read_text(path: impl AsRef<Path>) -> std::io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&std::fs::read(path)?).0.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Returns a path without its folders.
pub fn base_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// Returns a function's name as its source has it, without the namespace that nvcc makes up for
/// static functions.
pub fn source_name(mangled: &str) -> String {
    let plain = plain_name(mangled);
    plain
        .strip_prefix("_INTERNAL_")
        .and_then(|rest| rest.split_once("::"))
        .map_or(&*plain, |(_, own)| own)
        .into()
}

/// Formats a range of lines, such as `a.cu:3` or `a.cu:3-8`.
pub fn line_range(path: &str, first: u32, last: u32) -> String {
    let name = base_name(path);
    if first == last { format!("{name}:{first}") } else { format!("{name}:{first}-{last}") }
}

/// Formats a mask of lanes, such as `0-3,8`.
pub fn lane_ranges(lanes: u32) -> String {
    let lanes: Vec<_> = lanes_of(lanes).collect();
    let range = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    lanes.chunk_by(|a, b| a + 1 == *b).map(range).collect::<Vec<_>>().join(",")
}
