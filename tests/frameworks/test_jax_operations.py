"""JAX's operations give on the device what they give on its CPU back end."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, random
from jax.experimental import sparse

rng = np.random.default_rng(3)
A, B = rng.standard_normal((2, 64, 64), np.float32)
IMAGES = rng.standard_normal((2, 4, 12, 12), np.float32)
FILTERS = rng.standard_normal((6, 4, 3, 3), np.float32)
LONG = rng.standard_normal(50_000, np.float32)
INDICES = rng.integers(0, 64, 200, np.int32)
POSITIVE = A @ A.T / 64 + np.eye(64, dtype=np.float32)
BATCH = (rng.standard_normal((5, 8, 8)) + 6 * np.eye(8)).astype(np.float32)
SEED = np.uint32(7)


def product(kind):
    return lambda a, b: jnp.dot(a.astype(kind), b.astype(kind), preferred_element_type=jnp.float32)


def rebuilt(factorise, combine):
    """Factors are not unique, but their product is."""
    return lambda a: combine(*factorise(a))


def drawn(distribution, *arguments):
    return lambda seed: distribution(random.key(seed), *arguments)


def convolve(images, filters, **options):
    return lax.conv_general_dilated(images, filters, (1, 1), "SAME", **options)


def gradient(function):
    return jax.grad(lambda *arguments: jnp.sin(function(*arguments)).sum(), (0, 1))


CASES = {
    "elementwise": (lambda a, b: jnp.tanh(a) * jnp.exp(b) + jnp.log1p(a * a) - jnp.arctan2(a, b), A, B),
    "special": (lambda a: (lax.erf(a), lax.lgamma(a * a + 1), lax.bessel_i0e(a)), A),
    "integers": (lambda i: (i * 77777 // 13 % 101, lax.population_count(i), lax.clz(i), i << 3), INDICES),
    "complex": (lambda a, b: jnp.exp(a + 1j * b) @ (b - 1j * a), A, B),
    "conversions": (
        lambda a: [a.astype(it) for it in (jnp.bfloat16, jnp.float16, jnp.float8_e4m3fn, jnp.int8)],
        # The CPU back end of JAX 0.6 rounds twice on the way to 8 bits, unless the first step is exact.
        (A * 32).round() / 32,
    ),
    "reductions": (lambda a: (a.sum(0), a.max(1), a.var(), a.argmin(1), (a > 3).any()), A),
    "long_reduction": (lambda x: (x.mean(), x.argmax()), LONG),
    "softmax": (jax.nn.softmax, A),
    "transpose": (lambda a, b: jnp.pad(jnp.concatenate([a.T, b[::-1]]), 3), A, B),
    "cumulative": (lambda x: (jnp.cumsum(x / 100), lax.cummax(x)), LONG),
    "sort": (lambda a: (jnp.sort(a), jnp.argsort(a, axis=0)), A),
    "long_sort": (lambda x: (jnp.sort(x), jnp.argsort(x)), LONG),
    "top_k": (lambda x: lax.top_k(x.reshape(10, -1), 8), LONG),
    "search": (lambda x, a: jnp.searchsorted(jnp.sort(a.ravel()), x), LONG, A),
    "unique": (lambda i: jnp.unique(i, size=64, return_counts=True), INDICES),
    "gather": (lambda a, i: (a[i], a[i, i[::-1]]), A, INDICES),
    "scatter": (
        lambda a, i: (a.at[i].add(a[i[::-1]]), a.at[i].max(0.5), jnp.bincount(i, length=64)),
        A,
        INDICES,
    ),
    "product_f32": (product(jnp.float32), A, B),
    "product_bf16": (product(jnp.bfloat16), A, B),
    "product_f16": (product(jnp.float16), A, B),
    "product_i8": (lambda a: jnp.dot(a, a.T, preferred_element_type=jnp.int32), (A * 30).astype(np.int8)),
    "product_with_bias": (lambda a, b: (jax.nn.relu(a @ b + b[0]), jax.nn.gelu(b @ a + a[0])), A, B),
    "batched_product": (lambda x: jnp.einsum("bhij,bhkj->bhik", x, x), IMAGES),
    "attention": (lambda x: jax.nn.dot_product_attention(x, x, x, is_causal=True), IMAGES),
    "convolution": (convolve, IMAGES, FILTERS),
    "convolution_gradient": (gradient(convolve), IMAGES, FILTERS),
    "convolution_groups": (
        gradient(functools.partial(convolve, feature_group_count=2, rhs_dilation=(2, 1))),
        IMAGES,
        FILTERS[:, :2],
    ),
    "convolution_transposed": (
        gradient(
            lambda x, w: lax.conv_transpose(x, w, (2, 2), "VALID", dimension_numbers=("NCHW", "OIHW", "NCHW"))
        ),
        IMAGES,
        FILTERS,
    ),
    "convolution_1d": (lambda a, b: jnp.convolve(a[0], b[0, :9]), A, B),
    "pooling_gradient": (
        jax.grad(lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 3, 3), (1, 1, 2, 2), "SAME").sum()),
        IMAGES,
    ),
    "resize": (lambda x: jax.image.resize(x, (2, 4, 20, 7), "cubic"), IMAGES),
    "fft": (lambda a, b: (jnp.fft.fft(a + 1j * b), jnp.fft.ifft2(a[:30] + 0j)), A, B),
    "real_fft": (lambda x: (jnp.fft.rfftn(x, axes=(1, 2, 3)), jnp.fft.irfft(jnp.fft.rfft(x) * 2)), IMAGES),
    "cholesky": (lambda p, b: (jnp.linalg.cholesky(p), jnp.linalg.cholesky(b @ b.mT)), POSITIVE, BATCH),
    "solve": (lambda p, b: (jnp.linalg.solve(p, b), jnp.linalg.slogdet(p)), POSITIVE, B),
    "batched_inverse": (jnp.linalg.inv, BATCH),
    "qr": (rebuilt(jnp.linalg.qr, jnp.matmul), A[:40]),
    "batched_qr": (rebuilt(jnp.linalg.qr, jnp.matmul), BATCH),
    "svd": (rebuilt(jnp.linalg.svd, lambda u, s, v: (s, u * s @ v)), A),
    "batched_svd": (jnp.linalg.svdvals, BATCH),
    "eigh": (rebuilt(jnp.linalg.eigh, lambda w, v: (w, v * w @ v.T)), POSITIVE),
    "batched_eigh": (lambda b: jnp.linalg.eigvalsh(b + b.mT), BATCH),
    "eig": (lambda b: jnp.sort(abs(jnp.linalg.eigvals(b[0]))), BATCH),
    "tridiagonal": (
        lambda a: lax.linalg.tridiagonal_solve(a[0].at[0].set(0), a[1] + 9, a[2].at[-1].set(0), a[:, :3]),
        A,
    ),
    "sparse": (lambda a, b: sparse.BCSR.fromdense(jnp.where(a > 1, a, 0), nse=800) @ b, A, B),
    "random_bits": (drawn(random.bits, (1000,)), SEED),
    "random_normal": (drawn(random.normal, (1000,)), SEED),
    "random_permutation": (drawn(random.permutation, 300), SEED),
    "scan": (lambda a, b: lax.scan(lambda h, x: (jnp.tanh(h @ b / 16 + x),) * 2, a[0], a), A, B),
    "while": (lambda a: lax.while_loop(lambda x: abs(x).max() < 1000, lambda x: x * 1.5, a), A),
    "cond": (lambda a: [lax.cond(it > 0, jnp.sin, lambda x: x @ x, a) for it in (a[0, 0], -a[0, 0])], A),
    "switch": (
        lambda a, i: lax.map(lambda k: lax.switch(k % 3, [jnp.sin, jnp.cos, abs], a[k]), i),
        A,
        INDICES,
    ),
    "callback": (
        lambda a: jax.pure_callback(np.flipud, jax.ShapeDtypeStruct(a.shape, a.dtype), a + 1) * 2,
        A,
    ),
}


def run(platform, function, arguments):
    device = jax.devices(platform)[0]
    # A GPU would otherwise multiply in TF32.
    with jax.default_matmul_precision("highest"):
        results = jax.tree.leaves(jax.jit(function)(*jax.device_put(arguments, device)))
    assert all(result.devices() == {device} for result in results)
    return [np.asarray(result).astype(np.complex128) for result in results]


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_the_cpu(name, capfd):
    function, *arguments = CASES[name]
    for found, expected in zip(run("gpu", function, arguments), run("cpu", function, arguments), strict=True):
        is_whole = np.array_equal(expected, expected.round())
        tolerance = 0 if is_whole else 3e-5 * max(1, abs(expected).max())
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)
    assert capfd.readouterr().err == ""
