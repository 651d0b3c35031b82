import unicodedata
from collections import Counter

import numpy as np
import pytest
from documents import documents
from hypothesis import given
from hypothesis import strategies as st

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.rows import Rows
from swarmcluster.clustering.core.workspace import MemoryWorkspace
from swarmcluster.clustering.text import embed, fit_embedding
from swarmcluster.clustering.text.terms import count_terms, terms_of
from swarmcluster.clustering.text.tfidf import fit_vocabulary, tfidf


def blocks(texts, count=1):
    pieces = np.array_split(np.array(texts, object), count)
    return Rows.without_features([len(piece) for piece in pieces], text=pieces)


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("The U.S. bank's interest isn't 4.5%", "the u.s. bank interest isn't"),
        ("R&amp;D at https://example.org/page: B12", "at b12"),
        ("Straße ÉTÉ \uff21\uff22\uff23", "strasse été abc"),
        ("국가 LG는 프로야구를", "국가 lg 는 프로 로야 야구 구를"),
        (unicodedata.normalize("NFD", "축구를"), "축구 구를"),
        ("人工智能。", "人工 工智 智能"),
        ("東京でサッカーの試合", "東京 サッカー 試合"),
        ("ฟุตบอล", "ฟุตบ ตบอ บอล"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("12 ... a", ""),
    ],
)
def test_terms(text, terms):
    assert terms_of(text) == terms.split()


@given(st.lists(st.none() | st.text("abS.'1 \n\t축구를人工é\u3000", max_size=30), min_size=1))
def test_counts_are_those_of_each_text_alone(texts):
    counts, terms = count_terms(np.array(texts, object))
    for text, row in zip(texts, counts.toarray(), strict=True):
        found = {term: n for term, n in zip(terms.to_pylist(), row, strict=True) if n}
        assert found == Counter(terms_of(text or ""))


def test_weights_follow_the_formula():
    vocabulary = fit_vocabulary(blocks(["oil oil oil price", "oil gas", "", "gas gas"], 2))
    assert vocabulary["terms"] == ["gas", "oil", "price"]
    counts = np.array([[0, 3, 1], [1, 1, 0], [2, 0, 0]])
    used = (counts > 0).sum(axis=0)
    weights = (1 + np.log(4 / (1 + used))) * np.sqrt((counts.sum(axis=0) + 5) / (used + 5))
    row = (1 + np.log([1, 3 * 3, 3])) * weights  # a use in the opening counts thrice
    found = tfidf(["Oil, oil; OIL price" + " unheard" * 40 + " gas"], vocabulary).toarray()[0]
    np.testing.assert_allclose(found, row / np.linalg.norm(row), rtol=1e-6)


@pytest.mark.parametrize(
    ("function_words", "forms", "other"),
    [
        ("the of", "company companies", "compass"),
        ("der und nicht", "Zeitung Zeitungen", "Zeiger"),
        ("и на что", "книга книгами", "князь"),
    ],
)
def test_the_forms_of_a_word_share_a_column(function_words, forms, other):
    vocabulary = fit_vocabulary(blocks([f"{function_words} {forms} {other}"]))
    one, same, different = tfidf([*forms.split(), other], vocabulary).indices
    assert one == same != different
    assert len(vocabulary["weights"]) == 2


def test_the_vocabulary_is_bounded_and_keeps_the_commonest(monkeypatch):
    monkeypatch.setattr("swarmcluster.clustering.text.tfidf.MOST_COLUMNS", 3)
    monkeypatch.setattr("swarmcluster.clustering.text.tfidf._CANDIDATES", 12)
    texts = [f"wheat {'hay ' * (i % 2)}{'thyme ' * (i % 3 == 0)}w{i // 2}" for i in range(200)]
    assert fit_vocabulary(blocks(texts, 10))["terms"] == ["wheat", "hay", "thyme"]


def test_a_row_depends_on_its_document_alone():
    texts, _ = documents()
    embedding = fit_embedding(blocks(texts, 4), MemoryWorkspace(), 10)
    x = embed(texts, embedding)
    assert (x.shape, x.dtype) == ((150, 10), np.float32)
    np.testing.assert_array_equal(embed(texts[::-3], embedding), x[::-3])
    in_one_block = fit_embedding(blocks(texts), MemoryWorkspace(), 10)
    np.testing.assert_allclose(embed(texts, in_one_block), x, atol=1e-5)
    assert not embed(np.array(["", None, " the 12 ", "unheard"], object), embedding).any()


def test_blocks_may_be_empty_but_not_all_of_them():
    embedding = fit_embedding(blocks(["", "", "oil gas", "oil", "", ""], 3), MemoryWorkspace())
    assert embed(["gas"], embedding).any()
    with pytest.raises(DataError, match="Every document is empty"):
        fit_vocabulary(blocks(["", "the 12"]))
    with pytest.raises(DataError, match="share a word"):
        fit_vocabulary(blocks([f"w{i}" for i in range(200)]))
