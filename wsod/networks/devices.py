"""Where and how torch computes: device, precision and threads."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from PIL import Image

from wsod.errors import UserError
from wsod.runtime.threads import core_count, one_blas_thread


def as_tensor(array: np.ndarray) -> torch.Tensor:
    """A view of the array, which the caller must not write to."""
    return torch.from_numpy(array if array.flags.writeable else np.asarray(_Unprotected(array)))


class _Unprotected:
    """A read-only array's memory without that mark, of which torch would warn. It keeps the array alive."""

    def __init__(self, array: np.ndarray) -> None:
        self.array, self.__array_interface__ = array, array.__array_interface__ | {"data": (array.ctypes.data, False)}


def pick_device(name: str) -> torch.device:
    """`auto` is a CUDA GPU when there is one."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).add(1).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise UserError(f"The device {name!r} cannot be used: {reason}\nTry --device cpu.") from error


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has instructions for it; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return torch.bfloat16 if native else torch.float32


@contextmanager
def one_image_a_core(n_images: int | None = None) -> Iterator[None]:
    """Share torch's threads among the workers of `thread_map`, so that they do not fight for cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(max(1, min(before, core_count() // n_images)) if n_images else 1)
    try:
        with one_blas_thread():
            yield
    finally:
        torch.set_num_threads(before)


def normalised_pixels(
    image: Image.Image, size: tuple[int, int], mean: Sequence[float], std: Sequence[float], device: torch.device
) -> torch.Tensor:
    """A network's input (1, 3, height, width), for `size` = (width, height)."""
    pixels = as_tensor(np.asarray(image.resize(size, Image.Resampling.BICUBIC))).to(device) / 255
    pixels = (pixels - pixels.new_tensor(mean)) / pixels.new_tensor(std)
    return pixels[None].permute(0, 3, 1, 2)
