"""Word2Vec with gensim's names, trained by a compiled tinydnn model."""

from tinydnn.word2vec._model import Word2Vec
from tinydnn.word2vec._phrases import ENGLISH_CONNECTOR_WORDS, FrozenPhrases, Phraser, Phrases
from tinydnn.word2vec._readers import LineSentence, PathLineSentences, Text8Corpus
from tinydnn.word2vec._tokens import simple_preprocess
from tinydnn.word2vec._training import negative_sampling_loss
from tinydnn.word2vec._vectors import KeyedVectors
from tinydnn.word2vec.callbacks import CallbackAny2Vec

__all__ = ["CallbackAny2Vec", "KeyedVectors", "LineSentence", "Word2Vec", "negative_sampling_loss"]
__all__ += ["ENGLISH_CONNECTOR_WORDS", "FrozenPhrases", "Phraser", "Phrases"]
__all__ += ["PathLineSentences", "Text8Corpus", "simple_preprocess"]
