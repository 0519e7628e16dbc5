"""Learning-rate schedulers."""

import copy
import io

import numpy as np
import pytest

import tinydnn as td
from tinydnn.optim import lr_scheduler
from tinydnn.serialization import load, save

pytestmark = pytest.mark.filterwarnings(
    "ignore:Detected call of `lr_scheduler", "ignore:The epoch parameter"
)

SETTINGS = [
    ("StepLR", {"step_size": 3}),
    ("MultiStepLR", {"milestones": [7, 0, 2, 2], "gamma": 0.5}),
    ("ExponentialLR", {"gamma": 0.9}),
    ("LinearLR", {}),
    ("LinearLR", {"start_factor": 1, "end_factor": 0, "total_iters": 9}),
    ("CosineAnnealingLR", {"T_max": 3, "eta_min": 0.01}),
    ("CosineAnnealingLR", {"T_max": 20}),
    ("LambdaLR", {"lr_lambda": [lambda epoch: 1 / (1 + epoch), lambda epoch: 0.9**epoch]}),
    ("OneCycleLR", {"max_lr": [1, 2], "total_steps": 14}),
    ("OneCycleLR", {"max_lr": 1, "epochs": 3, "steps_per_epoch": 5, "three_phase": True}),
    ("OneCycleLR", {"max_lr": 1, "total_steps": 20, "anneal_strategy": "linear"}),
    ("OneCycleLR", {"max_lr": 1, "total_steps": 20, "cycle_momentum": False}),
    ("ConstantLR", {"factor": 0.4, "total_iters": 4}),
    ("PolynomialLR", {"total_iters": 10, "power": 2}),
    ("MultiplicativeLR", {"lr_lambda": lambda epoch: 1 - 1 / (2 + epoch)}),
    ("CosineAnnealingWarmRestarts", {"T_0": 3}),
    ("CosineAnnealingWarmRestarts", {"T_0": 2, "T_mult": 2, "eta_min": 0.1}),
    ("CyclicLR", {"base_lr": 0.1, "max_lr": [1, 2], "step_size_up": 2, "step_size_down": 3}),
    ("CyclicLR", {"base_lr": 0.1, "max_lr": 1, "step_size_up": 2, "mode": "triangular2"}),
    ("CyclicLR", {"base_lr": 0, "max_lr": 1, "step_size_up": 3, "mode": "exp_range", "gamma": 0.9}),
    ("CyclicLR", {"base_lr": 0.1, "max_lr": 1, "step_size_up": 2, "scale_fn": lambda x: 1 / x}),
]
COMPOUND = [
    ("ChainedScheduler", {}),
    ("SequentialLR", {}),
    ("ReduceLROnPlateau", {"patience": 1, "cooldown": 2, "min_lr": [0.05, 0]}),
    ("ReduceLROnPlateau", {"patience": 0, "mode": "max", "threshold": 0.3, "eps": 1e-3}),
    ("ReduceLROnPlateau", {"patience": 1, "threshold": 1.5, "threshold_mode": "abs"}),
]
METRICS = [5, 4, 4, 4.5, 3, 6, float("nan"), 3, 2.9999, 9, 3, 1, 2, 2]


def two_groups(lib, kind="SGD"):
    a, b = (lib.ones(1, requires_grad=True) for _ in range(2))
    return getattr(lib.optim, kind)([{"params": [a]}, {"params": [b], "lr": 0.5}], lr=1.0)


def make(lib, name, settings, optimizer=None):
    module, optimizer = lib.optim.lr_scheduler, optimizer or two_groups(lib)
    if name == "SequentialLR":
        parts = [
            module.LinearLR(optimizer, 0.1, total_iters=3),
            module.CosineAnnealingLR(optimizer, 5),
            module.ExponentialLR(optimizer, 0.5),
        ]
        settings = {"schedulers": parts, "milestones": [3, 8]}
    if name == "ChainedScheduler":
        parts = [module.ConstantLR(optimizer, 0.1, 2), module.ExponentialLR(optimizer, 0.9)]
        return module.ChainedScheduler(parts)
    return getattr(module, name)(optimizer, **settings)


def run(scheduler, steps):
    """Each group's rate and momentum before each step."""
    seen = []
    for _ in range(steps):
        groups = scheduler.optimizer.param_groups
        assert scheduler.get_last_lr() == [group["lr"] for group in groups]
        seen.append([(each["lr"], *each.get("betas", [each.get("momentum")])) for each in groups])
        watches = type(scheduler).__name__ == "ReduceLROnPlateau"
        scheduler.step(*[METRICS[scheduler.last_epoch]] if watches else [])
    return seen


def assert_same_as_pytorch(experiment):
    expected = experiment(pytest.importorskip("torch"))
    np.testing.assert_allclose(experiment(td), expected, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize(("name", "settings"), SETTINGS + COMPOUND)
@pytest.mark.parametrize("kind", ["SGD", "Adam"])
def test_schedules_match_pytorch(name, settings, kind):
    assert_same_as_pytorch(lambda lib: run(make(lib, name, settings, two_groups(lib, kind)), 14))


@pytest.mark.parametrize(("name", "settings"), SETTINGS + COMPOUND)
def test_a_schedule_resumes_from_pytorch(name, settings):
    theirs, ours = (make(lib, name, settings) for lib in (pytest.importorskip("torch"), td))
    run(theirs, 4)
    ours.optimizer.load_state_dict(theirs.optimizer.state_dict())
    ours.load_state_dict(copy.deepcopy(theirs.state_dict()))
    np.testing.assert_allclose(run(ours, 8), run(theirs, 8), rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize(("name", "settings"), SETTINGS)
def test_edits_jumps_and_last_epoch_match_pytorch(name, settings):
    def experiment(lib):
        scheduler = make(lib, name, settings)
        scheduler.optimizer.param_groups[0]["lr"] *= 0.7
        scheduler.step()
        seen = run(scheduler, 1)
        scheduler = make(lib, name, {**settings, "last_epoch": 2}, scheduler.optimizer)
        seen += run(scheduler, 3)
        scheduler.step(8)
        return seen + run(scheduler, 3)

    assert_same_as_pytorch(experiment)


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("StepLR", {"step_size": 2, "gamma": 0.5}, [1, 1, 0.5, 0.5, 0.25]),
        ("MultiStepLR", {"milestones": [3, 1, 3], "gamma": 0.5}, [1, 0.5, 0.5, 0.125, 0.125]),
        ("ExponentialLR", {"gamma": 0.5}, [1, 0.5, 0.25]),
        ("LinearLR", {"start_factor": 0.5, "total_iters": 2}, [0.5, 0.75, 1, 1]),
        ("CosineAnnealingLR", {"T_max": 3}, [1, 0.75, 0.25, 0, 0.25, 0.75]),
        ("LambdaLR", {"lr_lambda": lambda epoch: epoch + 2}, [2, 3, 4]),
        ("OneCycleLR", {"max_lr": 25, "total_steps": 6, "pct_start": 0.5}, [1, 13, 25, 18.750025]),
        ("PolynomialLR", {"total_iters": 2, "power": 2}, [1, 0.25, 0, 0]),
        ("CosineAnnealingWarmRestarts", {"T_0": 1, "T_mult": 2}, [1, 1, 0.5, 1]),
        ("CyclicLR", {"base_lr": 1, "max_lr": 3, "step_size_up": 2}, [1, 2, 3, 2, 1, 2]),
        ("ChainedScheduler", {}, [0.1, 0.09, 0.81]),
        ("SequentialLR", {}, [0.1, 0.4, 0.7, 1, (5 + 5**0.5) / 8]),
        ("ReduceLROnPlateau", {"patience": 1, "min_lr": 0.02}, [1] * 4 + [0.1] * 3 + [0.02]),
    ],
)
def test_first_rates(name, settings, expected):
    seen = run(make(td, name, settings), len(expected))
    assert [groups[0][0] for groups in seen] == pytest.approx(expected)


@pytest.mark.parametrize(("name", "settings"), SETTINGS + COMPOUND)
def test_a_saved_schedule_resumes_exactly(name, settings):
    first, second, file = make(td, name, settings), make(td, name, settings), io.BytesIO()
    run(first, 5)
    save([first.optimizer.state_dict(), first.state_dict()], file)
    optimizer_state, state = load(io.BytesIO(file.getvalue()))
    second.optimizer.load_state_dict(optimizer_state)
    second.load_state_dict(state)
    assert run(first, 8) == run(second, 8)


@pytest.mark.parametrize("growth", [1, 3])
def test_warm_restarts_at_fractions_of_epochs_match_pytorch(growth):
    def experiment(lib):
        scheduler = make(lib, "CosineAnnealingWarmRestarts", {"T_0": 2, "T_mult": growth})
        return [scheduler.step(n / 4) or scheduler.get_last_lr() for n in range(40)]

    assert_same_as_pytorch(experiment)


def test_a_callable_objects_attributes_are_restored():
    class Constant:
        def __init__(self, value):
            self.value = value

        def __call__(self, epoch):
            return self.value

    first, second = (lr_scheduler.LambdaLR(two_groups(td), Constant(each)) for each in (2, 3))
    second.load_state_dict(first.state_dict())
    second.step()
    assert second.get_last_lr() == [2, 1]


def test_a_subclass_needs_only_get_lr():
    class Warmup(lr_scheduler._LRScheduler):
        def get_lr(self):
            return [base * self.last_epoch for base in self.base_lrs]

    assert [groups[1][0] for groups in run(Warmup(two_groups(td)), 3)] == [0, 0.5, 1]


def test_a_plateau_takes_tensors_and_groups_added_later():
    optimizer = two_groups(td)
    scheduler = lr_scheduler.ReduceLROnPlateau(optimizer, patience=0, factor=0.5)
    optimizer.add_param_group({"params": td.ones(1, requires_grad=True), "lr": 4})
    for _ in range(2):
        scheduler.step(td.ones((), requires_grad=True))
    assert scheduler.get_last_lr() == [0.5, 0.25, 2]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("StepLR", {"step_size": 0}, "step_size"),
        ("StepLR", {"step_size": 1, "last_epoch": 3}, "load the optimizer's state"),
        ("LinearLR", {"start_factor": 0}, "start_factor"),
        ("CosineAnnealingLR", {"T_max": 0}, "T_max"),
        ("LambdaLR", {"lr_lambda": [abs]}, "1 values for 2 groups"),
        ("OneCycleLR", {"max_lr": 1, "epochs": 2}, "total_steps"),
        ("OneCycleLR", {"max_lr": 1, "total_steps": 4}, "stepped 5 times"),
        ("ReduceLROnPlateau", {"mode": "up"}, "'up'"),
        ("ReduceLROnPlateau", {"factor": 1}, "factor"),
    ],
)
def test_bad_settings_are_named(name, settings, message):
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        run(make(td, name, settings), 5)


def test_an_unsuitable_optimizer_is_refused():
    with pytest.raises(TypeError, match="expected an Optimizer, got list"):
        lr_scheduler.StepLR([], 1)
    with pytest.raises(ValueError, match="Adagrad has no momentum"):
        lr_scheduler.OneCycleLR(two_groups(td, "Adagrad"), 1, 10)
    with pytest.raises(ValueError, match="another optimizer"):
        lr_scheduler.SequentialLR(two_groups(td), [lr_scheduler.StepLR(two_groups(td), 1)], [])
