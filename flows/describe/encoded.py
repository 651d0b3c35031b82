"""Profile the unclustered columns that need an encoder, such as durations, hours and tags."""

from contextlib import suppress
from typing import Any

import numpy as np

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.prepared import Selection
from swarmcluster.clustering.core.rows import Block
from swarmcluster.clustering.metrics.counts import noise_last
from swarmcluster.clustering.metrics.moments import Moments, moments
from swarmcluster.flows.columns.encoder import Encoder, Training
from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.columns.kinds import encoder_class
from swarmcluster.flows.describe.breakdown import MOST_CELLS, unclustered
from swarmcluster.flows.preparation.rows import selected
from swarmcluster.flows.preparation.transform import Transform
from swarmcluster.flows.record.declared import Described


def with_encoded(
    plain: Described | None,
    training: Training,
    transform: Transform,
    selection: Selection,
    labels: Any,
    k: int,
) -> Described | None:
    """Add the profiles of such columns, by the selected rows' `labels`, to the `plain` ones."""
    table = training.table
    if not (encoders := _encoders(training, transform, room=MOST_CELLS // k)):
        return plain
    encoding = Encoding(table.layout, encoders, codes=transform.encoding.codes)
    rows = selected(encoding.rows(table), selection).attach(labels=labels)
    found = reduce_blocks("describing clusters", rows, _moments, [*encoding.spans.values()], k)
    parts = [] if plain is None else [plain]
    parts += [
        Described(
            columns=encoder.names(),
            features=encoder.profiled(),
            means=its.means[:k],
            sds=its.deviations[:k],
            medians=None,
            known=its.mass[:k, None],
        )
        for encoder, its in zip(encoders, found, strict=True)
    ]
    return Described(
        columns=[name for part in parts for name in part["columns"]],
        features=[one for part in parts for one in part["features"]],
        means=np.hstack([part["means"] for part in parts]),
        sds=np.hstack([part["sds"] for part in parts]),
        medians=None,
        known=np.hstack([part["known"] for part in parts]),
        notations=encoding.notations(),
    )


def _encoders(training: Training, transform: Transform, room: int) -> list[Encoder]:
    """Fit an encoder to each such column, as long as there is room for its encoded columns."""
    kinds = training.table.layout.kinds
    encoders = []
    for name, _, _ in unclustered(training.table, transform):
        if name in kinds:
            with suppress(DataError):  # a column that is not clustered does not stop a run
                encoder = encoder_class(kinds[name]).fit([name], training)
                if encoder.width <= room:
                    encoders.append(encoder)
                    room -= encoder.width
    return encoders


def _moments(block: Block, spans: list[range], k: int) -> tuple[Moments, ...]:
    """One block's moments by cluster for each input column, from the rows that have a value."""
    labels = noise_last(block.columns["labels"], k)
    found = []
    for span in spans:
        x = block.x[:, span].astype(np.float64)
        is_known = np.isfinite(x).all(axis=1)
        found.append(
            moments(np.where(is_known[:, None], x, 0), block.w * is_known, labels, k + 1)[0]
        )
    return tuple(found)
