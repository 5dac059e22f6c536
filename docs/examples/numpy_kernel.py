"""Newton-Schulz in NumPy, once correct and once with a common bug. From the repository's root:

build/muonbench check --impl docs/examples/numpy_kernel.py:buggy
"""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating]
Coefficients = list[tuple[float, float, float]]


def iterate(x: Array, coefficients: Coefficients) -> Array:
    if x.shape[-2] > x.shape[-1]:  # a tall matrix is cheaper as its transpose
        return iterate(x.swapaxes(-2, -1), coefficients).swapaxes(-2, -1)
    for a, b, c in coefficients:
        gram = x @ x.swapaxes(-2, -1)
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x


def correct(g: Array, coefficients: Coefficients, eps: float) -> Array:
    norm = np.linalg.norm(g, axis=(-2, -1), keepdims=True)
    return iterate(g / np.maximum(norm, eps), coefficients)


def buggy(g: Array, coefficients: Coefficients, eps: float) -> Array:
    norm = np.linalg.norm(g, keepdims=True)  # one norm for a whole batch of matrices
    return iterate(g / np.maximum(norm, eps), coefficients)
