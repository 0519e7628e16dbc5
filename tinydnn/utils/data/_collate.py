"""From samples to tensors, through any nesting of dicts, lists and tuples."""

from __future__ import annotations

import copy
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from tinydnn._core import dtype
from tinydnn._numpy import dtype_from_numpy
from tinydnn._ops.from_data import tensor
from tinydnn._ops.join import stack
from tinydnn._tensor import Tensor
from tinydnn._types import type_name


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples along a new first dim, field by field.

    Python's floats become float64, strings stay as they are, and a plain tuple becomes a list.
    """
    if not len(batch):
        raise ValueError("default_collate: the batch is empty")
    first = batch[0]
    if isinstance(first, (str, bytes)):
        return batch
    if isinstance(first, (Tensor, np.ndarray)):
        return _stacked(batch)
    if isinstance(first, np.generic):
        if set(map(type, batch)) != {type(first)}:
            return tensor(batch)
        return _from_numpy("default_collate", np.array(batch))
    if isinstance(first, (int, float)):
        return tensor(batch, dtype=dtype.float64 if isinstance(first, float) else None)
    if isinstance(first, Mapping):
        fields = {key: default_collate([sample[key] for sample in batch]) for key in first}
        return _mapping_like(first, fields)
    if isinstance(first, Sequence):
        _check_alike("lengths", set(map(len, batch)))
        return _sequence_like(first, [default_collate(each) for each in zip(*batch, strict=True)])
    raise TypeError(
        "default_collate: expected tensors, NumPy arrays, numbers or strings, in dicts, lists or "
        f"tuples, got {type_name(first)}; convert it in the dataset, or pass a collate_fn"
    )


def default_convert(data: Any) -> Any:
    """One sample, with tensors in the place of NumPy's numbers. A plain tuple becomes a list."""
    if isinstance(data, (np.ndarray, np.generic)):
        return data if data.dtype.kind in "OSU" else _from_numpy("default_convert", data)
    if isinstance(data, Mapping):
        return _mapping_like(data, {key: default_convert(item) for key, item in data.items()})
    if isinstance(data, (list, tuple)):
        return _sequence_like(data, [default_convert(item) for item in data])
    return data


def _stacked(batch: Sequence[Any]) -> Tensor:
    if set(map(type, batch)) == {Tensor}:
        _check_alike("shapes", {each._array.shape for each in batch})
        return stack(batch)
    _check_alike("shapes", {tuple(np.shape(each)) for each in batch})
    if all(isinstance(each, np.ndarray) and each.dtype == batch[0].dtype for each in batch):
        return _from_numpy("default_collate", np.stack(batch))
    return stack(
        [
            each if isinstance(each, Tensor) else _from_numpy("default_collate", each)
            for each in batch
        ]
    )


def _from_numpy(op: str, values: Any) -> Tensor:
    try:
        ours = dtype_from_numpy(op, np.asarray(values).dtype.newbyteorder("="))
    except TypeError as error:
        raise TypeError(f"{error}. Convert it in the dataset, with astype") from None
    return tensor(values, dtype=ours)


def _check_alike(what: str, found: set[Any]) -> None:
    if len(found) > 1:
        raise RuntimeError(
            f"default_collate: the samples of a batch have {what} {sorted(found)}; pad them to "
            "one size, in the dataset or in a collate_fn"
        )


def _mapping_like(model: Mapping[Any, Any], fields: dict[Any, Any]) -> Mapping[Any, Any]:
    if not isinstance(model, MutableMapping):
        return fields
    result = copy.copy(model)
    for key, value in fields.items():  # a Counter's update would add
        result[key] = value
    return result


def _sequence_like(model: Any, fields: list[Any]) -> Any:
    if isinstance(model, list) and type(model) is not list:  # its class may have methods
        result = copy.copy(model)
        result[:] = fields
        return result
    return type(model)(*fields) if hasattr(model, "_fields") else fields
