"""Runs Triton kernels on a CPU, in Triton's own interpreter.

TRITON_INTERPRET would have to be set before Triton is imported, when no case has named its device.
So the launches are redirected instead, and the interpreter is mended where it is unlike a GPU.
"""

from __future__ import annotations

import gc
import math
import os
import traceback
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cache
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray

# Of blocks, in one event. They take about half of the usual --impl-timeout.
MOST_LOADS = 150_000
# The functions of libdevice that NumPy has too. In the interpreter all of them return None.
SAME_NAMES = (
    "abs cbrt ceil copysign cos exp exp2 expm1 floor log log1p log2 rint sin sqrt tanh trunc"
)
LIBDEVICE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in SAME_NAMES.split()},
    "pow": np.power,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "div_rn": np.divide,
    "sqrt_rn": np.sqrt,
}


def from_bf16(bits: NDArray[Any]) -> NDArray[np.float32]:
    return (np.asarray(bits, np.uint32) << 16).view(np.float32)


def to_bf16(values: NDArray[Any]) -> NDArray[np.uint16]:
    """To nearest, with ties to even."""
    floats = np.asarray(values, np.float32)
    bits = floats.view(np.uint32)
    rounded = (bits + (0x7FFF + ((bits >> 16) & 1))) >> 16
    return np.where(np.isnan(floats), 0x7FFF, rounded).astype(np.uint16)


class StrayStoreError(Exception):
    """A kernel was about to write to memory that is no tensor's."""


def extents_of(values: Iterable[Any]) -> set[tuple[int, int]]:
    """The first address, and the one after the last, of each plain tensor among them."""
    torch = import_module("torch")
    tensors = (x for x in values if type(x) in (torch.Tensor, torch.nn.Parameter))
    storages = (x.untyped_storage() for x in tensors if x.is_cpu and x.layout == torch.strided)
    return {(one.data_ptr(), one.data_ptr() + one.nbytes()) for one in storages}


def outside(addresses: NDArray[Any], extents: Iterable[tuple[int, int]]) -> NDArray[Any]:
    for first, end in extents:
        if addresses.size:
            addresses = addresses[(addresses < first) | (addresses >= end)]
    return addresses


@cache
def has_triton() -> bool:
    try:
        import_module("triton.runtime.interpreter")
    except Exception:  # a kernel that needs it fails on its own import
        return False
    return True


class Interpreter:
    """Each method that takes an `original` stands in for that function of Triton's."""

    def __init__(self) -> None:
        self.launches = 0
        self.device: str | None = None
        self.patches = ExitStack()
        self.is_mended = False
        self.tuned: Any = None  # the arguments of the last launch that was tuned
        self.most_loads = MOST_LOADS
        self.loads = 0  # since the event began
        self.loads_before = 0  # this launch
        self.programs = 0  # that it has started
        # The kernel's file, and the memory of its arguments and of other tensors.
        self.file = ""
        self.given: set[tuple[int, int]] = set()
        self.others: set[tuple[int, int]] = set()

    def serve(self, device: str, undo: ExitStack) -> None:
        """Until `undo` is closed, or another device is named."""
        if device != self.device and has_triton():
            undo.callback(self.switch, self.device)
            self.switch(device)

    def switch(self, device: str | None) -> None:
        self.patches.close()
        self.device, self.is_mended = device, False
        if device is None:
            return
        self.tl = import_module("triton.language")
        self.inner = import_module("triton.runtime.interpreter")
        # The user may have turned the interpreter on, whatever the device.
        self.wrap(self.inner.GridExecutor, "__call__", self.launch)
        if device != "cpu":
            return
        runtime = import_module("triton.runtime")
        interpreted = cache(self.inner.InterpretedFunction)
        self.wrap(
            runtime.JITFunction, "run", lambda _, f, /, *a, **k: interpreted(f.fn).run(*a, **k)
        )
        self.wrap(
            runtime.JITFunction, "__call__", lambda _, f, /, *a, **k: interpreted(f.fn)(*a, **k)
        )
        self.wrap(runtime.Autotuner, "_bench", self.try_config)

    def wrap(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        def wrapped(*arguments: Any, **keywords: Any) -> Any:
            return wrapper(original, *arguments, **keywords)

        self.patches.enter_context(patch.object(owner, name, wrapped))

    def try_config(self, original: Any, tuner: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """The first wins. It is run, so a tuner that restores nothing fails as on a GPU."""
        if self.tuned is tuner.nargs:
            return [math.inf] * 3
        self.tuned = tuner.nargs

        def run_once(call: Callable[[], None], **_: Any) -> list[float]:
            call()
            return [0, 0, 0]

        with patch.dict(vars(tuner), do_bench=run_once):
            return original(tuner, *arguments, **keywords)

    def launch(self, original: Any, executor: Any, /, *arguments: Any, **keywords: Any) -> None:
        self.launches += 1
        self.loads_before, self.programs = self.loads, 0
        if not self.is_mended:
            self.mend()
        self.file = executor.fn.__code__.co_filename
        self.given = extents_of([*arguments, *keywords.values()])
        try:
            with np.errstate(all="ignore"):  # as in lanes that are masked off
                original(executor, *arguments, **keywords)
        except self.inner.InterpreterError as error:
            cause: BaseException = error
            while isinstance(cause, self.inner.InterpreterError) and cause.__cause__:
                cause = cause.__cause__
            if isinstance(cause, NotImplementedError):
                raise NotImplementedError(f"Triton's interpreter cannot run it: {cause}") from None
            raise cause from None

    def mend(self) -> None:
        self.is_mended = True
        inner, tl = self.inner, self.tl
        self.patches.enter_context(patch.dict(os.environ, TRITON_INTERPRET="1"))
        # Triton would swap its whole language for the interpreter's at each call of a function.
        swapped = inner._patch_lang(SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
        self.patches.callback(getattr(swapped, "restore", lambda: None))
        self.wrap(inner, "_patch_lang", lambda *_: SimpleNamespace(restore=lambda: None))
        self.wrap(inner, "_implicit_cvt", self.argument)
        # Half of its time would go into assertions that it never raises.
        self.patches.enter_context(
            patch.dict(vars(inner.interpreter_builder.options), sanitize_overflow=False)
        )

        builder = inner.InterpreterBuilder
        self.wrap(builder, "set_grid_idx", self.start_program)
        self.wrap(builder, "create_masked_load", self.load)
        self.wrap(builder, "create_masked_store", self.store)
        # It keeps bf16 as integers, and would add and multiply those. It also truncates to bf16.
        self.wrap(builder, "cast_impl", self.cast)
        for name in ("binary_op", "ternary_op", "unary_op", "create_fma", "create_dot"):
            self.wrap(builder, name, self.in_fp32)
        self.wrap(inner.ReduceScanOpInterface, "apply", self.reduce)
        libdevice = import_module("triton.language.extra.libdevice")
        for name, value in vars(libdevice).items():
            if getattr(value, "__module__", "") == libdevice.__name__:
                self.wrap(libdevice, name, self.library_function)

    def argument(self, original: Any, value: Any) -> Any:
        """A kernel gets a Python float as fp32."""
        if not isinstance(value, float):
            return original(value)
        handle = self.inner.TensorHandle(np.array([value], np.float32), self.tl.float32)
        return self.tl.tensor(handle, self.tl.float32)

    def start_program(self, original: Any, builder: Any, *place: int) -> None:
        """The first program shows how long all would take, which must not look like a hang."""
        self.programs += 1
        if self.programs == 2:
            each = self.loads - self.loads_before
            if self.loads_before + each * math.prod(builder.grid_dim) > self.most_loads:
                self.most_loads = MOST_LOADS // 5  # since the shape will be tried rounded up
                raise NotImplementedError("a case of this size takes too long there")
        original(builder, *place)

    def load(self, original: Any, *arguments: Any) -> Any:
        self.loads += 1
        return original(*arguments)

    def store(self, original: Any, builder: Any, pointers: Any, *rest: Any) -> Any:
        """A stray store would damage this process, and show as a crash in some later case."""
        addresses = pointers.data[np.broadcast_to(rest[1].data, pointers.data.shape)]
        strays = outside(outside(addresses, self.given), self.others)
        if strays.size and self.device == "cpu":  # any other's tensors have been copied
            # A step of many tensors reaches them through a table of addresses.
            self.others = extents_of(gc.get_objects())
            if outside(strays, self.others).size:
                self.others = set()
                line = next(f for f in traceback.extract_stack()[::-1] if f.filename == self.file)
                raise StrayStoreError(
                    f"the kernel wrote outside its arrays, at {Path(self.file).name}:{line.lineno}"
                )
        return original(builder, pointers, *rest)

    def is_bf16(self, value: Any) -> bool:
        return (
            isinstance(value, self.inner.TensorHandle)
            and value.data.dtype == np.uint16
            and (value.dtype.scalar == self.tl.bfloat16)
        )

    def widened(self, value: Any) -> Any:
        if not self.is_bf16(value):
            return value
        return self.inner.TensorHandle(from_bf16(value.data), self.tl.float32)

    def narrowed(self, handle: Any) -> Any:
        return self.inner.TensorHandle(to_bf16(handle.data), self.tl.bfloat16)

    def cast(self, original: Any, builder: Any, source: Any, kind: Any) -> Any:
        source = self.widened(source)
        if kind.scalar == self.tl.bfloat16:
            return self.narrowed(source)
        return original(builder, source, kind)

    def in_fp32(self, original: Any, *arguments: Any, **keywords: Any) -> Any:
        """The result has the type of the last operand, unless it is a truth value."""
        operands = [value for value in arguments if isinstance(value, self.inner.TensorHandle)]
        if not any(map(self.is_bf16, operands)):
            return original(*arguments, **keywords)
        result = original(*map(self.widened, arguments), **keywords)
        is_narrow = self.is_bf16(operands[-1]) and result.data.dtype == np.float32
        return self.narrowed(result) if is_narrow else result

    def reduce(self, original: Any, reduction: Any, given: Any) -> Any:
        if not isinstance(given, tuple):
            return original(reduction, given)
        wide = tuple(x.to(self.tl.float32) if self.is_bf16(x.handle) else x for x in given)
        return tuple(
            y.to(x.dtype) if self.is_bf16(x.handle) else y
            for x, y in zip(given, original(reduction, wide))
        )

    def library_function(self, original: Any, *arguments: Any) -> Any:
        if original.__name__ not in LIBDEVICE:
            raise NotImplementedError(f"it has no libdevice.{original.__name__}")
        tl = self.tl
        tensors = [x if isinstance(x, tl.tensor) else tl.full((), x, tl.float32) for x in arguments]
        kind = tl.float64 if tensors[0].dtype == tl.float64 else tl.float32
        pair = [x.to(kind) for x in tl.broadcast(tensors[0], tensors[-1])]
        data = LIBDEVICE[original.__name__](*(x.handle.data for x in pair[: len(tensors)]))
        return tl.tensor(self.inner.TensorHandle(data, kind), pair[0].type)


INTERPRETER = Interpreter()
