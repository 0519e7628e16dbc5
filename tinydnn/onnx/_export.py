"""``export``: its arguments, and the runs of the model."""

from __future__ import annotations

import enum
import importlib.util
import os
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any

from tinydnn._autograd.replay import warn
from tinydnn._types import type_name
from tinydnn.onnx._refusal import running
from tinydnn.serialization._replacing import replacing

_OPSETS = range(17, 22)  # ONNX Runtime lacks the random ops of later ones


class TrainingMode(enum.Enum):
    """The mode in which ``export`` runs a module. PRESERVE leaves each submodule's as it is."""

    EVAL = 0
    PRESERVE = 1
    TRAINING = 2


class ONNXProgram:
    """What ``export`` returns. `model_proto` is the ``onnx.ModelProto``."""

    def __init__(self, model_proto: Any) -> None:
        self.model_proto = model_proto

    def save(self, destination: str | os.PathLike[str] | IO[bytes]) -> None:
        """Write the model to a file name or to a binary file."""
        if isinstance(destination, (str, os.PathLike)):
            with replacing(os.fspath(destination), "export") as file:
                file.write(self.model_proto.SerializeToString())
        else:
            destination.write(self.model_proto.SerializeToString())


def is_in_onnx_export() -> bool:
    """Whether ``export`` is running the model on this thread."""
    return running.graph is not None


def export(
    model: Callable[..., Any],
    args: Any = (),
    path: str | os.PathLike[str] | IO[bytes] | None = None,
    *,
    f: str | os.PathLike[str] | IO[bytes] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None = None,
    opset_version: int | None = None,
    training: TrainingMode = TrainingMode.EVAL,
    verbose: bool | None = None,
    export_params: bool = True,
    do_constant_folding: bool = True,
    keep_initializers_as_inputs: bool | None = None,
    external_data: bool = False,
    dynamo: bool = False,
    optimize: bool = True,
) -> ONNXProgram:
    """Write what a module or a function computes to an ONNX file, with its weights.

    The model runs in eval mode on `args` (one tensor, or a tuple of arguments) and `kwargs`. Their
    tensors become the file's inputs, in order, and the tensors that it returns become the outputs.
    `path`, which PyTorch calls `f`, is a file name or a binary file. Without one, call `save` on
    the result.

    `dynamic_axes` names the sizes that may change, as in ``{"images": {0: "batch"}}``. Axes with
    one name must have one size. All other sizes are fixed at the example's.

    `opset_version` is from 17 to 21, and by default 20. `verbose` prints the graph. Constants are
    always folded into the one file, so `do_constant_folding`, `external_data`, `dynamo` and
    `optimize` change nothing.

    An op that cannot be exported, or a branch on a tensor's value, raises a RuntimeError that names
    your line. Exporting needs the `onnx` package.
    """
    if f is not None and path is not None:
        raise TypeError("export: give the file to write as either path or f")
    target = f if path is None else path
    if not isinstance(target, (str, os.PathLike, type(None))) and not hasattr(target, "write"):
        raise TypeError(f"export: expected a file name or a binary file, got {type_name(target)}")
    if not callable(model):
        raise TypeError(f"export: expected a module or a function, got {type_name(model)}")
    if not export_params or keep_initializers_as_inputs:
        raise ValueError("export: weights are always stored in the file, and are never inputs")
    if is_in_onnx_export():
        raise RuntimeError("export: it cannot be called by a model that is being exported")
    if importlib.util.find_spec("onnx") is None:
        raise ModuleNotFoundError("export: the onnx package is missing; run `pip install onnx`")
    # Only now, since programs that just ask is_in_onnx_export need none of this.
    from tinydnn.onnx import _file
    from tinydnn.onnx._call import Call

    args = args if type(args) is tuple else (args,)
    if kwargs is None and args and type(args[-1]) is dict:
        args, kwargs = args[:-1], args[-1]
    call = Call(model, (args, dict(kwargs or {})), input_names, output_names, dynamic_axes or {})
    mode = None if training is TrainingMode.PRESERVE else bool(TrainingMode(training).value)
    program = ONNXProgram(call.exported(_opset(opset_version), mode))
    _file.check(program.model_proto)
    if verbose:
        print(_file.described(program.model_proto))
    if target is not None:
        program.save(target)
    return program


def _opset(wanted: int | None) -> int:
    if wanted is None:
        return 20
    if not isinstance(wanted, int) or wanted < 1:
        raise ValueError(f"export: opset_version must be a positive integer, got {wanted!r}")
    nearest = min(max(wanted, _OPSETS[0]), _OPSETS[-1])
    if nearest != wanted:
        warn(f"export: opset_version {wanted} is not supported, so the file has opset {nearest}")
    return nearest
