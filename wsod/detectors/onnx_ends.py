"""The ends of an exported graph: resizing before the network, and NMS and thresholds after it.

They do in standard ONNX operators what `Backbone.input_size` and `find_boxes` do in Python. The constants `size`,
`top`, `nms` and `keep_all` are replaced when wsod loads the file, so each is used only together with the image's
own values: a runtime then has nothing to compute from them in advance.
"""

import math
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from wsod.detectors.onnx_model import replaceable_constants
from wsod.networks.onnx_graph import Graph
from wsod.settings import DetectSettings


@dataclass(frozen=True)
class Ends:
    size: int
    stride: int
    fixed_size: tuple[int, int] | None
    """Width and height, for a backbone that takes no others."""
    thresholds: np.ndarray
    """(n_classes,)"""
    least_score: float
    """Boxes below this are dropped, but for each class's best."""


def add_ends(network: onnx.GraphProto, ends: Ends) -> None:
    """Turn the graph of `traced_network` into one from `image` to `boxes`, `scores` and `labels`."""
    graph = Graph()
    sides = graph.add("Cast", graph.add("Shape", "image", end=2), to=TensorProto.DOUBLE)
    _named(graph, _patches(graph, sides, ends), "patches")
    graph.nodes += network.node
    for name, value in zip(("boxes", "scores", "labels"), _selected(graph, sides, ends), strict=True):
        _named(graph, value, name)
    constants = replaceable_constants(DetectSettings(size=ends.size), keep_all=False)
    whole = helper.make_graph(
        graph.nodes,
        "wsod",
        [helper.make_tensor_value_info("image", TensorProto.UINT8, ["height", "width", 3])],
        [
            helper.make_tensor_value_info("boxes", TensorProto.FLOAT, ["n", 4]),
            helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["n"]),
            helper.make_tensor_value_info("labels", TensorProto.INT64, ["n"]),
        ],
        [
            *network.initializer,
            *graph.constants,
            *map(numpy_helper.from_array, constants.values(), constants, strict=True),
        ],
        value_info=network.value_info,
    )
    network.CopyFrom(whole)


def _named(graph: Graph, value: str, name: str) -> None:
    graph.nodes.append(helper.make_node("Identity", [value], [name]))


def _patches(graph: Graph, sides: str, ends: Ends) -> str:
    """The resized `image`, as the network takes it. `sides` are its height and width."""
    add, stride = graph.add, np.array([ends.stride])
    if ends.fixed_size:
        grid = add("Identity", np.array(ends.fixed_size[::-1]) // stride)
    else:
        long_side = add("ReduceMax", sides)
        wanted = add("Mul", add("Div", sides, long_side), "size")
        long_cells = add("Round", add("Div", add("ReduceMax", wanted), stride.astype(np.float64)))
        cells = add("Round", add("Mul", sides, add("Div", long_cells, long_side)))
        grid = add("Cast", add("Max", cells, np.ones(1)), to=TensorProto.INT64)
    resized = add(
        "Resize",
        add("Unsqueeze", "image", np.array([0])),
        "",
        "",
        add("Concat", np.array([1]), add("Mul", grid, stride), np.array([3]), axis=0),
        mode="cubic",  # with the next three, this is Pillow's BICUBIC
        antialias=1,
        cubic_coeff_a=-0.5,
        exclude_outside=1,
    )
    rows, columns = (add("Gather", grid, np.array([axis])) for axis in (0, 1))
    return add("Reshape", resized, add("Concat", rows, stride, columns, stride, np.array([3]), axis=0))


def _selected(graph: Graph, sides: str, ends: Ends) -> list[str]:
    """The boxes, scores and labels that are kept of `logits` and `shares`, best first."""
    add = graph.add
    frame = add("Cast", add("Gather", sides, np.array([1, 0, 1, 0])), to=TensorProto.FLOAT)
    boxes = add("Mul", add("Clip", "shares", np.array(0, np.float32), np.array(1, np.float32)), frame)
    logits = add("Transpose", "logits", perm=[0, 2, 1])
    picks = add("NonMaxSuppression", boxes, logits, "top", "nms")  # rows of image, class and anchor
    by_class = add("GatherND", logits, picks)
    falling = add("TopK", by_class, add("Shape", by_class))
    graph.nodes[-1].output.append("order")
    picks = add("Gather", picks, "order")
    labels, anchors = (add("Gather", picks, np.array(column), axis=1) for column in (1, 2))
    boxes, scores = add("Gather", add("Squeeze", boxes, np.array([0])), anchors), add("Sigmoid", falling)

    least = np.array(math.log(ends.least_score / (1 - ends.least_score)), np.float32)
    floors = add("Min", add("ReduceMax", logits, np.array([0, 2]), keepdims=0), least)
    likely = add("GreaterOrEqual", falling, add("Gather", floors, labels))
    confident = add("GreaterOrEqual", scores, add("Gather", ends.thresholds.astype(np.float32), labels))
    kept = add("And", likely, add("Or", confident, "keep_all"))
    return [add("Compress", values, kept, axis=0) for values in (boxes, scores, labels)]
