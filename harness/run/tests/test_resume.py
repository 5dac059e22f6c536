"""`run --resume`."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import PROGRAM, assert_refused, muonbench

SHAPES = ",".join(f"2x{cols}" for cols in range(2, 62))
SWEEP = f"run --device cpu --threads 1 --shape {SHAPES} --no-timing"
SMALL = "run --device cpu --shape 8 --steps 1,2 --json r.json"
WAITS_FOR_GO = """
import pathlib, time
def ns(g):
    pathlib.Path("called").touch()
    while not pathlib.Path("go").exists():
        time.sleep(0.01)
    return g.copy()
"""


def stop_midway(flags, partial, how):
    """The table overflows a small pipe that nobody reads, so the sweep cannot end first."""
    words = f"{SWEEP} {flags}".split()
    process = subprocess.Popen([PROGRAM, *words], stdout=subprocess.PIPE, pipesize=4096)
    while not Path(partial).exists() or Path(partial).read_text().count("\n") < 4:
        assert process.poll() is None
        time.sleep(0.002)
    process.send_signal(how)
    process.communicate()
    return process.returncode


def cases():
    return json.loads(Path("r.json").read_text())["cases"]


@pytest.fixture(scope="module")
def whole():
    return muonbench(f"{SWEEP} --json -").cases


@pytest.mark.parametrize(("how", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_sweep_ends_as_if_it_had_not_stopped(whole, how, code):
    assert stop_midway("--json r.json --html r.html", "r.html.partial", how) == code
    earlier = Path("r.json.partial" if how == signal.SIGKILL else "r.json")
    # A mark shows that the first case is kept, and not run again.
    earlier.write_text(earlier.read_text().replace('"looks_like":null', '"looks_like":"kept"', 1))
    outcome = muonbench(f"{SWEEP} --json r.json --html r.html --resume")
    assert "of 60 cases are done" in outcome.err and outcome.err.count("\n") == 1
    assert cases() == [whole[0] | {"looks_like": "kept"}, *whole[1:]]
    assert sorted(os.listdir()) == ["r.html", "r.json"]


def test_a_stopped_race_keeps_its_times_and_is_resumed_whole():
    Path("k.py").write_text(WAITS_FOR_GO)
    words = "run --device cpu --shape 8 --max-time 0.05 --no-verify --impl builtin,k.py:ns"
    words += f" --json r.json --python {sys.executable}"
    process = subprocess.Popen([PROGRAM, *words.split()], stdout=subprocess.DEVNULL)
    while not Path("called").exists():
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    ours, theirs = cases()
    assert theirs["time_ms"] is None and "interrupted" in theirs["warnings"]
    assert ours["time_ms"]["median"] > 0 and "interrupted" in ours["warnings"]

    Path("go").touch()
    assert "0 of 2 cases are done" in muonbench(f"{words} --resume").err
    ours, theirs = cases()
    assert theirs["time_ratio"] > 0 and "interrupted" not in ours["warnings"]


def test_an_interrupt_without_json_leaves_the_partial_file():
    assert stop_midway("--csv r.csv", "r.csv.partial", signal.SIGINT) == 130
    assert "resuming r.csv.partial" in muonbench(f"{SWEEP} --csv r.csv --resume").err
    assert Path("r.csv").read_text().count("\n") == 61 and os.listdir() == ["r.csv"]


def test_a_kept_failure_still_sets_the_exit_code():
    words = f"{SMALL} --no-timing --max-polar-error 1e-9 --resume"
    assert "nothing to resume" in muonbench(words).err
    outcome = muonbench(words)
    assert outcome.code == 1 and "2 of 2 cases are done" in outcome.err


@pytest.mark.parametrize("mode", ["--dry-run", "--no-verify --no-timing"])
def test_what_another_mode_left_undone_is_run(mode):
    muonbench(f"{SMALL} {mode}")
    assert "0 of 2 cases are done" in muonbench(f"{SMALL} --no-timing --resume").err
    assert [case["status"] for case in cases()] == ["pass", "pass"]


def test_a_model_is_still_given_as_a_multiple_of_adamw():
    Path("m.toml").write_text('[tensors]\n"a.weight" = [8, 9]\n')
    words = "run --device cpu --model m.toml --max-time 0.01 --json r.json --kernel adamw"
    muonbench(words)
    assert "1 of 1 cases are done" in muonbench(f"{words} --resume").err
    muonbench(f"{words},lion --resume")
    adamw, lion = cases()
    ratio = lion["time_ms"]["median"] / adamw["time_ms"]["median"]
    assert lion["adamw_ratio"] == pytest.approx(ratio)


def test_a_gate_that_finished_starts_afresh():
    muonbench(f"{SMALL} --no-timing")
    Path("base.json").write_bytes(Path("r.json").read_bytes())
    outcome = muonbench(f"{SMALL} --no-timing --baseline base.json --max-polar-error 1e-9 --resume")
    assert outcome.code == 1 and "nothing to resume" in outcome.err


def test_another_run_is_refused_and_left_whole():
    muonbench(f"{SMALL} --no-timing")
    before = Path("r.json").read_text()
    assert_refused(muonbench(f"{SMALL} --seed 1 --resume"), "not in this sweep")
    assert_refused(muonbench(f"{SMALL} --threads 77 --resume"), "it was measured on")
    assert_refused(muonbench("run --resume --json -"), "needs the file")
    assert Path("r.json").read_text() == before
    Path("r.json").write_text(before.replace('"commit":"', '"commit":"other'))
    assert_refused(muonbench(f"{SMALL} --resume"), "measured by muonbench other")


def test_a_users_cases_are_kept_only_while_what_they_loaded_is_the_same():
    Path("k.py").write_text("def f(g):\n    import inner\n    return inner.f(g)")
    Path("inner.py").write_text("def f(g): return g.copy()")
    words = f"--steps 0 --normalize none --impl k.py:f --python {sys.executable} --json r.json"
    assert stop_midway(words, "r.json.partial", signal.SIGINT) == 130
    stopped = Path("r.json").read_text()
    outcome = muonbench(f"{SWEEP} {words} --resume")
    assert outcome.code == 0 and ": 0 of 60" not in outcome.err
    assert "inner.py" not in Path("r.json").read_text()

    Path("r.json").write_text(stopped)
    Path("inner.py").write_text("def f(g): return -g if g.shape == (2, 2) else g.copy()")
    outcome = muonbench(f"{SWEEP} {words} --resume")
    assert outcome.code == 1 and ": 0 of 60" in outcome.err
