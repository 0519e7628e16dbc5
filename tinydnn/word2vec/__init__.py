"""Word2Vec, FastText, word vectors and phrase detection, with gensim 4's names and defaults."""

from tinydnn.word2vec._fasttext import FastText
from tinydnn.word2vec._model import Word2Vec
from tinydnn.word2vec._phrases import ENGLISH_CONNECTOR_WORDS, FrozenPhrases, Phraser, Phrases
from tinydnn.word2vec._readers import LineSentence, PathLineSentences, Text8Corpus
from tinydnn.word2vec._subwords import FastTextKeyedVectors, load_facebook_vectors
from tinydnn.word2vec._tokens import simple_preprocess
from tinydnn.word2vec._training import negative_sampling_loss
from tinydnn.word2vec._vectors import KeyedVectors
from tinydnn.word2vec.callbacks import CallbackAny2Vec

__all__ = [
    "ENGLISH_CONNECTOR_WORDS",
    "CallbackAny2Vec",
    "FastText",
    "FastTextKeyedVectors",
    "FrozenPhrases",
    "KeyedVectors",
    "LineSentence",
    "PathLineSentences",
    "Phraser",
    "Phrases",
    "Text8Corpus",
    "Word2Vec",
    "load_facebook_vectors",
    "negative_sampling_loss",
    "simple_preprocess",
]
