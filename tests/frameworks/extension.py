"""A C++ extension whose kernel has a race unless it is asked to wait."""

import functools

from torch.utils.cpp_extension import load_inline

# The narrow headers compile in a fraction of the time of `torch/extension.h`.
SOURCE = r"""
#include <ATen/ops/sin.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

__global__ void reverse(float *values, bool waits) {
    __shared__ float tile[64];
    tile[threadIdx.x] = values[threadIdx.x];  // reported: race
    if (waits) __syncthreads();
    values[threadIdx.x] = tile[63 - threadIdx.x];
}

at::Tensor reversed_sines(const at::Tensor &values, bool waits) {
    at::Tensor sines = at::sin(values);
    reverse<<<1, 64, 0, c10::cuda::getCurrentCUDAStream()>>>(sines.data_ptr<float>(), waits);
    return sines;
}

TORCH_LIBRARY(mirror, library) { library.def("reversed_sines", reversed_sines); }
"""


@functools.cache
def build():
    import torch

    load_inline("mirror", "", SOURCE, is_python_module=False, no_implicit_headers=True)
    return torch.ops.mirror
