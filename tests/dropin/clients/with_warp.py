"""Warp: a gradient, a graph and tiles, and the sort, the scan and the hash grid that it ships."""

import numpy as np
import warp as wp

wp.config.log_level = wp.LOG_WARNING
wp.set_device("cuda")
COUNT, TILE, RADIUS = 2048, 64, 0.1


@wp.kernel
def energy(points: wp.array(dtype=wp.vec3), total: wp.array(dtype=float)):
    wp.atomic_add(total, 0, wp.length_sq(points[wp.tid()]))


@wp.kernel(enable_backward=False)
def count_neighbours(grid: wp.uint64, points: wp.array(dtype=wp.vec3), counts: wp.array(dtype=int)):
    own = points[wp.tid()]
    for other in wp.hash_grid_query(grid, own, RADIUS):
        if wp.length(points[other] - own) < RADIUS:
            counts[wp.tid()] += 1


@wp.kernel(enable_backward=False)
def sum_tiles(values: wp.array(dtype=int), sums: wp.array(dtype=int)):
    tile = wp.tile_load(values, shape=TILE, offset=wp.tid() * TILE)
    wp.tile_store(sums, wp.tile_sum(tile), offset=wp.tid())


host = np.random.default_rng(1).random((COUNT, 3), np.float32)
points, total = wp.array(host, wp.vec3, requires_grad=True), wp.zeros(1, requires_grad=True)
with wp.Tape() as tape:
    wp.launch(energy, COUNT, [points, total])
tape.backward(total)
np.testing.assert_allclose(total.numpy(), (host**2).sum(), rtol=1e-4)
np.testing.assert_allclose(points.grad.numpy(), 2 * host, rtol=1e-6)

grid, counts = wp.HashGrid(16, 16, 16), wp.zeros(COUNT, int)
grid.build(points, RADIUS)
with wp.ScopedCapture() as capture:
    wp.launch(count_neighbours, COUNT, [grid.id, points, counts])
wp.capture_launch(capture.graph)
wp.capture_launch(capture.graph)
expected = 2 * (np.linalg.norm(host[:, None] - host, axis=2) < RADIUS).sum(1)
assert (counts.numpy() == expected).all()

sums, scanned = wp.zeros(COUNT // TILE, int), wp.zeros(COUNT, int)
wp.launch_tiled(sum_tiles, dim=COUNT // TILE, inputs=[counts, sums], block_dim=TILE)
assert (sums.numpy() == expected.reshape(-1, TILE).sum(1)).all()
wp.utils.array_scan(counts, scanned)
assert (scanned.numpy() == expected.cumsum()).all()

# The second half of each is the sort's own.
keys, places = (wp.array(np.tile(start, 2), int) for start in (expected, np.arange(COUNT)))
wp.utils.radix_sort_pairs(keys, places, COUNT)
assert (places.numpy()[:COUNT] == expected.argsort(kind="stable")).all()
print("passed")
