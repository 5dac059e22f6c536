"""Times `report` and `compare` on reports of 2,500 and 10,000 cases with 100 samples each.

It exits 1 if a command takes over 10 s, or over 6 times as long for 4 times the cases.
"""

from __future__ import annotations

import json
import random
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from benchmark import ROOT, muonbench

FORMATS = ("json", "csv", "html", "markdown", "junit", "gbench")
COMMANDS = ["compare a.json b.json", *(f"report a.json --{name} out" for name in FORMATS)]


def write_report(path: Path, cases: int) -> None:
    report = json.loads((ROOT / "cli/tests/data/report-v1.json").read_text())
    chance = random.Random(path.name)
    row = report["cases"][0]

    def times() -> dict[str, object]:
        return {**row["time_ms"], "samples": [chance.uniform(1, 1.05) for _ in range(100)]}

    report["cases"] = [
        {**row, "id": f"{row['id']}/seed={i}", "time_ms": times(), "yardstick_ms": times()}
        for i in range(cases)
    ]
    path.write_text(json.dumps(report))


def seconds_of_each(cases: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in ("a.json", "b.json"):
            write_report(Path(name), cases)
        return [muonbench(command)[0] for command in COMMANDS]


def main() -> int:
    missed = False
    for command, few, many in zip(COMMANDS, seconds_of_each(2_500), seconds_of_each(10_000)):
        print(f"{few:5.2f} s {many:5.2f} s  {command}")
        missed |= many > 10 or many > 6 * few
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
