"""Prints one table of our kernels against their peers: peer_table.py REPORT..."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Case = dict[str, Any]


def work_of(case: Case) -> str:
    kernel, _, shape, dtype = case["id"].split("/")[:4]
    return f"{kernel} {shape} {dtype}"


def id_without_impl(case: Case) -> list[str]:
    return [part for part in case["id"].split("/") if not part.startswith("impl=")]


def races(cases: list[Case]) -> Iterator[tuple[Case, dict[str, float]]]:
    """Each of our cases that was timed, with how many times longer each peer took."""
    for ours in (case for case in cases if case["impl"] == "builtin" and case["time_ms"]):
        peers = [
            c
            for c in cases
            if c["impl"] != "builtin" and id_without_impl(c) == id_without_impl(ours)
        ]
        yield ours, {c["impl"]: c["time_ratio"] for c in peers if c["time_ratio"]}


def way_of(case: Case) -> str:
    """A verdict from another report holds only for the same case on the same implementations."""
    names = [value for key, value in (case["plan"] or {}).items() if key.endswith("_products")]
    return f"{case['id']} {names}"


def row(ours: Case, ratios: dict[str, float], verdicts: dict[str, str]) -> list[str]:
    plan = ours["plan"] or {}
    peers = sorted(ratios.items(), key=lambda peer: peer[1])
    return [
        f"{work_of(ours)} on {ours['device']}",
        verdicts.get(way_of(ours), "unverified"),
        plan.get("gram_products") or "-",
        f"{ours['time_ms']['median']:.4g}",
        f"{ours['ceiling']['share']:.0%}" if ours["ceiling"] and ours["ceiling"]["share"] else "-",
        ", ".join(f"{ratio:.2f} {name.rpartition(':')[2]}" for name, ratio in peers),
    ]


def main() -> None:
    reports = [json.loads(Path(path).read_text())["cases"] for path in sys.argv[1:]]
    verdicts = {
        way_of(c): c["status"] for cases in reports for c in cases if c["status"] != "unverified"
    }
    rows = [["work", "ours", "XX^T by", "ms", "of ceiling", "times as fast as, fastest peer first"]]
    rows += [
        row(ours, peers, verdicts) for cases in reports for ours, peers in races(cases) if peers
    ]
    widths = [max(map(len, column)) for column in zip(*rows)]
    for cells in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(cells, widths)).rstrip())


if __name__ == "__main__":
    main()
