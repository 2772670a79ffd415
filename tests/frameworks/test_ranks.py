"""Several ranks communicate and train, over NVIDIA's own NCCL and over gloo, on loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

RANK = str(Path(__file__).with_name("ranks.py"))
LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo"}


def python(*arguments, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PTXRUN_DEVICES"}
    environment.update(LOOPBACK, OMP_NUM_THREADS="1", **variables)
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False, timeout=600)


def torchrun(*arguments, **variables):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    return python("-m", "torch.distributed.run", *options, RANK, *arguments, **variables)


def messages(done):
    """Returns what ptxrun has said, but for its notice of operators that run as CPU code."""
    return [
        line for line in done.stderr.splitlines() if line.startswith("ptxrun:") and "CPU code" not in line
    ]


@pytest.mark.parametrize(
    ("backend", "checks"),
    [("nccl", ["collectives", "replicated", "sharded"]), ("gloo", ["collectives", "replicated"])],
)
def test_two_ranks(backend, checks):
    done = torchrun(backend, *checks, PTXRUN_DEVICES="2")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("has passed") == 2 * len(checks)
    assert messages(done) == []


def test_a_rank_without_a_device_hears_of_the_option():
    done = torchrun("nccl", "collectives")
    assert done.returncode != 0
    assert any("--devices" in message for message in messages(done)), done.stderr


def test_two_devices_of_one_process():
    program = """
import torch
from torch.cuda import nccl

parts = [torch.randn(1000) for _ in range(2)]
sums = [part.cuda(device) for device, part in enumerate(parts)]
nccl.all_reduce(sums)
assert all(torch.equal(each.cpu(), sum(parts)) for each in sums)

model, inputs = torch.nn.Linear(8, 4), torch.randn(6, 8)
(expected,) = torch.autograd.grad(model(inputs).square().sum(), model.weight)
torch.nn.DataParallel(model.cuda())(inputs.cuda()).square().sum().backward()
torch.testing.assert_close(model.weight.grad.cpu(), expected)
"""
    done = python("-c", program, PTXRUN_DEVICES="2")
    assert done.returncode == 0, done.stderr
    assert messages(done) == []
