"""The paper's features: each window is warped to a square and run through a network."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torchvision.models import AlexNet_Weights, alexnet
from torchvision.ops import roi_align

from wsod.boxes import rescale
from wsod.errors import UserError, some_of
from wsod.networks.backbone import Backbone
from wsod.networks.devices import fast_dtype, normalised_pixels
from wsod.networks.self_check import agreed_device, trial_image
from wsod.networks.weights import ALEXNET
from wsod.settings.features import MAX_INPUT_SIZE

ALEXNET_LAYERS = {"fc6": "classifier.2", "fc7": "classifier.5"}
VGG_LAYERS = {"fc6": "pre_logits.act1", "fc7": "pre_logits.act2"}
"""Both are taken after their ReLU."""
CPU_BATCH, DEVICE_BATCH = 32, 256


class _Reached(Exception):
    """Carries the chosen layer's output out of the network, so that the later layers are not run."""


class CropNetwork:
    """`layer` is fc6, fc7 or the name of any module; by default, the last one before the classifier."""

    def __init__(self, name: str, layer: str | None, side: int, device: torch.device) -> None:
        if name == ALEXNET:
            model, preset = _alexnet(), AlexNet_Weights.IMAGENET1K_V1.transforms()
            pixels = normalised_pixels(trial_image(), (224, 224), preset.mean, preset.std, torch.device("cpu"))
            device = agreed_device("AlexNet", device, lambda where: [model.to(where)(pixels.to(where))])
            self.model, self.dtype = model.to(device, fast_dtype(device)), fast_dtype(device)
            self.mean, self.std, self.size, layer = preset.mean, preset.std, (side, side), layer or "fc7"
        else:
            backbone = Backbone(name, side, device, keep_layers=bool(layer))
            device, self.dtype = backbone.device, backbone.dtype
            self.model, self.mean, self.std = backbone.model, backbone.mean, backbone.std
            self.size = backbone.input_size((side, side))
        self.device, self.batch_size = device, CPU_BATCH if device.type == "cpu" else DEVICE_BATCH
        if layer:
            _module(self.model, name, layer).register_forward_hook(_leave)
        try:
            with torch.inference_mode():
                self.n_features = self._vectors(torch.zeros(1, 3, *self.size[::-1], device=device), layer).shape[1]
        except RuntimeError as error:
            raise UserError(f"{name} cannot take crops of {side} px: {error}\nChoose another --crop-size.") from error
        self.layer = layer

    @torch.inference_mode()
    def __call__(self, image: Image.Image, size: tuple[int, int], boxes: np.ndarray, flip: bool) -> list[np.ndarray]:
        """The float16 vectors (n_boxes, n_features) of boxes in a frame of `size`; with `flip`, their mirrors' too."""
        shrink = min(1.0, MAX_INPUT_SIZE / max(image.size))
        width, height = (max(1, round(side * shrink)) for side in image.size)
        pixels = normalised_pixels(image, (width, height), self.mean, self.std, self.device).contiguous()
        views: list[list[Tensor]] = [[] for _ in range(1 + flip)]
        for batch in torch.from_numpy(rescale(boxes, size, (width, height))).to(self.device).split(self.batch_size):
            crops = roi_align(pixels, [batch], self.size[::-1], aligned=True)
            for mirrored, vectors in enumerate(views):
                vectors.append(self._vectors(crops.flip(-1) if mirrored else crops, self.layer).half())
        return [torch.cat(vectors).cpu().numpy() for vectors in views]

    def _vectors(self, crops: Tensor, layer: str | None) -> Tensor:
        crops = crops.to(self.dtype, memory_format=torch.channels_last)
        if not layer:
            return self.model.forward_head(self.model.forward_features(crops), pre_logits=True)
        output = None
        try:
            self.model(crops)
        except _Reached as reached:
            output = reached.args[0]
        if not isinstance(output, Tensor):
            raise UserError(f"The layer {layer} gives no array of its own.\nChoose a layer inside it, or another.")
        if output.ndim == 4 and getattr(self.model, "output_fmt", "") != "NHWC":
            output = output.movedim(1, -1)
        return output.reshape(len(crops), -1, output.shape[-1]).float().mean(1)


def _leave(module: nn.Module, inputs: Any, output: Any) -> None:
    raise _Reached(output)


def _module(model: nn.Module, name: str, layer: str) -> nn.Module:
    modules = dict(model.named_modules())
    aliases = ALEXNET_LAYERS if name == ALEXNET else VGG_LAYERS
    aliases = {alias: target for alias, target in aliases.items() if target in modules}
    if (module := modules.get(aliases.get(layer, layer))) is None:
        known = [*aliases, *dict(model.named_children())]
        raise UserError(f"{name} has no layer {layer!r}.\nChoose among {some_of(known, 20)}, or a module inside one.")
    return module


def _alexnet() -> Any:
    weights = AlexNet_Weights.IMAGENET1K_V1
    try:
        return alexnet(weights=weights, progress=False).eval()
    except (OSError, RuntimeError) as error:
        raise UserError(
            f"AlexNet's weights could not be loaded or downloaded ({type(error).__name__}).\n"
            f"Put {weights.url} in {torch.hub.get_dir()}/checkpoints, or use --backbone vgg16.tv_in1k."
        ) from error
