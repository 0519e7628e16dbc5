"""Tensor's less common methods, and PyTorch's second names for the common ones."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from tinydnn._autograd.aliasing import in_place
from tinydnn._ops import (
    arithmetic,
    arranging,
    compare,
    composite,
    destination,
    draws,
    elementary,
    linalg,
    matrix_methods,
    placing,
    products,
    searching,
    special,
    statistics,
    storage,
    strided,
    summaries,
    views,
    write,
)
from tinydnn._tensor.methods import operator, reflected

if TYPE_CHECKING:
    from tinydnn._tensor import Tensor


def _polygamma(input: Tensor, n: int) -> Tensor:
    """The `n`th derivative of ``digamma``."""
    return special.polygamma(n, input)


class RareMethods:
    __slots__ = ()

    # What it is
    is_cpu: ClassVar[bool] = True
    is_meta: ClassVar[bool] = False
    is_mps: ClassVar[bool] = False
    is_xpu: ClassVar[bool] = False
    is_nested: ClassVar[bool] = False
    is_quantized: ClassVar[bool] = False

    @property
    def itemsize(self: Any) -> int:
        """The bytes that one element takes."""
        return int(self.dtype.itemsize)

    @property
    def nbytes(self: Any) -> int:
        """The bytes that the elements take."""
        return int(self.numel() * self.itemsize)

    def storage_offset(self: Any) -> int:
        """How many elements into its storage the tensor starts."""
        return int(self._array.offset)

    untyped_storage = storage.untyped_storage

    def get_device(self) -> int:
        """-1, which stands for the CPU."""
        return -1

    def is_pinned(self) -> bool:
        """False: with no GPU, no memory is pinned."""
        return False

    def is_complex(self) -> bool:
        """False: tinydnn has no complex dtype."""
        return False

    def conj(self: Any) -> Tensor:
        """The tensor itself, since it is real."""
        return self  # type: ignore[no-any-return]

    @property
    def real(self) -> Tensor:
        """The tensor itself, since it is real."""
        return self.conj()

    # Second names
    absolute = elementary.abs
    arccos, arcsin, arctan = composite.acos, composite.asin, composite.atan
    arccosh, arcsinh, arctanh = special.acosh, special.asinh, composite.atanh
    arctan2 = arithmetic.atan2
    divide, divide_ = true_divide, true_divide_ = arithmetic.div, write.div_
    multiply, multiply_ = arithmetic.mul, write.mul_
    subtract, subtract_ = arithmetic.sub, write.sub_
    negative = elementary.neg
    sgn, sgn_ = elementary.sign, in_place(elementary.sign)
    greater, greater_equal, not_equal = compare.gt, compare.ge, compare.ne
    less, less_equal = compare.lt, compare.le
    moveaxis, swapdims, ger = views.movedim, views.transpose, linalg.outer

    # Functions of each element
    acosh, acosh_ = special.acosh, in_place(special.acosh)
    asinh, asinh_ = special.asinh, in_place(special.asinh)
    digamma, digamma_ = special.digamma, in_place(special.digamma)
    erfinv, erfinv_ = special.erfinv, in_place(special.erfinv)
    exp2, exp2_ = special.exp2, in_place(special.exp2)
    frac, frac_ = special.frac, in_place(special.frac)
    lgamma, lgamma_ = special.lgamma, in_place(special.lgamma)
    polygamma = _polygamma
    logit, logit_ = special.logit, in_place(special.logit)
    copysign = special.copysign
    deg2rad = special.deg2rad
    fmax = special.fmax
    fmin = special.fmin
    hypot = special.hypot
    isneginf = special.isneginf
    isposinf = special.isposinf
    nextafter = special.nextafter
    rad2deg = special.rad2deg
    signbit = special.signbit
    xlogy = special.xlogy

    # Comparisons and logic
    eq_, ne_ = in_place(compare.eq), in_place(compare.ne)
    lt_, le_ = in_place(compare.lt), in_place(compare.le)
    gt_, ge_ = in_place(compare.gt), in_place(compare.ge)
    logical_and_, logical_not_ = in_place(composite.logical_and), in_place(composite.logical_not)
    logical_or_, logical_xor_ = in_place(composite.logical_or), in_place(composite.logical_xor)
    bitwise_and_, bitwise_not_ = in_place(compare.bitwise_and), in_place(compare.bitwise_not)
    bitwise_or_, bitwise_xor_ = in_place(compare.bitwise_or), in_place(compare.bitwise_xor)
    bitwise_left_shift = special.bitwise_left_shift
    bitwise_right_shift = special.bitwise_right_shift
    __lshift__, __rlshift__ = operator(bitwise_left_shift), reflected(bitwise_left_shift)
    __rshift__, __rrshift__ = operator(bitwise_right_shift), reflected(bitwise_right_shift)
    __ilshift__, __irshift__ = in_place(bitwise_left_shift), in_place(bitwise_right_shift)

    # Products
    addmm_ = in_place(linalg.addmm)
    addmv, addmv_ = products.addmv, in_place(products.addmv)
    addr, addr_ = products.addr, in_place(products.addr)
    baddbmm, baddbmm_ = products.baddbmm, in_place(products.baddbmm)
    cross = products.cross
    inner = products.inner
    kron = products.kron

    # Linear algebra
    cholesky = matrix_methods.cholesky
    cholesky_inverse = matrix_methods.cholesky_inverse
    cholesky_solve = matrix_methods.cholesky_solve
    det = matrix_methods.det
    inverse = matrix_methods.inverse
    logdet = matrix_methods.logdet
    matrix_exp = matrix_methods.matrix_exp
    matrix_power = matrix_methods.matrix_power
    pinverse = matrix_methods.pinverse
    qr = matrix_methods.qr
    slogdet = matrix_methods.slogdet
    svd = matrix_methods.svd
    triangular_solve = matrix_methods.triangular_solve

    # Statistics
    aminmax = summaries.aminmax
    corrcoef = summaries.corrcoef
    cov = summaries.cov
    cummax = summaries.cummax
    cummin = summaries.cummin
    cumprod_, cumsum_ = in_place(statistics.cumprod), in_place(statistics.cumsum)
    diff = summaries.diff
    dist = summaries.dist
    histc = summaries.histc
    kthvalue = summaries.kthvalue
    logcumsumexp = summaries.logcumsumexp
    mode = summaries.mode
    nanmean = summaries.nanmean
    nansum = summaries.nansum
    quantile = summaries.quantile
    renorm, renorm_ = summaries.renorm, in_place(summaries.renorm)
    argwhere = searching.argwhere
    unique = searching.unique
    unique_consecutive = searching.unique_consecutive

    # Chance
    cauchy_ = draws.cauchy_
    exponential_ = draws.exponential_
    geometric_ = draws.geometric_
    log_normal_ = draws.log_normal_

    # Indexing
    fill_diagonal_ = placing.fill_diagonal_
    index_copy, index_copy_ = placing.index_copy, placing.index_copy_
    index_fill = placing.index_fill
    index_put, index_put_ = placing.index_put, placing.index_put_
    masked_scatter, masked_scatter_ = placing.masked_scatter, in_place(placing.masked_scatter)
    scatter_reduce, scatter_reduce_ = placing.scatter_reduce, in_place(placing.scatter_reduce)
    take = placing.take
    take_along_dim = placing.take_along_dim

    # Shapes
    as_strided = strided.as_strided
    unfold = strided.unfold
    resize_, resize_as_ = destination.resize_, destination.resize_as_
    t_, transpose_ = views.reshaping_in_place(views.t), views.reshaping_in_place(views.transpose)
    diag_embed = arranging.diag_embed
    diagflat = arranging.diagflat
    fliplr, flipud = arranging.fliplr, arranging.flipud
    hsplit, vsplit = arranging.hsplit, arranging.vsplit
    rot90 = arranging.rot90
    tensor_split = arranging.tensor_split
