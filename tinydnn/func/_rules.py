"""How a kernel call serves a whole batch.

Each operand comes with a leading axis: the batch's size, or 1 for an input that all samples share.
Elementwise kernels simply broadcast, in csrc/core/batching.cpp. A rule here makes one larger
problem of the batch where it can. Otherwise the kernel "repeat" shares the samples among threads.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tinydnn import _core
from tinydnn._core import Array
from tinydnn._ops.matrices.lapack import CALLBACK as LAPACK

_KERNELS = {kernel.name: kernel for kernel in _core.kernels()}
_SMALL = 256  # elements in a sample


class _Call(NamedTuple):
    kernel: str
    outputs: list[Any]  # arrays, or None for those that are absent
    inputs: list[Any]
    attributes: dict[str, Any]
    scalars: list[float]

    @property
    def size(self) -> int:
        return int(self.outputs[0].shape[0])

    def run(self, outputs: Sequence[Any], inputs: Sequence[Any], **changed: Any) -> bool:
        return _core.launch(self.kernel, outputs, inputs, self.attributes | changed, self.scalars)

    def expanded(self, arrays: Sequence[Any]) -> list[Any]:
        return [x and x.expand((self.size, *x.shape[1:])) for x in arrays]


def run_batched(*parts: Any) -> bool:
    """False if the kernel declines, so that its layer's definition runs."""
    call = _Call(*parts)
    return _RULES.get(call.kernel, _repeated)(call)


def _are_shared(arrays: Sequence[Array | None]) -> bool:
    return all(x is None or x.shape[0] == 1 for x in arrays)


def _samples(arrays: Sequence[Array | None]) -> list[Any]:
    return [x and x.select(0, 0) for x in arrays]


def _repeated(call: _Call) -> bool:
    words = _KERNELS[call.kernel].encode(call.attributes)
    attributes = {"kernel": call.kernel, "words": words}
    return _core.launch("repeat", call.outputs, call.inputs, attributes, call.scalars)


def _any_rank(call: _Call) -> bool:
    """For a kernel that takes the batch as one more axis."""
    if "axis" not in call.attributes:
        return call.run(call.outputs, call.expanded(call.inputs))
    if call.inputs[0].ndim == 1:  # a sample has no axes
        return _repeated(call)
    return call.run(call.outputs, call.expanded(call.inputs), axis=call.attributes["axis"] + 1)


def _layer(call: _Call) -> bool:
    """For a kernel that treats the items along its first input's first axis apart."""
    x, *parameters = call.inputs
    if not _are_shared(parameters):
        return _repeated(call)

    def joined(array: Array) -> tuple[int, ...]:
        return (array.shape[0] * array.shape[1], *array.shape[2:])

    outputs = [each and each.view(joined(each)) for each in call.outputs]
    return call.run(outputs, [x.reshape(joined(x)), *_samples(parameters)])


def _layer_norm(call: _Call) -> bool:
    """For small samples, a oneDNN primitive for each would cost more than the definition does."""
    rule = _layer if call.kernel == "layer_norm" else _repeated
    is_joined = rule is _layer and _are_shared(call.inputs[1:])
    return (is_joined or call.outputs[0].numel >= _SMALL * call.size) and rule(call)


def _pooling(call: _Call) -> bool:
    # A workspace has the size and the format of one sample's plan.
    workspace = (call.outputs if call.kernel == "pooling" else call.inputs)[1]
    return _repeated(call) if workspace else _layer(call)


def _matmul(call: _Call) -> bool:
    (result,), (left, right, bias) = call.outputs, call.inputs
    inner, columns = right.shape[-2:]
    if right.numel == inner * columns and _are_shared([right, bias]):  # one tall product
        rows = math.prod(left.shape[:-1])
        operands = [left.reshape((rows, inner)), right.view((inner, columns)), *_samples([bias])]
        return call.run([result.view((rows, columns))], operands)
    if bias is not None:
        return _repeated(call)
    if columns == 1 and left.ndim == 3 and _are_shared([left]):  # the vectors become rows
        count = math.prod(right.shape[:-2])
        operands = [right.reshape((count, inner)), left.select(0, 0).transpose(0, 1), None]
        return call.run([result.view((count, left.shape[1]))], operands)
    while left.ndim < result.ndim:
        left = left.unsqueeze(1)
    while right.ndim < result.ndim:
        right = right.unsqueeze(1)
    if inner == 1:  # an outer product, such as one sample's gradient of a weight
        return bool(_core.mul(left, right, result))
    return call.run([result], [left, right, None])


def _indexing(call: _Call) -> bool:
    """For gather, whose first input is the table, and index_put, whose first is the values."""
    first, *indices = call.inputs
    axis = call.attributes["first_axis"]
    if _are_shared(indices):
        operands = call.expanded([first]) + _samples(indices)
        return call.run(call.outputs, operands, first_axis=axis + 1)
    if call.kernel == "gather" and axis == 0 and _are_shared([first]):
        return call.run(call.outputs, _samples([first]) + call.expanded(indices))
    return _repeated(call)


def _random(call: _Call) -> bool:
    result, generator = call.outputs[0], call.outputs[1].select(0, 0)
    if call.attributes["distribution"] != "permutation":
        return call.run([result, generator], [])
    return all(call.run([result.select(0, i), generator], []) for i in range(call.size))


def _callback(call: _Call) -> bool:
    if call.attributes["number"] != LAPACK:
        raise RuntimeError("vmap: a collective cannot be mapped over")
    rank, *rest = call.attributes["integers"]  # they start with the shape of LAPACK's batch
    outputs = _samples(call.outputs[:1]) + call.outputs[1:]
    inputs = [_core.contiguous(x) for x in call.expanded(call.inputs)]
    return call.run(outputs, inputs, integers=[rank + 1, call.size, *rest])


_ANY_RANK = (
    "cat", "cell", "cell_gradient", "check_range", "cumulate", "gather_along", "locate", "median",
    "product_gradient", "reduce", "scatter_along", "softmax", "softmax_backward", "sort",
    "sum_of_distances", "triangle",
)  # fmt: skip
_LAYERS = (
    "convolution", "convolution_input_gradient", "largest_tap", "mix_taps",
    "resampling",
)  # fmt: skip
_RULES: dict[str, Callable[[_Call], bool]] = {
    **dict.fromkeys(_ANY_RANK, _any_rank),
    **dict.fromkeys(_LAYERS, _layer),
    **dict.fromkeys(("layer_norm", "layer_norm_gradient"), _layer_norm),
    **dict.fromkeys(("pooling", "pooling_gradient"), _pooling),
    **dict.fromkeys(("gather", "index_put"), _indexing),
    # Their definitions take each step as one product for the whole batch.
    **dict.fromkeys(("recurrent", "recurrent_gradient"), lambda call: False),
    "matmul": _matmul,
    "random": _random,
    "callback": _callback,
}
