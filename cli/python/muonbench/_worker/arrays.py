"""The array libraries that a kernel function may be written in, behind one interface."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from functools import cache
from importlib import import_module
from math import prod
from time import perf_counter  # before a kernel can replace it
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from .events import EventTimer
from .interpreter import INTERPRETER

Floats = NDArray[np.float32]
TYPE_NAMES = {"fp32": "float32", "tf32": "float32", "bf16": "bfloat16", "fp16": "float16"}


@cache
def host_flush_buffer(cache_bytes: int) -> Floats:
    return np.ones(2 * cache_bytes // 4, np.float32)


class AbsentDeviceError(RuntimeError):
    """The library has no such device."""


def size_in(properties: Any, *names: str) -> int:
    """Each vendor has its own name for a size. Gives 0 if the library has none of these."""
    return next((int(getattr(properties, n)) for n in names if hasattr(properties, n)), 0)


class Arrays:
    """NumPy, and what the others share with it."""

    name = "numpy"

    def __init__(self, device: str, precision: str, cache_bytes: int, undo: ExitStack) -> None:
        """`undo` puts the library's settings back, for a kernel that runs in its user's process."""
        self.undo = undo
        self.device = device
        self.kind, _, ordinal = device.partition(":")
        self.ordinal = int(ordinal or 0)
        self.on_gpu = self.kind != "cpu"  # or on any other accelerator
        self.keeps_results = self.on_gpu  # a kernel's result must be on the device too
        self.cache_bytes = cache_bytes
        self.version = self.start(precision)

    def start(self, precision: str) -> str:
        """Sets the library up for a case, and gives its name and version."""
        if self.device != "cpu":
            raise NotImplementedError("NumPy arrays cannot be on a GPU; use --device cpu")
        return f"numpy {np.__version__}"

    def require_device(self, count: int, version: str) -> None:
        """`count` is how many of its kind there are."""
        if self.ordinal >= count:
            found = f"only {count}, numbered from 0" if count else f"no {self.kind} device"
            hint = "" if count else "; if a module adds it, name that with --preload"
            raise AbsentDeviceError(f"{version} finds {found}{hint}")

    def describe(self) -> dict[str, Any]:
        """The device's model and sizes, and the versions of the libraries that drive it."""
        raise NotImplementedError

    def set_eager(self, is_eager: bool) -> None:
        """Turns torch.compile off, or on again."""

    def dtype(self, precision: str) -> Any:
        """None for bf16, which NumPy lacks."""
        return getattr(np, TYPE_NAMES[precision], None)

    def upload(self, values: NDArray[Any], precision: str | None = None) -> Any:
        """On the device, in that precision or in their own type. It may share their memory."""
        if precision and self.dtype(precision) is None:
            raise NotImplementedError("NumPy has no bf16 arrays")
        return values.astype(self.dtype(precision), copy=False) if precision else values

    def empty_like(self, array: Any, shape: tuple[int, ...]) -> Any:
        return np.empty(shape, array.dtype)

    def take(self, array: Any, positions: Any, axis: int) -> Any:
        return array.take(positions, axis)

    def repeat(self, period: Any, shape: tuple[int, ...]) -> Any:
        """A new array, which the kernel may keep or write to. The last repeat may be cut short."""
        array = self.empty_like(period, shape)
        flat, period = array.reshape(-1), period.reshape(-1)
        whole, rest = divmod(prod(shape), len(period))
        flat[: whole * len(period)].reshape(whole, len(period))[:] = period
        flat[whole * len(period) :] = period[:rest]
        return array

    def copy(self, array: Any, into: Any) -> Any:
        """Gives `into`, or what has taken its place."""
        into[:] = array
        return into

    def other_place(self, array: Any) -> str:
        """Where it is, if it is not one of this library's arrays on this device."""
        return ""

    def misplacement(self, result: Any) -> str:
        """What is wrong with where a result is, or nothing."""
        place = self.other_place(result) if self.keeps_results else ""
        return place and f"the result is {place}, and not a {self.name} array on {self.device}"

    def is_plain(self, array: Any) -> bool:
        return type(array) is np.ndarray and array.dtype != object

    def plain(self, result: Any) -> Any:
        """Any other object might put its work off until it is read, so it is read now."""
        if self.is_plain(result):
            return result
        if not hasattr(result, "shape"):
            raise TypeError(f"the function returned {type(result).__name__}, not an array")
        return self.to_host(result)

    def wait(self, arrays: Any) -> None:
        """Until the device is done with them, on all its streams."""

    def to_host(self, array: Any) -> Floats:
        return np.ascontiguousarray(array, np.float32)

    def equal(self, first: Any, second: Any) -> bool:
        return bool((first == second).all())

    def flush_cache(self) -> None:
        host_flush_buffer(self.cache_bytes)[::16].max(initial=0)  # empty if the size is unknown

    def seconds_of(self, call: Callable[[], Any]) -> float:
        """The device must be idle. `call` gives what has to be waited for."""
        start = perf_counter()
        self.wait(call())
        return perf_counter() - start

    def profile(self, name: str, call: Callable[[], Any]) -> None:
        self.seconds_of(call)

    def release(self) -> None:
        """Gives back device memory that the library keeps for reuse."""


class TorchArrays(Arrays):
    name = "torch"

    def start(self, precision: str) -> str:
        self.torch = torch = import_module("torch")
        version = f"torch {torch.__version__}"
        # Each kind of device has a module of its name, such as torch.xpu, with the same functions.
        self.module = cast(Any, getattr(torch, self.kind, None))
        is_there = hasattr(self.module, "synchronize") and self.module.is_available()
        self.require_device(self.module.device_count() if is_there else 0, version)
        if self.on_gpu and hasattr(self.module, "set_device"):  # Apple has only one
            self.undo.callback(self.module.set_device, self.module.current_device())
            self.module.set_device(self.ordinal)
        self.undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
        self.undo.enter_context(torch.no_grad())
        INTERPRETER.serve(self.device, self.undo)
        return version

    def describe(self) -> dict[str, Any]:
        found = getattr(self.module, "get_device_properties", lambda _: None)(self.ordinal)
        name = getattr(self.module, "get_device_name", lambda _: self.kind)(self.ordinal)
        runtimes = {"cuda": ("cuda", "hip")}.get(self.kind, (self.kind,))
        return {
            "model": str(name),
            "processors": size_in(found, "multi_processor_count", "gpu_subslice_count"),
            "memory_bytes": size_in(found, "total_memory"),
            "cache_bytes": size_in(found, "L2_cache_size", "last_level_cache_size"),
            "libraries": {
                "torch": self.torch.__version__,
                "driver": getattr(found, "driver_version", None),
                **{f"torch's {name}": getattr(self.torch.version, name, None) for name in runtimes},
            },
        }

    def set_eager(self, is_eager: bool) -> None:
        if not hasattr(getattr(self.torch, "compiler", None), "set_stance"):
            raise RuntimeError("--eager needs PyTorch 2.6; pass --no-eager")
        stance = "force_eager" if is_eager else "default"
        self.undo.enter_context(self.torch.compiler.set_stance(stance))

    def dtype(self, precision: str) -> Any:
        return getattr(self.torch, TYPE_NAMES[precision])

    def upload(self, values: NDArray[Any], precision: str | None = None) -> Any:
        array = self.torch.from_numpy(values).to(self.device)
        return array.to(self.dtype(precision)) if precision else array

    def empty_like(self, array: Any, shape: tuple[int, ...]) -> Any:
        return array.new_empty(shape)

    def take(self, array: Any, positions: Any, axis: int) -> Any:
        return array.index_select(axis, positions)

    def other_place(self, array: Any) -> str:
        if not isinstance(array, self.torch.Tensor):
            return f"of type {type(array).__name__}"
        is_here = (array.device.type, array.device.index or 0) == (self.kind, self.ordinal)
        return "" if is_here else f"on {array.device}"

    def is_plain(self, array: Any) -> bool:
        is_tensor = type(array) in (self.torch.Tensor, self.torch.nn.Parameter)
        return (is_tensor and array.layout == self.torch.strided) or super().is_plain(array)

    def wait(self, arrays: Any) -> None:
        if self.on_gpu:
            self.module.synchronize()

    def to_host(self, array: Any) -> Floats:
        return super().to_host(self.torch.as_tensor(array).detach().cpu().float().numpy())

    def flush_cache(self) -> None:
        if self.on_gpu:
            self.torch.zeros(2 * self.cache_bytes, dtype=self.torch.uint8, device=self.device)
        else:
            self.torch.from_numpy(host_flush_buffer(self.cache_bytes)).sum()

    def seconds_of(self, call: Callable[[], Any]) -> float:
        # Events gain something only where the device can be held while Python queues its launches:
        # our own kernels replay a graph, and so have no gaps between theirs. Elsewhere the wait is
        # timed, since Apple's and Intel's events have been known to hang or to give wrong times.
        module = self.module
        if not hasattr(module, "_sleep") or not hasattr(module, "Event"):
            return super().seconds_of(call)
        start, stop = module.Event(enable_timing=True), module.Event(enable_timing=True)
        module._sleep(4_000_000)  # cycles, or about 2 ms
        start.record()
        call()
        stop.record()
        module.synchronize()
        return float(start.elapsed_time(stop)) / 1e3

    def profile(self, name: str, call: Callable[[], Any]) -> None:
        ranges = getattr(self.module, "nvtx", None)
        with ranges.range("{}", name) if ranges else nullcontext():
            self.wait(call())

    def release(self) -> None:
        if hasattr(self.module, "empty_cache"):
            self.module.empty_cache()


event_timer = cache(EventTimer)


@cache
def jax_delay() -> Callable[[Any], Any]:
    """One fused kernel that takes a millisecond or two, and leaves the cache as it is."""
    jax = import_module("jax")
    delay: Callable[[Any], Any] = jax.jit(
        lambda x: jax.numpy.sin(x * jax.lax.iota("float32", 1 << 30) / (1 << 30)).sum()
    )
    return delay


@cache
def jax_copy() -> Callable[[Any, Any], Any]:
    """Reuses the memory of its second array. It negates, since a plain copy would be left out."""
    jit = import_module("jax").jit
    copy: Callable[[Any, Any], Any] = jit(lambda x, into: -x, donate_argnums=1, keep_unused=True)
    return copy


class JaxArrays(Arrays):
    name = "jax"

    def start(self, precision: str) -> str:
        self.jax = jax = import_module("jax")
        version = f"jax {jax.__version__}"
        try:
            places = jax.local_devices(backend=self.kind)
        except RuntimeError as error:
            raise AbsentDeviceError(f"{version}: {' '.join(str(error).split())}") from error
        self.require_device(len(places), version)
        self.place = places[self.ordinal]
        matmul = "tensorfloat32" if precision == "tf32" else "float32"
        settings = {"jax_default_matmul_precision": matmul, "jax_default_device": self.place}
        for name, value in settings.items():
            self.undo.callback(jax.config.update, name, getattr(jax.config, name))
            jax.config.update(name, value)
        return version

    def describe(self) -> dict[str, Any]:
        return {
            "model": self.place.device_kind,
            "processors": size_in(self.place, "core_count"),
            "memory_bytes": (self.place.memory_stats() or {}).get("bytes_limit", 0),
            "cache_bytes": 0,
            "libraries": {
                "jax": self.jax.__version__,
                "jaxlib": import_module("jaxlib").__version__,
                "jax's platform": self.on_gpu and " ".join(self.platform().split()),
            },
        }

    def platform(self) -> str:
        return str(self.place.client.platform_version)

    def set_eager(self, is_eager: bool) -> None:
        """JAX compiles even single operations, and this halves the time that it takes."""
        option = "jax_disable_most_optimizations"
        self.undo.callback(self.jax.config.update, option, self.jax.config.values[option])
        self.jax.config.update(option, is_eager)

    def dtype(self, precision: str) -> Any:
        return getattr(self.jax.numpy, TYPE_NAMES[precision])

    def upload(self, values: NDArray[Any], precision: str | None = None) -> Any:
        return self.jax.device_put(super().upload(values, precision), self.place)

    def repeat(self, period: Any, shape: tuple[int, ...]) -> Any:
        return period if period.shape == shape else self.jax.numpy.resize(period, shape)

    def copy(self, array: Any, into: Any) -> Any:
        return jax_copy()(array, into)

    def other_place(self, array: Any) -> str:
        if not isinstance(array, self.jax.Array):
            return f"of type {type(array).__name__}"
        others = array.devices() - {self.place}
        return f"on {others.pop()}" if others else ""

    def is_plain(self, array: Any) -> bool:
        return isinstance(array, self.jax.Array) or super().is_plain(array)

    def wait(self, arrays: Any) -> None:
        self.jax.block_until_ready(arrays)

    def flush_cache(self) -> None:
        if not self.on_gpu:
            super().flush_cache()
        else:
            self.jax.numpy.zeros(self.cache_bytes // 2, device=self.place).block_until_ready()

    def seconds_of(self, call: Callable[[], Any]) -> float:
        if not self.on_gpu or "cuda" not in self.platform().lower():
            return super().seconds_of(call)
        # As for PyTorch, the GPU is kept busy while Python queues its launches.
        busy = jax_delay()(self.jax.device_put(np.float32(1), self.place))
        leaves = self.jax.tree_util.tree_leaves
        return event_timer(self.place.local_hardware_id).seconds_between(
            busy, lambda: [leaf for leaf in leaves(call()) if isinstance(leaf, self.jax.Array)]
        )


def array_library(name: str | None) -> type[Arrays]:
    """The one of that name, or else the first that has been imported."""
    libraries = {kind.name: kind for kind in (TorchArrays, JaxArrays, Arrays)}
    name = name or next(n for n in libraries if n in sys.modules)
    if name not in libraries:
        raise ValueError(f"ARRAYS is {name!r}; the choices are {', '.join(libraries)}")
    return libraries[name]
