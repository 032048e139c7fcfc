"""The backbone and the head as one ONNX graph, traced from the torch modules."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from wsod.head.network import Head
from wsod.networks.backbone import Backbone
from wsod.runtime.quiet_onnx import onnxruntime

OPSET = 18
"""The first with antialiased resizing."""
TRACED_GRID, CHECKED_GRID = (5, 7), (8, 3)
LARGE_WEIGHTS = 2**14


class ExportFailure(Exception):
    """The networks have no faithful ONNX graph."""


class _FreeSides(TorchFunctionMode):
    """`Tensor.new_tensor` would fix the sides of the grid that it is given, and `torch.tensor` leaves them free."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is Tensor.new_tensor:
            return torch.tensor(args[1], **{"dtype": args[0].dtype, **(kwargs or {})})
        return function(*args, **(kwargs or {}))


class _Network(nn.Module):
    def __init__(self, backbone: Backbone, head: Head) -> None:
        super().__init__()
        self.backbone, self.layers, self.head = backbone, backbone.model, head
        self.mean, self.std = (nn.Buffer(torch.tensor(values)) for values in (backbone.mean, backbone.std))

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """patches: (rows, stride, columns, stride, 3) uint8, a shape that tells the tracer that cells are whole."""
        pixels = (patches.flatten(2, 3).flatten(0, 1)[None].float() / 255 - self.mean) / self.std
        with _FreeSides():
            return self.head(self.backbone.cells(pixels.permute(0, 3, 1, 2)), torch.float32)


def traced_network(backbone: Backbone, head: Head) -> onnx.ModelProto:
    """The graph from `patches` to `logits` (1, n_anchors, n_classes) and `shares` (1, n_anchors, 4).

    `backbone` is a plain one on the CPU. The graph is compared with torch on another shape than it was traced on.
    """
    network, stride = _Network(backbone, head).eval(), backbone.stride
    fixed = backbone.fixed_size and tuple(side // stride for side in backbone.fixed_size[::-1])
    traced, checked = (
        np.random.default_rng(0).integers(256, size=(rows, stride, columns, stride, 3), dtype=np.uint8)
        for rows, columns in (fixed or TRACED_GRID, fixed or CHECKED_GRID)
    )
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # failures come as exceptions
    try:
        with _quiet(), torch.no_grad():
            expected = network(torch.from_numpy(checked))
            program = torch.onnx.export(
                network,
                (torch.from_numpy(traced),),
                input_names=["patches"],
                output_names=["logits", "shares"],
                dynamic_shapes=None if fixed else [dict.fromkeys((0, 2), torch.export.Dim.DYNAMIC)],
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
        assert program is not None
        model = program.model_proto
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        found = session.run(None, {"patches": checked})
    except Exception as error:  # torch, onnxscript, protobuf and ONNX Runtime each have their own errors
        cause = error.__cause__ or error
        raise ExportFailure(f"{type(cause).__name__}: {str(cause).strip().partition(chr(10))[0]}") from error
    for ours, theirs in zip(found, expected, strict=True):
        if ours.shape != theirs.shape or not np.allclose(ours, theirs.numpy(), 0.01, 0.01):
            raise ExportFailure("the graph gives other results than torch")
    graph = model.graph
    # The tracer's notes hold stack traces, and so the paths of this computer.
    for part in (graph, *graph.node, *graph.initializer, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")
    if not fixed:
        graph.ClearField("value_info")  # the tracer takes every side to be at least two cells
    return model


def store_in_8_bits(graph: onnx.GraphProto) -> None:
    """Keep the large weights as int8, with a step for each output channel. They are float32 again once loaded."""
    channel_axes = {node.input[1]: -1 for node in graph.node if node.op_type == "MatMul"}
    channel_axes |= {node.input[1]: 0 for node in graph.node if node.op_type == "Conv"}
    nodes = []
    for tensor in list(graph.initializer):
        name = tensor.name
        if name not in channel_axes or tensor.data_type != TensorProto.FLOAT or np.prod(tensor.dims) < LARGE_WEIGHTS:
            continue
        weights = numpy_helper.to_array(tensor)
        within = tuple(np.delete(np.arange(weights.ndim), channel_axes[name]).tolist())
        steps = np.abs(weights).max(axis=within, keepdims=True).clip(min=1e-20) / np.float32(127)
        tensor.CopyFrom(numpy_helper.from_array(np.rint(weights / steps).astype(np.int8), f"{name}.codes"))
        graph.initializer.append(numpy_helper.from_array(steps, f"{name}.steps"))
        # ONNX Runtime folds these two when it loads the file, whereas it would run a DequantizeLinear for each image.
        nodes.append(helper.make_node("Cast", [f"{name}.codes"], [f"{name}.levels"], to=TensorProto.FLOAT))
        nodes.append(helper.make_node("Mul", [f"{name}.levels", f"{name}.steps"], [name]))
    for place, node in enumerate(nodes):
        graph.node.insert(place, node)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter logs, warns and prints about its own workings."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
