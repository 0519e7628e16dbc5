"""The inference engines that people deploy with, on a model that PyTorch exports to ONNX."""

from __future__ import annotations

import io
import os
import sys
import warnings
from importlib import import_module
from typing import Any

from cases import Case
from turns import Step


def _exported(case: Case) -> tuple[bytes, Any]:
    """The model, with fixed shapes and its batch norms folded, and its input."""
    torch, file = import_module("torch"), io.BytesIO()
    torch.set_num_threads(1)  # so that PyTorch starts no threads beside the engine's
    work = case.workload(torch)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the newer exporter would need more packages
        torch.onnx.export(work.model, work.inputs, file, input_names=["x"], dynamo=False)
    return file.getvalue(), work.inputs[0].numpy()


def onnx_runtime(case: Case, threads: int) -> Step:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is on by default, from the moment of import
    ort = import_module("onnxruntime")
    model, x = _exported(case)
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "1")
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return Step(lambda x: session.run(None, {"x": x})[0], (x,))


def openvino(case: Case, threads: int) -> Step:
    # `make bench` does not install the telemetry package. This keeps out one that is there anyway.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    core = import_module("openvino").Core()
    model, x = _exported(case)
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",  # on a CPU with bf16 instructions, the default is bf16
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # or it may use fewer threads than the others
    }
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    return Step(lambda x: request.infer(x, share_inputs=True, share_outputs=True)[0], (x,))
