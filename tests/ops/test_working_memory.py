"""Ops need little memory beyond their inputs and results."""

START = """
import re, tinydnn as td
F = td.nn.functional
def megabytes(kind):
    return int(re.search(kind + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
td.manual_seed(0)
td.ones(500, 500, requires_grad=True).exp().sum().backward()
"""


def needed(python, inputs, work):
    """The megabytes by which `work` raises the peak above what the inputs hold."""
    code = f"""{START}
{inputs}
before = megabytes("VmRSS")
{work}
print(megabytes("VmHWM") - before)
"""
    return float(python(code))


def test_one_long_bag_does_not_make_the_maxima_of_all_bags_as_long(python):
    inputs = """
table, indices = td.randn(1000, 128, requires_grad=True), td.randint(1000, (6999,))
offsets = td.arange(2000)
"""
    work = "F.embedding_bag(indices, table, offsets, mode='max').sum().backward()"
    assert needed(python, inputs, work) < 14  # the result takes 1, and its int64 positions 2


def test_the_means_of_bags_and_their_gradient_hold_no_row_for_each_index(python):
    inputs = """
table, indices = td.randn(20_000, 128, requires_grad=True), td.randint(20_000, (1_000_000,))
offsets = td.arange(0, 1_000_000, 100)
"""
    work = "F.embedding_bag(indices, table, offsets, mode='mean').sum().backward()"
    assert needed(python, inputs, work) < 45  # the gradient takes 10, and the rows would take 490


def test_the_gradient_of_many_lookups_makes_no_float64_copies(python):
    inputs = """
table, indices = td.randn(20_000, 128, requires_grad=True), td.randint(20_000, (40_000,))
y, grad = F.embedding(indices, table, padding_idx=0), td.ones(40_000, 128)
"""
    assert needed(python, inputs, "y.backward(grad)") < 16  # the gradient takes 10


def test_indices_that_broadcast_are_not_written_out(python):
    inputs = "x, index = td.ones(2048, 2048), td.randint(2048, (2048,))"
    assert needed(python, inputs, "x[index[:, None], index]") < 24  # the result takes 16


def test_the_gradient_of_gather_makes_no_coordinates(python):
    inputs = """
x, index = td.ones(16, 512, 512, requires_grad=True), td.randint(512, (16, 512, 512))
y, grad = x.gather(2, index), td.ones(16, 512, 512)
"""
    assert needed(python, inputs, "y.backward(grad)") < 24  # the gradient takes 16


def test_an_expanded_index_is_not_written_out(python):
    inputs = "x, index = td.ones(16, 512, 512), td.randint(512, (16, 512, 1)).expand(-1, -1, 512)"
    assert needed(python, inputs, "x.gather(1, index)") < 24  # the result takes 16


def test_cdist_holds_no_differences(python):
    inputs = "x = td.randn(4000, 128, requires_grad=True)"
    assert needed(python, inputs, "td.cdist(x, x)") < 72  # the result takes 61


def test_the_gradient_of_a_broadcast_matrix_is_not_written_for_each_batch(python):
    inputs = """
a, b = td.randn(1024, 1024, requires_grad=True), td.randn(512, 1024, 4, requires_grad=True)
y, grad = a @ b, td.ones(512, 1024, 4)
"""
    assert needed(python, inputs, "y.backward(grad)") < 45  # the gradients take 12


def test_the_indices_of_max_pooling_need_no_matrix_of_windows(python):
    work = "F.max_pool2d(x, 31, 1, 15, return_indices=True)"
    assert needed(python, "x = td.randn(2, 512, 512)", work) < 14  # the results take 6


def test_einsum_avoids_an_outer_product(python):
    assert needed(python, "x = td.randn(300, 300)", "td.einsum('ij,kl,jk->il', x, x, x)") < 8
