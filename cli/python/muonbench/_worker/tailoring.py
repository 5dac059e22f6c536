"""Fits a pack's scenarios, which were recorded for stand-ins, to the kernel that the runner has.

A mistake here cannot change a verdict: the judge takes only scenarios that are just as it asks.
harness/probes/pack/stand_in.cpp has the marks that stand for a class's own names and values.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from .mapping import PRESETS, setting_name
from .server import Answer

Event = dict[str, Any]
Change = dict[str, Any] | None  # of one argument, as the survey gives it
OWN_MARKS = ("<own>", ["<own>", "<own>"])
RATE_MARK = 2.0**200


def settings_in(event: Event) -> tuple[dict[str, Any], str] | None:
    """The object that holds its settings and its "coefficient_set", and their key there."""
    if event["do"] == "prepare":
        return event, "arguments"
    known = event.get("setup", {}).get("settings")
    return (known, "settings") if known else None


class Tailor:
    def __init__(self, device: str, coefficient_sets: list[dict[str, Any]]) -> None:
        self.device = device  # as --device has it
        self.coefficient_sets = coefficient_sets
        self.signature: Answer = {}
        self.mapping: Answer = {}
        self.survey: Answer = {}

    def learn(self, event: str, answer: Answer) -> None:
        if event in ("signature", "mapping", "survey"):
            setattr(self, event, answer)
        if event == "signature" and self.device.split(":")[0] not in ("cpu", "torch", "jax"):
            self.device = f"{answer['library']}:{self.device}"

    @property
    def is_class(self) -> bool:
        return "optimizer_names" in self.signature

    def takes(self, parameter: str) -> bool:
        is_named = self.signature["any_setting"] or parameter in self.signature["names"]
        return is_named and parameter not in self.signature["fixed"]

    def fits(self, scenario: dict[str, Any]) -> bool:
        if "for" not in scenario:
            return True
        if scenario["for"] == "device":
            return self.device != "cpu"
        kind = self.signature["library"] if self.is_class else "function"
        needs = scenario.get("needs", [])
        return scenario["for"] == kind and all(any(map(self.takes, names)) for names in needs)

    def place(self) -> dict[str, str]:
        """As the worker takes a device."""
        if self.device == "cpu":
            return {"library": "", "device": "cpu"}
        library, name, *ordinal = self.device.split(":")
        name = f"{name}:{int(*ordinal)}"
        return {"library": library, "device": "cpu" if name == "cpu:0" else name}

    def changes_in(self, events: list[Event]) -> list[Change]:
        """The class's own for which a mark in them stands, or None alone if there is no mark."""
        for event in events:
            for use in ("invented", "guessed"):
                if (is_on := event.get("arguments", {}).get(f"<{use}>")) is not None:
                    changes = (one for one in self.survey.get("changes", []) if one["use"] == use)
                    return [one for one in changes if (one["value"] is True) == is_on]
        return [None]

    def versions_of(
        self, recorded: list[Event], own: list[str], change: Change
    ) -> Iterator[list[Event]]:
        events = [e if "case" in e or e["do"] == "hold" else deepcopy(e) for e in recorded]
        for event in events:
            if "setup" in event:
                event["setup"] |= self.place()
            elif "device" in event:
                event |= self.place()
            if self.is_class and (found := settings_in(event)):
                self.put_defaults(*found, own)
        if events[0]["do"] != "begin":
            yield events
            return
        begin, *rest = (self.unmarked(event, change) for event in events)
        for build in (event for event in rest if event["do"] == "build" and "stock" not in event):
            named = [group["settings"] for group in build["groups"] if build.get("apart")]
            if self.survey and set().union(build["arguments"], *named) - {*self.survey["names"]}:
                return
        # Of the runs that are nudged, a pack has only the last.
        for seed in range(min(1, begin["noise_seed"]), begin["noise_seed"] + 1):
            yield [begin | {"noise_seed": seed}, *rest]

    def put_defaults(self, owner: dict[str, Any], key: str, own: list[str]) -> None:
        settings, defaults = owner[key], self.mapping["defaults"]
        flags = {*own, *self.mapping["fixed"]} & defaults.keys()
        for flag in flags - {"coeffs"}:
            text = {"yes": "True", "no": "False"}.get(defaults[flag], defaults[flag])
            value = ast.literal_eval(text.replace("inf", "1e999"))
            settings[setting_name(flag)] = list(value) if flag == "betas" else value
        if "coefficients" not in settings or "coeffs" not in self.mapping["parameters"]:
            return
        name = owner["coefficient_set"]
        rows = settings["coefficients"]
        if "coeffs" in flags:
            name = defaults["coeffs"]
            rows = [] if name in PRESETS else [list(row) for row in ast.literal_eval(name)]
        elif "steps" not in flags:
            return
        sets = self.coefficient_sets
        known = next((one for one in sets if name == one["name"]), None)
        known = known or next((one for one in sets if rows == one["rows"]), None)
        if known:
            name, rows = known["name"], known["rows"]
        repeats_last = known and known["repeats_last"]
        steps = range(settings["steps"])
        order = (min(i, len(rows) - 1) if repeats_last else i % len(rows) for i in steps)
        owner["coefficient_set"], settings["coefficients"] = name, [rows[i] for i in order]

    def unmarked(self, event: Event, change: Change) -> Event:
        """With the class's own names and values. An argument that it lacks is left out."""
        own = self.survey.get("arguments", {})
        rate = self.survey.get("rate", "")

        def value_of(value: Any) -> Any:
            is_rate = isinstance(value, float) and value > RATE_MARK**0.5
            return value / RATE_MARK * own.get(rate, 0) if is_rate else value

        def filled(arguments: dict[str, Any], are_own: bool) -> dict[str, Any]:
            if change and f"<{change['use']}>" in arguments:
                return {change["name"]: change["value"]}
            names = {"<rate>": rate, "weight_decay": self.survey.get("decay")} if are_own else {}
            return {
                names.get(name, name): own[name] if value in OWN_MARKS else value_of(value)
                for name, value in arguments.items()
                if names.get(name, name) and (value not in OWN_MARKS or name in own)
            }

        event = {key: value_of(value) for key, value in event.items()}
        if "settings" in event:
            event["settings"] = filled(event["settings"], False)
        if event["do"] == "build":
            event["arguments"] = filled(event["arguments"], "stock" not in event)
            event["groups"] = [
                group | {"settings": filled(group["settings"], event.get("apart", False))}
                for group in event["groups"]
            ]
        return event

    def reads(self, events: list[Event]) -> list[str]:
        """The settings that reach the kernel. The judge derives two of a class's from others."""
        found = next(filter(None, map(settings_in, events)), None)
        if not found:
            return []
        settings = found[0][found[1]]
        if not self.is_class:
            return [name for name in settings if name == "precision" or self.takes(name)]
        flags = self.mapping["parameters"].keys() - self.mapping["fixed"]
        names = {"kernel", "is_tf32", *map(setting_name, flags)}
        if "coeffs" in flags and self.mapping["defaults"].get("coeffs") in PRESETS:
            names.add("coefficient_set")
        if "coeffs" in flags and "steps" not in self.mapping["parameters"]:
            names ^= {"coefficients", "distinct_coefficients"}
        return sorted(names)
