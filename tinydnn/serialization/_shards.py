"""Weights that are split over several files, which an index in JSON lists."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from typing import IO, Any

from tinydnn.serialization._safetensors import Unreadable, damaged

# In order of preference, since a published model's folder often has its weights in both formats.
_ENDINGS = (".safetensors.index.json", ".safetensors", ".index.json", "pytorch_model.bin")


def find_in(folder: str) -> str:
    """The index in a model's folder, or else its one file of weights."""
    names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    for ending in _ENDINGS:
        found = [name for name in names if name.endswith(ending)]
        if len(found) == 1 and not (ending == ".safetensors" and "-of-0" in found[0]):
            return os.path.join(folder, found[0])
        if found:
            raise IsADirectoryError(
                f"load: {folder!r} is a folder without one index or one whole file of weights; "
                f"name a file in it, such as {found[0]!r}"
            )
    raise IsADirectoryError(f"load: {folder!r} is a folder with no weights and no index of shards")


def read(index: IO[bytes], folder: str, load: Callable[[str], Any]) -> dict[str, Any]:
    """All the tensors, in the index's order. `load` reads one shard."""
    try:
        shards = json.load(index)["weight_map"]
        if not all(isinstance(shard, str) for shard in shards.values()):
            raise TypeError("a shard's name is not text")
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise Unreadable(
            f"is not an index of shards with a weight_map, or is damaged ({type(error).__name__}: "
            f"{error})"
        ) from None
    paths = {shard: _path(folder, shard) for shard in dict.fromkeys(shards.values())}
    tensors = dict.fromkeys(shards)
    for shard, path in paths.items():
        if not isinstance(part := load(path), dict):
            raise damaged(f"its shard {shard!r} holds no dict")
        # Some published indexes leave out a few tensors.
        tensors.update(
            {name: each for name, each in part.items() if shards.get(name, shard) == shard}
        )
    for name, shard in shards.items():
        if tensors[name] is None:
            raise damaged(f"it places {name!r} in {shard!r}, which lacks it")
    return tensors


def _path(folder: str, shard: str) -> str:
    """A shard may be a link, as all are in Hugging Face's cache. An index cannot make one."""
    if os.path.basename(shard) != shard or shard in ("", ".", "..") or not shard.isprintable():
        raise Unreadable(f"names the shard {shard!r}, which is not a file in its own folder")
    path = os.path.join(folder, shard)
    if not os.path.isfile(path):
        raise FileNotFoundError(f"load: the shard {path!r} is missing; copy the folder again")
    return path
