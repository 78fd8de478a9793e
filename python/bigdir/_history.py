from __future__ import annotations

from datetime import datetime
from typing import NamedTuple


class Snapshot(NamedTuple):
    name: str
    created: datetime


class Change(NamedTuple):
    """One line of `bigdir diff`. Paths start with a slash."""

    kind: str  # "+" for added, "-" for removed, "M" for modified, "R" for renamed.
    path: str
    new_path: str | None  # If it was renamed.
    is_dir: bool
