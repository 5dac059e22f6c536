"""Makes the short script that shows a failure, out of the lines of one run or of two."""

from __future__ import annotations

import ast
import re
import sys
from difflib import SequenceMatcher

from .scripts import block

DRAW = """def draw(shape, *keys):
    return np.random.default_rng([{seed}, *keys]).standard_normal(shape, np.float32)"""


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


def reproducer(seed: int, assertion: str, runs: dict[str, dict[str, list[str]]]) -> str:
    """`runs` has "run", "other" or both, each with its "imports", its "setup" and its "lines"."""
    bodies = [ast.parse("\n".join(runs[k]["lines"])).body for k in ("run", "other") if k in runs]
    if len(bodies) == 2:
        parts = ["\n".join(block("def train(changed):", merged(*bodies)))]
        parts.append(assertion.replace("run()", "train(True)").replace("other()", "train(False)"))
    elif assertion in ("run()", "other()"):  # it raises
        parts = ["\n".join(lines_of(bodies[0]))]
    else:
        parts = ["\n".join(block("def train():", lines_of(bodies[0])))]
        parts.append(assertion.replace("run()", "train()"))
    parts[0] = without_dictionary(parts[0])
    if "draw(" in "".join(parts):
        parts.insert(0, DRAW.format(seed=seed))

    setup = [*dict.fromkeys(line for one in runs.values() for line in one["setup"])]
    tree = ast.parse("\n".join([*setup, *parts]))
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    offered = {line for one in runs.values() for line in one["imports"]}
    imports = [line for line in offered if line.split()[-1].partition(".")[0] in used]
    imports.sort(key=lambda line: (line.split()[1] not in sys.stdlib_module_names, line))
    return "\n\n".join(["\n".join([*imports, *setup]), *parts]) + "\n"
