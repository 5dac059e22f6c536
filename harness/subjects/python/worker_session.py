"""The worker's side of a case: calling a kernel function on its inputs, to check or to time it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from itertools import count
from types import ModuleType
from typing import Any

import numpy as np

from worker_arrays import Arrays, Floats, arrays_for

Answer = dict[str, Any]


def wanted_arguments(function: Callable[..., Any], offered: dict[str, Any]) -> dict[str, Any]:
    """Those that the function names, or all of them if it takes **kwargs."""
    parameters = inspect.signature(function).parameters
    if any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        return dict(offered)
    return {name: value for name, value in offered.items() if name in parameters}


class Case:
    """One case's arrays on their device, and the call that works on them."""

    def __init__(
        self,
        function: Callable[..., Any],
        arrays: Arrays,
        periods: list[Floats],
        shape: tuple[int, ...],
        storage: str,
        offered: dict[str, Any],
    ) -> None:
        self.function = function
        self.arrays = arrays
        self.periods = periods
        self.shape = shape
        self.is_trajectory = len(periods) > 1
        self.storage = storage
        self.arguments = wanted_arguments(function, offered)
        self.last_seconds = float("inf")
        self.reset()

    def load(self, index: int) -> Any:
        return self.arrays.from_host(self.periods[index], self.shape, self.storage)

    def reset(self) -> None:
        self.result: Any = None
        self.state: dict[str, Any] = {}
        self.step = 0
        self.source = self.load(1 if self.is_trajectory else 0)
        if self.is_trajectory:
            self.result = self.load(0)

    def call(self) -> Any:
        if not self.is_trajectory:
            self.result = None  # its memory can serve the next result
            self.result = self.function(self.source, **self.arguments)
            return self.result
        self.step += 1
        if "step" in self.arguments:
            self.arguments["step"] = self.step
        returned = self.function(self.result, self.source, self.state, **self.arguments)
        if returned is not None:
            self.result = returned
        return self.result

    def compute(self) -> Answer:
        self.reset()
        untouched = True
        for index in range(1, len(self.periods)) if self.is_trajectory else [0]:
            self.source = self.load(index)
            self.call()
            untouched &= self.arrays.equal(self.source, self.load(index))
        if not hasattr(self.result, "shape"):
            raise TypeError(f"the function returned {type(self.result).__name__}, not an array")
        result = self.arrays.to_host(self.result)
        if result.shape != self.shape:
            fault = f"the result's shape is {result.shape}, and the input's {self.shape}"
            return {"fault": fault}
        return {"fault": "" if untouched else "the kernel overwrote its input", "array": result}

    def time(self, cold: bool) -> float:
        # The process was frozen, and waking its threads would show in a short call.
        if self.last_seconds < 0.05:
            self.arrays.seconds_of(self.call)
        if cold:
            self.arrays.flush_cache()
        self.last_seconds = self.arrays.seconds_of(self.call)
        return self.last_seconds


class Session:
    """Each method answers the request of its name."""

    def __init__(self, module: ModuleType, name: str) -> None:
        self.module = module
        self.function = getattr(module, name.replace("-", "_"))
        self.cases: dict[int, Case] = {}
        self.numbers = count()

    def prepare(
        self,
        arrays: list[bytes],
        shape: list[int],
        storage: str,
        device: str,
        cache_bytes: int,
        arguments: dict[str, Any],
    ) -> Answer:
        library = arrays_for(self.module, device, arguments["precision"], cache_bytes)
        offered = {**arguments, "dtype": library.dtype(arguments["precision"])}
        if "coefficients" in offered:
            offered["coefficients"] = tuple(tuple(row) for row in offered["coefficients"])
        if "betas" in offered:
            offered.update(betas=tuple(offered["betas"]), step=0)
        periods = [np.frombuffer(data, np.float32) for data in arrays]
        number = next(self.numbers)
        self.cases[number] = Case(self.function, library, periods, tuple(shape), storage, offered)
        return {"version": library.version, "case": number}

    def compute(self, case: int) -> Answer:
        return self.cases[case].compute()

    def time(self, case: int, cold: bool) -> Answer:
        return {"seconds": self.cases[case].time(cold)}

    def burst(self, case: int, calls: int) -> Answer:
        prepared = self.cases[case]

        def repeat() -> Any:
            for _ in range(calls - 1):
                prepared.call()
            return prepared.call()

        return {"seconds": prepared.arrays.seconds_of(repeat)}

    def profile(self, case: int, name: str) -> Answer:
        prepared = self.cases[case]
        prepared.arrays.seconds_of(prepared.call)  # whatever compiles does so outside the range
        prepared.arrays.profile(name, prepared.call)
        return {}

    def release(self, case: int) -> Answer:
        arrays = self.cases.pop(case).arrays
        arrays.release()
        return {}
