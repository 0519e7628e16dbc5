"""Bad input raises what PyTorch raises, with a message that names the op and the values."""

import numpy as np
import pytest
from records.case import F, T, using


def x():
    return T.ones(2, 8)


def leaf():
    return T.ones(3, requires_grad=True)


BAD = [
    (lambda: x() + T.ones(3), RuntimeError, r"add: shapes \(2, 8\) and \(3,\)"),
    (lambda: x() + "one", TypeError, "unsupported operand"),
    (lambda: x() * None, TypeError, "unsupported operand"),
    (lambda: T.mul(x(), [1]), TypeError, "mul: .* got list"),
    (lambda: x() + 2**70, OverflowError, "add: .* int64"),
    (lambda: T.exp([1.0]), TypeError, "exp: expected a tensor, got list"),
    (lambda: x().bool() - x().bool(), RuntimeError, "sub: .* bool"),
    (lambda: x() & x(), RuntimeError, "bitwise_and: .* float32"),
    (lambda: x().long() // 0, RuntimeError, "ZeroDivisionError"),
    (lambda: T.ones(100_000).long() % 0, RuntimeError, "ZeroDivisionError"),
    (lambda: x().long() ** -1, RuntimeError, "pow: .* -1"),
    (lambda: x().clamp(), RuntimeError, "clamp: at least one"),
    (lambda: T.where(x(), x(), x()), RuntimeError, "where: .* float32"),
    (lambda: x().long().add_(0.5), RuntimeError, "float32 result .* int64"),
    (lambda: x().long().exp_(), RuntimeError, "exp_: a float32 result"),
    (lambda: T.ones(8).add_(x()), RuntimeError, r"shape \(2, 8\) .* \(8,\)"),
    (lambda: T.ones(1).expand(4).add_(1), RuntimeError, "share memory"),
    (lambda: x().copy_(T.ones(3)), RuntimeError, r"copy_: shape \(3,\)"),
    (lambda: F.softplus(x().long()), RuntimeError, "softplus: .* int64"),
    (lambda: F.gelu(x(), approximate="fast"), RuntimeError, "gelu: .* 'fast'"),
    (lambda: F.softmax(x(), 2), IndexError, "softmax: dim 2"),
    (lambda: x().sum(2), IndexError, "sum: dim 2 is out of range"),
    (lambda: x().sum((1, -1)), RuntimeError, r"sum: dims \(1, -1\)"),
    (lambda: x().sum(0.5), TypeError, r"sum: .* \(0.5,\)"),
    (lambda: x().long().mean(), RuntimeError, "mean: .* int64"),
    (lambda: T.ones(0).max(), RuntimeError, "max: .* no elements"),
    (lambda: T.ones(2, 0).max(1), IndexError, "max: dim 1"),
    (lambda: T.ones(0).argmax(), IndexError, "no elements"),
    (lambda: x() @ x(), RuntimeError, r"matmul: shapes \(2, 8\) and \(2, 8\)"),
    (lambda: x() @ x().T.double(), RuntimeError, "matmul: .* float32 and float64"),
    (lambda: x() @ T.tensor(1.0), RuntimeError, r"matmul: .* \(\)"),
    (lambda: T.ones(2, 1, 1) @ T.ones(3, 1, 1), RuntimeError, "matmul: .* broadcast"),
    (lambda: F.linear(x(), T.ones(4, 7)), RuntimeError, r"linear: .* \(2, 8\) .* \(4, 7\)"),
    (lambda: x().view(3, -1), RuntimeError, r"view: shape \(3, -1\) .* 16 elements"),
    (lambda: x().view(-1, -1), RuntimeError, "more than one -1"),
    (lambda: x().T.view(16), RuntimeError, "view: .*reshape"),
    (lambda: x().reshape(2**40, 2**40), RuntimeError, "reshape: .* too many"),
    (lambda: x().permute(0, 0), RuntimeError, "permute: dim 0"),
    (lambda: x().permute(0), RuntimeError, r"permute: dims \(0,\)"),
    (lambda: x().transpose(0, 2), IndexError, "transpose: dim 2"),
    (lambda: x().expand(3, 8), RuntimeError, r"expand: .* \(3, 8\)"),
    (lambda: x().unsqueeze(3), IndexError, "unsqueeze: dim 3"),
    (lambda: x().squeeze(2), IndexError, "squeeze: dim 2"),
    (lambda: x().flatten(1, 0), RuntimeError, "flatten: start_dim 1"),
    (lambda: x().narrow(1, 4, 5), RuntimeError, "5 elements from 4"),
    (lambda: x().split([3, 4], 1), RuntimeError, r"split: sizes \[3, 4\] add up to 7, .* has 8"),
    (lambda: x().split(0), RuntimeError, "split: .* 0"),
    (lambda: x().split([9, -1], 1), RuntimeError, "split: .* negative"),
    (lambda: x().chunk(0), RuntimeError, "chunk: .* 0"),
    (lambda: T.cat([]), ValueError, "cat: .* at least one"),
    (lambda: T.cat([x(), T.ones(2, 7)]), RuntimeError, r"cat: tensor 1 has shape \(2, 7\)"),
    (lambda: T.cat([x(), 1]), TypeError, "cat: .* int"),
    (lambda: T.cat([x(), x()], 2), IndexError, "cat: dim 2"),
    (lambda: T.stack([x(), x().T]), RuntimeError, r"stack: tensor 1 has shape \(8, 2\)"),
    (lambda: x()[2], IndexError, "2 is out of range for dim 0"),
    (lambda: x()[0, 0, 0], IndexError, "too many indices"),
    (lambda: x()[[0, 2]], IndexError, "index 2 is out of range"),
    (lambda: x()[:, [-9]], IndexError, "index -9 is out of range"),
    (lambda: x()[[0, 1], [0, 1, 2]], IndexError, "broadcast"),
    (lambda: x()[T.ones(3).bool()], IndexError, r"mask of shape \(3,\)"),
    (lambda: x()[T.ones(1)], IndexError, "float32"),
    (lambda: x()[0.5], IndexError, "0.5"),
    (lambda: x()[::-1], ValueError, "step"),
    (lambda: x().__setitem__([5], 1), IndexError, "index 5"),
    (lambda: x().__setitem__(0, T.ones(3)), RuntimeError, r"\(3,\)"),
    (lambda: F.embedding(T.tensor([2]), x()), IndexError, "embedding: index 2"),
    (lambda: F.embedding(T.tensor([-1]), x()), IndexError, "embedding: index -1"),
    (lambda: F.embedding(T.ones(1), x()), RuntimeError, "embedding: .* float32"),
    (lambda: F.cross_entropy(x(), T.tensor([0, 8])), IndexError, "target 8 .* 8 classes"),
    (lambda: F.cross_entropy(x(), T.tensor([0])), ValueError, r"cross_entropy: .* \(1,\)"),
    (lambda: F.cross_entropy(x(), T.ones(2)), RuntimeError, "cross_entropy: .* float32"),
    (lambda: F.cross_entropy(x(), T.tensor([0, 1]), T.ones(3)), RuntimeError, "weight .* 8"),
    (lambda: F.mse_loss(x(), x(), reduction="all"), ValueError, "mse_loss: .* 'all'"),
    (lambda: T.zeros(-1), RuntimeError, "negative"),
    (lambda: T.zeros(2**62, 4), RuntimeError, "too many elements"),
    (lambda: T.zeros(2**50), RuntimeError, "not enough memory"),
    (lambda: T.zeros(2.5), TypeError, r"zeros: .* \(2.5,\)"),
    (lambda: T.tensor([[1, 2], [3]]), ValueError, "tensor: .* length"),
    (lambda: T.tensor("one"), TypeError, "tensor: .* str"),
    (lambda: T.from_numpy([1]), TypeError, "from_numpy: .* list"),
    (lambda: T.from_numpy(np.ones(3)[::-1]), ValueError, "negative stride"),
    (lambda: T.from_numpy(np.array(["a"])), TypeError, "from_numpy: .* <U1"),
    (lambda: T.arange(0, 5, 0), RuntimeError, "arange: .* 0"),
    (lambda: T.arange(5, 0), RuntimeError, "arange: .* 5 to 0"),
    (lambda: T.randint(3, 3, (1,)), RuntimeError, "randint: .* 3"),
    (lambda: T.randn(2, dtype=T.int64), RuntimeError, "int64"),
    (lambda: T.randperm(-1), RuntimeError, "negative"),
    (lambda: x().item(), RuntimeError, "item: .* 16 elements"),
    (lambda: float(x()), ValueError, "16 elements"),
    (lambda: bool(x()), RuntimeError, "ambiguous"),
    (lambda: len(T.tensor(1)), TypeError, "0-d"),
    (lambda: x().long().requires_grad_(), RuntimeError, "int64"),
    (lambda: leaf().numpy(), RuntimeError, "detach"),
    (lambda: leaf().add_(1), RuntimeError, "add_: a leaf"),
    (lambda: leaf()[:1].zero_(), RuntimeError, "zero_: a view of a leaf"),
    (lambda: leaf().backward(), RuntimeError, r"scalar .* \(3,\)"),
    (lambda: leaf().backward(T.ones(2)), RuntimeError, r"backward: .*\(2,\).*\(3,\)"),
    (lambda: x().sum().backward(), RuntimeError, "does not require grad"),
    (lambda: setattr(leaf(), "grad", T.ones(2)), RuntimeError, r"grad: .* \(2,\)"),
    (lambda: T.set_num_threads(0), RuntimeError, "set_num_threads: .* 0"),
]

bad_calls = pytest.mark.parametrize(("call", "error", "message"), BAD, ids=[b[2] for b in BAD])


@bad_calls
def test_the_error_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@bad_calls
def test_pytorch_raises_the_same_type(call, error, message):
    with using(pytest.importorskip("torch")), pytest.raises(error):
        call()


def test_a_bad_index_changes_nothing():
    values = T.zeros(3)
    with pytest.raises(IndexError):
        values[[0, 3]] = 1
    assert values.tolist() == [0, 0, 0]


def test_read_only_memory_is_not_written():
    values = T.from_numpy(np.frombuffer(bytes(8), np.float32))
    with pytest.raises(RuntimeError, match="read-only"):
        values += 1
    assert not values.numpy().flags.writeable
