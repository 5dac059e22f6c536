"""The code of --emit: it is what was scored, and real libraries give the error that it promised."""

import json
import os
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import (
    DATA,
    assert_refused,
    bf16,
    gaussian,
    muonbench,
    needs_pytorch,
    newton_schulz,
    read_safetensors,
)
from test_coeffs_matrices import found

MOMENTUM = DATA / "momentum.safetensors"
PYTHON = os.environ.get("MUONBENCH_PYTHON")


def emit(words, path="code.py"):
    outcome = muonbench(f"coeffs {words}")
    assert outcome.code == 0, outcome.err
    Path(path).write_text(outcome.out)
    return outcome.out


def rows_of(words):
    emit(f"{words} --emit python")
    return [list(row) for row in runpy.run_path("code.py")["coefficients"]]


def needs(module):
    probe = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec('{module}'))"
    is_there = PYTHON and subprocess.run([PYTHON, "-c", probe]).returncode == 0
    return pytest.mark.skipif(not is_there, reason=f"MUONBENCH_PYTHON has no {module}")


def assert_promises_are_kept(library, studies, step, scales=(1,)):
    """`step` is Python that defines step(code, matrices), which gives the first updates."""
    matrices = read_safetensors(MOMENTUM)
    np.savez("g.npz", **matrices)
    for i, words in enumerate(studies):
        emit(f"{words} --input {MOMENTUM} --emit {library} --json {i}.json", f"{i}.py")
    program = f"""
import numpy, runpy
{step}
for i in range({len(studies)}):
    for scale in {scales}:
        updates = step(f"{{i}}.py", [scale * g for g in numpy.load("g.npz").values()])
        numpy.savez(f"{{i}}-{{scale}}.npz", *updates)
"""
    subprocess.run([PYTHON, "-c", program], check=True)

    for i, words in enumerate(studies):
        study = json.loads(Path(f"{i}.json").read_text())
        promised = (study.get("fitted") or study["recommended"][0])["polar_error"]
        ranks = {matrix["name"]: matrix["rank"] for matrix in study["sample"]}
        for scale in scales:
            errors = []
            for name, update in zip(matrices, np.load(f"{i}-{scale}.npz").values()):
                u, _, vt = np.linalg.svd(matrices[name].astype(np.float64), full_matrices=False)
                rank = ranks[name]
                errors.append(np.linalg.norm(update - u[:, :rank] @ vt[:rank]) / rank**0.5)
            assert np.mean(errors) == pytest.approx(promised, rel=0.02), (words, scale)


# Each library's scale for the shape is divided out again.
TORCH_STEP = """
import torch
def step(code, matrices):
    params = [torch.zeros(g.shape) for g in matrices]
    for param, g in zip(params, matrices):
        param.grad = torch.from_numpy(g)
    names = runpy.run_path(code, {"params": params})
    optimizer = names.get("optimizer") or names["Muon"](params)
    optimizer.step()
    return [p / -optimizer.defaults["lr"] / (SCALE) ** 0.5 for p in params]
"""
OPTAX_STEP = """
import jax.numpy as jnp
def step(code, matrices):
    optimizer = runpy.run_path(code, {"learning_rate": 1.0})["optimizer"]
    grads = [jnp.asarray(g[None] if i % 2 else g) for i, g in enumerate(matrices)]
    updates, _ = optimizer.update(grads, optimizer.init(grads), grads)
    return [-u.squeeze() / max(1, u.shape[-1] / u.shape[-2]) ** 0.5 for u in updates]
"""


@needs_pytorch
def test_pytorch_gives_the_promised_error():
    studies = [
        "rank --only --coeffs quintic",
        "rank --only --coeffs cans",
        "rank --only --coeffs turbo_muon --steps 4",
        "fit --only --coeffs simple",
        "fit --only --coeffs simple --single",
        "fit --only --coeffs simple --normalize schatten4 --dtype fp32 --steps 4",
    ]
    step = TORCH_STEP.replace("SCALE", "max(1, p.size(0) / p.size(1))")
    assert_promises_are_kept("torch", studies, step)
    assert ["torch.optim.Muon(" in Path(f"{i}.py").read_text() for i in (3, 4)] == [False, True]


@needs("optax")
def test_optax_gives_the_promised_error_on_stacks_and_on_small_momentum():
    studies = [
        "rank --only --coeffs polar_express_nanogpt --eps 1e-12",
        "rank --only --coeffs turbo_muon --steps 4",
        "fit --only --coeffs simple --normalize schatten4",
    ]
    assert_promises_are_kept("optax", studies, OPTAX_STEP, scales=(1, 0.001))
    assert not any(" eps=" in Path(f"{i}.py").read_text() for i in range(len(studies)))


@needs("emerging_optimizers")
def test_emerging_optimizers_gives_the_promised_error():
    studies = ["rank --only --coeffs cans", "fit --only --coeffs simple --dtype fp32"]
    assert_promises_are_kept("nvidia", studies, TORCH_STEP.replace("SCALE", "max(p.shape)"))


@needs_pytorch
def test_the_class_resumes_pytorchs_run_with_its_own_rows():
    emit("show quintic --emit torch", "quintic.py")
    emit("show cubic --emit torch", "single.txt")
    emit("show simple --steps 100 --emit torch", "long.py")
    program = """
import copy, torch, long, quintic
def params():
    torch.manual_seed(0)
    made = [torch.randn(shape) for shape in ((24, 8), (8, 16))]
    for p in made:
        p.grad = torch.randn_like(p)
    return made
def resumed(optimizer, state):
    optimizer.load_state_dict(copy.deepcopy(state))
    optimizer = copy.deepcopy(optimizer)
    optimizer.step()
    return torch.cat([p.flatten() for p in optimizer.param_groups[0]["params"]])

theirs = torch.optim.Muon(params(), lr=0.3, momentum=0.8, adjust_lr_fn="match_rms_adamw")
theirs.param_groups[0]["params"][0].grad.neg_()
theirs.step()
state = theirs.state_dict()
expected = resumed(torch.optim.Muon(params()), state)
alike = resumed(long.Muon(params(), coefficients=long.coefficients[:5]), state)
other = resumed(quintic.Muon(params()), state)
assert (alike - expected).norm() < 0.2 * (other - expected).norm() < 0.02 * expected.norm()

ours = quintic.Muon(params())
resumed(ours, state)
assert "ns_coefficients" not in ours.param_groups[0]
assert torch.equal(resumed(torch.optim.Muon(params()), ours.state_dict()), expected)

single = {"params": params()}
exec(open("single.txt").read(), single)
single["optimizer"].load_state_dict(state)
assert single["optimizer"].param_groups[0]["ns_coefficients"] == (1.5, -0.5, 0)
"""
    subprocess.run([PYTHON, "-B", "-c", program], check=True)


@needs_pytorch
def test_the_class_of_a_fitted_set_passes_check():
    emit(f"fit --input {MOMENTUM} --only --coeffs simple --emit torch", "fitted.py")
    outcome = muonbench("check --device cpu --impl fitted.py:Muon")
    assert outcome.code == 0 and "matches pytorch" in outcome.out, outcome.out


@pytest.mark.parametrize(("name", "steps"), [("polar_express", 5), ("turbo_muon", 4), ("cans", 5)])
def test_a_set_is_emitted_as_it_was_ranked(name, steps):
    ranked = emit(f"rank --shape 8x64 --only --coeffs {name} --steps {steps} --emit python")
    assert ranked == emit(f"show {name} --emit python")


def test_a_design_is_emitted_as_it_is_written_and_its_hazard_is_told():
    words = "design --safety 1 --out set.json"
    assert rows_of(words) == json.loads(Path("set.json").read_text())
    assert "warning: no_margin" in muonbench(f"coeffs {words} --emit python").err


@pytest.mark.parametrize(
    ("words", "flags", "factor"),
    [("show quintic", "--norm-factor 1.5", 1.5), ("show cans", "", 1.02)],
)
def test_a_factor_on_the_norm_goes_into_the_first_row(words, flags, factor):
    g = gaussian(8, 12).astype(np.float64)
    expected = newton_schulz(g, found(words)["coefficients"], factor=factor)
    assert np.allclose(newton_schulz(g, rows_of(f"{words} {flags}")), expected, atol=1e-9)


def test_a_score_for_optax_has_the_coefficients_rounded_as_optax_rounds_them():
    words = "rank --shape 16x64 --dtype bf16 --steps 5 --only --coeffs"
    (theirs,) = found(f"{words} quintic --library optax")["choices"]
    rounded = json.dumps(bf16(rows_of("show quintic")).tolist(), separators=",:")
    (expected,) = found(f"{words} {rounded} --arithmetic unfused")["choices"]
    assert theirs["polar_error"] == pytest.approx(expected["polar_error"], rel=1e-3)


@pytest.mark.parametrize("name", ["simple", "polar_express", "polar_express_nanogpt"])
def test_code_for_optax_says_if_the_set_blows_up_once_it_is_rounded(name):
    rounded = bf16(rows_of(f"show {name}")).tolist()
    blows_up = found("show", json.dumps(rounded))["blows_up_from"] < 1 + 2**-8
    assert ("use fp32 gradients" in emit(f"show {name} --emit optax")) == blows_up


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("fit --emit nvidia --normalize aol --shape 99999", "--normalize frobenius"),
        ("fit --emit torch --variant gram", "no Gram form"),
        ("fit --emit torch --arithmetic unfused", "has fused arithmetic"),
        ("fit --emit optax --eps-mode clamp", "adds eps"),
        ("fit --emit torch --library optax", "leave out --library"),
        ("rank --emit torch --steps 3:8", "takes one value"),
        ("show aol --emit nvidia", "--normalize frobenius"),
        ("show simple --normalize none --emit optax", "always normalises"),
        ("show simple --emit troch", "did you mean 'torch'"),
        ("show simple --emit torch --json -", "--emit prints to standard output"),
    ],
)
def test_refusals(words, cause):
    assert_refused(muonbench(f"coeffs {words}"), cause)
