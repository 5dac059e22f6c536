"""Plays the events that need a device and no kernel: its description, and plain work on it."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from importlib.util import find_spec
from typing import Any

import numpy as np

from .arrays import AbsentDeviceError, Arrays, array_library
from .loading import preloaded
from .server import Answer

EVENTS = ("describe", "multiply", "time", "forget")


class DeviceWork:
    """Each method but `play` plays the event of its name: see harness/subjects/worker.hpp."""

    def __init__(self) -> None:
        self.operands: dict[tuple[Any, ...], list[Any]] = {}

    def play(
        self, do: str, library: str, device: str, precision: str = "fp32", **fields: Any
    ) -> Answer:
        if library not in sys.modules and not find_spec(library):
            raise NotImplementedError(
                f"{sys.executable} has no {library}; install it, or name another interpreter with "
                "--python"
            )
        # The settings of a case that is being timed are put back afterwards.
        with ExitStack() as undo:
            try:
                self.library: Arrays = array_library(library)(device, precision, 0, undo)
            except AbsentDeviceError as error:  # a refusal is shown without a traceback
                raise NotImplementedError(error) from error
            self.precision = precision
            answer: Answer = getattr(self, do)(**fields)
        return answer

    def describe(self) -> Answer:
        facts = self.library.describe()
        for name, module in preloaded.items():
            facts["libraries"][name] = getattr(module, "__version__", None)
        facts["libraries"] = {name: str(v) for name, v in facts["libraries"].items() if v}
        return facts

    def multiply(self, shape: list[int], arrays: list[bytearray]) -> Answer:
        values = (np.frombuffer(array, np.float32).reshape(shape) for array in arrays)
        try:
            left, right = (self.library.upload(one, self.precision) for one in values)
            return {"array": self.library.to_host(left @ right.T)}
        except (TypeError, RuntimeError) as error:  # as libraries say that a device lacks a type
            cause = " ".join(str(error).split())[:200]
            raise NotImplementedError(f"a product in {self.precision} raises: {cause}") from error

    def time(self, work: str, shape: list[int], times: int) -> Answer:
        library, key = self.library, (self.precision, *shape)
        if key not in self.operands:
            # Random mantissas, because zeros draw less power and so run faster.
            values = np.random.default_rng(0).standard_normal(65521, np.float32)
            period = library.upload(values, self.precision)
            self.operands[key] = [library.repeat(period, tuple(shape)) for _ in range(2)]
        pair = self.operands[key]

        def call() -> Any:
            if work != "copy":
                return pair[0] @ (pair[1] if work == "product" else pair[1].T)
            pair[1] = library.copy(*pair)
            return pair[1]

        def repeat() -> Any:
            for _ in range(times - 1):
                call()
            return call()

        library.wait(call())  # it may compile, and the process has just been woken
        return {"seconds": library.seconds_of(repeat)}

    def forget(self) -> Answer:
        self.operands.clear()
        self.library.release()
        return {}
