"""Puts arguments in a form that means the same in another process and working directory."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from _typeshed import StrOrBytesPath


class _Secret(str):
    def __repr__(self) -> str:
        return "'passphrase=...'"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a passphrase is not pickled; give a key_file")


def absolute_location(location: StrOrBytesPath) -> str:
    name = os.fsdecode(location)
    return name if name.startswith("s3://") else os.path.realpath(name)


def as_list(texts: str | Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def mount_options(
    *,
    memory: int | str | None = None,
    timeout: float | None = None,
    snapshot: str | None = None,
    branch: bool = False,
    wait: float | None = None,
    cache: StrOrBytesPath | None = None,
    cache_size: int | str | None = None,
    key_file: StrOrBytesPath | None = None,
    passphrase: str | bytes | None = None,
    encrypt: bool = False,
    options: str | Iterable[str] = (),
) -> list[str]:
    """Each as `bigdir mount -o` takes it."""
    values = {
        "memory": memory or None,
        "timeout": timeout,
        "snapshot": snapshot,
        "wait": wait,
        "cache": cache and os.path.abspath(os.fsdecode(cache)),
        "cache_size": cache_size,
        "key_file": key_file and os.path.abspath(os.fsdecode(key_file)),
    }
    given = [f"{name}={value!s}" for name, value in values.items() if value is not None]
    given += [name for name, is_on in {"branch": branch, "encrypt": encrypt}.items() if is_on]
    if passphrase is not None:
        given.append(_Secret("passphrase_hex=" + os.fsencode(passphrase).hex()))
    return given + as_list(options)
