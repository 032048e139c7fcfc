"""Progress on stderr: a bar on a terminal, a plain line now and then in a batch log."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
LOG_SECONDS = 30

log = logging.getLogger("wsod")


@contextmanager
def counter(title: str, total: int | None = None) -> Iterator[Callable[[], object]]:
    """Yield a function to call after each step."""
    if sys.stderr.isatty():
        with tqdm(desc=title, total=total, leave=False, delay=0.5) as bar:
            yield bar.update
        return
    start = logged = time.monotonic()
    done = 0

    def tick() -> None:
        nonlocal done, logged
        done += 1
        if (now := time.monotonic()) - logged >= LOG_SECONDS:
            logged = now
            rest = f" of {total}, {tqdm.format_interval((now - start) / done * (total - done))} left" if total else ""
            log.info("%s: %d%s", title, done, rest)

    yield tick


def track(items: Iterable[Item], total: int, title: str) -> Iterator[Item]:
    with counter(title, total) as tick:
        for item in items:
            yield item
            tick()
