"""The structured hinge as a torch loss, so that a network and the SVM on top of it train together.

An output's score is a sum of part scores, which the network gives. The most violated output is found without a
gradient. Its violation is linear in the part scores, and autograd takes it from there.
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from wsod.settings.checks import require_choice
from wsod.settings.structured import DEFAULT_RESCALING, Rescaling
from wsod.structured.classification import MultiClass
from wsod.structured.problem import Example, violation
from wsod.structured.sequences import Chain, require_chain_scores

if TYPE_CHECKING:
    from torch import Tensor


def structured_hinge(example: Example, scores: Tensor, rescaling: Rescaling = DEFAULT_RESCALING) -> Tensor:
    """The highest violation of any output y, where y scores `scores · example.joint_feature(y)`.

    example: any problem that `solve` takes. Its joint feature says how much of each part an output uses.
    scores: each part's score, in the shape of the joint feature. They stand where `solve` has its weights.
    rescaling: "margin" or "slack".

    Returns a scalar that is differentiable in `scores`. The tasks of an example add up.
    """
    require_choice("rescaling", rescaling, Rescaling)
    true_parts = example.joint_feature(example.truth)
    if true_parts.shape != scores.shape:
        raise ValueError(f"scores {tuple(scores.shape)} must have the shape of the joint feature, {true_parts.shape}")
    plain = scores.detach().cpu().double().numpy()
    if not np.isfinite(plain).all():
        raise ValueError("a score is not finite")
    rival = example.argmax(plain, rescaling)
    gains = (scores * scores.new_tensor(example.joint_feature(rival) - true_parts)).sum(-1)
    return violation(rescaling, scores.new_tensor(example.loss(rival)), gains).sum()


def multi_class_hinge(scores: Tensor, truth: int, costs: ArrayLike, rescaling: Rescaling = DEFAULT_RESCALING) -> Tensor:
    """The hinge of a `MultiClass` example whose class scores come from a network.

    scores: (n_classes,). truth: the true class, from 0. costs: (n_classes, n_classes), as in `MultiClass`.
    rescaling: "margin" or "slack".
    """
    return structured_hinge(MultiClass(np.ones(1), int(truth), np.asarray(costs)), scores, rescaling)


def chain_hinge(
    emissions: Tensor, transitions: Tensor, truth: ArrayLike, rescaling: Rescaling = DEFAULT_RESCALING
) -> Tensor:
    """The hinge of a `Chain` example whose scores come from a network. `viterbi` predicts from the same scores.

    emissions: (length, n_labels), each label's score at each position.
    transitions: (n_labels, n_labels), the score of the column's label after the row's.
    truth: (length,) labels, from 0. rescaling: "margin" or "slack".
    """
    import torch

    require_chain_scores(emissions.shape, transitions.shape)
    # With one feature for each position, a chain's weights are its emissions.
    chain = Chain(np.eye(len(emissions)), torch.as_tensor(truth).cpu().numpy(), len(transitions))
    return structured_hinge(chain, torch.cat([emissions.T.flatten(), transitions.flatten()]), rescaling)
