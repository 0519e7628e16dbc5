"""Saying that tinydnn lacks one of PyTorch's methods, at no cost to those that it has."""

from __future__ import annotations

from typing import Any

from tinydnn._compat.missing import where_to_look
from tinydnn._tensor import Tensor

# A name that gets a definition need not be taken out, since that is found first.
_OF_TENSOR = """
    H absolute_ addbmm addbmm_ adjoint angle apply_ arccos_ arccosh_ arcsin_ arcsinh_ arctan2_
    arctan_ arctanh_ as_strided_ as_strided_scatter as_subclass bitwise_left_shift_
    bitwise_right_shift_ ccol_indices cdouble cfloat chalf cholesky cholesky_inverse cholesky_solve
    col_indices conj_physical conj_physical_ const_data_ptr copysign_ crow_indices deg2rad_
    dense_dim dequantize det diagonal_scatter dim_order dsplit erfc erfc_ fix fix_ float_power
    float_power_ frexp gcd gcd_ geqrf grad_dtype greater_ greater_equal_ hardshrink hash_tensor
    heaviside heaviside_ histogram hypot_ i0 i0_ igamma igamma_ igammac igammac_ imag index_reduce
    index_reduce_ int_repr inverse ipu is_coalesced is_conj is_distributed is_inference is_ipu
    is_maia is_mkldnn is_mtia is_neg is_nonzero is_same_size is_set_to is_signed is_sparse_csr
    is_vulkan is_xla isreal istft lcm lcm_ ldexp ldexp_ less_ less_equal_ logaddexp2 logdet
    lu lu_solve mH map2_ map_ matrix_exp matrix_power module_load msort mtia mvlgamma mvlgamma_
    nanmedian nanquantile narrow_copy negative_ new_empty_strided nextafter_ nonzero_static
    not_equal_ orgqr ormqr output_nr pinverse polygamma polygamma_ positive prelu put put_
    q_per_channel_axis q_per_channel_scales q_per_channel_zero_points q_scale q_zero_point qr
    qscheme rad2deg_ record_stream register_post_accumulate_grad_hook resize resize_as
    resize_as_sparse_ resolve_conj resolve_neg retains_grad row_indices select_scatter set_
    sinc sinc_ slice_inverse slice_scatter slogdet smm sparse_dim sparse_mask sparse_resize_
    sparse_resize_and_clear_ split_with_sizes sspaddmm stft storage storage_type sum_to_size svd
    swapaxes_ swapdims_ to_mkldnn to_padded_tensor to_sparse_bsc to_sparse_bsr to_sparse_csc
    to_sparse_csr triangular_solve unsafe_chunk unsafe_split unsafe_split_with_sizes vdot xlogy_ xpu
"""
_OF_MODULE = """
    dump_patches ipu mtia register_backward_hook to_empty xpu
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
