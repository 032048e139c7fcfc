"""Sequence labelling as a structured problem: a chain of labels, searched by Viterbi's algorithm."""

from dataclasses import dataclass

import numpy as np

from wsod.kernels.jit import njit
from wsod.structured.problem import Augmentation, violation


@dataclass(frozen=True)
class Chain:
    """φ sums x over the positions of each label, then counts each pair of neighbours. Δ counts wrong labels."""

    x: np.ndarray
    """(length, n_features)"""
    truth: np.ndarray
    """(length,) labels, from 0."""
    n_labels: int

    def __post_init__(self) -> None:
        if not 0 < len(self.truth) == len(self.x) or min(self.truth) < 0 or max(self.truth) >= self.n_labels:
            raise ValueError(f"a chain needs one or more rows of x, each with a label from 0 to {self.n_labels - 1}")

    def joint_feature(self, output: np.ndarray) -> np.ndarray:
        chosen = np.eye(self.n_labels)[output]
        return np.concatenate([(chosen.T @ self.x).ravel(), (chosen[:-1].T @ chosen[1:]).ravel()])

    def loss(self, output: np.ndarray) -> float:
        return float(np.count_nonzero(output != self.truth))

    def argmax(self, weights: np.ndarray, augmentation: Augmentation) -> np.ndarray:
        emissions, transitions = _scores(weights, self.x, self.n_labels)
        wrong = np.not_equal.outer(self.truth, np.arange(self.n_labels)).astype(np.int64)
        if augmentation != "slack":
            return viterbi(violation(augmentation, wrong, emissions), transitions)
        # A product of loss and gain does not add up along the chain, so each possible loss gets its own best path.
        scores, paths = _best_paths(emissions, transitions, wrong)
        losses = np.flatnonzero(scores > -np.inf)
        return paths[losses[violation(augmentation, losses, scores[losses] - scores[0]).argmax()]]


def label_chain(weights: np.ndarray, x: np.ndarray, n_labels: int) -> np.ndarray:
    """The prediction (length,) for x (length, n_features), by weights that were fitted to `Chain` examples."""
    return viterbi(*_scores(weights, x, n_labels))


def viterbi(emissions: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """The labels y that maximise Σ emissions[t, y_t] + Σ transitions[y_t, y_t+1].

    emissions: (length, n_labels). transitions: (n_labels, n_labels). Returns (length,).
    """
    require_chain_scores(emissions.shape, transitions.shape)
    if not len(emissions):
        return np.zeros(0, np.int64)
    return _best_paths(emissions.astype(float), transitions.astype(float), np.zeros(emissions.shape, np.int64))[1][0]


def require_chain_scores(emissions: tuple[int, ...], transitions: tuple[int, ...]) -> None:
    """Refuse shapes other than (length, n_labels) and (n_labels, n_labels)."""
    if len(emissions) != 2 or transitions != (emissions[1],) * 2:
        raise ValueError(f"emissions {tuple(emissions)} and transitions {tuple(transitions)} do not fit each other")


def _scores(weights: np.ndarray, x: np.ndarray, n_labels: int) -> tuple[np.ndarray, np.ndarray]:
    emitting, transitions = weights[: -(n_labels**2)], weights[-(n_labels**2) :]
    return x @ emitting.reshape(n_labels, -1).T, transitions.reshape(n_labels, n_labels)


@njit()
def _best_paths(emissions: np.ndarray, transitions: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each total of `costs` (length, n_labels; 0 or 1), the best score, −inf if there is none, and its path."""
    length, n_labels = emissions.shape
    n_totals = 1 + length * costs.max()
    best = np.full((length, n_totals, n_labels), -np.inf)
    sources = np.zeros(best.shape, np.int32)
    for label in range(n_labels):
        best[0, costs[0, label], label] = emissions[0, label]
    for t in range(1, length):
        for label in range(n_labels):
            for total in range(costs[t, label], min(t + 2, n_totals)):
                for source in range(n_labels):
                    score = best[t - 1, total - costs[t, label], source] + transitions[source, label]
                    if score + emissions[t, label] > best[t, total, label]:
                        best[t, total, label], sources[t, total, label] = score + emissions[t, label], source
    scores, paths = np.empty(n_totals), np.zeros((n_totals, length), np.int64)
    for total in range(n_totals):
        label, left = best[-1, total].argmax(), total
        scores[total] = best[-1, total, label]
        for t in range(length - 1, -1, -1):
            paths[total, t] = label
            label, left = sources[t, left, label], max(left - costs[t, label], 0)
    return scores, paths
