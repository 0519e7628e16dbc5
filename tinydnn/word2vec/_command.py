"""The ``tinydnn-word2vec`` command."""

from __future__ import annotations

import argparse
import inspect
import os
import sys
import tempfile
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from tinydnn.word2vec import _facebook, _preparation
from tinydnn.word2vec._fasttext import FastText
from tinydnn.word2vec._files import suffixes
from tinydnn.word2vec._model import Word2Vec
from tinydnn.word2vec._subwords import load_facebook_vectors
from tinydnn.word2vec._test_sets import has_sections
from tinydnn.word2vec._vectors import KeyedVectors

_NAME = "tinydnn-word2vec"
_IS_BINARY = {".bin": True, ".txt": False, ".vec": False}
_SUFFIXES = (
    ".bin is word2vec's binary format, .txt and .vec its text format, .model a whole model, and "
    "any other tinydnn's own vectors; .gz, .bz2 or .xz may follow"
)
_MODEL_OPTIONS = {
    "sg": "1 for skip-gram, 0 for CBOW",
    "vector_size": "numbers in a vector",
    "window": "words of context on each side",
    "min_count": "rarer words are dropped",
    "negative": "negative samples for each positive one",
    "hs": "1 for hierarchical softmax, usually with --negative 0",
    "ns_exponent": "negative samples are drawn by their count to this power",
    "sample": "words with a greater share of the corpus are thinned out",
    "alpha": "the first learning rate",
    "min_alpha": "the last learning rate",
    "epochs": "passes over the corpus",
    "workers": "threads",
    "seed": "gives the same vectors at any number of threads",
    "encoding": "the encoding of the corpus",
}
_SUBWORD_OPTIONS = {
    "min_n": "characters in the shortest n-gram",
    "max_n": "characters in the longest n-gram",
    "bucket": "rows that the n-grams are hashed to",
}
# The library's advice names its own arguments.
_AS_FLAGS = {
    "leave out binary=True": "pass --no-binary",
    "binary=True": "--binary",
    "; if save() wrote it, use load()": "",
    "no_header=True": "--no-header",
    "hs=1": "--hs 1",
    "name its encoding": "name its --encoding",
    "use KeyedVectors.load_word2vec_format": "pass --binary or --no-binary",
    "use Word2Vec.load": "give it the suffix .model",
    "use FastText.load": "give it the suffix .model",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}; see {self.prog} --help")

    def parse_known_args(self, *args: Any, **kwargs: Any) -> Any:
        """A command refuses unknown flags itself, so that the error points to its own help."""
        parsed, unknown = super().parse_known_args(*args, **kwargs)
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return parsed, unknown


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _complain(message)
            args = _parser().parse_args(arguments)
            args.run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        _complain("interrupted")
        return 130
    except BrokenPipeError:  # as under `head`; Python would complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ArithmeticError, LookupError, MemoryError, OSError, ValueError) as error:
        _complain(error.args[0] if isinstance(error, KeyError) else str(error) or repr(error))
        return 1
    return 0


def _complain(message: object) -> None:
    text = " ".join(str(message).splitlines())
    for argument, flag in _AS_FLAGS.items():
        text = text.replace(argument, flag)
    print(f"{_NAME}: {text}", file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog=_NAME, description="Train word vectors, query them and score them.")
    commands = parser.add_subparsers(required=True, metavar="{train,similar,evaluate}")

    train = commands.add_parser("train", help="learn vectors from a text file")
    train.set_defaults(run=_train)
    train.add_argument("corpus", help="a sentence on each line, split at whitespace; or .gz, .bz2")
    train.add_argument("-o", "--output", required=True, help=_SUFFIXES)
    for name, meaning in _MODEL_OPTIONS.items():
        flag, default = "--" + name.replace("_", "-"), _default(Word2Vec, name)
        train.add_argument(flag, type=type(default), default=default, help=f"{meaning} ({default})")
    train.add_argument("--max-final-vocab", type=int, help="keep at most this many words")
    train.add_argument("--dtype", choices=["float32", "bfloat16", "float64"], default="float32")
    subwords = train.add_argument_group("subwords", "fasttext gives unseen words vectors too.")
    subwords.add_argument("--model", choices=["word2vec", "fasttext"], default="word2vec")
    for name, meaning in _SUBWORD_OPTIONS.items():
        default = _default(FastText, name)
        subwords.add_argument(
            "--" + name.replace("_", "-"), type=int, help=f"{meaning} ({default})"
        )
    _preparation.add_flags(train, _positive)

    source = _Parser(add_help=False)
    source.add_argument("vectors", help=_SUFFIXES)
    source.add_argument(
        "--binary", action=argparse.BooleanOptionalAction, help="word2vec's format, by any suffix"
    )
    source.add_argument("--no-header", action="store_true", help="GloVe's text format")
    source.add_argument("--encoding", default="utf-8", help="the encoding of all files (utf-8)")
    source.add_argument("--limit", type=_positive, help="use only this many of the first words")

    similar = commands.add_parser("similar", parents=[source], help="print a word's neighbours")
    similar.set_defaults(run=_similar)
    similar.add_argument("words", nargs="+", metavar="WORD", help="several are added up")
    similar.add_argument("--negative", nargs="+", metavar="WORD", help="words to subtract")
    similar.add_argument("-n", "--topn", type=_positive, default=10, help="how many (10)")

    evaluate = commands.add_parser("evaluate", parents=[source], help="score the vectors")
    evaluate.set_defaults(run=_evaluate)
    evaluate.add_argument("files", nargs="+", metavar="FILE", help="rated pairs, or analogies")
    evaluate.add_argument("--delimiter", default="\t", help="between the fields of a pair (a tab)")
    return parser


def _default(model: type, option: str) -> Any:
    return inspect.signature(model).parameters[option].default


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _train(args: argparse.Namespace) -> None:
    _check_output(args.output, args.corpus)
    options = {name: getattr(args, name) for name in (*_MODEL_OPTIONS, "max_final_vocab", "dtype")}
    subwords = {name: value for name in _SUBWORD_OPTIONS if (value := vars(args)[name]) is not None}
    kind, suffix = FastText if args.model == "fasttext" else Word2Vec, suffixes(args.output)[0]
    if subwords and kind is Word2Vec:
        raise ValueError("--min-n, --max-n and --bucket need --model fasttext")
    min_n, max_n = (subwords.get(name, _default(FastText, name)) for name in ("min_n", "max_n"))
    if min_n > max_n > 0:
        raise ValueError("--min-n is over --max-n, so no n-gram is left")
    if kind is FastText and suffix in _IS_BINARY:
        warnings.warn(
            f"a {suffix} file keeps no n-grams; for unseen words, write .kv", stacklevel=1
        )
    model = kind(_preparation.sentences(args), progress=True, **options, **subwords)
    if suffix in _IS_BINARY:
        model.wv.save_word2vec_format(args.output, binary=_IS_BINARY[suffix])
    else:
        (model if suffix == ".model" else model.wv).save(args.output)
    summary = f"{len(model.wv):,} vectors of size {model.vector_size}"
    print(f"wrote {summary} to {args.output}", file=sys.stderr)


def _check_output(output: str, corpus: str) -> None:
    """Fail now, rather than after hours of training."""
    if os.path.isdir(output) or not os.path.basename(output):
        raise ValueError(f"the output {output!r} is a folder; name a file")
    if os.path.exists(output):
        if os.path.samefile(output, corpus):
            raise ValueError(f"the output {output!r} is the corpus; name another file")
        if not os.access(output, os.W_OK):
            raise ValueError(f"cannot write {output!r}: it is read-only")
        if not os.path.isfile(output):  # a pipe is written in place, with no temporary file
            return
    try:
        tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(output))).close()
    except OSError as error:
        raise ValueError(f"cannot write in the folder of {output!r}: {error.strerror}") from None


def _load(args: argparse.Namespace) -> KeyedVectors:
    path, suffix = args.vectors, suffixes(args.vectors)[0]
    if os.path.isfile(path) and _facebook.is_model(path):  # a look would use up a pipe
        return load_facebook_vectors(path, args.encoding)
    if args.binary is None and not args.no_header and suffix not in _IS_BINARY:
        return Word2Vec.load(path).wv if suffix == ".model" else KeyedVectors.load(path)
    binary = not args.no_header and _IS_BINARY[suffix] if args.binary is None else args.binary
    return KeyedVectors.load_word2vec_format(
        path, binary=binary, encoding=args.encoding, limit=args.limit, no_header=args.no_header
    )


def _similar(args: argparse.Namespace) -> None:
    found = _load(args).most_similar(args.words, args.negative, args.topn, clip_end=args.limit)
    for word, cosine in found:
        print(f"{word}\t{cosine:.4f}")


def _evaluate(args: argparse.Namespace) -> None:
    kinds = [has_sections(path, args.encoding) for path in args.files]
    vectors = _load(args)
    options = {"encoding": args.encoding, "restrict_vocab": args.limit or 300000}
    for path, is_analogies in zip(args.files, kinds, strict=True):
        if is_analogies:
            accuracy, (*_, total) = vectors.evaluate_word_analogies(path, **options)
            asked = len(total["correct"]) + len(total["incorrect"])
            score = f"accuracy {accuracy:.4f} on {asked:,} analogies of known words"
            print(f"{path}: {score if asked else 'no analogy has only known words'}")
        else:
            pearson, spearman, unknown = vectors.evaluate_word_pairs(
                path, args.delimiter, **options
            )
            scores = f"Spearman {spearman.statistic:.4f}, Pearson {pearson.statistic:.4f}"
            print(f"{path}: {scores}, {unknown:.1f}% of pairs unknown")


if __name__ == "__main__":
    sys.exit(main())
