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


def logged(writer, folder):
    """The step and the value of each tag."""
    from tensorboardX.proto.event_pb2 import Event

    writer.close()
    found = {}
    for path in folder.rglob("events.*"):
        file = io.BytesIO(path.read_bytes())
        while head := file.read(12):  # a length and a checksum; another checksum follows the event
            event = Event.FromString(file.read(int.from_bytes(head[:8], "little") + 4)[:-4])
            found.update({value.tag: (event.step, value) for value in event.summary.value})
    return found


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


def test_a_graph_is_refused(writer):
    with pytest.raises(NotImplementedError, match="add_graph"):
        writer.add_graph(nn.Linear(1, 1), td.ones(1))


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
