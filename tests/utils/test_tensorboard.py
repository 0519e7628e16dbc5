"""TensorBoard logs."""

import io

import numpy as np
import pytest

import tinydnn as td
from tinydnn import nn


@pytest.fixture
def writer(tmp_path):
    pytest.importorskip("tensorboardX")
    from tinydnn.utils.tensorboard import SummaryWriter

    with SummaryWriter(log_dir=tmp_path) as writer:
        yield writer


def events(writer, folder):
    from tensorboardX.proto.event_pb2 import Event

    writer.close()
    for path in folder.rglob("events.*"):
        file = io.BytesIO(path.read_bytes())
        while head := file.read(12):  # a length and a checksum; another checksum follows the event
            yield Event.FromString(file.read(int.from_bytes(head[:8], "little") + 4)[:-4])


def logged(writer, folder):
    """The step and the value of each tag."""
    return {x.tag: (event.step, x) for event in events(writer, folder) for x in event.summary.value}


@pytest.mark.parametrize("dtype", [td.float32, td.bfloat16])
def test_scalars_histograms_and_images_take_tensors(writer, tmp_path, dtype):
    pillow = pytest.importorskip("PIL.Image")
    weight = nn.Parameter(td.arange(6, dtype=dtype))
    writer.add_scalar("loss", weight.sum(), td.tensor(7))
    writer.add_scalars("both", {"train": weight[2]}, 1)
    writer.add_histogram("weight", values=weight)
    writer.add_image("picture", (weight > 2).to(dtype).view(1, 2, 3))
    writer.add_embedding(weight.view(3, 2), metadata=td.arange(3))
    found = logged(writer, tmp_path)
    assert (found["loss"][0], found["loss"][1].simple_value) == (7, 15)
    assert found["both"][1].simple_value == 2
    assert (found["weight"][1].histo.num, found["weight"][1].histo.max) == (6, 5)
    picture = pillow.open(io.BytesIO(found["picture"][1].image.encoded_image_string))
    assert np.array(picture)[..., 0].tolist() == [[0, 0, 0], [255, 255, 255]]


def drawn(writer, folder):
    """The inputs and the shapes of each node."""
    from tensorboardX.proto.graph_pb2 import GraphDef

    (graph,) = [each.graph_def for each in events(writer, folder) if each.graph_def]
    nodes = GraphDef.FromString(graph).node
    assert len({node.name for node in nodes}) == len(nodes)
    return {
        node.name: (
            list(node.input),
            [[dim.size for dim in shape.dim] for shape in node.attr["_output_shapes"].list.shape],
        )
        for node in nodes
    }


class Twice(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.norm = nn.Linear(2, 2), nn.BatchNorm1d(2)

    def forward(self, x, y):
        return {"sum": self.inner(self.inner(x.relu_())) + y, "normal": self.norm(y)}


@pytest.mark.parametrize("frozen", [False, True])
def test_a_graph_groups_ops_by_module(writer, tmp_path, frozen):
    with td.no_grad():
        writer.add_graph(Twice().requires_grad_(not frozen), [td.ones(3, 2), td.ones(3, 2)])
    nodes, inner = drawn(writer, tmp_path), "Twice/Linear[inner]/"
    weights = [] if frozen else [inner + "weight", inner + "bias"]
    assert nodes["Twice/relu_"] == (["Twice/relu"], [[3, 2]])
    assert nodes[inner + "linear"][0] == ["Twice/relu_", *weights]
    assert nodes[inner + "linear.2"][0] == [inner + "linear", *weights]
    assert nodes["Twice/add"][0] == [inner + "linear.2", "input/x.2"]
    assert nodes["output/y"][0] == ["Twice/add"]


def test_drawing_a_graph_changes_neither_model_nor_input(writer):
    model, x = Twice(), -td.ones(3, 2)
    model.inner.eval()
    writer.add_graph(model, (x, x))
    assert [module.training for module in model.modules()] == [True, False, True]
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in model.modules())
    assert model.norm.num_batches_tracked == 0 and x.max() == -1 and not x.requires_grad


def test_a_graph_has_one_node_for_an_op_with_several_results(writer, tmp_path):
    writer.add_graph(nn.Sequential(nn.Embedding(5, 2), nn.LSTM(2, 4)), td.tensor([[1], [2]]))
    nodes = drawn(writer, tmp_path)
    assert all(name in nodes for inputs, _ in nodes.values() for name in inputs)
    assert any(len(shapes) > 1 for _, shapes in nodes.values())


@pytest.mark.parametrize("first", ["", "import tensorboardX"])
def test_tensorboardx_itself_takes_tensors_and_models_under_the_launcher(python, first):
    pytest.importorskip("tensorboardX")
    code = f"""
import sys
sys.modules["torch"] = None  # as where PyTorch is not installed
{first}
del sys.modules["torch"]
import tinydnn
tinydnn.install_as_torch()
import torch, tensorboardX
layer = torch.nn.Linear(1, 1)
with tensorboardX.SummaryWriter("logs") as writer:
    writer.add_histogram("weight", layer.weight)
    writer.add_graph(layer, torch.ones(1))
loss = torch.tensor(2.5, requires_grad=True).bfloat16()
print(tensorboardX.summary.scalar("loss", loss).value[0].simple_value)
"""
    assert python(code) == "2.5\n"


def test_the_writer_imports_from_the_module_where_pytorch_defines_it(writer):
    from tinydnn.utils.tensorboard.writer import SummaryWriter

    assert type(writer) is SummaryWriter


def test_a_missing_extra_is_named(python):
    code = """
import sys
sys.modules["tensorboardX"] = None
try:
    import tinydnn.utils.tensorboard
except ImportError as error:
    print(error)
"""
    assert "pip install tensorboardX" in python(code)
