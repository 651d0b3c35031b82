import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from swarmcluster.clustering.kernels import screening
from swarmcluster.clustering.kernels.screening import find_nearest


@pytest.fixture(autouse=True)
def on_any_cpu(monkeypatch):
    monkeypatch.setattr(screening, "HAS_INTEGER_PRODUCTS", True)


def rows(shape, d):
    rng = np.random.default_rng(d)
    x = rng.standard_normal((1700, d))
    changed = {
        "plain": x,
        "far from the origin": x + 1e4,
        "two far groups": x + 1e4 * rng.integers(2, size=(1700, 1)),
        "heavy tails": rng.standard_cauchy((1700, d)),
        "tiny": x * 1e-14,
        "huge": x * 1e15,
    }
    return changed[shape].astype("f4")


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize(("d", "k"), [(64, 99), (131, 1301)])
@pytest.mark.parametrize(
    "shape", ["plain", "far from the origin", "two far groups", "heavy tails", "tiny", "huge"]
)
def test_screening_finds_the_nearest_centre(shape, d, k, exact):
    x = rows(shape, d)
    x, centres = x[-333:], x[:k]
    assert screening.is_screened(x, centres)
    labels, squared = find_nearest(x, centres, exact=exact)
    expected = cdist(x, centres, "sqeuclidean")
    assert_allclose(squared, expected[np.arange(333), labels], rtol=1e-5)
    assert np.mean(squared <= expected.min(axis=1) * (1 + 1e-5)) >= (1 if exact else 0.99)


def test_a_row_on_a_centre_is_at_zero_and_the_first_of_equals_wins():
    x = rows("plain", 70)[:700]
    labels, squared = find_nearest(x, np.vstack([x, x]))
    assert_array_equal(labels, np.arange(700))
    assert not squared.any()
