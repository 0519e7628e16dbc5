"""Layers as modules: their state, and how they compare with PyTorch's."""

import numpy as np
import pytest
from records.case import outputs

import tinydnn as td
from tinydnn import nn

IMAGES, SEQUENCES = (3, 4, 9, 8), (5, 3, 4)
LAYERS = [
    ("Conv1d", (4, 6, 3), {"padding": "same", "dilation": 2, "groups": 2}, (3, 4, 9)),
    ("Conv2d", (4, 6, (3, 2)), {"padding": 1, "padding_mode": "reflect", "stride": 2}, IMAGES),
    ("Conv2d", (4, 4, 3), {"groups": 4, "bias": False}, IMAGES[1:]),
    ("ConvTranspose1d", (4, 2, 3, 2, 1, 1), {}, (3, 4, 9)),
    ("ConvTranspose2d", (4, 6, 4, 2, 1), {"groups": 2}, IMAGES),
    ("MaxPool2d", (3, 2, 1), {"return_indices": True, "ceil_mode": True}, IMAGES),
    ("MaxPool1d", (2,), {}, (3, 4, 9)),
    ("AvgPool1d", (3, 2, 1), {"count_include_pad": False}, (3, 4, 9)),
    ("AvgPool2d", ((2, 3),), {"ceil_mode": True}, IMAGES),
    ("AdaptiveAvgPool1d", (4,), {}, (3, 4, 9)),
    ("AdaptiveAvgPool2d", ((None, 3),), {}, IMAGES),
    ("AdaptiveMaxPool1d", (1,), {}, (3, 4, 9)),
    ("AdaptiveMaxPool2d", (4,), {}, IMAGES),
    ("Upsample", (), {"scale_factor": 1.5}, IMAGES),
    ("Upsample", (), {"scale_factor": 1.7, "mode": "bilinear"}, IMAGES),
    ("Upsample", (20,), {"mode": "linear"}, (3, 4, 9)),
    ("BatchNorm1d", (4,), {"momentum": None}, (3, 4, 9)),
    ("BatchNorm1d", (4,), {"affine": False}, (6, 4)),
    ("BatchNorm2d", (4,), {"momentum": 0.3}, IMAGES),
    ("BatchNorm2d", (4,), {"track_running_stats": False}, (1, 4, 5, 6)),
    ("LayerNorm", ((9, 8),), {"bias": False}, IMAGES),
    ("GroupNorm", (2, 4), {}, IMAGES),
    ("RMSNorm", (8,), {}, IMAGES),
    ("RNN", (4, 6, 2, "relu"), {"bidirectional": True}, SEQUENCES),
    ("GRU", (4, 6, 2), {"bidirectional": True, "batch_first": True}, SEQUENCES),
    ("GRU", (4, 6), {"bias": False}, (5, 4)),
    ("LSTM", (4, 6, 3), {"bidirectional": True}, SEQUENCES),
    ("LSTM", (4, 6), {}, (1, 3, 4)),
    ("RNNCell", (4, 6), {}, (3, 4)),
    ("GRUCell", (4, 6), {}, (3, 4)),
    ("LSTMCell", (4, 6), {}, (4,)),
    ("TransformerEncoderLayer", (4, 2, 8, 0.0, "gelu"), {}, SEQUENCES),
    ("TransformerEncoderLayer", (4, 2, 8, 0.0), {"norm_first": True}, SEQUENCES),
    ("Flatten", (), {}, IMAGES),
    ("Unflatten", (1, (2, 2)), {}, IMAGES),
    ("ZeroPad2d", ((1, 0, 2, 1),), {}, IMAGES),
    ("ReflectionPad2d", (2,), {}, IMAGES),
]
layers = pytest.mark.parametrize(("name", "args", "settings", "shape"), LAYERS, ids=str)


def flat(result):
    return [each for part in outputs(result) for each in outputs(part)]


def exercise(lib, layer, shape, dtype="float32"):
    """What a layer computes and stores over two training steps and one in eval mode."""
    rng, found = np.random.default_rng(0), []
    for training in (True, True, False):
        x = lib.tensor(rng.normal(size=shape), dtype=getattr(lib, dtype), requires_grad=True)
        results = flat(layer.train(training)(x))
        sum((y * lib.tensor(rng.normal(size=y.shape))).sum() for y in results).backward()
        found += [*results, x.grad]
    found += [*(each.grad for each in layer.parameters()), *layer.buffers()]
    return [each.detach().double().numpy() for each in found]


def assert_all_close(ours, expected):
    for found, wanted in zip(ours, expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=5e-5, strict=True)


@layers
def test_float32_matches_float64(name, args, settings, shape):
    single, double = (getattr(nn, name)(*args, **settings) for _ in range(2))
    double.double().load_state_dict(single.state_dict())
    assert_all_close(exercise(td, single, shape), exercise(td, double, shape, "float64"))


@layers
def test_state_and_results_match_pytorch(name, args, settings, shape):
    torch = pytest.importorskip("torch")
    ours, theirs = (getattr(lib.nn, name)(*args, **settings) for lib in (td, torch))
    assert list(ours.state_dict()) == list(theirs.state_dict())
    theirs.load_state_dict({k: torch.tensor(v.numpy()) for k, v in ours.state_dict().items()})
    assert_all_close(exercise(td, ours, shape), exercise(torch, theirs, shape))


def test_batch_norm_moves_its_running_statistics_in_training_only(backend):
    norm, x = nn.BatchNorm1d(1, momentum=0.5), td.tensor([[1.0], [3.0]])
    norm(x)
    assert norm.eval()(x).view(-1).tolist() == pytest.approx([0, 2 / 1.5**0.5], abs=1e-4)
    assert [each.item() for each in norm.buffers()] == [1, 1.5, 1]


def test_a_convolutions_result_can_be_viewed_flat(backend):
    y = nn.Conv2d(2, 4, 3)(td.randn(3, 2, 6, 6)).relu() * 2
    assert y.view(3, -1).tolist() == y.detach().numpy().reshape(3, -1).tolist()
    assert td.ones_like(y).view(-1).sum().item() == y.numel()


@pytest.mark.parametrize("dtype", [td.float32, td.bfloat16], ids=str)
def test_dropout_keeps_the_mean_and_its_gradient_follows_the_mask(dtype):
    x = td.ones(200, 500, dtype=dtype).T.requires_grad_()
    dropout = nn.Dropout(0.75)
    y = dropout(x)
    y.sum().backward()
    assert (y.dtype, y.unique().tolist()) == (dtype, [0, 4])
    assert y.float().mean().item() == pytest.approx(1, abs=0.02)
    assert x.grad.equal(y)
    assert not dropout(x).equal(y)
    assert dropout.eval()(x) is x


def test_channel_dropout_drops_whole_channels():
    sums = nn.Dropout2d()(td.ones(10, 10, 3, 3)).sum((2, 3))
    assert sums.unique().tolist() == [0, 18]


def test_attention_ignores_masked_keys_and_weighs_the_rest():
    attention = nn.MultiheadAttention(4, 2, kdim=3, vdim=3, batch_first=True)
    query, keys = td.randn(2, 5, 4), td.randn(2, 6, 3)
    padding = (td.arange(6) >= 4).expand(2, 6)
    masked, weights = attention(query, keys, keys, padding)
    assert masked.allclose(attention(query, keys[:, :4], keys[:, :4])[0], atol=1e-6)
    assert weights[..., :4].sum(2).allclose(td.ones(2, 5))


def test_pretrained_embeddings_are_shared_and_frozen():
    vectors = td.randn(3, 2)
    table = nn.Embedding.from_pretrained(vectors, padding_idx=0)
    assert table(td.tensor([0, 2])).tolist() == vectors[[0, 2]].tolist()
    assert (table.weight.requires_grad, table.embedding_dim) == (False, 2)


def test_dicts_and_lists_register_their_members():
    model = nn.ModuleDict({"a": nn.Linear(1, 1, False), "b": nn.ParameterList([td.ones(1)])})
    model["c"] = nn.ParameterDict({"scale": td.ones(1)})
    assert list(model.state_dict()) == ["a.weight", "b.0", "c.scale"]
    del model["a"]
    assert (list(model), len(list(model.parameters()))) == (["b", "c"], 2)


@pytest.mark.parametrize(
    ("fill", "variance"),
    [
        (nn.init.xavier_uniform_, 2 / 2700),
        (nn.init.xavier_normal_, 2 / 2700),
        (nn.init.kaiming_uniform_, 2 / 900),
        (lambda w: nn.init.kaiming_normal_(w, mode="fan_out", nonlinearity="tanh"), 25 / 9 / 1800),
        (lambda w: nn.init.trunc_normal_(w[:20], a=-1, b=1), 0.2911),
    ],
)
def test_initial_weights_have_their_variance(fill, variance):
    assert fill(td.empty(200, 100, 3, 3)).var().item() == pytest.approx(variance, rel=0.03)


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_orthogonal_weights_keep_lengths(shape):
    weight = nn.init.orthogonal_(td.empty(shape), 2).numpy()
    np.testing.assert_allclose(np.linalg.svd(weight)[1], [2, 2, 2], rtol=1e-5)


def test_parameters_round_trip_through_a_vector():
    model = nn.Linear(2, 1)
    nn.utils.vector_to_parameters(td.arange(3.0), model.parameters())
    assert (model.weight.tolist(), model.bias.tolist()) == ([[0, 1]], [2])
    assert nn.utils.parameters_to_vector(model.parameters()).tolist() == [0, 1, 2]


def test_pad_sequence():
    padded = nn.utils.rnn.pad_sequence([td.tensor([1, 2]), td.tensor([3])], padding_value=-1)
    assert padded.tolist() == [[1, 3], [2, -1]]


@pytest.mark.parametrize("replacement", [True, False])
def test_multinomial_draws_in_proportion(replacement):
    draws = td.multinomial(td.tensor([1.0, 0, 3, 4]).expand(20_000, 4), 2, replacement)
    assert (draws[:, 0].bincount() / 20_000).tolist() == pytest.approx(
        [1 / 8, 0, 3 / 8, 1 / 2], abs=0.012
    )
    assert (draws[:, 0] == draws[:, 1]).any().item() == replacement
