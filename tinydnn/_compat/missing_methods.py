"""Saying that tinydnn lacks one of PyTorch's methods, at no cost to those that it has."""

from __future__ import annotations

from typing import Any

from tinydnn._compat.missing import where_to_look
from tinydnn._tensor import Tensor

# A name that gets a definition need not be taken out, since that is found first.
_OF_TENSOR = """
    H absolute absolute_ acosh acosh_ addbmm addbmm_ addmm_ addmv addmv_ addr addr_ adjoint aminmax
    angle apply_ arccos arccos_ arccosh arccosh_ arcsin arcsin_ arcsinh arcsinh_ arctan arctan2
    arctan2_ arctan_ arctanh arctanh_ argwhere as_strided as_strided_ as_strided_scatter as_subclass
    asinh asinh_ baddbmm baddbmm_ bitwise_and_ bitwise_left_shift bitwise_left_shift_ bitwise_not_
    bitwise_or_ bitwise_right_shift bitwise_right_shift_ bitwise_xor_ cauchy_ ccol_indices cdouble
    cfloat chalf char cholesky cholesky_inverse cholesky_solve col_indices conj conj_physical
    conj_physical_ const_data_ptr copysign copysign_ corrcoef cov cross crow_indices cummax cummin
    cumprod_ cumsum_ deg2rad deg2rad_ dense_dim dequantize det diag_embed diagflat diagonal_scatter
    diff digamma digamma_ dim_order dist divide divide_ dsplit eq_ erfc erfc_ erfinv erfinv_ exp2
    exp2_ exponential_ fill_diagonal_ fix fix_ fliplr flipud float_power float_power_ fmax fmin frac
    frac_ frexp gcd gcd_ ge_ geometric_ geqrf ger get_device grad_dtype greater greater_
    greater_equal greater_equal_ gt_ half hardshrink hash_tensor heaviside heaviside_ histc
    histogram hsplit hypot hypot_ i0 i0_ igamma igamma_ igammac igammac_ imag index_copy index_copy_
    index_fill index_put index_put_ index_reduce index_reduce_ inner int_repr inverse ipu
    is_coalesced is_complex is_conj is_cpu is_distributed is_inference is_ipu is_maia is_meta
    is_mkldnn is_mps is_mtia is_neg is_nested is_nonzero is_pinned is_quantized is_same_size
    is_set_to is_signed is_sparse_csr is_vulkan is_xla is_xpu isneginf isposinf isreal istft
    itemsize kron kthvalue lcm lcm_ ldexp ldexp_ le_ less less_ less_equal less_equal_ lgamma
    lgamma_ log_normal_ logaddexp2 logcumsumexp logdet logical_and_ logical_not_ logical_or_
    logical_xor_ logit logit_ lt_ lu lu_solve mH map2_ map_ masked_scatter masked_scatter_
    matrix_exp matrix_power mode module_load moveaxis msort mtia multiply multiply_ mvlgamma
    mvlgamma_ nanmean nanmedian nanquantile nansum narrow_copy nbytes ne_ negative negative_
    new_empty_strided nextafter nextafter_ nonzero_static not_equal not_equal_ orgqr ormqr output_nr
    pinverse polygamma polygamma_ positive prelu put put_ q_per_channel_axis q_per_channel_scales
    q_per_channel_zero_points q_scale q_zero_point qr qscheme quantile rad2deg rad2deg_ real
    record_stream register_post_accumulate_grad_hook renorm renorm_ resize resize_ resize_as
    resize_as_ resize_as_sparse_ resolve_conj resolve_neg retains_grad rot90 row_indices
    scatter_reduce scatter_reduce_ select_scatter set_ sgn sgn_ short signbit sinc sinc_
    slice_inverse slice_scatter slogdet smm sparse_dim sparse_mask sparse_resize_
    sparse_resize_and_clear_ split_with_sizes sspaddmm stft storage storage_offset storage_type
    subtract subtract_ sum_to_size svd swapaxes_ swapdims swapdims_ t_ take take_along_dim
    tensor_split to_mkldnn to_padded_tensor to_sparse_bsc to_sparse_bsr to_sparse_csc to_sparse_csr
    transpose_ triangular_solve true_divide true_divide_ unfold unique_consecutive unsafe_chunk
    unsafe_split unsafe_split_with_sizes untyped_storage vdot vsplit xlogy xlogy_ xpu
"""
_OF_MODULE = """
    dump_patches half ipu mtia register_backward_hook to_empty xpu
"""


def _error(owner: str, name: str) -> AttributeError:
    message = f"tinydnn lacks {owner}.{name}; {where_to_look(f'tinydnn.{owner}')}"
    return AttributeError(message, name=name)


def check_module_method(name: str) -> None:
    """Raise if `name`, which a module turned out not to have, is one of PyTorch's."""
    if name in _OF_MODULE.split():
        raise _error("nn.Module", name) from None


class _Missing:
    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, tensor: object, kind: type) -> Any:
        try:  # a subclass may have it from a base that comes later
            return getattr(super(_Lacking, kind if tensor is None else tensor), self._name)
        except AttributeError:
            raise _error("Tensor", self._name) from None


class _Unlisted(type):
    """Keeps a class's members out of ``dir``, which reads each base's ``__dict__``."""

    __dict__ = property(lambda cls: {})  # type: ignore[misc]


_Lacking: Any = _Unlisted(
    "_Lacking", (), {"__slots__": (), **{name: _Missing(name) for name in _OF_TENSOR.split()}}
)


def explain_missing_methods() -> None:
    # A __getattr__ would turn off Python's fast paths for all of a tensor's attributes. The base
    # is added afterwards so that Tensor, and with it each subclass, keeps the plain metaclass.
    if _Lacking not in Tensor.__bases__:  # `%reload_ext` runs this again
        Tensor.__bases__ += (_Lacking,)
