//! The ways in which a back end can fail.

use cranelift_codegen::CodegenError;
use cranelift_codegen::settings::SetError;
use iced_x86::IcedError;

/// The reason why a back end made no machine code.
#[derive(Debug, thiserror::Error)]
pub enum CompileError {
    #[error("the JIT needs a processor with SSE4.1; use `--engine emulator`")]
    NoSse41,
    /// A back end is set up once in a process, so every compilation gets the same error.
    #[error(transparent)]
    Setup(#[from] &'static CompileError),
    #[error("{0}")]
    UnsupportedHost(&'static str),
    #[error(transparent)]
    CraneliftSetting(#[from] SetError),
    #[error(transparent)]
    CraneliftTarget(Box<CodegenError>),
    #[error("Cranelift failed: {0:?}")]
    Cranelift(Box<CodegenError>),
    #[error("Cranelift's code needs something from outside: {0}")]
    Relocation(String),
    #[error("Cranelift gave no frame layout")]
    NoFrameLayout,
    #[error("cannot encode an instruction: {0}")]
    Encoding(#[from] IcedError),
    #[error("cannot map generated code: {0}")]
    Mapping(std::io::Error),
}
