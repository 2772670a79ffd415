"""Judges one operator of `op_db` in one type, by running its samples on `cuda` and on the CPU."""

import random
import warnings

import op_db_rules as rules
import torch
from torch.testing._internal import common_methods_invocations as database
from torch.utils._pytree import tree_leaves, tree_map

# The database reseeds around each random operator, which would hide that it is one.
database.wrapper_set_seed = lambda function, *arguments, **keywords: function(*arguments, **keywords)
warnings.simplefilter("ignore")

OPERATORS = {operator.full_name: operator for operator in database.op_db}
WIDER = {torch.bfloat16: torch.float32, torch.float32: torch.float64}
DRAWS = 32
FAILURES = (RuntimeError, TypeError, ValueError, LookupError, AssertionError, AttributeError)


class Wrong(Exception):
    pass


class NoReference(Exception):
    pass


def all_cases(type_names):
    return [
        (name, type_name)
        for name, operator in OPERATORS.items()
        for type_name in type_names
        if operator.supports_dtype(getattr(torch, type_name), "cuda") and not rules.is_only_for_cpu(operator)
    ]


def device_works():
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


def judge(name, type_name, count, seed):
    """Returns a verdict and its cause. Samples that the CPU cannot run do not count."""
    case, place, lack = Case(OPERATORS[name], getattr(torch, type_name)), "making samples", "it has no sample"
    try:
        samples = list(enumerate(case.operator.sample_inputs("cuda", case.dtype, case.has_backward)))
        random.Random(f"{seed} {name}").shuffle(samples)
        # Empty tensors are a large share of the samples, and launch nothing.
        samples.sort(key=lambda it: any(not tensor.numel() for tensor in tensors_in(it[1].input)))
        compared = 0
        for number, sample in samples:
            place = f"sample {number}"
            try:
                case.compare(rules.prepared(name, sample))
                compared += 1
            except NoReference as error:
                lack = f"the CPU has no result: {error}"
            if compared == count:
                break
    except Wrong as error:
        return "WRONG", f"{place}: {error}"
    except FAILURES as error:
        return "error", f"{place}: {summary(error)}"
    return ("agree", "") if compared else ("error", lack)


def summary(error):
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:300]}"


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def is_device(value, kind):
    return isinstance(value, (str, torch.device)) and str(value).startswith(kind)


def copied(value, to_cpu, types):
    """Copies a tensor with its whole storage, so that its strides and its offset stay."""
    if isinstance(value, torch.dtype):
        return types.get(value, value)
    if to_cpu and is_device(value, "cuda"):
        return "cpu"
    if not isinstance(value, torch.Tensor):
        return value
    device, dtype = "cpu" if to_cpu else value.device, types.get(value.dtype, value.dtype)
    if value.layout == torch.strided:
        length = value.untyped_storage().nbytes() // value.element_size()
        storage = value.detach().as_strided([length], [1], 0).to(device, copy=True).to(dtype)
        copy = storage.as_strided(value.shape, value.stride(), value.storage_offset()).detach()
    else:
        copy = value.detach().to(device, copy=True).to(dtype)
    return copy.requires_grad_(value.requires_grad)


def on_host(value):
    if isinstance(value, torch.Tensor):
        return value.detach().cpu().to_dense().resolve_conj().resolve_neg()
    return torch.tensor(value) if isinstance(value, (int, float, complex)) else value


class Case:
    def __init__(self, operator, dtype):
        self.operator = operator
        self.name = operator.full_name
        self.dtype = dtype
        self.has_backward = dtype in operator.supported_backward_dtypes("cuda")

    def run(self, sample, to_cpu=False, widens=False, seed=0):
        """Returns the results by name: outputs, inputs as they are afterwards, and gradients."""
        types = {self.dtype: WIDER[self.dtype]} if widens else {}
        arguments, keywords = tree_map(
            lambda it: copied(it, to_cpu, types), ((sample.input, *sample.args), sample.kwargs)
        )
        inputs = tensors_in((arguments, keywords))
        torch.manual_seed(seed)
        function = rules.reference(self.operator) if to_cpu else self.operator
        output = function(*arguments, **keywords)
        may_leave = to_cpu or any(is_device(it, "cpu") for it in tree_leaves((arguments, keywords)))
        if (
            not may_leave
            and any(it.is_cuda for it in inputs)
            and not all(it.is_cuda for it in tensors_in(output)[:1])
        ):
            raise Wrong("an output is not on the device")
        groups = {
            "output": rules.defined_part(self.name, tree_map(on_host, output)),
            "input": inputs,
            "gradient": self.gradients(sample, output, inputs) if self.has_backward else [],
        }
        return {
            f"{group} {number}": on_host(value)
            for group, values in groups.items()
            for number, value in enumerate(tree_leaves(values))
        }

    def gradients(self, sample, output, inputs):
        outputs = tensors_in(rules.differentiable_part(self.name, sample, output))
        outputs = [it.to_dense() for it in outputs if it.requires_grad]
        inputs = [it for it in inputs if it.requires_grad]
        if not outputs or not inputs:
            return []
        # Every type holds these weights exactly.
        generator = torch.Generator().manual_seed(1)
        weights = [
            (torch.randint(-16, 17, it.shape, generator=generator) / 16).to(it.dtype).to(it.device)
            for it in outputs
        ]
        return torch.autograd.grad(outputs, inputs, weights, allow_unused=True)

    def references(self, sample, seed=0):
        """Returns the CPU's results in the case's type and in a wider one, or None for one that it lacks."""
        found = []
        for widens in (False, True):
            try:
                found.append(self.run(sample, to_cpu=True, widens=widens, seed=seed))
            except FAILURES as error:
                found.append(None)
                cause = summary(error)
        if found == [None, None]:
            raise NoReference(cause)
        return found

    def compare(self, sample):
        same, wide = self.references(sample)
        is_random = not torch.equal(torch.get_rng_state(), torch.manual_seed(0).get_state())
        found = self.run(sample)
        self.compare_forms(found, same or wide, is_wide=not same)
        if is_random and self.name not in rules.LOW_RANK:
            self.compare_distributions(sample, found, widens=not same)
            return
        for key, value in found.items():
            if isinstance(value, torch.Tensor):
                self.compare_values(key, value, same and same[key], wide and wide.get(key))

    def compare_forms(self, found, expected, is_wide):
        def form(value):
            if not isinstance(value, torch.Tensor):
                return value
            is_widened = is_wide and value.dtype == WIDER[self.dtype]
            return self.dtype if is_widened else value.dtype, list(value.shape)

        for key in {**found, **expected}:
            if form(found.get(key)) != form(expected.get(key)):
                raise Wrong(f"{key} is {form(found.get(key))}, and {form(expected.get(key))} on the CPU")

    def compare_values(self, key, value, same, wide):
        references = [it for it in (same, wide) if it is not None and it.shape == value.shape]
        # A sum in another order may be as far from the exact result as the CPU's own is.
        slack = 2 * rules.largest(same.to(wide.dtype) - wide) if self.is_rounded(references) else 0
        misses = [~rules.is_close(self.operator, self.dtype, value, it, slack) for it in references]
        if all(miss.any() for miss in misses):
            at = tuple(misses[0].nonzero()[0].tolist())
            raise Wrong(
                f"{key} differs in {int(misses[0].sum())} of {value.numel()} elements: {list(at)} is "
                f"{value[at].item():.7g}, and {references[0][at].item():.7g} on the CPU"
            )

    def is_rounded(self, references):
        is_inexact = references[0].is_floating_point() or references[0].is_complex()
        return len(references) == 2 and is_inexact and not rules.is_elementwise(self.operator)

    def compare_distributions(self, sample, first, widens):
        """Compares two moments of the arctangent, which any distribution has, over many seeds."""
        found = [self.run(sample, seed=seed) for seed in range(DRAWS)]
        expected = [self.run(sample, to_cpu=True, widens=widens, seed=seed) for seed in range(DRAWS)]
        for key, value in first.items():
            if not isinstance(value, torch.Tensor) or not value.numel():
                continue
            ours, theirs = (
                torch.stack([it[key].double().flatten() for it in draws]) for draws in (found, expected)
            )
            if not torch.allclose(ours[0], value.double().flatten(), 1e-5, 1e-5, equal_nan=True):
                raise Wrong(f"{key} is not repeated under the same seed")
            if theirs.isfinite().all() and not ours.isfinite().all():
                raise Wrong(f"{key} is not finite")
            for power in (1, 2):
                x, y = (it.nan_to_num().atan().pow(power).mean(1) for it in (ours, theirs))
                if abs(x.mean() - y.mean()) > 5 * ((x.var() + y.var()) / DRAWS).sqrt() + 0.01:
                    raise Wrong(f"moment {power} of {key} is {x.mean():.3g}, and {y.mean():.3g} on the CPU")
