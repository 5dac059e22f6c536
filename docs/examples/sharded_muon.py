"""A small Muon for DTensors, as FSDP2 makes them, and the most common way to get it wrong."""

import torch
from torch.distributed.tensor import DTensor, distribute_tensor


def newton_schulz(g):
    x = (g / g.norm().clamp(min=1e-7)).bfloat16()
    x = x.T if g.shape[0] > g.shape[1] else x
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if g.shape[0] > g.shape[1] else x


class Muon(torch.optim.Optimizer):
    def __init__(self, params, lr=0.02, momentum=0.95, weight_decay=0.1):
        super().__init__(params, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})

    def orthogonalise_shard(self, g):
        """Each rank gathers the whole matrix, and keeps its own part of the result."""
        whole = newton_schulz(g.full_tensor())
        return distribute_tensor(whole, g.device_mesh, g.placements, src_data_rank=None).to_local()

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                if p.ndim != 2:
                    raise ValueError("Muon takes only matrices")
                if p.grad is None or p.numel() == 0:
                    continue
                m = self.state[p].setdefault("momentum", torch.zeros_like(p))
                g = p.grad.lerp(m.lerp_(p.grad, 1 - group["momentum"]), group["momentum"])
                if isinstance(p, DTensor):
                    own, update = p.to_local(), self.orthogonalise_shard(g)
                else:
                    own, update = p, newton_schulz(g)
                own.mul_(1 - group["lr"] * group["weight_decay"])
                own.sub_(update, alpha=group["lr"] * max(1, p.shape[0] / p.shape[1]) ** 0.5)


class ShardwiseMuon(Muon):
    def orthogonalise_shard(self, g):
        """Wrong: it saves the gather, and no test in one process can tell."""
        return newton_schulz(g.to_local())
