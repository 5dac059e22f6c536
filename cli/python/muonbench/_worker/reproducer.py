"""Makes the short script that shows a failure, out of the lines of one run or of two."""

from __future__ import annotations

import ast
import re
import sys
from difflib import SequenceMatcher
from typing import Any

from .scripts import GROUP_OF_ONE, block

DRAW = """def draw(shape, *keys):
    return np.random.default_rng([{seed}, *keys]).standard_normal(shape, np.float32)"""
ON_RANKS = '''def on_ranks(count, train):
    """What it returns on each of so many ranks. With 0, it is one process without a group."""
    def join(rank):
        if count:
            store = torch.distributed.FileStore(f"{{folder}}/{{train.__name__}}", count)
            wait = datetime.timedelta(seconds=30)
            torch.distributed.init_process_group({backend}, None, wait, count, rank, store){device}
        torch.save(train(), f"{{folder}}/{{rank}}")
        if count:
            torch.distributed.barrier()
    torch.multiprocessing.start_processes(join, nprocs=count or 1, start_method="fork")
    return [torch.load(f"{{folder}}/{{rank}}", weights_only=False) for rank in range(count or 1)]'''


def heading(statement: ast.stmt) -> str:
    return ast.unparse(statement).partition("\n")[0]


def lines_of(statements: list[ast.stmt]) -> list[str]:
    return [line for one in statements for line in ast.unparse(one).splitlines()]


def merged(run: list[ast.stmt], other: list[ast.stmt]) -> list[str]:
    """Lines that do the first if `changed` is true, and else the second."""
    lines: list[str] = []
    matcher = SequenceMatcher(None, [*map(heading, run)], [*map(heading, other)], autojunk=False)
    for kind, start, end, other_start, other_end in matcher.get_opcodes():
        ours, theirs = run[start:end], other[other_start:other_end]
        if kind == "equal":
            for one, twin in zip(ours, theirs):
                body = merged(getattr(one, "body", []), getattr(twin, "body", []))
                lines += block(heading(one), body)
            continue
        lines += block("if changed:", lines_of(ours)) if ours else []
        lines += block("else:" if ours else "if not changed:", lines_of(theirs)) if theirs else []
    return lines


def without_dictionary(text: str) -> str:
    """A lone tensor needs none."""
    made = re.findall(r"\bp \|?= \{(\w+):", text)
    if len(set(made)) != 1 or made[0] == "i" or "p |=" in text:
        return text
    text = re.sub(rf"\bp = \{{{made[0]}: (.*)\}}", r"p = \1", text)
    return text.replace(f"p[{made[0]}]", "p")


def parts_on_ranks(assertion: str, runs: dict[str, Any]) -> list[str]:
    """Each run is a function for forked processes. In the assertion, a call is rank 0's result."""
    parts, calls = [], ["folder = (temporary := tempfile.TemporaryDirectory()).name"]
    earlier = next((one["earlier"] for one in runs.values() if "earlier" in one), None)
    legs = {"save": earlier, "train": runs.get("run")}
    for name, leg in (legs | {"compare": runs.get("other")}).items():
        if not leg:
            continue
        joining = [line for line in leg["setup"] if line in GROUP_OF_ONE]
        parts.append("\n".join(block(f"def {name}():", joining + leg["lines"])))
        result = {"save": "", "train": "found = ", "compare": "expected = "}[name]
        calls.append(f"{result}on_ranks({leg['count']}, {name})")
    on_gpus = 'device="cuda' in "".join(parts)
    device = "\n            torch.cuda.set_device(rank)" if on_gpus else ""
    parts.append(ON_RANKS.format(backend='"nccl"' if on_gpus else '"gloo"', device=device))
    if assertion not in ("run()", "other()"):
        text = assertion.replace("run()", "found[0]").replace("other()", "expected[0]")
        calls.append(re.sub(r"run_on_rank_(\d+)\(\)", r"found[\1]", text))
    return [*parts, "\n".join(calls)]


def parts_in_one_process(assertion: str, runs: dict[str, Any]) -> list[str]:
    bodies = [ast.parse("\n".join(runs[k]["lines"])).body for k in ("run", "other") if k in runs]
    if len(bodies) == 2:
        parts = ["\n".join(block("def train(changed):", merged(*bodies)))]
        parts.append(assertion.replace("run()", "train(True)").replace("other()", "train(False)"))
    elif assertion in ("run()", "other()"):  # it raises
        parts = ["\n".join(lines_of(bodies[0]))]
    else:
        parts = ["\n".join(block("def train():", lines_of(bodies[0])))]
        parts.append(assertion.replace("run()", "train()"))
    return [without_dictionary(parts[0]), *parts[1:]]


def reproducer(seed: int, assertion: str, runs: dict[str, Any]) -> str:
    """`runs` has "run", "other" or both, each as Training.outline gives it."""
    has_ranks = any(one["count"] for one in runs.values())
    parts = (parts_on_ranks if has_ranks else parts_in_one_process)(assertion, runs)
    if "draw(" in "".join(parts):
        parts.insert(0, DRAW.format(seed=seed))

    setup = [*dict.fromkeys(line for one in runs.values() for line in one["setup"])]
    if has_ranks:
        loopback, *_ = GROUP_OF_ONE
        setup = [*(line for line in setup if line not in GROUP_OF_ONE), loopback]
    tree = ast.parse("\n".join([*setup, *parts]))
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    offered = {line for one in runs.values() for line in one["imports"]}
    offered |= {"import datetime", "import tempfile"}
    imports = [line for line in offered if line.split()[-1].partition(".")[0] in used]
    imports.sort(key=lambda line: (line.split()[1] not in sys.stdlib_module_names, line))
    return "\n\n".join(["\n".join([*imports, *setup]), *parts]) + "\n"
