"""Any optimizer class is checked against itself, or against its user's oracle."""

import os
import subprocess
from pathlib import Path

import pytest
from support import assert_refused, in_one_python, muonbench, needs_pytorch

pytestmark = needs_pytorch
HERE = Path(__file__).parent
TWINS = "resume,lists,strides,missing,groups,scheduler,overflow,arguments"
# The class and its fault, and the probe that must find it.
FAULTS = {
    "Momentum forgets": "resume",
    "Momentum forgets_peaks": "resume",
    "Momentum cancelled_by_empty": "lists",
    "Momentum first_groups_rate": "groups",
    "Momentum drops_the_tail": "lists",
    "Momentum ignores_strides": "strides",
    "Momentum keeps_its_rate": "scheduler",
    "Momentum swaps_weights": "oracle",
    "AdamW one_clock": "missing",
    "AdamW one_rate": "groups",
    "AdamW steps_on_overflow": "overflow",
    "AdamW packed_without_zero": "drift",
    "AdamW packed_with_even_variance": "drift",
    "AdamW truncates": "drift",
    "AdamW one_seed": "drift",
}
CRASHES = {"Momentum crashes_on_empty": "lists", "Momentum crashes_on_switch": "arguments"}
REFUSALS = {
    "Momentum refuses_groups": "groups,missing",
    "Momentum refuses_values": "arguments",
    "AdamW refuses_bf16": "zeros,resume",
}
RIGHT = {
    "Momentum plain": f"{TWINS},compiled,oracle",
    "Momentum random": TWINS,
    "Momentum clips": TWINS,
    "AdamW plain": "missing,groups,overflow,drift",
    "AdamW packed": "lists,drift",
    "AdamW stochastic": "lists,drift",
}
OF_PYTORCH = ["Adafactor", "Adagrad", "ASGD", "NAdam", "Rprop"]


@pytest.fixture(scope="module")
def reports():
    script = f"""
import functools, faulty_classes, torch

def report(kind, probes):
    oracle = faulty_classes.plain_momentum if "oracle" in probes else None
    try:
        done = muonbench.check(kind, device="cpu", threads=1, probes=probes, oracle=oracle)
    except muonbench.CheckError as error:
        return {{"passed": False, "text": error.report.text, "cases": error.report.cases}}
    return {{"passed": True, "text": done.text, "cases": done.cases}}

all = {{name: report(getattr(torch.optim, name), {TWINS!r}) for name in {OF_PYTORCH!r}}}
all["Idle"] = report(faulty_classes.Idle, "resume")
all["SlowAdamW"] = report(faulty_classes.SlowAdamW, "resume,scheduler,compiled")
all["LBFGS"] = report(torch.optim.LBFGS, "resume")  # it needs a closure
for name, probes in {FAULTS | CRASHES | REFUSALS | RIGHT!r}.items():
    kind, how = name.split()
    all[name] = report(functools.partial(getattr(faulty_classes, kind), how=how), probes)
print(json.dumps(all))
"""
    return in_one_python(script, HERE)


def checked(words):
    return muonbench(f"check --device cpu --threads 1 --impl {HERE}/faulty_classes.py:{words}")


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_fails_by_its_result(reports, name):
    failed = [case for case in reports[name]["cases"] if case["status"] == "fail"]
    assert failed and "assert" in failed[0]["script"], reports[name]["text"]


@pytest.mark.parametrize("name", [*RIGHT, *OF_PYTORCH, "LBFGS", "SlowAdamW"])
def test_a_right_class_passes(reports, name):
    assert reports[name]["passed"], reports[name]["text"]


@pytest.mark.parametrize("name", CRASHES)
def test_a_crash_on_legal_use_fails_with_a_script_of_one_tensor(reports, name):
    script = next(case for case in reports[name]["cases"] if case["status"] == "fail")["script"]
    assert script.endswith("opt.step()\n") and "p[" not in script and "for " not in script


@pytest.mark.parametrize(
    ("name", "flag"),
    [("Momentum refuses_groups", "--skip groups"), ("AdamW refuses_bf16", "--dtype fp32")],
)
def test_a_refusal_is_not_judged(reports, name, flag):
    report = reports[name]
    assert not report["passed"] and f"Pass {flag} to accept" in report["text"]
    assert {case["status"] for case in report["cases"]} == {"pass", "skipped"}


def test_a_value_that_we_invented_and_it_refuses_is_no_case(reports):
    report = reports["Momentum refuses_values"]
    assert report["passed"] and "not taken:  beta=0.375, peaks=true" in report["text"]
    assert [case["id"].split("/")[1] for case in report["cases"]] == ["lr=0.005"]


def test_a_row_gives_the_true_size_of_its_run(reports):
    row = next(case for case in reports["Rprop"]["cases"] if case["id"].startswith("lists/many"))
    assert (row["shape"], row["elements"], row["iterations"]) == (None, 260 * 32, 2)


def test_what_is_no_fault_of_an_unknown_formula_is_said(reports):
    text = reports["Momentum clips"]["text"]
    assert "its tensors depend on each other" in text
    assert "The formula of" in text.splitlines()[-1]
    assert "was not judged" not in reports["Momentum plain"]["text"]


def test_a_class_that_does_nothing_agrees_with_itself_and_does_not_pass(reports):
    assert not reports["Idle"]["passed"] and "no parameter moves" in reports["Idle"]["text"]


def test_the_script_shows_the_fault_without_muonbench():
    outcome = checked("Momentum --impl-arg how=forgets --probes resume --json -")
    assert outcome.code == 1 and outcome.cases[0]["kernel"] == "unknown"
    script = outcome.cases[0]["script"]
    assert len([line for line in script.splitlines() if line]) <= 25
    # The same script passes once the fault is gone.
    both = f"{script.replace('forgets', 'plain')}\nprint('right')\n{script}"
    done = subprocess.run(
        [os.environ["MUONBENCH_PYTHON"], "-B", "-c", both], capture_output=True, text=True
    )
    assert done.stdout == "right\n" and "AssertionError: they differ by" in done.stderr


def test_a_crash_costs_one_probe():
    outcome = checked("Momentum --impl-arg how=crashes_on_loading --probes resume,strides")
    assert outcome.code == 1 and "the worker crashed" in outcome.out
    assert "strides   pass" in outcome.out


def test_an_argument_that_is_needed_is_asked_for():
    assert_refused(checked("Needy"), "pass --impl-arg rank=VALUE")
    assert_refused(checked("Wrapper"), "its first argument is model")
