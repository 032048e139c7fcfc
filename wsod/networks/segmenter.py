"""SAM 2, asked for candidate masks at points."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import AttentionInterface, Sam2Config, Sam2Model
from transformers.utils import logging

from wsod.errors import UserError
from wsod.networks.batching import GPU_BATCH_PIXELS, Batcher
from wsod.networks.devices import fast_dtype, normalised_pixels
from wsod.networks.int8 import sam
from wsod.networks.masks import Candidates, pack_masks

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Segmenter:
    def __init__(self, folder: Path, size: int, device: torch.device) -> None:
        self.size, self.device, self.dtype = size, device, fast_dtype(device)
        logging.set_verbosity_error()  # it remarks that the checkpoint also holds the layers for video
        logging.disable_progress_bar()
        config = Sam2Config.from_pretrained(folder)
        config.prompt_encoder_config.image_size = size
        config.vision_config.backbone_feature_sizes = [[size // stride] * 2 for stride in (4, 8, 16)]
        self.tuned = device.type == "cpu" and self.dtype == torch.bfloat16
        AttentionInterface.register("wsod", sam.attention)
        model, report = Sam2Model.from_pretrained(
            folder, config=config, attn_implementation="wsod" if self.tuned else "sdpa", output_loading_info=True
        )
        if report["missing_keys"]:
            raise UserError(f"{folder} does not hold a SAM 2 model.\nPass one such as facebook/sam2.1-hiera-tiny.")
        if self.tuned:
            sam.speed_up(model)
        self.model = model.eval().to(device, self.dtype)
        hiera = self.model.vision_encoder.backbone
        positions = hiera._get_pos_embed((size // 4,) * 2).detach().contiguous()
        hiera._get_pos_embed = lambda _: positions  # it would be interpolated anew for each picture
        self.batcher = None if device.type == "cpu" else Batcher(self._embed, max(1, GPU_BATCH_PIXELS // size**2))

    @torch.inference_mode()
    def _embed(self, pixels: torch.Tensor) -> list[list[torch.Tensor]]:
        levels = self.model.get_image_embeddings(pixels)
        return [[level[index : index + 1] for level in levels] for index in range(len(pixels))]

    @torch.inference_mode()
    def __call__(self, image: Image.Image, size: tuple[int, int], points: np.ndarray) -> Candidates:
        """Three masks for each of the points (n, 2), which are in shares of width and height."""
        pixels = normalised_pixels(image, (self.size, self.size), MEAN, STD, self.device).to(self.dtype)
        (embeddings,) = self.batcher([pixels]) if self.batcher else self._embed(pixels)
        prompts = torch.from_numpy(points[None, :, None] * self.size).float().to(self.device)
        if self.tuned:
            logits = sam.mask_logits(self.model, embeddings, prompts)
        else:
            logits = self.model(image_embeddings=embeddings, input_points=prompts).pred_masks.flatten(0, 2)
        values = logits.float().cpu().numpy()
        stability = (values > 1).sum((1, 2)) / (values > -1).sum((1, 2)).clip(min=1)
        return pack_masks(values > 0, stability, size)
