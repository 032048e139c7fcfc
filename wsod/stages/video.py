"""Detect in videos and from cameras, frame by frame, in constant memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from wsod.artifacts.outputs import claim_file, is_stream, new_file, text_file
from wsod.datasets import video
from wsod.datasets.detections import Detections
from wsod.datasets.images import LoadedImage
from wsod.datasets.results import CSV_HEADER, csv_rows, write_rows
from wsod.detectors.loading import AnyModel, ImageDetector
from wsod.detectors.selection import confident_rows
from wsod.errors import UserError
from wsod.report.drawing import Canvas, claim_folder
from wsod.report.fonts import labels_for
from wsod.runtime.progress import counter, log
from wsod.runtime.threads import thread_map
from wsod.settings import DrawSettings


def detect_in_videos(
    model: AnyModel,
    load: Callable[[], ImageDetector],
    sources: Sequence[Path],
    output: Path,
    min_score: float | None,
    drawn: Path | None,
    drawing: DrawSettings,
) -> None:
    """Write the confident boxes of each frame as CSV. A camera is read until it ends or Ctrl-C is pressed.

    load: starts the model, once the rest has been checked.
    sources: video files, or `camera:N`.
    output: the CSV file, or a stream.
    drawn: a folder for a drawn copy of each video, or the name of the one copy.
    """
    classes = model.header.classes
    labels = labels_for(classes, drawing.font) if drawn else []
    for source in sources:
        video.Video(source).close()
    targets = _claim_targets(sources, drawn) if drawn else [None] * len(sources)
    detector = load()

    def work(name: str, frame: video.Frame) -> tuple[video.Frame, Detections]:
        """The frame comes back drawn on."""
        image = Image.fromarray(frame.pixels)
        record = detector(LoadedImage(image, image.size))
        rows = confident_rows(record, model.thresholds, min_score)
        found = Detections(
            [name], classes, 0 * rows, *(record[key][rows] for key in ("box_classes", "boxes", "scores"))
        )
        if drawn:
            frame = frame._replace(pixels=np.asarray(Canvas(image, image.size).with_boxes(found, labels)))
        return frame, found

    with text_file(output) as stream:
        write_rows([[*CSV_HEADER, "frame", "seconds"]], stream)
        for source, target in zip(sources, targets, strict=True):
            with ExitStack() as stack:
                clip = stack.enter_context(closing(video.Video(source)))
                record = stack.enter_context(_recording(clip, target))
                tick = stack.enter_context(counter(source.name, clip.n_frames))
                # A camera's frames would grow old in a queue, so all cores work on one at a time.
                stack.enter_context(detector.sharing_cores(1 if clip.live else None))
                name = source.name if len(sources) == 1 else source.as_posix()
                try:
                    for frame, found in (map if clip.live else thread_map)(partial(work, name), clip):
                        write_rows(([*row, frame.number, f"{frame.seconds:.3f}"] for row in csv_rows(found)), stream)
                        stream.flush()
                        record(frame)
                        tick()
                except KeyboardInterrupt:
                    if not clip.live:
                        raise
    if not is_stream(output):
        log.info("Wrote %s.", output)


def _claim_targets(sources: Sequence[Path], drawn: Path) -> list[Path]:
    if video.is_video(drawn):
        if drawn.suffix.lower() not in video.WRITTEN_SUFFIXES:
            raise UserError(f"wsod cannot write {drawn}.\nEnd its name in one of {', '.join(video.WRITTEN_SUFFIXES)}.")
        targets = [drawn] * len(sources)
    else:
        names = (source.name.replace(":", "-") for source in sources)
        targets = [drawn / (name if name.lower().endswith(".mp4") else f"{name}.mp4") for name in names]
    if len(set(targets)) < len(targets):
        raise UserError(f"Several videos would be drawn to one file at {drawn}.\nDetect in them one by one.")
    for target in targets:
        if target.exists() and any(source.exists() and target.samefile(source) for source in sources):
            raise UserError(f"This would draw over {target}, the video itself.\nPass another place to --draw.")
        if target.exists() and any(video.camera_number(source) is not None for source in sources):
            raise UserError(f"{target} exists, and a recording cannot be made again.\nPass another place to --draw.")
        claim_file(target, what="a drawn video")
    if not video.is_video(drawn):
        claim_folder(drawn)
    return targets


@contextmanager
def _recording(clip: video.Video, target: Path | None) -> Iterator[Callable[[video.Frame], None]]:
    """Yield the function that adds a frame to the video at `target`, if there is one."""
    if target is None:
        yield lambda frame: None
        return
    n_written = 0

    def record(frame: video.Frame) -> None:
        nonlocal n_written
        # A camera's frame stands in for those that came while the model was busy, so the video keeps real time.
        due = max(n_written + 1, round(frame.seconds * clip.rate) if clip.live else 0)
        for _ in range(due - n_written):
            write(frame.pixels)
        n_written = due

    with new_file(target) as temporary:
        named = temporary.with_suffix(target.suffix)  # OpenCV chooses the container by the suffix
        try:
            with video.video_writer(named, clip.rate) as write:
                yield record
            if not n_written:
                raise UserError(f"{clip.source} was stopped before its first frame.\nLet it run longer.")
            named.replace(temporary)
        finally:
            named.unlink(missing_ok=True)
    log.info("Drew %d frames in %s.", n_written, target)
