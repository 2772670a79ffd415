"""One call of a built-in operator: its turn in the stream, its arguments, and its results."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from .. import library
from . import equivalents, graphs, operands, rules, seeds, sharing, turns
from .aliases import CPU, Aliases, alias_of, is_plain
from .preallocation import Preallocation

Arguments = dict[str, Any]


class Operator:
    def __init__(self, name: str) -> None:
        base, _, overload = name.partition(".")
        self.overload = getattr(getattr(torch.ops.aten, base), overload or "default")
        self.name = f"aten::{name}".encode()
        parameters = self.overload._schema.arguments
        self.names = [each.name for each in parameters]
        self.tensors = [each.name for each in parameters if "Tensor" in str(each.type)]
        self.written = rules.written_by(self.overload)
        self.outputs = [each.name for each in parameters if each.is_out]
        self.body = equivalents.body_of(self.overload, name)
        self.draws_seeds = equivalents.draws_seeds(name)
        self.is_random = self.draws_seeds or "generator" in self.names
        self.takes_numbers = torch._C._should_allow_numbers_as_tensors(base)
        self.preallocation = None if self.is_random else Preallocation.of(self.overload, name)
        self.rules = rules.Rules(self.overload, base)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        arguments = dict(zip(self.names, args), **kwargs)
        try:
            device = self.rules.device_of(self.tensors_in(arguments, self.tensors), self.written, arguments)
        except rules.SeveralDevices:
            # The kernel for the CPU only calls other operators, and so suits any device.
            return self.overload.redispatch(rules.CPU_KEYS, *args, **kwargs)
        previous = torch._C._cuda_exchangeDevice(device.index)
        try:
            return self.run_in_stream(arguments, device)
        finally:
            if previous != device.index:
                torch._C._cuda_maybeExchangeDevice(previous)

    @staticmethod
    def tensors_in(arguments: Arguments, names: list[str]) -> list[tuple[str, Tensor]]:
        found = []
        for name in names:
            value = arguments.get(name)
            if isinstance(value, Tensor):
                found.append((name, value))
            elif isinstance(value, (list, tuple)):
                found += [(name, each) for each in value if each is not None]
        return found

    def run_in_stream(self, arguments: Arguments, device: torch.device) -> Any:
        stream = torch._C._cuda_getCurrentRawStream(device.index)
        if self.rules.synchronizes(arguments):
            library.synchronize(stream)
        generator = seeds.generator_of(arguments.pop("generator", None), device) if self.is_random else None
        made: list[Tensor] = []
        turn = turns.await_turn(self.name, stream)
        if turn != library.NOW:
            draw = (
                seeds.at_each_replay(generator) if turn == library.CAPTURING else seeds.drawn_now(generator)
            )
            result, replay = self.put_off(arguments, device, draw, made)
            graphs.add_node(self.name, stream, list(self.operands(arguments, made)), replay)
            return result
        with sharing.LOCK:
            result = self.run_on_aliases(arguments, device, seeds.source(generator), made)
        if operands.are_watched():
            library.queue(self.name, stream, list(self.operands(arguments, made)))
        return result

    def run_on_aliases(
        self, arguments: Arguments, device: torch.device, draw: seeds.Draw, made: list[Tensor]
    ) -> Any:
        aliases = Aliases(device)
        if self.written:
            return aliases.to_device(self.run_writing(arguments, aliases, draw), made)
        inputs = self.converted(arguments, aliases.of)
        ahead = self.preallocation
        if not (ahead and all(is_plain(each) for each in aliases.originals.values())):
            return aliases.to_device(self.run(inputs, draw), made)
        made += ahead.allocate(inputs, device)
        if made:
            ahead.body(**inputs, **dict(zip(ahead.outputs, map(alias_of, made))))
            return made[0] if len(made) == 1 else tuple(made)
        result = aliases.to_device(self.run(inputs, draw), made)
        ahead.remember(inputs, made)
        return result

    def run_writing(self, arguments: Arguments, aliases: Aliases, draw: seeds.Draw) -> Any:
        """An alias cannot grow. So an `out=` that must is computed elsewhere, and copied."""
        written = self.tensors_in(arguments, self.written)
        for name, tensor in written:
            aliases.add_written(tensor, name in self.outputs)
        try:
            result = self.run(self.converted(arguments, aliases.of), draw)
        except RuntimeError as error:
            if "not resizable" not in str(error):
                raise
            for _, tensor in written:
                aliases.add(tensor, alias_of(tensor).clone())
            result = self.run(self.converted(arguments, aliases.of), draw)
        for _, tensor in written:
            aliases.write_back(tensor)
        if self.rules.is_foreach:
            # Autograd learns of these writes only from the kernel.
            torch.autograd.graph.increment_version([tensor for _, tensor in written])
        return result

    def converted(self, arguments: Arguments, convert: Any) -> Arguments:
        """Returns the arguments with each CUDA tensor converted."""
        result = arguments.copy()
        for name in self.tensors:
            value = arguments.get(name)
            if isinstance(value, Tensor):
                if value.is_cuda:
                    result[name] = convert(value)
            elif isinstance(value, (list, tuple)):
                result[name] = [
                    convert(each) if each is not None and each.is_cuda else each for each in value
                ]
            elif value is not None and not self.takes_numbers:
                # The dispatcher has unwrapped the 2 of `torch.xlogy(x, 2)`, and will not take it back.
                other = self.tensors_in(arguments, self.tensors)[0][1]
                result[name] = torch.tensor(value, dtype=torch.result_type(other, value))
        if "device" in result:
            result["device"] = CPU
        return result

    def run(self, arguments: Arguments, draw: seeds.Draw) -> Any:
        if not self.is_random:
            return self.body(**arguments)
        if self.draws_seeds:
            return self.body(**arguments, draw=draw)
        return self.body(**arguments, generator=seeds.seeded(draw()))

    def put_off(
        self, arguments: Arguments, device: torch.device, draw: seeds.Draw, made: list[Tensor]
    ) -> Any:
        """Returns results that are yet to be computed, and the function that computes them.

        The inputs hold nothing yet. So the shapes come from a rehearsal on zeros, or on ones if it divides.
        """
        if not all(is_plain(tensor) for _, tensor in self.tensors_in(arguments, self.tensors)):
            raise NotImplementedError(
                f"ptxrun cannot capture or queue {self.name.decode()} of a sparse or nested tensor"
            )
        try:
            rehearsal, result = self.rehearse(arguments, device, torch.zeros_like)
        except RuntimeError:
            rehearsal, result = self.rehearse(arguments, device, torch.ones_like)
        for _, tensor in self.tensors_in(arguments, self.written):
            if tensor.shape != rehearsal.of(tensor).shape:
                tensor.resize_(rehearsal.of(tensor).shape)
        is_new = [id(each) not in rehearsal.originals for each in _leaves(result)]
        result = rehearsal.to_device(result, made, copies=False)
        aliases = Aliases(device)
        targets = [aliases.of(tensor) for tensor in made]
        # A graph keeps the values of CPU tensors as they are now, and no CUDA tensor alive.
        kept = {
            name: each.clone() for name, each in arguments.items() if isinstance(each, Tensor) and each.is_cpu
        }
        inputs = self.converted({**arguments, **kept}, aliases.of)

        def replay() -> None:
            results = (each for each, new in zip(_leaves(self.run(inputs, draw)), is_new) if new)
            for target, each in zip(targets, results):
                target.copy_(each)

        return result, replay

    def rehearse(self, arguments: Arguments, device: torch.device, fill: Any) -> tuple[Aliases, Any]:
        stand_ins = Aliases(device)
        for _, tensor in self.tensors_in(arguments, self.tensors):
            stand_ins.add(tensor, fill(tensor, device=CPU))
        return stand_ins, self.run(self.converted(arguments, stand_ins.of), lambda: 0)

    def operands(self, arguments: Arguments, made: list[Tensor]) -> Iterator[library.Operand]:
        is_partial = self.rules.is_partial
        for name, tensor in self.tensors_in(arguments, self.tensors):
            if name in self.written:
                is_whole = not is_partial or name in self.outputs
                yield from operands.of(name, tensor, library.WRITE if is_whole else library.WRITE_SOME)
            elif not is_partial:
                yield from operands.of(name, tensor, library.READ)
        for tensor in made:
            yield from operands.of("result", tensor, library.WRITE)


# An operator is prepared at its first call, since a program uses few of them.
operator_named = functools.cache(Operator)


def _leaves(result: Any) -> Iterator[Tensor]:
    if isinstance(result, Tensor):
        yield result
    elif isinstance(result, (tuple, list)):
        for each in result:
            yield from _leaves(each)
