"""The cores and memory that this process may use, inside any container or shell limit."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

from propriety._base.errors import InputError

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _control_groups(controller: str) -> Iterator[Path]:
    """The folder of this process's control group and of each above it, in versions 1 and 2."""
    with contextlib.suppress(OSError):  # Only Linux has them.
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(group.lstrip("/"))
                yield from (_CGROUPS / controllers / each for each in (own, *own.parents))


def _words(folder: Path, *names: str) -> list[str]:
    """The words in those of the named files that exist."""
    files = (folder / name for name in names if os.access(folder / name, os.R_OK))
    return [word for file in files for word in file.read_text().split()]


@functools.cache
def _quota() -> float:
    """The cores' worth of time that the control groups allow."""
    names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
    limits = (_words(folder, *names) for folder in _control_groups("cpu"))
    shares = [int(x[0]) / int(x[1]) for x in limits if x and x[0].isdecimal()]
    return min(shares, default=math.inf)


def thread_count() -> int:
    """``PROPRIETY_THREADS``; or else the usable cores, up to ``OMP_NUM_THREADS`` and any quota."""
    if setting := os.environ.get("PROPRIETY_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise InputError(f"PROPRIETY_THREADS must be a positive whole number, not {setting!r}.")
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    most = int(asked) if asked.isdecimal() and int(asked) else math.inf
    return math.ceil(min(cores or 1, most, _quota()))


def free_memory() -> float:
    """The bytes left: the least of the machine's, the control groups' and ``ulimit``'s."""
    import psutil

    left = [psutil.virtual_memory().available]
    for folder in _control_groups("memory"):
        limit = _words(folder, "memory.max", "memory.limit_in_bytes")
        if limit and limit[0].isdecimal():
            (used,) = _words(folder, "memory.current", "memory.usage_in_bytes")
            words = _words(folder, "memory.stat")
            statistics = dict(zip(words[::2], map(int, words[1::2]), strict=True))
            # Cached files count as used, but are given up on demand.
            cached = sum(
                statistics.get(f"total_{kind}", statistics.get(kind, 0))
                for kind in ("active_file", "inactive_file")
            )
            left.append(int(limit[0]) - int(used) + cached)
    if hasattr(process := psutil.Process(), "rlimit"):
        held = process.memory_info()
        for kind, size in ((psutil.RLIMIT_AS, held.vms), (psutil.RLIMIT_DATA, held.data)):
            if (most := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                left.append(most - size)
    return float(max(min(left), 0))


def require_memory(size: float, job: str, advice: str = "") -> None:
    """Refuse a job that would need more bytes than are free, before it allocates them."""
    # Under 128 MB is too little to be worth importing psutil for.
    if size >= 2**27 and size > (free := free_memory()):
        raise InputError(
            f"{job} would need about {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB "
            f"is free. {advice}".strip()
        )
