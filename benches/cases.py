"""The launch shapes and the inputs of the textbook kernels in kernels/."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Argument = int | float | Array
# Axes that are left out have a size of 1.
Shape = tuple[int, ...]

MILLION = 1 << 20


@dataclass(frozen=True)
class Case:
    kernel: str
    grid: Shape
    block: Shape
    arguments: Callable[[], list[Argument]]
    # Limited by arithmetic, so a second thread should double its speed.
    arithmetic: bool = False
    # The share of elements that may differ, where a fused multiply-add can change a chaotic result.
    stray_share: float = 0.0
    architecture: str = "compute_75"


def three_axes(shape: Shape) -> Shape:
    return (*shape, 1, 1)[:3]


def random(count: int) -> np.random.Generator:
    return np.random.default_rng(count)


def floats(count: int, low: float = 0.0, high: float = 1.0) -> Array:
    return random(count + int(high)).uniform(low, high, count).astype(np.float32)


def integers(count: int, limit: int = 1 << 32, kind: type = np.uint32) -> Array:
    return random(count).integers(0, limit, count).astype(kind)


def zeros(count: int, kind: type = np.float32) -> Array:
    return np.zeros(count, kind)


def product(n: int, kind: type = np.float32) -> list[Argument]:
    return [n, floats(n * n).astype(kind), floats(n * n, high=2).astype(kind), zeros(n * n)]


def sparse_product(rows: int) -> list[Argument]:
    starts = np.concatenate([[0], np.cumsum(4 + integers(rows, 25))]).astype(np.int32)
    entries = int(starts[-1])
    return [rows, starts, integers(entries, rows, np.int32), floats(entries), floats(rows), zeros(rows)]


def options(n: int) -> list[Argument]:
    return [n, 0.02, 0.3, floats(n, 5, 30), floats(n, 1, 100), floats(n, 0.25, 10), zeros(n), zeros(n)]


def flow(n: int) -> list[Argument]:
    return [n, 1.2, integers(n * n, 50, np.uint8), floats(9 * n * n, 0.1), zeros(9 * n * n)]


def scene(n: int) -> list[Argument]:
    spheres = random(16).uniform([-4, 0.5, -1, 0.3], [4, 3, 6, 0.9], (16, 4)).astype(np.float32)
    return [n, 16, spheres.ravel(), zeros(n * n)]


def clusters(n: int) -> list[Argument]:
    """Whole coordinates keep every distance exact."""
    points, centres = (integers(8 * count, 100, np.float32) for count in [n, 64])
    return [n, 64, points, centres, zeros(n, np.int32), zeros(64, np.uint32)]


def atoms(n: int) -> list[Argument]:
    neighbours = (np.tile(np.arange(n), 32) + integers(32 * n, 512)) % n
    positions = floats(3 * n, high=4).astype(np.float64)
    return [n, 32, neighbours.astype(np.int32), positions, zeros(3 * n, np.float64)]


def signals(threads: int) -> list[Argument]:
    angles = np.concatenate([[0], *(-np.pi * np.arange(2**stage) / 2**stage for stage in range(9))])
    cosines, sines = (wave(angles).astype(np.float32) for wave in [np.cos, np.sin])
    return [cosines, sines, floats(4 * threads, -1), zeros(4 * threads)]


def line(kernel: str, n: int, arguments: Callable[[int], list[Argument]], **traits: Any) -> Case:
    """One thread for each of n elements."""
    return Case(kernel, (n // 256, 1), (256, 1), lambda: arguments(n), **traits)


def square(
    kernel: str, n: int, block: Shape, tile: Shape, arguments: Callable[[int], list[Argument]], **traits: Any
) -> Case:
    """One block for each tile of an n by n square."""
    return Case(kernel, (n // tile[0], n // tile[1]), block, lambda: arguments(n), **traits)


CASES = [
    line("saxpy", 16 * MILLION, lambda n: [n, 0.5, floats(n), floats(n, high=2)]),
    square("transpose", 2560, (32, 8), (32, 32), lambda n: [n, floats(n * n), zeros(n * n)]),
    line("nbody", 4096, lambda n: [n, floats(4 * n), zeros(4 * n)], arithmetic=True),
    square("sgemm_naive", 400, (16, 16), (16, 16), product),
    square("sgemm_tiled", 512, (16, 16), (16, 16), product, arithmetic=True),
    square("sgemm_blocked", 640, (16, 16), (64, 64), product, arithmetic=True),
    square("jacobi", 3200, (32, 8), (32, 8), lambda n: [n, floats(n * n), zeros(n * n)]),
    square("convolution", 1280, (16, 16), (16, 16), lambda n: [n, floats(25), floats(n * n), zeros(n * n)]),
    line("reduce", 4 * MILLION, lambda n: [n, floats(n), zeros(n // 256)]),
    line("scan", 2 * MILLION, lambda n: [integers(n), zeros(n, np.uint32)]),
    line("bitonic", MILLION // 4, lambda n: [integers(n), zeros(n, np.uint32)]),
    Case(
        "histogram",
        (240, 1),
        (256, 1),
        lambda: [4 * MILLION, integers(4 * MILLION, 256, np.uint8), zeros(256, np.uint32)],
    ),
    line("spmv", MILLION // 4, sparse_product),
    square(
        "mandelbrot",
        1024,
        (16, 16),
        (16, 16),
        lambda n: [n, 256, zeros(n * n, np.int32)],
        arithmetic=True,
        stray_share=0.005,
    ),
    line("black_scholes", 2 * MILLION, options, arithmetic=True),
    line("hash", 2 * MILLION, lambda n: [n, 32, integers(n), zeros(n, np.uint32)], arithmetic=True),
    square("lattice_boltzmann", 960, (64, 4), (64, 4), flow),
    square("raytrace", 768, (16, 16), (16, 16), scene, stray_share=0.01),
    line("kmeans", MILLION // 2, clusters),
    line(
        "search",
        MILLION // 2,
        lambda n: [n, 50000, np.sort(integers(50000)), integers(n), zeros(n, np.int32)],
    ),
    square(
        "median", 2048, (8, 8), (8, 8), lambda n: [n, integers(n * n, 256, np.uint8), zeros(n * n, np.uint8)]
    ),
    line("lennard_jones", MILLION // 16, atoms),
    line("fft", MILLION // 2, signals),
]

IN_INTRINSICS = ["saxpy", "nbody", "sgemm_blocked", "mandelbrot", "hash"]

EMPTY = Case("empty", (1, 1), (32, 1), lambda: [0])

LONG = Case("long", (1, 1), (64, 1), lambda: [floats(100_000), zeros(100_000), 2])

PRODUCT_SIDE = 640

PRODUCTS_OF_HALVES = [
    square(
        kernel, PRODUCT_SIDE, (128, 1), (64, 64), lambda n: product(n, np.float16), architecture=architecture
    )
    for kernel, architecture in [
        ("hgemm", "compute_75"),
        ("hgemm_mma", "compute_80"),
        ("hgemm_wgmma", "compute_90a"),
    ]
]

PRODUCTS_OF_FLOATS = [
    square("sgemm_naive", PRODUCT_SIDE, (16, 16), (16, 16), product),
    square("sgemm_tiled", PRODUCT_SIDE, (16, 16), (16, 16), product),
    square("sgemm_blocked", PRODUCT_SIDE, (16, 16), (64, 64), product),
]

MILLION_BLOCKS = Case("reduce", (MILLION, 1), (64, 1), lambda: [MILLION, floats(MILLION), zeros(MILLION)])
