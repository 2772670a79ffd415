"""cuda.bindings.runtime, which has a stripped copy of NVIDIA's runtime: memory, a stream and a graph."""

import ctypes

import numpy as np
from cuda.bindings import driver, nvrtc, runtime

SOURCE = b'extern "C" __global__ void scale(int *x, int by) { x[threadIdx.x] *= by; }'
COPY = runtime.cudaMemcpyKind.cudaMemcpyDefault


def ok(outcome):
    status, *results = outcome
    assert status == 0, status
    return results[0] if results else None


ok(runtime.cudaSetDevice(0))
properties = ok(runtime.cudaGetDeviceProperties(0))
assert properties.warpSize == 32

program = ok(nvrtc.nvrtcCreateProgram(SOURCE, b"scale.cu", 0, [], []))
ok(nvrtc.nvrtcCompileProgram(program, 1, [b"-arch=sm_%d%d" % (properties.major, properties.minor)]))
cubin = b" " * ok(nvrtc.nvrtcGetCUBINSize(program))
ok(nvrtc.nvrtcGetCUBIN(program, cubin))
library = ok(runtime.cudaLibraryLoadData(cubin, [], [], 0, [], [], 0))
scale = driver.CUkernel(int(ok(runtime.cudaLibraryGetKernel(library, b"scale"))))

values = np.arange(100, dtype=np.int32)
stream = ok(runtime.cudaStreamCreate())
buffer = ok(runtime.cudaMallocAsync(values.nbytes, stream))
ok(runtime.cudaMemcpyAsync(buffer, values, values.nbytes, COPY, stream))
ok(runtime.cudaStreamBeginCapture(stream, runtime.cudaStreamCaptureMode.cudaStreamCaptureModeGlobal))
arguments = ((buffer, 3), (ctypes.c_void_p, ctypes.c_int))
ok(driver.cuLaunchKernel(scale, 1, 1, 1, 100, 1, 1, 0, stream, arguments, 0))
graph = ok(runtime.cudaGraphInstantiate(ok(runtime.cudaStreamEndCapture(stream)), 0))
ok(runtime.cudaGraphLaunch(graph, stream))
ok(runtime.cudaGraphLaunch(graph, stream))
ok(runtime.cudaMemcpy(values, buffer, values.nbytes, COPY))
assert (values == 9 * np.arange(100)).all()
assert runtime.cudaSetDevice(99) == (runtime.cudaError_t.cudaErrorInvalidDevice,)
print("passed")
