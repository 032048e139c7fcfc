"""Build an ONNX graph with 8-bit products from torch's layers, and run it with ONNX Runtime."""

import threading
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from wsod.runtime.quiet_onnx import onnxruntime


@cache
def weight_levels() -> int:
    """Without VNNI, an x86 processor adds pairs of products in 16 bits, which weights of over seven bits overflow."""
    graph, ones = Graph(127), torch.ones(16, 64)
    sums = graph.program([graph.linear(graph.input("ones", ones.shape), ones)])({"ones": ones})[0]
    return 127 if torch.allclose(sums, ones @ ones.T, rtol=1e-3) else 63


class Graph:
    """Values are known by their names. Each method appends nodes, and returns the name of their result."""

    def __init__(self, levels: int | None = None) -> None:
        """`levels` is the largest code of a weight. By default it is the most that this processor takes."""
        self.levels = levels or weight_levels()
        self.inputs: dict[str, Any] = {}
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def input(self, name: str, shape: Sequence[int | None], kind: int = TensorProto.FLOAT) -> str:
        self.inputs[name] = helper.make_tensor_value_info(name, kind, shape)
        return name

    def add(self, operation: str, *inputs: str | Tensor | np.ndarray, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.nodes.append(helper.make_node(operation, names, [output := f"v{len(self.nodes)}"], **attributes))
        return output

    def equalised(self, tokens: str, norm: nn.LayerNorm, weights: Tensor, biases: Tensor) -> tuple[str, Tensor, Tensor]:
        """The norm and the layer after it, each with half of the channels' differences in size (SmoothQuant)."""
        sizes = (norm.weight.hypot(norm.bias).clamp(min=1e-3) / weights.norm(dim=0).clamp(min=1e-6)).sqrt()
        normed = self.add("LayerNormalization", tokens, norm.weight / sizes, epsilon=norm.eps)
        return normed, weights * sizes, biases + weights @ norm.bias

    def linear(self, tokens: str, weights: Tensor, biases: Tensor | str = "") -> str:
        steps = weights.abs().amax(1).clamp(min=1e-20) / self.levels
        codes = (weights / steps[:, None]).round().to(torch.int8).T
        return self.add("DynamicQuantizeMatMul", tokens, codes, steps, "", biases, domain="com.microsoft")

    def linear_by_token(self, tokens: str, weights: Tensor, biases: Tensor, signed: bool = False) -> str:
        """With a range for each token, as a few are far larger than the rest. Only `signed` ones peak below 0."""
        sizes = self.add("Abs", tokens) if signed else tokens
        peaks = self.add("Max", self.add("ReduceMax", sizes, np.array([-1])), np.array(1, np.float32))
        products = self.linear(self.add("Div", tokens, peaks), weights)
        return self.add("Add", self.add("Mul", products, peaks), biases)

    def attention(self, queries: str, keys: str, values: str, n_heads: int) -> str:
        """Each is (n_groups, n_tokens, width). The maps are never held whole."""
        return self.add("MultiHeadAttention", queries, keys, values, num_heads=n_heads, domain="com.microsoft")

    def with_mlp(
        self,
        tokens: str,
        norm: nn.LayerNorm,
        first: nn.Linear,
        activation: str,
        weights: Tensor,
        biases: Tensor,
        by_token: bool = False,
    ) -> str:
        """tokens + weights activation(first(norm(tokens))) + biases. The second product is always `by_token`."""
        inputs = self.equalised(tokens, norm, first.weight, first.bias)
        hidden = self.linear_by_token(*inputs, signed=True) if by_token else self.linear(*inputs)
        hidden = self.add(activation, hidden, domain="com.microsoft")
        return self.add("Add", tokens, self.linear_by_token(hidden, weights, biases))

    def program(self, outputs: Sequence[str]) -> Program:
        ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        model = helper.make_model(
            helper.make_graph(self.nodes, "wsod", list(self.inputs.values()), ends, self.constants),
            opset_imports=[helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)],
            ir_version=9,
        )
        return Program(model.SerializeToString())

    def _constant(self, value: Tensor | np.ndarray) -> str:
        array = value.detach().contiguous().numpy() if isinstance(value, Tensor) else value
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return str(self.constants[-1].name)


class Program:
    """A finished graph. Each call uses as many threads as torch does then, which changes no result."""

    def __init__(self, model: bytes) -> None:
        self.model, self.lock = model, threading.Lock()
        self.sessions: dict[int, Any] = {}

    def __call__(self, inputs: Mapping[str, Tensor]) -> list[Tensor]:
        arrays = {name: value.contiguous().numpy() for name, value in inputs.items()}
        return [torch.from_numpy(array) for array in self._session(torch.get_num_threads()).run(None, arrays)]

    def _session(self, n_threads: int) -> Any:
        with self.lock:
            if n_threads not in self.sessions:
                options = onnxruntime.SessionOptions()
                options.intra_op_num_threads = n_threads
                options.add_session_config_entry("session.force_spinning_stop", "1")  # torch needs the cores next
                self.sessions[n_threads] = onnxruntime.InferenceSession(self.model, options, ["CPUExecutionProvider"])
            return self.sessions[n_threads]
