"""The ops, as Tensor's methods and operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tinydnn import _core
from tinydnn._autograd.aliasing import in_place
from tinydnn._ops import (
    activation,
    arithmetic,
    compare,
    composite,
    convert,
    creation,
    elementary,
    from_data,
    gather,
    indexing,
    join,
    linalg,
    ordering,
    random,
    rearrange,
    reduction,
    statistics,
    views,
    write,
)
from tinydnn._ops.arguments import OperandError

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor

    Operator: TypeAlias = Callable[[Any, Any], Tensor]


def operator(op: Operator) -> Operator:
    """`op` as an operator, which leaves operands that it does not know to their own class."""

    def method(self: Any, other: Any) -> Any:
        try:
            return op(self, other)
        except OperandError:
            return NotImplemented

    return method


def reflected(op: Operator) -> Operator:
    return operator(lambda self, other: op(other, self))


def _matmul(a: Any, b: Any) -> Tensor:
    """With a NumPy array, the dtypes are promoted as they are for the other operators."""
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        dtype = _core.result_type(a, b)
        a, b = (from_data.tensor(x) if isinstance(x, np.ndarray) else x for x in (a, b))
        a, b = a.to(dtype), b.to(dtype)
    return linalg.matmul(a, b)


class Methods:
    __slots__ = ()

    # Copies
    clone = convert.clone
    contiguous = convert.contiguous
    detach = convert.detach
    to = convert.to
    _cast = convert.cast
    cpu = convert.cpu
    cuda = convert.cuda
    type_as = convert.type_as
    new_empty = creation.new_empty
    new_full = creation.new_full
    new_ones = creation.new_ones
    new_tensor = creation.new_tensor
    new_zeros = creation.new_zeros

    # Writes
    copy_ = write.copy_
    fill_ = write.fill_
    zero_ = write.zero_
    bernoulli_ = random.bernoulli_
    normal_ = random.normal_
    random_ = random.random_
    uniform_ = random.uniform_

    # Arithmetic
    add, add_ = arithmetic.add, write.add_
    sub, sub_ = arithmetic.sub, write.sub_
    mul, mul_ = arithmetic.mul, write.mul_
    div, div_ = arithmetic.div, write.div_
    clamp, clamp_ = arithmetic.clamp, in_place(arithmetic.clamp)
    floor_divide, floor_divide_ = arithmetic.floor_divide, in_place(arithmetic.floor_divide)
    pow, pow_ = arithmetic.pow, in_place(arithmetic.pow)
    reciprocal, reciprocal_ = arithmetic.reciprocal, in_place(arithmetic.reciprocal)
    remainder, remainder_ = arithmetic.remainder, in_place(arithmetic.remainder)
    square, square_ = arithmetic.square, in_place(arithmetic.square)
    clip, clip_ = clamp, clamp_
    atan2, atan2_ = arithmetic.atan2, in_place(arithmetic.atan2)
    fmod, fmod_ = arithmetic.fmod, in_place(arithmetic.fmod)
    addcdiv, addcdiv_ = composite.addcdiv, in_place(composite.addcdiv)
    addcmul, addcmul_ = composite.addcmul, in_place(composite.addcmul)
    clamp_max, clamp_max_ = composite.clamp_max, in_place(composite.clamp_max)
    clamp_min, clamp_min_ = composite.clamp_min, in_place(composite.clamp_min)
    lerp, lerp_ = composite.lerp, in_place(composite.lerp)
    maximum = arithmetic.maximum
    minimum = arithmetic.minimum

    # Products
    addmm = linalg.addmm
    bmm = linalg.bmm
    dot = linalg.dot
    matmul = linalg.matmul
    mm = linalg.mm
    mv = linalg.mv
    outer = linalg.outer
    trace = linalg.trace

    # Functions of each element
    abs, abs_ = elementary.abs, in_place(elementary.abs)
    ceil, ceil_ = elementary.ceil, in_place(elementary.ceil)
    cos, cos_ = elementary.cos, in_place(elementary.cos)
    erf, erf_ = elementary.erf, in_place(elementary.erf)
    exp, exp_ = elementary.exp, in_place(elementary.exp)
    expm1, expm1_ = elementary.expm1, in_place(elementary.expm1)
    floor, floor_ = elementary.floor, in_place(elementary.floor)
    log, log_ = elementary.log, in_place(elementary.log)
    log1p, log1p_ = elementary.log1p, in_place(elementary.log1p)
    neg, neg_ = elementary.neg, in_place(elementary.neg)
    round, round_ = elementary.round, in_place(elementary.round)
    rsqrt, rsqrt_ = elementary.rsqrt, in_place(elementary.rsqrt)
    sign, sign_ = elementary.sign, in_place(elementary.sign)
    sin, sin_ = elementary.sin, in_place(elementary.sin)
    sqrt, sqrt_ = elementary.sqrt, in_place(elementary.sqrt)
    trunc, trunc_ = elementary.trunc, in_place(elementary.trunc)
    acos, acos_ = composite.acos, in_place(composite.acos)
    asin, asin_ = composite.asin, in_place(composite.asin)
    atan, atan_ = composite.atan, in_place(composite.atan)
    atanh, atanh_ = composite.atanh, in_place(composite.atanh)
    cosh, cosh_ = composite.cosh, in_place(composite.cosh)
    log10, log10_ = composite.log10, in_place(composite.log10)
    log2, log2_ = composite.log2, in_place(composite.log2)
    nan_to_num, nan_to_num_ = composite.nan_to_num, in_place(composite.nan_to_num)
    sinh, sinh_ = composite.sinh, in_place(composite.sinh)
    tan, tan_ = composite.tan, in_place(composite.tan)
    logaddexp = composite.logaddexp
    relu, relu_ = activation.relu, in_place(activation.relu)
    sigmoid, sigmoid_ = activation.sigmoid, in_place(activation.sigmoid)
    tanh, tanh_ = activation.tanh, in_place(activation.tanh)
    log_softmax = activation.log_softmax
    softmax = activation.softmax

    # Comparisons and logic
    eq = compare.eq
    ne = compare.ne
    lt = compare.lt
    le = compare.le
    gt = compare.gt
    ge = compare.ge
    isnan = compare.isnan
    allclose = composite.allclose
    equal = composite.equal
    isclose = composite.isclose
    isfinite = composite.isfinite
    isinf = composite.isinf
    logical_and = composite.logical_and
    logical_not = composite.logical_not
    logical_or = composite.logical_or
    logical_xor = composite.logical_xor
    bitwise_and = compare.bitwise_and
    bitwise_not = compare.bitwise_not
    bitwise_or = compare.bitwise_or
    bitwise_xor = compare.bitwise_xor

    def where(self: Any, condition: Tensor, other: Tensor | float) -> Tensor:
        """This tensor where the condition holds, and `other` elsewhere."""
        return compare.where(condition, self, other)

    # Reductions
    amax = reduction.amax
    amin = reduction.amin
    argmax = reduction.argmax
    argmin = reduction.argmin
    max = reduction.max
    mean = reduction.mean
    min = reduction.min
    sum = reduction.sum
    _sum_to = reduction.sum_to
    all = statistics.all
    any = statistics.any
    count_nonzero = statistics.count_nonzero
    cumprod = statistics.cumprod
    cumsum = statistics.cumsum
    logsumexp = statistics.logsumexp
    norm = statistics.norm
    prod = statistics.prod
    std = statistics.std
    var = statistics.var

    # Order and chance
    argsort = ordering.argsort
    bincount = ordering.bincount
    median = ordering.median
    nonzero = ordering.nonzero
    sort = ordering.sort
    topk = ordering.topk
    bernoulli = random.bernoulli
    multinomial = random.multinomial

    # Indexing
    index_add = gather.index_add
    index_add_ = gather.index_add_
    index_fill_ = gather.index_fill_
    index_select = gather.index_select
    masked_fill = gather.masked_fill
    masked_fill_ = gather.masked_fill_
    masked_select = gather.masked_select
    scatter = gather.scatter
    scatter_ = gather.scatter_
    scatter_add = gather.scatter_add
    scatter_add_ = gather.scatter_add_
    gather = gather.gather  # last, since it hides the module

    # Shapes
    expand = views.expand
    flatten = views.flatten
    permute = views.permute
    ravel = views.ravel
    reshape = views.reshape
    squeeze, squeeze_ = views.squeeze, views.reshaping_in_place(views.squeeze)
    t = views.t
    transpose = views.transpose
    unsqueeze, unsqueeze_ = views.unsqueeze, views.reshaping_in_place(views.unsqueeze)
    view = views.view
    diagonal = views.diagonal
    expand_as = views.expand_as
    movedim = views.movedim
    reshape_as = views.reshape_as
    unflatten = views.unflatten
    view_as = views.view_as
    broadcast_to, swapaxes = expand, views.swapaxes
    diag = rearrange.diag
    flip = rearrange.flip
    repeat = rearrange.repeat
    repeat_interleave = rearrange.repeat_interleave
    roll = rearrange.roll
    tile = rearrange.tile
    tril, tril_ = rearrange.tril, in_place(rearrange.tril)
    triu, triu_ = rearrange.triu, in_place(rearrange.triu)
    narrow = indexing.narrow
    select = indexing.select
    chunk = join.chunk
    unbind = join.unbind

    def split(self: Any, split_size: Any, dim: int = 0) -> tuple[Tensor, ...]:
        """Cut into views of one size (the last may be shorter), or of the listed sizes."""
        return join.split(self, split_size, dim)

    # Operators
    __getitem__ = indexing.getitem
    __setitem__ = indexing.setitem
    __abs__ = elementary.abs
    __invert__ = compare.bitwise_not
    __neg__ = elementary.neg
    __add__, __radd__ = operator(arithmetic.add), reflected(arithmetic.add)
    __sub__, __rsub__ = operator(arithmetic.sub), reflected(arithmetic.sub)
    __mul__, __rmul__ = operator(arithmetic.mul), reflected(arithmetic.mul)
    __truediv__, __rtruediv__ = operator(arithmetic.div), reflected(arithmetic.div)
    __floordiv__ = operator(arithmetic.floor_divide)
    __rfloordiv__ = reflected(arithmetic.floor_divide)
    __mod__, __rmod__ = operator(arithmetic.remainder), reflected(arithmetic.remainder)
    __pow__, __rpow__ = operator(arithmetic.pow), reflected(arithmetic.pow)
    __matmul__, __rmatmul__ = operator(_matmul), reflected(_matmul)
    __and__ = __rand__ = operator(compare.bitwise_and)
    __or__ = __ror__ = operator(compare.bitwise_or)
    __xor__ = __rxor__ = operator(compare.bitwise_xor)
    __eq__ = operator(compare.eq)  # type: ignore[assignment]
    __ne__ = operator(compare.ne)  # type: ignore[assignment]
    __lt__, __le__ = operator(compare.lt), operator(compare.le)
    __gt__, __ge__ = operator(compare.gt), operator(compare.ge)
    __iadd__, __isub__, __imul__, __itruediv__ = add_, sub_, mul_, div_
    __ifloordiv__, __imod__, __ipow__ = floor_divide_, remainder_, pow_
    __iand__ = in_place(compare.bitwise_and)
    __ior__ = in_place(compare.bitwise_or)
    __ixor__ = in_place(compare.bitwise_xor)
    __hash__ = object.__hash__

    def __pos__(self: Any) -> Tensor:
        return self  # type: ignore[no-any-return]
