//! Environment variables for CUDA's clients. They make a client hand over PTX where the library
//! cannot reach its compiler, or could only do so slowly.

const VARIABLES: [(&str, &str); 2] = [
    // CuPy then spares NVRTC the machine code, and never takes a cubin that a GPU's run has cached.
    ("CUPY_COMPILE_WITH_PTX", "1"),
    // The CuTe DSL has its own `ptxas` inside it.
    ("CUTE_DSL_LINEINFO", "1"),
];

/// Returns the variables to set, except those that the user has set already.
pub fn variables() -> impl Iterator<Item = (&'static str, &'static str)> {
    VARIABLES.into_iter().filter(|(name, _)| std::env::var_os(name).is_none())
}
