"""The less common layers, losses and arguments."""

import numpy as np
import pytest
from beside_pytorch import assert_like_pytorch, normal
from records.case import outputs

import tinydnn as td
import tinydnn.nn.functional as F
from tinydnn import nn

LINES, IMAGES, VOLUMES = (3, 4, 6), (3, 4, 6, 8), (2, 4, 5, 6, 4)
TRACKING = {"affine": True, "track_running_stats": True}
LAYERS = [
    ("Conv3d", (4, 6, 3), {"padding": (1, 2, 0), "padding_mode": "circular", "groups": 2}, VOLUMES),
    ("ConvTranspose3d", (4, 2, 3, 2, 1, 1), {}, VOLUMES),
    ("BatchNorm3d", (4,), {"bias": False}, VOLUMES),
    ("InstanceNorm1d", (4,), {}, LINES[1:]),
    ("InstanceNorm2d", (4,), TRACKING, IMAGES),
    ("InstanceNorm3d", (4,), {"affine": True}, VOLUMES),
    ("LocalResponseNorm", (2, 0.5), {}, LINES),
    ("MaxPool3d", (2,), {"return_indices": True}, VOLUMES),
    ("AvgPool3d", (3, 2, 1), {}, VOLUMES),
    ("AdaptiveAvgPool3d", (3,), {}, VOLUMES),
    ("AdaptiveMaxPool3d", (2, True), {}, VOLUMES),
    ("PReLU", (4,), {}, IMAGES),
    ("PReLU", (), {"init": -0.5}, (5,)),
    *((name, (), {}, IMAGES) for name in ["SELU", "GLU", "Softsign", "Tanhshrink", "Softmax2d"]),
    *((name, (0.5,), {}, LINES) for name in ("CELU", "Hardshrink", "Softshrink")),
    ("Softmin", (1,), {}, LINES),
    ("Threshold", (0.1, 20), {}, LINES),
    *((name, (2,), {}, IMAGES) for name in ("PixelShuffle", "PixelUnshuffle", "ChannelShuffle")),
    ("Unfold", ((2, 3), 2, 1, (1, 2)), {}, IMAGES),
    ("Fold", ((3, 4), 2), {}, LINES),
    ("UpsamplingNearest2d", (), {"scale_factor": 2.0}, IMAGES),
    ("UpsamplingBilinear2d", ((7, 5),), {}, IMAGES),
    *(
        (f"{kind}Pad{dims}d", (padding, 2.5)[: 1 + (kind == "Constant")], {}, shape)
        for kind in ("Zero", "Constant", "Reflection", "Replication", "Circular")
        for dims, shape in enumerate((LINES, IMAGES, VOLUMES), 1)
        for padding in (2, (1, 2, 0, 3, 1, 0)[: 2 * dims])
    ),
]
SHORTER_REPRS = ("MaxPool3d", "AvgPool3d", "AdaptiveMaxPool3d", "Threshold", "UpsamplingBilinear2d")


def twins(make):
    """A module from each library, in float64 and with one state."""
    torch = pytest.importorskip("torch")
    ours, theirs = (make(lib.nn).double() for lib in (td, torch))
    assert list(ours.state_dict()) == list(theirs.state_dict())
    theirs.load_state_dict({k: torch.tensor(v.numpy()) for k, v in ours.state_dict().items()})
    return ours, theirs


def assert_twins_agree(modules, *values, **settings):
    def run(F, *inputs):
        module, found = modules[not isinstance(inputs[0], td.Tensor)], []
        for training in (True, True, False):
            found += outputs(module.train(training)(*inputs, **settings))
        found = [each for each in found if each is not None]
        if trained := list(module.parameters()):
            sum(each.square().sum() for each in found).backward(retain_graph=True)
        return [*found, *(each.grad for each in trained), *module.buffers()]

    assert_like_pytorch(run, *values)


@pytest.mark.parametrize(("name", "args", "settings", "shape"), LAYERS, ids=str)
def test_state_results_and_reprs_match_pytorch(name, args, settings, shape):
    modules = twins(lambda nn: getattr(nn, name)(*args, **settings))
    assert_twins_agree(modules, normal(*shape))
    assert repr(modules[0]) == repr(modules[1]) or name in SHORTER_REPRS


A, B, C = (normal(6, 5, seed=seed) for seed in range(3))
SIGNS, CLASSES = np.where(C > 0, 1, -1), np.array([0, 4, 2, 2, 1, 3])


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize(
    ("name", "settings", "values"),
    [
        ("MarginRankingLoss", {"margin": 0.3}, (A, B, SIGNS)),
        ("HingeEmbeddingLoss", {"margin": 0.3}, (A, SIGNS)),
        ("CosineEmbeddingLoss", {"margin": 0.1}, (A, B, SIGNS[:, 0])),
        ("CosineEmbeddingLoss", {}, (A[0], B[0], np.array(1))),
        ("TripletMarginLoss", {"p": 1, "swap": True}, (A, B, C)),
        ("TripletMarginWithDistanceLoss", {"distance_function": lambda a, b: a * b}, (A, B, C)),
        ("SoftMarginLoss", {}, (A, SIGNS)),
        ("MultiLabelSoftMarginLoss", {}, (A, abs(B) % 1)),
        ("MultiMarginLoss", {"margin": 0.5}, (A, CLASSES)),
        ("MultiMarginLoss", {"p": 2}, (A[0], np.array(3))),
        ("PoissonNLLLoss", {"full": True}, (A, 3 * abs(B))),
        ("PoissonNLLLoss", {"log_input": False}, (abs(A), abs(B))),
        ("GaussianNLLLoss", {"full": True, "eps": 0.2}, (A, B, abs(C))),
        ("GaussianNLLLoss", {}, (A, B, abs(C[:, 0]))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_losses_match_pytorch(name, settings, values, reduction):
    modules = twins(lambda nn: getattr(nn, name)(**settings, reduction=reduction))
    assert_twins_agree(modules, *values)


@pytest.mark.filterwarnings("ignore:size_average and reduce")
@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_weights_and_positional_arguments_of_losses_match_pytorch(reduction):
    def run(F, a, b, classes):
        weight = b.detach().abs()
        return [
            *(f(a, b, reduction=reduction, weight=weight) for f in (F.mse_loss, F.l1_loss)),
            F.huber_loss(a, b, reduction, 0.5, weight),
            F.multi_margin_loss(a, classes, 1, 1.0, weight[0], None, None, reduction),
            F.cross_entropy(a, classes, None, None, 2, None, reduction, 0.1),
            F.smooth_l1_loss(a, b, False),
            F.mse_loss(a, b, True, False),
        ]

    assert_like_pytorch(run, A, B, CLASSES)


@pytest.mark.parametrize("need_weights", [True, False])
def test_extra_keys_of_attention_match_pytorch(need_weights):
    modules = twins(lambda nn: nn.MultiheadAttention(4, 2, 0.0, True, True, True))
    query, memory, padding = normal(5, 3, 4), normal(6, 3, 4), normal(3, 6) > 0
    assert_twins_agree(modules, query, memory, memory + 1, padding, need_weights=need_weights)


def test_functional_attention_matches_pytorch():
    def run(F, x, weight, bias, out, static, mask):
        common = (None, None, False, 0.0, out, bias[:4])
        apart = dict(
            zip(("q_proj_weight", "k_proj_weight", "v_proj_weight"), weight.chunk(3), strict=True)
        )
        attend = F.multi_head_attention_forward
        return [
            *attend(x, x, x, 4, 2, weight, bias, *common, attn_mask=mask, static_v=static),
            *attend(x[:1], x, x, 4, 2, None, bias, *common, use_separate_proj_weight=True, **apart),
        ]

    shapes = [(5, 3, 4), (12, 4), (12,), (4, 4), (6, 5, 2), (5, 5)]
    assert_like_pytorch(run, *(normal(*shape) for shape in shapes))


@pytest.mark.parametrize(
    ("make", "values"),
    [
        (lambda nn: nn.Bilinear(5, 3, 4), (normal(2, 6, 5), normal(2, 6, 3))),
        (lambda nn: nn.Embedding(5, 3, 1, None, 2.0, True), (CLASSES,)),
        (lambda nn: nn.EmbeddingBag(5, 3, 0.5, 1.0, False, "sum"), (CLASSES.reshape(2, 3),)),
        (lambda nn: nn.DataParallel(nn.Linear(5, 2), device_ids=[0, 1]), (A,)),
    ],
)
def test_layers_with_other_inputs_match_pytorch(make, values):
    assert_twins_agree(twins(make), *values)


@pytest.mark.parametrize("dims", [1, 3])
def test_unpooling_matches_pytorch(dims):
    def run(F, x):
        pooled = getattr(F, f"max_pool{dims}d")(x, 2, return_indices=True)
        return getattr(F, f"max_unpool{dims}d")(*pooled, 2, output_size=x.shape)

    assert_like_pytorch(run, normal(2, 3, *(5, 4, 6)[:dims]))


def test_dirac_matches_pytorch():
    torch = pytest.importorskip("torch")
    ours, theirs = (lib.nn.init.dirac_(lib.ones(6, 2, 3, 4), 2).tolist() for lib in (td, torch))
    assert ours == theirs


def test_sparse_weights_have_their_share_of_zeros_in_each_column():
    assert (nn.init.sparse_(td.empty(10, 7), 0.25) == 0).sum(0).tolist() == [3] * 7


@pytest.mark.parametrize("layer", [nn.AlphaDropout, nn.FeatureAlphaDropout])
def test_alpha_dropout_keeps_the_mean_and_the_variance(layer):
    x = td.randn(300, 300, 2)
    y = layer(0.3)(x)
    assert (y.mean().item(), y.var().item()) == pytest.approx((0, 1), abs=0.02)
    values, counts = y.unique(return_counts=True)
    dropped = y == values[counts.argmax()]
    assert dropped.float().mean().item() == pytest.approx(0.3, abs=0.01)
    assert dropped[..., 0].equal(dropped[..., 1]) == (layer is nn.FeatureAlphaDropout)
    assert layer().eval()(x) is x


@pytest.mark.parametrize("shape", [(9, 9, 2, 2, 2), (81, 2, 2, 2)], ids=str)
def test_dropout_of_volumes_drops_whole_channels(shape):
    assert nn.Dropout3d()(td.ones(shape)).sum((-1, -2, -3)).unique().tolist() == [0, 16]


def test_random_slopes_stay_in_their_range_and_reach_the_gradient():
    x = td.tensor([-1.0, 2.0]).repeat(500).requires_grad_()
    y = nn.RReLU(0.2, 0.4)(x)
    y.sum().backward()
    assert y.equal(x * x.grad) and y[1::2].equal(x[1::2])
    assert (x.grad[::2].min().item(), x.grad[::2].max().item()) == pytest.approx(
        (0.2, 0.4), abs=0.01
    )
    assert nn.RReLU(0.2, 0.4).eval()(x)[0].item() == pytest.approx(-0.3)


def test_hard_gumbel_samples_follow_the_logits_and_have_the_soft_gradient():
    logits, grads = td.tensor([0.1, 0.3, 0.6]).log().repeat(20_000, 1).requires_grad_(), []
    for hard in (False, True):
        td.manual_seed(0)
        y = F.gumbel_softmax(logits, 0.5, hard)
        grads += td.autograd.grad(y[:, 0].sum(), logits)
    assert y.unique().tolist() == [0, 1]
    assert y.mean(0).tolist() == pytest.approx([0.1, 0.3, 0.6], abs=0.012)
    assert grads[0].equal(grads[1]) and grads[0].any()


@pytest.mark.parametrize(
    "name", ["relu", "selu", "elu", "celu", "leaky_relu", "hardtanh", "threshold", "rrelu"]
)
def test_the_underscored_activations_work_in_place(name):
    x, settings = td.randn(20), (0.5, 3.0) * (name == "threshold")
    expected = getattr(F, name)(x, *settings)
    assert getattr(F, name + "_")(x, *settings) is x
    assert x.equal(expected)


def lazy_model():
    convolutions = nn.LazyConv2d(6, 3, groups=2), nn.LazyConvTranspose2d(4, kernel_size=2, groups=2)
    return nn.Sequential(*convolutions, nn.LazyBatchNorm2d(), nn.Flatten(), nn.LazyLinear(2))


def test_lazy_layers_become_ordinary_ones_that_an_earlier_optimizer_trains():
    model, x = lazy_model(), td.randn(3, 4, 5, 5)
    optimizer = td.optim.SGD(model.parameters(), 0.1)
    model(x).square().sum().backward()
    convolutions = nn.Conv2d(4, 6, 3, groups=2), nn.ConvTranspose2d(6, 4, 2, groups=2)
    ordinary = nn.Sequential(*convolutions, nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(64, 2))
    assert repr(model) == repr(ordinary)
    assert 0.1 < model[4].weight.max() <= 1 / 8 and model[4].bias.all()
    ordinary.load_state_dict(model.state_dict())
    optimizer.step()
    assert not model[0].weight.equal(ordinary[0].weight)
    loaded = lazy_model()
    loaded.load_state_dict(ordinary.state_dict())
    assert loaded(x).equal(ordinary(x))


def test_an_assigned_buffer_is_registered():
    model = nn.Module()
    model.kept, model.passing = nn.Buffer(td.ones(2)), nn.Buffer(td.ones(1), persistent=False)
    assert (list(model.double().state_dict()), model.passing.dtype) == (["kept"], td.float64)


def test_custom_layers_can_derive_from_the_private_bases():
    from tinydnn.nn.modules.conv import _ConvNd
    from tinydnn.nn.modules.loss import _Loss, _WeightedLoss
    from tinydnn.nn.modules.utils import _pair

    conv = _ConvNd(2, 6, _pair(3), _pair(1), _pair(0), _pair(1), False, _pair(0), 2, True, "zeros")
    assert (conv.weight.shape, conv._reversed_padding_repeated_twice) == ((6, 1, 3, 3), (0,) * 4)
    loss = _WeightedLoss(td.ones(2), False)
    assert (loss.reduction, list(loss.state_dict())) == ("sum", ["weight"])
    assert isinstance(nn.MSELoss(), _Loss) and isinstance(nn.NLLLoss(), _WeightedLoss)


def test_a_prefix_is_stripped_from_a_wrapped_models_state():
    state = nn.DataParallel(nn.BatchNorm1d(2)).state_dict()
    nn.modules.utils.consume_prefix_in_state_dict_if_present(state, "module.")
    assert list(state) == list(nn.BatchNorm1d(2).state_dict())


def test_clipping_in_two_steps_is_clipping():
    x = td.zeros(2, requires_grad=True)
    x.grad = td.tensor([3.0, 4.0])
    nn.utils.clip_grads_with_norm_([x], 1, nn.utils.get_total_norm([x.grad]))
    assert x.grad.tolist() == pytest.approx([0.6, 0.8])


def test_unpacking_undoes_packing():
    rnn, sequences = nn.utils.rnn, [[1], [2, 3, 4], [5, 6]]
    packed = rnn.pack_sequence([td.tensor(each) for each in sequences], enforce_sorted=False)
    assert [each.tolist() for each in rnn.unpack_sequence(packed)] == sequences


X = td.ones(2, 3, 4, 4)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (RuntimeError, "one for each channel", lambda: F.prelu(X, td.ones(4))),
        (RuntimeError, "two halves", lambda: F.glu(X, 1)),
        (RuntimeError, "not 2 by 2", lambda: F.pixel_shuffle(X, 2)),
        (RuntimeError, "does not divide", lambda: F.pixel_unshuffle(X, 3)),
        (RuntimeError, "fold: expected", lambda: F.fold(X[0], 4, 2)),
        (ValueError, "more than 1 value", lambda: F.instance_norm(X[..., :1, :1])),
        (ValueError, "5 channels", lambda: nn.InstanceNorm2d(5, affine=True)(X)),
        (ValueError, "must not be negative", lambda: F.gaussian_nll_loss(X, X, -X)),
        (ValueError, "padding_mode", lambda: nn.ConvTranspose2d(1, 1, 1, padding_mode="reflect")),
        (RuntimeError, "do not fit", lambda: F.bilinear(X, X, td.ones(2, 4, 5))),
    ],
)
def test_bad_arguments_are_named(error, message, call):
    with pytest.raises(error, match=message):
        call()
