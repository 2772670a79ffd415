//! Demangles the names of functions, and finds the kernel that a user means by a name.

use std::collections::HashSet;

use cpp_demangle::{DemangleOptions, Symbol};

use crate::{Error, Result};

/// A message lists at most this many kernels, since a library may have tens of thousands.
const MAX_LISTED: usize = 50;

/// Returns the one of a file's kernel names that `wanted` stands for, mangled or plain, or else the
/// only one.
pub fn choose_kernel<'a>(
    file: &str,
    names: impl IntoIterator<Item = &'a str>,
    wanted: Option<&str>,
) -> Result<&'a str> {
    let mut seen = HashSet::new();
    let all: Vec<_> = names.into_iter().filter(|&name| seen.insert(name)).collect();
    if let Some(exact) = all.iter().find(|&&name| Some(name) == wanted) {
        return Ok(exact);
    }
    let matches: Vec<_> = all
        .iter()
        .copied()
        .filter(|name| wanted.is_none_or(|wanted| is_called(name, wanted)))
        .collect();
    Err(Error::NotFound(match (wanted, &matches[..]) {
        (_, [only]) => return Ok(only),
        _ if all.is_empty() => format!("{file} has no kernel"),
        (Some(wanted), []) => format!("{file} has no kernel named {wanted}. It has:{}", list(&all)),
        (Some(wanted), _) => {
            format!("{file} has several kernels named {wanted}:{}", list(&matches))
        }
        (None, _) => format!("{file} has several kernels, so name one:{}", list(&all)),
    }))
}

/// Whether `wanted` names the function with this mangled name. It may leave out namespaces and
/// template arguments, so `sum` names `ops::sum<float>`.
pub fn is_called(name: &str, wanted: &str) -> bool {
    let [plain, wanted] =
        [plain_name(name), without_abi_tags(wanted)].map(|name| name.replace(' ', ""));
    let template = plain.split('<').next().unwrap_or_default();
    let qualified = format!("::{wanted}");
    name == wanted
        || [&plain, template].iter().any(|name| *name == wanted || name.ends_with(&qualified))
}

fn list(names: &[&str]) -> String {
    let line = |name: &&str| match plain_name(name) {
        plain if plain == *name => format!("\n  {name}"),
        plain => format!("\n  {plain}  ({name})"),
    };
    let mut lines: String = names.iter().take(MAX_LISTED).map(line).collect();
    if names.len() > MAX_LISTED {
        lines += &format!(
            "\n  and {} more, which `ptxrun extract FILE` lists",
            names.len() - MAX_LISTED
        );
    }
    lines
}

/// Returns a C++ function's name as its source has it, with template arguments and no parameters.
pub fn plain_name(name: &str) -> String {
    let name = without_static_prefix(name).unwrap_or(name);
    let options = DemangleOptions::new().no_params().no_return_type();
    // Without this prefix a short name such as `f` would be read as a type.
    let symbol = name.starts_with("_Z").then(|| Symbol::new(name).ok()).flatten();
    let plain = symbol.and_then(|symbol| symbol.demangle_with_options(&options).ok());
    without_abi_tags(plain.as_deref().unwrap_or(name))
}

/// Returns a variable's name without the function or namespace that it is declared in.
pub fn variable_name(name: &str) -> String {
    plain_name(name).rsplit("::").next().unwrap_or_default().into()
}

/// Removes the prefix by which `nvcc -rdc=true` makes a static name unique: `__nv_static_N_`, N
/// characters, and `_`.
fn without_static_prefix(name: &str) -> Option<&str> {
    let (length, rest) = name.strip_prefix("__nv_static_")?.split_once('_')?;
    rest.get(length.parse().ok()?..)?.strip_prefix('_')
}

/// Removes each `[abi:...]`. Numba puts a hundred characters into such a tag.
fn without_abi_tags(name: &str) -> String {
    let mut parts = name.split("[abi:");
    parts
        .next()
        .into_iter()
        .chain(parts.map(|part| part.split_once(']').map_or(part, |(_, rest)| rest)))
        .collect()
}
