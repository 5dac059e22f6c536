"""Runs one Python kernel for muonbench: worker.py THREADS FILE FUNCTION.

harness/subjects/worker.hpp describes the requests and the answers.
"""

from __future__ import annotations

import importlib.util
import json
import os
import shutil
import socket
import sys
import tempfile
import traceback
import zlib
from io import BufferedRWPair
from pathlib import Path
from types import ModuleType
from typing import Any


def load_module(path: Path) -> ModuleType:
    sys.path.insert(0, str(path.parent))
    name = path.stem if path.stem not in sys.modules else f"{path.stem}_kernel"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError(f"cannot load {path}")
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    spec.loader.exec_module(module)
    return module


SHOWN: set[tuple[object, ...]] = set()


def show_traceback(error: BaseException) -> None:
    """From the first frame in the kernel, and once for each place, where many cases may fail."""
    frames = error.__traceback__
    while frames is not None and frames.tb_frame.f_code.co_filename != sys.argv[2]:
        frames = frames.tb_next
    place = (type(error), *((f.filename, f.lineno) for f in traceback.extract_tb(frames)))
    if frames is not None and place not in SHOWN and not isinstance(error, ModuleNotFoundError):
        SHOWN.add(place)
        text = "".join(traceback.format_exception(type(error), error, frames))
        print(
            "".join(c if c.isprintable() or c == "\n" else "?" for c in text),
            end="",
            file=sys.stderr,
        )


def describe(error: BaseException) -> str:
    """One line, with the last place in the user's own file."""
    show_traceback(error)
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == sys.argv[2]]
    place = f" ({Path(frames[-1].filename).name}:{frames[-1].lineno})" if frames else ""
    text = " ".join(str(error).split())[:400]
    if isinstance(error, ModuleNotFoundError):
        text += f" in {sys.executable}; install it, or name another interpreter with --python"
        place = ""
    return f"{type(error).__name__}: {text}{place}"


def refusal(error: BaseException) -> dict[str, str]:
    if isinstance(error, NotImplementedError):
        return {"unsupported": str(error) or "the function does not support this case"}
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return {"unsupported": "it did not fit in the worker's memory"}
    return {"error": describe(error)}


def send(channel: BufferedRWPair, answer: dict[str, Any]) -> None:
    array = answer.pop("array", None)
    text = json.dumps({**answer, "values": 0 if array is None else array.size}, ensure_ascii=False)
    channel.write(text.encode(errors="replace") + b"\n")
    if array is not None and array.size:
        channel.write(array.data.cast("B"))
    sys.stdout.flush()
    channel.flush()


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


def main() -> None:
    threads, path, function = sys.argv[1:]
    sys.dont_write_bytecode = True
    set_environment(threads)

    channel = socket.socket(fileno=3).makefile("rwb")
    try:
        from worker_session import Session

        session = Session(load_module(Path(path)), function)
    except Exception as error:
        send(channel, {"error": describe(error)})
        return
    send(channel, {})

    for line in channel:
        request = json.loads(line)
        if "sizes" in request:
            request["arrays"] = [channel.read(size) for size in request.pop("sizes")]
        try:
            answer = getattr(session, request.pop("do"))(**request)
        except Exception as error:
            answer = {**refusal(error), "can_go_on": not session.has_used_gpu}
        del request
        send(channel, answer)


if __name__ == "__main__":
    main()
