"""An optimizer whose costs can be worked out on paper, and copies of it that cost more."""

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional


def local(tensor):
    return tensor.to_local() if hasattr(tensor, "to_local") else tensor


class Plain(torch.optim.Optimizer):
    """Keeps one array for each tensor, and makes one more for a while."""

    def __init__(self, params, lr=0.01, fault="", update_freq=1):
        super().__init__(params, {"lr": lr})
        self.fault, self.update_freq, self.steps = fault, update_freq, 0
        self.params = self.param_groups[0]["params"]
        self.spare = torch.empty(100) if fault == "buffer" else None
        if fault == "matrices" and any(p.ndim < 2 for p in self.params):
            raise ValueError("it takes only matrices")

    @torch.no_grad()
    def step(self, closure=None):
        self.steps += 1
        if self.fault == "raises" and self.steps == 7:
            raise IndexError("late")
        if self.steps % {"tenth": 10, "rare": self.update_freq}.get(self.fault, 10**9) == 0:
            torch.empty(10_000)
        if dist.is_initialized():
            self.communicate()
        for p in [] if self.fault == "still" else self.params:
            if not self.state[p]:
                self.state[p]["sum"] = torch.zeros_like(local(p))
            p.data.numel()  # which is dispatched with the type Parameter
            total = self.state[p]["sum"].add_(local(p.grad))
            is_broken = self.fault == "nan" and self.steps == 7
            local(p).sub_(total.tanh(), alpha=torch.nan if is_broken else self.defaults["lr"])

    def communicate(self):
        sizes = [1] * len(self.params) if self.fault == "each" else [len(self.params)]
        for size in sizes:
            dist.all_reduce(torch.ones(size))
        functional.all_reduce(torch.ones(50), "sum", dist.group.WORLD).wait()


class Hoarder(Plain):
    def __init__(self, params):
        super().__init__(params, fault="buffer")


class Chatty(Plain):
    def __init__(self, params):
        super().__init__(params, fault="each")


class NeedsClosure(Plain):
    def step(self, closure):
        with torch.enable_grad():
            closure()
        super().step()


def sgd(p, g, state, lr, momentum):
    if not state:
        state["buffer"] = g * 0
    state["buffer"] *= momentum
    state["buffer"] += g
    p -= lr * state["buffer"]
