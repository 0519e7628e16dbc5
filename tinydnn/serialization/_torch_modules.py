"""Turning the layers that PyTorch pickled into tinydnn's, whose private attributes differ.

Only the classes named here are taken over. The tests compare each one's results with PyTorch's.
"""

from __future__ import annotations

import inspect
from collections import OrderedDict
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any

from tinydnn import nn
from tinydnn.nn import functional
from tinydnn.nn.modules._registry import REGISTRIES, Registry
from tinydnn.nn.modules._stateless import Stateless
from tinydnn.serialization._safetensors import Unreadable

STATE_DICT_INSTEAD = "In PyTorch, save a state_dict() or plain data instead"

LAYERS = {
    "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveAvgPool3d", "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d", "AdaptiveMaxPool3d", "AlphaDropout", "AvgPool1d", "AvgPool2d", "AvgPool3d",
    "BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "BCELoss", "BCEWithLogitsLoss", "Bilinear", "CELU",
    "ChannelShuffle", "CircularPad1d", "CircularPad2d", "CircularPad3d", "ConstantPad1d",
    "ConstantPad2d", "ConstantPad3d", "Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d",
    "ConvTranspose2d", "ConvTranspose3d", "CosineEmbeddingLoss", "CosineSimilarity",
    "CrossEntropyLoss", "Dropout", "Dropout1d", "Dropout2d", "Dropout3d", "ELU", "Embedding",
    "EmbeddingBag", "FeatureAlphaDropout", "Flatten", "Fold", "GaussianNLLLoss", "GELU", "GLU",
    "GroupNorm", "GRU", "GRUCell", "Hardshrink", "Hardsigmoid", "Hardswish", "Hardtanh",
    "HingeEmbeddingLoss", "HuberLoss", "Identity", "InstanceNorm1d", "InstanceNorm2d",
    "InstanceNorm3d", "KLDivLoss", "L1Loss", "LayerNorm", "LeakyReLU", "Linear",
    "LocalResponseNorm", "LogSigmoid", "LogSoftmax", "LSTM", "LSTMCell", "MarginRankingLoss",
    "MaxPool1d", "MaxPool2d", "MaxPool3d", "MaxUnpool1d", "MaxUnpool2d", "MaxUnpool3d", "Mish",
    "Module", "ModuleDict", "ModuleList", "MSELoss", "MultiheadAttention",
    "MultiLabelSoftMarginLoss", "MultiMarginLoss", "NLLLoss", "PairwiseDistance", "ParameterDict",
    "ParameterList", "PixelShuffle", "PixelUnshuffle", "PoissonNLLLoss", "PReLU", "ReflectionPad1d",
    "ReflectionPad2d", "ReflectionPad3d", "ReLU", "ReLU6", "ReplicationPad1d", "ReplicationPad2d",
    "ReplicationPad3d", "RMSNorm", "RNN", "RNNCell", "RReLU", "SELU", "Sequential", "Sigmoid",
    "SiLU", "SmoothL1Loss", "SoftMarginLoss", "Softmax", "Softmax2d", "Softmin", "Softplus",
    "Softshrink", "Softsign", "Tanh", "Tanhshrink", "Threshold", "Transformer",
    "TransformerDecoder", "TransformerDecoderLayer", "TransformerEncoder",
    "TransformerEncoderLayer", "TripletMarginLoss", "TripletMarginWithDistanceLoss", "Unflatten",
    "Unfold", "Upsample", "UpsamplingBilinear2d", "UpsamplingNearest2d", "ZeroPad1d", "ZeroPad2d",
    "ZeroPad3d",
}  # fmt: skip
# These have the same attributes in both libraries.
OPTIMIZERS = {"SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "Adadelta", "Adamax", "NAdam", "RAdam"}
_DATASETS = {"TensorDataset", "Subset", "ConcatDataset"}
_MODELS = {"ResNet", "BasicBlock", "Bottleneck", "VGG"}
_RENAMED = {
    "NonDynamicallyQuantizableLinear": "Linear",
    "_LinearWithBias": "Linear",
    "log_sigmoid": "logsigmoid",
}
# Settings of PyTorch's layers that some of ours lack, each with the value that changes nothing.
_NEUTRAL: dict[str, dict[str, object]] = {
    "LSTM": {"proj_size": 0},
    "ReLU6": {"min_val": 0, "max_val": 6},
    "ZeroPad": {"value": 0},
}
# Settings that files from before they existed lack. They take the constructor's default.
_ADDED_LATER = (
    "batch_first",
    "include_last_offset",
    "norm_first",
    "padding_idx",
    "padding_mode",
    "track_running_stats",
)


def counterpart(module: str, name: str) -> Any:
    """What tinydnn has in the place of one of PyTorch's classes or functions, or else None."""
    name = _RENAMED.get(name, name)
    if module.startswith("torch.nn.modules.") and name in LAYERS:
        return getattr(nn, name)
    if module in ("torch.nn.functional", "torch._C._nn") and name in functional.__all__:
        return getattr(functional, name)
    if (module, name) == ("torch.nn.utils.weight_norm", "WeightNorm"):
        return import_module("tinydnn.nn.utils.weight_norm").WeightNorm
    if module.startswith("torch.optim.") and name in OPTIMIZERS:
        return getattr(import_module("tinydnn.optim"), name)
    if module == "torch.utils.data.dataset" and name in _DATASETS:
        return getattr(import_module("tinydnn.utils.data"), name)
    if module in ("torchvision.models.resnet", "torchvision.models.vgg") and name in _MODELS:
        return getattr(import_module(module.replace("torchvision", "tinydnn.vision")), name, None)
    if (module, name) == ("torch._C", "_VariableFunctionsClass"):  # the owner of `torch.tanh`
        return import_module("tinydnn")
    return None


def adapt(objects: Iterable[object]) -> None:
    """Give each module among `objects` what its class's constructor would have."""
    registries: dict[int, tuple[object, Registry]] = {}  # shallow copies share theirs
    for module in {id(each): each for each in objects if isinstance(each, nn.Module)}.values():
        base = next(kind for kind in type(module).__mro__ if kind.__module__[:8] == "tinydnn.")
        try:
            if base.__name__ not in LAYERS | _MODELS:
                raise _Unfit(f"it is built on {base.__name__}")
            _adapt_module(module, registries)
            _adapt_layer(module, base)
        except (_Unfit, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise Unreadable(
                f"holds a {type(module).__name__} that tinydnn cannot take over from PyTorch "
                f"({error}). {STATE_DICT_INSTEAD}"
            ) from None


class _Unfit(Exception):
    """Why a layer of ours would not do what the saved one did."""


def _adapt_module(module: nn.Module, registries: dict[int, tuple[object, Registry]]) -> None:
    state = vars(module)
    state.pop("_backend", None)
    if not state.pop("_is_full_backward_hook", None) and state.get("_backward_hooks"):
        raise _Unfit("it has a hook from register_backward_hook")
    for name, value in vars(nn.Module()).items():
        if name not in REGISTRIES:
            state.setdefault(name, value)
        elif type(members := state[name]) in (dict, OrderedDict):
            setattr(
                module, name, registries.setdefault(id(members), (members, Registry(members)))[1]
            )


def _adapt_layer(module: Any, base: type) -> None:
    state, name = vars(module), base.__name__
    settings = inspect.signature(base).parameters
    for kind, neutral in _NEUTRAL.items():
        for key, value in neutral.items() if kind in name else ():
            found = value if key in settings else _stored(module, key, value)
            if not isinstance(found, (type(None), bool, int, float, str)) or found != value:
                raise _Unfit(f"tinydnn's {name} has no {key}")
    if issubclass(base, Stateless):
        _adapt_stateless(module, base, settings)
        return
    for key in _ADDED_LATER:
        if key in settings and not (key == "batch_first" and name.endswith("Layer")):
            state.setdefault(key, settings[key].default)
    for start, adjust in _ADJUSTMENTS.items():
        if name.startswith(start):
            adjust(module, name)
            return


def _stored(module: nn.Module, key: str, default: object) -> Any:
    """What the file gave the module, without asking its class."""
    state = vars(module)
    places = state, *(state[name] for name in REGISTRIES)
    return next((place[key] for place in places if key in place), default)


def _adapt_stateless(module: nn.Module, base: type, settings: Any) -> None:
    """These are cheap to make, so a new one shows what is missing."""
    state, absent = vars(module), object()
    if base is nn.PairwiseDistance:
        state["p"] = state["norm"]
    given = {key: _stored(module, key, absent) for key in settings}
    given = {key: value for key, value in given.items() if value is not absent}
    for key, value in vars(base(**given)).items():
        if _stored(module, key, absent) is absent:
            state[key] = value
    for key in given:
        if isinstance(getattr(base, key, None), property):
            del state[key]


def _convolution(module: Any, name: str) -> None:
    state = vars(module)
    pad = state.pop("_reversed_padding_repeated_twice", None)
    if module.padding_mode != "zeros":
        if "Transpose" in name:
            raise _Unfit(f"tinydnn's {name} pads only with zeros")
        if pad is None:
            raise _Unfit(f"padding_mode {module.padding_mode!r} had another meaning then")
        if tuple(pad) != tuple(module._reversed_padding_repeated_twice):
            module._reversed_padding_repeated_twice = pad


def _recurrent(module: Any, name: str) -> None:
    state = vars(module)
    if name == "RNNCell":
        module.mode = f"RNN_{module.nonlinearity.upper()}"
    elif not name.endswith("Cell"):
        module._directions = ("", "_reverse")[: 1 + module.bidirectional]
        if state.pop("_all_weights") != module._all_weights:
            raise _Unfit("its weights were renamed")
        for key in ("_flat_weights", "_flat_weights_names", "_flat_weight_refs", "_data_ptrs"):
            state.pop(key, None)


def _parameters(module: Any, name: str) -> None:
    state = vars(module)
    count = state.pop("_size", len(state.get("_keys", module._parameters)))
    if count != len(module._parameters) or set(module._keys) != set(module._parameters):
        raise _Unfit("it holds more than parameters")


def _attention(module: Any, name: str) -> None:
    if "kdim" not in vars(module):  # the first version had one weight for all three projections
        module.kdim = module.vdim = module.embed_dim
    for part in ("in", "q", "k", "v"):
        module._parameters.setdefault(f"{part}_proj_weight", None)
    for key in ("bias_k", "bias_v"):  # the class's defaults would hide these
        vars(module)[key] = _stored(module, key, None)


def _transformer(module: Any, name: str) -> None:
    if name.endswith("Layer") and not hasattr(module, "activation"):
        module.activation = functional.relu


def _rms_norm(module: Any, name: str) -> None:
    if not hasattr(module, "bias"):
        module.register_parameter("bias", None)


_ADJUSTMENTS: dict[str | tuple[str, ...], Callable[[Any, str], None]] = {
    "Conv": _convolution,
    ("RNN", "GRU", "LSTM"): _recurrent,
    "Parameter": _parameters,
    "MultiheadAttention": _attention,
    "Transformer": _transformer,
    "RMSNorm": _rms_norm,
}
