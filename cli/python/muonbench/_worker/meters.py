"""Times or counts single steps of an optimizer. harness/subjects/meter.hpp describes the events."""

from __future__ import annotations

import gc
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from importlib import import_module
from time import perf_counter
from types import SimpleNamespace
from typing import Any

import numpy as np

from .arrays import Arrays
from .case import Case, Clocks, move_to
from .optimizers import OptaxFactory
from .server import Answer
from .training import Training

Step = Callable[[], Any]


def bytes_in(value: Any, seen: set[int]) -> int:
    """Of the NumPy or JAX arrays that it holds, at any depth."""
    value = value.base if isinstance(getattr(value, "base", None), np.ndarray) else value
    if id(value) in seen or callable(value) or isinstance(value, (type(np), np.generic)):
        return 0
    seen.add(id(value))
    if hasattr(value, "nbytes"):
        return int(value.nbytes)
    return sum(bytes_in(part, seen) for part in gc.get_referents(value))


def operations_in(jaxpr: Any) -> int:
    """One inside a loop or a branch counts once."""
    core = import_module("jax.extend.core")
    inner = (core.jaxprs_in_params(equation.params) for equation in jaxpr.eqns)
    return sum(sum(map(operations_in, jaxprs)) or 1 for jaxprs in inner)


class Meter(ExitStack):
    """What all share. Closing one frees what it has stepped."""

    def __init__(self, library: Arrays, what: str, given: Callable[[], Any]) -> None:
        """`what` is "seconds", "counts" or "kernels". `given` is as for a Ledger."""
        super().__init__()
        self.library = library
        self.what = what
        self.ledger: Any = None
        if library.name == "torch" and what == "counts":
            self.ledger = import_module(".ledger", __package__).Ledger(given, self)
            # Compiled code dispatches nothing.
            self.enter_context(import_module("torch").compiler.set_stance("force_eager"))

    def count(self, step: Step) -> Answer:
        """For PyTorch."""
        if self.ledger:
            return {"counts": self.ledger.count(step)}
        kernels_of = import_module(".ledger", __package__).kernels_of
        return {"counts": {"launches": kernels_of(step, partial(self.library.wait, ()))}}


class FunctionMeter(Meter):
    """Counts the calls of a case that has been started."""

    def __init__(self, case: Case, what: str) -> None:
        super().__init__(case.library, what, lambda: (case.returned, case.source))
        self.case = case

    def measure(self, source: int) -> Answer:
        case = self.case
        case.source = case.inputs.array(source)
        if self.library.name == "torch":
            return self.count(case.call)
        case.call()
        return {"counts": {"state_bytes": bytes_in(case.state, {id(case.returned)})}}


class ListMeter(Meter):
    """For a training scenario that has its tensors. It plays the `build` and `steps` itself."""

    def __init__(
        self, training: Training, library: Arrays, clocks: Clocks, what: str, on_ranks: bool
    ) -> None:
        self.training = training
        self.names = training.names
        self.clocks = clocks
        self.on_ranks = on_ranks
        super().__init__(library, what, lambda: [(x, x.grad) for x in self.names["p"].values()])
        self.callback(gc.collect, 1)
        self.callback(self.names.clear)
        self.first_checksums = {i: zlib.crc32(values) for i, values in self.parameters()}
        self.seconds_aside = 0.0

    def parameters(self) -> Iterator[tuple[int, Any]]:
        """This rank's part of each."""
        for i, x in self.names["p"].items():
            yield i, self.library.to_host(x.to_local() if hasattr(x, "to_local") else x)

    def look(self) -> Answer:
        answer: Answer = {"moved": [], "not_finite": []}
        for i, values in self.parameters():
            answer["moved"] += [i] if zlib.crc32(values) != self.first_checksums[i] else []
            answer["not_finite"] += [] if np.isfinite(values).all() else [i]
        return answer

    def time(self, step: Step, cold: bool = False, core: int = -1, name: str = "") -> Answer:
        if name:
            self.library.profile(name, step)
            return {}
        if not self.on_ranks:
            move_to(core)
        if cold:
            self.library.flush_cache()
        if self.on_ranks:
            import_module("torch.distributed").barrier()
        self.library.wait(())
        self.seconds_aside = 0
        answer = self.clocks.time(partial(self.library.seconds_of, step))
        return {key: seconds - self.seconds_aside for key, seconds in answer.items()}


class TorchMeter(ListMeter):
    def build(self, **fields: Any) -> None:
        with self.ledger or ExitStack():
            self.training.play("build", **fields)

    def measure(self, steps: dict[str, Any], **manner: Any) -> Answer:
        optimizer = self.names["opt"]
        answer: Answer = {}

        def step(*closures: Step) -> None:
            call = partial(optimizer.step, *(self.aside()(closure) for closure in closures))
            answer.update(self.time(call, **manner) if self.what == "seconds" else self.count(call))

        self.names["opt"] = SimpleNamespace(step=step)
        self.training.play("steps", **steps)
        self.names["opt"] = optimizer
        return answer

    @contextmanager
    def aside(self) -> Iterator[None]:
        """A closure's work is the model's, and not the optimizer's."""
        self.library.wait(())
        start = perf_counter()
        pause: AbstractContextManager[Any] = self.ledger.paused() if self.ledger else ExitStack()
        with pause:
            yield
        self.library.wait(())
        self.seconds_aside += perf_counter() - start


class OptaxMeter(ListMeter):
    """As in a trainer, one compiled function applies the updates too, in place."""

    def build(self, **fields: Any) -> None:
        self.training.play("build", **fields)
        jax, optimizer = import_module("jax"), self.training.optimizer
        assert isinstance(optimizer, OptaxFactory)
        self.step = optimizer.list_step(self.training.writer.habits.arguments)
        # The first state may be the parameters themselves, and no array can be donated twice.
        self.names["state"] = jax.tree.map(jax.numpy.copy, self.names["state"])
        self.counts: Answer = {}

    def measure(self, steps: dict[str, Any], **manner: Any) -> Answer:
        jax, names, p = import_module("jax"), self.names, self.names["p"]
        gradient = self.training.writer.gradient(steps["gradient"])
        values = (eval(gradient, names | {"t": steps["first"], "i": i}) for i in p)
        grads = [jax.device_put(g.astype(x.dtype), x.sharding) for g, x in zip(values, p.values())]
        arguments = jax.block_until_ready(([*p.values()], grads, names["state"]))

        def step() -> Any:
            new, names["state"] = self.step(*arguments)
            p.update(zip(p, new))
            return new, names["state"]

        if self.what == "seconds":
            return self.time(step, **manner)
        self.counts = self.counts or self.count_compiled(arguments)
        step()
        return {"counts": self.counts}

    def count_compiled(self, arguments: Any) -> Answer:
        """Every step is the same program."""
        traced = self.step.trace(*arguments)
        memory = traced.lower().compile().memory_analysis()
        state = sum(leaf.nbytes for leaf in import_module("jax").tree.leaves(arguments[2]))
        return {
            "state_bytes": state,
            "peak_bytes": state + memory.temp_size_in_bytes if memory else None,
            "launches": None if self.library.on_gpu else operations_in(traced.jaxpr.jaxpr),
        }
