"""The bundled PyTorch peers. Each is an ordinary --impl function that serves every kernel."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

Schedule = tuple[tuple[float, float, float], ...]
State = dict[str, Any]
Rule = tuple[str, float, str, float]  # the normalisation, eps, its mode, and the factor
MomentumRule = tuple[float, str, bool, float]  # mu, its form, Nesterov, and a coupled decay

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


def fused_steps(x: Tensor, gram: Tensor | None, schedule: Schedule) -> Tensor:
    """Each sum is fused into its product, as in torch.optim.Muon."""
    for a, b, c in schedule:
        r, gram = x @ x.mT if gram is None else gram, None
        x = (
            multiply_add(x, r, x, a, b)
            if c == 0
            else multiply_add(x, multiply_add(r, r, r, b, c), x, a)
        )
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
        z, gain = (r, b) if c == 0 else (multiply_add(r, r, r, b, c), 1.0)
        q = (
            torch.add(a * q, z, alpha=gain).to(r.dtype)
            if i == 0
            else multiply_add(q, q, z, a, gain)
        )
        if i + 1 < len(steps):
            w = multiply_add(r, r, z, a, gain)
            r = multiply_add(w, w, z, a, gain)
    return q


def gram_steps(x: Tensor, gram: Tensor | None, schedule: Schedule) -> Tensor:
    """R is rebuilt from X where --variant gram rebuilds it: every two steps, or a last three."""
    while schedule:
        count = len(schedule) if len(schedule) <= 3 else 2
        r, gram = x @ x.mT if gram is None else gram, None
        x, schedule = gram_polynomial(r, schedule[:count]) @ x, schedule[count:]
    return x


def newton_schulz(
    g: Tensor,
    steps: Callable[[Tensor, Tensor | None, Schedule], Tensor],
    schedule: Schedule,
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


def direction(p: Tensor, g: Tensor, m: Tensor, rule: MomentumRule) -> Tensor:
    """Advances the momentum of SGD or Muon, and gives what the step follows."""
    mu, form, nesterov, coupled_decay = rule
    if coupled_decay != 0:
        g = g.add(p, alpha=coupled_decay)
    if form == "average":
        m.lerp_(g, 1 - mu)
        return g.lerp(m, mu) if nesterov else m
    m.mul_(mu).add_(g)
    return g.add(m, alpha=mu) if nesterov else m


def descend(p: Tensor, update: Tensor, step_size: float, shrink: float) -> None:
    if shrink != 0:
        p.mul_(1 - shrink)
    p.add_(update, alpha=-step_size)


def sgd(p: Tensor, g: Tensor, m: Tensor, rule: MomentumRule, lr: float, shrink: float) -> None:
    descend(p, direction(p, g, m, rule), lr, shrink)


def momentum_rule(case: State) -> tuple[MomentumRule, float]:
    """With the share of the parameters that decoupled decay takes away."""
    wd, coupled = case["weight_decay"], case["decay"] == "coupled"
    rule = case["momentum"], case["momentum_form"], case["nesterov"], wd if coupled else 0.0
    return rule, 0.0 if coupled else case["lr"] * wd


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
        momentum, shrink = momentum_rule(case)
        function = compiled(sgd) if style == "compiled" else sgd
        function(p, g, moment(state, "m", p), momentum, lr, shrink)
    else:
        bias = torch.tensor([1 - beta ** case["step"] for beta in betas])
        moments = moment(state, "m", p), moment(state, "v", p)
        settings = (lr, *betas, case["eps"], wd)
        compiled(adamw)(p, g, *moments, bias.to(p.device, non_blocking=True), settings)


def best_seconds(call: Callable[[], Tensor]) -> float:
    def seconds() -> float:
        start = time.perf_counter()
        if call().is_cuda:
            torch.cuda.synchronize()
        return time.perf_counter() - start

    seconds()
    return min(seconds() for _ in range(3))


fastest: dict[tuple[Any, ...], Callable[..., Tensor]] = {}


def eager_or_compiled(g: Tensor, settings: tuple[Any, ...]) -> Callable[..., Tensor]:
    """Whichever was faster the first time that this work came."""
    key = (g.shape, g.device, torch.get_float32_matmul_precision(), *settings)
    if key not in fastest:
        times = {newton_schulz: best_seconds(lambda: newton_schulz(g, *settings))}
        function = compiled(newton_schulz)
        try:
            times[function] = best_seconds(lambda: function(g, *settings))
        except torch._dynamo.exc.TorchDynamoException:
            print("pytorch-gram: torch.compile failed here, so it runs eagerly", file=sys.stderr)
        fastest[key] = min(times, key=times.__getitem__)
    return fastest[key]


def orthogonalise(g: Tensor, style: str, case: State) -> Tensor:
    if case["precision"] == "tf32" and not g.is_cuda:
        raise NotImplementedError("PyTorch has no tf32 on the CPU")
    steps = {"unfused": unfused_steps, "gram": gram_steps}.get(style, fused_steps)
    rule = case["normalize"], case["eps"], case["eps_mode"], case["norm_factor"]
    settings = steps, case["coefficients"], case["dtype"], case["transpose"], rule
    if style == "gram":
        return eager_or_compiled(g, settings)(g, *settings)
    return (compiled(newton_schulz) if style == "compiled" else newton_schulz)(g, *settings)


def muon(p: Tensor, g: Tensor, state: State, style: str, case: State) -> None:
    momentum, shrink = momentum_rule(case)
    before = compiled(direction) if style == "compiled" else direction
    after = compiled(descend) if style == "compiled" else descend
    update = orthogonalise(before(p, g, moment(state, "m", p), momentum), style, case)
    after(p, update, case["lr"] * case["scale"], shrink)


def run(style: str, arrays: tuple[Any, ...], case: State) -> Tensor | None:
    if case["kernel"] == "newton_schulz":
        return orthogonalise(arrays[0], style, case)
    if case["kernel"] not in ("muon", "adamw", "lion", "sgd"):
        raise NotImplementedError(f"there is no PyTorch peer of {case['kernel']}")
    p, g, state = arrays
    precision = "fp32" if case["kernel"] == "muon" else case["precision"]
    if case["state_precision"] != precision:
        raise NotImplementedError(
            f"PyTorch keeps state in the parameters' type; pass --state-dtype {precision}"
        )
    (muon if case["kernel"] == "muon" else step)(p, g, state, style, case)
    return None


def pytorch(*arrays: Any, **case: Any) -> Tensor | None:
    return run("fused", arrays, case)


def pytorch_compiled(*arrays: Any, **case: Any) -> Tensor | None:
    return run("compiled", arrays, case)


def pytorch_unfused(*arrays: Any, **case: Any) -> Tensor | None:
    return run("unfused", arrays, case)


def pytorch_gram(*arrays: Any, **case: Any) -> Tensor | None:
    return run("gram" if "coefficients" in case else "fused", arrays, case)
