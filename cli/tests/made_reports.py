"""Reports with scripted times, so that no test depends on the machine's speed."""

import copy
import json
from pathlib import Path

import numpy as np
from support import DATA

STORED = json.loads((DATA / "report-v1.json").read_text())
OTHER_CPU = {**STORED["context"]["devices"][0], "model": "Intel(R) Xeon(R) 8480"}
GPU = {**OTHER_CPU, "kind": "cuda", "model": "Test Card"}


def times(samples):
    q1, median, q3 = np.quantile(samples, [0.25, 0.5, 0.75])
    return {"median": median, "min": min(samples), "q1": q1, "q3": q3, "samples": list(samples)}


def case(name, ms=10.0, yardstick=2.0, noise=0.005, seed=0, accuracy=(), **fields):
    rng = np.random.default_rng(seed)
    row = copy.deepcopy(STORED["cases"][0])
    row["accuracy"].update(accuracy)
    return row | {
        "id": f"newton_schulz/{fields.get('device', 'cpu')}/{name}",
        "warnings": [],
        "advice": [],
        "time_ms": times(ms * rng.lognormal(0, noise, 30)),
        "yardstick_ms": times(yardstick * rng.lognormal(0, noise, 30)),
        **fields,
    }


def rated(name, ms, share=0.5, ceiling=1.0, **fields):
    return case(name, ms, noise=0, ceiling={"share": share, "tflops": ceiling}, **fields)


def untimed(name, status, reason="scripted"):
    return case(name, status=status, reason=reason, time_ms=None, yardstick_ms=None)


def save(path, cases, devices=None, **top):
    context = STORED["context"] | ({"devices": devices} if devices else {})
    Path(path).write_text(json.dumps(STORED | {"context": context, "cases": cases} | top))
    return path
