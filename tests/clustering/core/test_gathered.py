from functools import reduce
from operator import add

import numpy as np
import scipy.sparse

from swarmcluster.clustering.core.gathered import Gathered


def test_rows_keep_their_order_in_few_parts():
    rows = np.arange(100_000).reshape(-1, 2)
    cuts = np.sort(np.random.default_rng(0).integers(len(rows), size=3000))
    gathered = reduce(add, map(Gathered.of, np.split(rows, cuts)))
    np.testing.assert_array_equal(gathered.whole(), rows)
    assert len(gathered.parts) < 20


def test_sparse_rows_and_blocks_without_rows():
    rows = scipy.sparse.csr_array(np.arange(12.0).reshape(4, 3))
    none = Gathered([])
    gathered = none + none + Gathered.of(rows[:1]) + none + Gathered.of(rows[1:])
    np.testing.assert_array_equal(gathered.whole().toarray(), rows.toarray())
    assert len(gathered.parts) == 1
