"""What PyTorch promises of an operator's results on any device, and so what `op_db.py` compares."""

import torch
from torch.testing._internal.common_device_type import onlyCPU
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo

# The relative and the absolute tolerance.
TOLERANCES = {torch.float32: (1e-5, 1e-5), torch.bfloat16: (2**-6, 2**-7)}
# The database's own tolerances count if they are for any test, or for one that compares two kernels.
COMPARING_TESTS = [None, "test_compare_cpu", "test_noncontiguous_samples"]

# These draw a random projection, whose condition decides the error, but not the result.
LOW_RANK = ["svd_lowrank", "pca_lowrank"]
OWN_TOLERANCES = {
    **{(name, torch.float32): (1e-2, 1e-2) for name in LOW_RANK},
    # The samples' scores reach hundreds, and the kernel makes each from three products in TF32.
    ("torch.ops.aten._efficient_attention_forward", torch.float32): (1e-3, 1e-3),
}

UNINITIALISED = ["empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"]
# The statistics that these also return differ between devices in type and, in evaluation, in size. The
# gradients depend on them.
NORMS = ["native_layer_norm", "native_batch_norm", "_native_batch_norm_legit", "_batch_norm_with_update"]
# Among equal elements, these may choose any.
SELECTIONS = {"sort", "argsort", "msort", "topk", "kthvalue", "median", "nanmedian"}


def is_only_for_cpu(operator):
    return onlyCPU in operator.decorators


def is_elementwise(operator):
    return isinstance(operator, (UnaryUfuncInfo, BinaryUfuncInfo))


def largest(tensor):
    return tensor.abs().nan_to_num(0, 0, 0).max().item() if tensor.numel() else 0


def tolerances(operator, dtype):
    relative, absolute = OWN_TOLERANCES.get((operator.full_name, dtype), TOLERANCES[dtype])
    for entry in operator.decorators:
        applies = getattr(entry, "test_name", None) in COMPARING_TESTS
        if applies and getattr(entry, "device_type", None) in (None, "cpu", "cuda"):
            for decorator in getattr(entry, "decorators", [entry]):
                override = getattr(decorator, "d", {}).get(dtype, 0)
                relative = max(relative, getattr(override, "rtol", 0))
                absolute = max(absolute, getattr(override, "atol", override))
    return relative, absolute


def is_close(operator, dtype, found, expected, slack):
    if not (found.is_floating_point() or found.is_complex()):
        return found == expected
    relative, absolute = tolerances(operator, dtype)
    expected = expected.to(found.dtype)
    if not is_elementwise(operator):
        # Terms cancel in a sum, so its error follows the largest results rather than its own size.
        absolute = max(absolute * (dtype == torch.float32), TOLERANCES[dtype][1] * largest(expected))
    common = torch.promote_types(found.dtype, torch.float64)
    return torch.isclose(found.to(common), expected.to(common), relative, absolute + slack, equal_nan=True)


def prepared(name, sample):
    """Makes the elements of a selection's input distinct."""
    if name in SELECTIONS and not sample.kwargs.get("stable"):
        order = torch.randperm(sample.input.numel(), generator=torch.Generator().manual_seed(0))
        bits = (0x4000 + order - len(order) // 2).to(torch.int16).view(torch.bfloat16)
        values = torch.where(order % 2 == 0, bits, -bits).view(sample.input.shape).to(sample.input.dtype)
        sample.input = values.cuda().requires_grad_(sample.input.requires_grad)
    return sample


def attention(query, key, value, bias, diagonal, dropout, scale):
    """The fused kernels' layout is batch, position, head, feature."""
    scores = torch.einsum("bqhf,bkhf->bhqk", query, key) * (scale or query.shape[-1] ** -0.5)
    if bias is not None:
        scores = scores + bias
    if diagonal is not None:
        scores = scores + torch.full_like(scores, -torch.inf).triu(diagonal + 1)
    return [torch.einsum("bhqk,bkhf->bqhf", torch.dropout(scores.softmax(-1), dropout, True), value)]


def flash_attention(query, key, value, *, dropout_p, is_causal, scale, **_):
    diagonal = key.shape[1] - query.shape[1] if is_causal else None
    return attention(query, key, value, None, diagonal, dropout_p, scale)


def efficient_attention(query, key, value, *, bias, cu_seqlens_q, dropout_p, custom_mask_type, scale, **_):
    if cu_seqlens_q is not None:
        raise NotImplementedError("sequences of several lengths")
    diagonal = [None, 0, key.shape[1] - query.shape[1]][custom_mask_type]
    return attention(query, key, value, bias, diagonal, dropout_p, scale)


FUSED_ATTENTION = {
    "torch.ops.aten._flash_attention_forward": flash_attention,
    "torch.ops.aten._efficient_attention_forward": efficient_attention,
}


def reference(operator):
    """Returns the function that gives the expected results on the CPU."""
    if operator.name.startswith("jiterator"):
        return operator.ref
    return FUSED_ATTENTION.get(operator.name, operator)


def svd(u, values, v):
    """The vectors are defined only up to their signs, but they are orthonormal, and their product is fixed."""
    rank = values.shape[-1]
    return values, u[..., :rank] * values.unsqueeze(-2) @ v[..., :rank].mH, u.mH @ u, v.mH @ v


def sorted_eigenvalues(values):
    return values.real.sort().values, values.imag.sort().values


def eig(values, vectors):
    return sorted_eigenvalues(values), vectors * values.unsqueeze(-2) @ vectors.inverse()


DEFINED_PARTS = {
    **dict.fromkeys(UNINITIALISED, torch.zeros_like),
    **dict.fromkeys(["svd", *LOW_RANK], lambda output: svd(*output)),
    **dict.fromkeys(["linalg.eig", "linalg.eigh"], lambda output: eig(output[0] + 0j, output[1] + 0j)),
    **dict.fromkeys([*FUSED_ATTENTION, *NORMS], lambda output: output[0]),
    "linalg.svd": lambda output: svd(output[0], output[1], output[2].mH),
    # The index may be that of any occurrence, and the gradient goes there.
    "mode": lambda output: output.values,
    "linalg.eigvals": sorted_eigenvalues,
}


def defined_part(name, output):
    """Returns what any correct implementation has in common with this output."""
    return DEFINED_PARTS.get(name, lambda it: it)(output)


def differentiable_part(name, sample, output):
    """Returns a function of the output whose gradient does not depend on a choice of signs or order."""
    if name in ("linalg.eig", "linalg.eigvals"):
        return sorted_eigenvalues(output[0] if name == "linalg.eig" else output)
    if name in FUSED_ATTENTION:
        return output[0]
    if name == "mode":
        return []
    if name in LOW_RANK:
        return svd(*output)[:2]
    return sample.output_process_fn_grad(output)
