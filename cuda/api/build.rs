//! Makes the library pass for NVIDIA's with the dynamic loader.
//!
//! Every name in `names/` is exported. The linker gives one that the crate does not define a
//! fallback, which reports it. The tables that `calls/entry_points.rs` reads are made here too.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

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
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let runtime = read("names/runtime.txt", runtime_entry_points)?;
    let driver = read("names/driver.txt", driver_entry_points)?;
    let functions: BTreeSet<_> =
        runtime.iter().chain(&driver).map(|entry| &*entry.function).collect();

    let assembly =
        [fallbacks(&functions), table("runtime", &runtime), table("driver", &driver)].concat();
    write(&out, "entry_points.s", assembly)?;
    let exports = format!("{{ global: {}; }};", Vec::from_iter(functions.clone()).join("; "));
    // Programs import each symbol with the soname as its version. An empty node satisfies the
    // loader. It gives the symbols of the first node to a file that asks for no version, so CUDA
    // 12's must not be that.
    let versions = format!("{SONAME_13} {{}}; {SONAME_12} {{}};");
    for argument in [
        &format!("-soname={SONAME_13}"),
        &format!("--version-script={}", write(&out, "exports.map", exports)?),
        &format!("--version-script={}", write(&out, "versions.map", versions)?),
        &write(&out, "symbols.ld", linker_script(&functions, &runtime))?,
        // The tables must hold our functions, whatever else in the process has their names.
        "-Bsymbolic",
        // Each of our threads starts in `state/sanitizers.rs`.
        "--wrap=pthread_create",
        // Worker threads run the library's code until the process ends.
        "-znodelete",
        // The library looks beside itself for its other names, ahead of LD_LIBRARY_PATH.
        "-rpath=$ORIGIN",
        "--disable-new-dtags",
    ] {
        println!("cargo::rustc-cdylib-link-arg=-Xlinker");
        println!("cargo::rustc-cdylib-link-arg={argument}");
    }
    Ok(())
}

fn read(
    path: &str,
    parse: fn(&str, &[&str]) -> Vec<EntryPoint>,
) -> std::io::Result<Vec<EntryPoint>> {
    let mut entries = Vec::new();
    for line in fs::read_to_string(path)?.lines().filter(|line| !line.starts_with('#')) {
        let words: Vec<_> = line.split(' ').collect();
        entries.extend(parse(words[0], &words[1..]));
    }
    entries.sort_by(|a, b| (&a.name, a.release).cmp(&(&b.name, b.release)));
    Ok(entries)
}

fn write(folder: &Path, name: &str, text: String) -> std::io::Result<String> {
    fs::write(folder.join(name), text).map(|()| folder.join(name).display().to_string())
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

/// Each passes its name to the function that the assembly's `{report}` operand gives.
fn fallbacks(functions: &BTreeSet<&str>) -> String {
    let mut text = String::new();
    for function in functions {
        let _ = writeln!(
            text,
            ".pushsection .text.missing_{function}, \"ax\"\n\
             .globl missing_{function}\n.hidden missing_{function}\n.type missing_{function}, @function\n\
             missing_{function}: lea rdi, [rip + 2f]\njmp {{report}}\n\
             2: .asciz \"{function}\"\n.popsection"
        );
    }
    text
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
    for function in functions.iter().filter(|function| !function.contains("_cuda12")) {
        let _ = writeln!(text, "PROVIDE({function} = missing_{function});");
    }
    text
}
