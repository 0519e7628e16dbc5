"""Turning raw text into words."""

import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tinydnn.word2vec import simple_preprocess


def test_it_keeps_runs_of_letters_in_lower_case():
    text = "It's 2 Cafés, mp3s; _hidden snake_case incomprehensibilities"
    assert simple_preprocess(text) == ["it", "cafés", "mp", "snake_case"]
    assert simple_preprocess(text, True, 1, 5) == ["it", "s", "cafes", "mp", "s"]
    assert simple_preprocess(b"caf\xc3\xa9 ol\xff\xc3\xa9") == ["café", "olé"]


def test_what_is_not_text_is_explained():
    with pytest.raises(TypeError, match="doc must be a str or bytes, got nan"):
        simple_preprocess(float("nan"))


@settings(max_examples=20 * settings.default.max_examples)
@given(
    st.text(st.sampled_from("aZ_ 1²İΣé\u0301ो한") | st.characters()) | st.binary(),
    st.booleans(),
    st.integers(0, 3),
    st.integers(0, 20),
)
def test_any_text_gives_gensims_words(doc, deacc, shortest, longest):
    theirs = pytest.importorskip("gensim.utils").simple_preprocess(doc, deacc, shortest, longest)
    assert simple_preprocess(doc, deacc, shortest, longest) == theirs


@pytest.mark.parametrize("deacc", [False, True])
def test_every_character_is_treated_as_in_gensim(deacc):
    text = " a".join(map(chr, range(sys.maxunicode // 8)))
    theirs = pytest.importorskip("gensim.utils").simple_preprocess(text, deacc)
    assert simple_preprocess(text, deacc) == theirs
