"""Each op record either gives its results in ONNX Runtime, or is refused at the record's line."""

import re
import warnings

import numpy as np
import pytest
from exporting import Exported
from records import CASES

import tinydnn

EXAMPLE, OTHERS = (3, 4, 5), [(5, 7, 9), (2, 3, 4), (8, 6, 12), (1, 5, 6)]
REFUSED = set(
    """
    masked_select nonzero unique bincount median kthvalue mode searchsorted bucketize isin cumprod
    cummax logcumsumexp erfinv lgamma digamma hypot copysign nextafter diag_embed as_strided fold
    sparse.mm smooth_l1_loss huber_loss binary_cross_entropy cross_entropy cholesky cholesky_ex
    cholesky_solve cholesky_inverse solve_triangular solve solve_ex inv det logdet slogdet eigh
    eigvalsh svd svdvals qr pinv lstsq matrix_rank matrix_exp matrix_power cond
    """.split()  # noqa: SIM905
) | {
    "where alone", "interpolate lanczos, antialiased", "matrix_norm nuc", "matrix_norm 2",
    "matrix_norm -2",
}  # fmt: skip
EXPORTED_ANYWAY = {"smooth_l1_loss {'beta': 0}", "cross_entropy probabilities"}
# These make indices or masks in NumPy from their sizes, or loop over them, so they must be fixed.
FIXED = re.compile(
    r"unbind|index|write mask|gather|scatter|repeat_interleave each|embedding|kl_div batchmean|"
    r"multi_dot|matrix_norm|conv2d (grouped|depthwise)|max_unpool|batch_norm in eval|"
    r"attention masked|RNN|GRU|LSTM|affine_grid|cross|take|masked_scatter|"
    r".*(margin|embedding).*loss"
)


def is_refused(case):
    return case.name not in EXPORTED_ANYWAY and bool({case.name, case.name.split()[0]} & REFUSED)


def records(keep):
    return pytest.mark.parametrize("case", [c for c in CASES if keep(c)], ids=lambda c: c.name)


def inputs(case, size, dtype=np.float32):
    values = case.inputs(case.shapes(*size))
    return [
        tinydnn.tensor((x if dtype is np.float32 else np.ceil(x)).astype(dtype)) for x in values
    ]


@records(is_refused)
def test_an_op_without_a_rule_is_refused_at_the_users_line(case):
    with pytest.raises(RuntimeError, match=r"export: at .*tests/records/\w+.py:\d+ "):
        Exported(case.op, *inputs(case, EXAMPLE))


@records(lambda case: not is_refused(case))
@pytest.mark.parametrize("opset", [17, 20])
def test_results_agree_on_other_values(case, opset):
    if opset == 17 and re.search("antialiased|embedding_bag max|sample of volumes", case.name):
        with pytest.raises(RuntimeError, match="opset_version"):
            Exported(case.op, *inputs(case, EXAMPLE), opset_version=opset)
        return
    exported = Exported(case.op, *inputs(case, EXAMPLE), opset_version=opset)
    values = case.inputs(case.shapes(*EXAMPLE), seed=1)
    exported.assert_agrees(*(tinydnn.tensor(x, dtype=tinydnn.float32) for x in values))


@records(lambda case: case.integers and not is_refused(case))
@pytest.mark.parametrize("dtype", [np.int64, np.int32])
def test_integers_agree(case, dtype):
    given = inputs(case, EXAMPLE, dtype)
    Exported(case.op, *given).assert_agrees(*given)


@records(lambda case: not is_refused(case))
def test_results_agree_at_sizes_that_the_export_never_saw(case):
    """An axis is dynamic if the record varies it, and named after the sizes that it takes."""
    shapes = zip(*(case.shapes(*size) for size in (EXAMPLE, *OTHERS)), strict=True)
    axes = [
        {
            axis: "n" + "_".join(map(str, n))
            for axis, n in enumerate(zip(*each, strict=True))
            if len(set(n)) > 1
        }
        for each in shapes
    ]
    with warnings.catch_warnings(record=True) as limits:
        warnings.simplefilter("always")
        try:
            exported = Exported(case.op, *inputs(case, EXAMPLE), axes=axes)
        except RuntimeError as error:
            assert FIXED.match(case.name) and "as a plain Python number" in str(error)
            return
    for size in (EXAMPLE, *OTHERS):
        try:
            exported.assert_agrees(*inputs(case, size))
        except Exception as error:
            if not limits or size == EXAMPLE or "ONNXRuntimeError" not in str(error):
                raise
