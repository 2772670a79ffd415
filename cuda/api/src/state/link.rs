//! The links that the driver's linker has in progress.

use std::ffi::CString;

use ptxrun_runtime::loading::Ptx;

use crate::types::jit_options::JitOptions;

pub struct Link {
    pub options: JitOptions,
    pub inputs: Ptx,
    /// The linked modules. The caller may use each until the link is destroyed.
    pub outputs: Vec<CString>,
}
