import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs
from scipy.spatial.distance import cdist

from swarmcluster.clustering.centres import lookup as module
from swarmcluster.clustering.centres.lookup import (
    look_up,
    lookup_of,
    nearest_cells,
    nearest_in_cells,
    tuned,
)


def draw(n, d, k):
    rng = np.random.default_rng(k)
    return rng.standard_normal((n, d), "f4"), rng.standard_normal((k, d), "f4")


@given(st.integers(1, 150), st.integers(1, 20), st.integers(1, 700), st.integers(1, 6))
def test_the_few_nearest_in_one_cell_are_those_of_scipy(n, d, k, count):
    x, centres = draw(n, d, k)
    level = {"points": centres[:1], "starts": np.array([0, k])}
    lookup = {"levels": [level], "parts": [centres], "probes": 1, "reach": np.inf}
    found, squared = nearest_in_cells(lookup, x, nearest_cells(lookup, x), count)
    exact = cdist(x, centres, "sqeuclidean")
    assert_allclose(squared[:, :k], np.sort(exact)[:, :count], rtol=1e-4, atol=1e-9)
    assert_allclose(np.take_along_axis(exact, found[:, :k], 1), squared[:, :k], 1e-4, 1e-9)
    assert np.isinf(squared[:, k:]).all()
    assert (found[:, k:] == -1).all()


@pytest.mark.parametrize("reach", [1.2, np.inf])
def test_a_row_probes_its_nearest_cells_within_reach(reach):
    x, centres = draw(300, 6, 900)
    lookup = lookup_of(centres, 0)[0] | {"probes": 4, "reach": reach}
    squared = cdist(x, lookup["levels"][0]["points"], "sqeuclidean")
    least = np.sort(squared)[:, :4]
    expected = np.where(least < reach * least[:, :1], squared.argsort()[:, :4], -1)
    assert_array_equal(nearest_cells(lookup, x), expected)


def test_probing_every_cell_is_exact_however_the_centres_are_parted(monkeypatch):
    monkeypatch.setattr(module, "_PART_ROWS", 100)
    x, centres = draw(500, 5, 900)
    lookup, order = lookup_of(centres, 0)
    assert len(lookup["parts"]) > 5
    found = look_up(lookup | {"probes": 99}, x)[0]
    assert_array_equal(order[found], cdist(x, centres).argmin(axis=1))


def test_a_centre_is_found_though_another_region_has_nearer_cells():
    centres = np.array([[0.0], [4.9], [5.1], [5.2], [5.3]], "f4")
    regions = {"points": np.array([[0], [10]], "f4"), "starts": np.array([0, 1, 4])}
    cells = {"points": centres[[0, 2, 3, 4]], "starts": np.array([0, 2, 3, 4, 5])}
    lookup = {
        "levels": [regions, cells],
        "parts": [centres],
        "probes": 2,
        "reach": 2.0,
        "doubtful": np.inf,
    }
    assert look_up(lookup, centres)[0].tolist() == [0, 1, 2, 3, 4]


def test_a_rows_answer_does_not_depend_on_the_other_rows():
    x, centres = draw(700, 12, 2000)
    lookup = lookup_of(centres, 0)[0] | {"probes": 3, "reach": 1.3}
    alone = [look_up(lookup, x[i : i + 7]) for i in range(0, 700, 7)]
    assert_array_equal(np.hstack(alone), look_up(lookup, x))


def test_a_tuned_search_keeps_its_accuracy_on_other_rows():
    x = blobs(30_000, 8, 30)[0]
    centres, tried, new = x[:5000], x[5000:9096], x[20_000:]
    lookup, order = lookup_of(centres, 0)
    lookup, accuracy = tuned(lookup, tried, 64)
    assert accuracy >= module.ACCURACY
    assert lookup["probes"] <= 16
    assert np.mean(order[look_up(lookup, new)[0]] == cdist(new, centres).argmin(axis=1)) > 0.99
    assert tuned(lookup, tried, 1)[1] < 0.9


def test_a_row_that_ends_up_far_from_any_centre_is_sought_again():
    noise, centres = draw(3000, 16, 3000)
    x, (lookup, order) = centres + noise / 30, lookup_of(centres, 0)
    assert np.mean(order[look_up(lookup, x)[0]] == np.arange(3000)) < 0.99
    assert_array_equal(order[look_up(lookup | {"doubtful": 0.1}, x)[0]], np.arange(3000))
