"""JAX finds the device, trains on it to its CPU back end's losses, and never leaves it in silence."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

rng = np.random.default_rng(5)
WIDTH, HEADS, WORDS = 32, 2, 50


def weights(*shape):
    return rng.standard_normal(shape, np.float32) / np.float32(shape[0] ** 0.5)


def cross_entropy(logits, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1).mean()


def perceptron():
    def loss(layers, x, labels):
        for matrix, bias in layers[:-1]:
            x = jax.nn.relu(x @ matrix + bias)
        return cross_entropy(x @ layers[-1][0] + layers[-1][1], labels)

    layers = [(weights(m, n), weights(n)) for m, n in [(20, 64), (64, 64), (64, 10)]]
    return loss, layers, rng.standard_normal((32, 20), np.float32), rng.integers(0, 10, 32, np.int32)


def transformer():
    def block(x, layer):
        attend, merge, up, down = layer
        q, k, v = jnp.split((jax.nn.standardize(x) @ attend).reshape(*x.shape[:2], HEADS, -1), 3, -1)
        x += jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape) @ merge
        return x + jax.nn.gelu(jax.nn.standardize(x) @ up) @ down, None

    def loss(parameters, tokens):
        words, places, layers = parameters
        x, _ = jax.lax.scan(block, words[tokens[:, :-1]] + places, layers)
        return cross_entropy(jax.nn.standardize(x) @ words.T, tokens[:, 1:])

    shapes = [(WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
    layers = [np.stack([weights(*shape), weights(*shape)]) for shape in shapes]
    return (
        loss,
        (weights(WORDS, WIDTH), weights(16, WIDTH), layers),
        rng.integers(0, WORDS, (4, 17), np.int32),
    )


def train(platform, loss, *arguments):
    @jax.jit
    def step(parameters, *batch):
        value, gradients = jax.value_and_grad(loss)(parameters, *batch)
        return value, jax.tree.map(lambda old, slope: old - 0.04 * slope, parameters, gradients)

    parameters, *batch = jax.device_put(arguments, jax.devices(platform)[0])
    losses = []
    for _ in range(10):
        value, parameters = step(parameters, *batch)
        assert value.device.platform == platform
        losses.append(float(value))
    return losses


@pytest.mark.parametrize("model", [perceptron, transformer])
def test_trains_to_the_losses_of_the_cpu(model, capfd):
    problem = model()
    losses = train("gpu", *problem)
    np.testing.assert_allclose(losses, train("cpu", *problem), rtol=2e-3)
    assert losses[-1] < 0.95 * losses[0]
    assert capfd.readouterr().err == ""


def test_attention_by_cudnn_is_an_error_that_says_so(capfd):
    x = jnp.ones((1, 64, 2, 64), jnp.bfloat16)
    with pytest.raises(RuntimeError):
        jax.nn.dot_product_attention(x, x, x, implementation="cudnn").block_until_ready()
    assert "ptxrun has none of cuDNN's computations" in capfd.readouterr().err
    assert (x + x).sum(dtype=jnp.float32) == 2 * x.size


def python(code, **variables):
    command = [sys.executable, "-c", f"import jax, os\n{code}"]
    return subprocess.run(command, check=False, env=os.environ | variables, capture_output=True, text=True)


def test_starts_in_silence_and_leaves_no_variable():
    done = python("before = dict(os.environ); print(jax.numpy.ones(3).device.platform, os.environ == before)")
    assert (done.stdout, done.stderr) == ("gpu True\n", "")


def test_keeps_flags_that_are_set_after_the_import():
    flag = "--xla_force_host_platform_device_count=3"
    done = python(
        f"os.environ['XLA_FLAGS'] = '{flag}'\n"
        "print(jax.default_backend(), jax.device_count('cpu'), os.environ['XLA_FLAGS'])"
    )
    assert (done.stdout, done.stderr) == (f"gpu 3 {flag}\n", "")


def test_runs_on_the_cpu_if_asked():
    done = python("print(jax.numpy.ones(3).device.platform)", JAX_PLATFORMS="cpu")
    assert (done.stdout, done.stderr) == ("cpu\n", "")


def test_a_plugin_that_fails_is_an_error_each_time():
    code = "for _ in 'ab':\n try: print(jax.devices())\n except RuntimeError as error: print(error)"
    done = python(code, XLA_PYTHON_CLIENT_ALLOCATOR="unknown")
    assert ["set JAX_PLATFORMS=cpu" in line for line in done.stdout.splitlines()] == [True, True]
