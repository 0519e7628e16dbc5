"""A small autograd framework on oneDNN, with PyTorch's API."""

from math import e, inf, nan, pi

from tinydnn import (
    accelerator,
    amp,
    autograd,
    backends,
    cuda,
    distributed,
    distributions,
    linalg,
    mps,
    nn,
    optim,
    profiler,
    random,
    serialization,
    sparse,
    testing,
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
    is_floating_point,
    is_tensor,
    numel,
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
from tinydnn._ops.convert import clone, detach
from tinydnn._ops.creation import (
    arange,
    as_tensor,
    empty,
    empty_like,
    eye,
    from_dlpack,
    from_numpy,
    full,
    full_like,
    linspace,
    logspace,
    ones,
    ones_like,
    tensor,
    zeros,
    zeros_like,
)
from tinydnn._ops.distance import cdist, cosine_similarity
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
from tinydnn._ops.gather import (
    gather,
    index_add,
    index_select,
    masked_fill,
    masked_select,
    scatter,
    scatter_add,
)
from tinydnn._ops.indexing import narrow, select
from tinydnn._ops.join import cat, chunk, split, stack, unbind
from tinydnn._ops.linalg import addmm, bmm, dot, matmul, mm, mv, outer, trace
from tinydnn._ops.ordering import (
    argsort,
    bincount,
    histogram,
    median,
    nonzero,
    searchsorted,
    sort,
    topk,
    unique,
)
from tinydnn._ops.random import (
    Generator,
    bernoulli,
    default_generator,
    get_rng_state,
    initial_seed,
    manual_seed,
    multinomial,
    normal,
    rand,
    rand_like,
    randint,
    randint_like,
    randn,
    randn_like,
    randperm,
    seed,
    set_rng_state,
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
    t,
    transpose,
    unflatten,
    unsqueeze,
)
from tinydnn._ops.views import expand as broadcast_to
from tinydnn._tensor import Tensor
from tinydnn._tensor.coo import sparse_coo_tensor
from tinydnn._types import (
    Size,
    device,
    dtype,
    finfo,
    get_default_device,
    get_default_dtype,
    iinfo,
    layout,
    memory_format,
    set_default_device,
    set_default_dtype,
)
from tinydnn.amp import autocast, is_autocast_enabled
from tinydnn.serialization import load, save
from tinydnn.sparse import mm as spmm

clip, concat, concatenate, swapaxes = clamp, cat, cat, transpose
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
    "Generator", "HalfTensor", "IntTensor", "LongTensor", "ShortTensor", "Size", "Tensor",
    "__version__", "abs", "accelerator", "acos", "add", "addcdiv", "addcmul", "addmm", "all",
    "allclose", "amax", "amin", "amp", "any", "arange", "argmax", "argmin", "argsort", "as_tensor",
    "asin", "atan", "atan2", "atanh", "autocast", "autograd", "backends", "bernoulli", "bfloat16",
    "bincount", "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "bmm", "bool",
    "broadcast_shapes", "broadcast_tensors", "broadcast_to", "capture", "cat", "cdist", "ceil",
    "channels_last", "channels_last_3d", "chunk", "clamp", "clamp_max", "clamp_min", "clip",
    "clone", "compile", "concat", "concatenate", "contiguous_format", "cos", "cosh",
    "cosine_similarity", "count_nonzero", "cuda", "cumprod", "cumsum", "default_generator",
    "detach", "device", "diag", "diagonal", "distributed", "distributions", "div", "divide", "dot",
    "double", "dtype", "e", "einsum", "empty", "empty_like", "enable_grad", "eq", "equal", "erf",
    "exp", "expm1", "eye", "finfo", "flatten", "flip", "float", "float16", "float32", "float64",
    "floor", "floor_divide", "fmod", "from_dlpack", "from_numpy", "full", "full_like", "gather",
    "ge", "get_default_device", "get_default_dtype", "get_num_threads", "get_rng_state", "gt",
    "half", "histogram", "hstack", "iinfo", "index_add", "index_select", "inf", "inference_mode",
    "initial_seed", "install_as_torch", "int", "int8", "int16", "int32", "int64",
    "is_anomaly_enabled", "is_autocast_enabled", "is_floating_point", "is_grad_enabled",
    "is_tensor", "isclose", "isfinite", "isinf", "isnan", "layout", "le", "lerp", "linalg",
    "linspace", "load", "log", "log1p", "log2", "log10", "log_softmax", "logaddexp", "logical_and",
    "logical_not", "logical_or", "logical_xor", "logspace", "logsumexp", "long", "lt",
    "manual_seed", "masked_fill", "masked_select", "matmul", "max", "maximum", "mean", "median",
    "memory_format", "meshgrid", "min", "minimum", "mm", "movedim", "mps", "mul", "multinomial",
    "multiply", "mv", "nan", "nan_to_num", "narrow", "ne", "neg", "negative", "nn", "no_grad",
    "nonzero", "norm", "normal", "numel", "ones", "ones_like", "optim", "outer", "permute", "pi",
    "pow", "preserve_format", "prod", "profiler", "rand", "rand_like", "randint", "randint_like",
    "randn", "randn_like", "random", "randperm", "ravel", "reciprocal", "relu", "remainder",
    "repeat_interleave", "reshape", "roll", "round", "rsqrt", "save", "scatter", "scatter_add",
    "searchsorted", "seed", "select", "serialization", "set_default_device", "set_default_dtype",
    "set_float32_matmul_precision", "set_grad_enabled", "set_num_threads", "set_printoptions",
    "set_rng_state", "short", "show_config", "sigmoid", "sign", "sin", "sinh", "softmax", "sort",
    "sparse", "sparse_coo", "sparse_coo_tensor", "split", "spmm", "sqrt", "square", "squeeze",
    "stack", "std", "strided", "sub", "subtract", "sum", "swapaxes", "t", "tan", "tanh", "tensor",
    "testing", "tile", "topk", "trace", "transpose", "tril", "triu", "true_divide", "trunc",
    "uint8", "unbind", "unflatten", "unique", "unsqueeze", "use_deterministic_algorithms", "utils",
    "var", "vstack", "where", "zeros", "zeros_like",
]  # fmt: skip
