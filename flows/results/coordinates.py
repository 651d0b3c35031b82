"""Where rows of a finished run lie on its map."""

import numpy as np

from swarmcluster.clustering.core.rows import Rows, rows_per_block
from swarmcluster.clustering.core.tasks import one_blas_thread
from swarmcluster.clustering.core.workspace import MemoryWorkspace
from swarmcluster.clustering.layout.drawing import draw_map, flat_map, is_flat
from swarmcluster.flows.preparation.vectors import prepared_at
from swarmcluster.flows.record.outputs import COORDINATES
from swarmcluster.flows.record.parts import Parts
from swarmcluster.storage.store.arrays import Array


def map_coordinates(run: Parts, positions: Array) -> Array:
    """Two coordinates for the rows at rising positions, none of which may have been set aside.

    They are the stored ones if the run has a map. Otherwise these rows are laid out now.
    """
    if run.job.map:
        return np.column_stack([run.outputs[name].take(positions) for name in COORDINATES])
    x = prepared_at(run, positions)
    step = rows_per_block(x.shape[1])
    rows = Rows.of([x[start : start + step] for start in range(0, len(x), step)])
    metric, offset = run.transform["metric"], run.transform["offset"]
    with one_blas_thread:
        if is_flat(rows.width, metric):
            xy = flat_map(rows, metric, offset, MemoryWorkspace())
        else:
            _, xy = draw_map(rows, MemoryWorkspace(), run.job.seed)
    return np.concatenate([block[:] for block in xy])
