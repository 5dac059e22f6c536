"""A kernel that has been loaded, and the cases that are set up for it."""

from __future__ import annotations

import inspect
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import count
from typing import Any, cast

import numpy as np

from .arrays import Arrays, Floats, array_library
from .case import Case, Clocks, Inputs
from .checkouts import loaded_files
from .device_work import EVENTS as DEVICE_EVENTS
from .device_work import DeviceWork
from .interpreter import INTERPRETER
from .loading import argument_values
from .meters import FunctionMeter, OptaxMeter, TorchMeter
from .optimizers import library_optimizer, named_parameters, takes_any_keyword
from .server import Answer, BadInputError
from .training import EVENTS, Training, join_group_of_one


class Session:
    """Each method plays the event of its name, which harness/subjects/worker.hpp describes."""

    def __init__(
        self,
        kernel: Any,
        arguments: list[str],
        arrays: str | None,
        threads: int,
        marks: int,
        undo: ExitStack | None = None,
    ) -> None:
        """`arguments` are those of --impl-arg, `marks` is a descriptor, and `undo` is Arrays'."""
        self.fixed = argument_values(arguments)
        for name in self.fixed:
            if name not in named_parameters(kernel) and not takes_any_keyword(kernel):
                known = ", ".join(named_parameters(kernel))
                raise BadInputError(f"--impl-arg: there is no parameter {name}; it has {known}")
        self.function = partial(kernel, **self.fixed) if self.fixed else kernel
        self.optimizer = library_optimizer(kernel, self.fixed)
        self.undo = undo or ExitStack()
        if self.optimizer and self.optimizer.team.required:
            join_group_of_one(self.undo)
        self.library = self.optimizer.arrays if self.optimizer else arrays
        self.clocks = Clocks(threads, marks)
        self.held: list[Floats] = []
        self.cases: dict[int, Case] = {}
        self.numbers = count()
        self.device = "cpu"  # the last that was opened
        self.device_work = DeviceWork()
        self.has_used_gpu = False
        self.is_eager = False
        self.is_users_process = undo is not None
        self.open_meter: Any = ExitStack()
        self.undo.callback(lambda: self.open_meter.close())

    @property
    def can_go_on(self) -> bool:
        """After an error, which can leave a GPU unusable."""
        return not self.has_used_gpu

    @cached_property
    def training(self) -> Training:
        library = array_library(self.library).name
        return Training(self.function, self.optimizer, library, self.fixed, self.undo)

    def play(self, do: str, case: int | None = None, **fields: Any) -> Answer:
        INTERPRETER.loads = 0
        if do in ("measure", "look"):
            return cast(Answer, getattr(self.open_meter, do)(**fields))
        self.open_meter.close()
        if do in EVENTS:
            return self.training.play(do, **fields)
        if do in DEVICE_EVENTS:
            self.library = array_library(self.library).name  # before these import another
            self.has_used_gpu |= fields["device"] != "cpu"
            return self.device_work.play(do, **fields)
        if do in ("survey", "begin"):
            self.require_library(fields["setup"].get("library", ""))
            self.open_library(fields["setup"]["device"], "fp32", 0, fields.get("is_eager", True))
        if do in ("survey", "begin", "outline", "script"):
            return cast(Answer, getattr(self.training, do)(**fields))
        if do == "meter":
            return self.meter(case=case, **fields)
        if do == "release" and case is not None:
            library = self.cases.pop(case).library
            library.release()
            return {}
        answer: Answer = getattr(self if case is None else self.cases[case], do)(**fields)
        return answer

    def hold(self, arrays: list[bytearray]) -> Answer:
        self.held = [np.frombuffer(array, np.float32) for array in arrays]
        return {}

    def loaded(self) -> Answer:
        """No file says what a closure or a notebook's cell holds."""
        return {} if self.is_users_process else {"files": loaded_files()}

    def meter(self, what: str = "", case: int | None = None, **fields: Any) -> Answer:
        if case is not None:
            self.open_meter = FunctionMeter(self.cases[case], what)
        elif what:
            return self.list_meter(what, **fields)
        return {}

    def list_meter(
        self, what: str, build: dict[str, Any], precision: str, cache_bytes: int, on_ranks: bool
    ) -> Answer:
        library = self.open_library(self.device, precision, cache_bytes, self.is_eager)
        kind = TorchMeter if library.name == "torch" else OptaxMeter
        self.open_meter = meter = kind(self.training, library, self.clocks, what, on_ranks)
        meter.build(**build)
        return {"version": library.version}

    def kind(self) -> Answer:
        """For an oracle, whose other parameters are a class's arguments, and not our settings."""
        return {"is_optimizer": bool(self.optimizer) or len(named_parameters(self.function)) >= 3}

    def signature(self, settings: list[str]) -> Answer:
        """What the function takes. Its arrays are the required parameters that are no settings."""
        library = array_library(self.library).name
        if self.optimizer:
            return {"library": library, "optimizer_names": self.optimizer.names()}
        parameters = inspect.signature(self.function).parameters.values()
        kinds = [p.kind for p in parameters]
        arrays = [
            p
            for p in parameters
            if p.default is p.empty and p.kind < p.VAR_POSITIONAL and p.name not in settings
        ]
        takes_three = sum(kind < inspect.Parameter.VAR_POSITIONAL for kind in kinds) >= 3
        is_open = inspect.Parameter.VAR_POSITIONAL in kinds
        if len(arrays) > 3 or (len(arrays) == 2 and not takes_three and not is_open):
            raise BadInputError(
                f"--impl: the function needs {', '.join(p.name for p in arrays)}. Newton-Schulz is "
                "called as f(g), and an optimizer as f(p, g, state), where state is a dict. Wrap "
                "it in such a function, or give its other arguments with --impl-arg"
            )
        return {
            "library": library,
            "names": [p.name for p in parameters],
            "fixed": list(self.fixed),
            "any_setting": inspect.Parameter.VAR_KEYWORD in kinds,
            "arrays": None if is_open else len(arrays),
        }

    def mapping(self, kernel: str) -> Answer:
        assert self.optimizer
        self.optimizer.require_arguments(kernel)
        answer = self.optimizer.mapping(kernel).describe()
        return answer | {"takes_table": self.optimizer.takes_table(kernel)}

    def require_library(self, library: str) -> None:
        """That of a device such as torch:xpu. Any other device has none."""
        own = array_library(self.library).name
        if library not in ("", own):
            raise NotImplementedError(f"it works on {own} arrays, and the device's are {library}")

    def open_library(self, device: str, precision: str, cache_bytes: int, is_eager: bool) -> Arrays:
        self.device = device
        self.has_used_gpu |= device != "cpu"
        library = array_library(self.library)(device, precision, cache_bytes, self.undo)
        if is_eager != self.is_eager:
            library.set_eager(is_eager)
            self.is_eager = is_eager
        return library

    def prepare(
        self,
        shape: list[int],
        is_batch: bool,
        is_eager: bool,
        coefficient_set: str | None,
        storage: str,
        device: str,
        cache_bytes: int,
        arguments: dict[str, Any],
        library: str = "",
    ) -> Answer:
        self.require_library(library)
        arrays = self.open_library(device, arguments["precision"], cache_bytes, is_eager)
        arrays.keeps_results |= bool(library)
        offered = {**arguments, "dtype": arrays.dtype(arguments["precision"])}
        if "coefficients" in offered:
            offered["coefficients"] = tuple(tuple(row) for row in offered["coefficients"])
        if "betas" in offered:
            offered.update(betas=tuple(offered["betas"]), step=0)
        function = self.function
        if self.optimizer:
            function = self.optimizer.step_function(offered, coefficient_set, is_batch)
            # This makes a process group of one, if the class assumes that there is one.
            settings = {"settings": offered, "coefficient_set": coefficient_set}
            self.training.habits_for(device, offered["kernel"], settings)
        offered = {name: value for name, value in offered.items() if name not in self.fixed}
        inputs = Inputs(self.held, arrays, tuple(shape), storage)
        number = next(self.numbers)
        self.cases[number] = Case(function, offered, inputs, self.clocks)
        return {"version": arrays.version, "case": number, "is_class": bool(self.optimizer)}
