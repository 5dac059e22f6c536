"""Measures what checking the timed calls does to a kernel's time, and to the length of a run.

OLD is the program of the first release, which did not check them. It and this build time the same
honest kernels, in pairs of runs whose order alternates. Each figure is the geometric mean of the
pairs' ratios, without the highest and lowest fifth. The range of the release's own figures is
printed beside it. It exits 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import csv
import math
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gate_experiment import KERNEL, ROOT

SHAPES = {"ns": "96x384,256x1024", "adamw": "1048576,4194304"}
MOST_TIME_CHANGE = 0.03
MOST_RUN_RATIO = 1.5

PYTHON_KERNELS = """
import {library} as xp

def ns(g, coefficients):
    x = g / xp.linalg.norm(g)
    for a, b, c in coefficients:
        gram = x @ x.T
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x

def adamw(p, g, state, lr, betas, eps, weight_decay, step):
    if not state:
        state.update(m=xp.zeros_like(p), v=xp.zeros_like(p))
    m, v = state["m"], state["v"]
    m += (1 - betas[0]) * (g - m)
    v += (1 - betas[1]) * (g * g - v)
    p *= 1 - lr * weight_decay
    p -= lr / (1 - betas[0] ** step) * m / (xp.sqrt(v / (1 - betas[1] ** step)) + eps)
"""


def write_kernel(folder: Path, language: str, kernel: str) -> str:
    """Returns its name for --impl."""
    if language != "c":
        (folder / f"in_{language}.py").write_text(PYTHON_KERNELS.format(library=language))
        return f"{folder}/in_{language}.py:{kernel}"
    never_slowed = '-DKERNEL="" -DROWS=0 -DSLOWDOWN=1'
    flags = f"-O3 -fno-math-errno -shared -fPIC {never_slowed} -xc - -lopenblas -lm -o"
    command = ["cc", f"-I{ROOT}/cli/tests/data/release-1", *flags.split(), f"{folder}/kernel.so"]
    subprocess.run(command, input=KERNEL.encode(), check=True)
    return f"{folder}/kernel.so"


def measure(program: Path, flags: list[str]) -> list[float]:
    """The median time of each case, and then the run's own."""
    start = time.monotonic()
    command = [str(program), "run", "--device", "cpu", "--csv", "-", *flags]
    table = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    seconds = time.monotonic() - start
    return [float(row["time_ms_median"]) for row in csv.DictReader(table.splitlines())] + [seconds]


def trimmed_mean(ratios: list[float]) -> float:
    cut = len(ratios) // 5
    return math.exp(statistics.mean(map(math.log, sorted(ratios)[cut : len(ratios) - cut])))


def compare(old: Path, new: Path, flags: list[str], names: list[str], pairs: int) -> bool:
    """Prints each ratio with a 90% bootstrap interval. Returns whether they meet the targets."""
    runs: dict[Path, list[list[float]]] = {old: [], new: []}
    for pair in range(pairs):
        for program in (old, new) if pair % 2 else (new, old):
            runs[program].append(measure(program, flags))
    chance = random.Random(0)
    found = []
    for name, before, after in zip(names, zip(*runs[old]), zip(*runs[new])):
        ratios = [a / b for a, b in zip(after, before)]
        means = sorted(trimmed_mean(chance.choices(ratios, k=pairs)) for _ in range(1000))
        found.append(trimmed_mean(ratios))
        spread = f"({means[50]:.3f} to {means[949]:.3f})"
        release = f"{statistics.median(before):.2f} ({min(before):.2f} to {max(before):.2f})"
        print(f"{name:32}{release:28}{found[-1]:.3f} {spread}", flush=True)
    return found.pop() <= MOST_RUN_RATIO and all(abs(r - 1) <= MOST_TIME_CHANGE for r in found)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path, metavar="OLD")
    parser.add_argument("--program", type=Path, default=ROOT / "build/muonbench")
    parser.add_argument("--pairs", type=int, default=20, help="of runs, for each kernel (20)")
    parser.add_argument("--languages", nargs="+", default=["c", "numpy", "torch"])
    parser.add_argument("--kernels", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--python", default=sys.executable, help="with NumPy and PyTorch")
    parser.add_argument("--threads", default="1", help="for both programs (1)")
    parser.add_argument("--cache", default="cold", choices=["cold", "warm"])
    arguments = parser.parse_args()
    print(f"{'':32}{'release':28}this build / release")
    is_met = True
    for language in arguments.languages:
        for kernel in arguments.kernels:
            names = [f"{language} {kernel} {shape}, ms" for shape in SHAPES[kernel].split(",")]
            names.append(f"{language} {kernel} whole run, s")
            with tempfile.TemporaryDirectory() as folder:
                flags = ["--kernel", kernel, "--shape", SHAPES[kernel], "--dtype", "fp32"]
                flags += ["--impl", write_kernel(Path(folder), language, kernel)]
                flags += ["--python", arguments.python]
                flags += ["--threads", arguments.threads, "--cache", arguments.cache]
                is_met &= compare(arguments.old, arguments.program, flags, names, arguments.pairs)
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
