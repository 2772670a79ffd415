//! Checks the library's source against the headers of both toolkits.
//!
//! A line that gives a number and ends in a comment of CUDA's names says that each name has that
//! value. A `repr(C)` struct whose comment starts with CUDA's names says that it has their size,
//! and a field's comment names the member of the first that it lies at.

use std::collections::HashSet;
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use libtest_mimic::{Failed, Trial};

use crate::tools;

/// It counts the attributes, so it grows.
const VARYING: &str = "CU_DEVICE_ATTRIBUTE_MAX";

pub fn trials() -> Vec<Trial> {
    [12, 13]
        .map(|major| Trial::test(format!("host::headers::cuda{major}"), move || check(major)))
        .into()
}

fn read_all(folder: &Path, text: &mut String) -> Result<(), Failed> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() { read_all(&path, text)? } else { *text += &fs::read_to_string(path)? }
    }
    Ok(())
}

fn is_cuda_name(word: &str) -> bool {
    (word.starts_with("cuda") || word.starts_with("CU"))
        && word.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// Each name with its value.
fn constants(source: &str) -> impl Iterator<Item = (&str, &str)> {
    source.lines().filter_map(|line| line.split_once(" // ")).flat_map(|(code, names)| {
        let value = if code.contains("const ") {
            code.split_once("= ").map_or("", |halves| halves.1)
        } else {
            code
        };
        let value = value.trim().split([';', ' ', '.']).next().unwrap_or_default();
        let is_claim = value.starts_with(|c: char| c == '-' || c.is_ascii_digit())
            && names.split(' ').all(is_cuda_name);
        names.split(' ').filter(move |_| is_claim).map(move |name| (name, value))
    })
}

struct Mirror<'a> {
    name: &'a str,
    originals: Vec<&'a str>,
    /// It leaves out the original's last members.
    is_prefix: bool,
    /// Each with its type and the member that it claims to be.
    fields: Vec<(&'a str, Option<&'a str>)>,
}

fn mirrors(source: &str) -> impl Iterator<Item = Mirror<'_>> {
    source.split("\n\n").filter(|item| item.contains("#[repr(C)]")).filter_map(|item| {
        let comment = item.lines().next()?;
        let (name, body) = item.split_once("struct ")?.1.split_once(" {\n")?;
        let fields =
            body.lines().filter(|line| !line.trim().starts_with("///")).filter_map(|line| {
                let (code, member) = line
                    .split_once(" // ")
                    .map_or((line, None), |(code, member)| (code, Some(member)));
                Some((code.split_once(": ")?.1.trim().strip_suffix(',')?, member))
            });
        let originals: Vec<&str> =
            comment.split('`').skip(1).step_by(2).filter(|word| is_cuda_name(word)).collect();
        let is_prefix = comment.contains("The start of");
        let fields: Vec<_> = fields.collect();
        let is_claim = !originals.is_empty() && fields.iter().any(|field| field.1.is_some());
        is_claim.then_some(Mirror { name, originals, is_prefix, fields })
    })
}

/// A C++ type with the layout of a Rust one.
fn translate(rust: &str, mirrors: &[Mirror]) -> String {
    if let Some((element, length)) =
        rust.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')?.rsplit_once("; "))
    {
        return format!("std::array<{}, {length}>", translate(element, mirrors));
    }
    let is_pointer =
        ["*", "List<", "Option<", "Arguments", "Extra"].iter().any(|start| rust.starts_with(start));
    match mirrors.iter().find(|mirror| mirror.name == rust) {
        // Its own test shows that it is like its original.
        Some(mirror) => mirror.originals[0].into(),
        None if is_pointer => "void *".into(),
        None => rust.into(),
    }
}

/// C++ statements. What CUDA 12 lacks is left out for it, but CUDA 13 must have every name.
fn claims(source: &str, has: impl Fn(&str) -> bool) -> Result<String, Failed> {
    let mut text = String::new();
    let mirrors: Vec<Mirror> = mirrors(source).collect();
    for (name, value) in constants(source).filter(|(name, _)| has(name)) {
        writeln!(text, "EQUAL({name}, {value});")?;
    }
    for mirror in mirrors.iter().filter(|mirror| has(mirror.originals[0])) {
        let fields = mirror.fields.iter().zip(0..);
        let members: Vec<_> = fields
            .clone()
            .map(|(field, at)| format!("{} f{at};", translate(field.0, &mirrors)))
            .collect();
        writeln!(text, "{{ struct {} {{ {} }};", mirror.name, members.concat())?;
        for original in mirror.originals.iter().filter(|original| has(original)) {
            let relation = if mirror.is_prefix { "<=" } else { "==" };
            writeln!(text, "EQUAL(sizeof({}) {relation} sizeof({original}), true);", mirror.name)?;
        }
        for (member, at) in fields.filter_map(|(field, at)| Some((field.1?, at))) {
            writeln!(
                text,
                "EQUAL(offsetof({}, {member}), offsetof({}, f{at}));",
                mirror.originals[0], mirror.name
            )?;
        }
        text += "}\n";
    }
    if text.lines().count() < 300 {
        Err("the source's claims were not found".into())
    } else {
        Ok(text)
    }
}

fn check(major: u32) -> Result<(), Failed> {
    let toolkit = tools::toolkit()?;
    let root = if major == 12 {
        toolkit.with_file_name("cuda12").join("targets/x86_64-linux")
    } else {
        toolkit
    };
    let mut source = String::new();
    let mut headers = String::new();
    read_all(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../cuda/api/src"), &mut source)?;
    for header in ["cuda.h", "driver_types.h"] {
        headers += &fs::read_to_string(root.join("include").join(header))?;
    }
    let words: HashSet<&str> = headers.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let claims = claims(&source, |name| major == 13 || (words.contains(name) && name != VARYING))?;
    let program = tools::kept_file("headers", &format!("cuda{major}"))?;
    let file = program.with_extension("cpp");
    fs::write(&file, include_str!("headers.cpp").replace("CLAIMS", &claims))?;
    let mut compiler = Command::new("c++");
    compiler
        .arg(file)
        .arg("-I")
        .arg(root.join("include"))
        .arg(root.join(format!("lib/libcudart.so.{major}")));
    tools::succeed(compiler.arg("-o").arg(&program))?;
    tools::expect_pass_on("sm_90", "jit", &program, &[])
}
