"""Optimizers for several ranks. `how` names a fault, or another way to be right.

In one process, all of them are right.
"""

import os
import signal
import subprocess
import sys
import time

import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor, distribute_tensor


def on_ranks():
    return dist.is_initialized() and dist.get_world_size() > 1


def part(x):
    return x.to_local() if isinstance(x, DTensor) else x


def whole(x):
    return x.full_tensor() if isinstance(x, DTensor) else x


def like(p, x):
    if not isinstance(p, DTensor):
        return x
    return distribute_tensor(x, p.device_mesh, p.placements, src_data_rank=None)


def polar(x):
    y = x.flatten(1) if x.ndim > 1 else x[None]
    y = (y / (y.norm() + 1e-7)).bfloat16()
    for _ in range(5):
        gram = y @ y.T
        y = 3.4445 * y + (-4.775 * gram + 2.0315 * gram @ gram) @ y
    return y.float().reshape(x.shape)


class Base(torch.optim.Optimizer):
    def __init__(self, params, lr=0.02, weight_decay=0.1, how="plain"):
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay})
        self.how = how

    def momentum(self, p):
        if "momentum" not in self.state[p]:
            self.state[p]["momentum"] = torch.zeros_like(p)
        return self.state[p]["momentum"].lerp_(p.grad, 0.1)

    def chosen(self, params):
        return params

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in self.chosen([p for p in group["params"] if p.grad is not None and p.numel()]):
                decay = group["weight_decay"]
                if self.how == "decays_on_each_rank" and on_ranks():
                    decay *= dist.get_world_size()
                update = self.update(p)
                part(p).mul_(1 - group["lr"] * decay).sub_(update, alpha=group["lr"])


class Polar(Base):
    """A Muon under another name, so that only its twins judge it."""

    def update(self, p):
        m, rows = self.momentum(p), len(p)
        if self.how == "each_shard_alone":
            update = polar(part(m)) if part(m).numel() else part(m)
        elif self.how == "skips_empty_shard" and not part(m).numel():
            return part(m)
        else:
            update = part(like(p, polar(whole(m))))
        if isinstance(p, DTensor) and self.how in ("padded_shape", "shards_shape"):
            shards = p.device_mesh.size()
            rows = -(-rows // shards) * (shards if self.how == "padded_shape" else 1)
        return update * max(1, rows * len(p) / p.numel()) ** 0.5


class Normalised(Base):
    """Momentum, divided by its root mean square."""

    def chosen(self, params):
        if self.how == "drops_the_remainder" and on_ranks():
            return params[: len(params) - len(params) % dist.get_world_size()]
        return params

    def momentum(self, p):
        if self.how != "plain_state":
            return super().momentum(p)
        # A checkpoint takes a plain tensor for one that all ranks have alike.
        state = self.state[p].setdefault("momentum", torch.zeros_like(part(p)))
        state.lerp_(part(p.grad), 0.1)
        if not isinstance(p, DTensor):
            return state
        return DTensor.from_local(
            state, p.device_mesh, p.placements, shape=p.shape, stride=p.stride()
        )

    def load_state_dict(self, saved):
        super().load_state_dict(saved)
        if self.how == "forgets_on_resharding" and saved["ranks"] != self.state_dict()["ranks"]:
            self.state.clear()

    def state_dict(self):
        return super().state_dict() | {"ranks": dist.get_world_size() if on_ranks() else 1}

    def update(self, p):
        m = self.momentum(p)
        seen = part(m) if self.how == "norm_of_shard" else whole(m)
        update = part(m) / (seen.float().square().mean().sqrt() + 1e-12)
        if self.how == "exchanges_bf16" and on_ranks():
            update = update.bfloat16().to(p.dtype)
        if self.how == "own_noise":
            update = update * (1 + 1e-3 * torch.randn(update.shape))
        return update


class Troubled(Base):
    """Rank 1 gets into trouble in its second collective."""

    def update(self, p):
        self.calls = getattr(self, "calls", 0) + 1
        if on_ranks():
            if dist.get_rank() == 1 and self.calls == 2:
                getattr(self, self.how)()
            work = dist.all_reduce(torch.ones(1), async_op=True)
            if self.how == "needs_nccl":
                parts = [torch.ones(1)] * dist.get_world_size()
                dist.reduce_scatter(torch.ones(1), parts, async_op=True).get_future()
            work.wait()
        return part(self.momentum(p))

    def sleeps(self):
        print("asleep", file=sys.stderr, flush=True)
        time.sleep(1000)

    def spins(self):
        while True:
            pass

    def raises(self):
        raise KeyError("no such shard")

    def crashes(self):
        os.kill(os.getpid(), signal.SIGSEGV)

    def exits(self):
        sys.exit(7)

    def needs_nccl(self):
        pass

    def compiles(self):
        """Once, another process is busy for longer than idle ranks are waited for."""
        if not os.environ.get("HAS_COMPILED"):
            os.environ["HAS_COMPILED"] = "1"
            busy = "import time\nend = time.time() + 3\nwhile time.time() < end: pass"
            subprocess.run([sys.executable, "-c", busy], check=True)


class OnlyPlain(Base):
    def update(self, p):
        return torch.zeros(p.shape).add_(self.momentum(p))


class AsksForMesh(Normalised):
    def __init__(self, params, device_mesh, lr=0.02):
        super().__init__(params, lr)
        assert device_mesh.size() == dist.get_world_size()


class AsksForGroup(Base):
    """Without its group it would take each shard for the whole."""

    def __init__(self, params, lr=0.02, process_group=None):
        super().__init__(params, lr)
        self.group = process_group

    def update(self, p):
        m = part(self.momentum(p))
        squares = m.float().square().sum()
        if self.group is not None and isinstance(p, DTensor):
            dist.all_reduce(squares, group=self.group)
        return m / (squares / p.numel() + 1e-24).sqrt()


class OnlyDTensors(Base):
    def update(self, p):
        m = self.momentum(p)
        return m.to_local() / (m.full_tensor().float().square().mean().sqrt() + 1e-12)
