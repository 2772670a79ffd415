//! With `PTXRUN_PERF_MAP=1`, tells `perf` the names of generated functions.

use std::fs::File;
use std::io::Write;
use std::sync::LazyLock;

static MAP: LazyLock<Option<File>> = LazyLock::new(|| {
    std::env::var("PTXRUN_PERF_MAP")
        .ok()
        .filter(|value| ["1", "true"].contains(&value.as_str()))?;
    let path = format!("/tmp/perf-{}.map", std::process::id());
    // The name is fixed and its folder is everyone's, so whatever is there must not be followed.
    let _absent = std::fs::remove_file(&path);
    let created = File::options().append(true).create_new(true).open(&path);
    created
        .inspect_err(|error| {
            drop(writeln!(std::io::stderr(), "ptxrun: cannot write {path}: {error}"))
        })
        .ok()
});

pub fn record(start: usize, bytes: usize, name: &str) {
    if let Some(mut map) = MAP.as_ref() {
        let _only_a_profile_suffers =
            map.write_all(format!("{start:x} {bytes:x} {name}\n").as_bytes());
    }
}
