"""Reads muonbench's scenarios, and sends a session's answers or what went wrong."""

from __future__ import annotations

import json
import socket
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

Answer = dict[str, Any]
CHANNEL, MARKS = 3, 4  # a worker's descriptors


class BadInputError(Exception):
    """The user's flags are at fault, and not the kernel."""


class RefusalError(Exception):
    """Its argument is the answer, as another server has worded it."""


class Server:
    def __init__(self, descriptor: int, source: str) -> None:
        """`source` is the kernel's file, by its absolute path, or its module."""
        self.socket = socket.socket(fileno=descriptor)
        self.channel = self.socket.makefile("rwb")
        self.source = source
        self.session: Any = None
        self.shown: set[tuple[object, ...]] = set()

    def start(self, make_session: Callable[[], object]) -> bool:
        try:
            self.session = make_session()
        except Exception as error:
            kind = "bad_input" if isinstance(error, BadInputError) else "error"
            is_worded = isinstance(error, RefusalError)
            self.send(error.args[0] if is_worded else {kind: self.describe(error)})
            return False
        self.send({})
        return True

    def play_next(self) -> bool:
        """Plays one scenario. Gives False if there are no more."""
        line = self.channel.readline()
        if not line.endswith(b"\n"):
            return False
        scenario = json.loads(line)
        for event in scenario["events"]:
            if "sizes" in event:
                event["arrays"] = [self.read_array(size) for size in event.pop("sizes")]
        answers = self.answers_to(scenario["events"])
        for answer in list(answers) if scenario["without_pause"] else answers:
            self.send(answer)
        return True

    def answers_to(self, events: list[dict[str, Any]]) -> Iterator[Answer]:
        try:
            for event in events:
                yield self.session.play(**event)
        except Exception as error:
            yield {**self.refusal(error), "can_go_on": self.session.can_go_on}

    def read_array(self, size: int) -> bytearray:
        array = bytearray(size)
        self.channel.readinto(array)
        return array

    def close(self) -> None:
        with self.socket, suppress(ConnectionError):
            self.channel.close()

    def send(self, answer: Answer) -> None:
        array = answer.pop("array", None)
        size = 0 if array is None else array.size
        text = json.dumps({**answer, "values": size}, ensure_ascii=False)
        self.channel.write(text.encode(errors="replace") + b"\n")
        if size:
            self.channel.write(array.data.cast("B"))
        sys.stdout.flush()
        self.channel.flush()

    def refusal(self, error: Exception) -> Answer:
        if isinstance(error, RefusalError):
            return dict(error.args[0])
        if isinstance(error, NotImplementedError):
            return {"unsupported": str(error) or "the function does not support this case"}
        if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
            return {"unsupported": "it did not fit in the worker's memory"}
        return {"bad_input" if isinstance(error, BadInputError) else "error": self.describe(error)}

    def is_kernels(self, file: str) -> bool:
        if self.source.startswith("/"):
            return file == self.source
        is_importer = "importlib" in file or Path(file).name == "_caller.py"
        is_ours = Path(file).parent == Path(__file__).parent or file == "<script>"
        return not is_ours and not is_importer

    def describe(self, error: Exception) -> str:
        """One line, with the last place in the kernel's own code."""
        text = " ".join(str(error).split())[:400]
        if isinstance(error, BadInputError):
            return text
        if isinstance(error, ModuleNotFoundError):
            return (
                f"ModuleNotFoundError: {text} in {sys.executable}; install it, or name another "
                "interpreter with --python"
            )
        self.show_traceback(error)
        own = [f for f in traceback.extract_tb(error.__traceback__) if self.is_kernels(f.filename)]
        place = f" ({Path(own[-1].filename).name}:{own[-1].lineno})" if own else ""
        return f"{type(error).__name__}: {text}{place}"

    def show_traceback(self, error: Exception) -> None:
        """From the first frame in the kernel, and once for each place, as many cases may fail."""
        frames = error.__traceback__
        while frames is not None and not self.is_kernels(frames.tb_frame.f_code.co_filename):
            frames = frames.tb_next
        place = (type(error), *((f.filename, f.lineno) for f in traceback.extract_tb(frames)))
        if frames is not None and place not in self.shown:
            self.shown.add(place)
            text = "".join(traceback.format_exception(type(error), error, frames))
            self.show("".join(c if c.isprintable() or c == "\n" else "?" for c in text))

    def show(self, text: str) -> None:
        sys.stderr.write(text)
