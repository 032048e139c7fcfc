"""What a picture costs the plain way, and what the processor's matrix units could do at best."""

import json
import sys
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

from wsod.networks.devices import fast_dtype, normalised_pixels
from wsod.networks.segmenter import Segmenter
from wsod.networks.weights import segmenter_folder
from wsod.proposals import opencv_engine
from wsod.settings import FeatureSettings, MaskSettings

CPU = torch.device("cpu")
POINTS = np.random.default_rng(0).random((12, 2))

Work = Callable[[Path], None]


def seconds_each(work: Callable[[object], object], items: list) -> float:
    work(items[0])
    start = time.perf_counter()
    for item in items:
        work(item)
    return (time.perf_counter() - start) / len(items)


def peak_rate(dtype: torch.dtype) -> float:
    """Operations a second, on all cores."""
    square, product = torch.randn(2048, 2048).to(dtype), torch._int_mm if dtype == torch.int8 else torch.mm
    return 2 * 2048**3 / min(seconds_each(lambda own: product(own, own), [square] * 5) for _ in range(3))


def plain_backbone() -> Work:
    """A float32 timm loop, with the default weights and input size."""
    settings = FeatureSettings()
    model = timm.create_model(settings.backbone, pretrained=True, dynamic_img_size=True).eval().requires_grad_(False)

    def describe(path: Path) -> None:
        image = Image.open(path).convert("RGB")
        size = tuple(14 * round(side / max(image.size) * settings.size / 14) for side in image.size)
        model.forward_features(normalised_pixels(image, size, [0.5] * 3, [0.25] * 3, CPU))

    return describe


def outliner(dtype: torch.dtype) -> Work:
    """SAM 2 at POINTS. In float32 it is transformers' own model."""
    with patch("wsod.networks.segmenter.fast_dtype", lambda _: dtype):
        segmenter = Segmenter(segmenter_folder(MaskSettings.segmenter), MaskSettings.size, CPU)
    segmenter.model.requires_grad_(False)

    def outline(path: Path) -> None:
        image = Image.open(path).convert("RGB")
        segmenter(image, image.size, POINTS)

    return outline


def search(path: Path) -> None:
    image = Image.open(path).convert("RGB")
    image.thumbnail((500, 500))
    opencv_engine.search(np.asarray(image), "fast")


def costs(paths: list[Path]) -> dict[str, tuple[float, float | None]]:
    """Seconds a picture for the peer, on all cores, and for the network's matrix products alone at the peak rate."""
    found = {"search": (seconds_each(search, paths) / torch.get_num_threads(), None)}
    attention_rate = peak_rate(fast_dtype(CPU))
    linear_rate = attention_rate if fast_dtype(CPU) == torch.float32 else peak_rate(torch.int8)
    for name, work in {"backbone": plain_backbone(), "segmenter": outliner(torch.float32)}.items():
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            for path in paths:
                work(path)
        counts = counter.get_flop_counts()["Global"].items()
        least = sum(count / (linear_rate if kind is torch.ops.aten.addmm else attention_rate) for kind, count in counts)
        found[name] = seconds_each(work, paths), least / len(paths)
    return found


if __name__ == "__main__":
    print(json.dumps(costs([*map(Path, sys.argv[1:])])))
