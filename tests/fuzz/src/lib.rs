//! What the fuzzer and the seeded tests feed bad input to. A target may refuse its input, and
//! panics on a defect.
//!
//! Internal to ptxrun: this API changes without notice.

mod capture;
mod kernel;
mod mutate;

use ptxrun_debugger::command::{Command, keywords};
use ptxrun_machine::decode::{self, Addresses, Layout};
use ptxrun_runtime::loading::Image;
use ptxrun_runtime::{CodeFile, DeviceChoice, Error};

pub use crate::capture::unpack as unpack_capture;
pub use crate::mutate::{mutate_bytes, mutate_words};

pub struct Target {
    pub name: &'static str,
    /// Tells whether the input was valid.
    pub run: fn(&[u8]) -> bool,
    /// How many of 100 mutations are of whole words, which mostly keep a text valid.
    pub by_words: u8,
}

pub const TARGETS: [Target; 5] = [
    Target { name: "ptx", run: ptx, by_words: 50 },
    Target { name: "fatbin", run: fatbin, by_words: 0 },
    Target { name: "capture", run: capture::replay, by_words: 70 },
    Target { name: "expression", run: expression, by_words: 30 },
    Target { name: "kernel", run: kernel::run_on_every_engine, by_words: 97 },
];

/// The runtime turns its own panics into errors.
fn is_ok<T>(result: &Result<T, Error>) -> bool {
    if let Err(error @ Error::Internal(_)) = result {
        panic!("{error}");
    }
    result.is_ok()
}

/// What parses must print as a text that parses, and prints the same again. Its kernels then
/// decode, or are refused.
fn ptx(input: &[u8]) -> bool {
    let Ok(file) = CodeFile::read("input", input, DeviceChoice::Auto) else { return false };
    for module in &file.modules {
        let printed = module.parsed.to_string();
        let again = ptx_parser::parse(&printed)
            .unwrap_or_else(|error| panic!("{error}, at {:?} of\n{printed}", error.span));
        assert_eq!(again.to_string(), printed);
        let Ok(layout) = Layout::new(&module.parsed) else { continue };
        let addresses =
            Addresses { variables: vec![0; layout.variables().len()], function_base: 0 };
        for (id, _) in module.parsed.kernels() {
            let refusal = decode::program(&module.parsed, id, &addresses).err();
            refusal.map(|error| module.source.reject(error));
        }
    }
    true
}

fn fatbin(input: &[u8]) -> bool {
    let text = |image: Image| {
        let device = image.device(DeviceChoice::Auto);
        is_ok(&image.into_ptx(device).and_then(|ptx| ptx.to_text()))
    };
    let registered = Image::registered_by("input", input);
    is_ok(&registered);
    registered.into_iter().flatten().for_each(|image| _ = text(image));
    let image = Image::read("input", input);
    is_ok(&image) && image.is_ok_and(text)
}

/// The input is an expression, or a command that may hold some.
fn expression(input: &[u8]) -> bool {
    let line = String::from_utf8_lossy(input);
    keywords(&line);
    Command::parse(&format!("print {line}")).is_ok() | Command::parse(&line).is_ok()
}
