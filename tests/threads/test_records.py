"""Every op's record on many threads, at sizes where all of them share the work."""

import dataclasses

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from machines import THREADS, machine, thread_counts
from records import CASES
from records.case import LARGE, outputs
from records.comparing import TOLERANCE, assert_like, in_float64

import tinydnn as td

# The least size at which every kernel takes all the threads.
SHARED = 2**18
# Rounding errors grow with the root of a sum's length, and these sums are up to 16 times as long as
# at the usual size. bfloat16 is added up in float32, but a broadcast gradient rounds once more.
GROWTH = {td.float32: 4, td.bfloat16: 2}


def large_inputs(case, size, dtype):
    """Inputs of a multiple of `size`: the first at which there is enough work to share."""
    for scale in (1.6, 2, 2.5, 3, 4, 6, 9, 14):
        shapes = case.shapes(*(int(n * scale) for n in size))
        inputs = [td.tensor(x, dtype=dtype) for x in case.inputs(shapes)]
        if case.name == "cdist":  # its work is far more than its operands
            break
        if max(x.numel() for x in (*inputs, *outputs(case.op(*inputs)))) >= SHARED:
            break
    return inputs


def check(case, size, dtype, counts):
    case = dataclasses.replace(case, roundings=case.roundings * GROWTH[dtype])
    if case.name in ("RNN", "GRU", "LSTM"):
        # A wider layer needs smaller weights, or each step magnifies the last one's rounding.
        case.domain = (-0.15, 0.15)
    inputs = large_inputs(case, size, dtype)
    with machine(1):
        expected = in_float64(case, inputs)
    for count in counts:
        with machine(count):
            assert_like(case, inputs, expected)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
@pytest.mark.parametrize("dtype", TOLERANCE, ids=str)
def test_many_threads_match_float64_on_one(case, dtype):
    check(case, LARGE, dtype, THREADS)


@settings(max_examples=3 * settings.default.max_examples)
@given(
    st.sampled_from(CASES),
    st.tuples(*[st.integers(24, 64)] * 3),
    st.sampled_from(list(TOLERANCE)),
    thread_counts,
)
def test_any_size_and_thread_count_match_float64(case, size, dtype, count):
    check(case, size, dtype, [count])
