"""An epoch is gradient descent on the objective, whichever parts the model is made of."""

import heapq
from collections import defaultdict

import numpy as np
import pytest

from tinydnn.word2vec import FastText, Word2Vec

RATE, WINDOW = 1e-10, 3
INPUTS = {"skipgram": {"sg": 1}, "mean": {"cbow_mean": 1}, "sum": {"cbow_mean": 0}}
OUTPUTS = {"samples": {}, "tree": {"hs": 1, "negative": 0}, "both": {"hs": 1}}
kinds = pytest.mark.parametrize("kind", [Word2Vec, FastText])
inputs = pytest.mark.parametrize("inputs", INPUTS)
outputs = pytest.mark.parametrize("outputs", OUTPUTS)


def sentences(count, longest=12):
    """Some have one word. From 1,200 on, they fill more than one piece of the corpus."""
    random = np.random.default_rng(0)
    lengths = random.integers(1, longest, count)
    return [[f"w{n * n}" for n in random.zipf(1.1, length) % 150] for length in lengths]


def tables(model):
    names = ("vectors_vocab", "vectors_ngrams") if hasattr(model.wv, "bucket") else ("vectors",)
    found = {name: getattr(model.wv, name) for name in names}
    found |= {"syn1neg": model.syn1neg} if model.negative else {}
    return found | ({"syn1": model.syn1} if model.hs else {})


def prepared(kind, text, **options):
    """Every negative sample is the commonest word, so nothing in an epoch is left to chance."""
    options = {
        "vector_size": 20, "window": WINDOW, "shrink_windows": False, "sample": 0, "negative": 2,
        "ns_exponent": 100, "min_count": 1, "workers": 1, **options,
    }  # fmt: skip
    model = kind(**options, **({"bucket": 300} if "FastText" in kind.__name__ else {}))
    model.build_vocab(text)
    for seed, table in enumerate(tables(model).values()):
        table[:] = np.random.default_rng(seed).normal(size=table.shape) * 0.1
    return model


def moves(model, text, rate):
    before = {name: table.copy() for name, table in tables(model).items()}
    model.train(text, total_examples=len(text), epochs=1, start_alpha=rate, end_alpha=rate)
    return {name: (table - before[name]) / rate for name, table in tables(model).items()}


def huffman_paths(counts):
    """For each word, its inner nodes, and whether it is on the lighter side of each."""
    heap, paths = [(count, i, [i]) for i, count in enumerate(counts)], defaultdict(list)
    heapq.heapify(heap)
    for node in range(len(counts) - 1):
        light, heavy = heapq.heappop(heap), heapq.heappop(heap)
        for word in light[2] + heavy[2]:
            paths[word].append(("syn1", node, word in light[2]))
        heapq.heappush(heap, (light[0] + heavy[0], len(counts) + node, light[2] + heavy[2]))
    return paths


def expected_moves(model, text, sigmoid=lambda x: 1 / (1 + np.exp(-x))):
    wv, values = model.wv, tables(model)
    found, loss = {name: np.zeros_like(table) for name, table in values.items()}, 0
    paths = huffman_paths(wv.expandos["count"]) if model.hs else defaultdict(list)
    own = next(iter(values))
    parts = [[(own, word)] for word in range(len(wv))]
    for rows, buckets in zip(parts, getattr(wv, "buckets_word", ()), strict=False):
        rows += [("vectors_ngrams", bucket) for bucket in buckets]
    sums = [sum(values[name][row] for name, row in rows) for rows in parts]
    steps = np.zeros_like(wv.vectors)  # of all of a word's rows
    for sentence in text:
        words = [wv.key_to_index[word] for word in sentence]
        for at, centre in enumerate(words):
            context = words[max(at - WINDOW, 0) : at] + words[at + 1 : at + 1 + WINDOW]
            labels = list(paths[centre])
            if model.negative:
                labels += [("syn1neg", centre, 1)] + [("syn1neg", 0, 0)] * 2 * (centre != 0)
            for group in [[word] for word in context] if model.sg or not context else [context]:
                count = sum(len(parts[word]) for word in group)
                is_mean = model.sg or model.cbow_mean
                hidden = sum(sums[word] for word in group) / (count if is_mean else 1)
                rows = np.array([values[name][row] for name, row, _ in labels])
                signs = np.array([2 * label - 1 for *_, label in labels])
                errors = (signs + 1) / 2 - sigmoid(rows @ hidden)
                loss += np.logaddexp(0, -signs * (rows @ hidden)).sum()
                for (name, row, _), error in zip(labels, errors, strict=True):
                    found[name][row] += error * hidden
                np.add.at(steps, group, errors @ rows / (1 if is_mean else count))
    for rows, step in zip(parts, steps, strict=True):
        for name, row in rows:
            found[name][row] += step
    return found, loss


@kinds
@inputs
@outputs
def test_an_epoch_of_tiny_steps_is_the_gradient(kind, inputs, outputs):
    text = sentences(1500 if outputs == "samples" else 300)
    model = prepared(kind, text, dtype="float64", **INPUTS[inputs], **OUTPUTS[outputs])
    if inputs == "sum":
        for table in tables(model).values():
            table *= 0.3  # so that no score is clipped
    expected, loss = expected_moves(model, text)
    for name, found in moves(model, text, RATE).items():
        np.testing.assert_allclose(found, expected[name], atol=1e-4 * np.abs(found).max())
    assert model.epoch_losses == pytest.approx([loss], rel=1e-5)


@kinds
@inputs
@outputs
def test_the_fused_kernels_train_as_plain_float64_ops_do(kind, inputs, outputs):
    text = sentences(600)
    options = {"ns_exponent": 0.75, "shrink_windows": True, **INPUTS[inputs], **OUTPUTS[outputs]}
    fused, plain = (
        moves(prepared(kind, text, dtype=dtype, **options), text, 2e-3)
        for dtype in ("float32", "float64")
    )
    for name, found in fused.items():
        np.testing.assert_allclose(found, plain[name], atol=1e-3 * np.abs(found).max())


@pytest.mark.parametrize(
    ("kind", "inputs"), [(Word2Vec, each) for each in INPUTS] + [(FastText, "mean")]
)
def test_gensims_hierarchical_softmax_has_the_same_gradient(kind, inputs):
    def tabulated(x):  # gensim's sigmoid, whose rounding down biases its steps
        size, limit = (512, 8) if kind is FastText else (1000, 6)
        place = np.floor((x + limit) * (size // limit // 2))
        return 1 / (1 + np.exp(limit - place * 2 * limit / size))

    # No two nodes weigh the same, so there is only one Huffman tree.
    words = np.repeat(list("abcdefgh"), [400, 211, 190, 97, 53, 31, 13, 5])
    text = np.random.default_rng(0).permutation(words).reshape(-1, 10).tolist()
    options = {**INPUTS[inputs], **OUTPUTS["tree"], "ns_exponent": 1}
    theirs = prepared(getattr(pytest.importorskip("gensim.models"), kind.__name__), text, **options)
    moved, halfway = moves(theirs, text, 5e-5), prepared(kind, text, **options)
    for name, table in tables(halfway).items():
        table += moved[name] * 5e-5 / 2
    expected = expected_moves(halfway, text, tabulated)[0]
    for name, found in moved.items():
        np.testing.assert_allclose(found, expected[name], atol=0.01 * np.abs(found).max())
