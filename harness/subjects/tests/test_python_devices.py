"""--device torch:NAME and jax:NAME, on the CPU and on the accelerator of stand_in.py."""

import json
import sys
from pathlib import Path

import pytest
from support import assert_refused, muonbench, needs_pytorch

KERNELS = Path(__file__).with_name("device_kernels.py")
STAND_IN = f"--device torch:standin --preload {KERNELS.with_name('stand_in.py')} --threads 1"
TRUNCATES = "this device truncates fp32 operands to 10 bits"


def on_stand_in(words, **habits):
    return muonbench(f"{words} {STAND_IN} --json -", env={"STAND_IN": json.dumps(habits)})


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run --device torch", "needs the library's name for a device"),
        ("run --device jax:", "needs the library's name for a device"),
        ("run --device torch:0", "needs the library's name for a device"),
        ("run --device torch:xpu:one", "as in torch:xpu:0"),
        ("run --device torch:cuda:256", "needs a device's number"),
        ("run --device xpu", "torch:NAME"),
        ("run --device torch:npu --impl pytorch --preload absent.py", "there is no such file"),
        ("devices --device torch:npu --preload torch_absent", "there is no module torch_absent"),
        ("coeffs rank --input gaussian --shape 8x8 --device jax:cpu", "our own kernels"),
    ],
)
def test_bad_names_and_flags_are_refused(words, cause):
    assert_refused(muonbench(words), cause)


def test_a_python_without_the_library_has_no_such_device():
    Path("bare").write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    Path("bare").chmod(0o755)
    Path("numpy").symlink_to(Path(pytest.importorskip("numpy").__file__).parent)
    outcome = muonbench("devices --device torch:cpu --python ./bare", env={"PYTHONPATH": "."})
    assert_refused(outcome, "has no torch", code=3)


@needs_pytorch
@pytest.mark.parametrize(
    ("words", "cause", "code"),
    [
        ("run --device torch:absent --impl pytorch", "finds no absent device", 3),
        ("check --device jax:cpu:3", "finds only 1", 3),
        ("run --device jax:cpu", "our own kernels cannot run on jax:cpu", 2),
        ("run --device jax:cpu --impl plain.py:f", "works on numpy arrays", 2),
    ],
)
def test_nothing_runs_in_the_name_of_a_device_that_it_is_not_on(words, cause, code):
    Path("plain.py").write_text("def f(g):\n    return g\n")
    assert_refused(muonbench(words), cause, code)


@needs_pytorch
@pytest.mark.parametrize("library", ["torch", "jax"])
def test_the_verdicts_are_those_of_a_plain_check(library):
    outcome = muonbench(
        f"check --device cpu,{library}:cpu --impl {KERNELS}:right,{KERNELS}:step_short "
        "--shape 24x40 --probes range,schedule --json -",
        env={"KERNELS_IN": library},
    )
    found = {"cpu": [], f"{library}:cpu": []}
    for case in outcome.cases:
        found[case["device"]].append((case["impl"], case["status"], case["reason"]))
    assert outcome.code == 1 and found["cpu"] == found[f"{library}:cpu"]
    failing = {impl for impl, status, _ in found["cpu"] if status != "pass"}
    assert failing == {"device_kernels.py:step_short"}
    assert library in outcome.report["context"]["libraries"]


@needs_pytorch
def test_a_result_that_has_left_its_device_fails():
    words = f"run --impl {KERNELS}:leaves_the_device --shape 4x9,5x9 --no-timing"
    two_cpus = {"KERNELS_IN": "jax", "XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    for outcome in (
        on_stand_in(words),
        muonbench(f"{words} --device jax:cpu:1 --json -", env=two_cpus),
    ):
        moved, converted = (case["reason"].lower() for case in outcome.cases)
        assert outcome.statuses == ["fail", "fail"]
        assert "the result is on cpu" in moved and "of type ndarray" in converted


@needs_pytorch
def test_queued_work_is_timed_and_a_vendors_kernel_gets_a_score():
    Path("mine.toml").write_text(
        'scored = true\n[[sweep]]\nkernel = "sgd"\nshape = 100\nmax-time = 0.3\n'
    )
    outcome = on_stand_in(f"run --suite mine.toml --impl {KERNELS}:sgd_with_a_long_queue")
    (case,) = outcome.cases
    assert outcome.code == 0 and min(case["time_ms"]["samples"]) >= 50
    assert outcome.report["score"]["value"] == pytest.approx(1e3 / case["time_ms"]["median"])
    assert case["ceiling"]["gbps"] > 0 and 0 < case["ceiling"]["spread"] < 1
    context = outcome.report["context"]
    assert context["devices"][0]["model"] == "Stand-in 9000"
    assert context["libraries"]["stand_in"] == "1.2.3"


def test_a_kernel_that_does_only_part_of_a_suite_gets_no_score():
    Path("mine.toml").write_text(
        'scored = true\n[[sweep]]\nkernel = ["sgd", "lion"]\nshape = 100\nmax-time = 0.01\n'
    )
    Path("mine.py").write_text(KERNELS.read_text().replace('"torch"', '"numpy"'))
    outcome = muonbench("run --device cpu --suite mine.toml --impl mine.py:sgd --json -")
    assert outcome.statuses == ["pass"] and "score" not in outcome.report


@needs_pytorch
def test_truncated_operands_are_told_from_a_bug():
    words = f"check --impl {KERNELS}:right,{KERNELS}:step_short --shape 48x96 --probes range"
    outcome = on_stand_in(words, operands=[10, "truncated"])
    right, _, short, _ = outcome.cases
    assert TRUNCATES in right["looks_like"] and right["looks_like"].endswith("--dtype tf32")
    assert f"{TRUNCATES}, but that explains an error of only" in short["reason"]
    assert short["looks_like"] == "quintic with 4 steps, not 5"
    assert outcome.code == 1 and right["looks_like"] in outcome.err
    products = outcome.report["context"]["devices"][0]["products"]
    assert products["fp32"]["operands"] == {"bits": 10, "rounding": "truncated"}


@needs_pytorch
def test_a_16_bit_accumulator_is_named_and_a_missing_dtype_is_not_judged():
    words = "run --impl pytorch --kernel ns,muon --shape 48x96 --dtype fp32,bf16 --no-timing"
    outcome = on_stand_in(words, sums=[10, "nearest"], lacks=["bfloat16"])
    assert outcome.statuses == ["fail", "skipped"] * 2
    for case in outcome.cases[::2]:
        assert "rounds fp32 sums to 10 bits, in a 16-bit accumulator" in case["looks_like"]
    for case in outcome.cases[1::2]:
        assert (case["reason"], case["warnings"]) == ("torch:standin has no bf16", ["declined"])


@needs_pytorch
def test_a_class_is_checked_on_a_device_without_bf16_or_fp64():
    words = "check --impl torch.optim:SGD --oracle torch.optim:SGD --probes resume,oracle,dtypes"
    outcome = on_stand_in(words, lacks=["bfloat16"])
    assert outcome.code == 0, outcome.err
    passed = [case["id"] for case in outcome.cases if case["status"] == "pass"]
    assert {"resume", "oracle"} <= {id.split("/")[0] for id in passed}
    assert all("/torch:standin/" in id for id in passed)
