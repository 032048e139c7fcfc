"""The box prior: an open-vocabulary detector, OWL-ViT or OWLv2, asked for boxes before any class is named."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch.nn.functional import elu, normalize
from transformers import AutoModelForZeroShotObjectDetection, AutoTokenizer
from transformers.modeling_outputs import BaseModelOutput
from transformers.utils import logging

from wsod.artifacts.records import Record
from wsod.boxes import area, clip, pairwise_iou, rescale, tile_windows
from wsod.datasets.images import LoadedImage
from wsod.errors import UserError
from wsod.kernels.nms import nms
from wsod.networks.blocks import Block
from wsod.networks.devices import fast_dtype, normalised_pixels, one_image_a_core
from wsod.networks.prior_records import OBJECTNESS, name_logits
from wsod.networks.self_check import CPU, first_that_agrees, trial_image

NOUNS = """
    person head face animal bird fish insect dog car vehicle boat aircraft building plant flower fruit food bottle cup
    container box bag chair table furniture screen device machine tool toy ball hat shoe sign logo card book hole spot
    object
""".split()  # noqa: SIM905
"""OWL-ViT has no head for objectness, so a box's best match among these stands in for it."""
SAME_BOX = 0.85
"""Of boxes with a higher IoU, only the likeliest object is kept."""
REPEAT_IOU = 0.7
TILE_BOXES = 200
MAX_BOXES = 3000
EDGE = 0.005
"""A box this near to a tile's inner edge, as a share of the tile, is taken to be cut by it."""
TOLERANCE = 0.4
"""Of the self-check. Patches of plain background have no box to give, and 8 bits move theirs freely."""


class NameEncoder:
    """The detector's text side."""

    def __init__(self, folder: Path) -> None:
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        kind = json.loads((folder / "config.json").read_bytes()).get("model_type")
        if kind not in ("owlvit", "owlv2"):
            raise UserError(f"{folder} holds neither OWL-ViT nor OWLv2.\nPass one such as google/owlvit-base-patch32.")
        self.model: Any = AutoModelForZeroShotObjectDetection.from_pretrained(folder).eval()
        self.tokenizer = AutoTokenizer.from_pretrained(folder)

    @torch.inference_mode()
    def __call__(self, names: Sequence[str]) -> np.ndarray:
        """Returns (n_names, width), at unit length."""
        prompts = ["a photo of a " + " ".join(name.replace("_", " ").split()) for name in names]
        length, towers = self.model.config.text_config.max_position_embeddings, self.towers
        tokens = self.tokenizer(prompts, padding=True, truncation=True, max_length=length, return_tensors="pt")
        return normalize(towers.text_projection(towers.text_model(**tokens).pooler_output), dim=1).numpy()

    @property
    def towers(self) -> Any:
        return getattr(self.model, self.model.config.model_type)

    def image_blocks(self) -> tuple[list[Block], int, str]:
        """Those of the image side, with their number of heads and the name of their activation."""
        config, layers = self.model.config.vision_config, self.towers.vision_model.encoder.layers
        activation = {"quick_gelu": "QuickGelu", "gelu": "Gelu"}[config.hidden_act]
        return list(map(Block.of_owl, layers)), config.num_attention_heads, activation

    def replace_image_blocks(self, run: Callable[[torch.Tensor], torch.Tensor]) -> None:
        stack = self.towers.vision_model.encoder
        stack.layers, stack.forward = None, lambda inputs_embeds, **_: BaseModelOutput(run(inputs_embeds))


class BoxPrior:
    """The detector's image side, in the fastest form that passes its self-check on this machine."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        encoder, processing = NameEncoder(folder), json.loads((folder / "preprocessor_config.json").read_bytes())
        self.nouns, self.mean, self.std = encoder(NOUNS), processing["image_mean"], processing["image_std"]
        self.side, self.pads = encoder.model.config.vision_config.image_size, encoder.model.config.model_type == "owlv2"

        def moved(where: torch.device) -> Any:
            return NameEncoder(folder).model.to(where, fast_dtype(where))

        faster: dict[str, Callable[[], Any]] = {} if device.type == "cpu" else {f"on {device}": partial(moved, device)}
        if fast_dtype(CPU) == torch.bfloat16:
            faster["with the layers for bfloat16"] = lambda: _with_integers(NameEncoder(folder))
        faster["with ONNX Runtime"] = lambda: _with_onnx(NameEncoder(folder))
        with one_image_a_core():
            self.model = first_that_agrees(
                "The box prior", encoder.model, faster, lambda model: self._outputs(model, trial_image())[:2], TOLERANCE
            )

    def __call__(self, image: LoadedImage, tile: int = 0) -> Record:
        """The boxes (n, 4) in pixels, likeliest object first, with their `embeddings` (n, width) and `cues` (n, 4).

        `prior_records` names the cues. With a `tile`, the boxes of each tile join those of the whole image.
        """
        found = [self._boxes(image.image, np.array([0, 0, *image.size]))]
        for window in tile_windows(image.size, tile) if 0 < tile < max(image.size) else ():
            seen = self._boxes(image.image.crop(rescale(window, image.size, image.image.size).tolist()), window)
            margins = np.abs(seen["boxes"] - window) / tile
            cut = ((margins < EDGE) & (window != [0, 0, *image.size])).any(axis=1)
            found.append({name: values[~cut][:TILE_BOXES] for name, values in seen.items()})
        joined = {name: np.concatenate([record[name] for record in found]) for name in found[0]}
        order = np.argsort(-joined["cues"][:, OBJECTNESS], kind="stable")[:MAX_BOXES]
        return {name: values[order] for name, values in joined.items()} | {"sizes": np.array(image.size, np.int64)}

    def _boxes(self, pixels: Image.Image, window: np.ndarray) -> Record:
        """`window` is where these pixels lie in the original."""
        size = frame = window[2:] - window[:2]
        if self.pads:  # OWLv2 was trained on images that are filled up to a square with grey
            frame, pixels = size.max(), ImageOps.pad(pixels, (max(pixels.size),) * 2, color="grey", centering=(0, 0))
        centred, embeddings, cues = self._outputs(self.model, pixels)
        middles, halves = centred[:, :2] * frame, centred[:, 2:] * frame / 2
        boxes = clip(np.hstack([middles - halves, middles + halves]), size) + np.tile(window[:2], 2).astype(np.float32)
        objectness = name_logits({"embeddings": embeddings, "cues": cues}, self.nouns).max(axis=1)
        kept = nms(boxes, objectness, SAME_BOX, len(boxes))
        kept = kept[area(boxes[kept]) > 1e-6 * size.prod()]
        repeats = (pairwise_iou(boxes[kept], boxes) > REPEAT_IOU).sum(axis=1)
        cues = np.column_stack([cues[kept], objectness[kept], repeats]).astype(np.float32)
        return {"boxes": boxes[kept], "embeddings": embeddings[kept].astype(np.float16), "cues": cues}

    @torch.inference_mode()
    def _outputs(self, model: Any, image: Image.Image) -> list[np.ndarray]:
        """For each patch: a box's centre and sides in shares, its unit embedding, and its logits' shift and scale."""
        pixels = normalised_pixels(image, (self.side, self.side), self.mean, self.std, model.device)
        grid = model.image_embedder(pixels.to(model.dtype))[0]
        tokens, head = grid.flatten(1, 2), model.class_head
        cues = torch.cat([head.logit_shift(tokens), elu(head.logit_scale(tokens)) + 1], dim=-1)
        boxes = (model.box_head(tokens).float() + model.box_bias.to(model.device)).sigmoid()
        return [values[0].float().cpu().numpy() for values in (boxes, normalize(head.dense0(tokens), dim=-1), cues)]


def _with_integers(encoder: NameEncoder) -> Any:
    from wsod.networks.int8.packed import pack_linears
    from wsod.networks.int8.vit import IntegerBlock

    blocks, n_heads, activation = encoder.image_blocks()
    stack = torch.nn.Sequential(*(IntegerBlock(block, n_heads, activation) for block in blocks))
    encoder.replace_image_blocks(lambda tokens: stack(tokens.contiguous()))
    pack_linears(encoder.model.box_head)
    return encoder.model.bfloat16()


def _with_onnx(encoder: NameEncoder) -> Any:
    from wsod.networks.onnx_blocks import OnnxBlocks

    stack = OnnxBlocks(*encoder.image_blocks())
    encoder.replace_image_blocks(lambda tokens: stack(tokens)[0])
    return encoder.model
