"""A timm CNN or ViT that turns a picture into a map of feature vectors."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import timm
import torch
from PIL import Image

from wsod.errors import UserError
from wsod.networks.attention import AttentionTap
from wsod.networks.batching import GPU_BATCH_PIXELS, Batcher
from wsod.networks.details import DetailTap
from wsod.networks.devices import fast_dtype, normalised_pixels, one_image_a_core
from wsod.networks.self_check import CPU, first_that_agrees, trial_image
from wsod.networks.weights import backbone_folder

CNN_STRIDE = 32
INTEGER_MODELS = ("vit_small_patch14_reg4_dinov2", "vit_base_patch14_reg4_dinov2")
"""Those whose features were compared with float32's. Other ViTs can have outliers that 8 bits do not hold."""
TRIAL_SIZE = 128
"""Of the self-check's input on the CPU, where it adds to the time of every start."""


class View(NamedTuple):
    cells: np.ndarray
    """(rows, columns, n_features) float16. The grid covers the picture from edge to edge."""
    attention: np.ndarray | None
    """(rows * columns, n_heads, 4) float16, as `AttentionTap` gives it. Only a ViT has it."""
    details: np.ndarray | None = None
    """(rows, columns, n_details) int8, as `DetailTap` gives them. Only a ViT has them."""


class Backbone:
    """The network in the fastest form that passes its self-check on this machine.

    name: a timm name, a hub repository or a local folder.
    size: the long side of the input, in pixels.
    device: where to compute. The attribute of this name is the CPU if the check failed there.
    attention: whether to sum up where a ViT's cells attend.
    details: whether to give what a ViT's earlier blocks see.
    keep_layers: whether `model` must keep timm's own modules, under their names.
    plain: whether `model` must be just what timm gives: in float32, on the CPU.
    """

    def __init__(
        self,
        name: str,
        size: int,
        device: torch.device,
        attention: bool = False,
        details: bool = False,
        keep_layers: bool = False,
        plain: bool = False,
    ) -> None:
        self.folder = backbone_folder(name)
        model = create_model(self.folder).eval()
        config = model.pretrained_cfg
        self.size, self.mean, self.std = size, config["mean"], config["std"]
        self.is_vit = getattr(model, "dynamic_img_size", False)
        self.stride = model.patch_embed.patch_size[0] if self.is_vit else CNN_STRIDE
        self.fixed_size = config["input_size"][:0:-1] if config.get("fixed_input_size") and not self.is_vit else None
        self.attends, self.has_details = attention and self.is_vit, details and self.is_vit
        self.network = self._network(model, CPU, torch.float32)
        if not plain:
            self.network = self._fastest(self.network, device, keep_layers)
        self.model, self.device, self.dtype = self.network.model, self.network.device, self.network.dtype
        self.batcher = None if self.device.type == "cpu" else Batcher(self.network, GPU_BATCH_PIXELS // size**2)

    def input_size(self, size: tuple[int, int], long_side: int | None = None) -> tuple[int, int]:
        """The (width, height) that a picture of `size` is resized to: whole cells, and about its own shape."""
        cells_per_pixel = round((long_side or self.size) / self.stride) / max(size)
        width, height = (max(1, round(side * cells_per_pixel)) * self.stride for side in size)
        return self.fixed_size or (width, height)

    def __call__(self, image: Image.Image, size: tuple[int, int], flip: bool = False) -> list[View]:
        """Describe a picture whose original has `size`; with `flip`, its mirror image too, but for the attention."""
        pixels = normalised_pixels(image, self.input_size(size), self.mean, self.std, self.device).to(self.dtype)
        inputs = [pixels, pixels.flip(-1)] if flip else [pixels]
        if self.batcher:
            first, *mirrored = self.batcher(inputs)
            return [first, *(view._replace(attention=None) for view in mirrored)]
        return [self.network(view, with_attention=view is pixels)[0] for view in inputs]

    def cells(self, pixels: torch.Tensor) -> torch.Tensor:
        """From normalised pixels (n_images, 3, height, width) to maps (n_images, rows, columns, n), details last."""
        return torch.cat([part for part in self.network.maps(pixels) if part is not None], dim=-1)

    def _network(self, model: Any, device: torch.device, dtype: torch.dtype) -> _Network:
        taps = AttentionTap(model if self.attends else None), DetailTap(model if self.has_details else None)
        return _Network(model, device, dtype, self.stride, *taps)

    def _fastest(self, plain: _Network, device: torch.device, keep_layers: bool) -> _Network:
        def loaded(where: torch.device, swap: Callable[[Any], object] = id) -> _Network:
            swap(copy := create_model(self.folder).eval())
            return self._network(copy, where, fast_dtype(where))

        def with_onnx() -> _Network:
            from wsod.networks.onnx_vit import OnnxVitBlocks

            copy = deepcopy(model, {id(model.blocks): model.blocks})
            copy.blocks = OnnxVitBlocks(model.blocks, plain.tap, plain.detail_tap)
            return _Network(copy, CPU, torch.float32, self.stride, plain.tap, plain.detail_tap)

        def hand_written(copy: Any) -> None:
            from wsod.networks.int8.vit import speed_up

            speed_up(copy, integers)

        def trial(network: _Network) -> list[np.ndarray]:
            image = trial_image()
            size = self.input_size(image.size, TRIAL_SIZE if device.type == "cpu" else min(self.size, 4 * TRIAL_SIZE))
            (view,) = network(normalised_pixels(image, size, self.mean, self.std, network.device).to(network.dtype))
            return [array for array in view if array is not None]

        model, faster = plain.model, dict[str, Callable[[], _Network]]()
        integers = model.pretrained_cfg.get("architecture") in INTEGER_MODELS and not keep_layers
        if device.type != "cpu":
            faster[f"on {device}"] = partial(loaded, device)
        if fast_dtype(CPU) == torch.bfloat16:
            faster["with the layers for bfloat16"] = partial(loaded, CPU, id if keep_layers else hand_written)
        if integers:
            faster["with ONNX Runtime"] = with_onnx
        with one_image_a_core():
            return first_that_agrees("The backbone", plain, faster, trial)


class _Network:
    """One form of the model: its layers, device and precision."""

    def __init__(
        self,
        model: Any,
        device: torch.device,
        dtype: torch.dtype,
        stride: int,
        tap: AttentionTap,
        detail_tap: DetailTap,
    ) -> None:
        self.model = model.to(device, dtype).to(memory_format=torch.channels_last)
        self.device, self.dtype, self.stride = device, dtype, stride
        self.ends_in_map = True
        self.tap, self.detail_tap = tap, detail_tap

    @torch.inference_mode()
    def __call__(self, pixels: torch.Tensor, with_attention: bool = True) -> list[View]:
        """pixels: (n_images, 3, height, width)."""
        height, width = pixels.shape[2:]
        self.tap.start(width // self.stride, height // self.stride, pixels, with_attention)
        (cells, details), attention, none = self.maps(pixels), self.tap.finish(), [None] * len(pixels)
        codes = none if details is None else details.round_().to(torch.int8).cpu().numpy()
        return [*map(View, _stored(cells), none if attention is None else _stored(attention), codes, strict=True)]

    def maps(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        """The cells and the details."""
        self.detail_tap.start()
        cells = self._cells(pixels)
        return cells, self.detail_tap.finish(*cells.shape[1:3])

    def _cells(self, pixels: torch.Tensor) -> torch.Tensor:
        if not self.ends_in_map:
            return self._inner_cells(pixels)
        height, width = pixels.shape[2:]
        output = self.model.forward_features(pixels)
        if output.ndim == 4:
            channels_last = getattr(self.model, "output_fmt", "") == "NHWC"
            return output if channels_last else _level_out(output.float().permute(0, 2, 3, 1))
        tokens = output[:, getattr(self.model, "num_prefix_tokens", 0) :]
        if getattr(self.model, "dynamic_img_size", False):
            return tokens.unflatten(1, (height // self.stride, width // self.stride))
        rows = round((tokens.shape[1] * height / width) ** 0.5)
        if output.ndim == 3 and rows > 1 and tokens.shape[1] % rows == 0:
            return tokens.unflatten(1, (rows, -1))
        self.ends_in_map = False
        return self._inner_cells(pixels)

    def _inner_cells(self, pixels: torch.Tensor) -> torch.Tensor:
        """The last map inside a model that ends in class tokens, as PiT does."""
        if not hasattr(self.model, "forward_intermediates"):
            name = self.model.pretrained_cfg.get("architecture")
            raise UserError(f"{name} gives no map of features.\nChoose another backbone, or use --pooling crop.")
        (cells,) = self.model.forward_intermediates(pixels, indices=1, intermediates_only=True)
        return torch.nn.functional.layer_norm(cells.permute(0, 2, 3, 1), cells.shape[1:2])


def _stored(values: torch.Tensor) -> np.ndarray:
    return values.half().contiguous().cpu().numpy()


def _level_out(cells: torch.Tensor) -> torch.Tensor:
    """Signed square roots at unit length. A CNN's raw cells peak so sharply that every box shrinks to one part."""
    return torch.nn.functional.normalize(cells.sign() * cells.abs().sqrt(), dim=-1)


def create_model(folder: Path) -> Any:
    """The timm model that is saved in `folder`, as it is: in float32, on the CPU."""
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
