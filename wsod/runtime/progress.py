"""Progress on stderr: a bar on a terminal, a plain line now and then in a batch log."""

import logging
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

LOG_SECONDS = 30

log = logging.getLogger("wsod")


class ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), file=sys.stderr)


def log_to_stderr() -> None:
    """For a process that is wsod's own, as it changes what the whole process shows."""
    # Pillow warns at half of the size that it refuses (179 megapixels), and about EXIF data that it passes over.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    log.handlers, log.propagate = [ToStderr()], False
    log.setLevel(logging.INFO)


@contextmanager
def counter(title: str, total: int | None = None) -> Iterator[Callable[[], object]]:
    """Yield a function to call after each step."""
    from tqdm import tqdm

    if sys.stderr.isatty():
        with tqdm(desc=title, total=total, leave=False, delay=0.5) as bar:
            yield bar.update
        return
    first = logged = time.monotonic()
    done = 0

    def tick() -> None:
        nonlocal done, first, logged
        done, now = done + 1, time.monotonic()
        if done == 1:  # this step may have compiled the kernels, so it says nothing of the rest
            first = logged = now
        elif now - logged >= LOG_SECONDS:
            logged, pace = now, (now - first) / (done - 1)
            rest = f" of {total}, {tqdm.format_interval(pace * (total - done))} left" if total else ""
            log.info("%s: %d%s", title, done, rest)

    yield tick


def track[Item](items: Iterable[Item], total: int, title: str) -> Iterator[Item]:
    with counter(title, total) as tick:
        for item in items:
            yield item
            tick()
