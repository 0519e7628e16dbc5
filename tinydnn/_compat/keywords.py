"""``out=`` and ``layout=`` for the functions at the top of the package.

Each wrapper lies inside its op's replay, so a call that repeats never runs it. Methods and gradient
rules use the bare ops, and so do type checkers and editors.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tinydnn import _core
from tinydnn._autograd.modes import mode
from tinydnn._autograd.replay import replayed, standing_for
from tinydnn._ops.destination import into
from tinydnn._tensor import Tensor
from tinydnn._types import check_strided

_OUT = """
    acos acosh addcdiv addcmul addmm addmv addr all amax amin aminmax any argmax argmin argsort asin
    asinh atan atanh baddbmm bernoulli bitwise_left_shift bitwise_right_shift bmm bucketize clamp
    clamp_max clamp_min column_stack copysign cosh cross cummax cummin deg2rad diag diff digamma dot
    dstack erfinv exp2 fmax fmin frac gather hardshrink histc histogram hstack hypot index_add
    index_copy index_select inner isin isneginf isposinf kron kthvalue lerp lgamma log10 log2
    log_softmax logaddexp logcumsumexp logit logsumexp masked_select matmul max median min mm mode
    multinomial mv nan_to_num nextafter norm outer pow quantile rad2deg renorm scatter scatter_add
    scatter_reduce searchsorted signbit sinh softmax sort std take take_along_dim tan tensordot topk
    polygamma tril triu var vstack xlogy
    cholesky cholesky_inverse cholesky_solve inverse matrix_power qr slogdet svd triangular_solve
"""
_OUT_SETS_DTYPE = "cumprod cumsum mean nanmean nansum prod sum"
_FACTORIES = "arange empty eye full linspace logspace normal ones rand randint randn randperm zeros"

Op = Callable[..., Any]


def accept_keywords(namespace: dict[str, Any]) -> None:
    """Replace each of the functions above with one that takes the keywords too."""
    for names, wrapping in (
        (_OUT, functools.partial(_with_out, False)),
        (_OUT_SETS_DTYPE, functools.partial(_with_out, True)),
        (_FACTORIES, _with_layout_and_out),
    ):
        for name in names.split():
            op = namespace[name]
            op = vars(op)["__wrapped__"] if type(op) is _core.Replayed else op
            call = standing_for(op, wrapping(op))
            call.__module__ = namespace["__name__"]  # where pickle looks for it
            namespace[name] = replayed(call)


def _stored(op: Op, sets_dtype: bool, out: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name = op.__name__
    if sets_dtype and isinstance(out, Tensor):
        if kwargs.get("dtype") not in (None, out.dtype):
            raise RuntimeError(f"{name}: dtype is {kwargs['dtype']}, but out is {out.dtype}")
        kwargs["dtype"] = out.dtype
    requires_grad = kwargs.pop("requires_grad", False)
    before, mode.autocast = mode.autocast, False  # as in PyTorch, `out` decides the precision
    try:
        result = op(*args, **kwargs)
    finally:
        mode.autocast = before
    if isinstance(result, Tensor):
        stored = into(name, out, result)
        return stored.requires_grad_() if requires_grad else stored
    if not isinstance(out, (tuple, list)) or len(out) != len(result) or type(result) is tuple:
        raise TypeError(f"{name}: out must hold a tensor for each of the {len(result)} results")
    return type(result)(*(into(name, *pair) for pair in zip(out, result, strict=True)))


def _with_out(sets_dtype: bool, op: Op) -> Op:
    def call(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        return op(*args, **kwargs) if out is None else _stored(op, sets_dtype, out, args, kwargs)

    return call


def _with_layout_and_out(op: Op) -> Op:
    def call(
        *args: Any, out: Any = None, layout: Any = None, pin_memory: bool = False, **kwargs: Any
    ) -> Any:
        if layout is not None:
            check_strided(op.__name__, layout)
        return op(*args, **kwargs) if out is None else _stored(op, True, out, args, kwargs)

    return call
