"""NaN, infinities, zeros, extremes, kinks and empty tensors, through every op's record.

docs/numerics.md states the rule and its exceptions.
"""

import itertools
import re

import numpy as np
import pytest
from records import CASES
from records.case import LARGE, UNSTEADY, outputs, using

import tinydnn

SMALL = (3, 4, 5)
SPECIAL = [np.nan, np.inf, -np.inf, 0, 1, -1, 2, 0.5, 60, -60, 89, -89]
SPECIAL += [1e-20, -1e-20, 1e-42, 1e15, -1e15, 3e38, -3e38]
# Where we part from PyTorch: the records, the variants, and whether the results still agree.
EXCEPTIONS = [
    ("topk.*|sort descending", "all -inf|zeros|whole", False),  # its order of ties is arbitrary
    ("embedding_bag max", "nan in 0", False),  # it loses the NaN
    ("kthvalue|quantile", "all -inf|zeros|whole", True),  # which of the ties gets the gradient
    ("digamma", "grid", True),  # its slope at a pole is finite
    ("polygamma", "grid", False),  # its value at a pole is finite
    ("copysign", "grid", True),  # its slope at infinity is NaN
    ("hypot", "grid", True),  # its gradient multiplies a subnormal number before it divides
    ("logcumsumexp", "nan gradient|.*-inf.*|huge", True),  # its gradient goes through logarithms
    ("trapezoid", "empty 2", True),  # its result has no gradient
    ("cdist", ".*inf.*", False),  # it subtracts squares, once there are many rows
    ("conv.*", "(nan|-?inf) in 1|nan gradient|all -inf", False),  # padding may be multiplied
    ("conv1d", "empty 1", False),  # a weight without channels is refused
    ("(cum)?prod.*", "(nan|-?inf) in 0|huge", True),  # its gradient divides by each element
    ("cross_entropy probabilities", "empty 1", False),  # its mean over no classes is NaN
    ("kl_div.*", "zeros|whole", True),  # its gradient for a target of 0 is NaN
    ("interpolate bilinear", "nan gradient", True),  # a weight of 0 may be multiplied
    ("norm inf", "nan gradient", True),  # it multiplies the other elements' 0
    ("cosine_similarity", "tiny", True),  # its gradient ignores eps
    ("grid_sample of volumes", "(nan|-?inf) in 1", False),  # it gives 0, though for images NaN
    ("tanhshrink", "tiny", False),  # only the rounding of tanh is left
    ("soft_margin_loss", "-?inf in 0|all -inf|huge", False),  # its exponential overflows
    ("multi_margin_loss", "nan gradient", True),  # it multiplies the closed hinges' 0
    ("multi_margin_loss", "(nan|-?inf) in 0|all -inf", False),  # it loses the NaN
    (".*max_pool.*", "nan in 0|-inf in 0|all -inf", True),  # which element gets the gradient
    # How far a NaN spreads within its matrix depends on the order of LAPACK's steps.
    ("cholesky_(ex upper|inverse)|solve_triangular.*|qr.*", "nan in 0|all -inf", False),
    ("qr.*", "-?inf in 0", False),
    ("qr wide", "nan gradient", True),
    ("cond fro", "nan in 0", False),  # it turns the NaN into infinity
    ("cholesky_solve", "-?inf in 0", True),
    ("lstsq.*", "-?inf in 1", False),  # it spreads to the other right-hand sides
    ("cholesky_.*|solve_triangular.*|matrix_exp", "huge", False),  # no longer well conditioned
    ("matrix_norm 2|cond", "empty [01]", True),  # its result has no gradient
]
# These raise for a matrix that is not finite. PyTorch does for some, and returns NaN for others.
DECOMPOSED = "eigh|eigvalsh|svd.*|pinv.*|lstsq.*|matrix_rank|matrix_norm (nuc|-?2)|cond"

records = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
pytestmark = pytest.mark.filterwarnings("ignore:.*(padding='same'|degrees of freedom)")


def variants(case, size):
    """Names and inputs."""
    ordinary = first, *rest = case.inputs(case.shapes(*size))
    yield "nan gradient", ordinary
    if case.elementwise:
        grids = np.meshgrid(*[[*SPECIAL, *case.kinks]] * len(ordinary))
        yield "grid", [np.resize(grid, max(grid.size, first.size)) for grid in grids]
    else:
        for index, value in itertools.product(range(len(ordinary)), SPECIAL[:3]):
            values = [x.copy() for x in ordinary]
            values[index].flat[values[index].size // 3] = value
            yield f"{value} in {index}", values
        yield "all -inf", [np.full_like(first, -np.inf), *rest]
        yield "zeros", [0 * x for x in ordinary]
        yield "huge", [1e12 * first, *rest]
        yield "tiny", [1e-12 * first, *rest]
        yield "whole", [np.round(x) for x in ordinary]
    for axis in range(3 * (size == SMALL)):
        yield f"empty {axis}", case.inputs(case.shapes(*size[:axis], 0, *size[axis + 1 :]))


def step(case, library, poisoned):
    def run(*inputs):
        inputs = [x.detach().requires_grad_(case.orders > 0) for x in inputs]
        with using(library):
            results = outputs(case.op(*inputs))
        tracked = [out for out in results if out.requires_grad]
        weights = [(1 + library.arange(out.numel()) * 5 % 13) / 16 for out in tracked]
        for each in weights * poisoned:
            each[len(each) // 2 :][:1] = np.nan
        weights = [w.view(out.shape).to(out.dtype) for w, out in zip(weights, tracked, strict=True)]
        found = library.autograd.grad(tracked, inputs, weights) if tracked else []
        return [[each.to_dense().detach() for each in part] for part in (results, found)]

    return run


def computed(run, library, values, dtype, gapped=False):
    """The results and the gradients, or None if it refuses. Inputs are exact in `dtype`."""
    inputs = [library.tensor(x).to(getattr(library, dtype[0])) for x in values]
    inputs = [x.to(getattr(library, dtype[-1])) for x in inputs]
    if gapped:
        inputs = [library.stack([x, x], -1)[..., 0] for x in inputs]
    try:
        parts = run(*inputs)
    except (RuntimeError, ValueError, IndexError, AssertionError):
        return None
    rounded = lambda x: x.to(getattr(library, dtype[0])) if x.is_floating_point() else x  # noqa: E731
    return [[rounded(each).double().numpy() for each in part] for part in parts]


def agree(case, name, ours, theirs, is_gradient, tolerance):
    """Which elements do."""
    assert ours.shape == theirs.shape
    finite = np.isfinite(theirs)
    if case.elementwise and name == "grid":
        floor = tolerance / 200 if is_gradient else 1e-37
    else:
        floor = tolerance * max(np.abs(theirs[finite]).max(initial=0), 0.1 * (name != "tiny"))
    close = np.isclose(ours, theirs, tolerance, floor, equal_nan=True)
    # In a sum with an infinite term, the order of the steps decides between inf and NaN.
    overflows = "inf" in name or name == "huge"
    return close | (~finite & ~np.isfinite(ours)) if overflows else close


def assert_like_any(case, name, found, references, tolerance=2e-4):
    """Each element must be what one of the references has."""
    excused = [
        results_agree
        for records, names, results_agree in EXCEPTIONS
        if re.fullmatch(records, case.name) and re.fullmatch(names, name)
    ]
    if None in references or (name.startswith("empty") and excused):
        return
    if re.fullmatch(DECOMPOSED, case.name) and re.fullmatch("(nan|-?inf) in 0|all -inf", name):
        assert found is None, name
        return
    assert found is not None, name
    for part in range(sum(excused) if excused else 2):
        for ours, *others in zip(found[part], *(each[part] for each in references), strict=True):
            good = np.any([agree(case, name, ours, x, part, tolerance) for x in others], 0)
            if part and case.elementwise and name == "grid":  # a NaN may have any slope
                good |= np.isnan(ours) & np.isnan(found[0][0])
            if not good.all():
                what = "a gradient" if part else "a result"
                pytest.fail(f"{name}: {what} has {ours[~good][:4]}, not {others[0][~good][:4]}")
    if name.startswith("nan"):  # no exception loses a NaN altogether
        part = name == "nan gradient"
        has_nan = [any(np.isnan(x).any() for x in each[part]) for each in (found, *references)]
        assert has_nan[0] or not all(has_nan[1:]), name


@records
@pytest.mark.parametrize(
    ("size", "dtype"), [(SMALL, "float64"), (SMALL, "float32"), (LARGE, "float32")]
)
def test_values_and_gradients_are_pytorchs(case, size, dtype):
    """PyTorch's loops differ with the strides, and some overflow needlessly in float32."""
    torch = pytest.importorskip("torch")
    for name, values in variants(case, size):
        ours, theirs = (step(case, each, name == "nan gradient") for each in (tinydnn, torch))
        references = [computed(theirs, torch, values, [dtype])]
        references.append(computed(theirs, torch, values, [dtype, "float64"], case.elementwise))
        assert_like_any(case, name, computed(ours, tinydnn, values, [dtype]), references)


@records
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_onednn_and_a_replay_mean_what_the_loops_do(case, dtype):
    tolerance = 2e-4 if dtype == "float32" else 2**-5
    steps = [step(case, tinydnn, poisoned) for poisoned in (False, True)]
    replay = steps[0] if case.name in UNSTEADY else tinydnn.compile(steps[0], fullgraph=True)
    for name, values in variants(case, LARGE):
        run = steps[name == "nan gradient"]
        eager = computed(run, tinydnn, values, [dtype])
        with tinydnn.backends.onednn.flags(enabled=False):
            loops = computed(run, tinydnn, values, [dtype])
        assert (eager is None) == (loops is None), name
        assert_like_any(case, name, eager, [loops], tolerance)
        if run is steps[0] and dtype == "float32":
            for _ in range(4 if name in ("grid", "nan in 0") else 1):
                found = computed(replay, tinydnn, values, [dtype])
            assert_like_any(case, name, found, [eager])


@pytest.mark.parametrize(
    "case", [case for case in CASES if case.name != "nan_to_num"], ids=lambda case: case.name
)
def test_anomaly_detection_blames_no_op_whose_results_have_no_nan(case):
    for name, values in variants(case, SMALL):
        inputs = [tinydnn.tensor(x).float() for x in values]
        if name == "grid":
            kept = ~outputs(case.op(*inputs))[0].isnan()
            inputs = [x[kept] for x in inputs]
        found = computed(step(case, tinydnn, False), tinydnn, inputs, ["float32"])
        if found and not any(np.isnan(x).any() for x in found[0] + found[1] * (name != "grid")):
            with tinydnn.autograd.detect_anomaly():
                case.op(*inputs)


def test_max_pooling_finds_minus_infinity_in_the_image_rather_than_in_the_padding():
    x = tinydnn.full((1, 1, 4), -np.inf)
    _, places = tinydnn.nn.functional.max_pool1d(x, 3, 3, 1, 2, return_indices=True)
    assert places.flatten().tolist() == [1]
