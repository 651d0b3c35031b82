"""`sample` and `vectors`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from typer.testing import CliRunner

from swarmcluster import cluster
from swarmcluster.cli.commands import app
from swarmcluster.flows.results.curation.drawing import count_strata, draw, share_out
from swarmcluster.flows.results.curation.strategies import STRATEGIES
from swarmcluster.storage.errors import InputError

SIZES = [1500, 300, 60]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x = rng.normal(30 * np.eye(3, 4)[np.repeat(range(3), SIZES)])
    x[:5, 3] = [12, -12, 15, -15, 18]  # outliers
    x[5, 0] = np.inf  # set aside
    x[-20:] = x[-21]
    ids = [f"00{i}" for i in range(len(x))]
    return pd.DataFrame({"id": ids, "x": list(x), "note": "=1"}, index=np.arange(len(x)) + 7000)


@pytest.fixture(scope="module")
def run(frame):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("swarmcluster.clustering.core.rows._MOST_ROWS", 512)
        return cluster(frame, id="id", columns="x", method="bee", k=3)


def test_shares_are_exact_and_within_the_sizes():
    assert share_out(60, np.array([100, 100, 5]), np.array([1, 1, 1])).tolist() == [28, 27, 5]
    assert share_out(7, np.array([9, 5, 9]), np.array([0, 1, 0])).tolist() == [1, 5, 1]
    rng = np.random.default_rng(0)
    for _ in range(300):
        sizes, weights = rng.integers(9, size=6), rng.integers(4, size=6) / 3
        quotas = share_out(total := rng.integers(sizes.sum() + 1), sizes, weights)
        assert quotas.sum() == total
        assert ((quotas >= 0) & (quotas <= sizes)).all()


def test_a_draw_meets_its_quotas_and_favours_no_block():
    rng = np.random.default_rng(0)
    strata = [*rng.integers(-1, 3, (4, 4000))]
    sizes = count_strata(strata, 3)
    drawn = draw(strata, sizes, quotas := np.array([2000, 0, sizes[2]]), rng)
    taken = [block[at] for block, at in zip(strata, drawn, strict=True)]
    np.testing.assert_array_equal(count_strata(taken, 3), quotas)
    assert all(430 < np.sum(one == 0) < 570 for one in taken)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("n", [1, 1200, sum(SIZES) - 1])
def test_a_sample_is_n_rows_of_the_frame(run, strategy, n):
    found = run.sample(n, strategy)
    assert len(found) == found.index.nunique() == n
    assert found["cluster"].min() >= 0
    pd.testing.assert_frame_equal(found, run.to_pandas().loc[sorted(found.index)])


def test_balanced_is_even_and_follows_the_seed_alone(run):
    found = run.sample(90)
    assert found["cluster"].value_counts().tolist() == [30, 30, 30]
    assert found.equals(run.sample(90, workers=1, memory_limit="2GB"))
    assert not found.equals(run.sample(90, seed=1))


def test_a_cluster_of_many_groups_gets_a_share_for_each():
    group = np.repeat(range(9), 60)
    x = np.random.default_rng(0).normal(20 * np.eye(9)[group])
    x[group == 0, 0] += 400
    rows = cluster(x, method="bee", k=2).sample(45)["row"]
    assert np.bincount(group[rows]).min() >= 3


def test_typical_rows_are_central_and_in_proportion(run):
    found, whole = run.sample(93, "typical"), run.to_pandas()
    np.testing.assert_allclose(found["cluster"].value_counts(), np.divide(SIZES, 20), atol=2)
    others = whole.drop(found.index).groupby("cluster")["distance"].min().dropna()
    assert (found.groupby("cluster")["distance"].max() <= others + 1e-4).all()


def test_diverse_rows_cover_the_space_and_are_no_outliers(run):
    at = run.sample(40, "diverse").index - 7000
    x = run.vectors[:]
    randoms = [np.random.default_rng(seed).choice(range(6, len(x)), 40) for seed in range(5)]
    gaps = [cdist(x[6:], x[one]).min(axis=1).mean() for one in (at, *randoms)]
    assert at.min() > 5
    assert gaps[0] < min(gaps[1:])


def test_duplicates_and_outliers_can_be_left_out(run):
    at = run.sample(1500, drop_duplicates=True, within=1e-4, drop_outliers=True).index - 7000
    assert at.min() > 5
    assert at.max() == sum(SIZES) - 21


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"n": 1860}, "has 1,859 without the rows set aside"),
        ({"n": 1858, "drop_outliers": True}, "without outliers"),
        ({"n": 0.5}, "whole number"),
        ({"n": 5, "strategy": "divers"}, "diverse"),
        ({"n": 5, "seed": -1}, "--seed"),
        ({"n": 5, "within": 0.1}, "Give both"),
        ({"n": 5, "worker": 1}, "workers"),
    ],
)
def test_a_bad_request_gets_a_message(run, asked, message):
    with pytest.raises(InputError, match=message):
        run.sample(**asked)


def test_the_command_writes_as_an_export_does(run, tmp_path):
    file = tmp_path / "sample.csv"
    command = ["sample", run.url, "-n", "30", "--columns", "note", "-o", str(file)]
    assert [CliRunner().invoke(app, command).exit_code for _ in range(2)] == [0, 0]
    written = pd.read_csv(file, dtype=str)
    assert written["id"].tolist() == run.sample(30)["id"].tolist()
    assert set(written["note"]) == {"'=1"}
    file.write_text("mine")
    assert CliRunner().invoke(app, command).exit_code == 2


def test_vectors_are_indexed_as_an_array_is(run, frame):
    x = np.stack(frame["x"]).astype("f4")
    x[5] = np.nan
    vectors = pickle.loads(pickle.dumps(run.vectors))
    keys = [-1, np.s_[500:530], np.s_[::-7], np.s_[:0], [900, 5, 900], x[:, 0] > 1, np.s_[3:9, 1]]
    for key in keys:
        np.testing.assert_array_equal(vectors[key], x[key], strict=True)
    with pytest.raises(IndexError):
        vectors[len(x)]


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_exported_vectors_are_clustered_again_with_their_ids(run, tmp_path, suffix):
    run.export(file := tmp_path / f"vectors.{suffix}", vectors=True)
    again = cluster(file, id="id", method="bee", k=3)
    np.testing.assert_array_equal(again.ids, run.ids)
    np.testing.assert_array_equal(again.labels, run.labels)
    np.testing.assert_allclose(again.vectors, run.vectors, rtol=1e-6)
