"""Skew, strays and relatedness, against their plain definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from swarmcluster.clustering.centres.prototypes import most_alike
from swarmcluster.clustering.preprocessing.relatedness import Binned, binned, relatedness
from swarmcluster.clustering.preprocessing.tails import cofactor_of, pull_in

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("unit", [1e-3, 1, 1e6])
def test_an_amount_is_evened_out_in_any_unit(unit):
    amounts = unit * RNG.lognormal(0, 1.5, 2000)
    assert abs(stats.skew(np.arcsinh(amounts / cofactor_of(amounts)))) < 1


@pytest.mark.parametrize(
    "values",
    [
        RNG.normal(50, 10, 500),
        np.append(RNG.normal(50, 10, 500), 1e9),
        np.append(RNG.normal(10, 1, 450), RNG.normal(100, 1, 50)),
        RNG.standard_t(2, 500),
        np.zeros(500),
    ],
    ids=["normal", "a stray", "a far group", "two tails", "zeros"],
)
def test_what_is_no_skewed_amount(values):
    assert cofactor_of(values) == 0


@given(st.lists(st.floats(-1e12, 1e12), min_size=1))
def test_pulling_in_keeps_order_and_spares_what_is_inside(values):
    x = np.sort(values)[:, None]
    pulled = pull_in(x, np.array([[-4.0], [4.0], [2.0]]))
    assert (np.diff(pulled[:, 0]) > -1e-12).all()
    assert np.abs(pulled).max() <= 6
    np.testing.assert_array_equal(pulled[abs(x) <= 4], x[abs(x) <= 4])


def test_the_relatedness_of_two_flags_is_their_squared_correlation():
    a = RNG.random(4000) < 0.4
    b = a ^ (RNG.random(4000) < 0.2)
    (found,) = relatedness(binned(1.0 * a), [binned(1.0 * b)])
    assert found == pytest.approx(np.corrcoef(a, b)[0, 1] ** 2, abs=1e-3)


def test_a_relation_need_not_be_a_line():
    x = RNG.normal(size=2000)
    assert relatedness(binned(1.0 * (abs(x) > 1.15)), [binned(x)])[0] > 0.9


@pytest.mark.parametrize("n", [40, 300, 4000])
def test_chance_is_seldom_taken_for_a_relation(n):
    others = [binned(RNG.normal(size=n)) for _ in range(5)]
    codes = (Binned(RNG.integers(3, size=n), False, True) for _ in range(100))
    assert np.mean([relatedness(one, others) > 0 for one in codes]) <= 0.02


def test_the_nearest_candidate_in_the_known_columns():
    rows, candidates = RNG.normal(size=(200, 5)), RNG.normal(size=(20, 5))
    rows[RNG.random(rows.shape) < 0.3] = np.nan
    expected = np.nansum((rows[:, None] - candidates) ** 2, axis=2).argmin(axis=1)
    np.testing.assert_array_equal(most_alike(rows, candidates), expected)
