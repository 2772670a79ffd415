//! The variables that make clients hand over PTX where the library cannot reach their compilers, or does so slowly.

const VARIABLES: [(&str, &str); 2] = [
    // CuPy then spares NVRTC the machine code, and never takes a cubin that a GPU's run has cached.
    ("CUPY_COMPILE_WITH_PTX", "1"),
    // The CuTe DSL has its own `ptxas` inside it.
    ("CUTE_DSL_LINEINFO", "1"),
];

/// A value that the user has set stays.
pub fn variables() -> impl Iterator<Item = (&'static str, &'static str)> {
    VARIABLES.into_iter().filter(|(name, _)| std::env::var_os(name).is_none())
}
