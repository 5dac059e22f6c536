"""Runs the user's objects in this process, as the program's workers.

A closure cannot be sent to another process, and forking is not safe once PyTorch or JAX has
threads. So the worker that the program starts hands its connection to us, and we answer on it.
"""

from __future__ import annotations

import fcntl
import json
import os
import pickle
import socket
import sys
from contextlib import ExitStack, suppress
from select import select
from typing import Any

from ._kernels import arrays_of, impl_name, unwrapped
from ._worker.loading import preload
from ._worker.server import Server


class Caller(ExitStack):
    """Leaving it closes the connections, and restores the array libraries' settings."""

    def __init__(self, arrays: str | None) -> None:
        super().__init__()
        self.arrays = arrays
        self.kernels: dict[str, Any] = {}
        self.servers: dict[socket.socket, tuple[Server, ExitStack]] = {}
        self.ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
        self.enter_context(self.ours)
        with theirs:  # moved clear of the numbers that a worker is given
            self.theirs = fcntl.fcntl(theirs, fcntl.F_DUPFD_CLOEXEC, 20)
        self.callback(os.close, self.theirs)

    def name_for(self, kernel: Any) -> str:
        """Its text for --impl."""
        if isinstance(kernel, (str, os.PathLike)):
            return str(os.fspath(kernel))
        if not callable(kernel):
            raise TypeError(f"expected a function, a class or text, found {type(kernel).__name__}")
        name = impl_name(kernel)
        if name in self.kernels:
            name += f"_{len(self.kernels) + 1}"
        self.kernels[name] = kernel
        return name

    def environment(self) -> dict[str, str]:
        return {"MUONBENCH_CALLER": json.dumps(dict.fromkeys(self.kernels, self.theirs))}

    def environment_for_ranks(self) -> dict[str, str]:
        """Ranks are processes of their own, so they import each class, as pickle names it."""
        pickled = {}
        for name, kernel in self.kernels.items():
            inner = unwrapped(kernel)
            if not isinstance(inner, type):
                continue  # the program refuses it, unless it is the oracle
            if inner.__module__ == "__main__" or "<locals>" in inner.__qualname__:
                raise ValueError(
                    f"ranks needs a class that other processes can import; move {inner.__name__} "
                    "to the top level of a module other than the main script"
                )
            pickled[name] = pickle.dumps(kernel).hex()
        return {"MUONBENCH_PICKLED": json.dumps({"path": sys.path, "kernels": pickled})}

    def serve(self, seconds: float) -> None:
        """Answers what arrives within that time."""
        for ready in select([self.ours, *self.servers], [], [], seconds)[0]:
            with suppress(ConnectionError):
                if ready is self.ours:
                    self.take_over()
                    continue
                if self.servers[ready][0].play_next():
                    continue
            if ready in self.servers:
                self.servers.pop(ready)[1].close()

    def take_over(self) -> None:
        from ._worker.session import Session  # late, since the command starts faster without NumPy

        message, (channel, marks, pipe), *_ = socket.recv_fds(self.ours, 1 << 18, 3)
        threads, preloaded, source, name, *arguments = json.loads(message)
        server = Server(channel, source)
        connection = self.enter_context(ExitStack())
        connection.callback(os.close, pipe)
        connection.callback(os.close, marks)
        connection.callback(server.close)
        kernel = self.kernels[f"{source}:{name}"]
        arrays = self.arrays or arrays_of(kernel)

        def start() -> Session:
            preload(json.loads(preloaded))
            return Session(kernel, arguments, arrays, int(threads), marks, self)

        if server.start(start):
            self.servers[server.socket] = server, connection
