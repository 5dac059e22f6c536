"""Counts the gate's false alarms and catches on a machine with a busy neighbour.

Each gate is one `muonbench run` of a library with Newton-Schulz, AdamW and Lion, against the old
build of it. Gates of an unchanged build alternate with gates in which one case, in turn, is
slower. They are paired gates (--against), or with --stored they use --baseline. Reports stay in
FOLDER, and a later call goes on from there. It exits 1 if a target is missed: at most 1 false
alarm in 50, 9 in 10 slowdowns caught, and exit 0 for 9 in 10 unchanged builds.

On a shared AMD EPYC the ratio of one pair scatters by 1% to 15%, in spells, and new arrays add up
to 4%. Such noise falls with the root of the number of pairs, so an unclear case gets more of them.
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
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
GATES_A_BASELINE = 5

SUITE = """
device = "cpu"
min-time = 0.2

[[sweep]]
shape = "128x512"

[[sweep]]
kernel = ["adamw", "lion"]
shape = 1_048_576
"""
# The kernel and the rows of each of its cases.
CASES = [
    ("newton_schulz", 128),
    ("adamw", 1),
    ("lion", 1),
]

# In the slowed case, it keeps its thread busy for a share of the processor time that it took.
KERNEL = """
#include <time.h>
#include "muonbench_kernel.h"
#define muonbench_prepare example_prepare
#define muonbench_run example_run
#include "cpu_kernel.c"
#undef muonbench_prepare
#undef muonbench_run

int muonbench_prepare(const struct muonbench_case* task, void** plan, char* text, size_t size) {
  if (strcmp(task->kernel, "newton_schulz") == 0) return example_prepare(task, plan, text, size);
  ((struct plan*)(*plan = malloc(sizeof(struct plan))))->task = task;
  return MUONBENCH_OK;
}

static void step(const struct muonbench_case* t, const struct muonbench_buffers* b) {
  float *restrict p = b->output, *restrict m = b->state[0], *restrict v = b->state[1];
  const float *restrict g = b->input, lr = t->lr, kept = 1 - t->lr * t->weight_decay;
  const float b1 = t->beta1, b2 = t->beta2, c1 = 1 - t->beta1, c2 = 1 - t->beta2, eps = t->adam_eps;
  const float rate = t->lr / (1 - pow(t->beta1, b->step));
  const float unbias = 1 / (1 - pow(t->beta2, b->step));
  const int64_t count = t->cols;
  for (int64_t i = 0; v != NULL && i < count; ++i) {
    m[i] = b1 * m[i] + c1 * g[i];
    v[i] = b2 * v[i] + c2 * g[i] * g[i];
    p[i] = kept * p[i] - rate * m[i] / (sqrtf(v[i] * unbias) + eps);
  }
  for (int64_t i = 0; v == NULL && i < count; ++i) {
    p[i] = kept * p[i] - copysignf(lr, b1 * m[i] + c1 * g[i]);
    m[i] = b2 * m[i] + c2 * g[i];
  }
}

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
  return t.tv_sec + t.tv_nsec / 1e9;
}

int muonbench_run(void* plan, const struct muonbench_buffers* buffers) {
  const struct muonbench_case* task = ((struct plan*)plan)->task;
  const double start = now();
  if (buffers->state[0] != NULL) step(task, buffers); else example_run(plan, buffers);
  const double factor = strcmp(task->kernel, KERNEL) == 0 && task->rows == ROWS ? SLOWDOWN : 1;
  for (const double end = start + factor * (now() - start); now() < end;) {}
  return MUONBENCH_OK;
}
"""


@dataclass
class Experiment:
    folder: Path
    command: list[str]
    is_paired: bool
    threshold: str
    slowdown: float
    has_neighbour: bool

    def build(self, name: str, slowed: tuple[str, int] = ("", 0)) -> str:
        """A folder for each, since a case's id holds only the library's base name."""
        library = self.folder / name / "kernel.so"
        if not library.exists():
            library.parent.mkdir(parents=True, exist_ok=True)
            includes = [f"-I{ROOT / p}" for p in ("kernels/include/muonbench", "docs/examples")]
            defines = f'-DKERNEL="{slowed[0]}" -DROWS={slowed[1]} -DSLOWDOWN={self.slowdown}'
            flags = f"-O3 -fno-math-errno -shared -fPIC {defines} -xc - -lopenblas -lm -o"
            subprocess.run(
                ["cc", *includes, *flags.split(), library], input=KERNEL.encode(), check=True
            )
        return f"{name}/kernel.so"

    def run(self, name: str, *flags: str) -> dict[str, float]:
        other = multiprocessing.Process(target=neighbour, args=(name,), daemon=True)
        if self.has_neighbour:
            other.start()
        start = time.monotonic()
        words = [*self.command, "--suite", "suite.toml", "--json", f"{name}.json", *flags]
        done = subprocess.run(words, cwd=self.folder, capture_output=True, text=True)
        if self.has_neighbour:
            other.terminate()
        if done.returncode not in (0, 1, 3, 4):
            sys.exit(done.stdout + done.stderr)
        return {"code": done.returncode, "seconds": time.monotonic() - start}

    def gate(self, kind: str, number: int) -> None:
        old = self.build("old")
        (self.folder / "suite.toml").write_text(SUITE)
        slowed = number % len(CASES) if kind == "slowed" else None
        new = self.build("same") if slowed is None else self.build(f"slow{slowed}", CASES[slowed])
        against = ["--against", old]
        if not self.is_paired:
            baseline = f"baseline-{number // GATES_A_BASELINE}"
            if not (self.folder / f"{baseline}.json").exists():
                self.run(baseline, "--impl", old)
            against = ["--baseline", f"{baseline}.json"]
        name = f"{kind}-{number}"
        outcome = self.run(name, "--impl", new, "--threshold", self.threshold, *against)
        (self.folder / f"{name}.outcome").write_text(json.dumps({**outcome, "slowed": slowed}))

    def summarise(self) -> bool:
        """Prints what the gates said. Returns whether that meets the targets."""
        failed: dict[bool, list[bool]] = {False: [], True: []}
        verdicts: dict[tuple[bool, str], Counter[str]] = defaultdict(Counter)
        seconds, covered, passed, retried = [], [], [], []
        for path in sorted(self.folder.glob("*.outcome")):
            outcome = json.loads(path.read_text())
            cases: list[Any] = json.loads(path.with_suffix(".json").read_text())["cases"]
            # Exit 1 or 4 for an unchanged build is a false alarm; a catch has to name the case.
            counts = outcome["slowed"] is None
            if counts:
                passed.append(outcome["code"] == 0)
            for case in cases:
                found = case["comparison"]
                is_slowed = CASES.index((case["kernel"], case["shape"][0])) == outcome["slowed"]
                verdicts[is_slowed, case["kernel"]][found["verdict"] or case["status"]] += 1
                truth = self.slowdown if is_slowed else 1
                covered.append((found["low"] or 0) <= truth <= (found["high"] or math.inf))
                retried.append(found["measurements"] > 1)
                counts |= is_slowed and found["verdict"] == "slower"
            failed[outcome["slowed"] is not None].append(counts and outcome["code"] in (1, 4))
            seconds.append(outcome["seconds"])

        alarms, catches = failed[False], failed[True]
        print(
            f"{sum(alarms)} false alarms in {len(alarms)}; {sum(catches)} caught in {len(catches)}"
        )
        print(f"{sum(passed)} of {len(passed)} unchanged gates exit 0")
        print(f"{sum(retried)} of {len(retried)} cases were measured again")
        print(f"a gate took {statistics.median(seconds):.1f} s, and at most {max(seconds):.1f} s")
        for (is_slowed, kernel), words in sorted(verdicts.items()):
            tally = ", ".join(f"{n} {word}" for word, n in words.most_common())
            print(f"  {'slowed' if is_slowed else 'unchanged'} {kernel}: {tally}")
        unchanged = [words for (is_slowed, _), words in verdicts.items() if not is_slowed]
        same = sum(words["same"] for words in unchanged) / sum(w.total() for w in unchanged)
        print(f"{same:.0%} of unchanged cases were the same")
        print(f"{statistics.mean(covered):.0%} of the intervals held the true ratio")
        is_sharp = 10 * sum(catches) >= 9 * len(catches)
        decides = 10 * sum(passed) >= 9 * len(passed) or not self.is_paired
        return 50 * sum(alarms) <= len(alarms) and is_sharp and decides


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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--gates", type=int, default=50, help="of each kind (50)")
    parser.add_argument(
        "--stored",
        action="store_true",
        help="--baseline, at 10%% against a slowdown of 30%%; else 5%% and 10%%",
    )
    parser.add_argument(
        "--no-neighbour", action="store_true", help="where the machine is busy already"
    )
    parser.add_argument("--threads", default="1", help="as docs/ci-gate.md advises (1)")
    parser.add_argument("--program", type=Path, default=ROOT / "build/muonbench")
    arguments = parser.parse_args()
    command = [str(arguments.program.resolve()), "run", "--threads", arguments.threads]
    threshold, slowdown = ("10%", 1.3) if arguments.stored else ("5%", 1.1)
    experiment = Experiment(
        arguments.folder,
        command,
        not arguments.stored,
        threshold,
        slowdown,
        not arguments.no_neighbour,
    )
    for number in range(arguments.gates):
        for kind in ("unchanged", "slowed"):
            if not (arguments.folder / f"{kind}-{number}.outcome").exists():
                experiment.gate(kind, number)
    return 0 if experiment.summarise() else 1


if __name__ == "__main__":
    sys.exit(main())
