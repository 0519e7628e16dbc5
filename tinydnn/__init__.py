"""A small autograd framework on oneDNN, with PyTorch's API.

Use it as you would use ``torch``. To run a PyTorch program without changing it, start it with
``python -m tinydnn script.py``. ``show_config()`` prints what this build and this CPU support.
"""

from math import e, inf, nan, pi
from typing import TYPE_CHECKING

try:
    from tinydnn._core import dtype
except ModuleNotFoundError:
    raise ImportError(
        f"Python found tinydnn's source in {__path__[0]}, without its compiled part. If you have "
        "installed tinydnn, work in a folder outside the clone; if not, install it with pip first."
    ) from None

from tinydnn import (
    accelerator,
    amp,
    autograd,
    backends,
    cuda,
    distributed,
    mps,
    nn,
    optim,
    random,
    serialization,
    sparse,
    utils,
)
from tinydnn._autograd.anomaly import is_anomaly_enabled
from tinydnn._autograd.modes import (
    enable_grad,
    inference_mode,
    is_grad_enabled,
    no_grad,
    set_grad_enabled,
)
from tinydnn._compat.keywords import accept_keywords as _accept_keywords
from tinydnn._compat.launcher import install_as_torch
from tinydnn._compat.launcher import load_ipython_extension as load_ipython_extension
from tinydnn._compat.legacy import (
    BFloat16Tensor,
    BoolTensor,
    ByteTensor,
    CharTensor,
    DoubleTensor,
    FloatTensor,
    HalfTensor,
    IntTensor,
    LongTensor,
    ShortTensor,
    conj,
    is_complex,
    is_floating_point,
    is_tensor,
    numel,
    real,
    set_default_tensor_type,
)
from tinydnn._compat.missing import explain_missing_names as _explain_missing_names
from tinydnn._compat.missing_methods import explain_missing_methods as _explain_missing_methods
from tinydnn._compat.pickles import keep_old_module_names as _keep_old_module_names
from tinydnn._compile import compile
from tinydnn._compile.capture import capture
from tinydnn._config import (
    __version__,
    get_num_threads,
    set_float32_matmul_precision,
    set_num_threads,
    show_config,
    use_deterministic_algorithms,
)
from tinydnn._display.printing import set_printoptions
from tinydnn._ops.activation import log_softmax, relu, sigmoid, softmax, tanh
from tinydnn._ops.arithmetic import (
    add,
    atan2,
    clamp,
    div,
    floor_divide,
    fmod,
    maximum,
    minimum,
    mul,
    pow,
    reciprocal,
    remainder,
    square,
    sub,
)
from tinydnn._ops.arranging import (
    atleast_1d,
    atleast_2d,
    atleast_3d,
    block_diag,
    cartesian_prod,
    column_stack,
    combinations,
    diag_embed,
    diagflat,
    dstack,
    fliplr,
    flipud,
    hsplit,
    rot90,
    tensor_split,
    vsplit,
)
from tinydnn._ops.compare import (
    bitwise_and,
    bitwise_not,
    bitwise_or,
    bitwise_xor,
    eq,
    ge,
    gt,
    isnan,
    le,
    lt,
    ne,
    where,
)
from tinydnn._ops.composite import (
    acos,
    addcdiv,
    addcmul,
    allclose,
    asin,
    atan,
    atanh,
    clamp_max,
    clamp_min,
    cosh,
    equal,
    isclose,
    isfinite,
    isinf,
    lerp,
    log2,
    log10,
    logaddexp,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    nan_to_num,
    sinh,
    tan,
)
from tinydnn._ops.convert import asarray, clone, detach
from tinydnn._ops.convolution import conv1d, conv2d, conv_transpose1d, conv_transpose2d
from tinydnn._ops.creation import (
    arange,
    empty,
    empty_like,
    eye,
    full,
    full_like,
    linspace,
    logspace,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from tinydnn._ops.distance import cdist, cosine_similarity, pairwise_distance
from tinydnn._ops.einsum import einsum
from tinydnn._ops.elementary import (
    abs,
    ceil,
    cos,
    erf,
    exp,
    expm1,
    floor,
    log,
    log1p,
    neg,
    round,
    rsqrt,
    sign,
    sin,
    sqrt,
    trunc,
)
from tinydnn._ops.from_data import as_tensor, from_dlpack, from_numpy, tensor
from tinydnn._ops.gather import (
    gather,
    index_add,
    index_select,
    masked_fill,
    masked_select,
    scatter,
    scatter_add,
)
from tinydnn._ops.generators import (
    Generator,
    default_generator,
    get_rng_state,
    initial_seed,
    manual_seed,
    seed,
    set_rng_state,
)
from tinydnn._ops.indexing import narrow, select
from tinydnn._ops.join import cat, chunk, split, stack, unbind
from tinydnn._ops.linalg import addmm, bmm, dot, matmul, mm, mv, outer, trace
from tinydnn._ops.matrix_methods import (
    cholesky,
    cholesky_inverse,
    cholesky_solve,
    det,
    inverse,
    logdet,
    matrix_exp,
    matrix_power,
    pinverse,
    qr,
    slogdet,
    svd,
    triangular_solve,
)
from tinydnn._ops.normalization import group_norm, layer_norm, rms_norm
from tinydnn._ops.ordering import (
    argsort,
    bincount,
    histogram,
    median,
    nonzero,
    searchsorted,
    sort,
    topk,
)
from tinydnn._ops.placing import (
    index_copy,
    index_fill,
    index_put,
    index_put_,
    masked_scatter,
    scatter_reduce,
    take,
    take_along_dim,
    tril_indices,
    triu_indices,
)
from tinydnn._ops.pooling import avg_pool1d, max_pool1d, max_pool2d
from tinydnn._ops.products import addmv, addr, baddbmm, cross, inner, kron, tensordot
from tinydnn._ops.promotion import can_cast, promote_types, result_type
from tinydnn._ops.random import (
    bernoulli,
    multinomial,
    normal,
    rand,
    rand_like,
    randint,
    randint_like,
    randn,
    randn_like,
    randperm,
)
from tinydnn._ops.rearrange import (
    diag,
    flip,
    hstack,
    meshgrid,
    repeat_interleave,
    roll,
    tile,
    tril,
    triu,
    vstack,
)
from tinydnn._ops.reduction import amax, amin, argmax, argmin, max, mean, min, sum
from tinydnn._ops.searching import argwhere, bucketize, isin, unique, unique_consecutive
from tinydnn._ops.special import (
    acosh,
    asinh,
    bitwise_left_shift,
    bitwise_right_shift,
    copysign,
    deg2rad,
    digamma,
    erfinv,
    exp2,
    fmax,
    fmin,
    frac,
    hypot,
    isneginf,
    isposinf,
    lgamma,
    logit,
    nextafter,
    polygamma,
    rad2deg,
    signbit,
    xlogy,
)
from tinydnn._ops.statistics import (
    all,
    any,
    count_nonzero,
    cumprod,
    cumsum,
    logsumexp,
    norm,
    prod,
    std,
    var,
)
from tinydnn._ops.storage import UntypedStorage, frombuffer
from tinydnn._ops.strided import as_strided
from tinydnn._ops.summaries import (
    aminmax,
    corrcoef,
    cov,
    cummax,
    cummin,
    diff,
    dist,
    histc,
    kthvalue,
    logcumsumexp,
    mode,
    nanmean,
    nansum,
    quantile,
    renorm,
    std_mean,
    trapezoid,
    var_mean,
)
from tinydnn._ops.views import (
    broadcast_shapes,
    broadcast_tensors,
    diagonal,
    flatten,
    movedim,
    permute,
    ravel,
    reshape,
    squeeze,
    swapaxes,
    t,
    transpose,
    unflatten,
    unsqueeze,
)
from tinydnn._ops.views import expand as broadcast_to
from tinydnn._ops.volumes import conv3d, conv_transpose3d, max_pool3d
from tinydnn._tensor import Tensor
from tinydnn._tensor.coo import sparse_coo_tensor
from tinydnn._types import LackingDtype as _LackingDtype
from tinydnn._types import (
    Size,
    device,
    finfo,
    get_default_device,
    get_default_dtype,
    iinfo,
    layout,
    memory_format,
    set_default_device,
    set_default_dtype,
)
from tinydnn.amp import GradScaler, autocast, is_autocast_enabled
from tinydnn.cuda import OutOfMemoryError
from tinydnn.nn.functional import (
    bilinear,
    celu,
    hardshrink,
    pixel_shuffle,
    pixel_unshuffle,
    prelu,
    selu,
)
from tinydnn.serialization import load, save

if TYPE_CHECKING:  # each is imported when it is first named
    from tinydnn import distributions, func, linalg, onnx, profiler, testing
    from tinydnn.func import vmap
del TYPE_CHECKING

_accept_keywords(globals())

clip, concat, concatenate, row_stack = clamp, cat, cat, vstack
absolute, sgn, ger, vdot, trapz = abs, sign, outer, dot, trapezoid
arccos, arcsin, arctan, arctan2 = acos, asin, atan, atan2
arccosh, arcsinh, arctanh = acosh, asinh, atanh
greater, greater_equal, less, less_equal, not_equal = gt, ge, lt, le, ne
spmm = mm
moveaxis, swapdims, newaxis = movedim, transpose, None
relu_, sigmoid_, tanh_, clamp_ = Tensor.relu_, Tensor.sigmoid_, Tensor.tanh_, Tensor.clamp_
multiply, divide, subtract, true_divide, negative = mul, div, sub, div, neg

bfloat16 = dtype.bfloat16
float16 = half = dtype.float16
float32 = float = dtype.float32
float64 = double = dtype.float64
int8 = dtype.int8
int16 = short = dtype.int16
int32 = int = dtype.int32
int64 = long = dtype.int64
uint8 = dtype.uint8
bool = dtype.bool
complex64 = _LackingDtype("complex64")  # safetensors.torch cannot be imported without the name

channels_last = memory_format.channels_last
channels_last_3d = memory_format.channels_last_3d
contiguous_format = memory_format.contiguous_format
preserve_format = memory_format.preserve_format
strided, sparse_coo = layout.strided, layout.sparse_coo

_keep_old_module_names()
_explain_missing_methods()
_explain_missing_names()

__all__ = [
    "BFloat16Tensor", "BoolTensor", "ByteTensor", "CharTensor", "DoubleTensor", "FloatTensor",
    "Generator", "GradScaler", "HalfTensor", "IntTensor", "LongTensor", "OutOfMemoryError",
    "ShortTensor", "Size", "Tensor", "UntypedStorage", "__version__", "abs", "absolute",
    "accelerator", "acos", "acosh", "add", "addcdiv", "addcmul", "addmm", "addmv", "addr", "all",
    "allclose", "amax", "amin", "aminmax", "amp", "any", "arange", "arccos", "arccosh", "arcsin",
    "arcsinh", "arctan", "arctan2", "arctanh", "argmax", "argmin", "argsort", "argwhere",
    "as_strided", "as_tensor", "asarray", "asin", "asinh", "atan", "atan2", "atanh", "atleast_1d",
    "atleast_2d", "atleast_3d", "autocast", "autograd", "avg_pool1d", "backends", "baddbmm",
    "bernoulli", "bfloat16", "bilinear", "bincount", "bitwise_and", "bitwise_left_shift",
    "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "block_diag", "bmm", "bool",
    "broadcast_shapes", "broadcast_tensors", "broadcast_to", "bucketize", "can_cast", "capture",
    "cartesian_prod", "cat", "cdist", "ceil", "celu", "channels_last", "channels_last_3d",
    "cholesky", "cholesky_inverse", "cholesky_solve", "chunk", "clamp", "clamp_", "clamp_max",
    "clamp_min", "clip", "clone", "column_stack", "combinations", "compile", "concat",
    "concatenate", "conj", "contiguous_format", "conv1d", "conv2d", "conv3d", "conv_transpose1d",
    "conv_transpose2d", "conv_transpose3d", "copysign", "corrcoef", "cos", "cosh",
    "cosine_similarity", "count_nonzero", "cov", "cross", "cuda", "cummax", "cummin", "cumprod",
    "cumsum", "default_generator", "deg2rad", "det", "detach", "device", "diag", "diag_embed",
    "diagflat", "diagonal", "diff", "digamma", "dist", "distributed", "distributions", "div",
    "divide", "dot", "double", "dstack", "dtype", "e", "einsum", "empty", "empty_like",
    "enable_grad", "eq", "equal", "erf", "erfinv", "exp", "exp2", "expm1", "eye", "finfo",
    "flatten", "flip", "fliplr", "flipud", "float", "float16", "float32", "float64", "floor",
    "floor_divide", "fmax", "fmin", "fmod", "frac", "from_dlpack", "from_numpy", "frombuffer",
    "full", "full_like", "func", "gather", "ge", "ger", "get_default_device", "get_default_dtype",
    "get_num_threads", "get_rng_state", "greater", "greater_equal", "group_norm", "gt", "half",
    "hardshrink", "histc", "histogram", "hsplit", "hstack", "hypot", "iinfo", "index_add",
    "index_copy", "index_fill", "index_put", "index_put_", "index_select", "inf", "inference_mode",
    "initial_seed", "inner", "install_as_torch", "int", "int8", "int16", "int32", "int64",
    "inverse", "is_anomaly_enabled", "is_autocast_enabled", "is_complex", "is_floating_point",
    "is_grad_enabled", "is_tensor", "isclose", "isfinite", "isin", "isinf", "isnan", "isneginf",
    "isposinf", "kron", "kthvalue", "layer_norm", "layout", "le", "lerp", "less", "less_equal",
    "lgamma", "linalg", "linspace", "load", "log", "log1p", "log2", "log10", "log_softmax",
    "logaddexp", "logcumsumexp", "logdet", "logical_and", "logical_not", "logical_or",
    "logical_xor", "logit", "logspace", "logsumexp", "long", "lt", "manual_seed", "masked_fill",
    "masked_scatter", "masked_select", "matmul", "matrix_exp", "matrix_power", "max", "max_pool1d",
    "max_pool2d", "max_pool3d", "maximum", "mean", "median", "memory_format", "meshgrid", "min",
    "minimum", "mm", "mode", "moveaxis", "movedim", "mps", "mul", "multinomial", "multiply", "mv",
    "nan", "nan_to_num", "nanmean", "nansum", "narrow", "ne", "neg", "negative", "newaxis",
    "nextafter", "nn", "no_grad", "nonzero", "norm", "normal", "not_equal", "numel", "ones",
    "ones_like", "onnx", "optim", "outer", "pairwise_distance", "permute", "pi", "pinverse",
    "pixel_shuffle", "pixel_unshuffle", "polygamma", "pow", "prelu", "preserve_format", "prod",
    "profiler", "promote_types", "qr", "quantile", "rad2deg", "rand", "rand_like", "randint",
    "randint_like", "randn", "randn_like", "random", "randperm", "ravel", "real", "reciprocal",
    "relu", "relu_", "remainder", "renorm", "repeat_interleave", "reshape", "result_type",
    "rms_norm", "roll", "rot90", "round", "row_stack", "rsqrt", "save", "scatter", "scatter_add",
    "scatter_reduce", "searchsorted", "seed", "select", "selu", "serialization",
    "set_default_device", "set_default_dtype", "set_default_tensor_type",
    "set_float32_matmul_precision", "set_grad_enabled", "set_num_threads", "set_printoptions",
    "set_rng_state", "sgn", "short", "show_config", "sigmoid", "sigmoid_", "sign", "signbit", "sin",
    "sinh", "slogdet", "softmax", "sort", "sparse", "sparse_coo", "sparse_coo_tensor", "split",
    "spmm", "sqrt", "square", "squeeze", "stack", "std", "std_mean", "strided", "sub", "subtract",
    "sum", "svd", "swapaxes", "swapdims", "t", "take", "take_along_dim", "tan", "tanh", "tanh_",
    "tensor", "tensor_split", "tensordot", "testing", "tile", "topk", "trace", "transpose",
    "trapezoid", "trapz", "triangular_solve", "tril", "tril_indices", "triu", "triu_indices",
    "true_divide", "trunc", "uint8", "unbind", "unflatten", "unique", "unique_consecutive",
    "unsqueeze", "use_deterministic_algorithms", "utils", "var", "var_mean", "vdot", "vmap",
    "vsplit", "vstack", "where", "xlogy", "zeros", "zeros_like",
]  # fmt: skip
