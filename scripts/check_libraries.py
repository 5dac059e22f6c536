#!/usr/bin/env python3
"""Checks the recipes against real optimizer libraries.

Run it with a Python that has those libraries. It exits 1 if a recipe does not describe its
library, and else 3 if one is missing or of another version.
"""

from __future__ import annotations

import argparse
import ast
import contextlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib import import_module, metadata
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import tomllib
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[1]

Array = NDArray[np.float32]
Steps = Callable[[Array, Array], Any]  # from the parameter and its gradients to the last parameter


def in_torch(module: str, name: str, param: Array, grads: Array, **arguments: Any) -> Any:
    torch = import_module("torch")
    weight = torch.nn.Parameter(torch.tensor(param))
    optimizer = getattr(import_module(module), name)([weight], **arguments)
    for grad in grads:
        weight.grad = torch.tensor(grad)
        optimizer.step()
    return weight.detach()


def in_optax(param: Array, grads: Array) -> Any:
    optimizer = import_module("optax").contrib.muon(0.02)  # muonbench's rate, since it has none
    state = optimizer.init(param)
    for grad in grads:
        update, state = optimizer.update(grad, state, param)
        param = param + update
    return param


def in_keras(param: Array, grads: Array) -> Any:
    keras = import_module("keras")
    weight, optimizer = keras.Variable(param, name="kernel"), keras.optimizers.Muon()
    for grad in grads:
        optimizer.apply([keras.ops.convert_to_tensor(grad)], [weight])
    return weight.numpy()


NVIDIA = "emerging_optimizers.orthogonalized_optimizers"
# This class has no defaults for these, so the recipes have Muon's.
adaptive = partial(in_torch, NVIDIA, "AdaptiveMuon", lr=3e-4, momentum=0.95, weight_decay=0.01)
# For each recipe, its package, and that package's optimizer at its own defaults.
RECIPES: dict[str, tuple[str, Steps]] = {
    "pytorch": ("torch", partial(in_torch, "torch.optim", "Muon")),
    "keller": ("muon-optimizer", partial(in_torch, "muon", "SingleDeviceMuon")),
    "timm": ("timm", partial(in_torch, "timm.optim", "Muon")),
    "heavyball": ("heavyball", partial(in_torch, "heavyball", "Muon")),
    "optax": ("optax", in_optax),
    "keras": ("keras", in_keras),
    "nvidia": ("emerging-optimizers", partial(in_torch, NVIDIA, "Muon")),
    "nvidia-adamuon": ("emerging-optimizers", partial(adaptive, moment2_method="adamuon")),
    "nvidia-normuon": ("emerging-optimizers", partial(adaptive, moment2_method="normuon")),
    "gram-newton-schulz": (
        "gram-newton-schulz",
        partial(in_torch, "gram_newton_schulz", "Muon", ns_use_kernels=False),
    ),
}
# Megatron steps with Emerging-Optimizers, so what its recipe adds is its command line's defaults.
MEGATRON_FLAGS = {
    "--muon-momentum": "momentum",
    "--muon-coefficient-type": "coeffs",
    "--muon-num-ns-steps": "steps",
    "--muon-scale-mode": "scale",
    "--weight-decay": "weight-decay",
    "--clip-grad": "clip-norm",
}


def step_faults(program: str, recipe: str, steps: Steps) -> list[str]:
    """On wide, square and tall matrices, and on gradients so small that eps decides their scale."""
    save_file = import_module("safetensors.numpy").save_file
    faults = []
    random = np.random.default_rng(0)
    for shape, size in (((48, 80), 1.0), ((64, 64), 1.0), ((80, 48), 1.0), ((48, 80), 1e-8)):
        param = (0.1 * random.standard_normal(shape)).astype(np.float32)
        grads = (size * random.standard_normal((5, *shape))).astype(np.float32)
        save_file({"param": param, "grads": grads}, "before.safetensors")
        save_file({"param": np.asarray(steps(param, grads))}, "after.safetensors")
        files = ["--input", "before.safetensors", "--output", "after.safetensors"]
        words = [program, "verify", "--recipe", recipe, *files]
        done = subprocess.run(words, capture_output=True, text=True)
        if done.returncode != 0:
            faults.append(f"on {shape} with gradients of {size}: {done.stdout}{done.stderr}")
    return faults


def megatron_faults(settings: dict[str, Any]) -> list[str]:
    source = metadata.distribution("megatron-core").locate_file("megatron/training/arguments.py")
    defaults = {
        call.args[0].value: keyword.value.value
        for call in ast.walk(ast.parse(source.read_text()))
        if isinstance(call, ast.Call) and call.args and isinstance(call.args[0], ast.Constant)
        for keyword in call.keywords
        if keyword.arg == "default" and isinstance(keyword.value, ast.Constant)
    }
    return [
        f"{flag} is {defaults.get(flag)!r}, and the recipe has {settings.get(key)!r}"
        for flag, key in MEGATRON_FLAGS.items()
        if defaults.get(flag) != settings.get(key)
    ]


def version_of(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def check_recipe(program: str, recipe: str) -> int:
    """Prints what it finds, and gives the exit code for that."""
    package, steps = RECIPES.get(recipe, ("megatron-core", None))
    settings = tomllib.loads((ROOT / f"suites/recipes/{recipe}.toml").read_text())
    if (version := version_of(package)) is None:
        print(f"{recipe}: not checked, since {sys.executable} lacks {package}")
        return 3
    try:
        faults = step_faults(program, recipe, steps) if steps else megatron_faults(settings)
    except ImportError as error:
        print(f"{recipe}: not checked, since {package} cannot be imported: {error}")
        return 3
    print(
        f"{recipe}: {'DIFFERS from' if faults else 'describes'} {package} {version}",
        *faults,
        sep="\n",
    )
    if faults:
        return 1
    if re.search(rf"\b{re.escape(version.partition('+')[0])}\b", settings["description"]):
        return 0
    print(f"  but it names another version: {settings['description']}")
    return 3


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build/muonbench")
    program = str(parser.parse_args().program.resolve())
    os.environ.setdefault("KERAS_BACKEND", "torch")
    eager = mock.patch.dict(os.environ, TORCHDYNAMO_DISABLE="1")
    with eager, tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        codes = {check_recipe(program, recipe) for recipe in (*RECIPES, "megatron")}
    return min(codes - {0}, default=0)


if __name__ == "__main__":
    sys.exit(main())
