"""Subclasses of optimizers and schedulers that are written for PyTorch."""

import pytest

import tinydnn as td


@pytest.fixture(params=["tinydnn", "torch"], ids=["tinydnn", "pytorch"])
def lib(request):
    """Each expectation is checked against PyTorch too."""
    return pytest.importorskip(request.param)


pytestmark = pytest.mark.filterwarnings("ignore:.*(lr_scheduler.step|epoch parameter)")


def sgd(lib):
    return lib.optim.SGD([lib.ones(1, requires_grad=True)], lr=1.0)


def test_loading_calls_setstate(lib):
    class Own(lib.optim.SGD):
        def __setstate__(self, state):
            super().__setstate__(state)
            for group in self.param_groups:
                group.setdefault("added", group["lr"])

    optimizer = Own([lib.ones(1)], lr=5)
    optimizer.load_state_dict(sgd(lib).state_dict())
    assert optimizer.param_groups[0]["added"] == 1


def test_a_scheduler_calls_its_private_steps(lib):
    log = []

    class Own(lib.optim.lr_scheduler.StepLR):
        def _initial_step(self):
            log.append("first")
            super()._initial_step()

        def _update_lr(self, epoch=None):
            log.append(epoch)
            super()._update_lr(epoch)

        def get_lr(self):
            log.append((self._is_initial, self._get_lr_called_within_step))
            return [2.0]

        def _get_closed_form_lr(self):
            return [3.0]

    scheduler = Own(sgd(lib), 1)
    scheduler.step()
    scheduler.step(7)
    assert log == ["first", None, (True, True), None, (False, True), 7]
    assert scheduler.get_last_lr() == [3]


def test_a_sequence_runs_a_scheduler_whose_step_takes_no_epoch(lib):
    schedules, optimizer = lib.optim.lr_scheduler, sgd(lib)

    class Own(schedules.ExponentialLR):
        def step(self):
            super().step()

    scheduler = schedules.SequentialLR(optimizer, [Own(optimizer, 0.5), Own(optimizer, 0.25)], [2])
    assert [scheduler.step() or scheduler.get_last_lr()[0] for _ in range(3)] == [0.5, 1, 0.25]


def test_a_plateau_uses_its_own_comparison_and_reduction(lib):
    class Own(lib.optim.lr_scheduler.ReduceLROnPlateau):
        def _reset(self):
            super()._reset()
            self.reduced = []

        def _is_better(self, a, best):
            return a == 5

        def _reduce_lr(self, epoch):
            self.reduced.append(epoch)

    scheduler = Own(sgd(lib), patience=0, cooldown=1)
    for metric in (5, 4, 3, 5, 1):
        scheduler.step(metric)
    assert (scheduler.reduced, scheduler.in_cooldown) == ([2, 5], True)


@pytest.mark.parametrize("method", ["_anneal_func", "_annealing_cos"])
def test_one_cycle_uses_its_own_annealing(lib, method):
    members = {method: lambda self, start, end, pct: end}
    kind = type("Own", (lib.optim.lr_scheduler.OneCycleLR,), members)
    assert kind(sgd(lib), 0.5, total_steps=10).get_last_lr() == [0.5]


def sized_dict(*keys):
    return td.nn.ParameterDict({key: td.zeros({"a": 1, "b": 2}[key]) for key in keys})


def stepped(params):
    optimizer = td.optim.Adam(params.parameters())
    sum(each.sum() for each in params.values()).backward()
    optimizer.step()
    return optimizer


def test_a_state_loads_however_the_parameter_dict_is_written():
    saved, params = stepped(sized_dict("a", "b")).state_dict(), sized_dict("b", "a")
    optimizer = td.optim.Adam(params.parameters())
    optimizer.load_state_dict(saved)
    assert [len(optimizer.state[params[key]]["exp_avg"]) for key in "ab"] == [1, 2]


def test_an_unsorted_state_finds_parameters_that_were_assigned():
    pairs = td.nn.ParameterDict([("b", td.zeros(2)), ("a", td.zeros(1))])
    saved, params = stepped(pairs).state_dict(), sized_dict("b", "a")
    params.load_state_dict(pairs.state_dict(), assign=True)
    optimizer = td.optim.Adam(params.parameters())
    with pytest.warns(UserWarning, match="before ParameterDict sorted"):
        optimizer.load_state_dict(saved)
    assert [len(optimizer.state[params[key]]["exp_avg"]) for key in "ab"] == [1, 2]
