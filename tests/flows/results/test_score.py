import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from samples import blobs
from sklearn.metrics import silhouette_score

from swarmcluster.flows.results.profiles import profile_frame


def test_profiles_are_in_original_units_whatever_was_set_aside(clustered, customers, small_blocks):
    frame = customers(900)
    frame.loc[[0, 300, *range(512, 768)], "age"] = np.nan
    columns = ["region", "age", "orders", "spend"]
    run = clustered(
        frame, method="bee", k=3, columns=columns, transform="log1p", truth="kind", impute=False
    )
    groups, found = frame[run.labels >= 0].groupby(run.labels[run.labels >= 0]), run.profiles
    assert run.metrics["set_aside"] == 258
    assert found["rows"].tolist() == groups.size().tolist()
    for name in columns[1:]:
        np.testing.assert_allclose(found[f"{name} mean"], groups[name].mean())
        np.testing.assert_allclose(found[f"{name} median"], groups[name].median())
        np.testing.assert_allclose(found[f"{name} sd"], groups[name].std(ddof=0))
    assert found["region top"].tolist() == groups["region"].first().tolist()
    assert found["class"].tolist() == groups["kind"].first().tolist()
    assert run.metrics["ari"] == run.metrics["f_measure"] == 1
    assert (run.labels[run.scores["typical"]] == run.numbers[:, None]).all()


def test_weights_count_in_profiles_and_metrics(clustered):
    x, _ = blobs(300, 2, 3)
    w = np.random.default_rng(0).integers(1, 4, 300)
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "w": w})
    run = clustered(frame, method="bee", k=3, weight="w", scale="none")
    copies = frame.loc[frame.index.repeat(w)].groupby(run.labels.repeat(w))
    np.testing.assert_allclose(run.profiles["a mean"], copies["a"].mean(), atol=1e-5)
    np.testing.assert_allclose(run.profiles["a median"], copies["a"].median(), atol=1e-5)
    exact = silhouette_score(x.repeat(w, axis=0), run.labels.repeat(w))
    assert run.metrics["silhouette"] == pytest.approx(exact, abs=1e-5)


def test_a_cluster_without_weight_has_no_averages(clustered):
    x, labels = blobs(90, 2, 3)
    scores = clustered(
        pd.DataFrame({"a": x[:, 0], "w": 1 + labels}), method="bee", k=2, weight="w"
    ).scores
    scores["weights"][0] = 0
    assert profile_frame(scores, None, [])["a mean"].isna().tolist() == [True, False]


def test_the_map_shows_a_cluster_of_one_in_ten_thousand(clustered):
    x, _ = blobs(100_000, 4, 2)
    x[:10] += 1000
    run = clustered(pd.DataFrame(x).add_prefix("x"), method="bee", k=3, scale="none")
    on_map = run.numbers[run.scores["map"]["labels"]]
    assert len(on_map) < 2000
    assert (on_map == run.labels[0]).sum() == 10


def test_scoring_and_the_notebook_summary_load_no_matplotlib(clustered, customers):
    code = """
import sys, swarmcluster.flows.stages.score
print(swarmcluster.open_run(sys.argv[1])._repr_html_())
assert "matplotlib" not in sys.modules
"""
    run = clustered(customers(), method="bee", k=3)
    assert "3 clusters" in subprocess.check_output([sys.executable, "-c", code, run.url], text=True)
