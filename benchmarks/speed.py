"""Speed beside the peers, on an idle machine: python -m benchmarks.speed COMMAND --help"""

import runpy
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from statistics import mode
from tempfile import TemporaryDirectory
from unittest.mock import patch

import click
import cv2
import numpy as np
import torch
import torchvision
from PIL import Image

from benchmarks import peers
from wsod.artifacts.records import read_records
from wsod.boxes import HIT_IOU, rescale
from wsod.datasets import read_dataset
from wsod.datasets.images import image_size, load_image
from wsod.datasets.model import Dataset
from wsod.evaluation.metrics import best_overlaps
from wsod.linear.device_objective import DeviceSum
from wsod.linear.regions import Regions
from wsod.linear.scaling import Scaling
from wsod.linear.scorer import stored_field, windows_of
from wsod.linear.soft_latent import SoftLatentObjective, margins_for
from wsod.networks.devices import fast_dtype, normalised_pixels, one_image_a_core
from wsod.networks.extractor import extractor
from wsod.proposals import opencv_engine
from wsod.report.tables import align
from wsod.runtime.threads import thread_map
from wsod.settings import FeatureSettings, ProposalSettings
from wsod.stages.detect import detect
from wsod.stages.proposals import proposal_record

PATH = click.Path(exists=True, path_type=Path)
CPU = torch.device("cpu")
SEARCHED_SIDE = 640


def timed(work: Callable, clock: Callable[[], float] = time.perf_counter) -> tuple[object, float]:
    start = clock()
    return work(), clock() - start


def first(data: Path, count: int) -> tuple[Dataset, list[Path]]:
    dataset = read_dataset(data)
    dataset = replace(dataset, entries=dataset.entries[:count])
    return dataset, [dataset.root / path for path in dataset.paths]


def opencv_boxes(path: Path) -> np.ndarray:
    """In the picture's own pixels. It is searched at no more than wsod's largest size, which keeps the times fair."""
    image = Image.open(path).convert("RGB")
    size = image.size
    image.thumbnail((SEARCHED_SIDE, SEARCHED_SIDE))
    return rescale(opencv_engine.search(np.asarray(image), "fast")[0], image.size, size)


def report(peer: str, theirs: float, ours: float, count: int, name: str = "wsod") -> None:
    print(
        f"{peer}: {1000 * theirs / count:.3f} ms an image; {name}: {1000 * ours / count:.3f} ms; {theirs / ours:.2f}x"
    )


@click.group()
def main() -> None:
    pass


@main.command()
@click.argument("data", type=PATH, nargs=-1, required=True)
@click.option("--count", default=20, help="Pictures of each DATA.")
def proposals(data: list[Path], count: int) -> None:
    """Recall at IoU 0.5 against OpenCV's fast mode with all its distinct boxes. In core time, decoding included."""
    cv2.setNumThreads(1)
    searches = {
        "OpenCV": opencv_boxes,
        "wsod": lambda path: proposal_record(path, ProposalSettings())["boxes"],
        "--no-small-objects": lambda path: proposal_record(path, ProposalSettings(small_objects=False))["boxes"],
    }
    sets, found, seconds = [first(path, count) for path in data], [], []
    paths = [path for _, some in sets for path in some]
    for search in searches.values():
        search(paths[0])
        boxes, spent = timed(lambda search=search: list(thread_map(search, paths)), time.process_time)
        found.append(dict(zip(paths, boxes, strict=True)))
        seconds.append(spent)
    hits = {
        str(dataset.source): np.array(
            [best_overlaps([boxes[path] for path in some], dataset.objects([])) >= HIT_IOU for boxes in found]
        )
        for dataset, some in sets
    }
    hits["all"] = np.hstack(list(hits.values()))
    rows = [[name, str(hit.shape[1]), *map("{:.3f}".format, hit.mean(axis=1))] for name, hit in hits.items()]
    times = ["ms a picture", "", *(f"{1000 * spent / len(paths):.0f}" for spent in seconds)]
    print(align([["data", "objects", *searches], *rows, times]))


def against_peers(others: dict[str, peers.Work], make: Callable[[], peers.Work], paths: list[Path]) -> None:
    """In core time, with one picture a core for all, and in turns, so that a change in load falls on all alike.

    `make` loads wsod's network. Where that has its own layers, it is also timed as other CPUs run it.
    """
    ours = {"wsod": make()}
    if fast_dtype(CPU) == torch.bfloat16:
        with patch.object(torch.cpu, "_is_avx512_bf16_supported", bool):
            ours["wsod without its own layers"] = make()

    def seconds(work: peers.Work) -> float:
        return timed(lambda: list(thread_map(work, paths)), time.process_time)[1]

    works = others | ours
    with one_image_a_core():
        for work in works.values():
            work(paths[0])
        least = np.min([[seconds(work) for work in works.values()] for _ in range(2)], axis=0)
    spent = dict(zip(works, least, strict=True))
    for name, peer in product(ours, others):
        report(peer, spent[peer], spent[name], len(paths), name)


@main.command()
@click.argument("data", type=PATH)
@click.option("--count", default=30)
def features(data: Path, count: int) -> None:
    """Against timm, ONNX Runtime and, if installed, OpenVINO, on pictures of the commonest size, decoding included."""

    def make() -> peers.Work:
        describe = extractor(FeatureSettings(attention=False), "cpu")
        return lambda path: describe(load_image(path, FeatureSettings.size))

    paths = first(data, 10 * count)[1]
    sizes = list(map(image_size, paths))
    paths = [path for path, size in zip(paths, sizes, strict=True) if size == mode(sizes)][:count]
    others = {"timm, float32": peers.plain_backbone(), **peers.exported_backbones(paths[0])}
    against_peers(others, make, paths)


@main.command()
@click.argument("data", type=PATH)
@click.option("--count", default=15)
def masks(data: Path, count: int) -> None:
    """Against transformers' SAM 2 in float32, with the same weights, input size and 12 points."""
    ours = partial(peers.outliner, plain=False)
    against_peers({"transformers, SAM 2": peers.outliner(plain=True)}, ours, first(data, count)[1])


@main.command()
@click.argument("data", type=PATH)
@click.option("--count", default=8)
def prior(data: Path, count: int) -> None:
    """Against transformers' OWL-ViT in float32."""
    ours = partial(peers.box_prior, plain=False)
    against_peers({"transformers, OWL-ViT": peers.box_prior(plain=True)}, ours, first(data, count)[1])


def random_problem(images: list, n_classes: int = 20) -> tuple[SoftLatentObjective, Scaling, np.ndarray]:
    """An image has 1.5 classes, as in VOC2007. Also returns a point to evaluate the objective at."""
    random, scaling = np.random.default_rng(0), Scaling.fit(image[stored_field(image)] for image in images)
    labels = np.where(random.random((len(images), n_classes)) < 1.5 / n_classes, 1, -1)
    labels[0], labels[1] = 1, -1  # the balanced margin needs both labels of every class

    def windows(index: int, mirrored: bool = False) -> Regions:
        return windows_of(images[index], scaling, mirrored)

    ours = SoftLatentObjective(
        windows, labels, margins_for(labels, "balanced"), 1e-4, 1, partial(windows, mirrored=True)
    )
    return ours, scaling, random.normal(size=(len(scaling.mean) + 1, n_classes))


def median_seconds(*works: Callable) -> np.ndarray:
    """In turns, so that a change in the machine's speed falls on all alike."""
    return np.median([[timed(work)[1] for work in works] for _ in range(7)], axis=0)


def against_the_author(images: list, kernel: Path, name: str) -> None:
    ours, _, parameters = random_problem(images)
    offsets = np.cumsum([0, *(len(image["boxes"]) for image in images)])
    windows = np.ones((offsets[-1], len(parameters)), np.float32)
    for index, (start, stop) in enumerate(pairwise(offsets)):
        windows[start:stop, :-1] = ours.regions(index).vectors(np.arange(stop - start))
    author = runpy.run_path(str(kernel))["load"]()

    def theirs() -> float:
        pairs = zip(parameters.T, ours.labels.T, strict=True)
        return sum(author(w, windows, offsets, y, 1e-4, 1)[0] for w, y in pairs)

    print(f"objective: {theirs():.5f} from the author's C, {ours(parameters)[0]:.5f} from wsod")
    report("the author's C", *median_seconds(theirs, lambda: ours(parameters)), len(images), name)


def first_records(features: Path, count: int) -> list:
    records = read_records(features, "features")
    return [records[row] for row in range(min(count, len(records)))]


@main.command()
@click.argument("features", type=PATH)
@click.argument("kernel", type=PATH)
@click.option("--count", default=300)
def objective(features: Path, kernel: Path, count: int) -> None:
    """Against the author's C on the same windows, 20 classes. KERNEL is a Python file whose `load()` builds it."""
    against_the_author(first_records(features, count), kernel, "wsod")


@main.command()
@click.argument("kernel", type=PATH)
@click.option("--count", default=32)
def dense_objective(kernel: Path, count: int) -> None:
    """The same on random stored vectors of the paper's size: 1,500 windows of 4,096 features and a bias."""
    vectors = np.random.default_rng(0).random((count, 1500, 4096), np.float32)
    for dtype in ("float32", "float16"):
        images = [{"boxes": rows[:, :4], "vectors": rows} for rows in vectors.astype(dtype, copy=False)]
        against_the_author(images, kernel, f"wsod, stored as {dtype}")


@main.command()
@click.argument("features", type=PATH)
@click.option("--count", default=300)
@click.option("--classes", default=20)
@click.option("--device", help="Also check and time the batched code on this device.")
def regularisers(features: Path, count: int, classes: int, device: str | None) -> None:
    """A pass with both regularisers against one with mirror images alone. FEATURES were made with --flip."""
    images = first_records(features, count)
    plain, scaling, parameters = random_problem(images, classes)
    flip, full = replace(plain, flip=True), replace(plain, flip=True, symmetry=1.0, exclusion=1.0)
    value, gradient = full.sum_over(full.known, parameters)
    seconds = median_seconds(lambda: full(parameters), lambda: flip(parameters))
    report("with both regularisers", *seconds, len(images), "flip alone")
    if device:
        batched = DeviceSum(full, dict(enumerate(images)), scaling, torch.device(device))
        device_value, device_gradient = batched(parameters)
        errors = abs(device_value / value - 1), np.linalg.norm(device_gradient - gradient) / np.linalg.norm(gradient)
        print("relative difference on {}: value {:.1e}, gradient {:.1e}".format(device, *errors))
        report("compiled", seconds[0], *median_seconds(lambda: batched(parameters)), len(images), device)


@main.command()
@click.argument("data", type=PATH)
@click.argument("models", type=PATH, nargs=-1)
@click.option("--count", default=100)
@torch.inference_mode()
def detection(data: Path, models: list[Path], count: int) -> None:
    """Against OpenCV's fast selective search on all cores, then VGG16 Fast R-CNN at a short side of 600."""
    dataset, paths = first(data, count)
    vgg, few = torchvision.models.vgg16().eval(), paths[:6]  # untrained weights take the same time

    def fast_rcnn(path: Path, boxes: np.ndarray) -> None:
        image = Image.open(path).convert("RGB")
        scale = min(600 / min(image.size), 1000 / max(image.size))
        pixels = normalised_pixels(image, tuple(round(side * scale) for side in image.size), [0.5] * 3, [0.25] * 3, CPU)
        pooled = torchvision.ops.roi_pool(vgg.features[:-1](pixels), [torch.from_numpy(boxes * scale)], 7, 1 / 16)
        vgg.classifier[:-1](pooled.flatten(1))

    _, for_few = timed(lambda: list(map(fast_rcnn, few, list(thread_map(opencv_boxes, few)), strict=True)))
    theirs = for_few / len(few) * len(paths)
    for model in models:
        with TemporaryDirectory() as folder:
            detect(model, replace(dataset, entries=dataset.entries[:2]), Path(folder, "warm.h5"), device="cpu")
            ours = timed(lambda model=model: detect(model, dataset, Path(folder, "all.h5"), device="cpu"))[1]
        report("Fast R-CNN", theirs, ours, len(paths), str(model))


if __name__ == "__main__":
    main()
