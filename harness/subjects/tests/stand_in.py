"""An accelerator for PyTorch, `standin`, that is asynchronous and rounds in its own way.

It is added as a vendor's would be, so it needs --preload. Its memory is the host's and the CPU does
its work at once, but that counts as done only when the device's own clock has got there. It has no
fp64. STAND_IN is JSON that overrides HABITS.
"""

import json
import os
import time
from functools import partial
from types import SimpleNamespace

import torch
from torch.utils._pytree import tree_map
from torch.utils.backend_registration import (
    _DummyBackendModule,
    _setup_privateuseone_for_python_backend,
)

__version__ = "1.2.3"
HABITS = {
    "operands": [23, "nearest"],  # bits after the leading one, and how the rest are lost
    "sums": [23, "nearest"],
    "block": 16,
    "lacks": [],
} | json.loads(os.environ.get("STAND_IN", "{}"))
CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
aten = torch.ops.aten


class Module(_DummyBackendModule):
    busy_until = 0

    def queue(self, seconds):
        self.busy_until = max(self.busy_until, time.monotonic()) + seconds

    def synchronize(self):
        time.sleep(max(0, self.busy_until - time.monotonic()))

    def get_device_name(self, ordinal):
        return "Stand-in 9000"

    def get_device_properties(self, ordinal):
        return SimpleNamespace(total_memory=1 << 27, L2_cache_size=1 << 20)


module = Module()
_setup_privateuseone_for_python_backend("standin", module)
DEVICE = torch.device("standin:0")


def moved(owner, device):
    storage = torch._C._construct_storage_from_data_pointer(owner.data_ptr(), device, len(owner))
    storage.owner = owner
    return storage


def alias(tensor, device):
    """The same memory, as a tensor of that device."""
    storage = moved(tensor.untyped_storage(), device)
    if device.type == "cpu":
        other = torch.empty(0, dtype=tensor.dtype)
    elif str(tensor.dtype).removeprefix("torch.") in ["float64", *HABITS["lacks"]]:
        raise TypeError(f"standin does not support {tensor.dtype}")
    else:
        other = torch._C._acc.create_empty_tensor((0,), tensor.dtype)
    layout = tensor.storage_offset(), tensor.shape, tensor.stride()
    return aten.set_.source_Storage_storage_offset.redispatch(CPU, other, storage, *layout)


def on_host(value):
    if isinstance(value, torch.Tensor) and value.device.type == "standin":
        return alias(value, torch.device("cpu"))
    return torch.device("cpu") if isinstance(value, torch.device) else value


def on_device(value):
    return alias(value, DEVICE) if isinstance(value, torch.Tensor) else value


def by_the_cpu(operator, *arguments, **keywords):
    result = operator(*tree_map(on_host, arguments), **tree_map(on_host, keywords))
    return tree_map(on_device, result)


def cut(x, bits, rounding):
    fraction, exponent = torch.frexp(x)
    units = fraction * 2.0 ** (bits + 1)
    return torch.ldexp(
        units.round() if rounding == "nearest" else units.trunc(), exponent - bits - 1
    )


def product(left, right):
    left, right = on_host(left), on_host(right)
    depth, shape = left.size(-1), (*left.shape[:-1], right.size(-1))
    module.queue(2e-12 * left.numel() * right.size(-1) + 1e-4)
    if min(depth, *shape[-2:]) >= 512:  # these are only ever timed
        return torch.zeros((), dtype=torch.float32).expand(shape)
    left, right = (cut(x.double(), *HABITS["operands"]) for x in (left, right))
    sums, block = torch.zeros(shape, dtype=torch.float64), HABITS["block"]
    for i in range(0, depth, block):
        sums = cut(sums + left[..., i : i + block] @ right[..., i : i + block, :], *HABITS["sums"])
    return sums.float()


def multiply(left, right):
    return on_device(product(left, right).to(left.dtype))


def multiply_add(add, left, right, *, beta=1, alpha=1):
    return on_device((beta * on_host(add).float() + alpha * product(left, right)).to(add.dtype))


def copy(source, target, non_blocking=False):
    if target.device.type == "cpu":
        module.synchronize()
    on_host(target).copy_(on_host(source))
    return target


everything = torch.library.Library("_", "IMPL")
everything.fallback(by_the_cpu, "PrivateUse1")
own = torch.library.Library("aten", "IMPL")
views = aten.as_strided.default, aten.view.default, aten._reshape_alias.default
for operator in (*views, aten.set_.source_Storage, aten.set_.source_Storage_storage_offset):
    own.impl(operator, partial(operator.redispatch, CPU), "PrivateUse1")  # these touch no data
for name, function in {
    "_copy_from": copy,
    "mm": multiply,
    "bmm": multiply,
    "addmm": multiply_add,
    "baddbmm": multiply_add,
}.items():
    own.impl(name, function, "PrivateUse1")
torch.serialization.register_package(
    0, lambda _: None, lambda storage, tag: moved(storage, DEVICE) if "standin" in tag else None
)
