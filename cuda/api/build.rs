//! Makes the library pass for NVIDIA's with the dynamic loader, with every name in `names/`. The
//! tables that `calls/entry_points.rs` reads are made here too.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;

use ptxrun_link::{fallbacks, link, pass_to_linker, provisions, write};

const SONAME_12: &str = "libcudart.so.12";
const SONAME_13: &str = "libcudart.so.13";

/// A function that callers of this release and later ones mean by a name.
struct EntryPoint {
    name: String,
    release: u32,
    per_thread: bool,
    function: String,
}

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=names");
    let runtime = read("names/runtime.txt", runtime_entry_points)?;
    let driver = read("names/driver.txt", driver_entry_points)?;
    let functions: BTreeSet<_> =
        runtime.iter().chain(&driver).map(|entry| &*entry.function).collect();

    let assembly =
        [fallbacks(&functions), table("runtime", &runtime), table("driver", &driver)].concat();
    write("entry_points.s", &assembly)?;
    // Each of our threads starts in `state/sanitizers.rs`.
    pass_to_linker("--wrap=pthread_create");
    // The cache of compiled code tells builds apart by this, and not every linker adds it.
    pass_to_linker("--build-id");
    link(&[SONAME_13, SONAME_12], &functions, &linker_script(&functions, &runtime))
}

fn read(
    path: &str, parse: fn(&str, &[&str]) -> Vec<EntryPoint>,
) -> std::io::Result<Vec<EntryPoint>> {
    let mut entries = Vec::new();
    for line in fs::read_to_string(path)?.lines().filter(|line| !line.starts_with('#')) {
        let words: Vec<_> = line.split(' ').collect();
        entries.extend(parse(words[0], &words[1..]));
    }
    entries.sort_by(|a, b| (&a.name, a.release).cmp(&(&b.name, b.release)));
    Ok(entries)
}

fn runtime_entry_points(base: &str, marks: &[&str]) -> Vec<EntryPoint> {
    let suffixes =
        marks.iter().filter(|mark| mark.starts_with("pt")).map(|mark| format!("_{mark}"));
    let variants: &[_] =
        if marks.contains(&"cuda12") { &[(12000, "_cuda12"), (13000, "")] } else { &[(12000, "")] };
    let forms = |suffix: String| {
        variants.iter().map(move |&(release, variant)| EntryPoint {
            name: format!("{base}{suffix}"),
            release,
            per_thread: false,
            function: format!("{base}{variant}{suffix}"),
        })
    };
    suffixes.chain([String::new()]).flat_map(forms).collect()
}

fn driver_entry_points(name: &str, releases: &[&str]) -> Vec<EntryPoint> {
    let parse = |word: &&str| {
        let (release, suffix) = word.split_at(word.find('_').unwrap_or(word.len()));
        (release.parse::<u32>().expect("a release number"), suffix.to_owned())
    };
    let releases: Vec<_> = releases.iter().map(parse).collect();
    let entry = |(release, suffix): &(u32, String)| {
        let function =
            match releases.iter().filter(|it| it.1.is_empty() && it.0 <= *release).count() {
                0 | 1 => format!("{name}{suffix}"),
                variant => format!("{name}_v{variant}{suffix}"),
            };
        EntryPoint {
            name: name.into(),
            release: *release,
            per_thread: !suffix.is_empty(),
            function,
        }
    };
    releases.iter().map(entry).collect()
}

/// Offsets in place of pointers, so that a process that uses no CUDA has nothing to relocate.
fn table(api: &str, entries: &[EntryPoint]) -> String {
    let symbol = format!("ptxrun_{api}_entry_points");
    let mut text = format!(
        ".pushsection .rodata.{symbol}, \"a\"\n.balign 4\n.globl {symbol}\n.hidden {symbol}\n\
         {symbol}: .long {}\n",
        entries.len()
    );
    for (index, EntryPoint { release, per_thread, function, .. }) in entries.iter().enumerate() {
        let per_thread = u8::from(*per_thread);
        let _ = writeln!(text, ".long .L{api}{index} - ., {function} - ., {release}, {per_thread}");
    }
    for (index, entry) in entries.iter().enumerate() {
        let _ = writeln!(text, ".L{api}{index}: .asciz \"{}\"", entry.name);
    }
    text + ".popsection\n"
}

fn linker_script(functions: &BTreeSet<&str>, runtime: &[EntryPoint]) -> String {
    let mut text = String::new();
    // The loader takes the first symbol that fits, and one without a version fits all callers.
    // `EXTERN` puts these ahead of those.
    for EntryPoint { name, function, .. } in
        runtime.iter().filter(|entry| entry.name != entry.function)
    {
        let _ = writeln!(text, "EXTERN(\"{name}@{SONAME_12}\")");
        let _ = writeln!(text, "PROVIDE({function} = missing_{function});");
        let _ = writeln!(text, "\"{name}@{SONAME_12}\" = {function};");
    }
    text + &provisions(functions.iter().copied().filter(|function| !function.contains("_cuda12")))
}
