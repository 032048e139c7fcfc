"""Frames from video files and cameras, and into video files, through OpenCV."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import numpy as np

from wsod.errors import UserError
from wsod.runtime.progress import log

SUFFIXES = frozenset(".mp4 .m4v .mov .avi .mkv .webm .mpg .mpeg .mts .m2ts .ts .wmv .flv .ogv .3gp".split())  # noqa: SIM905
WRITTEN_SUFFIXES = ".mp4", ".mov", ".avi", ".mkv"
"""The containers that hold MPEG-4 video, which every build of OpenCV writes."""
USUAL_RATE = 30.0
"""Frames a second, where a source states none."""
WHOLE_SHARE = 0.9
"""A file's frame count is often an estimate, so only a file that ends before this share of it is called cut short."""


class Frame(NamedTuple):
    number: int
    """From 0."""
    seconds: float
    pixels: np.ndarray
    """(height, width, 3) uint8, RGB and upright."""


def camera_number(source: Path) -> int | None:
    """The N of `camera:N`, or None for any other name."""
    match = re.fullmatch(r"camera:(\d{1,3})", str(source))
    return int(match[1]) if match else None


def is_video(source: Path) -> bool:
    """Whether `source` names a video file or a camera."""
    return camera_number(source) is not None or (source.suffix.lower() in SUFFIXES and not source.is_dir())


class Video:
    """An open video file or camera. Iterating gives each `Frame` once; `close` frees the source."""

    def __init__(self, source: Path) -> None:
        import cv2

        self.source, camera = source, camera_number(source)
        self.live = camera is not None
        if not self.live and not source.is_file():
            raise UserError(f"{source} does not exist.\nPass a video file, or camera:0 for the first camera.")
        # FFmpeg would take the start of a relative name such as `a:b.mp4` for a protocol.
        self._capture = cv2.VideoCapture(camera if self.live else str(source.absolute()))
        if not self._capture.isOpened():
            raise self._unreadable()
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        if self.live:
            self._capture.set(cv2.CAP_PROP_BUFFERSIZE, 1)  # so that frames do not grow old while they wait
        rate, n_frames = self._capture.get(cv2.CAP_PROP_FPS), self._capture.get(cv2.CAP_PROP_FRAME_COUNT)
        self.rate: float = rate if 0 < rate < 1000 else USUAL_RATE
        self.n_frames = int(n_frames) if n_frames > 0 and not self.live else None

    def __iter__(self) -> Iterator[Frame]:
        import cv2

        start = None
        for number in count():
            read, pixels = self._capture.read()
            if not read:
                break
            now = monotonic() if self.live else self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            start = now if start is None else start
            yield Frame(number, now - start, cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
        if not number:
            raise self._unreadable()
        if self.n_frames and number < WHOLE_SHARE * self.n_frames:
            log.warning("%s gave %d of about %d frames. It may be cut short.", self.source, number, self.n_frames)

    def close(self) -> None:
        self._capture.release()

    def _unreadable(self) -> UserError:
        if self.live:
            return UserError(
                f"{self.source} gives no frames.\n"
                "Check that it is connected, that no other program holds it, and that this one may use it."
            )
        return UserError(
            f"{self.source} is damaged, cut short or in a codec that OpenCV does not read.\n"
            "Replace it, or convert it to H.264 in an .mp4 file."
        )


def read_video(source: Path) -> Iterator[np.ndarray]:
    """The frames of `source`, a video file or `camera:N`, as RGB arrays (height, width, 3), one at a time."""
    video = Video(source)
    try:
        yield from (frame.pixels for frame in video)
    finally:
        video.close()


@contextmanager
def video_writer(path: Path, rate: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield the function that appends RGB pixels to a new video of `rate` frames a second."""
    import cv2

    writer, size, n_frames = cv2.VideoWriter(), (0, 0), 0

    def write(pixels: np.ndarray) -> None:
        nonlocal size, n_frames
        n_frames += 1
        if not writer.isOpened():
            size = pixels.shape[1] + pixels.shape[1] % 2, pixels.shape[0] + pixels.shape[0] % 2  # as the codec needs
            if not writer.open(str(path.absolute()), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), rate, size):
                raise UserError(
                    f"OpenCV cannot write a video of {size[0]} × {size[1]} pixels in {path.parent}.\n"
                    "Choose another place, or leave out --draw."
                )
        # OpenCV would drop a frame of another size without a word.
        writer.write(cv2.cvtColor(cv2.resize(pixels, size), cv2.COLOR_RGB2BGR))

    try:
        yield write
    finally:
        writer.release()
    # Nor does it tell when the disk is full.
    if n_frames and cv2.VideoCapture(str(path.absolute())).get(cv2.CAP_PROP_FRAME_COUNT) < WHOLE_SHARE * n_frames:
        raise UserError(f"The video in {path.parent} was not written whole.\nCheck that the disk has room.")
