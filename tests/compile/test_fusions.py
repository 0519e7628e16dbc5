"""Each fusion happens, and gives eager's results."""

import copy

import numpy as np
import pytest

import tinydnn as td
from tinydnn import _core, nn
from tinydnn.nn import functional as F

ACTIVATIONS = {
    "relu": F.relu, "hardtanh": F.relu6, "leaky_relu": F.leaky_relu, "elu": F.elu,
    "sigmoid": td.sigmoid, "tanh": td.tanh, "hardsigmoid": F.hardsigmoid, "hardswish": F.hardswish,
    "softplus": F.softplus, "logsigmoid": F.logsigmoid, "silu": F.silu, "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"), "mish": F.mish,
}  # fmt: skip
# Each keeps the shape of its input.
LAYERS = {
    "convolution": (lambda: nn.Conv2d(16, 16, 3, padding=1), (2, 16, 9, 9)),
    "convolution_input_gradient": (lambda: nn.ConvTranspose2d(16, 16, 3, 1, 1), (2, 16, 9, 9)),
    "matmul": (lambda: nn.Linear(20, 20), (7, 20)),
    "matmul, large": (lambda: nn.Linear(512, 512), (520, 512)),
}
layers = pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=pytest.mark.layer_kernels) if "conv" in k else k for k in LAYERS]
)


FULLGRAPH = td.compile(fullgraph=True)


def replayed(function, model, *inputs, training=False, wrapper=FULLGRAPH):
    """The profile's rows for a replay of ``function(model, *inputs)``, which must match eager.

    In training, the function's result is a loss, and SGD follows.
    """

    def run(wrap):
        own = copy.deepcopy(model)
        optimizer = td.optim.SGD(own.parameters(), lr=0.01) if training else None

        @wrap
        def step(*inputs):
            if not training:
                with td.no_grad():
                    return function(own, *inputs)
            loss = function(own, *inputs)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            return loss

        for _ in range(4):
            step(*(x * 0.5 if x.is_floating_point() else x.flip(0) for x in inputs))
        with td.profiler.profile() as profile:
            found = step(*inputs)
        return [found, *(own.parameters() if own else ())], profile.key_averages()

    (ours, rows), (eager, _) = run(wrapper), run(lambda step: step)
    for a, b in zip(ours, eager, strict=True):
        np.testing.assert_allclose(a.detach().numpy(), b.detach().numpy(), rtol=1e-4, atol=2e-5)
    assert "replay" in [row.key for row in rows]
    return [row for row in rows if row.key != "replay"]


def kernels(rows):
    """What each kernel stood for."""
    return sorted(row.fused or row.key for row in rows if not row.key.startswith("reorder in"))


def layer_and_input(kind):
    make, shape = LAYERS[kind]
    x = td.randn(shape) * 4
    return make(), x.movedim(1, -1).contiguous().movedim(-1, 1) if x.ndim == 4 else x


@layers
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_layer_takes_in_its_bias_and_any_activation(kind, name):
    rows = replayed(lambda layer, x: ACTIVATIONS[name](layer(x)), *layer_and_input(kind))
    (only,) = kernels(rows)
    assert only.startswith(kind.split(",")[0]) and only.endswith(f" + {name}")


@layers
@pytest.mark.parametrize(
    "formula", [each for each in _core.formulas() if each.is_activation], ids=lambda f: f.name
)
def test_every_activation_formula_fuses_into_a_layer(kind, formula):
    def block(layer, x):
        constants = (0.5, 2.0)[: formula.parameter_count]
        return _core.wrap(getattr(_core, formula.name)(layer(x)._array, *constants))

    (only,) = kernels(replayed(block, *layer_and_input(kind)))
    assert only.startswith(kind.split(",")[0]) and only.endswith(f" + {formula.name}")


@layers
@pytest.mark.parametrize(
    ("block", "ending"),
    [
        (lambda layer, x: F.hardswish(layer(x) + x), "add + hardswish"),
        (lambda layer, x: x + F.relu(layer(x)), "relu + add"),
        (lambda layer, x: F.gelu(layer(x).add_(x)), "add + gelu"),
        (lambda layer, x: F.mish(layer(x)) + x, "mish + add"),
    ],
)
def test_a_layer_takes_in_a_residual_add(kind, block, ending):
    (only,) = kernels(replayed(block, *layer_and_input(kind)))
    assert only.endswith(ending)


@pytest.mark.layer_kernels
@layers
def test_batch_norm_is_folded_for_inference(kind):
    layer, x = layer_and_input(kind)
    norm = (nn.BatchNorm2d if x.ndim == 4 else nn.BatchNorm1d)(x.shape[1]).eval()
    with td.no_grad():
        for tensor in (*norm.parameters(), norm.running_mean):
            tensor.uniform_(-1, 1)
        norm.running_var.uniform_(0.5, 2)
    rows = replayed(lambda model, x: model(x), nn.Sequential(layer, norm, nn.Hardswish()), x)
    (only,) = kernels(rows)
    assert only.endswith("batch_norm + hardswish")


@pytest.mark.layer_kernels
@pytest.mark.onednn_avx2
def test_weights_are_packed_once():
    layer, x = layer_and_input("convolution")
    with td.profiler.profile() as eager, td.no_grad():
        layer(x)
    assert "reorder in convolution" in [row.key for row in eager.key_averages()]
    assert [row.key for row in replayed(lambda layer, x: layer(x), layer, x)] == ["convolution"]


@pytest.mark.layer_kernels
@pytest.mark.parametrize("kernel", [2, 3, 4])
def test_a_strided_transposed_convolution_gets_no_scalar_epilogue(kernel):
    rows = replayed(
        lambda layer, x: layer(x).relu(),
        nn.ConvTranspose2d(32, 32, kernel, 2),
        td.randn(1, 32, 20, 20),
    )
    assert not [row for row in rows if "conv:any" in row.implementation]


def test_an_intermediate_that_is_also_returned_stays_right():
    def both(layer, x):
        return td.stack([(y := layer(x)).relu(), y])

    assert "fused_matmul" not in [row.key for row in replayed(both, *layer_and_input("matmul"))]


@pytest.mark.parametrize(
    ("spelled", "ops"),
    [
        (lambda x: F.softplus(x).tanh(), "softplus + tanh"),
        (lambda x: x * td.tanh(F.softplus(x)), "softplus + tanh + mul"),
        (lambda x: td.sigmoid(x) * x, "sigmoid + mul"),
        (lambda x: x * F.hardsigmoid(x), "hardsigmoid + mul"),
    ],
)
def test_an_activation_that_is_spelled_out_becomes_one_formula(spelled, ops):
    (row,) = replayed(lambda _, x: spelled(x), None, td.linspace(-30, 30, 5000))
    assert (row.key, row.fused) == ("elementwise", ops)
    (only,) = kernels(replayed(lambda layer, x: spelled(layer(x)), *layer_and_input("matmul")))
    assert only == f"matmul + {ops}"


def test_elementwise_chains_run_as_one_pass_forward_and_backward():
    def loss(model, x):
        y = x * model.weight
        return (y * F.softplus(y).tanh() + y.sin()).sum()

    rows = replayed(loss, nn.Linear(50, 40, bias=False), td.randn(40, 50), training=True)
    assert {row.key for row in rows} == {"chain", "sum", "SGD"}
    chains = [row.fused for row in rows if row.key == "chain"]
    assert any("softplus + tanh" in ops for ops in chains)
    assert any("tanh_backward + softplus_backward" in ops for ops in chains)
    assert len(chains) <= 2


def test_split_and_concat_make_no_copies():
    def paths(_, x):
        left, right = x.split([24, 40], 1)
        return td.cat([left.tanh(), right + 1], 1).sum(1)

    assert kernels(replayed(paths, None, td.randn(8, 64, 5))) == ["add", "sum", "tanh"]


def test_a_piece_may_be_concatenated_twice():
    def twice(_, x):
        piece = x.tanh() * x
        return td.cat([piece, x + 1, piece], 1)

    assert len(replayed(twice, None, td.randn(1, 4, 32))) <= 3


def tables():
    return nn.ModuleList(nn.Embedding(50, 24, sparse=True) for _ in range(2))


@pytest.mark.parametrize(
    ("width", "scores"),
    [
        (1, lambda a, b: (a * b).sum(-1)),
        (3, lambda a, b: td.bmm(a, b.transpose(1, 2))),
        (3, lambda a, b: td.einsum("bmd,bnd->bmn", a, b)),
        (3, lambda a, b: (b * a.mean(1, keepdim=True)).sum(2)),
    ],
    ids=["multiply and sum", "bmm", "einsum", "mean"],
)
@pytest.mark.parametrize("wrapper", [FULLGRAPH, td.capture], ids=["compile", "capture"])
def test_gathered_rows_are_read_and_updated_where_they_lie(width, scores, wrapper):
    def loss(model, i, j):
        return F.logsigmoid(scores(model[0](i), model[1](j)) / 8).sum()

    indices = td.randint(50, (30, width)), td.randint(50, (30, 6))
    rows = replayed(loss, tables(), *indices, training=True, wrapper=wrapper)
    names = [row.key for row in rows]
    assert {"row_dots", "row_update"} <= set(names)
    assert not {"gather", "matmul"} & set(names)
    # Each table's gradient reads the other, so one of the two must be stored.
    assert sum(row.count for row in rows if row.key == "sparse SGD") <= 1


@pytest.mark.parametrize("length", [16, 17, 33, 100, 208, 209, 225, 431])
@pytest.mark.parametrize(("m", "n"), [(1, 1), (2, 7), (5, 3), (3, 13)])
def test_the_row_kernels_take_any_sizes_and_repeated_rows(length, m, n):
    def loss(model, i, j):
        return F.logsigmoid(model[0](i) @ model[1](j).mT / length).sum()

    model = nn.ModuleList(nn.Embedding(rows, length, sparse=True) for rows in (3000, 7))
    rows = replayed(loss, model, td.randint(3000, (99, m)), td.randint(7, (99, n)), training=True)
    assert sum(row.count for row in rows if row.implementation == "loop:row_update") == 2


@pytest.mark.parametrize("lowest", [0, -50])
def test_a_dense_gradient_is_added_up_without_storing_its_rows(lowest):
    def loss(model, i, j):
        return F.logsigmoid(model.weight[i] @ model.weight[j].detach().mT / 8).sum()

    indices = td.randint(lowest, 50, (300, 3)), td.randint(lowest, 50, (300, 6))
    names = [row.key for row in replayed(loss, nn.Embedding(50, 24), *indices, training=True)]
    assert "row_update" in names and "index_put" not in names


def test_a_hook_that_scales_gradient_rows_scales_their_weights():
    def loss(model, i, j, scales):
        rows = model[1](j)
        rows.register_hook(lambda grad: grad * scales)
        return F.logsigmoid(model[0](i).detach() @ rows.mT / 8).sum()

    inputs = td.randint(50, (30, 3)), td.randint(50, (30, 6)), td.rand(30, 6, 1)
    names = [row.key for row in replayed(loss, tables(), *inputs, training=True)]
    assert "row_update" in names and not {"row_mix", "matmul", "sparse SGD"} & set(names)


@pytest.mark.parametrize("options", [{"mode": "sum"}, {"mode": "mean"}, {"padding_idx": 3}])
@pytest.mark.parametrize("wrapper", [FULLGRAPH, td.capture], ids=["compile", "capture"])
def test_bags_are_read_and_updated_where_they_lie(options, wrapper):
    def loss(model, indices):
        return model(indices, offsets).tanh().sum()

    offsets = td.tensor([0, 0, 7, 8, 30])
    model = nn.EmbeddingBag(20, 24, sparse=True, **options)
    rows = replayed(loss, model, td.randint(20, (40,)), training=True, wrapper=wrapper)
    names = {row.key for row in rows}
    assert "row_update" in names and not {"gather", "sparse SGD"} & names


@pytest.mark.parametrize("reduce", [td.sum, td.mean])
def test_the_gradient_of_a_sum_or_mean_is_folded_into_its_consumer(reduce):
    def loss(model, x):
        return reduce((x + model.weight).tanh(), 1).square().sum()

    rows = replayed(loss, nn.Linear(50, 40, bias=False), td.randn(40, 50), training=True)
    assert "broadcast_to" not in [row.key for row in rows]
    # A sum's gradient is a view, and so there is nothing to fold.
    assert any("broadcast_to + tanh_backward" in row.fused for row in rows) == (reduce is td.mean)
