"""Plays training scenarios on an optimizer with many tensors, by running what scripts.py writes."""

from __future__ import annotations

import inspect
import math
import os
import random
import re
import sys
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from functools import partial
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import array_library
from .loading import preloaded
from .optimizers import LibraryOptimizer, TorchClass, named_parameters, takes_any_keyword, unwrapped
from .placements import OF_DTENSORS, ONE_SHARD, RankWriter
from .refusals import as_refusal, is_deliberate, modules_of, validates
from .reproducer import DRAW, reproducer
from .scripts import GROUP_OF_ONE, FunctionWriter, Habits, OptaxWriter, TorchWriter, Writer
from .server import Answer

EVENTS = (
    "tensors",
    "build",
    "add_group",
    "set_rate",
    "pause",
    "steps",
    "read",
    "state",
    "save",
    "load",
)
ONE_STEP: list[dict[str, Any]] = [
    {"do": "tensors", "tensors": [{"ids": [0], "shape": [8, 8], "dtype": "fp32"}]},
    {"do": "build", "groups": [{"ids": [0], "settings": {}}], "arguments": {}},
    {"do": "steps", "first": 1, "last": 1, "ids": [0], "gradient": "draw(shape, t)"},
]


def is_plain_value(value: Any) -> bool:
    """Whether JSON can carry it to the harness."""
    if isinstance(value, (tuple, list)):
        return all(type(item) is float and is_plain_value(item) for item in value)
    return type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value))


def changed_values(name: str, value: Any, is_decay: bool) -> list[tuple[Any, str]]:
    """Other values for an argument, each with its `Use`, which training.hpp explains."""
    # The first two have cases of their own. The others ask for other kinds of tensors.
    if name in ("foreach", "fused", "differentiable", "capturable") or isinstance(value, str):
        return []
    if isinstance(value, bool):
        return [(not value, "invented")]
    if isinstance(value, (tuple, list)):
        halved = ([*value[:i], item / 2, *value[i + 1 :]] for i, item in enumerate(value) if item)
        return [(items, "invented") for items in halved]
    # A whole number may be a code, or a size that must fit another. A 0 may be either kind.
    if isinstance(value, int) and not is_decay:
        return [(0.125 if value == 0 else value // 2 if value > 1 else value + 1, "guessed")]
    # An eps matters only where it is near the size of the gradient.
    return [(0.125 if value == 0 or "eps" in name else value / 2, "invented")]


def nudged(value: Any, size: float, noise: np.random.Generator) -> Any:
    """Each array in it, with a relative error of that size in each element."""
    again = partial(nudged, size=size, noise=noise)
    if isinstance(value, dict):
        return {key: again(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        items = map(again, value)
        return value._make(items) if hasattr(value, "_make") else type(value)(items)
    if not getattr(value, "shape", ()) or "float" not in str(value.dtype):
        return value
    factors = 1 + size * noise.standard_normal(value.shape)
    return value * (value.new_tensor(factors) if hasattr(value, "new_tensor") else factors)


def mentions_compile(kind: Any) -> bool:
    """In its own modules, or in those of its package that they import."""
    own = [sys.modules[name] for name in modules_of(kind) if name in sys.modules]
    imported = [inspect.getmodule(thing) for module in own for thing in vars(module).values()]
    package = kind.__module__.partition(".")[0]
    near = [m for m in imported if m and package != "torch" and m.__name__.startswith(package)]
    for module in {*own, *near}:
        with suppress(OSError, TypeError):  # it has no source
            if re.search(r"torch\.compile(\(|\s*[#\n])", inspect.getsource(module)):
                return True
    return False


def join_group_of_one(undo: ExitStack) -> None:
    torch = import_module("torch")
    if not torch.distributed.is_initialized():
        exec("\n".join(GROUP_OF_ONE), {"os": os, "torch": torch})
        undo.callback(torch.distributed.destroy_process_group)


class Training:
    """`survey`, `begin`, `outline` and `script` play those events, and `play` the others."""

    def __init__(
        self,
        kernel: Any,
        optimizer: LibraryOptimizer | None,
        library: str,
        fixed: dict[str, Any],
        undo: ExitStack,
    ) -> None:
        self.kernel = optimizer.factory if optimizer else kernel
        self.optimizer = optimizer
        self.library = library
        self.fixed = fixed
        self.undo = undo
        undo.callback(random.setstate, random.getstate())
        if library == "jax":
            config = import_module("jax").config
            undo.callback(config.update, "jax_enable_x64", config.jax_enable_x64)
        self.habits: Habits | None = None
        self.names: dict[str, Any] = {}
        self.kind = unwrapped(self.kernel)
        self.tried_as = ""
        self.use = "legal"
        self.has_reloaded = False
        self.random_state: object = None  # as the last scenario began

    def habits_for(self, device: str, kernel: str, settings: dict[str, Any] | None) -> Habits:
        """`settings` are those of an ordinary case of `kernel`, if the formula is known."""
        if not self.optimizer:
            return Habits(takes_step="step" in named_parameters(self.kernel))
        mapping = self.optimizer.mapping(kernel)
        given = mapping.arguments(**settings) if settings else mapping.arguments_to_exercise()
        values = self.optimizer.values
        arguments = {name: v for name, v in given.items() if repr(v) != repr(values.get(name))}
        if not settings and "momentum" not in named_parameters(self.kind):
            arguments.pop("momentum", None)  # it is a base's, which the class may set itself
        if self.habits and not self.habits.group_settings and kernel != self.tried_as:
            self.habits = None  # it took no step with the arguments of that formula
        if self.habits is None and self.library == "torch":
            self.tried_as = kernel
            self.habits = self.try_habits(arguments, device, "muon" in kernel)
        self.habits = self.habits or Habits()
        self.habits.arguments = arguments
        return self.habits

    def try_habits(self, arguments: dict[str, Any], device: str, is_muon: bool) -> Habits:
        """No signature shows these, so this is the first way in which a step succeeds."""
        assert isinstance(self.optimizer, TorchClass)
        torch, kind = import_module("torch"), self.optimizer.inner
        self.undo.callback(torch.set_rng_state, torch.get_rng_state())
        usual = Habits(arguments, has_modes=self.optimizer.has_modes())
        usual.team_arguments = self.optimizer.team.arguments()
        usual.needs_dtensors = self.optimizer.needs_dtensors
        usual.needs_process_group = bool(usual.team_arguments) or usual.needs_dtensors
        complaints = ""
        is_muon = is_muon or "muon" in kind.__name__.lower()
        for closure, marks in product((False, True), (is_muon, not is_muon)):
            habits = replace(usual, marks_muon=marks, needs_closure=closure)
            try:
                with ExitStack() as undo:
                    array_library("torch")(device, "fp32", 0, undo).set_eager(True)
                    self.start(self.torch_writer(None, habits, device, True, 0, 0), 0)
                    for event in ONE_STEP:
                        self.run(getattr(self.writer, event["do"])(**without_do(event)))
                group = getattr(self.names["opt"], "param_groups", [{}])[0]
                habits.group_settings = list(group)
                habits.has_tensor_rate = torch.is_tensor(group.get("lr"))
                return habits
            except Exception as error:
                if "process group" in str(error).lower() and not torch.distributed.is_initialized():
                    join_group_of_one(self.undo)
                    habits = self.try_habits(arguments, device, is_muon)
                    habits.needs_process_group = True
                    return habits
                complaints += str(error)
        if not usual.needs_dtensors and re.search(OF_DTENSORS, complaints):
            join_group_of_one(self.undo)
            self.optimizer.needs_dtensors = True
            return self.try_habits(arguments, device, is_muon)
        return usual  # the probes will show what is wrong

    def torch_writer(self, layout: dict[str, Any] | None, habits: Habits, *rest: Any) -> Writer:
        assert self.optimizer
        layout = layout or (ONE_SHARD if habits.needs_dtensors else None)
        if layout:
            return RankWriter(layout, self.optimizer.team, habits, *rest)
        return TorchWriter(habits, *rest)

    def writer_for(
        self, setup: dict[str, Any], is_eager: bool, nudge: float = 0, noise_seed: int = 0
    ) -> Writer:
        if layout := setup.get("layout"):
            self.habits = self.habits or Habits(**layout["habits"])
        habits = self.habits_for(setup["device"], setup["kernel"], setup["settings"])
        arguments = (habits, setup["device"], is_eager, nudge, noise_seed)
        if not self.optimizer:
            return FunctionWriter(self.library, *arguments)
        is_pytorch = self.library == "torch"
        return self.torch_writer(layout, *arguments) if is_pytorch else OptaxWriter(*arguments)

    def start(self, writer: Writer, seed: int) -> None:
        self.writer = writer
        noise = np.random.default_rng(writer.noise_seed)
        self.names = {"Optimizer": self.kernel}
        self.names["nudged"] = partial(nudged, size=writer.nudge, noise=noise)
        self.run(["import numpy as np", writer.imports, DRAW.format(seed=seed)])
        random.seed(writer.noise_seed)
        self.random_state = random.getstate()

    def run(self, lines: list[str]) -> None:
        with ExitStack() as undo:
            if self.optimizer and self.library == "torch":
                undo.enter_context(import_module("torch").enable_grad())
            exec(compile("\n".join(lines), "<script>", "exec"), self.names)

    def survey(self, setup: dict[str, Any]) -> Answer:
        habits = self.habits_for(setup["device"], setup["kernel"], setup["settings"])
        values = self.optimizer.values if self.optimizer else named_parameters(self.kernel)
        names = self.optimizer.mapping(setup["kernel"]).names if self.optimizer else {}
        arguments = {k: v for k, v in (values | habits.arguments).items() if is_plain_value(v)}
        decay = names.get("weight-decay", [""])[0]
        return {
            "names": list(values),
            "takes_any": not self.optimizer and takes_any_keyword(self.kernel),
            "arguments": arguments,
            "changes": [
                {"name": name, "value": value, "use": use}
                for name in sorted(arguments.keys() - self.fixed)
                for value, use in changed_values(name, arguments[name], name == decay)
            ],
            "fixed": list(self.fixed),
            "rate": names.get("lr", [""])[0],
            "decay": decay,
            "needs_closure": habits.needs_closure,
            "marks_muon": habits.marks_muon,
            "group_settings": habits.group_settings,
            "habits": asdict(replace(habits, arguments={})),
        }

    def begin(self, setup: dict[str, Any], use: str, **manner: Any) -> Answer:
        self.use, self.has_reloaded = use, False
        self.start(self.writer_for(setup, **manner), setup["seed"])
        self.names["folder"] = setup.get("layout", {}).get("folder")
        return {}

    def is_refusal(self, error: BaseException, do: str) -> bool:
        """As opposed to a crash. harness/run/training.hpp gives the rules, with `Use`."""
        if isinstance(error, NotImplementedError) or self.use == "guessed":
            return True
        if self.habits and self.habits.needs_dtensors and re.search(OF_DTENSORS, str(error)):
            return True
        if self.use == "invented":
            # It needs a library, another argument that is None, or a rule for DTensors.
            lacks = isinstance(error, (ImportError, SystemExit))
            lacks |= bool(re.search("NoneType|Sharding propagation failed", str(error)))
            return do == "build" or lacks or is_deliberate(error, self.kind)
        return not self.has_reloaded and validates(error, self.kind)

    def play(self, do: str, **fields: Any) -> Answer:
        if do == "read":
            arrays = [eval(self.writer.value(i), self.names).ravel() for i in fields["ids"]]
            return {"array": np.concatenate(arrays).astype(np.float32)}
        if do == "state":
            return {"types": eval(self.writer.state_types(), self.names)}
        self.has_reloaded |= fields.get("reloads", False) or do == "load"
        try:
            self.run(getattr(self.writer, do)(**fields))
        except (Exception, SystemExit) as error:
            if not self.is_refusal(error, do):
                raise
            raise as_refusal(error) from error
        return {}

    def outline(
        self,
        setup: dict[str, Any],
        is_eager: bool,
        events: list[dict[str, Any]],
        shown: list[int | str],
        beside: dict[str, bool],
        source: str,
        name: str,
    ) -> Answer:
        """`source` and `name` are as for `load_kernel`."""
        uses_random = self.random_state not in (None, random.getstate())
        writer = self.writer_for(setup, is_eager)
        imports = ["import sys", "import numpy as np", *writer.imports.splitlines()]
        layout = setup.get("layout")
        first = [f"import {module}" for module in preloaded]
        kind, _, ordinal = setup["device"].partition(":")
        if self.library == "jax" and ordinal:
            place = f"jax.local_devices(backend={kind!r})[{ordinal}]"
            first.append(f'jax.config.update("jax_default_device", {place})')
        first += GROUP_OF_ONE if writer.habits.needs_process_group and not layout else []
        if not all(part.isidentifier() for part in name.split(".")):  # an object was passed
            source, name = (
                self.kind.__module__,
                re.sub(r"\W", "_", getattr(self.kind, "__name__", name)),
            )
        if source.startswith("/"):
            first.append(f"sys.path.insert(0, {str(Path(source).parent)!r})")
            source = Path(source).stem
        if not all(part.isidentifier() for part in source.split(".")):
            source = f"__import__({source!r})"
        elif source not in ("torch.optim", "optax", "optax.contrib"):
            first.append(f"import {source}")
        writer.callee = f"{source}.{name}"
        writer.fixed = self.optimizer.factory.keywords if self.optimizer else self.fixed
        writer.is_plural = beside["is_plural"]

        lines = ["random.seed(0)"] if uses_random and "random" in writer.imports else []
        if self.library == "torch" and is_eager:
            stance = ['torch.compiler.set_stance("force_eager")']
            lines += stance if beside["is_compiled"] else []
            first += stance if not beside["is_compiled"] and mentions_compile(self.kind) else []
        for event in events:
            lines += getattr(writer, event["do"])(**without_do(event))
        values = [writer.value(i) if isinstance(i, int) else writer.state_types() for i in shown]
        if len(shown) > 2:
            values = [f"[{writer.value('i')} for i in {shown}]"]
        if shown:
            lines.append(f"return {', '.join(values)}")
        count = layout["replicas"] * layout["shards"] if layout else 0
        return {"imports": imports, "setup": first, "lines": lines, "count": count}

    def script(self, setup: dict[str, Any], assertion: str, runs: dict[str, Any]) -> Answer:
        return {"text": reproducer(setup["seed"], assertion, runs)}


def without_do(event: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in event.items() if key != "do"}
