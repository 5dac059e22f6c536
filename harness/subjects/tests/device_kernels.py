"""Kernels for test_python_devices.py, in operations that PyTorch's and JAX's arrays both have."""

import os
from importlib import import_module

ARRAYS = os.environ.get("KERNELS_IN", "torch")
library = import_module(ARRAYS)


def right(g, coefficients):
    x = g / ((g * g).sum() ** 0.5)
    for a, b, c in coefficients:
        gram = x @ x.T
        x = a * x + (b * gram + c * (gram @ gram)) @ x
    return x


def step_short(g, coefficients):
    return right(g, coefficients[:-1])


def leaves_the_device(g, coefficients):
    """By the number of its rows, which lets one worker try each way."""
    x = right(g, coefficients)
    if ARRAYS == "torch":
        return x.cpu() if len(g) == 4 else x.cpu().numpy()
    return library.device_put(x, library.devices()[0]) if len(g) == 4 else library.device_get(x)


def sgd(p, g, state, lr, momentum, weight_decay):
    state["m"] = momentum * state.get("m", 0) + g + weight_decay * p
    return p - lr * state["m"]


def sgd_with_a_long_queue(p, g, state, lr, momentum, weight_decay):
    p = sgd(p, g, state, lr, momentum, weight_decay)
    library.standin.queue(0.05)
    return p
