"""A worker that is several ranks. It has them all play each event, and merges their answers.

This process only conducts. It forks the ranks, or reaches those of torchrun, and does so anew after
any trouble that may have left them out of step. harness/subjects/worker.hpp has the rules.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic
from typing import Any, Protocol

import numpy as np

from .rank import Activity, ForkedRank, Job, Status
from .server import Answer, RefusalError
from .torchrun import Hosts

LOOK = 0.1  # seconds between two looks at ranks that have not answered
REFUSALS = ("died", "bad_input", "error", "unsupported")  # each may be the cause of those after it


class Rank(Protocol):
    def send(self, message: bytes) -> None: ...
    def answer(self, seconds: float) -> bytes | None: ...
    def status(self) -> Status: ...
    def end(self) -> None: ...


class Launcher(Protocol):
    def start(self, job: Job) -> Sequence[Rank]: ...
    def is_busy(self) -> bool: ...


class Forks(Activity):
    """The launcher of ranks on this machine. They meet in our own folder, which is removed."""

    number = 0

    def start(self, job: Job) -> Sequence[Rank]:
        self.number += 1
        job = replace(job, folder=str(Path(__file__).parent), number=self.number)
        return [ForkedRank(rank, job) for rank in range(job.count)]


@dataclass
class Patience:
    """In seconds. Time for which this process was itself stopped does not count."""

    in_all: float
    idle: float  # with nothing to run, and no new step or collective
    computing: float  # of one rank's own CPU time


def decoded(message: bytes) -> Answer:
    line, _, values = message.partition(b"\n")
    return {**json.loads(line), "array": np.frombuffer(values, np.float32)}


def refusal_in(answer: Answer | None) -> str:
    return next((kind for kind in REFUSALS if kind in (answer or {})), "")


def named(ranks: list[int]) -> str:
    words = [*map(str, ranks[:6]), *([f"{len(ranks) - 6} more"] if ranks[6:] else [])]
    return f"ranks {', '.join(words[:-1])} and {words[-1]}" if words[1:] else f"rank {words[0]}"


def whereabouts(status: Status) -> str:
    if not status.collectives:
        return "before any collective"
    return f"last collective: number {status.collectives}, {status.last}"


def account(deeds: dict[int, str], statuses: list[Status]) -> str:
    """What these ranks did, and where. Those that are furthest behind come first."""
    alike: dict[tuple[str, str], list[int]] = {}
    for rank in sorted(deeds, key=lambda r: (deeds[r] == "lived", statuses[r].collectives)):
        alike.setdefault((deeds[rank], whereabouts(statuses[rank])), []).append(rank)
    parts = [f"{named(ranks)} {deed} [{where}]" for (deed, where), ranks in alike.items()]
    return "; ".join(parts[:3])


class Ranks:
    """A session, for a Server."""

    def __init__(
        self, words: list[str], count: int, is_launched: bool, has_small_steps: bool, timeout: float
    ) -> None:
        self.job = Job(count, words, has_small_steps)
        self.launcher: Launcher = Hosts() if is_launched else Forks()
        self.timeout = timeout
        self.ranks: Sequence[Rank] = []
        self.can_go_on = True  # with new ranks, if need be
        self.shown: set[str] = set()
        self.start()

    def start(self) -> None:
        self.has_loaded = self.has_used_gpu = False
        self.ranks = self.launcher.start(self.job)
        self.collect(Patience(self.timeout, self.timeout, self.timeout))
        self.has_loaded = True

    def end(self) -> None:
        for rank in self.ranks:
            rank.end()
        self.ranks = []

    def play(
        self, arrays: Sequence[bytearray] = (), each_rank: bool = False, **event: Any
    ) -> Answer:
        if not self.ranks:
            self.start()
        self.has_used_gpu |= event.get("setup", event).get("device", "cpu") != "cpu"
        event |= {"sizes": [len(array) for array in arrays]} if arrays else {}
        line = json.dumps({"events": [event], "without_pause": False})
        message = b"".join([line.encode(), b"\n", *arrays])
        for rank in self.ranks:
            rank.send(message)
        idle = max(self.timeout / 20, 2)
        computing = 2 * idle if self.job.has_small_steps else self.timeout
        answers = self.collect(Patience(self.timeout, idle, computing))
        results = [answer.pop("array") for answer in answers]
        array = np.concatenate(results) if each_rank else results[0]
        return answers[0] | {"ranks": answers, "array": array}

    def collect(self, patience: Patience) -> list[Answer]:
        """Every rank's answer. Raises RefusalError if one refuses, dies or hangs."""
        answers: dict[int, Answer] = {}
        lateness = self.wait(answers, patience)
        if not lateness and not any(map(refusal_in, answers.values())):
            return [answers[rank] for rank in range(self.job.count)]
        statuses = [rank.status() for rank in self.ranks]
        refusal = self.refusal(answers, statuses) or self.hang(answers, statuses, lateness)
        kinds = {refusal_in(answers.get(rank)) for rank in range(self.job.count)}
        places = {(status.collectives, status.last) for status in statuses}
        is_in_step = len(kinds) == len(places) == 1 and kinds <= {"error", "unsupported"}
        if not is_in_step or not self.has_loaded or ("error" in kinds and self.has_used_gpu):
            self.end()
        raise RefusalError(refusal)

    def wait(self, answers: dict[int, Answer], patience: Patience) -> str:
        """Fills `answers`. Gives the limit that was passed, if some rank has not answered."""
        waited = idle = 0.0
        looked = monotonic()
        first: list[Status] = []
        progress: object = None
        while waiting := [rank for rank in range(self.job.count) if rank not in answers]:
            for rank in waiting:
                if message := self.ranks[rank].answer(max(looked + LOOK - monotonic(), 0)):
                    answers[rank] = decoded(message)
            if monotonic() < looked + LOOK or len(answers) == self.job.count:
                continue
            passed = min(monotonic() - looked, 10 * LOOK)
            looked = monotonic()
            statuses = [rank.status() for rank in self.ranks]
            first = first or statuses
            before, progress = progress, [(one.steps, one.collectives) for one in statuses]
            waited += passed
            idle = 0 if progress != before else idle + (0 if self.launcher.is_busy() else passed)
            # Once a rank has given up, those that wait for it will never answer.
            if idle > (0.5 if any(map(refusal_in, answers.values())) else patience.idle):
                return f"nothing moved for {patience.idle:g} s"
            if max(a.seconds - b.seconds for a, b in zip(statuses, first)) > patience.computing:
                return f"a rank computed for {patience.computing:g} s on small tensors"
            if waited > patience.in_all:
                return f"there was no answer in {patience.in_all:g} s"
        return ""

    def refusal(self, answers: dict[int, Answer], statuses: list[Status]) -> Answer:
        """The merged one, or nothing. It is fatal unless all ranks gave it."""
        kind = next((k for k in REFUSALS if k in map(refusal_in, answers.values())), "")
        if not kind:
            return {}
        blamed = {rank: answers[rank] for rank in sorted(answers) if kind in answers[rank]}
        first = next(iter(blamed.values()))
        if (trace := first.get("traceback", "")) not in self.shown:
            self.shown.add(trace)
            sys.stderr.write(trace)
        is_unanimous = len(blamed) == self.job.count and kind != "died"
        if kind == "bad_input" or "is_our_limit" in first or (is_unanimous and kind != "error"):
            return {kind: first[kind]}
        if is_unanimous and len({one[kind] for one in blamed.values()}) == 1:
            return {"error": f"every rank raised {first[kind]}"}
        verb = "" if kind == "died" else "raised "
        deeds = {rank: verb + one[kind].removeprefix("it raises ") for rank, one in blamed.items()}
        if kind == "died":  # gloo aborts a rank whose collective does not match the others'
            places = {whereabouts(statuses[rank]) for rank in blamed}
            elsewhere = [r for r, one in enumerate(statuses) if whereabouts(one) not in places]
            deeds |= dict.fromkeys(elsewhere, "lived")
        return {"error": account(deeds, statuses), "is_fatal": not is_unanimous}

    def hang(self, answers: dict[int, Answer], statuses: list[Status], lateness: str) -> Answer:
        fewest = min(status.collectives for status in statuses)
        deeds = {
            rank: "finished" if rank in answers else "hung" if s.collectives == fewest else "waited"
            for rank, s in enumerate(statuses)
        }
        if "waited" in deeds.values() and "hung" not in deeds.values():
            deeds = {rank: deed.replace("waited", "hung") for rank, deed in deeds.items()}
        text = f"{account(deeds, statuses)}; {lateness}, and --impl-timeout raises that limit"
        return {"error": text, "is_fatal": True}
