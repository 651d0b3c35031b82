import numpy as np

from swarmcluster.clustering.text.keywords import keywords


def test_a_distinctive_term_beats_a_heavier_common_one():
    inside, outside = np.array([0.3, 0.1, 0.01]), np.array([0.28, 0.001, 0.2])
    assert keywords(inside, outside, ["said", "wheat", "oil"], []) == ["wheat", "said"]


def test_fragments_grow_into_one_word():
    examples = ["发展人工智能", "人工智能很好", "用人工智能写作"]
    assert keywords(np.ones(3), np.zeros(3), ["工智", "人工", "智能"], examples) == ["人工智能"]


def test_a_korean_noun_keeps_a_syllable_that_looks_like_a_particle():
    assert keywords(np.ones(1), np.zeros(1), ["전문"], ["전문가 전문가 전문가는"]) == ["전문가"]
