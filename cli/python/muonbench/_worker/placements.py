"""Writes the events of a training scenario for several ranks, each of which runs the same lines."""

from __future__ import annotations

from typing import Any

from .scripts import TorchWriter, mesh_of
from .team import Team

# An error with one of these words, on plain tensors, is that of a class that takes only DTensors.
OF_DTENSORS = "DTensor|to_local|full_tensor|_local_tensor|device_mesh|placements"
ONE_SHARD = {"placement": "sharded", "replicas": 1, "shards": 1}


class RankWriter(TorchWriter):
    """`layout` has the "placement", and its numbers of "replicas" and of "shards"."""

    imports = (
        f"{TorchWriter.imports}\nimport torch.distributed.checkpoint as dcp\n"
        "from torch.distributed.tensor import Replicate\n"
        "from torch.distributed.tensor import Shard\n"
        "from torch.distributed.tensor import distribute_tensor"
    )

    def __init__(self, layout: dict[str, Any], team: Team, *arguments: Any) -> None:
        super().__init__(*arguments)
        names, self.placements = {
            "sharded": (["shards"], "[Shard(0)]"),
            "replicated": (["replicas"], ""),
            "columns": (["shards"], "[Shard(1) if x.ndim > 1 else Replicate()]"),
            "hybrid": (["replicas", "shards"], "[Replicate(), Shard(0)]"),
        }[layout["placement"]]
        self.sizes = {name: layout[name] for name in names}
        self.team_arguments = team.arguments(tuple(names))
        if self.device.startswith("cuda"):
            self.device = "cuda"  # which is each rank's own

    def placed(self, tensor: str) -> str:
        return f"place({tensor})" if self.placements else tensor

    def opening(self) -> list[str]:
        """Each rank has a seed of its own, as in a trainer."""
        seed = f"{1000 * self.noise_seed} + " if self.noise_seed else ""
        lines = [
            "for seed in torch.manual_seed, np.random.seed, random.seed:",
            f"    seed({seed}torch.distributed.get_rank())",
            mesh_of(self.device, self.sizes),
        ]
        place = f"distribute_tensor(x, mesh, {self.placements}, src_data_rank=None)"
        return lines + ([f"def place(x): return {place}"] if self.placements else [])

    def assign_gradient(self, gradient: str) -> str:
        whole = f"torch.tensor({self.gradient(gradient)}).to(p[i].device, p[i].dtype)"
        return f"p[i].grad = {self.placed(whole)}"

    def value(self, tensor: int | str) -> str:
        whole = f"p[{tensor}]{'.full_tensor()' if self.placements else ''}"
        return f"{whole}.cpu().double().numpy(force=True)"

    def state_types(self) -> str:
        """From the state itself, since a state_dict() may need collectives. Shards are plain."""
        leaves = "torch.utils._pytree.tree_leaves([*opt.state.values()])"
        kind = "f\"{type(getattr(x, '_local_tensor', x)).__name__} of {x.dtype}\""
        return f"sorted({{{kind} for x in {leaves} if torch.is_tensor(x) and x.numel() > 1}})"

    def checkpoint(self) -> list[str]:
        """torch.distributed.checkpoint wants keys that are text."""
        return [
            *self.switch("eval"),
            "saved = opt.state_dict()",
            'saved["state"] = {str(key): value for key, value in saved["state"].items()}',
            'both = {"p": {str(key): x.detach() for key, x in p.items()}, "opt": saved}',
        ]

    def save(self) -> list[str]:
        return [*self.checkpoint(), 'dcp.save(both, checkpoint_id=f"{folder}/checkpoint")']

    def load(self) -> list[str]:
        """It loads in place, so an optimizer that has taken steps lends the state to load into."""
        return [
            *self.checkpoint(),
            'dcp.load(both, checkpoint_id=f"{folder}/checkpoint")',
            'saved["state"] = {int(key): value for key, value in saved["state"].items()}',
            self.construction,
            "opt.load_state_dict(saved)",
            *self.switch("train"),
        ]
