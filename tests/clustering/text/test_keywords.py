import numpy as np
import pytest
from documents import SUBJECTS, sentences, subjects

from swarmcluster.clustering.core.rows import Rows
from swarmcluster.clustering.text import lexicon
from swarmcluster.clustering.text.keywords import Keywords
from swarmcluster.clustering.text.tfidf import fit_vocabulary, tfidf


def vocabulary_of(texts):
    return fit_vocabulary(Rows.without_features([len(texts)], text=[np.array(texts, object)]))


def keywords(texts, others):
    vocabulary = vocabulary_of([*texts, *others])
    inside, outside = (tfidf(some, vocabulary).mean(axis=0) for some in (texts, others))
    return Keywords(vocabulary)(inside, outside, texts)


def test_a_distinctive_term_beats_a_heavier_common_one():
    vocabulary = vocabulary_of(["market oil wheat"])
    inside, outside = np.array([0.3, 0.01, 0.1]), np.array([0.28, 0.2, 0.001])
    assert Keywords(vocabulary)(inside, outside, []) == ["wheat", "market"]


@pytest.mark.parametrize("code", SUBJECTS)
def test_function_words_are_no_keywords_even_if_one_topic_has_them_all(code):
    sport, finance = subjects(code)[:2]
    texts, others = sentences(code, sport, 30), [" ".join(finance)] * 30
    assert vocabulary_of(texts + others)["languages"][0]["code"] == code
    assert sorted(keywords(texts, others)) == sorted(sport)


def test_a_function_word_of_one_language_is_a_keyword_in_another():
    english = sentences("en", subjects("en")[4], 30)
    german, french = (sentences(code, subjects(code)[0], 30) for code in ("de", "fr"))
    assert sorted(keywords(english, german + french)) == ["car", "pain", "son", "war"]
    assert sorted(keywords(german, english + french)) == sorted(subjects("de")[0])
    vocabulary = vocabulary_of(english + german + french)
    assert {one["code"] for one in vocabulary["languages"]} == {"en", "de", "fr"}
    assert np.diff(tfidf(["the war is", "und der war"], vocabulary).indptr).tolist() == [1, 0]
    assert [one["code"] for one in vocabulary_of(english)["languages"]] == ["en"]


def test_a_stored_vocabulary_needs_no_stop_list_and_no_stemmer(monkeypatch):
    texts = [text for code in ("en", "de") for text in sentences(code, subjects(code)[4], 30)]
    vocabulary = vocabulary_of(texts)
    before = tfidf(texts, vocabulary)
    for cached in (lexicon.function_words, lexicon.common_words, lexicon.function_fragments):
        cached.cache_clear()
    for name in ("Stemmer", "stopwordsiso", "_STRICT"):
        monkeypatch.setattr(lexicon, name, None)
    assert (tfidf(texts, vocabulary) != before).nnz == 0


def test_phrases_and_words_are_shown_as_they_are_usually_written():
    texts = [
        "Interest rates rose, in New York.",
        "New York: higher interest rates; companies.",
        "Companies, companies: the Bank of England cut interest rates.",
        "The Bank of England, one company, New York, companies, interest rates.",
        "Bank of England: an interest rate.",
    ]
    found = keywords(texts, ["A new coach for the team."] * 5)
    assert set(found[:4]) == {"interest rates", "New York", "Bank of England", "companies"}


def test_words_of_the_broad_stop_list_do_not_lead_unless_they_are_initials():
    texts = [f"However, however, AI, {word}." for word in ["chip", "robot", "code", "data"] * 3]
    found = keywords(texts, ["A football match."] * 5)
    assert (found[0], found[-1]) == ("AI", "However")


def test_chinese_keywords_are_whole_words():
    texts = ["我们发展人工智能", "人工智能的俱乐部", "他们用人工智能写作", "俱乐部已经发展"]
    found = keywords(texts, ["足球比赛"])
    assert found[0] == "人工智能"
    assert set(found) == {"人工智能", "俱乐部", "发展", "写作"}


def test_japanese_keywords_have_no_particles():
    texts = ["東京でサッカーの試合がありました", "試合はサッカーです", "それは東京の試合について"]
    assert set(keywords(texts, ["銀行の金利"])) == {"東京", "サッカー", "試合"}


def test_korean_keywords_are_nouns_without_their_particles():
    texts = ["전문가 축구를 밝혔다", "전문가는 그리고 축구 밝혔다", "전문가의 축구를 축구에서"]
    assert set(keywords(texts, ["은행 금리"])) == {"전문가", "축구"}
