"""What Python's frameworks need of ptxrun beyond CUDA's libraries.

Each adapter has an `install()`, which runs while its framework is only half imported.
"""

from __future__ import annotations

import re
import sys


def say(message: str) -> None:
    """Writes a message as the library does, past any redirection of `sys.stderr`."""
    print(f"ptxrun: {message}", file=sys.__stderr__, flush=True)


def release(version: str) -> tuple[int, ...]:
    """Returns the first two numbers of a version such as `2.10.0a0+git1234`."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))
