"""Averaged models."""

import numpy as np
import pytest
from beside_pytorch import normal

import tinydnn as td


def averaged(lib, options):
    swa, batches = lib.optim.swa_utils, list(lib.tensor(normal(4, 6, 3)))
    model = lib.nn.BatchNorm1d(3).double()
    optimizer = lib.optim.SGD(model.parameters(), 0.5)
    average, scheduler = swa.AveragedModel(model, **options(swa)), swa.SWALR(optimizer, 0.1, 3)
    for x in batches * 2:
        optimizer.zero_grad()
        (model(x) - x).square().mean().backward()
        optimizer.step()
        scheduler.step()
        average.update_parameters(model)
    found = {key: x.numpy().copy() for key, x in average.eval().state_dict().items()}
    swa.update_bn([(x, None) for x in batches], average)
    assert (average.training, average.module.momentum) == (False, 0.1)
    return {**found, "result": average(batches[0]).detach().numpy()}


@pytest.mark.parametrize(
    "options",
    [
        lambda swa: {},
        lambda swa: {"avg_fn": swa.get_ema_avg_fn(0.7), "use_buffers": True},
        lambda swa: {"multi_avg_fn": swa.get_ema_multi_avg_fn(0.7)},
    ],
)
def test_averages_match_pytorch(options):
    ours, theirs = averaged(td, options), averaged(pytest.importorskip("torch"), options)
    assert list(ours) == list(theirs)
    for key, value in ours.items():
        np.testing.assert_allclose(value, theirs[key], rtol=1e-6, err_msg=key)


def test_the_default_is_the_mean():
    model = td.nn.PReLU()
    average = td.optim.swa_utils.AveragedModel(model)
    for value in (1, 2, 6):
        td.nn.init.constant_(model.weight, value)
        average.update_parameters(model)
    assert average(-td.ones(1)).item() == -3
