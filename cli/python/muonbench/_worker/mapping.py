"""Maps muonbench's settings onto the arguments of an optimizer class or factory, and back."""

from __future__ import annotations

from numbers import Real
from typing import Any

Names = dict[str, tuple[str, ...]]

# The usual names for each flag, best first. "a b" is a pair of arguments.
COMMON: Names = {"lr": ("lr", "learning_rate"), "weight-decay": ("weight_decay", "wd")}
BETAS: Names = {"betas": ("betas", "b1 b2", "beta1 beta2", "beta_1 beta_2")}
MOMENTUM: Names = {
    "momentum": ("momentum", "mu", "beta", "momentum_beta", "beta1", "b1", "betas"),
    "nesterov": ("nesterov", "use_nesterov"),
}
NEWTON_SCHULZ: Names = {
    "coeffs": ("ns_coefficients", "ns_coeffs", "coefficients", "coeffs"),
    "steps": ("ns_steps", "num_ns_steps", "newton_schulz_steps", "backend_steps", "steps"),
    "eps": ("ns_eps", "ns_epsilon", "eps", "epsilon"),
    "norm-factor": ("safety_factor", "norm_factor"),
}
ELEMENTWISE: dict[str, Names] = {
    "adamw": COMMON | BETAS | {"adam-eps": ("eps", "epsilon")},
    "adam": COMMON | BETAS | {"adam-eps": ("eps", "epsilon")},
    "lion": COMMON | BETAS,
    "sgd": COMMON | MOMENTUM,
}
MUON = COMMON | MOMENTUM | NEWTON_SCHULZ
MUON_WITH_VARIANCE = MUON | {"variance-beta": ("muon_beta2", "beta2", "b2")}

# Libraries' names for our coefficient sets. Their tables for other names differ from ours.
PRESETS = {"quintic": "quintic", "original": "simple", "standard": "simple", "simple": "simple"}


def setting_name(flag: str) -> str:
    """By which a plain function gets it."""
    return {"adam-eps": "eps", "coeffs": "coefficients"}.get(flag, flag.replace("-", "_"))


def is_numbers(value: Any, length: int) -> bool:
    is_list = isinstance(value, (tuple, list)) and len(value) == length
    return is_list and all(isinstance(item, Real) for item in value)


class Mapping:
    """For one kernel, or for an unknown formula if that is "".

    `values` has each parameter's default, or its --impl-arg, or else None.
    """

    def __init__(self, kernel: str, values: dict[str, Any], fixed: set[str]) -> None:
        self.values = values
        self.fixed = fixed
        self.usual_names = {**ELEMENTWISE, "muon": MUON, "": COMMON}.get(kernel, MUON_WITH_VARIANCE)
        self.names: dict[str, list[str]] = {}
        self.remarks: dict[str, str] = {}  # why a flag that has a parameter is not mapped
        for flag, choices in self.usual_names.items():
            found = [c.split() for c in choices if all(name in values for name in c.split())]
            if found:
                self.names[flag] = found[0]
        if isinstance(preset := self.value("coeffs"), str) and preset not in PRESETS:
            self.leave_out(
                "coeffs", f"is {preset!r}, a preset whose coefficients muonbench cannot read"
            )

    def leave_out(self, flag: str, reason: str) -> None:
        self.remarks[flag] = f"{self.names.pop(flag)[0]} {reason}"

    def value(self, flag: str) -> Any:
        found = [self.values[name] for name in self.names.get(flag, [])]
        return found[0] if len(found) == 1 else found or None

    def is_fixed(self, flag: str) -> bool:
        return not self.fixed.isdisjoint(self.names[flag])

    def own_rows(self) -> list[Any]:
        rows = self.value("coeffs")
        rows = [rows] if is_numbers(rows, 3) else rows
        is_table = isinstance(rows, (tuple, list)) and all(is_numbers(row, 3) for row in rows)
        return list(rows) if is_table else []

    def default(self, flag: str) -> str | None:
        """As the flag's text, if the class has one that a flag can say."""
        value = self.value(flag)
        if flag == "coeffs":
            rows = [tuple(map(float, row)) for row in self.own_rows()]
            return PRESETS[value] if isinstance(value, str) else str(rows) if rows else None
        if flag == "betas":
            return f"{float(value[0])},{float(value[1])}" if is_numbers(value, 2) else None
        if flag == "momentum" and is_numbers(value, 2):
            value = value[0]
        if flag == "momentum" and not value and not self.is_fixed(flag):
            return None  # SGD's is 0 unless asked, which would leave the momentum untested
        if flag == "nesterov":
            return "yes" if value else "no"
        return str(value) if isinstance(value, Real) else None

    def describe(self) -> dict[str, Any]:
        defaults = {flag: self.default(flag) for flag in self.names}
        parameters = {flag: " and ".join(names) for flag, names in self.names.items()}
        if "weight-decay" not in self.names:
            defaults["weight-decay"] = "0"
        if "steps" not in self.names and len(self.own_rows()) > 1:
            defaults["steps"], parameters["steps"] = str(len(self.own_rows())), parameters["coeffs"]
        used = {name for names in self.names.values() for name in names}
        unused = [value for name, value in self.values.items() if name not in used]
        return {
            "parameters": parameters,
            "defaults": {flag: text for flag, text in defaults.items() if text is not None},
            "fixed": [flag for flag in self.names if self.is_fixed(flag)],
            "unmapped": {
                f: self.remarks.get(f, "") for f in self.usual_names if f not in parameters
            },
            "has_other_numbers": any(type(value) in (int, float) and value for value in unused),
            "others": [name for name in self.values if name not in used | self.fixed],
        }

    def arguments(self, settings: dict[str, Any], coefficient_set: str | None) -> dict[str, Any]:
        """`settings` are a case's, under the names that a plain function would get them by."""
        arguments: dict[str, Any] = {}
        for flag, names in self.names.items():
            key = setting_name(flag)
            value = tuple(settings[key]) if flag == "betas" else settings[key]
            if flag == "coeffs":
                value = self.coefficients(tuple(map(tuple, value)), coefficient_set)
            if flag == "momentum" and names == ["betas"]:
                value = (value, *(self.value(flag) or (value, value))[1:])
            arguments.update(zip(names, value if len(names) > 1 else [value]))
        return {name: value for name, value in arguments.items() if name not in self.fixed}

    def arguments_to_exercise(self) -> dict[str, Any]:
        """For an unknown formula: a rate if it has none, and a momentum in place of 0."""
        unset = [
            n[0] for n in [self.names.get("lr")] if n and not isinstance(self.values[n[0]], Real)
        ]
        arguments = {name: 0.01 for name in unset if name not in self.fixed}
        if self.values.get("momentum") == 0 and "momentum" not in self.fixed:
            arguments["momentum"] = 0.9
        return arguments

    def coefficients(self, schedule: tuple[Any, ...], name: str | None) -> Any:
        own = self.value("coeffs")
        # A preset is passed by its name, so that the class's own table is what gets checked.
        has_own_steps = self.value("steps") in (None, len(schedule))
        if isinstance(own, str) and PRESETS[own] == name and has_own_steps:
            return own
        takes_triple = isinstance(own, str) or is_numbers(own, 3)
        return schedule[0] if takes_triple and len(set(schedule)) == 1 else list(schedule)
