"""The bundled PyTorch peers. Each is an ordinary --impl function that serves every kernel."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from functools import cache, partial
from itertools import groupby, pairwise
from typing import Any

import torch
from torch import Tensor

from . import peer_stages as stages

Schedule = tuple[tuple[float, float, float], ...]
State = dict[str, Any]
Rule = tuple[str, float, str, float]  # the normalisation, eps, its mode, and the factor

# A dtype here means fp32 sums, and cuBLAS would otherwise split them in 16 bits.
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False


def sum_of_squares(matrices: Tensor) -> Tensor:
    # A row at a time: on the CPU, one long fp32 norm is off by far more than a rounding.
    along = -1 if matrices.stride(-1) == 1 else -2
    rows = torch.linalg.vector_norm(matrices, dim=along, dtype=torch.float32)
    return rows.square().sum(-1)[..., None, None]


def normalised(g: Tensor, dtype: torch.dtype, rule: Rule) -> tuple[Tensor, Tensor | None]:
    """X in `dtype`, and X X^T where that is had on the way."""
    name, eps, eps_mode, factor = rule

    def floored(norm: Tensor) -> Tensor:
        return factor * norm + eps if eps_mode == "add" else (factor * norm).clamp(min=eps)

    if name == "none":
        return g.to(dtype), None
    if name == "aol":
        return (g * (g @ g.mT).abs().sum(-1, keepdim=True).clamp(min=eps).rsqrt()).to(dtype), None
    frobenius = sum_of_squares(g).sqrt()
    if name == "frobenius":
        return (g / floored(frobenius)).to(dtype), None
    unit = (g / frobenius.clamp(min=1e-30)).to(dtype)
    gram = unit @ unit.mT
    divisor = floored(frobenius * sum_of_squares(gram) ** 0.25)
    return (g / divisor).to(dtype), (gram * (frobenius / divisor) ** 2).to(dtype)


def multiply_add(add: Tensor, left: Tensor, right: Tensor, beta: float, alpha: float = 1) -> Tensor:
    return (torch.baddbmm if add.dim() == 3 else torch.addmm)(
        add, left, right, beta=beta, alpha=alpha
    )


def polynomial(r: Tensor, b: float, c: float) -> tuple[Tensor, float]:
    """bR + cR^2, as a matrix and a factor on it."""
    return (r, b) if c == 0 else (multiply_add(r, r, r, b, c), 1.0)


def fused_steps(x: Tensor, gram: Tensor | None, schedule: Schedule) -> Tensor:
    """Each sum is fused into its product, as in torch.optim.Muon."""
    for a, b, c in schedule:
        r, gram = x @ x.mT if gram is None else gram, None
        z, gain = polynomial(r, b, c)
        x = multiply_add(x, z, x, a, gain)
    return x


def unfused_steps(x: Tensor, gram: Tensor | None, schedule: Schedule) -> Tensor:
    for a, b, c in schedule:
        r, gram = x @ x.mT if gram is None else gram, None
        x = a * x + (b * r if c == 0 else b * r + c * (r @ r)) @ x
    return x


def gram_polynomial(r: Tensor, steps: Schedule) -> Tensor:
    """The Q for which these steps take X to QX, from R = X X^T."""
    q = torch.eye(r.size(-1), dtype=torch.float32, device=r.device)
    for i, (a, b, c) in enumerate(steps):
        z, gain = polynomial(r, b, c)
        q = (
            torch.add(a * q, z, alpha=gain).to(r.dtype)
            if i == 0
            else multiply_add(q, q, z, a, gain)
        )
        if i + 1 < len(steps):
            w = multiply_add(r, r, z, a, gain)
            r = multiply_add(w, w, z, a, gain)
    return q


def gram_runs(schedule: Schedule, restarts: str) -> tuple[Schedule, ...]:
    """The steps between one restart and the next: with "auto", two, or a last three."""
    count = len(schedule)
    chosen = [int(step) - 1 for step in restarts.split("+") if step.isdigit()]
    starts = range(2, count - 1, 2) if restarts == "auto" else [i for i in chosen if i < count]
    return tuple(schedule[a:b] for a, b in pairwise([0, *starts, count]) if a < b)


def gram_steps(x: Tensor, gram: Tensor | None, runs: tuple[Schedule, ...]) -> Tensor:
    for steps in runs:
        r, gram = x @ x.mT if gram is None else gram, None
        x = gram_polynomial(r, steps) @ x
    return x


def newton_schulz(
    g: Tensor,
    steps: Callable[[Tensor, Tensor | None, Any], Tensor],
    schedule: Schedule | tuple[Schedule, ...],
    dtype: torch.dtype,
    transpose: bool,
    rule: Rule,
) -> Tensor:
    x = steps(*normalised(g.mT if transpose else g, dtype, rule), schedule)
    return x.mT if transpose else x


def lion(p: Tensor, g: Tensor, m: Tensor, lr: float, betas: tuple[float, ...], wd: float) -> None:
    if wd != 0:
        p.mul_(1 - lr * wd)
    p.add_(m.lerp(g, 1 - betas[0]).sign_(), alpha=-lr)
    m.lerp_(g, 1 - betas[1])


def unfused_lion(
    p: Tensor, g: Tensor, m: Tensor, lr: float, betas: tuple[float, ...], wd: float
) -> None:
    p.copy_(p * (1 - lr * wd) - lr * torch.sign(betas[0] * m + (1 - betas[0]) * g))
    m.copy_(betas[1] * m + (1 - betas[1]) * g)


def adamw(p: Tensor, g: Tensor, m: Tensor, v: Tensor, bias: Tensor, s: tuple[float, ...]) -> None:
    """For compiling. `bias` holds 1 - beta^t, which as Python numbers would be compiled in."""
    lr, beta1, beta2, eps, wd = s
    m.lerp_(g, 1 - beta1)
    v.lerp_(g * g, 1 - beta2)
    p.copy_(p * (1 - lr * wd) - lr / bias[0] * m / ((v / bias[1]).sqrt() + eps))


@cache
def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    # Past its limits, the compiler would fall back to eager without a word.
    for limit in ("cache_size_limit", "accumulated_cache_size_limit"):
        setattr(torch._dynamo.config, limit, 1 << 20)
    result: Callable[..., Any] = torch.compile(function, fullgraph=True, dynamic=False)
    return result


def moment(state: State, name: str, like: Tensor) -> Tensor:
    if name not in state:
        state[name] = torch.zeros_like(like)
    tensor: Tensor = state[name]
    return tensor


def torch_optim_has(case: State) -> bool:
    is_plain = (case["momentum_form"], case["decay"], case["nesterov"]) == ("sum", "coupled", False)
    return case["kernel"] == "adamw" or is_plain


def step_with_torch_optim(p: Tensor, g: Tensor, state: State, fused: bool, case: State) -> None:
    if "optimizer" not in state:
        shared = {"lr": case["lr"], "weight_decay": case["weight_decay"], "fused": fused}
        state["optimizer"] = (
            torch.optim.AdamW([p], betas=case["betas"], eps=case["eps"], **shared)
            if case["kernel"] == "adamw"
            else torch.optim.SGD([p], momentum=case["momentum"], **shared)
        )
    p.grad = g
    state["optimizer"].step()


def step(p: Tensor, g: Tensor, state: State, style: str, case: State) -> None:
    lr, betas, wd = case["lr"], case["betas"], case["weight_decay"]
    if case["kernel"] == "lion":
        rule = compiled(lion) if style == "compiled" else lion if style == "fused" else unfused_lion
        rule(p, g, moment(state, "m", p), lr, betas, wd)
    elif style != "compiled" and torch_optim_has(case):
        step_with_torch_optim(p, g, state, style == "fused", case)
    elif case["kernel"] == "sgd":
        function = compiled(stages.sgd) if style == "compiled" else stages.sgd
        function(p, g, moment(state, "m", p), stages.momentum_rule(case), stages.finish_rule(case))
    else:
        bias = torch.tensor([1 - beta ** case["step"] for beta in betas])
        moments = moment(state, "m", p), moment(state, "v", p)
        settings = (lr, *betas, case["eps"], wd)
        compiled(adamw)(p, g, *moments, bias.to(p.device, non_blocking=True), settings)


def best_seconds(call: Callable[[], Tensor]) -> float:
    def seconds() -> float:
        start = time.perf_counter()
        getattr(torch, call().device.type).synchronize()
        return time.perf_counter() - start

    seconds()
    return min(seconds() for _ in range(3))


@cache
def can_compile(device: torch.device) -> bool:
    try:
        compiled(sum_of_squares)(torch.ones(2, 2, device=device))
    except torch._dynamo.exc.TorchDynamoException:
        print("pytorch-gram: torch.compile failed here, so it runs eagerly", file=sys.stderr)
        return False
    return True


fastest: dict[tuple[Any, ...], Callable[..., Tensor]] = {}


def eager_or_compiled(g: Tensor, settings: tuple[Any, ...]) -> Callable[..., Tensor]:
    """Whichever was faster the first time that this work came."""
    key = (g.shape, g.device, torch.get_float32_matmul_precision(), *settings)
    if key not in fastest:
        ways: list[Callable[..., Tensor]] = [newton_schulz]
        if can_compile(g.device):
            ways.append(compiled(newton_schulz))
        fastest[key] = min(ways, key=lambda way: best_seconds(lambda: way(g, *settings)))
    return fastest[key]


def orthogonalise(g: Tensor, style: str, case: State, transpose: bool) -> Tensor:
    if case["precision"] == "tf32" and g.is_cpu:
        raise NotImplementedError("PyTorch has no tf32 on the CPU")
    rule = case["normalize"], case["eps"], case["eps_mode"], case["norm_factor"]
    if style == "gram":
        runs = gram_runs(case["coefficients"], case.get("restarts", "auto"))
        settings = gram_steps, runs, case["dtype"], transpose, rule
        return eager_or_compiled(g, settings)(g, *settings)
    function = compiled(newton_schulz) if style == "compiled" else newton_schulz
    steps = unfused_steps if style == "unfused" else fused_steps
    return function(g, steps, case["coefficients"], case["dtype"], transpose, rule)


def blocks_view(x: Tensor, first: int, count: int, size: int, case: State) -> Tensor:
    """`count` equal blocks from output `first` on, as a batch with a dimension for their groups."""
    groups = case["block_groups"]
    if case["weight_layout"] == "out_in":
        part = x.unflatten(-2, (groups, -1)).narrow(-2, first, count * size)
        return part.unflatten(-2, (count, size)).transpose(-4, -3)
    part = x.unflatten(-1, (groups, -1)).narrow(-1, first, count * size)
    return part.unflatten(-1, (count, size)).movedim(-2, -4)


def muon(p: Tensor, g: Tensor, state: State, style: str, case: State) -> None:
    def stage(function: Callable[..., Any]) -> Callable[..., Any]:
        is_compiled = style == "compiled" or (style == "gram" and can_compile(p.device))
        return compiled(function) if is_compiled else function

    outputs, inputs = (-1, -2) if case.get("weight_layout") == "in_out" else (-2, -1)

    def step_batch(name: str, weights: Tensor, x: Tensor, scale: float, transpose: bool) -> None:
        if case.get("scale_rows"):
            x = stage(stages.with_equal_rows)(x, inputs)
        o = orthogonalise(x.float(), style, case, transpose)
        by_inputs = case.get("lanes") == "auto" and x.size(inputs) > x.size(outputs)
        rule = stages.finish_rule(case, scale, outputs if by_inputs else inputs)
        like = x if case["kernel"] == "adamuon" else x.narrow(rule.along, 0, 1).float()
        stage(stages.finish)(weights, o, moment(state, name, like), rule)

    m, mix = moment(state, "m", p), stages.nesterov_mix(case, p)
    x = stage(stages.direction)(p, g, m, stages.momentum_rule(case), mix)
    if len(case.get("blocks", ())) < 2:
        return step_batch("v", p, x, case["scale"], case["transpose"])
    first = 0
    for (size, scale, transpose), equal in groupby(case["blocks"]):
        count = len(list(equal))
        weights, blocks = (blocks_view(array, first, count, size, case) for array in (p, x))
        batch = blocks.flatten(outputs - 1, outputs).flatten(0, -3)
        step_batch(f"v{first}", weights, batch, scale, transpose)
        first += count * size


def run(style: str, /, *arrays: Any, **case: Any) -> Tensor | None:
    if case["kernel"] == "newton_schulz":
        return orthogonalise(arrays[0], style, case, case["transpose"])
    is_matrix = case["kernel"] in ("muon", "normuon", "adamuon")
    if not is_matrix and case["kernel"] not in ("adamw", "lion", "sgd"):
        raise NotImplementedError(f"there is no PyTorch peer of {case['kernel']}")
    p, g, state = arrays
    precision = case.get("param_dtype", "fp32") if is_matrix else case["precision"]
    if case["state_precision"] != precision:
        raise NotImplementedError(
            f"PyTorch keeps state in the parameters' type; pass --state-dtype {precision}"
        )
    (muon if is_matrix else step)(p, g, state, style, case)
    return None


pytorch = partial(run, "fused")
pytorch_compiled = partial(run, "compiled")
pytorch_unfused = partial(run, "unfused")


def pytorch_gram(*arrays: Any, **case: Any) -> Tensor | None:
    return run("gram" if "coefficients" in case else "fused", *arrays, **case)
