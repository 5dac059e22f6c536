"""One rank: a forked process that joins the others, and plays each event as any worker would."""

from __future__ import annotations

import ctypes
import json
import mmap
import os
import re
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from select import select
from types import FrameType
from typing import Any

# All that is slow to import is imported here, once, before the ranks are forked. That is safe as
# long as this process computes nothing, since PyTorch then has no threads and has opened no GPU.
import torch
import torch._dynamo
import torch.distributed as dist
import torch.distributed.tensor
from torch.distributed.checkpoint import CheckpointException
from torch.optim.optimizer import register_optimizer_step_pre_hook

from .main import Kernel
from .server import CHANNEL, MARKS, Answer, RefusalError, Server
from .session import Session

# Errors that gloo has and NCCL does not, with what it is that the class then needs.
GLOO_LACKS = {
    r"getFuture not implemented": "get_future() of this collective",
    # In a list, NCCL takes any shapes. In one tensor it takes only the same rows, stacked.
    r"^(allgather|alltoall)_: .*invalid tensor size": "a collective on tensors of unequal shapes",
    r"invalid tensor size.*expected \((.*)\), got \(1, \1\)": "all_gather into a stacked tensor",
    r": Invalid scalar type$": "a collective on tensors of this type",
    r"(?i)gloo\b.*(not support|unsupported)|(cannot use|not support).*\bgloo": "this collective",
    r"NCCL built in|ProcessGroupNCCL is only supported": "an NCCL group",
}


@dataclass
class Job:
    """What every rank is told as it starts."""

    count: int
    words: list[str]  # the worker's arguments
    has_small_steps: bool  # as in worker.hpp
    folder: str = ""  # in which they meet, unless torchrun launched them
    number: int = 0  # that sets them apart from the ranks before them


@dataclass
class Status:
    """How far a rank has got with its event."""

    steps: int = 0  # that it has begun
    collectives: int = 0
    last: str = ""  # of the collectives, with its place in the class
    seconds: float = 0  # of CPU time, in all


class Progress(ctypes.Structure):
    """A rank keeps this in shared memory, where it can be read if the rank is stuck or dead."""

    _fields_ = (
        ("steps", ctypes.c_int64),
        ("collectives", ctypes.c_int64),
        ("last", ctypes.c_char * 200),
    )

    operator = ""  # of the last collective, for the rank itself

    def watch(self) -> None:
        """Each collective ends in one of the c10d operators, whichever interface it began in."""
        self.library = torch.library.Library("c10d", "IMPL")
        for full_name in torch._C._dispatch_get_all_op_names():
            space, _, name = full_name.partition("::")
            if space == "c10d" and name != "check_for_nan":
                kernel = partial(self.note, getattr(torch.ops.c10d, name).default, usual_name(name))
                self.library.impl(name, kernel, "BackendSelect", with_keyset=True)

    def note(self, operator: Any, name: str, keys: Any, *arguments: Any, **keywords: Any) -> Any:
        self.collectives += 1
        self.operator = operator.__name__.partition(".")[0]
        self.last = f"{name}{callers_place(sys._getframe())}".encode(errors="replace")[:199]
        below = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)
        return operator.redispatch(keys & below, *arguments, **keywords)

    def note_step(self, *_: object) -> None:
        self.steps += 1


def usual_name(operator: str) -> str:
    """As torch.distributed has it: `_allgather_base_` is all_gather."""
    name = re.sub("_base|_into_tensor|_tensor|_coalesced", "", operator).strip("_")
    return re.sub("^all(to)?", lambda found: "all_to_" if found[1] else "all_", name)


def callers_place(frame: FrameType | None) -> str:
    while frame:
        module = frame.f_globals.get("__name__", "")
        is_pytorchs = module.startswith("torch.") and not module.startswith("torch.optim.")
        if module and not is_pytorchs and not module.startswith(f"{__package__}."):
            return f" at {Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
        frame = frame.f_back
    return ""


def process_states() -> dict[int, tuple[str, float]]:
    """The state and the CPU seconds of each process in our group, but for this one."""
    states = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):  # it has ended
            if int(name) != os.getpid() and os.getpgid(int(name)) == os.getpgrp():
                states[int(name)] = state_in(Path("/proc", name))
    return states


def state_in(folder: Path) -> tuple[str, float]:
    fields = (folder / "stat").read_bytes().rpartition(b")")[2].split()
    return fields[0].decode(), (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Activity:
    """Whether the ranks on this machine, or the processes that they start, have work to do."""

    def __init__(self) -> None:
        self.states = process_states()

    def is_busy(self) -> bool:
        """One that waits for a core or a disk is busy, so a crowded machine is no hang.

        So is one whose other threads have run for more than a tick since this was last asked.
        """
        before, self.states = self.states, process_states()
        return any(
            state in "RD" or seconds > before.get(pid, ("", 0))[1] + 0.015
            for pid, (state, seconds) in self.states.items()
        )


def torchruns_store() -> Any:
    """A part of it that is ours alone."""
    store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    return dist.PrefixStore(f"muonbench/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}", store)


def join_group(rank: int, job: Job) -> None:
    if job.folder:
        store = dist.FileStore(f"{job.folder}/store-{job.number}", job.count)
        os.environ |= dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank))
        os.environ |= dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(job.count))
        os.environ |= dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), "lo")
    else:
        store = dist.PrefixStore(f"group/{job.number}", torchruns_store())
    backend = "cpu:gloo,cuda:nccl" if has_gpu_each() else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=job.count)


def has_gpu_each() -> bool:
    enough = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    return bool(enough and dist.is_nccl_available())


def own_device(device: str) -> str:
    if device.endswith("cpu"):
        return device
    if "cuda" not in device or not has_gpu_each():
        raise NotImplementedError(
            f"each of {os.environ['LOCAL_WORLD_SIZE']} ranks needs a CUDA GPU of its own, and "
            f"PyTorch sees {torch.cuda.device_count()}; pass --device cpu"
        )
    return re.sub(r"cuda.*", f"cuda:{os.environ['LOCAL_RANK']}", device)


def require_shared(folder: Path) -> None:
    """It is to be made in the scratch folder of rank 0's worker, whose parent is there already."""
    if not folder.parent.parent.exists():
        text = "the machines must share a folder for checkpoints; set TMPDIR to one"
        raise RefusalError({"unsupported": text, "is_our_limit": True})


class RankSession:
    def __init__(self, session: Session, progress: Progress) -> None:
        self.session = session
        self.progress = progress
        self.can_go_on = True  # ranks.py decides that

    def play(self, **event: Any) -> Answer:
        self.progress.steps, self.progress.collectives, self.progress.last = 0, 0, b""
        if event["do"] == "team":
            return {"has_gpus": has_gpu_each()}
        if event["do"] in ("save", "load"):
            require_shared(Path(self.session.training.names["folder"]))
        for fields in (event, event.get("setup", {})):
            if "device" in fields:
                fields["device"] = own_device(fields["device"])
        try:
            return self.session.play(**event)
        except CheckpointException as error:  # which is no Exception, and has those of all ranks
            raise next(iter(error.failures.values()))[0] from None


class RankServer(Server):
    """Its tracebacks go with its answers, so that only the one that matters is shown."""

    trace = ""

    def show(self, text: str) -> None:
        self.trace = text

    def refusal(self, error: Exception) -> Answer:
        cause = error.__cause__ if isinstance(error, NotImplementedError) else None
        for pattern, need in GLOO_LACKS.items():
            if re.search(pattern, f"{self.session.progress.operator}: {cause or error}"):
                lack = f"it needs {need}, which gloo lacks; NCCL is used if each rank has a GPU"
                return {"unsupported": f"{lack} ({self.describe(error)})", "is_our_limit": True}
        return super().refusal(error)

    def send(self, answer: Answer) -> None:
        super().send(answer | ({"traceback": self.trace} if self.trace else {}))
        self.trace = ""


def remembering(function: Callable[..., Any]) -> Callable[..., Any]:
    """As functools.cache, but its arguments may be lists."""
    known: dict[str, Any] = {}

    def call(*arguments: Any, **keywords: Any) -> Any:
        key = repr((arguments, keywords))
        if key not in known:
            known[key] = function(*arguments, **keywords)
        return known[key]

    return call


def serve(rank: int, job: Job, descriptor: int, progress: Progress) -> None:
    kernel = Kernel(job.words)

    def start() -> RankSession:
        join_group(rank, job)
        progress.watch()
        # A mesh of two dimensions makes groups, whose threads would pile up over many scenarios.
        meshes = torch.distributed.device_mesh
        meshes.init_device_mesh = remembering(meshes.init_device_mesh)
        if job.has_small_steps:  # which are not compiled, and not timed
            register_optimizer_step_pre_hook(progress.note_step)
        return RankSession(kernel.open_session(), progress)

    os.close(CHANNEL)
    if rank != 0:
        os.dup2(os.open(os.devnull, os.O_WRONLY), MARKS)
    torch.set_num_threads(int(kernel.threads))
    server = RankServer(descriptor, kernel.source)
    is_open = server.start(start)
    while is_open:
        is_open = server.play_next()
    signal.pause()  # until it is ended, or the others would take its leaving for their own trouble


def run_and_exit(work: Callable[[], None]) -> None:
    """A forked process must never return into its parent's code."""
    code: object = 1
    try:
        work()
    except SystemExit as leaving:
        code = leaving.code or 0
    finally:
        os._exit(code if isinstance(code, int) else 1)


class ForkedRank:
    """As its parent sees it. Messages and answers are those of harness/subjects/worker.hpp."""

    def __init__(self, rank: int, job: Job) -> None:
        self.progress = Progress.from_buffer(mmap.mmap(-1, ctypes.sizeof(Progress)))
        self.socket, theirs = socket.socketpair()
        with theirs:
            self.pid = os.fork()
            if self.pid == 0:
                run_and_exit(partial(serve, rank, job, theirs.detach(), self.progress))
        self.reader = self.socket.makefile("rb")
        self.ending = ""

    def send(self, message: bytes) -> None:
        with suppress(ConnectionError):  # the answer will say that it has died
            self.socket.sendall(message)

    def answer(self, seconds: float) -> bytes | None:
        """If it comes within that time. That of a rank that has died says how, as "died"."""
        line = b""
        with suppress(ConnectionError):
            if select([self.socket], [], [], seconds)[0]:
                line = self.reader.readline()
            elif not self.has_ended():  # processes that it started can hold the socket open
                return None
        if line.endswith(b"\n"):
            size = 4 * json.loads(line)["values"]
            if len(values := self.reader.read(size)) == size:
                return line + values
        self.end()  # one that is already exiting keeps its own code
        return json.dumps({"died": self.ending}).encode() + b"\n"

    def status(self) -> Status:
        seconds = 0.0
        with suppress(OSError):  # it has ended
            seconds = state_in(Path(f"/proc/{self.pid}/task/{self.pid}"))[1]
        own = self.progress
        return Status(own.steps, own.collectives, own.last.decode(errors="replace"), seconds)

    def has_ended(self) -> bool:
        waiting = os.WEXITED | os.WNOHANG | os.WNOWAIT
        return bool(self.ending or os.waitid(os.P_PID, self.pid, waiting))

    def end(self) -> None:
        if self.ending:
            return
        os.kill(self.pid, signal.SIGKILL)
        code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        self.ending = (
            f"exited with code {code}" if code >= 0 else f"died ({signal.strsignal(-code)})"
        )
        self.reader.close()
        self.socket.close()
