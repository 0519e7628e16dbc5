"""LAPACK's threads stay out of the way of ours, and the user's settings are restored."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import tinydnn as td
from tinydnn import linalg
from tinydnn.linalg import LinAlgError
from tinydnn.testing import assert_close


def blas_threads():
    return {
        each["filepath"]: each["num_threads"]
        for each in threadpoolctl.threadpool_info()
        if each["user_api"] == "blas"
    }


def watch(monkeypatch, name, look):
    """What `look` gives at each call of NumPy's function."""
    seen, original = [], getattr(np.linalg, name)
    monkeypatch.setattr(np.linalg, name, lambda *args: seen.append(look()) or original(*args))
    return seen


def test_small_calls_use_one_blas_thread_and_restore_the_users_count(monkeypatch):
    linalg.inv(td.eye(3))
    with threadpoolctl.threadpool_limits(3, "blas"):
        before, seen = blas_threads(), watch(monkeypatch, "cholesky", blas_threads)
        with pytest.raises(LinAlgError):
            linalg.cholesky(-td.eye(3).repeat(5, 1, 1))
        assert blas_threads() == before and set(before.values()) == {3}
    assert seen == [dict.fromkeys(before, 1)]


@pytest.mark.parametrize(("first", "expected"), [("", "3 2 1"), ("import scipy.linalg", "1 1 1")])
def test_a_large_matrix_gets_threads_only_if_they_will_not_spin(python, first, expected):
    """Never more than ours, nor than the user's own limit."""
    code = f"""{first}
import os, threadpoolctl, tinydnn as td
td.eye(2).det()
assert "OPENBLAS_THREAD_TIMEOUT" not in os.environ
import scipy.linalg
def svdvals(a, **options):
    print(max(x["num_threads"] for x in threadpoolctl.threadpool_info() if x["user_api"] == "blas"))
    return a[0]
scipy.linalg.svd = svdvals
for ours, users in (3, 8), (8, 2), (1, 8):
    td.set_num_threads(ours)
    with threadpoolctl.threadpool_limits(users, "blas"):
        td.linalg.svdvals(td.eye(600))
"""
    libraries = [each for each in blas_threads() if "scipy.libs" in each or "numpy.libs" in each]
    if not libraries:
        pytest.skip("NumPy and SciPy do not bring their own OpenBLAS")
    assert python(code).split() == expected.split()


def test_threads_share_a_large_batch(monkeypatch, threads):
    A = td.randn(9001, 6, 6)
    threads(1)
    expected = linalg.eigh(A)
    threads(5)
    seen = watch(monkeypatch, "eigh", threading.current_thread)
    assert_close(linalg.eigh(A), expected, rtol=0, atol=0)
    assert len(set(seen)) == 5
    A[8000, 0, 0] = math.inf
    with pytest.raises(LinAlgError, match=r"at \[8000\]"):
        linalg.eigh(A)


def test_python_threads_get_their_own_results_and_leave_the_counts():
    def work(value):
        return {linalg.inv(value * td.eye(40))[0, 0].item() for _ in range(50)}

    work(1)
    before = blas_threads()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, [1, 2, 4, 8])) == [{1}, {0.5}, {0.25}, {0.125}]
    assert blas_threads() == before


def test_scipy_waits_for_the_first_call_and_a_forked_child_can_call_too(python):
    code = """
import os, sys, warnings, tinydnn as td, tinydnn.linalg
td.linalg.norm(td.eye(2))
print("scipy" in sys.modules, td.eye(2).det().item(), flush=True)
warnings.simplefilter("ignore")
if not os.fork():
    print(td.eye(700).inverse().sum().item(), flush=True)
    os._exit(0)
os.wait()
"""
    assert python(code).split() == ["False", "1.0", "700.0"]


def test_a_factorization_on_many_threads_survives_a_fork(python):
    code = """
import os, signal, warnings, threadpoolctl, tinydnn as td
td.eye(2).det()
td.set_num_threads(4), threadpoolctl.threadpool_limits(4, "blas")
warnings.simplefilter("ignore")
if not os.fork():
    os._exit(0)
os.wait()
signal.alarm(30)  # ends a hang
print(td.eye(1200, dtype=td.float64).inverse()[0, 0].item())
"""
    assert python(code).split() == ["1.0"]
