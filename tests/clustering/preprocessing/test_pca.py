import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.inputs import as_rows
from swarmcluster.clustering.preprocessing.pca import EXACT_WIDTH, fit_pca, project


@pytest.mark.parametrize("width", [12, EXACT_WIDTH + 50])
def test_weighted_components_match_scikit_learn_on_repeated_rows(width, small_blocks):
    rng = np.random.default_rng(0)
    x = 1e4 + rng.normal(size=(600, width)) / np.arange(1, width + 1)
    w = rng.integers(3, size=600)
    found, peer = fit_pca(as_rows(x, w), 4), PCA(4, svd_solver="full").fit(x.repeat(w, axis=0))
    assert_allclose(project(found, x), peer.transform(x), atol=1e-4)
    assert_allclose(found["variances"] / found["total_variance"], peer.explained_variance_ratio_)


@pytest.mark.parametrize("width", [5, EXACT_WIDTH + 50])
def test_equal_rows_project_to_zero(width):
    x = np.ones((3, width), np.float32)
    assert not project(fit_pca(as_rows(x), 4), x).any()


def test_more_components_than_columns_are_refused():
    with pytest.raises(DataError, match="number of columns, 3"):
        fit_pca(as_rows(np.eye(3)), 4)
