"""Choices and defaults of the max-margin methods."""

from typing import Literal

Solver = Literal["cutting-plane", "frank-wolfe", "subgradient", "perceptron"]
Rescaling = Literal["margin", "slack"]

DEFAULT_SOLVER: Solver = "cutting-plane"
DEFAULT_RESCALING: Rescaling = "margin"
STRUCTURED_L2 = 1e-5
LATENT_L2 = 1e-3
