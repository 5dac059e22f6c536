"""Runs the program, and turns its report and its exit code into a result or an exception."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ._caller import Caller
from ._flags import FlagTable, flag_words

PROGRAM = Path(__file__).with_name("bin") / "muonbench"
BAD_INPUT = 2
# These act on a worker's process, and an object runs in ours.
WORKER_FLAGS = ("python", "impl_timeout", "against_path")


@dataclass(frozen=True, repr=False)
class Report:
    """What a command found. results/schema.json describes the fields."""

    text: str
    """What the command prints."""
    cases: list[dict[str, Any]]
    """A row of the JSON report for each case."""
    data: dict[str, Any]
    """The whole JSON report."""

    def __repr__(self) -> str:
        return self.text


class CheckError(AssertionError):
    """A kernel is wrong, or nothing showed that it is correct."""

    __module__ = "muonbench"
    report: Report


def environment() -> dict[str, str]:
    """Workers use this Python, since it has the user's libraries."""
    return {"MUONBENCH_PYTHON": sys.executable, **os.environ}


@cache
def flag_table(command: str) -> FlagTable:
    rows = json.loads(subprocess.check_output([PROGRAM, command, "--help-json"]))["flags"]
    return {row["name"]: row for row in rows}


def execute(words: list[str], caller: Caller, folder: Path) -> tuple[int, str, str]:
    """Gives the exit code, the output and the messages."""
    out, err = folder / "out", folder / "err"
    variables = environment() | caller.environment()
    # Under torchrun this call may be one rank's alone, so it does not count on the others.
    variables.pop("TORCHELASTIC_RUN_ID", None)
    if any(word.startswith("--ranks=") for word in words):
        variables |= caller.environment_for_ranks()
    with out.open("wb") as stdout, err.open("wb") as stderr:
        process = subprocess.Popen(
            [PROGRAM, *words], stdout=stdout, stderr=stderr, env=variables, pass_fds=[caller.theirs]
        )
    try:
        while process.poll() is None:
            caller.serve(0.01)
    finally:
        process.send_signal(signal.SIGINT)  # if it still runs: it then keeps the finished cases
        caller.close()
        process.wait()
    return process.returncode, out.read_text(errors="replace"), err.read_text(errors="replace")


def run_command(
    command: str, flags: dict[str, Any], impl: Any = None, arrays: str | None = None
) -> Report:
    __tracebackhide__ = True
    with TemporaryDirectory(prefix="muonbench-") as folder, Caller(arrays) as caller:
        if str(flags.get("json")) == "-":
            raise ValueError("json must be a file; the report is also returned")
        path = Path(flags.get("json") or Path(folder, "report.json"))
        is_packing = flags.get("pack") is not None  # which judges nothing, and has no report
        flags = {**flags} if is_packing else {**flags, "json": path}
        if impl is not None:
            kernels = impl if isinstance(impl, (list, tuple)) else [impl]
            flags["impl"] = [caller.name_for(kernel) for kernel in kernels]
        for name in ("against", "oracle"):
            if flags.get(name) is not None:
                flags[name] = caller.name_for(flags[name])
        for name in WORKER_FLAGS:
            is_for_ranks = name == "impl_timeout" and flags.get("ranks") is not None
            if caller.kernels and flags.get(name) is not None and not is_for_ranks:
                raise ValueError(f'{name} needs a kernel that is given as text: "module:name"')
        if arrays is not None and not caller.kernels:
            raise ValueError(
                "arrays= applies only to a function object; "
                "for a kernel named by text, set ARRAYS in its file"
            )

        earlier = path.stat().st_mtime_ns if path.exists() else None
        words = [command, *flag_words(flags, flag_table(command))]
        code, text, messages = execute(words, caller, Path(folder))
        is_written = path.exists() and path.stat().st_mtime_ns != earlier
        if code == BAD_INPUT:
            raise ValueError(messages.strip().removeprefix("muonbench: "))
        if is_packing and code == 0:
            return Report(text.rstrip(), [], {})
        if not is_written:
            raise RuntimeError(messages.strip() or f"muonbench ended with code {code}")
        data = json.loads(path.read_bytes())

    report = Report(text.rstrip(), data["cases"], data)
    if code == 0:
        sys.stderr.write(messages)
        return report
    error = CheckError(f"{headline(report)}\n\n{report.text}\n{messages}".rstrip())
    error.report = report
    raise error


def headline(report: Report) -> str:
    """One line, which is all that pytest's summary shows."""
    wrong = [case for case in report.cases if case["status"] in ("fail", "diverged", "useless")]
    if wrong:
        case = next((case for case in wrong if case["looks_like"]), wrong[0])
        finding = f"looks like {case['looks_like']}" if case["looks_like"] else case["reason"]
        return f"{len(wrong)} of {len(report.cases)} cases fail: {finding}"
    gaps = [line for line in report.text.splitlines() if line.startswith("Not checked: ")]
    if gaps and all(case["status"] != "error" for case in report.cases):
        return gaps[0]
    for status in ("error", "unverified", "skipped"):
        reasons = [case["reason"] for case in report.cases if case["status"] == status]
        if reasons and "gate" not in report.data:
            return f"no verdict on {len(reasons)} of {len(report.cases)} cases: {reasons[0]}"
    return "the gate fails" if "gate" in report.data else "the run did not finish"
