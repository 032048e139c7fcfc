"""Centre and scale feature vectors. These statistics belong to a model, not to a features file."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wsod.networks.devices import as_tensor, one_image_a_core


@dataclass(frozen=True)
class Scaling:
    mean: np.ndarray
    """(n_features,)"""
    norm: np.ndarray
    """A scalar: the root mean squared length of a centred cell."""

    @classmethod
    def fit(cls, maps: Iterable[np.ndarray]) -> Scaling:
        """maps: (n_cells, n_features) each. A map that is not finite is passed over here; training names it."""
        sums, count = np.zeros((2, 1)), 0
        with one_image_a_core():  # the number of torch's threads would change the rounding
            for cells in maps:
                x = as_tensor(cells).to(torch.float32, copy=True)
                moments = np.array([x.mean(0).numpy(), x.square_().mean(0).numpy()], np.float64)
                finite = bool(np.isfinite(moments).all())
                sums, count = sums + np.where(finite, moments, 0), count + finite
        mean, square = sums / max(count, 1)
        return cls(mean.astype(np.float32), np.array(max((square - mean**2).sum(), 1e-12) ** 0.5, np.float32))

    def __call__(self, cells: np.ndarray) -> Tensor:
        """Float32 cells of mean 0 and mean squared length 1."""
        scale = 1 / float(self.norm)
        scaled = as_tensor(cells).to(torch.float32, copy=True)
        return torch.add(as_tensor(self.mean * -scale), scaled, alpha=scale, out=scaled)
