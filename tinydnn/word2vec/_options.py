"""gensim's options that have only one value here."""

from __future__ import annotations

from collections.abc import Mapping


class UnsupportedOptionError(ValueError, NotImplementedError):
    """An option that gensim has, at a value that tinydnn does not implement."""


def refuse_others(
    where: str, given: Mapping[str, object], implemented: Mapping[str, object]
) -> None:
    """Raise unless every option in `given` has the value that it has in `implemented`."""
    for name, value in given.items():
        if name not in implemented:
            raise TypeError(f"{where}: unexpected keyword argument {name!r}")
        only = implemented[name]
        if value is not only and (only is None or value != only):
            raise UnsupportedOptionError(
                f"{where}: {name}={value!r} is not implemented; tinydnn has only {name}={only!r}"
            )
