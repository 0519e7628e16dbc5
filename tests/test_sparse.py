"""Sparse gradients."""

import copy

import pytest

import tinydnn as td
from tinydnn import nn


def table(*lookups, dtype=td.float32, **options):
    embedding = nn.Embedding(4, 2, sparse=True, dtype=dtype, **options)
    for indices in lookups:
        embedding(td.tensor(indices)).sum().backward()
    return embedding


def column(grad):
    return grad.to_dense()[:, 0].tolist()


def test_repeats_add_up_when_coalesced():
    grad = table([3, 1, 3], [[1], [3]]).weight.grad
    assert (grad.is_sparse, grad.shape, grad.is_coalesced()) == (True, (4, 2), False)
    assert grad.coalesce().indices().tolist() == grad.indices().tolist() == [[1, 3]]
    assert grad.values().tolist() == [[2, 2], [3, 3]]
    assert column(copy.deepcopy(grad)) == [0, 2, 0, 3]
    assert "nnz=2" in repr(grad)


def test_sparse_and_dense_gradients_add_in_either_order():
    embedding = table([1])
    embedding.weight.sum().backward()
    (embedding(td.tensor([2])).sum() + embedding.weight.sum()).backward()
    embedding(td.tensor([2])).sum().backward()
    assert not embedding.weight.grad.is_sparse
    assert column(embedding.weight.grad) == [2, 3, 4, 2]


def test_arithmetic_with_dense_tensors_and_numbers():
    grad, dense = table([1, 1]).weight.grad, td.ones(4, 2)
    assert column(dense + grad) == column(grad + dense) == [1, 3, 1, 1]
    assert (0.5 * grad).is_sparse
    dense -= 0.5 * grad
    assert column(dense) == [1, 0, 1, 1]
    assert column(grad.mul_(3)) == [0, 6, 0, 0]
    assert column(grad.zero_()) == [0, 0, 0, 0]
    with pytest.raises(NotImplementedError, match=r"clamp_: .* sparse"):
        grad.clamp_(0, 1)


def test_a_gradient_keeps_its_own_indices_and_rows():
    embedding, indices, seed = table(), td.tensor([1]), td.ones(1, 2)
    embedding(indices).backward(seed)
    indices += 1
    seed += 1
    assert column(embedding.weight.grad) == [0, 1, 0, 0]


def test_the_padding_row_gets_nothing():
    embedding = table([0, 3], padding_idx=-1)
    assert embedding.weight[3].tolist() == [0, 0]
    assert column(embedding.weight.grad) == [1, 0, 0, 0]


@pytest.mark.parametrize("sparse", [True, False])
def test_a_bfloat16_row_counts_past_256(sparse):
    embedding = nn.Embedding(2, 64, sparse=sparse).bfloat16()
    embedding(td.zeros(1000, dtype=td.int64)).sum().backward()
    assert column(embedding.weight.grad) == [1000, 0]


def test_scaling_a_sum_leaves_its_terms_alone():
    grad = table([1]).weight.grad
    total = grad + grad
    total /= 2
    assert column(grad) == column(total) == [0, 1, 0, 0]


def test_clipping_counts_repeated_rows_together():
    embedding = table([1, 1, 1, 2, 2, 2, 2])
    norm = nn.utils.clip_grad_norm_(embedding.parameters(), 50**0.5 / 5)
    assert norm.item() == pytest.approx(50**0.5)
    assert embedding.weight.grad.is_sparse
    assert column(embedding.weight.grad) == pytest.approx([0, 0.6, 0.8, 0], rel=1e-5)
