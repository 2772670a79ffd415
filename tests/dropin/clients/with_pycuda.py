"""PyCUDA: kernels that nvcc compiles, prepared calls, and arrays with their reductions and scans."""

import numpy as np
import pycuda.autoinit  # noqa: F401
from pycuda import driver, gpuarray
from pycuda.compiler import SourceModule
from pycuda.scan import InclusiveScanKernel

module = SourceModule("""
    __constant__ int offset;
    __global__ void reverse(int *out, const int *in) {
        extern __shared__ int tile[];
        tile[threadIdx.x] = in[blockIdx.x * blockDim.x + threadIdx.x];
        __syncthreads();
        out[blockIdx.x * blockDim.x + threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x] + offset;
    }""")
driver.memcpy_htod(module.get_global("offset")[0], np.int32(5))
reverse = module.get_function("reverse")
host = np.random.default_rng(1).integers(0, 100, 64 * 50, np.int32)
expected = host.reshape(-1, 64)[:, ::-1].ravel() + 5

result = np.zeros_like(host)
reverse(driver.Out(result), driver.In(host), block=(64, 1, 1), grid=(50, 1), shared=256)
assert (result == expected).all()

values, results = gpuarray.to_gpu(host), gpuarray.zeros(host.shape, np.int32)
stream = driver.Stream()
reverse.prepare("PP").prepared_async_call(
    (50, 1), (64, 1, 1), stream, results.ptr, values.ptr, shared_size=256
)
stream.synchronize()
assert (results.get() == expected).all()

assert gpuarray.sum(values * results).get() == (host * expected).sum()
assert (InclusiveScanKernel(np.int32, "a + b")(values).get() == host.cumsum()).all()
print("passed")
