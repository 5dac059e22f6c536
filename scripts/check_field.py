#!/usr/bin/env python3
"""Checks every optimizer of the libraries that this Python has, and writes a row for each.

A failure's script is run too, in a process without muonbench. Classes that the table already has
are left out, so a run that was stopped can go on. It exits 1 if a script does not show its failure.
"""

from __future__ import annotations

import argparse
import csv
import inspect
import multiprocessing
import os
import re
import sys
import time
from collections.abc import Callable
from importlib import import_module, metadata
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
MODULES = {
    "torch": ["torch.optim"],
    "timm": ["timm.optim"],
    "pytorch-optimizer": ["pytorch_optimizer"],
    "schedulefree": ["schedulefree"],
    "lion-pytorch": ["lion_pytorch"],
    "muon-optimizer": ["muon"],
    "bitsandbytes": ["bitsandbytes.optim"],
    "torchao": ["torchao.optim"],
    "emerging-optimizers": [
        f"emerging_optimizers.{part}"
        for part in ("orthogonalized_optimizers", "scalar_optimizers", "soap", "psgd")
    ],
    "optax": ["optax", "optax.contrib"],
    "heavyball": ["heavyball"],
}
COLUMNS = ["library", "version", "impl", "exit", "failed", "shown_by_script", "seconds", "reasons"]
# Each class gets a process of its own, which starts with its library already imported.
PROCESSES = multiprocessing.get_context("forkserver")
SECONDS_ALLOWED = 900


def answer(connection: Connection, function: Callable[..., Any], *arguments: Any) -> None:
    for descriptor in (1, 2):  # the libraries print and warn a lot
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    connection.send(function(*arguments))


def in_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """None if the process dies or hangs."""
    ours, theirs = PROCESSES.Pipe(duplex=False)
    process = PROCESSES.Process(target=answer, args=(theirs, function, *arguments))
    process.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(SECONDS_ALLOWED) else None
    except EOFError:
        return None
    finally:
        process.kill()


def optimizers_in(module: str) -> list[str]:
    """Without aliases, and without those that it only imports from another library."""

    def is_optimizer(thing: Any) -> bool:
        if module.startswith("optax"):
            first = (
                list(inspect.signature(thing).parameters)[:1] if inspect.isfunction(thing) else []
            )
            return first == ["learning_rate"] and not thing.__name__.startswith("scale_by")
        base = import_module("torch").optim.Optimizer
        is_own = getattr(thing, "__module__", "").startswith(module.partition(".")[0])
        return isinstance(thing, type) and issubclass(thing, base) and thing is not base and is_own

    members = inspect.getmembers(import_module(module), is_optimizer)
    return [f"{module}:{name}" for name, thing in members if name == thing.__name__]


def check(program: str, impl: str) -> dict[str, Any]:
    sys.path.insert(0, str(ROOT / "cli/python"))
    muonbench = import_module("muonbench")
    muonbench._program.PROGRAM = program
    module, name = impl.split(":")
    try:
        report, code = (
            muonbench.check(getattr(import_module(module), name), device="cpu", threads=1),
            0,
        )
    except ValueError as error:
        return {"exit": 2, "text": str(error), "failures": {}, "seconds": 0}
    except muonbench.CheckError as error:
        report, code = error.report, 3
    failures = {case["probe"]: case for case in report.cases[::-1] if case["status"] == "fail"}
    seconds = time.process_time() + sum(os.times()[2:4])
    return {
        "exit": 1 if failures else code,
        "text": report.text,
        "failures": failures,
        "seconds": seconds,
    }


def error_of(script: str) -> str:
    try:
        exec(script, {"__name__": "__main__"})
    except Exception as error:
        return type(error).__name__
    return ""


def is_shown(case: dict[str, Any]) -> bool:
    """Whether its script fails, and by the same exception or by its assertion."""
    error = in_process(error_of, case["script"])
    ends_in_assertion = case["script"].splitlines()[-1].startswith("assert")
    return (
        error == "AssertionError"
        if ends_in_assertion
        else f": {error}" in case["reason"] and error != ""
    )


def row_for(program: str, impl: str, texts: Path | None) -> dict[str, Any]:
    found = in_process(check, program, impl)
    if found is None:
        return {"exit": "", "reasons": "the process crashed or hung"}
    if texts:
        (texts / f"{impl}.txt").write_text(found["text"])
    failures = dict(reversed(found["failures"].items()))
    # The probes of a formula print a command, and no script.
    shown = {probe: is_shown(case) for probe, case in failures.items() if case.get("script")}
    reasons = [
        f"{probe}: {case['looks_like'] or case['reason']}" for probe, case in failures.items()
    ]
    reasons += re.findall(r"^Not checked: .*", found["text"], re.MULTILINE)
    return {
        "exit": found["exit"],
        "failed": " ".join(failures),
        "shown_by_script": f"{sum(shown.values())}/{len(shown)}" if shown else "",
        "seconds": round(found["seconds"]),
        "reasons": found["text"] if found["exit"] == 2 else " | ".join(r[:160] for r in reasons),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=MODULES)
    parser.add_argument("--only", default="", help="a pattern that MODULE:NAME must contain")
    parser.add_argument("--program", type=Path, default=ROOT / "build/muonbench")
    parser.add_argument("--table", type=Path, default=ROOT / "results/field.csv")
    parser.add_argument("--texts", type=Path, help="a folder for what each check prints")
    arguments = parser.parse_args()
    library, table = arguments.library, arguments.table
    os.environ["OMP_NUM_THREADS"] = "1"
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    PROCESSES.set_forkserver_preload(
        [*MODULES[library], "jax" if library == "optax" else "torch._dynamo"]
    )

    rows = list(csv.DictReader(table.read_text().splitlines())) if table.exists() else []
    found = {module: in_process(optimizers_in, module) for module in MODULES[library]}
    for module in (module for module, names in found.items() if names is None):
        print(f"{module} cannot be imported", file=sys.stderr)
    for impl in (name for names in found.values() for name in names or []):
        if not re.search(arguments.only, impl) or any(row["impl"] == impl for row in rows):
            continue
        row = {"library": library, "version": metadata.version(library), "impl": impl}
        rows.append(row | row_for(str(arguments.program.resolve()), impl, arguments.texts))
        print(*list(rows[-1].values())[2:], flush=True)
        with table.open("w", newline="") as file:
            writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
            writer.writeheader()
            writer.writerows(sorted(rows, key=lambda row: row["impl"]))
    shares = (row.get("shown_by_script", "").partition("/") for row in rows)
    return int(any(shown != printed for shown, _, printed in shares))


if __name__ == "__main__":
    sys.exit(main())
