"""Counts in the report, the gate on them, and classes whose formula is unknown."""

import sys
from pathlib import Path

import pytest
from made_reports import GPU, OTHER_CPU, case, save
from support import assert_refused, check, in_one_python, muonbench, needs_pytorch

HERE = Path(__file__).parent
CLASSES = HERE / "costly_optimizers.py"
COUNTS = {
    "state_bytes": 800,
    "peak_bytes": 1200,
    "launches": 30,
    "collectives": 1,
    "bytes_sent": 64,
}
MODEL = '[tensors]\n"embed.weight" = [32, 8]\n"up.{0..2}.weight" = [16, 8]\n"norm.weight" = [8]\n'
ELEMENTS = 32 * 8 + 3 * 16 * 8 + 8
NO_TIME = {"time_ms": None, "yardstick_ms": None}
NUMPY_SGD = """
def sgd(p, g, state, lr, momentum):
    state["buffer"] = momentum * state.get("buffer", 0) + g
    p -= lr * state["buffer"]
def hoarding_sgd(p, g, state, lr, momentum):
    sgd(p, g, state, lr, momentum)
    state["nested"] = [{"old": p.copy(), "view": state["buffer"][:1]}]
"""


def counted(name="a", changes=(), **fields):
    return case(name, **{"counts": COUNTS | dict(changes), "impl_version": "torch 2.9"} | fields)


def compare(base, new, words="", **top):
    save("base.json", base)
    save("new.json", new, **top)
    return muonbench(f"compare base.json new.json --json - {words}")


def comparison(outcome):
    return outcome.cases[0]["comparison"]


@pytest.mark.parametrize("name", COUNTS)
def test_a_rise_of_one_fails_until_it_is_allowed(name):
    old, new = [counted()], [counted(changes={name: COUNTS[name] + 1})]
    outcome = compare(old, new, "--markdown r.md --junit r.xml")
    assert (outcome.code, comparison(outcome)["problem"]) == (4, "costlier")
    message = f"{name} rose from {COUNTS[name]} to {COUNTS[name] + 1}"
    for text in (outcome.err, Path("r.md").read_text(), Path("r.xml").read_text()):
        assert message in text
    others = ",".join(COUNTS.keys() - {name})
    for allowed, code in ((name, 0), ("all", 0), (others, 4)):
        assert compare(old, new, f"--allow-costlier {allowed}").code == code
    assert compare(new, old).code == 0
    assert_refused(compare(old, new, "--allow-costlier memory"), "state_bytes")


@pytest.mark.parametrize(
    ("fields", "words", "devices", "code_if_same"),
    [
        ({"noise": 1}, "", None, 3),
        (NO_TIME, "", None, 0),
        (NO_TIME, "", [OTHER_CPU], 0),
        ({}, "--allow-different-hardware", [OTHER_CPU], 0),
        ({}, "", [OTHER_CPU], 3),
    ],
)
def test_counts_are_compared_where_times_cannot_be(fields, words, devices, code_if_same):
    for launches, code in ((30, code_if_same), (31, 4)):
        new = counted(changes={"launches": launches}, **fields)
        assert compare([counted()], [new], words, devices=devices).code == code


def test_another_machine_must_have_each_counted_case():
    outcome = compare([counted("a"), counted("b")], [counted(**NO_TIME)], devices=[OTHER_CPU])
    assert (outcome.code, outcome.report["gate"]["missing"]) == (4, ["newton_schulz/cpu/b"])


def test_only_counts_that_mean_the_same_are_compared():
    more = {"launches": 99, "peak_bytes": 9999}
    assert compare([counted()], [counted(changes=more, impl_version="jax 0.6")]).code == 0
    for changes, code in ((more, 0), ({"state_bytes": 801}, 4)):
        on_gpu = [counted(changes=changes, device="cuda")]
        assert (
            compare([counted()], on_gpu, "--allow-different-hardware", devices=[GPU]).code == code
        )
    upgraded = compare([counted()], [counted(changes=more, impl_version="torch 3.0")])
    assert upgraded.code == 4 and "the baseline ran torch 2.9" in comparison(upgraded)["detail"]


def test_a_baseline_may_lack_counts_but_a_new_report_may_not_lose_them():
    outcome = compare([case("a")], [counted()])
    assert (outcome.code, comparison(outcome)["counts_compared"]) == (0, False)
    lost = counted(counts=None, warnings=["not_counted"], advice=["scripted"])
    assert compare([counted()], [lost]).code == 3


def test_numpy_gives_only_its_state():
    Path("k.py").write_text(NUMPY_SGD)
    words = f"--kernel sgd --shape 100 --python {sys.executable} --csv r.csv --against k.py:sgd"
    assert check(f"{words} --impl k.py:sgd").code == 0
    outcome = check(f"{words} --impl k.py:hoarding_sgd")
    assert outcome.code == 4 and "state_bytes rose from 400 to 800" in outcome.err
    assert outcome.cases[0]["counts"] == dict.fromkeys(COUNTS) | {"state_bytes": 800}
    assert ",counts_state_bytes," in Path("r.csv").read_text()


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The first row of each run, with whether the run passed."""
    model = tmp_path_factory.mktemp("counts") / "m.toml"
    model.write_text(MODEL)
    script = f"""
import optax, torch
from costly_optimizers import *
def run(impl, fault=None, **flags):
    flags = dict(device="cpu", threads=1, model={str(model)!r}, no_timing=True) | flags
    if fault:
        flags["impl_arg"] = dict(fault=fault, update_freq=40 if fault == "rare" else 1)
    try:
        return muonbench.run(impl, **flags).cases[0] | dict(passed=True)
    except muonbench.CheckError as error:
        return error.report.cases[0] | dict(passed=False)
    except ValueError as error:
        return str(error)
class OddSGD(Plain):
    pass
def broken_adam(learning_rate, b1=0.9, b2=0.999, eps=1e-8):
    return {{}}["missing"]
try:
    muonbench.check(broken_adam, kernel="adam", device="cpu", probes="rate")
except muonbench.CheckError as error:
    factory = sorted({{row["status"] for row in error.report.cases}})
timed = dict(no_timing=False, max_time=0.2)
faults = "buffer tenth rare matrices raises nan still".split()
print(json.dumps({{fault: run(Plain, fault) for fault in faults}} | dict(
    factory=factory,
    bf16=run(torch.optim.AdamW, model=None, shape=4096, dtype="bf16"),
    plain=run(Plain, **timed),
    closure=run(NeedsClosure),
    shape=run(Plain, model=None, shape="3x16x8", dtype="bf16"),
    function=run(sgd, model=None, shape=100),
    same=run(Plain, against=Plain),
    hoarder=run(Hoarder, against=Plain, **timed),
    not_a_class=run(Plain, against=sgd),
    rate=run(Plain, lr=0.1),
    doubt=run(OddSGD),
    adamw=run(torch.optim.AdamW, **timed),
    muon=run(torch.optim.Muon, recipe="pytorch"),
    tight=run(torch.optim.AdamW, memory_budget={17 * ELEMENTS}),
    optax_muon=run(optax.contrib.muon, recipe="optax"),
    optax=run(optax.adagrad, **timed),
)))
"""
    return in_one_python(script, HERE)


@needs_pytorch
def test_counts_are_those_worked_out_on_paper(runs):
    state = 4 * ELEMENTS
    plain = {"state_bytes": state, "peak_bytes": state + 4 * 32 * 8, "launches": 3 * 5}
    plain |= {"collectives": 0, "bytes_sent": 0}
    assert runs["plain"]["counts"] == runs["closure"]["counts"] == plain
    more = {"state_bytes": state + 400, "peak_bytes": plain["peak_bytes"] + 400}
    assert runs["buffer"]["counts"] == plain | more
    now_and_then = {"peak_bytes": state + 40_000, "launches": 16}
    assert runs["tenth"]["counts"] == runs["rare"]["counts"] == plain | now_and_then
    assert runs["shape"]["counts"]["state_bytes"] == 2 * 3 * 16 * 8
    function = {"state_bytes": 400, "peak_bytes": 800, "launches": 4}
    assert runs["function"]["counts"] == plain | function
    assert runs["adamw"]["counts"]["state_bytes"] == 2 * state + 5 * 4  # with each step count
    optax = runs["optax"]["counts"]
    assert optax["state_bytes"] == state <= optax["peak_bytes"] and optax["collectives"] is None


@needs_pytorch
def test_a_class_of_unknown_formula_is_timed_and_never_reads_as_verified(runs):
    for row in (runs["plain"], runs["optax"]):
        assert (row["passed"], row["kernel"], row["status"]) == (True, "unknown", "unverified")
        assert row["time_ms"]["median"] > 0 and row["reason"] == "its formula was not judged"
    assert (runs["doubt"]["passed"], runs["doubt"]["status"]) == (False, "unverified")
    assert "--lr needs a formula" in runs["rate"]


@needs_pytorch
@pytest.mark.parametrize(
    ("fault", "status", "cause"),
    [("raises", "error", "late"), ("nan", "fail", "NaN"), ("still", "fail", "no parameter")],
)
def test_a_broken_class_does_not_pass(runs, fault, status, cause):
    row = runs[fault]
    assert (row["passed"], row["status"], row["counts"]) == (False, status, None)
    assert cause in row["reason"]


@needs_pytorch
def test_a_list_that_does_not_fit_is_not_counted(runs):
    row = runs["tight"]
    assert (row["status"], row["counts"]) == ("pass", None) and "not_counted" in row["warnings"]


@needs_pytorch
def test_a_factory_that_raises_fails_its_check(runs):
    assert runs["factory"] == ["fail"]


@needs_pytorch
def test_a_run_says_when_rounding_hides_the_second_beta(runs):
    assert "beta2_not_judged" in runs["bf16"]["warnings"]
    assert "beta2_not_judged" not in runs["adamw"]["warnings"]


@needs_pytorch
def test_a_class_for_matrices_gets_those_of_a_model(runs):
    assert runs["muon"]["status"] == runs["optax_muon"]["status"] == "pass"
    for row in (runs["matrices"], runs["muon"]):
        assert row["passed"] and "tensors_left_out" in row["warnings"]
        assert row["counts"]["state_bytes"] == 4 * 3 * 16 * 8


@needs_pytorch
def test_the_paired_gate_takes_such_classes(runs):
    assert runs["same"]["passed"] and runs["same"]["comparison"]["counts_compared"]
    found = runs["hoarder"]["comparison"]
    assert found["problem"] == "costlier" and found["ratio"] > 0
    assert "is no optimizer class" in runs["not_a_class"]


@needs_pytorch
def test_a_collective_for_each_tensor_fails_the_gate_on_ranks():
    Path("m.toml").write_text(MODEL)
    words = f"--ranks 2 --placement sharded --impl {CLASSES}:Chatty --against {CLASSES}:Plain"
    outcome = muonbench(f"run --device cpu --model m.toml --max-time 0.1 --json - {words}")
    assert outcome.code == 4 and "collectives rose from 2 to 6" in outcome.err
    (row,) = outcome.cases
    assert "/placement=sharded/ranks=2/" in row["id"] and row["comparison"]["ratio"] > 0
    for counts in (row["counts"], row["against"]["counts"]):
        assert (counts["state_bytes"], counts["bytes_sent"]) == (4 * ELEMENTS / 2, 4 * 55)


@needs_pytorch
def test_reports_of_check_on_ranks_can_be_compared():
    words = "check --device cpu --threads 2 --probes sharded --ranks 2 --placement sharded"
    for fault in ("", "each"):
        Path("k.py").write_text(CLASSES.read_text().replace('fault=""', f'fault="{fault}"'))
        assert muonbench(f"{words} --impl k.py:Plain --json r{fault}.json").code == 0
    assert muonbench("compare r.json r.json").code == 0
    outcome = muonbench("compare r.json reach.json")
    assert outcome.code == 4 and "collectives rose from 2 to 5" in outcome.out


def test_only_a_class_runs_on_ranks():
    assert_refused(check("--shape 4 --ranks 2"), "torch.optim.Optimizer class")
