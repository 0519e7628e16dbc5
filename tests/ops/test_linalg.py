"""linalg's forms, errors and singular cases, and its use in compiled steps."""

import math
import pickle

import numpy as np
import pytest
from records.case import outputs
from records.matrices import steady_driver
from twins import replays

import tinydnn as td
from tinydnn import linalg
from tinydnn.autograd import grad, gradcheck, gradgradcheck
from tinydnn.linalg import LinAlgError
from tinydnn.testing import assert_close

# One matrix and a batch, on each side of the sizes at which SciPy takes over from NumPy.
LAYOUTS = [((), 4), ((2, 3), 4), ((), 70), ((3,), 35), ((2,), 130)]
EMPTY = [((0,), 4), ((), 0), ((3,), 0)]

# A is square, P positive-definite, L its factor, M tall and R of rank 2. B and v are right-hand
# sides. U is P with other numbers above its diagonal. `s` squares what has no particular sign.
FORMS = """
la.cholesky(U), la.cholesky(U.mT, upper=True), la.cholesky_ex(P).L, la.cholesky_ex(P).info
P.cholesky(), T.cholesky(P, True), L.tril().cholesky_inverse(), B.cholesky_solve(L.mT.triu(), True)
*(la.solve_triangular(U, B, upper=u, unitriangular=i) for u in both for i in both),
*(la.solve_triangular(U.mT, B[..., :1], upper=u, unitriangular=u) for u in (True, False)),
*(la.solve_triangular(U, B[..., :1], upper=u, unitriangular=not u) for u in (True, False)),
la.solve_triangular(U, B.mT, upper=True, left=False), la.solve_triangular(U, B[..., :0], upper=True)
*T.triangular_solve(B, U), B.triangular_solve(U, False, True, True).solution
la.solve(A, B), la.solve(A, v), la.solve(A, B[..., 0]), la.solve(A, B.mT, left=False)
la.solve(A, T.stack([B, B.cos()] * 3)), la.solve(T.stack([A, P] * 3), B), *la.solve_ex(A, B)
la.inv(A), A.inverse(), *la.inv_ex(A.mT), la.det(A), P.logdet(), *A.slogdet(), *la.slogdet(-A)
*s(la.eigh(U)), *s(la.eigh(U, "U")), la.eigvalsh(U), la.eigvalsh(U.detach(), UPLO="U")
*s(la.svd(A)), *s(M.svd()), *s(la.svd(M.mT, False)), la.svdvals(M), la.svdvals(M.detach())
la.svd(M).U[..., : M.shape[-1]].square(), la.svd(M.mT).Vh[..., : M.shape[-1], :].square()
*M.detach().svd(compute_uv=False), *la.qr(M.detach(), "r"), *la.qr(M.detach(), "complete")
*la.qr(M), *M.mT.qr(False), la.qr(A).Q, la.qr(M.mT).R
la.pinv(M), M.mT.pinverse(), la.pinv(R), la.pinv(R, 1e-6), la.pinv(U, hermitian=True)
la.pinv(M.detach(), atol=1.2), la.pinv(M.detach(), rtol=T.tensor(0.6, dtype=M.dtype))
la.matrix_rank(R), la.matrix_rank(M, 1.2), la.matrix_rank(-U, rtol=0.7, hermitian=True)
la.matrix_rank(M, atol=M.new_full(M.shape[:-2], 1.2)), la.matrix_rank(M, atol=0.1, rtol=0.6)
*la.lstsq(M, M.cos()), *la.lstsq(M, M.cos()[..., :1].sum(-1), driver="gelsd")
*la.lstsq(M, M.cos(), driver="gels"), *la.lstsq(M.mT, B, driver="gelss")
*la.lstsq(M.mT, B, driver=steady)[::2], *la.lstsq(R, R.cos(), 1e-9, driver=steady)[::2]
la.lstsq(T.stack([M, M.sin()]), M.cos()[None]).solution,
la.lstsq(R, R.cos(), 1e-9, driver="gelsd").solution,
A.matrix_exp(), la.matrix_exp(-3 * P), *(A.matrix_power(n) for n in (-2, -1, 0, 1, 2, 7))
*(la.matrix_norm(M, p, keepdim=True) for p in ("fro", "nuc", 1, -1, 2, -2, inf, -inf)),
la.norm(M, 1, (-1, 0)), la.norm(M, "nuc", (0, -1), True), la.norm(M, 2, (-1, -2), True)
T.norm(M, "nuc", (-2, -1)), la.norm(M), la.norm(v, 3), la.diagonal(M, offset=-1), la.matmul(M, v)
*(la.cond(A.detach(), p) for p in (None, -2, "fro", "nuc", 1, -inf)), la.cond(M)
""".strip().splitlines()


def operands(batch, n):
    rng = np.random.default_rng(0)
    A, M, B = (rng.normal(size=(*batch, *shape)) for shape in [(n, n), (n + 3, n), (n, 3)])
    A, M = A / (3 * math.sqrt(n + 1)) + np.eye(n), M / math.sqrt(n + 1)
    P = A @ A.swapaxes(-1, -2)
    R, U = M[..., :2] @ A[..., :2, :], P + np.triu(A, 1)
    return {
        "A": A,
        "P": P,
        "L": np.linalg.cholesky(P),
        "M": M,
        "R": R,
        "U": U,
        "B": B,
        "v": rng.normal(size=n),
    }


def evaluated(form, library, values):
    """The results, and then the gradients of a number that depends on all of them."""
    inputs = {name: library.tensor(x, requires_grad=True) for name, x in values.items()}
    names = {"T": library, "la": library.linalg, "inf": math.inf, "both": (True, False), **inputs}
    names["steady"] = steady_driver(library)
    results = eval(f"({form})", {**names, "s": lambda parts: [x * x for x in parts]})
    total = sum((y * y.detach().cos()).sum() for y in results if y.requires_grad)
    if library.is_tensor(total):
        total.backward()
    grads = [library.zeros_like(x) if x.grad is None else x.grad for x in inputs.values()]
    return [each.detach().numpy() for each in (*results, *grads)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("batch", "n"), LAYOUTS + EMPTY)
@pytest.mark.filterwarnings("ignore:torch.* is deprecated")
def test_every_form_matches_pytorch(form, batch, n):
    torch = pytest.importorskip("torch")
    values = operands(batch, n)
    try:
        theirs = evaluated(form, torch, values)
    except (RuntimeError, IndexError):
        if n and all(batch):
            raise
        pytest.skip("PyTorch refuses these empty matrices")
    for i, (ours, other) in enumerate(zip(evaluated(form, td, values), theirs, strict=True)):
        floor = 1e-9 * np.abs(other).max(initial=1)
        np.testing.assert_allclose(ours, other, 1e-7, floor, err_msg=str(i), strict=True)


def identities(batch, n):
    return td.eye(n).repeat(*batch, 1, 1)


FAILING = {
    "cholesky": (linalg.cholesky, "not positive-definite, from its leading minor of order 3"),
    "cholesky_ex": (lambda A: linalg.cholesky_ex(A, check_errors=True), "not positive-definite"),
    "cholesky_inverse": (td.cholesky_inverse, "singular, since element 3"),
    "inv": (linalg.inv, "singular, since pivot 3"),
    "inv_ex": (lambda A: linalg.inv_ex(A, check_errors=True), "singular"),
    "solve": (lambda A: linalg.solve(A, td.ones(5, 1, 1, A.shape[-1], 2)), "singular"),
    "solve_ex": (lambda A: linalg.solve_ex(A, A, check_errors=True), "singular"),
    "matrix_power": (lambda A: A.matrix_power(-2), "singular"),
}


@pytest.mark.parametrize("name", FAILING)
@pytest.mark.parametrize("n", [4, 40])
def test_a_failure_names_the_first_matrix_that_fails(name, n):
    op, words = FAILING[name]
    A = identities((2, 3), n)
    A[1, 1:, 2, 2] = 0
    with pytest.raises(
        LinAlgError, match=rf"{name}: the matrix at \[1, 1\] in the batch is {words}"
    ):
        op(A)
    with pytest.raises(LinAlgError, match=f"{name}: the matrix is {words}"):
        op(A[1, 1])


@pytest.mark.parametrize("n", [4, 40])
def test_the_ex_forms_give_codes_and_keep_the_other_results(n):
    A = 4 * identities((4,), n)
    A[1, 2, 2] = 0
    for (result, info), factor in [
        (linalg.cholesky_ex(A), 2),
        (linalg.inv_ex(A), 0.25),
        (linalg.solve_ex(A, A), 1),
    ]:
        assert_close(info, td.tensor([0, 3, 0, 0], dtype=td.int32))
        assert_close(result[[0, 2, 3]], factor * identities((3,), n))


def test_the_error_is_a_runtime_error_that_pickles():
    assert issubclass(LinAlgError, RuntimeError)
    assert pickle.loads(pickle.dumps(LinAlgError)) is LinAlgError


@pytest.mark.parametrize(("batch", "n"), [((1,), 4), ((5,), 4), ((1,), 40)])
@pytest.mark.parametrize("place", [(0, 0), (3, 1), (3, 3)])
def test_a_nan_raises_or_fills_the_result(batch, n, place):
    A = identities(batch, n) + 0.01
    A[(-1, *place)] = math.nan
    for op in (
        linalg.cholesky,
        linalg.eigh,
        linalg.eigvalsh,
        linalg.svd,
        linalg.svdvals,
        linalg.pinv,
    ):
        with pytest.raises(LinAlgError, match=rf"at \[{len(A) - 1}\]"):
            op(A)
    with pytest.raises(LinAlgError, match="non-finite"):
        linalg.lstsq(A, td.ones(n))
    solve = lambda A: linalg.solve(A, td.ones(n))  # noqa: E731
    for op in solve, linalg.inv, linalg.det, linalg.slogdet, linalg.qr, linalg.matrix_exp:
        for result in outputs(op(A)):
            assert result[-1].isnan().all() and result[:-1].isfinite().all()


@pytest.mark.parametrize(("batch", "n"), LAYOUTS)
def test_the_other_triangle_is_not_read(batch, n):
    P = td.tensor(operands(batch, n)["P"])
    spoiled = P + td.full((n, n), math.nan).triu(1)
    for op in (
        linalg.cholesky,
        linalg.eigh,
        linalg.eigvalsh,
        td.cholesky_inverse,
        P.cholesky_solve,
        lambda A: linalg.solve_triangular(A, P, upper=False),
    ):
        assert_close(op(spoiled), op(P))


@pytest.mark.parametrize("op", [td.cholesky_inverse, td.ones(4, 2).double().cholesky_solve])
def test_a_factors_other_triangle_gets_no_gradient(op):
    assert gradcheck(op, [td.tensor(operands((), 4)["A"], requires_grad=True)])


@pytest.mark.parametrize("batch", [(), (4,)])
@pytest.mark.parametrize(
    "rows",
    [
        [[1, 2, 3], [2, 4, 6], [1, 0, 1]],
        [[1, 2, 3], [4, 5, 6], [7, 8, 9]],  # singular but for rounding
        [[1, 2, 3], [2, 4, 6], [0, 0, 0]],
        [[0, 0], [0, 0]],
        [[0]],
    ],
)
def test_the_determinant_has_two_derivatives_at_singular_matrices(rows, batch):
    A = td.tensor(rows).double().repeat(*batch, 1, 1).requires_grad_()
    assert gradcheck(linalg.det, [A]) and gradgradcheck(linalg.det, [A])


def test_singular_matrices_have_infinite_logarithms_and_conditions():
    A = td.tensor([[1.0, 2], [0, 0]])
    assert [each.item() for each in A.slogdet()] == [0, -math.inf]
    assert A.logdet() == -math.inf and (-td.eye(3)).logdet().isnan()
    assert all(linalg.cond(A, p) == math.inf for p in (None, 1, "fro", "nuc"))


def test_a_determinant_survives_partial_products_that_overflow():
    assert td.tensor(
        [1e200, 1e200, -1e-200, 1e-200], dtype=td.float64
    ).diag().det().item() == pytest.approx(-1)


def test_second_derivatives_go_through_saved_factors():
    A, B = (td.tensor(operands((), 33)[name], requires_grad=True) for name in "AB")
    found = []
    for X in linalg.solve(A, B), linalg.inv(A) @ B:
        slopes = grad(X.sin().sum(), (A, B), create_graph=True)
        found.append(grad(sum(each.square().sum() for each in slopes), (A, B)))
    assert_close(*found)


@pytest.mark.parametrize(
    "op",
    [
        *(lambda A, p=p: linalg.cond(A, p) for p in ("fro", "nuc", 1)),
        lambda A: linalg.qr(A, "r").R,
        lambda A: linalg.pinv(A[:, :2] @ A[:2, :3], 1e-9),
    ],
)
def test_rarer_gradients_match_finite_differences(op):
    A = td.tensor(operands((), 4)["A"], requires_grad=True)
    assert gradcheck(op, [A]) and gradgradcheck(op, [A])


def test_values_that_repeat_still_have_a_gradient():
    for op in linalg.eigvalsh, linalg.svdvals:
        A = td.eye(3, requires_grad=True)
        assert_close(grad(op(A).sum(), A)[0], td.eye(3))


I3, TALL = td.eye(3), td.eye(3, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linalg.inv(TALL), r"linalg.inv: expected a square matrix.*\(3, 2\)"),
        (lambda: linalg.svd(I3[0]), r"linalg.svd: expected a matrix.*\(3,\)"),
        (lambda: linalg.det(I3.long()), "linalg.det: expected float32 or float64, got int64"),
        (lambda: linalg.cholesky(I3.bfloat16()), "got bfloat16; convert"),
        (lambda: linalg.solve(I3, I3.double()), "A is float32 but B is float64"),
        (lambda: linalg.solve(I3, TALL.mT), "must be a matrix with 3 rows"),
        (lambda: linalg.solve(I3, I3[0], left=False), "B must hold matrices"),
        (lambda: linalg.solve(identities((2,), 3), identities((4,), 3)), "linalg.solve"),
        (lambda: linalg.solve_triangular(I3, I3[0], upper=True), "must be a matrix"),
        (lambda: linalg.eigh(I3, "X"), "UPLO must be"),
        (lambda: linalg.qr(I3, "full"), "mode must be"),
        (lambda: linalg.qr(TALL.clone().requires_grad_(), "complete").R.sum().backward(), "unique"),
        (lambda: linalg.svd(I3, driver="gesvd"), "CUDA"),
        (lambda: linalg.lstsq(I3, I3, driver="qr"), "driver must be"),
        (lambda: linalg.matrix_norm(I3, 3), "order must be one of"),
        (lambda: linalg.matrix_norm(I3, 2, (0, -2)), "two different dims"),
        (lambda: linalg.norm(I3[None], 2), "two different dims"),
        (lambda: linalg.norm(I3[0], "nuc"), "expected a matrix"),
        (lambda: linalg.multi_dot([I3]), "at least 2"),
        (lambda: linalg.multi_dot([TALL, I3]), "cannot be multiplied"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()


def test_multi_dot_takes_the_cheapest_order():
    """From left to right, the first product would overflow."""
    column, row = td.full((9, 1), 1e30), td.full((1, 9), 1e30)
    assert_close(linalg.multi_dot([column, row, 1 / column]), 9 * column)


def test_results_can_go_to_out():
    out = td.empty(0), td.empty(0)
    assert linalg.qr(I3, out=out).R is out[1] and td.inverse(2 * I3, out=out[0]) is out[0]
    assert_close(out, (I3 / 2, I3))


def test_autocast_leaves_it_in_float32():
    M = td.randn(5, 3).bfloat16()
    expected = linalg.pinv(M.float())
    with td.autocast("cpu"):
        assert_close(linalg.pinv(M), expected)
        assert td.is_autocast_enabled("cpu")


def likelihood_step(noise):
    def step(X, y):
        noise.grad = None
        L = linalg.cholesky(X @ X.mT + noise * td.eye(len(X)))
        loss = (y * y.cholesky_solve(L)).sum() + L.logdet() + linalg.solve(L, y).sum()
        loss.backward()
        return loss.detach(), noise.grad.clone()

    return step


@pytest.mark.parametrize("speed_up", [td.compile, td.capture])
@pytest.mark.parametrize("n", [6, 40])
def test_a_replayed_step_follows_its_inputs_and_still_raises(speed_up, n):
    eager, fast = (likelihood_step(td.ones((), requires_grad=True)) for _ in range(2))
    fast = speed_up(fast)

    def compare():
        for _ in range(5):
            X, y = td.randn(n, 3), td.randn(n, 1)
            assert_close(fast(X, y), eager(X, y), rtol=1e-4, atol=1e-4)

    assert replays(compare)
    with pytest.raises(LinAlgError, match="positive-definite"):
        fast(td.full((n, 3), math.nan), td.ones(n, 1))
    compare()


@pytest.mark.parametrize("kind", [td.float32, td.float64])
@pytest.mark.parametrize("second", [[0, 0, 0], [2, 4, 6], [0.1, 0.2, 0.3], [1, math.nan, 0]])
def test_gels_raises_without_full_rank(second, kind):
    A = td.tensor([[[1, 2, 3], [1, 0, 0]], [[1, 2, 3], second]], dtype=kind)
    for each in A, A.mT:
        with pytest.raises(LinAlgError, match=r"at \[1\] in the batch .* does not have full rank"):
            linalg.lstsq(each, each, driver="gels")


def test_gels_keeps_a_column_of_a_small_scale():
    M, b, units = td.tensor(operands((), 3)["M"]), td.randn(6).double(), td.tensor([1, 1e-20, 1e3])
    M.requires_grad_()
    ours, expected = linalg.lstsq(M * units, b, driver="gels")[0] * units, linalg.lstsq(M, b)[0]
    assert_close(ours, expected)
    assert_close(grad(ours.sum(), M), grad(expected.sum(), M))


@pytest.mark.parametrize("shape", [(2, 5, 3), (3, 5), (3, 3)])
def test_gels_has_two_derivatives(shape):
    A, B = (td.randn(each).double().requires_grad_() for each in (shape, (*shape[:-1], 2)))
    solve = lambda A, B: linalg.lstsq(A + 4 * td.eye(*shape[-2:]), B, driver="gels")[0]  # noqa: E731
    assert_close(solve(A, B), linalg.pinv(A + 4 * td.eye(*shape[-2:])) @ B)
    assert gradcheck(solve, [A, B]) and gradgradcheck(solve, [A, B])


@pytest.mark.parametrize("scale", [1e-16, 1e16])
@pytest.mark.parametrize("op", [linalg.pinv, lambda A: linalg.lstsq(A, td.arange(6.0)).solution])
def test_least_squares_gradients_follow_the_matrixs_scale(op, scale):
    M = td.tensor(operands((), 3)["M"]).float().requires_grad_()
    assert_close(grad(op(M * scale).sum() * scale, M), grad(op(M).sum(), M), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("kind", "gap"), [(td.float32, 1e-6), (td.float64, 1e-14)])
def test_a_triangular_exponential_is_accurate_where_eigenvalues_are_close(kind, gap):
    A = td.tensor([[-5, 40], [0, -5 - gap]], dtype=kind)
    expected = math.exp(-5) * td.tensor([[1, 40], [0, 1]], dtype=kind)
    found = td.stack([A, A.mT, A / 1000, A * 0]).matrix_exp()
    assert_close(found[:2], td.stack([expected, expected.mT]), rtol=10 * gap, atol=0)
    assert_close(found[2].matrix_power(1000), expected, rtol=1000 * gap, atol=0)


def test_a_triangular_exponential_keeps_a_small_diagonal_beside_a_large_element():
    A = td.tensor([[1, 1e20], [0, 2]], dtype=td.float64)
    expected = [[math.e, 1e20 * (math.e**2 - math.e)], [0, math.e**2]]
    assert_close(A.matrix_exp(), td.tensor(expected, dtype=td.float64), rtol=1e-13, atol=0)


def test_a_determinant_that_overflows_still_has_a_gradient():
    A = (1e200 * td.eye(2).double()).requires_grad_()
    assert_close(grad(A.det(), A)[0], A)


@pytest.mark.parametrize("name", ["norm", "vector_norm", "vecdot", "cross", "matmul"])
def test_products_and_norms_can_go_to_out(name):
    op, out = getattr(linalg, name), td.empty(0)
    inputs = [td.randn(3, 3) for _ in range(1 if "norm" in name else 2)]
    assert op(*inputs, out=out) is out
    assert_close(out, op(*inputs))
