"""Muon (Jordan et al., 2024) for the head's hidden matrices, and AdamW for the rest.

Muon evens out the directions of each update, which trains the head further in 300 steps than AdamW does in 400.
Torch's own takes no convolutions, and computes in bfloat16, which most CPUs lack.
"""

import torch
from torch import Tensor

from wsod.head.network import Head

WEIGHT_DECAY = 0.1
MOMENTUM = 0.9
STEP_SIZE = 0.2
"""The root mean square of a matrix's update, which is about that of AdamW's."""
NEWTON_SCHULZ = 3.4445, -4.775, 2.0315


class Optimiser:
    def __init__(self, head: Head) -> None:
        self.parameters = dict(head.named_parameters())
        hidden = [name for name, values in self.parameters.items() if values.ndim > 1 and name != "output.weight"]
        self.momenta = {name: torch.zeros_like(self.parameters[name]) for name in hidden}
        others = [values for name, values in self.parameters.items() if name not in hidden]
        self.adam = torch.optim.AdamW(others, 0, weight_decay=WEIGHT_DECAY, fused=True)
        # A step at rate 0 on zero gradients changes nothing, and gives AdamW a state to restore into.
        self.zero_gradients()
        self.adam.step()
        for state in self.adam.state.values():
            state["step"].zero_()

    def zero_gradients(self) -> list[Tensor]:
        """In each parameter's layout, as the fused optimiser needs."""
        zeros = [torch.zeros_like(values) for values in self.parameters.values()]
        for values, zero in zip(self.parameters.values(), zeros, strict=True):
            values.grad = zero
        return zeros

    @torch.no_grad()
    def step(self, rate: float, gradients: list[Tensor]) -> None:
        """`gradients` are those of `zero_gradients`, filled in."""
        self.adam.param_groups[0]["lr"] = rate
        self.adam.step()
        for (name, values), gradient in zip(self.parameters.items(), gradients, strict=True):
            if name in self.momenta:
                ahead = gradient.lerp(self.momenta[name].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
                update = _orthogonalised(ahead.reshape(len(values), -1))
                size = rate * STEP_SIZE * max(update.shape) ** 0.5
                values.mul_(1 - rate * WEIGHT_DECAY).sub_(update.view(values.shape), alpha=size)

    def tensors(self) -> dict[str, Tensor]:
        """All that a checkpoint must hold, by name."""
        found = {f"{name}.momentum": momentum for name, momentum in self.momenta.items()}
        for name, values in self.parameters.items():
            found |= {
                f"{name}.{part}": state for part, state in {"value": values, **self.adam.state.get(values, {})}.items()
            }
        return found


def _orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with all its singular values brought near 1."""
    (a, b, c), matrix = NEWTON_SCHULZ, matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = a * matrix + (b * gram + c * gram @ gram) @ matrix
    return matrix
