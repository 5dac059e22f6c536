"""--impl takes modules, optimizer classes and optax factories as they are."""

import os
import shlex
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from support import ROOT, assert_refused, check, in_one_python, muonbench, needs_pytorch

CLASSES = ROOT / "cli/tests/optimizer_classes.py"
PYTHON = os.environ.get("MUONBENCH_PYTHON", sys.executable)
NS = """
from .rows import A, B, C
import numpy as np
def f(g, steps=5, gain=1):
    x = g / np.linalg.norm(g.astype(float)).astype(g.dtype)
    for _ in range(steps):
        gram = x @ x.T
        x = A * x + (B * gram + C * gram @ gram) @ x
    return gain * x
"""


@pytest.fixture(autouse=True)
def a_package(monkeypatch, in_a_scratch_folder):
    monkeypatch.setenv("MUONBENCH_PYTHON", PYTHON)
    Path("mylib").mkdir()
    Path("mylib/__init__.py").write_text("from .ns import f\n")
    Path("mylib/rows.py").write_text("A, B, C = 3.4445, -4.7750, 2.0315\n")
    Path("mylib/ns.py").write_text(NS)


@cache
def has(package):
    code = f"import importlib.util as u; exit(u.find_spec('{package}') is None)"
    return subprocess.run([PYTHON, "-c", code], check=False).returncode == 0


def checked(words):
    return muonbench(f"check --device cpu --threads 1 --skip large --json - --impl {words}")


def failed_probes(outcome):
    return {case["probe"] for case in outcome.cases if case["status"] == "fail"}


@pytest.mark.parametrize("name", ["mylib.ns:f", "mylib:f", "mylib:ns.f", "mylib/ns.py:f"])
def test_code_in_a_package_loads_with_its_relative_imports(name):
    assert check(f"--shape 8x16 --coeffs simple --impl {name}").statuses == ["pass"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("mylob.ns:f", "there is no module mylob.ns"),
        ("mylib.ns:g", "has no attribute 'g'"),
        ("mylib.ns:f --impl-arg gian=1", "no parameter gian; it has g, steps, gain"),
        ("mylib.ns:f --impl-arg gain", "expected NAME=VALUE"),
        ("mylib.ns:f --impl-arg gain=1 --impl-arg gain=2", "'gain' is given twice"),
    ],
)
def test_a_wrong_name_is_bad_input(words, cause):
    assert_refused(check(f"--shape 8x16 --impl {words}"), cause)
    assert_refused(checked(words), cause)


def test_a_missing_dependency_is_not_taken_for_a_missing_module():
    Path("needy.py").write_text("import absent_library\n")
    (case,) = check("--shape 8x16 --impl needy:f").cases
    assert case["status"] == "error" and "absent_library" in case["reason"]


def test_an_argument_reaches_a_function_and_its_name():
    words = "--shape 8x16 --coeffs simple --impl builtin,mylib:f --impl-arg gain=2.0"
    ours, doubled = check(words).cases
    assert (ours["status"], doubled["impl"]) == ("pass", "mylib:f(gain=2.0)")
    assert "scaled by 2" in doubled["looks_like"]
    assert "--impl-arg was ignored" in check("--shape 8x16 --impl-arg gain=2").err
    fixed = checked("mylib:f --coeffs simple --impl-arg steps=5 --probes range,schedule")
    assert {case["steps"] for case in fixed.cases} == {5}


@needs_pytorch
def test_adamw_passes_and_what_was_mapped_is_said():
    outcome = checked("torch.optim:AdamW --impl-arg foreach=true")
    assert outcome.code == 0 and set(outcome.statuses) == {"pass"}
    assert {case["dtype"] for case in outcome.cases} == {"fp32", "bf16", "fp16"}
    assert (
        "--adam-eps to eps" in outcome.err and "not varied: amsgrad, maximize, capt" in outcome.err
    )


@needs_pytorch
def test_adam_given_as_adamw_fails_with_its_decay_named():
    outcome = checked("torch.optim:Adam --kernel adamw --dtype fp32 --probes decay")
    assert outcome.code == 1 and "decay" in failed_probes(outcome)
    assert (
        "coupled" in outcome.err.split("decay     FAIL")[1].split("looks like:")[1].split("\n")[0]
    )


@needs_pytorch
def test_run_takes_the_kernel_and_the_defaults_from_the_class():
    outcome = muonbench(
        f"run --device cpu --shape 4096 --max-time 0.02 --json - --impl builtin,{CLASSES}:Logged"
    )
    assert outcome.statuses == ["pass", "pass"] and outcome.cases[1]["time_ratio"] > 0
    assert all(c["kernel"] == "adamw" and "/lr=0.5" in c["id"] for c in outcome.cases)
    assert "--betas to betas" in outcome.err


@needs_pytorch
def test_an_argument_for_a_mapped_setting_fixes_it():
    (case,) = check("--shape 64 --impl torch.optim:SGD --impl-arg momentum=0.25").cases
    assert case["status"] == "pass" and "momentum=0.25" in case["id"].split("/")
    both = check("--shape 64 --impl torch.optim:SGD --impl-arg momentum=0.25 --momentum 0.5")
    assert_refused(both, "--momentum contradicts")


@needs_pytorch
def test_a_muon_matches_a_recipe_with_its_own_numbers():
    outcome = checked(f"{CLASSES}:Muon")
    assert (outcome.code, failed_probes(outcome)) == (0, set())
    assert (
        "matches pytorch, with its own --lr 0.01 --weight-decay 0.0 --momentum 0.9" in outcome.err
    )
    assert "--momentum to mu" in outcome.err and "--nesterov (no argument)" in outcome.err
    assert "Pass --recipe pytorch to pin" in outcome.err.splitlines()[-1]


@needs_pytorch
def test_a_class_is_known_by_whole_words_and_a_guess_is_no_ground_for_a_failure():
    script = """
import torch
from optimizer_classes import SignSGD, with_fault

def outcome(kind, **flags):
    try:
        return muonbench.check(kind, device="cpu", **{"probes": "decay"} | flags).cases[0]["kernel"]
    except (ValueError, muonbench.CheckError) as error:
        return str(error)

def named(name, base):
    return type(name, (base,), {})

print(json.dumps([
    outcome(torch.optim.ASGD, probes="resume"),
    outcome(SignSGD),
    outcome(named("SGDFused", SignSGD)),
    outcome(named("MyAdamW", named("Lion", torch.optim.AdamW))),
    outcome(with_fault("refuses_decay")),
    outcome(with_fault("refuses_decay"), probes="decay,zeros", weight_decay=0),
    outcome(with_fault("compiled"), probes="decay"),
    outcome(with_fault("compiled"), probes="compiled", dtype="fp32"),
]))
"""
    averaged, sign, claimed, own_name, refusing, plain, eager, compiled = in_one_python(
        script, CLASSES.parent
    )
    assert averaged == "unknown"
    assert "its name suggests sgd, but it computes something else" in sign
    assert "cases fail" in claimed and "cases fail" in compiled
    assert refusing.startswith("Not checked: weight decay")
    assert own_name == plain == eager == "adamw"


@needs_pytorch
def test_a_muon_in_fp32_is_held_to_fp32():
    outcome = check(f"--shape 16x24 --impl {CLASSES}:Muon --impl-arg how=fp32")
    assert [(case["status"], case["dtype"]) for case in outcome.cases] == [("pass", "fp32")]


@needs_pytorch
def test_where_no_recipe_matches_the_difference_is_named():
    outcome = check(f"--shape 16x24 --impl {CLASSES}:Muon --impl-arg how=unclamped")
    assert outcome.code == 1 and "none matches; the nearest is" in outcome.err
    assert "it matches with --scale unit_rms_norm;" in outcome.err
    unknown = check(f"--shape 16x24 --impl {CLASSES}:Muon --impl-arg how=rolled")
    assert unknown.code == 1 and "differs: " in unknown.err and "it matches" not in unknown.err


@needs_pytorch
@pytest.mark.parametrize(("how", "probe"), [("one_norm", "batch"), ("scale_of_window", "filter")])
def test_a_class_gets_several_parameters_and_a_real_filter(how, probe):
    outcome = checked(f"{CLASSES}:Muon --impl-arg how={how} --recipe pytorch --probes batch,filter")
    assert failed_probes(outcome) == {probe}
    first = next(case for case in outcome.cases if case["status"] == "fail")
    (again,) = muonbench("", *shlex.split(first["run_command"])[1:], "--json", "-").cases
    assert (again["id"], again["reason"]) == (first["id"], first["reason"])


@needs_pytorch
def test_pytorchs_muon_loses_its_momentum_in_bf16_without_nesterov():
    outcome = checked("torch.optim:Muon --probes nesterov,schedule,filter")
    if not outcome.cases[0]["impl_version"].startswith(("torch 2.10.", "torch 2.13.")):
        pytest.skip("the fault is known in PyTorch 2.10 and 2.13")
    assert "filter    not run" in outcome.err and "Not checked" not in outcome.err
    assert "recipe:     matches pytorch\n" in outcome.err
    failed = [case["run_command"] for case in outcome.cases if case["status"] == "fail"]
    assert failed and all("--no-nesterov" in c and "--param-dtype bf16" in c for c in failed)


@pytest.mark.parametrize(
    ("name", "recipe"),
    [
        ("optax:adamw", None),
        ("optax.contrib:muon", "optax"),
        ("timm.optim:Muon", "timm"),
        ("heavyball:Muon", "heavyball"),
        ("pytorch_optimizer:Muon", "pytorch"),
        ("lion_pytorch:Lion", None),
    ],
)
def test_other_libraries(name, recipe):
    package = name.replace(":", ".").split(".")[0]
    if not has(package):
        pytest.skip(f"{PYTHON} has no {package}")
    outcome = check(f"--shape 40x24,3x16x24 --weight-decay 0.5 --eager --impl {name}")
    assert [(case["status"], case["recipe"]) for case in outcome.cases] == [("pass", recipe)] * 2
