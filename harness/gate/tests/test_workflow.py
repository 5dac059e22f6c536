"""The shell steps of the manual's GitHub workflow, on a project with a src layout."""

import os
import re
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

from support import BUILD, ROOT

WORKFLOW = (ROOT / "docs/examples/gate.yml").read_text()
KERNEL = (ROOT / "docs/examples/numpy_kernel.py").read_text()


def checkout(name, function):
    Path(name, "src/mine").mkdir(parents=True)
    Path(name, "src/mine/__init__.py").write_text(f"{KERNEL}\nns = {function}\n")
    Path(name, "adapter.py").write_text("from mine import ns")


def step(name, flags):
    script = re.search(rf"- name: {name}\n +run: \|\n(.*?)\n\n", WORKFLOW, re.DOTALL)[1]
    if not Path("muonbench").exists():
        Path("muonbench").mkdir()
        Path("muonbench/build").symlink_to(BUILD)
    settings = {"KERNEL": "adapter.py:ns", "SOURCE": "src", "FLAGS": flags}
    env = os.environ | settings | {"MUONBENCH_PYTHON": sys.executable}
    return subprocess.run(["sh", "-e", "-c", dedent(script)], env=env, check=False).returncode


BRIEF = "--shape 4x24x40 --input unequal --dtype fp32 --min-time 0.01 --max-time 0.05"


def test_a_wrong_branch_fails_both_steps():
    checkout("base", "correct")
    checkout("new", "buggy")
    assert step("Check", "--probes batch") == 1
    assert step("Gate", BRIEF) == 1


def test_the_branch_that_adds_the_kernel_passes():
    Path("base").mkdir()
    checkout("new", "correct")
    assert step("Check", "--probes batch") == 0
    assert step("Gate", BRIEF) == 0 and "1 pass" in Path("gate.md").read_text()
