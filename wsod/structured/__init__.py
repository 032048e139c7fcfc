"""Structured SVMs: solvers that know only a problem's joint feature, loss and loss-augmented argmax."""

from wsod.structured.classification import Binary, MultiClass
from wsod.structured.evolution import Evolution, Searched
from wsod.structured.hinge import chain_hinge, multi_class_hinge, structured_hinge
from wsod.structured.problem import Augmentation, Example, LazyExamples, Solution, violation
from wsod.structured.resuming import CheckpointStore
from wsod.structured.sequences import Chain, label_chain, viterbi
from wsod.structured.solvers import solve

__all__ = [
    "Augmentation",
    "Binary",
    "Chain",
    "CheckpointStore",
    "Evolution",
    "Example",
    "LazyExamples",
    "MultiClass",
    "Searched",
    "Solution",
    "chain_hinge",
    "label_chain",
    "multi_class_hinge",
    "solve",
    "structured_hinge",
    "violation",
    "viterbi",
]
