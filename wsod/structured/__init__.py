"""Structured SVMs: solvers that know only a problem's joint feature, loss and loss-augmented argmax."""

from wsod.structured.classification import Binary, MultiClass
from wsod.structured.problem import Augmentation, Example, LazyExamples, Solution, violation
from wsod.structured.sequences import Chain, label_chain, viterbi
from wsod.structured.solvers import solve

__all__ = [
    "Augmentation",
    "Binary",
    "Chain",
    "Example",
    "LazyExamples",
    "MultiClass",
    "Solution",
    "label_chain",
    "solve",
    "violation",
    "viterbi",
]
