import numpy as np
import pytest
import scipy.sparse

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.inputs import as_rows
from swarmcluster.clustering.preprocessing.sparse import fit_reduction, reduce_rows


def low_rank(n, width):
    parts = scipy.sparse.random_array((6, width), density=0.1, rng=0)
    mix = scipy.sparse.csr_array(np.eye(6)[np.arange(n) % 6] * np.arange(2, 8))
    return (mix @ parts + scipy.sparse.random_array((n, width), density=0.02, rng=1)).tocsr()


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("shape", [(1500, 200), (150, 900)])
def test_components_are_the_weighted_singular_vectors(shape, sampled, small_blocks, monkeypatch):
    if sampled:
        monkeypatch.setattr("swarmcluster.clustering.preprocessing.sparse._SAMPLE_ROWS", 100)
    x, w = low_rank(*shape), np.random.default_rng(0).uniform(0.5, 2, shape[0])
    reduction = fit_reduction(as_rows(x, w), 6)
    basis = reduction["basis"]
    np.testing.assert_allclose(basis.T @ basis, np.eye(6), atol=1e-5)
    exact = np.linalg.svd(np.sqrt(w)[:, None] * x.toarray(), compute_uv=False)[:6]
    found = np.linalg.norm(np.sqrt(w)[:, None] * reduce_rows(x, reduction), axis=0)
    np.testing.assert_allclose(found, exact, rtol=1e-2)


def test_few_rows_keep_all_their_products():
    x = scipy.sparse.random_array((7, 2**40), density=2e-11, rng=0, format="csr")
    reduced = reduce_rows(x, fit_reduction(as_rows(x)))
    assert reduced.shape == (7, 7)
    np.testing.assert_allclose(reduced @ reduced.T, np.diag(x.power(2).sum(axis=1)), atol=1e-4)


def test_columns_that_rows_share_are_kept_first(monkeypatch):
    monkeypatch.setattr("swarmcluster.clustering.preprocessing.sparse.MOST_COLUMNS", 2)
    x = scipy.sparse.csr_array(np.array([[9.0, 1, 0, 0], [0, 1, 9, 1], [0, 0, 0, 1]]))
    assert fit_reduction(as_rows(x))["columns"].tolist() == [1, 3]


def test_zeros_are_refused():
    with pytest.raises(DataError, match="Every value is zero"):
        fit_reduction(as_rows(scipy.sparse.csr_array((5, 500))))
