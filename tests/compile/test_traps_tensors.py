"""Steps that change a tensor's place on the tape or its attributes, or that write through masks."""

import types

import pytest
from twins import REPLAYED, points, settle, sgd, triplet, twin

import tinydnn
from tinydnn import nn


@pytest.mark.parametrize("kept", [False, True], ids=["an argument", "an attribute"])
@twin
def test_carried_state_may_be_detached_in_place(compile, kept):
    weight = tinydnn.zeros(1, requires_grad=True)
    optimizer, box = tinydnn.optim.SGD([weight], 0.1), types.SimpleNamespace(h=tinydnn.zeros(1))

    @compile
    def step(h):
        h = (box.h if kept else h).detach_()
        optimizer.zero_grad()
        h = (h + weight + 1).tanh()
        h.backward()
        optimizer.step()
        if kept:
            box.h = h
        return h

    h = tinydnn.zeros(1)
    for _ in range(12):
        yield (h := step(None if kept else h))
    yield REPLAYED


@triplet
def test_a_sparse_embedding_with_padding_replays(compile):
    table = nn.Embedding(5, 3, padding_idx=0, sparse=True)
    optimizer = sgd(table)

    @compile
    def step(words):
        optimizer.zero_grad()
        (table(words) - 1).square().sum().backward()
        optimizer.step()

    yield from settle(step, lambda: (tinydnn.randint(5, (8,)),))
    yield table.weight


@triplet
def test_bfloat16_gradients_add_up_over_replays(compile):
    weight = tinydnn.ones(2, dtype=tinydnn.bfloat16, requires_grad=True)
    step = compile(lambda x: (weight * x).sum().backward())
    for _ in range(2):
        weight.grad = None
        for _ in range(400):
            step(tinydnn.ones(2, dtype=tinydnn.bfloat16))
        yield from settle(step, lambda: (tinydnn.ones(2, dtype=tinydnn.bfloat16),), 4)
        assert weight.grad.tolist() == [404, 404]


@twin
def test_an_attribute_that_a_parameter_gains_is_noticed(compile):
    weight = tinydnn.ones(4)
    step = compile(lambda x: x * getattr(weight, "scale", 1) * weight)
    yield from settle(step, points)
    weight.scale = 3
    yield from settle(step, points)


@twin
def test_an_attribute_that_only_a_format_names_is_read_anew(compile):
    config = types.SimpleNamespace(task="a")
    step = compile(lambda x: x * len("{0.task}".format(config)))  # noqa: UP030, UP032
    yield from settle(step, points)
    config.task = "abc"
    yield from settle(step, points)


@triplet
def test_writing_a_number_under_a_mask_replays(compile):
    @compile
    def step(x):
        x = x * 1
        x[x > 1] = 2
        x[x[:, 0] < 0] = 0
        return x

    yield from settle(step, points)
