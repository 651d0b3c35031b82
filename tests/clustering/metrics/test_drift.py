"""A difference counts if it is beyond chance, and large enough to matter."""

import numpy as np
import pytest
from scipy.stats import chi2_contingency

from swarmcluster.clustering.metrics import drift


def test_the_summary_is_that_of_numpy():
    x = np.random.default_rng(0).normal(size=(501, 4)).round(1)
    x[::3, 0] = np.nan
    x[:, 2] = 0
    x[:, 3] = np.nan
    found = drift.summarise(x)
    for j in (0, 1):
        others = x[np.isfinite(x[:, j]) & (x[:, j] != 0), j]
        expected = np.quantile(others, [0.01, 0.5, 0.99], method="nearest")
        np.testing.assert_array_equal(found["knots"][[0, 11, -1], j], expected)
    assert not found["knots"][:, 2:].any()
    np.testing.assert_array_equal(found["below"], (x < found["knots"][:, None]).sum(axis=1))
    np.testing.assert_array_equal(found["above"], (x > found["knots"][:, None]).sum(axis=1))
    assert found["known"].tolist() == [334, 501, 501, 0]


def test_chance_is_judged_by_the_g_statistic():
    g = chi2_contingency([[30, 70], [120, 80]], correction=False, lambda_=0).statistic
    enough = drift.FALSE_ALARMS * np.exp(g / 2)
    sizes = drift.difference(30, 100, 120, 200, enough * np.array([0.99, 1.01])).size
    assert sizes == pytest.approx([2 * np.arcsin(0.6**0.5) - 2 * np.arcsin(0.3**0.5), 0])


@pytest.mark.parametrize(("n_before", "n_now"), [(150, 5), (5, 150), (150, 3000), (3000, 3000)])
def test_a_series_has_no_more_than_its_part_of_the_false_alarms(n_before, n_now):
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=(n_before + n_now, 600)) * (rng.random((n_before + n_now, 600)) < 0.7)
    x[:, :300] = x[:, :300].round()
    found = drift.compare(drift.summarise(x[:n_before]), x[n_before:], 1)
    assert np.mean(found.in_values > 0) <= drift.FALSE_ALARMS


def test_rounding_moves_no_ties():
    prices = np.random.default_rng(0).choice([0.1, 0.7, 19.99], (5000, 1))
    assert not drift.compare(drift.summarise(prices), prices.astype(np.float32), 1).in_values.any()
