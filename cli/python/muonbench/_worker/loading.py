"""Finds the object that --impl names, and reads the values of --impl-arg."""

from __future__ import annotations

import ast
import importlib.util
import os
import sys
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from .server import BadInputError


def load_file(path: Path, first: list[str]) -> ModuleType:
    sys.path[:0] = [*first, str(path.parent)]
    name = path.stem if path.stem not in sys.modules else f"{path.stem}_kernel"
    root = path.parent
    while root != root.parent and root.name.isidentifier() and (root / "__init__.py").exists():
        root = root.parent
    if root != path.parent:
        # Its package is imported only if a relative import asks for it. That may import this file
        # in turn, so here it has another name.
        sys.path.insert(len(first) + 1, str(root))
        name = ".".join([*path.parent.relative_to(root).parts, f"{path.stem}_kernel"])
    spec = importlib.util.spec_from_file_location(name, path, submodule_search_locations=None)
    if spec is None or spec.loader is None:
        raise ImportError(f"cannot load {path}")
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    spec.loader.exec_module(module)
    return module


def load_kernel(source: str, name: str, first: list[str]) -> tuple[ModuleType, Any]:
    """`source` is a file, by its absolute path, or a module. Imports look in `first` first."""
    if source.startswith("/"):
        module = load_file(Path(source), first)
        return module, reduce(getattr, name.replace("-", "_").split("."), module)
    sys.path[:0] = [*first, os.getcwd()]
    try:
        module = importlib.import_module(source)
    except ModuleNotFoundError as error:
        if not f"{source}.".startswith(f"{error.name}."):
            raise
        raise BadInputError(
            f"there is no module {source} in this folder or in {sys.executable}; install it, name "
            "another interpreter with --python, or write FILE.py:NAME"
        ) from error
    try:
        return module, reduce(getattr, name.split("."), module)
    except AttributeError as error:
        raise BadInputError(str(error)) from error


preloaded: dict[str, ModuleType] = {}


def preload(sources: list[str]) -> None:
    """Imports the modules and the files of --preload."""
    for source in sources:
        is_file = source.endswith(".py")
        name = Path(source).stem if is_file else source
        sys.path.append(str(Path(source).parent) if is_file else os.getcwd())
        if not all(part.isidentifier() for part in name.split(".")):
            raise BadInputError(f"--preload: {name!r} is no name of a module")
        try:
            preloaded[name] = importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
            raise BadInputError(
                f"--preload: there is no module {name} in this folder or in {sys.executable}; "
                "install it, or name another interpreter with --python"
            ) from error
        if is_file and not os.path.samefile(preloaded[name].__file__ or os.devnull, source):
            raise BadInputError(f"--preload: another module is called {name}; rename the file")


def argument_value(text: str) -> Any:
    """A Python literal, a type such as torch.bfloat16, or else the text itself."""
    library, _, name = text.rpartition(".")
    if library in ("torch", "jax.numpy", "numpy"):
        try:
            return getattr(importlib.import_module(library), name)
        except AttributeError as error:
            raise BadInputError(f"--impl-arg: {error}") from error
    try:
        return ast.literal_eval(text.title() if text in ("true", "false") else text)
    except (ValueError, SyntaxError):
        return text


def argument_values(words: list[str]) -> dict[str, Any]:
    return {name: argument_value(text) for name, _, text in (w.partition("=") for w in words)}
