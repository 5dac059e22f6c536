"""A flag that does nothing is never passed over in silence."""

import sys
from pathlib import Path

import numpy as np
import pytest
from support import DATA, assert_refused, check, gaussian, muonbench, verify


@pytest.mark.parametrize(
    ("words", "flag"),
    [
        ("--kernel adamw --decay coupled", "decay"),
        ("--kernel lion --adam-eps 1e-6", "adam-eps"),
        ("--kernel sgd --coeffs simple", "coeffs"),
        ("--kernel muon --betas 0.8", "betas"),
        ("--kernel muon --fallback-lr 0.1", "fallback-lr"),
        ("--lr 0.1", "lr"),
        ("--normalize aol --norm-factor 1.02", "norm-factor"),
        ("--partition-dim 1", "partition-dim"),
        ("--input g.npy", "shape"),
    ],
)
def test_one_that_applies_to_no_case_is_named(words, flag):
    np.save("g.npy", gaussian(4, 6))
    outcome = check(f"--shape 4x6 {words}")
    assert outcome.statuses == ["pass"]
    assert outcome.err.count("was ignored") == 1 and f"--{flag} was ignored" in outcome.err


def test_one_that_applies_to_some_cases_is_not():
    outcome = check("--shape 4x6 --kernel ns,adamw,sgd --eps 1e-6 --adam-eps 1e-6 --decay coupled")
    assert outcome.code == 0 and "ignored" not in outcome.err


def test_a_setting_that_a_users_kernel_would_not_be_tested_with_is_refused():
    files = DATA / "peers/trajectory.safetensors", DATA / "peers/adamw.safetensors"
    assert_refused(verify(*files, "--kernel adamw --eps 1e-6"), "--adam-eps")
    Path("k.py").write_text("def f(g): return g")
    outcome = check("--impl k.py:f --kernel ns --shape 4 --lr 0.1 --python", sys.executable)
    assert_refused(outcome, "--lr would not be tested on your kernel")


@pytest.mark.parametrize(
    ("words", "flag"),
    [
        ("--no-verify --response", "response"),
        ("--min-time 1", "min-time"),
        ("--dry-run --save s", "save"),
    ],
)
def test_one_that_the_mode_has_no_use_for_is_named(words, flag):
    assert f"--{flag} was ignored" in check(f"--shape 4 {words}").err


def test_train_warns_too():
    trained = muonbench("train --kernel lion --lr 0.01 --iterations 2 --seeds 1 --momentum 0.5")
    assert trained.code == 0 and "--momentum was ignored" in trained.err


def test_a_setting_given_twice():
    outcome = check("--kernel adamw --shape 4 --lr 0.1 --lr 0.2")
    assert "--lr was given more than once" in outcome.err and "lr=0.2" in outcome.cases[0]["id"]
    assert "--csv was given more than once" in check("--shape 4 --csv a --csv b").err


def test_a_limit_that_applies_to_no_case_is_refused():
    limited = "--kernel adamw --max-polar-error 1e-9"
    assert_refused(check(f"{limited} --shape 4"), "on any of these cases")
    assert_refused(muonbench(f"check {limited}"), "on any of these cases")


@pytest.mark.parametrize(
    ("words", "note"),
    [
        ("--recipe megatron --shape 48x32", "nothing is split: only a --model has the sizes"),
        ("--model gpt2-small --split qkv+swiglu", "gpt2-small has no weight for the swiglu split"),
        ("--kernel lion --model gpt2-small --dtype bf16", "steps a --model in fp32"),
        ("--kernel lion --shape 8 --input cond:10", "gets gaussian instead"),
        ("--variant gram --restarts 3+9", "the restart before step 9 does nothing"),
    ],
)
def test_part_of_a_setting_that_does_nothing_is_named(words, note):
    said = muonbench(f"run --device cpu --dry-run {words}").err.splitlines()
    assert len(said) == 1 and note in said[0]


def test_a_suites_length_is_not_made_a_square():
    cases = check("--suite ci --kernel ns --dry-run").cases
    assert cases and max(case["elements"] for case in cases) < 1 << 26


@pytest.mark.parametrize("flag", ["--python python3", "--impl-timeout 5"])
def test_a_flag_for_an_impl_needs_one(flag):
    for command in ("run --shape 4", "check --kernel sgd"):
        assert_refused(muonbench(f"{command} {flag}"), "needs an --impl")
    outcome = check(f"--shape 4 --impl builtin {flag}")
    assert outcome.code == 0 and f"{flag.split()[0]} was ignored" in outcome.err
