"""Exporting a model to ONNX, for ONNX Runtime, OpenVINO and other inference engines."""

from tinydnn.onnx._export import ONNXProgram, TrainingMode, export, is_in_onnx_export

__all__ = ["ONNXProgram", "TrainingMode", "export", "is_in_onnx_export"]
