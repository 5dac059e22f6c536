"""AdamW in Triton, once correct and once with a mask that is off by one. It needs no GPU:

build/muonbench check --impl docs/examples/triton_kernel.py:buggy_adamw --probes bounds
"""

import torch
import triton
import triton.language as tl

BLOCK = 4096


@triton.jit
def kernel(p_ptr, g_ptr, m_ptr, v_ptr, last, keep, rate, b1, b2, eps, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = i <= last
    g = tl.load(g_ptr + i, mask).to(tl.float32)
    m = b1 * tl.load(m_ptr + i, mask) + (1 - b1) * g
    v = b2 * tl.load(v_ptr + i, mask) + (1 - b2) * g * g
    tl.store(m_ptr + i, m, mask)
    tl.store(v_ptr + i, v, mask)
    tl.store(p_ptr + i, keep * tl.load(p_ptr + i, mask) - rate * m / (tl.sqrt(v) + eps), mask)


def adamw(p, g, state, step, lr, betas, eps, weight_decay, extra=0):
    if not state:
        state.update(m=torch.zeros_like(p), v=torch.zeros_like(p))
    root = (1 - betas[1] ** step) ** 0.5  # the bias corrections go into the rate and into eps
    rate = lr * root / (1 - betas[0] ** step)
    arrays, last = (p, g, state["m"], state["v"]), p.numel() - 1 + extra
    grid = (triton.cdiv(p.numel(), BLOCK),)
    kernel[grid](*arrays, last, 1 - lr * weight_decay, rate, *betas, eps * root, BLOCK)


def buggy_adamw(p, g, state, step, lr, betas, eps, weight_decay):
    adamw(p, g, state, step, lr, betas, eps, weight_decay, extra=1)
