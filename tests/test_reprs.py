"""What a notebook shows. All of it parses as XML, and users' words come out as text."""

import math
import pickle
from xml.etree import ElementTree

import pytest

import tinydnn as td
from tinydnn import nn

NAME = "<b>&amp;\"'$x$\0"
SHOWN = "<b>&amp;\"'$x$\\x00"


def rows(thing):
    tree = ElementTree.fromstring(thing._repr_html_())
    assert not list(tree.iter("b"))
    return tree.text, [[cell.text or "" for cell in row] for row in tree.iter("tr")]


def labels(thing):
    tree = ElementTree.fromstring(thing._repr_svg_())
    return [each.text for each in tree.iter("{http://www.w3.org/2000/svg}text")]


def test_a_tensor_shows_its_first_matrix_and_its_place_on_the_tape():
    x = td.tensor([[[1.5, math.nan], [-math.inf, 0]]] * 2, requires_grad=True) * 1
    caption, cells = rows(x)
    assert caption == "Tensor (2, 2, 2), float32, grad_fn=<MulBackward>, showing [0]"
    assert cells == [["", "0", "1"], ["0", "1.5000", "nan"], ["1", "-inf", "0.0000"]]


@pytest.mark.parametrize("dtype", [td.bfloat16, td.int64, td.bool], ids=str)
def test_a_huge_tensor_shows_only_its_corners(dtype):
    _, cells = rows(td.zeros((), dtype=dtype).expand(10**6, 10**6))
    assert len(cells) == 12 and cells[0][5:8] == ["4", "…", "999995"]


def test_a_number_and_an_empty_tensor_are_left_to_the_plain_repr():
    assert td.tensor(1.0)._repr_html_() is td.ones(0, 3)._repr_html_() is None


@pytest.mark.parametrize("wrap", [lambda model: model, td.compile])
def test_a_module_counts_shared_and_frozen_parameters_rightly(wrap):
    class Odd(nn.Module):
        def extra_repr(self):
            return NAME

    layer = nn.Linear(100, 10)
    layer.bias.requires_grad_(False)
    model = nn.ModuleDict({"a": nn.Sequential(layer, layer), NAME: Odd()})
    caption, cells = rows(wrap(model))
    assert caption == "1,010 parameters, 1,000 of them trainable"
    assert [row[2] for row in cells[1:]] == ["1,010"] * 4 + [""]
    assert cells[-1][:2] == [SHOWN, f"Odd({SHOWN})"]


def test_a_profile_and_its_table_show_the_same_rows():
    with td.profiler.profile() as profile, td.profiler.record_function(NAME):
        td.ones(3).sin()
    table = profile.table()
    assert rows(profile) == rows(table) == rows(profile.key_averages())
    assert {SHOWN, "sin", "overhead"} <= {row[0] for row in rows(table)[1]}
    assert pickle.loads(pickle.dumps(table)) == table


def test_the_tape_has_a_box_for_each_op_and_leaf():
    x = td.ones(4, requires_grad=True)
    left, right = x.sin().split(2)
    loss = (left * right).sum()
    drawing = td.autograd.draw(loss, {NAME: x, "loss": loss})
    assert labels(drawing)[::2] == ["loss = sum", "mul", "split", "sin", SHOWN]
    assert labels(loss.grad_fn)[::2] == ["sum", "mul", "split", "sin", "leaf"]
    assert repr(drawing).splitlines()[2:4] == ["2: split (2,), … of 1", "3: mul (2,) of 2"]
    with pytest.raises(RuntimeError, match="requires grad"):
        td.autograd.draw(x.detach())


def test_a_long_tape_shows_its_end():
    y = x = td.ones(1, requires_grad=True)
    for _ in range(5000):
        y = y + x
    found = labels(y.grad_fn)
    assert len(found) == 300 and found[-1].endswith("after …")
