"""What a subclass of a loader, dataset or sampler overrides is called."""

import pytest

import tinydnn as td
from tinydnn.utils import data


def batches(loader):
    return [batch.tolist() for batch in loader]


class Bulk(data.Dataset):
    def __getitems__(self, keys):
        return [10 * len(key) for key in keys]


def test_a_subset_passes_batches_on_to_getitems():
    subset = data.Subset(Bulk(), {"x": "a", "y": "bb"})
    assert batches(data.DataLoader(subset, batch_sampler=[["y", "x"]])) == [[20, 10]]


def test_either_of_a_subsets_readers_may_be_overridden():
    class One(data.Subset):
        def __getitem__(self, index):
            return -super().__getitem__(index)

    class Many(data.Subset):
        def __getitems__(self, indices):
            return [-each for each in super().__getitems__(indices)]

    for kind in (One, Many):
        nested = data.Subset(kind(range(9), [3, 5]), [1, 0])
        assert batches(data.DataLoader(nested, 2)) == [[-5, -3]]


def test_a_subset_takes_a_list_when_its_indices_are_a_tensor():
    subset = data.Subset(data.TensorDataset(td.arange(6).view(3, 2)), td.tensor([2, 0]))
    assert subset[[0, 1]][0].tolist() == [[4, 5], [0, 1]]


def test_a_loaders_private_hooks_are_called():
    class Reversed(data.DataLoader):
        def _get_iterator(self):
            return reversed(list(super()._get_iterator()))

    class Chosen(data.DataLoader):
        _index_sampler = ((3, 0),)

    assert batches(Reversed(range(4), 2)) == [[2, 3], [0, 1]]
    assert (batches(Chosen(range(4), 2)), len(Chosen(range(4), 2))) == ([[3, 0]], 1)


def test_a_pass_goes_on_after_a_bad_sample():
    passing = iter(data.DataLoader({0: 5, 2: 7}, sampler=range(3)))
    assert (len(passing), next(passing).item()) == (3, 5)
    with pytest.raises(KeyError):
        next(passing)
    assert batches(passing) == [[7]]


@pytest.mark.parametrize(
    "kind", [data.SequentialSampler, data.RandomSampler, data.SubsetRandomSampler]
)
def test_a_samplers_indices_do_not_follow_an_overridden_length(kind):
    sampler = type("Estimated", (kind,), {"__len__": lambda _: 2})(range(4))
    assert sorted(sampler) == [0, 1, 2, 3]


def test_a_worker_init_fn_is_not_called_without_workers():
    assert batches(data.DataLoader(range(2), 2, worker_init_fn=pytest.fail)) == [[0, 1]]


def test_collating_keeps_a_lists_class():
    class Fields(list):
        pass

    batch = data.default_collate([Fields([1, 2]), Fields([3, 4])])
    assert (type(batch), batches(batch)) == (Fields, [[1, 3], [2, 4]])
