"""A pack's run.py. It plays recorded scenarios through a worker, and saves the answers.

harness/probes/pack/pack.hpp describes the folder. scenarios.json has "events", "lists" of their
numbers, and "scenarios". Each of those has a "list", and may have:

  for          the kind of kernel: "function", or a class of "torch" or "jax"; or "device"
  probe        which a crash or a hang ends
  needs        lists of parameters; a function must have one of each
  if           earlier scenarios, by their numbers, that must have been "taken" or "declined",
               or whose state is "packed" or "not packed"
  unless_same  two earlier scenarios, whose results must differ
  own          the flags whose settings are to be the class's defaults
"""

from __future__ import annotations

import argparse
import json
import os
import re
import signal
import socket
import subprocess
import sys
import zlib
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NoReturn

from .server import CHANNEL, MARKS, Answer
from .tailoring import Change, Event, Tailor

FOLDER = Path(__file__).resolve().parents[1]
RESULTS = FOLDER / "results"
BAD_INPUT, NOT_JUDGED = 2, 3


def tell(message: str) -> None:
    print("run.py:", "".join(c if c.isprintable() else "?" for c in message), file=sys.stderr)


def give_up(message: str, code: int = NOT_JUDGED) -> NoReturn:
    tell(message)
    sys.exit(code)


def stop_if_refused(answer: Answer) -> None:
    for kind, code in (
        ("bad_input", BAD_INPUT),
        ("error", NOT_JUDGED),
        ("unsupported", NOT_JUDGED),
    ):
        if kind in answer:
            # The worker's advice is for the muonbench program.
            give_up(
                re.sub(r",? (or )?name another interpreter with --python", "", answer[kind]), code
            )


def outcome_of(answers: list[Answer]) -> str:
    if "unsupported" in answers[-1]:
        return "declined"
    return "failed" if {"error", "bad_input"} & answers[-1].keys() else "taken"


def has_outcome(answers: list[Answer], wanted: str) -> bool:
    """A scenario that was not played has none."""
    if not answers or "packed" not in wanted:
        return bool(answers) and outcome_of(answers) == wanted
    plain = r"(Tensor|Parameter) (?!.*(int8$|float8))"
    is_packed = not all(re.match(plain, kind) for kind in answers[-1].get("types", []))
    return outcome_of(answers) != "failed" and is_packed == (wanted == "packed")


class Pack:
    def __init__(self) -> None:
        name = "pack.json"
        try:
            self.seal = json.loads((FOLDER / name).read_bytes())
            files = {}
            for name, checksum in self.seal["checksums"].items():
                files[name] = (FOLDER / name).read_bytes()
                if zlib.crc32(files[name]) != checksum:
                    raise ValueError
            self.recording = json.loads(files["scenarios.json"])
            inputs = memoryview(files["inputs.safetensors"])
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            give_up(f"{FOLDER / name} is missing, damaged or changed; copy the whole folder again")
        start = 8 + int.from_bytes(inputs[:8], "little")
        self.tensors, self.data = json.loads(bytes(inputs[8:start])), inputs[start:]

    def array(self, entry: dict[str, Any]) -> bytes:
        """The start of a tensor, or zeros but for some words."""
        if "tensor" in entry:
            first = self.tensors[entry["tensor"]]["data_offsets"][0]
            return bytes(self.data[first : first + entry["bytes"]])
        words = memoryview(bytearray(entry["bytes"])).cast("I")
        for position, word in entry["words"]:
            words[position] = word
        return words.tobytes()


class Worker:
    """As harness/subjects/worker.hpp has it. A crash or a hang is an error that "is_fatal"."""

    def __init__(self, words: list[str], timeout: float, pack: Pack) -> None:
        self.words = words
        self.timeout = timeout
        self.pack = pack
        self.process: subprocess.Popen[bytes] | None = None
        self.values = bytearray(4)  # of all the answers; a file of none would be refused

    def start(self) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            command = [sys.executable, FOLDER / "run.py", "--worker", str(theirs.fileno())]
            self.process = subprocess.Popen(
                [*map(str, command), *self.words],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=sys.stderr,
            )
            ours.settimeout(self.timeout)
            self.channel = ours.makefile("rwb")
        try:
            answer = self.receive()
        except OSError as error:
            answer = self.last_words(error)
        stop_if_refused(answer)

    def receive(self) -> Answer:
        line = self.channel.readline()
        answer: Answer = json.loads(line) if line.endswith(b"\n") else {"values": 1}
        values = self.channel.read(4 * answer["values"])
        if len(values) < 4 * answer["values"]:
            raise ConnectionError
        if values:
            answer["first_value"] = len(self.values) // 4
            self.values += values
        return answer

    def last_words(self, error: OSError) -> Answer:
        assert self.process
        has_hung = isinstance(error, TimeoutError) and self.process.poll() is None
        code = self.close(0 if has_hung else 2)
        if has_hung:
            cause = f"hung: it gave no answer in {self.timeout:g} s; see --impl-timeout"
        else:
            cause = (
                f"crashed ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"
            )
        return {"error": f"the worker {cause}", "is_fatal": True}

    def send(self, events: list[Event]) -> list[Answer]:
        if self.process is None:
            self.start()
        sent = [{k: v for k, v in e.items() if k not in ("arrays", "digest")} for e in events]
        for event, fields in zip(events, sent):
            if "arrays" in event:
                fields["sizes"] = [entry["bytes"] for entry in event["arrays"]]
        answers: list[Answer] = []
        try:
            self.channel.write(
                json.dumps({"events": sent, "without_pause": False}).encode() + b"\n"
            )
            for event in events:
                self.channel.writelines(map(self.pack.array, event.get("arrays", [])))
            self.channel.flush()
            while len(answers) < len(events) and (not answers or outcome_of(answers) == "taken"):
                answers.append(self.receive())
        except OSError as error:
            answers.append(self.last_words(error))
        # An error can leave a device unusable, so the next case gets a new process.
        if "error" in answers[-1] and not answers[-1].get("can_go_on"):
            self.close()
        return answers

    def play(self, events: list[Event]) -> list[Answer]:
        """The events of a case need the number that its `prepare` gives."""
        answers = self.send([event for event in events if "case" not in event])
        if "case" in answers[-1]:
            case = {"case": answers[-1]["case"]}
            answers += self.send([event | case for event in events if "case" in event])
            if self.process:
                self.send([{"do": "release"} | case])
        return answers

    def last_values(self, answers: list[Answer]) -> bytearray:
        last = [answer for answer in answers if "first_value" in answer][-1]
        return self.values[4 * last["first_value"] : 4 * (last["first_value"] + last["values"])]

    def close(self, patience: float = 10) -> int:
        """Lets the process exit by itself, so that the kernel's files are flushed."""
        process, self.process = self.process, None
        if process is None:
            return 0
        with suppress(OSError):
            self.channel.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(patience)
        process.kill()
        return process.wait()


class Runner:
    def __init__(self, pack: Pack, worker: Worker, device: str) -> None:
        self.recording = pack.recording
        self.worker = worker
        self.tailor = Tailor(device, self.recording["coefficient_sets"])
        self.played: dict[str, dict[str, Any]] = {}  # by their events
        self.answers: dict[tuple[int, str], list[Answer]] = {}  # by their number and their change
        self.ended_probes: set[str] = set()

    def is_needed(self, scenario: dict[str, Any], change: Change) -> bool:
        def earlier(number: int) -> list[Answer]:
            return self.answers.get((number, str(change))) or self.answers.get((number, "None"), [])

        if not all(has_outcome(earlier(number), how) for number, how in scenario.get("if", [])):
            return False
        pair = [earlier(number) for number in scenario.get("unless_same", [])]
        if not all(has_outcome(answers, "taken") for answers in pair):
            return False
        return not pair or self.worker.last_values(pair[0]) != self.worker.last_values(pair[1])

    def in_order(self) -> list[tuple[int, dict[str, Any]]]:
        """The signature comes first, and then the device, so that a wrong one shows at once."""
        ranks = {"": 0, "device": 1}
        numbered = enumerate(self.recording["scenarios"])
        return sorted(numbered, key=lambda entry: ranks.get(entry[1].get("for", ""), 2))

    def play(self, events: list[Event], probe: str) -> list[Answer]:
        key, reads = json.dumps(events), self.tailor.reads(events)
        if key not in self.played:
            kept = [{k: v for k, v in event.items() if k != "arrays"} for event in events]
            self.played[key] = {"events": kept, "reads": reads, "answers": self.worker.play(events)}
        answers: list[Answer] = self.played[key]["answers"]
        if events[0]["do"] in ("signature", "describe", "mapping") or "bad_input" in answers[-1]:
            stop_if_refused(answers[-1])
        self.tailor.learn(events[0]["do"], answers[-1])
        library, device = self.tailor.signature["library"], self.tailor.device
        if device.split(":")[0] not in ("cpu", library) or device.startswith("numpy"):
            give_up(f"it works on {library} arrays, so --device cannot be that one", BAD_INPUT)
        if answers[-1].get("is_fatal") and probe:
            tell(f"{probe}: {answers[-1]['error']}")
            self.ended_probes.add(probe)
        return answers

    def play_all(self) -> None:
        shown = {""}
        for number, scenario in self.in_order():
            if not self.tailor.fits(scenario):
                continue
            probe, own = scenario.get("probe", ""), scenario.get("own", [])
            events = [
                self.recording["events"][i] for i in self.recording["lists"][scenario["list"]]
            ]
            if probe not in shown:
                shown.add(probe)
                tell(f"playing {probe} on {self.tailor.device}")
            for change in self.tailor.changes_in(events):
                if not self.is_needed(scenario, change):
                    continue
                for tailored in self.tailor.versions_of(events, own, change):
                    if probe not in self.ended_probes:
                        self.answers[number, str(change)] = self.play(tailored, probe)


def save(pack: Pack, flags: dict[str, list[str]], runner: Runner) -> None:
    import numpy as np

    scenarios = list(runner.played.values())
    answers = {"pack": pack.seal["checksums"], "flags": flags, "scenarios": scenarios}
    (RESULTS / "answers.json").write_text(json.dumps(answers, separators=(",", ":")))
    np.save(RESULTS / "values.npy", np.frombuffer(runner.worker.values, np.float32))
    names = ("answers.json", "values.npy")
    checksums = {name: zlib.crc32((RESULTS / name).read_bytes()) for name in names}
    (RESULTS / "seal.json").write_text(json.dumps(pack.seal | {"checksums": checksums}, indent=1))


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Plays this folder's probes on a kernel, and saves the results in the folder, "
        "in place of any earlier ones. `muonbench check --judge FOLDER` then judges them.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--impl", required=True, action="append", help="FILE.py:NAME or package.module:NAME")
    add("--impl-arg", action="append", metavar="NAME=VALUE", help="an argument for it")
    add("--device", default="cpu", metavar="NAME", help="such as torch:xpu or jax:tpu (cpu)")
    add("--preload", action="append", metavar="MODULE", help="a module or FILE.py to import first")
    add("--impl-timeout", type=float, default=300, metavar="SECONDS", help="for one call (300)")
    add("--threads", type=int, default=usable_cores(), metavar="N", help="on the CPU (all)")
    flags = parser.parse_args()
    flags.device = flags.device.lower()
    names = [text.partition("=")[0] for text in flags.impl_arg or []]
    if len(flags.impl) > 1 or "," in flags.impl[0]:
        parser.error("--impl takes one kernel; copy the folder for another")
    if not all(re.match(r"\w+=", text) for text in flags.impl_arg or []) or len({*names}) < len(
        names
    ):
        parser.error("--impl-arg takes NAME=VALUE, once for each name")
    if not re.fullmatch(
        r"((torch|jax):)?(?!(torch|jax|auto)\b|^cpu:)[a-z]\w*(:\d{1,2})?", flags.device
    ):
        parser.error("--device takes a name such as cpu, torch:xpu, torch:npu:1 or jax:tpu")
    if not (0.1 <= flags.impl_timeout <= 1e6 and 1 <= flags.threads <= 1024):
        parser.error("--impl-timeout takes 0.1 to 1e6 seconds, and --threads 1 to 1024")
    return flags


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def worker_words(flags: argparse.Namespace) -> list[str]:
    def located(source: str) -> str:
        if source.endswith(".py") and not os.path.isfile(source):
            give_up(f"{source}: there is no such file", BAD_INPUT)
        return os.path.abspath(source) if source.endswith(".py") else source

    source, _, name = flags.impl[0].rpartition(":")
    if not name or not (source.endswith(".py") or re.fullmatch(r"\w+(\.\w+)*", source)):
        give_up("--impl takes FILE.py:NAME or package.module:NAME", BAD_INPUT)
    preloaded = [located(item) for text in flags.preload or [] for item in text.split(",")]
    return [
        str(flags.threads),
        json.dumps(preloaded),
        located(source),
        name,
        *(flags.impl_arg or []),
    ]


def become_worker() -> None:
    from .main import main

    os.dup2(int(sys.argv[2]), CHANNEL)
    os.dup2(os.open(os.devnull, os.O_WRONLY), MARKS)  # nothing is timed
    del sys.argv[1:3]
    main()


def run() -> None:
    # Whatever goes wrong, even in the flags, an earlier kernel's results must not be judged.
    if sys.argv[1:] and not {"-h", "--help"} & {*sys.argv}:
        (RESULTS / "seal.json").unlink(missing_ok=True)
    flags = parse_flags()
    RESULTS.mkdir(exist_ok=True)
    pack = Pack()
    with closing(Worker(worker_words(flags), flags.impl_timeout, pack)) as worker:
        runner = Runner(pack, worker, flags.device)
        runner.play_all()
    given = {"impl": flags.impl, "impl-arg": flags.impl_arg, "preload": flags.preload}
    given["device"] = [runner.tailor.device]
    save(pack, {name: values for name, values in given.items() if values}, runner)
    print(f"Saved the results, which are not yet judged. Copy {FOLDER} back whole, and give it to")
    print("muonbench check --judge")


def main() -> None:
    try:
        become_worker() if sys.argv[1:2] == ["--worker"] else run()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except OSError as error:
        give_up(str(error))
