"""Closes open volumes when the process ends in a way that runs no exit handlers.

Every forked `multiprocessing` child ends with `os._exit`. Python has no hook for that, so the
functions themselves are wrapped, once a volume has been opened for writing.
"""

from __future__ import annotations

import functools
import os
from typing import Any, NoReturn

from . import _native


@functools.cache
def install_hooks() -> None:
    for name in ("execv", "execve"):  # The rest of the family calls these.
        _close_before(name)
    plain_exit = os._exit

    def _exit(status: int) -> NoReturn:
        status = _native.exit_status_for(status)  # A bad argument raises here, as it always did.
        try:
            _native.close_all()
        finally:
            plain_exit(_native.exit_status_for(status))

    _replace("_exit", _exit)


def _close_before(name: str) -> None:
    plain_exec = getattr(os, name)

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        _native.close_all()
        return plain_exec(*args, **kwargs)

    _replace(name, wrapper)


def _replace(name: str, wrapper: Any) -> None:
    functools.update_wrapper(wrapper, getattr(os, name))
    wrapper.__module__ = "os"  # Where pickle finds it.
    setattr(os, name, wrapper)
