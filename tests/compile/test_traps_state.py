"""The Python state around a step, which is read anew on every call."""

import argparse
import collections
import dataclasses
import functools
import os
import sys
import threading
import types
import weakref

import numpy as np
import pytest
from twins import REPLAYED, batch, mlp, points, settle, sgd, training, twin

import tinydnn
from tinydnn import nn

SCALE = 1


def scaled(x):
    return x * SCALE


class Plain:
    scale = 1

    @property
    def twice(self):
        return self.scale * 2

    @classmethod
    def shared(cls):
        return cls.scale


class Slotted:
    __slots__ = ("__private", "scale")


@dataclasses.dataclass
class Config:
    scale: float = 1


class Dotted(dict):
    __setattr__ = dict.__setitem__

    def __getitem__(self, key):
        return super().__getitem__(key)

    def __getattr__(self, name):
        return self.get(name)


def attribute(holder, read=lambda holder: holder.scale):
    return lambda: read(holder), lambda value: setattr(holder, "scale", value)


def entry(holder, key):
    return lambda: float(holder[key]), lambda value: holder.__setitem__(key, value)


def closure():
    scale = 1

    def write(value):
        nonlocal scale
        scale = value

    return lambda: scale, write


def default():
    def read(scale=1):
        return scale

    return read, lambda value: setattr(read, "__defaults__", (value,))


def inherited():
    kind = type("Derived", (Plain,), {})
    instance = kind()
    return lambda: instance.twice, lambda value: value > 1 and setattr(kind, "scale", value)


def imported():
    import twins

    return twins.SCALE


def module_with(source):
    module = types.ModuleType("settings")
    exec(source, vars(module))
    return module


def twin_modules():
    first, second = (module_with("scale = 1\ndef read(): return scale") for _ in range(2))
    return lambda: first.read() + second.read(), attribute(second)[1]


def queue():
    recent = collections.deque([0], maxlen=1)
    return lambda: recent[0], recent.append


def proxy():
    view = types.MappingProxyType(values := {})
    return lambda: view["scale"], entry(values, "scale")[1]


def weak():
    reference = weakref.ref(config := Config())
    return lambda: reference().scale, attribute(config)[1]


def cached():
    get = functools.cache(Config)
    return lambda: get().scale, lambda value: setattr(get(), "scale", value)


def matched(config):
    match config:
        case Config(scale):
            typed: dict[str, tinydnn.Tensor] = dict[str, float](scale=scale)
            return typed["scale"]


HOLDERS = {
    "cache": cached,
    "match": lambda: attribute(Config(), matched),
    "getenv": lambda: (lambda: int(os.getenv("TRAP")), lambda v: os.environ.update(TRAP=str(v))),
    "closure": closure,
    "default": default,
    "global of a helper": lambda: (lambda: scaled(1), attribute_of(sys.modules[__name__])),
    "import inside": lambda: (imported, attribute_of(sys.modules["twins"])),
    "module": lambda: attribute(module_with("")),
    "equal code in two modules": twin_modules,
    "object": lambda: attribute(Plain()),
    "property": lambda: attribute(Plain(), lambda holder: holder.twice),
    "class": lambda: attribute(type("Derived", (Plain,), {}), lambda kind: kind().shared()),
    "class attribute that hides its base's": inherited,
    "slots": lambda: attribute(Slotted()),
    "dataclass": lambda: attribute(Config()),
    "asdict": lambda: attribute(Config(), lambda c: sum(dataclasses.asdict(c).values())),
    "argparse": lambda: attribute(argparse.Namespace()),
    "vars": lambda: attribute(types.SimpleNamespace(), lambda c: sum(vars(c).values())),
    "getattr": lambda: attribute(Plain(), lambda c: getattr(c, "scale", 1)),
    "computed name": lambda: attribute(Plain(), lambda c: getattr(c, "SCALE".lower())),
    "thread local": lambda: attribute(threading.local()),
    "module attribute": lambda: attribute(nn.Identity()),
    "tensor attribute": lambda: attribute(tinydnn.ones(1)),
    "dict subclass": lambda: attribute(Dotted()),
    "dict": lambda: entry({}, "scale"),
    "defaultdict": lambda: entry(collections.defaultdict(int), 3),
    "UserDict": lambda: entry(collections.UserDict(), "scale"),
    "list": lambda: entry([0, 0], 1),
    "array": lambda: entry(np.zeros(3), 1),
    "bytearray": lambda: entry(bytearray(2), 1),
    "environment": lambda: (
        lambda: int(os.environ["TRAP"]),
        lambda value: os.environ.update(TRAP=str(value)),
    ),
    "mapping proxy": proxy,
    "deque": queue,
    "weak reference": weak,
}


def attribute_of(module):
    return functools.partial(setattr, module, "SCALE")


@pytest.mark.parametrize("name", HOLDERS)
@twin
def test_a_number_is_read_anew_wherever_it_is_kept(compile, name, monkeypatch):
    monkeypatch.setenv("TRAP", "1")
    read, write = HOLDERS[name]()
    step = compile(lambda x: x * read())
    for value in (1, 2, 3, 1):
        write(value)
        yield from settle(step, points, 4)


@pytest.mark.parametrize("kind", [dict, collections.OrderedDict])
@twin
def test_the_order_of_a_dict_is_followed(compile, kind):
    layers = kind(first=tinydnn.sin, second=tinydnn.exp)
    step = compile(lambda x: functools.reduce(lambda x, layer: layer(x), layers.values(), x))
    for name in ("first", "second", "first"):
        yield from settle(step, points)
        layers[name] = layers.pop(name)


@pytest.mark.parametrize("wrap", [lambda f: f, functools.partial, lambda f: f.__call__])
@twin
def test_a_compiled_function_inside_another_runs_too(compile, wrap):
    class Scaler:
        def __call__(self, x):
            return x * getattr(self, "SCALE".lower())

    inner = compile(wrap(scaler := Scaler()))
    outer = compile(lambda x: inner(x) + 1)
    for scaler.scale in (1, 2):
        yield from settle(lambda x: (inner(x), outer(x))[1], points)
        yield from settle(outer, points, 1)


@twin
def test_a_replaced_function_or_method_is_called(compile, monkeypatch):
    class Layer(nn.Module):
        def forward(self, x):
            return tinydnn.tanh(x)

    inner = compile(Layer())
    step = compile(lambda x: inner(x))
    yield from settle(step, points)
    with monkeypatch.context() as patch:
        patch.setattr(tinydnn, "tanh", tinydnn.sin)
        yield from settle(step, points)
    Layer.forward = lambda self, x: x * 2
    yield from settle(step, points)
    Layer.forward.__code__ = (lambda self, x: x * 3).__code__
    yield from settle(step, points)


@pytest.mark.parametrize("kind", [lambda kind: kind, dataclasses.dataclass(eq=False)])
@twin
def test_a_trainer_replays_while_its_unrelated_attributes_change(compile, kind):
    @kind
    class Trainer:
        def prepare(self):
            self.model, self.weight, self.epoch, self.history = mlp(), 1.0, 0, []
            self.optimizer, self.batches = sgd(self.model), iter(range(99))
            return self

        @compile
        def step(self, x, y):
            self.rows = len(x)
            self.loss = training(self.model, self.optimizer)(x * getattr(self, "weight", 1), y)
            return self.loss

    trainers = Trainer().prepare(), Trainer().prepare()
    for call in range(22):
        for trainer in trainers:
            trainer.epoch, trainer.rows, trainer.weight = call, None, 1 + (call > 14)
            trainer.history.append(trainer.step(*batch()).item() + next(trainer.batches))
            yield trainer.loss, trainer.rows
            yield from [REPLAYED] * (call in (14, 21))


@twin
def test_a_tensor_that_is_replaced_before_each_call_becomes_an_input(compile):
    state = {}
    step = compile(lambda: state["x"] * scale)
    for _ in range(8):
        state["x"], scale = tinydnn.randn(3), tinydnn.randn(())
        yield step()
    yield REPLAYED


@twin
def test_a_running_total_in_a_tensor_keeps_running(compile):
    totals, count = {"sum": 0}, tinydnn.zeros(())

    @compile
    def step(x):
        nonlocal count
        totals["sum"] += x.sum()
        count = count + 1

    for _ in range(3):
        yield from settle(lambda x: (step(x), totals, count), points, 9)
        totals["sum"] = 0


def test_tallies_count_every_call():
    calls, log, box, seen, stats = 0, [], [0], Plain(), collections.Counter()
    seen.rows = seen.times = 0

    @tinydnn.compile(fullgraph=True)
    def step(x):
        nonlocal calls
        calls += 1
        log.append(1)
        box[0] += 1
        stats["calls"] += 1
        seen.rows += len(x)
        seen.times = seen.times + 1
        return x * 2

    for n in range(9):
        assert step(tinydnn.tensor([n])).item() == 2 * n
    assert (calls, len(log), box, stats["calls"], seen.rows, seen.times) == (9, 9, [9], 9, 9, 9)
