"""ONNX Runtime without its telemetry, which would otherwise store a device id and report to its makers."""

import os

# It reads the variable once, as it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

__all__ = ["onnxruntime"]
