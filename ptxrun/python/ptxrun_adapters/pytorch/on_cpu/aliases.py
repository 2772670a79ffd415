"""CPU tensors that share the bytes of CUDA tensors, and the way back for results."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor

from .. import library

CPU = torch.device("cpu")
CACHED = 8192


def is_plain(tensor: Tensor) -> bool:
    """Whether sizes and strides say all about where the tensor's elements are."""
    return tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_quantized)


def alias_of(tensor: Tensor) -> Tensor:
    if not is_plain(tensor):
        return tensor.to(CPU)
    storage = tensor.untyped_storage()
    place = storage.data_ptr(), storage.nbytes()
    view = tensor.storage_offset(), tensor.shape, tensor.stride()
    return _alias(place, view, tensor.dtype, tensor.is_conj(), tensor.is_neg())


# An alias owns nothing, and an address always means the same bytes. So it serves any later tensor of that form.
@functools.lru_cache(CACHED)
def _alias(place: tuple[int, int], view: Any, dtype: torch.dtype, is_conj: bool, is_neg: bool) -> Tensor:
    alias = torch.empty(0, dtype=dtype).set_(_storage(*place), *view)
    torch._C._set_conj(alias, is_conj)
    torch._C._set_neg(alias, is_neg)
    return alias


# An operator sees that two tensors overlap only if they have one storage.
@functools.lru_cache(CACHED)
def _storage(address: int, size: int) -> Any:
    start = library.host_address(address, size) if size else 0
    if start is None:
        raise RuntimeError(f"a tensor's {size} bytes at {address:#x} are not device memory")
    return torch._C._construct_storage_from_data_pointer(start, CPU, size)


class Aliases:
    """The CUDA tensors of one call of an operator, each with the CPU tensor that stands for it."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.by_original: dict[int, Tensor] = {}
        self.originals: dict[int, Tensor] = {}

    def of(self, tensor: Tensor) -> Tensor:
        alias = self.by_original.get(id(tensor))
        return self.add(tensor, alias_of(tensor)) if alias is None else alias

    def add(self, tensor: Tensor, alias: Tensor) -> Tensor:
        self.by_original[id(tensor)] = alias
        self.originals[id(alias)] = tensor
        return alias

    def add_written(self, tensor: Tensor, is_output: bool) -> None:
        """The operator may reshape this alias, so it must not be one that others use."""
        if is_output and is_plain(tensor) and tensor.numel() == 0:
            self.add(tensor, torch.empty_like(tensor, device=CPU))
        else:
            self.add(tensor, alias_of(tensor).detach())

    def write_back(self, tensor: Tensor) -> None:
        """Gives a tensor what the operator has done to its alias, if that was more than writing in place."""
        alias = self.by_original[id(tensor)]
        if not is_plain(tensor):
            result = alias.to(self.device)
            tensor.resize_as_sparse_(result).copy_(result)
        elif alias.untyped_storage().resizable():
            if tensor.shape != alias.shape:
                tensor.resize_(alias.shape)
                if torch.ops.aten.is_non_overlapping_and_dense(alias):
                    tensor.as_strided_(alias.shape, alias.stride())
                # A storage that grows queues a copy of what it held.
                library.await_turn(b"aten::resize_", torch._C._cuda_getCurrentRawStream(self.device.index))
            alias_of(tensor).copy_(alias)
        elif alias.shape != tensor.shape or alias.stride() != tensor.stride():
            tensor.as_strided_(alias.shape, alias.stride(), alias.storage_offset())

    def to_device(self, result: Any, made: list[Tensor], copies: bool = True) -> Any:
        """Returns a result with its tensors on the device, and adds the new ones to `made`."""
        if isinstance(result, Tensor):
            original = self.originals.get(id(result))
            if original is not None:
                return original
            if not is_plain(result):
                return result.to(self.device)
            tensor = torch.empty_like(result, device=self.device)
            if copies:
                alias_of(tensor).copy_(result)
            made.append(tensor)
            return tensor
        if isinstance(result, (tuple, list)):
            return type(result)([self.to_device(each, made, copies) for each in result])
        return result
