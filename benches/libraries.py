"""The replacements for cuBLAS, cuFFT and cuSOLVER against NumPy and SciPy, which run on OpenBLAS and pocketfft.

Both sides have all the cores, and take turns in this process. Each result is checked.
"""

import ctypes
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy
from contenders import BUILT, HERE, NVCC, build
from numpy.typing import NDArray

Array = NDArray[Any]
LETTERS = {"f": "S", "d": "D", "F": "C", "D": "Z"}
DATA_TYPES = {"f": 0, "d": 1, "e": 2, "F": 4, "D": 5, "H": 14}
COMPUTE_32F = 68
rng = np.random.default_rng(1)


@dataclass
class Race:
    name: str
    ours: Callable[[], object]
    theirs: Callable[[], object]
    # This returns our result, after `ours` has run, and what it should be.
    results: Callable[[], tuple[Array, Array]]


def random(kind: str, *shape: int) -> Array:
    values = rng.uniform(-1, 1, shape)
    return (values + 1j * values[..., ::-1] if kind in "FD" else values).astype(kind)


class Libraries:
    """Calls ptxrun's libraries. A matrix in NumPy's order is its transpose to them."""

    def __init__(self, folder: Path) -> None:
        names = {"cuda": "cudart", "cublas": "cublas", "cufft": "cufft", "cusolver": "cusolver"}
        self.files = {prefix: ctypes.CDLL(str(folder / f"lib{name}.so")) for prefix, name in names.items()}
        self.blas, self.solver = ctypes.c_void_p(), ctypes.c_void_p()
        self.bind("cublasCreate_v2", ctypes.byref(self.blas))()
        self.bind("cusolverDnCreate", ctypes.byref(self.solver))()
        self.allocations: list[ctypes.c_void_p] = []

    def bind(self, name: str, *arguments: Any) -> Callable[[], None]:
        function = next(file[name] for prefix, file in self.files.items() if name.startswith(prefix))

        def call() -> None:
            assert function(*arguments) == 0, name

        return call

    def timed(self, *calls: Callable[[], None]) -> Callable[[], object]:
        steps = [*calls, self.bind("cudaDeviceSynchronize")]
        return lambda: [step() for step in steps]

    def copy(self, to: Any, source: Any, array: Array) -> Callable[[], None]:
        return self.bind("cudaMemcpy", to, source, ctypes.c_size_t(array.nbytes), 4)

    def upload(self, array: Array) -> ctypes.c_void_p:
        address = ctypes.c_void_p()
        self.bind("cudaMalloc", ctypes.byref(address), ctypes.c_size_t(array.nbytes))()
        self.copy(address, array.ctypes.data_as(ctypes.c_void_p), array)()
        self.allocations.append(address)
        return address

    def download(self, address: ctypes.c_void_p, like: Array) -> Array:
        array = np.empty(like.shape, like.dtype)
        self.copy(array.ctypes.data_as(ctypes.c_void_p), address, array)()
        return array

    def free(self) -> None:
        while self.allocations:
            self.bind("cudaFree", self.allocations.pop())()


def product(
    cuda: Libraries, a: Array, b: Array, transposes: bool
) -> tuple[Callable[[], object], Callable[[], Array]]:
    """Returns what multiplies two stacks of matrices, and what fetches the result."""
    count, m, k = a.shape
    n, kind = b.shape[2], a.dtype.char
    c = np.zeros((count, m, n), kind)
    result, data_type = cuda.upload(c), DATA_TYPES[kind]
    one, zero = (np.array(it, kind if kind in LETTERS else "f").tobytes() for it in (1, 0))
    stored = np.ascontiguousarray(b.mT) if transposes else b
    operands = [(cuda.upload(stored), stored), (cuda.upload(a), a), (result, c)]
    first, second, third = ([at, data_type, it.shape[2], ctypes.c_int64(it[0].size)] for at, it in operands)
    arguments = [int(transposes), 0, n, m, k, one, *first, *second, zero, *third, count]
    call = cuda.bind(
        "cublasGemmStridedBatchedEx", cuda.blas, *arguments, COMPUTE_32F + 2 * (kind in "dD"), -1
    )
    return cuda.timed(call), partial(cuda.download, result, c)


def against_numpy(
    cuda: Libraries, kind: str, count: int, m: int, n: int, k: int, transposes: bool = False
) -> Race:
    a, b = random(kind, count, m, k), random(kind, count, k, n)
    ours, fetch = product(cuda, a, b, transposes)
    b = np.ascontiguousarray(b.mT).mT if transposes else b
    name = f"{LETTERS[kind]}gemm {f'{count} of ' * (count > 1)}{m}x{n}x{k}{' T' * transposes}"
    return Race(name, ours, partial(np.matmul, a, b, np.empty((count, m, n), kind)), lambda: (fetch(), a @ b))


def against_floats(cuda: Libraries, name: str, n: int) -> Race:
    a = rng.integers(-2, 3, (1, n, n)).astype("f")
    narrow = a.astype("e") if name == "f16" else (a.view("I") >> 16).astype("H")
    ours, fetch = product(cuda, narrow, narrow, False)

    def results() -> tuple[Array, Array]:
        found = fetch().astype("f") if name == "f16" else (fetch().astype("I") << 16).view("f")
        return found, a @ a

    return Race(f"{name} {n}, against our f32", ours, product(cuda, a, a, False)[0], results)


def products(cuda: Libraries) -> Iterator[Race]:
    for kind in "fd":
        for shape in [
            (2048, 2048, 2048),
            (1001, 1001, 1001),
            (300, 3072, 768),
            (256, 256, 256),
            (64, 64, 64),
        ]:
            yield against_numpy(cuda, kind, 1, *shape)
        yield against_numpy(cuda, kind, 1, 1500, 700, 3000, transposes=True)
        yield against_numpy(cuda, kind, 1, 4096, 1, 4096)
        yield against_numpy(cuda, kind, 1, 1, 4096, 4096)
        yield against_numpy(cuda, kind, 1, 32, 32, 100_000)
        yield against_numpy(cuda, kind, 4000, 16, 16, 16)
        yield against_numpy(cuda, kind, 48, 128, 128, 64, transposes=True)
    for kind in "FD":
        yield against_numpy(cuda, kind, 1, 1024, 1024, 1024)
    for name in ["f16", "bf16"]:
        for n in [2048, 1001]:
            yield against_floats(cuda, name, n)


def transform(cuda: Libraries, kind: str, count: int, *shape: int) -> Race:
    x, axes = random(kind, count, *shape), range(1, len(shape) + 1)
    function: Any = scipy.fft.fftn if kind in "FD" else scipy.fft.rfftn
    theirs = partial(function, x, axes=axes, workers=len(os.sched_getaffinity(0)))
    expected, plan = theirs(), ctypes.c_int()
    name, code = {"F": ("C2C", 0x29), "D": ("Z2Z", 0x69), "f": ("R2C", 0x2A), "d": ("D2Z", 0x6A)}[kind]
    sizes = (ctypes.c_int * len(shape))(*shape)
    cuda.bind("cufftPlanMany", ctypes.byref(plan), len(shape), sizes, None, 1, 0, None, 1, 0, code, count)()
    result = cuda.upload(0 * expected)
    ours = cuda.timed(cuda.bind(f"cufftExec{name}", plan, cuda.upload(x), result, -1))
    label = f"{name} {f'{count} of ' * (count > 1)}{'x'.join(map(str, shape))}"
    return Race(label, ours, theirs, lambda: (cuda.download(result, expected), expected))


def transforms(cuda: Libraries) -> Iterator[Race]:
    shapes = [
        (1, 1 << 20),
        (1, 100_003),
        (1, 256),
        (4096, 256),
        (3000, 100),
        (1, 1024, 1024),
        (1, 96, 96, 96),
    ]
    return (transform(cuda, kind, *shape) for shape in shapes for kind in "FDfd")


def factorisation(cuda: Libraries, name: str, kind: str, n: int) -> Race:
    a = random(kind, n, n)
    a = np.asfortranarray(a @ a.T + np.eye(n, dtype=kind) if name in ("potrf", "syevd") else a)
    original, matrix, u, v = (cuda.upload(a) for _ in range(4))
    values, info, size = cuda.upload(a[0].copy()), cuda.upload(np.zeros(1)), ctypes.c_int()
    routine = f"cusolverDn{LETTERS[kind]}{name}"
    forms: dict[str, tuple[list[Any], Callable[[], Array]]] = {
        "getrf": ([n, n, matrix, n], lambda: scipy.linalg.lu_factor(a, check_finite=False)[0]),
        "potrf": ([0, n, matrix, n], partial(scipy.linalg.cholesky, a, True, check_finite=False)),
        "geqrf": ([n, n, matrix, n], lambda: scipy.linalg.qr(a, mode="raw", check_finite=False)[0][0]),
        "syevd": (
            [1, 0, n, matrix, n, values],
            lambda: scipy.linalg.eigh(a, driver="evd", check_finite=False)[0],
        ),
        "gesvd": ([n, n], lambda: scipy.linalg.svd(a, check_finite=False)[1]),
    }
    leading, theirs = forms[name]
    cuda.bind(f"{routine}_bufferSize", cuda.solver, *leading, ctypes.byref(size))()
    work = [cuda.upload(np.zeros(size.value, kind)), size]
    arguments = {
        "getrf": [*leading, work[0], values],
        "geqrf": [*leading, values, *work],
        "gesvd": [ord("A"), ord("A"), n, n, matrix, n, values, u, n, v, n, *work, None],
    }.get(name, [*leading, *work])
    ours = cuda.timed(cuda.copy(matrix, original, a), cuda.bind(routine, cuda.solver, *arguments, info))

    def results() -> tuple[Array, Array]:
        if name in ("syevd", "gesvd"):
            return cuda.download(values, a[0]), theirs()
        # In single precision, rounding may pick other pivots, but not another determinant.
        found, expected = (np.log(abs(it.diagonal())) for it in (cuda.download(matrix, a), theirs()))
        return found.sum(), expected.sum()

    return Race(f"{LETTERS[kind]}{name} {n}", ours, theirs, results)


def eigenvalues_of_batch(cuda: Libraries, kind: str, count: int, n: int) -> Race:
    a = random(kind, count, n, n)
    a, parameters, size = a + a.mT, ctypes.c_void_p(), ctypes.c_int()
    original, matrices, values, infos = (cuda.upload(a) for _ in range(4))
    cuda.bind("cusolverDnCreateSyevjInfo", ctypes.byref(parameters))()
    routine, leading = f"cusolverDn{LETTERS[kind]}syevjBatched", [cuda.solver, 1, 0, n, matrices, n, values]
    cuda.bind(f"{routine}_bufferSize", *leading, ctypes.byref(size), parameters, count)()
    call = cuda.bind(
        routine, *leading, cuda.upload(np.zeros(size.value, kind)), size, infos, parameters, count
    )
    ours, theirs = cuda.timed(cuda.copy(matrices, original, a), call), partial(np.linalg.eigh, a)
    return Race(
        f"{LETTERS[kind]}syevj {count} of {n}",
        ours,
        theirs,
        lambda: (cuda.download(values, a[:, 0]), theirs()[0]),
    )


def inverses_of_batch(cuda: Libraries, kind: str, count: int, n: int) -> Race:
    a = random(kind, count, n, n) + n * np.eye(n, dtype=kind)
    matrices, inverses, infos = (cuda.upload(a) for _ in range(3))
    lists = [cuda.upload(np.arange(count) * a[0].nbytes + (it.value or 0)) for it in (matrices, inverses)]
    call = cuda.bind(
        f"cublas{LETTERS[kind]}matinvBatched", cuda.blas, n, lists[0], n, lists[1], n, infos, count
    )
    theirs = partial(np.linalg.inv, a)
    return Race(
        f"{LETTERS[kind]}matinv {count} of {n}",
        cuda.timed(call),
        theirs,
        lambda: (cuda.download(inverses, a), theirs()),
    )


def solvers(cuda: Libraries) -> Iterator[Race]:
    for kind in "fd":
        for name in ["getrf", "potrf", "geqrf", "syevd", "gesvd"]:
            yield from (factorisation(cuda, name, kind, n) for n in (16, 130, 1000))
        yield eigenvalues_of_batch(cuda, kind, 1000, 8)
        yield inverses_of_batch(cuda, kind, 4000, 8)


def best_time(action: Callable[[], object]) -> float:
    """Returns the best of as many runs as fit into a tenth of a second."""
    times: list[float] = []
    while sum(times) < 0.1:
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    # OpenBLAS's threads spin for a while, and would slow the other side.
    time.sleep(0.12)
    return min(times)


def small_product(folder: Path) -> None:
    """Python's calls cost more than these do, so a C++ program times them."""
    flags: list[str | Path] = ["-O2", "-arch=compute_80", "-cudart=shared", "-lcublas", "-L", folder]
    program = build(BUILT / "small_product", [HERE / "programs" / "small_product.cu"], [NVCC, *flags])
    subprocess.run([program], env=os.environ | {"LD_LIBRARY_PATH": str(folder)}, check=True)


FAMILIES = {"products": products, "transforms": transforms, "solvers": solvers}


def run(folder: Path, family: str, rounds: int) -> None:
    cuda = Libraries(folder)
    print(f"{'milliseconds':<32}{'ptxrun':>10}{'peer':>10}{'ratio':>8}")
    for race in FAMILIES[family](cuda):
        ours, theirs = 1000 * np.min(
            [[best_time(race.ours), best_time(race.theirs)] for _ in range(rounds)], 0
        )
        found, expected = race.results()
        np.testing.assert_allclose(found, expected, atol=0.005 * abs(expected).max(), err_msg=race.name)
        print(f"{race.name:<32}{ours:10.3f}{theirs:10.3f}{ours / theirs:8.2f}", flush=True)
        cuda.free()
    if family == "products":
        small_product(folder)
