//! The files of the replaced libraries, and NVIDIA's names for them.

pub struct Library {
    pub file_name: &'static str,
    /// The names by which programs load the library, and linkers find it. The first is its soname,
    /// and each that ends in a number is also a version node.
    pub links: &'static [&'static str],
}

/// cuBLAS and cuBLASLt are one file, since a handle of the first serves as one of the second.
pub const BLAS: Library = Library {
    file_name: "libptxrun_blas.so",
    links: &[
        "libcublas.so.13",
        "libcublas.so.12",
        "libcublas.so",
        "libcublasLt.so.13",
        "libcublasLt.so.12",
        "libcublasLt.so",
    ],
};
pub const FFT: Library = Library {
    file_name: "libptxrun_fft.so",
    links: &["libcufft.so.12", "libcufft.so.11", "libcufft.so"],
};
pub const RAND: Library =
    Library { file_name: "libptxrun_rand.so", links: &["libcurand.so.10", "libcurand.so"] };
pub const SOLVER: Library = Library {
    file_name: "libptxrun_solver.so",
    links: &["libcusolver.so.12", "libcusolver.so.11", "libcusolver.so"],
};
pub const SPARSE: Library =
    Library { file_name: "libptxrun_sparse.so", links: &["libcusparse.so.12", "libcusparse.so"] };
pub const NVML: Library =
    Library { file_name: "libptxrun_nvml.so", links: &["libnvidia-ml.so.1", "libnvidia-ml.so"] };
pub const DNN: Library =
    Library { file_name: "libptxrun_dnn.so", links: &["libcudnn.so.9", "libcudnn.so"] };

pub const ALL: [Library; 7] = [BLAS, FFT, RAND, SOLVER, SPARSE, NVML, DNN];

/// Returns the link that replaces a file of NVIDIA's. Its name may have a longer version, as
/// `libcublas.so.12.9.1.4` has, or the hash that a Python wheel adds, as `libcufft-1a2b.so.11` has.
pub fn replacement_for(path: &str) -> Option<&'static str> {
    let (stem, version) = path.rsplit('/').next()?.split_once(".so")?;
    let major = version.split('.').nth(1);
    let is_named = |name: &str| {
        let is_hash = |rest: &str| rest.bytes().all(|byte| byte.is_ascii_hexdigit());
        stem.strip_prefix(name)
            .is_some_and(|rest| rest.is_empty() || rest.strip_prefix('-').is_some_and(is_hash))
    };
    ALL.iter().flat_map(|library| library.links).copied().find(|link| {
        link.split_once(".so")
            .is_some_and(|(name, own)| is_named(name) && own.strip_prefix('.') == major)
    })
}
