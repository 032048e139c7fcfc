"""A timm CNN or ViT that turns a picture into a map of feature vectors."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import timm
import torch
from PIL import Image

from wsod.errors import UserError
from wsod.networks.attention import AttentionTap
from wsod.networks.batching import GPU_BATCH_PIXELS, Batcher
from wsod.networks.devices import fast_dtype, normalised_pixels
from wsod.networks.int8.vit import speed_up
from wsod.networks.weights import backbone_folder

CNN_STRIDE = 32


class View(NamedTuple):
    cells: np.ndarray
    """(rows, columns, n_features) float16. The grid covers the picture from edge to edge."""
    attention: np.ndarray | None
    """(rows * columns, n_heads, 4) float16, as `AttentionTap` gives it. Only a ViT has it."""


class Backbone:
    def __init__(self, name: str, size: int, device: torch.device, attention: bool = False) -> None:
        self.size, self.device, self.dtype = size, device, fast_dtype(device)
        self.model = _create(backbone_folder(name)).eval()
        config = self.model.pretrained_cfg
        self.mean, self.std = config["mean"], config["std"]
        self.is_vit = getattr(self.model, "dynamic_img_size", False)
        self.stride = self.model.patch_embed.patch_size[0] if self.is_vit else CNN_STRIDE
        self.fixed_size = config["input_size"][:0:-1] if config.get("fixed_input_size") and not self.is_vit else None
        if device.type == "cpu" and self.dtype == torch.bfloat16:
            speed_up(self.model)
        self.model.to(device, self.dtype).to(memory_format=torch.channels_last)
        self.tap = AttentionTap(self.model if attention and self.is_vit else None)
        self.batcher = None if device.type == "cpu" else Batcher(self._run, max(2, GPU_BATCH_PIXELS // size**2))

    def input_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """The (width, height) that a picture of `size` is resized to: whole cells, and about its own shape."""
        cells_per_pixel = round(self.size / self.stride) / max(size)
        width, height = (max(1, round(side * cells_per_pixel)) * self.stride for side in size)
        return self.fixed_size or (width, height)

    def __call__(self, image: Image.Image, size: tuple[int, int], flip: bool = False) -> list[View]:
        """Describe a picture whose original has `size`; with `flip`, its mirror image too."""
        pixels = normalised_pixels(image, self.input_size(size), self.mean, self.std, self.device).to(self.dtype)
        inputs = [pixels, pixels.flip(-1)] if flip else [pixels]
        return self.batcher(inputs) if self.batcher else [self._run(view, 1)[0] for view in inputs]

    @torch.inference_mode()
    def _run(self, pixels: torch.Tensor, n_wanted: int) -> list[View]:
        height, width = pixels.shape[2:]
        self.tap.start(width // self.stride, height // self.stride, pixels)
        output = self.model.forward_features(pixels)[:n_wanted]
        if output.ndim == 3:
            n_prefix = getattr(self.model, "num_prefix_tokens", 0)
            rows = round(((output.shape[1] - n_prefix) * height / width) ** 0.5)
            cells = output[:, n_prefix:].unflatten(1, (rows, -1))
        elif getattr(self.model, "output_fmt", "") == "NHWC":
            cells = output
        else:
            cells = _level_out(output.float().permute(0, 2, 3, 1))
        if (attention := self.tap.finish()) is None:
            return [View(own, None) for own in _stored(cells)]
        return [*map(View, _stored(cells), _stored(attention[:n_wanted]))]


def _stored(values: torch.Tensor) -> np.ndarray:
    return values.half().contiguous().cpu().numpy()


def _level_out(cells: torch.Tensor) -> torch.Tensor:
    """Signed square roots at unit length. A CNN's raw cells peak so sharply that every box shrinks to one part."""
    return torch.nn.functional.normalize(cells.sign() * cells.abs().sqrt(), dim=-1)


def _create(folder: Path) -> Any:
    try:
        # Only ViTs take the first option, and only plain ones the second, which saves drawing random weights.
        for options in ({"dynamic_img_size": True, "weight_init": "skip"}, {"dynamic_img_size": True}):
            with suppress(TypeError):
                return timm.create_model(f"local-dir:{folder}", pretrained=True, **options)
        return timm.create_model(f"local-dir:{folder}", pretrained=True)
    except Exception as error:  # JSON, safetensors and timm each have their own errors
        raise UserError(
            f"{folder} does not hold a timm model ({type(error).__name__}: {str(error).splitlines()[0]}).\n"
            "Pass a model that timm saved."
        ) from error
