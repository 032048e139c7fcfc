"""What a finished detector costs: ONNX from cold, videos, the Python API, tiles, and OWL-ViT as a peer.

python -m benchmarks.shipping MODEL PHOTOS

Times are core time, summed over threads, which other work on the machine disturbs least.
"""

import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
from PIL import Image

import wsod
from benchmarks.processes import Cost, measured
from wsod.boxes import HIT_IOU, pairwise_iou
from wsod.datasets.images import load_image
from wsod.datasets.video import video_writer
from wsod.settings import FeatureSettings, PriorSettings

FRAME = 640, 480
CELL = 500
"""The side of each photo's place in the pasted picture, and of the tiles."""

TIMED = """
import sys, time
work(sys.argv[2])
start = time.process_time()
for path in sys.argv[3:]:
    work(path)
print((time.process_time() - start) / len(sys.argv[3:]), file=sys.stderr)
"""
OURS = f"""
import sys, torch, wsod
torch.set_num_threads(1)
work = wsod.load_model(sys.argv[1], device="cpu", size={FeatureSettings.size}, tile=0).detect
"""
OWL = f"""
import sys, torch, transformers
from PIL import Image
from wsod.networks.weights import detector_folder
torch.set_num_threads(1)
folder, names = detector_folder("{PriorSettings.detector}"), sys.argv[1].splitlines()
processor = transformers.AutoProcessor.from_pretrained(folder)
model = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(folder).eval().requires_grad_(False)
def work(path):
    image = Image.open(path).convert("RGB")
    outputs = model(**processor(text=[names], images=image, return_tensors="pt"))
    processor.post_process_grounded_object_detection(outputs, target_sizes=[image.size[::-1]])
"""


def shown(cost: Cost) -> str:
    return f"{cost.core_seconds:.2f} core-s, {cost.peak_bytes / 1e6:.0f} MB"


def core_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def write_clip(path: Path, photos: list[Path], n_frames: int) -> Path:
    frames = [np.asarray(load_image(photo).image.resize(FRAME)) for photo in photos]
    with video_writer(path, 25) as write:
        for frame in islice(cycle(frames), n_frames):
            write(frame)
    return path


def cold_start(exported: Path, photo: Path) -> None:
    """At the default input size, whatever the model's."""
    arguments = "detect", exported, photo, "--size", FeatureSettings.size
    runs = [(measured(*arguments), measured(script="import torch, timm")) for _ in range(2)]
    ours, imports = (min(costs, key=lambda cost: cost.core_seconds) for costs in zip(*runs, strict=True))
    ratio = ours.core_seconds / imports.core_seconds
    print(f"ONNX from cold: {shown(ours)}; importing torch and timm: {shown(imports)}; ratio {ratio:.2f}")


def rates(model: Path, photos: list[Path], folder: Path) -> None:
    """Each way loads the model, once torch has been imported."""
    clip, frames = write_clip(folder / "clip.mp4", photos, len(photos)), folder / "frames"
    frames.mkdir()
    for number, frame in enumerate(wsod.read_video(clip)):
        Image.fromarray(frame).save(frames / f"{number}.jpg", quality=90)
    wsod.load_model(model).detect(photos[0])
    ways = {
        "folder": lambda: wsod.detect(model, frames, folder / "frames.csv"),
        "video": lambda: wsod.detect(model, clip, folder / "clip.csv"),
        "list in Python": lambda: wsod.load_model(model).detect(sorted(frames.iterdir())),
    }
    seconds = {name: core_seconds(work) for name, work in ways.items()}
    for name, spent in seconds.items():
        print(
            f"{name}: {spent:.2f} core-s for {len(photos)} frames, {seconds['folder'] / spent:.2f}× the folder's rate"
        )


def video_memory(exported: Path, photos: list[Path], folder: Path) -> None:
    """At the least input size, as only the frames' memory matters."""
    for n_frames in (30, 300):
        clip = write_clip(folder / f"{n_frames}.mp4", photos, n_frames)
        cost = measured("detect", exported, clip, "--size", 32, "--draw", folder / "drawn")
        print(f"drawing {n_frames} frames: {cost.peak_bytes / 1e6:.0f} MB")


def pasted(photos: list[Path]) -> tuple[Image.Image, list[Image.Image], list[tuple[int, int]]]:
    """Sixteen photos in one picture, and each by itself with its corner there."""
    whole, images = Image.new("RGB", (4 * CELL, 4 * CELL), "grey"), [load_image(photo).image for photo in photos]
    corners = [(place % 4 * CELL, place // 4 * CELL) for place in range(16)]
    for image, corner in zip(images, corners, strict=True):
        image.thumbnail((CELL, CELL))
        whole.paste(image, corner)
    return whole, images, corners


def tile_recall(model: Path, photos: list[Path]) -> None:
    single, tiled = (wsod.load_model(model, tile=tile) for tile in (0, CELL))
    for start in range(0, len(photos) - 15, 16):
        whole, images, corners = pasted(photos[start : start + 16])
        found, results = tiled.detect(whole), single.detect(images)
        boxes = np.concatenate([result.xyxy + corner * 2 for result, corner in zip(results, corners, strict=True)])
        columns = np.concatenate([result.class_id for result in results])
        hits = (pairwise_iou(boxes, found.xyxy) >= HIT_IOU) & np.equal.outer(columns, found.class_id)
        print(
            f"16 photos pasted: {hits.any(axis=1).sum()} of their {len(boxes)} boxes are among the tiles' {len(found)}"
        )


def tile_memory(exported: Path, photos: list[Path], folder: Path) -> None:
    pasted(photos[:16])[0].resize((10_000, 10_000), Image.Resampling.NEAREST).save(
        folder / "huge.png", compress_level=1
    )
    print(f"100 megapixels in 25 tiles: {shown(measured('detect', exported, folder / 'huge.png', '--tile', 5 * CELL))}")


def peer(model: Path, classes: list[str], photos: list[Path]) -> None:
    """From a file to boxes, on one thread, in a process that has already seen one picture."""
    for name, script, argument in [
        (f"wsod at {FeatureSettings.size} px", OURS, model),
        ("OWL-ViT zero-shot", OWL, "\n".join(classes)),
    ]:
        cost = measured(argument, *photos[:5], script=script + TIMED)
        print(f"{name}: {float(cost.log.split()[-1]):.2f} core-s a picture, {cost.peak_bytes / 1e6:.0f} MB")


@click.command()
@click.argument("model", type=click.Path(exists=True, path_type=Path))
@click.argument("photos", type=click.Path(exists=True, path_type=Path))
@click.option("--frames", type=click.IntRange(16), default=200, help="How many of the pictures to use.")
def main(model: Path, photos: Path, frames: int) -> None:
    """MODEL is a refined model.h5, and PHOTOS is data with at least 16 pictures of its classes."""
    data = wsod.read_dataset(photos)
    paths = [data.root / path for path in data.paths[:frames]]
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        exported = wsod.export_model(model, folder / "model.onnx")
        cold_start(exported, paths[0])
        rates(model, paths, folder)
        video_memory(exported, paths, folder)
        tile_recall(model, paths)
        tile_memory(exported, paths, folder)
        peer(model, wsod.load_model(exported).classes, paths)


if __name__ == "__main__":
    main()
