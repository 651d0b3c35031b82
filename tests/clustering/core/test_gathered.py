from functools import reduce
from operator import add

import numpy as np

from swarmcluster.clustering.core.gathered import Gathered


def test_rows_keep_their_order_in_few_parts():
    rows = np.arange(100_000).reshape(-1, 2)
    cuts = np.sort(np.random.default_rng(0).integers(len(rows), size=3000))
    gathered = reduce(add, map(Gathered.of, np.split(rows, cuts)))
    np.testing.assert_array_equal(gathered.whole(), rows)
    assert len(gathered.parts) < 20
