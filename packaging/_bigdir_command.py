"""The `bigdir` command of a wheel: it becomes the program that lies in the package.

This stands outside the package, so that starting the command does not import it.
"""

import os
import signal
import sys


def main() -> None:
    # Undo what Python did as it started, which `bigdir run` would pass on to its command.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "bigdir", "bin", "bigdir")
    os.execve(program, sys.argv, _first_environment())


def _first_environment() -> dict[bytes, bytes]:
    """In the C locale, Python sets LC_CTYPE."""
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    except OSError:
        return dict(os.environb)
    return {name: value for name, _, value in entries if name}
