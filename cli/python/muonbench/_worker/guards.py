"""Puts a kernel's arrays between guards, so that a store past either end shows."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any
from unittest.mock import patch

import numpy as np

GUARD_BYTES = 1 << 16  # as for a library's buffers
# A stray lane usually stores what it has computed from the guards of other arrays. A NaN would come
# back unchanged, and so might equal values. These bytes make unequal, ordinary numbers in any type.
FILLS = range(0x3D, 0x44)
FILLED = ("empty", "zeros", "ones", "full")
MAKERS = (*FILLED, *(f"{name}_like" for name in FILLED))
TORCH_MAKERS = (*MAKERS, *(f"new_{name}" for name in FILLED), "empty_strided", "clone", "to")


class Guards:
    """For NumPy. It keeps each array's memory for as long as it lives itself."""

    def __init__(self) -> None:
        self.buffers: list[tuple[Any, int, str]] = []  # with their fills, and what they hold

    def guarded(self, array: Any, role: str) -> Any:
        """A copy between guards, or the same array if it is of a kind that cannot have any."""
        if type(array) is not np.ndarray or not array.flags.forc or array.dtype.kind not in "fiub":
            return array
        buffer = self.filled(np.empty(array.nbytes + 2 * GUARD_BYTES, np.uint8), array, role)
        copy: Any = np.ndarray(array.shape, array.dtype, buffer, GUARD_BYTES, array.strides)
        copy[...] = array
        return copy

    def filled(self, buffer: Any, array: Any, role: str) -> Any:
        buffer[:] = fill = FILLS[len(self.buffers) % len(FILLS)]
        self.buffers.append((buffer, fill, f"{role} of shape {tuple(array.shape)}"))
        return buffer

    def made(self, name: str, array: Any) -> Any:
        return self.guarded(array, f"its own {name}()")

    def guard_new_arrays(self, undo: ExitStack) -> None:
        if "numba" in sys.modules:  # which compiles only NumPy's own functions
            return
        is_nested = False

        def maker(name: str, make: Callable[..., Any]) -> Callable[..., Any]:
            def make_guarded(*arguments: Any, **keywords: Any) -> Any:
                nonlocal is_nested
                if is_nested:
                    return make(*arguments, **keywords)
                is_nested = True
                try:
                    return self.made(name, make(*arguments, **keywords))
                finally:
                    is_nested = False

            return make_guarded

        for name in MAKERS:
            undo.enter_context(patch.object(np, name, maker(name, getattr(np, name))))

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Guards what the kernel allocates meanwhile."""
        try:
            with ExitStack() as undo:
                self.guard_new_arrays(undo)
                yield
        except (RuntimeError, ValueError) as error:
            if "not resizable" in str(error) or "does not own its data" in str(error):
                raise NotImplementedError("it resizes an array, so that has no guards") from error
            raise

    def fault(self) -> str:
        for buffer, fill, role in self.buffers:
            ends = {"before the start": buffer[:GUARD_BYTES], "past the end": buffer[-GUARD_BYTES:]}
            for place, guard in ends.items():
                if (guard != fill).any():
                    return f"the kernel wrote outside an array, {place} of {role}"
        return ""


class TorchGuards(Guards):
    def guarded(self, array: Any, role: str) -> Any:
        torch = import_module("torch")
        if type(array) is not torch.Tensor or array.layout != torch.strided or array.is_meta:
            return array
        if array.requires_grad or array.is_quantized or array.numel() == 0:
            return array
        size = array.untyped_storage().nbytes()
        buffer = self.filled(
            array.new_empty(size + 2 * GUARD_BYTES, dtype=torch.uint8), array, role
        )
        # With a storage of its own, it is no view to the kernel, and starts at an offset of 0.
        storage = buffer.untyped_storage()[GUARD_BYTES : GUARD_BYTES + size]
        copy = array.new_empty(0).set_(storage, array.storage_offset(), array.shape, array.stride())
        storage.copy_(array.untyped_storage())
        return copy

    def guard_new_arrays(self, undo: ExitStack) -> None:
        torch, made = import_module("torch"), self.made

        class Mode(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined,misc]
            def __torch_function__(
                self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
            ) -> Any:
                result = function(*arguments, **(keywords or {}))
                name = getattr(function, "__name__", "")
                given = [*arguments, *(keywords or {}).values()]
                is_new = name in TORCH_MAKERS and not any(result is value for value in given)
                return made(name, result) if is_new else result

        # Compiled code allocates by itself, and would be compiled anew for this mode.
        if hasattr(getattr(torch, "compiler", None), "set_stance"):
            undo.enter_context(torch.compiler.set_stance("force_eager"))
        undo.enter_context(Mode())


def guards_for(library: str) -> Guards:
    if library == "jax":
        raise NotImplementedError("JAX's arrays cannot be guarded")
    return TorchGuards() if library == "torch" else Guards()
