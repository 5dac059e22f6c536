"""Where a kernel's code comes from, so that no verdict is about other code than was meant.

A resumed run must notice a changed module. And if the old side of a paired gate imported the new
side's code, the gate would pass whatever had changed.
"""

from __future__ import annotations

import os
import re
import sys
import sysconfig
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from .server import BadInputError

LIBRARIES = [
    Path(folder).resolve() for folder in (sysconfig.get_path("stdlib"), Path(__file__).parent)
]


def is_installed(file: Path) -> bool:
    """Whether it belongs to the interpreter, which both sides share, and to no checkout."""
    return not {"site-packages", "dist-packages"}.isdisjoint(file.parts) or any(
        file.is_relative_to(folder) for folder in LIBRARIES
    )


def loaded_files() -> list[str]:
    """The modules and libraries of this process that are not the system's or our own.

    A folder of installed packages stands for its files, since any installation changes it.
    """
    modules = [(name, getattr(m, "__dict__", {})) for name, m in [*sys.modules.items()]]
    names = [own.get("__file__") for name, own in modules if not name.startswith("_")]
    maps = Path("/proc/self/maps").read_text(errors="surrogateescape")
    names += re.findall(r" (/.*\.so[.\d]*)$", maps, re.MULTILINE)
    prefixes = (sys.prefix, sys.base_prefix, "/usr", "/")
    system = [Path(prefix, folder) for prefix in prefixes for folder in ("lib", "lib64")]
    ignored = [*system, *LIBRARIES, Path(os.environ.get("TORCHINDUCTOR_CACHE_DIR", "/lib"))]
    files = set()
    for name in {name for name in names if isinstance(name, str)}:
        if installed := re.match(r".*/(site|dist)-packages(?=/)", name):
            files.add(installed[0])
        elif not any(map(Path(name).is_relative_to, ignored)) and Path(name).is_file():
            files.add(name)
    return sorted(files)


def folder_of(source: str) -> Path | None:
    """Of a kernel's file, or the entry of the import path that has its module."""
    if source.startswith("/"):
        return Path(source).parent.resolve()
    package = source.partition(".")[0]
    holders = (entry for entry in [".", *sys.path] if PathFinder.find_spec(package, [entry]))
    return next((Path(entry).resolve() for entry in holders), None)


def checkouts_of(old: Path, new: Path) -> tuple[Path, Path]:
    """old/bench and new/bench are one place in the checkouts old and new."""
    while old.name == new.name and old != new:
        old, new = old.parent, new.parent
    return old, new


class OldImports:
    """A finder that refuses a module of the new side, and leaves all the finding to the others."""

    def __init__(self, kernel: list[str], new_kernels: list[list[str]], folders: list[str]) -> None:
        """A kernel is its file or module, and its name. `folders` are those of --against-path."""
        # Two kernels may share helpers. One kernel on both sides can differ only in its imports.
        self.shares_nothing = bool(folders) or kernel in new_kernels
        self.is_old: dict[Path, bool] = {}  # for each folder whose side is known
        if self.shares_nothing:
            entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
            self.is_old = {Path(entry).resolve(): False for entry in entries if entry}
        own = folder_of(kernel[0]) if kernel[0].startswith("/") or not folders else None
        for source, _ in new_kernels:
            other = folder_of(source)
            if own and other and own != other:
                old, new = checkouts_of(own, other)
                self.is_old |= {old: True, new: False}
            elif other and self.shares_nothing:
                self.is_old[other] = False
        self.is_old |= {Path(folder).resolve(): True for folder in folders}

    def may_load(self, name: str, file: Path) -> bool:
        if is_installed(file):
            return True
        innermost = next((folder for folder in file.parents if folder in self.is_old), None)
        # Libraries generate private modules in temporary folders, as PyTorch does.
        if name.startswith("_") and "." not in name and file.parent != innermost:
            return True
        return self.is_old[innermost] if innermost else not self.shares_nothing

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        others = (one for one in sys.meta_path if one is not self and hasattr(one, "find_spec"))
        spec = next(filter(None, (one.find_spec(name, path, target) for one in others)), None)
        file = Path(spec.origin) if spec and spec.has_location and spec.origin else None
        # An environment's files may be links into a store, and a checkout's links into another.
        if file and not is_installed(file) and not self.may_load(name, file.resolve()):
            raise BadInputError(
                f"--against would load {name} from {file}, which is the new side's code; pass "
                "--against-path for each folder that the old side imports from"
            )
        return spec
