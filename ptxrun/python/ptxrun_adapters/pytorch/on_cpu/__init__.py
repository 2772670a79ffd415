"""Runs PyTorch's built-in operators as their CPU versions, for a build whose own kernels have no PTX.

Each takes the place of a CUDA kernel in the dispatcher, below autograd and autocast, so it serves every caller.
Only PyTorch's own namespaces are touched, and before the program can register anything. So no kernel of the user's
is ever replaced.
"""

from __future__ import annotations

import functools
import re
import warnings
from collections.abc import Iterator
from typing import Any

import torch

from .. import library
from . import copies, graphs, sharing
from .dispatch import operator_named
from .equivalents import convolution
from .modes import below_modes
from .rules import CPU_KEYS

# These only allocate, copy or describe memory, or choose among other operators.
LEFT_ALONE = re.compile(
    r"empty.*|_efficientzerotensor|resize_|set_|is_set_to|record_stream|_local_scalar_dense"
    r"|view(_as_.*)?|as_strided|unfold|_reshape_alias|_nested_view_from_buffer|_nested_compute_.*"
    r"|_use_.*|_fused_sdp_choice|_scaled_dot_product_(flash|efficient)_attention(_backward)?"
)
# Most kernels for sparse and nested tensors only call dense operators on their parts. These have device code.
STRUCTURED = {
    "SparseCUDA": r"_coalesce|add_?|sub_?|mul_?|(s|h|ssp)?(add)?mm_?|hspmm|_?bmm|mv|index_select|sum|_sparse_mask_projection"
    r"|sparse_mask|_sparse_(sum_backward|sparse_matmul|(log_)?softmax(_backward_data)?)",
    "SparseCsrCUDA": r"add_?|(add)?m[mv]|baddbmm|triangular_solve|sparse_sampled_addmm|_sparse_csr_(sum|prod)",
    "QuantizedCUDA": r"dequantize",
    "NestedTensorCUDA": r"to_padded_tensor|bmm|native_layer_norm(_backward)?|_transform_bias_rescale_qkv"
    r"|_native_multi_head_attention|_transformer_encoder_layer_fwd",
}
# These have one kernel for all devices, which launches device code without the dispatcher, or which
# would find a slow way around cuDNN.
COMPOSITE = ["convolution", "_convolution", "linalg_lstsq.out"]

# A registration lasts as long as its handle.
_aten, _fsdp = (torch._C._dispatch_library("IMPL", namespace, "") for namespace in ("aten", "fsdp"))


def install() -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for key, name in _replaced():
            _aten.impl(name, key, below_modes(functools.partial(_run, name)))
        _aten.impl("copy_", "CUDA", below_modes(copies.copy))
        for name, _ in _registered("CUDA", "fsdp"):
            if torch._C._dispatch_has_kernel_for_dispatch_key(f"fsdp::{name}", "CompositeExplicitAutograd"):
                # This reaches the kernel for any device, which is made of built-in operators.
                portable = functools.partial(getattr(torch.ops.fsdp, name).default.redispatch, CPU_KEYS)
                _fsdp.impl(name, "CUDA", below_modes(portable))
    convolution.tell_compiler()
    torch._C._cuda_sleep = _sleep
    graphs.install()
    sharing.install()


def _replaced() -> Iterator[tuple[str, str]]:
    yield from (("CUDA", name) for name in COMPOSITE)
    yield from (("CUDA", name) for name, base in _registered("CUDA") if not LEFT_ALONE.fullmatch(base))
    for key, pattern in STRUCTURED.items():
        yield from ((key, name) for name, base in _registered(key) if re.fullmatch(pattern, base))


def _registered(key: str, wanted: str = "aten") -> Iterator[tuple[str, str]]:
    """Yields the name of each built-in operator that has a kernel for the key, with and without its overload."""
    for qualified in torch._C._dispatch_get_registrations_for_dispatch_key(key):
        namespace, _, name = qualified.partition("::")
        if namespace == wanted:
            yield name, name.partition(".")[0]


def _sleep(cycles: int) -> None:
    """Tests of streams hold one up by this kernel, which is no operator. A cycle is taken as a nanosecond."""
    library.sleep_in(torch.cuda.current_stream().cuda_stream, cycles // 1000)


def _run(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return operator_named(name)(*args, **kwargs)
