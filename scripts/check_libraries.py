#!/usr/bin/env python3
"""Runs `muonbench check` on real optimizer libraries, and writes the table of docs/libraries.md.

Run it with a Python that has those libraries. The table is left as it is if one is missing.
"""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
START, END = "<!-- scripts/check_libraries.py writes this table -->\n", "<!-- end of the table -->"
# For each package, what follows --impl.
LIBRARIES = {
    "torch": ["torch.optim:Muon", "torch.optim:AdamW", "torch.optim:SGD"],
    "optax": ["optax.contrib:muon", "optax:adamw", "optax:lion", "optax:sgd"],
    "timm": ["timm.optim:Muon", "timm.optim:AdamWLegacy", "timm.optim:Lion"],
    "heavyball": ["heavyball:Muon", "heavyball:AdamW"],
    "pytorch-optimizer": ["pytorch_optimizer:Muon", "pytorch_optimizer:Lion"],
    "lion-pytorch": ["lion_pytorch:Lion"],
}


def recipe_in(summary: str) -> str:
    found = re.findall(r"^  (?:recipe|differs): +(.*)$", summary, re.MULTILINE)
    return "; ".join(found).removeprefix("matches ") or "-"


def findings_in(cases: list[dict[str, Any]]) -> str:
    failed = [case for case in cases if case["status"] in ("fail", "error")]
    probes = dict.fromkeys(case["probe"] for case in failed)
    accounts = dict.fromkeys(case["looks_like"] for case in failed if case["looks_like"])
    warnings = {w for case in cases for w in case["warnings"] if w.startswith("rounded_")}
    findings = [f"fails {', '.join(f'`{probe}`' for probe in probes)}"] if probes else []
    findings += [f"looks like {account}" for account in accounts]
    findings += [f"warning `{word}`" for word in sorted(warnings)]
    return "; ".join(findings) or "none"


def row(program: str, package: str, impl: str) -> str:
    words = ["check", "--device", "cpu", "--python", sys.executable, "--json", "-", "--impl"]
    done = subprocess.run([program, *words, *impl.split()], capture_output=True, text=True)
    print(done.stderr, file=sys.stderr)
    if done.returncode not in (0, 1):
        sys.exit(f"{impl} could not be checked")
    cases = json.loads(done.stdout)["cases"]
    statuses = [case["status"] for case in cases]
    judged = sum(status in ("pass", "fail", "error") for status in statuses)
    passed = f"{statuses.count('pass')} of {judged}"
    cells = [f"`{impl}`", recipe_in(done.stderr), passed, findings_in(cases)]
    return f"| {package} | {metadata.version(package)} | {' | '.join(cells)} |\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default=str(ROOT / "build/muonbench"))
    parser.add_argument("--page", type=Path, default=ROOT / "docs/libraries.md")
    arguments = parser.parse_args()
    for package in LIBRARIES:
        try:
            metadata.version(package)
        except metadata.PackageNotFoundError:
            sys.exit(f"{sys.executable} lacks {package}")
    table = "| library | version | `--impl` | recipe matched | cases that pass | findings |\n"
    table += "|---|---|---|---|--:|---|\n"
    for package, names in LIBRARIES.items():
        table += "".join(row(arguments.program, package, name) for name in names)
    before, _, rest = arguments.page.read_text().partition(START)
    arguments.page.write_text(before + START + "\n" + table + "\n" + rest[rest.index(END) :])


if __name__ == "__main__":
    main()
