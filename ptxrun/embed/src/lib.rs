//! Puts the replacement libraries and the Python adapters into the command, since `cargo install`
//! copies only executables.
//!
//! Stable Cargo builds a dependency's shared library, but tells no build script where it is. It
//! does tell the compiler where the `rlib` beside it is, and a macro runs inside the compiler.
//!
//! Internal to ptxrun: this API changes without notice.

mod externs;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::{env, fs, io};

use proc_macro::{TokenStream, TokenTree};
use walkdir::WalkDir;

use externs::Externs;

/// Embeds the shared libraries of the named crates, as in `libraries!(ptxrun_cuda, ptxrun_blas)`.
///
/// The result is a `(&str, [&[u8]; N])`: a hash of all the libraries, and the bytes of each. Every
/// crate must be a direct dependency with `crate-type = ["cdylib", "rlib"]`.
///
/// `cargo check` and editors build no libraries. There the macro expands to a call of a function
/// that does not exist, which passes type checking and cannot link. So no executable can come out
/// without its libraries.
#[proc_macro]
pub fn libraries(input: TokenStream) -> TokenStream {
    let names = input.into_iter().filter(|token| matches!(token, TokenTree::Ident(_)));
    let crates: Vec<_> = names.map(|name| name.to_string()).collect();
    tokens(expand(&crates))
}

/// Embeds the Python files in the crate's folder `python`.
///
/// The result is a `(&str, &[(&str, &[u8])])`: a hash of all, and the path and the bytes of each.
#[proc_macro]
pub fn python_files(_: TokenStream) -> TokenStream {
    tokens(expand_python())
}

fn tokens(code: io::Result<String>) -> TokenStream {
    let code = code.unwrap_or_else(|cause| format!("compile_error!({:?})", cause.to_string()));
    code.parse().expect("the expansion is Rust")
}

fn expand_python() -> io::Result<String> {
    let root = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
    let mut hasher = DefaultHasher::new();
    let mut includes = String::new();
    for entry in WalkDir::new(root.join("python")).sort_by_file_name() {
        let path = entry?.into_path();
        if path.extension().is_some_and(|extension| extension == "py") {
            let name = path.strip_prefix(&root).map_err(io::Error::other)?;
            (name, fs::read(&path)?).hash(&mut hasher);
            includes += &format!("({name:?}, include_bytes!({path:?}) as &[u8]),");
        }
    }
    Ok(format!("(\"{:016x}\", &[{includes}])", hasher.finish()))
}

fn expand(crates: &[String]) -> io::Result<String> {
    let externs = Externs::parse(env::args_os())?;
    let mut hasher = DefaultHasher::new();
    let mut includes = String::new();
    for name in crates {
        let Some(library) = externs.shared_library(name) else {
            let missing = format!("shared_library_of_{name}_was_not_built");
            let result = format!("(&'static str, [&'static [u8]; {}])", crates.len());
            let declaration =
                format!("unsafe extern \"Rust\" {{ safe fn {missing}() -> {result}; }}");
            return Ok(format!("{{ {declaration} {missing}() }}"));
        };
        let bytes = fs::read(&library)
            .map_err(|cause| io::Error::other(format!("cannot read {library:?}: {cause}")))?;
        hasher.write(&bytes);
        includes += &format!("include_bytes!({library:?}) as &[u8],");
    }
    Ok(format!("(\"{:016x}\", [{includes}])", hasher.finish()))
}
