"""What a benchmark job is. Each module in ``jobs/`` lists its own as ``JOBS``."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np


class MissingPeerError(Exception):
    """Raised by a set-up whose peer program or data set is not on this machine."""


@dataclass(frozen=True)
class Timed:
    """An answer with its own timing, for a program whose start-up should not count."""

    answer: object
    seconds: float


def close(ours, theirs) -> bool:
    return bool(np.allclose(ours, theirs, rtol=1e-9, atol=1e-12))


@dataclass(frozen=True)
class Job:
    """One task, done by us and by peers, each in a process of its own.

    A set-up makes the seeded input, imports what it needs, and returns the function to time; that
    function returns a small answer which pickles. ``ours`` takes a multiplier for the job's size,
    which is its number of rows unless it says otherwise. Peak memory is the whole process's, or
    that of the largest program that it starts. A job's target stands in ``targets.py``.
    """

    name: str
    description: str
    ours: Callable[[int], Callable[[], object]]
    peers: Mapping[str, Callable[[], Callable[[], object]]] = field(default_factory=dict)
    agree: Callable[[object, object], bool] = close
    scales: bool = False  # Whether ``ours`` honours its multiplier.
    large: bool = False  # Whether it takes minutes or gigabytes, and so runs only when named.
