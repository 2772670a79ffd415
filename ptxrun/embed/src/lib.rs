//! Puts the replacement libraries into the command, since `cargo install` copies only executables.
//!
//! Stable Cargo builds a dependency's shared library, but tells no build script where it is. It
//! does tell the compiler where the `rlib` beside it is, and a macro runs inside the compiler.
//!
//! Internal to ptxrun: this API changes without notice.

mod externs;

use std::hash::{DefaultHasher, Hasher};
use std::{env, fs, io};

use proc_macro::{TokenStream, TokenTree};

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
    let code =
        expand(&crates).unwrap_or_else(|cause| format!("compile_error!({:?})", cause.to_string()));
    code.parse().expect("the expansion is Rust")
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
