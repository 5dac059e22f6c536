"""Tells an exception by which an optimizer refuses something from one by which it crashes."""

from __future__ import annotations

import dis
import re
import sys
import traceback
from typing import Any


def is_deliberate(error: BaseException, kind: Any) -> bool:
    """Whether a `raise` or an `assert` made it, and not one in the array library under `kind`."""
    place = error.__traceback__
    while place and place.tb_next:
        place = place.tb_next
    if not place or dis.opname[place.tb_frame.f_code.co_code[place.tb_lasti]] != "RAISE_VARARGS":
        return False
    module = place.tb_frame.f_globals.get("__name__", "")
    is_foreign = module.partition(".")[0] in {"torch", "jax", "numpy", *sys.stdlib_module_names}
    return module in modules_of(kind) or not is_foreign


def modules_of(kind: Any) -> set[str]:
    """That define it or its bases, but for those that every class has."""
    modules = {base.__module__ for base in getattr(kind, "__mro__", [kind])}
    return modules - {"builtins", "torch.optim.optimizer"}


def validates(error: BaseException, kind: Any) -> bool:
    """Whether it is deliberate, and its type or its message says that an input is not taken."""
    has_type = (
        isinstance(error, (ValueError, AssertionError)) or type(error).__module__ != "builtins"
    )
    has_words = re.search("support|requir|must", str(error)) is not None
    return (has_type or has_words) and is_deliberate(error, kind)


def as_refusal(error: BaseException) -> NotImplementedError:
    text = " ".join(traceback.format_exception_only(error)[-1].split())[:200]
    return NotImplementedError(f"it raises {text}")
