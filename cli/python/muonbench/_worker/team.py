"""Gives a class the mesh, the process group or the rank that its constructor asks for."""

from __future__ import annotations

from importlib import import_module
from inspect import Parameter
from typing import Any

# What an argument of each role gets, as code. `mesh` is that of the parameters. It has a dimension
# named "replicas", or "shards", or both in that order.
OF_ROLES = {
    "mesh": "mesh",
    "shard_mesh": "mesh[mesh.mesh_dim_names[-1]]",
    "group": "mesh.get_group(mesh.ndim - 1)",
    "replica_mesh": "mesh[mesh.mesh_dim_names[0]]",
    "replica_group": "mesh.get_group(0)",
    "rank": "mesh.get_local_rank(mesh.ndim - 1)",
    "world_size": "mesh.size(mesh.ndim - 1)",
}
# Names that begin so are for kinds of parallelism that our placements do not have.
OTHER_AXES = ("tp", "ep", "pp", "cp", "tensor", "expert", "pipeline", "model", "inner")


class Code(str):
    """An argument that a script has as it stands."""

    def __repr__(self) -> str:
        return str(self)


def mesh_of_one(device: str) -> Any:
    meshes = import_module("torch.distributed.device_mesh")
    return meshes.init_device_mesh(device, (1,), mesh_dim_names=("shards",))


def as_one_shard(tensor: Any) -> Any:
    """A DTensor in the same memory."""
    module = import_module("torch.distributed.tensor")
    return module.DTensor.from_local(tensor, mesh_of_one(tensor.device.type), [module.Shard(0)])


def role_of(parameter: Parameter) -> str:
    words, annotation = parameter.name.split("_"), str(parameter.annotation)
    is_optional = parameter.default is not Parameter.empty
    if is_optional and (parameter.default is not None or words[0] in OTHER_AXES):
        return ""
    prefix = "replica_" if "replica" in parameter.name else ""
    if words[-1] == "mesh" or "DeviceMesh" in annotation:
        is_of_shards = not {"distributed", "shard", "fsdp"}.isdisjoint(words)
        return (prefix or ("shard_" if is_of_shards else "")) + "mesh"
    is_group = words[-1] in ("group", "pg") and "param" not in parameter.name
    return prefix + "group" if is_group or "ProcessGroup" in annotation else ""


class Team:
    """Made from the constructor's parameters that the user has not set."""

    def __init__(self, parameters: list[Parameter]) -> None:
        self.roles = {p.name: role for p in parameters if (role := role_of(p))}
        self.required = [
            p.name for p in parameters if p.name in self.roles and p.default is p.empty
        ]
        counting = [p for p in parameters if p.name in ("rank", "world_size")]
        if len(counting) == 2:  # a `rank` alone is that of a matrix
            self.roles |= {p.name: p.name for p in counting}
            self.required += [p.name for p in counting if p.default in (p.empty, None)]

    def arguments(self, dimensions: tuple[str, ...] = ()) -> dict[str, Code]:
        """For a mesh with these dimensions. Without any, only those that it cannot do without.

        Of optional meshes and groups it gets one for each dimension, as they may be alternatives.
        """
        given = [*self.required]
        optional = [n for n in self.roles if n not in given and n not in ("rank", "world_size")]
        for_replicas = [name for name in optional if self.roles[name].startswith("replica_")]
        others = [name for name in optional if name not in for_replicas]
        given += for_replicas[:1] if "replicas" in dimensions else []
        given += others[:1] if "shards" in dimensions or (dimensions and not for_replicas) else []
        given += [name for name in ("rank", "world_size") if name in self.roles and dimensions]
        return {name: Code(OF_ROLES[self.roles[name]]) for name in given}
