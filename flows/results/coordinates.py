"""Where rows of a finished run lie on its map."""

from sklearn.utils.extmath import randomized_svd

from swarmcluster.flows.preparation.vectors import prepared_at
from swarmcluster.flows.record.parts import Parts
from swarmcluster.storage.store.arrays import Array


def map_coordinates(run: Parts, positions: Array) -> Array:
    """Two coordinates for the rows at rising positions, none of which may have been set aside."""
    x = prepared_at(run, positions)
    x = x - x.mean(axis=0)
    return x @ randomized_svd(x, 2, random_state=0)[2].T  # type: ignore[no-any-return]
