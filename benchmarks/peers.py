"""What a picture costs the plain way, and what the processor's matrix units could do at best."""

import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np
import timm
import torch
from PIL import Image
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from wsod.proposals import opencv_engine
from wsod.refinement.segmenter import Segmenter
from wsod.settings import FeatureSettings, MaskSettings
from wsod.tensors import fast_dtype, normalised_pixels
from wsod.weights import segmenter_folder

CPU = torch.device("cpu")
POINTS = np.random.default_rng(0).random((10, 2))


def seconds_each(work: Callable[[object], object], items: list) -> float:
    work(items[0])
    start = time.perf_counter()
    for item in items:
        work(item)
    return (time.perf_counter() - start) / len(items)


def peak_flops() -> float:
    square = torch.randn(2048, 2048).to(fast_dtype(CPU))
    return 2 * 2048**3 / min(seconds_each(lambda own: own @ own, [square] * 5) for _ in range(3))


@torch.no_grad()
def costs(paths: list[Path]) -> dict[str, tuple[float, float | None]]:
    """Seconds a picture for the peer, on all cores, and for the network's matrix products alone at the peak rate."""
    settings = FeatureSettings()
    backbone = timm.create_model(settings.backbone, pretrained=True, dynamic_img_size=True).eval().requires_grad_(False)
    with patch("wsod.refinement.segmenter.fast_dtype", lambda _: torch.float32):
        segmenter = Segmenter(segmenter_folder(MaskSettings.segmenter), MaskSettings.size, CPU)
    segmenter.model.requires_grad_(False)

    def search(path: Path) -> None:
        image = Image.open(path).convert("RGB")
        image.thumbnail((500, 500))
        opencv_engine.search(np.asarray(image), "fast")

    def describe(path: Path) -> None:
        image = Image.open(path).convert("RGB")
        size = tuple(14 * round(side / max(image.size) * settings.size / 14) for side in image.size)
        backbone.forward_features(normalised_pixels(image, size, [0.5] * 3, [0.25] * 3, CPU))

    def outline(path: Path) -> None:
        image = Image.open(path).convert("RGB")
        segmenter(image, image.size, POINTS)

    found, peak = {"search": (seconds_each(search, paths) / torch.get_num_threads(), None)}, peak_flops()
    for name, work in {"backbone": describe, "segmenter": outline}.items():
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            for path in paths:
                work(path)
        found[name] = seconds_each(work, paths), counter.get_total_flops() / len(paths) / peak
    return found


if __name__ == "__main__":
    import json
    import sys

    print(json.dumps(costs([*map(Path, sys.argv[1:])])))
