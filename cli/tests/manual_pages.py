"""Reads the examples and the links out of the manual's pages.

A `sh` block has a command on each line. A `console` block has commands after `$ `, each followed
by its output, in which `...` stands for what is left out. A command must exit 0, unless it ends
in a comment such as `# exits 1`. A block whose first line is a comment with a file's name, such as
`# mine.py`, is saved as that file. An HTML comment on the line before a block marks it:

    <!-- not run: WHY -->                   it installs packages, or the like
    <!-- needs: pytorch -->                 or triton, cuda-sim or mpi
    <!-- tested with: OLD => NEW -->        the tests replace that text, as for a GPU that they lack

Two marks are joined by "; ".
"""

import re
from dataclasses import dataclass
from itertools import takewhile

BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@dataclass
class Command:
    text: str
    shown: str
    marker: str

    def mark(self, kind):
        found = re.search(f"(?:^|; ){kind}: ([^;]*)", self.marker)
        return found[1] if found else ""

    @property
    def tested_text(self):
        old, _, new = self.mark("tested with").partition(" => ")
        return self.text.replace(old, new)

    @property
    def exit_code(self):
        stated = re.search(r"# exits (\d+)", self.text)
        return int(stated[1]) if stated else 0


def files_in(page):
    for _, language, body in BLOCK.findall(page):
        name = re.match(r"# ([\w-]+\.\w+)\n", body)
        if name and language not in ("sh", "console"):
            yield name[1], body


def commands_in(page):
    for marker, language, body in BLOCK.findall(page):
        lines = body.replace("\\\n", "").splitlines()
        if language == "sh":
            yield from (Command(line, "", marker) for line in lines if line)
        elif language == "console":
            for i, line in enumerate(lines):
                if line.startswith("$ "):
                    shown = takewhile(lambda later: not later.startswith("$ "), lines[i + 1 :])
                    yield Command(line[2:], "\n".join(shown), marker)


def first_word_missing(shown, printed):
    """The words shown must be printed in that order. Figures differ from machine to machine."""

    def words(text):
        return re.findall(r"(?<![\w.])[A-Za-z_]\w*", text)

    remaining = iter(words(printed))
    return next((word for word in words(shown) if word not in remaining), None)


def links_in(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in link]


def anchors_in(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)$", BLOCK.sub("", page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
