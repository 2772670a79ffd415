//! Decodes a file as PTX text, or says what else it is.

use crate::{Error, Result};

/// The most PTX that is read from a file, or from all the entries of a binary that are decompressed
/// together.
pub const MAX_PTX_BYTES: usize = 1 << 30;

/// The first bytes of some files that are easily taken for device code, each with what it is.
const OTHER_KINDS: [(&[u8], &str); 11] = [
    (b"\x93NUMPY", "a NumPy array. Give it with --arg"),
    (b"BC\xc0\xde", "LLVM bitcode. Compile it to PTX first"),
    (b"; ModuleID", "LLVM IR. Compile it to PTX first"),
    (b"\xed\x43\x4e\x7f", "NVVM IR for link-time optimisation. Link it to PTX first"),
    (b"\x03\x02\x23\x07", "SPIR-V"),
    (b"\x1f\x8b", "compressed with gzip. Unpack it first"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd. Unpack it first"),
    (b"PK\x03\x04", "a zip archive. Unpack it first"),
    (b"MZ\x90", "a Windows program"),
    (b"#!", "a script. Run it with `ptxrun exec -- SCRIPT`"),
    (b"ptxrun capture ", "a capture. Take its PTX out with `ptxrun extract`"),
];

pub fn check_size(name: &str, bytes: usize) -> Result<()> {
    let too_large = || {
        Error::InvalidValue(format!(
            "{name} holds more than {} MiB of PTX, which is the limit",
            MAX_PTX_BYTES >> 20
        ))
    };
    if bytes > MAX_PTX_BYTES { Err(too_large()) } else { Ok(()) }
}

/// Returns the text of a file that is no container of device code.
pub fn plain_ptx(name: &str, image: &[u8]) -> Result<String> {
    let other = |kind: &str| Err(Error::InvalidPtx(format!("{name} is not PTX: it is {kind}")));
    if let Some((_, kind)) = OTHER_KINDS.iter().find(|(start, _)| image.starts_with(start)) {
        return other(kind);
    }
    check_size(name, image.len())?;
    let text = encoding_rs::UTF_8.decode(image).0;
    // A string that a program has written out keeps its last NUL.
    let text = text.trim_end_matches(|it: char| it == '\0' || it.is_ascii_whitespace());
    if text.is_empty() {
        other("empty")
    } else if text.contains('\0') {
        other("a binary file of an unknown kind")
    } else if !text.contains(".version") && text.contains("__global__") {
        other("CUDA source. Give it a name that ends in .cu")
    } else {
        Ok(format!("{}\n", text.replace("\r\n", "\n").replace('\r', "\n")))
    }
}
