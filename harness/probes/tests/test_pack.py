"""A pack that is played where there is no muonbench gives the verdicts of a plain check."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, assert_refused, muonbench, needs_pytorch

HERE = Path(__file__).parent
EXAMPLE = ROOT / "docs/examples/numpy_kernel.py"
FEW = "--kernel ns --probes batch,zeros,eps"


def packed(folder, flags):
    """It is moved, as it would be on its way."""
    outcome = muonbench(f"check {flags} --pack", folder / "made")
    assert outcome.code == 0, outcome.err
    return (folder / "made").rename(folder / "a pack")


def play(pack, words, python=sys.executable):
    command = [python, "-E", "-s", pack / "run.py", "--threads", "1", *words.split()]
    environment = {"PATH": "/usr/bin:/bin"}
    return subprocess.run(command, capture_output=True, text=True, env=environment, check=False)


def judge(pack, words=""):
    return muonbench(f"check --threads 1 {words} --judge", pack, env={"MUONBENCH_PYTHON": "/none"})


def both(pack, flags, kernel, python=sys.executable):
    played = play(pack, f"--impl {kernel}", python)
    assert played.returncode == 0, played.stderr
    device = "" if "--device" in kernel else "--device cpu"
    words = f"check --threads 1 {flags} {device} --impl {kernel}"
    return judge(pack), muonbench(words, env={"MUONBENCH_PYTHON": python})


@pytest.fixture(scope="module")
def of_newton_schulz(tmp_path_factory):
    return packed(tmp_path_factory.mktemp("ns"), "--kernel ns --skip large,response")


@pytest.fixture(scope="module")
def played_once(tmp_path_factory):
    pack = packed(tmp_path_factory.mktemp("few"), FEW)
    assert play(pack, f"--impl {EXAMPLE}:correct").returncode == 0
    assert judge(pack).code == 0
    return pack


@pytest.fixture
def pack(played_once, tmp_path):
    return shutil.copytree(played_once, tmp_path / "copy")


@pytest.mark.parametrize(
    ("kernel", "code"),
    [(f"{EXAMPLE}:buggy", 1), (f"{HERE}/plain_kernels.py:multiples_of_64", 0)],
)
def test_a_function_gets_the_very_output_of_a_plain_check(of_newton_schulz, kernel, code):
    judged, plain = both(of_newton_schulz, "--kernel ns --skip large,response", kernel)
    assert (judged.code, judged.out) == (code, plain.out) and plain.code == code


def verdicts(outcome):
    """A twin's failure is not cut down in a pack, and has no script."""
    return outcome.code, re.findall(r"^  \S.*|^ +note:.*|^Not checked.*", outcome.out, re.MULTILINE)


@needs_pytorch
@pytest.mark.parametrize(
    ("flags", "kernel", "code"),
    [
        (
            "--kernel adamw --probes eps,lists,missing,groups,scheduler,arguments,drift",
            f"{HERE}/faulty_classes.py:AdamW --impl-arg how=one_clock --device torch:cpu",
            1,
        ),
        ("--kernel muon --probes schedule,resume", "torch.optim:Muon", 0),
        ("--skip formula --probes resume", "optax:sgd", 0),
    ],
)
def test_a_class_gets_the_verdicts_of_a_plain_check(tmp_path, flags, kernel, code):
    judged, plain = both(packed(tmp_path, flags), flags, kernel, os.environ["MUONBENCH_PYTHON"])
    assert verdicts(judged) == verdicts(plain) and plain.code == code


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[-9] ^= 1
    path.write_bytes(data)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-9])


@pytest.mark.parametrize("damage", [Path.unlink, flip_a_bit, cut_short])
def test_a_file_that_is_missing_or_damaged_is_not_judged(pack, damage):
    files = [*pack.glob("*.*"), *pack.glob("results/*"), pack / "muonbench_worker/case.py"]
    assert len(files) == 9
    for path in files:
        whole = path.read_bytes()
        damage(path)
        assert_refused(judge(pack), "not judged", 3)
        path.write_bytes(whole)


def test_the_runner_refuses_damaged_inputs(pack):
    flip_a_bit(pack / "inputs.safetensors")
    played = play(pack, f"--impl {EXAMPLE}:correct")
    assert played.returncode == 3 and "inputs.safetensors" in played.stderr


def test_results_of_another_pack_or_version_are_not_judged(pack, tmp_path):
    other = packed(tmp_path, f"{FEW} --seed 5")
    assert_refused(judge(other), "holds no finished results", 3)
    shutil.copytree(pack / "results", other / "results")
    assert_refused(judge(other), "comes from another pack", 3)
    seal = json.loads((pack / "pack.json").read_text())
    (pack / "pack.json").write_text(json.dumps(seal | {"muonbench_pack": 2}))
    assert_refused(judge(pack), "has format 2", 3)


@pytest.mark.parametrize(
    ("words", "code"),
    [("--impl nowhere.py:f", 2), (f"--impl {EXAMPLE}:correct --device xpu", 2)],
)
def test_an_earlier_kernels_results_never_pass_for_a_later_one(pack, words, code):
    assert play(pack, words).returncode == code
    assert_refused(judge(pack), "holds no finished results", 3)


def test_what_the_pack_lacks_is_not_judged(pack):
    outcome = judge(pack, "--probes zeros,range --allow-unverified")
    assert outcome.code == 3 and "zeros     pass" in outcome.out
    assert "range     undecided the pack does not hold" in outcome.out


@pytest.mark.parametrize(
    ("trouble", "found"), [("os.abort()", "crashed (Aborted)"), ("time.sleep(99)", "hung")]
)
def test_a_crash_or_a_hang_costs_one_probe(pack, tmp_path, trouble, found):
    kernel = tmp_path / "troubled.py"
    kernel.write_text(
        f"{EXAMPLE.read_text()}\nimport os, time\n"
        f"def f(g, coefficients, eps):\n    if g.ndim > 2: {trouble}\n"
        "    return correct(g, coefficients, eps)\n"
    )
    assert play(pack, f"--impl {kernel}:f --impl-timeout 3").returncode == 0
    kernel.unlink()  # the judge needs no kernel
    outcome = judge(pack)
    assert outcome.code == 1 and found in outcome.out and "the probe stopped there" in outcome.out
    assert "2 pass, 1 fail" in outcome.out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--kernel ns --pack {pack}", "is in use"),
        ("--pack {new}", "needs --kernel"),
        ("--kernel ns --impl builtin --pack {new}", "--impl cannot be used with --pack"),
        ("--kernel ns --json a.json --pack {new}", "--json cannot be used with --pack"),
        ("--kernel adamw --momentum 0.5 --pack {new}", "--momentum"),
        ("--judge {pack} --pack {new}", "cannot be used with"),
        ("--judge {pack} --dtype bf16", "--dtype cannot be used with --judge"),
        ("--judge {pack} --json {pack}/flags.json", "flags.json"),
    ],
)
def test_flags_that_cannot_apply_are_refused(pack, tmp_path, words, cause):
    new = tmp_path / "new"
    assert_refused(muonbench("check " + words.format(pack=pack, new=new)), cause)
    assert not new.exists() and judge(pack).code == 0
