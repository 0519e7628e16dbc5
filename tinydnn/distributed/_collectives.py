"""The collectives. Each is a kernel that calls MPI, so a captured step replays it."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence

import numpy as np

from tinydnn import _core
from tinydnn._autograd.modes import no_grad
from tinydnn._core import dtype
from tinydnn._ops.arguments import unwrap
from tinydnn._ops.creation import empty
from tinydnn._tensor import Tensor
from tinydnn.distributed._group import current

Memories = Sequence[memoryview]


class ReduceOp(enum.Enum):
    """How ``all_reduce`` combines the ranks' values."""

    SUM, AVG, PRODUCT, MIN, MAX = range(5)


class Work:
    """What a collective returns with ``async_op=True``. It has finished already."""

    def wait(self) -> bool:
        """True."""
        return True

    def is_completed(self) -> bool:
        """True."""
        return True


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """``function(memories, *integers)`` as a kernel of (outputs, inputs, *integers)."""
    number = _core.add_callback(function.__name__.strip("_"), function)

    def launch(outputs: Sequence[Tensor], inputs: Sequence[Tensor] = (), *integers: int) -> None:
        written, read = ([each._array for each in side] for side in (outputs, inputs))
        _core.call_back(number, written, read, integers)

    return launch


def _amount(memory: memoryview, kind: int) -> str:
    return f"{len(memory) // dtype(kind).itemsize} x {dtype(kind).name}"


@kernel
def _all_reduce(memories: Memories, kind: int, model: int) -> None:
    group = current("all_reduce")
    group.meet(f"all_reduce of {_amount(memories[0], kind)}" + f" for model {model}" * bool(model))
    group.world.Allreduce(group.mpi.IN_PLACE, np.frombuffer(memories[0], dtype(kind).name))


@kernel
def _broadcast(memories: Memories, kind: int, source: int) -> None:
    group = current("broadcast")
    group.meet(f"broadcast of {_amount(memories[0], kind)} from rank {source}")
    group.world.Bcast([memories[0], group.mpi.BYTE], source)


@kernel
def _all_gather(memories: Memories, kind: int) -> None:
    group = current("all_gather")
    group.meet(f"all_gather of {_amount(memories[1], kind)}")
    group.world.Allgather([memories[1], group.mpi.BYTE], [memories[0], group.mpi.BYTE])


@kernel
def _barrier(memories: Memories) -> None:
    current("barrier").meet("barrier")


def add_up(values: Tensor, model: int = 0) -> None:
    """Sum a contiguous tensor over the ranks, which must all mean the same `model`'s gradients."""
    _all_reduce([values], (), values.dtype.value, model)


def _dense(op: str, tensor: Tensor) -> Tensor:
    if isinstance(tensor, Tensor) and tensor.is_sparse:
        raise NotImplementedError(f"{op}: not defined for sparse tensors; use to_dense()")
    unwrap(op, tensor)
    return tensor.contiguous()


def _gathered(op: str, tensor: Tensor, group: None) -> Tensor:
    values = _dense(op, tensor)
    every = empty(current(op, group).size, *values.shape, dtype=values.dtype)
    _all_gather([every], [values], values.dtype.value)
    return every


_ADDED_AS = {dtype.bfloat16: dtype.float32, dtype.float16: dtype.float32, dtype.bool: dtype.int32}


@no_grad()
def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: None = None, async_op: bool = False
) -> Work | None:
    """Replace `tensor`, on every rank, by its sum over the ranks, or by what `op` names."""
    size, values = current("all_reduce", group).size, _dense("all_reduce", tensor)
    if not isinstance(op, ReduceOp) or (op is ReduceOp.AVG and not values.is_floating_point()):
        raise TypeError(f"all_reduce: cannot combine {values.dtype.name} tensors by {op!r}")
    if op in (ReduceOp.SUM, ReduceOp.AVG):
        values = values.to(_ADDED_AS.get(values.dtype))
        add_up(values)
        values = values.div_(size) if op is ReduceOp.AVG else values
    else:  # MPI's own minimum and maximum may lose a NaN
        every = _gathered("all_reduce", values, group)
        extreme = every.amin if op is ReduceOp.MIN else every.amax
        values = every.prod(0) if op is ReduceOp.PRODUCT else extreme(0)
    if values is not tensor:
        tensor.copy_(values)
    return Work() if async_op else None


@no_grad()
def broadcast(tensor: Tensor, src: int, group: None = None, async_op: bool = False) -> Work | None:
    """Give `tensor`, on every rank, the values that it has on rank `src`."""
    size, values = current("broadcast", group).size, _dense("broadcast", tensor)
    if not 0 <= src < size:
        raise ValueError(f"broadcast: src must be a rank from 0 to {size - 1}, got {src}")
    _broadcast([values], (), values.dtype.value, src)
    if values is not tensor:
        tensor.copy_(values)
    return Work() if async_op else None


@no_grad()
def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, group: None = None, async_op: bool = False
) -> Work | None:
    """Fill `tensor_list`, on every rank, with each rank's `tensor`. All have one shape."""
    size = current("all_gather", group).size
    if [each.shape for each in tensor_list] != [tensor.shape] * size:
        raise ValueError(
            f"all_gather: expected a list of {size} tensors of shape {tuple(tensor.shape)}"
        )
    for each, values in zip(tensor_list, _gathered("all_gather", tensor, group), strict=True):
        each.copy_(values)
    return Work() if async_op else None


def barrier(group: None = None, async_op: bool = False) -> Work | None:
    """Wait until every rank has called this."""
    current("barrier", group)
    _barrier([])
    return Work() if async_op else None
