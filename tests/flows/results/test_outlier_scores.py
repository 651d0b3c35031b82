"""Every row has an outlier score, in frames, exports and the report."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from swarmcluster import cluster
from swarmcluster.clustering.metrics.outliers import fit_reference, outlier_scores
from swarmcluster.storage.errors import InputError


@pytest.fixture(scope="module")
def shops():
    rng, n = np.random.default_rng(0), 400
    x = rng.normal(np.array([[20, 30], [60, 10]])[np.arange(n) % 2], 2)
    frame = pd.DataFrame(x, columns=["visits", "age"]).assign(shop=[f"s{i}" for i in range(n)])
    frame.loc[7, ["shop", "age"]] = "<b>odd</b>", 500
    frame.loc[9, "visits"] = np.inf
    return frame, cluster(frame, id="shop", method="bee", k=2)


# The search among dense rows is approximate.
@pytest.mark.parametrize(
    ("form", "tolerance"), [(np.asarray, 0.02), (scipy.sparse.csr_array, 1e-5)]
)
def test_the_score_is_a_ratio_of_distances_to_other_rows(form, tolerance):
    x = np.random.default_rng(0).normal(size=(14, 5)).astype("f4")
    distances = cdist(x, x)
    nearest = distances.argsort(axis=1)[:, 1:11]
    own = np.take_along_axis(distances, nearest, axis=1).mean(axis=1)
    expected = own / own.clip(*np.quantile(own, [0.5, 0.9]))[nearest].mean(axis=1)
    reference = fit_reference(form(x), np.ones(14), np.zeros(14, int), 0)
    np.testing.assert_allclose(outlier_scores(reference, form(x)), expected, rtol=tolerance)


def test_scores_are_comparable_between_clusters():
    rng = np.random.default_rng(0)
    groups = [(0, 0.02, 600), (50, 1, 2200), (400, 20, 200)]
    x = np.vstack([*(rng.normal(at, sd, (n, 4)) for at, sd, n in groups), [[0.2, 0, 0, 0]]])
    found = cluster(x, method="bee", k=3).to_pandas()
    assert found.groupby("cluster")["outlier_score"].median().between(0.8, 1.2).all()
    assert found["outlier_score"].idxmax() == 3000


def test_foreign_rows_do_not_vouch_for_each_other():
    rng = np.random.default_rng(0)
    x = np.vstack([rng.normal(0, 1, (4000, 16)), rng.normal(20, 1.2, (40, 16))])
    scores = cluster(x, method="bee", k=2).to_pandas()["outlier_score"]
    assert roc_auc_score(np.arange(4040) >= 4000, scores) > 0.95


def test_fitted_and_new_rows_have_the_same_scores_and_far_follows_them(shops):
    frame, run = shops
    fitted, new = run.to_pandas(), run.predict(frame).to_pandas()
    pd.testing.assert_series_equal(fitted["outlier_score"], new["outlier_score"])
    assert np.flatnonzero(fitted["outlier_score"].isna()).tolist() == [9]
    far = new["far"].fillna(False).astype(bool)
    assert new["outlier_score"][far].min() > new["outlier_score"][~far].max()


@pytest.mark.parametrize("most_scored", [1000, 40])
def test_the_report_names_the_most_unusual_row(shops, tmp_path, monkeypatch, most_scored):
    monkeypatch.setattr("swarmcluster.flows.results.report.unusual._MOST_SCORED", most_scored)
    shops[1].report(tmp_path / "page.html")
    section = (tmp_path / "page.html").read_text(encoding="utf-8").partition('id="unusual"')[2]
    first = section.split("<tr>")[2]
    assert "&lt;b&gt;odd" in first
    assert "age: 500" in first


def test_exports_without_scores_or_saved_again_are_still_replaced(shops, tmp_path):
    run, file = shops[1], tmp_path / "out.csv"
    for earlier in (run.to_pandas().drop(columns="outlier_score"), run.to_pandas()):
        earlier.to_csv(file, index=False)
        run.export(file)
        np.testing.assert_allclose(
            pd.read_csv(file)["outlier_score"], run.to_pandas()["outlier_score"], rtol=1e-6
        )
    run.to_pandas().assign(outlier_score=1).to_csv(file, index=False)
    with pytest.raises(InputError, match="not an earlier export"):
        run.export(file)


def test_a_users_own_score_keeps_its_name(shops):
    frame = shops[0].assign(outlier_score="mine")
    found = cluster(frame, id="shop", method="bee", k=2).to_pandas(["outlier_score"])
    assert set(found["outlier_score"]) == {"mine"}
    assert found["outlier_score_run"].idxmax() == 7


def test_the_score_can_be_left_out(shops, command):
    _, run = shops
    plain = run.to_pandas(outlier_score=False)
    pd.testing.assert_frame_equal(plain, run.to_pandas().drop(columns="outlier_score"))
    run.export("out.csv")
    command(f"export {run.url} out.csv --no-outlier-score")
    assert list(pd.read_csv("out.csv")) == list(plain)
