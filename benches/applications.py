"""The launch shapes and the inputs of the kernels that are as untidy as applications. No size is a power of two."""

from collections.abc import Callable
from math import prod

import numpy as np
from cases import Argument, Array, Case, Shape, floats, integers, random, zeros


def covering(kernel: str, size: Shape, block: Shape, arguments: Callable[..., list[Argument]]) -> Case:
    """One thread for each element of a box, whose sides `arguments` takes. The last blocks reach beyond it."""
    grid = tuple(-(-side // threads) for side, threads in zip(size, block, strict=True))
    return Case(kernel, grid, block, lambda: arguments(*size))


def octets(count: int, limit: int = 256) -> Array:
    return integers(count, limit, np.uint8)


def starts(lengths: Array) -> Array:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)


def membrane(width: int, height: int) -> list[Argument]:
    n = width * height
    return [width, height, 0.2, floats(n), floats(n, high=2), zeros(n)]


def photograph(width: int, height: int) -> list[Argument]:
    pitch = 3 * width + 14
    return [width, height, pitch, 400, octets(pitch * height), zeros(pitch * height, np.uint8)]


def scaling(width: int, height: int) -> list[Argument]:
    return [1280, 720, width, height, 3, octets(3 * 1280 * 720), zeros(3 * width * height)]


def optimiser(n: int) -> list[Argument]:
    return [n, 0.01, 0.9, 0.999, 0.01, floats(n, -1), floats(n, -2, 2), floats(n, -3, 3), floats(n, 1, 4)]


def solid(*sides: int) -> list[Argument]:
    return [*sides, 0.1, floats(prod(sides)), zeros(prod(sides))]


def basin(columns: int, rows: int) -> list[Argument]:
    fields = [floats(rows * columns, high=high).astype(np.float64) for high in [9, 1, 2]]
    return [rows, columns, 0.01, *fields, zeros(rows * columns, np.float64)]


def normalised(rows: int, width: int) -> list[Argument]:
    return [width, floats(rows * width, -1, 2), floats(width), floats(width, -2, 2), zeros(rows * width)]


def pooling(planes: int, side: int) -> list[Argument]:
    half = (side + 1) // 2
    n = planes * half * half
    return [n, side, side, half, half, 3, 2, 1, floats(planes * side * side), zeros(n), zeros(n, np.int32)]


def filters(side: int, _: int, count: int) -> list[Argument]:
    image, weights = floats(12 * (side + 2) ** 2), floats(count * 12 * 9, -1)
    return [12, side + 2, 3, image, weights, floats(count), zeros(count * side * side)]


def text(n: int) -> list[Argument]:
    width, context, vocabulary = 300, 77, 5003
    tokens = integers(n // width, vocabulary, np.int64)
    return [
        len(tokens),
        context,
        width,
        tokens,
        floats(vocabulary * width),
        floats(context * width),
        zeros(n),
    ]


def graph(nodes: int) -> list[Argument]:
    """A fifth of the nodes are in the frontier, and their degrees follow a power law."""
    edges = starts(np.minimum(2 + 4 * random(nodes).pareto(1.5, nodes), 500).astype(np.int32))
    levels = np.maximum(integers(nodes, 5, np.int32) - 2, -1)
    targets = integers(int(edges[-1]), nodes, np.int32)
    return [nodes, 2, edges, targets, levels, zeros(nodes, np.uint8), zeros(1, np.int32)]


def dictionary(words: int) -> list[Argument]:
    places = starts(3 + integers(words, 14))
    return [words, 11, octets(11, 6), places, octets(int(places[-1]), 6), zeros(words, np.int32)]


def goods(sacks: int, items: int) -> list[Argument]:
    weights, values = 1 + integers(sacks * items, 90, np.int32), integers(sacks * items + 1, 1000, np.int32)
    return [items, 750, weights, values, zeros(sacks, np.int32)]


def divisor(size: int) -> list[Argument]:
    """The size, and the multiplier and shift that divide by it, by Granlund and Montgomery's method."""
    shift = (size - 1).bit_length()
    return [size, (((1 << shift) - size) << 32) // size + 1, shift]


def broadcast(inner: int, middle: int, outer: int) -> list[Argument]:
    n, strides = inner * middle * outer, [1, inner, inner * middle, 1, 0, inner]
    return [n, *divisor(inner), *divisor(middle), *strides, floats(n), floats(inner * outer), zeros(n)]


def cloud(n: int) -> list[Argument]:
    """A cell's side is a power of two, so that the peers' inexact division moves no point to another."""
    return [n, 4, 75, 0.5, floats(4 * n, -1, 39), zeros(75**3, np.uint32)]


APPLICATIONS = [
    covering("wave", (1203 * 917,), (256,), lambda _: membrane(1203, 917)),
    covering("saturation", (1918, 1078), (32, 8), photograph),
    covering("resize", (900, 506), (16, 16), scaling),
    covering(
        "particles", (700_001,), (128,), lambda n: [n, 0.01, 9.0, floats(3 * n, 0, 9), floats(3 * n, -5, 5)]
    ),
    Case("adam", (120,), (256,), lambda: optimiser(1_500_007)),
    covering("heat", (150, 131, 97), (8, 8, 4), solid),
    covering("shallow_water", (610, 750), (1, 128), basin),
    covering("gemv", (2100,), (64,), lambda n: [n, 1900, floats(n * 1900), floats(1900), zeros(n)]),
    Case("softmax", (1500,), (128,), lambda: [1000, floats(1_500_000, -4, 4), zeros(1_500_000)]),
    Case("layer_norm", (3000,), (96,), lambda: normalised(3000, 771)),
    Case("max_pool", (600,), (512,), lambda: pooling(150, 111)),
    covering("im2col", (96 * 57 * 57,), (1024,), lambda n: [96, 57, 57, 3, 1, 1, floats(n), zeros(9 * n)]),
    covering("conv_layer", (54, 54, 40), (14, 14, 1), filters),
    covering("embedding", (300 * 77 * 90,), (512,), text),
    covering("frontier", (600_011,), (512,), graph),
    covering(
        "monte_carlo",
        (20_000,),
        (192,),
        lambda n: [n, 30, 0.0002, 0.015, 70.0, integers(n, 1 << 63, np.uint64), zeros(n)],
    ),
    covering("edit_distance", (50_021,), (128,), dictionary),
    Case("knapsack", (200,), (160,), lambda: goods(200, 60)),
    Case("strided_add", (-(-770 * 50 * 60 // 256),), (128,), lambda: broadcast(770, 50, 60)),
    Case(
        "small_products", (40_000,), (5, 5), lambda: [5, floats(10**6), floats(10**6, high=2), zeros(10**6)]
    ),
    Case("compact", (7813,), (64,), lambda: [10**6, 0.6, floats(10**6), zeros(10**6), zeros(7813, np.int32)]),
    covering("voxels", (600_000,), (256,), cloud),
    covering(
        "base64", (1_000_001,), (256,), lambda n: [3 * n - 1, octets(3 * n - 1), zeros(4 * n, np.uint8)]
    ),
]
