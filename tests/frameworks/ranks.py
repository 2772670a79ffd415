"""One of two ranks that torchrun starts. Its arguments are a back end and the names of the checks to run."""

import copy
import os
import sys

import torch
from models import GPT, loss_of
from torch import distributed, nn

RANKS = 2
STEPS = 3


def collectives(rank, device):
    """The values are small integers, so their sums are exact in both types."""
    for dtype in torch.float32, torch.bfloat16:
        for count in 6, (1 << 20) + 6:
            parts = [torch.randint(100, (count,)).to(dtype) for _ in range(RANKS)]

            def check(call, expected, own=parts[rank]):
                result = own.to(device)
                call(result)
                assert torch.equal(result.cpu(), expected)

            check(distributed.all_reduce, sum(parts))
            check(lambda x: distributed.all_reduce(x, distributed.ReduceOp.MAX), torch.maximum(*parts))
            check(lambda x: distributed.broadcast(x, 1), parts[1])
            # gloo has the others only for tensors on the CPU.
            if distributed.get_backend() == "nccl":
                own = parts[rank].to(device)
                whole, share = torch.cat(parts), sum(parts).chunk(RANKS)[rank]
                check(lambda x, own=own: distributed.all_gather_into_tensor(x, own), whole, 0 * whole)
                check(lambda x, own=own: distributed.reduce_scatter_tensor(x, own), share, 0 * share)
                check(lambda x: distributed.recv(x, 0) if rank else distributed.send(x, 1), parts[0])


def train(model, batches):
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    losses = []
    for inputs, targets in batches:
        optimiser.zero_grad()
        loss = loss_of(model, inputs, targets)
        loss.backward()
        optimiser.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def compare_training(rank, device, distribute):
    """Each rank takes half of each batch, and together they must follow one process on the CPU."""
    model = GPT(layers=1, width=32, context=16)
    batches = [model.batch(4)] * STEPS
    expected = train(copy.deepcopy(model), batches)
    halves = [[tensor.chunk(RANKS)[rank].to(device) for tensor in batch] for batch in batches]
    losses = train(distribute(model.to(device)), halves)
    distributed.all_reduce(losses)
    torch.testing.assert_close(losses.cpu() / RANKS, expected, rtol=1e-4, atol=0)


def replicated(rank, device):
    compare_training(rank, device, lambda model: nn.parallel.DistributedDataParallel(model, [device]))


def sharded(rank, device):
    from torch.distributed.fsdp import fully_shard

    compare_training(rank, device, fully_shard)


def main(backend, *checks):
    rank = int(os.environ["LOCAL_RANK"])
    torch.cuda.set_device(rank)
    distributed.init_process_group(backend)
    for check in checks:
        torch.manual_seed(0)
        globals()[check](rank, torch.device("cuda", rank))
        print(f"rank {rank} has passed {check}\n", end="", flush=True)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
