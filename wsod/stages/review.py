"""Serve the page on which a person corrects and judges a run's boxes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from time import sleep
from urllib.parse import urlsplit

from wsod.artifacts.corrections import CORRECTIONS
from wsod.artifacts.summary import Summary
from wsod.review.api import make_app
from wsod.review.questions import Questions
from wsod.review.run import ReviewedRun
from wsod.review.server import listening
from wsod.runtime.progress import log
from wsod.settings.review import ReviewSettings
from wsod.stages.summary import refresh_summary

DEFAULTS = ReviewSettings()


def review(folder: Path, settings: ReviewSettings = DEFAULTS, images: Path | None = None) -> Summary | None:
    """Print the page's address and serve it until Ctrl+C. Returns the verdicts, if the run's folder has any.

    folder: a finished run. Answers go into its corrections.json.
    settings: how much to ask, and the port.
    images: where the pictures are now, if they have moved.
    """
    with suppress(KeyboardInterrupt), serving(folder, settings, images) as address:
        print(f"Open {address}", flush=True)
        if "SSH_CONNECTION" in os.environ:
            forward = f"{urlsplit(address).port}:{urlsplit(address).netloc}"
            log.info("To reach it, run this on your own computer, with this machine as HOST: ssh -NL %s HOST", forward)
        log.info("Each answer is saved at once in %s. Press Ctrl+C to stop.", folder / CORRECTIONS)
        while True:
            sleep(3600)
    log.info("\nTo learn from the answers, run the same `wsod run` command as before.")
    return refresh_summary(folder)


@contextmanager
def serving(folder: Path, settings: ReviewSettings = DEFAULTS, images: Path | None = None) -> Iterator[str]:
    """Serve the page from another thread, and yield its address. The parameters are those of `review`."""
    questions = Questions(ReviewedRun(folder, images), settings.n_images, settings.n_boxes)
    with listening(make_app(questions, partial(refresh_summary, folder)), settings.port) as address:
        yield address
