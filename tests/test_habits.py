"""What real PyTorch programs do, beyond single ops."""

import math

import numpy as np
import pytest
from records.case import F, T, using

import tinydnn
from tinydnn import nn
from tinydnn.distributions import Categorical, Normal, kl_divergence
from tinydnn.nn.utils.rnn import pack_padded_sequence, pack_sequence, pad_packed_sequence


def values(*shape):
    """The same float64 numbers for every library."""
    return T.tensor(np.random.default_rng(shape).normal(size=shape))


def filled(module):
    for index, param in enumerate(module.double().parameters()):
        param.data.copy_(values(*param.shape) / (2 + index % 5))
    return module


def with_gradients(module, *results):
    sum(each.square().sum() for each in results).backward()
    return [*results, *(param.grad for param in module.parameters())]


def transformer(**settings):
    model = filled(T.nn.Transformer(4, 2, 2, 2, 6, 0.0, batch_first=True, **settings))
    padding = T.tensor([[False] * 5, [False] * 3 + [True] * 2])
    causal = model.generate_square_subsequent_mask(3, dtype=T.float64)
    output = model(
        values(2, 5, 4), values(2, 3, 4), tgt_mask=causal, memory_key_padding_mask=padding
    )
    return [*with_gradients(model, output), *model.state_dict().values()]


def transformer_with_norms_first():
    return transformer(norm_first=True, bias=False, activation="gelu")


def packed_lstm():
    model, rnn = filled(T.nn.LSTM(3, 2, 2, batch_first=True, bidirectional=True)), T.nn.utils.rnn
    packed = rnn.pack_padded_sequence(values(3, 7, 3), [2, 6, 1], True, enforce_sorted=False)
    output, state = model(packed, (values(4, 3, 2), -values(4, 3, 2)))
    padded, lengths = rnn.pad_packed_sequence(output, True, -1.0, total_length=8)
    return [*with_gradients(model, padded, *state), *packed, lengths]


def decoder_that_restores_an_odd_size():
    images, model = values(2, 3, 7, 9), filled(T.nn.ConvTranspose2d(3, 2, 3, 2, 1))
    unpooled = T.nn.MaxUnpool2d(2)(*F.max_pool2d(images, 2, return_indices=True), images.shape)
    return with_gradients(model, model(unpooled, output_size=(14, 17)))


def distributions():
    x, kinds = values(3, 4), T.distributions
    normal, choices = kinds.Normal(x, x[0].exp()), kinds.Categorical(x.exp())
    return [
        *(normal.log_prob(-x), normal.entropy(), normal.variance),
        kinds.kl_divergence(normal, kinds.Normal(x[1], 2)),
        *(choices.log_prob(T.tensor([[0, 3, 1], [2, 2, 0]])), choices.entropy()),
        kinds.Categorical(logits=x.masked_fill(x > 1, -math.inf)).entropy(),
    ]


def histograms():
    x = values(9, 8)
    return [
        *T.histogram(x, density=True),
        *T.histogram(x, 4, range=(-1, 1)),
        *T.histogram(x[0, 0], 3),
    ]


def scalars_and_empty_tensors():
    scalar, zero = values(1)[0], T.tensor(0)
    return [
        *(scalar.gather(0, zero), scalar.gather(0, zero.view(1)), values(3).gather(0, zero)),
        *(scalar.index_select(0, zero.view(1)), values(0, 2).median(), reversed(scalar)),
    ]


def rarer_spellings():
    return [
        T.logspace(-3, 0, 5, dtype=T.float64),
        T.tensor([2, 3]).prod(dtype=T.float64),
        reversed(values(3, 2)),
        np.transpose(values(3, 2), (1, 0)),
        values(3).add_(-0.1, values(3).exp()),
        T.nn.Embedding.from_pretrained(values(3, 2), False, 1)(T.tensor([1, 2])),
    ]


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore:__array_wrap__:DeprecationWarning")
@pytest.mark.parametrize(
    "habit",
    [
        transformer,
        transformer_with_norms_first,
        packed_lstm,
        decoder_that_restores_an_odd_size,
        distributions,
        histograms,
        scalars_and_empty_tensors,
        rarer_spellings,
    ],
)
def test_results_match_pytorch(habit):
    with using(pytest.importorskip("torch")):
        expected = habit()
    for ours, theirs in zip(habit(), expected, strict=True):
        ours, theirs = ours.detach().numpy(), theirs.detach().numpy()
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-9, strict=True)


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_a_packed_batch_gives_what_each_sequence_gives_alone(kind, backend):
    model = kind(3, 4, 2, bidirectional=True)
    sequences = [tinydnn.randn(length, 3) for length in (4, 9, 1, 4)]
    padded, lengths = pad_packed_sequence(model(pack_sequence(sequences, False))[0], True)
    assert lengths.tolist() == [4, 9, 1, 4]
    for row, sequence in zip(padded, sequences, strict=True):
        assert row[: len(sequence)].allclose(model(sequence)[0], atol=1e-6)
        assert not row[len(sequence) :].any()


def test_a_causal_decoder_does_not_see_later_positions():
    model = nn.Transformer(4, 2, 1, 1, 8).eval()
    source, target = tinydnn.randn(3, 2, 4), tinydnn.randn(5, 2, 4)
    whole = model(source, target, tgt_mask=model.generate_square_subsequent_mask(5))
    assert whole[:2].allclose(model(source, target[:2], tgt_is_causal=True), atol=1e-5)


def test_samples_follow_their_distributions():
    loc = tinydnn.tensor([1.0, -2.0], requires_grad=True)
    drawn = Normal(loc, 0.5).rsample((4000,))
    drawn.mean(0).sum().backward()
    assert drawn.mean(0).allclose(loc, atol=0.05) and abs(drawn[:, 0].std() - 0.5) < 0.05
    assert loc.grad.allclose(tinydnn.ones(2)) and not Normal(loc, 1).sample().requires_grad
    choices = Categorical(tinydnn.tensor([[1.0, 3.0], [0.0, 1.0]])).sample((4000,))
    assert choices.float().mean(0).allclose(tinydnn.tensor([0.75, 1]), atol=0.03)


def test_device_boilerplate_passes():
    tinydnn.set_default_device("cpu")
    tinydnn.set_float32_matmul_precision("high")
    tinydnn.use_deterministic_algorithms(True)
    assert tinydnn.random.manual_seed(1).device == tinydnn.get_default_device()
    assert not (tinydnn.mps.is_available() or tinydnn.backends.cuda.matmul.allow_tf32)
    assert tinydnn.ones(2, pin_memory=True).tolist() == [1, 1]
    assert nn.Linear(1, 1).type(tinydnn.DoubleTensor).weight.dtype is tinydnn.float64


def test_print_options_change_the_repr(python):
    printed = python(
        "import tinydnn as T; T.set_printoptions(2, threshold=3, edgeitems=1, sci_mode=False);"
        "print(T.tensor([1e-6, 1, 2, 3.256]))"
    )
    assert printed == "tensor([0.00, ..., 3.26])\n"


SQUARE = tinydnn.ones(3, 3)
COIN = Categorical(SQUARE)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: pack_padded_sequence(SQUARE, [1, 2, 3]), RuntimeError, "enforce_sorted=False"),
        (lambda: pack_padded_sequence(SQUARE, [4, 2, 1]), RuntimeError, "from 1 to 3"),
        (lambda: pack_padded_sequence(SQUARE, [2, 1]), RuntimeError, "expected 3 lengths"),
        (lambda: pad_packed_sequence(pack_sequence(SQUARE), total_length=2), ValueError, "longest"),
        (lambda: nn.ConvTranspose1d(3, 1, 2, 2)(SQUARE, [9]), ValueError, "can be 6 to 7"),
        (lambda: F.max_unpool2d(SQUARE, SQUARE.long(), 2), RuntimeError, "max_unpool2d"),
        (lambda: tinydnn.linalg.norm(SQUARE, 3), RuntimeError, "matrix norm"),
        (lambda: tinydnn.histogram(SQUARE / 0), RuntimeError, "not finite"),
        (lambda: Normal(SQUARE, 0), ValueError, "positive"),
        (lambda: Categorical(SQUARE * 0), ValueError, "probability of nan"),
        (lambda: kl_divergence(COIN, Normal(0, 1)), NotImplementedError, "lacks"),
        (lambda: tinydnn.set_default_device("cuda"), RuntimeError, "CPU only"),
        (lambda: tinydnn.set_float32_matmul_precision("low"), ValueError, "'low'"),
    ],
)
def test_misuse_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()
