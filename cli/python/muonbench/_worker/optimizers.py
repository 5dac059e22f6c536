"""Steps a torch.optim.Optimizer class or an optax factory, as a kernel function would be."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np

from .arrays import array_library
from .mapping import ELEMENTWISE, Mapping, is_numbers
from .refusals import as_refusal, validates
from .server import BadInputError
from .team import Team, as_one_shard, mesh_of_one

State = dict[str, Any]
Step = Callable[[Any, Any, State], Any]


def unwrapped(kernel: Any) -> Any:
    return unwrapped(kernel.func) if isinstance(kernel, partial) else kernel


def parameters_of(function: Any) -> list[inspect.Parameter]:
    """Those that can be given by name."""
    every = inspect.signature(function).parameters.values()
    return [p for p in every if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]


def default_of(parameter: inspect.Parameter) -> Any:
    return None if parameter.default is parameter.empty else parameter.default


def named_parameters(function: Any) -> dict[str, Any]:
    """With their defaults, or None."""
    return {p.name: default_of(p) for p in parameters_of(function)}


def takes_any_keyword(function: Any) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())


class LibraryOptimizer:
    """What the two kinds share. `fixed` are the values of --impl-arg."""

    arrays = ""
    needs_dtensors = False  # as Training finds out

    def __init__(self, factory: Any, fixed: dict[str, Any]) -> None:
        self.factory = partial(factory, **fixed)
        self.fixed = fixed
        self.inner = unwrapped(factory)
        unset = [p for p in self.read_parameters() if p.name not in self.factory.keywords]
        self.team = Team(unset if self.arrays == "torch" else [])
        own = [p for p in self.read_parameters() if p.name not in self.team.roles]
        self.values = {p.name: default_of(p) for p in own} | self.factory.keywords
        self.mappings: dict[str, Mapping] = {}
        self.table_answers: dict[str, bool] = {}

    def read_parameters(self) -> list[inspect.Parameter]:
        return parameters_of(self.inner)

    def names(self) -> list[str]:
        """That may say which optimizer it is, the best first."""
        return [getattr(self.inner, "__name__", "")]

    def mapping(self, kernel: str) -> Mapping:
        if kernel not in self.mappings:
            self.mappings[kernel] = self.make_mapping(kernel)
        return self.mappings[kernel]

    def require_arguments(self, kernel: str) -> None:
        mapped = {name for names in self.mapping(kernel).names.values() for name in names}
        parameters = inspect.signature(self.factory).parameters
        for name in self.values.keys() & parameters.keys() - mapped:
            if parameters[name].default is inspect.Parameter.empty:
                raise BadInputError(f"it needs the argument {name}; pass --impl-arg {name}=VALUE")

    def make_mapping(self, kernel: str) -> Mapping:
        return Mapping(kernel, self.values, set(self.fixed))

    def stepper(self, arguments: dict[str, Any], is_muon: bool, is_batch: bool) -> Step:
        """The matrices of a batch are separate parameters, as they are in a model."""
        raise NotImplementedError

    def step_function(
        self, settings: dict[str, Any], coefficient_set: str | None, is_batch: bool
    ) -> Step:
        kernel = settings["kernel"]
        if "lr" not in settings:
            raise NotImplementedError("it is an optimizer; say which with --kernel")
        mapping = self.mapping(kernel)
        arguments = mapping.arguments(settings, coefficient_set)
        name = mapping.names.get("coeffs", [""])[0]
        if isinstance(arguments.get(name), list) and not self.takes_table(kernel):
            raise NotImplementedError(f"{name} takes one triple for all steps")
        is_muon = kernel not in ELEMENTWISE
        return self.stepper(arguments, is_muon, is_batch and is_muon)

    def first_move(self, arguments: dict[str, Any]) -> float:
        """The norm of a Muon's first step from zero, for what only trying can show."""
        with ExitStack() as undo:
            library = array_library(self.arrays)("cpu", "fp32", 0, undo)
            library.set_eager(True)
            p, g = (library.upload(np.eye(8, dtype=np.float32) * size) for size in (0, 1))
            result = self.stepper(arguments, True, False)(p, g, {})
            return float(np.linalg.norm(library.to_host(p if result is None else result)))

    def takes_table(self, kernel: str) -> bool:
        """Whether it takes coefficients for each step, even if its default is one triple."""
        mapping = self.mapping(kernel)
        if kernel not in self.table_answers and is_numbers(mapping.value("coeffs"), 3):
            trial = {"coeffs": [(1.5, -0.5, 0.0), (1.4, -0.4, 0.0)], "steps": 2, "lr": 0.1}
            try:
                self.first_move(
                    {mapping.names[f][0]: trial[f] for f in trial.keys() & mapping.names}
                )
                self.table_answers[kernel] = True
            except Exception as error:  # any other will show in the cases
                self.table_answers[kernel] = not isinstance(error, (TypeError, ValueError))
        return self.table_answers.get(kernel, True)


class TorchClass(LibraryOptimizer):
    arrays = "torch"

    def read_parameters(self) -> list[inspect.Parameter]:
        """A class's **kwargs are taken to go to its base."""
        found: dict[str, inspect.Parameter] = {}
        for base in self.inner.__mro__:
            if "__init__" not in vars(base):
                continue
            own = {p.name: p for p in parameters_of(base.__init__)}
            if "defaults" in own:  # as Optimizer itself has, which takes no settings
                break
            found |= {name: own[name] for name in list(own)[1:] if name not in found}
            if not takes_any_keyword(base.__init__):
                break
        first = next(iter(named_parameters(self.inner)), "")
        return [p for name, p in found.items() if name not in (first, "params")]

    def names(self) -> list[str]:
        """None of our formulas needs a closure, or has modes as AdamWScheduleFree does."""
        closure = inspect.signature(self.inner.step).parameters.get("closure")
        if self.has_modes() or (closure and closure.default is closure.empty):
            return []
        return [base.__name__ for base in self.inner.__mro__]

    def require_arguments(self, kernel: str) -> None:
        first = next(iter(named_parameters(self.inner)), "")
        try:
            if first.endswith(("model", "module", "optimizer")):
                self.factory([import_module("torch").zeros(8, 8, requires_grad=True)])
        except Exception as error:
            raise BadInputError(
                f"its first argument is {first}, and not the parameters; check a subclass whose "
                "constructor takes those first"
            ) from error
        super().require_arguments(kernel)

    def has_modes(self) -> bool:
        return hasattr(self.inner, "train") and hasattr(self.inner, "eval")

    def make_mapping(self, kernel: str) -> Mapping:
        mapping = super().make_mapping(kernel)
        # In a Muon that also has Adam's arguments, a plain `eps` may be Adam's alone.
        may_be_adams = mapping.names.get("eps") in (["eps"], ["epsilon"]) and "betas" in self.values
        if may_be_adams and not self.shrinks_update(mapping.names["eps"][0]):
            mapping.leave_out("eps", "has no effect on a matrix")
        return mapping

    def shrinks_update(self, name: str) -> bool:
        """Whether a huge value does, as Newton-Schulz's eps would."""
        try:
            return self.first_move({name: 1e8}) < self.first_move({name: 1e-8}) / 2
        except Exception:
            return True  # the cases will show what is wrong

    def build(self, parameters: list[Any], arguments: dict[str, Any], is_muon: bool) -> Any:
        if needed := self.team.arguments():
            names = {"mesh": mesh_of_one(parameters[0].device.type)}
            arguments = arguments | {name: eval(code, names) for name, code in needed.items()}
        # Many Muon classes hold an Adam too. They want this mark, or go by the shape without it.
        if is_muon:
            try:
                return self.factory([{"params": parameters, "use_muon": True}], **arguments)
            except Exception:
                pass  # others take only a plain list
        try:
            return self.factory(parameters, **arguments)
        except ValueError as error:
            raise NotImplementedError(f"it refuses this case: {error}") from error

    def stepper(self, arguments: dict[str, Any], is_muon: bool, is_batch: bool) -> Step:
        torch = import_module("torch")

        def step(p: Any, g: Any, state: State) -> None:
            views, grads = (p.unbind(), g.unbind()) if is_batch else ([p], [g])
            placed = as_one_shard if self.needs_dtensors else lambda tensor: tensor
            with torch.enable_grad():
                if not state:
                    parameters = [torch.nn.Parameter(placed(view)) for view in views]
                    optimizer = self.build(parameters.copy(), arguments, is_muon)
                    if self.has_modes():
                        optimizer.train()
                    state.update(parameters=parameters, optimizer=optimizer)
                for parameter, grad in zip(state["parameters"], grads):
                    parameter.grad = placed(grad)
                try:
                    state["optimizer"].step()
                except Exception as error:
                    if validates(error, self.inner):
                        raise as_refusal(error) from error
                    raise
            for view, parameter in zip(views, state["parameters"]):
                own = parameter.to_local() if self.needs_dtensors else parameter
                if own.data_ptr() != view.data_ptr():  # the class assigned to .data
                    view.copy_(own)

        return step


class OptaxFactory(LibraryOptimizer):
    arrays = "jax"

    def __init__(self, factory: Any, fixed: dict[str, Any]) -> None:
        super().__init__(factory, fixed)
        self.compiled: dict[str, Step] = {}

    def list_step(self, arguments: dict[str, Any]) -> Any:
        """Gives a list's new parameters and state, in the memory of the old ones."""
        jax, optax = import_module("jax"), import_module("optax")
        transformation = self.factory(**arguments)

        def step(params: Any, grads: Any, state: Any) -> Any:
            updates, state = transformation.update(grads, state, params)
            return optax.apply_updates(params, updates), state

        return self.compiled.setdefault(repr(arguments), jax.jit(step, donate_argnums=(0, 2)))

    def stepper(self, arguments: dict[str, Any], is_muon: bool, is_batch: bool) -> Step:
        key = repr((arguments, is_muon, is_batch))
        if key not in self.compiled:
            self.compiled[key] = self.compile(arguments, is_muon, is_batch)
        return self.compiled[key]

    def compile(self, arguments: dict[str, Any], is_muon: bool, is_batch: bool) -> Step:
        jax, optax = import_module("jax"), import_module("optax")

        @cache
        def transformation() -> Any:
            """Made in the first step, as a class is, so that an exception is the optimizer's."""
            try:
                return self.factory(**arguments)
            except ValueError as error:
                raise NotImplementedError(f"it refuses this case: {error}") from error

        def tree(array: Any) -> list[Any]:
            return list(array) if is_batch else [array]

        def update(p: Any, g: Any, moments: Any) -> tuple[Any, Any]:
            updates, moments = transformation().update(tree(g), moments, tree(p))
            new = optax.apply_updates(tree(p), updates)
            return jax.numpy.stack(new) if is_batch else new[0], moments

        init, jitted = jax.jit(lambda p: transformation().init(tree(p))), jax.jit(update)

        def step(p: Any, g: Any, state: State) -> Any:
            if is_muon and p.ndim > 2 + is_batch:
                raise NotImplementedError("optax's Muon takes a filter only with dimension numbers")
            transformation()  # outside jit, which would trace the arrays that it keeps
            p, state["moments"] = jitted(p, g, state["moments"] if state else init(p))
            return p

        return step


def library_optimizer(kernel: Any, fixed: dict[str, Any]) -> LibraryOptimizer | None:
    """None for a plain function."""
    inner, torch = unwrapped(kernel), sys.modules.get("torch")
    if torch and isinstance(inner, type) and issubclass(inner, torch.optim.Optimizer):
        return TorchClass(kernel, fixed)
    if "optax" not in sys.modules:
        return None
    signature = inspect.signature(inner)
    takes_rate_first = next(iter(signature.parameters), "") in ("learning_rate", "lr")
    if takes_rate_first or "GradientTransformation" in str(signature.return_annotation):
        return OptaxFactory(kernel, fixed)
    return None
