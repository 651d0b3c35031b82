"""Summaries and reports show many clusters under titled families."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import nested_blobs

import swarmcluster
from swarmcluster.flows.results.summary import run_as_json, run_as_text

SETTINGS = {"method": "overlap", "metric": "euclidean", "scale": "none", "transform": "none"}
NAMES = ["<b>food", "fuel", "rent", "spring", "summer", "autumn", "weekend"]


@pytest.fixture(scope="module")
def frame():
    return pd.DataFrame(nested_blobs()[0], columns=NAMES)


def test_a_family_is_titled_as_the_cluster_of_its_rows_is(frame):
    run = swarmcluster.cluster(frame, k=9, **SETTINGS)
    three = run.recut(3)
    rows = run.to_pandas()
    assert len(run.families) == 3
    for number, family in run.families.items():
        inside = rows.cluster_coarse == number
        assert set(family["clusters"]) == set(rows.cluster[inside])
        assert family["rows"] == inside.sum()
        assert family["title"] == three.titles[three.labels[inside][0]]

    assert json.loads(json.dumps(run_as_json(run)))["families"]["0"] == run.families[0]
    lines = run_as_text(run).splitlines()
    at = next(i for i, line in enumerate(lines) if line.startswith("Family 1"))
    assert [int(line.split()[0]) for line in lines[at + 1 : at + 4]] == run.families[1]["clusters"]
    run.report("report.html")
    for page in (Path("report.html").read_text(encoding="utf-8"), run._repr_html_()):
        assert page.lower().count("family 2") == 1
        assert "<b>food" not in page


def test_few_clusters_or_one_family_are_shown_plainly(frame):
    run = swarmcluster.cluster(frame, k=24, **SETTINGS)
    one_family = run.predict(frame[run.outputs["cluster_coarse"][:] == 0])
    flat = swarmcluster.cluster(frame, method="bee", k=9)
    for plain in (run.recut(7), one_family, flat):
        assert plain.families == {}
        assert "Family" not in run_as_text(plain) + plain._repr_html_()


def test_families_of_documents_get_the_keywords_that_their_clusters_share():
    rng = np.random.default_rng(0)
    shared = ["match team coach", "bank loan rate", "rain storm cloud"]
    own = ["goal", "tennis", "rugby", "share", "bond", "fund", "snow", "wind", "frost"]
    words = [[*shared[i // 3].split(), word, word] for i, word in enumerate(own)]
    texts = [" ".join(rng.choice(words[i % 9], 30)) for i in range(450)]
    run = swarmcluster.cluster(pd.DataFrame({"text": texts}), text="text", k=9)
    titles = [set(one["title"].lower().split(", ")) for one in run.families.values()]
    assert len(titles) == 3
    assert all(any(title & set(some.split()) for title in titles) for some in shared)
