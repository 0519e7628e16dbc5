"""The names and arguments of nn and optim, beside PyTorch's."""

import inspect
from importlib import import_module

import pytest

# For each module, what PyTorch has and we lack.
ABSENT = {
    "nn": """
        AdaptiveLogSoftmaxWithLoss Container CrossMapLRN2d CTCLoss FractionalMaxPool2d
        FractionalMaxPool3d LazyInstanceNorm1d LazyInstanceNorm2d LazyInstanceNorm3d
        LinearCrossEntropyLoss
        LinearCrossEntropyOptions LPPool1d LPPool2d LPPool3d MultiLabelMarginLoss NLLLoss2d
        SyncBatchNorm UninitializedBuffer UninitializedParameter factory_kwargs""",
    "nn.functional": """
        adaptive_max_pool1d_with_indices adaptive_max_pool2d_with_indices
        adaptive_max_pool3d_with_indices assert_int_or_pair conv_tbc ctc_loss fractional_max_pool2d
        fractional_max_pool2d_with_indices fractional_max_pool3d fractional_max_pool3d_with_indices
        grouped_mm linear_cross_entropy lp_pool1d lp_pool2d lp_pool3d max_pool1d_with_indices
        max_pool2d_with_indices max_pool3d_with_indices multilabel_margin_loss
        native_channel_shuffle pdist scaled_grouped_mm scaled_mm ScalingType SwizzleType""",
    "nn.attention": """
        activate_flash_attention_impl current_flash_attention_impl list_flash_attention_impls
        register_flash_attention_impl restore_flash_attention_impl""",
    "nn.init": "",
    "nn.utils": """
        convert_conv2d_weight_memory_format convert_conv3d_weight_memory_format fuse_conv_bn_eval
        fuse_conv_bn_weights fuse_linear_bn_eval fuse_linear_bn_weights skip_init""",
    "nn.utils.parametrizations": "orthogonal",
    "nn.utils.parametrize": "transfer_parametrizations_and_params",
    "nn.utils.rnn": "invert_permutation",
    "optim": "Adafactor ASGD Muon Rprop swap_in_optimizer_params_and_state",
    "optim.lr_scheduler": "",
    "optim.swa_utils": "",
}
# The arguments that we lack or place elsewhere, or whose default differs.
DIFFERENT = {
    "Hardtanh": "min_value max_value",
    "PoissonNLLLoss.forward": "log_input",
    "RMSNorm.forward": "x",
    "RNNBase": "mode input_size hidden_size num_layers bias batch_first dropout bidirectional "
    "proj_size device dtype",
    "RNNCellBase": "bias num_chunks device dtype",
    **{f"Transformer{part}": "activation" for part in ("", "EncoderLayer", "DecoderLayer")},
    **dict.fromkeys(("softmax", "log_softmax", "softmin"), "_stacklevel dtype"),
    "normalize": "out",
    "PackedSequence": "batch_sizes",
}


def public(path):
    module = import_module("torch." + path)
    names = getattr(module, "__all__", None) or [name for name in dir(module) if name[0] != "_"]
    found = {name: getattr(module, name) for name in names}
    return {
        name: value
        for name, value in found.items()
        if callable(value)
        and (
            value.__module__.startswith(("torch.nn", "torch.optim", "torch._C._nn"))
            or (inspect.isbuiltin(value) and value.__module__ == "torch")
            or "pool" in name
        )
    }


def arguments(function):
    """Each one's position and default. Empty if it has no signature that names them."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return {}
    return {
        each.name: (place if each.kind is not each.KEYWORD_ONLY else None, each.default)
        for place, each in enumerate(parameters)
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }


def differences(ours, theirs):
    found, given = [], arguments(ours)
    # ``legacy_reduction`` takes these two, and gives a loss's keyword-only arguments their places.
    legacy = {"size_average", "reduce"} & arguments(theirs).keys()
    for name, (place, default) in arguments(theirs).items():
        if name in legacy:
            continue
        if (
            name not in given
            or given[name][1] != default
            or (
                place is not None
                and given[name][0] != place
                and not (legacy and given[name][0] is None)
            )
        ):
            found.append(name)
    return " ".join(found)


@pytest.mark.parametrize("path", ABSENT)
def test_only_the_listed_names_of_pytorch_are_absent(path):
    pytest.importorskip("torch")
    ours = import_module("tinydnn." + path)
    assert {name for name in public(path) if not hasattr(ours, name)} == set(ABSENT[path].split())


def test_only_the_listed_arguments_differ_from_pytorchs():
    pytest.importorskip("torch")
    found = {}
    for path in ABSENT:
        for name, theirs in public(path).items():
            if ours := getattr(import_module("tinydnn." + path), name, None):
                if name.startswith("Lazy"):  # ours pass their arguments on to the ordinary layer
                    continue
                found[name] = differences(ours, theirs)
                if hasattr(theirs, "forward"):
                    found[name + ".forward"] = differences(ours.forward, theirs.forward)
    assert {name: names for name, names in found.items() if names} == DIFFERENT
