"""``check=True``: replay a step, undo that, run it eagerly, and compare."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tinydnn import _core
from tinydnn._autograd.modes import no_grad
from tinydnn._autograd.tape import wrap
from tinydnn._compile.graph import Graph, Ref
from tinydnn._compile.trace import Store, Trace
from tinydnn._core import dtype
from tinydnn._ops.compare import where
from tinydnn._tensor import Tensor

if TYPE_CHECKING:
    from tinydnn._compile.replay import Replay

# Of the largest value among those compared together. Fused kernels add up in another order.
_TOLERANCE, _BF16_TOLERANCE = 1e-3, 5e-2


class Footprint:
    """What a step leaves behind, and how closely two runs of it must agree on that."""

    def __init__(self, graph: Graph, stores: list[Store]) -> None:
        self._inputs = graph.inputs
        self._written: dict[Ref, bool] = {}  # whether it is written from the optimizer's turn on
        self.tolerance, optimizing = _TOLERANCE, False
        for call in graph:
            optimizing |= call.settings is not None and call.kernel != "sparse SGD"
            for ref in call.writes():
                self.tolerance = _BF16_TOLERANCE if ref.dtype is dtype.bfloat16 else self.tolerance
                if ref.block.kind != "temporary":
                    self._written[ref] = optimizing
        numbers = (store.outline for store in stores if store.place.key == "_grad")
        self.gradients = {
            n - len(graph.inputs) for n in numbers if type(n) is int and n >= len(graph.inputs)
        }

    def written(self, inputs: list[Tensor]) -> tuple[list[Tensor], list[bool]]:
        tensors = []
        for ref in self._written:
            array = ref.block.array or inputs[self._inputs.index(ref.block)]._array
            start = array.offset if ref.block.array else 0
            tensors.append(wrap(array.as_strided(ref.shape, ref.strides, ref.offset - start)))
        return tensors, list(self._written.values())


def checked(replay: Replay, inputs: list[Tensor], record: Callable[[], tuple[Trace, Any]]) -> Any:
    """The eager result, if the replay agrees with it."""
    footprint = replay.footprint
    written, optimized = footprint.written(inputs)
    grads = [(tensor, tensor._grad) for tensor in replay.cleared]
    with no_grad():
        before = [tensor.clone() for tensor in written]
        try:
            tensors = replay.compute(inputs)
            replayed = [tensor.clone() for tensor in (tensors or [])[len(inputs) :] + written]
        finally:
            for tensor, old in zip(written, before, strict=True):
                _core.copy_into(tensor._array.unversioned(), old._array)
            for tensor, grad in grads:
                tensor._grad = grad
    trace, result = record()
    if tensors is None:
        return result
    if trace.obstacle:
        raise RuntimeError(trace.obstacle.message())
    if line := trace.first_difference(replay.work):
        raise RuntimeError(
            f"compile: a replay would be stale: at {line.file}:{line.number} the step now computes "
            "something else, because of Python state that is not guarded"
        )
    count = len(trace.new)
    # A gradient that should be zero is all rounding error, so gradients share one scale.
    largest = max((_largest(trace.new[i]) for i in footprint.gradients), default=0.0)
    for i, (ours, theirs) in enumerate(zip(replayed, trace.new + written, strict=True)):
        # An optimizer may magnify such error. Its calls and its gradients have been compared.
        if i >= count and optimized[i - count]:
            continue
        scale = largest if i in footprint.gradients else _largest(theirs)
        _compare(
            "a result or gradient" if i < count else "a tensor that the step writes",
            ours,
            theirs.detach(),
            footprint.tolerance * scale,
        )
    return result


def _largest(tensor: Tensor) -> float:
    values = tensor.detach().double().abs()
    return float(where(values.isfinite(), values, 0).max()) if tensor.numel() else 0.0


def _compare(what: str, ours: Tensor, theirs: Tensor, limit: float) -> None:
    limit = limit if ours.is_floating_point() else 0
    ours, theirs = ours.to(dtype.float64), theirs.to(dtype.float64)
    agree = (ours == theirs) | ((ours - theirs).abs() <= limit) | (ours.isnan() & theirs.isnan())
    if not agree.all():
        raise RuntimeError(
            f"compile: {what}, of shape {tuple(ours.shape)}, differs from eager's by up to "
            f"{float(where(agree, 0, (ours - theirs).abs()).max()):.3g}"
        )
