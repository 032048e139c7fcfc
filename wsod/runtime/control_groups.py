"""The limits that a batch system or a container puts on this process, through Linux's control groups."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MEMBERSHIP = Path("/proc/self/cgroup")
MOUNT = Path("/sys/fs/cgroup")


def cpu_quota() -> float:
    """In cores; infinite where there is none."""
    quotas = [math.inf]
    for group in _groups("cpu"):
        numbers = _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if numbers and numbers[0] > 0:
            quotas.append(numbers[0] / numbers[1])
    return min(quotas)


def memory_quota() -> float:
    """In bytes; infinite where there is none."""
    names = "memory.max", "memory.high", "memory.limit_in_bytes"
    return min([math.inf, *(size for group in _groups("memory") for name in names for size in _numbers(group / name))])


def _groups(controller: str) -> Iterator[Path]:
    """This process's group and all above it, since each one's limit holds. Version 2 names no controllers."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            innermost = Path(name.lstrip("/"))
            yield from (MOUNT / controllers / group for group in (innermost, *innermost.parents))


def _numbers(*files: Path) -> list[int]:
    """None where a file is absent or says `max`."""
    with suppress(OSError, ValueError):
        return [int(word) for file in files for word in file.read_text().split()]
    return []
