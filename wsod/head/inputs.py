"""The head's input, from a features record."""

import numpy as np
import torch
from torch import Tensor

from wsod.artifacts.records import RecordView
from wsod.networks.devices import as_tensor


def head_input(record: RecordView, details: bool, places: np.ndarray | None = None, mirrored: bool = False) -> Tensor:
    """Returns float16 (rows, columns, n_features): each cell, and then its `details` if the head uses those.

    `places` (rows, columns) picks cells by their index. By default it is the whole map.
    """
    stored = [record["mirror_" * mirrored + name] for name in ("cells", "details")[: 1 + details]]
    maps = (part.reshape(*record["grids"][::-1], part.shape[1]) if places is None else part[places] for part in stored)
    return torch.cat([as_tensor(part).half() for part in maps], dim=-1)
