"""SGD whose result is right, and that then writes one element too far, as native code might."""

import ctypes

import numpy as np


def poke(address, size, where):
    ctypes.memset(address - 1 if where == "before" else address + size, 0, 1)


def sgd(p, g, state, lr, momentum, weight_decay, nesterov, target="", where="after"):
    if not state:
        state["m"] = np.zeros_like(p)
    m, scratch = state["m"], np.empty(p.shape, p.dtype)
    scratch[...] = g + weight_decay * p
    m[...] = momentum * m + scratch
    p -= lr * (scratch + momentum * m if nesterov else m)
    if target:
        array = {"p": p, "g": g, "state": m, "scratch": scratch}[target]
        poke(array.ctypes.data, array.nbytes, where)


def torch_class(target, where="after"):
    import torch

    class SGD(torch.optim.SGD):
        def step(self):
            super().step()
            (p,) = self.param_groups[0]["params"]
            assert p.storage_offset() == 0 and p.untyped_storage().nbytes() == p.nbytes
            tensors = {"p": p, "g": p.grad, "state": self.state[p]["momentum_buffer"]}
            if target:
                poke(tensors[target].data_ptr(), p.nbytes, where)

    return SGD
