//! What the name of an exported function says about its caller.

use ptxrun_runtime::Error;

use super::status::Failure;

#[derive(Clone, Copy)]
pub struct Call {
    pub name: &'static str,
    /// Whether the call belongs to the driver API, and not to the runtime API.
    pub is_driver: bool,
    /// Whether the null stream means the calling thread's stream, and not the legacy one.
    pub per_thread: bool,
    /// Whether this is one of the driver's few calls that may come before `cuInit`.
    pub precedes_init: bool,
}

impl Call {
    pub const fn named(name: &'static str) -> Self {
        Self {
            name,
            is_driver: matches!(name.as_bytes(), [b'c', b'u', b'A'..=b'Z', ..]),
            per_thread: matches!(name.as_bytes(), [.., b'_', b'p', b't', _, _]),
            precedes_init: matches!(
                name.as_bytes(),
                b"cuInit"
                    | b"cuDriverGetVersion"
                    | b"cuGetErrorName"
                    | b"cuGetErrorString"
                    | b"cuGetProcAddress"
                    | b"cuGetProcAddress_v2"
                    | b"cuGetExportTable"
                    | [b'c', b'u', b'L', b'o', b'g', b's', ..]
            ),
        }
    }

    pub fn not_implemented(self, what: &str) -> Failure {
        Error::NotImplemented(format!("{}: {what}", self.name)).into()
    }
}
