"""Word2Vec with gensim's names, trained by a compiled tinydnn model."""

from tinydnn.word2vec._corpus import LineSentence
from tinydnn.word2vec._model import Word2Vec
from tinydnn.word2vec._subwords import FastTextKeyedVectors, load_facebook_vectors
from tinydnn.word2vec._training import negative_sampling_loss
from tinydnn.word2vec._vectors import KeyedVectors
from tinydnn.word2vec.callbacks import CallbackAny2Vec

__all__ = [
    "CallbackAny2Vec",
    "FastTextKeyedVectors",
    "KeyedVectors",
    "LineSentence",
    "Word2Vec",
    "load_facebook_vectors",
    "negative_sampling_loss",
]
