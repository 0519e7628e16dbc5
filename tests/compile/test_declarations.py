"""Kernels and formulas behave as they declare."""

import numpy as np
import pytest

import tinydnn as td
from tinydnn import _core, nn
from tinydnn._compile.graph import FORMULAS, KERNELS, Call, Ref
from tinydnn._numpy import array_to_numpy
from tinydnn.nn import functional as F

ACTIVATIONS = [name for name, formula in FORMULAS.items() if formula.is_activation]
POOLING = {
    "stride": (2, 1),
    "dilation": (1, 1),
    "padding_before": (0, 1),
    "padding_after": (1, 0),
    "size": (3, 2),
    "kind": "average",
    "training": False,
}


def test_every_formula_with_a_gradient_formula_is_an_activation():
    with_gradients = {name.removesuffix("_backward") for name in FORMULAS if "_backward" in name}
    assert {"relu", "gelu"} <= with_gradients <= set(ACTIVATIONS)
    assert all(FORMULAS[name].gradient.name == f"{name}_backward" for name in with_gradients)
    assert all(formula.gated in (None, *ACTIVATIONS) for formula in FORMULAS.values())


def train_with_many_kernels():
    td.manual_seed(0)
    table, lstm = nn.Embedding(9, 8, sparse=True), nn.LSTM(8, 8)
    vision = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.MaxPool2d(2), nn.Dropout())
    optimizers = [
        td.optim.SGD([*table.parameters()], lr=0.1),
        td.optim.SGD(lstm.parameters(), lr=0.1, momentum=0.9),
        td.optim.Adam(vision.parameters()),
    ]
    for _ in range(2):
        words = lstm(table(td.randint(9, (12, 4))))[0]
        words = F.layer_norm(F.scaled_dot_product_attention(words, words, words), (8,))
        pixels = F.interpolate(vision(td.randn(4, 3, 8, 8)), 5).mean((2, 3))
        logits = td.cat([words.cumsum(0)[[0, 3, 3]].amax(0), pixels.sort().values], 1)
        F.cross_entropy(logits, td.arange(4)).backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    return [p.detach().numpy() for model in (table, lstm, vision) for p in model.parameters()]


def inspected(before):
    _core.set_inspector(before)
    try:
        return train_with_many_kernels()
    finally:
        _core.set_inspector(None)


def test_calls_have_the_operands_that_their_kernels_declare():
    seen = set()

    def check(kernel, op, outputs, inputs):
        seen.add(kernel.name)
        for slots, arrays in ((kernel.outputs, outputs), (kernel.inputs, inputs)):
            assert len(arrays) == len(slots) or slots[-1].variadic, op
            assert all(a or slot.optional for slot, a in zip(slots, arrays, strict=False)), op

    inspected(check)
    assert seen >= {"SGD", "sparse SGD", "Adam", "random", "index_put", "cat"}
    assert ("attention" in seen) == _core.layer_kernels_enabled()  # or else its definition runs


def test_only_kernels_that_declare_it_read_their_outputs():
    def spoil(kernel, op, outputs, inputs):
        read = {_core.Memory(array).id for array in inputs if array}
        for array in filter(None, outputs):
            if not kernel.reads_outputs and _core.Memory(array).id not in read:
                array_to_numpy(array)[...] = np.nan if array.is_float else 1

    for found, wanted in zip(inspected(spoil), train_with_many_kernels(), strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_a_pass_gets_attributes_by_name_and_with_their_types():
    seen = {}

    class Observer:
        def launched(self, kernel, op, outputs, inputs, attributes, scalars):
            seen[kernel] = attributes

    def step(x):
        F.softplus(x, 2, 7).mean()
        _core.check_range(x._array, 0, 1, _core.ErrorType.IndexError, "außerhalb: {}")

    x = td.ones(3)
    _core.observe(Observer(), lambda: step(x))
    assert seen == {
        "elementwise": {
            "formula": FORMULAS["softplus"],
            "parameters": (2.0, 7.0),
            "compute": td.float32,
            "in_place": False,
        },
        "reduce": {"reduction": "sum", "mean": True},
        "check_range": {"error": "index", "message": "außerhalb: {}"},
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind": "median"}, "pooling: kind cannot be 'median'"),
        ({"size": (3,)}, "pooling: expected 2 values for size"),
        ({"groups": 1}, "pooling: expected 7 values"),
    ],
)
def test_wrong_attributes_are_refused(change, message):
    assert KERNELS["pooling"].encode(POOLING) == (2, 1, 1, 1, 0, 1, 1, 0, 3, 2, 2, 0)
    with pytest.raises(ValueError, match=message):
        KERNELS["pooling"].encode(POOLING | change)


def test_a_call_is_built_and_read_by_the_names_of_its_operands():
    a, b, out = (Ref.new((2, 2)) for _ in range(3))
    call = Call.of("matmul", {}, weight=b, result=out, input=a)
    assert (call.outputs, call.inputs) == ([out], [a, b, None])
    assert call["weight"] is b and call.get("bias") is None
    with pytest.raises(KeyError, match="weight"):
        Call.of("matmul", {}, result=out, input=a)


@pytest.mark.parametrize("divide", [td.floor_divide, td.remainder, td.fmod])
def test_an_unused_integer_division_still_raises_in_a_replay(divide):
    @td.compile(fullgraph=True)
    def step(a, b):
        divide(a, b)
        return a + 1

    a = td.tensor([4, 5])
    for _ in range(4):
        assert step(a, td.tensor([2, 1])).tolist() == [5, 6]
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        step(a, td.tensor([2, 0]))
