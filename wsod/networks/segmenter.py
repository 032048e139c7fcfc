"""SAM 2, asked for candidate masks at points, or for the outlines of what boxes hold."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor
from transformers import Sam2Config, Sam2Model
from transformers.utils import logging

from wsod.boxes import as_boxes, rescale
from wsod.errors import UserError
from wsod.networks.batching import GPU_BATCH_PIXELS, Batcher
from wsod.networks.devices import fast_dtype, normalised_pixels, one_image_a_core
from wsod.networks.masks import Masks, pack_masks
from wsod.networks.sam_decoder import FoldedTransformer, decode
from wsod.networks.self_check import CPU, first_that_agrees, trial_image

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
TRIAL_SIZE = 192
PROMPT_PIXELS = 2**22
"""Prompts times input pixels that are decoded at once, which bounds the memory."""
STABLE_MARGIN, STABLE_SHARE = 0.05, 0.98
"""SAM 2's own test of whether its single mask will do."""


class Segmenter:
    """SAM 2 in the fastest form that passes its self-check on this machine.

    folder: the model's files.
    size: the side of its square input, in pixels. It was trained at 1024.
    device: where to compute. The attribute of this name is the CPU if the check failed there.
    plain: whether to run transformers' own layers, in float32 on the CPU.
    """

    def __init__(self, folder: Path, size: int, device: torch.device, plain: bool = False) -> None:
        self.size, self.network = size, _with_transformers(folder, size, CPU, torch.float32)
        faster: dict[str, Callable[[], _Network]] = {}
        if device.type != "cpu":
            faster[f"on {device}"] = partial(_with_transformers, folder, size, device, fast_dtype(device))
        if fast_dtype(CPU) == torch.bfloat16:
            faster["with the layers for bfloat16"] = partial(_hand_written, folder, size)
        faster["with ONNX Runtime"] = partial(_with_onnx, self.network.model)
        with one_image_a_core():
            self.network = first_that_agrees("SAM 2", self.network, {} if plain else faster, _trial)
        self.device = self.network.device
        self.batcher = None if self.device.type == "cpu" else Batcher(self.network.embed, GPU_BATCH_PIXELS // size**2)

    def __call__(self, image: Image.Image, size: tuple[int, int], points: np.ndarray) -> Masks:
        """Three masks for each of the points (n, 2), which are in shares of the width and height in `size`."""
        logits = np.concatenate(list(self._logits(image, points[:, None] * self.size)))
        return pack_masks(logits > 0, _stability(logits, 1), size)

    def outline(self, image: Image.Image, size: tuple[int, int], boxes: np.ndarray) -> Iterator[np.ndarray]:
        """The mask of what each box holds, one at a time, as bool (height, width). It does not leave its box.

        image: the picture, which may be reduced.
        size: the width and height of the original.
        boxes: (n, 4), in the original's pixels.
        """
        if not len(boxes := as_boxes(boxes)):
            return
        logits = (mask for some in self._logits(image, rescale(boxes, size, (self.size,) * 2)) for mask in some)
        for box, coarse in zip(boxes.clip(min=0), logits, strict=True):
            (left, top), (right, bottom) = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int)
            mask, inside = np.zeros(size[::-1], bool), np.s_[top:bottom, left:right]
            mask[inside] = cv2.resize(coarse, size, interpolation=cv2.INTER_LINEAR)[inside] > 0
            yield mask

    def _logits(self, image: Image.Image, prompts: np.ndarray) -> Iterator[np.ndarray]:
        pixels = self.network.pixels(image, self.size)
        (levels,) = self.batcher([pixels]) if self.batcher else self.network.embed(pixels)
        for some in torch.from_numpy(prompts).float().split(max(1, PROMPT_PIXELS // self.size**2)):
            yield self.network.logits(levels, some)


@dataclass(frozen=True)
class _Network:
    """One form of the model: its layers, device and precision."""

    model: Any
    device: torch.device
    dtype: torch.dtype
    encoder: Callable[[Tensor], list[Tensor]]
    own_decoder: bool

    def pixels(self, image: Image.Image, size: int) -> Tensor:
        return normalised_pixels(image, (size, size), MEAN, STD, self.device).to(self.dtype)

    @torch.inference_mode()
    def embed(self, pixels: Tensor) -> list[list[Tensor]]:
        """Each picture's three maps."""
        return [list(levels) for levels in zip(*(level.split(1) for level in self.encoder(pixels)), strict=True)]

    @torch.inference_mode()
    def logits(self, levels: list[Tensor], prompts: Tensor) -> np.ndarray:
        """(n_masks, side, side): three masks for each of the points (n, 1, 2), or one for each of the boxes (n, 4)."""
        prompts, at_points = prompts[None].to(self.device), prompts.ndim == 3
        given = {"input_points" if at_points else "input_boxes": prompts}
        if not self.own_decoder:
            masks = self.model(image_embeddings=levels, multimask_output=at_points, **given).pred_masks
            return masks.flatten(0, 2).float().cpu().numpy()
        labels = torch.ones_like(prompts[..., 0], dtype=torch.int) if at_points else None
        embedded, _ = self.model.get_prompt_embeddings(input_labels=labels, **given)
        logits, ious = (values.float().numpy() for values in decode(self.model, levels, embedded))
        if at_points:
            return logits[:, 1:].reshape(-1, *logits.shape[2:])
        stable = _stability(logits[:, 0], STABLE_MARGIN) >= STABLE_SHARE
        return logits[np.arange(len(logits)), np.where(stable, 0, 1 + ious[:, 1:].argmax(1))]


def _stability(logits: np.ndarray, margin: float) -> np.ndarray:
    return (logits > margin).sum((1, 2)) / (logits > -margin).sum((1, 2)).clip(min=1)


def _load(folder: Path, size: int, attention: str) -> Any:
    logging.set_verbosity_error()  # it remarks that the checkpoint also holds the layers for video
    logging.disable_progress_bar()
    config = Sam2Config.from_pretrained(folder)
    config.prompt_encoder_config.image_size = size
    config.vision_config.backbone_feature_sizes = _map_sizes(size)
    model, report = Sam2Model.from_pretrained(
        folder, config=config, attn_implementation=attention, output_loading_info=True
    )
    if report["missing_keys"]:
        raise UserError(f"{folder} does not hold a SAM 2 model.\nPass one such as facebook/sam2.1-hiera-tiny.")
    with suppress(AttributeError):  # they would be interpolated anew for each picture
        positions = (hiera := model.vision_encoder.backbone)._get_pos_embed
        hiera._get_pos_embed = lru_cache(2)(lambda shape: positions(shape).detach().contiguous())
    return model.eval()


def _map_sizes(size: int) -> list[list[int]]:
    return [[size // stride] * 2 for stride in (4, 8, 16)]


def _with_transformers(folder: Path, size: int, device: torch.device, dtype: torch.dtype) -> _Network:
    model = _load(folder, size, "sdpa").to(device, dtype)
    return _Network(model, device, dtype, model.get_image_embeddings, False)


def _hand_written(folder: Path, size: int) -> _Network:
    from transformers import AttentionInterface

    from wsod.networks.int8 import sam

    AttentionInterface.register("wsod", sam.attention)
    sam.speed_up(model := _load(folder, size, "wsod"))
    return _Network(model.to(torch.bfloat16), CPU, torch.bfloat16, model.get_image_embeddings, True)


def _with_onnx(plain: Any) -> _Network:
    from wsod.networks.onnx_sam import OnnxEncoder

    model = deepcopy(plain, {id(plain.vision_encoder): plain.vision_encoder})
    model.mask_decoder.transformer = FoldedTransformer(model.mask_decoder.transformer)
    return _Network(model, CPU, torch.float32, OnnxEncoder(model), True)


def _trial(network: _Network) -> list[Any]:
    """The maps of a small picture, and its masks at a point and in a box."""
    with _resized(network.model, TRIAL_SIZE):
        (levels,) = network.embed(network.pixels(trial_image(), TRIAL_SIZE))
        prompts = torch.tensor([[[0.5, 0.5]]]), torch.tensor([[0.33, 0.28, 0.67, 0.72]])
        return [*levels, *(network.logits(levels, TRIAL_SIZE * prompt) for prompt in prompts)]


@contextmanager
def _resized(model: Any, size: int) -> Iterator[None]:
    """The model keeps its input's size in three places."""
    prompts = model.prompt_encoder
    before = model.backbone_feature_sizes, prompts.image_embedding_size, prompts.input_image_size
    sizes = _map_sizes(size)
    model.backbone_feature_sizes, prompts.image_embedding_size, prompts.input_image_size = sizes, sizes[-1], size
    try:
        yield
    finally:
        model.backbone_feature_sizes, prompts.image_embedding_size, prompts.input_image_size = before
