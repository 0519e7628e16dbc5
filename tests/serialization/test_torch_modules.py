"""A whole module that PyTorch saved computes what it did there, or is refused."""

import io
import pickle
import re
import sys
import types

import numpy as np
import pytest
from torch_files import Opcodes, WithState, parameter, tensor, zipped

import tinydnn as td
from tinydnn import nn
from tinydnn.serialization import _torch_modules, safe_globals

SIGNAL, IMAGE, VOLUME, TOKENS = (2, 4, 6), (2, 4, 6, 6), (2, 4, 4, 4, 4), "tokens"
ENCODING = "TransformerEncoderLayer(6, 2, 8, 0.0, 'gelu', batch_first=True, norm_first=True)"
DECODING = "TransformerDecoderLayer(6, 2, 8, 0.0, torch.tanh, bias=False)"
# For each list of inputs, the layers that take them. A shape stands for random numbers.
CASES = {
    (SIGNAL,): [
        "Identity()", "Linear(6, 2)", "Linear(6, 2, False)", "ELU(0.3)", "GELU('tanh')",
        "Hardsigmoid()", "Hardswish()", "Hardtanh(-0.2, 0.3)", "LeakyReLU(0.3)", "LogSigmoid()",
        "LogSoftmax(1)", "Mish()", "ReLU()", "ReLU6()", "SiLU()", "Sigmoid()", "Softmax(2)",
        "Softplus(2, 1)", "Tanh()", "Sequential(Linear(6, 3), ReLU(True))",
        "Conv1d(4, 2, 3, padding='same', padding_mode='circular')", "ConvTranspose1d(4, 2, 3, 2)",
        "AdaptiveAvgPool1d(4)", "AdaptiveMaxPool1d(4)", "AvgPool1d(3, 2, 1, True, False)",
        "MaxPool1d(2, 1, 1, 2)", "BatchNorm1d(4, 0.1, None)", "BatchNorm1d(4, affine=False)",
        "GroupNorm(2, 4, 0.1)", "LayerNorm(6, 0.1, bias=False)", "RMSNorm([4, 6], 0.1)",
        "Dropout(1.0)", "Dropout1d(1.0)", "Flatten(0, 1)", "Unflatten(2, (3, 2))",
        "RNN(6, 3, 2, 'relu', bidirectional=True)", "GRU(6, 3, bias=False, batch_first=True)",
        "LSTM(6, 3, 2, bidirectional=True)", ENCODING,
        f"TransformerEncoder({ENCODING}, 2, LayerNorm(6), False)",
        "CELU(0.3)", "GLU(1)", "SELU()", "Hardshrink(2)", "PReLU(4, 0.4)", "RReLU(0.3, 0.3)",
        "Softmin(1)", "Softshrink(2)", "Softsign()", "Tanhshrink()", "Threshold(1, -2)",
        "AlphaDropout(0.0)", "FeatureAlphaDropout(0.0)", "InstanceNorm1d(4, 0.1, 0.5, True, True)",
        "LocalResponseNorm(3, 0.5, 0.6, 2)", "CircularPad1d((1, 2))", "ConstantPad1d(1, 3.0)",
        "ReflectionPad1d(2)", "ReplicationPad1d((0, 2))", "ZeroPad1d(1)", "Fold((3, 4), 2)",
        "AdaptiveMaxPool1d(4, True)", "utils.weight_norm(Linear(6, 2))",
    ],
    (IMAGE,): [
        "Conv2d(4, 6, (3, 2), 2, 1, 2, 2)",
        "Conv2d(4, 2, 3, padding=(1, 2), padding_mode='reflect')",
        "ConvTranspose2d(4, 2, 3, 2, 1, 1, 2, False, 2)", "AdaptiveAvgPool2d((None, 4))",
        "AdaptiveMaxPool2d(4)", "AvgPool2d(3, divisor_override=2)", "AvgPool2d(2)",
        "MaxPool2d(4, ceil_mode=True, return_indices=True)", "Dropout2d(1.0)",
        "BatchNorm2d(4, momentum=0.5)", "BatchNorm2d(4, track_running_stats=False)",
        "Upsample(scale_factor=1.5, mode='bilinear', align_corners=True)", "Upsample((4, 9))",
        "ReflectionPad2d((1, 2, 0, 3))", "ZeroPad2d((1, -1, 0, 2))",
        "ChannelShuffle(2)", "CircularPad2d(1)", "ConstantPad2d((1, 0, 2, 0), 3.0)", "Softmax2d()",
        "InstanceNorm2d(4)", "PixelShuffle(2)", "PixelUnshuffle(3)", "ReplicationPad2d(1)",
        "Unfold(2, 2, 1, 3)", "UpsamplingBilinear2d(9)", "UpsamplingNearest2d(scale_factor=2)",
        "Upsample(scale_factor=1.3, mode='bilinear', recompute_scale_factor=True)",
    ],
    (VOLUME,): [
        "Conv3d(4, 2, 3, 2, (1, 0, 2), padding_mode='replicate')", "ConvTranspose3d(4, 2, 2, 2)",
        "AdaptiveAvgPool3d(3)", "AdaptiveMaxPool3d(3)", "AvgPool3d(2, divisor_override=3)",
        "MaxPool3d(3, 2, 1)", "BatchNorm3d(4)", "InstanceNorm3d(4, affine=True)", "Dropout3d(1.0)",
        "CircularPad3d(1)", "ConstantPad3d(1, 3.0)", "ReflectionPad3d(1)", "ReplicationPad3d(1)",
        "ZeroPad3d(1)",
    ],
    ((2, 6),): ["RNNCell(6, 3, nonlinearity='relu')", "GRUCell(6, 3)", "LSTMCell(6, 3, False)"],
    (TOKENS,): [
        "Embedding(6, 3, 1, 1.0, 1.0)", "Embedding(6, 3, scale_grad_by_freq=True)",
        "EmbeddingBag(6, 3, mode='max', padding_idx=2)", "EmbeddingBag(6, 3, 0.5, 1.0)",
    ],
    (SIGNAL, SIGNAL): [
        DECODING, f"TransformerDecoder({DECODING}, 2)",
        "Transformer(6, 2, 1, 1, 8, 0.0, batch_first=True)", "MSELoss(reduction='sum')",
        "L1Loss(reduction='none')", "SmoothL1Loss(beta=0.3)", "HuberLoss(delta=0.3)",
        "KLDivLoss(reduction='batchmean', log_target=True)", "CosineSimilarity(2, 0.1)",
        "BCEWithLogitsLoss(torch.rand(6), pos_weight=torch.rand(6))", "PairwiseDistance(1, 0.1)",
        "Bilinear(6, 6, 2)", "SoftMarginLoss()",
    ],
    ((6,), "signs"): ["HingeEmbeddingLoss(2.0)"],
    ((6,), (6,), "signs"): ["MarginRankingLoss(2.0)"],
    ((6, 2), (6, 2), "signs"): ["CosineEmbeddingLoss(0.3)"],
    ((6, 6), "classes"): ["MultiMarginLoss(2, 0.5, torch.rand(6))"],
    (SIGNAL, SIGNAL, "chances"): ["GaussianNLLLoss(full=True, eps=0.3)"],
    ("chances", "chances"): [
        "BCELoss(torch.rand(6))", "MultiLabelSoftMarginLoss(torch.rand(6))",
        "PoissonNLLLoss(False, eps=0.1)",
    ],
    ((2, 6, 4), TOKENS): [
        "NLLLoss(ignore_index=2)", "CrossEntropyLoss(torch.rand(6), label_smoothing=0.2)",
    ],
    ((1, 1, 2, 4), "places"): ["MaxUnpool2d(2)"],
    ((1, 1, 8), "places in a row"): ["MaxUnpool1d(4)"],
    ((1, 1, 2, 2, 2), "places in a cube"): ["MaxUnpool3d(2)"],
    (SIGNAL, SIGNAL, SIGNAL): [
        "MultiheadAttention(6, 2, batch_first=True)", "MultiheadAttention(6, 2, 0.0, True, True)",
        "MultiheadAttention(6, 2, add_zero_attn=True)", "TripletMarginLoss(2.0, 1, swap=True)",
        "TripletMarginWithDistanceLoss(distance_function=CosineSimilarity(), margin=2.0)",
        "TripletMarginWithDistanceLoss()",
    ],
    (SIGNAL, (3, 4, 2), (3, 4, 5)): ["MultiheadAttention(6, 3, bias=False, kdim=2, vdim=5)"],
}  # fmt: skip
CONTAINERS = {"Module", "ModuleList", "ModuleDict", "ParameterList", "ParameterDict"}


every_case = pytest.mark.parametrize(
    ("text", "inputs"),
    [pytest.param(text, inputs, id=text) for inputs, texts in CASES.items() for text in texts],
)


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


def made(lib, text):
    return eval(text, {name: getattr(lib.nn, name) for name in dir(lib.nn)} | {"torch": lib})


def taken_over(torch, value, **options):
    torch.save(value, file := io.BytesIO(), **options)
    return td.load(io.BytesIO(file.getvalue()), weights_only=False)


def flattened(value):
    return [each for part in value for each in flattened(part)] if type(value) is tuple else [value]


def behaviour(lib, layer, inputs):
    """Its results in both modes, its gradients, and its state afterwards."""
    random = np.random.default_rng(0)
    special = {
        TOKENS: random.integers(0, 6, (2, 4)),
        "chances": random.random(SIGNAL, np.float32),
        "places": np.arange(0, 32, 4).reshape(1, 1, 2, 4),
        "places in a row": np.arange(0, 32, 4).reshape(1, 1, 8),
        "places in a cube": np.arange(0, 32, 4).reshape(1, 1, 2, 2, 2),
        "signs": np.array([1, -1, -1] * 2, np.float32),
        "classes": random.integers(0, 6, 6),
    }
    arrays = [special[n] if n in special else random.normal(0, 3, n).astype("f4") for n in inputs]
    found = []
    for training in (True, False):
        results = flattened(layer.train(training)(*map(lib.tensor, arrays)))
        if results[0].requires_grad:
            results[0].sin().sum().backward()
        found += results
    found += [*(each.grad for each in layer.parameters()), *layer.state_dict().values()]
    return [each.detach().numpy() for each in found]


def assert_same_behaviour(torch, ours, theirs, inputs):
    assert list(ours.state_dict()) == list(theirs.state_dict())
    pairs = zip(behaviour(td, ours, inputs), behaviour(torch, theirs, inputs), strict=True)
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4, strict=True)


def test_every_layer_that_is_taken_over_has_a_case():
    names = {text.partition("(")[0] for texts in CASES.values() for text in texts}
    assert names - {"utils.weight_norm"} | CONTAINERS == _torch_modules.LAYERS


@pytest.mark.filterwarnings("ignore:.*weight_norm. is deprecated")
@every_case
def test_a_layer_from_pytorch(text, inputs, torch):
    theirs, fresh = made(torch, text), made(td, text)
    ours = taken_over(torch, theirs)
    assert type(ours) is type(fresh)
    assert [name for name in vars(fresh) if not hasattr(ours, name)] == []
    assert repr(ours).partition("(")[0] == type(fresh).__name__
    assert_same_behaviour(torch, ours, theirs, inputs)


@every_case
def test_the_same_layer_of_ours_survives_a_save(text, inputs):
    before = made(td, text)
    td.save(before, file := io.BytesIO())
    assert not re.search(rb"tinydnn[\w.]*\._", file.getvalue())  # no private path is promised
    after = td.load(io.BytesIO(file.getvalue()), weights_only=False)
    pairs = zip(behaviour(td, after, inputs), behaviour(td, before, inputs), strict=True)
    assert all(np.array_equal(*pair, equal_nan=True) for pair in pairs)


SOURCE = """
class Scaled(nn.Linear):
    def forward(self, x):
        return super().forward(x) * self.scale

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([Scaled(6, 6), nn.Linear(6, 6)])
        self.layers[0].scale, self.layers[1].weight = 3, self.layers[0].weight
        self.named = nn.ModuleDict({"z": nn.Tanh(), "a": nn.LayerNorm(6)})
        self.shifts = nn.ParameterList([torch.rand(6), torch.rand(6)])
        self.gains = nn.ParameterDict({"z": torch.rand(6), "a": torch.rand(1)})
        self.register_buffer("offset", torch.rand(6), persistent=False)
        self.activation = nn.functional.logsigmoid
        self.layers[1].register_forward_hook(halve)

    def forward(self, x):
        for layer, shift, gain in zip(self.layers, self.shifts, self.gains.values()):
            x = self.activation(layer(x) + shift) * gain
        for layer in self.named.values():
            x = layer(x)
        return x + self.offset

def halve(module, inputs, output):
    return output / 2
"""


def define(lib, monkeypatch):
    """The same source on either library, as when a script runs under the launcher."""
    monkeypatch.setitem(sys.modules, "script", script := types.ModuleType("script"))
    vars(script).update(torch=lib, nn=lib.nn)
    exec(SOURCE, vars(script))
    return script


@pytest.mark.filterwarnings("ignore:Couldn't retrieve source code")
@pytest.mark.parametrize("new_format", [True, False])
@pytest.mark.parametrize("weights_only", [True, False])
def test_a_users_model_from_pytorch(weights_only, new_format, torch, monkeypatch, tmp_path):
    theirs, path = define(torch, monkeypatch).Net(), tmp_path / "model.pt"
    torch.save(theirs, path, _use_new_zipfile_serialization=new_format)
    with pytest.raises(RuntimeError, match=r"Net, which in this process is built on PyTorch's"):
        td.load(path, weights_only=False)
    script = define(td, monkeypatch)
    safe = [script.Net, script.Scaled, script.halve, nn.functional.logsigmoid]
    safe += [getattr(nn, name) for name in (*CONTAINERS, "Linear", "Tanh", "LayerNorm")]
    with safe_globals(safe if weights_only else []):
        ours = td.load(path, weights_only=weights_only)
    assert ours.layers[0].weight is ours.layers[1].weight
    assert_same_behaviour(torch, ours, theirs, [SIGNAL])
    td.save(ours, path)
    assert td.equal(td.load(path, weights_only=False)(td.ones(6)), ours(td.ones(6)))


@pytest.mark.parametrize("name", sorted(_torch_modules.OPTIMIZERS))
def test_a_whole_optimizer_from_pytorch(name, torch):
    def step(weight, optimizer):
        optimizer.zero_grad()
        weight.sin().sum().backward()
        optimizer.step()
        return weight.tolist()

    weight = torch.nn.Parameter(torch.rand(3))
    theirs = weight, getattr(torch.optim, name)([weight], 0.1, weight_decay=0.5)
    step(*theirs)
    ours = taken_over(torch, theirs)
    assert type(ours[1]) is getattr(td.optim, name)
    np.testing.assert_allclose(step(*ours), step(*theirs), rtol=1e-5)


@pytest.mark.parametrize("name", ["BasicBlock", "Bottleneck", "VGG"])
def test_a_model_from_pytorchs_torchvision(name, torch):
    models = pytest.importorskip("torchvision.models")
    if name == "VGG":
        with torch.device("meta"):  # since its classifier is huge
            theirs = models.VGG(torch.nn.Identity())
        theirs.features, theirs.classifier = torch.nn.Conv2d(3, 1, 3), torch.nn.Linear(49, 2)
    else:
        theirs = models.ResNet(getattr(models.resnet, name), [1, 1, 1, 1], 2)
    ours, images = taken_over(torch, theirs.eval()), torch.rand(1, 3, 16, 16)
    assert type(ours).__module__.startswith("tinydnn.vision.")
    expected = theirs(images).detach().numpy()
    np.testing.assert_allclose(ours(td.as_tensor(images)).detach(), expected, atol=1e-5)


def test_a_dataset_from_pytorch(torch):
    data = torch.utils.data
    whole = data.TensorDataset(torch.arange(4))
    ours = taken_over(torch, data.ConcatDataset([whole, data.Subset(whole, [3, 1])]))
    assert [x.item() for (x,) in td.utils.data.DataLoader(ours)] == [0, 1, 2, 3, 3, 1]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_what_would_act_differently_than_in_pytorch_is_refused(torch):
    hooked, clipped = torch.nn.Tanh(), torch.nn.ReLU6()
    hooked.register_backward_hook(print)
    clipped.max_val = 1
    for value in [
        hooked,
        clipped,
        torch.nn.ParameterList([1]),
        torch.nn.LSTM(2, 2, proj_size=1),
        torch.nn.LazyLinear(2),
        torch.nn.utils.spectral_norm(torch.nn.Linear(2, 2)),
        torch.optim.lr_scheduler.StepLR(torch.optim.SGD([torch.ones(1)]), 1),
    ]:
        with pytest.raises(RuntimeError, match=r"cannot take over from PyTorch.*state_dict"):
            taken_over(torch, value)


def test_a_layer_needs_permission_and_may_lack_what_later_versions_added():
    weight = parameter(tensor(np.full((1, 1, 1), 2, np.float32)))
    state = {"_parameters": {"weight": weight, "bias": None}, "_buffers": {}, "_modules": {}}
    state |= {"kernel_size": (1,), "stride": (2,), "padding": (0,), "dilation": (1,), "groups": 1}
    empty = Opcodes(b"ctorch.nn.modules.conv\nConv1d\n)\x81q\xff")
    data = zipped(WithState(empty, state))
    with pytest.raises(pickle.UnpicklingError, match=r"safe_globals\(\[tinydnn.nn.Conv1d\]\)"):
        td.load(io.BytesIO(data))
    layer = td.load(io.BytesIO(data), weights_only=False)
    assert layer(td.arange(3.0).view(1, 3)).tolist() == [[0, 4]]
