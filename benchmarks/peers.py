"""What a picture costs the plain way, and what the processor's matrix units could do at best."""

import json
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from wsod.datasets.images import load_image
from wsod.networks.backbone import create_model
from wsod.networks.box_prior import BoxPrior, NameEncoder
from wsod.networks.devices import fast_dtype, normalised_pixels
from wsod.networks.segmenter import Segmenter
from wsod.networks.weights import backbone_folder, detector_folder, segmenter_folder
from wsod.proposals import opencv_engine
from wsod.runtime.quiet_onnx import onnxruntime
from wsod.settings import FeatureSettings, MaskSettings, PriorSettings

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
    return 2 * 2048**3 / min(seconds_each(lambda matrix: product(matrix, matrix), [square] * 5) for _ in range(3))


class FeatureMap(torch.nn.Module):
    """The default backbone as timm gives it, in float32."""

    def __init__(self) -> None:
        super().__init__()
        self.model = create_model(backbone_folder(FeatureSettings.backbone)).requires_grad_(False)
        self.eval()

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.model.forward_features(pixels)


def pixels_of(path: Path) -> torch.Tensor:
    image = Image.open(path).convert("RGB")
    size = tuple(14 * round(side / max(image.size) * FeatureSettings.size / 14) for side in image.size)
    return normalised_pixels(image, size, [0.5] * 3, [0.25] * 3, CPU).contiguous()


def plain_backbone() -> Work:
    """A float32 timm loop, with the default weights and input size."""
    network = FeatureMap()
    return lambda path: network(pixels_of(path))


def exported_backbones(example: Path) -> dict[str, Work]:
    """The same network in other runtimes, each on one thread a picture, for pictures of the `example`'s shape."""
    network, pixels = FeatureMap(), pixels_of(example)
    network.model.set_input_size(tuple(pixels.shape[2:]))  # so that the positions are constants
    network.model.dynamic_img_size, network.model.patch_embed.flatten = False, True
    with TemporaryDirectory() as folder:
        torch.onnx.export(network, (pixels,), file := Path(folder, "a.onnx"), external_data=False, verbose=False)
        model = file.read_bytes()
    (options := onnxruntime.SessionOptions()).intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    found = {"ONNX Runtime, float32": lambda path: session.run(None, {"pixels": pixels_of(path).numpy()})}
    if find_spec("openvino"):
        import openvino

        core = openvino.Core()
        compiled = core.compile_model(core.read_model(model), "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"})
        name = f"OpenVINO, {compiled.get_property('INFERENCE_PRECISION_HINT').get_type_name()}"
        found[name] = lambda path: compiled.create_infer_request().infer(pixels_of(path).numpy())
    return found


def outliner(plain: bool) -> Work:
    """SAM 2 at POINTS: transformers' own model in float32 if `plain`, and else wsod's."""
    segmenter = Segmenter(segmenter_folder(MaskSettings.segmenter), MaskSettings.size, CPU, plain)
    segmenter.network.model.requires_grad_(False)

    def outline(path: Path) -> None:
        image = Image.open(path).convert("RGB")
        segmenter(image, image.size, POINTS)

    return outline


def box_prior(plain: bool) -> Work:
    """transformers' own OWL-ViT in float32 if `plain`, and else wsod's."""
    prior = BoxPrior(folder := detector_folder(PriorSettings.detector), CPU)
    if plain:
        prior.model = NameEncoder(folder).model
    return lambda path: prior(load_image(path, prior.side))


def search(path: Path) -> None:
    image = Image.open(path).convert("RGB")
    image.thumbnail((500, 500))
    opencv_engine.search(np.asarray(image), "fast")


def costs(paths: list[Path]) -> dict[str, tuple[float, float | None]]:
    """Seconds a picture for the peer, on all cores, and for the network's matrix products alone at the peak rate."""
    found = {"search": (seconds_each(search, paths) / torch.get_num_threads(), None)}
    found["prior"] = seconds_each(box_prior(plain=True), paths), None
    attention_rate = peak_rate(fast_dtype(CPU))
    linear_rate = attention_rate if fast_dtype(CPU) == torch.float32 else peak_rate(torch.int8)
    for name, work in {"backbone": plain_backbone(), "segmenter": outliner(plain=True)}.items():
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            for path in paths:
                work(path)
        counts = counter.get_flop_counts()["Global"].items()
        least = sum(count / (linear_rate if kind is torch.ops.aten.addmm else attention_rate) for kind, count in counts)
        found[name] = seconds_each(work, paths), least / len(paths)
    return found


if __name__ == "__main__":
    print(json.dumps(costs([*map(Path, sys.argv[1:])])))
