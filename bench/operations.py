"""Operations of the liger-kernel and fla-core packages, each with a PyTorch reference and two sizes.

Import this with `triton` answered by the compiler under test. "large" is a layer of a 7B model on one GPU; "small" has
odd lengths and suits a CPU.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module

import torch
from torch import Tensor
from torch.nn import functional


@dataclass
class Operation:
    """Both functions take `inputs`, and are differentiated by each."""

    inputs: list[Tensor]
    library: Callable[..., Tensor | tuple[Tensor, ...]]
    reference: Callable[..., Tensor | tuple[Tensor, ...]]

    def results(self, of_reference: bool = False) -> list[Tensor]:
        """The outputs, and then the gradients. The libraries overwrite what they are given, so they get copies."""
        leaves = [x.detach().to(torch.float32 if of_reference else x.dtype).requires_grad_() for x in self.inputs]
        outputs = (self.reference if of_reference else self.library)(*(leaf.clone() for leaf in leaves))
        outputs = [y for y in (outputs if isinstance(outputs, tuple) else [outputs]) if y is not None]
        kept = [y.detach().clone() for y in outputs]
        generator = torch.Generator(leaves[0].device).manual_seed(1)
        seeds = [torch.randn(y.shape, generator=generator, device=y.device).bfloat16().to(y.dtype) for y in outputs]
        return [*kept, *torch.autograd.grad(outputs, leaves, seeds)]


def relative_error(actual: Tensor, expected: Tensor) -> float:
    return ((actual.double() - expected.double()).norm() / expected.double().norm().clamp(min=1e-30)).item()


class Maker:
    def __init__(self, device: str, size: str, dtype: torch.dtype) -> None:
        self.device, self.is_large, self.dtype = device, size == "large", dtype
        self.generator = torch.Generator(device).manual_seed(0)
        self.rows, self.hidden, self.wide = (16384, 4096, 11008) if self.is_large else (37, 200, 1100)
        self.tokens, self.vocabulary = (4096, 32000) if self.is_large else (19, 777)

    def random(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device).to(self.dtype)

    def labels(self) -> Tensor:
        labels = torch.randint(self.vocabulary, (self.tokens,), generator=self.generator, device=self.device)
        return labels.index_fill(0, torch.tensor([3], device=self.device), -100)

    def log_probabilities(self) -> Tensor:
        return self.random(self.tokens, self.vocabulary).float().log_softmax(-1)


OPERATIONS: dict[str, Callable[[Maker], Operation]] = {}


def operation(make: Callable[[Maker], Operation]) -> Callable[[Maker], Operation]:
    OPERATIONS[make.__name__] = make
    return make


def liger(module: str, function: str, *constants: object) -> Callable[..., Tensor]:
    apply = getattr(import_module(f"liger_kernel.ops.{module}"), f"Liger{function}Function").apply
    return lambda *inputs: apply(*inputs, *constants)


def first(function: Callable[..., tuple[Tensor, ...]]) -> Callable[..., Tensor]:
    return lambda *inputs: function(*inputs)[0]


def rms(x: Tensor) -> Tensor:
    return x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()


@operation
def liger_rms_norm(make: Maker) -> Operation:
    inputs = [make.random(make.rows, make.hidden), make.random(make.hidden)]
    return Operation(inputs, liger("rms_norm", "RMSNorm", 1e-6), lambda x, w: rms(x) * w)


@operation
def liger_rms_norm_of_heads(make: Maker) -> Operation:
    inputs = [make.random(make.rows * 32, 128), make.random(128)]
    return Operation(inputs, liger("rms_norm", "RMSNorm", 1e-6, 1.0, "gemma"), lambda x, w: rms(x) * (1 + w))


@operation
def liger_add_rms_norm(make: Maker) -> Operation:
    inputs = [make.random(make.rows, make.hidden), make.random(make.rows, make.hidden), make.random(make.hidden)]
    library = liger("fused_add_rms_norm", "FusedAddRMSNorm", 1e-6)
    return Operation(inputs, library, lambda x, residual, w: (rms(x + residual) * w, x + residual))


@operation
def liger_layer_norm(make: Maker) -> Operation:
    inputs = [make.random(make.rows, make.hidden), make.random(make.hidden), make.random(make.hidden)]
    reference = lambda x, w, b: functional.layer_norm(x, w.shape, w, b, 1e-6)
    return Operation(inputs, liger("layer_norm", "LayerNorm", 1e-6), reference)


@operation
def liger_group_norm(make: Maker) -> Operation:
    batch, channels, groups = (32, 256, 32) if make.is_large else (3, 12, 4)
    inputs = [make.random(batch, channels, make.hidden), make.random(channels), make.random(channels)]
    reference = lambda x, w, b: functional.group_norm(x, groups, w, b, 1e-6)
    return Operation(inputs, liger("group_norm", "GroupNorm", channels, groups, 1e-6), reference)


@operation
def liger_dynamic_tanh(make: Maker) -> Operation:
    inputs = [make.random(make.rows, make.hidden), make.random(1), make.random(make.hidden), make.random(make.hidden)]
    return Operation(inputs, liger("dyt", "DyT"), lambda x, alpha, w, b: (alpha * x).tanh() * w + b)


@operation
def liger_swiglu(make: Maker) -> Operation:
    inputs = [make.random(make.tokens, make.wide) for _ in range(2)]
    return Operation(inputs, liger("swiglu", "SiLUMul"), lambda a, b: functional.silu(a) * b)


@operation
def liger_geglu(make: Maker) -> Operation:
    inputs = [make.random(make.tokens, make.wide) for _ in range(2)]
    return Operation(inputs, liger("geglu", "GELUMul"), lambda a, b: functional.gelu(a, approximate="tanh") * b)


@operation
def liger_softmax(make: Maker) -> Operation:
    return Operation([make.random(make.rows, make.hidden)], liger("softmax", "Softmax"), lambda x: x.softmax(-1))


@operation
def liger_rope(make: Maker) -> Operation:
    batch, length, heads, key_heads, width = (4, 4096, 32, 8, 128) if make.is_large else (2, 13, 6, 3, 40)
    inputs = [make.random(batch, length, count, width).transpose(1, 2) for count in (heads, key_heads)]
    angles = make.random(1, length, width // 2).repeat(1, 1, 2)
    cos, sin = angles.cos(), angles.sin()
    rotate = lambda x: x * cos + torch.cat([-x[..., width // 2 :], x[..., : width // 2]], -1) * sin
    return Operation(inputs, liger("rope", "Rope", cos, sin), lambda q, k: (rotate(q), rotate(k)))


@operation
def liger_cross_entropy(make: Maker) -> Operation:
    labels = make.labels()
    library = first(liger("cross_entropy", "CrossEntropy", labels, None, -100, 0.0, 0.1))
    reference = lambda x: functional.cross_entropy(x, labels, label_smoothing=0.1)
    return Operation([make.random(make.tokens, make.vocabulary)], library, reference)


@operation
def liger_linear_cross_entropy(make: Maker) -> Operation:
    inputs, labels = (
        [make.random(make.tokens, make.hidden), make.random(make.vocabulary, make.hidden) / 32],
        make.labels(),
    )
    library = first(liger("fused_linear_cross_entropy", "FusedLinearCrossEntropy", labels))
    return Operation(inputs, library, lambda x, w: functional.cross_entropy(x @ w.T, labels))


@operation
def liger_kl_divergence(make: Maker) -> Operation:
    target = make.log_probabilities().exp()
    reference = lambda x: functional.kl_div(x, target, reduction="batchmean")
    return Operation([make.log_probabilities()], liger("kl_div", "KLDivLoss", target), reference)


@operation
def liger_jensen_shannon(make: Maker) -> Operation:
    target = make.log_probabilities()

    def reference(x: Tensor) -> Tensor:
        middle = ((x.exp() + target.exp()) / 2).log()
        return (x.exp() * (x - middle) + target.exp() * (target - middle)).sum() / 2 / len(x)

    return Operation([make.log_probabilities()], liger("jsd", "JSD", target), reference)


@operation
def liger_total_variation(make: Maker) -> Operation:
    target = make.log_probabilities().exp()
    reference = lambda x: (x - target).abs().sum() / 2 / len(x)
    return Operation([make.log_probabilities().exp()], liger("tvd", "TVDLoss", target), reference)


def recurrence(
    q: Tensor, k: Tensor, v: Tensor, state: Tensor, g: Tensor | None = None, beta: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Linear attention a step at a time: the state decays by exp(g), and with `beta` it learns by the delta rule."""
    outputs = []
    for t in range(q.shape[1]):
        if g is not None:
            state = state * g[:, t].exp().reshape(*state.shape[:2], -1, 1)
        value = v[:, t]
        if beta is not None:
            value = (value - torch.einsum("bhk,bhkv->bhv", k[:, t], state)) * beta[:, t, :, None]
        state = state + k[:, t, :, :, None] * value[:, :, None, :]
        outputs.append(torch.einsum("bhk,bhkv->bhv", q[:, t], state) * q.shape[-1] ** -0.5)
    return torch.stack(outputs, 1), state


def chunked(name: str, make: Maker, gate: str = "", has_beta: bool = False, **options: object) -> Operation:
    """`gate` is "head" or "key", for what has a decay of its own."""
    batch, length, heads, width = (4, 4096, 16, 128) if make.is_large else (1, 150, 2, 64)
    q, k, v = (make.random(batch, length, heads, width) for _ in range(3))
    named = {"q": q, "k": functional.normalize(k, dim=-1), "v": v}
    if gate:
        named["g"] = functional.logsigmoid(make.random(*q.shape[: 4 if gate == "key" else 3]).float()) / 8
    if has_beta:
        named["beta"] = make.random(batch, length, heads).sigmoid()
    state = make.random(batch, heads, width, width).float()
    function = getattr(import_module(f"fla.ops.{name}"), f"chunk_{name}")
    library = lambda state, *inputs: function(*inputs, initial_state=state, output_final_state=True, **options)
    reference = lambda state, *inputs: recurrence(state=state, **dict(zip(named, inputs)))
    return Operation([state, *named.values()], library, reference)


OPERATIONS.update(
    fla_linear_attn=partial(chunked, "linear_attn", normalize=False),
    fla_simple_gla=partial(chunked, "simple_gla", gate="head"),
    fla_gla=partial(chunked, "gla", gate="key"),
    fla_delta_rule=partial(chunked, "delta_rule", has_beta=True),
    fla_gated_delta_rule=partial(chunked, "gated_delta_rule", gate="head", has_beta=True),
    fla_kda=partial(chunked, "kda", gate="key", has_beta=True),
)


def check(name: str, device: str, dtype: torch.dtype) -> float:
    """The largest relative error among the outputs and gradients, at the small size."""
    case = OPERATIONS[name](Maker(device, "small", dtype))
    errors = [relative_error(*pair) for pair in zip(case.results(), case.results(of_reference=True), strict=True)]
    return torch.tensor(errors).max().item()
