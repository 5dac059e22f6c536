"""A class is checked on several ranks, against itself in one process."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest
from support import PROGRAM, ROOT, assert_refused, in_one_python, muonbench, needs_pytorch

HERE = Path(__file__).parent
CLASSES = HERE / "sharded_classes.py"
ALL = "sharded,replicas,sharded-resume"
# A class and its way, then the ranks, the placement and the probes, and words of the report.
WRONG = {
    "Polar each_shard_alone": ("2 sharded sharded", "each shard is orthogonalised alone"),
    "Normalised forgets_on_resharding": ("2 sharded sharded-resume", "found:      onto-3/"),
    "Troubled sleeps": ("3 sharded sharded", "rank 1 hung [last collective: number 1, all_reduce"),
    "Troubled raises": ("2 sharded sharded", "rank 1 raised KeyError: 'no such shard'"),
}
NOT_CHECKED = {"OnlyPlain plain": ("2 sharded sharded", "Pass --placement replicated to accept")}
RIGHT = {"AsksForMesh": (f"2 sharded,replicated {ALL}", "3 probes: 3 pass")}
# Each takes seconds to import PyTorch, so these are left to a longer run.
if float(os.environ.get("MUONBENCH_TEST_SCALE", "1")) > 1:
    WRONG |= {
        "Polar shards_shape": ("2 sharded sharded", "taken from a shard's shape"),
        "Polar skips_empty_shard": ("2 sharded sharded", "one-row/placement=sharded/ranks=2: rank"),
        "Normalised norm_of_shard": ("2 columns sharded", "each shard is scaled by itself"),
        "Normalised own_noise": ("4 hybrid replicas", "differs from its copy on rank 0"),
        "Normalised drops_the_remainder": ("3 replicated sharded", "a tensor is left out"),
        "Polar decays_on_each_rank": ("2 replicated sharded", "found:      groups/"),
        "Troubled spins": ("2 sharded sharded", "a rank computed for 4 s"),
        "Troubled crashes": ("2 sharded sharded", "rank 1 died (Segmentation fault)"),
        "Troubled exits": ("2 sharded sharded", "rank 1 exited with code 7"),
    }
    NOT_CHECKED |= {
        "Troubled needs_nccl": ("2 sharded sharded", "get_future() of this collective, which gloo"),
        "OnlyDTensors plain": ("2 sharded,replicated sharded", "Pass --placement sharded to"),
    }
    RIGHT |= {
        "Normalised exchanges_bf16": (f"4 columns,hybrid {ALL}", "3 probes: 3 pass"),
        "AsksForGroup": ("2 sharded sharded", "1 pass"),
        "Troubled compiles": ("2 replicated replicas", "1 pass"),
    }


@pytest.fixture(scope="module")
def reports():
    script = f"""
import functools, sharded_classes

def report(name, ranks, placement, probes):
    kind, _, how = name.partition(" ")
    kind = getattr(sharded_classes, kind)
    flags = dict(ranks=int(ranks), placement=placement, probes=probes, device="cpu")
    flags["impl_timeout"] = 40 if name.startswith(("Troubled", "Polar skips")) else None
    try:
        done = muonbench.check(functools.partial(kind, how=how) if how else kind, **flags)
    except muonbench.CheckError as error:
        return {{"passed": False, "text": error.report.text, "cases": error.report.cases}}
    return {{"passed": True, "text": done.text, "cases": done.cases}}

wanted = {WRONG | NOT_CHECKED | RIGHT!r}
all = {{name: report(name, *words.split()) for name, (words, _) in wanted.items()}}
try:
    muonbench.check(type("Local", (sharded_classes.Polar,), {{}}), ranks=2)
except ValueError as error:
    all["Local"] = str(error)
print(json.dumps(all))
"""
    return in_one_python(script, HERE)


@needs_pytorch
@pytest.mark.parametrize("name", [*WRONG, *NOT_CHECKED, *RIGHT])
def test_a_class_gets_its_verdict_and_the_reason(reports, name):
    report = reports[name]
    has_failed = any(case["status"] == "fail" for case in report["cases"])
    assert (report["passed"], has_failed) == (name in RIGHT, name in WRONG), report["text"]
    assert (WRONG | NOT_CHECKED | RIGHT)[name][1] in report["text"]


@needs_pytorch
def test_a_class_that_ranks_cannot_import_is_refused(reports):
    assert "move Local to the top level of a module" in reports["Local"]


def words_for(name, how, probe):
    return f"check --device cpu --impl {CLASSES}:{name} --impl-arg how={how} --probes {probe}"


@needs_pytorch
def test_the_script_shows_the_fault_without_muonbench():
    words = words_for("Polar", "padded_shape", "sharded")
    outcome = muonbench(f"{words} --ranks 2 --placement sharded --json -")
    failed = [case for case in outcome.cases if case["status"] == "fail"]
    assert outcome.code == 1 and "taken from the padded shape" in failed[0]["looks_like"]
    script = failed[0]["script"]
    # The same script passes once the fault is gone.
    both = f"{script.replace('padded_shape', 'plain')}\nprint('right', flush=True)\n{script}"
    done = subprocess.run(
        [os.environ["MUONBENCH_PYTHON"], "-B", "-c", both], capture_output=True, text=True
    )
    assert done.stdout == "right\n" and "AssertionError: " in done.stderr


@needs_pytorch
def test_the_script_of_a_checkpoint_that_does_not_load_saves_it_first():
    words = words_for("Normalised", "plain_state", "sharded-resume")
    outcome = muonbench(f"{words} --ranks 2 --placement sharded --json -")
    failed = next(case for case in outcome.cases if case["status"] == "fail")
    assert "keep it in DTensors" in failed["looks_like"]
    program = [os.environ["MUONBENCH_PYTHON"], "-B", "-c", failed["script"]]
    assert "Size mismatch" in subprocess.run(program, capture_output=True, text=True).stderr


@needs_pytorch
def test_under_torchrun_rank_0_judges_the_ranks_that_it_is_given():
    launcher = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2"
    words = [*words_for("Normalised", "own_noise", "replicas").split(), "--placement=replicated"]
    done = subprocess.run(
        [os.environ["MUONBENCH_PYTHON"], *launcher.split(), "--no-python", PROGRAM, *words],
        capture_output=True,
        text=True,
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
        timeout=600,
    )
    assert done.returncode == 1 and done.stdout.count("1 probe: 0 pass, 1 fail") == 1, done.stderr
    assert "ranks=2: tensor 0 on rank 1 differs from its copy on rank 0" in done.stdout


def processes_that_name(folder):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):  # it has ended
            found += [path] if os.fsencode(folder) in path.read_bytes() else []
    return found


@needs_pytorch
def test_no_rank_outlives_a_muonbench_that_is_killed(tmp_path):
    words = [PROGRAM, *words_for("Troubled", "sleeps", "sharded").split(), "--ranks=2"]
    variables = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, env=variables) as process:
        assert "asleep\n" in iter(process.stderr.readline, "")
        assert len(processes_that_name(tmp_path)) == 4  # one alone, the conductor and two ranks
        process.send_signal(signal.SIGKILL)
    deadline = time.monotonic() + 30
    while processes_that_name(tmp_path) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not processes_that_name(tmp_path)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--ranks 0", "--ranks: expected a whole number from 1 to 64, found '0'"),
        ("--ranks 2,65", "from 1 to 64, found '65'"),
        ("--ranks two", "found 'two'"),
        ("--placement sharded", "--placement needs --ranks"),
        ("--ranks 2 --placement shraded", "did you mean 'sharded'?"),
        ("--ranks 2,3 --placement hybrid", "needs a number of ranks with two factors"),
        ("--probes replicas", "the probe replicas needs --ranks"),
        ("--ranks 2", "torch.optim.Optimizer class, and 'builtin' is not"),
        (f"--ranks 2 --impl {ROOT}/docs/examples/numpy_kernel.py:correct", "is a function"),
    ],
)
def test_bad_input_is_refused(words, cause):
    assert_refused(muonbench(f"check --device cpu {words}"), cause)
