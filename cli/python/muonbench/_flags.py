"""Turns keyword arguments into the program's flags."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from numbers import Number
from typing import Any

from ._arrays import type_name


def is_list(value: Any) -> bool:
    return isinstance(value, (list, tuple, range))


def is_numbers(value: Any) -> bool:
    return is_list(value) and len(value) > 0 and all(isinstance(v, Number) for v in value)


def text_of(flag: str, value: Any) -> str:
    if isinstance(value, (str, os.PathLike)):
        return str(os.fspath(value))
    if flag.endswith("dtype") and not is_list(value):
        return type_name(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if not is_list(value):
        return str(value)
    if flag in ("shape", "filter") and isinstance(value, tuple) and is_numbers(value):
        return "x".join(map(str, value))
    if flag == "coeffs" and (is_numbers(value) or all(map(is_numbers, value))):
        return "[" + ", ".join(text_of(flag, item) for item in value) + "]"
    return ",".join(text_of(flag, item) for item in value)


def switch_words(flag: str, is_on: bool, help_text: str) -> list[str]:
    """Only --help knows whether it is a switch, has a --no- form, or takes yes and no."""
    if re.search(rf"^ *--{re.escape(flag)} [A-Z]", help_text, re.MULTILINE):
        return [f"--{flag}={'yes' if is_on else 'no'}"]
    known = set(re.findall(r"(?:^ +|,)--([a-z-]+)", help_text, re.MULTILINE))
    wanted, opposite = (flag, f"no-{flag}") if is_on else (f"no-{flag}", flag)
    return [] if opposite in known and wanted not in known else [f"--{wanted}"]


def flag_words(flags: Mapping[str, Any], help_text: Callable[[], str]) -> list[str]:
    words = []
    for name, value in flags.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words += switch_words(flag, value, help_text())
        elif flag == "impl-arg" and isinstance(value, Mapping):
            words += [f"--impl-arg={key}={item!r}" for key, item in value.items()]
        elif flag == "impl-arg" and is_list(value):
            words += [f"--impl-arg={item}" for item in value]
        elif value is not None:
            words.append(f"--{flag}={text_of(flag, value)}")
    return words
