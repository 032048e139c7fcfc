"""The statistics behind a verdict: how well unseen pictures' tags are found, and how many boxes people accept."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

SIGNIFICANCE = 0.01
"""The share of classes with random tags that pass for learned."""
LEARNED_AUC = 0.9
"""Pictures are too few to tell if a class that ranks this well would fail the test."""
EXACT_IMAGES = 8
CONFIDENCE = 0.9
GRADES = {"good": 0.8, "mixed": 0.5, "bad": 0.0}
"""The least box precision for each word."""


@dataclass(frozen=True)
class TagScores:
    """Of one class, on pictures that the scoring model did not train on. A share of nothing is None."""

    positives: int
    negatives: int
    precision: float | None
    """The share of the pictures with a confident box that are tagged with the class."""
    recall: float | None
    """The share of the tagged pictures that get a confident box."""
    false_alarms: float | None
    """The share of the pictures without the tag that get one."""
    p_value: float | None
    """The chance that random tags would rank the pictures as well."""

    @classmethod
    def of(cls, scores: np.ndarray, labels: np.ndarray, threshold: float) -> TagScores:
        """scores: (n_images,), each picture's best box. labels: (n_images,); 1 present, −1 absent, 0 unknown."""
        present, absent = scores[labels > 0], scores[labels < 0]
        hits, alarms = int((present >= threshold).sum()), int((absent >= threshold).sum())
        # Without negatives no box can be wrong, and a precision of 1 would say nothing.
        precision = _share(hits, hits + alarms) if len(absent) else None
        shares = _share(hits, len(present)), _share(alarms, len(absent))
        return cls(len(present), len(absent), precision, *shares, _p_value(present, absent))

    @property
    def learned(self) -> bool | None:
        """Whether the class does better than chance. None if these pictures are too few to tell."""
        if self.p_value is not None and self.p_value <= SIGNIFICANCE:
            return True
        # Under chance, the AUC has the mean 1/2 and the variance (m + n + 1) / (12 m n).
        m, n = self.positives, self.negatives
        deviations = (LEARNED_AUC - 0.5) * math.sqrt(12 * m * n / (m + n + 1))
        return False if deviations >= NormalDist().inv_cdf(1 - SIGNIFICANCE) else None


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _p_value(present: np.ndarray, absent: np.ndarray) -> float | None:
    """Of the one-sided Mann-Whitney test, which needs no threshold."""
    if not (fewer := min(len(present), len(absent))):
        return None
    from scipy.stats import mannwhitneyu

    # The normal approximation is too generous to a few pictures among many ties.
    method = "exact" if fewer <= EXACT_IMAGES else "asymptotic"
    return float(np.nan_to_num(mannwhitneyu(present, absent, alternative="greater", method=method).pvalue, nan=1.0))


@dataclass(frozen=True)
class BoxPrecision:
    """The share of a class's boxes that are right, from a person's answers on a random sample."""

    accepted: int
    judged: int
    precision: float
    low: float
    high: float
    """The ends of the Clopper-Pearson interval, which holds the truth in at least CONFIDENCE of all samples."""
    grade: str
    current: bool
    """Whether the boxes were the present model's. If not, the figures are an earlier model's."""

    @classmethod
    def of(cls, answers: Sequence[bool], current: bool) -> BoxPrecision:
        """`answers` has a yes or no for each box, and at least one."""
        from scipy.stats import binomtest

        accepted, judged = sum(answers), len(answers)
        low, high = binomtest(accepted, judged).proportion_ci(CONFIDENCE)
        grade = next(word for word, least in GRADES.items() if accepted / judged >= least)
        return cls(accepted, judged, accepted / judged, float(low), float(high), grade, current)
