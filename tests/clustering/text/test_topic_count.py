"""Without k, collections of any size get about as many topics as they have subjects."""

import numpy as np
import pytest
from documents import CHINESE, sentences, subjects
from samples import same_partition
from sklearn.metrics import adjusted_rand_score

from benchmarks.documents import generated
from swarmcluster import OverlapClustering
from swarmcluster.clustering.core.rows import Rows
from swarmcluster.clustering.core.workspace import MemoryWorkspace
from swarmcluster.clustering.text import embed, fit_embedding

ENDINGS = {
    "en": ["news today", "report shows growth", "update from the region", "review of figures"],
    "de": [
        "Meldung vom Montag",
        "Bericht zeigt Wachstum",
        "aus der Region",
        "Blick auf die Zahlen",
    ],
    "fr": ["nouvelles du jour", "rapport et croissance", "dans la région", "bilan des chiffres"],
}


def fitted(texts, **parameters):
    rows = Rows.without_features([len(texts)], text=[np.array(texts, object)])
    x = embed(texts, fit_embedding(rows, MemoryWorkspace()))
    return OverlapClustering(from_words=True, **parameters).fit(x)


@pytest.mark.parametrize("code", ENDINGS)
@pytest.mark.parametrize("k", [2, 3, 4, 5])
@pytest.mark.parametrize("each", [3, 4])
def test_a_few_headlines_divide_by_subject_and_not_by_ending(code, k, each):
    named = subjects(code)[:k]
    texts = [" ".join([*words, ending]) for words in named for ending in ENDINGS[code][:each]]
    model = fitted([*texts, " ".join(named[0][::3])])
    assert same_partition(model.labels_, [*np.repeat(range(k), each), 0])


@pytest.mark.parametrize(("code", "k"), [("en", 5), ("de", 4), ("fr", 3), ("ru", 2), ("ar", 2)])
@pytest.mark.parametrize("each", [4, 7, 20])
def test_tiny_collections(code, k, each):
    texts = [one for i in range(k) for one in sentences(code, subjects(code)[i], each, seed=i)]
    assert same_partition(fitted(texts).labels_, np.repeat(range(k), each))


def test_a_tiny_chinese_collection():
    rng = np.random.default_rng(0)
    words = [subject.split()[:4] for subject in CHINESE.values()]
    texts = ["的".join(rng.choice(some, 3, replace=False)) for some in words for _ in range(5)]
    assert same_partition(fitted(texts).labels_, np.repeat(range(3), 5))


@pytest.mark.parametrize("k", [1, 2, 6])
def test_frequent_words_of_short_texts_are_no_topics(k):
    texts, topics = generated(1500, [1] * k, topical=0.25, mixed=0)
    model = fitted(texts)
    assert model.n_clusters_ == k
    assert adjusted_rand_score([one for (one,) in topics], model.labels_) > 0.9


def test_a_subject_that_outnumbers_the_others_stays_whole():
    texts, topics = generated(2000, [90, 5, 5], mixed=0)
    labels = fitted(texts, n_clusters=3).labels_
    assert adjusted_rand_score([one for (one,) in topics], labels) > 0.8


def test_second_topics_go_to_mixed_texts():
    texts, topics = generated(1500, [1] * 6)
    placed = fitted(texts, n_clusters=6).member_of_[:, 1] >= 0
    mixed = np.array([len(some) > 1 for some in topics])
    assert mixed[placed].mean() > 0.9
    assert placed[mixed].mean() > 0.4
