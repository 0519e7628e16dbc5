"""Data parallelism: every rank has the whole model, and a part of each batch."""

from __future__ import annotations

import contextlib
import itertools
import weakref
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from tinydnn._autograd.modes import mode, no_grad
from tinydnn._core import dtype
from tinydnn._ops.creation import zeros, zeros_like
from tinydnn._ops.from_data import tensor
from tinydnn._ops.join import cat
from tinydnn._tensor import Tensor
from tinydnn._tensor.sparse import SparseTensor
from tinydnn._types import HALVES
from tinydnn.distributed._collectives import add_up, all_reduce, broadcast
from tinydnn.distributed._group import current, is_initialized
from tinydnn.distributed._rows import averaged
from tinydnn.nn.modules.module import Module

__all__ = ["DataParallel", "DistributedDataParallel"]

_numbers = itertools.count(1)  # the same on every rank, so all average their models in one order


class DataParallel(Module):
    """Calls `module`, as PyTorch's does when there is no GPU. The devices and `dim` are ignored."""

    def __init__(
        self,
        module: Module,
        device_ids: Iterable[Any] | None = None,
        output_device: Any = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        self.module = module
        self.device_ids: list[int] = []

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self.module(*inputs, **kwargs)


class DistributedDataParallel(Module):
    """Wraps `module` so that ``backward()`` averages each parameter's gradient over the ranks.

    Every rank starts with rank 0's parameters and buffers. With `broadcast_buffers`, it copies rank
    0's buffers again after each backward pass. If a parameter may get no gradient on some rank,
    pass `find_unused_parameters`; `static_graph` has the same effect. `gradient_as_bucket_view` is
    ignored.
    """

    _never_called = (
        "_pre_forward", "_post_forward", "_ddp_init_helper", "_build_params_for_reducer",
        "_sync_buffers", "_sync_module_buffers", "will_sync_module_buffers", "scatter", "to_kwargs",
    )  # fmt: skip

    def __init__(
        self,
        module: Module,
        device_ids: None = None,
        output_device: None = None,
        *,
        broadcast_buffers: bool = True,
        process_group: None = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
    ) -> None:
        super().__init__()
        if device_ids or output_device is not None:
            raise ValueError("DistributedDataParallel: there is only the CPU; leave out device_ids")
        group = current("DistributedDataParallel", process_group)
        self.module, self.broadcast_buffers = module, broadcast_buffers
        self.find_unused_parameters = find_unused_parameters or static_graph
        self.require_backward_grad_sync = True
        self._bucket_bytes = (25 if bucket_cap_mb is None else bucket_cap_mb) * 2**20
        self._uneven = self._syncing = False
        self._number = next(_numbers)
        state = [*module.parameters(), *module.buffers()]
        outline = repr([(each.shape, each.dtype, each.requires_grad) for each in state])
        if len(set(group.meet("DistributedDataParallel", zlib.crc32(outline.encode())))) > 1:
            raise RuntimeError(
                "DistributedDataParallel: the ranks' models differ in the shapes or dtypes of "
                "their tensors, or in which are frozen"
            )
        self._take_from_first(state)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """The module's result. Backward passes that reach its parameters then average them."""
        if mode.enabled:
            self._syncing = self.require_backward_grad_sync
            afterwards = self._number, weakref.WeakMethod(self._average)
            for param in self.module.parameters():
                param._after_backward = afterwards
        return self._run_ddp_forward(*args, **kwargs)

    def _run_ddp_forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """A context manager in which gradients accumulate locally, without being averaged.

        The next forward and backward pass outside it averages the accumulated gradients.
        """
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before

    @no_grad()
    def _average(self) -> None:
        if not (self._syncing and is_initialized()):
            return
        named = [pair for pair in self.module.named_parameters() if pair[1].requires_grad]
        if self.find_unused_parameters:
            _fill_in_unused([param for _, param in named])
        dense, size = [], current("backward").size
        for name, param in named:
            if isinstance(param._grad, SparseTensor):
                param._grad, self._uneven = averaged(param._grad, self._uneven)
            elif param._grad is not None:
                dense.append(param._grad)
            elif not self.find_unused_parameters:
                raise RuntimeError(
                    f"DistributedDataParallel: {name} got no gradient; if that is intended, pass "
                    "find_unused_parameters=True"
                )
        for bucket, flat in self._buckets(dense):
            flat = flat.float() if flat.dtype in HALVES else flat
            add_up(flat, self._number)
            _unpack(flat.div_(size), bucket)
        if self.broadcast_buffers:
            self._take_from_first(self.module.buffers())

    @no_grad()
    def _take_from_first(self, tensors: Iterable[Tensor]) -> None:
        for bucket, flat in self._buckets(tensors):
            broadcast(flat, 0)
            _unpack(flat, bucket)

    def _buckets(self, tensors: Iterable[Tensor]) -> Iterator[tuple[list[Tensor], Tensor]]:
        """Groups of one dtype, each with a flat copy."""
        buckets: defaultdict[dtype, list[list[Tensor]]] = defaultdict(list)
        filled: dict[dtype, int] = {}
        for each in tensors:
            kind, size = each.dtype, each.numel() * each.element_size()
            if kind not in filled or filled[kind] + size > self._bucket_bytes:
                buckets[kind].append([])
                filled[kind] = 0
            buckets[kind][-1].append(each)
            filled[kind] += size
        for bucket in (bucket for group in buckets.values() for bucket in group):
            yield bucket, cat([each.reshape(-1) for each in bucket])


def _unpack(flat: Tensor, tensors: list[Tensor]) -> None:
    for each, values in zip(tensors, flat.split([each.numel() for each in tensors]), strict=True):
        each.data.copy_(values.view(each.shape))  # another graph may have saved a buffer


def _fill_in_unused(params: list[Tensor]) -> None:
    """Give zeros to each parameter that has a gradient only on other ranks."""
    kinds = [p._grad is not None and 1 + p._grad.is_sparse for p in params]
    counts = tensor([[kind == 1, kind == 2] for kind in kinds], dtype=dtype.int32)
    all_reduce(counts)
    # A rank that has them all reads nothing, so its step can be captured.
    for param, (dense, sparse) in () if all(kinds) else zip(params, counts.tolist(), strict=True):
        if param._grad is None and dense:
            param._grad = zeros_like(param)
        elif param._grad is None and sparse:
            nothing = zeros(0, dtype=dtype.int64), zeros(0, param.shape[1], dtype=param.dtype)
            param._grad = SparseTensor._of(param.shape, [nothing])
