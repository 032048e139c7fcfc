"""A timm CNN or ViT that turns a picture into a map of feature vectors."""

from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image

from wsod.errors import UserError
from wsod.tensors import fast_dtype, normalised_pixels
from wsod.weights import hub_folder, local_folder

CNN_STRIDE = 32


class Backbone:
    def __init__(self, name: str, size: int, device: torch.device) -> None:
        self.size, self.device, self.dtype = size, device, fast_dtype(device)
        self.model = _create(weights_folder(name)).eval().to(device, self.dtype).to(memory_format=torch.channels_last)
        config = self.model.pretrained_cfg
        self.mean, self.std = config["mean"], config["std"]
        self.is_vit = getattr(self.model, "dynamic_img_size", False)
        self.stride = self.model.patch_embed.patch_size[0] if self.is_vit else CNN_STRIDE
        self.fixed_size = config["input_size"][:0:-1] if config.get("fixed_input_size") and not self.is_vit else None
        if device.type == "cpu" and self.dtype == torch.bfloat16:
            # torch's fused CPU attention misses the bfloat16 instructions that plain products use.
            for module in self.model.modules():
                if hasattr(module, "fused_attn"):
                    module.fused_attn = False

    def input_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """The (width, height) that a picture of `size` is resized to: whole cells, and about its own shape."""
        cells_per_pixel = round(self.size / self.stride) / max(size)
        width, height = (max(1, round(side * cells_per_pixel)) * self.stride for side in size)
        return self.fixed_size or (width, height)

    @torch.inference_mode()
    def __call__(self, image: Image.Image, size: tuple[int, int], flip: bool = False) -> list[np.ndarray]:
        """The map of a picture whose original has `size`; with `flip`, also the map of its mirror image.

        A map is (rows, columns, n_features) float16, and its grid covers the picture from edge to edge.
        """
        pixels = normalised_pixels(image, self.input_size(size), self.mean, self.std, self.device).to(self.dtype)
        return [self._map(view) for view in ([pixels, pixels.flip(-1)] if flip else [pixels])]

    def _map(self, pixels: torch.Tensor) -> np.ndarray:
        output = self.model.forward_features(pixels)[0].float()
        if output.ndim == 2:
            n_prefix = getattr(self.model, "num_prefix_tokens", 0)
            rows = round(((len(output) - n_prefix) * pixels.shape[2] / pixels.shape[3]) ** 0.5)
            cells = output[n_prefix:].unflatten(0, (rows, -1))
        else:
            cells = output if getattr(self.model, "output_fmt", "") == "NHWC" else _level_out(output.permute(1, 2, 0))
        return cells.half().contiguous().cpu().numpy()


def _level_out(cells: torch.Tensor) -> torch.Tensor:
    """Signed square roots at unit length. A CNN's raw cells peak so sharply that every box shrinks to one part."""
    return torch.nn.functional.normalize(cells.sign() * cells.abs().sqrt(), dim=-1)


def weights_folder(name: str) -> Path:
    """`name` is a local folder, a timm name or a hub repository such as `timm/resnet18.a1_in1k`."""
    if folder := local_folder(name):
        return folder
    if "/" in name:
        return hub_folder(name.removeprefix("hf-hub:"))
    try:
        repository = getattr(timm.models.get_pretrained_cfg(name), "hf_hub_id", None)
    except RuntimeError:  # a known architecture with an unknown tag
        repository = None
    if not repository:
        raise UserError(
            f"{name!r} is neither a pretrained timm model nor a folder.\n"
            "Pass a name from timm.list_pretrained(), such as resnet18.a1_in1k, or a local folder."
        )
    return hub_folder(repository)


def _create(folder: Path) -> Any:
    try:
        try:
            return timm.create_model(f"local-dir:{folder}", pretrained=True, dynamic_img_size=True)
        except TypeError:  # only ViTs take that argument
            return timm.create_model(f"local-dir:{folder}", pretrained=True)
    except Exception as error:  # JSON, safetensors and timm each have their own errors
        raise UserError(
            f"{folder} does not hold a timm model ({type(error).__name__}: {str(error).splitlines()[0]}).\n"
            "Pass a model that timm saved."
        ) from error
