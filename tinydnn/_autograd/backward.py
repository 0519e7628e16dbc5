"""``backward`` and ``grad``: what comes before and after the native walk over the tape."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tinydnn import _core
from tinydnn._autograd.anomaly import checked_rule, detector
from tinydnn._autograd.capturing import capturing
from tinydnn._autograd.forward_mode import forward_mode
from tinydnn._autograd.modes import mode
from tinydnn._autograd.tape import Node, Tensor, node_of, wrap
from tinydnn._core import dtype
from tinydnn._types import HALVES, other_library, type_name

if TYPE_CHECKING:
    from typing import TypeAlias

    Tensors: TypeAlias = Tensor | Sequence[Tensor]
    Gradients: TypeAlias = Tensor | Sequence[Tensor | None] | None

# The name of the node of a result of vmap from which another of its results was computed.
SIDE_BRANCH = "vmap intermediate"


def backward(
    tensors: Tensors,
    grad_tensors: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensors | None = None,
) -> None:
    """Add the gradients of `tensors` to the ``.grad`` of each leaf, or only of `inputs`."""
    if _core.is_mapping():
        raise RuntimeError("backward: under vmap, .grad cannot hold a batch; use func.grad")
    targets = None
    if inputs is not None:
        targets = _input_nodes("backward", inputs := _as_list(inputs))
        for tensor in inputs:
            tensor.retain_grad()
    retain = create_graph if retain_graph is None else retain_graph
    roots = _roots("backward", tensors, grad_tensors)
    check = checked_rule if detector.enabled else None
    _core.propagate(roots, targets, bool(retain), bool(create_graph), True, False, check)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """Return the gradients of `outputs` with respect to `inputs`, without changing any ``.grad``.

    - `create_graph` lets you differentiate the gradients again.
    - `allow_unused` gives None for an input that the outputs do not depend on, and
      `materialize_grads` gives zeros for it.
    - `is_grads_batched` treats the first dim of `grad_outputs` as a batch, which is computed in one
      backward pass. The results have that extra dim too.
    """
    if is_grads_batched:
        options = (retain_graph, create_graph, True, allow_unused, False, materialize_grads)
        batched = import_module("tinydnn.func._vmap").batched_gradients  # it lies above this file
        return tuple(batched(_as_list(outputs), inputs, grad_outputs, options))
    targets = _input_nodes("grad", inputs)
    retain = create_graph if retain_graph is None else retain_graph
    roots = _roots("grad", outputs, grad_outputs)
    arrived = gradients(roots, targets, bool(retain), bool(create_graph))
    for index, node in enumerate(targets):
        if node not in arrived and materialize_grads:
            arrived[node] = _zeros(node).requires_grad_(create_graph)
        elif node not in arrived and not allow_unused:
            raise RuntimeError(
                f"grad: input {index} appears to not have been used in the graph; "
                "pass allow_unused=True to get None for it"
            )
    return tuple(writable(arrived[node]) if node in arrived else None for node in targets)


def gradients(
    roots: list[tuple[Node, Any]],
    targets: Sequence[Node],
    retain_graph: bool,
    create_graph: bool,
    tangents: bool = False,
) -> dict[Node, Any]:
    """Of those targets that the roots lead to. A root's gradient of None stands for ones."""
    check = checked_rule if detector.enabled else None
    return _core.propagate(roots, targets, retain_graph, create_graph, False, tangents, check)


def clear_gradients(tensors: Iterable[Tensor], set_to_none: bool) -> None:
    if capturing.notes:
        capturing.notes.use_gradients(tensors := list(tensors), set_to_none)
    for tensor in tensors:
        if set_to_none:
            tensor._grad = None
        elif tensor._grad is not None:
            tensor._grad.detach_().zero_()


def writable(grad: Tensor) -> Tensor:
    """The gradient of a sum is an expanded view, but users' code may write to what it is given."""
    return grad.contiguous() if not grad.is_sparse and 0 in grad._array.strides else grad


def _fitted(grad: Tensor, shape: tuple[int, ...], kind: dtype) -> Tensor:
    """Undo the broadcasting and promotion that an op applied to its input."""
    if grad._array.shape != shape:
        grad = grad._sum_to(shape)
    return grad if grad._array.dtype is kind else grad._cast(kind)


def _fitted_sparse(grad: Tensor, node: Node) -> Tensor:
    return grad if node._is_leaf else grad.to_dense()


def _added(total: Tensor, grad: Tensor, is_half: bool) -> Tensor:
    """In 16 bits, many small terms would be lost."""
    return (total.float() if is_half else total) + grad


def _add_to(total: Tensor, grad: Tensor) -> None:
    total.add_(grad)


def _finished(grad: Tensor, node: Node) -> Tensor:
    """A node's whole gradient, in the node's dtype and after its hooks."""
    grad = grad._cast(node._dtype)
    for hook in (
        list(node._hooks.values()) if node._hooks and not forward_mode.is_transposing else ()
    ):
        changed = hook(grad := writable(grad))
        if changed is None:
            continue
        if not isinstance(changed, Tensor):
            raise TypeError(f"hook: expected a tensor or None, got {type_name(changed)}")
        if (changed.shape, changed.dtype) != (grad.shape, grad.dtype):
            raise RuntimeError(
                f"hook: it turned a {grad.dtype.name} gradient of shape {tuple(grad.shape)} into "
                f"a {changed.dtype.name} one of shape {tuple(changed.shape)}"
            )
        grad = changed
    return grad


def _accumulate(owner: Tensor, box: list[Tensor], node: Node) -> None:
    """Move a gradient into ``.grad``, copying it only if something else can still see it."""
    if capturing.notes:
        capturing.notes.use_gradients([owner])
    grad, total = box.pop(), owner._grad
    if node is not owner._node and (node._shape, node._dtype) != (owner.shape, owner.dtype):
        raise RuntimeError(f"backward: a leaf of shape {node._shape} has since been given new data")
    if total is not None:
        if mode.enabled or total._node or (total.is_sparse and not grad.is_sparse):
            owner._grad = total + (grad.clone() if grad.is_sparse else grad)
        elif owner._array.dtype in HALVES and not total.is_sparse:
            _add_in_float32(owner, total, grad)
        else:
            total.add_(grad)
    elif grad.is_sparse:
        owner._grad = grad._owned()  # type: ignore[attr-defined]
    elif mode.enabled:
        owner._grad = grad.clone()
    else:
        array = grad._array.alias()
        del grad
        if not (array.is_sole_owner() and array.same_strides(owner._array)):
            array, shared = _core.empty_like(owner._array, array.dtype), array
            _core.copy_into(array, shared)
        owner._grad = wrap(array)
        if owner._grad_sum is not None:
            _core.fill(owner._grad_sum, 0)


def _add_in_float32(owner: Tensor, total: Tensor, grad: Tensor) -> None:
    """Add to a 16-bit ``.grad`` through a float32 copy, which follows writes to the ``.grad``."""
    if owner._grad_sum is None or owner._grad_sum.shape != total.shape:
        owner._grad_sum = total.float()._array
    exact = wrap(owner._grad_sum)
    exact.copy_(exact.where(exact._cast(total.dtype) == total, total)).add_(grad)
    total.copy_(exact)


def _run_afterwards(owners: list[Tensor]) -> None:
    for _, method in sorted(dict(filter(None, (each._after_backward for each in owners))).items()):
        if call := method():
            call()


_core.set_backward_steps(
    _fitted, _fitted_sparse, _added, _finished, _add_to, _accumulate, _run_afterwards
)


def _as_list(values: Any) -> list[Any]:
    is_one = isinstance(values, Tensor) or (
        type(values) not in (list, tuple) and other_library(values)
    )
    return [values] if is_one else list(values)


def _node_for(op: str, role: str, index: int, tensor: object) -> Node:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{op}: {role} {index} must be a tensor, got {type_name(tensor)}")
    node = node_of(tensor)
    if node is None:
        raise RuntimeError(
            f"{op}: {role} {index} does not require grad and does not have a grad_fn"
        )
    return node


def refuse_side_branch(op: str, node: Node) -> None:
    if node._name == SIDE_BRANCH:
        raise RuntimeError(
            f"{op}: inside vmap, another result was computed from this one, and that part of its "
            "gradient never reaches it; take the gradient inside, or split the function in two"
        )


def _input_nodes(op: str, inputs: Tensors) -> list[Node]:
    nodes = [_node_for(op, "input", *item) for item in enumerate(_as_list(inputs))]
    for node in nodes:
        refuse_side_branch(op, node)
    if not nodes:
        raise RuntimeError(f"{op}: inputs must not be empty")
    return nodes


def _zeros(node: Node) -> Tensor:
    array = _core.empty(node._shape, node._dtype)
    _core.fill(array, 0)
    return wrap(array)


def _roots(op: str, outputs: Tensors, gradients: Gradients) -> list[tuple[Node, Any]]:
    if gradients is None and (node := node_of(outputs)) and not node._shape:
        return [(node, None)]  # the usual case: one loss
    tensors = _as_list(outputs)
    grads = [None] * len(tensors) if gradients is None else _as_list(gradients)
    if len(grads) != len(tensors):
        raise RuntimeError(f"{op}: got {len(grads)} gradients for {len(tensors)} outputs")
    roots = []
    for index, (tensor, grad) in enumerate(zip(tensors, grads, strict=True)):
        node = _node_for(op, "output", index, tensor)
        if grad is None:
            if math.prod(node._shape) != 1:
                raise RuntimeError(
                    f"{op}: grad can be implicitly created only for scalar outputs, but output "
                    f"{index} has shape {node._shape}; reduce it, or pass its gradient"
                )
        elif not isinstance(grad, Tensor):
            raise TypeError(f"{op}: gradient {index} must be a tensor, got {type_name(grad)}")
        elif grad.shape != node._shape:
            raise RuntimeError(
                f"{op}: gradient {index} has shape {tuple(grad.shape)}, but its output has shape "
                f"{node._shape}"
            )
        roots.append((node, grad))
    return roots
