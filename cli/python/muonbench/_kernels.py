"""What the program needs to know of a Python object: a name, and the arrays that it works on."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from types import CodeType, ModuleType
from typing import Any

LIBRARIES = ("torch", "jax", "numpy")


def unwrapped(kernel: Any) -> Any:
    return unwrapped(kernel.func) if isinstance(kernel, partial) else kernel


def impl_name(kernel: Any) -> str:
    """As --impl takes it. Only a name that can be imported works outside this process."""
    inner = unwrapped(kernel)
    name = getattr(inner, "__name__", type(inner).__name__)
    parts = (getattr(inner, "__module__", None) or "python").split(".")
    packages = (".".join(parts[:count]) for count in range(1, len(parts)))
    exporting = (p for p in packages if getattr(sys.modules.get(p), name, None) is inner)
    module = next(exporting, ".".join(parts))
    module = re.sub(r"\.py$", "_py", re.sub(r"[^\w.]|^\.|\.$|(?<=\.)\.", "_", module))
    name = re.sub(r"[^\w<>]", "_", name)
    return f"{module}:{name}" if inner is kernel else f"{module}:partial<{name}>"


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)


def library_of(value: Any) -> str:
    """The array library that a module, a function, a class or an object belongs to, or ""."""
    own = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    packages = (str(name).split(".")[0] for name in (own, type(value).__module__))
    known = {"jaxlib": "jax", **dict(zip(LIBRARIES, LIBRARIES))}
    return next((known[package] for package in packages if package in known), "")


def first_library(values: Iterable[Any]) -> str | None:
    found = set(map(library_of, values))
    return next((library for library in LIBRARIES if library in found), None)


def arrays_of(kernel: Any) -> str | None:
    """The library that its code uses, or else one that its modules import.

    A test process may have imported all three, so that alone says nothing.
    """
    used: dict[int, Any] = {}
    scopes: list[dict[str, Any]] = []
    pending = [kernel]
    while pending:
        value = unwrapped(pending.pop())
        if id(value) in used:
            continue
        used[id(value)] = value
        if library_of(value) or not callable(value):
            continue
        function = value if inspect.isroutine(value) else type(value).__call__
        if not hasattr(function, "__code__"):
            continue
        scope, names = function.__globals__, set(names_in(function.__code__))
        scopes.append(scope)
        found = [scope[name] for name in names if name in scope]
        found += inspect.getclosurevars(function).nonlocals.values()
        found += [sys.modules[name] for name in names & set(LIBRARIES) & set(sys.modules)]
        modules = [module for module in found if isinstance(module, ModuleType)]
        pending += found + [vars(m)[name] for m in modules for name in names if name in vars(m)]
    named = next((scope["ARRAYS"] for scope in scopes if "ARRAYS" in scope), None)
    imported = (v for scope in scopes for v in scope.values() if isinstance(v, ModuleType))
    return named or first_library(used.values()) or first_library(imported)
