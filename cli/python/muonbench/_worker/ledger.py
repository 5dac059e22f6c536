"""Counts what a PyTorch optimizer does, by watching each operation that it dispatches.

A profiler would also see the scratch memory inside an operation, which depends on the processor and
its threads. What is counted here is the same on every machine.
"""

from __future__ import annotations

import gc
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch._guards import active_fake_mode
from torch.utils._python_dispatch import TorchDispatchMode, is_traceable_wrapper_subclass
from torch.utils._pytree import tree_leaves, tree_map

# These wrap the operations of c10d, which are counted in their place.
FUNCTIONAL_COLLECTIVES = ("_c10d_functional", "_dtensor")
NOT_LAUNCHES = ("profiler", "prim")


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    """Those that hold the data: of a DTensor or a packed tensor, the ones inside it."""
    for leaf in tree_leaves(value):
        if is_traceable_wrapper_subclass(leaf):
            yield from tensors_in([getattr(leaf, name) for name in leaf.__tensor_flatten__()[0]])
        elif isinstance(leaf, torch.Tensor) and leaf.layout == torch.strided:
            yield leaf


def bytes_of(value: Any) -> int:
    return sum(tensor.nbytes for tensor in tensors_in(value))


def bytes_sent(name: str, arguments: dict[str, Any]) -> int:
    """By this rank, if the data passes round a ring, as nccl-tests reckons its bus bandwidth."""
    group = dist.ProcessGroup.unbox(arguments["process_group"])
    ranks, rank, root = int(group.size()), int(group.rank()), arguments.get("root_rank")
    inputs = [v for key, v in arguments.items() if key.startswith(("input", "tensors"))]
    size = bytes_of(inputs)
    if "allreduce" in name:
        return 2 * size * (ranks - 1) // ranks
    if "allgather" in name:
        return size * (ranks - 1)
    if name == "alltoall_":
        return size - bytes_of(inputs[0][rank])
    if any(splits := arguments.get("input_split_sizes", [])):
        return size - size * int(splits[rank]) // int(sum(splits))
    if "scatter" in name or "alltoall" in name:
        return size * (ranks - 1) // ranks
    if name == "broadcast_":
        return 0 if (rank + 1) % ranks == root else size
    return size if name in ("send", "reduce_", "gather_") and rank != root else 0


def on_copies(collective: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """The back end's threads let go of their tensors when they like, which would move the peak."""
    copies = {id(tensor): (tensor, tensor.clone()) for tensor in tensors_in(args)}
    result = collective(*tree_map(lambda x: copies.get(id(x), (x, x))[1], args), **kwargs)
    if work := dist.Work.unbox(tree_leaves(result)[-1]):
        work.wait()
    # Inputs come last, and one may be a view of the output.
    for tensor, copy in reversed(copies.values()):
        tensor.data.copy_(copy)
    outputs: torch.futures.Future[Any] = torch.futures.Future()
    outputs.set_result([*tensors_in(args[0])])
    done = torch._C._distributed_c10d._create_work_from_future(outputs).boxed()
    return (args[0], done) if isinstance(result, tuple) else done


class Ledger(TorchDispatchMode):  # type: ignore[misc]
    """Keeps each storage that an operation has touched, for as long as it lives."""

    def __init__(self, given: Callable[[], Any], undo: ExitStack) -> None:
        """`given` gives the parameters and their gradients, which are not the optimizer's."""
        super().__init__()
        self.given = given
        self.given_keys: set[int] = set()
        self.sizes: dict[int, int] = {}
        self.watchers: dict[int, weakref.ref[Any]] = {}
        self.held = self.peak = self.launches = self.collectives = self.sent = 0
        self.is_paused = False
        # Cycles are collected after each step and at no other time. Freezing makes that quick.
        undo.callback(gc.unfreeze)
        undo.callback(gc.enable if gc.isenabled() else gc.disable)
        gc.freeze()
        gc.disable()

    def count(self, step: Callable[[], Any]) -> dict[str, int]:
        self.settle()
        self.peak, self.launches, self.collectives, self.sent = self.held, 0, 0, 0
        with self:
            step()
        gc.collect()
        self.settle()
        return {
            "state_bytes": self.held,
            "peak_bytes": max(self.peak, self.held),
            "launches": self.launches,
            "collectives": self.collectives,
            "bytes_sent": self.sent,
        }

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For a closure, whose work is the model's."""
        self.is_paused = True
        yield
        self.settle()
        self.is_paused = False

    def settle(self) -> None:
        """A class may replace a parameter's storage, or keep an old gradient as its state."""
        self.given_keys = {self.enter(tensor) for tensor in tensors_in(self.given())}
        self.held = sum(size for key, size in [*self.sizes.items()] if key not in self.given_keys)

    def enter(self, tensor: torch.Tensor) -> int:
        storage = tensor.untyped_storage()
        key = id(storage)
        if key not in self.watchers:
            self.watchers[key] = weakref.ref(storage, partial(self.leave, key))
        self.resize(key, storage.nbytes())
        return key

    def leave(self, key: int, _: object) -> None:
        self.resize(key, 0)
        del self.sizes[key], self.watchers[key]
        self.given_keys.discard(key)

    def resize(self, key: int, size: int) -> None:
        if key not in self.given_keys:
            self.held += size - self.sizes.get(key, 0)
        self.sizes[key] = size

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        # DTensor tries each new operation on fake tensors, to learn the result's shape.
        if self.is_paused or active_fake_mode():
            return func(*args, **kwargs)
        if any(kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for kind in types):
            return NotImplemented  # the subclass comes back with operations on plain tensors
        if func.namespace in FUNCTIONAL_COLLECTIVES:
            with self:
                return func._op_dk(torch.DispatchKey.CompositeExplicitAutograd, *args, **kwargs)
        is_collective = func.namespace == "c10d"
        result = self.communicate(func, args, kwargs) if is_collective else func(*args, **kwargs)
        tensors = [*tensors_in((args, kwargs, result))]
        if any(tensor.is_meta for tensor in tensors):
            return result
        self.launches += not (is_collective or func.is_view or func.namespace in NOT_LAUNCHES)
        for tensor in tensors:
            self.enter(tensor)
        self.peak = max(self.peak, self.held)
        return result

    def communicate(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = func.overloadpacket.__name__
        arguments = dict(zip((argument.name for argument in func._schema.arguments), args)) | kwargs
        if "process_group" in arguments:
            self.collectives += 1
            self.sent += bytes_sent(name, arguments)
        # To wait for a send here could be to wait for a rank that is sending too.
        is_shared = any(word in name for word in ("reduce", "gather", "scatter", "all", "cast"))
        return on_copies(func, args, kwargs) if is_shared else func(*args, **kwargs)


def kernels_of(step: Callable[[], Any], wait: Callable[[], None]) -> int | None:
    """That it launches on an accelerator, or None if the profiler does not see that device."""
    with torch.profiler.profile() as profile:
        step()
        wait()
    on_device = [
        e for e in profile.events() or [] if e.device_type != torch.autograd.DeviceType.CPU
    ]
    return sum(not event.is_user_annotation for event in on_device) or None
