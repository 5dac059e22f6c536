"""The worker's process.

Its arguments are THREADS PRELOADED FILE|MODULE NAME [ARGUMENT=VALUE...] [IMPORTS]. PRELOADED is a
JSON list. IMPORTS is JSON, and only the old side of a paired gate has it: see checkouts.py.
`--ranks JSON` before them makes it several ranks, and `--host` alone one of torchrun's.
harness/subjects/worker.hpp describes the scenarios and the answers.
"""

from __future__ import annotations

import ctypes
import json
import os
import pickle
import shutil
import socket
import sys
import tempfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .server import CHANNEL, MARKS, Server

if TYPE_CHECKING:  # NumPy is imported only once the environment is set
    from .session import Session


def compile_cache() -> Path:
    """One for each environment and compiler.

    torch.compile's own is shared by all of them. It then gives one compiler's scalar code to
    another that could vectorise, or vector code to one that cannot build it.
    """
    toolchain = f"{sys.prefix} {shutil.which(os.environ.get('CXX', 'g++'))}"
    name = f"muonbench-compiled-{os.getuid()}-{zlib.crc32(os.fsencode(toolchain)):08x}"
    return Path(tempfile.gettempdir(), name)


def set_environment(threads: str) -> None:
    # Thread pools read these as they load.
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = threads
    # As activating its environment would. Without the environment's own compiler, torch.compile
    # quietly makes scalar code.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(compile_cache()))


def keep_freed_memory() -> None:
    """By default glibc gives memory back by rules that depend on all that was freed before.

    The page faults of a kernel's temporary arrays, which can be most of its time, would then depend
    on the worker's own arrays. So those of up to 32 MiB, glibc's limit, always reuse their pages.
    """
    trim_threshold, mmap_threshold = -1, -3  # from malloc.h
    mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: None)  # a pack may run without glibc
    mallopt(mmap_threshold, 32 << 20)
    mallopt(trim_threshold, 1 << 30)


def hand_over(caller: int, words: list[str]) -> None:
    """Gives the connection to the Python that holds the kernel. See the package's _caller.py."""
    message = json.dumps(words).encode()
    ours, theirs = os.pipe()
    socket.send_fds(socket.socket(fileno=caller), [message], [CHANNEL, MARKS, theirs])
    os.close(CHANNEL)
    os.close(theirs)
    # muonbench takes a worker that ends for one that has crashed, so this one stays until the
    # caller is done with the connection, and closes the pipe.
    os.read(ours, 1)


class Kernel:
    """As the arguments name it."""

    def __init__(self, words: list[str]) -> None:
        self.words = words = words.copy()  # without the imports
        self.imports = json.loads(words.pop()) if words[-1].startswith("{") else {}
        self.threads, self.preloaded, self.source, self.name, *self.arguments = words

    def open_session(self) -> Session:
        from .checkouts import OldImports
        from .loading import load_kernel, preload
        from .session import Session

        preload(json.loads(self.preloaded))
        source, name, imports = self.source, self.name, self.imports
        objects = json.loads(os.environ.get("MUONBENCH_PICKLED", "{}"))  # see _caller.py
        if pickled := objects.get("kernels", {}).get(f"{source}:{name}"):
            sys.path[:0] = objects["path"]
            kernel = pickle.loads(bytes.fromhex(pickled))
            return Session(kernel, self.arguments, None, int(self.threads), MARKS)
        if imports:
            sys.meta_path.insert(0, OldImports([source, name], **imports))
        module, kernel = load_kernel(source, name, imports.get("folders", []))
        arrays = getattr(module, "ARRAYS", None)
        return Session(kernel, self.arguments, arrays, int(self.threads), MARKS)


def serve(source: str, open_session: Callable[[], object]) -> None:
    server = Server(CHANNEL, source)
    with closing(server), suppress(ConnectionError):
        is_open = server.start(open_session)
        while is_open:
            is_open = server.play_next()


def serve_ranks(options: dict[str, Any], words: list[str]) -> None:
    def open_ranks() -> object:
        from .ranks import Ranks

        ranks = Ranks(words, **options)
        undo.callback(ranks.end)
        return ranks

    words[0] = str(max(int(words[0]) // options["count"], 1))
    set_environment(words[0])
    with ExitStack() as undo:
        serve(Kernel(words).source, open_ranks)


def main() -> None:
    keep_freed_memory()
    if sys.argv[1] == "--host":
        set_environment("1")
        from .torchrun import host

        return host()
    if sys.argv[1] == "--ranks":
        return serve_ranks(json.loads(sys.argv[2]), sys.argv[3:])
    kernel = Kernel(sys.argv[1:])
    caller = json.loads(os.environ.pop("MUONBENCH_CALLER", "{}"))
    if f"{kernel.source}:{kernel.name}" in caller:
        return hand_over(caller[f"{kernel.source}:{kernel.name}"], kernel.words)
    if "TORCHELASTIC_RUN_ID" in os.environ:  # a class may read these, and this process is alone
        os.environ |= {"RANK": "0", "WORLD_SIZE": "1", "LOCAL_WORLD_SIZE": "1"}
    set_environment(kernel.threads)
    serve(kernel.source, kernel.open_session)
