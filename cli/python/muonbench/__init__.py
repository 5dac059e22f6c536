"""Checks and times optimizer kernels from Python. The muonbench program does all the judging.

Keyword arguments are its flags, with _ for -: `weight_decay=0.1` is `--weight-decay 0.1`.
"""

from __future__ import annotations

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ._arrays import save_array
from ._program import CheckError, Report, run_command

__all__ = ["CheckError", "Report", "assert_orthogonalised", "check", "run"]


def check(impl: Any = None, *, arrays: str | None = None, **flags: Any) -> Report:
    """Looks for bugs in a kernel, and raises an AssertionError unless it passes.

    `impl` is a function, a torch.optim.Optimizer class, an optax factory, any text that --impl
    takes, or a list of those. `arrays` is "torch", "jax" or "numpy": what a function is given.
    """
    __tracebackhide__ = True
    return run_command("check", flags, impl, arrays)


def run(impl: Any = None, *, arrays: str | None = None, **flags: Any) -> Report:
    """Verifies and times kernels, and raises an AssertionError if a case or the gate fails.

    `impl` and `arrays` are as for `check`. Without `impl` it runs muonbench's own kernels.
    """
    __tracebackhide__ = True
    return run_command("run", flags, impl, arrays)


def assert_orthogonalised(g: Any, result: Any, **flags: Any) -> Report:
    """Raises an AssertionError unless `result` is the Newton-Schulz of `g`, within rounding.

    Both are matrices or batches, of PyTorch, JAX or NumPy. Unless `dtype` is given, the rounding
    that is allowed is that of the type of `result`.
    """
    __tracebackhide__ = True
    with TemporaryDirectory(prefix="muonbench-") as folder:
        files = {
            "input": save_array(g, Path(folder, "g.safetensors")),
            "output": save_array(result, Path(folder, "result.safetensors")),
        }
        return run_command("verify", dict(**files, **flags))
