"""Writes an array of PyTorch, JAX or NumPy as a safetensors file, in its own type."""

from __future__ import annotations

import json
import struct
from pathlib import Path
from typing import Any

TYPE_CODES = {"float64": "F64", "float32": "F32", "float16": "F16", "bfloat16": "BF16"}


def type_name(dtype: Any) -> str:
    """Such as "bfloat16", for a type of any of the three libraries."""
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


def save_array(array: Any, path: Path) -> Path:
    import numpy as np  # late, since the command starts faster without it

    name = type_name(getattr(array, "dtype", type(array)))
    if name not in TYPE_CODES:
        raise TypeError(f"expected an array of {', '.join(TYPE_CODES)}, found {name}")
    if hasattr(array, "detach"):
        array = array.detach().cpu()
        array = (array.float() if name == "bfloat16" else array).numpy()
    if name == "bfloat16":  # NumPy lacks it. It is the upper half of an fp32.
        values = (np.asarray(array).astype("<f4").view("<u4") >> 16).astype("<u2")
    else:
        values = np.asarray(array)
    entry = {"dtype": TYPE_CODES[name], "shape": values.shape, "data_offsets": [0, values.nbytes]}
    header = json.dumps({"g": entry}).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + values.tobytes())
    return path
