"""The ops, as Tensor's methods and operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from tinydnn._aliasing import in_place
from tinydnn._ops import (
    activation,
    arithmetic,
    compare,
    convert,
    elementary,
    indexing,
    join,
    linalg,
    random,
    reduction,
    views,
    write,
)
from tinydnn._ops.arguments import OperandError

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor

    Operator: TypeAlias = Callable[[Any, Any], Tensor]


def _operator(op: Operator) -> Operator:
    """`op` as an operator, which leaves operands that it does not know to their own class."""

    def method(self: Any, other: Any) -> Any:
        try:
            return op(self, other)
        except OperandError:
            return NotImplemented

    return method


def _reflected(op: Operator) -> Operator:
    return _operator(lambda self, other: op(other, self))


class Methods:
    __slots__ = ()

    # Copies
    clone = convert.clone
    contiguous = convert.contiguous
    detach = convert.detach
    to = convert.to
    _cast = convert.cast

    # Writes
    copy_ = write.copy_
    fill_ = write.fill_
    zero_ = write.zero_
    normal_ = random.normal_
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
    maximum = arithmetic.maximum
    minimum = arithmetic.minimum
    matmul = linalg.matmul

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

    # Shapes
    expand = views.expand
    flatten = views.flatten
    permute = views.permute
    reshape = views.reshape
    squeeze = views.squeeze
    t = views.t
    transpose = views.transpose
    unsqueeze = views.unsqueeze
    view = views.view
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
    __add__, __radd__ = _operator(arithmetic.add), _reflected(arithmetic.add)
    __sub__, __rsub__ = _operator(arithmetic.sub), _reflected(arithmetic.sub)
    __mul__, __rmul__ = _operator(arithmetic.mul), _reflected(arithmetic.mul)
    __truediv__, __rtruediv__ = _operator(arithmetic.div), _reflected(arithmetic.div)
    __floordiv__ = _operator(arithmetic.floor_divide)
    __rfloordiv__ = _reflected(arithmetic.floor_divide)
    __mod__, __rmod__ = _operator(arithmetic.remainder), _reflected(arithmetic.remainder)
    __pow__, __rpow__ = _operator(arithmetic.pow), _reflected(arithmetic.pow)
    __matmul__ = _operator(linalg.matmul)
    __and__ = __rand__ = _operator(compare.bitwise_and)
    __or__ = __ror__ = _operator(compare.bitwise_or)
    __xor__ = __rxor__ = _operator(compare.bitwise_xor)
    __eq__ = _operator(compare.eq)  # type: ignore[assignment]
    __ne__ = _operator(compare.ne)  # type: ignore[assignment]
    __lt__, __le__ = _operator(compare.lt), _operator(compare.le)
    __gt__, __ge__ = _operator(compare.gt), _operator(compare.ge)
    __iadd__, __isub__, __imul__, __itruediv__ = add_, sub_, mul_, div_
    __ifloordiv__, __imod__, __ipow__ = floor_divide_, remainder_, pow_
    __iand__ = in_place(compare.bitwise_and)
    __ior__ = in_place(compare.bitwise_or)
    __ixor__ = in_place(compare.bitwise_xor)
    __hash__ = object.__hash__

    def __pos__(self: Any) -> Tensor:
        return self  # type: ignore[no-any-return]
