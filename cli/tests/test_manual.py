"""The manual's commands run and print what it shows, and its links lead somewhere.

manual_pages.py says how a page writes its examples.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from manual_pages import anchors_in, commands_in, files_in, first_word_missing, links_in
from support import BUILD, OPEN_MPI, ROOT, needs_triton

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
# Its commands build and run the tests themselves.
NOT_RUN = {"CONTRIBUTING.md"}
AT_HAND = {
    "pytorch": "MUONBENCH_PYTHON" in os.environ,
    "triton": not needs_triton.args[0],
    "cuda-sim": (BUILD / "libmuonbench_cuda_sim.so").exists(),
    "mpi": (BUILD / "libmuonbench_mpi.so").exists() and shutil.which("mpirun"),
}


def runnable(page):
    return [c for c in commands_in(page.read_text()) if not c.mark("not run")]


def set_up(page):
    """Makes the current folder look like a built checkout, with the files that the page shows."""
    for name in ("cli", "docs", "kernels", "scripts", "suites"):
        Path(name).symlink_to(ROOT / name)
    Path("build").symlink_to(BUILD)
    for name, text in files_in(page.read_text()):
        Path(name).write_text(text)


def run(command):
    """With a `python3` that has only NumPy, unless the page says that it needs PyTorch."""
    env = os.environ | OPEN_MPI | {"HOME": os.getcwd(), "CUDA_VISIBLE_DEVICES": ""}
    pytorch = env.pop("MUONBENCH_PYTHON", None)
    python = Path(pytorch if command.mark("needs") in ("pytorch", "triton") else sys.executable)
    env["PATH"] = f"{BUILD}:{python.parent}:{env['PATH']}"
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", command.tested_text],
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
        check=False,
    )


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p.name not in NOT_RUN and runnable(p)], ids=lambda p: p.name
)
def test_the_commands_do_what_the_page_shows(page):
    set_up(page)
    lacking = set()
    for command in runnable(page):
        need = command.mark("needs")
        if need and not AT_HAND[need]:
            lacking.add(need)
            continue
        done = run(command)
        told = f"$ {command.text}\n{done.stdout}"
        assert done.returncode == command.exit_code, told
        assert first_word_missing(command.shown, done.stdout) is None, told
    if lacking:
        pytest.skip(f"the commands that need {', '.join(sorted(lacking))} were left out")


def test_output_that_has_changed_would_be_found():
    (command,) = commands_in("```console\n$ a \\\n b  # exits 1\n1.5e-06 pass\n...\n2 cases\n```")
    assert (command.text.split()[:2], command.exit_code) == (["a", "b"], 1)
    assert first_word_missing(command.shown, "2.0e+01 pass\nnoisy\n3 cases") is None
    assert first_word_missing(command.shown, "1.5e-06 fail\n2 cases") == "pass"
    assert first_word_missing(command.shown, "2 cases\n1.5e-06 pass") == "cases"


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_every_link_leads_somewhere(page):
    def is_broken(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return not target.exists() or (anchor and anchor not in anchors_in(target.read_text()))

    assert [link for link in links_in(page.read_text()) if is_broken(link)] == []


def test_the_readme_lists_every_page():
    listed = {ROOT / link.partition("#")[0] for link in links_in(PAGES[0].read_text())}
    assert [page.name for page in PAGES[1:] if page not in listed] == []
