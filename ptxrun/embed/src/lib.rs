//! Puts the replacement library into the command, since `cargo install` copies only executables.
//!
//! Stable Cargo builds a dependency's shared library, but tells no build script where it is. It does tell the
//! compiler where the `rlib` beside it is, and a macro runs inside the compiler.
//!
//! Internal to ptxrun: this API changes without notice.

use std::hash::{DefaultHasher, Hasher};
use std::path::PathBuf;

use proc_macro::TokenStream;

/// Expands to the library's hash and its bytes. Both are empty where the code is only checked.
#[proc_macro]
pub fn library(_: TokenStream) -> TokenStream {
    let arguments: Vec<_> =
        std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let makes_code =
        arguments.iter().any(|word| word.starts_with("--emit=") && word.contains("link"));
    let rlib = arguments.iter().find_map(|word| word.strip_prefix("ptxrun_cuda="));
    let library = PathBuf::from(rlib.unwrap_or_default()).with_extension("so");
    let code = match std::fs::read(&library) {
        _ if !makes_code => r#"("", &[])"#.into(),
        Ok(bytes) => {
            let mut hasher = DefaultHasher::new();
            hasher.write(&bytes);
            format!("(\"{:016x}\", include_bytes!({library:?}))", hasher.finish())
        }
        Err(cause) => {
            format!("compile_error!({:?})", format!("cannot read the library {library:?}: {cause}"))
        }
    };
    code.parse().expect("this is Rust")
}
