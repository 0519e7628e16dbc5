"""export's arguments, what it refuses, and what it leaves behind."""

import copy
import io
import math
import pickle
import random
import threading
import types

import numpy as np
import onnx
import pytest
from exporting import Exported

import tinydnn
from tinydnn import nn, randn
from tinydnn.onnx import TrainingMode, export, is_in_onnx_export

BOTH = {0: "batch", 1: "time"}


def written(model, args, **options):
    export(model, args, file := io.BytesIO(), **options)
    return onnx.load_from_string(file.getvalue())


def declared(values):
    return {
        x.name: [d.dim_param or d.dim_value for d in x.type.tensor_type.shape.dim] for x in values
    }


def test_names_and_axes_are_declared(tmp_path):
    model, path = nn.Sequential(nn.Linear(3, 4), nn.Flatten(0, 1)), tmp_path / "model.onnx"
    axes = {"x": {0: "batch", -2: "time"}}
    export(model, randn(2, 5, 3), path, input_names=["x"], output_names=["y"], dynamic_axes=axes)
    graph = onnx.load(path).graph
    assert declared(graph.input) == {"x": ["batch", "time", 3]}
    assert declared(graph.output) == {"y": ["batch * time", 4]}
    assert {"0.weight", "0.bias"} < {each.name for each in graph.initializer}
    graph = written(model, (randn(2, 5, 3),), dynamic_axes={"input": [0], "output": {0: "n"}}).graph
    assert declared([*graph.input, *graph.output]) == {
        "input": ["input_dynamic_axes_1", 5, 3], "output": ["n", 4],
    }  # fmt: skip


def test_arguments_and_results_may_nest():
    def model(pair, flag, scale=None):
        return {"same": pair[0], "none": None, "rest": [pair[0], pair[1] * scale, 7, flag]}

    pair, scale = (randn(2), randn(3)), randn(1)
    for options in (
        {"args": (pair, True, {"scale": scale})},
        {"args": (pair, True), "kwargs": {"scale": scale}},
    ):
        graph = written(model, **options, output_names=["first"]).graph
        assert list(declared(graph.input).values()) == [[2], [3], [1]]
        assert list(declared(graph.output)) == ["first", *(f"output_{i}" for i in range(1, 5))]


def test_one_tensor_given_twice_is_two_inputs():
    x = randn(3)
    Exported(lambda a, b: a - 2 * b, x, x).assert_agrees(randn(3), randn(3))


def test_a_size_is_an_output_and_a_tensor():
    exported = Exported(
        lambda x: (x.size(1), tinydnn.tensor([x.size(0), 2]), tinydnn.tensor(x.numel() / 2)),
        randn(2, 3),
        axes=[BOTH],
    )
    assert [x.tolist() for x in exported(randn(5, 7))] == [7, [5, 2], 17.5]


def test_pytorchs_call_works_under_the_launcher(python, tmp_path):
    (tmp_path / "script.py").write_text(
        "import torch, torch.onnx\n"
        "torch.onnx.export(torch.nn.Linear(2, 2), torch.randn(1, 2), f='a.onnx', verbose=True,\n"
        "    export_params=True, opset_version=18, do_constant_folding=True, dynamo=False)\n"
    )
    code = "import runpy, sys; sys.argv[1:] = ['script.py']"
    assert "Gemm" in python(code + "; runpy.run_module('tinydnn', run_name='__main__')")
    assert onnx.load(tmp_path / "a.onnx").opset_import[0].version == 18


def test_an_old_opset_is_raised_with_a_warning():
    with pytest.warns(UserWarning, match="opset_version 11 is not supported"):
        assert written(nn.ReLU(), randn(2), opset_version=11).opset_import[0].version == 17


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_names": "x"}, "must be a list of names"),
        ({"output_names": ["a", "b"]}, "has 2 names, but there are 1"),
        ({"input_names": ["a"], "output_names": ["a"]}, "need different names"),
        ({"dynamic_axes": {"imput": [0]}}, "names 'imput', which is not in"),
        ({"dynamic_axes": {"input": [2]}}, "has 2 dims, so it has no axis 2"),
        ({"dynamic_axes": {"input": {0: "n", 1: "n"}}}, "sizes 2 and 3; give them different names"),
        ({"opset_version": "17"}, "must be a positive integer"),
        ({"export_params": False}, "always stored"),
        ({"args": (randn(1), types.SimpleNamespace(x=randn(1)))}, "cannot be inputs"),
        ({"args": (1, 2)}, "must hold the model's inputs"),
        ({"model": lambda x: "text"}, "returned a str"),
        ({"model": lambda x: None}, "returned no tensor"),
    ],
)
def test_a_bad_argument_is_named_and_the_old_file_stays(options, message, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(b"old")
    with pytest.raises((TypeError, ValueError), match=message):
        export(**{"model": nn.ReLU(), "args": randn(2, 3), "path": path, **options})
    assert path.read_bytes() == b"old"


def test_without_onnx_the_error_says_what_to_install(python):
    code = """
import sys, tinydnn
sys.modules["onnx"] = None
try: tinydnn.onnx.export(abs, tinydnn.ones(1), "a.onnx")
except ModuleNotFoundError as error: print(error)
"""
    assert "pip install onnx" in python(code)


def test_weights_beyond_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr("tinydnn.onnx._graph.MOST_BYTES", 1000)
    with pytest.raises(RuntimeError, match="more than the 2 GiB"):
        written(nn.Linear(20, 20), randn(1, 20))


def swallowed(x):
    try:
        return x * float(x.sum())
    except Exception:
        return x


def through_another_alias(x):
    out = tinydnn.zeros(4, 4)
    alias = out.as_strided((4,), (1,))
    out += x.sum()
    return alias


def in_a_thread(x):
    found = []
    thread = threading.Thread(target=lambda: found.append(x * 2))
    return thread.start() or thread.join() or found[0]


READS, NUMBER = "reads a tensor's values", "dynamic size .* as a plain Python number"


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (lambda x: x if x.sum() > 0 else -x, READS),
        (lambda x: x * x.max().item(), READS),
        (lambda x: tinydnn.from_numpy(x.numpy()), READS),
        (lambda x: tinydnn.tensor(np.exp(x)), READS),
        (lambda x: tinydnn.tensor(x.tolist()), READS),
        (lambda x: x[:, : int(x.argmax())], READS),
        (lambda x: tinydnn.ones(9)[: x.size(0)].sum().item() + x, READS),
        (swallowed, READS),
        (lambda x: x[x > 0], "indexing with a mask"),
        (lambda x: x.cumprod(1), "cumprod cannot be exported"),
        (lambda x: tinydnn.ones(9)[: x.size(0)].cumprod(0), "cumprod cannot be exported"),
        (lambda x: x + tinydnn.randint(5, (1,)), "randint cannot be exported"),
        (lambda x: x + randn(1, generator=tinydnn.Generator()), "randn with a generator"),
        (lambda x: tinydnn.manual_seed(0) and x + randn(1), "manual_seed cannot be exported"),
        (lambda x: tinydnn.autograd.grad(x.sum(), x), "gradients cannot be exported"),
        (lambda x: x.T.reshape(-1).add_(1).sum() + x, "depends on the sizes; clone"),
        (lambda x: tinydnn.einsum("ab->ba", x).add_(1).T + x, "depends on the sizes; clone"),
        (lambda x: x.view(tinydnn.int32), "view as another dtype"),
        (lambda x: x.as_strided((1,), (1,)), "as_strided cannot be exported"),
        (lambda x: copy.deepcopy(x), "cannot be exported"),
        (lambda x: tinydnn.vmap(tinydnn.sin)(x), "export"),
        (lambda x: x.view(len(x), -1), NUMBER),
        (lambda x: x / math.sqrt(x.size(1)), NUMBER),
        (lambda x: x * int(x.size(1)), NUMBER),
        (lambda x: sum(x[:, t] for t in range(x.size(1))), NUMBER),
        (lambda x: sum(row for row in x), NUMBER),
        (lambda x: x * tinydnn.tensor(np.ones(x.shape)), NUMBER),
        (lambda x: x * tinydnn.tensor(np.float32(x.size(0))), NUMBER),
        (lambda x: x if x.size(1) == 3 else -x, "needs time == 3"),
        (lambda x: x.split(1, 1), "needs time == 3"),
        (lambda x: x.unsqueeze(1)[: x.size(0) - 1].squeeze(), "squeeze drops the dynamic axis"),
    ],
)
def test_a_refusal_has_the_users_line(model, reason):
    with pytest.raises(RuntimeError, match=reason) as caught:
        Exported(model, randn(2, 3), axes=[BOTH])
    line = model.__code__.co_firstlineno + 2 * (model is swallowed)
    assert str(caught.value).startswith(f"export: at {__file__}:{line} ")
    assert not is_in_onnx_export()


@pytest.mark.parametrize("from_numpy", [False, True])
def test_a_write_that_numpy_could_read_back_is_refused(from_numpy):
    def model(x):
        if from_numpy:
            shared = tinydnn.from_numpy(array := np.zeros(3, np.float32))
        else:
            array = (shared := tinydnn.zeros(3)).numpy()
        shared[:] = x
        return x * float(array[0])

    with pytest.raises(RuntimeError, match="NumPy may also read"):
        Exported(model, randn(3))


def test_a_constant_is_stored_as_it_was_when_the_model_read_it():
    def model(x):
        shared = tinydnn.from_numpy(array := np.zeros(3, np.float32))
        before = x + shared
        array[0] = 5
        return before, x + shared

    Exported(model, randn(3)).assert_agrees(randn(3))


def test_a_formatted_size_is_its_name():
    texts = []
    Exported(lambda x: texts.append(f"{x.size(0):d}") or x + 1, randn(2, 3), axes=[BOTH])
    assert texts[0] == "batch"


def test_a_write_that_cannot_be_followed_is_refused():
    with pytest.raises(RuntimeError, match="shares memory with one that was written"):
        Exported(through_another_alias, randn(2, 3))


def test_a_computation_in_another_thread_is_refused():
    with pytest.raises(RuntimeError, match="another thread"):
        Exported(in_a_thread, randn(2, 3))


def test_ops_on_constants_need_no_rule():
    weight = randn(3, 3)

    def model(x):
        scale = tinydnn.linalg.inv(weight).cumprod(0)
        before = x @ scale
        scale += weight.max().item()
        return before, x @ scale

    exported = Exported(model, randn(2, 3))
    exported.assert_agrees(randn(2, 3))
    assert exported.ops == ["MatMul", "MatMul"]


def test_the_file_checks_a_branch_on_sizes():
    with pytest.warns(UserWarning, match=r"test_export.py:\d+ .* runs only if time < 5"):
        exported = Exported(lambda x: x + 1 if x.size(1) < 5 else x, randn(2, 3), axes=[BOTH])
    exported.assert_agrees(randn(6, 4))
    with pytest.warns(UserWarning, match="runs only if batch == time"):
        Exported(lambda x: x + 1 if x.size(0) == x.size(1) else x, randn(2, 2), axes=[BOTH])
    with pytest.raises(Exception, match=r"the model needs time < 5 \(test_export.py:\d+\)"):
        exported(randn(2, 5))


def test_the_file_checks_that_one_name_is_one_size():
    exported = Exported(lambda a, b: b.sum(0) / b.size(0), randn(3), randn(3), axes=[{0: "n"}] * 2)
    exported.assert_agrees(randn(5), randn(5))
    with pytest.raises(Exception, match=r"the model needs x1.size\(0\) == n"):
        exported(randn(5), randn(6))


def test_squeeze_keeps_a_dynamic_axis_and_says_so():
    with pytest.warns(UserWarning, match="squeeze could drop the dynamic axis batch"):
        exported = Exported(lambda x: x.squeeze(), randn(2, 1), axes=[{0: "batch"}])
    assert exported(randn(1, 1))[0].shape == (1,)


class Keeping(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.step, self.kept, self.seen = forward, tinydnn.zeros(2, 3), []
        self.register_buffer("count", tinydnn.zeros(()))

    def forward(self, x):
        return self.step(self, x)


@pytest.mark.parametrize(
    "step",
    [
        lambda self, x: self.kept.add_(x),
        lambda self, x: self.kept[0].copy_(x[0]),
        lambda self, x: setattr(self, "kept", self.kept + x) or self.kept,
        lambda self, x: x + self.count.add_(1),
        lambda self, x: x * random.random(),
        lambda self, x: setattr(self, "new", getattr(self, "new", 0) + x) or self.new,
        lambda self, x: x - vars(self).setdefault("first", x.mean()),
        lambda self, x: self.seen.append(x.size(0)) or x + sum(self.seen),
    ],
)
def test_state_is_refused(step):
    model = Keeping(step)
    with pytest.raises(RuntimeError, match="an ONNX file has no state"):
        Exported(model, randn(2, 3), axes=[{0: "batch"}])
    assert not model.kept.any() and not model.count and not model.seen
    assert vars(model).keys() == vars(Keeping(step)).keys()


def test_a_cache_that_follows_the_sizes_is_no_state():
    def step(self, x):
        if not self.seen or self.seen[-1].size(0) != x.size(0):
            self.seen.append(tinydnn.arange(x.size(0)))
        return x + self.seen[-1][:, None]

    Exported(Keeping(step), randn(2, 3), axes=[{0: "batch"}]).assert_agrees(randn(5, 3))


def test_a_lazy_layer_must_have_run_and_still_can():
    layer = nn.LazyLinear(2)
    with pytest.raises(RuntimeError, match="export: at"):
        Exported(layer, randn(2, 3))
    layer(randn(1, 4))
    Exported(layer, randn(2, 4)).assert_agrees(randn(2, 4))


def test_an_overridden_train_is_undone():
    class Merging(nn.Linear):
        def train(self, mode=True):
            self.merged = not mode
            return super().train(mode)

    Exported(nn.Sequential(layer := Merging(3, 3)), randn(2, 3))
    assert layer.training and not layer.merged


def test_a_dynamic_size_is_no_key():
    with pytest.raises(TypeError, match=r"export: at .* as a plain Python number"):
        Exported(lambda x: x * {3: 2}.get(x.size(0), 1), randn(2, 3), axes=[BOTH])


def test_the_result_can_be_saved_later(tmp_path):
    export(nn.ReLU(), (randn(2),), dynamo=True).save(tmp_path / "a.onnx")
    assert onnx.load(tmp_path / "a.onnx").graph.node[0].op_type == "Relu"


def test_a_write_that_changes_nothing_more_is_no_state():
    model = Keeping(lambda self, x: x + self.kept.data.clamp_(min=1))
    Exported(model, randn(2, 3)).assert_agrees(randn(2, 3))


def test_the_model_and_the_example_are_left_as_they_were():
    outside = []

    def step(self, x):
        self.size, self.last, self.row = x.size(0), x.relu_(), tinydnn.ones(2, 3)[0]
        outside.append((is_in_onnx_export(), self.training, x.size(0), x * 2))
        return x + self.row

    model, x = Keeping(step), -tinydnn.ones(2, 3)
    model.frozen = nn.Dropout().eval()
    Exported(model, x, axes=[{0: "batch"}])
    assert model.training and not model.frozen.training and (x == -1).all()
    assert not hasattr(model, "size") and not hasattr(model, "last")
    was_exporting, was_training, size, doubled = pickle.loads(pickle.dumps(outside[0]))
    assert was_exporting and not was_training and type(size) is int
    assert [*range(outside[0][2])] == [0, 1] and doubled.tolist() == [[0] * 3] * 2
    Exported(lambda y: y + outside[0][3], x).assert_agrees(randn(2, 3))


def test_training_mode_can_be_kept():
    for mode in TrainingMode:
        graph = written(nn.Dropout(), randn(2), training=mode).graph
        assert (graph.node[0].op_type == "Dropout") == (mode is not TrainingMode.EVAL)
    norm = nn.BatchNorm1d(3)
    with pytest.raises(RuntimeError, match="batch_norm writes to a tensor that the model keeps"):
        written(norm, randn(4, 3), training=TrainingMode.TRAINING)
    assert not norm.running_mean.any()
