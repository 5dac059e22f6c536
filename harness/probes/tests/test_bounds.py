"""A store outside an array fails, and Triton kernels are checked without a GPU."""

from pathlib import Path

import pytest
from support import ROOT, check, in_one_python, muonbench, needs_pytorch, needs_triton

HERE = Path(__file__).parent
SGD = f"--impl {HERE}/stray_stores.py:sgd"
REPORT = """
import functools

def report(kernel, **flags):
    try:
        return [True, muonbench.check(kernel, device="cpu", threads=1, **flags).text]
    except muonbench.CheckError as error:
        return [False, error.report.text]
"""


@pytest.mark.parametrize(
    ("target", "where", "found"),
    [
        ("p", "after", "past the end of the parameters"),
        ("p", "before", "before the start of the parameters"),
        ("g", "after", "past the end of the gradient"),
        ("state", "after", "past the end of its own zeros_like()"),
        ("scratch", "before", "before the start of its own empty()"),
    ],
)
def test_a_stray_store_fails_and_is_named(target, where, found):
    slip = f"--impl-arg target={target} --impl-arg where={where}"
    outcome = muonbench(f"check --device cpu --probes bounds {SGD} {slip}")
    assert outcome.code == 1 and "bounds    FAIL      5 of 5" in outcome.out
    assert found in outcome.out and "--guard" in outcome.out


def test_guards_pass_a_right_kernel_and_serve_run_too():
    assert muonbench(f"check --device cpu --probes bounds {SGD}").code == 0
    assert check(f"{SGD} --shape 9 --guard --impl-arg target=p").statuses == ["fail"]


@needs_pytorch
def test_a_class_gets_guards_around_tensors_that_look_ordinary():
    script = """
import stray_stores
kinds = {target: stray_stores.torch_class(target) for target in ("", "p", "g", "state")}
print(json.dumps({target: report(kind, probes="bounds") for target, kind in kinds.items()}))
"""
    reports = in_one_python(REPORT + script, HERE)
    assert reports.pop("")[0]
    assert all(not passed and "past the end" in text for passed, text in reports.values())


RIGHT = ["plain", "table", "tuned"]
STRAY = ["long", "long_state", "early", "unmasked"]
WRONG = ["short", "few_blocks", "unrestored"]


@pytest.fixture(scope="module")
def triton():
    script = f"""
import contextlib, triton_kernels as k
from muonbench._worker.interpreter import INTERPRETER

def tried(kernel, how, probes="bounds", **flags):
    return report(functools.partial(kernel, how=how), probes=probes, **flags)

all = {{how: tried(k.adamw, how, dtype="bf16") for how in {[*RIGHT, *STRAY, *WRONG, "lacking"]!r}}}
all["huge"] = tried(k.adamw, "narrow", "zeros", shape=10**6, dtype="fp32")
all["unguarded"] = tried(k.adamw, "unmasked", "batch")
all["bf16"] = tried(k.adamw, "plain", "response,decay", dtype="bf16")
all["class"] = tried(k.AdamW, "plain", dtype="fp32")
all["class long"] = tried(k.AdamW, "long", dtype="fp32")
all["ns"] = tried(k.newton_schulz, "plain", steps=2)
all["ns tail"] = tried(k.newton_schulz, "tail", steps=1, dtype="fp32")
with contextlib.ExitStack() as undo:
    INTERPRETER.serve("cpu", undo)
    all["differences"] = k.bf16_differences()
all["is restored"] = k.tl.load.__name__ == "load" and k.triton.JITFunction.run.__name__ == "run"
print(json.dumps(all))
"""
    return in_one_python(REPORT + script, HERE)


@needs_triton
@pytest.mark.parametrize("name", [*RIGHT, "bf16", "class", "ns"])
def test_a_right_triton_kernel_passes(triton, name):
    passed, text = triton[name]
    assert passed, text


@needs_triton
@pytest.mark.parametrize("name", [*STRAY, *WRONG, "unguarded", "class long", "ns tail"])
def test_a_wrong_mask_or_grid_fails(triton, name):
    passed, text = triton[name]
    assert not passed and "FAIL" in text and ("wrote outside" in text) == (name not in WRONG), text


@needs_triton
def test_the_interpreter_computes_in_bf16_declines_what_it_lacks_and_leaves_no_trace(triton):
    assert triton["differences"] == [0, 0, 0, 0]
    passed, text = triton["lacking"]
    assert not passed and "undecided" in text and "libdevice.lgamma" in text
    assert not triton["huge"][0] and "takes too long" in triton["huge"][1]
    assert triton["is restored"]


@needs_triton
def test_the_interpreters_time_is_never_reported():
    example = f"{ROOT}/docs/examples/triton_kernel.py"
    kernels = f"{example}:adamw,{example}:buggy_adamw"
    outcome = muonbench(f"run --device cpu --json - --shape 100 --max-time 0.1 --impl {kernels}")
    right, wrong = outcome.cases
    assert (right["status"], right["warnings"]) == ("pass", ["not_timed"])
    assert right["time_ms"] is None
    assert wrong["status"] == "fail" and "triton_kernel.py:20" in wrong["reason"]
