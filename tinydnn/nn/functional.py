"""Layers, activations and losses as functions."""

from tinydnn._ops.activation import (
    elu,
    gelu,
    hardsigmoid,
    hardswish,
    hardtanh,
    leaky_relu,
    log_softmax,
    logsigmoid,
    mish,
    relu,
    relu6,
    sigmoid,
    silu,
    softmax,
    softplus,
    tanh,
)
from tinydnn._ops.attention import scaled_dot_product_attention
from tinydnn._ops.classification import cross_entropy, nll_loss
from tinydnn._ops.convolution import conv1d, conv2d, conv_transpose1d, conv_transpose2d
from tinydnn._ops.distance import cosine_similarity, normalize, pairwise_distance
from tinydnn._ops.dropout import dropout, dropout1d, dropout2d
from tinydnn._ops.embedding import embedding, embedding_bag
from tinydnn._ops.gather import one_hot
from tinydnn._ops.linalg import linear
from tinydnn._ops.loss import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    smooth_l1_loss,
)
from tinydnn._ops.normalization import batch_norm, group_norm, layer_norm, rms_norm
from tinydnn._ops.pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    avg_pool1d,
    avg_pool2d,
    max_pool1d,
    max_pool2d,
    max_unpool2d,
)
from tinydnn._ops.rearrange import pad
from tinydnn._ops.resampling import interpolate, upsample, upsample_bilinear, upsample_nearest
from tinydnn._ops.sampling import affine_grid, grid_sample
from tinydnn._ops.volumes import (
    adaptive_avg_pool3d,
    adaptive_max_pool3d,
    avg_pool3d,
    conv3d,
    conv_transpose3d,
    max_pool3d,
)

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d",
    "adaptive_max_pool2d", "adaptive_max_pool3d", "affine_grid", "avg_pool1d", "avg_pool2d",
    "avg_pool3d", "batch_norm", "binary_cross_entropy", "binary_cross_entropy_with_logits",
    "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d",
    "cosine_similarity", "cross_entropy", "dropout", "dropout1d", "dropout2d", "elu", "embedding",
    "embedding_bag", "gelu", "grid_sample", "group_norm", "hardsigmoid", "hardswish", "hardtanh",
    "huber_loss", "interpolate", "kl_div", "l1_loss", "layer_norm", "leaky_relu", "linear",
    "log_softmax", "logsigmoid", "max_pool1d", "max_pool2d", "max_pool3d", "max_unpool2d", "mish",
    "mse_loss", "nll_loss", "normalize", "one_hot", "pad", "pairwise_distance", "relu", "relu6",
    "rms_norm", "scaled_dot_product_attention", "sigmoid", "silu", "smooth_l1_loss", "softmax",
    "softplus", "tanh", "upsample", "upsample_bilinear", "upsample_nearest",
]  # fmt: skip
