"""Exporting a model, and running the file in ONNX Runtime."""

import io

import numpy as np
import onnx
import onnxruntime

import tinydnn
from tinydnn._autograd.trees import leaves

onnxruntime.set_default_logger_severity(4)


class Exported:
    """`axes` has the dynamic axes of each input in turn."""

    def __init__(self, model, *inputs, axes=(), **options):
        self.model, file = model, io.BytesIO()
        self.names = [f"x{i}" for i in range(len(tensors(inputs)))]
        dynamic = dict(zip(self.names, axes, strict=False))
        tinydnn.onnx.export(
            model, inputs, file, input_names=self.names, dynamic_axes=dynamic, **options
        )
        self.file = onnx.load_from_string(file.getvalue())
        onnx.checker.check_model(self.file, full_check=True)
        self.ops = [node.op_type for node in self.file.graph.node]
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(file.getvalue(), settings)

    def __call__(self, *inputs):
        given = [x.detach().to_numpy().copy() for x in tensors(inputs)]
        return self.session.run(None, dict(zip(self.names, given, strict=True)))

    def assert_agrees(self, *inputs, tolerance=2e-5):
        found = self(*inputs)
        with tinydnn.no_grad():
            expected = tensors(self.model(*inputs))
        for theirs, ours in zip(found, expected, strict=True):
            ours = ours.detach().to_numpy()
            assert (theirs.shape, theirs.dtype) == (ours.shape, ours.dtype)
            if ours.dtype.kind != "f":
                np.testing.assert_array_equal(theirs, ours)
                continue
            scale = np.abs(ours[np.isfinite(ours)]).max(initial=1)
            np.testing.assert_allclose(theirs, ours, rtol=0, atol=tolerance * scale)


def tensors(tree):
    return [x for x in leaves(tree) if isinstance(x, tinydnn.Tensor)]
