"""What many documents repeat is left out, and what they are about is not."""

import numpy as np
import pytest
from documents import ENGLISH

from swarmcluster.clustering.text.footers import shared_passages, without_passages
from swarmcluster.clustering.text.stop_words import without_stop_words
from swarmcluster.clustering.text.terms import terms_of

RNG, N = np.random.default_rng(0), 300
TOPICS = RNG.integers(3, size=N)
WORDS = [words.split() for words in ENGLISH.values()]
BODIES = [" ".join(RNG.choice(WORDS[topic], 8)) for topic in TOPICS]
LONG = "Nothing in this note binds the firm, and only its named reader may keep a copy of it."


def stripped(texts):
    return list(without_passages(texts, shared_passages(texts)))


@pytest.mark.parametrize(
    "forms",
    [
        ["{} " + LONG, LONG.upper() + "\n{}", "{}"],
        ["{} Sent from my phone", "{}\n\nKind regards,\nAda\nDesk {number}"],
        ["Dear support team, {}", "Ticket {number}: {}. Thanks!"],
        ["{}\u3002本文仅代表作者个人观点与本站立场无关未经授权不得转载", "{}"],
    ],
)
def test_footers_and_openings_are_left_out(forms):
    chosen = np.random.default_rng(1).choice(forms, N)
    texts = [form.format(BODIES[i], number=i) for i, form in enumerate(chosen)]
    assert [*map(terms_of, stripped(texts))] == [*map(terms_of, BODIES)]


def test_a_long_footer_goes_even_if_it_follows_the_topic():
    texts = [f"{body} {LONG}" if TOPICS[i] == 0 else body for i, body in enumerate(BODIES)]
    assert [*map(terms_of, stripped(texts))] == [*map(terms_of, BODIES)]


@pytest.mark.parametrize(
    "texts",
    [
        BODIES + [LONG] * 100,
        BODIES + [f"{LONG} Case {i}" for i in range(100)],
        [f"Dear {name}{name[::-1]}x{i}, {LONG}" for i, name in enumerate(RNG.choice(WORDS[0], N))],
        [f"About {[*ENGLISH][t]} news\n{body}" for t, body in zip(TOPICS, BODIES, strict=True)],
        [f"{LONG}\n\v{body}" for body in BODIES],
    ],
    ids=["copies", "numbered copies", "form letters", "subject lines", "a column of titles"],
)
def test_what_documents_are_about_stays(texts):
    assert stripped(texts) == texts


@pytest.mark.parametrize(
    ("text", "stop_words", "code", "left"),
    [
        ("ACME's printers were Printing", ["acme", "prints"], "en", ["printers", "were"]),
        ("Credit  Cards, a card, credit", ["credit card"], "en", ["card", "credit"]),
        ("see https://acme.com/help/cards", ["Acme"], "en", ["see"]),
        ("Die Häuser am See", ["Haus"], "de", ["die", "am", "see"]),
        ("足球世界杯比赛", ["世界杯"], "en", ["足球", "比赛"]),
        ("은행은 금리", ["은행", "?"], "en", ["은", "금리"]),
    ],
)
def test_stop_words_go_in_any_case_and_form(text, stop_words, code, left):
    found = without_stop_words([text, None], stop_words, [code])
    assert [*map(terms_of, found)] == [left, []]
