"""Rewrites a kernel of kernels/ as OpenCL C, so that every contender runs the same source."""

import re

from cases import Shape, three_axes

PRELUDE = """
#define __device__ static inline
#define __shared__ __local
#define __syncthreads() barrier(CLK_LOCAL_MEM_FENCE)
#define __umulhi mul_hi
#define atomicAdd atomic_add
#define make_float4 (float4)
#define cosf cos
#define expf exp
#define fabsf fabs
#define floorf floor
#define fmaxf fmax
#define logf log
#define rsqrtf rsqrt
#define sqrtf sqrt
"""

QUERIES = {
    "threadIdx": "get_local_id",
    "blockIdx": "get_group_id",
    "blockDim": "get_local_size",
    "gridDim": "get_num_groups",
}

# Either can be several times faster than the other, so each peer is timed with both.
INDEX_TYPES = ["int", "size_t"]


def translate(cuda: str, block: Shape, index_type: str) -> str:
    def query(function: str, axis: str) -> str:
        return f"((index_t){function}({'xyz'.index(axis)}))"

    def signature(match: re.Match[str]) -> str:
        parameters = ", ".join(f"__global {p}" if "*" in p else p for p in match[2].split(","))
        shape = f"__attribute__((reqd_work_group_size{three_axes(block)}))"
        return f"__kernel {shape} void {match[1]}({parameters})"

    code = re.sub(r'extern "C" __global__ void (\w+)\(([^)]*)\)', signature, cuda)
    # Every pointer that a kernel declares is into global memory.
    code = re.sub(r"^( +)(\w[\w ]* \*\w+ = )", r"\1__global \2", code, flags=re.MULTILINE)
    code = re.sub(
        r"blockIdx\.(.) \* blockDim\.\1 \+ threadIdx\.\1", lambda m: query("get_global_id", m[1]), code
    )
    code = re.sub(rf"({'|'.join(QUERIES)})\.(.)", lambda m: query(QUERIES[m[1]], m[2]), code)
    return f"#define index_t {index_type}{PRELUDE}{code}"
