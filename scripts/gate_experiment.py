"""Counts the gate's false alarms and catches on a machine with a busy neighbour.

Each gate is one `muonbench run --baseline` of a 10-second suite: our kernels, and the example CPU
kernel as an --impl. Gates of the baseline's own build alternate with gates in which that kernel
takes 30% longer. The baselines are measured beside the neighbour too. Reports stay in FOLDER, and
a later call goes on from there. It exits 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import json
import math
import multiprocessing
import random
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
GATES_A_BASELINE = 5

SUITE = """
device = "cpu"
min-time = 0.6
max-time = 0.8

[[sweep]]
shape = ["128x512", "256x1024", "8x64x256"]
impl = ["builtin", "./kernel.so"]

[[sweep]]
shape = "256x256"
dtype = ["fp32", "bf16"]

[[sweep]]
kernel = ["adamw", "lion"]
shape = 2_097_152
"""

# The example kernel, which then keeps its thread busy for a share of the time that it took.
KERNEL = """
#include <time.h>
#include "muonbench_kernel.h"
#define muonbench_run example_run
#include "cpu_kernel.c"
#undef muonbench_run

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + t.tv_nsec / 1e9;
}

int muonbench_run(void* plan, const struct muonbench_buffers* buffers) {
  const double start = now();
  const int status = example_run(plan, buffers);
  for (const double end = start + SLOWDOWN * (now() - start); now() < end;) {}
  return status;
}
"""
SLOWDOWNS = {"itself": 1.0, "slowed": 1.3}


def prepare(folder: Path) -> None:
    """A folder for each build, since a case's id holds only the library's base name."""
    for build, slowdown in SLOWDOWNS.items():
        if (folder / build / "kernel.so").exists():
            continue
        (folder / build).mkdir(parents=True, exist_ok=True)
        (folder / build / "suite.toml").write_text(SUITE)
        includes = [f"-I{ROOT / part}" for part in ("kernels/include/muonbench", "docs/examples")]
        flags = f"-O2 -shared -fPIC -DSLOWDOWN={slowdown} -xc - -lopenblas -lm -o kernel.so"
        subprocess.run(
            ["cc", *includes, *flags.split()], input=KERNEL.encode(), cwd=folder / build, check=True
        )


def neighbour(seed: str) -> None:
    """Takes a core and sweeps the cache for 1 to 6 s, rests for as long on average, and so on."""
    chance = random.Random(seed)
    block = bytearray(48 << 20)
    busy = chance.random() < 0.5
    while True:
        end = time.monotonic() + chance.uniform(1, 6)
        while busy and time.monotonic() < end:
            block.reverse()
        time.sleep(max(0, end - time.monotonic()))
        busy = not busy


def run(command: list[str], folder: Path, build: str, name: str, *flags: str) -> dict[str, float]:
    other = multiprocessing.Process(target=neighbour, args=(name,), daemon=True)
    other.start()
    start = time.monotonic()
    words = [*command, "--suite", f"{build}/suite.toml", "--json", f"{name}.json"]
    done = subprocess.run([*words, *flags], cwd=folder, capture_output=True, text=True)
    other.terminate()
    if done.returncode not in (0, 1, 4):
        sys.exit(done.stderr)
    return {"code": done.returncode, "seconds": time.monotonic() - start}


def run_gates(command: list[str], folder: Path, gates: int, at_most: int) -> None:
    wanted = [(number, build) for number in range(gates) for build in SLOWDOWNS]
    left = [(n, build) for n, build in wanted if not (folder / f"{build}-{n}.outcome").exists()]
    for number, build in left[:at_most]:
        baseline = f"baseline-{number // GATES_A_BASELINE}"
        if not (folder / f"{baseline}.json").exists():
            run(command, folder, "itself", baseline)
        name = f"{build}-{number}"
        outcome = run(command, folder, build, name, "--baseline", f"{baseline}.json")
        (folder / f"{name}.outcome").write_text(json.dumps(outcome))


def summarise(folder: Path, build: str) -> tuple[int, int]:
    """Prints what the gates of one build said. Returns how many counted, and how many ran."""
    outcomes = sorted(folder.glob(f"{build}-*.outcome"))
    verdicts: dict[str, Counter[str]] = {"builtin": Counter(), "kernel.so": Counter()}
    counted, seconds, covered = 0, [], []
    for path in outcomes:
        outcome = json.loads(path.read_text())
        cases: list[Any] = json.loads(path.with_suffix(".json").read_text())["cases"]
        for case in cases:
            comparison = case["comparison"]
            verdicts[case["impl"]][comparison["verdict"]] += 1
            truth = SLOWDOWNS[build] if case["impl"] == "kernel.so" else 1
            covered.append((comparison["low"] or 0) <= truth <= (comparison["high"] or math.inf))
        blamed = {case["impl"] for case in cases if case["comparison"]["verdict"] == "slower"}
        # Any failure of an unchanged build is a false alarm; a catch has to name the slowed kernel.
        counted += outcome["code"] != 0 and (build == "itself" or "kernel.so" in blamed)
        seconds.append(outcome["seconds"])
    if outcomes:
        what = "false alarms" if build == "itself" else "caught"
        print(
            f"{build}: {counted} of {len(outcomes)} {what}; a gate took "
            f"{statistics.median(seconds):.0f} s, and at most {max(seconds):.0f} s"
        )
        for impl, counts in verdicts.items():
            print(f"  {impl}: " + ", ".join(f"{n} {word}" for word, n in counts.most_common()))
        print(f"  {statistics.mean(covered):.0%} of the intervals held the true ratio")
    return counted, len(outcomes)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--gates", type=int, default=50, help="of each build (50)")
    parser.add_argument("--at-most", type=int, default=sys.maxsize, help="gates in this call")
    parser.add_argument("--threads", default="1", help="as docs/ci-gate.md advises (1)")
    parser.add_argument("--program", type=Path, default=ROOT / "build/muonbench")
    arguments = parser.parse_args()
    prepare(arguments.folder)
    command = [str(arguments.program.resolve()), "run", "--threads", arguments.threads]
    run_gates(command, arguments.folder, arguments.gates, arguments.at_most)
    alarms, unchanged = summarise(arguments.folder, "itself")
    caught, slowed = summarise(arguments.folder, "slowed")
    return int(50 * alarms > unchanged or 50 * caught < 45 * slowed)


if __name__ == "__main__":
    sys.exit(main())
