//! Why a program cannot run, and what fixes it.

/// Each text follows the name of the executable or library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error(
        "has a static CUDA runtime that is stripped of its symbols, so ptxrun cannot replace it. \
         Relink it with `-cudart shared`, or strip it only with `strip --strip-debug`"
    )]
    StrippedRuntime,
    #[error("has the runtime of CUDA 11 or older. Rebuild it with CUDA 12 or 13")]
    OldRuntime,
    #[error(
        "has a static CUDA runtime that started before ptxrun could replace it. \
         Run the program with `ptxrun exec`, and link it without `-pg` and `-nostartfiles`"
    )]
    NotPreloaded,
    #[error(
        "is NVIDIA's runtime, which needs NVIDIA's driver. \
         Run the program with `ptxrun exec`, and load the runtime by its name, not by a path"
    )]
    OwnSharedRuntime,
    #[error(
        "is one of NVIDIA's closed libraries, which ptxrun cannot run. \
         Replace the calls into it with kernels of your own, CUB or CUTLASS"
    )]
    ClosedLibrary,
    #[error(
        "is NVML, which asks NVIDIA's kernel driver about real GPUs, and which ptxrun does not replace. \
         Use `cudaGetDeviceProperties` and `cudaMemGetInfo` instead"
    )]
    Management,
}

/// How the names of their files start.
const CLOSED_LIBRARIES: [&str; 11] = [
    "libcublas",
    "libcudnn",
    "libcufft",
    "libcufile",
    "libcurand",
    "libcusolver",
    "libcusparse",
    "libcutensor",
    "libnpp",
    "libnvinfer",
    "libnvjpeg",
];

impl Obstacle {
    pub fn is_closed_library(path: &str) -> bool {
        is_named(path, &CLOSED_LIBRARIES)
    }

    /// NVIDIA's compilers are closed too, but need no device.
    pub fn is_compiler(path: &str) -> bool {
        is_named(path, &["libnvrtc", "libnvJitLink", "libnvvm"])
    }
}

fn is_named(path: &str, starts: &[&str]) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    starts.iter().any(|start| name.starts_with(start))
}
