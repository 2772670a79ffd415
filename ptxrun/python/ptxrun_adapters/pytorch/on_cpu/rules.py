"""Where an operator's CUDA version is stricter than its CPU version, or waits for the device."""

from __future__ import annotations

import re
from typing import Any

import torch
from torch import Tensor

CPU_KEYS = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)

# Besides scalars, these arguments of these operators may be on the CPU.
HOST_ARGUMENTS = {
    r"index|_index_put_impl_": ["indices"],
    r"_ctc_loss(_backward)?": ["targets", "input_lengths", "target_lengths"],
    r"_foreach_.*": ["scalars"],
    r"_nested_from_padded": ["cpu_nested_shape_example"],
}
INTEGERS = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
# Only the CPU versions of these operators take these types.
REFUSED_TYPES = {
    r"(add)?(mm|mv|bmm)_?|baddbmm_?|v?dot|_?convolution|.*(avg|max)_pool[23]d.*|_?upsample_bi.*": INTEGERS,
    r"histc|igammac?_?": [torch.float16, torch.bfloat16],
}
# The data decide which elements these touch.
PARTIAL = re.compile(r".*(index|scatter|gather|embedding|masked|put|take).*")


def entry_for(table: dict[str, list[Any]], base: str) -> list[Any]:
    return next((entry for pattern, entry in table.items() if re.fullmatch(pattern, base)), [])


def written_by(overload: Any) -> list[str]:
    return [each.name for each in overload._schema.arguments if each.alias_info and each.alias_info.is_write]


class SeveralDevices(Exception):
    """The tensors lie on several devices, and the operator accepts that."""


class Rules:
    def __init__(self, overload: Any, base: str) -> None:
        self.base = base
        self.host_arguments = entry_for(HOST_ARGUMENTS, base)
        self.refused_types = entry_for(REFUSED_TYPES, base)
        self.is_partial = bool(PARTIAL.fullmatch(base))
        self.is_foreach = base.startswith("_foreach_")
        tags = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}
        self.may_synchronize = bool(tags.intersection(overload.tags)) or base == "_index_put_impl_"

    def device_of(
        self, tensors: list[tuple[str, Tensor]], written: list[str], arguments: dict[str, Any]
    ) -> Any:
        """Returns the device that a call runs on, or raises what a GPU's run would."""
        device = None
        stray = None
        for name, tensor in tensors:
            own = tensor.device
            if tensor.is_cuda and (device is None or device == own):
                device = own
            elif tensor.is_cuda or name in written or not self.may_be_on_host(name, tensor):
                stray = own
        if device is None:
            index = arguments["device"].index
            return torch.device("cuda", torch.cuda.current_device() if index is None else index)
        if stray is not None:
            if self.is_foreach or self.base == "fill_":
                raise SeveralDevices
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but found at least two devices, {device} and "
                f"{stray}! (when checking the arguments of {self.base})"
            )
        first = tensors[0][1]
        if first.dtype in self.refused_types and first.numel():
            kind = first.type().rpartition(".")[2].removesuffix("Tensor")
            raise NotImplementedError(f"\"{self.base}_cuda\" not implemented for '{kind}'")
        return device

    def may_be_on_host(self, name: str, tensor: Tensor) -> bool:
        return name in self.host_arguments or not (tensor.dim() or self.is_foreach)

    def synchronizes(self, arguments: dict[str, Any]) -> bool:
        """Whether the host would wait for the stream, to learn the shape or the value of a result."""
        if not self.may_synchronize:
            return False
        if self.base in ("index", "_index_put_impl_"):
            # One value for a whole mask needs no count of its elements.
            if "values" in arguments and not getattr(arguments["values"], "is_cuda", False):
                return False
            return any(
                each is not None and each.dtype in (torch.bool, torch.uint8) for each in arguments["indices"]
            )
        return arguments.get("output_size") is None
