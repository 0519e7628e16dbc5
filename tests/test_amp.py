"""Autocast: which dtype each op gives, and that models train under it."""

import contextlib
import re
import threading

import numpy as np
import pytest
from records import CASES
from records.case import outputs, using

import tinydnn
import tinydnn.nn.functional as F
from tinydnn import autocast, bfloat16, float32, is_autocast_enabled, nn
from tinydnn.nn.utils.rnn import pack_sequence

# The records that give float32 here and bfloat16 in PyTorch.
WIDENED = (
    r"(sum|mean|var|std|norm|linalg|logsumexp|cumsum|cumprod|"
    r"nansum|cosine_sim|pairwise|log_softmax)"
)
WIDENED += "|multilabel_soft_margin_loss|gaussian_nll_loss|trapezoid"


def run(case, library, low):
    """The results under autocast, with the inputs at the places in `low` made bfloat16."""
    inputs = [
        library.tensor(x).to(library.bfloat16 if i in low else library.float32)
        for i, x in enumerate(case.inputs(case.shapes(3, 4, 5)))
    ]
    inputs = [x.requires_grad_(case.orders > 0) for x in inputs]
    with using(library), library.autocast("cpu"):
        return inputs, outputs(case.op(*inputs))


MIXES = {"float32": (), "bfloat16": range(99), "first": (0,), "others": range(1, 99)}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_op_takes_any_mix_and_returns_each_gradient_in_its_inputs_dtype(case, backend):
    for low in MIXES.values():
        inputs, results = run(case, tinydnn, low)
        if results[0].requires_grad:
            with autocast("cpu"):
                results[0].sum().backward()
            assert all(x.grad.dtype is x.dtype for x in inputs if x.grad is not None)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
@pytest.mark.filterwarnings("ignore:Using padding='same'", "ignore:Mismatch dtype")
def test_dtypes_are_pytorchs_but_for_reductions_and_recurrent_layers(case):
    torch = pytest.importorskip("torch")
    for low in MIXES.values():
        ours = [out.dtype.name for out in run(case, tinydnn, low)[1]]
        if re.match(WIDENED, case.name) and not case.name.startswith("normalize"):
            assert set(ours) == {"float32"}
        elif case.name in ("affine_grid", "sparse.mm"):
            # A bfloat16 grid cannot tell pixels apart, and a sparse product gains no speed.
            assert ours == ["bfloat16" if 0 in low else "float32"]
        elif case.name in ("RNN", "GRU", "LSTM", "bilinear"):
            assert set(ours) == {"bfloat16"}
        else:
            with contextlib.suppress(RuntimeError):  # PyTorch refuses some mixes
                theirs = run(case, torch, low)[1]
                assert ours == [str(out.dtype).removeprefix("torch.") for out in theirs]


def test_sums_and_losses_are_not_rounded_to_bfloat16():
    x, zeros = tinydnn.ones(257, dtype=bfloat16), tinydnn.zeros(257, dtype=bfloat16)
    with autocast("cpu"):
        assert x.sum().item() == x.norm(0).item() == x.cumsum(0)[-1].item() == 257
        assert F.mse_loss(x, zeros, reduction="sum").item() == 257
        assert F.cross_entropy(x, tinydnn.tensor(0)).item() == pytest.approx(np.log(257), 1e-6)
        assert x.sum(dtype=bfloat16).dtype is x.mean(dtype=bfloat16).dtype is bfloat16


def test_attention_of_float32_operands_is_that_of_their_roundings():
    x, mask = tinydnn.randn(2, 2, 9, 8), tinydnn.randn(9, 9)
    expected = F.scaled_dot_product_attention(*[x.bfloat16()] * 3, mask)
    with autocast("cpu"):
        assert F.scaled_dot_product_attention(x, x.bfloat16(), x, mask).equal(expected)


def test_float64_and_integers_are_left_alone():
    with autocast("cpu"):
        for dtype in (tinydnn.float64, tinydnn.int64):
            x = tinydnn.ones(2, 2, dtype=dtype)
            assert (x @ x).dtype is x.sum().dtype is dtype


class Last(nn.Module):
    def __init__(self, layer, call=lambda layer, x: layer(x)[0]):
        super().__init__()
        self.layer, self.call = layer, call

    def forward(self, x):
        return self.call(self.layer, x)


def cell_twice(cell, x):
    return outputs(cell(x[1], cell(x[0].float())))[0]


MODELS = {
    "cnn": lambda: [
        nn.Conv1d(6, 8, 3),
        nn.BatchNorm1d(8),
        nn.GroupNorm(2, 8),
        nn.AdaptiveAvgPool1d(4),
        nn.ConvTranspose1d(8, 4, 2),
    ],
    "transformer": lambda: [nn.TransformerEncoderLayer(16, 2, 32, 0, "gelu"), nn.RMSNorm(16)],
    "lstm": lambda: [Last(nn.LSTM(16, 8, 2, bidirectional=True))],
    "gru": lambda: [Last(nn.GRU(16, 8), lambda gru, x: gru(x, tinydnn.ones(1, 6, 8))[0])],
    "packed": lambda: [Last(nn.RNN(16, 8), lambda rnn, x: rnn(pack_sequence([x[0], x[1, :3]]))[1])],
    "cell": lambda: [Last(nn.LSTMCell(16, 8), cell_twice)],
}


@pytest.mark.parametrize("name", MODELS)
def test_a_models_gradients_are_float32_and_near_those_of_float32(name, backend):
    model, x = nn.Sequential(nn.Linear(16, 16), *MODELS[name]()), tinydnn.randn(5, 6, 16)
    target = tinydnn.randn_like(model(x))

    def gradient(enabled):
        model.zero_grad()
        with autocast("cpu", enabled=enabled):
            loss = F.mse_loss(model(x), target)
        loss.backward()
        assert {loss.dtype, *(p.grad.dtype for p in model.parameters())} == {float32}
        return tinydnn.cat([p.grad.flatten() for p in model.parameters()])

    exact = gradient(False)
    assert 1e-4 < (gradient(True) - exact).norm() / exact.norm() < 2e-2


@pytest.mark.parametrize("name", ["cnn", "transformer", "lstm", "gru", "cell"])
def test_a_compiled_step_trains_as_an_eager_one_does(name):
    def losses(wrap):
        tinydnn.manual_seed(0)
        model, x = nn.Sequential(nn.Linear(16, 16), *MODELS[name]()), tinydnn.randn(5, 6, 16)
        target, optimizer = (
            tinydnn.randn_like(model(x)),
            tinydnn.optim.Adam(model.parameters(), 0.01),
        )

        @wrap
        def step(x):
            optimizer.zero_grad()
            with autocast("cpu"):
                loss = F.mse_loss(model(x), target)
            loss.backward()
            optimizer.step()
            return loss

        return [step(x).item() for _ in range(8)]

    compiled = losses(tinydnn.compile(fullgraph=True))
    assert compiled == pytest.approx(losses(lambda step: step), rel=2**-7)


def test_a_compiled_function_follows_the_callers_autocast():
    x, square = tinydnn.ones(2, 2), tinydnn.compile(lambda x: x @ x, fullgraph=True)
    for enabled in [False] * 5 + [True] * 5 + [False]:
        with autocast("cpu", enabled=enabled):
            assert square(x).dtype is (bfloat16 if enabled else float32)


def test_a_changed_weight_is_cast_anew():
    x, weight = tinydnn.ones(1, 2), tinydnn.ones(1, 2, requires_grad=True)
    with autocast("cpu"):
        F.linear(x, weight)
        weight.data.mul_(2)
        assert F.linear(x, weight).item() == 4


def test_it_is_off_during_backward_and_back_on_after():
    x, seen = tinydnn.full((1, 1), 1.001, requires_grad=True), []
    x.register_hook(lambda grad: seen.append(is_autocast_enabled()))
    first, second = x @ x, x @ x
    with autocast("cpu"):
        first.backward()
        assert tinydnn.autograd.grad(second, x)[0].item() == x.grad.item() == 2 * x.item()
        assert is_autocast_enabled()
    assert seen == [False, False]


def test_it_nests_decorates_and_survives_errors():
    @autocast("cpu")
    def states():
        yield is_autocast_enabled()
        for off in (autocast("cpu", enabled=False), autocast("cpu", dtype=float32)):
            yield off(is_autocast_enabled)()
        yield autocast("cuda", enabled=False)(is_autocast_enabled)()

    assert [(inside, is_autocast_enabled()) for inside in states()] == [
        (inside, False) for inside in (True, False, False, True)
    ]
    with pytest.raises(KeyError), autocast("cpu") as scope, scope:
        raise KeyError
    assert not is_autocast_enabled()


def test_each_thread_has_its_own_setting():
    seen = []
    with autocast("cpu"):
        worker = threading.Thread(target=lambda: seen.append(is_autocast_enabled()))
        worker.start()
        worker.join()
    assert seen == [False]


def test_mistakes_are_named():
    with pytest.warns(UserWarning, match="no GPU"), autocast("cuda", tinydnn.float16):
        assert not is_autocast_enabled()
    with pytest.raises(RuntimeError, match="cpux"):
        autocast("cpux")
    with autocast("npu", enabled=False):  # turning it off needs no such device
        assert not is_autocast_enabled()
    with pytest.raises(ValueError, match=r"dtype must be tinydnn\.bfloat16"):
        autocast("cpu", dtype=tinydnn.float64)
    with pytest.raises(ValueError, match="device_type"):
        autocast(lambda: None)
    with pytest.raises(TypeError, match="linear: expected a tensor"), autocast("cpu"):
        F.linear([1.0], tinydnn.ones(1, 1))
    with pytest.raises(ValueError, match="expected a float32 input"):
        nn.GRU(2, 2)(tinydnn.ones(3, 2, dtype=bfloat16))


def test_the_scalers_recipe_takes_a_plain_step():
    x, scaler = tinydnn.ones(1, requires_grad=True), tinydnn.amp.GradScaler("cpu", enabled=True)
    optimizer = tinydnn.optim.SGD([x], lr=0.25)
    scaler.scale(x.sum()).backward()
    scaler.unscale_(optimizer)
    scaler.step(optimizer)
    scaler.update()
    scaler.load_state_dict(scaler.state_dict())
    assert (x.item(), scaler.get_scale(), scaler.is_enabled()) == (0.75, 1, False)


@pytest.mark.parametrize("isa", ["AVX2", "ALL"])
def test_without_bf16_instructions_it_is_right_and_warns_once(python, isa):
    code = """
import tinydnn, warnings
x = tinydnn.full((64, 64), 1.001)
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    tinydnn.autocast("cpu", enabled=False)
    assert not caught
    for _ in range(2):
        with tinydnn.autocast("cpu"):
            assert (x @ x == 64).all()
tinydnn.show_config()
print([(w.filename, "not be faster" in str(w.message)) for w in caught])
"""
    output = python(code, ONEDNN_MAX_CPU_ISA=isa)
    assert output.endswith("[]\n" if "with bf16" in output else "[('<string>', True)]\n")
