"""Optimizer classes for test_twins.py. `how` plants a fault, or picks a style that is right."""

import os

import torch


class Momentum(torch.optim.Optimizer):
    """A formula that muonbench does not know: momentum, with each tensor's update normalised."""

    def __init__(self, params, lr=0.01, beta=0.75, peaks=False, how=""):
        if how == "refuses_values" and (beta != 0.75 or peaks):
            raise ValueError("these are fixed")
        self.how, self.first_rate, self.peaks = how, lr, peaks
        super().__init__(params, {"lr": lr, "beta": beta})

    def add_param_group(self, group):
        if self.how == "refuses_groups" and self.param_groups:
            raise ValueError("it takes one group")
        super().add_param_group(group)

    def load_state_dict(self, saved):
        if self.how == "crashes_on_loading":
            os.abort()
        super().load_state_dict(saved | ({"state": {}} if self.how == "forgets" else {}))
        for state in self.state.values() if self.how == "forgets_peaks" else []:
            state.pop("peak", None)

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            params = [p for p in group["params"] if p.grad is not None]
            if self.how == "cancelled_by_empty" and not params[-1].numel():
                continue
            params = [p for p in params if p.numel() or self.how == "crashes_on_empty"]
            total = torch.stack([p.grad.float().norm() for p in params]).norm()
            for p in params[:200] if self.how == "drops_the_tail" else params:
                g = p.grad / total if self.how == "clips" else p.grad
                if self.how == "ignores_strides":
                    g = g.as_strided(g.shape, torch.empty(g.shape).stride())
                m = self.state[p].setdefault("m", torch.zeros_like(p))
                m.lerp_(g, group["beta"] if self.how == "swaps_weights" else 1 - group["beta"])
                rate = self.first_rate if self.how == "keeps_its_rate" else group["lr"]
                rate = self.param_groups[0]["lr"] if self.how == "first_groups_rate" else rate
                peak = m.abs().max()
                if self.peaks:
                    peak = peak.maximum(self.state[p].get("peak", peak))
                    self.state[p]["peek" if self.how == "crashes_on_switch" else "peak"] = peak
                    rate = rate / self.state[p]["peak"]
                noise = 1 + 0.1 * torch.randn_like(m) if self.how == "random" else 1
                p -= rate * noise * m / (1 + m.square().mean().sqrt())


def plain_momentum(p, g, state, lr, beta):
    state["m"] = beta * state.get("m", 0) + (1 - beta) * g
    return p - lr * state["m"] / (1 + (state["m"] ** 2).mean() ** 0.5)


class Idle(Momentum):
    def step(self):
        pass


class Wrapper(Momentum):
    def __init__(self, model):
        super().__init__(model.parameters())


class SlowAdamW(Momentum):
    """It is no AdamW, has modes, keeps its rate in a tensor, and first only gathers statistics."""

    def __init__(self, params, lr=0.01):
        super().__init__(params, torch.tensor(lr))
        self.is_training = False

    def train(self):
        self.is_training = True

    def eval(self):
        self.is_training = False

    def step(self):
        assert self.is_training and self.param_groups[0]["lr"].numel()
        self.param_groups[0]["calls"] = self.param_groups[0].get("calls", 0) + 1
        if self.param_groups[0]["calls"] > 8:
            super().step()


class Needy(Momentum):
    def __init__(self, params, rank):
        super().__init__(params)


class AdamW(torch.optim.Optimizer):
    def __init__(self, params, lr=0.01, betas=(0.9, 0.99), eps=1e-8, weight_decay=0.0, how=""):
        super().__init__(params, {"lr": lr, "betas": betas, "weight_decay": weight_decay})
        self.eps, self.how, self.calls = eps, how, 0
        self._step_supports_amp_scaling = how == "steps_on_overflow"

    def first_moment(self, state, g, beta):
        if not self.how.startswith("packed"):
            return state.setdefault("m", torch.zeros_like(g)).lerp_(g, 1 - beta)
        offset = 0.5 if self.how == "packed_without_zero" else 0
        m = beta * (state["codes"] + offset) * state["unit"] if "unit" in state else 0
        m = m + (1 - beta) * g
        state["unit"] = m.abs().max() / 126
        state["codes"] = (m / state["unit"] - offset).round().to(torch.int8)
        return m

    def rounded(self, x, step):
        seed = {"stochastic": torch.randint(1 << 30, ()).item(), "one_seed": step}.get(self.how)
        if self.how == "truncates":
            return (x.view(torch.int32) & -(1 << 16)).view(torch.float32)
        if seed is None:
            return x
        generator = torch.Generator().manual_seed(seed)
        noise = torch.randint(1 << 16, x.shape, generator=generator, dtype=torch.int32)
        return ((x.view(torch.int32) + noise) & -(1 << 16)).view(torch.float32)

    @torch.no_grad()
    def step(self):
        self.calls += 1
        for group in self.param_groups:
            lr = self.defaults["lr"] if self.how == "one_rate" else group["lr"]
            b1, b2 = group["betas"]
            for p in (p for p in group["params"] if p.grad is not None and p.numel()):
                if self.how == "refuses_bf16" and p.dtype == torch.bfloat16:
                    raise TypeError("parameters must be fp32")
                state, g = self.state[p], p.grad.float()
                t = state["step"] = state.get("step", 0) + 1
                t = self.calls if self.how == "one_clock" else t
                m = self.first_moment(state, g, b1)
                v = state.setdefault("v", torch.zeros_like(g)).lerp_(g * g, 1 - b2)
                if self.how == "packed_with_even_variance":
                    unit = v.max() / 255
                    state["v"] = (v / unit).round() * unit
                update = m / (1 - b1**t) / ((v / (1 - b2**t)).sqrt() + self.eps)
                new = p.float() - lr * (update + group["weight_decay"] * p.float())
                p.copy_(self.rounded(new, t) if p.dtype == torch.bfloat16 else new)
