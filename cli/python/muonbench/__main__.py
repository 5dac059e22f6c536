"""The `muonbench` command."""

import os
import signal
import sys

from ._program import PROGRAM, environment


def main() -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(PROGRAM, ["muonbench", *sys.argv[1:]], environment())


if __name__ == "__main__":
    main()
