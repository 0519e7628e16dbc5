"""Optimizer state as old versions of PyTorch saved it."""

import pytest

import tinydnn as td
from tinydnn import optim


@pytest.mark.parametrize("kind", [optim.Adam, optim.RMSprop, optim.Adagrad, optim.Adadelta])
def test_a_step_count_may_be_a_number(kind):
    def trained(convert):
        weight = td.ones(2, requires_grad=True)
        optimizer = kind([weight], lr=0.1)
        for _ in range(3):
            weight.square().sum().backward()
            optimizer.step()
            saved = optimizer.state_dict()
            saved["state"][0]["step"] = convert(saved["state"][0]["step"])
            optimizer.load_state_dict(saved)
        return weight.tolist(), int(optimizer.state[weight]["step"])

    assert trained(int) == trained(td.clone)
