"""Trust a fast way of computing, or a GPU, only once it has given what plain float32 gives on the CPU."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter

from wsod.runtime.progress import log

CPU = torch.device("cpu")
NETWORK_TOLERANCE = 0.25
"""Sound 8-bit layers differ from float32 by about 0.1 of the values' size, and broken ones by about 0.9."""
DEVICE_TOLERANCE = 0.05


def first_that_agrees[Way](
    work: str,
    plain: Way,
    faster: Mapping[str, Callable[[], Way]],
    trial: Callable[[Way], Sequence[Any]],
    tolerance: float = NETWORK_TOLERANCE,
) -> Way:
    """The first of the `faster` ways that can be made and passes the trial, or else `plain`. Each failure is logged.

    work: what is computed, as the subject of a sentence, such as "The backbone".
    faster: functions that make each way and leave `plain` as it is, under words such as "with ONNX Runtime".
    trial: computes a few arrays, tensors or numbers in a given way.
    tolerance: how far each of them may be from the plain one, as a share of its norm.
    """
    expected = None
    for how, make in faster.items():
        try:
            expected = expected or trial(plain)
            way = make()
            error = max(relative_error(*pair) for pair in zip(trial(way), expected, strict=True))
        except Exception as failure:  # a missing private function or a failing driver can raise anything
            fault = f"{type(failure).__name__}: {str(failure).strip().partition(chr(10))[0]}"
        else:
            if error <= tolerance:
                return way
            amount = f"differs by {error:.0%} from the CPU's in float32" if math.isfinite(error) else "is not usable"
            fault = f"its first result {amount}"
        log.warning("%s does not work %s here (%s). It goes on in a slower way, on the CPU.", work, how, fault)
    return plain


def agreed_device(
    work: str,
    device: torch.device,
    first_item: Callable[[torch.device], Sequence[Any]],
    tolerance: float = DEVICE_TOLERANCE,
) -> torch.device:
    """`device` if `first_item` gives there what it gives on the CPU, and else the CPU, with a warning that says why.

    Nothing is computed if `device` is the CPU. `work` and `tolerance` are as for `first_that_agrees`.
    """
    others = {} if device.type == "cpu" else {f"on {device}": partial(torch.device, device)}
    return first_that_agrees(work, CPU, others, first_item, tolerance)


def relative_error(found: Any, expected: Any) -> float:
    """‖found − expected‖ / ‖expected‖. It is infinite if the shapes differ, or the places that are finite."""
    found, expected = (
        np.asarray(values.detach().cpu().double() if isinstance(values, torch.Tensor) else values, np.float64)
        for values in (found, expected)
    )
    if not np.array_equal(np.isfinite(found), finite := np.isfinite(expected)):
        return math.inf
    return float(np.linalg.norm(found[finite] - expected[finite]) / (np.linalg.norm(expected[finite]) + 1e-30))


def trial_image() -> Image.Image:
    """A few shaded, grainy shapes on a slope of colour, 320 × 240. The middle lies on a disc."""
    ramp = Image.linear_gradient("L").resize((320, 240))
    image = Image.merge(
        "RGB", [ramp.point(lambda v: 90 + v // 4), ramp.point(lambda v: 190 - v // 4), ramp.rotate(180)]
    )
    draw = ImageDraw.Draw(image)
    draw.rectangle((20, 30, 90, 200), "saddlebrown", "black", 3)
    draw.polygon([(230, 210), (270, 60), (310, 210)], "darkgreen")
    draw.ellipse((110, 70, 210, 170), "crimson")
    grain = np.random.default_rng(0).normal(0, 6, (240, 320, 1))
    return Image.fromarray(np.clip(np.asarray(image.filter(ImageFilter.SMOOTH)) + grain, 0, 255).astype(np.uint8))
