"""`check` exits 0 only for what it has judged, and says what it found and what it left out."""

import json
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from support import (
    BUILD,
    PROGRAM,
    assert_refused,
    check,
    gaussian,
    muonbench,
    needs_simulated_gpu,
    write_safetensors,
)


@pytest.fixture(autouse=True)
def plain_kernels(monkeypatch, in_a_scratch_folder):
    monkeypatch.setenv("MUONBENCH_PYTHON", sys.executable)
    shutil.copy(Path(__file__).with_name("plain_kernels.py"), "my kernel.py")


def plain(name, words=""):
    return muonbench(f"check --device cpu --threads 1 {words} --impl", f"my kernel.py:{name}")


def failed_probes(outcome):
    return {case["probe"] for case in outcome.cases if case["status"] == "fail"}


def repeated(command):
    words = command.replace("muonbench", shlex.quote(str(PROGRAM)), 1) + " --json -"
    return subprocess.run(["bash", "-c", words], capture_output=True, text=True, check=False)


def test_our_own_kernels_pass_every_probe():
    outcome = muonbench("check --device cpu --skip large --json -")
    assert outcome.code == 0 and "0 fail, 0 undecided" in outcome.err
    assert len({case["kernel"] for case in outcome.cases}) >= 5
    assert len({case["id"] for case in outcome.cases}) == len(outcome.cases)


@needs_simulated_gpu
def test_on_the_gpu():
    outcome = muonbench("check --device cuda-sim --kernel lion --dtype bf16 --skip large --json -")
    assert outcome.code == 0 and {case["device"] for case in outcome.cases} == {"cuda-sim"}


@pytest.mark.parametrize(
    ("name", "largest"),
    [
        ("right", "1032x1288, a side of 32776, a batch of 260\n"),
        ("sgd", "4194312 elements, 4200 steps\n"),
    ],
)
def test_a_right_function_passes_and_the_largest_sizes_are_given(name, largest):
    outcome = plain(name)
    assert outcome.code == 0 and largest in outcome.out and "Not checked" not in outcome.out
    assert "give your function a `dtype` parameter" in outcome.out


def test_a_library_need_not_take_every_kernel_type_and_shape():
    outcome = muonbench(
        "check --device cpu --threads 1 --skip large,edges --impl", BUILD / "libexample_cpu.so"
    )
    assert outcome.code == 0 and "adamw: not run: only wide fp32" in outcome.out
    for asked in ("--dtype fp32,bf16", "--kernel ns,adamw"):
        words = f"check --device cpu --probes zeros {asked} --impl"
        assert muonbench(words, BUILD / "libexample_cpu.so").code == 3


@pytest.mark.parametrize(
    ("name", "probe", "found"),
    [
        ("typo_for_batches", "batch", "NameError"),
        ("typo_in_bf16", "zeros", "NameError"),
        ("typo_everywhere", "zeros", "NameError"),
        ("zeros_in_tf32", "dtypes", "all zeros"),
        ("zeros_if_both_sides_are_long", "large --dtype fp32", "all zeros"),
        ("zeros_if_tall", "large --dtype fp32", "all zeros"),
        ("first_eight", "large", "matrix 8"),
        ("sgd_for_a_while", "large", "--iterations 4200"),
        ("sgd_of_a_million", "large", "--shape 4194312"),
        ("multiples_of_64_with_one_norm", "batch", "--shape 4x64x64"),
        ("in_place", "range", "overwrote its input"),
        ("own_coefficients", "range", "give them with --coeffs"),
        ("own_coefficients", "range --coeffs cubic", "say so, as in --dtype bf16"),
    ],
)
def test_a_kernel_that_is_wrong_somewhere_fails(name, probe, found):
    outcome = plain(name, f"--probes {probe}")
    assert outcome.code == 1 and found in outcome.out


@pytest.mark.parametrize("parameters", ["p, g, exp_avg, exp_avg_sq, lr, wd", "g, ns_steps"])
def test_a_function_that_cannot_be_called_is_refused_once(parameters):
    Path("other.py").write_text(f"def adamw({parameters}): ...")
    outcome = muonbench(f"check --device cpu --impl other.py:adamw --python {sys.executable}")
    assert outcome.code == 2 and "f(p, g, state)" in outcome.err and not outcome.out


@pytest.mark.parametrize(
    ("name", "cause"), [("crashes_on_batches", "crashed"), ("hangs_on_batches", "hung")]
)
def test_a_crash_or_a_hang_is_called_one_and_costs_one_probe(name, cause):
    outcome = plain(name, "--probes batch,zeros --impl-timeout 3 --json -")
    assert (outcome.code, outcome.statuses) == (1, ["fail", "pass", "pass"])
    assert f"the worker {cause}" in outcome.err and "NotImplementedError" not in outcome.err


def test_an_exception_is_shown_once_with_its_traceback():
    outcome = plain("typo_for_batches", "--probes batch")
    assert "(my kernel.py:30)" in outcome.out and "pass --skip batch" in outcome.out
    assert outcome.err.count("NameError: name 'gram'") == 1 and "in misspell" in outcome.err


@pytest.mark.parametrize(
    ("name", "what", "flag"),
    [
        ("declines_batches", "batches", "--skip batch"),
        ("declines_bf16", "--dtype bf16", "--dtype fp32"),
    ],
)
def test_what_is_declined_is_not_checked_until_that_is_accepted(name, what, flag):
    outcome = plain(name, "--probes batch,zeros")
    last = f"Not checked: {what}, which my kernel.py:{name} declines. Pass {flag} to accept that.\n"
    assert outcome.code == 3 and outcome.out.endswith(last)
    for accepted in (flag, "--allow-unverified"):
        assert plain(name, f"--probes batch,zeros {accepted}").code == 0


def test_a_stub_is_not_checked():
    assert plain("stub", "--probes zeros,range").code == 3
    assert plain("stub", "--probes range --allow-unverified").code == 3
    assert plain("right", "--probes decay").code == 3


def test_a_kernel_is_checked_on_the_shapes_that_it_takes():
    outcome = plain("multiples_of_64", "--skip large --dtype fp32 --json -")
    assert outcome.code == 0 and "skipped" not in outcome.statuses
    assert len({case["probe"] for case in outcome.cases}) == 9
    wide = plain("declines_tall", "--probes batch --dtype fp32")
    assert wide.code == 0 and "batch     pass" in wide.out


def test_choosing_probes_keeps_their_cases():
    def ids(words):
        return [case["id"] for case in plain("right", f"{words} --json -").cases]

    chosen = ids("--probes zeros,range,repeat --skip zeros")
    assert chosen == ids("--probes range") + ids("--probes repeat")
    assert_refused(plain("right", "--skip bach"), "did you mean 'batch'")
    assert_refused(plain("right", "--probes batch --skip batch"), "leaves no probe")


def test_flags_fix_settings_and_that_is_said():
    outcome = plain("right", "--shape 16x24 --no-response --json -")
    assert outcome.code == 0 and not any(case["response"] for case in outcome.cases)
    assert "response  not run   --no-response is given" in outcome.err
    assert "large     not run   --shape is fixed by a flag" in outcome.err
    assert plain("in_place", "--probes range --allow-overwrite").code == 0


def test_a_failure_names_its_probe_and_a_command_that_repeats_it():
    outcome = plain("multiples_of_64_with_one_norm", "--probes batch,zeros --junit r.xml --json -")
    assert failed_probes(outcome) == {"batch"} and "one norm for a whole batch" in outcome.err
    assert len(ElementTree.parse("r.xml").findall(".//failure")) == outcome.statuses.count("fail")
    first = outcome.cases[0]
    assert first["run_command"] in outcome.err
    (again,) = json.loads(repeated(first["run_command"]).stdout)["cases"]
    assert (again["id"], again["reason"]) == (first["id"], first["reason"])


def test_the_command_for_a_tensor_of_a_file_repeats_that_tensor_alone():
    names = ["a\tb", "w[0], *", "other"]
    write_safetensors("my\tfile.safetensors", {n: gaussian(8, 12, seed=len(n)) for n in names})
    outcome = muonbench(
        "check --device cpu --probes edges --json - --impl",
        *("my kernel.py:own_coefficients", "--input", "my\tfile.safetensors"),
    )
    assert len(outcome.cases) == 2 * len(names)  # with and without the response test
    for case in outcome.cases[: len(names)]:
        again = repeated(case["run_command"])
        assert [one["id"] for one in json.loads(again.stdout)["cases"]] == [case["id"]]
        assert "ignored" not in again.stderr


def test_state_that_leaks_is_found_and_can_be_repeated():
    outcome = plain("right_once", "--probes repeat")
    assert outcome.code == 1 and "repeat    FAIL" in outcome.out
    assert repeated(outcome.out.split("repeat it:")[-1].splitlines()[0]).returncode == 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_check_that_is_stopped_has_shown_and_kept_its_finished_probes(stop):
    words = [PROGRAM, "check", "--device=cpu", "--json=r.json", "--dtype=fp32"]
    with subprocess.Popen(
        [*words, "--impl=my kernel.py:hangs_on_batches"], stdout=subprocess.PIPE, text=True
    ) as process:
        assert any("edges     pass      34 cases" in line for line in process.stdout)
        process.send_signal(stop)
        assert ("was stopped" in process.stdout.read()) == (stop == signal.SIGINT)
    (kept,) = Path().glob("r.json*")
    assert kept.read_text().count('"probe":"edges"') == 34


def test_a_recipe_leaves_a_function_of_one_array_as_newton_schulz():
    outcome = plain("right", "--recipe optax --shape 16x24 --probes edges --json -")
    assert {(c["kernel"], c["coeffs"]) for c in outcome.cases} == {("newton_schulz", "simple")}
    assert "pass" in outcome.statuses


def test_check_and_run_know_an_optimizer_by_its_name_or_ask():
    for command in (plain, lambda name: check("--shape 8 --impl", f"my kernel.py:{name}")):
        assert_refused(command("step"), "say which optimizer 'step' is")
    (case,) = check("--shape 64 --impl", "my kernel.py:sgd_for_a_while").cases
    assert (case["kernel"], case["status"]) == ("sgd", "pass")


def test_run_gives_a_function_only_its_own_kernel_of_a_suite():
    Path("s.toml").write_text(
        'shape = "8x16"\n[[sweep]]\nsteps = 3\n[[sweep]]\nkernel = ["lion", "sgd", "muon"]\n'
    )
    outcome = check("--suite s.toml --impl", "builtin,my kernel.py:right,my kernel.py:sgd")
    assert outcome.code == 0
    assert [(case["kernel"], case["impl"].split(":")[-1]) for case in outcome.cases] == [
        *[("newton_schulz", "builtin"), ("newton_schulz", "right")],
        *[("sgd", "builtin"), ("sgd", "sgd")],
    ]


def test_zeros_fail_even_where_noise_dominates():
    (case,) = check("--shape 64x256 --input rank:2 --dtype bf16 --impl", "my kernel.py:zeros").cases
    assert (case["status"], case["looks_like"]) == ("fail", "all zeros")


@pytest.mark.parametrize(
    ("shape", "source"), [("48x14336", "heavy_tail"), ("16x131072", "gaussian")]
)
def test_sums_in_one_long_chain_are_right(shape, source):
    Path("chain.py").write_text(
        "import numpy as np\n"
        "def ns(g, coefficients):\n"
        "    x = (g / np.linalg.norm(g.astype(float))).astype(np.float32)\n"
        "    for a, b, c in coefficients:\n"
        "        gram = np.array([np.cumsum(x * row, axis=1)[:, -1] for row in x])\n"
        "        x = a * x + (b * gram + c * gram @ gram) @ x\n"
        "    return x\n"
    )
    (case,) = check(f"--shape {shape} --input {source} --impl chain.py:ns").cases
    assert case["status"] == "pass", case["reason"]


def test_the_generators():
    check("--shape 4x16x32 --input zeros,unequal,edges --save saved")
    saved = {
        name: np.load(next(Path("saved").glob(f"*{name}*input.npy")))
        for name in ("zeros", "unequal", "edges")
    }
    assert not saved["zeros"].any()
    assert saved["unequal"].std((1, 2)) == pytest.approx([1, 100, 0, 0.01], rel=0.15)
    assert saved["edges"][:, :, -1].std() > 1.5 * saved["edges"][:, :-1, :-1].std()


@pytest.mark.parametrize(
    "words",
    ["--shape 8x12", "--kernel adamw --shape 8x12", "--kernel muon --shape 8x12 --iterations 2"],
)
def test_a_response_that_cannot_be_judged_says_so(words):
    (case,) = check(f"{words} --dtype bf16 --response").cases
    assert case["status"] == "pass"
    assert "response_not_judged" in case["warnings"]
