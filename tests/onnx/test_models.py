"""Whole models, at batch and sequence sizes other than the example's."""

import math

import pytest
from exporting import Exported

import tinydnn
from tinydnn import nn, randint, randn
from tinydnn.nn import functional as F
from tinydnn.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

BATCH, BOTH, IMAGE = {0: "batch"}, {0: "batch", 1: "time"}, {0: "batch", 2: "height", 3: "width"}
SIZES = [(3, 7), (1, 1), (5, 12), (1, 4)]


def check(model, make, axes, sizes=SIZES, example=(2, 6), **options):
    exported = Exported(model, *make(*example), axes=axes, **options)
    if isinstance(model, nn.Module):
        model.eval()
    for size in sizes:
        exported.assert_agrees(*make(*size))
    return exported.ops


def trained(model, *inputs):
    """With statistics and norms' weights that are not the initial ones."""
    model(*inputs)
    for each in model.parameters():
        each.data += 0.05 * tinydnn.randn_like(each)
    return model


def test_an_mlp_is_gemms():
    model = nn.Sequential(nn.Linear(5, 8), nn.GELU(), nn.Dropout(), nn.Linear(8, 3), nn.Softmax(1))
    assert check(model, lambda b, _: [randn(b, 5)], [BATCH]) == ["Gemm", "Gelu", "Gemm", "Softmax"]


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        layers = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Hardswish(inplace=True), nn.MaxPool2d(2)
        self.features, self.head = nn.Sequential(*layers), nn.Linear(36, 10)

    def forward(self, x):
        x = self.features(x)
        return F.log_softmax(self.head(x.view(x.size(0), -1)), dim=1)


@pytest.mark.parametrize("batch", [1, 2])
def test_a_cnn_keeps_its_layers_and_its_batch(batch):
    model = trained(Classifier(), randn(4, 1, 8, 8))
    ops = check(model, lambda b, _: [randn(b, 1, 8, 8)], [BATCH], example=(batch, 0))
    assert " ".join(ops) == "Conv BatchNormalization HardSwish MaxPool Reshape Gemm LogSoftmax"


def test_a_resnet_takes_images_of_any_size():
    from tinydnn.vision.models import resnet18

    model = trained(resnet18(num_classes=5), randn(2, 3, 32, 32))
    ops = check(model, lambda b, n: [randn(b, 3, 8 * n, 9 * n)], [IMAGE], [(3, 7), (1, 1)])
    assert set(ops) <= {
        "Conv", "BatchNormalization", "Relu", "MaxPool", "Add", "GlobalAveragePool", "Reshape",
        "Gemm",
    }  # fmt: skip


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.norm = nn.Conv2d(3, 4, 3, 2, 1, padding_mode="reflect"), nn.GroupNorm(2, 4)
        self.up, self.out = nn.ConvTranspose2d(4, 2, 2, 2), nn.Conv2d(9, 4, 2, padding="same")

    def forward(self, x):
        low = F.silu(self.norm(self.down(x)))
        up = self.up(low)
        dy, dx = x.size(2) - up.size(2), x.size(3) - up.size(3)
        up = F.pad(up, [dx // 2, dx - dx // 2, dy // 2, dy - dy // 2])
        wide = F.interpolate(low, size=x.shape[2:], mode="bilinear")
        y = self.out(tinydnn.cat([x, up, wide], 1))
        return F.pixel_shuffle(y, 2), F.adaptive_avg_pool2d(y, (3, 2))


def test_a_unet_computes_with_its_sizes():
    check(UNet(), lambda b, n: [randn(b, 3, n + 4, 2 * n + 3)], [IMAGE])


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
@pytest.mark.parametrize("both_ways", [False, True])
@pytest.mark.parametrize("batch_first", [False, True])
def test_a_recurrent_layer_is_one_node(kind, both_ways, batch_first):
    model = getattr(nn, kind)(
        3, 4, 2, bidirectional=both_ways, batch_first=batch_first, dropout=0.3
    )
    assert check(model, lambda b, t: [randn(b, t, 3)], [BOTH]).count(kind) == 2


def test_recurrent_layers_take_a_state_and_single_sequences():
    def with_state(b, t):
        return randn(t, b, 3), (randn(4, b, 5), randn(4, b, 5))

    axes = [{0: "time", 1: "batch"}, {1: "batch"}, {1: "batch"}]
    check(nn.LSTM(3, 5, 2, bidirectional=True), with_state, axes)
    model = nn.RNN(3, 5, nonlinearity="relu", bias=False, batch_first=True)
    check(model, lambda _, t: [randn(t, 3), randn(1, 5)], [{0: "time"}])


class Tagger(nn.Module):
    def __init__(self, full_length):
        super().__init__()
        self.words, self.full_length = nn.Embedding(20, 3, padding_idx=0), full_length
        self.lstm = nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True)

    def forward(self, words, lengths):
        start = tinydnn.zeros(4, words.size(0), 4).requires_grad_()
        packed = pack_padded_sequence(self.words(words), lengths.cpu(), True, enforce_sorted=False)
        packed, (h, _) = self.lstm(packed, (start.detach(), start.detach() + 1))
        y, lengths = pad_packed_sequence(
            packed, True, -1, words.size(1) if self.full_length else None
        )
        return y, y.sum(1) / y.size(1), lengths, tinydnn.cat((h[-2], h[-1]), 1)


@pytest.mark.parametrize("full_length", [False, True])
def test_packed_sequences_stop_at_their_lengths(full_length):
    def make(b, t):
        return randint(20, (b, t + 1)), randint(1, t + 1, (b,))

    check(Tagger(full_length), make, [BOTH, BATCH])


def test_cells_unroll_over_a_fixed_length():
    lstm, gru, rnn = nn.LSTMCell(3, 4), nn.GRUCell(4, 4), nn.RNNCell(4, 2)

    def model(x):
        state, h, outputs = None, None, x.new_zeros(x.size(0), x.size(1), 2)
        for t in range(x.size(1)):
            state = lstm(x[:, t], state)
            h = gru(state[0], h)
            outputs[:, t] = rnn(h)
        return outputs

    check(model, lambda b, _: [randn(b, 3, 3)], [BATCH])


class Gpt(nn.Module):
    def __init__(self, fused):
        super().__init__()
        self.words, self.places, self.fused = nn.Embedding(20, 8), nn.Embedding(16, 8), fused
        self.norm, self.qkv, self.head = nn.LayerNorm(8), nn.Linear(8, 24), nn.Linear(8, 20, False)
        self.head.weight = self.words.weight
        self.register_buffer("seen", tinydnn.ones(16, 16).tril().view(1, 1, 16, 16))

    def forward(self, ids):
        b, t = ids.size()
        assert t <= 16
        x = self.words(ids) + self.places(tinydnn.arange(t, device=ids.device))
        q, k, v = (y.view(b, t, 2, -1).transpose(1, 2) for y in self.qkv(self.norm(x)).split(8, 2))
        if self.fused:
            y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        else:
            scores = q @ k.transpose(-2, -1) / math.sqrt(k.size(-1))
            y = scores.masked_fill(self.seen[:, :, :t, :t] == 0, -math.inf).softmax(-1) @ v
        x += y.transpose(1, 2).contiguous().view(b, t, 8)
        return self.head(x), self.head(x[:, [-1], :])


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("example", [(2, 6), (1, 1), (1, 16)])
def test_a_gpt_takes_any_length_up_to_its_limit(fused, example):
    with pytest.warns(UserWarning, match="runs only if time <= 16"):
        check(Gpt(fused), lambda b, t: [randint(20, (b, t))], [BOTH], example=example)


@pytest.mark.parametrize("batch_first", [False, True])
def test_a_transformer_takes_its_masks(batch_first):
    model = nn.Transformer(8, 2, 1, 1, 16, batch_first=batch_first).eval()

    def translate(source, target, padding):
        future = model.generate_square_subsequent_mask(target.size(1))
        if not batch_first:
            source, target = source.transpose(0, 1), target.transpose(0, 1)
        return model(
            source, target, tgt_mask=future, src_key_padding_mask=padding,
            memory_key_padding_mask=padding,
        )  # fmt: skip

    def make(b, t):
        return randn(b, t + 2, 8), randn(b, t, 8), tinydnn.rand(b, t + 2) < 0.4

    check(translate, make, [BOTH, {0: "batch", 1: "target"}, BOTH])


def test_a_layer_of_the_users_gets_the_causal_hint_and_the_file_checks_it():
    class Layer(nn.TransformerEncoderLayer):
        def forward(self, src, src_mask=None, src_key_padding_mask=None, is_causal=False):
            return super().forward(src, None, None, is_causal)

    model = nn.TransformerEncoder(Layer(8, 2, 16, batch_first=True), 2).eval()
    future = nn.Transformer.generate_square_subsequent_mask
    with pytest.warns(UserWarning, match="is_causal"):
        exported = Exported(model, randn(2, 4, 8), future(4), axes=[BOTH, {0: "time", 1: "time"}])
    exported.assert_agrees(randn(3, 6, 8), future(6))
    with pytest.raises(Exception, match="the model needs is_causal"):
        exported(randn(3, 6, 8), randn(6, 6))


def test_attention_gives_its_weights():
    layer = nn.MultiheadAttention(8, 2, add_bias_kv=True, add_zero_attn=True, batch_first=True)

    def make(b, t):
        return randn(b, t, 8), randn(2 * b, t, t)

    axes = [BOTH, {0: "heads", 1: "time", 2: "time"}]
    check(lambda x, mask: layer(x, x, x, attn_mask=mask), make, axes)


def test_a_vision_transformer_adds_its_token():
    patches, token, places = nn.Conv2d(3, 8, 4, 4), randn(1, 1, 8), randn(1, 5, 8)
    encoder = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True).eval()

    def model(x):
        x = patches(x).flatten(2).transpose(1, 2)
        return encoder(tinydnn.cat([token.expand(x.shape[0], -1, -1), x], 1) + places)[:, 0]

    assert "LayerNormalization" in check(model, lambda b, _: [randn(b, 3, 8, 8)], [BATCH])


def test_rotary_attention_with_a_cache():
    def rotated(x, start):
        size = x.size(-1)
        steps = tinydnn.arange(start, start + x.size(2)).float()
        angles = tinydnn.outer(steps, 1 / 100 ** (tinydnn.arange(0, size, 2) / size))
        a, b = x[..., ::2], x[..., 1::2]
        pair = a * angles.cos() - b * angles.sin(), a * angles.sin() + b * angles.cos()
        return tinydnn.stack(pair, -1).flatten(-2)

    def model(q, old):
        x = F.rms_norm(q, (4,))
        keys = tinydnn.cat([old, rotated(x[:, :1], old.size(2))], 2)
        return F.scaled_dot_product_attention(
            rotated(x, old.size(2)), keys, keys, enable_gqa=True
        ), keys

    axes = [{0: "batch", 2: "new"}, {0: "batch", 2: "old"}]
    check(model, lambda b, t: [randn(b, 2, t, 4), randn(b, 1, t + b, 4)], axes)


def test_a_text_cnn_pools_over_all_of_time():
    words, convolution = nn.Embedding(20, 4), nn.Conv1d(4, 5, 3, padding=2)

    def model(ids):
        x = convolution(words(ids).permute(0, 2, 1))[:, :, :-2].relu()
        return F.max_pool1d(x, x.size(2)).squeeze(2), x.sum(2) / x.size(2) ** 0.5

    assert "GlobalMaxPool" in check(model, lambda b, t: [randint(20, (b, t))], [BOTH])


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("padding", [None, 2])
def test_bags_of_embeddings(mode, padding):
    bags = nn.EmbeddingBag(5, 3, mode=mode, padding_idx=padding)

    def ragged(b, t):
        return randint(5, (t,)), F.pad(randint(t + 1, (b - 1,)).sort().values, (1, 0))

    check(bags, ragged, [{0: "words"}, BATCH])
    check(bags, lambda b, t: [randint(5, (b, t))], [BOTH])


@pytest.mark.parametrize("wrap", [tinydnn.compile, tinydnn.capture, nn.DataParallel])
def test_a_wrapped_model_is_exported_as_itself(wrap):
    model = wrap(Classifier().eval())
    with tinydnn.no_grad():
        for _ in range(5):
            model(randn(2, 1, 8, 8))
    check(model, lambda b, _: [randn(b, 1, 8, 8)], [BATCH])


def test_weight_norm_custom_functions_and_hooks_are_followed():
    class Reversed(tinydnn.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.view_as(x) * 3

    layer = nn.utils.parametrizations.weight_norm(nn.Linear(4, 4))
    layer.register_forward_hook(lambda module, args, result: Reversed.apply(result))
    model = nn.Sequential(layer, nn.utils.weight_norm(nn.Linear(4, 2)))
    assert check(model, lambda b, _: [randn(b, 4)], [BATCH]) == ["Gemm", "Mul", "Gemm"]


@pytest.mark.parametrize("dtype", [tinydnn.bfloat16, tinydnn.float16, tinydnn.float64], ids=str)
def test_other_dtypes_stay_but_bfloat16_becomes_float32(dtype):
    model = nn.Sequential(nn.Linear(5, 8), nn.LayerNorm(8, 2**-16), nn.ReLU(), nn.Linear(8, 3)).to(
        dtype
    )
    exported = Exported(model, randn(2, 5, dtype=dtype), axes=[BATCH])
    exported.assert_agrees(randn(7, 5, dtype=dtype), tolerance=8 * tinydnn.finfo(dtype).eps)


def test_random_numbers_are_drawn_by_the_file():
    def model(x):
        return x + tinydnn.randn_like(x), tinydnn.rand(x.shape), F.dropout(x + 1, 0.25)

    exported = Exported(model, tinydnn.zeros(2), axes=[BATCH])
    normal, uniform, dropped = exported(tinydnn.zeros(100_000))
    assert normal.std() == pytest.approx(1, abs=0.02)
    assert uniform.mean() == pytest.approx(0.5, abs=0.01)
    assert (dropped == 0).mean() == pytest.approx(0.25, abs=0.01)
    assert (exported(tinydnn.zeros(100_000))[0] != normal).any()
