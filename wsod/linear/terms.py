"""One image's terms of the soft-max latent objective, compiled. Scores are (n_classes, n_windows), without biases.

Each function returns its value, and gives its derivatives by the scores in arrays of their shape.
"""

import math

import numpy as np

from wsod.kernels.jit import njit
from wsod.kernels.reductions import IN_ORDER, sum_of

LOWEST_EXPONENT = -30.0
"""Smaller terms vanish beside the largest one, and their products would slow the processor as denormal numbers."""


@njit()
def loss(
    scores: np.ndarray, biases: np.ndarray, labels: np.ndarray, margins: np.ndarray, shares: np.ndarray, beta: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """Σ_k share_k softplus(β (Δ_k − y_k m_k)) / β, or NaN if a score is not finite.

    Also returns the derivatives by the scores and by the biases.
    """
    value, derivatives, slopes = 0.0, np.zeros_like(scores), np.zeros(len(scores))
    for k in range(len(scores)):
        if not math.isfinite(sum_of(scores[k])):
            return math.nan, derivatives, slopes
        if shares[k]:
            peak, total = _exponentials(scores[k], np.float32(beta), derivatives[k])
            pooled = peak + math.log(total / scores.shape[1]) / beta + biases[k]
            violation = beta * (margins[k] - labels[k] * pooled)
            softplus = np.logaddexp(0.0, violation)
            value += shares[k] * softplus / beta
            slopes[k] = -labels[k] * shares[k] * math.exp(max(violation - softplus, LOWEST_EXPONENT))
            _scale(derivatives[k], np.float32(slopes[k] / total))
    return value, derivatives, slopes


@njit(fastmath=IN_ORDER)
def symmetry(
    scores: np.ndarray,
    mirrored: np.ndarray,
    labels: np.ndarray,
    weight: float,
    derivatives: np.ndarray,
    mirror_derivatives: np.ndarray,
) -> float:
    """weight Σ_present ½ [KL(p‖q) + KL(q‖p)], for the posteriors p of `scores` and q of `mirrored`.

    With d = scores − mirrored, the two divergences add up to E_p d − E_q d. The derivatives are added to.
    """
    value, half = 0.0, np.float32(weight / 2)
    for k in np.flatnonzero(labels > 0):
        p, q, gaps = _posterior(scores[k]), _posterior(mirrored[k]), scores[k] - mirrored[k]
        under_p, under_q = sum_of(p * gaps), sum_of(q * gaps)
        value += half * (under_p - under_q)
        for h in range(len(p)):
            derivatives[k, h] += half * (p[h] - q[h] + p[h] * (gaps[h] - under_p))
            mirror_derivatives[k, h] += half * (q[h] - p[h] - q[h] * (gaps[h] - under_q))
    return value


@njit(fastmath=IN_ORDER)
def exclusion(scores: np.ndarray, labels: np.ndarray, weight: float, derivatives: np.ndarray) -> float:
    """weight Σ_{j<k present} Σ_h √(p_j(h) p_k(h)). The derivatives are added to."""
    present = np.flatnonzero(labels > 0)
    if len(present) < 2:
        return 0.0
    roots, together = np.empty((len(present), scores.shape[1]), np.float32), np.zeros(scores.shape[1], np.float32)
    for j, k in enumerate(present):
        roots[j] = np.sqrt(_posterior(scores[k]))
        together += roots[j]
    value, half = 0.0, np.float32(weight / 2)
    for j, k in enumerate(present):
        shared = roots[j] * (together - roots[j])
        overlap = sum_of(shared)
        value += half * overlap
        for h in range(len(shared)):
            derivatives[k, h] += half * (shared[h] - roots[j, h] * roots[j, h] * overlap)
    return value


@njit(fastmath=IN_ORDER)
def _posterior(scores: np.ndarray) -> np.ndarray:
    terms = np.empty_like(scores)
    _scale(terms, np.float32(1) / _exponentials(scores, np.float32(1), terms)[1])
    return terms


@njit(fastmath=IN_ORDER)
def _exponentials(scores: np.ndarray, beta: np.float32, terms: np.ndarray) -> tuple[np.float32, np.float32]:
    """Fill `terms` with exp(β (s − peak)). Returns the peak and their sum."""
    peak = _peak(scores)
    for h in range(len(scores)):
        terms[h] = _exp(max(beta * (scores[h] - peak), np.float32(LOWEST_EXPONENT)))
    return peak, sum_of(terms)


@njit(fastmath=True)
def _peak(values: np.ndarray) -> np.float32:
    peak = values[0]
    for h in range(len(values)):
        peak = values[h] if values[h] > peak else peak
    return peak


_TAYLOR = tuple(np.float32(1 / math.factorial(power)) for power in range(7, -1, -1))


@njit(fastmath=IN_ORDER, forceinline=True)
def _exp(x: np.float32) -> np.float32:
    """2^n exp(x − n log 2), which vectorises where the C library's function does not.

    On an AVX2 core this takes 0.4 ns and that 2.7. The 8-bit layers' `power_of_two` takes 0.2, which pays there, but
    its error is 1e-4 against 1e-7 here. The gradient would then no longer match the value.
    """
    n = np.floor(x * np.float32(1 / math.log(2)) + np.float32(0.5))
    rest, series = x - n * np.float32(math.log(2)), np.float32(0)
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    return series * np.int32((np.int32(n) + 127) << 23).view(np.float32)


@njit()
def _scale(values: np.ndarray, factor: np.float32) -> None:
    for h in range(len(values)):
        values[h] *= factor
