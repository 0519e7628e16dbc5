"""Transforms that take over ops."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import tinydnn as td
from tinydnn._autograd.interception import intercepting


def noting(calls, label):
    def handler(op, *args, **kwargs):
        calls.append(label)
        return op(*args, **kwargs)

    return handler


def test_functions_methods_operators_and_rules_all_reach_the_handler():
    calls, x = [], td.tensor(3.0, requires_grad=True)
    with intercepting({td.mul: noting(calls, "mul"), td.sum: noting(calls, "sum")}):
        (td.mul(x, 2).mul(2) * 2).sum(axis=0).backward()
    assert calls == ["mul"] * 3 + ["sum"] + ["mul"] * 3
    assert x.grad.item() == 8


def test_a_handler_replaces_the_result_and_defaults_survive():
    with intercepting({td.add: lambda op, a, b, **options: op(a, b, **options) * 10}):
        assert (td.ones(()) + 2).item() == 30
        assert td.add(td.ones(()), 2, alpha=2).item() == 50


def test_the_innermost_transform_comes_first():
    calls = []
    with intercepting({td.exp: noting(calls, "outer")}):
        with intercepting({td.exp: noting(calls, "inner")}):
            td.ones(1).exp()
        td.ones(1).exp()
    assert calls == ["inner", "outer", "outer"]


def test_other_threads_are_left_alone():
    with intercepting({td.neg: lambda op, x: x}), ThreadPoolExecutor(1) as pool:
        assert (td.neg(td.ones(())).item(), pool.submit(td.neg, td.ones(())).result()) == (1, -1)


def test_the_op_gets_its_own_code_back_even_after_an_error():
    code = td.neg.__code__
    with pytest.raises(ZeroDivisionError), intercepting({td.neg: lambda op, x: 1 / 0}):
        -td.ones(1)
    assert td.neg.__code__ is code
