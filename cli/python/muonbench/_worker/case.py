"""Plays the events of one case: calls of a kernel function on its input, watched or timed."""

from __future__ import annotations

import gc
import inspect
import os
import resource
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from math import prod
from os import write
from resource import getrusage
from time import process_time, thread_time
from typing import Any

import numpy as np

from .arrays import Arrays, Floats
from .guards import Guards, guards_for
from .interpreter import INTERPRETER, StrayStoreError
from .optimizers import takes_any_keyword
from .server import Answer


@dataclass
class Clocks:
    """What this process needs to account for the time of a call."""

    threads: int
    marks: int  # a descriptor

    def mark(self) -> None:
        """The system notes when, for the harness, whatever has become of this process's clocks."""
        write(self.marks, b".")

    def usage(self) -> tuple[int, float, float]:
        """As the harness's BusyWatch describes."""
        waits = getrusage(resource.RUSAGE_THREAD).ru_nvcsw
        return waits, thread_time(), process_time() / self.threads

    def time(self, seconds_of_call: Callable[[], float]) -> Answer:
        before = self.usage()
        seconds = seconds_of_call()
        waits, *busy = (now - then for now, then in zip(self.usage(), before))
        is_known = waits == 0 and before[0] > 0
        return {"seconds": seconds} | ({"busy_seconds": max(busy)} if is_known else {})


def wanted_arguments(function: Callable[..., Any], offered: dict[str, Any]) -> dict[str, Any]:
    """Those that the function names, or all of them if it takes **kwargs."""
    if takes_any_keyword(function):
        return dict(offered)
    parameters = inspect.signature(function).parameters
    return {name: value for name, value in offered.items() if name in parameters}


def move_to(core: int) -> None:
    """This thread is free to leave again, and so are any that it starts."""
    if core >= 0 and core in (allowed := os.sched_getaffinity(0)):
        os.sched_setaffinity(0, {core})
        os.sched_setaffinity(0, allowed)


class Inputs:
    """Makes a case's arrays from the input that is held, as it is or varied on the device.

    harness/subjects/variation.hpp says what a variation is.
    """

    def __init__(
        self, held: list[Floats], library: Arrays, shape: tuple[int, ...], storage: str
    ) -> None:
        self.held = held
        self.library = library
        self.shape = shape
        self.storage = storage
        self.unit: tuple[int, ...] = ()
        self.sides: list[tuple[Any, Any]] = []  # the origins and the signs for each axis
        self.units: dict[int, Any] = {}  # on the device, where they stay
        self.ranges: dict[int, Any] = {}  # likewise

    def vary(self, unit: tuple[int, ...], arrays: list[bytearray]) -> None:
        self.unit = unit
        self.sides = [self.side(*side) for side in zip(unit, arrays[::2], arrays[1::2])]

    def side(self, length: int, origins: bytearray, signs: bytearray) -> tuple[Any, Any]:
        upload = self.library.upload
        order = upload(np.frombuffer(origins, np.int64))
        if len(order) < length:
            if length not in self.ranges:
                self.ranges[length] = upload(np.arange(length))
            order = (self.ranges[length] + order) % length
        period = upload(np.frombuffer(signs, np.float32), self.storage)
        return order, self.library.repeat(period, (length,))

    def upload(self, number: int, shape: tuple[int, ...]) -> Any:
        """All of that shape, or one period of it."""
        values = self.held[number][: prod(shape)]
        fills = values.size == prod(shape)
        return self.library.upload(values.reshape(shape) if fills else values, self.storage)

    def array(self, number: int) -> Any:
        if not self.sides:
            return self.library.repeat(self.upload(number, self.shape), self.shape)
        if number not in self.units:
            self.units[number] = self.upload(number, self.unit)
        period = self.units[number]
        for axis, (origins, signs) in enumerate(self.sides):
            period = self.library.take(period, origins, axis)
            period *= signs.reshape(-1, *[1] * (2 - axis))
        return self.library.repeat(period, self.shape)


class Case:
    """`start`, `step`, `result`, `burst` and `profile` each play the event of that name."""

    def __init__(
        self, function: Callable[..., Any], offered: dict[str, Any], inputs: Inputs, clocks: Clocks
    ) -> None:
        self.function = function
        self.arguments = wanted_arguments(function, offered)
        self.inputs = inputs
        self.library = inputs.library
        self.clocks = clocks
        self.is_optimizer = len(inputs.held) > 1
        self.captured: Any = None  # the index of what a step answers with, unless that is all
        self.source: Any = None
        self.returned: Any = None  # for an optimizer, the parameters
        self.plain: Any = None  # the same, as a plain array
        self.state: dict[str, Any] = {}
        self.steps = 0
        self.guards: Guards | None = None
        self.is_interpreted = False  # in any call so far

    def start(
        self, arrays: list[bytearray], unit: list[int] | None = None, guarded: bool = False
    ) -> Answer:
        # The old arrays are let go first, so that their memory can serve the new ones.
        self.source = self.returned = self.plain = None
        self.state, self.steps = {}, 0
        self.guards = guards_for(self.library.name) if guarded else None
        positions = np.frombuffer(arrays[0], np.int64)
        self.captured = np.unravel_index(positions, self.inputs.shape) if len(positions) else None
        self.inputs.vary(tuple(unit or ()), arrays[1:])
        if self.is_optimizer:
            gc.collect(1)  # an optimizer object may hold its state in a cycle
            self.returned = self.argument(0, "the parameters")
        return {}

    def argument(self, number: int, role: str) -> Any:
        array = self.inputs.array(number)
        return self.guards.guarded(array, role) if self.guards else array

    def step(
        self,
        source: int,
        watched: bool = False,
        timed: bool = False,
        cold: bool = False,
        core: int = -1,
    ) -> Answer:
        move_to(core)
        self.source = None
        self.source = self.argument(source, "the gradient" if self.is_optimizer else "the input")
        if cold:
            self.library.flush_cache()
        self.library.wait((self.source, self.returned))
        answer: Answer = {}
        launches = INTERPRETER.launches
        if watched:
            answer = self.watch_call()
        else:
            answer = self.time_call() if timed or not self.library.on_gpu else self.time_wait()
        self.is_interpreted |= INTERPRETER.launches > launches
        if self.is_interpreted and not watched:
            return {"untimed": "it ran in Triton's interpreter, whose time is not a kernel's"}
        if fault := self.result_fault():
            return {"fault": answer.get("fault", fault)}
        captured = self.plain if self.captured is None else self.plain[self.captured]
        answer["array"] = self.library.to_host(captured).copy()
        if watched:
            is_kept = self.library.equal(self.source, self.inputs.array(source))
            answer["overwrote_input"] = not is_kept
        return answer

    def result(self) -> Answer:
        return {} if self.result_fault() else {"array": self.library.to_host(self.plain)}

    def burst(self, calls: int) -> Answer:
        def repeat() -> Any:
            for _ in range(calls - 1):
                self.call()
            return self.call()

        return {"seconds": self.library.seconds_of(repeat)}

    def profile(self, name: str) -> Answer:
        self.library.profile(name, self.call)
        return {}

    def call(self) -> Any:
        """All that is timed. It gives what has to be waited for."""
        if self.is_optimizer:
            self.steps += 1
            if "step" in self.arguments:
                self.arguments["step"] = self.steps
            returned = self.function(self.returned, self.source, self.state, **self.arguments)
            if returned is not None:
                self.returned = returned
        else:
            self.returned = self.function(self.source, **self.arguments)
        self.plain = self.library.plain(self.returned)
        return self.plain, self.state

    def watch_call(self) -> Answer:
        try:
            with self.guards.watching() if self.guards else nullcontext():
                self.library.wait(self.call())
        except StrayStoreError as error:
            self.plain = self.source  # in place of a result
            return {"fault": str(error)}
        fault = self.guards.fault() if self.guards else ""
        return {"fault": fault} if fault else {}

    def time_call(self) -> Answer:
        def between_marks() -> float:
            self.clocks.mark()
            seconds = self.library.seconds_of(self.call)
            self.clocks.mark()
            return seconds

        return self.clocks.time(between_marks)

    def time_wait(self) -> Answer:
        """Marks how long the GPU stays busy, on any stream, after a call has returned."""
        pending = self.call()
        self.clocks.mark()
        self.library.wait(pending)
        self.clocks.mark()
        return {}

    def result_fault(self) -> str:
        found, expected = tuple(self.plain.shape), self.inputs.shape
        if found != expected:
            return f"the result's shape is {found}, and the input's {expected}"
        return self.library.misplacement(self.returned)
