"""Word2Vec with gensim's names, trained by a compiled tinydnn model."""

from tinydnn.word2vec._corpus import LineSentence
from tinydnn.word2vec._model import Word2Vec
from tinydnn.word2vec._training import negative_sampling_loss
from tinydnn.word2vec._vectors import KeyedVectors
from tinydnn.word2vec.callbacks import CallbackAny2Vec

__all__ = ["CallbackAny2Vec", "KeyedVectors", "LineSentence", "Word2Vec", "negative_sampling_loss"]
