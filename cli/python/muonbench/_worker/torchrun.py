"""The ranks that torchrun launched, which may be on other machines.

Each of its processes runs `host`, which forks that rank when it is told to, and passes its messages
on. They go through torchrun's own store, so they need no shared folder and no further port.
"""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import timedelta
from select import select
from time import monotonic, sleep
from typing import Any

import torch.distributed as dist

from .rank import Activity, ForkedRank, Job, Status, torchruns_store
from .server import CHANNEL

POLL = 0.002  # seconds; a store cannot be waited for beside a socket
REPORT = 0.1  # seconds between two reports of a rank's status
WORKING_FOLDER = "\0"  # stands for it in a path, since it may be another on each machine


def moved(path: str, folder: str, other: str) -> str:
    return other + path.removeprefix(folder) if path.startswith(f"{folder}/") else path


class Queue:
    """Of messages, from any number of writers to one reader."""

    def __init__(self, store: Any, name: str) -> None:
        self.store = store
        self.name = name
        self.taken = 0

    def put(self, message: bytes) -> None:
        self.store.set(f"{self.name}/{self.store.add(self.name, 1)}", message)

    def take(self) -> bytes | None:
        key = f"{self.name}/{self.taken + 1}"
        if not self.store.check([key]):
            return None
        self.taken += 1
        message: bytes = self.store.get(key)
        self.store.delete_key(key)
        return message


def order(store: Any, rank: int, word: str, message: bytes = b"") -> None:
    Queue(store, f"orders/{rank}").put(f"{word} ".encode() + message)


class HostedRank:
    """A ForkedRank, as the conductor sees it through its host."""

    def __init__(self, store: Any, rank: int, job: Job) -> None:
        self.store = store
        self.rank = rank
        self.answers = Queue(store, f"answers/{job.number}/{rank}")
        self.key = f"status/{job.number}/{rank}"
        store.set(self.key, json.dumps([asdict(Status()), True]))
        order(store, rank, "start", json.dumps(asdict(job)).encode())

    def send(self, message: bytes) -> None:
        order(self.store, self.rank, "send", message)

    def answer(self, seconds: float) -> bytes | None:
        end = monotonic() + seconds
        while (message := self.answers.take()) is None and monotonic() < end:
            sleep(POLL)
        return message

    def status(self) -> Status:
        return Status(**json.loads(self.store.get(self.key))[0])

    def is_busy(self) -> bool:
        return bool(json.loads(self.store.get(self.key))[1])

    def end(self) -> None:
        order(self.store, self.rank, "end")


class Hosts:
    """The launcher of those ranks."""

    def __init__(self) -> None:
        self.store = torchruns_store()
        self.ranks: list[HostedRank] = []

    def start(self, job: Job) -> Sequence[HostedRank]:
        words = [moved(word, os.getcwd(), WORKING_FOLDER) for word in job.words]
        job = replace(job, words=words, number=self.store.add("jobs", 1))
        self.ranks = [HostedRank(self.store, rank, job) for rank in range(job.count)]
        return self.ranks

    def is_busy(self) -> bool:
        return any(rank.is_busy() for rank in self.ranks)


class Host:
    def __init__(self, store: Any, rank: int) -> None:
        self.store = store
        self.rank = rank
        self.orders = Queue(store, f"orders/{rank}")
        self.activity = Activity()
        self.forked: ForkedRank | None = None
        self.number = 0  # of its job
        self.is_awaited = False
        self.reported = 0.0

    def obey(self, word: bytes, message: bytes) -> None:
        self.is_awaited = word in (b"start", b"send")
        if self.forked and word == b"send":
            self.forked.send(message)
        elif self.forked:
            self.forked.end()
            self.forked = None
        if word == b"start":
            job = Job(**json.loads(message))
            job.words = [moved(word, WORKING_FOLDER, os.getcwd()) for word in job.words]
            self.forked, self.number = ForkedRank(self.rank, job), job.number

    def relay(self, forked: ForkedRank) -> None:
        answer = forked.answer(POLL)
        if answer or monotonic() > self.reported + REPORT:
            is_busy = not answer and self.activity.is_busy()
            report = json.dumps([asdict(forked.status()), is_busy])
            self.store.set(f"status/{self.number}/{self.rank}", report)
            self.reported = monotonic()
        if answer:
            Queue(self.store, f"answers/{self.number}/{self.rank}").put(answer)
            self.is_awaited = False

    def serve(self) -> None:
        """Until it is told to leave, or its own muonbench closes the channel."""
        word = b""
        while word != b"leave":
            if given := self.orders.take():
                word, _, message = given.partition(b" ")
                self.obey(word, message)
            elif self.forked and self.is_awaited:
                self.relay(self.forked)
            elif select([CHANNEL], [], [], POLL if self.forked else REPORT)[0]:
                break
        self.obey(b"end", b"")


def host() -> None:
    # This starts the store, on rank 0, unless torchrun has one running.
    meeting, rank, count = next(dist.rendezvous("env://"))
    store = torchruns_store()
    Host(store, rank).serve()
    if rank != 0:
        store.set(f"left/{rank}", b"")
        os.write(CHANNEL, b"\n")
        return
    for other in range(1, count):
        order(store, other, "leave")
    with suppress(dist.DistStoreError):  # the store may be ours, and they need it to hear that
        store.wait([f"left/{other}" for other in range(1, count)], timedelta(seconds=8))
    del meeting
