"""assert_close."""

import math

import numpy as np
import pytest

import tinydnn as td
from tinydnn.testing import assert_close

# The arguments, given a library's `tensor`, and what the failure says if there is one.
CASES = [
    (lambda t: (t([1.0, 2]), t([1.0, 2.000002])), {}, None),
    (lambda t: (t([1.0, 2]), t([1.0, 2.001])), {}, r"1 / 2 .*\n.*0.001 at index \(1,\)"),
    (lambda t: (t([1.0]).bfloat16(), t([1.01]).bfloat16()), {}, None),
    (lambda t: (t([1.0]).double(), t([1.000001]).double()), {}, "not close"),
    (lambda t: (t([1.0]), t([1.1])), {"rtol": 0.1, "atol": 0}, None),
    (lambda t: (t([2**60]), t([2**60 + 1])), {}, "should be 1152921504606846977"),
    (lambda t: (t([True]), t([False])), {}, "not close"),
    (lambda t: (t([math.inf]), t([math.inf])), {}, None),
    (lambda t: (t([1.0, math.nan]), t([1.0, math.nan])), {}, r"index \(1,\)"),
    (lambda t: (t([math.nan]), t([math.nan])), {"equal_nan": True}, None),
    (lambda t: (t([1.0]), t([[1.0]])), {}, "shapes differ"),
    (lambda t: (t([1.0]), t([1.0]).double()), {}, "dtypes differ"),
    (lambda t: (t([1.0]), t([1.0]).double()), {"check_dtype": False}, None),
    (lambda t: (t([[1, 1]] * 2).T, t([[1, 1]] * 2)), {"check_stride": True}, "strides differ"),
    (lambda t: (t([1.0]).requires_grad_() * 1, t([1.0])), {}, None),
    (lambda t: ({"a": [t(1), None]}, {"a": (t(1), None)}), {}, None),
    (lambda t: ({"a": [t(1), t(2)]}, {"a": [t(1), t(3)]}), {}, r"at \['a'\]\[1\] are not"),
    (lambda t: ({"a": 1}, {"b": 1}), {}, "keys differ"),
    (lambda t: ([1], [1, 2]), {}, "lengths differ"),
    (lambda t: (np.ones(2), np.ones(2) + 1e-9), {}, None),
    (lambda t: (1, 1.0), {}, "dtypes differ"),
    (lambda t: (1.0, 1.001), {"msg": lambda text: "mine: " + text}, "^mine: "),
]


@pytest.mark.parametrize(("make", "options", "message"), CASES)
def test_it_passes_or_says_what_differs(make, options, message):
    if message is None:
        return assert_close(*make(td.tensor), **options)
    with pytest.raises(AssertionError, match=message):
        assert_close(*make(td.tensor), **options)


@pytest.mark.parametrize(("make", "options", "message"), CASES)
def test_pytorch_gives_the_same_verdicts(make, options, message):
    torch = pytest.importorskip("torch")
    if message is None:
        return torch.testing.assert_close(*make(torch.tensor), **options)
    with pytest.raises(AssertionError):
        torch.testing.assert_close(*make(torch.tensor), **options)


def test_misuse_is_no_failed_assertion():
    with pytest.raises(ValueError, match="both rtol and atol"):
        assert_close(1, 1, rtol=0)
    with pytest.raises(TypeError, match="cannot compare a list"):
        assert_close(td.ones(1), [1])
