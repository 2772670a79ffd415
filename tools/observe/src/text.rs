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

/// Whether a source file belongs to the CUDA toolkit, CUTLASS, the system or an installed Python
/// package, and so is rarely where a user's bug is.
pub fn is_library(path: &str) -> bool {
    const FOLDERS: [&str; 6] = [
        "/include/cute/",
        "/include/cutlass/",
        "/usr/include/",
        "/include/c++/",
        "/lib/python3",
        "/dist-packages/",
    ];
    // nvcc names its headers by a path that starts from its own folder.
    const OF_TOOLKIT: [&str; 3] = ["/bin/../", "/bin//../", "/cccl/"];
    let has = |part: &&str| path.contains(part);
    FOLDERS.iter().any(has) || path.contains("/include/") && OF_TOOLKIT.iter().any(has)
}

/// Leaves out the most deeply nested template arguments of a name, until it fits on a line.
pub fn short_name(name: &str) -> String {
    const MAX_LENGTH: usize = 100;
    let up_to = |limit: usize| {
        let mut short = String::new();
        let mut depth = 0_usize;
        for character in name.chars() {
            depth = depth.saturating_sub(usize::from(character == '>'));
            short.extend((depth <= limit).then_some(character));
            short.push_str(if character == '<' && depth == limit { "..." } else { "" });
            depth += usize::from(character == '<');
        }
        short
    };
    let mut forms = [usize::MAX, 3, 2, 1].into_iter().map(up_to);
    forms.find(|form| form.len() <= MAX_LENGTH).unwrap_or_else(|| up_to(0))
}

/// Returns the URI of a file, which is a relative one for a relative path.
pub fn file_uri(path: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    format!("{scheme}{}", percent_encoding::utf8_percent_encode(path, RESERVED))
}
