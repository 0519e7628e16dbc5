"""Code to run around training and each of its epochs."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tinydnn.word2vec._model import Word2Vec

__all__ = ["CallbackAny2Vec"]


class CallbackAny2Vec:
    """Override any of these, and pass an instance in ``callbacks``."""

    def on_train_begin(self, model: Word2Vec) -> None:
        """Called before the first epoch."""

    def on_epoch_begin(self, model: Word2Vec) -> None:
        """Called before each epoch."""

    def on_epoch_end(self, model: Word2Vec) -> None:
        """Called after each epoch, with the vectors and the losses up to date."""

    def on_train_end(self, model: Word2Vec) -> None:
        """Called after the last epoch."""
