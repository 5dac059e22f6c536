"""What the tests of every folder share: running the program, and writing its inputs."""

import json
import os
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

import jsonschema
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(__file__).parent / "data"
BUILD = Path(os.environ.get("MUONBENCH_BUILD", ROOT / "build")).resolve()
PROGRAM = BUILD / "muonbench"
SCHEMA = jsonschema.Draft202012Validator(json.loads((ROOT / "results/schema.json").read_text()))

QUINTIC = [
    (4.0848, -6.8946, 2.9270),
    (3.9505, -6.3029, 2.6377),
    (3.7418, -5.5913, 2.3037),
    (2.8769, -3.1427, 1.2046),
    (2.8366, -3.0525, 1.2012),
]
SIMPLE = [(3.4445, -4.7750, 2.0315)] * 5

CPU_FLAGS = set(Path("/proc/cpuinfo").read_text().split())
NATIVE_DTYPES = ["fp32", "bf16"] if "avx512_bf16" in CPU_FLAGS else ["fp32"]

OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "^tcp,openib,ofi,uct",
    "OMPI_MCA_mpi_yield_when_idle": "1",
}

needs_pytorch = pytest.mark.skipif(
    "MUONBENCH_PYTHON" not in os.environ, reason="MUONBENCH_PYTHON names no Python with PyTorch"
)
needs_triton = pytest.mark.skipif(
    "MUONBENCH_PYTHON" not in os.environ
    or not any(
        Path(os.environ["MUONBENCH_PYTHON"]).parent.parent.glob("lib/*/site-packages/triton")
    ),
    reason="MUONBENCH_PYTHON names no Python with Triton",
)
needs_simulated_gpu = pytest.mark.skipif(
    not (BUILD / "libmuonbench_cuda_sim.so").exists(), reason="built without CUDA"
)


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def report(self):
        report = json.loads(self.out, parse_constant=pytest.fail)
        SCHEMA.validate(report)
        return report

    @property
    def cases(self):
        return self.report["cases"]

    @property
    def statuses(self):
        return [case["status"] for case in self.cases]


def muonbench(words, *more, env=None, **options):
    done = subprocess.run(
        [PROGRAM, *words.split(), *map(str, more)],
        capture_output=True,
        text=True,
        errors="replace",
        env={**os.environ, **(env or {})},
        timeout=600,
        check=False,
        **options,
    )
    return Outcome(done.returncode, done.stdout, done.stderr)


def check(words, *more, **options):
    """An untimed run on the CPU, with its report on standard output."""
    return muonbench(f"run --device cpu --no-timing --json - {words}", *more, **options)


def in_one_python(script, *folders):
    """Gives the JSON that a script prints. It runs in MUONBENCH_PYTHON, with the package imported.

    Many checks of objects then share one import of PyTorch, which takes longer than most of them.
    """
    prelude = f"import json, muonbench\nmuonbench._program.PROGRAM = {str(PROGRAM)!r}\n"
    paths = os.pathsep.join(map(str, [ROOT / "cli/python", *folders]))
    done = subprocess.run(
        [os.environ["MUONBENCH_PYTHON"], "-B", "-c", prelude + script],
        capture_output=True,
        text=True,
        env={**os.environ, "PYTHONPATH": paths, "OMP_NUM_THREADS": "1"},
        timeout=3600,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def verify(source, result, words="", *more):
    return muonbench(f"verify --json - {words}", "--input", source, "--output", result, *more)


def assert_refused(outcome, cause, code=2):
    assert (outcome.code, outcome.out) == (code, ""), outcome.err
    assert outcome.err.count("\n") == 1 and outcome.err.startswith("muonbench: ")
    assert cause in outcome.err


def bf16(x):
    bits = np.ascontiguousarray(x, np.float32).view(np.uint32)
    return ((bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000).astype(np.uint32).view(np.float32)


def write_safetensors(path, tensors, as_bf16=False):
    names = {"float64": "F64", "float32": "F32", "float16": "F16", "int64": "I64"}
    header, data = {}, b""
    for name, array in tensors.items():
        raw = ((bf16(array).view(np.uint32) >> 16).astype("<u2") if as_bf16 else array).tobytes()
        header[name] = {
            "dtype": "BF16" if as_bf16 else names[array.dtype.name],
            "shape": array.shape,
            "data_offsets": [len(data), len(data) + len(raw)],
        }
        data += raw
    write_raw_safetensors(path, json.dumps(header).encode(), data)
    return path


def write_raw_safetensors(path, header, data=b""):
    Path(path).write_bytes(struct.pack("<Q", len(header)) + header + data)


def read_safetensors(path):
    raw = Path(path).read_bytes()
    start = 8 + struct.unpack("<Q", raw[:8])[0]
    return {
        name: np.frombuffer(raw[start:][slice(*t["data_offsets"])], "<f4").reshape(t["shape"])
        for name, t in json.loads(raw[8:start]).items()
        if name != "__metadata__"
    }


def newton_schulz(g, schedule=QUINTIC, rounded=lambda x: x, factor=1):
    """The plain recurrence in the type of `g`, with each stored matrix passed through `rounded`."""
    tall = g.shape[0] > g.shape[1]
    x = g.T if tall else g
    x = rounded((x / (factor * np.linalg.norm(x.astype(np.float64)))).astype(g.dtype))
    for a, b, c in schedule:
        gram = rounded(x @ x.T)
        x = rounded(a * x + rounded(b * gram + c * gram @ gram) @ x)
    return np.ascontiguousarray(x.T if tall else x)


def gaussian(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)
