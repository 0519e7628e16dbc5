"""What a user may change between calls: optimizers, arguments, weights, layers and modes."""

import copy
import dataclasses
from collections import namedtuple

import numpy as np
import pytest
from twins import REPLAYED, batch, mlp, points, settle, sgd, training, triplet, twin, weights

import tinydnn
from tinydnn import nn, optim
from tinydnn.optim import lr_scheduler

SCHEDULERS = {
    "step": lambda o: lr_scheduler.StepLR(o, 5),
    "multi": lambda o: lr_scheduler.MultiStepLR(o, [6, 8]),
    "exponential": lambda o: lr_scheduler.ExponentialLR(o, 0.8),
    "linear": lambda o: lr_scheduler.LinearLR(o, total_iters=8),
    "cosine": lambda o: lr_scheduler.CosineAnnealingLR(o, 9),
    "lambda": lambda o: lr_scheduler.LambdaLR(o, lambda n: 1 if n < 7 else 0.1),
    "cycle": lambda o: lr_scheduler.OneCycleLR(o, 0.2, total_steps=13),
    "sequential": lambda o: lr_scheduler.SequentialLR(
        o, [lr_scheduler.LinearLR(o), lr_scheduler.ExponentialLR(o, 0.5)], [6]
    ),
}


@pytest.mark.parametrize(
    ("kind", "name", "values"),
    [
        (optim.SGD, "lr", [0.5, 0.0, np.float32(0.2), tinydnn.tensor(0.3)]),
        (optim.SGD, "momentum", [0.9, 0.5, 0, 0.3]),
        (optim.SGD, "weight_decay", [0.1, 0.3, 0]),
        (optim.SGD, "maximize", [True, False]),
        (optim.Adam, "betas", [(0.5, 0.6), [0.1, 0.2]]),
        (optim.Adam, "eps", [0.1]),
        (optim.Adam, "amsgrad", [True, False]),
        (optim.AdamW, "weight_decay", [0, 0.5]),
        (optim.RMSprop, "lr", [0.01, 0.0]),
        (optim.RMSprop, "momentum", [0.5]),
        (optim.Adagrad, "lr_decay", [0.5]),
        (optim.Adadelta, "lr", [0.5, 2.0]),
    ],
)
@triplet
def test_a_setting_changed_by_hand_takes_effect(compile, kind, name, values):
    optimizer = kind((model := mlp()).parameters(), lr=0.05)
    step = compile(training(model, optimizer))
    yield from settle(step)
    for value in values:
        optimizer.param_groups[0][name] = value
        yield from settle(step)
    yield weights(model)


@pytest.mark.parametrize("name", [*SCHEDULERS, "plateau"])
@triplet
def test_a_scheduler_outside_never_interrupts_the_replays(compile, name):
    optimizer = optim.Adam((model := mlp()).parameters(), lr=0.05)
    plateau = name == "plateau" and lr_scheduler.ReduceLROnPlateau(optimizer, patience=2)
    scheduler = plateau or SCHEDULERS[name](optimizer)
    step = compile(training(model, optimizer))
    for call in range(12):
        yield step(*batch())
        yield from [REPLAYED] * (call >= 3)
        scheduler.step(*[1.0] * bool(plateau))


@pytest.mark.parametrize("name", SCHEDULERS)
@twin
def test_a_scheduler_may_step_inside(compile, name):
    optimizer = sgd(model := mlp(), momentum=0.5)
    scheduler, train = SCHEDULERS[name](optimizer), training(model, optimizer)

    @compile
    def step(x, y):
        return train(x, y), scheduler.step()

    yield from settle(step, calls=12)


@twin
def test_a_rate_that_the_step_sets_and_restores_is_the_one_used(compile):
    optimizer = sgd(model := mlp())
    train, (group,) = training(model, optimizer), optimizer.param_groups

    @compile
    def step(x, y):
        group["lr"] *= 4
        train(x, y)
        group["lr"] /= 4
        return train(x, y)

    yield from settle(step)
    group["lr"] = 0.25
    yield from settle(step)


@twin
def test_groups_keep_their_own_settings_and_may_be_added(compile):
    first, _, last = model = mlp()
    optimizer = optim.Adam([{"params": first.weight}, {"params": first.bias, "lr": 0.1}])
    step = compile(training(model, optimizer))
    yield from settle(step, calls=9)
    optimizer.param_groups[1]["lr"] = 0.3
    yield from settle(step, calls=1)
    optimizer.add_param_group({"params": last.parameters(), "lr": 0.02})
    yield from settle(step)
    yield weights(model)


@triplet
def test_an_optimizer_resumes_from_a_loaded_state(compile):
    optimizer = optim.Adam((model := mlp()).parameters(), lr=0.05)
    step = compile(training(model, optimizer))
    yield from settle(step)
    saved = copy.deepcopy(optimizer.state_dict())
    for change in (lambda: None, lambda: optimizer.load_state_dict(saved), optimizer.state.clear):
        change()
        yield from settle(step)
    yield optimizer.state_dict()


@triplet
def test_dtypes_strides_and_offsets_of_arguments_are_respected(compile):
    step = compile(lambda x: (x * 3 + 1).sum(0) * 0.5)
    for view in (
        lambda x: x[:3, :3].contiguous(),
        lambda x: x[:3, :3].contiguous().t(),
        lambda x: x[1:4, 2:5],
        lambda x: x[2:5, 1:4],
        lambda x: x[0, :3].expand(3, 3),
        lambda x: x[:3, :3].double(),
        lambda x: x[:3, :3].long(),
        lambda x: x[:0],
    ):
        yield from settle(step, lambda view=view: [view(tinydnn.randn(6, 6) * 5)])


@twin
def test_train_and_eval_switch_outside(compile):
    model = mlp(nn.BatchNorm1d(6), nn.Dropout(0.5))
    step = compile(training(model, sgd(model)))
    for change in (model.train, model.eval, model[2].train, model.train):
        change()
        yield from settle(step)
    model[2].p, model[1].momentum = 0.1, 0.5
    yield from settle(step)
    yield weights(model)


@twin
def test_train_and_eval_switch_inside(compile):
    model = mlp(nn.BatchNorm1d(6), nn.Dropout(0.5))
    train = training(model, sgd(model))
    step = compile(lambda x, y: (model.train().training, train(x, y)))
    score = compile(tinydnn.no_grad()(lambda x, y: model.eval()(x)))
    for pattern in [(step, score)] * 7 + [(step,) * 6, (score,) * 6, (step, score)]:
        for function in pattern:
            yield function(*batch()), model.training, model[1].training
    yield REPLAYED


WRITES = {
    "in place": lambda model, p: p.detach().mul_(1.5),
    "data": lambda model, p: p.data.add_(0.5),
    "data assigned": lambda model, p: setattr(p, "data", p.data * 2),
    "numpy": lambda model, p: p.detach().numpy().fill(0.25),
    "dlpack": lambda model, p: tinydnn.from_numpy(p.detach().numpy()).mul_(2),
    "loaded": lambda model, p: model.load_state_dict(
        {name: value * 1.25 for name, value in model.state_dict().items()}
    ),
}


def convolutional():
    layers = nn.Conv2d(4, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten(), nn.Linear(64, 3)
    return nn.Sequential(*layers).eval()


@pytest.mark.parametrize("how", WRITES)
@triplet
def test_packed_and_folded_weights_follow_every_write(compile, how):
    step = compile(tinydnn.no_grad()(model := convolutional()))
    for tensor in (model[0].weight, model[1].running_var, model[1].bias, model[4].weight):
        yield from settle(step, lambda: [tinydnn.randn(2, 4, 4, 4)])
        WRITES[how](model, tensor)
    yield from settle(step, lambda: [tinydnn.randn(2, 4, 4, 4)])


@triplet
def test_inference_follows_a_lasting_numpy_view_and_compiled_training(compile):
    model, x = convolutional(), tinydnn.randn(8, 4, 4, 4)
    score, train = compile(tinydnn.no_grad()(model)), compile(training(model, sgd(model)))
    for _ in range(6):
        yield train(x, batch()[1]), score(x)
    view = model[0].weight.detach().numpy()
    for _ in range(3):
        view *= 0.5
        yield from settle(score, lambda: [x], 1)
    view *= 0.5
    del view
    yield from settle(score, lambda: [x], 1)


CHANGES = {
    **{name: lambda m, write=write: write(m, m[0].weight) for name, write in WRITES.items()},
    "frozen": lambda m: m[0].requires_grad_(not m[0].weight.requires_grad),
    "layer replaced": lambda m: m.__setitem__(1, nn.LeakyReLU(float(tinydnn.rand(())))),
    "layer appended": lambda m: m.append(nn.Softplus()),
    "parameter replaced": lambda m: setattr(m[0], "bias", nn.Parameter(tinydnn.randn(6), False)),
    "bias removed": lambda m: setattr(m[0], "bias", None),
    "forward replaced": lambda m: setattr(m[1], "forward", lambda x: x * 2),
}


@pytest.mark.parametrize("how", CHANGES)
@twin
def test_training_follows_a_change_to_the_model(compile, how):
    step = compile(training(model := mlp(), sgd(model, momentum=0.5)))
    for _ in range(3):
        yield from settle(step)
        CHANGES[how](model)
    yield weights(model)


@pytest.mark.parametrize(
    "register",
    [
        lambda model: model[0].register_forward_hook(lambda module, args, out: out * 2),
        lambda model: model.register_forward_pre_hook(lambda module, args: -args[0]),
        lambda model: model[0].weight.register_hook(lambda grad: grad * 3),
    ],
)
@twin
def test_hooks_come_and_go(compile, register):
    step = compile(training(model := mlp(), sgd(model)))
    for _ in range(2):
        yield from settle(step)
        with register(model):
            yield from settle(step)


@pytest.mark.parametrize(
    ("layer", "name", "value"),
    [
        (nn.LeakyReLU, "negative_slope", 0.5),
        (nn.Softplus, "beta", 3),
        (nn.Flatten, "start_dim", 0),
        (nn.MSELoss, "reduction", "sum"),
        (nn.HuberLoss, "delta", 0.1),
    ],
)
@twin
def test_a_layers_setting_may_be_changed(compile, layer, name, value):
    module, count = layer(), 2 if "Loss" in layer.__name__ else 1
    step = compile(lambda *inputs: module(*inputs) * 1)
    for _ in range(2):
        yield from settle(step, lambda: tinydnn.randn(count, 8, 4).unbind())
        setattr(module, name, value)


@twin
def test_a_hook_keeps_capturing_activations(compile):
    model, captured = mlp(), {}
    model[0].register_forward_hook(lambda module, args, out: captured.update(first=out.detach()))
    step = compile(training(model, sgd(model)))
    yield from settle(lambda x, y: (step(x, y), captured), calls=8)


Pair = namedtuple("Pair", "x y")


@dataclasses.dataclass
class Sample:
    x: tinydnn.Tensor
    scale: float


@triplet
def test_keyword_and_nested_arguments_and_results(compile):
    @compile
    def step(data, *, sample, shift=0):
        total = data["pair"].x * sample.scale + data["more"][0] + sample.x + shift
        return {"pair": Pair(total, data["pair"].y), "sizes": [total.shape, None, "text"]}

    for scale, keywords in ((2, {}), (2.5, {}), (2, {"shift": 1}), (2, {"shift": batch()[0]})):
        for _ in range(4):
            data = {"pair": Pair(*batch()), "more": [*points()]}
            yield step(data, sample=Sample(*points(), scale), **keywords)
        yield REPLAYED


@triplet
def test_equal_numbers_of_other_types_and_signs_are_told_apart(compile):
    step = compile(lambda x, n: 1 / (x * n) if isinstance(n, float) else (x * n, x * 0.5))
    for n in (1, True, 1.0, 0.0, -0.0):
        yield from settle(step, lambda n=n: (tinydnn.tensor([True]), n))


@twin
def test_a_method_serves_as_an_argument(compile):
    first, second = nn.Linear(4, 2), nn.Linear(4, 2)
    step = compile(tinydnn.no_grad()(lambda x, layer: layer(x)))
    for layer in (first, second):
        yield from settle(step, lambda layer=layer: (*points(), layer.forward))


@triplet
def test_arguments_may_alias_each_other(compile):
    step = compile(lambda a, b: a.mul_(2) + b)
    for second in (lambda x: x.clone(), lambda x: x, lambda x: x.view(8, 4), lambda x: x[:1]):
        for _ in range(5):
            yield step(x := tinydnn.randn(8, 4), second(x)), x
    yield from settle(step, lambda: points() + points(), 1)


@triplet
def test_slices_of_one_dataset_are_each_their_own_batch(compile):
    (xs, ys), model = batch(64), mlp()
    train = training(model, sgd(model))
    step = compile(lambda x, y: train(x - xs[:8].mean(), y))
    for start in (0, 0, 0, 8, 16, 0, 3):
        yield step(xs[start : start + 8], ys[start : start + 8])
    yield REPLAYED


@twin
def test_a_parameter_may_be_an_argument_too(compile):
    model = nn.Linear(4, 4)
    step = compile(lambda w: tinydnn.autograd.grad(model(w).square().sum(), model.weight))
    for make in (model.weight.detach, lambda: model.weight, model.weight.detach().clone):
        yield from settle(step, lambda make=make: [make()])


@twin
def test_a_returned_argument_or_view_is_not_a_copy(compile):
    step = compile(lambda x: (x, x[1], x + 1))
    for _ in range(5):
        same, row, _ = step(x := tinydnn.randn(3, 2))
        row.zero_()
        yield same is x, x
    yield REPLAYED


@triplet
def test_earlier_results_and_gradients_stay_as_they_were(compile):
    step = compile(training(model := mlp(), sgd(model)))
    yield [(step(*batch()), model[0].weight.grad) for _ in range(8)]
    yield REPLAYED


@triplet
def test_a_constant_result_is_fresh_each_time(compile):
    step = compile(lambda: (tinydnn.ones(2), tinydnn.tensor([1.0, 2.0])))
    yield from settle(lambda: [each.add_(1) for each in step()], tuple)


@triplet
def test_modes_and_global_settings_are_followed(compile, threads):
    layer = nn.Linear(4, 3).requires_grad_(False)
    step = compile(lambda x: (layer(x), tinydnn.ones(1), tinydnn.is_grad_enabled()))
    autocast = tinydnn.autocast("cpu", dtype=tinydnn.bfloat16)
    for mode in (
        tinydnn.enable_grad(),
        tinydnn.no_grad(),
        autocast,
        tinydnn.backends.onednn.flags(),
    ):
        with mode:
            yield from settle(step, points)
    for count in (1, 2):
        threads(count)
        yield from settle(step, points)
    tinydnn.set_default_dtype(tinydnn.float64)
    try:
        yield from settle(step, lambda: [points()[0].float()])
    finally:
        tinydnn.set_default_dtype(tinydnn.float32)
