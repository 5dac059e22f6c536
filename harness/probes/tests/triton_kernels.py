"""Triton kernels as people write them. `how` names a slip, or another right way."""

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def lerp(old, new, beta):
    return beta * old + (1 - beta) * new


@triton.jit
def adamw_kernel(P, G, M, V, n, step, lr, b1, b2, eps, decay, HOW: tl.constexpr, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    mask = i < n
    if HOW == "long":
        mask = i <= n
    if HOW == "short":
        mask = i < n - 1
    if HOW == "unmasked":
        mask = None
    if HOW == "early":
        i -= 1
        mask = i < n
    if HOW == "table":
        P = tl.load(P).to(tl.pointer_type(G.dtype.element_ty))
    g = tl.load(G + i, mask).to(tl.float32)
    m = lerp(tl.load(M + i, mask), g, b1)
    v = lerp(tl.load(V + i, mask), g * g, b2)
    tl.store(M + i, m, mask)
    tl.store(V + i, v, i <= n if HOW == "long_state" else mask)
    if HOW == "lacking":
        v = libdevice.lgamma(v)
    root = tl.sqrt(v / (1 - libdevice.pow(b2, step)))
    update = m / (1 - libdevice.pow(b1, step)) / (root + eps)
    tl.store(P + i, tl.load(P + i, mask) * (1 - lr * decay) - lr * update, mask)


CONFIGS = [triton.Config({"B": 4096}), triton.Config({"B": 8192})]
TUNED = {
    "tuned": triton.autotune(CONFIGS, ["n"], restore_value=["P", "M", "V"])(adamw_kernel),
    "unrestored": triton.autotune(CONFIGS, ["n"])(adamw_kernel),
}


def adamw(p, g, state, step, lr, betas, eps, weight_decay, dtype=None, how="plain"):
    if not state:
        state.update({name: torch.zeros_like(p, dtype=torch.float32) for name in "mv"})
    n, target = p.numel(), torch.tensor([p.data_ptr()]) if how == "table" else p
    arguments = (target, g, state["m"], state["v"], n, step, lr, *betas, eps, weight_decay, how)
    if how in TUNED:
        TUNED[how][lambda meta: (triton.cdiv(n, meta["B"]),)](*arguments)
    else:
        size = 2 if how == "narrow" else 4096
        adamw_kernel[(n // size if how == "few_blocks" else triton.cdiv(n, size),)](
            *arguments, size
        )


class AdamW(torch.optim.Optimizer):
    def __init__(self, params, lr=1e-3, betas=(0.9, 0.99), eps=1e-8, weight_decay=0.1, how="plain"):
        super().__init__(params, {})
        self.settings = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        self.how, self.steps = how, 0

    @torch.no_grad()
    def step(self):
        self.steps += 1
        for p in self.param_groups[0]["params"]:
            adamw(p, p.grad, self.state[p], self.steps, **self.settings, how=self.how)


@triton.jit
def product_kernel(A, B, C, OUT, m, n, k, alpha, beta, HOW: tl.constexpr, T: tl.constexpr):
    matrix = tl.program_id(2)
    i = tl.program_id(0) * T + tl.arange(0, T)[:, None]
    j = tl.program_id(1) * T + tl.arange(0, T)[None, :]
    total = tl.zeros((T, T), tl.float32)
    for first in range(0, k, T):
        h = first + tl.arange(0, T)
        a = tl.load(A + (matrix * m + i) * k + h[None, :], (i < m) & (h[None, :] < k), 0)
        b = tl.load(B + (matrix * k + h[:, None]) * n + j, (h[:, None] < k) & (j < n), 0)
        total = tl.dot(a, b, total, input_precision="ieee")
    place, mask = (matrix * m + i) * n + j, (i < m) & (j < n)
    total = alpha * total + beta * tl.load(C + place, mask)
    tl.store(OUT + place, total, j < n if HOW == "tail" else mask)


def newton_schulz(g, coefficients, eps, dtype, how="plain"):
    def product(a, b, alpha, c, beta):
        (count, m, k), n = a.shape, b.shape[-1]
        out = torch.empty((count, m, n), dtype=dtype)
        grid = (triton.cdiv(m, 64), triton.cdiv(n, 64), count)
        product_kernel[grid](a, b.contiguous(), c, out, m, n, k, alpha, beta, how, 64)
        return out

    is_tall = g.shape[-2] > g.shape[-1]
    x = (g.mT if is_tall else g).reshape(-1, *sorted(g.shape[-2:]))
    x = (x / x.square().sum((-2, -1), keepdim=True).sqrt().clamp(min=eps)).to(dtype).contiguous()
    for a, b, c in coefficients:
        gram = product(x, x.mT, 1.0, x, 0.0)
        x = product(product(gram, gram, c, gram, b), x, 1.0, x, a)
    return (x.mT if is_tall else x).reshape(g.shape)


@triton.jit
def arithmetic_kernel(X, Y, OUT, N: tl.constexpr):
    i = tl.arange(0, N)
    x, y = tl.load(X + i), tl.load(Y + i)
    tl.store(OUT + i, x * y - x)
    tl.store(OUT + N + i, tl.where(x < y, -x, tl.maximum(x, y)))
    tl.store(OUT + 2 * N + i, x.to(tl.float32) / 3)
    tl.store(OUT + 3 * N + i, (i * 37).to(tl.bfloat16) + tl.sum(x))


def bf16_differences():
    """How many results in bf16 are not PyTorch's."""
    x, y = torch.randn(2, 256, generator=torch.Generator().manual_seed(0)).bfloat16()
    out = torch.empty(4, 256, dtype=torch.bfloat16)
    arithmetic_kernel[(1,)](x, y, out, 256)
    counted = (torch.arange(256) * 37).bfloat16() + x.sum()
    expected = [x * y - x, torch.where(x < y, -x, x.maximum(y)), x / 3, counted]
    return (out != torch.stack(expected)).sum(1).tolist()
